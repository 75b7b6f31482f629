/* The buffers that kilnd has granted, and the backend's mappings behind them. */
#ifndef KILN_WORKER_BUFFERS_H
#define KILN_WORKER_BUFFERS_H

#include "daemon/worker/connection.h"
#include "proto/failure.h"
#include "proto/kiln.pb-c.h"

#include <stdbool.h>

/* One connection's right to one buffer. */
struct grant {
    uint64_t memory;
    uint64_t address;
    uint64_t size;
    struct memory_lock *lock; /* held; NULL unless the memory has had a name */
    bool host;
    bool read_only;
    bool ready;
    /* One until it is revoked, one until it is answered, and one for each use by a call. */
    uint32_t holds;

    uint64_t id;
    struct worker_connection *connection;
    struct mapping *mapping;
    struct list waiting_link;
    uint64_t grant_serial;
    uint64_t revoke_serial; /* of the order that revoked just this buffer, or 0 */
};

/* These answer their orders, now or later. `fd` is taken, and is -1 for an allocation. */
void buffers_grant(struct worker_connection *connection, uint64_t serial, const Wire__Grant *order,
                   int fd);
void buffers_revoke(struct worker_connection *connection, uint64_t serial, uint64_t id);
void buffers_revoke_all(struct worker_connection *connection);
/* The memory of that buffer, which no other buffer has yet, is about to get its first name. */
enum status buffers_name(struct worker_connection *connection, uint64_t id,
                         struct failure *failure);

/* NULL unless the connection may use that buffer now. The caller releases it. */
static inline struct grant *grant_hold(const struct worker_connection *connection, uint64_t id)
{
    struct grant *grant = map_get(&connection->grants, id);
    if (!grant || !grant->ready)
        return NULL;
    grant->holds++;
    return grant;
}

void grant_release(struct grant *grant);

#endif
