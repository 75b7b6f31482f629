#include "client/cli/bench/calls/trial.h"

#include "proto/clock.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    BLOCK = PATTERN_PERIOD, /* elements that are written or read at once */
    WARM_SHARE = 10,        /* warming up takes this part of the duration */
    FEWEST_CALLS = 3
};

int trial_vector(struct trial *trial, const char *name, kiln_place place, uint64_t first,
                 kiln_arg *vector)
{
    static float block[BLOCK];
    uint64_t bytes = (uint64_t)trial->length * sizeof(float);
    kiln_buffer *buffer = NULL;

    for (uint64_t i = 0; i < BLOCK; i++)
        block[i] = pattern_at(first + i);
    kiln_status status = kiln_buffer_create(trial->connection, place, bytes, &buffer);
    for (uint64_t at = 0; !status && at < bytes; at += sizeof block)
        status = kiln_write(trial->stream, buffer, at, block, MIN(sizeof block, bytes - at));
    *vector = kiln_vector(name, buffer, KILN_FLOAT32, trial->length);
    return check_status(trial->connection, status);
}

int trial_check(struct trial *trial, const kiln_arg *vector,
                float (*expected)(uint64_t index, const void *context), const void *context,
                float tolerance)
{
    static float got[BLOCK], wanted[BLOCK];
    for (uint64_t i = 0; i < BLOCK; i++)
        wanted[i] = expected(i, context);

    for (uint64_t first = 0; first < (uint64_t)trial->length; first += BLOCK) {
        uint64_t count = MIN(BLOCK, (uint64_t)trial->length - first);
        kiln_status status = kiln_read(trial->stream, vector->buffer, first * sizeof(float), got,
                                       count * sizeof(float));
        if (status)
            return check_status(trial->connection, status);
        for (uint64_t i = 0; i < count; i++) {
            if (!(fabsf(got[i] - wanted[i]) <= tolerance))
                return failed("element %" PRIu64 " of the result is %.9g, not %.9g", first + i,
                              got[i], wanted[i]);
        }
    }
    return EXIT_SUCCESS;
}

int trial_check_sum(const struct trial *trial, double sum)
{
    uint64_t length = (uint64_t)trial->length;
    double exact = 0;
    for (uint64_t i = 0; i < MIN(length, PATTERN_PERIOD); i++) {
        uint64_t repeats = (length - i + PATTERN_PERIOD - 1) / PATTERN_PERIOD;
        exact += pattern_at(i) * (double)repeats;
    }
    return fabs(sum - exact) <= 1e-6 * exact ? EXIT_SUCCESS
                                             : failed("the sum is %.9g, not %.9g", sum, exact);
}

int trial_settle(const struct trial *trial)
{
    return check_status(trial->connection, kiln_finish_compiling(trial->stream, KILN_FOREVER));
}

int trial_repeat(struct trial *trial, int (*call)(struct trial *trial, void *context),
                 void *context)
{
    int status = call(trial, context);
    if (!status)
        status = trial_settle(trial);
    for (uint64_t end = clock_ns() + trial->duration_ns / WARM_SHARE; !status && clock_ns() < end;)
        status = call(trial, context);

    uint64_t start = clock_ns(), now = start;
    while (!status && (now - start < trial->duration_ns || trial->times.count < FEWEST_CALLS)) {
        if (trial->period_ns) {
            usleep((useconds_t)((trial->period_ns - now % trial->period_ns) / 1000));
            now = clock_ns();
        }
        uint64_t before = now;
        status = call(trial, context);
        now = clock_ns();
        histogram_add(&trial->times, (trial->result_ns ? trial->result_ns : now) - before);
    }
    trial->elapsed_ns = now - start;
    return status;
}

int trial_connect(struct trial *trial, const char *socket, const char *device)
{
    kiln_options options = KILN_OPTIONS_INIT;
    options.socket = socket;
    options.device = device;
    kiln_status status = kiln_connect(&options, &trial->connection);
    if (!status)
        status = kiln_stream_open(trial->connection, &trial->stream);
    return check_status(trial->connection, status);
}

pid_t trial_fork(void)
{
    pid_t pid = fork();
    if (pid == 0)
        prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (pid < 0)
        complain("cannot start a process: %s", strerror(errno));
    return pid;
}

int trial_reap(pid_t child)
{
    int status;
    if (waitpid(child, &status, 0) != child)
        return failed("cannot wait for a process: %s", strerror(errno));
    if (WIFSIGNALED(status))
        return failed("a process of the benchmark ended: %s", strsignal(WTERMSIG(status)));
    return WEXITSTATUS(status) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
