/* A window that slides along an array's last axes, as pooling and convolution have one. */
#ifndef KILN_IR_ROUTINES_WINDOW_H
#define KILN_IR_ROUTINES_WINDOW_H

#include <stdbool.h>
#include <stdint.h>

struct call_site;
struct value;

enum {
    WINDOW_MAX_AXES = 3,
    /* Of the sides of inputs and outputs, and of every setting. */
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

/* Each of these is false after any failure. */

/* One int for all axes, or one for each, and none below `least`. Where the argument was not given,
   `settings` stays as it is. */
bool window_read_setting(const struct call_site *call, struct value argument, const char *name,
                         int64_t least, uint32_t axes, int64_t *settings);
bool window_check_side(const struct call_site *call, int64_t side);
/* Sets `output`. To `round_up` is to let a last window overhang, as PyTorch's ceil_mode does. */
bool window_count_outputs(const struct call_site *call, struct window_axis *axis, bool round_up);

#endif
