#include "daemon/kilnd/peer.h"

#include "daemon/common/descriptors.h"
#include "daemon/common/number.h"
#include "daemon/common/quota.h"

#include <errno.h>
#include <grp.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

static enum status read_groups(struct peer *peer, int socket, struct failure *failure)
{
    socklen_t length = 0;
    if (getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, NULL, &length) == 0 || errno != ERANGE)
        return STATUS_OK;

    peer->groups = malloc(length);
    if (!peer->groups)
        return fail_no_memory(failure);
    if (getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, peer->groups, &length) != 0)
        return fail(failure, STATUS_SYSTEM, "cannot learn the client's groups: %m");
    peer->group_count = length / sizeof(gid_t);
    return STATUS_OK;
}

enum status peer_open_pidfd(struct peer *peer, struct failure *failure)
{
    if (!peer->pid)
        return STATUS_OK;
    peer->pidfd = (int)syscall(SYS_pidfd_open, peer->pid, 0);
    if (peer->pidfd < 0 && errno == ESRCH)
        return fail(failure, STATUS_FORKED, "the process that opened this connection has gone");
    /* Some sandboxes forbid pidfd_open(). Then only the socket's hang-up shows an exit. */
    if (peer->pidfd < 0 && (errno == ENOSYS || errno == EPERM))
        return STATUS_OK;

    enum status status = descriptor_admit(peer->pidfd, failure);
    if (status)
        descriptor_close(&peer->pidfd);
    return status;
}

enum status peer_identify(struct peer *peer, int socket, struct failure *failure)
{
    struct ucred credentials;
    socklen_t length = sizeof credentials;

    *peer = (struct peer){.pidfd = -1};
    if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &credentials, &length) != 0)
        return fail(failure, STATUS_SYSTEM, "cannot learn who the client is: %m");
    peer->pid = credentials.pid;
    peer->uid = credentials.uid;
    peer->gid = credentials.gid;
    return read_groups(peer, socket, failure);
}

void peer_free(struct peer *peer)
{
    descriptor_close(&peer->pidfd);
    free(peer->groups);
}

enum status group_find(const char *name, gid_t *gid, struct failure *failure)
{
    uint64_t number;
    const struct group *entry = getgrnam(name);
    if (entry)
        number = entry->gr_gid;
    else if (number_parse("a group", name, 0, UINT32_MAX, &number, failure))
        return fail(failure, STATUS_NOT_FOUND, "there is no group '%s'", name);
    *gid = (gid_t)number;
    return STATUS_OK;
}

bool peer_is_in_group(const struct peer *peer, gid_t gid)
{
    for (size_t i = 0; i < peer->group_count; i++) {
        if (peer->groups[i] == gid)
            return true;
    }
    return peer->gid == gid;
}

bool peer_is_administrator(const struct peer *peer)
{
    return uid_is_administrator(peer->uid);
}
