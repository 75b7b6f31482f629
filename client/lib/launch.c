#include "client/lib/launch.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    QUOTED_BYTES = 280
};

/* The caller may have threads, so only async-signal-safe calls are made from here on. */
static _Noreturn void become_daemon(char *const *arguments, int input, int log)
{
    static const char complaint[] = "kilnd could not be executed\n";
    sigset_t none;

    /* Either may be one of 0 to 2, if the caller had closed those. */
    input = fcntl(input, F_DUPFD, STDERR_FILENO + 1);
    log = fcntl(log, F_DUPFD, STDERR_FILENO + 1);
    if (dup2(input, STDIN_FILENO) < 0 || dup2(log, STDOUT_FILENO) < 0 ||
        dup2(log, STDERR_FILENO) < 0 || chdir("/") != 0)
        _exit(EXIT_FAILURE);
    closefrom(STDERR_FILENO + 1);

    for (int number = 1; number < NSIG; number++)
        (void)signal(number, SIG_DFL);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    execv(arguments[0], arguments);
    (void)!write(STDERR_FILENO, complaint, sizeof complaint - 1);
    _exit(EXIT_FAILURE);
}

/* Forks twice, so that the daemon is not the caller's child. Returns 0 or an errno. */
static int detach(char *const *arguments, int input, int log)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pid_t middle = _Fork(); /* runs none of the caller's fork handlers */
    if (middle == 0) {
        setsid();
        pid_t last = _Fork();
        if (last == 0)
            become_daemon(arguments, input, log);
        _exit(last < 0 ? errno : 0);
    }
    int error = middle < 0 ? errno : 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error)
        return error;

    int outcome = 0; /* stays 0 if the caller reaps children itself */
    TEMP_FAILURE_RETRY(waitpid(middle, &outcome, 0));
    return WEXITSTATUS(outcome);
}

/* The daemon gets one end of an unused pipe as standard input, so the other end shows its exit. */
static int launch_with_log(char *const *arguments, int log, int *lifeline)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return errno;
    int error = detach(arguments, ends[0], log);
    close(ends[0]);
    if (error)
        close(ends[1]);
    else
        *lifeline = ends[1];
    return error;
}

enum status launch_daemon(const char *program, const char *socket, const char *log, int *lifeline,
                          struct failure *failure)
{
    char path[PATH_MAX];
    char *arguments[] = {path, "--socket", (char *)socket, "--idle-exit", "60", NULL};

    if (*socket != '/')
        return fail(failure, STATUS_INVALID, "XDG_RUNTIME_DIR must be an absolute path");
    if (!realpath(program, path) || access(path, X_OK) != 0)
        return fail(failure, STATUS_NO_DAEMON, "cannot start %s: %m", program);
    int fd = open(log, O_WRONLY | O_TRUNC | O_APPEND | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return fail(failure, STATUS_SYSTEM, "cannot open %s: %m", log);

    int error = launch_with_log(arguments, fd, lifeline);
    close(fd);
    errno = error;
    return error ? fail(failure, STATUS_SYSTEM, "cannot start %s: %m", program) : STATUS_OK;
}

enum status launch_explain_exit(const char *log, struct failure *failure)
{
    char line[QUOTED_BYTES];
    char cause[QUOTED_BYTES] = "it exited without a word";
    bool at_line_start = true;

    FILE *file = fopen(log, "re");
    if (file) {
        while (fgets(line, sizeof line, file)) {
            size_t length = strcspn(line, "\n");
            if (at_line_start && length)
                (void)snprintf(cause, sizeof cause, "%.*s", (int)length, line);
            at_line_start = line[length] == '\n';
        }
        (void)fclose(file);
    }
    return fail(failure, STATUS_NO_DAEMON, "the daemon failed to start: %s (see %s)", cause, log);
}
