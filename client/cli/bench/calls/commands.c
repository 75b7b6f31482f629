/* Whole `kiln reduce sum` commands, each a new process. */
#include "client/cli/bench/calls/trial.h"
#include "client/cli/formats/npy.h"
#include "client/cli/io.h"
#include "proto/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/param.h>
#include <unistd.h>

/* Gives the pipe's end that has the program's standard output, or -1 after complaining. */
static int spawn_piped(const char *const *argv, pid_t *pid)
{
    int ends[2];
    posix_spawn_file_actions_t actions;
    int error = pipe2(ends, O_CLOEXEC) ? errno : 0;
    if (!error) {
        posix_spawn_file_actions_init(&actions);
        error = posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
        if (!error)
            error = posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);
        if (!error)
            error = posix_spawnp(pid, argv[0], &actions, NULL, (char *const *)argv, environ);
        posix_spawn_file_actions_destroy(&actions);
        close(ends[1]);
        if (!error)
            return ends[0];
        close(ends[0]);
    }
    complain("cannot run %s: %s", argv[0], strerror(error));
    return -1;
}

int read_number_from(const char *const *argv, double *number, uint64_t *printed_ns)
{
    char text[512], *end;
    size_t length = 0;
    pid_t pid;
    int output = spawn_piped(argv, &pid);
    if (output < 0)
        return EXIT_FAILURE;
    for (ssize_t count; (count = read(output, text + length, sizeof text - 1 - length)) > 0;) {
        if (!length)
            *printed_ns = clock_ns();
        length += (size_t)count;
    }
    close(output);

    text[length] = '\0';
    *number = strtod(text, &end);
    if (trial_reap(pid) || end == text)
        return failed("%s failed: %.*s", argv[0], (int)strcspn(text, "\n"), text);
    return EXIT_SUCCESS;
}

static int run_sum(const struct trial *trial, const char *value, double *sum, uint64_t *printed_ns)
{
    const char *argv[] = {"/proc/self/exe",
                          "--socket",
                          kiln_socket(trial->connection),
                          "--device",
                          kiln_device(trial->connection),
                          "reduce",
                          "sum",
                          value,
                          NULL};
    return read_number_from(argv, sum, printed_ns);
}

static int sum_list(struct trial *trial, void *unused)
{
    (void)unused;
    double sum;
    int status = run_sum(trial, "[1,2,3]", &sum, &trial->result_ns);
    return status || sum == 6 ? status : failed("the sum is %g, not 6", sum);
}

int case_start(struct trial *trial)
{
    return trial_repeat(trial, sum_list, NULL);
}

static int sum_file(struct trial *trial, void *path)
{
    double sum;
    uint64_t printed_ns; /* unused: this case is timed to the command's end */
    int status = run_sum(trial, path, &sum, &printed_ns);
    return status ? status : trial_check_sum(trial, sum);
}

static int write_pattern(const struct trial *trial, int fd)
{
    static float block[PATTERN_PERIOD];
    char header[NPY_WRITTEN_HEADER_BYTES];
    struct array_type type = {DTYPE_FLOAT32, 1, {trial->length}};
    for (uint64_t i = 0; i < PATTERN_PERIOD; i++)
        block[i] = pattern_at(i);

    int error = write_all(fd, header, npy_format_header(&type, header));
    for (uint64_t at = 0; !error && at < trial->bytes; at += sizeof block)
        error = write_all(fd, block, MIN(sizeof block, trial->bytes - at));
    return error;
}

/* The file has no name, so nothing is left behind however this process ends. */
int case_file(struct trial *trial)
{
    char path[64];
    int fd = -1, error = scratch_open(&fd);
    trial->bytes = (uint64_t)trial->length * sizeof(float);
    if (!error)
        error = write_pattern(trial, fd);
    (void)snprintf(path, sizeof path, "/proc/%d/fd/%d", getpid(), fd);
    int status = error ? scratch_failed(error) : trial_repeat(trial, sum_file, path);
    if (fd >= 0)
        close(fd);
    return status;
}
