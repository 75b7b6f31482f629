#include "daemon/worker/deadlines.h"

#include "daemon/worker/stream.h"
#include "daemon/worker/worker.h"
#include "proto/clock.h"

enum {
    SWEEP_MS = 2
};

/* Expires only the calls at the front of the stream. Results come in order, so ending a later one
   early would gain nothing. */
static void sweep_stream(struct stream *stream, uint64_t now_ns)
{
    for (struct call *call; (call = stream->queue.next) && call_is_overdue(call, now_ns);) {
        call_stop_waiting(container_of(call, struct call_record, call));
        scheduler_expire_call(stream->worker->scheduler, call);
    }
    if (!stream->queue.next)
        list_remove(&stream->timed_link);
}

static void on_sweep(uv_timer_t *timer)
{
    struct worker *worker = container_of(timer, struct worker, sweep);
    uint64_t now_ns = clock_ns();
    list_for_each (link, &worker->timed)
        sweep_stream(container_of(link, struct stream, timed_link), now_ns);
    if (list_is_empty(&worker->timed))
        uv_timer_stop(timer);
    /* Return to the worker's loop, or libuv would sleep while there are results to publish. */
    uv_stop(timer->loop);
}

void deadlines_watch(struct stream *stream)
{
    struct worker *worker = stream->worker;
    if (!list_is_empty(&stream->timed_link))
        return;
    list_append(&worker->timed, &stream->timed_link);
    if (!uv_is_active((uv_handle_t *)&worker->sweep))
        uv_timer_start(&worker->sweep, on_sweep, SWEEP_MS, SWEEP_MS);
}
