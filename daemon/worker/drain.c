/* Letting the clients' calls run out before the daemon stops. kilnd bounds how long that takes. */
#include "daemon/worker/stream.h"
#include "daemon/worker/worker.h"
#include "proto/clock.h"

#include <stdlib.h>

enum {
    LOOK_MS = 5,
    /* A client that looked at its ring just before it was told has this long to write its call. */
    GRACE_NS = 100000000,
};

struct worker_drain {
    uv_timer_t timer;
    struct worker *worker;
    uint64_t serial;
    uint64_t busy_ns; /* when a stream was last seen at work */
};

static bool is_at_work(const struct stream *stream)
{
    return ring_count(&stream->ring->submitted) != stream->published || stream->feed ||
           stream_owes_reply(stream);
}

/* Tells each stream's client that this worker is leaving. True once all the streams are idle. */
static bool dismiss_streams(struct worker_drain *drain, uint64_t now_ns)
{
    bool has_streams = false;
    size_t cursor = 0;
    for (struct worker_connection *each; (each = map_next(&drain->worker->connections, &cursor));) {
        list_for_each (link, &each->streams) {
            struct stream *stream = container_of(link, struct stream, connection_link);
            atomic_store(&stream->ring->submitted.reader_leaving, 1);
            uint64_t busy_ns = is_at_work(stream) ? now_ns : stream->active_ns;
            if (drain->busy_ns < busy_ns)
                drain->busy_ns = busy_ns;
            has_streams = true;
        }
    }
    return !has_streams || now_ns >= drain->busy_ns + GRACE_NS;
}

static void on_closed(uv_handle_t *timer)
{
    free(container_of(timer, struct worker_drain, timer));
}

static void look(uv_timer_t *timer)
{
    struct worker_drain *drain = container_of(timer, struct worker_drain, timer);
    if (!drain->worker->stopping && !dismiss_streams(drain, clock_ns()))
        return;
    report_done(drain->worker, drain->serial);
    uv_close((uv_handle_t *)timer, on_closed);
}

enum status worker_drain(struct worker *worker, uint64_t serial, struct failure *failure)
{
    struct worker_drain *drain = malloc(sizeof *drain);
    if (!drain)
        return fail_no_memory(failure);
    *drain = (struct worker_drain){.worker = worker, .serial = serial, .busy_ns = clock_ns()};
    uv_timer_init(&worker->loop, &drain->timer);
    uv_timer_start(&drain->timer, look, 0, LOOK_MS);
    return STATUS_OK;
}
