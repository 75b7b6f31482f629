/* From a record in a ring to a validated call in the scheduler, and back. */
#ifndef KILN_WORKER_CALLS_H
#define KILN_WORKER_CALLS_H

#include "daemon/worker/plans.h"
#include "daemon/worker/scheduler.h"
#include "proto/ring.h"

struct stream;

/* Its arrays follow it in the same allocation. */
struct call_record {
    struct stream *stream;
    struct prepared *prepared;     /* NULL for a call that was refused before it had a plan */
    struct executable *executable; /* pinned, if it has a plan */
    struct open_feed *feed;
    struct grant **grants;
    uint32_t grant_count;
    uint32_t size_class;
    struct extent *extents;
    union scalar *parameters;
    uint64_t submitted_ns;
    uint64_t compile_ns;
    uint64_t copy_bytes;       /* for CALL_MEASURE_COPY */
    bool is_measured;          /* it is a CALL_MEASURE */
    struct deferral *deferral; /* while it waits for a plan with copies */
    struct call_record *next_spare;
    struct call call;
};

enum {
    CALL_SIZE_CLASSES = 7
};

/* Spare records, so that a warm call allocates nothing. A zeroed pool is empty. */
struct call_pool {
    struct call_record *spares[CALL_SIZE_CLASSES];
    uint32_t spare_counts[CALL_SIZE_CLASSES];
};

void call_pool_free(struct call_pool *pool);

/*
 * Copies the call out of the ring, checks it and submits it; a bad one keeps its place and fails.
 * False only if there is no memory to do even that.
 */
bool call_admit(struct stream *stream, uint64_t number);
/* For a call whose stream is closing: it no longer waits for a plan. */
void call_stop_waiting(struct call_record *record);
/* Writes the result of a call that the scheduler has given back, and lets go of all it held. */
void call_finish(struct call_record *record, struct ring_result *result, uint64_t now_ns);

#endif
