/*
 * Carrying on after the daemon has restarted. The connection begins a new epoch, and a buffer of an
 * earlier one is given to the new daemon when it is next needed.
 */
#include "client/lib/buffer.h"
#include "client/lib/dial.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

/* Drops the lock while it waits, because a stopping daemon still serves other threads' calls. */
static enum status await_hangup(struct patience *patience, struct failure *failure)
{
    kiln_connection *connection = patience->connection;
    /* A copy, as another thread may put the new socket in this one's place meanwhile. */
    int old = fcntl(connection->socket, F_DUPFD_CLOEXEC, 0);
    if (old < 0)
        return fail_transport(failure, -errno);
    pthread_mutex_unlock(&connection->control_lock);
    bool has_hung_up = patience_poll(patience, old, 0);
    close(old);
    if (!has_hung_up)
        return fail_interrupted(failure);
    return control_lock(patience, failure);
}

static uid_t listener_of(int socket)
{
    struct ucred peer = {.uid = (uid_t)-1};
    getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    return peer.uid;
}

/* Another user may have taken over the socket's path, and must not be sent our buffers. */
static enum status check_successor(const kiln_connection *connection, int socket,
                                   struct failure *failure)
{
    uid_t uid = listener_of(socket);
    if (uid == listener_of(connection->socket) || uid == 0 || uid == geteuid())
        return STATUS_OK;
    return fail(failure, STATUS_DENIED, "%s now belongs to another user, %u",
                connection->address.sun_path, uid);
}

static enum status connect_again(struct patience *patience, struct failure *failure)
{
    kiln_connection *connection = patience->connection;
    int socket;
    enum status status = dial_address(patience, &connection->address, &socket, failure);
    if (status)
        return status;

    struct frame welcome;
    status = check_successor(connection, socket, failure);
    if (!status)
        status = control_greet(patience, socket,
                               *connection->uuid ? connection->uuid : connection->device, &welcome,
                               failure);
    if (!status) {
        frame_free(&welcome);
        /* Keep the descriptor's number, because other threads read it without the lock. */
        if (dup3(socket, connection->socket, O_CLOEXEC) < 0)
            status = fail_transport(failure, -errno);
    }
    close(socket);
    return status;
}

enum status connection_renew(struct patience *patience, struct failure *failure)
{
    kiln_connection *connection = patience->connection;
    uint32_t epoch = connection->epoch;
    enum status status = await_hangup(patience, failure);
    if (status || connection->epoch != epoch)
        return status;

    struct failure cause;
    status = STATUS_DISCONNECTED;
    for (int i = 0; i < CONNECT_ATTEMPTS && status == STATUS_DISCONNECTED; i++)
        status = connect_again(patience, &cause);
    if (status == STATUS_CANCELLED)
        return fail_interrupted(failure);
    if (status)
        return fail(failure, STATUS_DISCONNECTED, "the daemon has closed the connection, and %s%s",
                    status == STATUS_NO_DAEMON ? "" : "connecting again failed: ", cause.message);
    connection->epoch++;
    connection->reply_is_owed = false;
    return STATUS_OK;
}

enum status buffer_renew(struct patience *patience, kiln_buffer *buffer, struct failure *failure)
{
    Wire__AttachBuffer attach = WIRE__ATTACH_BUFFER__INIT;
    struct control_call host = CONTROL_CALL(ATTACH_BUFFER, attach_buffer, &attach, BUFFER);
    host.fd = &buffer->fd;
    host.new_buffer_id = &attach.id;

    Wire__OpenNamed open = WIRE__OPEN_NAMED__INIT;
    open.memory = buffer->memory;
    struct control_call named = CONTROL_CALL(OPEN_NAMED, open_named, &open, BUFFER);
    named.new_buffer_id = &open.id;

    const struct control_call *call = buffer->memory ? &named : &host;
    struct frame reply;
    enum status status = control_ask_locked(patience, call, &reply, failure);
    if (status == STATUS_NOT_FOUND && buffer->memory)
        return fail(failure, STATUS_NOT_FOUND,
                    "a device buffer was lost when the daemon restarted, as no named array kept "
                    "it; release the handle and make the buffer again");
    if (status)
        return status;
    buffer_note_grant(buffer, *call->new_buffer_id, control_reply(&reply)->buffer);
    frame_free(&reply);
    return STATUS_OK;
}
