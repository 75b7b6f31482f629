#include "daemon/ir/promotion.h"

#include <float.h>

enum dtype dtype_real_part(enum dtype dtype)
{
    if (!dtype_is_complex(dtype))
        return dtype;
    return dtype == DTYPE_COMPLEX64 ? DTYPE_FLOAT32 : DTYPE_FLOAT64;
}

enum dtype dtype_inexact_for(enum dtype dtype)
{
    if (dtype_is_inexact(dtype))
        return dtype;
    if (dtype_size(dtype) == 1)
        return DTYPE_FLOAT16;
    return dtype_size(dtype) == 2 ? DTYPE_FLOAT32 : DTYPE_FLOAT64;
}

enum dtype dtype_summed_as(enum dtype dtype)
{
    if (dtype_is_inexact(dtype) || dtype == DTYPE_INT128)
        return dtype;
    return dtype_kind(dtype) == KIND_UNSIGNED ? DTYPE_UINT64 : DTYPE_INT64;
}

static enum dtype wider(enum dtype a, enum dtype b)
{
    return dtype_size(b) > dtype_size(a) ? b : a;
}

static enum dtype promote_mixed_integers(enum dtype with_sign, enum dtype without)
{
    if (dtype_size(with_sign) > dtype_size(without))
        return with_sign;
    if (without == DTYPE_UINT8)
        return DTYPE_INT16;
    if (without == DTYPE_UINT16)
        return DTYPE_INT32;
    return without == DTYPE_UINT32 ? DTYPE_INT64 : DTYPE_FLOAT64;
}

enum dtype dtype_promote(enum dtype a, enum dtype b)
{
    enum dtype high = dtype_kind(a) >= dtype_kind(b) ? a : b;
    enum dtype low = high == a ? b : a;
    if (a == b || low == DTYPE_BOOL)
        return high;
    if (dtype_is_narrow(a) && dtype_is_narrow(b))
        return DTYPE_FLOAT32;
    if (dtype_kind(a) == dtype_kind(b))
        return wider(a, b);
    if (dtype_is_complex(high))
        return dtype_inexact_for(low) == DTYPE_FLOAT64 ? DTYPE_COMPLEX128 : high;
    if (dtype_is_inexact(high))
        return wider(high, dtype_inexact_for(low));
    return promote_mixed_integers(low, high);
}

bool dtype_casts_safely(enum dtype from, enum dtype to)
{
    return dtype_promote(from, to) == to;
}

bool dtype_casts_within_kind(enum dtype from, enum dtype to)
{
    static const int order[] = {[KIND_BOOL] = 0,
                                [KIND_UNSIGNED] = 1,
                                [KIND_SIGNED] = 2,
                                [KIND_FLOAT] = 3,
                                [KIND_COMPLEX] = 4};
    return order[dtype_kind(from)] <= order[dtype_kind(to)];
}

enum dtype dtype_promote_weak(enum dtype strong, enum dtype weak)
{
    enum dtype fallback = weak == DTYPE_INT128 ? DTYPE_INT64 : weak;
    if (strong == DTYPE_NONE)
        return fallback;
    if (dtype_kind(strong) >= dtype_kind(weak))
        return strong;
    return dtype_is_inexact(strong) ? dtype_promote(strong, DTYPE_COMPLEX64) : fallback;
}

int128_t dtype_least(enum dtype dtype)
{
    return dtype_kind(dtype) == KIND_SIGNED ? -dtype_greatest(dtype) - 1 : 0;
}

int128_t dtype_greatest(enum dtype dtype)
{
    uint32_t bits = 8 * dtype_size(dtype) - (dtype_kind(dtype) == KIND_SIGNED);
    return (int128_t)(((uint128_t)1 << bits) - 1);
}

struct float_format dtype_float_format(enum dtype dtype)
{
    switch (dtype) {
    case DTYPE_FLOAT8_E4M3FN:
        return (struct float_format){4, 0x1p-9, 448};
    case DTYPE_FLOAT8_E5M2:
        return (struct float_format){3, 0x1p-16, 57344};
    case DTYPE_FLOAT16:
        return (struct float_format){11, 0x1p-24, 65504};
    case DTYPE_BFLOAT16:
        return (struct float_format){8, 0x1p-133, 0x1.fep127};
    case DTYPE_FLOAT32:
        return (struct float_format){FLT_MANT_DIG, FLT_TRUE_MIN, FLT_MAX};
    default:
        return (struct float_format){DBL_MANT_DIG, DBL_TRUE_MIN, DBL_MAX};
    }
}
