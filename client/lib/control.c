/* Requests to kilnd, one at a time. */
#include "client/lib/buffer.h"

#include <errno.h>
#include <stdio.h>
#include <sys/socket.h>

/* A request that a dying worker or daemon did not answer had no effect, so it can be repeated. */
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
    /* Read even after a hang-up, since the daemon may have sent its reason first. */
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

enum status control_greet(int socket, const char *device, struct frame *welcome,
                          struct failure *failure)
{
    char process[LIMIT_PROCESS_BYTES + 1];
    (void)snprintf(process, sizeof process, "%s", program_invocation_short_name);
    Wire__Hello hello = WIRE__HELLO__INIT;
    hello.version = PROTOCOL_VERSION;
    hello.device = (char *)device;
    hello.process = process;
    struct control_call call = CONTROL_CALL(HELLO, hello, &hello, WELCOME);
    enum status status = exchange(socket, &call, welcome, failure);
    if (status)
        return status;

    uint32_t version = control_reply(welcome)->welcome->version;
    if (version == PROTOCOL_VERSION)
        return STATUS_OK;
    frame_free(welcome);
    return fail(failure, STATUS_PROTOCOL, "the daemon speaks protocol %u, this library %d", version,
                PROTOCOL_VERSION);
}

enum status control_ask_locked(kiln_connection *connection, const struct control_call *call,
                               struct frame *reply, struct failure *failure)
{
    if (call->new_buffer_id)
        *call->new_buffer_id = ++connection->last_buffer_id;
    enum status status = exchange(connection->socket, call, reply, failure);
    if (status)
        return status;

    const Wire__Reply *message = control_reply(reply);
    uint64_t epoch = (uint64_t)connection->epoch << EPOCH_SHIFT;
    if (call->expected == WIRE__REPLY__KIND_BUFFER)
        message->buffer->generation += epoch;
    else if (call->expected == WIRE__REPLY__KIND_STREAM)
        message->stream->generation += epoch;
    return STATUS_OK;
}

/* A release or a stop must not go to the next daemon: the old one's exit has done both. */
static bool suits_successor(const struct control_call *call)
{
    return call->request.kind_case != WIRE__REQUEST__KIND_RELEASE_BUFFER &&
           call->request.kind_case != WIRE__REQUEST__KIND_STOP;
}

static enum status ask_about_subject(kiln_connection *connection, const struct control_call *call,
                                     struct frame *reply, struct failure *failure)
{
    kiln_buffer *buffer = call->subject;
    enum status status = STATUS_OK;
    if (buffer->generation >> EPOCH_SHIFT != connection->epoch)
        status =
            suits_successor(call) ? buffer_renew(buffer, failure) : fail_transport(failure, -EPIPE);
    if (status)
        return status;

    *call->subject_id = buffer->id;
    status = control_ask_locked(connection, call, reply, failure);
    if (!status && call->expected == WIRE__REPLY__KIND_BUFFER)
        buffer_note_grant(buffer, buffer->id, control_reply(reply)->buffer);
    return status;
}

enum status control_ask(kiln_connection *connection, const struct control_call *call,
                        struct frame *reply, struct failure *failure)
{
    struct frame unwanted;
    struct frame *frame = reply ? reply : &unwanted;
    enum status status;

    pthread_mutex_lock(&connection->control_lock);
    for (int attempt = 1;; attempt++) {
        status = call->subject ? ask_about_subject(connection, call, frame, failure)
                               : control_ask_locked(connection, call, frame, failure);
        bool may_follow = status == STATUS_DISCONNECTED && suits_successor(call);
        if (attempt == CONTROL_ATTEMPTS || (status != STATUS_WORKER_LOST && !may_follow))
            break;
        if (may_follow && (status = connection_renew(connection, failure)))
            break;
    }
    pthread_mutex_unlock(&connection->control_lock);
    if (!status && !reply)
        frame_free(&unwanted);
    return status;
}
