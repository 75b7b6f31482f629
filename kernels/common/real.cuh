// The language's primitives on bools, integers and floats, under NumPy's names. Comparisons and
// their kin serve complex values too.
#pragma once
#include "kernels/common/types.cuh"

namespace np
{

#define FLOAT_FUNCTION(name, single, double_) \
    DEVICE float32 name(float32 x)            \
    {                                         \
        return ::single(x);                   \
    }                                         \
    DEVICE float64 name(float64 x)            \
    {                                         \
        return ::double_(x);                  \
    }
#define FLOAT_FUNCTION_2(name, single, double_) \
    DEVICE float32 name(float32 x, float32 y)   \
    {                                           \
        return ::single(x, y);                  \
    }                                           \
    DEVICE float64 name(float64 x, float64 y)   \
    {                                           \
        return ::double_(x, y);                 \
    }

FLOAT_FUNCTION(abs, fabsf, fabs)
FLOAT_FUNCTION(floor, floorf, floor)
FLOAT_FUNCTION(ceil, ceilf, ceil)
FLOAT_FUNCTION(trunc, truncf, trunc)
FLOAT_FUNCTION(rint, rintf, rint)
FLOAT_FUNCTION(rsqrt, rsqrtf, rsqrt)
FLOAT_FUNCTION(cbrt, cbrtf, cbrt)
FLOAT_FUNCTION(exp2, exp2f, exp2)
FLOAT_FUNCTION(expm1, expm1f, expm1)
FLOAT_FUNCTION(log2, log2f, log2)
FLOAT_FUNCTION(log10, log10f, log10)
FLOAT_FUNCTION(log1p, log1pf, log1p)
FLOAT_FUNCTION(erf, erff, erf)
FLOAT_FUNCTION(sqrt, sqrtf, sqrt)
FLOAT_FUNCTION(exp, expf, exp)
FLOAT_FUNCTION(log, logf, log)
FLOAT_FUNCTION(sin, sinf, sin)
FLOAT_FUNCTION(cos, cosf, cos)
FLOAT_FUNCTION(tan, tanf, tan)
FLOAT_FUNCTION(sinh, sinhf, sinh)
FLOAT_FUNCTION(cosh, coshf, cosh)
FLOAT_FUNCTION(tanh, tanhf, tanh)
FLOAT_FUNCTION(arcsin, asinf, asin)
FLOAT_FUNCTION(arccos, acosf, acos)
FLOAT_FUNCTION(arctan, atanf, atan)
FLOAT_FUNCTION(arcsinh, asinhf, asinh)
FLOAT_FUNCTION(arccosh, acoshf, acosh)
FLOAT_FUNCTION(arctanh, atanhf, atanh)
FLOAT_FUNCTION_2(power, powf, pow)
FLOAT_FUNCTION_2(arctan2, atan2f, atan2)
FLOAT_FUNCTION_2(hypot, hypotf, hypot)
FLOAT_FUNCTION_2(copysign, copysignf, copysign)
FLOAT_FUNCTION_2(nextafter, nextafterf, nextafter)

DEVICE float32 fmod(float32 x, float32 y)
{
    return ::fmodf(x, y);
}

// CUDA's takes a step for each bit between the exponents, which may hold a block for milliseconds.
// So where they are far apart, the power of two between them is found by squaring, modulo y.
OUTLINED float64 fmod(float64 x, float64 y)
{
    auto exponent = [](float64 z) { return max(bit_cast<int64>(abs(z)) >> 52, int64(1)); };
    auto digits = [&](float64 z) { return bit_cast<int64>(abs(z)) - ((exponent(z) - 1) << 52); };
    const int distance = int(exponent(x) - exponent(y));
    if (distance < 32 || !isfinite(x) || !isfinite(y) || y == 0)
        return ::fmod(x, y);

    const int64 modulus = digits(y);
    const float64 reciprocal = 1 / float64(modulus);
    // The first quotient may be off by a few, which the second mends. The result may be negative.
    auto times = [&](int64 a, int64 b) {
        uint64 quotient = llrint(float64(a) * float64(b) * reciprocal);
        int64 rest = int64(uint64(a) * uint64(b) - quotient * modulus);
        return rest - llrint(float64(rest) * reciprocal) * modulus;
    };
    int64 rest = 1;
#pragma unroll 1
    for (int bit = 10; bit >= 0; bit--)
        rest = times(rest, rest * (1 + (distance >> bit & 1)));
    rest = times(rest, digits(x));
    rest += rest < 0 ? modulus : 0;
    return copysign(float64(rest) * 0x1p-52 * bit_cast<float64>(exponent(y) << 52), x);
}

// An approximate reciprocal, as a full division would cost more than all the rest. Scaling by a
// quarter keeps the reciprocal from being subnormal, which the instruction would flush to zero.
DEVICE float32 sigmoid(float32 x)
{
    float32 reciprocal;
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(reciprocal) : "f"(__fmaf_rn(exp(-x), 0.25f, 0.25f)));
    return reciprocal * 0.25f;
}

DEVICE float64 sigmoid(float64 x)
{
    return 1 / (1 + exp(-x));
}

DEVICE uint64 philox(uint64 counter, uint64 key)
{
    uint32 first = uint32(counter), second = uint32(counter >> 32);
#pragma unroll
    for (uint32 round = 0; round < 10; round++) {
        const uint32 low = first * 0xd256d193u;
        first = __umulhi(first, 0xd256d193u) ^ (uint32(key) + round * 0x9e3779b9u) ^ second;
        second = low;
    }
    return uint64(second) << 32 | first;
}

// The hardware's approximations, as the exact functions would cost twice as much as the rest of a
// draw. Near 1 the logarithm is within 2^-22, and so may have the wrong sign.
DEVICE float32 box_muller(float32 fraction, float32 angle)
{
    float32 exponent, radius;
    asm("lg2.approx.ftz.f32 %0, %1;" : "=f"(exponent) : "f"(fraction));
    asm("sqrt.approx.ftz.f32 %0, %1;" : "=f"(radius) : "f"(abs(exponent) * 1.38629436f)); // 2 ln 2
    return radius * __cosf(angle);
}

DEVICE float64 box_muller(float64 fraction, float64 angle)
{
    return sqrt(-2 * log(fraction)) * cos(angle);
}

DEVICE float32 fma(float32 x, float32 y, float32 z)
{
    return __fmaf_rn(x, y, z);
}

DEVICE float64 fma(float64 x, float64 y, float64 z)
{
    return __fma_rn(x, y, z);
}

template <class T> DEVICE T exponent(T x)
{
    int found;
    if constexpr (sizeof(T) == 4)
        ::frexpf(x, &found);
    else
        ::frexp(x, &found);
    return x - x == 0 ? T(found) : T(0);
}

// Scaled by a larger power of two than this, any float overflows or underflows.
constexpr int FARTHEST_EXPONENT = 4096;

template <class T> DEVICE T ldexp(T x, T exponent)
{
    int power = int(abs(exponent) < FARTHEST_EXPONENT ? exponent
                                                      : copysign(T(FARTHEST_EXPONENT), exponent));
    if constexpr (sizeof(T) == 4)
        return ::ldexpf(x, power);
    else
        return ::ldexp(x, power);
}

template <class T> DEVICE bool signbit(T x)
{
    return bit_cast<choose<sizeof(T) == 4, int32, int64>>(x) < 0;
}

template <class T> DEVICE bool isnan(T x)
{
    if constexpr (is_complex<T>)
        return x.re != x.re || x.im != x.im;
    else if constexpr (is_float<T>)
        return x != x;
    else
        return false;
}

// The type that arithmetic is done in: for an integer, an unsigned one, in which overflow wraps.
template <class T> using Arithmetic = choose<is_float<T>, T, Wrapping<T>>;

#define ARITHMETIC(name, operator_)                            \
    template <class T> DEVICE T name(T x, T y)                 \
    {                                                          \
        return T(Arithmetic<T>(x) operator_ Arithmetic<T>(y)); \
    }

ARITHMETIC(add, +)
ARITHMETIC(subtract, -)
ARITHMETIC(multiply, *)
ARITHMETIC(divide, /)
ARITHMETIC(bitwise_and, &)
ARITHMETIC(bitwise_or, |)
ARITHMETIC(bitwise_xor, ^)

template <class T> DEVICE T negative(T x)
{
    return T(-Arithmetic<T>(x));
}

template <class T> DEVICE bool below_zero(T x)
{
    if constexpr (is_signed<T>)
        return x < 0;
    else
        return false;
}

template <class T> DEVICE T abs(T x)
{
    return below_zero(x) ? negative(x) : x;
}

template <class T> DEVICE T invert(T x)
{
    if constexpr (is_bool<T>)
        return !x;
    else
        return T(~x);
}

template <class T> DEVICE T fmod(T x, T y)
{
    return y == 0 || (is_signed<T> && y == T(-1)) ? T(0) : T(x % y);
}

template <class T> DEVICE T remainder(T x, T y)
{
    T rest = fmod(x, y);
    if constexpr (is_float<T>) {
        if (rest == 0)
            return copysign(T(0), y);
    }
    return (below_zero(y) ? rest > 0 : below_zero(rest)) ? add(rest, y) : rest;
}

template <class T> DEVICE T floor_divide(T x, T y)
{
    if constexpr (is_float<T>) {
        if (y == 0)
            return x / y;
        T rest = fmod(x, y);
        T quotient = (x - rest) / y;
        if (rest != 0 && (rest < 0) != (y < 0))
            quotient -= 1;
        if (quotient == 0)
            return copysign(T(0), x / y);
        // The division is meant to be exact, so snap it to the nearest integer.
        T below = floor(quotient);
        return quotient - below > T(0.5) ? below + 1 : below;
    } else {
        if (y == 0)
            return 0;
        if (is_signed<T> && y == T(-1))
            return negative(x);
        T quotient = T(x / y);
        return T(quotient - (multiply(quotient, y) != x && below_zero(x) != below_zero(y)));
    }
}

template <class T> DEVICE T power(T x, T y)
{
    if (below_zero(y))
        return x == 1 || x == T(-1) ? (y & 1 ? x : T(1)) : T(0);
    T result = 1;
    for (; y; y >>= 1, x = multiply(x, x)) {
        if (y & 1)
            result = multiply(result, x);
    }
    return result;
}

template <class T> DEVICE T gcd(T x, T y)
{
    Wrapping<T> a = below_zero(x) ? -Wrapping<T>(x) : Wrapping<T>(x);
    Wrapping<T> b = below_zero(y) ? -Wrapping<T>(y) : Wrapping<T>(y);
    while (b) {
        Wrapping<T> rest = a % b;
        a = b;
        b = rest;
    }
    return T(a);
}

template <class T> DEVICE T left_shift(T x, T count)
{
    return Wrapping<T>(count) < 8 * sizeof(T) ? T(Wrapping<T>(x) << int(count)) : T(0);
}

template <class T> DEVICE T right_shift(T x, T count)
{
    return Wrapping<T>(count) < 8 * sizeof(T) ? T(x >> int(count)) : below_zero(x) ? T(-1) : T(0);
}

template <class T> DEVICE bool equal(T x, T y)
{
    if constexpr (is_complex<T>)
        return x.re == y.re && x.im == y.im;
    else
        return x == y;
}

template <class T> DEVICE bool not_equal(T x, T y)
{
    return !equal(x, y);
}

template <class T> DEVICE bool less(T x, T y)
{
    if constexpr (is_complex<T>)
        return !isnan(x) && !isnan(y) && (x.re == y.re ? x.im < y.im : x.re < y.re);
    else
        return x < y;
}

template <class T> DEVICE bool less_equal(T x, T y)
{
    if constexpr (is_complex<T>)
        return less(x, y) || equal(x, y);
    else
        return x <= y;
}

template <class T> DEVICE T minimum(T x, T y)
{
    if constexpr (is_same<T, float32> && FROM_SM_80) {
        asm("min.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(y));
        return x;
    } else if constexpr (is_same<T, float32>) {
        return x == x && y == y ? fminf(x, y) : x + y;
    } else if constexpr (is_same<T, int8>) {
        int32 wide = x; // the compiler would use 16 bits, which takes twice the work
        asm("min.s32 %0, %0, %1;" : "+r"(wide) : "r"(int32(y)));
        return T(wide);
    } else {
        return isnan(x) || less(x, y) ? x : y;
    }
}

template <class T> DEVICE T maximum(T x, T y)
{
    if constexpr (is_same<T, float32> && FROM_SM_80) {
        asm("max.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(y));
        return x;
    } else if constexpr (is_same<T, float32>) {
        return x == x && y == y ? fmaxf(x, y) : x + y;
    } else if constexpr (is_same<T, int8>) {
        int32 wide = x;
        asm("max.s32 %0, %0, %1;" : "+r"(wide) : "r"(int32(y)));
        return T(wide);
    } else {
        return isnan(x) || less(y, x) ? x : y;
    }
}

template <class T> DEVICE T fmin(T x, T y)
{
    return isnan(y) || less(x, y) ? x : y;
}

template <class T> DEVICE T fmax(T x, T y)
{
    return isnan(y) || less(y, x) ? x : y;
}

template <class T> DEVICE T where(bool condition, T x, T y)
{
    return condition ? x : y;
}

} // namespace np
