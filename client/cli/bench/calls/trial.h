/* One run of one case of `kiln bench --calls`. Functions that return int return an exit status. */
#ifndef KILN_CLI_BENCH_CALLS_TRIAL_H
#define KILN_CLI_BENCH_CALLS_TRIAL_H

#include "client/cli/bench/calls/histogram.h"
#include "client/cli/command.h"
#include "client/cli/json.h"

#include <sys/types.h>

enum {
    PATTERN_PERIOD = 65521 /* a prime, so that no tile or chunk repeats another */
};

struct trial {
    kiln_connection *connection;
    kiln_stream *stream;
    int64_t length; /* of each float32 array */
    uint64_t duration_ns;
    uint32_t processes;
    uint64_t period_ns; /* if set, each timed call begins at a multiple of it */
    uint64_t result_ns; /* set by a call whose result came before it returned */

    /* What a case found; zero where it does not apply. */
    struct histogram times;
    uint64_t elapsed_ns;
    uint64_t bytes; /* that a call moves one way */
    const char *figure_name;
    double figure;
    json_t *programs; /* a record for each that was timed; the trial's maker releases it */
};

/* Every array holds these whole numbers, from 0 to 15, so that results can be checked. */
static inline float pattern_at(uint64_t index)
{
    return (float)((uint32_t)(index % PATTERN_PERIOD) * 2654435761U >> 28);
}

/* ---- trial.c ---- */

/*
 * Makes a vector of the trial's length, filled from pattern_at(first) on. The connection owns its
 * buffer.
 */
int trial_vector(struct trial *trial, const char *name, kiln_place place, uint64_t first,
                 kiln_arg *vector);
/* Compares a vector with what `expected` gives for each index, to within `tolerance`. */
int trial_check(struct trial *trial, const kiln_arg *vector,
                float (*expected)(uint64_t index, const void *context), const void *context,
                float tolerance);
/* Checks `sum` against the sum of the pattern's first trial->length values. */
int trial_check_sum(const struct trial *trial, double sum);
/* Waits for the interpreter, and for the kernels of the calls that have been made. */
int trial_settle(const struct trial *trial);
/* Warms up, and then times one `call` after another for the trial's duration. */
int trial_repeat(struct trial *trial, int (*call)(struct trial *trial, void *context),
                 void *context);
/* Gives a trial that was copied, or inherited by a child, a connection and a stream of its own. */
int trial_connect(struct trial *trial, const char *socket, const char *device);
/* fork(), for a child that dies with this process. Gives -1 after complaining. */
pid_t trial_fork(void);
/* Waits for a child. One that failed has already printed why. */
int trial_reap(pid_t child);

/* ---- The cases: a group for each file ---- */

int case_sum(struct trial *trial);
int case_triad(struct trial *trial);
int case_paced(struct trial *trial);
int case_host_sum(struct trial *trial);
int case_host_scale(struct trial *trial);
int case_host_maths(struct trial *trial);

int case_new_size(struct trial *trial);
int case_new_size_long(struct trial *trial);
int case_new_start(struct trial *trial);
int call_with_new_sizes(struct trial *trial, bool (*goes_on)(void *context), void *context);

int case_new_programs(struct trial *trial);

int case_phases(struct trial *trial);
int case_chain(struct trial *trial);

int case_crowd(struct trial *trial);
int case_mixed(struct trial *trial);
int case_flood(struct trial *trial);
int case_pipelined(struct trial *trial);
int case_beside_compiles(struct trial *trial);
int case_beside_pinning(struct trial *trial);
int case_beside_allocating(struct trial *trial);
int case_beside_new_sizes(struct trial *trial);
int case_bystander(struct trial *trial);

int case_start(struct trial *trial);
int case_file(struct trial *trial);
/* Runs a program to its end, and gives the number that it prints first, and when that came. */
int read_number_from(const char *const *argv, double *number, uint64_t *printed_ns);

int case_memory(struct trial *trial);
int case_idle(struct trial *trial);
int case_idle_gpu(struct trial *trial);

#endif
