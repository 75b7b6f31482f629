#include "daemon/cuda/mps.h"

#include "proto/clock.h"

#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#define CONTROL "nvidia-cuda-mps-control"
#define DEPUTY_VARIABLE "KILN_MPS_END_SOCKET"

enum {
    PATIENCE_SECONDS = 2, /* less than kilnd's, between SIGTERM and SIGKILL */
    NAP_NS = 1000000,
    TRIES = 5,
    ANSWER_BYTES = 1 << 16,
};

/* All is prepared beforehand, since a signal handler cannot allocate. */
static struct {
    int input, output; /* memfds of the control program, kept for the worker's life */
    posix_spawn_file_actions_t redirections;
    /* Its path is empty, or where root listens to give the last order for this process. */
    struct sockaddr_un deputy;
    char answer[ANSWER_BYTES];
    char last_order[64]; /* empty until the guard is up */
} control;

static bool rewrite(int fd, const char *text)
{
    ssize_t length = (ssize_t)strlen(text);
    return ftruncate(fd, 0) == 0 && pwrite(fd, text, (size_t)length, 0) == length &&
           lseek(fd, 0, SEEK_SET) == 0;
}

/* These two give the length of the answer, or -1. */
typedef ssize_t asker(const char *order, uint64_t deadline_ns);

static ssize_t ask_control(const char *order, uint64_t deadline_ns)
{
    char *arguments[] = {CONTROL, NULL};
    pid_t child;
    if (!rewrite(control.input, order) || !rewrite(control.output, "") ||
        posix_spawnp(&child, CONTROL, &control.redirections, NULL, arguments, environ) != 0)
        return -1;
    while (waitpid(child, NULL, WNOHANG) == 0) {
        if (clock_ns() > deadline_ns)
            kill(child, SIGKILL);
        nanosleep(&(struct timespec){.tv_nsec = NAP_NS}, NULL);
    }
    return pread(control.output, control.answer, sizeof control.answer - 1, 0);
}

static ssize_t ask_deputy(const char *order, uint64_t deadline_ns)
{
    int64_t left_us = (int64_t)(deadline_ns - clock_ns()) / 1000;
    struct timeval patience = {left_us / 1000000, left_us % 1000000};
    ssize_t length = -1;
    int line = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (line < 0)
        return -1;
    if (left_us > 0 && setsockopt(line, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience) == 0 &&
        setsockopt(line, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience) == 0 &&
        connect(line, (struct sockaddr *)&control.deputy, sizeof control.deputy) == 0 &&
        send(line, order, strlen(order), MSG_NOSIGNAL) > 0)
        length = recv(line, control.answer, sizeof control.answer - 1, 0);
    close(line);
    return length;
}

/* NULL if there is no answer. The control program gives none now and then, while others use it. */
static char *ask(asker *by, const char *order)
{
    uint64_t deadline_ns = clock_ns() + PATIENCE_SECONDS * UINT64_C(1000000000);
    ssize_t length = 0;
    for (int i = 0; length == 0 && i < TRIES && clock_ns() < deadline_ns; i++)
        length = by(order, deadline_ns);
    if (length <= 0)
        return NULL;
    control.answer[length] = '\0';
    return control.answer;
}

void mps_leave(void)
{
    static const char complaint[] =
        "kiln-worker-cuda: MPS did not confirm that it ended the worker's work, so its other "
        "clients may fail\n";
    static atomic_flag is_leaving = ATOMIC_FLAG_INIT;
    if (!*control.last_order)
        return;

    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    while (atomic_flag_test_and_set(&is_leaving))
        pause();
    /* The control program inherits this. systemd signals each process that it finds in the unit. */
    (void)signal(SIGTERM, SIG_IGN);
    const char *answer =
        ask(*control.deputy.sun_path ? ask_deputy : ask_control, control.last_order);
    if (!answer || *answer != '0')
        (void)!write(STDERR_FILENO, complaint, sizeof complaint - 1);
}

static void on_fatal_signal(int number)
{
    mps_leave();
    (void)signal(number, SIG_DFL);
    (void)raise(number);
}

/*
 * `clients` has the columns PID, ID, SERVER, DEVICE, NAMESPACE and COMMAND. Seen from another PID
 * namespace, this process's number may be a stranger's. Gives 0 if the process is not listed.
 */
static long find_server(char *clients)
{
    struct stat namespace;
    if (stat("/proc/self/ns/pid", &namespace) != 0)
        return 0;
    for (char *line; (line = strsep(&clients, "\n"));) {
        char pid[24], server[24], space[24];
        if (sscanf(line, "%23s %*s %23s %*s %23s", pid, server, space) == 3 &&
            strtol(pid, NULL, 10) == getpid() && strtoull(space, NULL, 10) == namespace.st_ino)
            return strtol(server, NULL, 10);
    }
    return 0;
}

/* MPS takes the order only from root and from the user who started it. */
static enum status find_authority(struct failure *failure)
{
    const char *deputy = getenv(DEPUTY_VARIABLE), *pipes = getenv("CUDA_MPS_PIPE_DIRECTORY");
    if (deputy && *deputy) {
        control.deputy.sun_family = AF_UNIX;
        snprintf(control.deputy.sun_path, sizeof control.deputy.sun_path, "%s", deputy);
        if (access(control.deputy.sun_path, W_OK) != 0)
            return fail(failure, STATUS_NOT_FOUND, "cannot use " DEPUTY_VARIABLE ", %s: %m",
                        deputy);
        return STATUS_OK;
    }
    char path[PATH_MAX];
    struct stat door;
    snprintf(path, sizeof path, "%s/control", pipes ? pipes : "/tmp/nvidia-mps");
    if (geteuid() == 0 || (stat(path, &door) == 0 && door.st_uid == geteuid()))
        return STATUS_OK;
    return fail(failure, STATUS_DENIED,
                "another user started MPS; use the system's daemon with mps.conf, or an MPS of "
                "your own");
}

enum status mps_guard(struct failure *failure)
{
    static const int fatal[] = {SIGTERM, SIGHUP, SIGQUIT, SIGSEGV, SIGBUS,
                                SIGILL,  SIGFPE, SIGABRT, SIGTRAP};
    if (find_authority(failure))
        return failure->status;

    posix_spawn_file_actions_t *redirections = &control.redirections;
    control.input = memfd_create("kiln-mps-order", MFD_CLOEXEC);
    control.output = memfd_create("kiln-mps-answer", MFD_CLOEXEC);
    if (control.input < 0 || control.output < 0 || posix_spawn_file_actions_init(redirections) ||
        posix_spawn_file_actions_adddup2(redirections, control.input, STDIN_FILENO) ||
        posix_spawn_file_actions_adddup2(redirections, control.output, STDOUT_FILENO))
        return fail(failure, STATUS_SYSTEM, "cannot prepare to run " CONTROL ": %m");

    char *clients = ask(ask_control, "ps\n");
    if (!clients)
        return fail(failure, STATUS_NOT_FOUND, CONTROL " gives no answer; it must be on the PATH");
    long server = find_server(clients);
    if (!server)
        return fail(failure, STATUS_NOT_FOUND,
                    CONTROL " does not list the worker; run kilnd in the PID namespace of MPS");
    snprintf(control.last_order, sizeof control.last_order, "terminate_client %ld %d\n", server,
             getpid());

    struct sigaction action = {.sa_handler = on_fatal_signal};
    sigfillset(&action.sa_mask);
    for (size_t i = 0; i < sizeof fatal / sizeof *fatal; i++)
        sigaction(fatal[i], &action, NULL);
    return STATUS_OK;
}
