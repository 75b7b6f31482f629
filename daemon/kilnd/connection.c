#include "daemon/kilnd/connection.h"

#include "daemon/common/descriptors.h"
#include "daemon/common/log.h"
#include "daemon/kilnd/requests.h"
#include "proto/clock.h"
#include "proto/convert.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Give up on a request after this many workers die during it, since it may be the cause. */
enum {
    MOST_WORKERS_LOST = 3
};

/*
 * A refused connection is normally told at its first request. Once a user has this many waiting
 * or excused, further ones are told and closed at once.
 */
enum {
    MOST_REFUSALS_WAITING = 16
};

void buffer_free(struct buffer *buffer)
{
    if (!buffer)
        return;
    charge_refund(&buffer->charge);
    memory_release(buffer->memory);
    free(buffer);
}

static void clear_request(struct request *request)
{
    frame_free(&request->frame);
    buffer_free(request->new_buffer);
    free(request->opened);
    descriptor_close(&request->stream_fds[0]);
    descriptor_close(&request->stream_fds[1]);
    request->message = NULL;
    request->new_buffer = NULL;
    request->opened = NULL;
    request->workers_lost = 0;
}

static void let_go(struct connection *connection)
{
    if (--connection->holds)
        return;
    activity_end(connection);
    clear_request(&connection->request);
    size_t cursor = 0;
    for (struct buffer *buffer; (buffer = map_next(&connection->buffers, &cursor));)
        buffer_free(buffer);
    map_free(&connection->buffers);
    charge_refund(&connection->charge);
    charge_refund(&connection->socket_charge);
    peer_free(&connection->peer);
    free(connection);
}

static void on_dropped(struct order *order, struct frame *report)
{
    (void)report;
    let_go(container_of(order, struct connection, drop));
}

static void drop_from_worker(struct connection *connection)
{
    struct device *device = connection->device;
    if (connection->is_dropped || !device || device->state != DEVICE_READY ||
        device->generation != connection->generation)
        return;

    Wire__Revoke revoke = WIRE__REVOKE__INIT;
    revoke.connection = connection->id;
    Wire__Order order = WIRE__ORDER__INIT;
    order.kind_case = WIRE__ORDER__KIND_DROP_CONNECTION;
    order.drop_connection = &revoke;

    struct failure failure;
    connection->is_dropped = true;
    connection->drop.on_report = on_dropped;
    if (worker_order(device->worker, &connection->drop, &order, NULL, 0, &failure))
        log_warning("%s: %s", device->name, failure.message);
    else
        connection->holds++;
}

static void on_peer_watch_closed(uv_handle_t *handle)
{
    let_go(container_of(handle, struct connection, peer_watch));
}

void connection_close(struct connection *connection)
{
    struct request *request = &connection->request;
    if (connection->is_closed)
        return;
    connection->is_closed = true;

    if (connection->user && connection->refusal.status)
        connection->user->refused_connections--;
    activity_gather(connection);
    list_remove(&connection->link);
    list_remove(&request->waiter.link);
    channel_close(&connection->channel);
    if (connection->peer.pidfd >= 0)
        uv_close((uv_handle_t *)&connection->peer_watch, on_peer_watch_closed);
    /*
     * Put off the drop while an order is unanswered, so that it cannot overtake a grant. A revoke
     * is the exception: it may be waiting for the streams that the drop ends.
     */
    if (!request->has_order || request->message->kind_case == WIRE__REQUEST__KIND_RELEASE_BUFFER)
        drop_from_worker(connection);
    server_review_idleness(connection->server);
}

enum status connection_reply(struct connection *connection, const Wire__Reply *reply,
                             const int *fds, uint32_t fd_count)
{
    int error = channel_send(&connection->channel, &reply->base, fds, fd_count);
    clear_request(&connection->request);
    if (error || (connection->refusal.status && !connection->is_greeted))
        connection_close(connection);
    else
        channel_resume(&connection->channel);
    return STATUS_OK;
}

enum status connection_reply_done(struct connection *connection)
{
    Wire__Empty done = WIRE__EMPTY__INIT;
    Wire__Reply reply = WIRE__REPLY__INIT;
    reply.kind_case = WIRE__REPLY__KIND_DONE;
    reply.done = &done;
    return connection_reply(connection, &reply, NULL, 0);
}

static void reply_failure(struct connection *connection, const struct failure *failure)
{
    Wire__Failure message = failure_to_wire(failure);
    Wire__Reply reply = WIRE__REPLY__INIT;
    reply.kind_case = WIRE__REPLY__KIND_FAILURE;
    reply.failure = &message;
    connection_reply(connection, &reply, NULL, 0);
}

enum status connection_continue(struct connection *connection, request_step *step,
                                struct failure *failure)
{
    connection->request.step = step;
    return step(connection, failure);
}

static void run_step(struct connection *connection, request_step *step)
{
    struct failure failure;
    if (connection_continue(connection, step, &failure))
        reply_failure(connection, &failure);
}

static void on_woken(struct waiter *waiter, const struct failure *failure)
{
    struct connection *connection = container_of(waiter, struct connection, request.waiter);
    request_step *next = failure ? connection->request.fallback : connection->request.step;
    connection->request.fallback = NULL;
    if (next)
        run_step(connection, next);
    else
        reply_failure(connection, failure);
}

enum status connection_await_worker(struct connection *connection)
{
    device_wait(connection->device, &connection->request.waiter);
    return STATUS_OK;
}

static enum status take_report(struct connection *connection, struct frame *frame,
                               struct failure *failure)
{
    struct request *request = &connection->request;
    if (!frame && ++request->workers_lost == MOST_WORKERS_LOST)
        return fail(failure, STATUS_WORKER_LOST, "%d workers of %s in turn died over this request",
                    MOST_WORKERS_LOST, connection->device->name);
    if (!frame)
        return request->step(connection, failure);

    const Wire__Report *report = (const Wire__Report *)frame->message;
    if (report->kind_case == WIRE__REPORT__KIND_FAILURE)
        return failure_from_wire(report->failure, failure);
    return request->on_success(connection, frame, failure);
}

static void on_report(struct order *order, struct frame *frame)
{
    struct connection *connection = container_of(order, struct connection, request.order);
    struct failure failure;

    connection->request.has_order = false;
    if (connection->is_closed)
        drop_from_worker(connection);
    else if (take_report(connection, frame, &failure))
        reply_failure(connection, &failure);
    let_go(connection);
}

enum status connection_order(struct connection *connection, Wire__Order *order, const int *fds,
                             uint32_t fd_count, report_step *on_success, struct failure *failure)
{
    struct request *request = &connection->request;
    enum status status =
        worker_order(connection->device->worker, &request->order, order, fds, fd_count, failure);
    if (status)
        return status;
    request->on_success = on_success;
    request->has_order = true;
    connection->generation = connection->device->generation;
    connection->holds++;
    return STATUS_OK;
}

/* A full daemon still lets those who run it look at it and stop it, which needs no device. */
static bool is_excused(const struct connection *connection, const Wire__Request *message)
{
    if (connection->refusal.status != STATUS_LIMIT || !connection->user ||
        !peer_is_administrator(&connection->peer))
        return false;
    return connection->is_greeted || (message->kind_case == WIRE__REQUEST__KIND_HELLO &&
                                      strcmp(message->hello->device, "none") == 0);
}

static void on_frame(struct channel *channel, struct frame *frame)
{
    struct connection *connection = container_of(channel, struct connection, channel);
    struct request *request = &connection->request;
    const Wire__Request *message = (const Wire__Request *)frame->message;
    if (connection->refusal.status && !is_excused(connection, message)) {
        reply_failure(connection, &connection->refusal);
        return;
    }

    request->frame = *frame;
    request->message = message;
    request->began_ns = clock_ns();
    request->fallback = NULL;
    *frame = (struct frame){0};
    run_step(connection, request_begin);
    if (request->message)
        channel_pause(channel);
}

static void on_bad_frame(struct channel *channel, const struct failure *failure)
{
    reply_failure(container_of(channel, struct connection, channel), failure);
}

static void on_hangup(struct channel *channel)
{
    connection_close(container_of(channel, struct connection, channel));
}

static void on_channel_closed(struct channel *channel)
{
    let_go(container_of(channel, struct connection, channel));
}

static const struct channel_class client_channel = {
    .incoming = &wire__request__descriptor,
    .back_pressure = true,
    .on_frame = on_frame,
    .on_bad_frame = on_bad_frame,
    .on_hangup = on_hangup,
    .on_closed = on_channel_closed,
};

static void on_peer_gone(uv_poll_t *poll, int status, int events)
{
    (void)status;
    (void)events;
    connection_close(container_of(poll, struct connection, peer_watch));
}

/* A socket that a forked child inherited never hangs up, so the process itself is watched. */
static enum status watch_peer(struct connection *connection, struct failure *failure)
{
    struct peer *peer = &connection->peer;
    enum status status = peer_open_pidfd(peer, failure);
    if (peer->pidfd < 0)
        return status;

    int error = uv_poll_init(connection->server->loop, &connection->peer_watch, peer->pidfd);
    if (error) {
        descriptor_close(&peer->pidfd);
        return fail(failure, STATUS_SYSTEM, "cannot watch the client: %s", uv_strerror(error));
    }
    uv_poll_start(&connection->peer_watch, UV_READABLE, on_peer_gone);
    connection->holds++;
    return STATUS_OK;
}

static enum status admit(struct connection *connection, int socket, struct failure *failure)
{
    if (peer_identify(&connection->peer, socket, failure) ||
        accounts_get(&connection->server->accounts, connection->peer.uid, &connection->user,
                     failure))
        return failure->status;

    enum status status = descriptor_admit(socket, failure);
    if (!status)
        status = watch_peer(connection, failure);
    if (!status)
        status = charge_take(&connection->socket_charge, connection->user, NULL, RESOURCE_SOCKETS,
                             1, failure);
    connection->user->refused_connections += status != STATUS_OK;
    return status;
}

void connection_open(struct server *server, int socket)
{
    struct connection *connection = malloc(sizeof *connection);
    if (!connection) {
        close(socket);
        return;
    }
    *connection = (struct connection){
        .server = server,
        .id = ++server->last_connection_id,
        .peer.pidfd = -1,
        .request = {.waiter.wake = on_woken, .order.on_report = on_report, .stream_fds = {-1, -1}},
        .holds = 1,
    };
    list_init(&connection->request.waiter.link);
    if (channel_open(&connection->channel, server->loop, socket, &client_channel) != 0) {
        close(socket);
        free(connection);
        return;
    }

    list_append(&server->connections, &connection->link);
    server_review_idleness(server);
    if (admit(connection, socket, &connection->refusal) == STATUS_FORKED)
        connection_close(connection);
    else if (connection->refusal.status && connection->user &&
             connection->user->refused_connections > MOST_REFUSALS_WAITING)
        reply_failure(connection, &connection->refusal);
}
