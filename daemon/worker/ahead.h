/* Has the backend get the routines' usual kernels and libraries, while the worker is idle. */
#ifndef KILN_WORKER_AHEAD_H
#define KILN_WORKER_AHEAD_H

#include "daemon/ir/plan.h"
#include "daemon/worker/tasks.h"

struct worker;

struct ahead {
    uv_timer_t timer; /* the worker opens and closes it */
    struct task task;
    uint32_t next;      /* a step */
    enum status status; /* of the last */
};

/* It goes on by itself, until all is done or the worker is stopping. */
void ahead_start(struct worker *worker);

/* A step is one of the usual programs with one dtype and shape. They are numbered from 0. */
bool ahead_has_step(uint32_t step);
/* The caller frees `*plan` with plan_destroy(). */
enum status ahead_plan(uint32_t step, uint64_t fused_row_bytes, struct plan **plan,
                       struct failure *failure);

#endif
