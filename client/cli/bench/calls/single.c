/* One process, which waits for one call after another. */
#include "client/cli/bench/calls/trial.h"

#include <math.h>

enum {
    SCALAR = 3
};

struct summing {
    kiln_arg x, out;
    float value, first;
};

struct transforming {
    const char *expression;
    size_t count;
    kiln_arg inputs[3], out;
};

static int sum_once(struct trial *trial, void *context)
{
    struct summing *summing = context;
    summing->value = NAN;
    kiln_status status =
        kiln_reduce(trial->stream, "sum", NULL, &summing->x, 1, &summing->out, NULL);
    if (status)
        return check_status(trial->connection, status);
    if (isnan(summing->first))
        summing->first = summing->value;
    if (summing->value != summing->first)
        return failed("one sum is %.9g and another %.9g", summing->first, summing->value);
    return EXIT_SUCCESS;
}

static int time_sums(struct trial *trial, kiln_place place)
{
    struct summing summing = {.first = NAN};
    summing.out = kiln_value("out", &summing.value, KILN_FLOAT32);
    int status = trial_vector(trial, "x", place, 0, &summing.x);
    if (!status)
        status = trial_repeat(trial, sum_once, &summing);
    return status ? status : trial_check_sum(trial, summing.value);
}

static int transform_once(struct trial *trial, void *context)
{
    const struct transforming *call = context;
    return check_status(trial->connection,
                        kiln_transform(trial->stream, call->expression, call->inputs, call->count,
                                       &call->out, NULL));
}

static int time_transforms(struct trial *trial, struct transforming *call, kiln_place place,
                           float (*expected)(uint64_t, const void *), float tolerance)
{
    int status = trial_vector(trial, "out", place, 0, &call->out);
    if (!status)
        status = trial_repeat(trial, transform_once, call);
    return status ? status : trial_check(trial, &call->out, expected, NULL, tolerance);
}

int case_sum(struct trial *trial)
{
    return time_sums(trial, KILN_ON_DEVICE);
}

static float triad_at(uint64_t index, const void *unused)
{
    (void)unused;
    return pattern_at(index + 1) + SCALAR * pattern_at(index + 2);
}

int case_triad(struct trial *trial)
{
    struct transforming call = {"b + s*c", 3, .inputs[0] = kiln_float("s", SCALAR)};
    int status = trial_vector(trial, "b", KILN_ON_DEVICE, 1, &call.inputs[1]);
    if (!status)
        status = trial_vector(trial, "c", KILN_ON_DEVICE, 2, &call.inputs[2]);
    return status ? status : time_transforms(trial, &call, KILN_ON_DEVICE, triad_at, 0);
}

int case_paced(struct trial *trial)
{
    trial->period_ns = 1000000;
    return case_triad(trial);
}

int case_host_sum(struct trial *trial)
{
    trial->bytes = (uint64_t)trial->length * sizeof(float);
    return time_sums(trial, KILN_ON_HOST);
}

static int time_on_host(struct trial *trial, const char *expression,
                        float (*expected)(uint64_t, const void *), float tolerance)
{
    struct transforming call = {expression, 2, .inputs[0] = kiln_float("s", SCALAR)};
    trial->bytes = (uint64_t)trial->length * sizeof(float);
    int status = trial_vector(trial, "x", KILN_ON_HOST, 1, &call.inputs[1]);
    return status ? status : time_transforms(trial, &call, KILN_ON_HOST, expected, tolerance);
}

static float scaled_at(uint64_t index, const void *unused)
{
    (void)unused;
    return SCALAR * pattern_at(index + 1);
}

int case_host_scale(struct trial *trial)
{
    return time_on_host(trial, "s*x", scaled_at, 0);
}

static float maths_at(uint64_t index, const void *unused)
{
    (void)unused;
    float x = pattern_at(index + 1);
    return expf(sinf(x)) * logf(x + SCALAR) + tanhf(x / SCALAR);
}

int case_host_maths(struct trial *trial)
{
    return time_on_host(trial, "exp(sin(x))*log(x + s) + tanh(x/s)", maths_at, 1e-5F);
}
