#include "daemon/ir/routines/histogram.h"

#include "daemon/cuda/codegen/print.h"
#include "daemon/cuda/routine.h"
#include "kernels/routines/histogram_abi.h"

#include <stdio.h>
#include <sys/param.h>

enum {
    TILE_ELEMENTS = 1 << 22,
    /* A block with a table of slots is short, so that the table follows data that changes. */
    HASHED_BLOCK_ELEMENTS = 1 << 15,
    LEAST_BLOCK_ELEMENTS = 1 << 12,
};

_Static_assert(HISTOGRAM_CHECK_BINS == 0 && HISTOGRAM_CHECK_RANGE == 1, "as the kernel has them");

static uint32_t bin_count(const struct routine *routine)
{
    return (uint32_t)routine_output(routine, 0)->shape.dims[0];
}

static bool is_hashed(const struct routine_build *build)
{
    return bin_count(build->routine) > (gpu_shared_bytes(build->gpu) - 1024) / sizeof(uint32_t);
}

static uint32_t shared_bytes(const struct routine_build *build)
{
    return 4 * (is_hashed(build) ? 2 << HISTOGRAM_SLOT_BITS : bin_count(build->routine));
}

static enum status prepare(struct routine_build *build, struct failure *failure)
{
    const struct routine *routine = build->routine;
    bool has_edges = routine->input_count > 1;
    build->tile_count = howmany((uint64_t)shape_size(&routine->arrays[0].shape), TILE_ELEMENTS);
    snprintf(build->description, sizeof build->description, "histogram: %s",
             is_hashed(build) ? "hashed" : "shared");
    return routine_add_kernel(build, "kiln_histogram", shared_bytes(build), failure,
                              "#define Element %s\n#define HASHED %d\n#define HAS_EDGES %d\n"
                              "#define HAS_ENDS %d\n#define Edge %s\n"
                              "#include \"kernels/routines/histogram.cuh\"\n",
                              stored_type(routine->arrays[0].dtype), is_hashed(build), has_edges,
                              routine->input_count > 2,
                              has_edges ? stored_type(routine->arrays[1].dtype) : "void");
}

static enum status queue(const struct routine_run *run, struct failure *failure)
{
    const struct routine_build *build = run->build;
    const struct routine *routine = build->routine;
    uint64_t first = run->first_tile * TILE_ELEMENTS;
    uint64_t left = (uint64_t)shape_size(&routine->arrays[0].shape) - first;
    struct histogram_call call = {
        .x = run->arrays[0] + first * dtype_size(routine->arrays[0].dtype),
        .size = MIN(run->tile_count * TILE_ELEMENTS, left),
        .edges = run->arrays[1],
        .ends = run->arrays[2],
        .y = run->arrays[routine->input_count],
        .verdict = run->verdict,
        .first_verdict = routine->first_verdict,
        .bins = bin_count(routine),
        .checks_edges = first == 0,
        .equal_widths = routine->options[HISTOGRAM_EQUAL_WIDTHS] != 0,
    };
    if (first == 0 && routine_clear(run, call.y, call.bins * sizeof(uint64_t), failure))
        return failure->status;
    uint64_t blocks = is_hashed(build)
                          ? howmany(MAX(call.size, call.bins), HASHED_BLOCK_ELEMENTS)
                          : MIN(howmany(call.size, MAX(LEAST_BLOCK_ELEMENTS, call.bins)),
                                build->gpu->multiprocessors);
    struct routine_grid grid = {{(uint32_t)blocks}, HISTOGRAM_THREADS, shared_bytes(build)};
    return routine_launch(run, 0, &grid, &call, failure);
}

const struct cuda_routine cuda_histogram = {.prepare = prepare, .queue = queue, .is_prompt = true};
