/* One client's control socket: its life, and the one request that it has in progress. */
#ifndef KILN_KILND_CONNECTION_H
#define KILN_KILND_CONNECTION_H

#include "daemon/kilnd/server.h"

struct connection;

/*
 * One step of a request. It fails, which answers the client; or it ends with connection_reply(),
 * connection_order() or a wait.
 */
typedef enum status request_step(struct connection *connection, struct failure *failure);
/* The step that takes a worker's report of success. */
typedef enum status report_step(struct connection *connection, struct frame *report,
                                struct failure *failure);

struct buffer {
    uint64_t id;
    struct buffer_memory *memory; /* held */
    struct charge charge;
    bool is_read_only;
    uint64_t generation; /* of the last worker that it was granted to; 0 if none */
};

struct request {
    struct frame frame;
    const Wire__Request *message; /* NULL between requests */
    uint64_t began_ns;

    request_step *step; /* the last one run; runs again after a wait, or if its worker is lost */
    request_step *fallback; /* NULL, or what runs in its place if the wait fails */
    report_step *on_success;
    struct waiter waiter;
    struct order order;
    bool has_order;
    uint32_t workers_lost;

    /* What the request has acquired so far. It is freed when the request ends. */
    struct buffer *new_buffer;
    struct named *opened; /* a copy, as the name may be replaced meanwhile */
    int stream_fds[2];
};

struct connection {
    struct list link;
    struct server *server;
    uint64_t id;
    struct channel channel;
    struct peer peer;
    uv_poll_t peer_watch;
    struct user *user;
    struct charge socket_charge;
    struct failure refusal; /* if set, it answers the first request, unless that is excused */

    bool is_greeted;
    struct device *device; /* NULL for "none" */
    struct charge charge;
    uint64_t generation; /* of the last worker that was told of it */
    struct map buffers;
    uint64_t last_buffer_id;
    struct request request;

    char process[LIMIT_PROCESS_BYTES + 1]; /* as the client reported it; not verified */
    bool has_had_stream;
    uint32_t tally;
    uint64_t counts[TALLY_COUNTERS]; /* as last gathered */

    bool is_closed;
    bool is_dropped;
    struct order drop;
    uint32_t holds; /* open handles and unanswered orders; it is freed with the last */
};

/* Takes the socket. */
void connection_open(struct server *server, int socket);
/* Its buffers are freed later, once the worker has let go of them. */
void connection_close(struct connection *connection);

/* These end a step, and return its status. */

/* Ends the request. The descriptors stay the caller's. */
enum status connection_reply(struct connection *connection, const Wire__Reply *reply,
                             const int *fds, uint32_t fd_count);
enum status connection_reply_done(struct connection *connection);
/* Continues with another step, which becomes the one that a retry runs. */
enum status connection_continue(struct connection *connection, request_step *step,
                                struct failure *failure);
/* For a device that is not ready. */
enum status connection_await_worker(struct connection *connection);
/* For a device that is ready. The descriptors stay the caller's. */
enum status connection_order(struct connection *connection, Wire__Order *order, const int *fds,
                             uint32_t fd_count, report_step *on_success, struct failure *failure);

/* Takes NULL. */
void buffer_free(struct buffer *buffer);

#endif
