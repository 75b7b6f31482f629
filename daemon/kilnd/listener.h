/* The listening socket, and the lock that gives its path to one daemon. */
#ifndef KILN_KILND_LISTENER_H
#define KILN_KILND_LISTENER_H

#include "proto/failure.h"

#include <sys/un.h>
#include <uv.h>

struct listener {
    struct sockaddr_un address;
    ino_t inode; /* of the socket's file */
    int lock;
    int socket;
    uv_poll_t poll;
    uv_timer_t pause;
    void (*on_accept)(struct listener *listener, int socket); /* which then owns the socket */
};

/* `path` may be NULL, for the default. After a failure there is nothing to close. */
enum status listener_open(struct listener *listener, uv_loop_t *loop, const char *path,
                          void (*on_accept)(struct listener *listener, int socket),
                          struct failure *failure);
/* Accepts a client, if one is waiting. */
void listener_accept(struct listener *listener);
/* Frees the path for another daemon at once. The struct must last until the loop ends. */
void listener_close(struct listener *listener);

#endif
