#include "daemon/kilnd/listener.h"

#include "daemon/common/descriptors.h"
#include "daemon/common/list.h"
#include "daemon/common/log.h"
#include "proto/socket_path.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    SOCKET_TYPE = SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC,
    PAUSE_MS = 50,
    CHECK_MS = 1000,
};

static void on_readable(uv_poll_t *poll, int status, int events)
{
    (void)status;
    (void)events;
    listener_accept(container_of(poll, struct listener, poll));
}

static void on_pause_over(uv_timer_t *timer)
{
    listener_start(container_of(timer, struct listener, pause));
}

void listener_accept(struct listener *listener)
{
    if (descriptors_allow_accept(listener->socket)) {
        int socket = accept4(listener->socket, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (socket >= 0)
            listener->on_accept(listener, socket);
        if (socket >= 0 || errno == EAGAIN || errno == ECONNABORTED)
            return;
    }
    /* Clients wait in the backlog until there is room; polling meanwhile would spin. */
    uv_poll_stop(&listener->poll);
    uv_timer_start(&listener->pause, on_pause_over, PAUSE_MS, 0);
}

static enum status refuse_live(const char *path, struct failure *failure)
{
    return fail(failure, STATUS_SYSTEM, "another daemon is already listening on %s", path);
}

static bool is_at_path(const struct stat *file, const char *path)
{
    struct stat found;
    return lstat(path, &found) == 0 && found.st_dev == file->st_dev && found.st_ino == file->st_ino;
}

/* The file is never removed, as two daemons could then each lock a file of that name. */
static enum status take_lock(struct listener *listener, struct failure *failure)
{
    const char *path = listener->address.sun_path;
    char lock_path[sizeof listener->address.sun_path + sizeof ".lock"];
    (void)snprintf(lock_path, sizeof lock_path, "%s.lock", path);

    struct stat opened;
    if (listener->lock < 0 || fstat(listener->lock, &opened) || !is_at_path(&opened, lock_path)) {
        descriptor_close(&listener->lock);
        listener->lock =
            open(lock_path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, S_IRUSR | S_IWUSR);
    }
    if (listener->lock < 0)
        return fail(failure, STATUS_SYSTEM, "cannot open %s: %m", lock_path);
    if (flock(listener->lock, LOCK_EX | LOCK_NB) == 0)
        return STATUS_OK;
    if (errno == EWOULDBLOCK)
        return refuse_live(path, failure);
    return fail(failure, STATUS_SYSTEM, "cannot lock %s: %m", lock_path);
}

/* Holding the lock is not enough: a live daemon's lock file may have been deleted. */
static enum status remove_stale_socket(const struct sockaddr_un *address, struct failure *failure)
{
    const char *path = address->sun_path;
    struct stat info;
    if (lstat(path, &info) != 0)
        return STATUS_OK;
    if (!S_ISSOCK(info.st_mode))
        return fail(failure, STATUS_SYSTEM, "%s exists and is not a socket", path);

    int probe = socket(AF_UNIX, SOCKET_TYPE, 0);
    if (probe < 0)
        return fail(failure, STATUS_SYSTEM, "cannot make a socket: %m");
    bool is_stale = connect(probe, (const struct sockaddr *)address, sizeof *address) != 0 &&
                    errno == ECONNREFUSED;
    close(probe);
    if (!is_stale)
        return refuse_live(path, failure);
    if (unlink(path) != 0)
        return fail(failure, STATUS_SYSTEM, "cannot remove the stale socket %s: %m", path);
    return STATUS_OK;
}

/* The caller closes `*made`, also after a failure. */
static enum status make_socket(struct listener *listener, int *made, struct failure *failure)
{
    const struct sockaddr_un *address = &listener->address;
    if (take_lock(listener, failure) || remove_stale_socket(address, failure))
        return failure->status;
    *made = socket(AF_UNIX, SOCKET_TYPE, 0);
    if (*made < 0 || bind(*made, (const struct sockaddr *)address, sizeof *address) != 0 ||
        listen(*made, SOMAXCONN) != 0 || lstat(address->sun_path, &listener->file) != 0)
        return fail(failure, STATUS_SYSTEM, "cannot listen on %s: %m", address->sun_path);
    return STATUS_OK;
}

static enum status find_address(struct listener *listener, struct failure *failure)
{
    return listener->path ? socket_path_address(listener->path, &listener->address, failure)
                          : socket_path_own(true, &listener->address, failure);
}

/* The new socket takes the old one's descriptor, so that the same handle can watch it. */
static enum status replace_socket(struct listener *listener, struct failure *failure)
{
    int made = -1;
    enum status status = find_address(listener, failure);
    if (!status)
        status = make_socket(listener, &made, failure);
    if (!status) {
        bool was_watched = uv_is_active((uv_handle_t *)&listener->poll);
        uv_poll_stop(&listener->poll);
        if (dup3(made, listener->socket, O_CLOEXEC) < 0)
            status = fail(failure, STATUS_SYSTEM, "cannot keep the new socket: %m");
        if (was_watched)
            listener_start(listener);
    }
    descriptor_close(&made);
    return status;
}

/* Without its file, the daemon would keep its arrays and the lock out of everyone's reach. */
static void on_check_due(uv_timer_t *timer)
{
    struct listener *listener = container_of(timer, struct listener, check);
    struct failure failure;
    if (is_at_path(&listener->file, listener->address.sun_path))
        return;
    enum status status = replace_socket(listener, &failure);
    if (!status)
        log_warning("%s was removed; listening there again", listener->address.sun_path);
    else if (!listener->is_unreachable)
        log_error("the socket was removed, and no client can connect: %s", failure.message);
    listener->is_unreachable = status != STATUS_OK;
}

static enum status claim_path(struct listener *listener, const char *path, struct failure *failure)
{
    listener->path = path ? path : socket_path_from_environment();
    enum status status = find_address(listener, failure);
    return status ? status : make_socket(listener, &listener->socket, failure);
}

static enum status learn_path(struct listener *listener, struct failure *failure)
{
    socklen_t room = sizeof listener->address - 1;
    if (getsockname(listener->socket, (struct sockaddr *)&listener->address, &room) != 0)
        return fail(failure, STATUS_SYSTEM, "cannot examine systemd's socket: %m");
    return STATUS_OK;
}

enum status listener_open(struct listener *listener, uv_loop_t *loop, int given, const char *path,
                          void (*on_accept)(struct listener *listener, int socket),
                          struct failure *failure)
{
    *listener = (struct listener){.lock = -1, .socket = given, .on_accept = on_accept};
    enum status status =
        given >= 0 ? learn_path(listener, failure) : claim_path(listener, path, failure);
    if (!status && uv_poll_init(loop, &listener->poll, listener->socket) != 0)
        status = fail(failure, STATUS_SYSTEM, "cannot watch %s: %m", listener->address.sun_path);
    if (status) {
        descriptor_close(&listener->socket);
        descriptor_close(&listener->lock);
        return status;
    }
    uv_timer_init(loop, &listener->pause);
    uv_timer_init(loop, &listener->check);
    if (given < 0)
        uv_timer_start(&listener->check, on_check_due, CHECK_MS, CHECK_MS);
    return STATUS_OK;
}

void listener_start(struct listener *listener)
{
    uv_poll_start(&listener->poll, UV_READABLE, on_readable);
}

void listener_close(struct listener *listener)
{
    /* If the file was deleted, the path may be another daemon's by now. */
    if (listener->lock >= 0 && is_at_path(&listener->file, listener->address.sun_path))
        unlink(listener->address.sun_path);

    uv_close((uv_handle_t *)&listener->check, NULL);
    uv_close((uv_handle_t *)&listener->pause, NULL);
    uv_close((uv_handle_t *)&listener->poll, NULL);
    descriptor_close(&listener->socket);
    descriptor_close(&listener->lock);
}
