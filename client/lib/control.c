/* Requests to kilnd, one at a time. */
#include "client/lib/connection.h"

#include <errno.h>
#include <sys/socket.h>

/* A request that a dying worker took with it has had no effect, so its successor is asked. */
enum {
    CONTROL_ATTEMPTS = 3
};

enum status fail_transport(struct failure *failure, int error)
{
    switch (-error) {
    case EPIPE:
    case ECONNRESET:
        return fail(failure, STATUS_DISCONNECTED, "the daemon has closed the connection");
    case EMSGSIZE:
        return fail(failure, STATUS_LIMIT, "a message is over the limit of %d bytes",
                    LIMIT_MESSAGE_BYTES);
    case EBADMSG:
    case ETOOMANYREFS:
        return fail(failure, STATUS_PROTOCOL, "the daemon sent a malformed message");
    case ENOMEM:
        return fail_no_memory(failure);
    default:
        errno = -error;
        return fail(failure, STATUS_SYSTEM, "cannot talk to the daemon: %m");
    }
}

static enum status exchange(int socket, const struct control_call *call, struct frame *reply,
                            struct failure *failure)
{
    int error = frame_send(socket, &call->request.base, call->fd, call->fd ? 1 : 0);
    /* A daemon that has hung up may have said why. */
    if (error && error != -EPIPE && error != -ECONNRESET)
        return fail_transport(failure, error);

    error = frame_receive(socket, &wire__reply__descriptor, 0, reply);
    if (error == -ECONNRESET) /* reported once, ahead of what is still queued */
        error = frame_receive(socket, &wire__reply__descriptor, 0, reply);
    if (error == -ENOMEM) /* the unread reply would answer the next request */
        shutdown(socket, SHUT_RDWR);
    if (error)
        return fail_transport(failure, error);

    const Wire__Reply *message = control_reply(reply);
    if (message->kind_case == call->expected)
        return STATUS_OK;
    enum status status = message->kind_case == WIRE__REPLY__KIND_FAILURE
                             ? failure_from_wire(message->failure, failure)
                             : fail_transport(failure, -EBADMSG);
    frame_free(reply);
    return status;
}

enum status control_ask(kiln_connection *connection, const struct control_call *call,
                        struct frame *reply, struct failure *failure)
{
    struct frame unwanted;
    enum status status = STATUS_WORKER_LOST;

    pthread_mutex_lock(&connection->control_lock);
    for (int i = 0; i < CONTROL_ATTEMPTS && status == STATUS_WORKER_LOST; i++) {
        if (call->new_buffer_id)
            *call->new_buffer_id = ++connection->last_buffer_id;
        status = exchange(connection->socket, call, reply ? reply : &unwanted, failure);
    }
    pthread_mutex_unlock(&connection->control_lock);
    if (!status && !reply)
        frame_free(&unwanted);
    return status;
}
