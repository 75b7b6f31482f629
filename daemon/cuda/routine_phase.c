#include "daemon/cuda/routine_phase.h"

#include "daemon/cuda/modules.h"
#include "daemon/cuda/teams.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

_Static_assert((int)ROUTINE_LANES == (int)LANES, "routines keep state for each lane");

enum status routine_find(struct backend *backend, enum routine_kind kind, struct failure *failure)
{
    const struct cuda_routine *code = cuda_routine_of(kind);
    enum status status = driver_status(device_enter(backend), "use the GPU", failure);
    return !status && code->find ? code->find(failure) : status;
}

enum status routine_phase_build(struct backend *backend, const struct phase *phase,
                                struct build_order order, struct routine_build **build,
                                struct failure *failure)
{
    if (order.must_not_wait && !cuda_routine_of(phase->routine->kind)->is_prompt)
        return fail_would_wait(failure);
    enum status status =
        order.must_not_wait ? STATUS_OK : routine_find(backend, phase->routine->kind, failure);
    if (status)
        return status;
    struct routine_build *made = *build = malloc(sizeof *made);
    if (!made)
        return fail_no_memory(failure);
    *made = (struct routine_build){.routine = phase->routine,
                                   .gpu = &backend->limits,
                                   .variant = order.variant,
                                   .must_not_wait = order.must_not_wait,
                                   .backend = backend,
                                   .holds = 1,
                                   .is_ahead = order.is_ahead};
    /* A library loads modules of its own. */
    if (!order.must_not_wait)
        teams_bar(backend);
    status = cuda_routine_of(phase->routine->kind)->prepare(made, failure);
    if (!order.must_not_wait)
        teams_lift_bar(backend);
    made->variant = NULL;
    made->tile_count = MAX(made->tile_count, 1);
    return status;
}

void routine_phase_discard(struct routine_build *build)
{
    const struct cuda_routine *code = cuda_routine_of(build->routine->kind);
    if (--build->holds)
        return;
    if (build->state && code->discard)
        code->discard(build->state);
    else
        free(build->state);
    for (uint32_t i = 0; i < build->kernel_count; i++) {
        if (build->kernels[i].module)
            module_release(build->backend, build->kernels[i].module);
        free(build->kernels[i].source);
    }
    free(build);
}

char *routine_phase_source(const struct routine_build *build)
{
    char *text = NULL;
    size_t length;
    FILE *out = open_memstream(&text, &length);
    if (!out)
        return NULL;
    fprintf(out, "// %s\n", build->description);
    for (uint32_t i = 0; i < build->kernel_count; i++) {
        if (i == 0 || build->kernels[i].module != build->kernels[i - 1].module)
            fputs(build->kernels[i].source, out);
    }
    if (fclose(out) == 0)
        return text;
    free(text);
    return NULL;
}

static bool recall_kernel(const struct routine_build *build, struct routine_kernel *kernel,
                          const char *name, uint32_t shared_bytes)
{
    struct digest key = compiler_key(&build->backend->compiler, kernel->source);
    kernel->module = module_recall(build->backend, &key);
    const struct module_kernel *function =
        kernel->module ? module_recall_kernel(kernel->module, name) : NULL;
    kernel->function = function ? function->handle : NULL;
    return function && function->shared_bytes >= shared_bytes;
}

enum status routine_add_kernel(struct routine_build *build, const char *name, uint32_t shared_bytes,
                               struct failure *failure, const char *source_format, ...)
{
    if (build->kernel_count == ROUTINE_MAX_KERNELS)
        return fail(failure, STATUS_LIMIT, "a routine has at most %d kernels", ROUTINE_MAX_KERNELS);
    struct routine_kernel *kernel = &build->kernels[build->kernel_count];
    va_list arguments;
    va_start(arguments, source_format);
    int length = vasprintf(&kernel->source, source_format, arguments);
    va_end(arguments);
    if (length < 0)
        return fail_no_memory(failure);
    build->kernel_count++;
    if (build->must_not_wait)
        return recall_kernel(build, kernel, name, shared_bytes) ? STATUS_OK
                                                                : fail_would_wait(failure);

    teams_lift_bar(build->backend); /* that of routine_phase_build(), as a compile is long */
    enum status status = build->is_ahead
                             ? module_acquire_from(build->backend, kernel->source,
                                                   ORIGIN_HUMBLE_CHILD, &kernel->module, failure)
                             : module_acquire(build->backend, kernel->source, &kernel->module,
                                              &build->compile_ns, failure);
    teams_bar(build->backend);
    struct module_kernel *function = NULL;
    if (!status)
        status = module_find(kernel->module, name, &function, failure);
    if (status)
        return status;
    kernel->function = function->handle;
    return driver_status(module_allow_shared(kernel->module, function, shared_bytes),
                         "load a kernel", failure);
}

enum status routine_launch(const struct routine_run *run, uint32_t kernel,
                           const struct routine_grid *grid, const void *argument,
                           struct failure *failure)
{
    CUlaunchAttribute early = {.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                               .value.programmaticStreamSerializationAllowed = 1};
    CUlaunchConfig launch = {
        .gridDimX = MAX(grid->blocks[0], 1),
        .gridDimY = MAX(grid->blocks[1], 1),
        .gridDimZ = MAX(grid->blocks[2], 1),
        .blockDimX = grid->threads,
        .blockDimY = 1,
        .blockDimZ = 1,
        .sharedMemBytes = grid->shared_bytes,
        .hStream = run->stream,
        .attrs = &early,
        .numAttrs = grid->follows_closely && run->build->gpu->architecture >= 90,
    };
    CUresult result = cuLaunchKernelEx(&launch, run->build->kernels[kernel].function,
                                       (void *[]){(void *)argument}, NULL);
    return driver_status(result, "launch a kernel", failure);
}

enum status routine_clear(const struct routine_run *run, uint64_t address, uint64_t bytes,
                          struct failure *failure)
{
    return driver_status(cuMemsetD8Async(address, 0, bytes, run->stream), "clear memory", failure);
}

enum status routine_map_matrix(const struct routine_matrix *matrix, void *map,
                               struct failure *failure)
{
    const cuuint64_t extents[] = {(cuuint64_t)matrix->columns, (cuuint64_t)matrix->rows};
    const cuuint64_t pitch = extents[0] * sizeof(uint16_t);
    const cuuint32_t box[] = {64, matrix->box_rows}, steps[] = {1, 1};
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): only the device follows it */
    void *first = (void *)(uintptr_t)matrix->address;
    CUresult result = cuTensorMapEncodeTiled(
        map, CU_TENSOR_MAP_DATA_TYPE_UINT16, 2, first, extents, &pitch, box, steps,
        CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
        CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
    return driver_status(result, "describe a matrix", failure);
}

enum status routine_phase_queue(const struct routine_build *build, const struct part *part,
                                const struct call_memory *memory, uint32_t lane,
                                struct failure *failure)
{
    const struct job *job = part->job;
    const struct plan *plan = job->executable->plan;
    const struct phase *phase = &plan->phases[part->phase];
    struct routine_run run = {
        .build = build,
        .first_tile = part->first_tile,
        .tile_count = part->tile_count,
        .work = memory->temporaries + plan->temporary_bytes,
        .zeroed = memory->scratch,
        .verdict = memory->verdict,
        .stream = build->backend->lanes[lane],
        .lane = lane,
    };
    for (uint32_t i = 0; i < phase->operand_count; i++)
        run.arrays[i] = operand_address(&phase->operands[i], job, memory);
    for (uint32_t i = 0; i < ROUTINE_MAX_NUMBERS; i++)
        run.numbers[i] = routine_number(phase->routine, i, job->parameters);
    return cuda_routine_of(phase->routine->kind)->queue(&run, failure);
}
