#include "daemon/kilnd/requests.h"

static const struct request_kind {
    request_step *step;
    bool needs_device;
    uint32_t fd_count;
} kinds[] = {
    [WIRE__REQUEST__KIND_HELLO] = {request_hello, false, 0},
    [WIRE__REQUEST__KIND_ATTACH_BUFFER] = {request_attach_buffer, true, 1},
    [WIRE__REQUEST__KIND_CREATE_BUFFER] = {request_create_buffer, true, 0},
    [WIRE__REQUEST__KIND_RESTORE_BUFFER] = {request_restore_buffer, true, 0},
    [WIRE__REQUEST__KIND_RELEASE_BUFFER] = {request_release_buffer, true, 0},
    [WIRE__REQUEST__KIND_EXPORT_BUFFER] = {request_export_buffer, true, 0},
    [WIRE__REQUEST__KIND_OPEN_STREAM] = {request_open_stream, true, 0},
    [WIRE__REQUEST__KIND_PUBLISH] = {request_publish, true, 0},
    [WIRE__REQUEST__KIND_OPEN_NAMED] = {request_open_named, true, 0},
    [WIRE__REQUEST__KIND_REMOVE_NAMED] = {request_remove_named, false, 0},
    [WIRE__REQUEST__KIND_LIST_NAMED] = {request_list_named, false, 0},
    [WIRE__REQUEST__KIND_STATUS] = {request_status, false, 0},
    [WIRE__REQUEST__KIND_STOP] = {request_stop, false, 0},
    [WIRE__REQUEST__KIND_USAGE] = {request_usage, false, 0},
};

enum status request_begin(struct connection *connection, struct failure *failure)
{
    const struct request *request = &connection->request;
    uint32_t number = request->message->kind_case;
    if (number >= sizeof kinds / sizeof *kinds || !kinds[number].step)
        return fail(failure, STATUS_PROTOCOL,
                    "unknown request; this daemon speaks version %d of the protocol",
                    PROTOCOL_VERSION);

    const struct request_kind *kind = &kinds[number];
    const char *name =
        protobuf_c_message_descriptor_get_field(&wire__request__descriptor, number)->name;
    if (request->frame.fd_count != kind->fd_count)
        return fail(failure, STATUS_PROTOCOL, "%s takes %s descriptor, but came with %u", name,
                    kind->fd_count ? "one" : "no", request->frame.fd_count);
    if (connection->is_greeted == (number == WIRE__REQUEST__KIND_HELLO))
        return fail(failure, STATUS_PROTOCOL, "hello must be the first request, and only that");
    if (kind->needs_device && !connection->device)
        return fail(failure, STATUS_INVALID,
                    "%s needs a device, but this connection was opened with 'none'", name);
    return connection_continue(connection, kind->step, failure);
}
