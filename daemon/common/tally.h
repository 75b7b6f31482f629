/*
 * What each connection's calls have used. The counters lie on the device's board, so counting takes
 * no message and a worker's death loses no count. A tally has one writer: the worker's loop.
 */
#ifndef KILN_DAEMON_COMMON_TALLY_H
#define KILN_DAEMON_COMMON_TALLY_H

#include <stdalign.h>
#include <stdatomic.h>
#include <stdint.h>

enum {
    TALLY_TABLE_SIZE = 1 << 18, /* only the pages of tallies in use take memory */
    TALLY_FIRST_WAIT_NS = 10000,
    TALLY_WAIT_STEP = 10,
    TALLY_WAIT_CLASSES = 7, /* the last has no bound */
};

enum tally_counter {
    TALLY_DEVICE_NS,
    TALLY_QUEUE_NS,
    TALLY_FAILURES,
    TALLY_CALLS, /* the first of TALLY_WAIT_CLASSES, by time in the queue */
    TALLY_COUNTERS = TALLY_CALLS + TALLY_WAIT_CLASSES
};

struct tally {
    alignas(128) _Atomic uint64_t counters[TALLY_COUNTERS];
};

/* `tally` may be NULL. There is only one writer, so no atomic add is needed. */
static inline void tally_add(struct tally *tally, enum tally_counter which, uint64_t amount)
{
    if (!tally)
        return;
    _Atomic uint64_t *counter = &tally->counters[which];
    atomic_store_explicit(counter, atomic_load_explicit(counter, memory_order_relaxed) + amount,
                          memory_order_relaxed);
}

static inline void tally_add_call(struct tally *tally, uint64_t queue_ns)
{
    enum tally_counter calls = TALLY_CALLS;
    for (uint64_t bound = TALLY_FIRST_WAIT_NS; queue_ns > bound && calls < TALLY_COUNTERS - 1;
         bound *= TALLY_WAIT_STEP)
        calls++;
    tally_add(tally, calls, 1);
    tally_add(tally, TALLY_QUEUE_NS, queue_ns);
}

#endif
