/* Orders and merges a phase's dimensions for locality, and picks its skeleton. */
#ifndef KILN_PLAN_ARRANGE_H
#define KILN_PLAN_ARRANGE_H

#include "daemon/ir/phase.h"
#include "daemon/ir/shape.h"

enum {
    ARRANGE_NEAR = 4 /* elements up to this far apart can be moved together */
};

/* The phase has its nodes, stores and operands, whose strides go with `space`. That has no
   dimension of size 0 or 1, and `reduced` has a bit for each along a row; none in a map. */
void phase_arrange(struct phase *phase, const struct shape *space, uint32_t reduced);

/* Whether it is an input whose elements lie near along dimension `d`, and not along the last. */
bool operand_crosses(const struct phase *phase, const struct operand *operand, uint32_t d);
/* The long dimension along which most bytes of a map cross; the last if there is none. */
uint32_t phase_crossing(const struct phase *phase);

#endif
