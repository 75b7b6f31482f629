#include "daemon/ir/routines/convolution.h"

struct convolution convolution_of(const struct routine *routine)
{
    const int64_t *options = routine->options, *x = routine->arrays[0].shape.dims;
    const int64_t *weight = routine->arrays[1].shape.dims, *y = routine->arrays[2].shape.dims;
    struct convolution c = {.dtype = routine->arrays[0].dtype,
                            .channels_last = options[CONVOLUTION_CHANNELS_LAST],
                            .tf32 = options[CONVOLUTION_TF32],
                            .rank = routine->arrays[0].shape.rank - 2,
                            .batch = x[0],
                            .groups = options[CONVOLUTION_GROUPS]};
    c.inputs = weight[c.channels_last ? c.rank + 1 : 1];
    c.outputs = weight[0] / c.groups;
    for (uint32_t k = 0; k < WINDOW_MAX_AXES; k++)
        c.axes[k] = (struct window_axis){1, 1, 1, .stride = 1, .dilation = 1};
    for (uint32_t k = 0, d = c.channels_last ? 1 : 2; k < c.rank; k++, d++)
        c.axes[WINDOW_MAX_AXES - c.rank + k] =
            (struct window_axis){x[d],
                                 y[d],
                                 weight[d],
                                 options[CONVOLUTION_STRIDE + k],
                                 options[CONVOLUTION_PADDING + k],
                                 options[CONVOLUTION_DILATION + k]};
    return c;
}

struct convolution_strides convolution_strides(const struct routine *routine, uint32_t array)
{
    const struct shape *shape = &routine->arrays[array].shape;
    bool channels_last = routine->options[CONVOLUTION_CHANNELS_LAST];
    struct convolution_strides strides = {.channel = 1};
    int64_t step = channels_last ? shape->dims[shape->rank - 1] : 1;
    for (uint32_t back = 1; back <= WINDOW_MAX_AXES; back++) {
        strides.axes[WINDOW_MAX_AXES - back] = step;
        if (back <= shape->rank - 2)
            step *= shape->dims[shape->rank - back - channels_last];
    }
    strides.channel = channels_last ? 1 : step;
    strides.batch = channels_last ? step : step * shape->dims[1];
    return strides;
}
