#include "client/lib/connection.h"

#include "client/lib/buffer.h"
#include "client/lib/dial.h"
#include "client/lib/sized.h"
#include "client/lib/stream.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    DEFAULT_SPIN_US = 100
};

static enum status mark_process(kiln_connection *connection, struct failure *failure)
{
    bool *mark =
        mmap(NULL, sizeof *mark, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mark == MAP_FAILED)
        return fail_no_memory(failure);
    *mark = true;
    connection->mark = mark;
    if (madvise(mark, sizeof *mark, MADV_WIPEONFORK) != 0)
        return fail(failure, STATUS_SYSTEM, "cannot watch for fork() with MADV_WIPEONFORK: %m");
    return STATUS_OK;
}

static enum status greet(struct patience *patience, const char *device, struct failure *failure)
{
    kiln_connection *connection = patience->connection;
    struct frame reply;
    enum status status = control_greet(patience, connection->socket, device, &reply, failure);
    if (status)
        return status;

    const Wire__Device *given = control_reply(&reply)->welcome->device;
    connection->device = strdup(given ? given->name : "none");
    connection->model = strdup(given ? given->model : "");
    connection->uuid = strdup(given ? given->uuid : "");
    if (!connection->device || !connection->model || !connection->uuid)
        status = fail_no_memory(failure);
    frame_free(&reply);
    return status;
}

static const char *chosen_device(const kiln_options *options)
{
    if (options->device)
        return options->device;
    const char *device = secure_getenv("KILN_DEVICE");
    return device && *device ? device : "auto";
}

static enum status establish(kiln_connection *connection, const kiln_options *given,
                             struct failure *failure)
{
    kiln_options options = KILN_OPTIONS_INIT;
    if (given && !sized_is_plausible(given))
        return fail(failure, STATUS_INVALID, "the options have no size; use KILN_OPTIONS_INIT");
    if (given)
        sized_copy(&options, given);
    connection->spin_ns =
        (uint64_t)(options.spin_us < 0 ? DEFAULT_SPIN_US : MIN(options.spin_us, INT32_MAX)) * 1000;
    if (options.waiting)
        connection->spin_ns = MIN(connection->spin_ns, ASKING_PERIOD_NS);
    connection->waiting = options.waiting;
    connection->waiting_context = options.waiting_context;
    connection->waiting_thread = options.waiting_thread;
    connection->whole_call_bytes =
        options.whole_call_bytes ? options.whole_call_bytes : WHOLE_CALL_BYTES;

    enum status status = mark_process(connection, failure);
    if (status)
        return status;
    struct patience patience = patience_with_daemon(connection);
    status = STATUS_DISCONNECTED;
    for (int i = 0; i < CONNECT_ATTEMPTS && status == STATUS_DISCONNECTED; i++) {
        status = dial(&patience, options.socket, options.daemon, failure);
        if (status)
            return status;
        status = greet(&patience, chosen_device(&options), failure);
        if (status) {
            close(connection->socket);
            connection->socket = -1;
        }
    }
    return status;
}

kiln_status kiln_connect(const kiln_options *options, kiln_connection **connection)
{
    struct failure failure;
    if (!connection)
        return KILN_INVALID;
    kiln_connection *made = *connection = calloc(1, sizeof *made);
    if (!made)
        return KILN_NO_MEMORY;

    made->socket = -1;
    /* It refuses a waiting function that locks it again, and an unlock by another than its holder.
     */
    made->control_lock = (pthread_mutex_t)PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
    pthread_mutex_init(&made->trim_lock, NULL);
    pthread_mutex_init(&made->list_lock, NULL);
    return connection_report(made, establish(made, options, &failure), &failure);
}

bool connection_lock_lists(kiln_connection *connection)
{
    if (connection_is_inherited(connection))
        return pthread_mutex_trylock(&connection->list_lock) == 0;
    return pthread_mutex_lock(&connection->list_lock) == 0;
}

static void free_buffers(kiln_buffer *first)
{
    for (kiln_buffer *next, *buffer = first; buffer; buffer = next) {
        next = LIST_NEXT(buffer, link);
        buffer_destroy(buffer);
    }
}

static void free_handles(kiln_connection *connection)
{
    if (!connection_lock_lists(connection))
        return;
    pthread_mutex_unlock(&connection->list_lock);

    for (kiln_stream *next, *stream = LIST_FIRST(&connection->streams); stream; stream = next) {
        next = LIST_NEXT(stream, link);
        stream_destroy(stream);
    }
    free_buffers(LIST_FIRST(&connection->buffers));
    free_buffers(LIST_FIRST(&connection->released));
}

void kiln_close(kiln_connection *connection)
{
    if (!connection)
        return;
    if (connection->socket >= 0 && !connection_is_inherited(connection)) {
        kiln_stream *stream = LIST_FIRST(&connection->streams);
        while (stream && stream_drain_to_close(stream))
            stream = LIST_NEXT(stream, link);
        /* Releases everything at once, even if a child still has the descriptor. */
        shutdown(connection->socket, SHUT_RDWR);
    }
    free_handles(connection);

    if (connection->socket >= 0)
        close(connection->socket);
    if (connection->mark)
        munmap(connection->mark, sizeof *connection->mark);
    connection_free_errors(connection);
    free(connection->device);
    free(connection->model);
    free(connection->uuid);
    free(connection);
}

const char *kiln_device(const kiln_connection *connection)
{
    return connection && connection->device ? connection->device : "";
}

const char *kiln_device_model(const kiln_connection *connection)
{
    return connection && connection->model ? connection->model : "";
}

const char *kiln_device_uuid(const kiln_connection *connection)
{
    return connection && connection->uuid ? connection->uuid : "";
}

const char *kiln_socket(const kiln_connection *connection)
{
    return connection ? connection->address.sun_path : "";
}

int kiln_started_daemon(const kiln_connection *connection)
{
    return connection && connection->started_daemon;
}
