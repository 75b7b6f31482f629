/* A stream: a ring and a socket to the worker, which are replaced when the worker is. */
#ifndef KILN_LIB_STREAM_H
#define KILN_LIB_STREAM_H

#include "client/lib/ledger.h"
#include "client/lib/notifier.h"
#include "client/lib/plans.h"
#include "client/lib/staging.h"

enum stream_use {
    STREAM_UNUSED,
    STREAM_ENTERED,
    STREAM_BEING_TRIMMED /* by a thread that holds the connection's trim lock */
};

struct kiln_stream {
    kiln_connection *connection;
    LIST_ENTRY(kiln_stream) link;
    _Atomic enum stream_use use;
    struct patience patience;

    int socket;            /* -1, with no ring, after trimming or if reopening them failed */
    uint32_t owed_replies; /* on the socket, to requests that are no longer waited for */
    struct ring *ring;
    bool has_ring_file;    /* all of a struct ring_file, which a daemon of release 0.1.0 lacks */
    kiln_ticket ring_base; /* the ticket of the ring's call number 0 */
    uint64_t generation;   /* of the worker */
    uint64_t losses;       /* how many times the ring has been replaced */
    uint64_t active_ns;    /* when a call was last submitted or finished */
    uint64_t finished_ns;  /* when one last finished */
    uint64_t allowed_ns;   /* from a call's start to its deadline; 0 for none */

    bool crowded;           /* another thread wants this one's core */
    uint32_t spins_to_skip; /* waits that sleep at once */
    uint32_t next_skips;    /* doubles with each costly yield, and shrinks with each spin */
    struct notifier notifier;

    struct staging staging;
    struct frame described;
    struct frame explained;

    struct client_call call; /* the one that is being made */
    struct ledger ledger;
    struct plan_slots plans;
    char text[LIMIT_PROGRAM_BYTES + 1]; /* a program that the library wrote */
};

/* ---- stream.c ---- */

/* Every public call on a stream starts and ends with these. stream_enter() reports its failure. */
kiln_status stream_enter(kiln_stream *stream);
kiln_status stream_leave(kiln_stream *stream, enum status status, const struct failure *failure);

/*
 * Frees the worker's side of the stream, with its plans and any request that it is still serving.
 * The next call opens another. False, with nothing done, if a call is in flight.
 */
bool stream_drop_plans(kiln_stream *stream);
/* Waits for the calls in flight, unless they were disowned. False if patience ran out. */
bool stream_drain_to_close(kiln_stream *stream);
/* Frees the stream without waiting. Unlink it first, unless the whole list is being freed. */
void stream_destroy(kiln_stream *stream);

/*
 * Replaces the ring, and then fails the calls in flight. In that order, the old worker has been
 * reaped and can no longer write. Returns their failure, which is STATUS_WORKER_LOST if the stream
 * is still usable.
 */
enum status stream_recover(kiln_stream *stream, struct failure *failure);
/* Recovers if the worker is stopping or has died unnoticed, so that the next call is not lost. */
enum status stream_revive(kiln_stream *stream, uint64_t now, struct failure *failure);

/*
 * Asks the worker. After a success the caller frees `reply`. A hang-up is recovered from. After
 * STATUS_CANCELLED, the request may still be carried out.
 */
enum status stream_ask(kiln_stream *stream, const Wire__StreamRequest *request,
                       Wire__StreamReply__KindCase expected, struct frame *reply,
                       struct failure *failure);

static inline const Wire__StreamReply *stream_reply(const struct frame *reply)
{
    return (const Wire__StreamReply *)reply->message;
}

/* ---- submit.c ---- */

enum prepare_mode {
    PREPARE_RUN,
    PREPARE_EXPLAIN,
    PREPARE_DESCRIBE /* an output with DTYPE_NONE has only a name */
};

/* Prepares the stream's call, whatever the cache holds. After a success the caller frees `reply`.
 */
enum status stream_prepare(kiln_stream *stream, enum prepare_mode mode, struct frame *reply,
                           struct failure *failure);
/* Gets the stream's call ready to push: a live worker, a free slot, its plan and its buffers. */
enum status stream_admit(kiln_stream *stream, struct failure *failure);
/* The part of stream_admit() that restores buffers. Fails if the worker dies meanwhile. */
enum status stream_restore(kiln_stream *stream, struct failure *failure);
/* The part of stream_admit() that waits for a slot. Fails if the worker dies meanwhile. */
enum status stream_reserve(kiln_stream *stream, struct failure *failure);
/* Puts the admitted call in the ring. */
struct pending_call *stream_push(kiln_stream *stream, enum call_kind kind, uint64_t piece);
/* Asks the worker to launch no more of a call. */
enum status stream_cancel(kiln_stream *stream, kiln_ticket ticket, struct failure *failure);

/* ---- wait.c ---- */

/* Enters the ring's new results in the ledger. */
void stream_collect(kiln_stream *stream);
/* Polls for a while, until the ring's hint of replies is no longer `seen`. False if it still is. */
bool stream_spin_for_reply(kiln_stream *stream, uint64_t seen);
/* False if the deadline came, or patience ran out, before the call had finished or failed. */
bool stream_await(kiln_stream *stream, kiln_ticket ticket, uint64_t deadline_ns);
/*
 * Waits for an unclaimed call in the ring, and claims it. If patience runs out, it cancels the
 * call, and disowns it with STATUS_TIMEOUT if that does not soon end it.
 */
enum status stream_finish(kiln_stream *stream, kiln_ticket ticket, kiln_timings *timings,
                          struct failure *failure);
/* Waits for every call in flight, and claims none. False if patience ran out. */
bool stream_drain(kiln_stream *stream);
/* Updates kiln_stream_fd()'s readiness for the calls whose waits have timed out. */
void stream_notify(kiln_stream *stream);

#endif
