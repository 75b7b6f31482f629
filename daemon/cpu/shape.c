/* Chooses a phase's blocks and tiles. They fix the order of a reduction's arithmetic, so nothing
   here may depend on the machine, the thread count or an address. */
#include "daemon/cpu/program.h"
#include "daemon/cpu/segments.h"

#include <stdlib.h>
#include <sys/param.h>

enum {
    BLOCK_BYTES = 4096,            /* a few registers this long share the first-level cache */
    WORKING_SET_BYTES = 256 << 10, /* and all of them the second-level one */
    TILE_BYTES = 512 << 10,
    DATA_PER_PARTIAL = 64, /* a tile reads this many times the partial results it leaves */
    MOST_STRETCH = 8,      /* times its usual size that a tile may grow to for that */
    CACHE_LINE = 64,
    /* What a phase with an order_cost goes by, in place of its own operands and steps. */
    FIXED_ORDER_BYTES = 4,
    FIXED_ORDER_BLOCK = 512,
    INSTRUCTION_COST = 48,
};

static size_t choose_fixed_block(const struct phase *phase)
{
    size_t block = FIXED_ORDER_BLOCK;

    while (block > LOOP_GRAIN &&
           phase->order_cost * block * sizeof(union scalar) > SCRATCH_BYTES / 2)
        block /= 2;
    return block;
}

static size_t choose_block(const struct program *program)
{
    size_t registers = program->register_count + 2 * (size_t)program->reduction_count;
    size_t block = BLOCK_BYTES / MIN(program->widest, 8);

    while (block > LOOP_GRAIN && (registers * block * program->widest > WORKING_SET_BYTES ||
                                  block * program->cost[LEVEL_ELEMENT] > TILE_COST))
        block /= 2;
    return block;
}

static uint64_t bytes_at(const struct phase *phase, enum level level)
{
    uint64_t bytes = 0;

    if (phase->order_cost)
        return FIXED_ORDER_BYTES;
    for (uint32_t i = 0; i < phase->operand_count; i++) {
        if (phase->operands[i].level == level)
            bytes += dtype_size(phase->operands[i].dtype);
    }
    return MAX(bytes, 1);
}

/* How many pieces of `elements` elements and `rows` rows fill a tile; at least one. */
static uint64_t pieces_in_tile(const struct program *program, uint64_t elements, uint64_t rows)
{
    const struct phase *phase = program->phase;
    uint64_t bytes = elements * bytes_at(phase, LEVEL_ELEMENT) + rows * bytes_at(phase, LEVEL_ROW);
    uint64_t cost = elements * program->cost[LEVEL_ELEMENT] + rows * program->cost[LEVEL_ROW];

    if (phase->order_cost)
        cost = elements * phase->order_cost * INSTRUCTION_COST;
    return MAX(MIN(TILE_BYTES / MAX(bytes, 1), TILE_COST / MAX(cost, 1)), 1);
}

/* The least width of a tile whose partial results are small beside its data. */
static uint64_t least_tile_width(const struct program *program)
{
    uint64_t partial_bytes = 0;

    for (uint32_t i = 0; i < program->reduction_count; i++) {
        const struct reduction_step *reduction = &program->reductions[i];
        partial_bytes += reduction->size + (reduction->fold ? 0 : sizeof(int64_t));
    }
    uint64_t width =
        howmany(DATA_PER_PARTIAL * partial_bytes, bytes_at(program->phase, LEVEL_ELEMENT));
    /* Heavy arithmetic makes do with less, so that a tile stays short. */
    return MIN(width, MOST_STRETCH * pieces_in_tile(program, LOOP_GRAIN, 0));
}

/* Whether an operand's neighbours in memory lie in the next line of the map, not in this one. */
static bool has_transposed_operand(const struct phase *phase)
{
    for (uint32_t i = 0; phase->rank >= 2 && i < phase->operand_count; i++) {
        const struct operand *operand = &phase->operands[i];
        int64_t near = CACHE_LINE / dtype_size(operand->dtype);

        if (llabs(operand->strides[phase->rank - 1]) >= near &&
            llabs(operand->strides[phase->rank - 2]) < near)
            return true;
    }
    return false;
}

static void shape_map(struct program *program)
{
    const struct phase *phase = program->phase;
    uint64_t line = (uint64_t)phase->shape[phase->rank - 1];
    uint64_t tile_width = program->block * pieces_in_tile(program, program->block, 0);

    if (has_transposed_operand(phase) && line > STRIP_WIDTH && line <= tile_width) {
        program->strip_line = line;
        tile_width *= 2; /* the more lines, the more is used of each cache line */
    }
    program->tiling = tiling_make(phase, 1, tile_width);
}

/* Chooses the tiling, once the block is chosen. A tile is several groups of whole rows, or where
   rows are long, a stretch of one group's rows. */
static void tile_reduction(struct program *program, size_t rows_of_split_tile)
{
    const struct phase *phase = program->phase;
    uint64_t blocks = MAX(pieces_in_tile(program, program->block_rows * program->block_width, 0),
                          howmany(least_tile_width(program), program->block_width));
    uint64_t tile_width = program->block_width * MIN(blocks, TILE_MAX_BLOCKS);

    if (phase->width > tile_width) {
        program->tiling = tiling_make(phase, rows_of_split_tile, tile_width);
        return;
    }
    uint64_t pieces =
        pieces_in_tile(program, program->block_rows * phase->width, program->block_rows);
    uint64_t tile_rows = MIN(pieces * program->block_rows, phase->rows);
    program->tiling = tiling_make(phase, MAX(tile_rows, 1), MAX(phase->width, 1));
}

static void shape_rows(struct program *program)
{
    program->block_width = MIN(MAX(program->phase->width, 1), program->block);
    program->block_rows = program->block / program->block_width;
    program->group_rows = program->block - program->block % program->block_rows;
    tile_reduction(program, 1);
}

static void shape_columns(struct program *program)
{
    const struct phase *phase = program->phase;
    uint64_t row_bytes =
        MIN(least_tile_width(program), MAX(phase->width, 1)) * bytes_at(phase, LEVEL_ELEMENT);
    uint64_t fitting = TILE_BYTES / MAX(row_bytes, 1) / LOOP_GRAIN * LOOP_GRAIN;
    uint64_t most_rows = MIN(MAX(fitting, LOOP_GRAIN), program->block);

    if (phase->rows <= most_rows) {
        program->block_rows = phase->rows;
        program->block_width = program->block / phase->rows;
    } else {
        /* Evenly, so that the last group is not a sliver. */
        uint64_t groups = howmany(phase->rows, most_rows);
        program->block_rows = roundup(howmany(phase->rows, groups), (size_t)LOOP_GRAIN);
        program->block_width = 1;
    }
    program->group_rows = program->block_rows;
    tile_reduction(program, program->group_rows);
    program->tiling.rows_first = true;
}

static uint64_t add_partials(struct program *program, uint64_t size)
{
    uint64_t offset = program->partial_bytes;

    program->partial_bytes +=
        roundup(program->phase->rows * program->tiling.width_tiles * size, (size_t)CACHE_LINE);
    return offset;
}

void program_shape(struct program *program)
{
    const struct phase *phase = program->phase;
    const struct tiling *tiling = &program->tiling;

    program->block = phase->order_cost ? choose_fixed_block(phase) : choose_block(program);
    /* The extra grain is room for loops that run past their count. It also keeps the registers from
       lying a power of two apart, where they would compete for the same sets of the cache. */
    program->register_bytes = (program->block + LOOP_GRAIN) * program->widest;
    program->reduction_bytes =
        MAX(CASCADE_BUFFERS * program->register_bytes, (size_t)TILE_MAX_BLOCKS * program->widest);

    if (phase->segments.count) {
        segments_shape(program, pieces_in_tile(program, 1, 0), pieces_in_tile(program, 0, 1));
        return;
    }
    if (program->reduction_count == 0)
        shape_map(program);
    else if (program->by_columns)
        shape_columns(program);
    else
        shape_rows(program);

    if (phase->skeleton == SKELETON_SELECT)
        program->partial_bytes = CACHE_LINE; /* for the count so far */
    for (uint32_t i = 0; tiling->width_tiles > 1 && i < program->reduction_count; i++) {
        struct reduction_step *reduction = &program->reductions[i];

        reduction->partials = add_partials(program, reduction->size);
        if (!reduction->fold)
            reduction->partial_positions = add_partials(program, sizeof(int64_t));
    }

    uint64_t row_cost = MIN(tiling->tile_width, phase->width) * program->cost[LEVEL_ELEMENT] +
                        program->cost[LEVEL_ROW];
    program->tile_cost = tiling->tile_rows * row_cost + LOOP_GRAIN * program->cost[LEVEL_CALL];
}
