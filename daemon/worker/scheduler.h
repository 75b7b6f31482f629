/*
 * Decides what the device runs next: order, slices, joining and fairness. It belongs to one thread,
 * never blocks and calls nothing but the backend's table. docs/scheduling.md gives the rules.
 */
#ifndef KILN_WORKER_SCHEDULER_H
#define KILN_WORKER_SCHEDULER_H

#include "daemon/common/list.h"
#include "daemon/common/tally.h"
#include "daemon/worker/backend.h"
#include "daemon/worker/locks.h"
#include "daemon/worker/tenant.h"

/* Bytes that a call may touch. */
struct extent {
    uint64_t memory;
    uint64_t low;
    uint64_t high;
    bool written;
};

static inline bool extents_conflict(const struct extent *a, const struct extent *b)
{
    return a->memory == b->memory && (a->written || b->written) && a->low < b->high &&
           b->low < a->high;
}

/* Calls that each run some tiles of one job, in a workspace that the caller has reserved. */
struct series {
    struct workspace *workspace;
    bool broken; /* one of them failed, so the later ones must not run */
};

/* A call only moves down this list, and may skip steps. scheduler.c makes every move. */
enum call_state {
    CALL_HELD,     /* it keeps its place in line, but its job is not filled in yet */
    CALL_READY,    /* it waits for its locks, and then for its first turn */
    CALL_RESERVED, /* it has its workspace, and tiles left to launch */
    CALL_ISSUED,   /* nothing more of it will be launched, but some launches are in flight */
    CALL_FINISHED, /* it has given back its workspace and locks, and waits to be taken */
};

/* The reasons for which a call may need the device to itself, as bits. */
enum {
    ALONE_TO_MEASURE = 1, /* it runs whole, through scheduler_take_measurement() */
    ALONE_ON_TRIAL = 2,   /* it is a suspect, so nothing is in flight beside any launch of it */
};

/* Of the tiles that a call has to run in one phase. Each class has its own lanes. */
enum work_class {
    WORK_SMALL,
    WORK_LONG,
    WORK_LONG_ON_HOST, /* host memory sets its pace */
    WORK_CLASS_COUNT
};

struct call {
    /* The caller fills these. The scheduler sets job.workspace. */
    const struct extent *extents;
    uint32_t extent_count;
    uint32_t alone; /* 0, or ALONE_ bits */
    fingerprint program;
    uint64_t admitted_ns;
    uint64_t deadline_ns; /* or 0 */
    /* With a series, the call is tiles [next_tile, end_tile) of `phase`; otherwise it is all. */
    struct series *series;
    uint32_t phase;
    uint64_t next_tile;
    uint64_t end_tile;
    struct claims claims; /* empty at first; see call_claim() */

    /* The scheduler's own. */
    struct list link;
    struct queue *queue;
    enum call_state state;
    enum work_class work; /* of its present phase */
    double tile_cost;     /* likewise, in slices */
    uint32_t parts_in_flight;
    uint32_t streak; /* its queue's when it came, if calls were dense; else 0 */

    /* The outcome. */
    uint64_t started_ns; /* 0 if it never ran */
    uint64_t kernel_ns;
    uint64_t transfer_ns;
    uint32_t tiers; /* bits of enum tier */

    struct job job;
    struct failure failure; /* submitted with a status, the call only keeps its place in line */
};

static inline bool call_is_overdue(const struct call *call, uint64_t now_ns)
{
    return call->deadline_ns && now_ns >= call->deadline_ns;
}

static inline bool call_is_on_trial(const struct call *call)
{
    return call->alone & ALONE_ON_TRIAL;
}

/* One stream's calls. Embed it; every field but the first two is the scheduler's. */
struct queue {
    struct tally *tally;   /* where its device time is counted too, or NULL */
    struct tenant *tenant; /* pays for its workspaces */
    struct scheduled_user *user;
    struct list calls;
    struct call *next; /* the first that is not issued */
    struct list ready_link;
    struct share *ready_in;
    struct list finished_link;
    struct list postponed_link;
    struct lane *lane; /* of all its parts in flight */
    uint32_t parts_in_flight;
    uint32_t long_parts_in_flight;
    uint32_t streak;      /* of its latest phases that suit a resident lane, up to a limit */
    bool short_of_memory; /* `next` waits for the workspaces of the calls before it */
};

struct scheduler;

/* NULL when out of memory. The table and the backend outlive the scheduler. */
struct scheduler *scheduler_create(const struct backend_table *table, struct backend *backend,
                                   const struct backend_traits *traits);
/* From now on, notes there whose launches are in flight. */
void scheduler_use_board(struct scheduler *scheduler, struct board *board);
/* Every queue is closed. */
void scheduler_destroy(struct scheduler *scheduler);

/* False when out of memory. */
bool scheduler_open_queue(struct scheduler *scheduler, struct queue *queue, uint32_t uid);
/* Fails every call that is not wholly launched. All of them still come back as finished. */
void scheduler_cancel_queue(struct scheduler *scheduler, struct queue *queue);
/* All its calls have been taken back. */
void scheduler_close_queue(struct queue *queue);

/* The call, and all that it names, stays in place until scheduler_take_finished() returns it. */
void scheduler_submit(struct scheduler *scheduler, struct queue *queue, struct call *call);
/* The same for a call whose job is not filled in yet. The calls behind it wait too. */
void scheduler_submit_held(struct scheduler *scheduler, struct queue *queue, struct call *call);
/* A held call now has its job, or a failure. */
void scheduler_release(struct scheduler *scheduler, struct call *call);

/*
 * Before the call is submitted: it will run only while it has the lock, to read or to write as its
 * extents in that memory say. It queues for its locks once its stream's earlier calls are issued.
 */
void call_claim(struct call *call, struct memory_lock *lock);
/* The same for the calls in a queue, on a new lock. Those whose turn has come get it outright. */
void scheduler_claim_late(struct queue *queue, struct memory_lock *lock);

/* These fail a call, unless it is wholly launched. It still comes back in its turn. */
void scheduler_cancel_call(struct scheduler *scheduler, struct call *call);
void scheduler_expire_call(struct scheduler *scheduler, struct call *call);

/* These two say whether anything happened. Dispatching makes a few launches at most. */
bool scheduler_dispatch(struct scheduler *scheduler, uint64_t now_ns);
bool scheduler_poll(struct scheduler *scheduler, uint64_t now_ns);
bool scheduler_has_launches(const struct scheduler *scheduler);
/* The most times in a row that this has found one launch, or one measurement, still running. */
uint32_t scheduler_count_stalls(struct scheduler *scheduler);
/* NULL, or why the device is lost, after which the scheduler does nothing more. */
const struct failure *scheduler_device_failure(const struct scheduler *scheduler);

/* A queue whose oldest call has finished, or NULL. Take its calls until there are none. */
struct queue *scheduler_take_finished_queue(struct scheduler *scheduler);
struct call *scheduler_take_finished(struct queue *queue);

/*
 * A measuring call that has the device to itself, or NULL. The caller runs it, sets its kernel_ns
 * or its failure, and then ends the measurement; until then nothing is launched.
 */
struct call *scheduler_take_measurement(struct scheduler *scheduler, uint64_t now_ns);
void scheduler_end_measurement(struct scheduler *scheduler, uint64_t now_ns);
bool scheduler_is_measuring(const struct scheduler *scheduler);

#endif
