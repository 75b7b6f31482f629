/* Cuts a call into pieces, so that large arrays can pass through small windows. */
#ifndef KILN_PLAN_FEED_H
#define KILN_PLAN_FEED_H

#include "daemon/ir/plan.h"

/* An input's span starts at a multiple of this many elements, and a window at a multiple of this
   many bytes, so that a fed array is aligned as a whole one is and reduces to the same bits. */
enum {
    FEED_ALIGNMENT = 256,
    /* Likewise, a row program's span of an output starts at a multiple of this many elements. */
    FEED_ROW_GRAIN = 16,
};

/* Elements of a contiguous argument, in the order that they lie in. */
struct span {
    uint64_t first;
    uint64_t count; /* 0 where the piece does not touch the argument */
};

struct piece {
    uint32_t phase;
    uint64_t first_tile;
    uint64_t tile_count;
    /* Of the fed arguments: all that the piece may read of an input, and exactly what it writes
       of an output. */
    struct span spans[LIMIT_ARGUMENTS];
};

struct feed {
    uint64_t fed; /* one bit for each argument that passes through a window */
    uint64_t window_elements[LIMIT_ARGUMENTS]; /* no span of that argument is longer */
    uint64_t piece_count; /* over all phases, in the order in which they must run */
    uint64_t tiles_per_piece[PLAN_MAX_PHASES];
};

/*
 * Of the `wanted` arguments, feeds those that gain by it: contiguous inputs whose spans are
 * about `window_bytes` long and pass over them a bounded number of times, and contiguous outputs
 * of maps. The caller supplies the others whole. `tilings` has one entry for each phase.
 */
void feed_init(struct feed *feed, const struct plan *plan, const struct tiling *tilings,
               uint64_t wanted, uint64_t window_bytes);

/* `index` is below the feed's piece_count. */
void feed_piece(const struct feed *feed, const struct plan *plan, const struct tiling *tilings,
                uint64_t index, struct piece *piece);

#endif
