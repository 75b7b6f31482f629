#include "daemon/ir/routines/convolution.h"
#include "daemon/cuda/routine.h"

#include "config.h"

#ifdef HAVE_CUDNN

#include "daemon/cuda/routines/cudnn.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

/* In the multiply-adds of sample_cost(). A tile takes about a millisecond on Hopper. A sample
   cannot be cut, and must end well before the worker is taken for hung. */
static const double TILE_COST = 0x1p35, TENSOR_TILE_COST = 0x1p38, MAX_SAMPLE_COST = 0x1p43;

enum {
    ARRAY_COUNT = 3,
    /* An engine may use so many times its arrays' bytes, to pad their channels, and some more. */
    WORK_FACTOR = 4,
    WORK_ALLOWANCE = 32 << 20,
};

struct convolution_state {
    struct cudnn_plan plans[2]; /* of a whole tile, and of a last one that is shorter */
    uint64_t tile_bytes[ARRAY_COUNT];
};

/* Engines work in blocks, so few channels or positions take as long as a block of them. */
static double sample_cost(const struct convolution *c)
{
    return (double)c->groups * (double)roundup(c->outputs, 32) *
           (double)(roundup(c->inputs, 4) * convolution_taps(c)) * (double)convolution_positions(c);
}

/* Each tile starts at an aligned address, and has 32-bit offsets if one sample does. */
static int64_t tile_samples(const struct routine *routine, const struct convolution *c)
{
    int64_t x = convolution_strides(routine, 0).batch, y = convolution_strides(routine, 2).batch;
    int64_t multiple = 1;
    while ((x | y) * multiple * dtype_size(c->dtype) % ROUTINE_ALIGNMENT)
        multiple *= 2;
    double wanted = (c->channels_last ? TENSOR_TILE_COST : TILE_COST) / sample_cost(c);
    int64_t most = MAX(MIN((int64_t)wanted, (INT32_MAX / 2) / MAX(x, y)), 1);
    int64_t even = howmany(c->batch, howmany(c->batch, most));
    return MIN(roundup(even, multiple), c->batch);
}

/* cuDNN has no convolution along one axis, so that is one along a row. */
static uint32_t first_axis(const struct convolution *c)
{
    return c->rank < WINDOW_MAX_AXES;
}

static cudnnBackendDescriptor_t describe_array(struct cudnn_plan *plan,
                                               const struct routine *routine,
                                               const struct convolution *c, uint32_t array,
                                               int64_t samples)
{
    const struct shape *shape = &routine->arrays[array].shape;
    struct convolution_strides strides = convolution_strides(routine, array);
    struct cudnn_tensor tensor = {
        .id = array + 1,
        .dtype = c->dtype,
        .rank = 2,
        .extents = {array == 1 ? shape->dims[0] : samples,
                    shape->dims[c->channels_last ? shape->rank - 1 : 1]},
        .strides = {strides.batch, strides.channel},
    };
    for (uint32_t k = first_axis(c); k < WINDOW_MAX_AXES; k++, tensor.rank++) {
        const int64_t extents[ARRAY_COUNT] = {c->axes[k].input, c->axes[k].size, c->axes[k].output};
        tensor.extents[tensor.rank] = extents[array];
        tensor.strides[tensor.rank] = strides.axes[k];
    }
    return cudnn_describe_tensor(plan, &tensor);
}

static cudnnBackendDescriptor_t describe_window(struct cudnn_plan *plan,
                                                const struct convolution *c)
{
    cudnnDataType_t sums = cudnn_dtype(dtype_computed_as(c->dtype));
    cudnnConvolutionMode_t mode = CUDNN_CROSS_CORRELATION;
    int64_t stride[WINDOW_MAX_AXES], padding[WINDOW_MAX_AXES], dilation[WINDOW_MAX_AXES], rank = 0;
    for (uint32_t k = first_axis(c); k < WINDOW_MAX_AXES; k++, rank++) {
        stride[rank] = c->axes[k].stride;
        padding[rank] = c->axes[k].padding;
        dilation[rank] = c->axes[k].dilation;
    }
    return cudnn_describe(plan, CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR,
                          {CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, 1, &sums},
                          {CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, 1, &mode},
                          {CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, 1, &rank},
                          {CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, CUDNN_TYPE_INT64, rank, stride},
                          {CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, CUDNN_TYPE_INT64, rank, padding},
                          {CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, CUDNN_TYPE_INT64, rank, padding},
                          {CUDNN_ATTR_CONVOLUTION_DILATIONS, CUDNN_TYPE_INT64, rank, dilation});
}

static cudnnBackendDescriptor_t describe_operation(struct cudnn_plan *plan,
                                                   const struct routine *routine,
                                                   const struct convolution *c, int64_t samples)
{
    static const float singles[2] = {0, 1};
    static const double doubles[2] = {0, 1};
    bool wide = c->dtype == DTYPE_FLOAT64;
    cudnnBackendAttributeType_t real = wide ? CUDNN_TYPE_DOUBLE : CUDNN_TYPE_FLOAT;
    const void *zero = wide ? (const void *)doubles : singles;
    const void *one = wide ? (const void *)(doubles + 1) : singles + 1;
    cudnnBackendAttributeType_t descriptor = CUDNN_TYPE_BACKEND_DESCRIPTOR;
    cudnnBackendDescriptor_t window = describe_window(plan, c), arrays[ARRAY_COUNT];
    for (uint32_t i = 0; i < ARRAY_COUNT; i++)
        arrays[i] = describe_array(plan, routine, c, i, samples);
    return cudnn_describe(
        plan, CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
        {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, descriptor, 1, &arrays[0]},
        {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, descriptor, 1, &arrays[1]},
        {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, descriptor, 1, &arrays[2]},
        {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, descriptor, 1, &window},
        {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, real, 1, one},
        {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, real, 1, zero});
}

/* FFT and Winograd engines round more than the plain sum does, and spread a NaN past its window. */
static uint32_t barred_notes(const struct convolution *c)
{
    uint32_t notes = 1U << CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS |
                     1U << CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION |
                     1U << CUDNN_NUMERICAL_NOTE_FFT | 1U << CUDNN_NUMERICAL_NOTE_WINOGRAD;
    if (c->dtype == DTYPE_FLOAT32 && !c->tf32)
        notes |= 1U << CUDNN_NUMERICAL_NOTE_TENSOR_CORE;
    return notes;
}

static enum status prepare(struct routine_build *build, struct failure *failure)
{
    const struct routine *routine = build->routine;
    struct convolution c = convolution_of(routine);
    if (sample_cost(&c) > MAX_SAMPLE_COST)
        return fail(failure, STATUS_LIMIT,
                    "one sample of this convolution would hold the GPU too long: it costs %.2g "
                    "multiply-adds, and the limit is %.2g",
                    sample_cost(&c), MAX_SAMPLE_COST);
    struct convolution_state *state = build->state = calloc(1, sizeof *state);
    if (!state)
        return fail_no_memory(failure);

    int64_t samples = tile_samples(routine, &c), counts[2] = {samples, c.batch % samples};
    for (uint32_t i = 0; i < ARRAY_COUNT; i += 2)
        state->tile_bytes[i] =
            (uint64_t)(samples * convolution_strides(routine, i).batch) * dtype_size(c.dtype);
    uint64_t bytes =
        state->tile_bytes[0] + routine_array_bytes(&routine->arrays[1]) + state->tile_bytes[2];
    struct cudnn_wish wish = {"convolution", barred_notes(&c),
                              .work_limit = WORK_FACTOR * bytes + WORK_ALLOWANCE};
    for (uint32_t i = 0; i < 2 && counts[i]; i++) {
        struct cudnn_plan *plan = &state->plans[i];
        cudnnBackendDescriptor_t operation = describe_operation(plan, routine, &c, counts[i]);
        enum status status = cudnn_plan_choose(plan, &operation, 1, &wish, failure);
        if (status)
            return status;
        build->work_bytes = MAX(build->work_bytes, plan->work_bytes);
    }
    build->tile_count = (uint64_t)howmany(c.batch, samples);
    (void)snprintf(build->description, sizeof build->description,
                   "convolution: cuDNN, engine=%" PRId64 ",samples=%" PRId64,
                   state->plans[0].engine, samples);
    return STATUS_OK;
}

static enum status queue(const struct routine_run *run, struct failure *failure)
{
    const struct convolution_state *state = run->build->state;
    enum status status = STATUS_OK;
    for (uint64_t tile = run->first_tile; !status && tile < run->first_tile + run->tile_count;
         tile++) {
        bool is_short = tile + 1 == run->build->tile_count && state->plans[1].chosen;
        uint64_t addresses[ARRAY_COUNT];
        for (uint32_t i = 0; i < ARRAY_COUNT; i++)
            addresses[i] = run->arrays[i] + tile * state->tile_bytes[i];
        status = cudnn_plan_queue(&state->plans[is_short], run, addresses, failure);
    }
    return status;
}

static void discard(void *pointer)
{
    struct convolution_state *state = pointer;
    cudnn_plan_release(&state->plans[1]);
    cudnn_plan_release(&state->plans[0]);
    free(state);
}

const struct cuda_routine cuda_convolution = {cudnn_find, prepare, queue, .discard = discard};

#else

static enum status find(struct failure *failure)
{
    return fail(failure, STATUS_NOT_FOUND, "Kiln was built without cuDNN");
}

const struct cuda_routine cuda_convolution = {.find = find};

#endif
