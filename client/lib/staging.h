/*
 * A stream's host buffer for the arrays that calls copy. Each call takes the next part of it, as in
 * a ring, and keeps that part until it has finished and its outputs have been delivered.
 */
#ifndef KILN_LIB_STAGING_H
#define KILN_LIB_STAGING_H

#include "client/lib/ledger.h"

enum {
    STAGING_ALIGNMENT = 256,
    /* The least size of the buffer. The second has room for a full ring of small calls. */
    STAGING_FOR_ONE_CALL = 16 << 10,
    STAGING_FOR_MANY_CALLS = 512 << 10,
};

struct staging {
    kiln_buffer *buffer; /* may be NULL; each call that uses one also holds it */
    uint64_t end;        /* of the latest call's part */
    kiln_ticket oldest;  /* no earlier call has a part */
};

/*
 * Gives each copied array of the stream's admitted call a buffer and an offset, with the room that
 * it asks for. It may wait for earlier calls, and the worker may be lost meanwhile.
 */
enum status staging_place(kiln_stream *stream, uint64_t least_bytes, struct failure *failure);
/* Copies the whole of each placed array among `arrays`. */
enum status staging_copy(const struct client_call *call, uint64_t arrays,
                         enum copy_direction direction, struct failure *failure);
/* Places the admitted call's arrays whole, copies its inputs and pushes it. */
enum status staging_submit(kiln_stream *stream, uint64_t least_bytes, kiln_ticket *ticket,
                           struct failure *failure);
/* Follows a call that may have been placed, whether or not that succeeded. */
void staging_end_call(kiln_stream *stream);

/* Lets go of the buffer, if there is one. */
void staging_drop(struct staging *staging);

#endif
