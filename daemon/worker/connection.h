/* A client's connection as the worker knows it: its buffers and its streams. */
#ifndef KILN_WORKER_CONNECTION_H
#define KILN_WORKER_CONNECTION_H

#include "daemon/common/list.h"
#include "daemon/common/map.h"
#include "daemon/worker/plan_cache.h"

struct worker;

enum {
    CONNECTION_KNOWN_PROGRAMS = 251
};

/* The work of a program's last plan. One that is lost costs the next plan a trip to a thread. */
struct known_program {
    uint32_t program; /* the low half of its fingerprint */
    uint32_t work;
};

struct worker_connection {
    struct worker *worker;
    uint64_t id;
    uint32_t holds; /* one until it is dropped, and one for each stream and grant */
    uint64_t drop_serial;
    struct tally *tally; /* or NULL */
    struct map grants;   /* by buffer id */
    struct list streams;
    struct plan_shelf shelf;
    struct known_program known[CONNECTION_KNOWN_PROGRAMS];
};

/* Makes it if it is new. NULL when out of memory. */
struct worker_connection *connection_get(struct worker *worker, uint64_t id);
/* Ends its streams and revokes its buffers. The order is answered once all is let go. */
void connection_drop(struct worker_connection *connection, uint64_t serial);
void connection_release(struct worker_connection *connection);
/* For a worker that is stopping. */
void connections_drop_all(struct worker *worker);

#endif
