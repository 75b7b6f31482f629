/* The first tiles copy each x that is not its output. The others place the sources. */
#include "daemon/ir/routines/index_copy.h"

#include "daemon/cpu/routines/turns.h"

#include <string.h>
#include <sys/param.h>

enum {
    TILE_BYTES = 1 << 19,
    TILE_ROWS = 1 << 15, /* that go where an index says, each perhaps missing the cache */
};

static uint64_t tile_bytes(const struct index_copy_move *move)
{
    return move->is_indexed ? MIN(MIN(move->row_bytes, TILE_BYTES) * TILE_ROWS, TILE_BYTES)
                            : TILE_BYTES;
}

static uint64_t tiles_of(const struct routine *routine, uint32_t input)
{
    struct index_copy_move move = index_copy_move(routine, input);
    return howmany(move.bytes, tile_bytes(&move));
}

static void prepare(const struct routine *routine, struct routine_cut *cut)
{
    for (uint32_t input = 0; input < index_copy_index(routine); input++) {
        cut->tile_count += tiles_of(routine, input);
        if (input < routine->output_count)
            cut->copying_tiles = cut->tile_count;
    }
}

static void scatter(const struct routine_tile *tile, const struct index_copy_move *move,
                    const char *source, uint64_t at, uint64_t end)
{
    uint32_t index = index_copy_index(tile->routine);
    enum dtype index_dtype = tile->routine->arrays[index].dtype;
    uint64_t width = move->row_bytes, *row = tile->scratch;
    routine_convert(row, DTYPE_UINT64,
                    (char *)tile->arrays[index] + at / width * dtype_size(index_dtype), index_dtype,
                    howmany(end, width) - at / width);
    for (uint64_t column = at % width; at < end; row++, column = 0) {
        uint64_t bytes = MIN(width - column, end - at);
        if (*row < move->rows)
            memcpy((char *)tile->arrays[move->to] + *row * width + column, source + at, bytes);
        else
            routine_tile_refuse(tile, 0);
        at += bytes;
    }
}

static void move_piece(const struct routine_tile *tile, uint64_t piece)
{
    uint32_t input = 0;
    for (; piece >= tiles_of(tile->routine, input); input++)
        piece -= tiles_of(tile->routine, input);
    struct index_copy_move move = index_copy_move(tile->routine, input);
    char *from = tile->arrays[input], *to = tile->arrays[move.to];
    uint64_t at = piece * tile_bytes(&move), end = MIN(at + tile_bytes(&move), move.bytes);
    if (move.is_indexed)
        scatter(tile, &move, from, at, end);
    else if (to != from)
        memcpy(to + at, from + at, end - at);
}

static void run(const struct routine_tile *tile)
{
    const struct routine *routine = tile->routine;
    bool in_place = true;
    for (uint32_t part = 0; part < routine->output_count; part++)
        in_place &= tile->arrays[part] == tile->arrays[routine->input_count + part];
    if (in_place) { /* the copying tiles may not come to take their turns */
        move_piece(tile, tile->index);
        return;
    }
    uint64_t turn = turn_draw(tile);
    if (turn >= tile->cut->copying_tiles)
        turn_await(tile, tile->cut->copying_tiles);
    move_piece(tile, turn);
    turn_end(tile);
}

const struct cpu_routine cpu_index_copy = {.prepare = prepare, .run = run};
