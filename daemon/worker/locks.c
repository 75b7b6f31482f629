#include "daemon/worker/locks.h"

#include <stdlib.h>

struct memory_lock *memory_lock_get(struct map *locks, uint64_t memory)
{
    struct memory_lock *lock = map_get(locks, memory);
    if (!lock) {
        lock = malloc(sizeof *lock);
        if (!lock || !map_put(locks, memory, lock)) {
            free(lock);
            return NULL;
        }
        *lock = (struct memory_lock){.memory = memory};
        list_init(&lock->granted);
        list_init(&lock->waiting);
    }
    lock->holds++;
    return lock;
}

void memory_lock_release(struct map *locks, struct memory_lock *lock)
{
    if (lock && --lock->holds == 0)
        free(map_remove(locks, lock->memory));
}

static bool conflicts_with_granted(const struct claim *claim)
{
    if (!claim->writes && !claim->lock->writer_count)
        return false;
    list_for_each (link, &claim->lock->granted) {
        const struct claim *other = container_of(link, struct claim, link);
        if (other->all->owner != claim->all->owner && (other->writes || claim->writes))
            return true;
    }
    return false;
}

static void grant(struct claim *claim)
{
    claim->is_granted = true;
    claim->lock->writer_count += claim->writes;
    list_append(&claim->lock->granted, &claim->link);
}

void claims_add(struct claims *claims, struct memory_lock *lock, bool writes)
{
    struct claim *claim = &claims->each[claims->count++];
    *claim = (struct claim){.lock = lock, .all = claims, .writes = writes};
    if (claims->owner)
        grant(claim);
}

void claims_queue(struct claims *claims, const void *owner)
{
    claims->owner = owner;
    for (struct claim *claim = claims->each; claim < claims->each + claims->count; claim++) {
        if (list_is_empty(&claim->lock->waiting) && !conflicts_with_granted(claim)) {
            grant(claim);
        } else {
            list_append(&claim->lock->waiting, &claim->link);
            claims->waiting_count++;
        }
    }
}

static void grant_waiting(struct memory_lock *lock, struct list *cleared)
{
    list_for_each (link, &lock->waiting) {
        struct claim *claim = container_of(link, struct claim, link);
        if (conflicts_with_granted(claim))
            return;
        list_remove(link);
        grant(claim);
        if (--claim->all->waiting_count == 0)
            list_append(cleared, &claim->all->cleared_link);
    }
}

void claims_withdraw(struct claims *claims, struct list *cleared)
{
    for (struct claim *claim = claims->each; claim < claims->each + claims->count; claim++) {
        list_remove(&claim->link);
        claim->lock->writer_count -= claim->is_granted && claim->writes;
        grant_waiting(claim->lock, cleared);
    }
    claims->owner = NULL;
    claims->waiting_count = 0;
}
