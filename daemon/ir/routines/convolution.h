/*
 * ROUTINE_CONVOLUTION: PyTorch's convolution, without its bias. The arrays are x, the weight and y,
 * in one float dtype of 16 bits or more. Their axes are (batch, channel, sides...), or for the
 * weight (output channel, input channel, sides...); with `channels_last` the second comes last.
 */
#ifndef KILN_IR_ROUTINES_CONVOLUTION_H
#define KILN_IR_ROUTINES_CONVOLUTION_H

#include "daemon/ir/routine.h"
#include "daemon/ir/routines/window.h"

enum convolution_option {
    CONVOLUTION_GROUPS,
    CONVOLUTION_CHANNELS_LAST,
    CONVOLUTION_TF32,
    /* Each of these is a list, with an entry for each axis that the window slides along. */
    CONVOLUTION_STRIDE,
    CONVOLUTION_PADDING = CONVOLUTION_STRIDE + WINDOW_MAX_AXES,
    CONVOLUTION_DILATION = CONVOLUTION_PADDING + WINDOW_MAX_AXES,
};

enum {
    /* The most products in one output's sum, which is never split over tiles. */
    CONVOLUTION_MAX_TERMS = 1 << 22
};

struct convolution {
    enum dtype dtype;
    bool channels_last;
    bool tf32;
    uint32_t rank; /* 1 to 3: the window slides along the last `rank` of `axes` */
    int64_t batch, groups;
    int64_t inputs, outputs;                  /* the channels of one group */
    struct window_axis axes[WINDOW_MAX_AXES]; /* the unused ones have one element */
};

struct convolution convolution_of(const struct routine *routine);

/* The strides of x, the weight or y, in elements. */
struct convolution_strides {
    int64_t batch, channel;
    int64_t axes[WINDOW_MAX_AXES];
};

struct convolution_strides convolution_strides(const struct routine *routine, uint32_t array);

static inline int64_t convolution_taps(const struct convolution *c)
{
    return c->axes[0].size * c->axes[1].size * c->axes[2].size;
}

/* The outputs in one channel of one sample. */
static inline int64_t convolution_positions(const struct convolution *c)
{
    return c->axes[0].output * c->axes[1].output * c->axes[2].output;
}

#endif
