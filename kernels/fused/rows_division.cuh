// Divides a row's float32 elements by one number, to the same bits as a full division gives.
//
// With the correctly rounded reciprocal, one step on the exact remainder rounds the quotient
// correctly (Markstein), as long as nothing overflows or underflows on the way.
#pragma once
#include "kernels/common/real.cuh"

struct Divisor {
    float32 value, reciprocal;
    // The range of dividends for which that holds. `least` is a key(), so that zero counts as safe.
    uint32 least;
    float32 most;

    // Rises with the magnitude, but for zero, whose key is the greatest.
    static DEVICE uint32 key(float32 x)
    {
        return __float_as_uint(x) * 2 - 1;
    }

    Divisor() = default;
    DEVICE Divisor(float32 x) : value(x), reciprocal(1 / x)
    {
        // A negative divisor would lose the sign of a zero.
        const bool is_usual = x >= 0x1p-100f && x <= 0x1p100f;
        least = key(fmaxf(x, 1) * 0x1p-100f);
        most = is_usual ? fminf(x, 1) * 0x1p100f : -1;
    }
};

// If quick divisions leave `is_doubtful` set, the caller must repeat them all as full ones.
struct Division {
    bool is_quick;
    bool is_doubtful;

    DEVICE float32 operator()(float32 x, const Divisor &by)
    {
        if (!is_quick)
            return x / by.value;
        is_doubtful |= (Divisor::key(x) < by.least) | !(fabsf(x) <= by.most);
        const float32 guess = x * by.reciprocal;
        return __fmaf_rn(-__fmaf_rn(guess, by.value, -x), by.reciprocal, guess);
    }
};
