/* Calls that are submitted now and waited for later. */
#include "client/lib/overlap.h"
#include "client/lib/run.h"
#include "client/lib/sized.h"
#include "proto/clock.h"

#include <inttypes.h>
#include <sys/param.h>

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
    if (!status && stream->call.streamed)
        return fail(failure, STATUS_INVALID,
                    "kiln_submit() takes no streamed array; use kiln_run()");
    if (!status && stream->call.copied)
        status = overlap_check(&stream->call, failure);
    if (!status)
        status = stream_admit(stream, failure);
    if (!status)
        status = staging_submit(stream, STAGING_FOR_MANY_CALLS, ticket, failure);
    staging_end_call(stream);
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
    return status ? status : stream_cancel(stream, ticket, failure);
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
