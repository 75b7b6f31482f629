/* Inputs that lie in another order than C's, and that the call first copies to temporaries. */
#ifndef KILN_PLAN_REORDER_H
#define KILN_PLAN_REORDER_H

#include "daemon/ir/plan.h"

/* Gives a dense input the strides of C order, for the program to be planned with. */
enum status reorder_begin(struct plan_argument *input, struct failure *failure);

/* Gives that input of the finished plan its `own` layout back. A new first phase goes through it in
   the order of its memory, so that it can be fed, and the others read the copy which that makes. */
enum status reorder_finish(struct plan *plan, uint32_t input, const struct layout *own,
                           struct failure *failure);

#endif
