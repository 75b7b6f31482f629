/* A stream's life, and its socket. */
#include "client/lib/stream.h"

#include "client/lib/buffer.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

/* A stream that has been idle this long checks for a dead worker, which costs a system call. */
enum {
    QUIET_NS = 1000000
};

static enum status map_ring(kiln_stream *stream, struct frame *reply, struct failure *failure)
{
    struct stat info;
    if (reply->fd_count != 2 || fstat(reply->fds[1], &info) != 0 ||
        (uint64_t)info.st_size < sizeof *stream->ring)
        return fail_transport(failure, -EBADMSG);
    if (fcntl(reply->fds[0], F_SETFL, 0) != 0) /* make it blocking */
        return fail_transport(failure, -errno);
    void *ring =
        mmap(NULL, sizeof(struct ring_file), PROT_READ | PROT_WRITE, MAP_SHARED, reply->fds[1], 0);
    if (ring == MAP_FAILED)
        return fail(failure, STATUS_SYSTEM, "cannot map a stream's ring: %m");

    stream->ring = ring;
    stream->has_ring_file = (uint64_t)info.st_size >= sizeof(struct ring_file);
    stream->socket = frame_take_fd(reply, 0);
    stream->ring_base = stream->ledger.next;
    stream->generation = control_reply(reply)->stream->generation;
    return STATUS_OK;
}

static enum status open_ring(kiln_stream *stream, struct failure *failure)
{
    Wire__Empty empty = WIRE__EMPTY__INIT;
    struct control_call call = CONTROL_CALL(OPEN_STREAM, open_stream, &empty, STREAM);
    struct frame reply;
    enum status status = control_ask(stream->connection, &call, &reply, failure);
    if (status)
        return status;
    status = map_ring(stream, &reply, failure);
    frame_free(&reply);
    return status;
}

static void close_ring(kiln_stream *stream)
{
    if (!stream->ring)
        return;
    if (!connection_is_inherited(stream->connection)) {
        notifier_set(&stream->notifier, -1, false);
        shutdown(stream->socket, SHUT_RDWR); /* even if a child still has the descriptor */
    }
    close(stream->socket);
    munmap(stream->ring, sizeof(struct ring_file));
    stream->socket = -1;
    stream->ring = NULL;
    stream->owed_replies = 0;
    stream->losses++;
    plans_clear(&stream->plans);
}

bool stream_drop_plans(kiln_stream *stream)
{
    stream_collect(stream);
    if (stream->ledger.unfinished != stream->ledger.next)
        return false;
    close_ring(stream);
    return true;
}

enum status stream_recover(kiln_stream *stream, struct failure *failure)
{
    stream_collect(stream);
    close_ring(stream);
    if (!open_ring(stream, failure))
        failure_set(failure, STATUS_WORKER_LOST,
                    "the worker for %s was lost during the call, whose outputs are undefined",
                    stream->connection->device);
    while (stream->ledger.unfinished < stream->ledger.next)
        ledger_abandon(&stream->ledger, failure);
    return failure->status;
}

static bool worker_is_leaving(const kiln_stream *stream)
{
    return atomic_load_explicit(&stream->ring->submitted.reader_leaving, memory_order_relaxed) == 1;
}

static bool worker_has_gone(const kiln_stream *stream, uint64_t now)
{
    bool asleep =
        atomic_load_explicit(&stream->ring->submitted.reader_asleep, memory_order_relaxed);
    if (!asleep && now < stream->active_ns + QUIET_NS)
        return false;
    return TEMP_FAILURE_RETRY(poll(&(struct pollfd){.fd = stream->socket}, 1, 0)) > 0;
}

enum status stream_revive(kiln_stream *stream, uint64_t now, struct failure *failure)
{
    if (!stream->ring)
        return open_ring(stream, failure);
    stream_collect(stream);
    bool is_leaving = worker_is_leaving(stream);
    if (!is_leaving && !worker_has_gone(stream, now))
        return STATUS_OK;
    if (is_leaving && !stream_drain(stream))
        return fail_interrupted(failure);
    enum status status = stream_recover(stream, failure);
    return stream->ring ? STATUS_OK : status;
}

/* Passes over doorbells and owed replies. Returns -EINTR if patience runs out. */
static int receive_reply(kiln_stream *stream, uint64_t replies_seen, struct frame *reply)
{
    bool has_come = stream->has_ring_file && stream_spin_for_reply(stream, replies_seen);
    for (;; has_come = false) {
        if (!has_come && stream->connection->waiting &&
            !patience_poll(&stream->patience, stream->socket, POLLIN)) {
            stream->owed_replies++;
            return -EINTR;
        }
        /* The hint may be a late one, of the reply before. */
        int error = frame_receive(stream->socket, &wire__stream_reply__descriptor,
                                  has_come ? MSG_DONTWAIT : 0, reply);
        if (has_come && error == -EAGAIN)
            continue;
        if (error)
            return error;
        if (stream_reply(reply)->kind_case != WIRE__STREAM_REPLY__KIND__NOT_SET) {
            if (!stream->owed_replies)
                return 0;
            stream->owed_replies--;
        }
        frame_free(reply);
    }
}

enum status stream_ask(kiln_stream *stream, const Wire__StreamRequest *request,
                       Wire__StreamReply__KindCase expected, struct frame *reply,
                       struct failure *failure)
{
    /* Requests that a stopped worker has not read may have filled the socket. */
    if (stream->owed_replies && !patience_poll(&stream->patience, stream->socket, POLLOUT))
        return fail_interrupted(failure);
    uint64_t replies_seen = ring_messages(&stream->ring->finished);
    int error = frame_send(stream->socket, &request->base, NULL, 0);
    ring_note_message(&stream->ring->submitted);
    if (error && error != -EPIPE && error != -ECONNRESET)
        return fail_transport(failure, error);
    if (!error)
        error = receive_reply(stream, replies_seen, reply);
    if (error == -EINTR)
        return fail_interrupted(failure);
    /* After any other failure, requests and replies on this socket would no longer match up. */
    if (error)
        return stream_recover(stream, failure);

    const Wire__StreamReply *message = stream_reply(reply);
    if (message->kind_case == expected)
        return STATUS_OK;
    enum status status = message->kind_case == WIRE__STREAM_REPLY__KIND_FAILURE
                             ? failure_from_wire(message->failure, failure)
                             : fail_transport(failure, -EBADMSG);
    frame_free(reply);
    return status;
}

static enum status occupy(kiln_stream *stream, struct failure *failure)
{
    for (;;) {
        enum stream_use use = STREAM_UNUSED;
        if (atomic_compare_exchange_strong(&stream->use, &use, STREAM_ENTERED))
            break;
        if (use == STREAM_ENTERED)
            return fail(failure, STATUS_INVALID,
                        "the stream is in use; each thread and transfer function needs its own");
        pthread_mutex_lock(&stream->connection->trim_lock);
        pthread_mutex_unlock(&stream->connection->trim_lock);
    }
    stream->patience.spent = false;
    return STATUS_OK;
}

kiln_status stream_enter(kiln_stream *stream)
{
    struct failure failure;
    if (!stream)
        return KILN_INVALID;
    enum status status = connection_check(stream->connection, &failure);
    if (!status)
        status = occupy(stream, &failure);
    return connection_report(stream->connection, status, &failure);
}

kiln_status stream_leave(kiln_stream *stream, enum status status, const struct failure *failure)
{
    kiln_connection *connection = stream->connection;
    if (stream->notifier.epoll >= 0)
        stream_notify(stream);
    atomic_store_explicit(&stream->use, STREAM_UNUSED, memory_order_release);
    return connection_report(connection, status, failure);
}

static enum status open_stream(kiln_connection *connection, kiln_stream **stream,
                               struct failure *failure)
{
    if (!stream)
        return fail(failure, STATUS_INVALID, "the place for the stream's handle is NULL");
    *stream = NULL;
    enum status status = connection_check(connection, failure);
    if (status)
        return status;
    kiln_stream *made = calloc(1, sizeof *made);
    if (!made)
        return fail_no_memory(failure);

    made->connection = connection;
    made->socket = -1;
    made->notifier = NOTIFIER_CLOSED;
    made->patience.connection = connection;
    ledger_init(&made->ledger);
    status = open_ring(made, failure);
    if (status) {
        free(made);
        return status;
    }
    pthread_mutex_lock(&connection->list_lock);
    LIST_INSERT_HEAD(&connection->streams, made, link);
    pthread_mutex_unlock(&connection->list_lock);
    *stream = made;
    return STATUS_OK;
}

kiln_status kiln_stream_open(kiln_connection *connection, kiln_stream **stream)
{
    struct failure failure;
    return connection_report(connection, open_stream(connection, stream, &failure), &failure);
}

void stream_destroy(kiln_stream *stream)
{
    close_ring(stream);
    notifier_close(&stream->notifier);
    if (!connection_is_inherited(stream->connection))
        ledger_let_go(&stream->ledger);
    kiln_buffer_release(stream->staging.buffer);
    frame_free(&stream->described);
    frame_free(&stream->explained);
    ledger_free(&stream->ledger);
    free(stream);
}

bool stream_drain_to_close(kiln_stream *stream)
{
    stream->patience.spent = false;
    return stream->ledger.disowned == stream->ledger.next - 1 || stream_drain(stream);
}

void kiln_stream_close(kiln_stream *stream)
{
    if (!stream)
        return;
    kiln_connection *connection = stream->connection;
    bool is_own = !connection_is_inherited(connection);
    if (is_own)
        pthread_mutex_lock(&connection->trim_lock);
    if (!connection_lock_lists(connection))
        return;
    LIST_REMOVE(stream, link);
    pthread_mutex_unlock(&connection->list_lock);
    if (is_own) {
        pthread_mutex_unlock(&connection->trim_lock);
        stream_drain_to_close(stream);
    }
    stream_destroy(stream);
}

int kiln_stream_fd(kiln_stream *stream)
{
    struct failure failure;
    if (stream_enter(stream))
        return -1;
    enum status status = STATUS_OK;
    if (stream->notifier.epoll < 0)
        status = notifier_open(&stream->notifier, &failure);
    int fd = stream->notifier.epoll;
    stream_leave(stream, status, &failure);
    return fd;
}
