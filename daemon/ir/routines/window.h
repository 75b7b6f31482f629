/* A window that slides along an array's last axes, as pooling and convolution have one. */
#ifndef KILN_IR_ROUTINES_WINDOW_H
#define KILN_IR_ROUTINES_WINDOW_H

#include <stdint.h>

enum {
    WINDOW_MAX_AXES = 3,
    /* Bounds the sides of inputs and outputs, and each size, stride, padding and dilation. */
    WINDOW_MAX_EXTENT = 1 << 30,
};

/* Output i takes the inputs at i*stride - padding + k*dilation, for each k below `size`. */
struct window_axis {
    int64_t input, output;
    int64_t size, stride, padding, dilation;
};

static inline int64_t window_span(const struct window_axis *axis)
{
    return (axis->size - 1) * axis->dilation + 1;
}

#endif
