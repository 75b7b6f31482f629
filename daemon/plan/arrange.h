/* Orders and merges a phase's dimensions for locality, and picks its skeleton. */
#ifndef KILN_PLAN_ARRANGE_H
#define KILN_PLAN_ARRANGE_H

#include "daemon/ir/phase.h"
#include "daemon/ir/shape.h"

/* The phase has its nodes, stores and operands, whose strides go with `space`. That has no
   dimension of size 0 or 1, and `reduced` has a bit for each along a row; none in a map. */
void phase_arrange(struct phase *phase, const struct shape *space, uint32_t reduced);

#endif
