/* The commands about the daemon itself: status and stop. */
#include "client/cli/command.h"
#include "client/cli/table.h"

#include <inttypes.h>
#include <stdio.h>

struct status_report {
    const char *socket;
    int status;
};

static json_t *device_object(const kiln_device_info *device)
{
    return json_pack(
        "{so so so so so sI sI sI sI sI sI}", "name", json_printable(device->name), "model",
        json_printable(device->model), "uuid", json_printable(device->uuid), "state",
        json_printable(device->state), "detail", json_printable(device->detail), "worker_pid",
        (json_int_t)device->worker_pid, "restarts", (json_int_t)device->restarts, "connections",
        (json_int_t)device->connections, "memory_bytes", (json_int_t)device->memory_bytes,
        "device_bytes", (json_int_t)device->device_bytes, "host_bytes",
        (json_int_t)device->host_bytes);
}

static void report_as_json(void *context, const kiln_daemon_info *daemon)
{
    struct status_report *report = context;
    json_t *devices = json_array();
    for (size_t i = 0; i < daemon->device_count; i++)
        append_or_drop(&devices, device_object(daemon->devices[i]));
    report->status = print_json_line(
        json_pack("{so so sI sI so}", "version", json_printable(daemon->version), "socket",
                  json_printable(report->socket), "pid", (json_int_t)daemon->pid, "uptime_seconds",
                  (json_int_t)daemon->uptime_seconds, "devices", devices));
}

static json_t *device_row(const kiln_device_info *device)
{
    return json_pack("[ooooosso]", json_printable(device->name), json_printable(device->state),
                     device->worker_pid ? json_sprintf("%u", device->worker_pid) : json_string("-"),
                     json_sprintf("%u", device->restarts), json_sprintf("%u", device->connections),
                     format_bytes(device->device_bytes).text, format_bytes(device->host_bytes).text,
                     json_printable(device->model));
}

static void report_as_text(void *context, const kiln_daemon_info *daemon)
{
    struct status_report *report = context;
    uint64_t seconds = daemon->uptime_seconds;
    print_line("kilnd %s on %s, pid %u, up %" PRIu64 ":%02" PRIu64 ":%02" PRIu64, daemon->version,
               report->socket, daemon->pid, seconds / 3600, seconds / 60 % 60, seconds % 60);

    json_t *rows = json_pack("[[ssssssss]]", "DEVICE", "STATE", "WORKER", "RESTARTS", "CLIENTS",
                             "ON DEVICE", "ON HOST", "MODEL");
    for (size_t i = 0; i < daemon->device_count; i++)
        append_or_drop(&rows, device_row(daemon->devices[i]));
    report->status = print_table(rows);

    for (size_t i = 0; i < daemon->device_count; i++) {
        if (daemon->devices[i]->detail[0])
            print_line("%s: %s", daemon->devices[i]->name, daemon->devices[i]->detail);
    }
}

static int show_status(const struct invocation *invocation)
{
    struct status_report report = {0};
    kiln_connection *connection = NULL;
    kiln_status outcome = connect_to_daemon(invocation, &connection);
    if (outcome == KILN_OK) {
        report.socket = kiln_socket(connection);
        outcome = kiln_daemon_status(connection, invocation->json ? report_as_json : report_as_text,
                                     &report);
    }
    int status = check_status(connection, outcome);
    kiln_close(connection);
    return status == EXIT_SUCCESS ? report.status : status;
}

static int stop(const struct invocation *invocation)
{
    kiln_connection *connection = NULL;
    kiln_status outcome = connect_to_daemon(invocation, &connection);
    if (outcome == KILN_OK)
        outcome = kiln_daemon_stop(connection);
    int status = check_status(connection, outcome);
    if (status == EXIT_SUCCESS && invocation->json)
        status =
            print_json_line(json_pack("{so}", "stopped", json_printable(kiln_socket(connection))));
    else if (status == EXIT_SUCCESS)
        complain("stopped the daemon on %s", kiln_socket(connection));
    kiln_close(connection);
    return status;
}

const struct command status_command = {
    .name = "status",
    .summary = "show the daemon and its devices",
    .usage = "[--json]",
    .help = "Shows the daemon and, for each device, its state, worker, clients and the memory in\n"
            "their buffers. Fails where no daemon listens, and starts none.\n",
    .run = show_status,
};

const struct command stop_command = {
    .name = "stop",
    .summary = "end the daemon",
    .usage = "[--socket PATH]",
    .help = "Ends the daemon, and returns once it has gone. Its named arrays are lost. Only root\n"
            "and the daemon's own user may do this.\n",
    .run = stop,
};
