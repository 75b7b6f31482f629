/* Requests to kilnd, one at a time. */
#include "client/lib/buffer.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>
#include <time.h>

enum {
    /* A request that a dying worker or daemon did not answer had no effect, so it is repeated. */
    CONTROL_ATTEMPTS = 3,
    RELEASE_MS = 1000 /* a release cannot fail, so it waits no longer than this */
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

static enum status exchange(struct patience *patience, int socket, const struct control_call *call,
                            struct frame *reply, struct failure *failure)
{
    *reply = (struct frame){0};
    int error = frame_send(socket, &call->request.base, call->fd, call->fd ? 1 : 0);
    /* Read even after a hang-up, since the daemon may have sent its reason first. */
    if (error && error != -EPIPE && error != -ECONNRESET)
        return fail_transport(failure, error);
    if (!patience_poll(patience, socket, POLLIN))
        return fail_interrupted(failure);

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

enum status control_greet(struct patience *patience, int socket, const char *device,
                          struct frame *welcome, struct failure *failure)
{
    char process[LIMIT_PROCESS_BYTES + 1];
    (void)snprintf(process, sizeof process, "%s", program_invocation_short_name);
    Wire__Hello hello = WIRE__HELLO__INIT;
    hello.version = PROTOCOL_VERSION;
    hello.device = (char *)device;
    hello.process = process;
    struct control_call call = CONTROL_CALL(HELLO, hello, &hello, WELCOME);
    enum status status = exchange(patience, socket, &call, welcome, failure);
    if (status)
        return status;

    const Wire__Welcome *greeting = control_reply(welcome)->welcome;
    patience->connection->daemon_is_older = strverscmp(greeting->release, kiln_version()) < 0;
    uint32_t version = greeting->version;
    if (version == PROTOCOL_VERSION)
        return STATUS_OK;
    frame_free(welcome);
    return fail(failure, STATUS_PROTOCOL,
                "the daemon speaks protocol %u, this library %d: use one release for both", version,
                PROTOCOL_VERSION);
}

enum status control_ask_locked(struct patience *patience, const struct control_call *call,
                               struct frame *reply, struct failure *failure)
{
    kiln_connection *connection = patience->connection;
    if (call->new_buffer_id)
        *call->new_buffer_id = ++connection->last_buffer_id;
    enum status status = exchange(patience, connection->socket, call, reply, failure);
    if (patience->spent) {
        connection->reply_is_owed = true;
        connection->unwanted_buffer = call->new_buffer_id ? *call->new_buffer_id : 0;
    }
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

static enum status send_release(struct patience *patience, uint64_t buffer_id,
                                struct failure *failure)
{
    Wire__BufferId id = WIRE__BUFFER_ID__INIT;
    id.id = buffer_id;
    struct control_call call = CONTROL_CALL(RELEASE_BUFFER, release_buffer, &id, DONE);
    struct frame reply;
    enum status status = STATUS_WORKER_LOST;
    for (int i = 0; i < CONTROL_ATTEMPTS && status == STATUS_WORKER_LOST; i++)
        status = control_ask_locked(patience, &call, &reply, failure);
    if (!status)
        frame_free(&reply);
    /* After any other failure, the daemon does not have the buffer. */
    return patience->spent ? status : STATUS_OK;
}

/* Reads the reply that nobody waits for, and releases the buffer that it grants. */
static enum status discard_owed_reply(struct patience *patience, struct failure *failure)
{
    kiln_connection *connection = patience->connection;
    struct frame reply;
    if (!patience_poll(patience, connection->socket, POLLIN))
        return fail_interrupted(failure);
    if (frame_receive(connection->socket, &wire__reply__descriptor, 0, &reply) == -ENOMEM)
        return fail_no_memory(failure);
    frame_free(&reply);
    connection->reply_is_owed = false;
    uint64_t id = connection->unwanted_buffer;
    return id ? send_release(patience, id, failure) : STATUS_OK;
}

static kiln_buffer *take_released(kiln_connection *connection)
{
    pthread_mutex_lock(&connection->list_lock);
    kiln_buffer *buffer = LIST_FIRST(&connection->released);
    if (buffer)
        LIST_REMOVE(buffer, link);
    pthread_mutex_unlock(&connection->list_lock);
    return buffer;
}

/* Does what earlier callers left undone. Hold the control lock. */
static enum status catch_up(struct patience *patience, struct failure *failure)
{
    kiln_connection *connection = patience->connection;
    enum status status =
        connection->reply_is_owed ? discard_owed_reply(patience, failure) : STATUS_OK;
    for (kiln_buffer *buffer; !status && (buffer = take_released(connection));) {
        /* The exit of an earlier daemon has released its buffers. */
        if (buffer->id && buffer->generation >> EPOCH_SHIFT == connection->epoch)
            status = send_release(patience, buffer->id, failure);
        buffer_destroy(buffer);
    }
    return status;
}

static bool is_behind(kiln_connection *connection)
{
    if (connection->reply_is_owed)
        return poll(&(struct pollfd){.fd = connection->socket, .events = POLLIN}, 1, 0) > 0;
    pthread_mutex_lock(&connection->list_lock);
    bool has_released = !LIST_EMPTY(&connection->released);
    pthread_mutex_unlock(&connection->list_lock);
    return has_released;
}

/* Whoever holds the control lock comes here after unlocking, so no release is left behind. */
void control_send_releases(kiln_connection *connection)
{
    struct patience brief = {.connection = connection, .limit_ms = RELEASE_MS};
    struct failure ignored;
    enum status status = STATUS_OK;
    while (!status && is_behind(connection) &&
           pthread_mutex_trylock(&connection->control_lock) == 0) {
        status = catch_up(&brief, &ignored);
        pthread_mutex_unlock(&connection->control_lock);
    }
}

enum status control_lock(struct patience *patience, struct failure *failure)
{
    for (;;) {
        /* Not pthread_mutex_clocklock(), which a caller's ThreadSanitizer would not see. */
        struct timespec until;
        clock_gettime(CLOCK_REALTIME, &until);
        until.tv_nsec += ASKING_PERIOD_NS;
        until.tv_sec += until.tv_nsec / 1000000000;
        until.tv_nsec %= 1000000000;
        int error = pthread_mutex_timedlock(&patience->connection->control_lock, &until);
        if (!error)
            return STATUS_OK;
        if (error == EDEADLK)
            return fail(failure, STATUS_INVALID,
                        "this thread is already waiting for the daemon, so it cannot ask for more");
        if (!patience_lasts(patience))
            return fail_interrupted(failure);
    }
}

static void control_unlock(kiln_connection *connection)
{
    pthread_mutex_unlock(&connection->control_lock);
    control_send_releases(connection);
}

enum status control_await_releases(kiln_connection *connection, struct failure *failure)
{
    struct patience patience = patience_with_daemon(connection);
    enum status status = control_lock(&patience, failure);
    if (status)
        return status;
    status = catch_up(&patience, failure);
    control_unlock(connection);
    return status;
}

static enum status ask_about_subject(struct patience *patience, const struct control_call *call,
                                     struct frame *reply, struct failure *failure)
{
    kiln_buffer *buffer = call->subject;
    enum status status = STATUS_OK;
    if (buffer->generation >> EPOCH_SHIFT != patience->connection->epoch)
        status = buffer_renew(patience, buffer, failure);
    if (status)
        return status;

    *call->subject_id = buffer->id;
    status = control_ask_locked(patience, call, reply, failure);
    if (!status && call->expected == WIRE__REPLY__KIND_BUFFER)
        buffer_note_grant(buffer, buffer->id, control_reply(reply)->buffer);
    return status;
}

static enum status ask_in_turn(struct patience *patience, const struct control_call *call,
                               struct frame *reply, struct failure *failure)
{
    enum status status = catch_up(patience, failure);
    if (status)
        return status;
    return call->subject ? ask_about_subject(patience, call, reply, failure)
                         : control_ask_locked(patience, call, reply, failure);
}

enum status control_ask(kiln_connection *connection, const struct control_call *call,
                        struct frame *reply, struct failure *failure)
{
    struct frame unwanted;
    struct frame *frame = reply ? reply : &unwanted;
    struct patience patience = patience_with_daemon(connection);
    enum status status = control_lock(&patience, failure);
    if (status)
        return status;

    for (int attempt = 1;; attempt++) {
        status = ask_in_turn(&patience, call, frame, failure);
        /* A stop must not go to the next daemon. */
        bool may_follow =
            status == STATUS_DISCONNECTED && call->request.kind_case != WIRE__REQUEST__KIND_STOP;
        if (attempt == CONTROL_ATTEMPTS || (status != STATUS_WORKER_LOST && !may_follow))
            break;
        if (may_follow && (status = connection_renew(&patience, failure)))
            break;
    }
    control_unlock(connection);
    if (!status && !reply)
        frame_free(&unwanted);
    return status;
}
