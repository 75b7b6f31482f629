/* Arithmetic on float32 and float64. */
#include "daemon/cpu/loops/define.h"

#include <math.h>
#include <string.h>

enum {
    FRACTION_BITS = 52
};

/* A finite magnitude is `digits` * 2^(exponent - 1075). */
struct float_parts {
    uint64_t digits;
    uint64_t exponent;
};

static inline struct float_parts parts_of(double magnitude)
{
    uint64_t bits;

    memcpy(&bits, &magnitude, sizeof bits);
    uint64_t exponent = bits >> FRACTION_BITS ? bits >> FRACTION_BITS : 1;
    return (struct float_parts){bits - ((exponent - 1) << FRACTION_BITS), exponent};
}

/* Below 2^64, and congruent to 2^n. */
static uint64_t power_of_two(uint64_t n, uint64_t modulus)
{
    int squarings = n < 64 ? 0 : 58 - __builtin_clzll(n);
    uint64_t power = UINT64_C(1) << (n >> squarings);

    while (squarings-- > 0)
        power = (uint64_t)(((uint128_t)power * power << (n >> squarings & 1)) % modulus);
    return power;
}

/* fmod() in at most six divisions. libm's may take a step for each bit between the exponents, which
   is hundreds of times what a tile allows for. */
static double exact_remainder(double a, double b)
{
    if (!isfinite(a) || isnan(b) || b == 0)
        return fmod(a, b);
    if (fabs(a) < fabs(b))
        return a;

    struct float_parts x = parts_of(fabs(a)), y = parts_of(fabs(b));
    uint128_t shifted = (uint128_t)x.digits * power_of_two(x.exponent - y.exponent, y.digits);
    uint64_t unit_bits = y.exponent << FRACTION_BITS;
    double unit;
    memcpy(&unit, &unit_bits, sizeof unit);
    return copysign((double)(int64_t)(shifted % y.digits) * 0x1p-52 * unit, a);
}

#define TYPE_NAME float32
#define TYPE float
#define LIBM(name) name##f
#include "daemon/cpu/loops/float.inc"

#define TYPE_NAME float64
#define TYPE double
#define LIBM(name) name
#include "daemon/cpu/loops/float.inc"

#define WIDE double
#define WIDE_TIMES float64_times

#define TYPE_NAME float32
#define TYPE float
#include "daemon/cpu/loops/product.inc"

#define TYPE_NAME float64
#define TYPE double
#include "daemon/cpu/loops/product.inc"

#define TYPE_NAME float32
#define TYPE float
#include "daemon/cpu/loops/spread.inc"

#define TYPE_NAME float64
#define TYPE double
#include "daemon/cpu/loops/spread.inc"

void FOR_ISA(install_floats)(struct loops *loops)
{
    float32_install(loops, DTYPE_FLOAT32);
    float64_install(loops, DTYPE_FLOAT64);
    loops->stateful[OP_REDUCE_PROD][DTYPE_FLOAT32] = &float32_product;
    loops->stateful[OP_REDUCE_PROD][DTYPE_FLOAT64] = &float64_product;
    loops->stateful[OP_REDUCE_SPREAD][DTYPE_FLOAT32] = &float32_spread;
    loops->stateful[OP_REDUCE_SPREAD][DTYPE_FLOAT64] = &float64_spread;
}
