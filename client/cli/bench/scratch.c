#include "client/cli/bench/scratch.h"

#include "client/cli/io.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    RETRY_US = 5000
};

/* It dies with this process, whatever ends that. */
static pid_t spawn(const char *program, const char *socket, const char *policy)
{
    pid_t pid = fork();
    if (pid != 0)
        return pid;
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    execl(program, program, "--socket", socket, policy ? "--policy" : NULL, policy, NULL);
    complain("cannot start %s: %s", program, strerror(errno));
    _exit(EXIT_FAILURE);
}

kiln_connection *scratch_daemon_start(struct scratch_daemon *daemon,
                                      const struct invocation *invocation, const char *policy)
{
    char program[PATH_MAX] = "kilnd", socket[PATH_MAX + 16];
    kiln_options options = KILN_OPTIONS_INIT;

    *daemon = (struct scratch_daemon){0};
    (void)snprintf(daemon->folder, sizeof daemon->folder, "%s/kiln-XXXXXX", scratch_folder());
    if (!mkdtemp(daemon->folder)) {
        *daemon->folder = '\0';
        scratch_failed(errno);
        return NULL;
    }
    (void)snprintf(socket, sizeof socket, "%s/socket", daemon->folder);
    find_daemon(program);
    daemon->pid = spawn(program, socket, policy);
    options.socket = socket;
    options.device = invocation->device;

    for (; daemon->pid > 0 && waitpid(daemon->pid, NULL, WNOHANG) == 0; usleep(RETRY_US)) {
        kiln_connection *connection;
        kiln_status status = kiln_connect(&options, &connection);
        if (status == KILN_OK)
            return connection;
        if (status != KILN_NO_DAEMON)
            check_status(connection, status);
        kiln_close(connection);
        if (status != KILN_NO_DAEMON)
            return NULL;
    }
    daemon->pid = 0;
    complain("the scratch daemon did not start");
    return NULL;
}

void scratch_daemon_stop(struct scratch_daemon *daemon)
{
    char lock[PATH_MAX + 16];
    if (daemon->pid > 0) {
        kill(daemon->pid, SIGTERM);
        waitpid(daemon->pid, NULL, 0);
    }
    if (*daemon->folder) {
        (void)snprintf(lock, sizeof lock, "%s/socket.lock", daemon->folder);
        unlink(lock);
        rmdir(daemon->folder);
    }
}
