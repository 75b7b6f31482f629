/* Buffers. The daemon hears of a release only when the handle and every call have let go. */
#ifndef KILN_LIB_BUFFER_H
#define KILN_LIB_BUFFER_H

#include "client/lib/connection.h"

struct kiln_buffer {
    kiln_connection *connection;
    LIST_ENTRY(kiln_buffer) link;
    _Atomic uint64_t id; /* 0 until the daemon has confirmed it; new after a restart */
    uint64_t memory;     /* how any daemon knows a device buffer; 0 for a host buffer */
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
/* A device buffer, by a request that takes a new id. The caller frees `reply`, if it is given. */
enum status buffer_request(kiln_connection *connection, const struct control_call *call,
                           kiln_buffer **buffer, struct frame *reply, struct failure *failure);

/* Has the current worker given the buffer, and updates its generation. */
enum status buffer_restore(kiln_buffer *buffer, struct failure *failure);

/* With the control lock held: gives a buffer of an earlier epoch to the present daemon. */
enum status buffer_renew(kiln_buffer *buffer, struct failure *failure);

/* The id first, so that a thread that sees the generation has the id that goes with it. */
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

/* Frees this process's side, whoever holds it. It must be off the list, or the list be ending. */
void buffer_destroy(kiln_buffer *buffer);

#endif
