/*
 * ROUTINE_SORT and ROUTINE_TOPK put each row of their one input in order, along its last axis, and
 * give the first k, which is the outputs' last dimension. NaN is greatest, and of equal elements
 * the one with the lowest index comes first. No dtype is complex.
 */
#ifndef KILN_IR_ROUTINES_RANKING_H
#define KILN_IR_ROUTINES_RANKING_H

#include "daemon/ir/routine.h"

enum ranking_option {
    RANKING_GIVES,
    RANKING_DESCENDS,
};

enum ranking_outputs {
    RANKING_VALUES,  /* in which equal zeros, and NaNs, may change places */
    RANKING_INDICES, /* int64 */
    RANKING_BOTH,
    RANKING_GATES, /* the softmax of the values, and int32 indices; only of a few */
};

enum {
    RANKING_MAX_WIDTH_LOG2 = 31, /* rows are narrower */
    RANKING_FEW = 16,
    RANKING_FEW_WIDTH = 1024,
};

struct ranking {
    enum ranking_outputs gives;
    bool descends;
    enum dtype dtype;
    uint64_t rows;
    uint32_t width, k;
    /* Where these are among the arrays, or 0 for one that is not wanted. */
    uint32_t values, indices;
};

struct ranking ranking_of(const struct routine *routine);

/* Whether it pays to draw the first k one at a time. */
static inline bool ranking_takes_few(int64_t width, int64_t k)
{
    return k <= RANKING_FEW && width <= RANKING_FEW_WIDTH;
}

#endif
