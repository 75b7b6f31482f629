/* The daemon as a whole: what it holds, and its start and end. */
#ifndef KILN_KILND_SERVER_H
#define KILN_KILND_SERVER_H

#include "daemon/kilnd/fleet.h"
#include "daemon/kilnd/listener.h"
#include "daemon/kilnd/names.h"

struct server {
    uv_loop_t *loop;
    const struct options *options;
    uint64_t started_at_ms;

    struct listener listener;
    struct fleet fleet;
    struct accounts accounts;
    struct names names;
    struct list connections; /* the open ones */
    uint64_t last_connection_id;

    uv_signal_t signals[2];
    uv_timer_t idle;
    bool is_stopping;
    int exit_status;
};

/* Serves until it is stopped and every worker has been reaped. Returns the exit status. */
int server_run(const struct options *options);
void server_stop(struct server *server, const char *reason);
/* Starts the wait of --idle-exit afresh, or ends it, as is now due. */
void server_review_idleness(struct server *server);

#endif
