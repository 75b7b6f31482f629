#include "daemon/kilnd/server.h"

#include "daemon/common/log.h"
#include "daemon/kilnd/connection.h"
#include "daemon/kilnd/restore.h"

#include <stdlib.h>

static void on_drained(struct drain *drain)
{
    struct server *server = container_of(drain, struct server, drain);
    fleet_stop(&server->fleet);
    list_for_each (link, &server->connections)
        connection_close(container_of(link, struct connection, link));
    names_free(&server->names);
}

void server_stop(struct server *server, const char *reason)
{
    if (server->is_stopping)
        return;
    server->is_stopping = true;
    log_at(server->exit_status ? LOG_ERR : LOG_INFO, "stopping: %s", reason);
    manager_tell_stopping(&server->manager);

    list_remove(&server->start.link);
    listener_close(&server->listener);
    uv_close((uv_handle_t *)&server->idle, NULL);
    drain_start(&server->drain, &server->fleet, &server->connections, on_drained);
}

static bool is_idle(const struct server *server)
{
    return list_is_empty(&server->connections) && !server->names.count;
}

static void on_idle(uv_timer_t *timer)
{
    struct server *server = container_of(timer, struct server, idle);
    listener_accept(&server->listener);
    if (is_idle(server))
        server_stop(server, "idle");
}

void server_review_idleness(struct server *server)
{
    if (server->is_stopping || !server->options->idle_exit_seconds)
        return;
    if (is_idle(server))
        uv_timer_start(&server->idle, on_idle, server->options->idle_exit_seconds * 1000, 0);
    else
        uv_timer_stop(&server->idle);
}

static void on_accept(struct listener *listener, int socket)
{
    connection_open(container_of(listener, struct server, listener), socket);
}

static void give_up(struct server *server, const struct failure *failure)
{
    server->exit_status = EXIT_FAILURE;
    server_stop(server, failure->message);
}

static void on_misconfigured(struct fleet *fleet, const struct failure *failure)
{
    give_up(container_of(fleet, struct server, fleet), failure);
}

static void on_devices_changed(struct device_watcher *watcher)
{
    struct server *server = container_of(watcher, struct server, watcher);
    restore_to_devices(server);
    manager_tell_status(&server->manager);
}

static void on_signal(uv_signal_t *handle, int number)
{
    struct server *server = handle->data;
    if (server->is_stopping)
        drain_cut_short(&server->drain, "a second signal");
    else
        server_stop(server, number == SIGINT ? "SIGINT" : "SIGTERM");
}

/*
 * The handle stays open until the loop ends, but does not keep it alive. So a second signal cannot
 * kill kilnd while it reaps its workers.
 */
static void watch_signal(struct server *server, uv_signal_t *handle, int number)
{
    uv_signal_init(server->loop, handle);
    handle->data = server;
    uv_signal_start(handle, on_signal, number);
    uv_unref((uv_handle_t *)handle);
}

/* Closing alone would restore the default, and a late signal would change the exit status. */
static void ignore_signal(uv_signal_t *handle)
{
    int number = handle->signum;
    uv_close((uv_handle_t *)handle, NULL);
    (void)signal(number, SIG_IGN);
}

static void open_to_clients(struct server *server)
{
    if (server->is_open)
        return;
    server->is_open = true;
    struct failure cause, failure;
    if (restore_names(server, &cause)) {
        failure_set(&failure, cause.status, "cannot restore the named arrays: %s", cause.message);
        give_up(server, &failure);
        return;
    }
    listener_start(&server->listener);
    server_review_idleness(server);
}

/* The daemon is ready once every device is, or has failed. */
static void await_devices(struct waiter *waiter, const struct failure *failure)
{
    struct server *server = container_of(waiter, struct server, start);
    struct fleet *fleet = &server->fleet;
    /* A wrong --device stops the daemon. Leave the stored arrays for the next one. */
    if (server->is_stopping || (failure && failure->status == STATUS_NOT_FOUND))
        return;
    if (fleet->discovery.is_searching) {
        fleet_wait(fleet, waiter);
        return;
    }
    for (uint32_t i = 0; i < fleet->count; i++) {
        if (fleet->devices[i].state == DEVICE_STARTING) {
            device_wait(&fleet->devices[i], waiter);
            return;
        }
    }
    open_to_clients(server);
    if (!server->is_stopping)
        manager_tell_ready(&server->manager, fleet);
}

static enum status start_listening(struct server *server, struct failure *failure)
{
    enum status status = manager_open(&server->manager, server->loop, failure);
    if (status)
        return status;
    int given = server->manager.socket;
    server->manager.socket = -1;
    return listener_open(&server->listener, server->loop, given, server->options->socket, on_accept,
                         failure);
}

static void serve(struct server *server)
{
    struct failure failure;
    if (start_listening(server, &failure)) {
        log_error("%s", failure.message);
        server->exit_status = EXIT_FAILURE;
        return;
    }
    log_line("listening on %s", server->listener.address.sun_path);

    uv_timer_init(server->loop, &server->idle);
    server->start.wake = await_devices;
    list_init(&server->start.link);
    /* Stored arrays are restored once their devices are known. Clients must wait until then. */
    if (!manager_has_stored(&server->manager))
        open_to_clients(server);
    server->watcher.on_change = on_devices_changed;
    fleet_start(&server->fleet, server->loop, server->options, &server->watcher, on_misconfigured);
    await_devices(&server->start, NULL);
    uv_run(server->loop, UV_RUN_DEFAULT);
}

int server_run(const struct options *options)
{
    struct server server = {.loop = uv_default_loop(), .options = options};
    if (!server.loop) {
        log_error("cannot make an event loop");
        return EXIT_FAILURE;
    }
    server.started_at_ms = uv_now(server.loop);
    server.accounts.quotas = &options->limits.quotas;
    list_init(&server.connections);
    watch_signal(&server, &server.signals[0], SIGTERM);
    watch_signal(&server, &server.signals[1], SIGINT);

    serve(&server);

    manager_free(&server.manager);
    ignore_signal(&server.signals[1]);
    ignore_signal(&server.signals[0]);
    uv_run(server.loop, UV_RUN_DEFAULT);
    uv_loop_close(server.loop);
    fleet_free(&server.fleet);
    accounts_free(&server.accounts);
    return server.exit_status;
}
