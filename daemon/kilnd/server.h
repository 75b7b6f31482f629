/* The daemon as a whole: what it holds, and its start and end. */
#ifndef KILN_KILND_SERVER_H
#define KILN_KILND_SERVER_H

#include "daemon/kilnd/drain.h"
#include "daemon/kilnd/fleet.h"
#include "daemon/kilnd/listener.h"
#include "daemon/kilnd/manager.h"
#include "daemon/kilnd/names.h"

struct server {
    uv_loop_t *loop;
    const struct options *options;
    uint64_t started_at_ms;

    struct manager manager;
    struct listener listener;
    struct fleet fleet;
    struct device_watcher watcher;
    struct accounts accounts;
    struct names names;
    struct list connections; /* the open ones */
    uint64_t last_connection_id;

    uv_signal_t signals[2];
    uv_timer_t idle;
    struct waiter start; /* for each device in turn */
    struct drain drain;
    bool is_open;
    bool is_stopping;
    int exit_status;
};

/* Serves until it is stopped and every worker has been reaped. Returns the exit status. */
int server_run(const struct options *options);
/* Accepts nobody more, lets the calls in flight finish, and then ends everything. */
void server_stop(struct server *server, const char *reason);
/* Restarts or cancels the --idle-exit timer, according to whether the daemon is idle. */
void server_review_idleness(struct server *server);

#endif
