/*
 * A stream's shared memory. The client writes calls and the worker writes their results, in order;
 * call number n, counted from 0, and its result lie in slot n % RING_SLOTS. The client can write
 * all of it, so the worker keeps its own counts, and copies a call out before it checks it.
 */
#ifndef KILN_PROTO_RING_H
#define KILN_PROTO_RING_H

#include "proto/failure.h"
#include "proto/limits.h"

#include <stdalign.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    RING_SLOTS = 64
}; /* calls in flight on one stream */

enum call_kind {
    CALL_RUN = 1,
    CALL_PIECE = 2,        /* piece `piece` of the open feed; a fed argument names its window */
    CALL_MEASURE = 3,      /* alone on the device, with cold caches */
    CALL_MEASURE_COPY = 4, /* likewise, but times the device's own copy; the plan is a plain copy */
};

/* An array is {buffer id, byte offset}; a weak scalar is the bytes of its union scalar. */
struct ring_argument {
    uint64_t words[2];
};

struct ring_call {
    alignas(128) uint32_t kind;
    uint32_t plan;
    uint64_t piece;
    uint64_t submitted_ns; /* CLOCK_MONOTONIC; used only for the call's own timings */
    uint64_t deadline_ns;  /* CLOCK_MONOTONIC, after which no more of it is launched; or 0 */
    struct ring_argument arguments[LIMIT_ARGUMENTS]; /* as many as the plan has */
};

struct ring_result {
    alignas(128) uint32_t status;
    union {
        uint32_t tiers;    /* bits of enum tier; 0 from the CPU, and from release 0.1.0 */
        uint32_t reserved; /* its name in that release */
    };
    uint64_t queue_ns;
    uint64_t compile_ns;
    uint64_t transfer_ns;
    uint64_t kernel_ns;
    uint64_t finished_ns;                /* CLOCK_MONOTONIC */
    char message[FAILURE_MESSAGE_BYTES]; /* written only with a failure */
};

/* One direction: how many records are written, and whether their reader wants the doorbell. */
struct ring_cursor {
    alignas(128) _Atomic uint64_t count;
    /* Changes after each request or reply on the socket, so that a reader which polls need not ask
       the system. It is only a hint, and release 0.1.0 gives none. */
    _Atomic uint64_t messages;
    alignas(128) _Atomic uint32_t reader_asleep;
    _Atomic uint32_t reader_leaving; /* 1: the daemon is stopping, so submit no more calls */
};

/* Shared between clients and workers of different releases. tests/frozen/abi.c fixes its layout. */
struct ring {
    struct ring_cursor submitted;
    struct ring_cursor finished;
    struct ring_call calls[RING_SLOTS];
    struct ring_result results[RING_SLOTS];
};

/* What the ring's file holds. That of release 0.1.0 ends after the ring. */
struct ring_file {
    struct ring ring;
    /* For each slot's call, the values of its plan's extra scalars. Pages that no such call has
       touched take no memory. */
    struct ring_argument extra_scalars[RING_SLOTS][LIMIT_SCALARS];
};

static inline struct ring_argument *ring_extra_scalars(struct ring *ring, uint64_t call)
{
    return ((struct ring_file *)ring)->extra_scalars[call % RING_SLOTS];
}

static inline uint64_t ring_count(const struct ring_cursor *cursor)
{
    return atomic_load_explicit(&cursor->count, memory_order_acquire);
}

static inline uint64_t ring_messages(const struct ring_cursor *cursor)
{
    return atomic_load_explicit(&cursor->messages, memory_order_acquire);
}

static inline void ring_note_message(struct ring_cursor *cursor)
{
    atomic_store_explicit(&cursor->messages, ring_messages(cursor) + 1, memory_order_release);
}

/*
 * The writer stores the count and then swaps the flag; the reader swaps the flag and then looks at
 * the count. Whichever swap comes second sees all that came before the first: no wake-up is lost.
 */

/* A plain store that does not stall, so a writer can update many rings before checking bells. */
static inline void ring_announce(struct ring_cursor *cursor, uint64_t count)
{
    atomic_store_explicit(&cursor->count, count, memory_order_release);
}

/* Follows each announcement. True if the writer must now ring the doorbell. */
static inline bool ring_needs_bell(struct ring_cursor *cursor)
{
    return atomic_exchange(&cursor->reader_asleep, 0);
}

static inline bool ring_publish(struct ring_cursor *cursor, uint64_t count)
{
    ring_announce(cursor, count);
    return ring_needs_bell(cursor);
}

/* True if the reader, which has `seen` records, may now wait for the doorbell. */
static inline bool ring_ask_for_bell(struct ring_cursor *cursor, uint64_t seen)
{
    atomic_exchange(&cursor->reader_asleep, 1);
    return atomic_load(&cursor->count) == seen;
}

/* The reader is polling again. A doorbell that was already on its way is harmless. */
static inline void ring_decline_bell(struct ring_cursor *cursor)
{
    atomic_store_explicit(&cursor->reader_asleep, 0, memory_order_relaxed);
}

#endif
