/* Small steps, each of which reads all that the one before it wrote. */
#include "client/cli/bench/calls/trial.h"

#include <stdio.h>

enum {
    STEPS = 100
};

/* The steps go back and forth between two vectors, and together add 1 to the first. */
struct chain {
    char program[STEPS * sizeof "b[:-1] = a[-2::-1] + -1\n"];
    kiln_arg vectors[2];
    uint64_t calls;
};

static int term_of(int step)
{
    return (step % 2 ? -1 : 1) + (step == 0);
}

static float counted_at(uint64_t index, const void *chain)
{
    return pattern_at(index) + (float)((const struct chain *)chain)->calls;
}

static int run_program(struct trial *trial, void *context)
{
    struct chain *chain = context;
    chain->calls++;
    return check_status(trial->connection, kiln_run(trial->stream, chain->program, chain->vectors,
                                                    2, chain->vectors, 2, NULL));
}

static int run_calls(struct trial *trial, void *context)
{
    struct chain *chain = context;
    kiln_ticket tickets[STEPS];
    kiln_status status = KILN_OK;
    chain->calls++;
    for (int i = 0; !status && i < STEPS; i++) {
        kiln_arg inputs[] = {
            kiln_vector("x", chain->vectors[i % 2].buffer, KILN_FLOAT32, trial->length),
            kiln_float("term", term_of(i))};
        kiln_arg out =
            kiln_vector("out", chain->vectors[1 - i % 2].buffer, KILN_FLOAT32, trial->length);
        status = kiln_submit(trial->stream, "x[::-1] + term", inputs, 2, &out, 1, &tickets[i]);
    }
    for (int i = 0; !status && i < STEPS; i++)
        status = kiln_wait(trial->stream, tickets[i], KILN_FOREVER, NULL);
    return check_status(trial->connection, status);
}

static int time_chain(struct trial *trial, int (*run)(struct trial *trial, void *chain))
{
    struct chain chain = {0};
    char *end = chain.program;
    for (int i = 0; i < STEPS; i++)
        end += sprintf(end, "%c[:-1] = %c[-2::-1] + %d\n", "ba"[i % 2], "ab"[i % 2], term_of(i));

    /* One element is left alone, or the planner would make one phase of all the assignments. */
    trial->length++;
    int status = trial_vector(trial, "a", KILN_ON_DEVICE, 0, &chain.vectors[0]);
    if (!status)
        status = trial_vector(trial, "b", KILN_ON_DEVICE, 0, &chain.vectors[1]);
    trial->length--;
    if (!status)
        status = trial_repeat(trial, run, &chain);
    if (status)
        return status;
    trial->figure_name = "step_us";
    trial->figure = histogram_quantile(&trial->times, 0.5) / STEPS;
    return trial_check(trial, &chain.vectors[0], counted_at, &chain, 0);
}

int case_phases(struct trial *trial)
{
    return time_chain(trial, run_program);
}

int case_chain(struct trial *trial)
{
    return time_chain(trial, run_calls);
}
