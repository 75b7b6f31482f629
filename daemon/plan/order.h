/* Keeps the passes that read and write the same elements of an array in the program's order. */
#ifndef KILN_PLAN_ORDER_H
#define KILN_PLAN_ORDER_H

#include "daemon/lang/footprint.h"

/* Starts zeroed but for the survey's graph. The caller calls ordering_release(). */
struct ordering {
    struct survey survey;
    struct ordered_access {
        struct footprint footprint;
        uint32_t depth;
        bool writes;
    } * accesses;
    uint32_t count;
    uint32_t settled; /* so many have their depth */
    uint32_t capacity;
    uint32_t operand_count; /* roughly, of the term in hand */
};

/* For each term that starts a pass, in order: the least depth from `depth` on that it may have. */
uint32_t ordering_least_depth(struct ordering *ordering, term_id id, uint32_t depth);
/* And then the depth that it has been given. */
void ordering_settle(struct ordering *ordering, uint32_t depth);
void ordering_release(struct ordering *ordering);

#endif
