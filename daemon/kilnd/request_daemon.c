/* The requests that concern the daemon itself: hello, status and stop. */
#include "config.h"

#include "daemon/kilnd/requests.h"

#include "proto/convert.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static enum status welcome(struct connection *connection, struct failure *failure)
{
    (void)failure;
    Wire__Device device;
    Wire__Welcome message = WIRE__WELCOME__INIT;
    message.version = PROTOCOL_VERSION;
    message.release = PACKAGE_VERSION;

    if (connection->device) {
        if (connection->device->state != DEVICE_READY)
            return connection_await_worker(connection);
        device = DEVICE_TO_WIRE(connection->device);
    } else {
        wire__device__init(&device);
        device.name = "none";
    }
    message.device = &device;
    connection->is_greeted = true;

    Wire__Reply reply = WIRE__REPLY__INIT;
    reply.kind_case = WIRE__REPLY__KIND_WELCOME;
    reply.welcome = &message;
    return connection_reply(connection, &reply, NULL, 0);
}

static enum status choose_device(struct connection *connection, const char *wanted,
                                 struct device **device, struct failure *failure)
{
    struct fleet *fleet = &connection->server->fleet;
    if (strcmp(wanted, "auto") == 0) {
        enum status status = fleet_choose_auto(fleet, connection->user, &connection->peer,
                                               connection->request.began_ns, device, failure);
        /* Only its worker can tell whether a card works. If it does not, choose another. */
        if (!status && (*device)->is_gpu)
            connection->request.fallback = request_hello;
        return status;
    }
    if (*wanted != '@')
        return fleet_choose(fleet, wanted, device, failure);

    struct named *named;
    enum status status = connection_find_named(connection, wanted + 1, &named, failure);
    if (status)
        return status;
    *device = named->memory->device;
    if ((*device)->is_absent)
        return fail(failure, STATUS_DEVICE,
                    "the array '%s' is on %s, which is not served now; it is kept until it is "
                    "removed",
                    named->name, (*device)->name);
    return STATUS_OK;
}

/* Whether to wait for the list of GPUs. A named array's absent device may turn out to be on it. */
static bool needs_gpus(const struct connection *connection, const char *wanted)
{
    struct named *named;
    struct failure ignored;
    if (*wanted != '@')
        return strcmp(wanted, "cpu") != 0;
    return !connection_find_named(connection, wanted + 1, &named, &ignored) &&
           named->memory->device->is_absent;
}

enum status request_hello(struct connection *connection, struct failure *failure)
{
    const Wire__Hello *hello = connection->request.message->hello;
    const char *wanted = *hello->device ? hello->device : "auto";
    struct fleet *fleet = &connection->server->fleet;

    if (hello->version < PROTOCOL_VERSION)
        return fail(failure, STATUS_PROTOCOL,
                    "the client speaks version %u of the protocol, and this daemon version %d: "
                    "upgrade the client",
                    hello->version, PROTOCOL_VERSION);

    (void)snprintf(connection->process, sizeof connection->process, "%s", hello->process);
    /* An earlier hello may have failed after choosing a device. */
    charge_refund(&connection->charge);
    connection->device = NULL;
    if (strcmp(wanted, "none") == 0)
        return welcome(connection, failure);
    if (!fleet_knows_gpus(fleet) && needs_gpus(connection, wanted)) {
        fleet_wait(fleet, &connection->request.waiter);
        return STATUS_OK;
    }

    struct device *device;
    enum status status = choose_device(connection, wanted, &device, failure);
    if (!status)
        status = fleet_admit(device, &connection->peer, failure);
    if (!status)
        status = charge_take(&connection->charge, connection->user, &device->usage,
                             RESOURCE_CONNECTIONS, 1, failure);
    if (status)
        return status;
    connection->device = device;
    return connection_continue(connection, welcome, failure);
}

struct device_row {
    Wire__DeviceStatus message;
    Wire__Device identity;
};

static Wire__DeviceStatus *describe_device(const struct device *device, struct device_row *row)
{
    Wire__DeviceStatus *message = &row->message;
    row->identity = DEVICE_TO_WIRE(device);
    wire__device_status__init(message);
    message->device = &row->identity;
    const char *ending = device->state == DEVICE_READY ? worker_trouble(device->worker) : NULL;
    message->state = (char *)device_state_name(ending ? DEVICE_RESTARTING : device->state);
    message->detail = (char *)(ending ? ending : device->trouble.message);
    message->worker_pid = device->worker ? (uint32_t)worker_pid(device->worker) : 0;
    message->restarts = device->generation ? (uint32_t)(device->generation - 1) : 0;
    message->connections = (uint32_t)device->usage.held[RESOURCE_CONNECTIONS];
    message->device_bytes = device->usage.held[RESOURCE_DEVICE_BYTES];
    message->host_bytes = device->usage.held[RESOURCE_HOST_BYTES];
    return message;
}

enum status request_status(struct connection *connection, struct failure *failure)
{
    (void)failure;
    struct server *server = connection->server;
    struct fleet *fleet = &server->fleet;
    if (fleet->discovery.is_searching) {
        /* The status is most needed when the search has failed. */
        connection->request.fallback = request_status;
        fleet_wait(fleet, &connection->request.waiter);
        return STATUS_OK;
    }

    struct device_row rows[MAX_DEVICES + 2];
    Wire__DeviceStatus *devices[MAX_DEVICES + 2];
    size_t count = 0;
    for (; count < fleet->count; count++)
        devices[count] = describe_device(&fleet->devices[count], &rows[count]);
    const struct device unlisted = {
        .name = "cuda", .state = DEVICE_FAILED, .trouble = fleet->broken};
    if (fleet->broken.status) {
        devices[count] = describe_device(&unlisted, &rows[count]);
        count++;
    }

    Wire__Status message = WIRE__STATUS__INIT;
    message.version = PACKAGE_VERSION;
    message.pid = (uint32_t)getpid();
    message.uptime_seconds = (uv_now(server->loop) - server->started_at_ms) / 1000;
    message.n_devices = count;
    message.devices = devices;

    Wire__Reply reply = WIRE__REPLY__INIT;
    reply.kind_case = WIRE__REPLY__KIND_STATUS;
    reply.status = &message;
    return connection_reply(connection, &reply, NULL, 0);
}

enum status request_stop(struct connection *connection, struct failure *failure)
{
    if (!peer_is_administrator(&connection->peer))
        return fail(failure, STATUS_DENIED, "only root and the daemon's own user may stop it");

    /* Leak a copy, so that the client sees a hang-up only when the daemon has exited. */
    (void)fcntl(connection->channel.socket, F_DUPFD_CLOEXEC, 0);
    connection_reply_done(connection);
    server_stop(connection->server, "asked by a client");
    return STATUS_OK;
}
