#include "client/lib/staging.h"

#include "client/lib/buffer.h"
#include "client/lib/stream.h"
#include "proto/clock.h"

#include <sys/param.h>

enum {
    KEPT_BYTES = 48 << 20 /* a larger buffer serves only the call that it was made for */
};

#define NO_ROOM UINT64_MAX

void staging_drop(struct staging *staging)
{
    kiln_buffer *buffer = staging->buffer;
    staging->buffer = NULL; /* first, or a child that is forked meanwhile would find it freed */
    if (buffer)
        buffer_let_go(buffer);
}

/* The earliest call that has a part of the buffer, or NULL. */
static struct pending_call *oldest_user(kiln_stream *stream)
{
    struct staging *staging = &stream->staging;
    struct ledger *ledger = &stream->ledger;
    if (ledger->next - staging->oldest > RING_SLOTS)
        staging->oldest = ledger->next - RING_SLOTS;
    for (; staging->buffer && staging->oldest < ledger->next; staging->oldest++) {
        struct pending_call *flight = ledger_flight(ledger, staging->oldest);
        if (flight->staging == staging->buffer)
            return flight;
    }
    return NULL;
}

static uint64_t find_room(const struct staging *staging, const struct pending_call *oldest,
                          uint64_t bytes)
{
    if (!oldest)
        return bytes <= staging->buffer->size ? 0 : NO_ROOM;
    bool has_wrapped = staging->end <= oldest->staged_at;
    if (staging->end + bytes <= (has_wrapped ? oldest->staged_at : staging->buffer->size))
        return staging->end;
    return !has_wrapped && bytes <= oldest->staged_at ? 0 : NO_ROOM;
}

static enum status replace_buffer(kiln_stream *stream, uint64_t bytes, struct failure *failure)
{
    kiln_buffer *made;
    enum status status = buffer_create_host(stream->connection, bytes, &made, failure);
    if (status)
        return status;
    staging_drop(&stream->staging);
    stream->staging.buffer = made;
    stream->staging.oldest = stream->ledger.next;
    return STATUS_OK;
}

/* Takes the call's part back, once the call has finished. */
static enum status evict(kiln_stream *stream, struct pending_call *flight, struct failure *failure)
{
    if (!stream_await(stream, flight->outcome.ticket, NO_DEADLINE))
        return fail_interrupted(failure);
    return ledger_save_parcel(flight, failure);
}

/* Calls may still hold buffers that the stream has let go of, and so leave no room for another. */
static enum status replace_or_evict(kiln_stream *stream, uint64_t bytes, struct failure *failure)
{
    enum status status = replace_buffer(stream, bytes, failure);
    for (kiln_ticket i = 0; i < RING_SLOTS && status_is_lack_of_room(status); i++) {
        struct pending_call *flight = ledger_flight(&stream->ledger, stream->ledger.next + i);
        if (flight->staging)
            return evict(stream, flight, failure);
    }
    return status;
}

/* Prefers a larger buffer to waiting, and either of those to a refusal. */
static enum status take_room(kiln_stream *stream, uint64_t bytes, uint64_t least_bytes,
                             uint64_t *start, struct failure *failure)
{
    struct staging *staging = &stream->staging;
    bool may_grow = true;
    for (;;) {
        struct pending_call *oldest = oldest_user(stream);
        uint64_t size = staging->buffer ? staging->buffer->size : 0;
        if (staging->buffer && (size >= least_bytes || !may_grow) &&
            (*start = find_room(staging, oldest, bytes)) != NO_ROOM)
            return STATUS_OK;

        enum status status;
        uint64_t ample = MAX(MAX(bytes, least_bytes), MIN(size * 2, KEPT_BYTES));
        if (!oldest)
            staging_drop(staging); /* first, so that it does not count against the quota */
        if (may_grow && ample > size) {
            status = replace_buffer(stream, ample, failure);
            may_grow = !status_is_lack_of_room(status);
            if (!may_grow)
                continue;
        } else {
            status =
                oldest ? evict(stream, oldest, failure) : replace_or_evict(stream, bytes, failure);
        }
        if (status)
            return status;
    }
}

enum status staging_place(kiln_stream *stream, uint64_t least_bytes, struct failure *failure)
{
    struct client_call *call = &stream->call;
    uint64_t bytes = 0;
    for (uint64_t bits = call->copied; bits; bits &= bits - 1) {
        struct call_argument *operand = &call->operands[lowest_operand(bits)];
        operand->offset = bytes;
        bytes += roundup(operand->room, (uint64_t)STAGING_ALIGNMENT);
    }
    bytes = MAX(bytes, STAGING_ALIGNMENT);
    enum status status = take_room(stream, bytes, least_bytes, &call->staged_at, failure);
    if (status)
        return status;

    call->staging = stream->staging.buffer;
    stream->staging.end = call->staged_at + bytes;
    for (uint64_t bits = call->copied; bits; bits &= bits - 1) {
        call->operands[lowest_operand(bits)].buffer = call->staging;
        call->operands[lowest_operand(bits)].offset += call->staged_at;
    }
    return STATUS_OK;
}

/* For the placed output that is the call's operand `index`. */
static void address_delivery(struct delivery *delivery, const struct client_call *call,
                             uint32_t index)
{
    const struct call_argument *output = &call->operands[index];
    delivery->to = output->host;
    delivery->from = call->staging->data + output->offset;
    delivery->length = NULL;
    uint32_t given_by = call->lengths.given_by[index - call->input_count];
    if (!given_by || !output->bytes || !output->layout.rank)
        return;
    const struct call_argument *length = &call->operands[call->input_count + given_by - 1];
    if (length->buffer == call->staging && length->bytes && length->layout.dtype == DTYPE_INT64 &&
        !(length->flags & KILN_BYTE_SWAPPED)) {
        delivery->length = call->staging->data + length->offset;
        delivery->row_elements = output->host.count / (uint64_t)output->layout.shape[0];
    }
}

enum status staging_copy(const struct client_call *call, uint64_t arrays,
                         enum copy_direction direction, struct failure *failure)
{
    enum status status = STATUS_OK;
    for (; arrays && !status; arrays &= arrays - 1) {
        uint32_t i = lowest_operand(arrays);
        const struct call_argument *operand = &call->operands[i];
        uint64_t count = operand->host.count;
        if (direction == COPY_OUT) {
            struct delivery delivery;
            address_delivery(&delivery, call, i);
            delivery_settle(&delivery);
            count = delivery.to.count;
        }
        status = host_array_copy(&operand->host, direction, 0, count,
                                 call->staging->data + operand->offset, failure);
    }
    return status;
}

static enum status stage_inputs(kiln_stream *stream, uint64_t least_bytes, struct failure *failure)
{
    struct client_call *call = &stream->call;
    uint64_t losses = stream->losses;
    enum status status = staging_place(stream, least_bytes, failure);
    if (!status && (stream->losses != losses || call->staging->generation != stream->generation))
        status = stream_admit(stream, failure);
    if (status)
        return status;

    uint64_t start = call->is_timed ? clock_ns() : 0;
    status = staging_copy(call, (call->copied & call_input_bits(call)) | call->cropped, COPY_IN,
                          failure);
    call->transfer_ns += call->is_timed ? clock_ns() - start : 0;
    return status;
}

enum status staging_submit(kiln_stream *stream, uint64_t least_bytes, kiln_ticket *ticket,
                           struct failure *failure)
{
    struct client_call *call = &stream->call;
    enum status status = call->copied ? stage_inputs(stream, least_bytes, failure) : STATUS_OK;
    if (status)
        return status;

    struct pending_call *flight = stream_push(stream, CALL_RUN, 0);
    for (uint64_t bits = call->copied & ~call_input_bits(call); bits; bits &= bits - 1)
        address_delivery(&flight->parcel.deliveries[flight->parcel.delivery_count++], call,
                         lowest_operand(bits));
    *ticket = flight->outcome.ticket;
    return STATUS_OK;
}

void staging_end_call(kiln_stream *stream)
{
    struct client_call *call = &stream->call;
    if (!call->staging)
        return;
    for (uint64_t bits = call->copied; bits; bits &= bits - 1)
        call->operands[lowest_operand(bits)].buffer = NULL;
    if (call->staging->size > KEPT_BYTES)
        staging_drop(&stream->staging);
    call->staging = NULL;
}
