/* Who is at the other end of a connection, as the kernel saw them when they connected. */
#ifndef KILN_KILND_PEER_H
#define KILN_KILND_PEER_H

#include "proto/failure.h"

#include <stdbool.h>
#include <sys/types.h>

struct peer {
    pid_t pid; /* 0 for a process that this PID namespace cannot see */
    uid_t uid;
    gid_t gid;
    gid_t *groups;
    size_t group_count;
    int pidfd; /* -1 where the process cannot be watched */
};

/* Free the peer even after a failure. */
enum status peer_identify(struct peer *peer, int socket, struct failure *failure);
enum status peer_open_pidfd(struct peer *peer, struct failure *failure);
void peer_free(struct peer *peer);

/* By name or number. */
enum status group_find(const char *name, gid_t *gid, struct failure *failure);
bool peer_is_in_group(const struct peer *peer, gid_t gid);
/* Root, or the daemon's own user. */
bool peer_is_administrator(const struct peer *peer);

#endif
