/* Calls whose size or slice is new each time, beside the same call repeated. */
#include "client/cli/bench/calls/trial.h"

#include <stdio.h>
#include <sys/param.h>

enum {
    CHAIN_LINKS = 20, /* of four operations each */
    SIZE_STEP = 1009  /* a prime, so that a size comes again only after all the others */
};

struct changing {
    const char *program;
    bool slices; /* its start `k` changes, where otherwise the length of `x` does */
    bool repeats;
    uint64_t turn;
    kiln_arg inputs[3], out;
};

/* Each call finds its result's shape first, as one from Python does. */
static int call_once(struct trial *trial, void *context)
{
    struct changing *call = context;
    int64_t least = MAX(trial->length / 4, 1);
    int64_t more = (int64_t)(call->turn * SIZE_STEP % (uint64_t)(trial->length - least + 1));
    call->turn += !call->repeats;
    call->inputs[0].shape[0] = call->slices ? trial->length : least + more;
    call->inputs[1] = kiln_int("k", more);
    call->inputs[2] = kiln_int("n", least);
    call->out.dtype = KILN_NO_DTYPE;
    size_t count = call->slices ? 3 : 1;
    kiln_status status =
        kiln_prepare(trial->stream, call->program, call->inputs, count, &call->out, 1, NULL);
    if (!status)
        status = kiln_run(trial->stream, call->program, call->inputs, count, &call->out, 1, NULL);
    return check_status(trial->connection, status);
}

static float doubled_at(uint64_t index, const void *context)
{
    const struct changing *call = context;
    return 2 * pattern_at(index + (call->slices ? call->inputs[1].integer[0] : 0)) + 1;
}

static int make_arrays(struct trial *trial, struct changing *call)
{
    int status = trial_vector(trial, "x", KILN_ON_DEVICE, 0, &call->inputs[0]);
    return status ? status : trial_vector(trial, "out", KILN_ON_DEVICE, 0, &call->out);
}

/* Every program here gives 2*x + 1. */
static int time_changes(struct trial *trial, const char *program, bool slices)
{
    struct changing call = {program, slices, .repeats = true, .turn = 1};
    int status = make_arrays(trial, &call);
    if (!status)
        status = trial_repeat(trial, call_once, &call);
    if (status)
        return status;
    double repeated_us = histogram_quantile(&trial->times, 0.5);

    trial->times = (struct histogram){0};
    call.repeats = false;
    status = trial_repeat(trial, call_once, &call);
    trial->figure_name = "added_us";
    trial->figure = histogram_quantile(&trial->times, 0.5) - repeated_us;
    trial->length = call.out.shape[0];
    return status ? status : trial_check(trial, &call.out, doubled_at, &call, 0);
}

int case_new_size(struct trial *trial)
{
    return time_changes(trial, "2*x + 1", false);
}

static const char *long_program(void)
{
    static char text[CHAIN_LINKS * sizeof "y = maximum(y + 20, x)*1 - 20\n"];
    char *end = text + sprintf(text, "y = 2*x + 1\n");
    for (int i = 1; i < CHAIN_LINKS; i++)
        end += sprintf(end, "y = maximum(y + %d, x)*1 - %d\n", i, i);
    (void)sprintf(end, "maximum(y, -x)");
    return text;
}

int case_new_size_long(struct trial *trial)
{
    return time_changes(trial, long_program(), false);
}

int case_new_start(struct trial *trial)
{
    return time_changes(trial, "2*x[k:k + n] + 1", true);
}

int call_with_new_sizes(struct trial *trial, bool (*goes_on)(void *context), void *context)
{
    struct changing call = {.program = "2*x + 1"};
    int status = make_arrays(trial, &call);
    while (!status && goes_on(context))
        status = call_once(trial, &call);
    return status;
}
