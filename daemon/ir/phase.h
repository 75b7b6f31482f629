/* What a backend runs: a validated, typed, straight-line program over one iteration space. */
#ifndef KILN_IR_PHASE_H
#define KILN_IR_PHASE_H

#include "daemon/ir/operand.h"
#include "daemon/ir/ops.h"
#include "daemon/ir/routine.h"

enum {
    PHASE_MAX_NODES = 8192,
    PHASE_MAX_OPERANDS = 128,
    PHASE_MAX_REDUCTIONS = 32,
    PHASE_MAX_ROUNDS = 8,
    PHASE_MAX_FUSED_NODES = 1024, /* in SKELETON_ROW_PROGRAM */
    PHASE_MAX_PAIRED_BYTES = 64,
    PHASE_MAX_PAIRED_INSTRUCTIONS = 1 << 20, /* of a row, which one thread of a GPU takes */
    PLAN_MAX_PHASES = 256,
    PLAN_MAX_PARAMETERS = 1024,
    PLAN_MAX_VERDICTS = 64,
};

/* Outside SKELETON_ROW_PROGRAM, a node uses only nodes of its own level or LEVEL_CALL, except that
   a reduction is LEVEL_ROW and uses any other level. Has no padding, so memcmp can compare two. */
struct node {
    enum op op;
    enum dtype dtype;
    enum level level;
    uint32_t args[3]; /* earlier nodes of the phase */
    uint32_t index;
    /* The rounds of reductions that its value waits for: 0 for a leaf, and otherwise the highest of
       its arguments' rounds, plus one for a reduction. */
    uint32_t round;
    union scalar value;
};

/* The node has the operand's computed dtype, and its level or LEVEL_CALL. Narrow floats round. */
struct store {
    uint32_t node;
    uint32_t operand;
};

/* The contiguous two, SKELETON_MAP and SKELETON_REDUCE, have only affine operands and no checks. */
enum skeleton {
    SKELETON_MAP,         /* rank 1, no reduction; every operand has stride 1, or a loaded one 0 */
    SKELETON_STRIDED_MAP, /* any other phase with no reduction... */
    SKELETON_TRANSPOSE, /* ...unless an input lies nearest along another dimension than the last */
    SKELETON_SCATTER,   /* no reduction, and every store is of an OP_SCATTER */
    SKELETON_SELECT,    /* no reduction, and stores only where a mask is true */
    SKELETON_REDUCE,    /* one row of rank 1; every LEVEL_ELEMENT operand has stride 1 or 0 */
    SKELETON_ROWS,      /* any other reduction whose nearest elements lie along a row */
    SKELETON_COLUMNS,   /* a reduction whose nearest elements lie in neighbouring rows */
    SKELETON_PAIRS,     /* a reduction for all pairs of two arrays' rows; see struct phase */
    SKELETON_ROW_PROGRAM, /* reductions along rows, and what uses them in the same row */
    SKELETON_SEGMENTS,    /* reductions over parts of rows; see struct segments */
    SKELETON_ROUTINE,     /* no nodes or stores: one position, and an operand for each array */
    SKELETON_COUNT
};

/*
 * Of SKELETON_SEGMENTS, and otherwise zero. One dimension lies along a row, and each row reduces to
 * `count` results. Result k covers the positions from start k up to start k + 1, or to the row's
 * end for the last. If the next start is not further on, it covers one position. So segments may
 * overlap, and a backend may evaluate a position any number of times, even one that is in none.
 *
 * LEVEL_ROW means once for each result, and such an operand's stride along the row leads to the
 * next result. The reductions find no positions, and a sum of -0.0 alone is -0.0.
 */
struct segments {
    int64_t count;
    uint32_t axis;    /* the dimension along a row */
    uint32_t starts;  /* an indexed operand of 32- or 64-bit integers, with no strides */
    uint32_t verdict; /* for a start that is no position of a row */
    bool across;      /* the nearest elements lie in neighbouring rows */
};

/*
 * The first `row_rank` dimensions number the rows and the others the positions in a row, both in
 * C order. A map is one row, with only LEVEL_ELEMENT stores; a phase that reduces has only
 * LEVEL_ROW stores. There is at least one row and one dimension along it; only a reduction's row
 * may be empty.
 *
 * An array may have several stores. Those of one phase write different elements.
 *
 * A stored operand may share its memory with a loaded one, element for element. So at each
 * position, a backend makes every load before any store.
 *
 * SKELETON_SELECT is one row, and keeps the positions at which the node `mask` is true. The nodes
 * up to that one are those that it needs; the checks of later ones count only at kept positions.
 * The kth kept position stores where position k would, so no store shares its memory with a load.
 * No more than `room` positions are stored, and more give the verdict `lack_of_room`. A LEVEL_ROW
 * store names the mask, and its int64 gets the number of kept positions divided by `unit`. A call's
 * launches take the tiles in order.
 *
 * SKELETON_PAIRS has one dimension along a row, and no gathers or checks. No LEVEL_ELEMENT operand
 * moves along both of the two dimensions before that one, and together they have at most
 * PHASE_MAX_PAIRED_BYTES at a position. A tile may take any of the rows, so no array is fed.
 *
 * SKELETON_ROW_PROGRAM is freer. Its tiles are whole rows: tile_width is at least the width, which
 * is never 0. It may have one row, with a row_rank of 0.
 *   - A node has the level of its most often changing argument, so LEVEL_ELEMENT nodes use
 *     LEVEL_ROW ones. A reduction is LEVEL_ROW, and its argument has any level.
 *   - Every load that does not move along the row is LEVEL_ROW. Stores have either level, and a
 *     LEVEL_ELEMENT operand may be given a LEVEL_ROW node.
 *   - For each s below `rounds`, a backend works out the LEVEL_ROW nodes of round s, and then
 *     sweeps the row to feed the reductions of round s + 1, of which there is at least one. Then
 *     come the LEVEL_ROW nodes of the last round, and the stores; those of LEVEL_ELEMENT take one
 *     more sweep. A sweep needs LEVEL_ELEMENT nodes of its own and earlier rounds, kept or worked
 *     out again.
 *   - No store is made before that last step, and no LEVEL_ROW operand is loaded after it begins.
 */
struct phase {
    enum skeleton skeleton;
    uint32_t rank;
    uint32_t row_rank;
    int64_t shape[LIMIT_DIMS];
    uint64_t rows;
    uint64_t width;
    uint32_t rounds; /* the highest of its nodes' */
    /* Not 0 where a reduction must give the same bits as its twin in another plan, which has other
       operands and nodes; see `storing` in plan.h. The order of its arithmetic may then depend only
       on its skeleton, rows, width and reductions, and on this number, which bounds both twins'
       nodes and their instructions for one position. */
    uint32_t order_cost;
    struct segments segments;
    uint32_t mask; /* of SKELETON_SELECT, as are the next and the last two */
    uint32_t lack_of_room;

    uint32_t node_count; /* all of them are used, and none repeats another */
    uint32_t operand_count;
    uint32_t store_count;
    struct node *nodes;
    struct operand *operands;
    struct store *stores;
    struct routine *routine; /* for SKELETON_ROUTINE */
    uint64_t room;
    uint64_t unit;
};

/* The bytes that the phase's operands move for one position, at least 1. */
uint64_t phase_bytes_per_position(const struct phase *phase);
/* Roughly, the instructions of one position on a GPU, at least 1. */
uint32_t phase_instructions(const struct phase *phase);
/* The long dimension along which most bytes of a map cross; the last if there is none. */
uint32_t phase_crossing(const struct phase *phase);

/* Gives the phase copies of its own, as long as its counts say. False when out of memory. */
bool phase_copy_lists(struct phase *phase, const struct node *nodes, const struct operand *operands,
                      const struct store *stores);
/* Frees what the phase points to. */
void phase_release(struct phase *phase);

/* How many places the operand has along a dimension. */
static inline int64_t operand_extent(const struct phase *phase, const struct operand *operand,
                                     uint32_t d)
{
    const struct segments *segments = &phase->segments;
    bool is_segmented = segments->count && d == segments->axis && operand->level == LEVEL_ROW;
    return is_segmented ? segments->count : phase->shape[d];
}

/* The number of the operand that an OP_GATHER reads, or an OP_SCATTER writes. */
static inline uint32_t gathered_operand(const struct phase *phase, const struct node *gather)
{
    return phase->nodes[gather->args[0]].index;
}

static inline bool phase_gathers(const struct phase *phase)
{
    for (uint32_t i = 0; i < phase->operand_count; i++) {
        if (phase->operands[i].access == ACCESS_INDEXED)
            return true;
    }
    return false;
}

static inline bool phase_scatters(const struct phase *phase)
{
    return phase->store_count > 0 && phase->nodes[phase->stores[0].node].op == OP_SCATTER;
}

/* Whether it can give a verdict, which fails its call. */
static inline bool phase_checks(const struct phase *phase)
{
    for (uint32_t i = 0; i < phase->node_count; i++) {
        if (phase->nodes[i].op == OP_REQUIRE)
            return true;
    }
    return phase->lack_of_room || phase->segments.verdict ||
           (phase->routine && phase->routine->first_verdict);
}

/*
 * How a backend cuts a phase into tiles: the units that can run in any order, in any number of
 * launches. Whichever tile of a row finishes last combines the row's partial results, in an order
 * that the tiling alone fixes, and makes its stores.
 */
struct tiling {
    uint64_t tile_rows;
    uint64_t tile_width;
    uint64_t row_tiles;   /* ceil(rows / tile_rows) */
    uint64_t width_tiles; /* ceil(width / tile_width), at least 1 */
    bool rows_first;      /* tile t is (t % row_tiles, t / row_tiles), not (t / w, t % w) */
    uint32_t slack; /* to reach aligned addresses, tile edges may lie up to this many positions
                       further on; never in a map whose outputs are 256-byte aligned */
    /* Of a routine: so many come first, and have nothing to do where it runs in place. */
    uint64_t copying_tiles;
};

static inline struct tiling tiling_make(const struct phase *phase, uint64_t tile_rows,
                                        uint64_t tile_width)
{
    return (struct tiling){
        .tile_rows = tile_rows,
        .tile_width = tile_width,
        .row_tiles = (phase->rows + tile_rows - 1) / tile_rows,
        .width_tiles = phase->width ? (phase->width + tile_width - 1) / tile_width : 1,
    };
}

/* A routine's tiles stand for no positions. */
static inline struct tiling tiling_of_routine(uint64_t tile_count)
{
    return (struct tiling){
        .tile_rows = 1, .tile_width = 1, .row_tiles = 1, .width_tiles = tile_count};
}

static inline uint64_t tiling_count(const struct tiling *tiling)
{
    return tiling->row_tiles * tiling->width_tiles;
}

#endif
