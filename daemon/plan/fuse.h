/* Joins a reduction along rows with the phases that go on to use it, row by row. */
#ifndef KILN_PLAN_FUSE_H
#define KILN_PLAN_FUSE_H

#include "daemon/ir/plan.h"
#include "daemon/ir/shape.h"
#include "daemon/lang/diagnostic.h"

enum {
    TEMPORARY_ALIGNMENT = 256
};

/* What phase_arrange() is yet to be told of a phase. */
struct outline {
    struct shape space;
    uint32_t reduced;
};

/* The plan's phases are not arranged yet, and have an outline each. Leaves fewer of both, with
   SKELETON_ROW_PROGRAM in those that it made. For `row_bytes`, see struct plan_request. */
void fuse_phases(struct plan *plan, struct outline *outlines, uint64_t row_bytes,
                 struct diagnostic *report);

#endif
