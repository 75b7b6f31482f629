/* A client's connection as the worker knows it: its buffers and its streams. */
#ifndef KILN_WORKER_CONNECTION_H
#define KILN_WORKER_CONNECTION_H

#include "daemon/common/list.h"
#include "daemon/common/map.h"

struct worker;

struct worker_connection {
    struct worker *worker;
    uint64_t id;
    uint32_t holds; /* one until it is dropped, and one for each stream and grant */
    uint64_t drop_serial;
    struct tally *tally; /* or NULL */
    struct map grants;   /* by buffer id */
    struct list streams;
};

/* Makes it if it is new. NULL when out of memory. */
struct worker_connection *connection_get(struct worker *worker, uint64_t id);
/* Ends its streams and revokes its buffers. The order is answered once all is let go. */
void connection_drop(struct worker_connection *connection, uint64_t serial);
void connection_release(struct worker_connection *connection);
/* For a worker that is stopping. */
void connections_drop_all(struct worker *worker);

#endif
