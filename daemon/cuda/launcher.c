#include "daemon/cuda/launcher.h"

#include "daemon/cuda/bounce.h"
#include "daemon/cuda/codegen/rows.h"
#include "daemon/cuda/program.h"
#include "daemon/cuda/teams.h"
#include "daemon/cuda/workspaces.h"
#include "proto/clock.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum {
    /* A small launch counts its finished blocks and reports its own end in host memory. With more
       blocks than this, it is cheaper to have the stream do that. */
    MAX_ARRIVALS = 1024,
    INTERPRETER_BLOCKS = 6, /* for each multiprocessor; they stride over the tiles */
    /* Blocks start in order, so the time at which these last ones end stands for the launch's. */
    TIMING_BLOCKS = 32,
    SLOT_STRIDE = 128, /* no two launches share a cache line */
    VERDICTS_OFFSET = 64,
};

/* How the worker learns that a launch has ended, and how long it took. Events that take the time
   cost the device about 2 us each, so they are the last choice. */
enum watch {
    WATCH_REPORT,      /* both from its report */
    WATCH_STREAM_WORD, /* from a word that its stream writes after it, and from its report */
    WATCH_WORD_CLOCK,  /* from that word, and from its launch or the end of the one before */
    WATCH_TIMED_EVENTS,
};

struct launch_slot {
    volatile struct launch_report *report;
    volatile uint8_t *verdicts; /* zero while it is idle */
    CUdeviceptr arrived;
    CUevent start, end;
    enum watch watch;
    struct bounce *bounce; /* NULL where every array is used in place */
    uint64_t check_at;
    struct launch_slot *next;
};

struct launcher {
    struct launch_slot slots[BACKEND_MAX_LAUNCHES];
    struct launch_slot *idle;
    struct lane_state {
        uint32_t running;
        uint64_t busy_since_ns; /* with the oldest of those, by the host's clock */
    } lanes[LANES];
    bool went_backwards; /* the latest large launch */
};

_Static_assert((int)TASK_MAX_WORDS <= (int)CALL_MAX_WORDS, "a task is passed in a table");

struct grid {
    struct module_kernel *function;
    uint32_t blocks; /* of each call */
    uint32_t calls;
    uint32_t threads;
    uint32_t shared_bytes;
    size_t table_bytes; /* at least what the kernel reads */
    uint32_t arrivals;  /* blocks that count themselves done, or 0 where they are too many */
};

enum status launcher_open(struct backend *backend, struct failure *failure)
{
    enum {
        BYTES = BACKEND_MAX_LAUNCHES * SLOT_STRIDE
    };
    struct launcher *launcher = backend->launcher = calloc(1, sizeof *launcher);
    if (!launcher)
        return fail_no_memory(failure);

    void *reports;
    CUdeviceptr counters;
    CUresult result = cuMemHostAlloc(&reports, BYTES, CU_MEMHOSTALLOC_DEVICEMAP);
    if (!result)
        result = cuMemAlloc(&counters, BYTES);
    if (!result)
        result = cuMemsetD8Async(counters, 0, BYTES, backend->service);
    if (!result)
        result = cuStreamSynchronize(backend->service);

    for (size_t i = 0; !result && i < BACKEND_MAX_LAUNCHES; i++) {
        struct launch_slot *slot = &launcher->slots[i];
        slot->report = (void *)((char *)reports + i * SLOT_STRIDE);
        slot->verdicts =
            memset((char *)reports + i * SLOT_STRIDE + VERDICTS_OFFSET, 0, LAUNCH_MAX_PARTS);
        slot->arrived = counters + i * SLOT_STRIDE;
        slot->next = launcher->idle;
        launcher->idle = slot;
        result = cuEventCreate(&slot->start, CU_EVENT_DEFAULT);
        if (!result)
            result = cuEventCreate(&slot->end, CU_EVENT_DEFAULT);
    }
    return driver_status(result, "prepare for launches", failure);
}

static struct grid write_task(const struct backend *backend, struct table *table,
                              const struct part *part, const volatile uint8_t *verdict)
{
    const struct kernel *kernel = kernel_of_part(part);
    struct call_memory memory = workspace_memory(part->job, verdict);
    uint64_t most_blocks = (uint64_t)INTERPRETER_BLOCKS * backend->limits.multiprocessors;
    uint32_t blocks = (uint32_t)MIN(part->tile_count, most_blocks);
    table->header = (struct launch_header){.writes_host = part->job->touches_host};
    script_write_task(table->words, kernel->script, part, &kernel->geometry, &memory);
    return (struct grid){
        .function = backend->interpreter->kernel,
        .blocks = blocks,
        .calls = 1,
        .threads = INTERPRETER_THREADS,
        .shared_bytes =
            kernel->script->word_count * (uint32_t)sizeof(uint64_t) + kernel->script->plane_bytes,
        .table_bytes = sizeof *table,
        .arrivals = blocks <= MAX_ARRIVALS ? blocks : 0,
    };
}

static struct grid write_table(const struct backend *backend, struct table *table,
                               const struct part *parts, uint32_t count,
                               const volatile uint8_t *verdicts)
{
    if (!kernel_of_part(parts)->function)
        return write_task(backend, table, parts, verdicts);
    struct grid grid = {.calls = count, .threads = kernel_of_part(parts)->geometry.variant.threads};
    bool aligned = true;
    uint64_t *words = table->words;

    table->header = (struct launch_header){0};
    for (const struct part *part = parts; part < parts + count; part++) {
        const struct job *job = part->job;
        const struct phase *phase = &job->executable->plan->phases[part->phase];
        const struct geometry *geometry = &kernel_of_part(part)->geometry;
        struct call_memory memory = workspace_memory(job, verdicts++);
        uint32_t blocks = table_write_call(words, part, phase, geometry, &memory);
        aligned &= rows_are_aligned(phase, geometry, words + geometry->call.addresses);
        words += geometry->call.words;
        grid.blocks = MAX(grid.blocks, blocks);
        table->header.writes_host |= job->touches_host;
        /* The tile that finishes a whole reduction waits for the others, and arrives for them. */
        if (phase->skeleton == SKELETON_REDUCE)
            grid.arrivals += blocks == geometry->tiling.width_tiles ? 1 : blocks;
    }
    grid.table_bytes = (size_t)((char *)words - (char *)table);
    const struct kernel *kernel = kernel_of_part(parts);
    grid.function = aligned ? kernel->aligned : kernel->function;
    if (count == 1 && kernel->lone)
        grid.function = kernel->lone;
    if (!grid.arrivals && (uint64_t)grid.blocks * count <= MAX_ARRIVALS)
        grid.arrivals = grid.blocks * count;
    return grid;
}

/* `table` is the kernel's list of parameters: one pointer, to the launch's table. */
static CUDA_KERNEL_NODE_PARAMS describe(const struct grid *grid, void **table)
{
    return (CUDA_KERNEL_NODE_PARAMS){
        .func = grid->function->handle,
        .gridDimX = grid->blocks,
        .gridDimY = grid->calls,
        .gridDimZ = 1,
        .blockDimX = grid->threads,
        .blockDimY = 1,
        .blockDimZ = 1,
        .sharedMemBytes = grid->shared_bytes,
        .kernelParams = table,
    };
}

enum status launcher_queue(struct backend *backend, const struct part *part,
                           const volatile uint8_t *verdict, struct failure *failure)
{
    if (kernel_of_part(part)->routine) {
        struct call_memory memory = workspace_memory(part->job, verdict);
        return routine_phase_queue(kernel_of_part(part)->routine, part, &memory, 0, failure);
    }
    struct table table;
    struct grid grid = write_table(backend, &table, part, 1, verdict);
    CUDA_KERNEL_NODE_PARAMS kernel = describe(&grid, (void *[]){&table});
    return driver_status(launch_plainly(&kernel, backend->lanes[0]), "launch a kernel", failure);
}

/* Has the stream say when the launch is over. */
static CUresult mark_end(const struct launch_slot *slot, CUstream stream)
{
    slot->report->is_over = 0;
    return cuStreamWriteValue32(stream, (uintptr_t)&slot->report->is_over, 1, 0);
}

/* A large contiguous phase starts from the end at which the launch before it stopped, as that end
   of any array that they share is still in the L2 cache. Other kernels go only forwards. */
static bool turns_back(struct launcher *launcher, const struct part *part)
{
    if (kernel_of_part(part)->geometry.variant.calls > 1 || part->job->touches_host)
        return false;
    const struct phase *phase = &part->job->executable->plan->phases[part->phase];
    launcher->went_backwards = !launcher->went_backwards && phase_is_contiguous(phase);
    return launcher->went_backwards;
}

static CUresult start_watched(struct backend *backend, struct launch_slot *slot,
                              const struct launch *launch)
{
    CUstream stream = backend->lanes[launch->lane];
    const struct part *parts = slot->bounce ? bounce_part(slot->bounce) : launch->parts;
    struct table table;
    struct grid grid = write_table(backend, &table, parts, launch->part_count, slot->verdicts);
    CUDA_KERNEL_NODE_PARAMS kernel = describe(&grid, (void *[]){&table});

    if (slot->bounce) {
        slot->watch = WATCH_TIMED_EVENTS;
        CUresult result = cuEventRecord(slot->start, stream);
        if (!result)
            result = launch_plainly(&kernel, stream);
        return result ? result : cuEventRecord(slot->end, stream);
    }
    *slot->report = (struct launch_report){0};
    table.header.report = (uintptr_t)slot->report;
    table.header.backwards = turns_back(backend->launcher, parts);
    table.header.arrived = slot->arrived;
    table.header.arrivals = grid.arrivals;
    table.header.reporters = grid.arrivals ? MAX_ARRIVALS : TIMING_BLOCKS;
    slot->watch = grid.arrivals ? WATCH_REPORT : WATCH_STREAM_WORD;

    /* A graph starts sooner, which helps a large launch only where the lane is idle. */
    struct lane_graphs *graphs = &grid.function->graphs.of_lanes[launch->lane];
    bool is_large = !grid.arrivals || grid.arrivals > MAX_ARRIVALS;
    CUresult result = is_large && backend->launcher->lanes[launch->lane].running
                          ? launch_plainly(&kernel, stream)
                          : graph_launch(graphs, &kernel, grid.table_bytes, stream);
    return result || grid.arrivals ? result : mark_end(slot, stream);
}

static CUresult start_bounced(struct backend *backend, struct launch_slot *slot,
                              const struct launch *launch)
{
    CUresult result = bounce_upload(backend, slot->bounce);
    if (!result)
        result = start_watched(backend, slot, launch);
    if (!result)
        result = bounce_download(backend, slot->bounce);
    if (result)
        bounce_abandon(backend, slot->bounce);
    return result;
}

static enum status start_routine(struct backend *backend, struct launch_slot *slot,
                                 const struct launch *launch, struct failure *failure)
{
    const struct part *part = launch->parts;
    struct call_memory memory = workspace_memory(part->job, slot->verdicts);
    CUstream stream = backend->lanes[launch->lane];
    slot->watch = WATCH_WORD_CLOCK;
    slot->bounce = NULL;
    enum status status =
        routine_phase_queue(kernel_of_part(part)->routine, part, &memory, launch->lane, failure);
    if (!status)
        status = driver_status(mark_end(slot, stream), "launch a routine", failure);
    /* Some of its kernels may have started, and the call's memory is about to be let go. */
    if (status && status != STATUS_DEVICE && cuStreamSynchronize(stream))
        status = failure->status = STATUS_DEVICE;
    if (status)
        slot->verdicts[0] = 0;
    return status;
}

static enum status start_kernel(struct backend *backend, struct launch_slot *slot,
                                const struct launch *launch, struct failure *failure)
{
    slot->bounce = bounce_take(backend, launch);
    CUresult result =
        slot->bounce ? start_bounced(backend, slot, launch) : start_watched(backend, slot, launch);
    return driver_status(result, "launch a kernel", failure);
}

enum status launcher_launch(struct backend *backend, struct launch *launch, struct failure *failure)
{
    if (launch->tier == TIER_RESIDENT)
        return team_launch(backend, launch, failure);
    if (launch->is_heavy)
        teams_dismiss(backend);
    struct launch_slot *slot = backend->launcher->idle;
    CUresult result = launch->may_overtake ? CUDA_SUCCESS : bounces_fence(backend, launch->lane);
    for (uint32_t i = 0; !result && i < launch->part_count; i++)
        result =
            workspace_await(backend, launch->parts[i].job->workspace, backend->lanes[launch->lane]);
    if (result)
        return driver_status(result, "launch a kernel", failure);
    uint64_t now = clock_ns();
    enum status status = kernel_of_part(launch->parts)->routine
                             ? start_routine(backend, slot, launch, failure)
                             : start_kernel(backend, slot, launch, failure);
    if (status)
        return status;

    struct lane_state *lane = &backend->launcher->lanes[launch->lane];
    slot->check_at = now + FAULT_CHECK_NS;
    backend->launcher->idle = slot->next;
    if (!lane->running++)
        lane->busy_since_ns = now;
    launch->backend_data = slot;
    return STATUS_OK;
}

static uint64_t reported_ns(const struct launch_slot *slot)
{
    uint64_t started = slot->report->started, ended = slot->report->ended;
    return ended > started ? ended - started : 0;
}

static bool has_reported(const struct launch_slot *slot)
{
    if (slot->watch != WATCH_REPORT)
        return __atomic_load_n(&slot->report->is_over, __ATOMIC_ACQUIRE);
    return __atomic_load_n(&slot->report->ended, __ATOMIC_ACQUIRE) && slot->report->started;
}

static CUresult poll_report(struct launch_slot *slot, const struct lane_state *lane,
                            CUstream stream, uint64_t *ns)
{
    if (has_reported(slot)) {
        *ns =
            slot->watch == WATCH_WORD_CLOCK ? clock_ns() - lane->busy_since_ns : reported_ns(slot);
        return CUDA_SUCCESS;
    }

    uint64_t now = clock_ns();
    if (now < slot->check_at)
        return CUDA_ERROR_NOT_READY;
    slot->check_at = now + FAULT_CHECK_NS;
    CUresult result = cuStreamQuery(stream);
    return result ? result : CUDA_ERROR_NOT_READY;
}

static CUresult time_by_events(const struct launch_slot *slot, uint64_t *ns)
{
    float ms = 0;
    CUresult result = cuEventElapsedTime(&ms, slot->start, slot->end);
    *ns = (uint64_t)(ms * 1e6);
    return result;
}

static CUresult poll_slot(struct launch_slot *slot, const struct lane_state *lane, CUstream stream,
                          uint64_t *ns)
{
    if (slot->watch != WATCH_TIMED_EVENTS)
        return poll_report(slot, lane, stream, ns);
    CUresult result = cuEventQuery(slot->end);
    return result ? result : time_by_events(slot, ns);
}

enum status launcher_poll(struct backend *backend, struct launch *launch, bool *ended,
                          struct failure *failure)
{
    if (launch->tier == TIER_RESIDENT)
        return team_poll(backend, launch, ended, failure);
    struct launch_slot *slot = launch->backend_data;
    struct lane_state *lane = &backend->launcher->lanes[launch->lane];
    CUresult result = poll_slot(slot, lane, backend->lanes[launch->lane], &launch->kernel_ns);
    if (!result && slot->bounce)
        result = bounce_poll(backend, slot->bounce, launch);

    *ended = result == CUDA_SUCCESS;
    if (*ended) {
        launch_take_verdicts(launch, slot->verdicts);
        lane->running--;
        lane->busy_since_ns = clock_ns();
        slot->next = backend->launcher->idle;
        backend->launcher->idle = slot;
    } else if (result != CUDA_ERROR_NOT_READY) {
        driver_status(result, "run a kernel", failure);
        return failure->status = STATUS_DEVICE;
    }
    return STATUS_OK;
}
