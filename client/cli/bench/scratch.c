#include "client/cli/bench/scratch.h"

#include "client/cli/atomic_file.h"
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
    hold_signals(false);
    execl(program, program, "--socket", socket, policy ? "--policy" : NULL, policy, NULL);
    complain("cannot start %s: %s", program, strerror(errno));
    _exit(EXIT_FAILURE);
}

/* Safe in a signal's handler. */
static void end(struct scratch_daemon *daemon, int signal_number)
{
    if (daemon->pid > 0) {
        kill(daemon->pid, signal_number);
        waitpid(daemon->pid, NULL, 0);
        daemon->pid = 0;
    }
    if (*daemon->folder) {
        unlink(daemon->socket);
        unlink(daemon->lock);
        rmdir(daemon->folder);
    }
}

/* An orderly stop would wait for the call in flight. */
static void end_at_once(void *daemon)
{
    end(daemon, SIGKILL);
}

/* With signals held. Gives 0 or an errno value. */
static int launch(struct scratch_daemon *daemon, const char *policy)
{
    char program[PATH_MAX] = "kilnd";
    *daemon = (struct scratch_daemon){0};
    (void)snprintf(daemon->folder, sizeof daemon->folder, "%s/kiln-XXXXXX", scratch_folder());
    if (!mkdtemp(daemon->folder)) {
        *daemon->folder = '\0';
        return errno;
    }
    (void)snprintf(daemon->socket, sizeof daemon->socket, "%s/socket", daemon->folder);
    (void)snprintf(daemon->lock, sizeof daemon->lock, "%s/socket.lock", daemon->folder);
    find_daemon(program);
    daemon->pid = spawn(program, daemon->socket, policy);
    undo_on_signal(end_at_once, daemon);
    return 0;
}

kiln_connection *scratch_daemon_start(struct scratch_daemon *daemon,
                                      const struct invocation *invocation, const char *policy)
{
    hold_signals(true);
    int error = launch(daemon, policy);
    hold_signals(false);
    if (error) {
        scratch_failed(error);
        return NULL;
    }

    kiln_options options = KILN_OPTIONS_INIT;
    options.socket = daemon->socket;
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
    end(daemon, SIGTERM);
    hold_signals(true);
    undo_on_signal(NULL, NULL);
    hold_signals(false);
}
