// The language's primitives on complex values. The transcendental ones are worked in float64, and
// give C99's answers at infinities and on branch cuts.
#pragma once
#include "kernels/common/real.cuh"

namespace np
{

template <class R> DEVICE Complex<R> complex(R re, R im)
{
    return {re, im};
}

template <class R> DEVICE R real(Complex<R> z)
{
    return z.re;
}

template <class R> DEVICE R imag(Complex<R> z)
{
    return z.im;
}

template <class R> DEVICE R abs(Complex<R> z)
{
    return hypot(z.re, z.im);
}

template <class R> DEVICE Complex<R> negative(Complex<R> z)
{
    return {-z.re, -z.im};
}

template <class R> DEVICE Complex<R> add(Complex<R> a, Complex<R> b)
{
    return {a.re + b.re, a.im + b.im};
}

template <class R> DEVICE Complex<R> subtract(Complex<R> a, Complex<R> b)
{
    return {a.re - b.re, a.im - b.im};
}

template <class R> DEVICE Complex<R> multiply(Complex<R> a, Complex<R> b)
{
    return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

// Smith's method: divide through by the larger part, so that nothing overflows on the way.
template <class R> DEVICE Complex<R> divide(Complex<R> a, Complex<R> b)
{
    if (b.re == 0 && b.im == 0)
        return {a.re / abs(b.re), a.im / abs(b.re)};
    if (abs(b.re) >= abs(b.im)) {
        R ratio = b.im / b.re, scale = 1 / (b.re + b.im * ratio);
        return {(a.re + a.im * ratio) * scale, (a.im - a.re * ratio) * scale};
    }
    R ratio = b.re / b.im, scale = 1 / (b.im + b.re * ratio);
    return {(a.re * ratio + a.im) * scale, (a.im * ratio - a.re) * scale};
}

constexpr float64 LN_2 = 0.6931471805599453;
constexpr float64 HALF_PI = 1.5707963267948966;
constexpr float64 SQUARE_OVERFLOWS = 1e150;
constexpr float64 EXP_OVERFLOWS = 700;

DEVICE complex128 swapped(complex128 z)
{
    return {z.im, z.re};
}

DEVICE bool is_huge(complex128 z)
{
    return abs(z.re) > SQUARE_OVERFLOWS || abs(z.im) > SQUARE_OVERFLOWS;
}

OUTLINED complex128 sqrt(complex128 z)
{
    if (isinf(z.im))
        return {abs(z.im), z.im};
    if (z.re == 0 && z.im == 0)
        return {0, z.im};
    if (isinf(z.re)) {
        float64 vanishing = isnan(z.im) ? z.im : 0.0;
        return z.re > 0 ? complex(z.re, copysign(vanishing, z.im))
                        : complex(vanishing, copysign(z.re, z.im));
    }
    float64 root_scale = is_huge(z) ? 0.5 : abs(z.re) + abs(z.im) < 1e-290 ? 0x1p60 : 1;
    float64 x = z.re * root_scale * root_scale, y = z.im * root_scale * root_scale;
    float64 larger = sqrt((abs(x) + hypot(x, y)) / 2) / root_scale;
    float64 smaller = abs(z.im) / (2 * larger);
    return z.re >= 0 ? complex(larger, copysign(smaller, z.im))
                     : complex(smaller, copysign(larger, z.im));
}

// factor * e^x, where e^x alone may overflow.
DEVICE float64 times_exp(float64 factor, float64 x)
{
    if (!(x > EXP_OVERFLOWS))
        return factor * exp(x);
    float64 quarter = exp(x / 4);
    return factor * quarter * quarter * quarter * quarter;
}

OUTLINED complex128 exp(complex128 z)
{
    if (z.im == 0)
        return {exp(z.re), z.im};
    if (isinf(z.re) && !isfinite(z.im))
        return z.re < 0 ? complex(0.0, 0.0) : complex(z.re, z.im - z.im);
    return {times_exp(cos(z.im), z.re), times_exp(sin(z.im), z.re)};
}

OUTLINED float64 log_of_modulus(complex128 z)
{
    if (is_huge(z))
        return log(hypot(z.re / 2, z.im / 2)) + LN_2;
    float64 modulus = abs(z);
    if (modulus < 1e-290)
        return log(hypot(z.re * 0x1p100, z.im * 0x1p100)) - 100 * LN_2;
    if (!(modulus > 0.7 && modulus < 1.4))
        return log(modulus);
    float64 larger = maximum(abs(z.re), abs(z.im)), smaller = minimum(abs(z.re), abs(z.im));
    return log1p(fma(smaller, smaller, fma(larger, larger, -1.0))) / 2;
}

OUTLINED complex128 log(complex128 z)
{
    return {log_of_modulus(z), arctan2(z.im, z.re)};
}

// (f(re) cos im, g(re) sin im), where f and g are sinh and cosh, in that order if `odd`.
OUTLINED complex128 hyperbolic(complex128 z, bool odd)
{
    float64 sign = copysign(1.0, z.re);
    if (z.im == 0)
        return odd ? complex(sinh(z.re), z.im) : complex(cosh(z.re), sign * z.im);
    if (!isfinite(z.im)) {
        float64 nan = z.im - z.im;
        if (z.re == 0)
            return odd ? complex(z.re, nan) : complex(nan, 0.0);
        return {isinf(z.re) ? abs(z.re) : nan, nan};
    }
    float64 c = cos(z.im), s = sin(z.im);
    if (abs(z.re) > EXP_OVERFLOWS)
        return {times_exp((odd ? sign : 1) * c / 2, abs(z.re)),
                times_exp((odd ? 1 : sign) * s / 2, abs(z.re))};
    float64 sh = sinh(z.re), ch = cosh(z.re);
    return odd ? complex(sh * c, ch * s) : complex(ch * c, sh * s);
}

DEVICE complex128 sinh(complex128 z)
{
    return hyperbolic(z, true);
}

DEVICE complex128 cosh(complex128 z)
{
    return hyperbolic(z, false);
}

OUTLINED complex128 tanh(complex128 z)
{
    if (z.im == 0)
        return {tanh(z.re), z.im};
    if (isinf(z.re) && !isfinite(z.im))
        return {copysign(1.0, z.re), 0};
    if (z.re == 0)
        return {z.re, tan(z.im)};
    float64 c = cos(z.im), s = sin(z.im);
    if (abs(z.re) > 25 && isfinite(z.im))
        return {copysign(1.0, z.re), 4 * s * c * exp(-2 * abs(z.re))};
    float64 sh = sinh(z.re), denominator = sh * sh + c * c;
    return {sh * cosh(z.re) / denominator, s * c / denominator};
}

DEVICE complex128 sin(complex128 z)
{
    return swapped(sinh(swapped(z)));
}

DEVICE complex128 cos(complex128 z)
{
    return cosh(complex(-z.im, z.re));
}

DEVICE complex128 tan(complex128 z)
{
    return swapped(tanh(swapped(z)));
}

// Kahan's forms, from the roots of 1 - z and 1 + z, lose nothing near the branch points.
OUTLINED complex128 arcsin(complex128 z)
{
    if (is_huge(z))
        return {arctan2(z.re, abs(z.im)), copysign(log_of_modulus(z) + LN_2, z.im)};
    if (z.re == 0)
        return {z.re, arcsinh(z.im)};
    complex128 a = sqrt(complex(1 - z.re, -z.im)), b = sqrt(complex(1 + z.re, z.im));
    return {arctan2(z.re, a.re * b.re - a.im * b.im), arcsinh(a.re * b.im - a.im * b.re)};
}

OUTLINED complex128 arccos(complex128 z)
{
    if (is_huge(z))
        return {arctan2(abs(z.im), z.re), -copysign(log_of_modulus(z) + LN_2, z.im)};
    if (z.re == 0)
        return {HALF_PI, -arcsinh(z.im)};
    complex128 a = sqrt(complex(1 - z.re, -z.im)), b = sqrt(complex(1 + z.re, z.im));
    return {2 * arctan2(a.re, b.re), arcsinh(b.re * a.im - b.im * a.re)};
}

OUTLINED complex128 arctanh(complex128 z)
{
    if (z.re == 0)
        return {z.re, arctan(z.im)};
    if (is_huge(z)) {
        float64 half = hypot(z.re / 2, z.im / 2);
        return {isinf(half) ? copysign(0.0, z.re) : z.re / 4 / half / half,
                isnan(z.im) ? z.im : copysign(HALF_PI, z.im)};
    }
    float64 x = abs(z.re), y = z.im;
    if (x == 1 && abs(y) < 1e-100)
        return {copysign((LN_2 - log(abs(y))) / 2, z.re), y == 0 ? y : copysign(HALF_PI / 2, y)};
    return {copysign(log1p(4 * x / ((1 - x) * (1 - x) + y * y)) / 4, z.re),
            arctan2(2 * y, (1 - x) * (1 + x) - y * y) / 2};
}

DEVICE complex128 arcsinh(complex128 z)
{
    return swapped(arcsin(swapped(z)));
}

DEVICE complex128 arctan(complex128 z)
{
    return swapped(arctanh(swapped(z)));
}

DEVICE complex128 arccosh(complex128 z)
{
    complex128 w = arccos(z);
    return {abs(w.im), copysign(w.re, z.im)};
}

#define THROUGH_COMPLEX128(name)                           \
    DEVICE complex64 name(complex64 z)                     \
    {                                                      \
        return cast<complex64>(name(cast<complex128>(z))); \
    }

THROUGH_COMPLEX128(sqrt)
THROUGH_COMPLEX128(exp)
THROUGH_COMPLEX128(log)
THROUGH_COMPLEX128(sin)
THROUGH_COMPLEX128(cos)
THROUGH_COMPLEX128(tan)
THROUGH_COMPLEX128(sinh)
THROUGH_COMPLEX128(cosh)
THROUGH_COMPLEX128(tanh)
THROUGH_COMPLEX128(arcsin)
THROUGH_COMPLEX128(arccos)
THROUGH_COMPLEX128(arctan)
THROUGH_COMPLEX128(arcsinh)
THROUGH_COMPLEX128(arccosh)
THROUGH_COMPLEX128(arctanh)

// As in NumPy, small whole exponents are repeated products, which are exact where they can be.
template <class R> OUTLINED Complex<R> power(Complex<R> base, Complex<R> exponent)
{
    const Complex<R> one = {1, 0};
    if (exponent.re == 0 && exponent.im == 0)
        return one;
    if (base.re == 0 && base.im == 0) {
        R value = exponent.re > 0 ? R(0) : greatest<R>() - greatest<R>();
        return {value, value};
    }
    if (exponent.im != 0 || !(abs(exponent.re) < 100) || exponent.re != trunc(exponent.re))
        return cast<Complex<R>>(
            exp(multiply(cast<complex128>(exponent), log(cast<complex128>(base)))));

    int count = int(exponent.re);
    if (count >= 1 && count <= 3) {
        Complex<R> square = multiply(base, base);
        return count == 1 ? base : count == 2 ? square : multiply(base, square);
    }
    Complex<R> result = one;
    for (int left = abs(count); left; left >>= 1, base = multiply(base, base)) {
        if (left & 1)
            result = multiply(result, base);
    }
    return count < 0 ? divide(one, result) : result;
}

} // namespace np
