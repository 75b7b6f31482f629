/* Makes a stream's socket and ring, and hands them to the worker and the client. */
#include "daemon/kilnd/requests.h"

#include "daemon/common/descriptors.h"
#include "proto/ring.h"

#include <fcntl.h>
#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    SOCKET_FD,
    RING_FD
};

static enum status make_ring(int *fd, struct failure *failure)
{
    *fd = memfd_create("kiln-ring", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    enum status status = descriptor_admit(*fd, failure);
    if (status)
        return status;
    if (ftruncate(*fd, sizeof(struct ring_file)) != 0 ||
        fcntl(*fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0)
        return fail(failure, STATUS_SYSTEM, "cannot make a stream's ring: %m");
    return STATUS_OK;
}

static enum status on_stream_added(struct connection *connection, struct frame *report,
                                   struct failure *failure)
{
    (void)report;
    (void)failure;
    Wire__Stream message = WIRE__STREAM__INIT;
    message.generation = connection->generation;
    Wire__Reply reply = WIRE__REPLY__INIT;
    reply.kind_case = WIRE__REPLY__KIND_STREAM;
    reply.stream = &message;
    return connection_reply(connection, &reply, connection->request.stream_fds, 2);
}

static enum status order_stream(struct connection *connection, int worker_end,
                                struct failure *failure)
{
    Wire__AddStream message = WIRE__ADD_STREAM__INIT;
    message.connection = connection->id;
    message.uid = connection->peer.uid;
    message.account = connection->user->index;
    message.pid = (uint32_t)connection->peer.pid;
    message.tally = activity_place(connection);
    connection->has_had_stream = true;
    Wire__Order order = WIRE__ORDER__INIT;
    order.kind_case = WIRE__ORDER__KIND_ADD_STREAM;
    order.add_stream = &message;

    const int fds[] = {worker_end, connection->request.stream_fds[RING_FD]};
    return connection_order(connection, &order, fds, 2, on_stream_added, failure);
}

/* Descriptors in flight count against the sender's limit for as long as they lie unread. */
static bool has_unread_reply(const struct connection *connection)
{
    int unread = 0;
    return ioctl(connection->channel.socket, SIOCOUTQ, &unread) == 0 && unread > 0;
}

enum status request_open_stream(struct connection *connection, struct failure *failure)
{
    /* Descriptors made for a worker that has since died cannot be reused. */
    int *fds = connection->request.stream_fds;
    descriptor_close(&fds[SOCKET_FD]);
    descriptor_close(&fds[RING_FD]);

    if (connection->server->is_stopping)
        return fail(failure, STATUS_DISCONNECTED, "the daemon is stopping");
    if (has_unread_reply(connection))
        return fail(failure, STATUS_PROTOCOL, "read every earlier reply before open_stream");
    if (connection->device->state != DEVICE_READY)
        return connection_await_worker(connection);

    enum status status = make_ring(&fds[RING_FD], failure);
    if (status)
        return status;
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return descriptor_admit(-1, failure);
    fds[SOCKET_FD] = ends[0];
    status = descriptor_admit(ends[0], failure);
    if (!status)
        status = order_stream(connection, ends[1], failure);
    close(ends[1]);
    return status;
}
