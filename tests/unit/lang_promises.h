/* What phase.h and feed.h promise a backend. Each check fails the test where a promise is broken.
 */
#ifndef KILN_TESTS_LANG_PROMISES_H
#define KILN_TESTS_LANG_PROMISES_H

#include "daemon/plan/feed.h"

void check_plan(const struct plan *plan);

/* The operand's bytes lie in [low, high), counted as its offset is. */
struct reach {
    int128_t low;
    int128_t high;
};
/* How many of the phase's first positions the operand may touch: fewer than all where a selection
   has little room. */
uint64_t touched_positions(const struct phase *phase, const struct operand *operand);
struct reach reach_by_strides(const struct phase *phase, const struct operand *operand);

/* Visits every position, so the plan must be small. */
void check_feed(const struct feed *feed, const struct plan *plan, const struct tiling *tilings);
/* Visits only the corners of the first and last tiles. */
void check_piece_corners(const struct feed *feed, const struct plan *plan,
                         const struct tiling *tilings, uint64_t index);

#endif
