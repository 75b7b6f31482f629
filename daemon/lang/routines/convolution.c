#include "daemon/ir/routines/convolution.h"

#include "daemon/lang/routines/apply.h"
#include "daemon/lang/routines/arguments.h"
#include "daemon/lang/routines/window.h"

#include <inttypes.h>

enum {
    ARG_INPUT,
    ARG_WEIGHT,
    ARG_BIAS,
    ARG_STRIDE,
    ARG_PADDING,
    ARG_DILATION,
    ARG_GROUPS,
    ARG_TF32,
};

/* A call, with its arrays as PyTorch orders their axes. */
struct convolution_call {
    const struct call_site *call;
    struct front *front;
    uint32_t rank;
    bool batched;
    enum dtype dtype;
    struct value x, weight, bias;
    struct shape x_shape, weight_shape, y_shape;
    struct application application;
};

static bool read_array(struct convolution_call *r, struct value *value)
{
    if (!value_as_array(r->front, value, r->call->name))
        return false;
    if (!dtype_is_float16_or_wider(value->dtype)) {
        report_mistake(r->front->report, "%s takes float16, bfloat16, float32 or float64, not %s",
                       r->call->name, dtype_name(value->dtype));
        return false;
    }
    r->dtype = r->dtype ? dtype_promote(r->dtype, value->dtype) : value->dtype;
    return true;
}

static bool read_arrays(struct convolution_call *r)
{
    struct graph *graph = &r->front->graph;
    if (!read_array(r, &r->x) || !read_array(r, &r->weight) ||
        (value_is_given(r->bias) && !read_array(r, &r->bias)))
        return false;
    struct shape x = term_shape(graph, r->x.id);
    r->weight_shape = term_shape(graph, r->weight.id);
    r->batched = x.rank == r->rank + 2;
    if (!r->batched && x.rank != r->rank + 1)
        report_mistake(r->front->report,
                       "%s needs an input of %u dimensions, or %u with no batch, not the shape %s",
                       r->call->name, r->rank + 2, r->rank + 1, shape_format(&x).text);
    else if (r->weight_shape.rank != r->rank + 2)
        report_mistake(r->front->report, "%s needs a weight of %u dimensions, not the shape %s",
                       r->call->name, r->rank + 2, shape_format(&r->weight_shape).text);
    if (r->front->report->failed)
        return false;
    r->x_shape = (struct shape){.dims = {1}, .rank = r->rank + 2};
    memcpy(&r->x_shape.dims[!r->batched], x.dims, x.rank * sizeof *x.dims);
    r->x.id = term_reshape(graph, r->x.id, &r->x_shape);
    return true;
}

static bool read_channels(struct convolution_call *r)
{
    struct diagnostic *report = r->front->report;
    const char *name = r->call->name;
    const int64_t *weight = r->weight_shape.dims;
    int64_t groups = 1, channels = r->x_shape.dims[1];
    if (value_is_given(r->call->args[ARG_GROUPS]) &&
        !value_as_integer(r->front, r->call->args[ARG_GROUPS], "groups", &groups))
        return false;
    if (groups < 1 || weight[0] % groups || channels % groups)
        report_mistake(report,
                       "%s cannot split %" PRId64 " input and %" PRId64
                       " output channels into %" PRId64 " groups",
                       name, channels, weight[0], groups);
    else if (channels / groups != weight[1])
        report_mistake(report,
                       "%s has %" PRId64 " input channels to a group, but a weight of shape %s "
                       "takes %" PRId64,
                       name, channels / groups, shape_format(&r->weight_shape).text, weight[1]);
    if (value_is_given(r->bias)) {
        struct shape bias = term_shape(&r->front->graph, r->bias.id);
        if (bias.rank != 1 || bias.dims[0] != weight[0])
            report_mistake(report, "%s needs a bias of shape (%" PRId64 ",), not %s", name,
                           weight[0], shape_format(&bias).text);
    }
    r->application.options[CONVOLUTION_GROUPS] = groups;
    return !report->failed;
}

static bool read_window(struct convolution_call *r)
{
    const struct call_site *call = r->call;
    struct diagnostic *report = r->front->report;
    int64_t *options = r->application.options, *stride = options + CONVOLUTION_STRIDE;
    int64_t *padding = options + CONVOLUTION_PADDING, *dilation = options + CONVOLUTION_DILATION;
    for (uint32_t k = 0; k < r->rank; k++)
        stride[k] = dilation[k] = 1;
    if (!window_read_setting(call, call->args[ARG_STRIDE], "stride", 1, r->rank, stride) ||
        !window_read_setting(call, call->args[ARG_PADDING], "padding", 0, r->rank, padding) ||
        !window_read_setting(call, call->args[ARG_DILATION], "dilation", 1, r->rank, dilation))
        return false;

    r->y_shape = (struct shape){{r->x_shape.dims[0], r->weight_shape.dims[0]}, r->rank + 2, 0};
    for (uint32_t k = 0; k < r->rank; k++) {
        struct window_axis axis = {r->x_shape.dims[k + 2],
                                   0,
                                   r->weight_shape.dims[k + 2],
                                   stride[k],
                                   padding[k],
                                   dilation[k]};
        if (axis.size == 0)
            report_mistake(report, "%s needs a weight with no empty side, not the shape %s",
                           call->name, shape_format(&r->weight_shape).text);
        if (!window_count_outputs(call, &axis, false))
            return false;
        r->y_shape.dims[k + 2] = axis.output;
    }
    return graph_check_size(&r->front->graph, &r->y_shape);
}

/* Tensor cores need the channels last. Here the transposes are views, so the planner fuses them
   with what comes before and after, and drops them where the data already lie so. */
static struct value convolve(struct convolution_call *r, bool tf32)
{
    struct front *front = r->front;
    struct application *application = &r->application;
    int64_t terms = shape_size(&r->weight_shape) / r->weight_shape.dims[0];
    if (terms > CONVOLUTION_MAX_TERMS) {
        report_failure(front->report, STATUS_LIMIT,
                       "%s takes at most 2**22 weights for each output channel, not %" PRId64,
                       r->call->name, terms);
        return (struct value){0};
    }
    tf32 = tf32 && r->dtype == DTYPE_FLOAT32;
    bool channels_last = tf32 || dtype_is_narrow(r->dtype);
    uint32_t place = channels_last ? r->rank + 1 : 1;
    application->options[CONVOLUTION_TF32] = tf32;
    application->options[CONVOLUTION_CHANNELS_LAST] = channels_last;
    application->operations = (double)shape_size(&r->y_shape) * (double)terms;
    for (uint32_t i = 0; i < 2; i++) {
        struct value input = value_convert(front, i ? r->weight : r->x, r->dtype);
        application->inputs[i] = call_with_axes(r->call, "moveaxis", input, 1, place);
    }
    struct shape *y = &application->outputs[0].shape;
    *y = r->y_shape;
    memmove(&y->dims[1], &y->dims[2], (place - 1) * sizeof *y->dims);
    y->dims[place] = r->y_shape.dims[1];
    application->outputs[0].dtype = r->dtype;
    return call_with_axes(r->call, "moveaxis", routine_apply(front, application), place, 1);
}

static struct value call_convolution(const struct call_site *call)
{
    struct graph *graph = &call->front->graph;
    struct convolution_call r = {call,
                                 call->front,
                                 call->function->options,
                                 .x = call->args[ARG_INPUT],
                                 .weight = call->args[ARG_WEIGHT],
                                 .bias = call->args[ARG_BIAS],
                                 .application = {.kind = ROUTINE_CONVOLUTION}};
    bool tf32 = false;
    if (!read_arrays(&r) || !read_channels(&r) || !read_window(&r) ||
        !value_as_flag(r.front, call->args[ARG_TF32], "tf32", &tf32))
        return (struct value){0};

    struct value y = shape_size(&r.y_shape) && shape_size(&r.x_shape)
                         ? convolve(&r, tf32)
                         : value_zeros(r.front, r.dtype, &r.y_shape);
    if (value_is_given(r.bias) && !r.front->report->failed) {
        struct shape column = {{r.y_shape.dims[1], 1, 1, 1}, r.rank + 1, 0};
        memset(&column.dims[column.rank], 0, (LIMIT_DIMS - column.rank) * sizeof *column.dims);
        r.bias.id = term_reshape(graph, r.bias.id, &column);
        y = call_within(call, "add", y, r.bias);
    }
    if (r.front->report->failed)
        return (struct value){0};
    struct shape shape = shape_without(&r.y_shape, !r.batched);
    return value_array(term_reshape(graph, y.id, &shape), y.dtype);
}

#define PARAMETERS "input weight bias stride padding dilation groups tf32"

const struct function convolution_functions[] = {
    {"conv1d", PARAMETERS, 2, call_convolution, .options = 1},
    {"conv2d", PARAMETERS, 2, call_convolution, .options = 2},
    {"conv3d", PARAMETERS, 2, call_convolution, .options = 3},
    {0},
};
