/* A stream: a ring and a socket to the worker, which are replaced when the worker is. */
#ifndef KILN_LIB_STREAM_H
#define KILN_LIB_STREAM_H

#include "client/lib/ledger.h"
#include "client/lib/notifier.h"
#include "client/lib/plans.h"

#define NO_DEADLINE UINT64_MAX

struct kiln_stream {
    kiln_connection *connection;
    LIST_ENTRY(kiln_stream) link;
    atomic_flag busy;

    int socket; /* -1, and no ring, where opening them again has failed */
    struct ring *ring;
    kiln_ticket ring_base; /* of the ring's call number 0 */
    uint64_t generation;   /* of the worker */
    uint64_t losses;       /* how often the ring has been given up */
    uint64_t active_ns;    /* when a call was last submitted or finished */
    uint64_t allowed_ns;   /* from a call's start to its deadline; 0 for none */

    bool crowded;           /* another thread wants this one's core */
    uint32_t spins_to_skip; /* waits that sleep at once */
    uint32_t next_skips;    /* doubles with each costly yield, and shrinks with each spin */
    struct notifier notifier;

    kiln_buffer *staging; /* submitted calls' ordinary memory; a part for each slot */
    kiln_buffer *windows; /* the blocking call's */
    struct frame described;
    struct frame explained;

    struct client_call call; /* the one that is being made */
    struct ledger ledger;
    struct plan_slots plans;
    char text[LIMIT_PROGRAM_BYTES + 1]; /* a program that the library wrote */
};

/* ---- stream.c ---- */

/* A public call on a stream lies between these two. If entering fails, it has been reported. */
kiln_status stream_enter(kiln_stream *stream);
kiln_status stream_leave(kiln_stream *stream, enum status status, const struct failure *failure);

/* Frees the stream, which must be off the list, or the list be ending. Waits for nothing. */
void stream_destroy(kiln_stream *stream);

/*
 * Gives up the ring and opens another; only then, with the old worker reaped, fails the calls in
 * flight. Returns their failure, which is STATUS_WORKER_LOST if the stream can carry on.
 */
enum status stream_recover(kiln_stream *stream, struct failure *failure);
/* Recovers if the worker is leaving, or went unnoticed, so that the next call is not lost. */
enum status stream_revive(kiln_stream *stream, uint64_t now, struct failure *failure);

/* Asks the worker. After a success the caller frees `reply`. A hang-up is recovered from. */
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
/* Gets the stream's call a live worker, a free slot, its plan and its buffers. */
enum status stream_admit(kiln_stream *stream, struct failure *failure);
/* Only the buffers. A worker's death meanwhile is a failure. */
enum status stream_restore(kiln_stream *stream, struct failure *failure);
/* Only the slot, for which it may wait. A worker's death meanwhile is a failure. */
enum status stream_reserve(kiln_stream *stream, struct failure *failure);
/* Puts the admitted call in the ring. */
struct pending_call *stream_push(kiln_stream *stream, enum call_kind kind, uint64_t piece);

/* ---- wait.c ---- */

/* Enters the ring's new results in the ledger. */
void stream_collect(kiln_stream *stream);
/* False if the deadline came before the call had finished or failed. */
bool stream_await(kiln_stream *stream, kiln_ticket ticket, uint64_t deadline_ns);
/* Waits for a call that is unclaimed, and claims it. */
enum status stream_finish(kiln_stream *stream, kiln_ticket ticket, kiln_timings *timings,
                          struct failure *failure);
/* Waits for every call in flight, and claims none. */
void stream_drain(kiln_stream *stream);
/* Makes the stream's descriptor tell of the calls whose waits have timed out. */
void stream_notify(kiln_stream *stream);

#endif
