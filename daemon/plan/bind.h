/* What plan_create() works out once, so that plan_bind() can be quick. */
#ifndef KILN_PLAN_BIND_H
#define KILN_PLAN_BIND_H

#include "daemon/lang/scalars.h"

struct plan_binder {
    struct recipe recipe;
    /* For each output, a bit for each input that the phases would read after overwriting it, if
       the two were the same array. */
    uint64_t hazards[LIMIT_OUTPUTS];
    /* For each output, the bit of any input that a plan could update in place to give it. */
    uint64_t updatable[LIMIT_OUTPUTS];
    uint64_t
        in_place; /* a bit for each output that this plan takes to be that input, and no other */
};

/* Adds to `hazards`, which are as above. */
void find_hazards(const struct plan *plan, uint64_t hazards[LIMIT_OUTPUTS]);

/* The plan has its phases. Reports any failure, and may give NULL. */
struct plan_binder *binder_create(const struct plan *plan, const struct scalars *scalars);
void binder_destroy(struct plan_binder *binder);

#endif
