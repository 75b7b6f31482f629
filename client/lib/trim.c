#include "client/lib/trim.h"

#include "client/lib/buffer.h"
#include "client/lib/stream.h"
#include "proto/clock.h"

/* An idle stream may keep this much, so that a small call now and then is still a warm one. */
enum {
    SLIGHT_STAGING_BYTES = 1 << 20,
    SLIGHT_KEY_BYTES = 4096 /* of all its plans; their size in the worker grows with their keys' */
};

/* Returns whether it gave anything back. */
typedef bool stream_trimmer(kiln_stream *stream);

static bool drop_staging(kiln_stream *stream)
{
    bool had_any = stream->staging.buffer;
    staging_drop(&stream->staging);
    return had_any;
}

/* The worker frees a ring's plans with it. The stream's next call opens another. */
static bool drop_plans(kiln_stream *stream)
{
    if (!stream->plans.count || stream->ledger.unfinished != stream->ledger.next)
        return false;
    stream_close_ring(stream);
    return true;
}

static bool drop_all(kiln_stream *stream)
{
    bool had_staging = drop_staging(stream);
    return drop_plans(stream) || had_staging;
}

static bool drop_bulk(kiln_stream *stream)
{
    bool had_staging =
        kiln_buffer_size(stream->staging.buffer) > SLIGHT_STAGING_BYTES && drop_staging(stream);
    return (plans_key_bytes(&stream->plans) > SLIGHT_KEY_BYTES && drop_plans(stream)) ||
           had_staging;
}

static bool trim_streams(kiln_connection *connection, stream_trimmer *trim, uint64_t idle_ns)
{
    bool gave_back = false;
    pthread_mutex_lock(&connection->trim_lock);
    /* Streams join only at the head, and none leaves without the trim lock. */
    pthread_mutex_lock(&connection->list_lock);
    kiln_stream *stream = LIST_FIRST(&connection->streams);
    pthread_mutex_unlock(&connection->list_lock);

    for (; stream; stream = LIST_NEXT(stream, link)) {
        enum stream_use unused = STREAM_UNUSED;
        if (!atomic_compare_exchange_strong(&stream->use, &unused, STREAM_BEING_TRIMMED))
            continue;
        stream_collect(stream);
        if (!idle_ns || stream->active_ns + idle_ns <= clock_ns())
            gave_back |= trim(stream);
        stream_leave(stream, STATUS_OK, NULL);
    }
    pthread_mutex_unlock(&connection->trim_lock);
    return gave_back;
}

bool trim_staging(kiln_connection *connection)
{
    return trim_streams(connection, drop_staging, 0);
}

bool trim_plans_if_refused(kiln_stream *stream, enum status status, struct failure *failure)
{
    if (!is_refusal_by(status, failure, "-plan-bytes"))
        return false;
    bool had_own = stream->plans.count && stream_drain(stream) && drop_plans(stream);
    return (trim_streams(stream->connection, drop_plans, 0) || had_own) && !stream->patience.spent;
}

static enum status trim(kiln_connection *connection, int64_t idle_us, struct failure *failure)
{
    if (idle_us < 0 || idle_us > INT64_MAX / 1000)
        return fail(failure, STATUS_INVALID, "the idle time is negative or too long");
    trim_streams(connection, idle_us ? drop_bulk : drop_all, (uint64_t)idle_us * 1000);
    if (!idle_us)
        return control_await_releases(connection, failure);
    control_send_releases(connection);
    return STATUS_OK;
}

kiln_status kiln_trim(kiln_connection *connection, int64_t idle_us)
{
    struct failure failure;
    enum status status = connection_check(connection, &failure);
    if (!status)
        status = trim(connection, idle_us, &failure);
    return connection_report(connection, status, &failure);
}
