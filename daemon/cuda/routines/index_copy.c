/* The first tiles copy x, and do nothing if the output is x. The others place the source. */
#include "daemon/lang/routines/index_copy.h"

#include "daemon/cuda/routine.h"
#include "daemon/cuda/source.h"
#include "kernels/index_copy_abi.h"

#include <stdio.h>
#include <sys/param.h>

enum {
    THREADS = 256,
    TILE_BYTES = 1 << 18,
};

static uint64_t row_bytes(const struct routine *routine)
{
    const struct routine_array *x = &routine->arrays[INDEX_COPY_X];
    return routine_array_bytes(x) / (uint64_t)x->shape.dims[0];
}

static uint32_t unit_bytes(const struct routine *routine)
{
    return (uint32_t)MIN(row_bytes(routine) & -row_bytes(routine), VECTOR_ALIGNMENT);
}

static uint32_t unroll(const struct routine *routine)
{
    return unit_bytes(routine) == VECTOR_ALIGNMENT ? 2 : 8;
}

static uint64_t tiles_of(const struct routine *routine, enum index_copy_array array)
{
    return howmany(routine_array_bytes(&routine->arrays[array]), TILE_BYTES);
}

static enum status prepare(struct routine_build *build, struct failure *failure)
{
    const struct routine *routine = build->routine;
    struct variant variant = {0};
    if (build->variant && variant_apply(&variant, build->variant, failure))
        return failure->status;
    build->copying_tiles = tiles_of(routine, INDEX_COPY_X);
    build->tile_count = build->copying_tiles + tiles_of(routine, INDEX_COPY_SOURCE);
    snprintf(build->description, sizeof build->description, "index_copy: unit=%u",
             unit_bytes(routine));
    return routine_add_kernel(build, "kiln_index_copy", 0, failure,
                              "#define Index %s\n#define VECTOR %u\n#define THREADS %d\n"
                              "#define UNROLL %u\n#define LOAD_HINT \"%s\"\n"
                              "#define STORE_HINT \"%s\"\n#include \"index_copy.cuh\"\n",
                              stored_type(routine->arrays[INDEX_COPY_INDEX].dtype),
                              unit_bytes(routine), THREADS, unroll(routine),
                              variant_load_qualifier(&variant), variant_store_qualifier(&variant));
}

/* Those of the run's tiles that lie in `array`, whose own are numbered from `origin`. */
static enum status move(const struct routine_run *run, enum index_copy_array array, uint64_t origin,
                        struct failure *failure)
{
    const struct routine *routine = run->build->routine;
    uint64_t unit = unit_bytes(routine);
    uint64_t first_tile = MAX(run->first_tile, origin) - origin;
    uint64_t end_tile = MAX(run->first_tile + run->tile_count, origin) - origin;
    struct index_copy_call call = {
        .from = run->arrays[array],
        .to = run->arrays[INDEX_COPY_Y],
        .index = array == INDEX_COPY_SOURCE ? run->arrays[INDEX_COPY_INDEX] : 0,
        .first = first_tile * TILE_BYTES / unit,
        .end = MIN(end_tile * TILE_BYTES, routine_array_bytes(&routine->arrays[array])) / unit,
        .width = row_bytes(routine) / unit,
        .rows = (uint64_t)routine->arrays[INDEX_COPY_X].shape.dims[0],
        .verdict = run->verdict,
        .first_verdict = routine->first_verdict,
    };
    if (call.first >= call.end || call.from == call.to)
        return STATUS_OK;
    uint64_t block_units = (uint64_t)THREADS * unroll(routine);
    struct routine_grid grid = {.blocks = {(uint32_t)howmany(call.end - call.first, block_units)},
                                .threads = THREADS};
    return routine_launch(run, 0, &grid, &call, failure);
}

static enum status queue(const struct routine_run *run, struct failure *failure)
{
    if (move(run, INDEX_COPY_X, 0, failure))
        return failure->status;
    return move(run, INDEX_COPY_SOURCE, run->build->copying_tiles, failure);
}

const struct cuda_routine cuda_index_copy = {.prepare = prepare, .queue = queue};
