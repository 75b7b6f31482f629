#include "client/lib/buffer.h"

#include "client/lib/trim.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    REQUIRED_SEALS = F_SEAL_SHRINK | F_SEAL_SEAL
};

static kiln_buffer *new_buffer(kiln_connection *connection)
{
    kiln_buffer *buffer = calloc(1, sizeof *buffer);
    if (!buffer)
        return NULL;
    buffer->connection = connection;
    buffer->fd = -1;
    atomic_init(&buffer->holders, 1);
    pthread_mutex_lock(&connection->list_lock);
    LIST_INSERT_HEAD(&connection->buffers, buffer, link);
    pthread_mutex_unlock(&connection->list_lock);
    return buffer;
}

/* mmap() refuses a length of 0, and even an empty buffer needs an address. */
static size_t mapped_bytes(const kiln_buffer *buffer)
{
    return buffer->size ? buffer->size : 1;
}

static void unmap(kiln_buffer *buffer)
{
    if (buffer->data)
        munmap(buffer->data, mapped_bytes(buffer));
    if (buffer->fd >= 0)
        close(buffer->fd);
    buffer->data = NULL;
    buffer->fd = -1;
}

void buffer_destroy(kiln_buffer *buffer)
{
    unmap(buffer);
    free(buffer);
}

void buffer_let_go(kiln_buffer *buffer)
{
    if (atomic_fetch_sub_explicit(&buffer->holders, 1, memory_order_acq_rel) != 1)
        return;

    kiln_connection *connection = buffer->connection;
    unmap(buffer);
    pthread_mutex_lock(&connection->list_lock);
    LIST_REMOVE(buffer, link);
    LIST_INSERT_HEAD(&connection->released, buffer, link);
    pthread_mutex_unlock(&connection->list_lock);
    control_send_releases(connection);
}

void kiln_buffer_release(kiln_buffer *buffer)
{
    if (!buffer)
        return;
    unmap(buffer);
    if (!connection_is_inherited(buffer->connection))
        buffer_let_go(buffer);
}

enum status buffer_request(kiln_connection *connection, const struct control_call *call,
                           kiln_buffer **buffer, struct frame *reply, struct failure *failure)
{
    struct frame own;
    struct frame *frame = reply ? reply : &own;
    kiln_buffer *made = new_buffer(connection);
    if (!made)
        return fail_no_memory(failure);
    enum status status = control_ask(connection, call, frame, failure);
    /* Staging buffers take handles and host memory, but none of the device's. */
    bool staging_competes = is_refusal_by(status, failure, "-host-bytes") ||
                            is_refusal_by(status, failure, "buffers") ||
                            (status == STATUS_NO_MEMORY && call->fd);
    if (staging_competes && trim_staging(connection))
        status = control_ask(connection, call, frame, failure);
    if (status) {
        buffer_let_go(made);
        return status;
    }

    const Wire__Buffer *granted = control_reply(frame)->buffer;
    made->memory = granted->memory;
    made->size = granted->size;
    made->read_only = granted->read_only;
    buffer_note_grant(made, *call->new_buffer_id, granted);
    if (!reply)
        frame_free(&own);
    *buffer = made;
    return STATUS_OK;
}

/* Takes `fd`, also when it fails. */
static enum status adopt_memfd(kiln_connection *connection, int fd, kiln_buffer **buffer,
                               struct failure *failure)
{
    Wire__AttachBuffer attach = WIRE__ATTACH_BUFFER__INIT;
    struct control_call call = CONTROL_CALL(ATTACH_BUFFER, attach_buffer, &attach, BUFFER);
    call.fd = &fd;
    call.new_buffer_id = &attach.id;
    kiln_buffer *made;
    enum status status = buffer_request(connection, &call, &made, NULL, failure);
    if (status) {
        close(fd);
        return status;
    }

    made->fd = fd;
    int access = made->read_only ? PROT_READ : PROT_READ | PROT_WRITE;
    void *data = mmap(NULL, mapped_bytes(made), access, MAP_SHARED, fd, 0);
    if (data == MAP_FAILED) {
        failure_set(failure, errno == ENOMEM ? STATUS_NO_MEMORY : STATUS_SYSTEM,
                    "cannot map a buffer of %" PRIu64 " bytes: %m", made->size);
        kiln_buffer_release(made);
        return failure->status;
    }
    made->data = data;
    *buffer = made;
    return STATUS_OK;
}

enum status buffer_create_host(kiln_connection *connection, uint64_t bytes, kiln_buffer **buffer,
                               struct failure *failure)
{
    if (bytes > INT64_MAX)
        return fail(failure, STATUS_LIMIT, "a buffer of %" PRIu64 " bytes is too large", bytes);
    int fd = memfd_create("kiln", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd >= 0 && TEMP_FAILURE_RETRY(ftruncate(fd, (off_t)bytes)) == 0 &&
        fcntl(fd, F_ADD_SEALS, REQUIRED_SEALS | F_SEAL_GROW) == 0)
        return adopt_memfd(connection, fd, buffer, failure);

    failure_set(failure, STATUS_SYSTEM, "cannot make %" PRIu64 " bytes of shared memory: %m",
                bytes);
    if (fd >= 0)
        close(fd);
    return STATUS_SYSTEM;
}

static enum status check_making(kiln_connection *connection, kiln_buffer **buffer,
                                struct failure *failure)
{
    if (!buffer)
        return fail(failure, STATUS_INVALID, "the place for the buffer's handle is NULL");
    *buffer = NULL;
    return connection_check(connection, failure);
}

static enum status create(kiln_connection *connection, kiln_place place, uint64_t bytes,
                          kiln_buffer **buffer, struct failure *failure)
{
    if (place == KILN_ON_HOST)
        return buffer_create_host(connection, bytes, buffer, failure);
    if (place != KILN_ON_DEVICE)
        return fail(failure, STATUS_INVALID, "%u is neither KILN_ON_HOST nor KILN_ON_DEVICE",
                    place);

    Wire__CreateBuffer request = WIRE__CREATE_BUFFER__INIT;
    request.size = bytes;
    struct control_call call = CONTROL_CALL(CREATE_BUFFER, create_buffer, &request, BUFFER);
    call.new_buffer_id = &request.id;
    return buffer_request(connection, &call, buffer, NULL, failure);
}

kiln_status kiln_buffer_create(kiln_connection *connection, kiln_place place, uint64_t bytes,
                               kiln_buffer **buffer)
{
    struct failure failure;
    enum status status = check_making(connection, buffer, &failure);
    if (!status)
        status = create(connection, place, bytes, buffer, &failure);
    return connection_report(connection, status, &failure);
}

/* The daemon checks the seals. */
static enum status attach(kiln_connection *connection, int fd, kiln_buffer **buffer,
                          struct failure *failure)
{
    int own = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (own >= 0)
        return adopt_memfd(connection, own, buffer, failure);
    if (errno == EBADF)
        return fail(failure, STATUS_INVALID, "%d is not an open descriptor", fd);
    return fail(failure, STATUS_SYSTEM, "cannot duplicate descriptor %d: %m", fd);
}

kiln_status kiln_buffer_attach(kiln_connection *connection, int fd, kiln_buffer **buffer)
{
    struct failure failure;
    enum status status = check_making(connection, buffer, &failure);
    if (!status)
        status = attach(connection, fd, buffer, &failure);
    return connection_report(connection, status, &failure);
}

enum status buffer_restore(kiln_buffer *buffer, struct failure *failure)
{
    Wire__BufferId id = WIRE__BUFFER_ID__INIT;
    struct control_call call = CONTROL_CALL(RESTORE_BUFFER, restore_buffer, &id, BUFFER);
    call.subject = buffer;
    call.subject_id = &id.id;
    return control_ask(buffer->connection, &call, NULL, failure);
}

static enum status ask_for_descriptor(kiln_buffer *buffer, int *fd, struct failure *failure)
{
    if (!fd)
        return fail(failure, STATUS_INVALID, "the place for the descriptor is NULL");
    Wire__BufferId id = WIRE__BUFFER_ID__INIT;
    struct control_call call = CONTROL_CALL(EXPORT_BUFFER, export_buffer, &id, DONE);
    call.subject = buffer;
    call.subject_id = &id.id;
    struct frame reply;
    enum status status = control_ask(buffer->connection, &call, &reply, failure);
    if (status)
        return status;
    if (reply.fd_count == 1)
        *fd = frame_take_fd(&reply, 0);
    else
        status = fail_transport(failure, -EBADMSG);
    frame_free(&reply);
    return status;
}

kiln_status kiln_buffer_export(kiln_buffer *buffer, int *fd)
{
    struct failure failure;
    if (fd)
        *fd = -1;
    if (!buffer)
        return KILN_INVALID;
    enum status status = connection_check(buffer->connection, &failure);
    if (!status)
        status = ask_for_descriptor(buffer, fd, &failure);
    return connection_report(buffer->connection, status, &failure);
}

uint64_t kiln_buffer_size(const kiln_buffer *buffer)
{
    return buffer ? buffer->size : 0;
}

void *kiln_buffer_data(const kiln_buffer *buffer)
{
    return buffer ? buffer->data : NULL;
}

int kiln_buffer_fd(const kiln_buffer *buffer)
{
    return buffer ? buffer->fd : -1;
}
