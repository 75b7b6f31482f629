/* Joins a reduction along rows with the phases that go on to use it, row by row. */
#ifndef KILN_PLAN_FUSE_H
#define KILN_PLAN_FUSE_H

#include "daemon/ir/plan.h"
#include "daemon/lang/diagnostic.h"

/* The plan's phases are not arranged yet, and `reduced` has what phase_arrange() needs for each.
   Leaves fewer of both, with SKELETON_ROW_PROGRAM in the phases that it made. For `row_bytes`, see
   struct plan_request. */
void fuse_phases(struct plan *plan, uint32_t *reduced, uint64_t row_bytes, bool has_updates,
                 struct diagnostic *report);

#endif
