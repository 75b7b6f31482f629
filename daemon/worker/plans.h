/*
 * Builds plans, which one user's streams share. A small program that is known is planned on the
 * loop, and any other on a thread. Only one that needs a compiler goes on to a compiler's thread.
 */
#ifndef KILN_WORKER_PLANS_H
#define KILN_WORKER_PLANS_H

#include "daemon/plan/planner.h"
#include "daemon/worker/backend.h"
#include "daemon/worker/plan_cache.h"
#include "daemon/worker/tasks.h"
#include "daemon/worker/tenant.h"
#include "proto/kiln.pb-c.h"

struct stream;
struct worker;

enum {
    PLAN_MAX_WITH_COPIES = 4
};

/* What a call can ask of a plan. For the first three, see struct plan_request. */
struct plan_copies {
    bool outputs;
    uint64_t arguments;
    uint64_t updated_in_place;
    bool is_compiled; /* not provisional, as it is to be measured */
};

struct prepared {
    /* Valid once it is ready. */
    struct executable *executable; /* that new calls take; NULL for a plan that only describes */
    struct plan *plan;
    char *source; /* of its first executable, if it was asked for and the backend has one */
    uint32_t holds;
    bool ready;
    fingerprint program;
    struct suspect *suspect; /* NULL unless an earlier worker's fault may have been its doing */
    /* The same with more copies, as calls have needed it; the latest first. */
    struct prepared *with_copies[PLAN_MAX_WITH_COPIES];

    struct worker *worker;
    struct tenant *tenant;
    uint64_t hash;
    size_t weight;            /* roughly its bytes, once it is ready */
    struct plan_shelf *shelf; /* NULL unless it is in the cache */
    struct list shelf_link;
    struct list waiters;
    bool building;
    bool is_on_trial; /* while it is built */
    struct task task;
    Wire__Prepare *request;      /* until it is built */
    struct executable *compiled; /* on its way from the compiler's thread to the loop */
    struct plan_copies copies;
    struct failure failure;
    size_t key_length;
    uint8_t *key; /* the packed request, without its slot and its values */
    uint32_t value_count;
    union scalar values[]; /* the request's, of which all but ints and bools are zero */
};

struct plan_waiter {
    /* From the loop. Unless prepared->ready, see its failure. To keep it, hold it. */
    void (*done)(struct plan_waiter *waiter, struct prepared *prepared);
    struct prepared *awaited; /* NULL while it is not waiting */
    struct list link;
};

/* These give a plan that is ready or on its way, which the caller releases; or NULL. */
struct prepared *prepared_get(struct stream *stream, const Wire__Prepare *request,
                              struct failure *failure);
/* With `more` added to its own copies. */
struct prepared *prepared_get_with_copies(struct stream *stream, struct prepared *prepared,
                                          struct plan_copies more, struct failure *failure);
/* Notes that the stream has been given this plan, so that the next one of its program is quick. */
void prepared_note_work(const struct prepared *prepared, struct stream *stream);

static inline struct prepared *prepared_hold(struct prepared *prepared)
{
    prepared->holds++;
    return prepared;
}

/* Takes NULL. */
void prepared_release(struct prepared *prepared);

/*
 * Takes over `executable`, which was compiled from prepared->plan, and gives it to all later calls.
 * The one that it replaces is discarded once nothing has it pinned.
 */
void prepared_set_executable(struct prepared *prepared, struct executable *executable);

/* The executable for a new call. It first replaces one that lacks a kernel which has come since. */
struct executable *prepared_latest(struct prepared *prepared);

/* Holds the plan and one of its executables, so that a call can finish on what it began with. */
static inline struct executable *prepared_pin(struct prepared *prepared,
                                              struct executable *executable)
{
    prepared->holds++;
    executable->holds++;
    return executable;
}

void prepared_unpin(struct prepared *prepared, struct executable *executable);

/* For a plan that is on its way. A build that nobody waits for any longer may be given up. */
void plan_waiter_start(struct plan_waiter *waiter, struct prepared *prepared);
/* Harmless if it is not waiting. */
void plan_waiter_cancel(struct plan_waiter *waiter);

#endif
