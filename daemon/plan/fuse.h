/* Joins a reduction along rows with the phases that go on to use it, row by row. */
#ifndef KILN_PLAN_FUSE_H
#define KILN_PLAN_FUSE_H

#include "daemon/ir/plan.h"
#include "daemon/lang/diagnostic.h"

/* See struct plan_request. */
struct row_limits {
    uint64_t bytes;
    uint32_t crosswise_width;
};

/* The plan's phases are not arranged yet, and `reduced` has what phase_arrange() needs for each.
   Leaves fewer of both, with SKELETON_ROW_PROGRAM in the phases that it made. */
void fuse_phases(struct plan *plan, uint32_t *reduced, struct row_limits limits, bool has_updates,
                 struct diagnostic *report);

#endif
