/* Waiting for the kernels that the worker compiles in the background. */
#include "client/lib/stream.h"
#include "proto/clock.h"

/* STATUS_TIMEOUT while some are left. The worker answers at once, and keeps no record of the wait.
 */
static enum status ask(kiln_stream *stream, struct failure *failure)
{
    Wire__Empty empty = WIRE__EMPTY__INIT;
    Wire__StreamRequest request = WIRE__STREAM_REQUEST__INIT;
    request.kind_case = WIRE__STREAM_REQUEST__KIND_COMPILE_ALL;
    request.compile_all = &empty;
    enum status status = stream_revive(stream, clock_ns(), failure);
    /* Release 0.1.0 compiles each program before it runs it. */
    if (status || !stream->has_ring_file)
        return status;
    struct frame reply;
    status = stream_ask(stream, &request, WIRE__STREAM_REPLY__KIND_DONE, &reply, failure);
    if (!status)
        frame_free(&reply);
    stream->active_ns = clock_ns();
    return status;
}

static enum status finish_compiling(kiln_stream *stream, uint64_t deadline_ns,
                                    struct failure *failure)
{
    for (;;) {
        enum status status = ask(stream, failure);
        if (status != STATUS_TIMEOUT || clock_ns() >= deadline_ns)
            return status;
        if (!patience_pause(&stream->patience))
            return fail_interrupted(failure);
    }
}

kiln_status kiln_finish_compiling(kiln_stream *stream, int64_t timeout_us)
{
    struct failure failure;
    kiln_status refused = stream_enter(stream);
    if (refused)
        return refused;
    return stream_leave(stream, finish_compiling(stream, deadline_after(timeout_us), &failure),
                        &failure);
}
