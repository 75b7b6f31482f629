#include "client/cli/command.h"

#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

enum {
    SILENT_SECONDS = 10
};

int check_status(kiln_connection *connection, kiln_status status)
{
    return status == KILN_OK ? EXIT_SUCCESS : failed("%s", kiln_error(connection));
}

const char *find_daemon(char *path)
{
    static const char name[] = "kilnd";
    ssize_t length = readlink("/proc/self/exe", path, PATH_MAX - sizeof name);
    char *slash = length > 0 ? memrchr(path, '/', (size_t)length) : NULL;
    if (!slash)
        return NULL;
    memcpy(slash + 1, name, sizeof name);
    return path;
}

/* Says once why nothing happens. A signal is what ends the wait. */
static int mention_silence(void *context, int64_t unanswered_us)
{
    static atomic_flag mentioned = ATOMIC_FLAG_INIT;
    (void)context;
    if (unanswered_us > SILENT_SECONDS * INT64_C(1000000) && !atomic_flag_test_and_set(&mentioned))
        complain("still waiting for kilnd, which has not answered for %d s; it may be starting, "
                 "restarting or stopped",
                 SILENT_SECONDS);
    return 0;
}

kiln_connection *connect_to_device(const struct invocation *invocation, const char *device)
{
    char daemon[PATH_MAX];
    kiln_options options = KILN_OPTIONS_INIT;
    options.socket = invocation->socket;
    options.waiting = mention_silence;
    options.device = device ? device : invocation->device;
    options.daemon = find_daemon(daemon);

    kiln_connection *connection = NULL;
    kiln_status status = kiln_connect(&options, &connection);
    if (connection && kiln_started_daemon(connection))
        complain("started your own daemon on %s; 'kiln stop' ends it", kiln_socket(connection));
    if (check_status(connection, status) == EXIT_SUCCESS)
        return connection;
    kiln_close(connection);
    return NULL;
}

kiln_status connect_to_daemon(const struct invocation *invocation, kiln_connection **connection)
{
    kiln_options options = KILN_OPTIONS_INIT;
    options.socket = invocation->socket;
    options.waiting = mention_silence;
    options.device = "none";
    return kiln_connect(&options, connection);
}
