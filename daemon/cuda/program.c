#include "daemon/cuda/program.h"

#include "daemon/cuda/codegen/contiguous.h"
#include "daemon/cuda/codegen/skeletons.h"
#include "daemon/cuda/codegen/source.h"
#include "daemon/worker/estimates.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define INTERPRETED_MARK ",tier=interpreted"

enum {
    NAME_BYTES = VARIANT_TEXT_BYTES + 16 + sizeof INTERPRETED_MARK,
    OPERATIONS_PER_BYTE = 50, /* see estimate_cost() */
    ONE_BLOCK_BYTES = 48 << 10,
    ONE_BLOCK_NODES = 24,
};

/* An executable in the making. */
struct assembly {
    struct backend *backend;
    struct build_order order;
    enum tier forced_tier;                /* or 0 */
    const struct cuda_executable *former; /* NULL, or the one that it renews */
    struct cuda_executable *program;
};

/* One phase's entries in the arrays of struct executable, which the worker reads. */
struct summary {
    struct tiling *tiling;
    struct kernel_traits *traits;
    char name[NAME_BYTES];
};

/* Loads the module that the kernel holds. With no `compile_ns`, only from the cache. */
static enum status load_kernel(struct backend *backend, const struct phase *phase,
                               const struct kernel *kernel, uint64_t *compile_ns,
                               struct failure *failure)
{
    struct module *module;
    struct module_kernel *unused;
    char *source = source_generate(phase, &kernel->geometry);
    if (!source)
        return fail_no_memory(failure);
    enum status status = compile_ns
                             ? module_acquire(backend, source, &module, compile_ns, failure)
                             : module_acquire_from(backend, source, ORIGIN_CACHE, &module, failure);
    free(source);
    if (status)
        return status;
    status = driver_status(device_enter(backend), "use the GPU", failure);
    if (!status)
        status = module_find(module, "kiln_kernel", &unused, failure);
    if (!status && kernel->geometry.rows.aligns)
        status = module_find(module, "kiln_aligned", &unused, failure);
    if (!status && contiguous_has_lone_kernel(phase, &kernel->geometry))
        status = module_find(module, "kiln_lone", &unused, failure);
    if (!status)
        module_pending(module)->is_loaded = true;
    module_release(backend, module);
    return status;
}

/* The interpreter takes pairs as it does any rows, and so loads their inputs for each pair. */
static double interpreted_cost(struct phase phase)
{
    if (phase.skeleton == SKELETON_PAIRS)
        phase.skeleton = SKELETON_ROWS;
    return estimate_cost(&phase, OPERATIONS_PER_BYTE).bytes;
}

static bool is_for_team(const struct phase *phase)
{
    return interpreted_cost(*phase) <= RESIDENT_MAX_COST;
}

/* So that the next phase need not wait for other blocks, which takes a microsecond. */
static bool is_for_one_block(const struct phase *phase)
{
    return phase->node_count <= ONE_BLOCK_NODES &&
           phase->rows * phase->width * phase_bytes_per_position(phase) <= ONE_BLOCK_BYTES;
}

static bool take_script(const struct interpreter *interpreter, const struct phase *phase,
                        struct kernel *kernel)
{
    struct script_target target = interpreter->target;
    if (is_for_team(phase))
        target.blocks = is_for_one_block(phase) ? 1 : TEAM_BLOCKS;
    kernel->script = script_make(phase, &kernel->geometry, target);
    return kernel->script;
}

/* Gives the kernel its functions, or else a script. A small phase may have both. */
static enum status find_code(const struct assembly *assembly, const struct phase *phase,
                             struct kernel *kernel, struct failure *failure)
{
    struct backend *backend = assembly->backend;
    const struct interpreter *interpreter = backend->interpreter;
    uint64_t *compile_ns = &assembly->program->executable.compile_ns;
    if (assembly->forced_tier & (TIER_INTERPRETED | TIER_RESIDENT) &&
        take_script(interpreter, phase, kernel)) {
        if (!interpreter->is_ready && assembly->order.must_not_wait)
            return fail_would_wait(failure);
        return interpreter_await(backend, compile_ns, failure);
    }

    struct digest key;
    if (!kernel->module && modules_key_of(backend, phase, &kernel->geometry, &key))
        kernel->module = module_expect(backend, &key);
    if (!kernel->module)
        return fail_no_memory(failure);
    if (!module_pending(kernel->module)->is_loaded) {
        if (!assembly->forced_tier && interpreter->is_ready &&
            take_script(interpreter, phase, kernel))
            return STATUS_OK;
        if (assembly->order.must_not_wait)
            return fail_would_wait(failure);
        if (load_kernel(backend, phase, kernel, compile_ns, failure))
            return failure->status;
    }
    kernel->function = module_recall_kernel(kernel->module, "kiln_kernel");
    kernel->aligned = module_recall_kernel(kernel->module, "kiln_aligned");
    kernel->lone = module_recall_kernel(kernel->module, "kiln_lone");
    if (!assembly->forced_tier && is_for_team(phase))
        take_script(interpreter, phase, kernel);
    return STATUS_OK;
}

static void summarise_kernel(struct cuda_executable *program, uint32_t index,
                             struct summary *summary)
{
    const struct kernel *kernel = &program->kernels[index];
    const struct geometry *geometry = &kernel->geometry;
    bool is_compiled = kernel->function || !kernel->script;
    char text[VARIANT_TEXT_BYTES];
    variant_format(&geometry->variant, text);
    snprintf(summary->name, NAME_BYTES, "%s: %s%s",
             skeleton_name(program->executable.plan->phases[index].skeleton), text,
             is_compiled ? "" : INTERPRETED_MARK);
    if (kernel->script) {
        program->scratch_bytes = MAX(program->scratch_bytes, kernel->script->scratch_bytes);
        summary->traits->resident_bytes =
            (uint32_t)(sizeof(struct mail_label) + kernel->script->word_count * sizeof(uint64_t));
    }
    if (is_compiled) {
        *summary->tiling = geometry->tiling;
        summary->traits->code = kernel->module;
        summary->traits->max_parts = geometry->variant.calls;
        program->scratch_bytes = MAX(program->scratch_bytes, geometry->scratch_bytes);
        program->work_bytes = MAX(program->work_bytes, geometry->work_bytes);
        return;
    }
    *summary->tiling = kernel->script->tiling;
    summary->traits->code = kernel->script;
    summary->traits->tier = TIER_INTERPRETED;
    if (kernel->module) {
        summary->traits->pending = module_pending(kernel->module);
        program->executable.is_provisional = true;
    }
}

static enum status build_kernel(const struct assembly *assembly, uint32_t index,
                                struct summary *summary, struct failure *failure)
{
    struct backend *backend = assembly->backend;
    const struct phase *phase = &assembly->program->executable.plan->phases[index];
    struct kernel *kernel = &assembly->program->kernels[index];
    enum status status = STATUS_OK;
    if (assembly->former) {
        kernel->geometry = assembly->former->kernels[index].geometry;
        kernel->module = module_share(backend, assembly->former->kernels[index].module);
    } else {
        status = skeleton_fit(&kernel->geometry, phase, &backend->limits, backend->policy,
                              assembly->order.variant, failure);
    }
    if (!status)
        status = find_code(assembly, phase, kernel, failure);
    if (status)
        return status;
    summarise_kernel(assembly->program, index, summary);
    bool splits = phase->skeleton == SKELETON_REDUCE || kernel->geometry.rows.splits;
    if (splits && kernel->function)
        summary->traits->wave = backend->limits.multiprocessors;
    double *cost = &summary->traits->cost.bytes;
    *cost = MAX(*cost, geometry_cost_bytes(&kernel->geometry, phase, &backend->limits));
    if (!kernel->function)
        *cost = MAX(*cost, interpreted_cost(*phase));
    return STATUS_OK;
}

static enum status build_routine(const struct assembly *assembly, uint32_t index,
                                 struct summary *summary, struct failure *failure)
{
    struct cuda_executable *program = assembly->program;
    struct routine_build **place = &program->kernels[index].routine;
    if (assembly->former) {
        *place = assembly->former->kernels[index].routine;
        (*place)->holds++;
    } else if (routine_phase_build(assembly->backend, &program->executable.plan->phases[index],
                                   assembly->order, place, failure)) {
        return failure->status;
    }

    const struct routine_build *build = *place;
    snprintf(summary->name, NAME_BYTES, "%s", build->description);
    *summary->tiling = tiling_of_routine(build->tile_count);
    summary->tiling->copying_tiles = build->copying_tiles;
    if (build->cost_bytes > 0)
        summary->traits->cost.bytes = build->cost_bytes;
    summary->traits->code = build;
    summary->traits->is_routine = true;
    summary->traits->is_serial = build->is_serial;
    program->executable.compile_ns += build->compile_ns;
    program->scratch_bytes = MAX(program->scratch_bytes, build->zeroed_bytes);
    program->work_bytes = MAX(program->work_bytes, build->work_bytes);
    return STATUS_OK;
}

static enum residence residence_of(const struct cuda_executable *program)
{
    const struct executable *executable = &program->executable;
    if (program->forced_tier)
        return program->forced_tier == TIER_RESIDENT ? RESIDENCE_FORCED : RESIDENCE_NEVER;
    for (uint32_t i = 0; i < executable->plan->phase_count; i++) {
        if (!program->kernels[i].script || executable->kernels[i].cost.bytes > RESIDENT_MAX_COST)
            return RESIDENCE_NEVER;
    }
    return RESIDENCE_ALLOWED;
}

static enum status assemble(struct assembly assembly, const struct plan *plan,
                            struct executable **executable, struct failure *failure)
{
    uint32_t count = plan->phase_count;
    struct cuda_executable *program = calloc(1, sizeof *program + count * sizeof *program->kernels);
    if (!program)
        return fail_no_memory(failure);
    struct tiling *tilings = calloc(count + 1, sizeof *tilings);
    struct kernel_traits *traits = calloc(count + 1, sizeof *traits);
    char *names = calloc(count + 1, NAME_BYTES + sizeof "; "), *next = names;
    program->executable =
        (struct executable){.plan = plan, .tilings = tilings, .kernels = traits, .variant = names};
    program->forced_tier = assembly.forced_tier;
    assembly.program = program;

    enum status status = tilings && traits && names ? STATUS_OK : fail_no_memory(failure);
    for (uint32_t i = 0; !status && i < count; i++) {
        struct summary summary = {&tilings[i], &traits[i], ""};
        traits[i] =
            (struct kernel_traits){.max_parts = 1,
                                   .cost = estimate_cost(&plan->phases[i], OPERATIONS_PER_BYTE),
                                   .tier = TIER_COMPILED};
        status = plan->phases[i].routine ? build_routine(&assembly, i, &summary, failure)
                                         : build_kernel(&assembly, i, &summary, failure);
        next += sprintf(next, "%s%s", i ? "; " : "", summary.name);
    }
    program->executable.scratch_bytes = program->scratch_bytes + program->work_bytes;
    if (status) {
        program_discard(assembly.backend, &program->executable);
        return status;
    }
    program->executable.residence = residence_of(program);
    *executable = &program->executable;
    return STATUS_OK;
}

static enum status build_program(struct backend *backend, const struct plan *plan,
                                 struct build_order order, struct executable **executable,
                                 struct failure *failure)
{
    char others[VARIANT_TEXT_BYTES];
    struct assembly assembly = {
        .backend = backend, .order = order, .forced_tier = backend->interpreter->forced_tier};
    if (order.variant) {
        if (!assembly.forced_tier)
            assembly.forced_tier = TIER_COMPILED;
        if (variant_take_tier(order.variant, &assembly.forced_tier, others, failure))
            return failure->status;
        assembly.order.variant = others;
    }
    return assemble(assembly, plan, executable, failure);
}

enum status program_compile(struct backend *backend, const struct plan *plan, const char *variant,
                            struct executable **executable, struct failure *failure)
{
    return build_program(backend, plan, (struct build_order){.variant = variant}, executable,
                         failure);
}

struct executable *program_recall(struct backend *backend, const struct plan *plan,
                                  const char *variant)
{
    struct executable *executable = NULL;
    struct failure unused;
    build_program(backend, plan, (struct build_order){.variant = variant, .must_not_wait = true},
                  &executable, &unused);
    return executable;
}

struct executable *program_renew(struct backend *backend, const struct executable *executable)
{
    struct assembly assembly = {
        .backend = backend, .order.must_not_wait = true, .former = program_of(executable)};
    struct executable *renewed = NULL;
    struct failure unused;
    assemble(assembly, executable->plan, &renewed, &unused);
    return renewed;
}

enum status program_load(struct backend *backend, const struct executable *executable,
                         uint32_t phase, bool may_compile, struct failure *failure)
{
    uint64_t compile_ns = 0;
    return load_kernel(backend, &executable->plan->phases[phase],
                       &program_of(executable)->kernels[phase], may_compile ? &compile_ns : NULL,
                       failure);
}

enum status program_compile_ahead(struct backend *backend, const struct plan *plan,
                                  struct failure *failure)
{
    enum status status = STATUS_OK;
    for (uint32_t i = 0; !status && i < plan->phase_count; i++) {
        struct routine_build *build = NULL;
        if (plan->phases[i].routine)
            status = routine_phase_build(backend, &plan->phases[i],
                                         (struct build_order){.is_ahead = true}, &build, failure);
        if (build)
            routine_phase_discard(build);
    }
    return status;
}

char *program_source(struct backend *backend, const struct executable *executable)
{
    char *all = strdup("");
    (void)backend;

    for (uint32_t i = 0; all && i < executable->plan->phase_count; i++) {
        char *before = all;
        const struct kernel *kernel = &program_of(executable)->kernels[i];
        char *source = kernel->routine
                           ? routine_phase_source(kernel->routine)
                           : source_generate(&executable->plan->phases[i], &kernel->geometry);
        if (!source ||
            asprintf(&all, "%s%s// Phase %u\n%s", before, i ? "\n" : "", i + 1, source) < 0)
            all = NULL;
        free(source);
        free(before);
    }
    return all;
}

void program_discard(struct backend *backend, struct executable *executable)
{
    struct cuda_executable *program = (struct cuda_executable *)executable;
    for (uint32_t i = 0; i < executable->plan->phase_count; i++) {
        free(program->kernels[i].script);
        if (program->kernels[i].module)
            module_release(backend, program->kernels[i].module);
        if (program->kernels[i].routine)
            routine_phase_discard(program->kernels[i].routine);
    }
    free((void *)executable->variant);
    free(executable->kernels);
    free((void *)executable->tilings);
    free(program);
}
