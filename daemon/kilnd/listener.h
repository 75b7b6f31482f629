/* The listening socket, and the lock that gives its path to one daemon. */
#ifndef KILN_KILND_LISTENER_H
#define KILN_KILND_LISTENER_H

#include "proto/failure.h"

#include <stdbool.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <uv.h>

struct listener {
    const char *path; /* NULL for the user's own */
    struct sockaddr_un address;
    struct stat file; /* the socket's */
    int lock;         /* -1 for systemd's socket, whose file is not the daemon's to remove */
    int socket;
    uv_poll_t poll;
    uv_timer_t pause;
    uv_timer_t check;    /* makes the file again if it has been removed */
    bool is_unreachable; /* the last check could not */
    void (*on_accept)(struct listener *listener, int socket); /* which then owns the socket */
};

/*
 * Takes `given`, a socket that listens already; or with -1, listens on `path`, which may be NULL
 * for the default, and outlasts the listener. Clients wait until listener_start(). After a failure
 * there is nothing to close.
 */
enum status listener_open(struct listener *listener, uv_loop_t *loop, int given, const char *path,
                          void (*on_accept)(struct listener *listener, int socket),
                          struct failure *failure);
void listener_start(struct listener *listener);
/* Accepts a client, if one is waiting. */
void listener_accept(struct listener *listener);
/* Frees the path for another daemon at once. The struct must last until the loop ends. */
void listener_close(struct listener *listener);

#endif
