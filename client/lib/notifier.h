/*
 * The descriptor of kiln_stream_fd(). It is an epoll set, so that it outlasts a worker's socket,
 * and so that a result whose doorbell another call has read can still make it readable.
 */
#ifndef KILN_LIB_NOTIFIER_H
#define KILN_LIB_NOTIFIER_H

#include "proto/failure.h"

#include <stdbool.h>

struct notifier {
    int epoll; /* -1 until it is opened */
    int event;
    int socket; /* the one in the set, or -1; not owned */
    bool raised;
};

#define NOTIFIER_CLOSED ((struct notifier){.epoll = -1, .event = -1, .socket = -1})

enum status notifier_open(struct notifier *notifier, struct failure *failure);
void notifier_close(struct notifier *notifier);

/* From now on it is readable if `raised`, or when `socket` is. That may be -1. */
void notifier_set(struct notifier *notifier, int socket, bool raised);

#endif
