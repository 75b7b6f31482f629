/* NumPy 2's rules for the dtype in which two operands meet. */
#ifndef KILN_IR_PROMOTION_H
#define KILN_IR_PROMOTION_H

#include "proto/dtype.h"

static inline bool dtype_is_inexact(enum dtype dtype)
{
    return dtype_kind(dtype) >= KIND_FLOAT;
}

static inline bool dtype_is_complex(enum dtype dtype)
{
    return dtype_kind(dtype) == KIND_COMPLEX;
}

static inline bool dtype_is_narrow(enum dtype dtype)
{
    return dtype_computed_as(dtype) != dtype;
}

/* The dtype itself unless it is complex. */
enum dtype dtype_real_part(enum dtype dtype);
/* The dtype itself if it is inexact; else the float that sqrt() gives for it. */
enum dtype dtype_inexact_for(enum dtype dtype);
/* What sum() gives for it. */
enum dtype dtype_summed_as(enum dtype dtype);
enum dtype dtype_promote(enum dtype a, enum dtype b);
/* NumPy's casting='safe', and casting='same_kind'. */
bool dtype_casts_safely(enum dtype from, enum dtype to);
bool dtype_casts_within_kind(enum dtype from, enum dtype to);
/* `weak` is a weak scalar's type. With `strong` DTYPE_NONE, gives that type's default dtype. */
enum dtype dtype_promote_weak(enum dtype strong, enum dtype weak);

/* These take an integer dtype. */
int128_t dtype_least(enum dtype dtype);
int128_t dtype_greatest(enum dtype dtype);

struct float_format {
    int precision; /* in bits, with the leading one */
    double smallest;
    double greatest;
};

struct float_format dtype_float_format(enum dtype dtype);

#endif
