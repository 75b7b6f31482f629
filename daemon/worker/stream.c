#include "daemon/worker/stream.h"

#include "daemon/common/log.h"
#include "daemon/worker/feeds.h"
#include "daemon/worker/listing.h"
#include "daemon/worker/promotions.h"
#include "daemon/worker/worker.h"
#include "proto/clock.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

static void watch(struct stream *stream, uint64_t now_ns)
{
    stream->worker->served_ns = stream->active_ns = now_ns;
    if (list_is_empty(&stream->polled_link)) {
        ring_decline_bell(&stream->ring->submitted);
        list_append(&stream->worker->polled, &stream->polled_link);
    }
}

void stream_park(struct stream *stream)
{
    if (ring_ask_for_bell(&stream->ring->submitted, stream->admitted))
        list_remove(&stream->polled_link);
    else
        ring_decline_bell(&stream->ring->submitted);
}

static void cut_off(struct stream *stream, const char *reason)
{
    log_warning("closing a stream of process %u (user %u): %s", stream->pid, stream->uid, reason);
    stream_close(stream);
}

void stream_prefetch(const struct stream *stream)
{
    uint64_t waiting = ring_count(&stream->ring->submitted) - stream->admitted;
    /* The next slot even if it is empty, so that a call comes together with its count. */
    for (uint64_t i = 0; i == 0 || (i < waiting && i < RING_SLOTS); i++) {
        const struct ring_call *call = &stream->ring->calls[(stream->admitted + i) % RING_SLOTS];
        __builtin_prefetch(call);
        __builtin_prefetch(&call->arguments[2]);
    }
}

bool stream_admit(struct stream *stream, uint64_t now_ns)
{
    uint64_t submitted = ring_count(&stream->ring->submitted);
    if (submitted == stream->admitted)
        return false;
    if (submitted < stream->admitted || submitted - stream->published > RING_SLOTS) {
        cut_off(stream, "its ring holds an impossible count");
        return false;
    }
    stream->active_ns = now_ns;
    for (; stream->admitted < submitted; stream->admitted++) {
        if (!call_admit(stream, stream->admitted)) {
            cut_off(stream, "out of memory");
            break;
        }
    }
    return true;
}

bool stream_read_requests(struct stream *stream)
{
    uint64_t messages = ring_messages(&stream->ring->submitted);
    uint64_t active_ns = stream->active_ns;
    if (messages == stream->messages)
        return false;
    stream->messages = messages;
    channel_read(&stream->channel);
    return stream->active_ns != active_ns;
}

void stream_cancel(struct stream *stream, uint64_t number)
{
    uint64_t at = stream->published;
    list_for_each (link, &stream->queue.calls) {
        if (at++ != number)
            continue;
        struct call_record *record = container_of(link, struct call_record, call.link);
        call_stop_waiting(record);
        scheduler_cancel_call(stream->worker->scheduler, &record->call);
        return;
    }
}

static void free_if_unused(struct stream *stream)
{
    if (!stream->channel_closed || stream->published != stream->admitted)
        return;
    scheduler_close_queue(&stream->queue);
    munmap(stream->ring, sizeof(struct ring_file));
    connection_release(stream->connection);
    free(stream);
}

/* A failed send is not retried: if the socket is full, its reader has been woken already. */
static void ring_doorbell(struct stream *stream)
{
    Wire__StreamReply bell = WIRE__STREAM_REPLY__INIT;
    bell.bell = 1;
    frame_send(stream->channel.socket, &bell.base, NULL, 0);
}

bool stream_publish(struct stream *stream, uint64_t now_ns)
{
    for (struct call *call; (call = scheduler_take_finished(&stream->queue));)
        call_finish(container_of(call, struct call_record, call),
                    &stream->ring->results[stream->published++ % RING_SLOTS], now_ns);
    if (stream->closing) {
        free_if_unused(stream);
        return false;
    }
    /* Poll the ring before the client sees its results, so that its next call needs no doorbell. */
    watch(stream, now_ns);
    ring_announce(&stream->ring->finished, stream->published);
    return true;
}

void stream_wake_client(struct stream *stream)
{
    if (ring_needs_bell(&stream->ring->finished))
        ring_doorbell(stream);
}

enum status stream_find_plan(const struct stream *stream, uint32_t slot, struct prepared **prepared,
                             struct failure *failure)
{
    if (slot >= LIMIT_STREAM_PLANS || !stream->plans[slot])
        return fail(failure, STATUS_NOT_FOUND, "plan %u is not prepared on this stream", slot);
    *prepared = stream->plans[slot];
    return STATUS_OK;
}

void stream_end_feed(struct stream *stream)
{
    if (stream->feed)
        feed_release(stream->feed);
    stream->feed = NULL;
}

void stream_close(struct stream *stream)
{
    if (stream->closing)
        return;
    stream->closing = true;
    list_remove(&stream->polled_link);
    list_remove(&stream->timed_link);
    list_remove(&stream->connection_link);
    tenant_refund(stream->tenant, QUOTA_STREAMS, 1);
    channel_close(&stream->channel);
    frame_free(&stream->postponed);
    plan_waiter_cancel(&stream->preparing);
    listing_abandon(stream);
    promotions_drop(stream);

    list_for_each (link, &stream->queue.calls)
        call_stop_waiting(container_of(link, struct call_record, call.link));
    scheduler_cancel_queue(stream->worker->scheduler, &stream->queue);
    stream_end_feed(stream);
    for (uint32_t i = 0; i < LIMIT_STREAM_PLANS; i++) {
        prepared_release(stream->plans[i]);
        stream->plans[i] = NULL;
    }
}

/* Any message counts as a doorbell, as a call is likely to follow it. */
static void on_frame(struct channel *channel, struct frame *frame)
{
    struct stream *stream = container_of(channel, struct stream, channel);
    watch(stream, clock_ns());
    stream_serve_request(stream, frame);
}

static void on_bad_frame(struct channel *channel, const struct failure *failure)
{
    struct stream *stream = container_of(channel, struct stream, channel);
    /* While a reply is owed, the client would mistake an error for that reply. */
    if (stream_owes_reply(stream))
        cut_off(stream, failure->message);
    else
        stream_reply_failure(stream, failure);
}

static void on_hangup(struct channel *channel)
{
    stream_close(container_of(channel, struct stream, channel));
}

static void on_closed(struct channel *channel)
{
    struct stream *stream = container_of(channel, struct stream, channel);
    stream->channel_closed = true;
    free_if_unused(stream);
}

static const struct channel_class STREAM_CHANNEL = {
    .incoming = &wire__stream_request__descriptor,
    .back_pressure = true,
    .on_frame = on_frame,
    .on_bad_frame = on_bad_frame,
    .on_hangup = on_hangup,
    .on_closed = on_closed,
};

enum status stream_open(struct worker_connection *connection, struct tenant *tenant, uint32_t pid,
                        int socket, int ring_fd, struct failure *failure)
{
    struct worker *worker = connection->worker;
    /* Counted here, as kilnd does not see a stream close. */
    uint32_t open_count = 0;
    list_for_each (link, &connection->streams)
        open_count++;
    if (open_count >= LIMIT_CONNECTION_STREAMS)
        return fail(failure, STATUS_LIMIT, "a connection may have at most %d streams open",
                    LIMIT_CONNECTION_STREAMS);
    if (tenant_check(tenant, QUOTA_STREAMS, 1, failure))
        return failure->status;

    struct stream *stream = calloc(1, sizeof *stream);
    if (!stream)
        return fail_no_memory(failure);

    int error = -ENOMEM;
    if (!scheduler_open_queue(worker->scheduler, &stream->queue, tenant->uid))
        goto free_stream;
    stream->ring =
        mmap(NULL, sizeof(struct ring_file), PROT_READ | PROT_WRITE, MAP_SHARED, ring_fd, 0);
    if (stream->ring == MAP_FAILED) {
        error = -errno;
        goto close_queue;
    }
    error = channel_open(&stream->channel, &worker->loop, socket, &STREAM_CHANNEL);
    if (error)
        goto unmap_ring;

    stream->worker = worker;
    stream->connection = connection;
    stream->tenant = stream->queue.tenant = tenant;
    stream->uid = tenant->uid;
    stream->pid = pid;
    stream->queue.tally = connection->tally;
    tenant_add(tenant, QUOTA_STREAMS, 1);
    list_init(&stream->polled_link);
    list_init(&stream->timed_link);
    list_init(&stream->promotions);
    list_append(&connection->streams, &stream->connection_link);
    connection->holds++;
    ring_ask_for_bell(&stream->ring->submitted, 0);
    return STATUS_OK;

unmap_ring:
    munmap(stream->ring, sizeof(struct ring_file));
close_queue:
    scheduler_close_queue(&stream->queue);
free_stream:
    free(stream);
    return fail(failure, error == -ENOMEM ? STATUS_NO_MEMORY : STATUS_SYSTEM,
                "cannot open a stream: %s", strerror(-error));
}
