#include "daemon/cuda/program.h"

#include "daemon/cuda/codegen/skeletons.h"
#include "daemon/cuda/codegen/source.h"
#include "daemon/worker/estimates.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum {
    NAME_BYTES = VARIANT_TEXT_BYTES + 16,
    OPERATIONS_PER_BYTE = 50, /* see estimate_cost() */
};

/* One phase's entries in the arrays of struct executable, which the worker reads. */
struct summary {
    struct tiling *tiling;
    struct kernel_traits *traits;
    char name[NAME_BYTES];
};

static enum status load_kernel(struct backend *backend, const struct phase *phase,
                               struct kernel *kernel, uint64_t *compile_ns, struct failure *failure)
{
    char *source = source_generate(phase, &kernel->geometry);
    if (!source)
        return fail_no_memory(failure);
    enum status status = module_acquire(backend, source, &kernel->module, compile_ns, failure);
    free(source);
    if (!status)
        status = driver_status(device_enter(backend), "use the GPU", failure);
    if (!status)
        status = module_find(kernel->module, "kiln_kernel", &kernel->function, failure);
    if (!status && kernel->geometry.rows.aligns)
        status = module_find(kernel->module, "kiln_aligned", &kernel->aligned, failure);
    return status;
}

static bool recall_kernel(struct backend *backend, const struct phase *phase, struct kernel *kernel)
{
    struct digest key;
    if (modules_key_of(backend, phase, &kernel->geometry, &key))
        kernel->module = module_recall(backend, &key);
    if (!kernel->module)
        return false;
    kernel->function = module_recall_kernel(kernel->module, "kiln_kernel");
    kernel->aligned = module_recall_kernel(kernel->module, "kiln_aligned");
    return kernel->function && (kernel->aligned || !kernel->geometry.rows.aligns);
}

static enum status build_kernel(struct backend *backend, struct cuda_executable *program,
                                uint32_t index, struct build_order order, struct summary *summary,
                                struct failure *failure)
{
    const struct phase *phase = &program->executable.plan->phases[index];
    struct kernel *kernel = &program->kernels[index];
    enum status status = skeleton_fit(&kernel->geometry, phase, &backend->limits, backend->policy,
                                      order.variant, failure);
    if (status)
        return status;
    if (!order.must_not_wait)
        status = load_kernel(backend, phase, kernel, &program->executable.compile_ns, failure);
    else if (!recall_kernel(backend, phase, kernel))
        status = fail_would_wait(failure);

    char text[VARIANT_TEXT_BYTES];
    variant_format(&kernel->geometry.variant, text);
    snprintf(summary->name, NAME_BYTES, "%s: %s", skeleton_name(phase->skeleton), text);
    *summary->tiling = kernel->geometry.tiling;
    summary->traits->code = kernel->module;
    summary->traits->max_parts = kernel->geometry.variant.calls;
    program->scratch_bytes = MAX(program->scratch_bytes, kernel->geometry.scratch_bytes);
    program->work_bytes = MAX(program->work_bytes, kernel->geometry.work_bytes);
    return status;
}

static enum status build_routine(struct backend *backend, struct cuda_executable *program,
                                 uint32_t index, struct build_order order, struct summary *summary,
                                 struct failure *failure)
{
    enum status status = routine_phase_build(backend, &program->executable.plan->phases[index],
                                             order, &program->kernels[index].routine, failure);
    if (status)
        return status;

    const struct routine_build *build = program->kernels[index].routine;
    snprintf(summary->name, NAME_BYTES, "%s", build->description);
    *summary->tiling = tiling_of_routine(build->tile_count);
    summary->tiling->copying_tiles = build->copying_tiles;
    if (build->cost_bytes > 0)
        summary->traits->cost.bytes = build->cost_bytes;
    summary->traits->code = build;
    summary->traits->max_parts = 1;
    program->executable.compile_ns += build->compile_ns;
    program->scratch_bytes = MAX(program->scratch_bytes, build->zeroed_bytes);
    program->work_bytes = MAX(program->work_bytes, build->work_bytes);
    return STATUS_OK;
}

static enum status build_program(struct backend *backend, const struct plan *plan,
                                 struct build_order order, struct executable **executable,
                                 struct failure *failure)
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

    enum status status = tilings && traits && names ? STATUS_OK : fail_no_memory(failure);
    for (uint32_t i = 0; !status && i < count; i++) {
        struct summary summary = {&tilings[i], &traits[i], ""};
        traits[i].cost = estimate_cost(&plan->phases[i], OPERATIONS_PER_BYTE);
        traits[i].tier = TIER_COMPILED;
        status = plan->phases[i].routine
                     ? build_routine(backend, program, i, order, &summary, failure)
                     : build_kernel(backend, program, i, order, &summary, failure);
        next += sprintf(next, "%s%s", i ? "; " : "", summary.name);
    }
    program->executable.scratch_bytes = program->scratch_bytes + program->work_bytes;
    if (status)
        program_discard(backend, &program->executable);
    else
        *executable = &program->executable;
    return status;
}

enum status program_compile(struct backend *backend, const struct plan *plan, const char *variant,
                            struct executable **executable, struct failure *failure)
{
    return build_program(backend, plan, (struct build_order){variant, false}, executable, failure);
}

struct executable *program_recall(struct backend *backend, const struct plan *plan,
                                  const char *variant)
{
    struct executable *executable = NULL;
    struct failure unused;
    build_program(backend, plan, (struct build_order){variant, true}, &executable, &unused);
    return executable;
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
