#include "daemon/ir/routines/stencil.h"

#include "daemon/lang/routines/apply.h"
#include "daemon/lang/routines/window.h"

#include <inttypes.h>
#include <sys/param.h>

static struct value apply(struct front *front, enum stencil_operation operation, struct value x,
                          struct value weight, const struct window_axis axes[2])
{
    struct application application = {.kind = ROUTINE_STENCIL,
                                      .inputs = {x, weight},
                                      .options = {[STENCIL_OPTION_OPERATION] = operation}};
    if (front->report->failed) /* and so x may have no shape */
        return (struct value){0};
    struct shape shape = term_shape(&front->graph, x.id);
    for (uint32_t k = 0; k < 2; k++) {
        int64_t *options = application.options + k;
        shape.dims[shape.rank - 2 + k] = axes[k].output;
        options[STENCIL_OPTION_SIZE] = axes[k].size;
        options[STENCIL_OPTION_STRIDE] = axes[k].stride;
        options[STENCIL_OPTION_PADDING] = axes[k].padding;
        options[STENCIL_OPTION_DILATION] = axes[k].dilation;
    }
    if (!graph_check_size(&front->graph, &shape))
        return (struct value){0};
    if (shape_size(&shape) == 0)
        return value_zeros(front, x.dtype, &shape);
    application.outputs[0].dtype = x.dtype;
    application.outputs[0].shape = shape;
    application.operations = (double)shape_size(&shape) * (double)(axes[0].size * axes[1].size);
    return routine_apply(front, &application);
}

static bool read_planes(const struct call_site *call, struct value *x, int64_t sides[2])
{
    struct front *front = call->front;
    *x = call->args[0];
    if (!value_as_array(front, x, call->name))
        return false;
    struct shape shape = term_shape(&front->graph, x->id);
    if (shape.rank < 2)
        report_mistake(front->report, "%s needs at least 2 dimensions, not the shape %s",
                       call->name, shape_format(&shape).text);
    else if (dtype_is_complex(x->dtype) || x->dtype == DTYPE_INT128)
        report_mistake(front->report, "%s does not take %s", call->name, dtype_name(x->dtype));
    else
        memcpy(sides, &shape.dims[shape.rank - 2], 2 * sizeof *sides);
    return !front->report->failed;
}

/* A window that is centred on each element in turn. */
static struct window_axis centred(int64_t side, int64_t size)
{
    return (struct window_axis){side, side, size, .stride = 1, .padding = size / 2, .dilation = 1};
}

/* Drops the taps of a long window that lie in the padding for every output. A window that is
   dilated, and fits at all, has few of those. */
static void trim(struct window_axis *axis)
{
    if (axis->size <= STENCIL_POOL_TAPS || axis->dilation > 1)
        return;
    int64_t leading = MAX(axis->padding - (axis->output - 1) * axis->stride, 0);
    axis->size = MIN(axis->size, axis->input + axis->padding) - leading;
    axis->padding -= leading;
}

static bool read_pool(const struct call_site *call, const int64_t sides[2],
                      struct window_axis axes[2])
{
    struct diagnostic *report = call->front->report;
    int64_t size[2] = {0}, stride[2], padding[2] = {0, 0}, dilation[2] = {1, 1};
    bool round_up = false;
    if (!value_is_given(call->args[1]))
        report_mistake(report, "kernel_size must be an int, not None");
    if (!window_read_setting(call, call->args[1], "kernel_size", 1, 2, size))
        return false;
    memcpy(stride, size, sizeof stride);
    if (!window_read_setting(call, call->args[2], "stride", 1, 2, stride) ||
        !window_read_setting(call, call->args[3], "padding", 0, 2, padding) ||
        !window_read_setting(call, call->args[4], "dilation", 1, 2, dilation) ||
        !value_as_flag(call->front, call->args[5], "ceil_mode", &round_up))
        return false;
    for (uint32_t k = 0; k < 2; k++) {
        axes[k] = (struct window_axis){sides[k], 0, size[k], stride[k], padding[k], dilation[k]};
        if (size[k] > STENCIL_MAX_TAPS)
            report_failure(report, STATUS_LIMIT, "%s takes a kernel_size of at most 2**20",
                           call->name);
        if (padding[k] > size[k] / 2)
            report_mistake(report,
                           "%s takes a padding of at most half its kernel_size of %" PRId64
                           ", not %" PRId64,
                           call->name, size[k], padding[k]);
        if (window_count_outputs(call, &axes[k], round_up))
            trim(&axes[k]);
    }
    return !report->failed;
}

static struct value call_max_pool(const struct call_site *call)
{
    struct front *front = call->front;
    struct value x, none = {0};
    struct window_axis axes[2];
    int64_t sides[2] = {0};
    if (!read_planes(call, &x, sides) || !read_pool(call, sides, axes))
        return none;

    /* Bools and float8s are pooled in a wider dtype, whose least value serves as the padding. */
    enum dtype dtype = x.dtype;
    if (dtype == DTYPE_BOOL || dtype == DTYPE_FLOAT8_E4M3FN || dtype == DTYPE_FLOAT8_E5M2)
        x = value_cast(front, x, dtype == DTYPE_BOOL ? DTYPE_UINT8 : DTYPE_FLOAT16);
    if (axes[0].size > 1 && axes[1].size > 1 && axes[0].size * axes[1].size > STENCIL_POOL_TAPS) {
        struct window_axis down_only[2] = {axes[0], centred(sides[1], 1)};
        x = apply(front, STENCIL_MAX_POOL, x, none, down_only);
        axes[0] = centred(axes[0].output, 1);
    }
    x = apply(front, STENCIL_MAX_POOL, x, none, axes);
    /* A dilated window may hold only padding, whose -inf would be NaN in this dtype. */
    if (dtype == DTYPE_FLOAT8_E4M3FN && !front->report->failed)
        x.id = term_op2(&front->graph, OP_MAXIMUM, x.id, term_number(&front->graph, x.id, -448));
    return front->report->failed ? x : value_convert(front, x, dtype);
}

/* In `dtype`, or in float64 if that is no float. */
static struct value as_float(struct front *front, struct value value, enum dtype dtype)
{
    return value_convert(front, value, dtype_is_inexact(dtype) ? dtype : DTYPE_FLOAT64);
}

static struct value call_blur(const struct call_site *call)
{
    struct front *front = call->front;
    struct value x, weight = call->args[1];
    int64_t sides[2] = {0};
    if (!read_planes(call, &x, sides) || !window_check_side(call, MAX(sides[0], sides[1])) ||
        !value_as_array(front, &weight, call->name))
        return (struct value){0};
    struct shape shape = term_shape(&front->graph, weight.id);
    if (shape.rank != 2 || shape.dims[0] % 2 == 0 || shape.dims[1] % 2 == 0)
        return refuse(front, "%s needs a weight with two odd sides, not the shape %s", call->name,
                      shape_format(&shape).text);
    if (dtype_is_complex(weight.dtype))
        return refuse(front, "%s does not take %s", call->name, dtype_name(weight.dtype));
    if (shape_size(&shape) > STENCIL_MAX_TAPS) {
        report_failure(front->report, STATUS_LIMIT, "%s takes a weight of at most 2**20 elements",
                       call->name);
        return (struct value){0};
    }
    enum dtype dtype = dtype_promote(x.dtype, weight.dtype);
    struct window_axis axes[2] = {centred(sides[0], shape.dims[0]),
                                  centred(sides[1], shape.dims[1])};
    x = as_float(front, x, dtype);
    return apply(front, STENCIL_BLUR, x, as_float(front, weight, dtype), axes);
}

static struct value call_jacobi(const struct call_site *call)
{
    struct value x;
    int64_t sides[2] = {0};
    if (!read_planes(call, &x, sides) || !window_check_side(call, MAX(sides[0], sides[1])))
        return (struct value){0};
    struct window_axis axes[2] = {centred(sides[0], 3), centred(sides[1], 3)};
    return apply(call->front, STENCIL_JACOBI, as_float(call->front, x, x.dtype), (struct value){0},
                 axes);
}

const struct function stencil_functions[] = {
    {"max_pool2d", "input kernel_size stride padding dilation ceil_mode", 2, .call = call_max_pool},
    {"gaussian_blur", "x weight", 2, .call = call_blur},
    {"jacobi_stencil_2d", "x", 1, .call = call_jacobi},
    {0},
};
