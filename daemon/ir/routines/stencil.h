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

enum {
    /* A pool with more is done one axis at a time. */
    STENCIL_POOL_TAPS = 49,
    /* One output is one thread's work, so it has to end soon. */
    STENCIL_MAX_TAPS = 1 << 20,
};

struct stencil {
    enum stencil_operation operation;
    enum dtype dtype;
    int64_t planes;
    struct window_axis down, across;
};

struct stencil stencil_of(const struct routine *routine);

#endif
