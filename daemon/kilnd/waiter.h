/* Something that waits in a list for a device, or for the search for GPUs. */
#ifndef KILN_KILND_WAITER_H
#define KILN_KILND_WAITER_H

#include "daemon/common/list.h"
#include "proto/failure.h"

/* Removing the link cancels the wait. */
struct waiter {
    struct list link;
    /* `failure` is NULL if the wait succeeded. May wait again. */
    void (*wake)(struct waiter *waiter, const struct failure *failure);
};

static inline void waiters_wake(struct list *waiters, const struct failure *failure)
{
    struct list woken;
    list_init(&woken);
    list_splice(&woken, waiters);
    for (struct list *link; (link = list_pop(&woken));) {
        struct waiter *waiter = container_of(link, struct waiter, link);
        waiter->wake(waiter, failure);
    }
}

#endif
