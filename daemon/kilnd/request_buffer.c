/* The requests that give a connection a buffer, take one away, or export one. */
#include "daemon/kilnd/requests.h"

#include <inttypes.h>
#include <stdlib.h>

enum status connection_find_buffer(const struct connection *connection, uint64_t id,
                                   struct buffer **buffer, struct failure *failure)
{
    *buffer = map_get(&connection->buffers, id);
    if (!*buffer)
        return fail(failure, STATUS_NOT_FOUND, "this connection has no buffer %" PRIu64, id);
    return STATUS_OK;
}

bool connection_worker_has(const struct connection *connection, const struct buffer *buffer)
{
    const struct device *device = connection->device;
    return device->state == DEVICE_READY && buffer->generation == device->generation;
}

static enum status reply_buffer(struct connection *connection, const struct buffer *buffer)
{
    struct named_message named;
    Wire__Buffer message = WIRE__BUFFER__INIT;
    message.size = buffer->memory->size;
    message.read_only = buffer->is_read_only;
    message.generation = buffer->generation;
    message.memory = buffer->memory->is_host ? 0 : buffer->memory->id;
    if (connection->request.opened) {
        named_to_wire(connection->request.opened, &connection->peer, &named);
        message.named = &named.message;
    }

    Wire__Reply reply = WIRE__REPLY__INIT;
    reply.kind_case = WIRE__REPLY__KIND_BUFFER;
    reply.buffer = &message;
    return connection_reply(connection, &reply, NULL, 0);
}

static enum status grant(struct connection *connection, const struct buffer *buffer,
                         report_step *on_granted, struct failure *failure)
{
    const struct buffer_memory *memory = buffer->memory;
    if (connection->device->state != DEVICE_READY)
        return connection_await_worker(connection);

    Wire__Grant message = WIRE__GRANT__INIT;
    message.connection = connection->id;
    message.buffer = buffer->id;
    message.memory = memory->id;
    message.size = memory->size;
    message.host = memory->is_host;
    message.read_only = buffer->is_read_only;
    message.allocate = !memory->is_allocated;
    message.named = memory->has_had_name;

    Wire__Order order = WIRE__ORDER__INIT;
    order.kind_case = WIRE__ORDER__KIND_GRANT;
    order.grant = &message;
    return connection_order(connection, &order, &memory->fd, memory->is_allocated ? 1 : 0,
                            on_granted, failure);
}

static enum status note_granted(struct connection *connection, struct buffer *buffer,
                                const struct frame *report, struct failure *failure)
{
    struct buffer_memory *memory = buffer->memory;
    buffer->generation = connection->generation;
    /* Empty memory needs no descriptor: the next worker can allocate it again. */
    if (memory->is_allocated || (!memory->size && !report->fd_count))
        return STATUS_OK;
    if (!report->fd_count)
        return fail(failure, STATUS_PROTOCOL, "the worker sent no descriptor for the buffer");
    return memory_set_allocated(memory, report->fds[0], failure);
}

static enum status on_new_buffer_granted(struct connection *connection, struct frame *report,
                                         struct failure *failure)
{
    struct buffer *buffer = connection->request.new_buffer;
    enum status status = note_granted(connection, buffer, report, failure);
    if (status)
        return status;
    if (!map_put(&connection->buffers, buffer->id, buffer))
        return fail_no_memory(failure);
    connection->request.new_buffer = NULL;
    return reply_buffer(connection, buffer);
}

static enum status grant_new_buffer(struct connection *connection, struct failure *failure)
{
    return grant(connection, connection->request.new_buffer, on_new_buffer_granted, failure);
}

/* Takes over the caller's hold on `memory`. */
static enum status add_buffer(struct connection *connection, uint64_t id,
                              struct buffer_memory *memory, bool is_read_only,
                              struct failure *failure)
{
    struct buffer *buffer = malloc(sizeof *buffer);
    if (!buffer) {
        memory_release(memory);
        return fail_no_memory(failure);
    }
    *buffer = (struct buffer){.id = id, .memory = memory, .is_read_only = is_read_only};
    connection->request.new_buffer = buffer;
    enum status status = charge_take(&buffer->charge, connection->user, &connection->device->usage,
                                     RESOURCE_BUFFERS, 1, failure);
    if (status)
        return status;
    connection->last_buffer_id = id;
    return connection_continue(connection, grant_new_buffer, failure);
}

static enum status check_new_id(const struct connection *connection, uint64_t id,
                                struct failure *failure)
{
    if (id <= connection->last_buffer_id)
        return fail(failure, STATUS_INVALID,
                    "a new buffer's id must be greater than %" PRIu64 ", but is %" PRIu64,
                    connection->last_buffer_id, id);
    if (connection->buffers.count >= LIMIT_CONNECTION_BUFFERS)
        return fail(failure, STATUS_LIMIT, "a connection may hold at most %d buffers",
                    LIMIT_CONNECTION_BUFFERS);
    return STATUS_OK;
}

enum status request_attach_buffer(struct connection *connection, struct failure *failure)
{
    struct request *request = &connection->request;
    uint64_t id = request->message->attach_buffer->id;
    struct buffer_memory *memory;

    enum status status = check_new_id(connection, id, failure);
    if (!status)
        status = memory_adopt(frame_take_fd(&request->frame, 0), connection->device,
                              connection->user, &memory, failure);
    return status ? status : add_buffer(connection, id, memory, memory->is_read_only, failure);
}

enum status request_create_buffer(struct connection *connection, struct failure *failure)
{
    const Wire__CreateBuffer *create = connection->request.message->create_buffer;
    struct buffer_memory *memory;

    enum status status = check_new_id(connection, create->id, failure);
    if (!status)
        status =
            memory_reserve(create->size, connection->device, connection->user, &memory, failure);
    return status ? status : add_buffer(connection, create->id, memory, false, failure);
}

enum status request_open_named(struct connection *connection, struct failure *failure)
{
    struct request *request = &connection->request;
    const Wire__OpenNamed *open = request->message->open_named;
    struct named *named;

    enum status status = check_new_id(connection, open->id, failure);
    if (!status)
        status = open->memory ? names_find_memory(&connection->server->names, &connection->peer,
                                                  open->memory, &named, failure)
                              : connection_find_named(connection, open->name, &named, failure);
    if (status)
        return status;
    if (named->memory->device != connection->device)
        return fail(failure, STATUS_INVALID, "the array '%s' is on %s, but this connection uses %s",
                    named->name, named->memory->device->name, connection->device->name);

    request->opened = malloc(sizeof *request->opened);
    if (!request->opened)
        return fail_no_memory(failure);
    *request->opened = *named;
    return add_buffer(connection, open->id, memory_hold(named->memory),
                      named->owner != connection->user, failure);
}

static enum status on_restored(struct connection *connection, struct frame *report,
                               struct failure *failure)
{
    struct buffer *buffer =
        map_get(&connection->buffers, connection->request.message->restore_buffer->id);
    enum status status = note_granted(connection, buffer, report, failure);
    return status ? status : reply_buffer(connection, buffer);
}

enum status request_restore_buffer(struct connection *connection, struct failure *failure)
{
    uint64_t id = connection->request.message->restore_buffer->id;
    struct buffer *buffer;
    enum status status = connection_find_buffer(connection, id, &buffer, failure);
    if (status)
        return status;
    return connection_worker_has(connection, buffer)
               ? reply_buffer(connection, buffer)
               : grant(connection, buffer, on_restored, failure);
}

static enum status on_revoked(struct connection *connection, struct frame *report,
                              struct failure *failure)
{
    (void)report;
    (void)failure;
    buffer_free(map_remove(&connection->buffers, connection->request.message->release_buffer->id));
    return connection_reply_done(connection);
}

enum status request_release_buffer(struct connection *connection, struct failure *failure)
{
    uint64_t id = connection->request.message->release_buffer->id;
    struct buffer *buffer;
    enum status status = connection_find_buffer(connection, id, &buffer, failure);
    if (status)
        return status;
    if (!connection_worker_has(connection, buffer))
        return on_revoked(connection, NULL, failure);

    Wire__Revoke message = WIRE__REVOKE__INIT;
    message.connection = connection->id;
    message.buffer = id;
    Wire__Order order = WIRE__ORDER__INIT;
    order.kind_case = WIRE__ORDER__KIND_REVOKE;
    order.revoke = &message;
    return connection_order(connection, &order, NULL, 0, on_revoked, failure);
}

static enum status check_export(const struct connection *connection, const struct buffer *buffer,
                                struct failure *failure)
{
    enum exporters exporters = connection->server->options->exporters;
    if (buffer->memory->is_host)
        return fail(failure, STATUS_INVALID, "only a device buffer can be exported");
    if (buffer->is_read_only)
        return fail(failure, STATUS_DENIED,
                    "another user's array cannot be exported; copy it first");
    if (exporters == EXPORTERS_NOBODY ||
        (exporters == EXPORTERS_SELF && !peer_is_administrator(&connection->peer)))
        return fail(failure, STATUS_DENIED,
                    "this daemon does not let you export device memory; "
                    "its operator can allow that with --export all");
    if (!buffer->memory->size)
        return fail(failure, STATUS_INVALID, "an empty buffer has no memory to export");
    return STATUS_OK;
}

enum status request_export_buffer(struct connection *connection, struct failure *failure)
{
    uint64_t id = connection->request.message->export_buffer->id;
    struct buffer *buffer;
    enum status status = connection_find_buffer(connection, id, &buffer, failure);
    if (!status)
        status = check_export(connection, buffer, failure);
    if (status)
        return status;

    Wire__Empty done = WIRE__EMPTY__INIT;
    Wire__Reply reply = WIRE__REPLY__INIT;
    reply.kind_case = WIRE__REPLY__KIND_DONE;
    reply.done = &done;
    return connection_reply(connection, &reply, &buffer->memory->fd, 1);
}
