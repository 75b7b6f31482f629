/*
 * A stream's calls, from their submission until they are waited for. The latest RING_SLOTS have
 * fixed places; an older result that nobody has claimed moves to the heap.
 */
#ifndef KILN_LIB_LEDGER_H
#define KILN_LIB_LEDGER_H

#include "client/lib/call.h"

/* An output to copy from staging memory to the caller's memory. */
struct delivery {
    struct host_array to;
    unsigned char *from;
    /* Until the call has finished: NULL, or the staged int64 that will say how many rows are
       filled, each of `row_elements`. */
    const unsigned char *length;
    uint64_t row_elements;
};

/* Cuts the delivery down to the rows that a finished call has filled. */
void delivery_settle(struct delivery *delivery);

/* The parts of a result that most calls lack: a failure's message, and outputs to copy. */
struct parcel {
    struct failure failure;
    uint32_t delivery_count;
    struct delivery *deliveries;
};

struct outcome {
    kiln_ticket ticket;
    bool unclaimed;
    bool watched; /* a wait for it has timed out */
    enum status status;
    kiln_timings timings;
    struct parcel *parcel; /* its slot's, or on the heap; NULL if there is nothing in it */
};

struct pending_call {
    struct outcome outcome;
    uint64_t started_ns;
    uint64_t submitted_ns;
    uint32_t plan;
    kiln_buffer *staging; /* held while the call has a part of it; otherwise NULL */
    uint64_t staged_at;
    bool is_timed;
    uint32_t held_count;
    kiln_buffer *held[LIMIT_ARGUMENTS];
    struct parcel parcel;
    struct delivery deliveries[LIMIT_OUTPUTS]; /* the parcel's */
};

struct ledger {
    kiln_ticket next;       /* for the next call */
    kiln_ticket unfinished; /* every call before this one has finished */
    kiln_ticket disowned;   /* the latest call that nobody will claim; 0 for none */
    uint32_t unclaimed;
    uint32_t watched_running;
    uint32_t watched_finished;

    struct outcome *kept; /* in the order of their tickets */
    size_t kept_count;
    size_t kept_capacity;
    struct pending_call flights[RING_SLOTS];
};

static inline struct pending_call *ledger_flight(struct ledger *ledger, kiln_ticket ticket)
{
    return &ledger->flights[ticket % RING_SLOTS];
}

/* `ledger` is zeroed. */
void ledger_init(struct ledger *ledger);
/* Lets go of the buffers that calls hold. Nothing but ledger_free() may follow. */
void ledger_let_go(struct ledger *ledger);
void ledger_free(struct ledger *ledger);

/* Moves a finished call's outputs from the staging buffer to the heap, if it has any there. */
enum status ledger_save_parcel(struct pending_call *flight, struct failure *failure);
/* Empties the slot for the next call. The slot's previous call must have finished. */
enum status ledger_vacate(struct ledger *ledger, struct failure *failure);
/* Records a call in that slot, and holds its buffers. */
struct pending_call *ledger_open(struct ledger *ledger, const struct client_call *call);

/* These finish the oldest unfinished call, and let go of its buffers. */
void ledger_finish(struct ledger *ledger, const struct ring_result *result);
void ledger_abandon(struct ledger *ledger, const struct failure *failure);

/* NULL unless the call is still to be claimed. */
struct outcome *ledger_find(struct ledger *ledger, kiln_ticket ticket);
/* Notes that a wait for this unfinished call has timed out. */
void ledger_watch(struct ledger *ledger, struct outcome *outcome);
/* For an unfinished call that will not be claimed. Its outputs are never delivered. */
void ledger_disown(struct ledger *ledger, kiln_ticket ticket);
/* For a finished call: writes its outputs in ordinary memory, and gives its status. */
enum status ledger_claim(struct ledger *ledger, struct outcome *outcome, kiln_timings *timings,
                         struct failure *failure);

#endif
