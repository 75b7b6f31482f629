#include "daemon/cuda/codegen/sum_order.h"

#include "daemon/cuda/codegen/contiguous.h"
#include "daemon/cuda/codegen/pairs.h"
#include "daemon/cuda/codegen/patterns.h"

enum {
    WARP_BITS = 5,
    BLOCKS_AT_ONCE = 2, /* on a multiprocessor; a third adds more to the fold than it saves */
};

static uint8_t bits_of(uint32_t power_of_two)
{
    return (uint8_t)__builtin_ctz(power_of_two);
}

/* Within each warp, then among each block's warps, then among the blocks. */
static struct task_tree tree_of_warps(uint32_t lanes, uint32_t blocks)
{
    uint8_t block_bits = bits_of(lanes / blocks), low_bits = MIN(block_bits, WARP_BITS);
    return (struct task_tree){bits_of(lanes), low_bits, block_bits - low_bits};
}

static bool has_inexact(const struct phase *phase, enum op reduction)
{
    for (const struct node *node = phase->nodes; node < phase->nodes + phase->node_count; node++) {
        if (node->op == reduction && !dtype_is_integer(node->dtype))
            return true;
    }
    return false;
}

/* A whole reduction with a lane for each thread, in equal tiles that fill the GPU. */
static void describe_free(struct task_order *order, const struct phase *phase,
                          const struct geometry *geometry, uint32_t blocks)
{
    uint64_t step = (uint64_t)INTERPRETER_THREADS * MAX(geometry->vector, FEWEST_ITEMS);
    uint64_t wave = blocks;
    /* More tiles than gatherers would take those a second turn. */
    if (phase->width > wave * INTERPRETER_THREADS * MOST_ITEMS)
        wave = MIN(BLOCKS_AT_ONCE * wave, MAX(wave, INTERPRETER_THREADS));
    uint64_t bytes = phase->width * phase_bytes_per_position(phase);
    uint64_t tiles = roundup(bytes / GEOMETRY_MAX_TILE_BYTES + 1, wave);
    order->tile_width = (uint32_t)(MAX(howmany(phase->width, tiles * step), 1) * step);
    order->width_tiles = (uint32_t)MAX(howmany(phase->width, order->tile_width), 1);
    order->lanes = tree_of_warps(INTERPRETER_THREADS, 1);
    order->gatherers = tree_of_warps(order->width_tiles <= 32 ? 32 : INTERPRETER_THREADS, 1);
}

/* See reduce.cuh. */
static void describe_whole(struct task_order *order, const struct geometry *geometry)
{
    uint32_t threads = geometry->variant.threads, cells = geometry->partial_bytes / CELL_BYTES;
    bool few = order->width_tiles <= 32 * PARTIALS_AT_ONCE(cells, geometry->one_wave);
    order->lanes = tree_of_warps(threads, 1);
    order->gatherers = tree_of_warps(few ? 32 : threads, 1);
}

/* See rows.cuh. */
static void describe_rows(struct task_order *order, const struct phase *phase,
                          const struct geometry *geometry, const uint16_t *operand_words)
{
    const struct row_layout *layout = &geometry->rows;
    order->lanes = order->gatherers = tree_of_warps(layout->lanes, layout->cluster);
    order->batch = (uint16_t)(geometry->unroll * geometry->vector);
    if (layout->edges) {
        order->edges = EDGES_OF_ROWS;
        order->edge_count = (uint8_t)layout->edges;
        order->head = operand_words[layout->lead];
        order->lead_size_bits = bits_of(dtype_size(phase->operands[layout->lead].dtype));
    }
}

static uint32_t head_bits(struct task_tree tree)
{
    return (uint32_t)(tree.bits - tree.low_bits);
}

/* See columns.cuh. As many rows lie side by side as leave the lanes' totals within one plane. */
static void describe_columns(struct task_header *header, struct task_order *order,
                             const struct geometry *geometry)
{
    uint32_t threads = geometry->variant.threads, runs = geometry->runs.tile_runs;
    uint32_t tile_rows = (uint32_t)geometry->tiling.tile_rows;
    uint8_t bits = bits_of(threads / runs), side = MIN(bits_of(runs), WARP_BITS);
    uint8_t low = WARP_BITS - side;
    order->lanes = (struct task_tree){bits, low, bits - low};
    if (order->width_tiles > 1) {
        uint8_t gatherers = bits_of(MAX(threads / (tile_rows == 3 ? 4 : tile_rows), 1));
        order->gatherers = (struct task_tree){gatherers, 0, gatherers};
    }
    while (side && side + MAX(head_bits(order->lanes), head_bits(order->gatherers)) >
                       INTERPRETER_THREAD_BITS)
        side--;
    order->side_bits = side;
    order->pairwise = 1;
    order->group = order->group ? LARGEST_SPREAD_GROUP : 0; /* until the batch is known */
    if (geometry->runs.fold == 1)
        header->vector_bits = 0;
}

bool sum_order_describe(struct task_header *header, struct task_order *order,
                        const struct phase *phase, const struct geometry *geometry,
                        const uint16_t *operand_words, uint32_t blocks)
{
    if (geometry->tiling.tile_width > INT32_MAX)
        return false;
    header->vector_bits = bits_of(geometry->vector);
    order->pairwise = (uint8_t)geometry->vector;
    order->group = has_inexact(phase, OP_REDUCE_SPREAD) ? order->pairwise : 0;
    order->tile_width = (uint32_t)geometry->tiling.tile_width;
    order->width_tiles = (uint32_t)geometry->tiling.width_tiles;
    order->rows_first = geometry->tiling.rows_first;
    if (phase->skeleton == SKELETON_REDUCE && !has_inexact(phase, OP_REDUCE_SUM) &&
        !has_inexact(phase, OP_REDUCE_PROD) && !order->group)
        describe_free(order, phase, geometry, blocks);
    else if (phase->skeleton == SKELETON_REDUCE)
        describe_whole(order, geometry);
    else if (phase->skeleton == SKELETON_COLUMNS)
        describe_columns(header, order, geometry);
    else if (phase->skeleton == SKELETON_PAIRS) /* one lane has the whole row */
        order->batch = PAIRS_CHUNK;
    else
        describe_rows(order, phase, geometry, operand_words);
    return MAX(head_bits(order->lanes), head_bits(order->gatherers)) <= INTERPRETER_THREAD_BITS;
}

void sum_order_adapt(struct task_header *header, struct task_order *order,
                     const struct phase *phase, const struct geometry *geometry,
                     const uint64_t *addresses)
{
    if (phase->skeleton == SKELETON_COLUMNS &&
        (has_inexact(phase, OP_REDUCE_SUM) || order->group)) {
        const struct runs *runs = &geometry->runs;
        bool aligned = runs->alignable && (geometry->vector * runs->fold == 1 ||
                                           patterns_aligned(geometry, phase, addresses));
        order->batch =
            (uint16_t)((aligned ? geometry->unroll : runs->shifted_unroll) << header->vector_bits);
        order->group = (uint8_t)SPREAD_GROUP(order->batch);
    }
    if (phase->skeleton != SKELETON_REDUCE)
        return;
    uint32_t head = contiguous_head(phase, geometry, addresses);
    if (head == CALL_UNALIGNED) {
        header->vector_bits = 0;
        order->pairwise = order->group = 1;
    } else if (head || phase->width % BODY_GRAIN) {
        order->edges = EDGES_OF_ARRAY;
        order->edge_count = 1;
        order->head = (uint16_t)head;
    }
}
