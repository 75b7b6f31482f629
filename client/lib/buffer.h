/* Buffers. The daemon is told of a release once neither the handle nor any call holds one. */
#ifndef KILN_LIB_BUFFER_H
#define KILN_LIB_BUFFER_H

#include "client/lib/connection.h"

struct kiln_buffer {
    kiln_connection *connection;
    LIST_ENTRY(kiln_buffer) link;
    _Atomic uint64_t id; /* 0 until the daemon has confirmed it; new after a restart */
    uint64_t memory;     /* a device buffer's id across daemon restarts; 0 for a host buffer */
    uint64_t size;
    bool read_only;
    int fd;                      /* -1 for a device buffer */
    unsigned char *data;         /* NULL for a device buffer */
    _Atomic uint64_t generation; /* of the last worker that was given it */
    _Atomic uint64_t holders;
};

/* The caller ends these with kiln_buffer_release(). */
enum status buffer_create_host(kiln_connection *connection, uint64_t bytes, kiln_buffer **buffer,
                               struct failure *failure);
/* Makes a device buffer by a request that assigns it a new id. The caller frees any `reply`. */
enum status buffer_request(kiln_connection *connection, const struct control_call *call,
                           kiln_buffer **buffer, struct frame *reply, struct failure *failure);

/* Asks kilnd to grant the buffer to the current worker, and updates its generation. */
enum status buffer_restore(kiln_buffer *buffer, struct failure *failure);

/* Registers a buffer from before a restart with the new daemon. Hold the control lock. */
enum status buffer_renew(struct patience *patience, kiln_buffer *buffer, struct failure *failure);

/* Stores the id first, so that a thread that sees the new generation also sees the new id. */
static inline void buffer_note_grant(kiln_buffer *buffer, uint64_t id, const Wire__Buffer *granted)
{
    atomic_store(&buffer->id, id);
    atomic_store(&buffer->generation, granted->generation);
}

static inline void buffer_hold(kiln_buffer *buffer)
{
    atomic_fetch_add_explicit(&buffer->holders, 1, memory_order_relaxed);
}

void buffer_let_go(kiln_buffer *buffer);

/* Frees the local state even if calls hold it. Unlink it first, unless the list is being freed. */
void buffer_destroy(kiln_buffer *buffer);

#endif
