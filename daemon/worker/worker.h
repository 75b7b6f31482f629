/* The state of one worker process. Only the loop's thread touches it, but for the backend. */
#ifndef KILN_WORKER_WORKER_H
#define KILN_WORKER_WORKER_H

#include "daemon/common/channel.h"
#include "daemon/common/map.h"
#include "daemon/worker/ahead.h"
#include "daemon/worker/calls.h"
#include "daemon/worker/plans.h"
#include "daemon/worker/scheduler.h"
#include "daemon/worker/tasks.h"
#include "daemon/worker/tenant.h"
#include "proto/kiln.pb-c.h"

struct worker {
    const struct backend_table *table;
    struct backend *backend;
    struct backend_traits traits;
    uint64_t spin_ns;
    struct board *board;

    uv_loop_t loop;
    uv_async_t wake;
    uv_timer_t nap;
    uv_timer_t pulse; /* health.c */
    uv_timer_t sweep; /* deadlines.c */
    struct channel orders;
    bool stopping; /* kilnd has gone */

    struct scheduler *scheduler;
    struct tenants tenants;
    struct tasks tasks;
    struct plan_cache plans;
    struct ahead ahead;
    uint64_t served_ns;     /* when a stream last had a message or a result */
    uint64_t pass_ns;       /* when the loop last looked at the rings */
    uint64_t next_build_ns; /* the loop builds no plan itself before a pass at this time */
    struct call_pool call_pool;
    struct map connections;  /* by id */
    struct map mappings;     /* by memory id */
    struct map locks;        /* of named memory, by its id */
    size_t connection_count; /* with those that are dropped but still hold something */
    struct list polled;      /* streams whose rings are watched without a doorbell */
    struct list timed;       /* streams that may have a call with a deadline */
};

/* loop.c: serves until kilnd has gone and everything has been let go. */
void worker_serve(struct worker *worker);

/* drain.c: answers the order once the streams have come to rest. */
enum status worker_drain(struct worker *worker, uint64_t serial, struct failure *failure);

/* orders.c. Opening returns 0 or a negative errno. */
int worker_open_orders(struct worker *worker, int socket);
void report_ready(struct worker *worker);
/* Each of these answers the order with that serial. `fd` is -1, or stays the caller's. */
void report_done(struct worker *worker, uint64_t serial);
enum status report_granted(struct worker *worker, uint64_t serial, int fd, struct failure *failure);
void report_refusal(struct worker *worker, uint64_t serial, const struct failure *failure);
/* Tells kilnd why the worker is about to exit, or logs it if kilnd has gone. Needs no loop. */
void report_last_words(int socket, const struct failure *failure);

#endif
