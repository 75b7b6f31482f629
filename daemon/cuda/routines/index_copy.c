/* The first tiles copy each x that is not its output. The others place the sources. The parts share
   a launch for each of those two steps. */
#include "daemon/ir/routines/index_copy.h"

#include "daemon/cuda/codegen/call_layout.h"
#include "daemon/cuda/codegen/print.h"
#include "daemon/cuda/routine.h"
#include "daemon/cuda/routines/alignment.h"
#include "kernels/routines/index_copy_abi.h"

#include <stdio.h>
#include <sys/param.h>

enum {
    THREADS = 256,
    TILE_BYTES = 1 << 18,
};

/* The widest access that divides the rows of every part. */
static uint32_t unit_bytes(const struct routine *routine)
{
    uint64_t sizes = 0;
    for (uint32_t part = 0; part < routine->output_count; part++)
        sizes |= index_copy_move(routine, part).row_bytes;
    return common_power(sizes, VECTOR_ALIGNMENT);
}

static uint32_t unroll(const struct routine *routine)
{
    return unit_bytes(routine) == VECTOR_ALIGNMENT ? 2 : 8;
}

static enum status prepare(struct routine_build *build, struct failure *failure)
{
    const struct routine *routine = build->routine;
    uint32_t index = index_copy_index(routine);
    for (uint32_t input = 0; input < index; input++) {
        build->tile_count += howmany(index_copy_move(routine, input).bytes, TILE_BYTES);
        if (input < routine->output_count)
            build->copying_tiles = build->tile_count;
    }
    /* A narrow row costs a whole sector, which is read and then written. */
    double narrowest = (double)MIN(index_copy_move(routine, 0).row_bytes,
                                   index_copy_move(routine, routine->output_count - 1).row_bytes);
    if (narrowest < SECTOR_BYTES)
        build->cost_bytes = routine_bytes(routine) * SECTOR_BYTES / narrowest;
    snprintf(build->description, sizeof build->description, "index_copy: unit=%u",
             unit_bytes(routine));
    return routine_add_kernel(build, "kiln_index_copy", 0, failure,
                              "#define Index %s\n#define UNIT_BYTES %u\n#define THREADS %d\n"
                              "#define UNROLL %u\n#include \"kernels/routines/index_copy.cuh\"\n",
                              stored_type(routine->arrays[index].dtype), unit_bytes(routine),
                              THREADS, unroll(routine));
}

/* The share of an input that this run's tiles move. `*origin` is the number of the input's first
   tile, and is advanced to the next input's. */
static struct index_copy_part part_of(const struct routine_run *run, uint32_t input,
                                      uint64_t *origin)
{
    const struct routine *routine = run->build->routine;
    struct index_copy_move move = index_copy_move(routine, input);
    uint64_t unit = unit_bytes(routine), block_units = (uint64_t)THREADS * unroll(routine);
    uint64_t first_tile = MAX(run->first_tile, *origin) - *origin;
    uint64_t end_tile = MAX(run->first_tile + run->tile_count, *origin) - *origin;
    struct index_copy_part part = {
        .from = run->arrays[input],
        .to = run->arrays[move.to],
        .first = first_tile * TILE_BYTES / unit,
        .end = MIN(end_tile * TILE_BYTES, move.bytes) / unit,
        .rows = move.rows,
        .width = call_dimension_make(move.row_bytes / unit),
    };
    if (part.first < part.end && part.from != part.to)
        part.blocks = (uint32_t)howmany(part.end - part.first, block_units);
    *origin += howmany(move.bytes, TILE_BYTES);
    return part;
}

static enum status queue(const struct routine_run *run, struct failure *failure)
{
    const struct routine *routine = run->build->routine;
    uint64_t origin = 0;
    for (uint32_t input = 0; input < index_copy_index(routine);) {
        struct index_copy_call call = {
            .index = input ? run->arrays[index_copy_index(routine)] : 0,
            .verdict = run->verdict,
            .first_verdict = routine->first_verdict,
        };
        for (uint32_t part = 0; part < routine->output_count; part++)
            call.parts[part] = part_of(run, input++, &origin);
        struct routine_grid grid = {{call.parts[0].blocks + call.parts[1].blocks},
                                    .threads = THREADS};
        if (grid.blocks[0] && routine_launch(run, 0, &grid, &call, failure))
            return failure->status;
    }
    return STATUS_OK;
}

const struct cuda_routine cuda_index_copy = {.prepare = prepare, .queue = queue, .is_prompt = true};
