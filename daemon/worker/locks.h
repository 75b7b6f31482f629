/*
 * The locks that make a call atomic on named memory. On the loop's thread; nothing here blocks.
 *
 * A call queues all its claims in one step, and each lock grants its claims in the order in which
 * they came. So a call waits only for calls that came before it: none deadlocks, and none starves.
 */
#ifndef KILN_WORKER_LOCKS_H
#define KILN_WORKER_LOCKS_H

#include "daemon/common/list.h"
#include "daemon/common/map.h"

struct memory_lock {
    uint64_t memory;
    struct list granted;   /* claims */
    struct list waiting;   /* likewise, the oldest first */
    uint32_t writer_count; /* of those that are granted */
    uint32_t holds;
};

/* Finds or makes the memory's lock in `locks`, and holds it. NULL when out of memory. */
struct memory_lock *memory_lock_get(struct map *locks, uint64_t memory);
/* Takes NULL. A lock must be held for as long as it has claims. */
void memory_lock_release(struct map *locks, struct memory_lock *lock);

/* One call's need of one lock. */
struct claim {
    struct list link;
    struct memory_lock *lock;
    struct claims *all;
    bool writes;
    bool is_granted;
};

/* All of one call's. With only `each` set, there are none. */
struct claims {
    struct claim *each; /* the caller's, with room for all that it adds */
    uint32_t count;
    uint32_t waiting_count; /* the call may run once they are queued and this is 0 */
    /* Set while they are queued. Claims of one owner never conflict, as it orders its own calls. */
    const void *owner;
    struct list cleared_link;
};

/* Once for each lock. Where the others are queued already, this one is granted outright. */
void claims_add(struct claims *claims, struct memory_lock *lock, bool writes);
void claims_queue(struct claims *claims, const void *owner);
/* For queued claims. Appends to `cleared` the claims of each call that now has all its locks. */
void claims_withdraw(struct claims *claims, struct list *cleared);

#endif
