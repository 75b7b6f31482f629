/*
 * The integer loops that depend on the sign. The includer defines TYPE_NAME, TYPE, and PROMOTED as
 * modular.inc does.
 */

/* False for an unsigned TYPE, without the warning that `a < 0` would draw. */
static inline bool TYPED(is_negative)(TYPE a)
{
    int128_t wide = a;

    return wide < 0;
}

static inline bool TYPED(is_minus_one)(TYPE a)
{
    return TYPED(is_negative)(a) && a == (TYPE)-1;
}

static inline TYPE TYPED(negated)(TYPE a)
{
    return (TYPE)(0 - (PROMOTED)a);
}

static inline TYPE TYPED(truncated_remainder)(TYPE a, TYPE b)
{
    if (b == 0 || TYPED(is_minus_one)(b))
        return 0;
    return (TYPE)(a % b);
}

static inline bool TYPED(truncation_rounds_up)(TYPE remainder, TYPE b)
{
    return (remainder != 0) & (TYPED(is_negative)(remainder) != TYPED(is_negative)(b));
}

static inline TYPE TYPED(floored_quotient)(TYPE a, TYPE b)
{
    if (b == 0)
        return 0;
    if (TYPED(is_minus_one)(b))
        return TYPED(negated)(a);
    return (TYPE)(a / b - TYPED(truncation_rounds_up)((TYPE)(a % b), b));
}

static inline TYPE TYPED(floored_remainder)(TYPE a, TYPE b)
{
    TYPE remainder = TYPED(truncated_remainder)(a, b);

    return (TYPE)(TYPED(truncation_rounds_up)(remainder, b) ? remainder + b : remainder);
}

static inline TYPE TYPED(raised)(TYPE base, TYPE exponent)
{
    PROMOTED result = 1;
    PROMOTED square = (PROMOTED)base;

    if (TYPED(is_negative)(exponent) && base != 1 && !TYPED(is_minus_one)(base))
        return 0;
    for (PROMOTED bits = (PROMOTED)exponent; bits != 0; bits >>= 1, square *= square) {
        if (bits & 1)
            result *= square;
    }
    return (TYPE)result;
}

static inline TYPE TYPED(common_divisor)(TYPE a, TYPE b)
{
    while (b != 0) {
        TYPE rest = TYPED(truncated_remainder)(a, b);
        a = b;
        b = rest;
    }
    return TYPED(is_negative)(a) ? TYPED(negated)(a) : a;
}

static inline TYPE TYPED(shifted_right)(TYPE a, TYPE b)
{
    return (TYPE)((PROMOTED)b < 8 * sizeof a ? a >> b : (TYPE)-TYPED(is_negative)(a));
}

static inline bool TYPED(beats_below)(TYPE a, TYPE b)
{
    return a < b;
}

static inline bool TYPED(beats_above)(TYPE a, TYPE b)
{
    return a > b;
}

static inline TYPE TYPED(lesser)(TYPE a, TYPE b)
{
    return a < b ? a : b;
}

static inline TYPE TYPED(greater)(TYPE a, TYPE b)
{
    return a > b ? a : b;
}

UNARY(TYPED(abs), TYPE, TYPE, TYPED(is_negative)(a) ? TYPED(negated)(a) : a)
BINARY(TYPED(right_shift), TYPE, TYPE, TYPED(shifted_right)(a, b))
BINARY(TYPED(less), uint8_t, TYPE, a < b)
BINARY(TYPED(less_equal), uint8_t, TYPE, a <= b)
SCALAR_BINARY(TYPED(power), TYPE, TYPE, TYPED(raised)(a, b))
/* Volatile: a client may change a divisor in its array between the check and the division. */
SCALAR_BINARY(TYPED(floor_divide), TYPE, volatile TYPE, TYPED(floored_quotient)(a, b))
SCALAR_BINARY(TYPED(remainder), TYPE, volatile TYPE, TYPED(floored_remainder)(a, b))
SCALAR_BINARY(TYPED(fmod), TYPE, volatile TYPE, TYPED(truncated_remainder)(a, b))
SCALAR_BINARY(TYPED(gcd), TYPE, volatile TYPE, TYPED(common_divisor)(a, b))

#define FOLD(...) EXACT_FOLD(__VA_ARGS__)
#include "daemon/cpu/loops/order.inc"
#undef FOLD

static void TYPED(install)(struct loops *loops, enum dtype dtype)
{
    TYPED(install_order)(loops, dtype);
    loops->element[OP_ABS][dtype] = TYPED(abs);
    loops->element[OP_RIGHT_SHIFT][dtype] = TYPED(right_shift);
    loops->element[OP_POWER][dtype] = TYPED(power);
    loops->element[OP_FLOOR_DIVIDE][dtype] = TYPED(floor_divide);
    loops->element[OP_REMAINDER][dtype] = TYPED(remainder);
    loops->element[OP_FMOD][dtype] = TYPED(fmod);
    loops->element[OP_GCD][dtype] = TYPED(gcd);
    loops->element[OP_FMIN][dtype] = TYPED(minimum);
    loops->element[OP_FMAX][dtype] = TYPED(maximum);
}

#undef TYPE_NAME
#undef TYPE
#undef PROMOTED
