/* The worker's end of its socket to kilnd. */
#include "daemon/common/descriptors.h"
#include "daemon/common/log.h"
#include "daemon/worker/buffers.h"
#include "daemon/worker/stream.h"
#include "daemon/worker/worker.h"
#include "proto/convert.h"

#include <errno.h>
#include <string.h>

static void stop(struct worker *worker)
{
    worker->stopping = true;
    channel_close(&worker->orders);
}

/* kilnd would wait for ever for a lost report, so the worker makes way for another. */
static void send_report(struct worker *worker, const Wire__Report *report)
{
    int error = channel_send(&worker->orders, &report->base, NULL, 0);
    if (error && error != -EPIPE) {
        log_error("cannot report to kilnd: %s", strerror(-error));
        stop(worker);
    }
}

void report_ready(struct worker *worker)
{
    Wire__Device device = DEVICE_TO_WIRE(&worker->traits.device);
    Wire__Report report = WIRE__REPORT__INIT;
    report.kind_case = WIRE__REPORT__KIND_READY;
    report.ready = &device;
    send_report(worker, &report);
}

void report_done(struct worker *worker, uint64_t serial)
{
    Wire__Empty empty = WIRE__EMPTY__INIT;
    Wire__Report report = WIRE__REPORT__INIT;
    report.serial = serial;
    report.kind_case = WIRE__REPORT__KIND_DONE;
    report.done = &empty;
    send_report(worker, &report);
}

enum status report_granted(struct worker *worker, uint64_t serial, int fd, struct failure *failure)
{
    Wire__Empty empty = WIRE__EMPTY__INIT;
    Wire__Report report = WIRE__REPORT__INIT;
    report.serial = serial;
    report.kind_case = WIRE__REPORT__KIND_GRANTED;
    report.granted = &empty;
    int error = channel_send(&worker->orders, &report.base, &fd, fd >= 0);
    if (error)
        return fail(failure, STATUS_SYSTEM, "cannot hand the buffer over: %s", strerror(-error));
    return STATUS_OK;
}

static Wire__Report failure_report(uint64_t serial, Wire__Failure *message)
{
    Wire__Report report = WIRE__REPORT__INIT;
    report.serial = serial;
    report.kind_case = WIRE__REPORT__KIND_FAILURE;
    report.failure = message;
    return report;
}

void report_refusal(struct worker *worker, uint64_t serial, const struct failure *failure)
{
    Wire__Failure message = failure_to_wire(failure);
    Wire__Report report = failure_report(serial, &message);
    send_report(worker, &report);
}

void report_last_words(int socket, const struct failure *failure)
{
    Wire__Failure message = failure_to_wire(failure);
    Wire__Report report = failure_report(0, &message);
    if (frame_send(socket, &report.base, NULL, 0))
        log_error("%s", failure->message);
}

static enum status grant(struct worker *worker, const Wire__Order *order, struct frame *frame,
                         struct failure *failure)
{
    if (frame->fd_count != (order->grant->allocate ? 0 : 1))
        return fail(failure, STATUS_PROTOCOL, "a grant came with %u descriptors", frame->fd_count);
    if (frame->fd_count && descriptor_admit(frame->fds[0], failure))
        return failure->status;
    struct worker_connection *connection = connection_get(worker, order->grant->connection);
    if (!connection)
        return fail_no_memory(failure);
    buffers_grant(connection, order->serial, order->grant,
                  frame->fd_count ? frame_take_fd(frame, 0) : -1);
    return STATUS_OK;
}

static enum status add_stream(struct worker *worker, const Wire__Order *order, struct frame *frame,
                              struct failure *failure)
{
    const Wire__AddStream *add = order->add_stream;
    if (frame->fd_count != 2)
        return fail(failure, STATUS_PROTOCOL, "a stream came with %u descriptors", frame->fd_count);
    /* Keeps descriptors in reserve. With none free, the next order could not be received, and so
       could not even be refused. */
    if (descriptor_admit(frame->fds[0], failure))
        return failure->status;
    struct tenant *tenant = tenants_get(&worker->tenants, add->uid, add->account);
    struct worker_connection *connection = tenant ? connection_get(worker, add->connection) : NULL;
    if (!connection)
        return fail_no_memory(failure);
    if (add->tally && add->tally < TALLY_TABLE_SIZE)
        connection->tally = &worker->board->tallies[add->tally];
    enum status status =
        stream_open(connection, tenant, add->pid, frame->fds[0], frame->fds[1], failure);
    if (status)
        return status;
    frame_take_fd(frame, 0);
    report_done(worker, order->serial);
    return STATUS_OK;
}

/* Revokes a buffer or drops a connection. An unknown connection is no error: only an earlier worker
   may have known it. */
static void take_back(struct worker *worker, const Wire__Order *order)
{
    bool drop = order->kind_case == WIRE__ORDER__KIND_DROP_CONNECTION;
    const Wire__Revoke *revoke = drop ? order->drop_connection : order->revoke;
    struct worker_connection *connection = map_get(&worker->connections, revoke->connection);
    if (!connection)
        report_done(worker, order->serial);
    else if (drop)
        connection_drop(connection, order->serial);
    else
        buffers_revoke(connection, order->serial, revoke->buffer);
}

static enum status name_buffer(struct worker *worker, const Wire__Order *order,
                               struct failure *failure)
{
    struct worker_connection *connection =
        map_get(&worker->connections, order->name_buffer->connection);
    if (connection && buffers_name(connection, order->name_buffer->buffer, failure))
        return failure->status;
    report_done(worker, order->serial);
    return STATUS_OK;
}

static enum status obey(struct worker *worker, const Wire__Order *order, struct frame *frame,
                        struct failure *failure)
{
    switch (order->kind_case) {
    case WIRE__ORDER__KIND_GRANT:
        return grant(worker, order, frame, failure);
    case WIRE__ORDER__KIND_ADD_STREAM:
        return add_stream(worker, order, frame, failure);
    case WIRE__ORDER__KIND_NAME_BUFFER:
        return name_buffer(worker, order, failure);
    case WIRE__ORDER__KIND_DRAIN:
        return worker_drain(worker, order->serial, failure);
    case WIRE__ORDER__KIND_REVOKE:
    case WIRE__ORDER__KIND_DROP_CONNECTION:
        take_back(worker, order);
        return STATUS_OK;
    default:
        return fail(failure, STATUS_PROTOCOL, "the worker does not know this order");
    }
}

static void on_order(struct channel *channel, struct frame *frame)
{
    struct worker *worker = container_of(channel, struct worker, orders);
    const Wire__Order *order = (const Wire__Order *)frame->message;
    struct failure failure;
    if (obey(worker, order, frame, &failure))
        report_refusal(worker, order->serial, &failure);
}

/* An order that cannot be read has no serial to answer, so the worker stops. */
static void on_bad_order(struct channel *channel, const struct failure *failure)
{
    report_last_words(channel->socket, failure);
    stop(container_of(channel, struct worker, orders));
}

static void on_hangup(struct channel *channel)
{
    stop(container_of(channel, struct worker, orders));
}

int worker_open_orders(struct worker *worker, int socket)
{
    static const struct channel_class class = {
        .incoming = &wire__order__descriptor,
        .on_frame = on_order,
        .on_bad_frame = on_bad_order,
        .on_hangup = on_hangup,
    };
    return channel_open(&worker->orders, &worker->loop, socket, &class);
}
