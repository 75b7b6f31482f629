/* The wheel's daemon is a user's own, so it has no libsystemd. It tells systemd nothing, and
   refuses to start with descriptors from it. */
#ifndef KILN_WHEEL_SD_DAEMON_H
#define KILN_WHEEL_SD_DAEMON_H

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#define SD_LISTEN_FDS_START 3
#define sd_is_socket(...) 0
#define sd_is_socket_unix(...) 0
#define sd_pid_notify_with_fds(pid, unset_environment, state, fds, count) ((void)(fds), 0)
#define sd_watchdog_enabled(...) 0

/* Inlined, it would make GCC warn of a path that its caller cannot take. */
__attribute__((noipa)) static int sd_listen_fds_with_names(int unset_environment, char ***names)
{
    (void)unset_environment, (void)names;
    const char *pid = getenv("LISTEN_PID");
    return pid && strtol(pid, NULL, 10) == getpid() ? -ENOTSUP : 0;
}

#endif
