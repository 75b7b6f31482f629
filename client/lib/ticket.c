/* Calls that are submitted now and waited for later. */
#include "client/lib/buffer.h"
#include "client/lib/overlap.h"
#include "client/lib/run.h"
#include "client/lib/sized.h"
#include "proto/clock.h"

#include <assert.h>
#include <inttypes.h>
#include <sys/param.h>

enum {
    STAGED_ALIGNMENT = 64,
    STAGING_SLOT_BYTES = 8192
};

static_assert(KILN_MAX_SUBMIT_BYTES + LIMIT_ARGUMENTS * STAGED_ALIGNMENT <= STAGING_SLOT_BYTES,
              "a slot holds any call's ordinary memory");

/* Gives each array in ordinary memory a place in the next call's part of the staging buffer. */
static enum status place_memory(kiln_stream *stream, struct failure *failure)
{
    struct client_call *call = &stream->call;
    if (call->streamed)
        return fail(failure, STATUS_INVALID,
                    "kiln_submit() takes no streamed array; use kiln_run()");
    if (call->copied_bytes > KILN_MAX_SUBMIT_BYTES)
        return fail(failure, STATUS_LIMIT,
                    "a submitted call has %" PRIu64 " bytes of ordinary memory; the limit is %d, "
                    "so use buffers or kiln_run()",
                    call->copied_bytes, KILN_MAX_SUBMIT_BYTES);
    enum status status = overlap_check(call, failure);
    if (!status && !stream->staging)
        status = buffer_create_host(stream->connection, (uint64_t)RING_SLOTS * STAGING_SLOT_BYTES,
                                    &stream->staging, failure);
    if (status)
        return status;

    uint64_t end = stream->ledger.next % RING_SLOTS * STAGING_SLOT_BYTES;
    for (uint32_t i = 0; i < call->count; i++) {
        struct call_argument *operand = &call->operands[i];
        if (operand->kind == KILN_ARG_MEMORY) {
            operand->buffer = stream->staging;
            operand->offset = end;
            end += roundup(operand->bytes, (uint64_t)STAGED_ALIGNMENT);
        }
    }
    return STATUS_OK;
}

static kiln_ticket push_with_memory(kiln_stream *stream)
{
    const struct client_call *call = &stream->call;
    for (uint32_t i = 0; i < call->input_count; i++) {
        const struct call_argument *input = &call->operands[i];
        if (input->bytes)
            memcpy(input->buffer->data + input->offset, input->data, input->bytes);
    }
    struct pending_call *flight = stream_push(stream, CALL_RUN, 0);
    for (uint32_t i = call->input_count; i < call->count; i++) {
        const struct call_argument *output = &call->operands[i];
        if (output->bytes)
            flight->parcel.deliveries[flight->parcel.delivery_count++] = (struct delivery){
                output->data, output->buffer->data + output->offset, output->bytes};
    }
    return flight->outcome.ticket;
}

static enum status submit(kiln_stream *stream, const struct call_request *request,
                          kiln_ticket *ticket, struct failure *failure)
{
    if (!ticket)
        return fail(failure, STATUS_INVALID, "the place for the ticket is NULL");
    *ticket = 0;
    if (stream->ledger.unclaimed >= KILN_MAX_UNWAITED)
        return fail(failure, STATUS_LIMIT,
                    "the stream has %d calls that were never waited for, which is the limit",
                    KILN_MAX_UNWAITED);

    enum status status = call_parse(&stream->call, stream->connection, request, failure);
    if (!status && stream->call.copied)
        status = place_memory(stream, failure);
    if (!status)
        status = stream_admit(stream, failure);
    if (!status)
        *ticket = push_with_memory(stream);
    return status;
}

kiln_status kiln_submit(kiln_stream *stream, const char *program, const kiln_arg *inputs,
                        size_t input_count, const kiln_arg *outputs, size_t output_count,
                        kiln_ticket *ticket)
{
    struct call_request request = {program, inputs, input_count, outputs, output_count, false};
    struct failure failure;
    kiln_status refused = stream_enter(stream);
    if (refused)
        return refused;
    return stream_leave(stream, submit(stream, &request, ticket, &failure), &failure);
}

static uint64_t deadline_after(int64_t timeout_us)
{
    if (timeout_us < 0 || timeout_us > INT64_MAX / 1000)
        return NO_DEADLINE;
    return timeout_us ? clock_ns() + (uint64_t)timeout_us * 1000 : 0;
}

static enum status find_outcome(kiln_stream *stream, kiln_ticket ticket, struct outcome **outcome,
                                struct failure *failure)
{
    *outcome = ledger_find(&stream->ledger, ticket);
    if (!*outcome)
        return fail(failure, STATUS_INVALID,
                    "ticket %" PRIu64 " is not this stream's, or has been waited for already",
                    ticket);
    return STATUS_OK;
}

static enum status wait_for(kiln_stream *stream, kiln_ticket ticket, int64_t timeout_us,
                            kiln_timings *timings, struct failure *failure)
{
    struct outcome *outcome;
    enum status status = timings_check(timings, failure);
    if (!status)
        status = find_outcome(stream, ticket, &outcome, failure);
    if (status)
        return status;
    if (!stream_await(stream, ticket, deadline_after(timeout_us))) {
        ledger_watch(&stream->ledger, outcome);
        return fail(failure, STATUS_TIMEOUT, "the call is still running");
    }

    kiln_timings own;
    status = ledger_claim(&stream->ledger, outcome, &own, failure);
    if (!status && timings)
        sized_copy(timings, &own);
    return status;
}

kiln_status kiln_wait(kiln_stream *stream, kiln_ticket ticket, int64_t timeout_us,
                      kiln_timings *timings)
{
    struct failure failure;
    kiln_status refused = stream_enter(stream);
    if (refused)
        return refused;
    return stream_leave(stream, wait_for(stream, ticket, timeout_us, timings, &failure), &failure);
}

static enum status cancel(kiln_stream *stream, kiln_ticket ticket, struct failure *failure)
{
    struct outcome *outcome;
    enum status status = find_outcome(stream, ticket, &outcome, failure);
    stream_collect(stream);
    if (status || ticket < stream->ledger.unfinished)
        return status;

    Wire__Cancel message = WIRE__CANCEL__INIT;
    message.call = ticket - stream->ring_base;
    Wire__StreamRequest request = WIRE__STREAM_REQUEST__INIT;
    request.kind_case = WIRE__STREAM_REQUEST__KIND_CANCEL;
    request.cancel = &message;
    struct frame reply;
    status = stream_ask(stream, &request, WIRE__STREAM_REPLY__KIND_DONE, &reply, failure);
    if (!status)
        frame_free(&reply);
    /* If the worker was lost, the call has ended anyway, and kiln_wait() will report that. */
    return ticket < stream->ledger.unfinished ? STATUS_OK : status;
}

kiln_status kiln_cancel(kiln_stream *stream, kiln_ticket ticket)
{
    struct failure failure;
    kiln_status refused = stream_enter(stream);
    if (refused)
        return refused;
    return stream_leave(stream, cancel(stream, ticket, &failure), &failure);
}

kiln_status kiln_set_deadline(kiln_stream *stream, int64_t after_us)
{
    kiln_status refused = stream_enter(stream);
    if (refused)
        return refused;
    bool has_none = after_us < 0 || after_us > INT64_MAX / 1000;
    stream->allowed_ns = has_none ? 0 : MAX((uint64_t)after_us * 1000, 1);
    return stream_leave(stream, STATUS_OK, NULL);
}
