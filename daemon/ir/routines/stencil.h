/*
 * ROUTINE_STENCIL: a window over each plane, which is the last two axes. The arrays are x, for a
 * blur its weight, and y. All have one dtype: a float, or for pooling an integer of up to 64 bits
 * or a float of at least 16.
 */
#ifndef KILN_IR_ROUTINES_STENCIL_H
#define KILN_IR_ROUTINES_STENCIL_H

#include "daemon/ir/routine.h"
#include "daemon/ir/routines/window.h"

enum stencil_operation {
    STENCIL_MAX_POOL,
    STENCIL_BLUR,
    STENCIL_JACOBI,
};

enum stencil_option {
    STENCIL_OPTION_OPERATION,
    /* Each of these is a pair: down, then across. */
    STENCIL_OPTION_SIZE,
    STENCIL_OPTION_STRIDE = STENCIL_OPTION_SIZE + 2,
    STENCIL_OPTION_PADDING = STENCIL_OPTION_STRIDE + 2,
    STENCIL_OPTION_DILATION = STENCIL_OPTION_PADDING + 2,
};

enum {
    /* A pool with more taps than this is done one axis at a time. */
    STENCIL_POOL_TAPS = 49,
    /* One thread reads all of an output's taps. */
    STENCIL_MAX_TAPS = 1 << 20,
};

struct stencil {
    enum stencil_operation operation;
    enum dtype dtype;
    int64_t planes;
    struct window_axis down, across;
};

static inline struct stencil stencil_of(const struct routine *routine)
{
    const struct shape *x = &routine->arrays[0].shape, *y = &routine_output(routine, 0)->shape;
    struct window_axis axes[2];
    for (uint32_t k = 0; k < 2; k++) {
        const int64_t *options = routine->options + k;
        axes[k] = (struct window_axis){.input = x->dims[x->rank - 2 + k],
                                       .output = y->dims[y->rank - 2 + k],
                                       .size = options[STENCIL_OPTION_SIZE],
                                       .stride = options[STENCIL_OPTION_STRIDE],
                                       .padding = options[STENCIL_OPTION_PADDING],
                                       .dilation = options[STENCIL_OPTION_DILATION]};
    }
    return (struct stencil){(enum stencil_operation)routine->options[STENCIL_OPTION_OPERATION],
                            routine->arrays[0].dtype,
                            shape_size(x) / (axes[0].input * axes[1].input), axes[0], axes[1]};
}

#endif
