/* Places a plan's temporaries, so that those which are never in use together share memory. */
#ifndef KILN_PLAN_TEMPORARIES_H
#define KILN_PLAN_TEMPORARIES_H

#include "daemon/ir/plan.h"
#include "daemon/lang/diagnostic.h"

/* The phases are final. Their operands number the temporaries below `count`, and have offsets from
   each one's own start. Sets those offsets and temporary_bytes, and reports any failure. */
void temporaries_place(struct plan *plan, uint32_t count, struct diagnostic *report);

#endif
