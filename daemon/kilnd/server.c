#include "daemon/kilnd/server.h"

#include "daemon/common/log.h"
#include "daemon/kilnd/connection.h"

#include <stdlib.h>

void server_stop(struct server *server, const char *reason)
{
    if (server->is_stopping)
        return;
    server->is_stopping = true;
    log_line("stopping: %s", reason);

    listener_close(&server->listener);
    uv_close((uv_handle_t *)&server->idle, NULL);
    fleet_stop(&server->fleet);
    list_for_each (link, &server->connections)
        connection_close(container_of(link, struct connection, link));
    names_free(&server->names);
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

static void on_misconfigured(struct fleet *fleet, const struct failure *failure)
{
    struct server *server = container_of(fleet, struct server, fleet);
    server->exit_status = EXIT_FAILURE;
    server_stop(server, failure->message);
}

static void on_signal(uv_signal_t *handle, int number)
{
    server_stop(handle->data, number == SIGINT ? "SIGINT" : "SIGTERM");
}

/* It does not keep the loop alive, so a second signal cannot cut the reaping short. */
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

static void serve(struct server *server)
{
    struct failure failure;
    if (listener_open(&server->listener, server->loop, server->options->socket, on_accept,
                      &failure)) {
        log_line("%s", failure.message);
        server->exit_status = EXIT_FAILURE;
        return;
    }
    log_line("listening on %s", server->listener.address.sun_path);

    uv_timer_init(server->loop, &server->idle);
    fleet_start(&server->fleet, server->loop, server->options, on_misconfigured);
    server_review_idleness(server);
    uv_run(server->loop, UV_RUN_DEFAULT);
}

int server_run(const struct options *options)
{
    struct server server = {.loop = uv_default_loop(), .options = options};
    if (!server.loop) {
        log_line("cannot make an event loop");
        return EXIT_FAILURE;
    }
    server.started_at_ms = uv_now(server.loop);
    server.accounts.quotas = &options->limits.quotas;
    list_init(&server.connections);
    watch_signal(&server, &server.signals[0], SIGTERM);
    watch_signal(&server, &server.signals[1], SIGINT);

    serve(&server);

    ignore_signal(&server.signals[1]);
    ignore_signal(&server.signals[0]);
    uv_run(server.loop, UV_RUN_DEFAULT);
    uv_loop_close(server.loop);
    fleet_free(&server.fleet);
    accounts_free(&server.accounts);
    return server.exit_status;
}
