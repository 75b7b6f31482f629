/* The daemon's status, and stopping it. */
#include "client/lib/connection.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

typedef void daemon_visitor(void *context, const kiln_daemon_info *daemon);

static kiln_device_info device_info(const Wire__DeviceStatus *status)
{
    static const Wire__Device unknown = WIRE__DEVICE__INIT;
    const Wire__Device *device = status->device ? status->device : &unknown;
    return (kiln_device_info){.name = device->name,
                              .model = device->model,
                              .uuid = device->uuid,
                              .state = status->state,
                              .detail = status->detail,
                              .worker_pid = status->worker_pid,
                              .restarts = status->restarts,
                              .connections = status->connections,
                              .memory_bytes = device->memory_bytes,
                              .device_bytes = status->device_bytes,
                              .host_bytes = status->host_bytes};
}

static enum status visit(const Wire__Status *status, daemon_visitor *report, void *context,
                         struct failure *failure)
{
    size_t count = status->n_devices;
    kiln_device_info *devices = calloc(count + 1, sizeof *devices);
    const kiln_device_info **list = calloc(count + 1, sizeof(const kiln_device_info *));
    bool allocated = devices && list;
    if (allocated) {
        for (size_t i = 0; i < count; i++) {
            devices[i] = device_info(status->devices[i]);
            list[i] = &devices[i];
        }
        kiln_daemon_info info = {status->version, status->pid, status->uptime_seconds, count, list};
        report(context, &info);
    }
    free(list);
    free(devices);
    return allocated ? STATUS_OK : fail_no_memory(failure);
}

static enum status ask_status(kiln_connection *connection, daemon_visitor *report, void *context,
                              struct failure *failure)
{
    Wire__Empty empty = WIRE__EMPTY__INIT;
    struct control_call call = CONTROL_CALL(STATUS, status, &empty, STATUS);
    struct frame reply;
    enum status status = connection_check(connection, failure);
    if (status)
        return status;
    if (!report)
        return fail(failure, STATUS_INVALID, "the function to report to is NULL");
    status = control_ask(connection, &call, &reply, failure);
    if (status)
        return status;
    status = visit(control_reply(&reply)->status, report, context, failure);
    frame_free(&reply);
    return status;
}

kiln_status kiln_daemon_status(kiln_connection *connection, daemon_visitor *report, void *context)
{
    struct failure failure;
    return connection_report(connection, ask_status(connection, report, context, &failure),
                             &failure);
}

static void note_pid(void *pid, const kiln_daemon_info *daemon)
{
    *(pid_t *)pid = (pid_t)daemon->pid;
}

/* -1 if `pid` is of no use: the daemon is in another namespace, or systemd owns the socket. */
static int open_process(int socket, pid_t pid)
{
    struct ucred peer;
    socklen_t length = sizeof peer;
    if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &length) != 0 || peer.pid != pid)
        return -1;
    return (int)syscall(SYS_pidfd_open, pid, 0);
}

static enum status stop(kiln_connection *connection, struct failure *failure)
{
    Wire__Empty empty = WIRE__EMPTY__INIT;
    struct control_call call = CONTROL_CALL(STOP, stop, &empty, DONE);
    pid_t pid = 0;
    enum status status = ask_status(connection, note_pid, &pid, failure);
    if (status)
        return status;

    int process = open_process(connection->socket, pid);
    status = control_ask(connection, &call, NULL, failure);
    struct patience patience = patience_with_daemon(connection);
    if (!status && !(process >= 0 ? patience_poll(&patience, process, POLLIN)
                                  : patience_poll(&patience, connection->socket, 0)))
        status = fail_interrupted(failure);
    if (process >= 0)
        close(process);
    return status;
}

kiln_status kiln_daemon_stop(kiln_connection *connection)
{
    struct failure failure;
    return connection_report(connection, stop(connection, &failure), &failure);
}
