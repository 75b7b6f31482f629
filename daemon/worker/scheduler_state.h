/* What the scheduler's files share: scheduler.c keeps the queues, dispatch.c the lanes, and
   residence.c chooses the calls for the resident ones. */
#ifndef KILN_WORKER_SCHEDULER_STATE_H
#define KILN_WORKER_SCHEDULER_STATE_H

#include "daemon/worker/scheduler.h"

enum {
    MAX_POOLS = 4
};

/* In slices. A launch that is led by more, or by a routine, is heavy: it needs the room that
   resident kernels take. */
static const double LIGHT_COST = 0.02;

_Static_assert(LANE_MAX_DEPTH *BACKEND_MAX_LANES <= BACKEND_MAX_LAUNCHES, "too many launches");
_Static_assert((int)BACKEND_MAX_LAUNCHES <= BOARD_LAUNCHES &&
                   (int)LAUNCH_MAX_PARTS <= BOARD_LAUNCH_PARTS,
               "the board is too small");

/* A launch, and whose it is. */
struct flight {
    struct launch launch;
    struct board_launch *note; /* or NULL */
    uint64_t launched_ns;
    uint64_t expected_ns; /* 0 if that is not known */
    bool is_long;
    double cost;       /* in slices */
    uint64_t memories; /* memory_bits() of the calls that its last queue has in it */
    struct call *calls[LAUNCH_MAX_PARTS];
    double costs[LAUNCH_MAX_PARTS];
};

struct lane {
    struct lane_pool *pool;
    uint32_t oldest;
    uint32_t depth;
    uint32_t stalls;        /* since a launch last ended */
    uint64_t warm_until_ns; /* a resident lane's kernel has probably left after this */
    struct flight flights[LANE_MAX_DEPTH];
};

/* Lanes that serve one kind of work. Pools run side by side, so each is shared out by itself. */
struct lane_pool {
    struct lane *lanes;
    uint32_t lane_count;
    uint32_t max_depth;
    struct list ready; /* shares with a queue that could launch here */
    uint64_t clock_ns; /* the greatest virtual time at which a share has led a launch */
    /* Of a user whose long call has just ended, and for whom the lane keeps a place a while. */
    uint64_t awaited_virtual_ns;
    uint64_t awaited_until_ns;
};

/* One user's part in one pool. */
struct share {
    struct list link;
    struct list ready;   /* queues, the longest waiting first */
    uint64_t virtual_ns; /* device time used */
};

struct scheduled_user {
    struct list link;
    uint32_t uid;
    uint32_t queue_count;
    struct share shares[MAX_POOLS];
};

struct scheduler {
    const struct backend_table *table;
    struct backend *backend;
    double slices_per_byte;
    double slices_per_host_byte;
    uint64_t lone_flight_ns;
    uintptr_t last_leader;    /* the queue that led the latest launch, which may be gone */
    uint64_t shared_until_ns; /* the device counts as shared for a while after that changes */

    struct list users;
    struct list finished;  /* queues */
    struct list postponed; /* queues that are out of line while a workspace is made */
    uint64_t retry_ns;     /* when those try again */
    uint32_t launch_count;
    struct call *measurement; /* waiting for the lanes to empty, or running */
    uint32_t measurement_stalls;
    uint32_t pools_awaiting_trial; /* a bit for each whose turn has fallen to a suspect */
    bool is_trial_turn;            /* from then until its launch has ended */
    struct failure device_failure;

    uint32_t resident_bytes;
    uint32_t dense_phases; /* that have come with no long gap, up to a limit */
    uint64_t dense_until_ns;
    uint32_t heavy_count;    /* of launches in flight */
    uint64_t heavy_until_ns; /* another is likely to follow until then */

    struct lane_pool *resident_pool;           /* or NULL */
    struct lane_pool *homes[WORK_CLASS_COUNT]; /* with few lanes, several are the same pool */
    uint32_t pool_count;
    uint32_t lane_count;
    struct lane_pool pools[MAX_POOLS];
    struct lane lanes[BACKEND_MAX_LANES];
};

static inline struct share *share_of(const struct scheduler *scheduler, const struct queue *queue,
                                     const struct lane_pool *pool)
{
    return &queue->user->shares[pool - scheduler->pools];
}

static inline const struct kernel_traits *kernel_of(const struct call *call)
{
    return &call->job.executable->kernels[call->phase];
}

/* For the next call of a queue: it waits for its plan, or for a lock. */
static inline bool call_is_blocked(const struct call *call)
{
    return call->state == CALL_HELD || call->claims.waiting_count;
}

/* Of what is left of its present phase, in slices. */
static inline double call_cost(const struct call *call)
{
    return call->tile_cost * (double)(call->end_tile - call->next_tile);
}

static inline bool call_is_light(const struct call *call)
{
    return call_cost(call) <= LIGHT_COST;
}

bool call_depends_on(const struct call *call, const struct call *earlier);

/* Before the call joins its queue. */
void residence_note_arrival(struct scheduler *scheduler, struct queue *queue, struct call *call);
/* For its present phase, as things stand. */
bool call_should_reside(const struct scheduler *scheduler, const struct call *call);
/* The call's last phase has ended in that resident lane. */
void residence_note_time(const struct scheduler *scheduler, const struct lane *lane,
                         const struct call *call);

/* Where the call's present phase belongs. */
static inline struct lane_pool *home_pool(const struct scheduler *scheduler,
                                          const struct call *call)
{
    if (call->alone & ALONE_TO_MEASURE)
        return scheduler->homes[WORK_LONG];
    return call_should_reside(scheduler, call) ? scheduler->resident_pool
                                               : scheduler->homes[call->work];
}

/* Moves the call past `tile_count` tiles, and its queue past the call if they were the last. */
void call_advance(struct scheduler *scheduler, struct call *call, uint64_t tile_count);
/* Gives the call its workspace, unless it has it. STATUS_TIMEOUT means to try again soon. */
enum status call_reserve(struct scheduler *scheduler, struct call *call, struct failure *failure);
/* For a call that could not reserve: moves it to the executable that stores less, if it has one. */
bool call_use_less_memory(const struct scheduler *scheduler, struct call *call);
/* Nothing more of the call will be launched. The first failure is the one that is kept. */
void call_fail(struct scheduler *scheduler, struct call *call, const struct failure *failure);
/* After a part has ended: finishes the call, if that was its last. */
void call_settle(struct scheduler *scheduler, struct call *call);

/* After any change to a queue or its calls: puts it in the lists that it now belongs in. */
void queue_update(struct scheduler *scheduler, struct queue *queue);
/* Takes it out of line, so that the next update puts it last. */
void queue_withdraw(struct queue *queue);

#endif
