#include "client/cli/bench/rig.h"

#include "client/cli/formats/array.h"
#include "client/cli/formats/number.h"

#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

enum {
    A,
    B,
    C,
    OUT,
    ARRAY_COUNT
};

/* Arrays are filled as matrices with rows this long, so that two short index vectors suffice. */
static const uint64_t RAMP = 4096;
static const uint64_t OUTPUT_ALIGNMENT = 256;

/* Value i of array k comes from the SplitMix64 mix of k * 2^48 + i + 1. */
#define MIX                                                          \
    "z = (base + ramp[:, None] * 4096 + row) * 0x9e3779b97f4a7c15\n" \
    "z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9\n"                       \
    "z = (z ^ z >> 27) * 0x94d049bb133111eb\n"                       \
    "z = z ^ z >> 31\n"

struct bench_rig {
    kiln_connection *connection;
    kiln_stream *stream;
    kiln_buffer *ramp;
    kiln_buffer *arrays[ARRAY_COUNT];
    uint64_t capacity;
    uint64_t fresh[ARRAY_COUNT]; /* bytes that hold their seeded values */

    struct workload workload;
    uint64_t bytes; /* of each array that the workload needs */
    kiln_arg inputs[RIG_INPUTS];
    kiln_arg outputs[KILN_MAX_OUTPUTS];
    size_t output_count;
    double samples[RIG_MAX_SAMPLES];
};

kiln_status rig_open(kiln_connection *connection, struct bench_rig **opened)
{
    struct bench_rig *rig = *opened = calloc(1, sizeof *rig);
    if (!rig)
        return KILN_NO_MEMORY;
    rig->connection = connection;

    kiln_status status = kiln_stream_open(connection, &rig->stream);
    if (!status)
        status =
            kiln_buffer_create(connection, KILN_ON_DEVICE, RAMP * sizeof(uint64_t), &rig->ramp);
    uint64_t ramp[4096];
    for (uint64_t i = 0; i < RAMP; i++)
        ramp[i] = i;
    return status ? status : kiln_write(rig->stream, rig->ramp, 0, ramp, sizeof ramp);
}

static void release_arrays(struct bench_rig *rig)
{
    for (int i = 0; i < ARRAY_COUNT; i++) {
        kiln_buffer_release(rig->arrays[i]);
        rig->arrays[i] = NULL;
        rig->fresh[i] = 0;
    }
    rig->capacity = 0;
}

void rig_close(struct bench_rig *rig)
{
    if (!rig)
        return;
    release_arrays(rig);
    kiln_buffer_release(rig->ramp);
    kiln_stream_close(rig->stream);
    free(rig);
}

/* Integers are random bytes, and floats are uniform from 0 to 1. */
static kiln_status fill(struct bench_rig *rig, int array)
{
    enum dtype dtype = dtype_of_parts((enum dtype)rig->workload.dtype);
    const char *program = dtype_is_integer(dtype) ? MIX "z"
                          : dtype == DTYPE_BOOL   ? MIX "z & 1"
                                                  : MIX "(z >> 11) * 2.0**-53";
    dtype = dtype_is_integer(dtype) ? DTYPE_UINT64 : dtype;
    uint64_t row_bytes = RAMP * dtype_size(dtype);
    kiln_status status = kiln_force_variant(rig->stream, NULL);

    while (!status && rig->fresh[array] < rig->bytes) {
        uint64_t done = rig->fresh[array];
        int64_t shape[] = {(int64_t)MIN(RAMP, howmany(rig->bytes - done, row_bytes)),
                           (int64_t)RAMP};
        kiln_arg inputs[] = {
            kiln_vector("ramp", rig->ramp, KILN_UINT64, shape[0]),
            kiln_vector("row", rig->ramp, KILN_UINT64, shape[1]),
            kiln_int("base", ((int64_t)array << 48) + (int64_t)(done / dtype_size(dtype)) + 1),
        };
        kiln_arg output = kiln_array("out", rig->arrays[array], (kiln_dtype)dtype, 2, shape);
        output.offset = done;
        status = kiln_transform(rig->stream, program, inputs, 3, &output, NULL);
        rig->fresh[array] += status ? 0 : (uint64_t)shape[0] * row_bytes;
    }
    return status;
}

static uint64_t bytes_of(const kiln_arg *array)
{
    struct array_type type = array_type_of((enum dtype)array->dtype, array->ndim, array->shape);
    return array_bytes(&type);
}

static kiln_status lay_out(struct bench_rig *rig)
{
    static const char *const names[] = {"a", "b", "c"};
    const struct workload *workload = &rig->workload;
    enum dtype_kind kind = dtype_kind((enum dtype)workload->dtype);

    for (int i = A; i <= C; i++) {
        rig->inputs[i] =
            kiln_array(names[i], NULL, workload->dtype, workload->ndim, workload->shape);
        rig->inputs[i].offset = workload->shift * kiln_dtype_size(workload->dtype);
    }
    rig->inputs[RIG_INPUTS - 1] = kiln_int("s", kind == KIND_UNSIGNED ? 2 : -2);
    rig->outputs[0].size = sizeof *rig->outputs;
    rig->output_count = 0;
    kiln_status status = kiln_describe(rig->stream, workload->program, rig->inputs, RIG_INPUTS,
                                       rig->outputs, KILN_MAX_OUTPUTS, &rig->output_count);

    uint64_t end = 0;
    for (kiln_arg *output = rig->outputs; !status && output < rig->outputs + rig->output_count;
         output++) {
        *output =
            kiln_array(output->name, NULL, workload->keeps_dtype ? workload->dtype : output->dtype,
                       output->ndim, output->shape);
        output->offset =
            roundup(end, OUTPUT_ALIGNMENT) + workload->shift * kiln_dtype_size(output->dtype);
        end = output->offset + bytes_of(output);
    }
    rig->bytes = MAX(end, rig->inputs[A].offset + bytes_of(&rig->inputs[A]));
    return status;
}

static void name_buffers(struct bench_rig *rig)
{
    for (int i = A; i <= C; i++)
        rig->inputs[i].buffer = rig->arrays[i];
    for (size_t i = 0; i < rig->output_count; i++)
        rig->outputs[i].buffer = rig->arrays[rig->workload.in_place ? A : OUT];
}

kiln_status rig_load(struct bench_rig *rig, const struct workload *workload)
{
    if (workload->dtype != rig->workload.dtype)
        memset(rig->fresh, 0, sizeof rig->fresh);
    rig->workload = *workload;
    kiln_status status = lay_out(rig);

    if (!status && rig->bytes > rig->capacity) {
        uint64_t capacity = roundup(rig->bytes, RAMP * sizeof(uint64_t));
        release_arrays(rig);
        for (int i = 0; !status && i < ARRAY_COUNT; i++)
            status = kiln_buffer_create(rig->connection, KILN_ON_DEVICE, capacity, &rig->arrays[i]);
        rig->capacity = status ? 0 : capacity;
    }
    name_buffers(rig);
    for (int i = A; !status && i <= C; i++)
        status = fill(rig, i);
    return status;
}

static int compare_doubles(const void *one, const void *other)
{
    double a = *(const double *)one, b = *(const double *)other;
    return (a > b) - (a < b);
}

static kiln_status sample(struct bench_rig *rig, const char *program, size_t input_count,
                          const kiln_arg *outputs, size_t output_count, size_t count,
                          struct timing *timing)
{
    double *samples = rig->samples;
    kiln_status status = kiln_measure(rig->stream, program, rig->inputs, input_count, outputs,
                                      output_count, samples, count);
    qsort(samples, count, sizeof *samples, compare_doubles);
    timing->median_us = (samples[(count - 1) / 2] + samples[count / 2]) / 2;
    double spread = samples[count - 1 - count / 4] - samples[count / 4];
    timing->noise = timing->median_us > 0 ? spread / 2 / timing->median_us : 0;
    return status;
}

kiln_status rig_time(struct bench_rig *rig, const char *variant, size_t samples,
                     struct timing *timing)
{
    if (rig->workload.in_place)
        rig->fresh[A] = 0;
    kiln_status status = kiln_force_variant(rig->stream, variant);
    return status ? status
                  : sample(rig, rig->workload.program, RIG_INPUTS, rig->outputs, rig->output_count,
                           samples, timing);
}

kiln_status rig_time_copy(struct bench_rig *rig, size_t samples, struct timing *timing)
{
    kiln_arg output = rig->inputs[A];
    output.name = "out";
    output.buffer = rig->arrays[OUT];
    kiln_status status = kiln_force_variant(rig->stream, NULL);
    return status ? status : sample(rig, NULL, 1, &output, 1, samples, timing);
}

/* An array as unsigned words, whose bits no conversion changes. */
static kiln_arg words_of(const kiln_arg *array, const char *name)
{
    static const kiln_dtype by_size[] = {
        [1] = KILN_UINT8, [2] = KILN_UINT16, [4] = KILN_UINT32, [8] = KILN_UINT64};
    size_t size = MIN(kiln_dtype_size(array->dtype), 8);
    kiln_arg words =
        kiln_vector(name, array->buffer, by_size[size], (int64_t)(bytes_of(array) / MAX(size, 1)));
    words.offset = array->offset;
    return words;
}

static kiln_status read_result(struct bench_rig *rig, const kiln_arg *output, enum dtype *dtype,
                               union scalar *value)
{
    *value = (union scalar){0};
    *dtype = output->ndim ? DTYPE_UINT64 : (enum dtype)output->dtype;
    if (!output->ndim)
        return kiln_read(rig->stream, output->buffer, output->offset, value, bytes_of(output));

    /* Weighting by b, which is never overwritten, makes the checksum depend on positions. */
    kiln_arg inputs[] = {words_of(output, "y"), words_of(output, "w")};
    kiln_arg checksum = kiln_value("out", &value->u64, KILN_UINT64);
    inputs[1].buffer = rig->arrays[B];
    return kiln_reduce(rig->stream, "sum", "uint64(y) * (uint64(w) | 1)", inputs, 2, &checksum,
                       NULL);
}

kiln_status rig_check(struct bench_rig *rig, const char *variant, struct workload_result *outcome)
{
    kiln_timings timings = KILN_TIMINGS_INIT;
    kiln_status status = fill(rig, A);

    for (size_t i = 0; !status && !rig->workload.in_place && i < rig->output_count; i++) {
        kiln_arg words = words_of(&rig->outputs[i], "out");
        status = kiln_transform(rig->stream, "0x5a", NULL, 0, &words, NULL);
    }
    if (rig->workload.in_place)
        rig->fresh[A] = 0;
    if (!status)
        status = kiln_force_variant(rig->stream, variant);
    if (!status)
        status = kiln_run(rig->stream, rig->workload.program, rig->inputs, RIG_INPUTS, rig->outputs,
                          rig->output_count, &timings);
    if (!status)
        status = kiln_force_variant(rig->stream, NULL);

    *outcome = (struct workload_result){.count = rig->output_count, .bytes = timings.bytes};
    for (size_t i = 0; !status && i < rig->output_count; i++)
        status = read_result(rig, &rig->outputs[i], &outcome->results[i].dtype,
                             &outcome->results[i].value);
    return status;
}

kiln_status rig_explain(const struct bench_rig *rig, const char *variant, const char **name,
                        const char **source)
{
    kiln_status status = kiln_force_variant(rig->stream, variant);
    return status ? status
                  : kiln_explain(rig->stream, rig->workload.program, rig->inputs, RIG_INPUTS,
                                 rig->outputs, rig->output_count, name, source);
}

void rig_compile(const struct bench_rig *rig, kiln_stream *stream, const struct workload *workload,
                 const char *variant)
{
    const char *name, *source;
    struct bench_rig own = *rig;
    own.stream = stream;
    own.workload = *workload;
    if (lay_out(&own) != KILN_OK)
        return;
    name_buffers(&own);
    rig_explain(&own, variant, &name, &source);
}

static bool values_agree(enum dtype dtype, const union scalar *one, const union scalar *other)
{
    enum dtype part = dtype_of_parts(dtype);
    if (one->words[0] == other->words[0] && one->words[1] == other->words[1])
        return true;
    if (dtype_kind(part) != KIND_FLOAT)
        return false;

    for (uint32_t at = 0; at < dtype_size(dtype); at += dtype_size(part)) {
        double a = float_load(part, (const char *)one + at);
        double b = float_load(part, (const char *)other + at);
        if (!(fabs(a - b) <= fabs(a) * (part == DTYPE_FLOAT64 ? 1e-13 : 2e-6)))
            return false;
    }
    return true;
}

bool outcomes_agree(const struct workload_result *one, const struct workload_result *other)
{
    for (size_t i = 0; i < one->count; i++) {
        if (!values_agree(one->results[i].dtype, &one->results[i].value, &other->results[i].value))
            return false;
    }
    return true;
}
