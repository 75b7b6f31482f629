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
    RETRY_MS = 2,
    SIBLING_BYTES = sizeof(struct sockaddr_un) + sizeof ".lock"
};

enum status dial_address(const struct sockaddr_un *address, int *connected, struct failure *failure)
{
    const char *path = address->sun_path;
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return fail(failure, STATUS_SYSTEM, "cannot make a socket: %m");
    if (TEMP_FAILURE_RETRY(connect(fd, (const struct sockaddr *)address, sizeof *address)) == 0) {
        *connected = fd;
        return STATUS_OK;
    }

    enum status status;
    if (errno == ENOENT || errno == ECONNREFUSED)
        status = fail(failure, STATUS_NO_DAEMON, "no daemon is listening on %s", path);
    else if (errno == EACCES || errno == EPERM)
        status = fail(failure, STATUS_DENIED, "cannot connect to %s: permission denied", path);
    else
        status = fail(failure, STATUS_SYSTEM, "cannot connect to %s: %m", path);
    close(fd);
    return status;
}

static enum status knock(kiln_connection *connection, struct failure *failure)
{
    return dial_address(&connection->address, &connection->socket, failure);
}

static enum status knock_at(kiln_connection *connection, const char *path, struct failure *failure)
{
    enum status status = socket_path_address(path, &connection->address, failure);
    return status ? status : knock(connection, failure);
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

static enum status await_launched(kiln_connection *connection, int lifeline, const char *log,
                                  uint64_t deadline, struct failure *failure)
{
    for (;;) {
        bool gone = poll(&(struct pollfd){.fd = lifeline}, 1, RETRY_MS) > 0;
        enum status status = knock(connection, failure);
        if (status != STATUS_NO_DAEMON) {
            connection->started_daemon = !status && !gone;
            return status;
        }
        if (gone)
            return launch_explain_exit(log, failure);
        if (clock_ns() > deadline)
            return fail(failure, STATUS_NO_DAEMON, "the daemon did not listen within %d s; see %s",
                        START_SECONDS, log);
    }
}

static enum status start_alone(kiln_connection *connection, const char *daemon, const char *log,
                               struct failure *failure)
{
    const char *socket = connection->address.sun_path;
    uint64_t deadline = clock_ns() + START_SECONDS * UINT64_C(1000000000);
    enum status status;

    while ((status = knock(connection, failure)) == STATUS_NO_DAEMON && daemon_holds_lock(socket)) {
        if (clock_ns() > deadline)
            return fail(failure, STATUS_NO_DAEMON,
                        "a daemon holds %s.lock, but has not listened for %d s", socket,
                        START_SECONDS);
        poll(NULL, 0, RETRY_MS);
    }
    if (status != STATUS_NO_DAEMON)
        return status;

    int lifeline;
    status = launch_daemon(daemon, socket, log, &lifeline, failure);
    if (status)
        return status;
    status = await_launched(connection, lifeline, log, deadline, failure);
    close(lifeline);
    return status;
}

/* Processes that race to start a daemon take turns, by locking its log. */
static enum status start_own(kiln_connection *connection, const char *daemon,
                             struct failure *failure)
{
    char log[SIBLING_BYTES];
    enum status status = socket_path_own(true, &connection->address, failure);
    if (status)
        return status;
    (void)snprintf(log, sizeof log, "%s.log", connection->address.sun_path);
    int turn = open(log, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (turn < 0)
        return fail(failure, STATUS_SYSTEM, "cannot start a daemon: %s: %m", log);

    if (TEMP_FAILURE_RETRY(flock(turn, LOCK_EX)) != 0)
        status = fail(failure, STATUS_SYSTEM, "cannot lock %s: %m", log);
    else
        status = start_alone(connection, daemon, log, failure);
    flock(turn, LOCK_UN); /* closing is not enough if another thread has forked */
    close(turn);
    return status;
}

enum status dial(kiln_connection *connection, const char *path, const char *daemon,
                 struct failure *failure)
{
    if (!path)
        path = socket_path_from_environment();
    if (path)
        return knock_at(connection, path, failure);

    enum status status = socket_path_own(false, &connection->address, failure);
    if (!status)
        status = knock(connection, failure);
    if (status != STATUS_NO_DAEMON)
        return status;

    struct sockaddr_un own = connection->address;
    status = knock_at(connection, SOCKET_PATH_SYSTEM, failure);
    if (status != STATUS_NO_DAEMON)
        return status;
    if (daemon)
        return start_own(connection, daemon, failure);
    return fail(failure, STATUS_NO_DAEMON, "no daemon is listening on %s or %s", own.sun_path,
                SOCKET_PATH_SYSTEM);
}
