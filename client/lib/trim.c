#include "client/lib/trim.h"

#include "client/lib/buffer.h"
#include "client/lib/stream.h"
#include "proto/clock.h"

/* How much the streams of one connection may keep between them. */
struct allowance {
    uint64_t staging_bytes;
    uint64_t key_bytes; /* of their plans, whose size in the worker grows with their keys' */
};

/* Enough that a small call now and then is still a warm one. */
static const struct allowance WHEN_IDLE = {.staging_bytes = 1 << 20, .key_bytes = 4096};

static bool deduct(uint64_t *allowed, uint64_t bytes)
{
    if (bytes > *allowed)
        return false;
    *allowed -= bytes;
    return true;
}

/* Returns whether it gave anything back. */
static bool trim_stream(kiln_stream *stream, struct allowance *left)
{
    /* A ring counts too, as the worker may have a plan for it that nobody waited for. */
    uint64_t key_bytes = stream->ring ? 1 + plans_key_bytes(&stream->plans) : 0;
    bool drops_staging = !deduct(&left->staging_bytes, kiln_buffer_size(stream->staging.buffer));
    if (drops_staging)
        staging_drop(&stream->staging);
    return (!deduct(&left->key_bytes, key_bytes) && stream_drop_plans(stream)) || drops_staging;
}

static bool trim_streams(kiln_connection *connection, struct allowance left, uint64_t idle_ns)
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
            gave_back |= trim_stream(stream, &left);
        stream_leave(stream, STATUS_OK, NULL);
    }
    pthread_mutex_unlock(&connection->trim_lock);
    return gave_back;
}

bool trim_staging(kiln_connection *connection)
{
    return trim_streams(connection, (struct allowance){.key_bytes = UINT64_MAX}, 0);
}

bool trim_plans_if_refused(kiln_stream *stream, enum status status, struct failure *failure)
{
    if (!is_refusal_by(status, failure, "-plan-bytes"))
        return false;
    bool had_own = stream->plans.count && stream_drain(stream) && stream_drop_plans(stream);
    bool had_others =
        trim_streams(stream->connection, (struct allowance){.staging_bytes = UINT64_MAX}, 0);
    return (had_own || had_others) && !stream->patience.spent;
}

static enum status trim(kiln_connection *connection, int64_t idle_us, struct failure *failure)
{
    if (idle_us < 0 || idle_us > INT64_MAX / 1000)
        return fail(failure, STATUS_INVALID, "the idle time is negative or too long");
    trim_streams(connection, idle_us ? WHEN_IDLE : (struct allowance){0}, (uint64_t)idle_us * 1000);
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
