#include "daemon/cpu/cpu.h"

#include "daemon/cpu/measure.h"
#include "daemon/cpu/routine_phase.h"
#include "daemon/cpu/sweeps.h"
#include "daemon/worker/estimates.h"
#include "daemon/worker/findings.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>
#include <uv.h>

enum {
    LANES = 4,
    SLICE_BYTES_PER_THREAD = 16 << 20,
    OPERATIONS_PER_BYTE = 4,              /* see estimate_cost() */
    COST_OF_A_BYTE = 100,                 /* picoseconds that a thread takes to move one */
    FUSED_ROW_BYTES = 512 << 10,          /* stays in the second-level cache */
    INLINE_COST = 15 * 1000 * 1000,       /* picoseconds: less work is not worth waking a thread */
    PASSING_COST = 300 * 1000 * 1000,     /* nor this much waiting for one */
    UNCHECKED_WORKSPACE_BYTES = 16 << 20, /* a smaller one skips the check for free memory */
};

struct backend {
    enum isa isa;
    uint32_t threads;
    struct loops loops;
    struct thread_pool *pool;
    struct memory_claims claims;
    struct batch batches[BACKEND_MAX_LAUNCHES];
    struct batch *idle_batches[BACKEND_MAX_LAUNCHES];
    uint32_t idle_count;
};

struct cpu_executable {
    struct executable base;
    struct program *programs;
    struct tiling *tilings;
    struct kernel_traits *kernels;
    /* The phases run one at a time and share this memory, so each size is the largest of theirs. */
    uint64_t partial_bytes;
    uint64_t arrival_count;
};

struct workspace {
    char *temporaries; /* and then the partial results */
    char *partials;
    uint64_t claimed_bytes;
    atomic_uint_fast64_t arrivals[];
};

static const struct cpu_executable *executable_of(const struct executable *executable)
{
    return (const struct cpu_executable *)executable;
}

static void describe(struct device_info *device)
{
    uv_cpu_info_t *processors = NULL;
    int count = 0;
    bool known = uv_cpu_info(&processors, &count) == 0 && count > 0;

    *device = (struct device_info){.name = "cpu", .memory_bytes = uv_get_total_memory()};
    (void)snprintf(device->model, sizeof device->model, "%s",
                   known ? processors[0].model : "unknown");
    if (known)
        uv_free_cpu_info(processors, count);
}

static enum status cpu_list(const char *named, struct device_info *devices, uint32_t *count,
                            struct failure *failure)
{
    (void)named;
    (void)failure;
    *count = 1;
    describe(devices);
    return STATUS_OK;
}

static enum status cpu_open(const struct backend_config *config, struct backend **opened,
                            struct backend_traits *traits, struct failure *failure)
{
    struct backend_config resolved = *config;
    struct backend *backend = calloc(1, sizeof *backend);

    if (!backend)
        return fail_no_memory(failure);
    if (resolved.threads == 0)
        resolved.threads = uv_available_parallelism();
    enum status status = pool_create(&resolved, SCRATCH_BYTES, &backend->pool, failure);
    if (status != STATUS_OK) {
        free(backend);
        return status;
    }
    backend->threads = resolved.threads;
    backend->isa = isa_best();
    loops_init(&backend->loops, backend->isa);
    for (; backend->idle_count < BACKEND_MAX_LAUNCHES; backend->idle_count++)
        backend->idle_batches[backend->idle_count] = &backend->batches[backend->idle_count];

    uint64_t slice_bytes = (uint64_t)SLICE_BYTES_PER_THREAD * resolved.threads;
    *traits = (struct backend_traits){
        .lanes = LANES,
        .slice_bytes = slice_bytes,
        .host_slice_bytes = slice_bytes,
        .fused_row_bytes = FUSED_ROW_BYTES,
        .prefers_products = true,
        .wakes = true,
    };
    describe(&traits->device);
    *opened = backend;
    return STATUS_OK;
}

static void cpu_close(struct backend *backend)
{
    pool_destroy(backend->pool);
    free(backend);
}

static enum status cpu_allocate(struct backend *backend, uint64_t size, struct memory **memory,
                                int *fd, struct failure *failure)
{
    int created = -1;
    enum status status = memory_create(&backend->claims, size, &created, failure);

    if (status != STATUS_OK)
        return status;
    status = memory_map(created, size, false, false, memory, failure);
    if (status == STATUS_OK)
        *fd = created;
    else
        close(created);
    return status;
}

static enum status cpu_attach(struct backend *backend, int fd, uint64_t size, bool host,
                              bool read_only, struct memory **memory, struct failure *failure)
{
    (void)backend;
    return memory_map(fd, size, host, read_only, memory, failure);
}

static void cpu_detach(struct backend *backend, struct memory *memory)
{
    (void)backend;
    memory_unmap(memory);
}

static void cpu_discard(struct backend *backend, struct executable *base)
{
    struct cpu_executable *executable = (struct cpu_executable *)base;

    (void)backend;
    for (uint32_t i = 0; executable->programs && i < base->plan->phase_count; i++)
        program_free(&executable->programs[i]);
    free(executable->kernels);
    free(executable->tilings);
    free(executable->programs);
    free(executable);
}

/* The scheduler's estimate takes all operations for cheap ones. A slice is still left a tile for
   each thread, however heavy they are. */
static struct phase_cost cost_of(const struct program *program, uint32_t threads)
{
    struct phase_cost cost = estimate_cost(program->phase, OPERATIONS_PER_BYTE);
    double tiles = (double)tiling_count(&program->tiling);
    double computed = tiles * (double)program->tile_cost / COST_OF_A_BYTE;

    if (!program->phase->routine || program->cut.tile_ns)
        cost.bytes = MAX(cost.bytes, MIN(computed, MAX(tiles, threads) * SLICE_BYTES_PER_THREAD));
    return cost;
}

static enum status build_phases(struct cpu_executable *executable, const struct backend *backend,
                                struct failure *failure)
{
    const struct plan *plan = executable->base.plan;
    size_t count = MAX(plan->phase_count, 1);

    executable->programs = calloc(count, sizeof *executable->programs);
    executable->base.tilings = executable->tilings = calloc(count, sizeof *executable->tilings);
    executable->base.kernels = executable->kernels = calloc(count, sizeof *executable->kernels);
    if (!executable->programs || !executable->tilings || !executable->kernels)
        return fail_no_memory(failure);

    for (uint32_t i = 0; i < plan->phase_count; i++) {
        struct program *program = &executable->programs[i];
        enum status status = program_build(program, &plan->phases[i], &backend->loops, failure);

        if (status != STATUS_OK)
            return status;
        executable->tilings[i] = program->tiling;
        executable->kernels[i] = (struct kernel_traits){.code = program,
                                                        .max_parts = LAUNCH_MAX_PARTS,
                                                        .cost = cost_of(program, backend->threads)};
        if (program->partial_bytes > 0) {
            executable->partial_bytes = MAX(executable->partial_bytes, program->partial_bytes);
            executable->base.scratch_bytes = executable->partial_bytes;
            executable->arrival_count = MAX(executable->arrival_count, program->tiling.row_tiles);
        }
    }
    return STATUS_OK;
}

static enum status cpu_compile(struct backend *backend, const struct plan *plan,
                               const char *variant, struct executable **compiled,
                               struct failure *failure)
{
    if (variant)
        return fail(failure, STATUS_INVALID, "the CPU has no kernel variants; they are for GPUs");

    struct cpu_executable *executable = calloc(1, sizeof *executable);
    if (!executable)
        return fail_no_memory(failure);
    executable->base = (struct executable){.plan = plan, .variant = isa_name(backend->isa)};

    enum status status = build_phases(executable, backend, failure);
    if (status == STATUS_OK)
        *compiled = &executable->base;
    else
        cpu_discard(backend, &executable->base);
    return status;
}

static struct executable *cpu_recall(struct backend *backend, const struct plan *plan,
                                     const char *variant)
{
    struct executable *executable = NULL;
    struct failure unused;
    for (uint32_t i = 0; i < plan->phase_count; i++) {
        if (plan->phases[i].routine && !routine_is_found(plan->phases[i].routine->kind))
            return NULL;
    }
    cpu_compile(backend, plan, variant, &executable, &unused);
    return executable;
}

static enum status cpu_find_routine(struct backend *backend, enum routine_kind kind,
                                    struct failure *failure)
{
    (void)backend;
    return routine_find(kind, failure);
}

static void cpu_examine(struct backend *backend)
{
    struct failure failure;
    (void)backend;
    library_finding("OpenBLAS", "libopenblas",
                    "no products, factorisations or convolutions on the CPU",
                    routine_find(ROUTINE_MATMUL, &failure), &failure);
}

static void cpu_unreserve(struct backend *backend, struct workspace *workspace, bool finished)
{
    (void)finished;
    if (!workspace)
        return;
    memory_unclaim(&backend->claims, workspace->claimed_bytes);
    if (workspace->claimed_bytes)
        memory_free_aside(workspace->temporaries);
    else
        free(workspace->temporaries);
    free(workspace);
}

static enum status cpu_reserve(struct backend *backend, const struct executable *base,
                               struct workspace **reserved, struct failure *failure)
{
    const struct cpu_executable *executable = executable_of(base);
    uint64_t temporary_bytes = roundup(base->plan->temporary_bytes, sizeof(union scalar));
    uint64_t bytes = temporary_bytes + executable->partial_bytes;
    uint64_t claim = bytes < UNCHECKED_WORKSPACE_BYTES ? 0 : bytes;

    *reserved = NULL;
    if (bytes == 0)
        return STATUS_OK;
    if (claim > 0 && memory_claim(&backend->claims, claim, failure) != STATUS_OK)
        return failure->status;

    struct workspace *workspace =
        calloc(1, sizeof *workspace + executable->arrival_count * sizeof workspace->arrivals[0]);
    char *temporaries = workspace ? memory_private(bytes) : NULL;
    if (!temporaries) {
        free(workspace);
        memory_unclaim(&backend->claims, claim);
        return fail_no_memory(failure);
    }
    workspace->temporaries = temporaries;
    workspace->partials = temporaries + temporary_bytes;
    workspace->claimed_bytes = claim;
    *reserved = workspace;
    return STATUS_OK;
}

static const struct program *program_of(const struct part *part)
{
    return &executable_of(part->job->executable)->programs[part->phase];
}

static struct tile_args call_of(struct launch *launch, uint32_t part)
{
    const struct job *job = launch->parts[part].job;
    struct tile_args call = {
        .addresses = job->addresses,
        .parameters = job->parameters,
        .verdict = &launch->verdicts[part],
    };
    if (job->workspace) {
        call.temporaries = job->workspace->temporaries;
        call.partials = job->workspace->partials;
        call.arrivals = job->workspace->arrivals;
    }
    return call;
}

/* A launch's tasks are the tiles of its parts, one after another. A runner stays in `scratch` from
   one task to the next. No routine can overwrite it meanwhile, since all the parts have the same
   program. */
static void run_task(const struct batch *batch, uint64_t task, void *scratch, bool fresh)
{
    struct launch *launch = batch->data;
    struct runner *runner = scratch;
    uint32_t index = 0;

    for (; task >= launch->parts[index].tile_count; index++)
        task -= launch->parts[index].tile_count;

    const struct part *part = &launch->parts[index];
    const struct program *program = program_of(part);
    struct tile_args call = call_of(launch, index);
    if (program->phase->routine) {
        routine_phase_run(program, &call, part->first_tile + task, scratch);
        return;
    }
    if (program->sweeps) {
        sweeps_run_tile(program, &call, part->first_tile + task, scratch);
        return;
    }
    if (fresh || runner->call.verdict != call.verdict)
        runner_start(runner, program, &call);
    runner_run_tile(runner, part->first_tile + task);
}

static void init_batch(struct batch *batch, struct launch *launch)
{
    *batch = (struct batch){.run = run_task, .data = launch, .lane = launch->lane};
    for (uint32_t i = 0; i < launch->part_count; i++)
        batch->task_count += launch->parts[i].tile_count;
}

static bool costs_at_most(const struct launch *launch, uint64_t budget)
{
    for (uint32_t i = 0; i < launch->part_count; i++) {
        const struct part *part = &launch->parts[i];
        uint64_t tile_cost = MAX(program_of(part)->tile_cost, 1);

        if (part->tile_count > budget / tile_cost)
            return false;
        budget -= part->tile_count * tile_cost;
    }
    return true;
}

/* While one batch has every thread, a launch would wait for one of its tiles, and for any thread
   that those wait for. Routines are left out, as their costs may be far too low. */
static bool is_for_this_thread(const struct backend *backend, const struct launch *launch)
{
    return costs_at_most(launch, INLINE_COST) ||
           (costs_at_most(launch, PASSING_COST) && !program_of(launch->parts)->phase->routine &&
            pool_is_taken(backend->pool));
}

static enum status cpu_launch(struct backend *backend, struct launch *launch,
                              struct failure *failure)
{
    if (backend->idle_count == 0)
        return fail(failure, STATUS_LIMIT, "over %d launches are in flight", BACKEND_MAX_LAUNCHES);

    struct batch *batch = backend->idle_batches[--backend->idle_count];
    init_batch(batch, launch);
    launch->backend_data = batch;
    if (!is_for_this_thread(backend, launch) || !pool_run_here(backend->pool, batch))
        pool_submit(backend->pool, batch);
    return STATUS_OK;
}

static enum status cpu_poll(struct backend *backend, struct launch *launch, bool *ended,
                            struct failure *failure)
{
    struct batch *batch = launch->backend_data;

    (void)failure;
    *ended = atomic_load(&batch->ended);
    if (*ended) {
        launch->kernel_ns = batch->elapsed_ns;
        launch->transfer_ns = 0;
        backend->idle_batches[backend->idle_count++] = batch;
    }
    return STATUS_OK;
}

/* Adds its time to `*ns`. */
static enum status time_phase(struct thread_pool *pool, const struct job *job, uint32_t phase,
                              uint64_t *ns, struct failure *failure)
{
    struct launch launch = {
        .part_count = 1,
        .parts = {{job, phase, 0, tiling_count(&job->executable->tilings[phase])}},
    };
    struct batch batch;

    init_batch(&batch, &launch);
    pool_submit(pool, &batch);
    pool_wait(pool, &batch);
    *ns += batch.elapsed_ns;
    return launch.verdicts[0] ? job_fail_by_verdict(job, launch.verdicts[0], failure) : STATUS_OK;
}

static enum status cpu_measure(struct backend *backend, const struct job *job, uint64_t copy_bytes,
                               uint64_t *ns, struct failure *failure)
{
    enum status status = measure_evict(backend->pool, &backend->claims, failure);

    if (status != STATUS_OK)
        return status;
    if (copy_bytes > 0) {
        *ns = measure_copy(backend->pool, pointer_to(job->addresses[1]),
                           pointer_to(job->addresses[0]), copy_bytes);
        return STATUS_OK;
    }
    *ns = 0;
    for (uint32_t phase = 0; !status && phase < job->executable->plan->phase_count; phase++)
        status = time_phase(backend->pool, job, phase, ns, failure);
    return status;
}

const struct backend_table cpu_backend = {
    .list = cpu_list,
    .open = cpu_open,
    .close = cpu_close,
    .examine = cpu_examine,
    .allocate = cpu_allocate,
    .attach = cpu_attach,
    .detach = cpu_detach,
    .compile = cpu_compile,
    .find_routine = cpu_find_routine,
    .measure = cpu_measure,
    .recall = cpu_recall,
    .discard = cpu_discard,
    .reserve = cpu_reserve,
    .unreserve = cpu_unreserve,
    .launch = cpu_launch,
    .poll = cpu_poll,
};
