/* Whether strided arrays share a byte, judged by their exact strides. */
#ifndef KILN_IR_OVERLAP_H
#define KILN_IR_OVERLAP_H

#include "daemon/ir/plan.h"

enum overlap {
    OVERLAP_NONE,
    OVERLAP_SAME, /* the same elements in the same order */
    OVERLAP_PARTIAL,
    OVERLAP_UNDECIDED, /* the search is bounded */
};

/* Steps of search. All the pairs of one call share them, so that no call holds the worker up. */
enum {
    OVERLAP_PATIENCE = 20000
};

/* The arguments have elements. */

/* `distance` is in bytes, from the first element of `a` to that of `b`. The search draws on
   `*patience`, which starts at OVERLAP_PATIENCE. */
enum overlap overlap_between(const struct plan_argument *a, const struct plan_argument *b,
                             int64_t distance, uint32_t *patience);
/* Never OVERLAP_SAME. */
enum overlap overlap_within(const struct plan_argument *array);

#endif
