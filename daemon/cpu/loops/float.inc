/* Arithmetic on real floats. The includer defines TYPE_NAME, TYPE, and LIBM(name) for its type. */

static inline TYPE TYPED(times)(TYPE a, TYPE b)
{
    return a * b;
}

static inline TYPE TYPED(over)(TYPE a, TYPE b)
{
    return a / b;
}

static inline int TYPED(is_nan)(TYPE a)
{
    return isnan(a);
}

static inline bool TYPED(below)(TYPE a, TYPE b)
{
    return a < b;
}

static inline bool TYPED(at_most)(TYPE a, TYPE b)
{
    return a <= b;
}

#include "daemon/cpu/loops/inexact.inc"

static inline TYPE TYPED(floored_remainder)(TYPE a, TYPE b)
{
    TYPE remainder = (TYPE)exact_remainder(a, b);

    if (remainder == 0)
        return LIBM(copysign)(0, b);
    return (remainder < 0) != (b < 0) ? remainder + b : remainder;
}

/* floor(a / b) would be one too high where the division rounds up to a whole number. */
static inline TYPE TYPED(floored_quotient)(TYPE a, TYPE b)
{
    if (b == 0)
        return a / b;

    TYPE remainder = (TYPE)exact_remainder(a, b);
    TYPE quotient = (a - remainder) / b;
    if (remainder != 0 && (remainder < 0) != (b < 0))
        quotient -= 1;
    if (quotient == 0)
        return LIBM(copysign)(0, a / b);

    TYPE whole = LIBM(floor)(quotient);
    return quotient - whole > (TYPE)0.5 ? whole + 1 : whole;
}

static inline TYPE TYPED(exponent_of)(TYPE a)
{
    int exponent = 0;

    (void)LIBM(frexp)(a, &exponent);
    return isfinite(a) ? (TYPE)exponent : 0;
}

static inline TYPE TYPED(scaled)(TYPE a, TYPE exponent)
{
    const TYPE farthest = 4096; /* past this, every float has overflowed or vanished */

    return LIBM(ldexp)(a, (int)LIBM(fmax)(-farthest, LIBM(fmin)(exponent, farthest)));
}

UNARY(TYPED(abs), TYPE, TYPE, LIBM(fabs)(a))
UNARY(TYPED(sign_bit), uint8_t, TYPE, LIBM(copysign)(1, a) < 0)
UNARY(TYPED(floor), TYPE, TYPE, LIBM(floor)(a))
UNARY(TYPED(ceil), TYPE, TYPE, LIBM(ceil)(a))
UNARY(TYPED(trunc), TYPE, TYPE, LIBM(trunc)(a))
UNARY(TYPED(rint), TYPE, TYPE, LIBM(rint)(a))
UNARY(TYPED(exponent), TYPE, TYPE, TYPED(exponent_of)(a))
UNARY(TYPED(sqrt), TYPE, TYPE, LIBM(sqrt)(a))
UNARY(TYPED(rsqrt), TYPE, TYPE, 1 / LIBM(sqrt)(a))
BINARY(TYPED(copysign), TYPE, TYPE, LIBM(copysign)(a, b))
TERNARY(TYPED(fma), TYPE, TYPE, LIBM(fma)(a, b, c))
SCALAR_BINARY(TYPED(floor_divide), TYPE, TYPE, TYPED(floored_quotient)(a, b))
SCALAR_BINARY(TYPED(remainder), TYPE, TYPE, TYPED(floored_remainder)(a, b))
SCALAR_BINARY(TYPED(fmod), TYPE, TYPE, (TYPE)exact_remainder(a, b))
SCALAR_BINARY(TYPED(ldexp), TYPE, TYPE, TYPED(scaled)(a, b))
SCALAR_BINARY(TYPED(nextafter), TYPE, TYPE, LIBM(nextafter)(a, b))

static void TYPED(install)(struct loops *loops, enum dtype dtype)
{
    TYPED(install_inexact)(loops, dtype);
    loops->element[OP_ABS][dtype] = TYPED(abs);
    loops->element[OP_SIGNBIT][dtype] = TYPED(sign_bit);
    loops->element[OP_FLOOR][dtype] = TYPED(floor);
    loops->element[OP_CEIL][dtype] = TYPED(ceil);
    loops->element[OP_TRUNC][dtype] = TYPED(trunc);
    loops->element[OP_RINT][dtype] = TYPED(rint);
    loops->element[OP_SQRT][dtype] = TYPED(sqrt);
    loops->element[OP_RSQRT][dtype] = TYPED(rsqrt);
    loops->element[OP_COPYSIGN][dtype] = TYPED(copysign);
    loops->element[OP_FMA][dtype] = TYPED(fma);
    loops->element[OP_FLOOR_DIVIDE][dtype] = TYPED(floor_divide);
    loops->element[OP_REMAINDER][dtype] = TYPED(remainder);
    loops->element[OP_FMOD][dtype] = TYPED(fmod);
    loops->element[OP_EXPONENT][dtype] = TYPED(exponent);
    loops->element[OP_LDEXP][dtype] = TYPED(ldexp);
    loops->element[OP_NEXTAFTER][dtype] = TYPED(nextafter);
}

#undef TYPE_NAME
#undef TYPE
#undef LIBM
