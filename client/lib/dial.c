#include "client/lib/dial.h"

#include "client/lib/launch.h"
#include "proto/clock.h"
#include "proto/socket_path.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    START_SECONDS = 30,
    SIBLING_BYTES = sizeof(struct sockaddr_un) + sizeof ".lock"
};

enum status dial_address(struct patience *patience, const struct sockaddr_un *address,
                         int *connected, struct failure *failure)
{
    const char *path = address->sun_path;
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0)
        return fail(failure, STATUS_SYSTEM, "cannot make a socket: %m");
    int error;
    do /* EAGAIN: the daemon accepts nobody, and its backlog is full */
        error = connect(fd, (const struct sockaddr *)address, sizeof *address) == 0 ? 0 : errno;
    while (error == EAGAIN && patience_pause(patience));
    if (!error && fcntl(fd, F_SETFL, 0) == 0) { /* make it blocking */
        *connected = fd;
        return STATUS_OK;
    }

    enum status status;
    if (error == EAGAIN)
        status = fail_interrupted(failure);
    else if (errno == ENOENT || errno == ECONNREFUSED)
        status = fail(failure, STATUS_NO_DAEMON, "no daemon is listening on %s", path);
    else if (errno == EACCES || errno == EPERM)
        status = fail(failure, STATUS_DENIED, "cannot connect to %s: permission denied", path);
    else
        status = fail(failure, STATUS_SYSTEM, "cannot connect to %s: %m", path);
    close(fd);
    return status;
}

static enum status knock(struct patience *patience, struct failure *failure)
{
    kiln_connection *connection = patience->connection;
    return dial_address(patience, &connection->address, &connection->socket, failure);
}

static enum status knock_at(struct patience *patience, const char *path, struct failure *failure)
{
    enum status status = socket_path_address(path, &patience->connection->address, failure);
    return status ? status : knock(patience, failure);
}

/* A daemon holds its lock from before it listens until after it has stopped. */
static bool daemon_holds_lock(const char *socket)
{
    char path[SIBLING_BYTES];
    (void)snprintf(path, sizeof path, "%s.lock", socket);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    bool held = flock(fd, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    flock(fd, LOCK_UN);
    close(fd);
    return held;
}

static enum status await_launched(struct patience *patience, int lifeline, const char *log,
                                  uint64_t deadline, struct failure *failure)
{
    for (;;) {
        if (!patience_pause(patience))
            return fail_interrupted(failure);
        bool gone = poll(&(struct pollfd){.fd = lifeline}, 1, 0) > 0;
        enum status status = knock(patience, failure);
        if (status != STATUS_NO_DAEMON) {
            patience->connection->started_daemon = !status && !gone;
            return status;
        }
        if (gone)
            return launch_explain_exit(log, failure);
        if (clock_ns() > deadline)
            return fail(failure, STATUS_NO_DAEMON, "the daemon did not listen within %d s; see %s",
                        START_SECONDS, log);
    }
}

static enum status start_alone(struct patience *patience, const char *daemon, const char *log,
                               struct failure *failure)
{
    const char *socket = patience->connection->address.sun_path;
    uint64_t deadline = clock_ns() + START_SECONDS * UINT64_C(1000000000);
    enum status status;

    while ((status = knock(patience, failure)) == STATUS_NO_DAEMON && daemon_holds_lock(socket)) {
        if (clock_ns() > deadline)
            return fail(failure, STATUS_NO_DAEMON,
                        "a daemon holds %s.lock, but has not listened for %d s", socket,
                        START_SECONDS);
        if (!patience_pause(patience))
            return fail_interrupted(failure);
    }
    if (status != STATUS_NO_DAEMON)
        return status;

    int lifeline;
    status = launch_daemon(daemon, socket, log, &lifeline, failure);
    if (status)
        return status;
    status = await_launched(patience, lifeline, log, deadline, failure);
    close(lifeline);
    return status;
}

static enum status lock_log(struct patience *patience, int fd, const char *log,
                            struct failure *failure)
{
    while (flock(fd, LOCK_EX | LOCK_NB) != 0) {
        if (errno != EWOULDBLOCK)
            return fail(failure, STATUS_SYSTEM, "cannot lock %s: %m", log);
        if (!patience_pause(patience))
            return fail_interrupted(failure);
    }
    return STATUS_OK;
}

/* Processes that race to start a daemon take turns, by locking its log. */
static enum status start_own(struct patience *patience, const char *daemon, struct failure *failure)
{
    kiln_connection *connection = patience->connection;
    char log[SIBLING_BYTES];
    enum status status = socket_path_own(true, &connection->address, failure);
    if (status)
        return status;
    (void)snprintf(log, sizeof log, "%s.log", connection->address.sun_path);
    int turn = open(log, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (turn < 0)
        return fail(failure, STATUS_SYSTEM, "cannot start a daemon: %s: %m", log);

    status = lock_log(patience, turn, log, failure);
    if (!status)
        status = start_alone(patience, daemon, log, failure);
    flock(turn, LOCK_UN); /* closing is not enough if another thread has forked */
    close(turn);
    return status;
}

enum status dial(struct patience *patience, const char *path, const char *daemon,
                 struct failure *failure)
{
    kiln_connection *connection = patience->connection;
    if (!path)
        path = socket_path_from_environment();
    if (path)
        return knock_at(patience, path, failure);

    enum status status = socket_path_own(false, &connection->address, failure);
    if (!status)
        status = knock(patience, failure);
    if (status != STATUS_NO_DAEMON)
        return status;

    struct sockaddr_un own = connection->address;
    status = knock_at(patience, SOCKET_PATH_SYSTEM, failure);
    if (status != STATUS_NO_DAEMON)
        return status;
    if (daemon)
        return start_own(patience, daemon, failure);
    return fail(failure, STATUS_NO_DAEMON, "no daemon is listening on %s or %s", own.sun_path,
                SOCKET_PATH_SYSTEM);
}
