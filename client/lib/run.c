/* Blocking calls. */
#include "client/lib/run.h"

#include "client/lib/buffer.h"
#include "client/lib/feed.h"
#include "client/lib/memory_order.h"
#include "client/lib/overlap.h"
#include "client/lib/sized.h"
#include "client/lib/trim.h"
#include "proto/clock.h"

#include <inttypes.h>

enum status timings_check(const kiln_timings *timings, struct failure *failure)
{
    if (timings && !sized_is_plausible(timings))
        return fail(failure, STATUS_INVALID, "the timings have no size; use KILN_TIMINGS_INIT");
    return STATUS_OK;
}

static enum status run_whole(kiln_stream *stream, kiln_timings *timings, bool *has_begun,
                             struct failure *failure)
{
    kiln_ticket ticket;
    enum status status = staging_submit(stream, STAGING_FOR_ONE_CALL, &ticket, failure);
    *has_begun = !status;
    if (!status)
        status = stream_finish(stream, ticket, timings, failure);
    staging_end_call(stream);
    return status;
}

static enum status admit_and_run(kiln_stream *stream, kiln_timings *timings,
                                 struct failure *failure)
{
    struct client_call *call = &stream->call;
    enum status status = stream_admit(stream, failure);
    if (status)
        return status;
    if (!call->copied)
        return stream_finish(stream, stream_push(stream, CALL_RUN, 0)->outcome.ticket, timings,
                             failure);

    bool ran = false;
    if (call->copied_bytes <= stream->connection->whole_call_bytes) {
        status = run_whole(stream, timings, &ran, failure);
        /* Where the whole arrays have no room, their windows may. */
        if (ran || !status_is_lack_of_room(status) || call->copied_bytes <= WHOLE_CALL_BYTES)
            return status;
        call->fixes_slices = call->has_integers;
        status = stream_admit(stream, failure);
    }
    if (!status)
        status = feed_run(stream, timings, &ran, failure);
    return status || ran ? status : run_whole(stream, timings, &ran, failure);
}

enum status run_call(kiln_stream *stream, kiln_timings *timings, struct failure *failure)
{
    struct client_call *call = &stream->call;
    kiln_timings own = KILN_TIMINGS_INIT;
    struct former_order former;
    enum status status = timings_check(timings, failure);
    if (!status && call->copied) {
        status = overlap_check(call, failure);
        overlap_expose(call);
    }
    if (!status && call->copied)
        status = memory_order_choose(stream, &former, failure);
    if (status)
        return status;

    call->is_timed = timings;
    status = admit_and_run(stream, &own, failure);
    if (call->reordered && status_is_lack_of_room(status)) {
        memory_order_undo(call, &former);
        status = admit_and_run(stream, &own, failure);
    }
    /* Where arrays overlap or are misplaced, the worker makes a further plan before it runs any. */
    if (status && trim_plans_if_refused(stream, status, failure))
        status = admit_and_run(stream, &own, failure);
    if (timings) {
        own.total_us = (double)(clock_ns() - call->started_ns) * 1e-3;
        sized_copy(timings, &own);
    }
    return status;
}

static enum status run_request(kiln_stream *stream, const struct call_request *request,
                               kiln_timings *timings, struct failure *failure)
{
    enum status status = call_parse(&stream->call, stream->connection, request, failure);
    return status ? status : run_call(stream, timings, failure);
}

kiln_status kiln_run(kiln_stream *stream, const char *program, const kiln_arg *inputs,
                     size_t input_count, const kiln_arg *outputs, size_t output_count,
                     kiln_timings *timings)
{
    struct call_request request = {program, inputs, input_count, outputs, output_count, false};
    struct failure failure;
    kiln_status refused = stream_enter(stream);
    if (refused)
        return refused;
    return stream_leave(stream, run_request(stream, &request, timings, &failure), &failure);
}

kiln_status kiln_transform(kiln_stream *stream, const char *expression, const kiln_arg *inputs,
                           size_t input_count, const kiln_arg *output, kiln_timings *timings)
{
    return kiln_run(stream, expression, inputs, input_count, output, 1, timings);
}

static enum status check_range(const kiln_stream *stream, const kiln_buffer *buffer,
                               uint64_t offset, const void *data, uint64_t bytes,
                               struct failure *failure)
{
    if (!buffer)
        return fail(failure, STATUS_INVALID, "the buffer is NULL");
    if (buffer->connection != stream->connection)
        return fail(failure, STATUS_INVALID, "the buffer belongs to another connection");
    if (offset > buffer->size || bytes > buffer->size - offset)
        return fail(failure, STATUS_INVALID,
                    "%" PRIu64 " bytes at offset %" PRIu64 " lie outside a buffer of %" PRIu64
                    " bytes",
                    bytes, offset, buffer->size);
    if (!data && bytes)
        return fail(failure, STATUS_INVALID, "the memory to copy is NULL");
    return STATUS_OK;
}

static enum status copy_bytes(kiln_stream *stream, kiln_buffer *buffer, uint64_t offset, void *data,
                              uint64_t bytes, bool writing, struct failure *failure)
{
    enum status status = check_range(stream, buffer, offset, data, bytes, failure);
    if (status)
        return status;
    if (writing && buffer->read_only)
        return fail(failure, STATUS_DENIED, "the buffer is read-only");
    if (buffer->data || !bytes) {
        if (!stream_drain(stream))
            return fail_interrupted(failure);
        if (bytes)
            memmove(writing ? buffer->data + offset : data, writing ? data : buffer->data + offset,
                    bytes);
        return STATUS_OK;
    }

    int64_t length = (int64_t)bytes;
    kiln_arg view = kiln_vector(NULL, buffer, KILN_UINT8, length);
    kiln_arg memory = kiln_memory(NULL, data, KILN_UINT8, 1, &length);
    view.offset = offset;
    struct call_request request = {"x",  writing ? &memory : &view, 1, writing ? &view : &memory, 1,
                                   false};
    /* A forced variant is meant for the caller's own programs, and may not suit a copy. */
    char variant = stream->plans.variant[0];
    stream->plans.variant[0] = '\0';
    status = run_request(stream, &request, NULL, failure);
    stream->plans.variant[0] = variant;
    return status;
}

static kiln_status copy(kiln_stream *stream, kiln_buffer *buffer, uint64_t offset, void *data,
                        uint64_t bytes, bool writing)
{
    struct failure failure;
    kiln_status refused = stream_enter(stream);
    if (refused)
        return refused;
    enum status status = copy_bytes(stream, buffer, offset, data, bytes, writing, &failure);
    return stream_leave(stream, status, &failure);
}

kiln_status kiln_write(kiln_stream *stream, kiln_buffer *buffer, uint64_t offset, const void *data,
                       uint64_t bytes)
{
    return copy(stream, buffer, offset, (void *)data, bytes, true);
}

kiln_status kiln_read(kiln_stream *stream, kiln_buffer *buffer, uint64_t offset, void *data,
                      uint64_t bytes)
{
    return copy(stream, buffer, offset, data, bytes, false);
}
