/* Orders and merges a phase's dimensions for locality, and picks its skeleton. */
#ifndef KILN_PLAN_ARRANGE_H
#define KILN_PLAN_ARRANGE_H

#include "daemon/ir/phase.h"

/* The phase has its shape, nodes, stores and operands. No dimension has size 0 or 1, and `reduced`
   has a bit for each that lies along a row; none in a map. */
void phase_arrange(struct phase *phase, uint32_t reduced);

#endif
