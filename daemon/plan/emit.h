/* Writes out each pass as a phase. */
#ifndef KILN_PLAN_EMIT_H
#define KILN_PLAN_EMIT_H

#include "daemon/plan/fuse.h"
#include "daemon/plan/passes.h"

/* Sets the plan's phases and temporary_bytes, and reports any failure. Whatever it has allocated
   by then is the plan's.
   `temporaries` is the caller's, and gains each term that gets one, as a uint64_t. A pass stores
   them in that order, which can decide the order of a sum. */
void emit_phases(struct plan *plan, const struct graph *graph, const struct passes *passes,
                 struct row_limits limits, struct interner *temporaries);

#endif
