/* The first tiles copy x, unless the output is x. Each of the others places a piece of the source.
 */
#include "daemon/lang/routines/index_copy.h"

#include "daemon/cpu/routines/turns.h"

#include <string.h>
#include <sys/param.h>

enum {
    TILE_BYTES = 1 << 19
};

static enum status prepare(const struct routine *routine, struct routine_cut *cut,
                           struct failure *failure)
{
    (void)failure;
    cut->copying_tiles = howmany(routine_array_bytes(&routine->arrays[INDEX_COPY_X]), TILE_BYTES);
    cut->tile_count = cut->copying_tiles +
                      howmany(routine_array_bytes(&routine->arrays[INDEX_COPY_SOURCE]), TILE_BYTES);
    return STATUS_OK;
}

static void copy(const struct routine_tile *tile, uint64_t at)
{
    uint64_t bytes = routine_array_bytes(&tile->routine->arrays[INDEX_COPY_X]);
    memcpy((char *)tile->arrays[INDEX_COPY_Y] + at, (char *)tile->arrays[INDEX_COPY_X] + at,
           MIN(TILE_BYTES, bytes - at));
}

static void scatter(const struct routine_tile *tile, uint64_t at)
{
    const struct routine_array *arrays = tile->routine->arrays;
    enum dtype index_dtype = arrays[INDEX_COPY_INDEX].dtype;
    uint64_t rows = (uint64_t)arrays[INDEX_COPY_X].shape.dims[0];
    uint64_t width = routine_array_bytes(&arrays[INDEX_COPY_X]) / rows;
    uint64_t end = MIN(at + TILE_BYTES, routine_array_bytes(&arrays[INDEX_COPY_SOURCE]));
    uint64_t *row = tile->scratch;
    routine_convert(row, DTYPE_UINT64,
                    (char *)tile->arrays[INDEX_COPY_INDEX] + at / width * dtype_size(index_dtype),
                    index_dtype, howmany(end, width) - at / width);
    for (uint64_t column = at % width; at < end; row++, column = 0) {
        uint64_t bytes = MIN(width - column, end - at);
        if (*row < rows)
            memcpy((char *)tile->arrays[INDEX_COPY_Y] + *row * width + column,
                   (char *)tile->arrays[INDEX_COPY_SOURCE] + at, bytes);
        else
            routine_tile_refuse(tile, 0);
        at += bytes;
    }
}

static void run(const struct routine_tile *tile)
{
    uint64_t copying = tile->cut->copying_tiles;
    if (tile->arrays[INDEX_COPY_Y] == tile->arrays[INDEX_COPY_X]) {
        if (tile->index >= copying)
            scatter(tile, (tile->index - copying) * TILE_BYTES);
        return;
    }
    uint64_t turn = turn_draw(tile);
    if (turn < copying) {
        copy(tile, turn * TILE_BYTES);
    } else {
        turn_await(tile, copying);
        scatter(tile, (turn - copying) * TILE_BYTES);
    }
    turn_end(tile);
}

const struct cpu_routine cpu_index_copy = {.prepare = prepare, .run = run};
