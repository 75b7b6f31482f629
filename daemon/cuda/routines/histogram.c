/* A tile takes some elements. But first come as many bins, to be cleared and to have their edges
   checked, so the first tiles may have only those. */
#include "daemon/ir/routines/histogram.h"

#include "daemon/cuda/codegen/print.h"
#include "daemon/cuda/routine.h"
#include "kernels/routines/histogram_abi.h"

#include <math.h>
#include <stdio.h>
#include <sys/param.h>

enum {
    TILE_ELEMENTS = 1 << 22,
    CACHED_EDGES = 1 << 20, /* a search among more has to wait for memory */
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

/* The tiles before the first that counts. That one also takes the last of the bins. */
static uint64_t clearing_tiles(const struct routine *routine)
{
    return (bin_count(routine) - 1) / TILE_ELEMENTS;
}

/* Beyond reading an element, as bytes that take as long to move. */
static double element_cost(const struct routine_build *build)
{
    const struct routine *routine = build->routine;
    double bins = bin_count(routine), cost = is_hashed(build) ? 2 * SECTOR_BYTES : 0;
    if (routine->input_count > 1 && !routine->options[HISTOGRAM_EQUAL_WIDTHS])
        cost += log2(bins) * (is_hashed(build) ? 4 : 1) +
                MAX(log2(bins / CACHED_EDGES), 0) * SECTOR_BYTES;
    return cost;
}

static enum status prepare(struct routine_build *build, struct failure *failure)
{
    const struct routine *routine = build->routine;
    bool has_edges = routine->input_count > 1;
    uint64_t size = (uint64_t)shape_size(&routine->arrays[0].shape);
    uint64_t counting_tiles = howmany(size, TILE_ELEMENTS);
    build->tile_count = clearing_tiles(routine) + counting_tiles;
    /* Every tile is priced as one that counts, which may be far dearer than the others. */
    build->cost_bytes = routine_bytes(routine) + element_cost(build) * (double)size /
                                                     (double)counting_tiles *
                                                     (double)build->tile_count;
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
    uint64_t size = (uint64_t)shape_size(&routine->arrays[0].shape), lead = clearing_tiles(routine);
    uint64_t end_tile = run->first_tile + run->tile_count;
    uint64_t first = (MAX(run->first_tile, lead) - lead) * TILE_ELEMENTS;
    struct histogram_call call = {
        .x = run->arrays[0] + first * dtype_size(routine->arrays[0].dtype),
        .size = MIN((MAX(end_tile, lead) - lead) * TILE_ELEMENTS, size) - first,
        .edges = run->arrays[1],
        .ends = run->arrays[2],
        .y = run->arrays[routine->input_count],
        .verdict = run->verdict,
        .first_verdict = routine->first_verdict,
        .bins = bin_count(routine),
        .first_checked = (uint32_t)MIN(run->first_tile * TILE_ELEMENTS, bin_count(routine)),
        .end_checked = (uint32_t)MIN(end_tile * TILE_ELEMENTS, bin_count(routine)),
        .equal_widths = routine->options[HISTOGRAM_EQUAL_WIDTHS] != 0,
    };
    uint32_t cleared = call.end_checked - call.first_checked;
    if (cleared && routine_clear(run, call.y + call.first_checked * sizeof(uint64_t),
                                 cleared * sizeof(uint64_t), failure))
        return failure->status;
    uint64_t blocks = is_hashed(build)
                          ? howmany(MAX(call.size, cleared), HASHED_BLOCK_ELEMENTS)
                          : MIN(howmany(call.size, MAX(LEAST_BLOCK_ELEMENTS, call.bins)),
                                build->gpu->multiprocessors);
    struct routine_grid grid = {
        {(uint32_t)blocks}, HISTOGRAM_THREADS, .shared_bytes = shared_bytes(build)};
    return routine_launch(run, 0, &grid, &call, failure);
}

const struct cuda_routine cuda_histogram = {.prepare = prepare, .queue = queue, .is_prompt = true};
