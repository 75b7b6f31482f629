/* Stores the element-wise values that several passes use, where computing them again costs more. */
#ifndef KILN_PLAN_SHARE_H
#define KILN_PLAN_SHARE_H

#include "daemon/plan/passes.h"

/* `plan` is complete but for its binder, with phases made from `passes`. If storing pays, gives it
   new phases and a `storing` plan. Fails only for want of memory. */
void share_values(struct plan *plan, const struct graph *graph, const struct passes *passes);

#endif
