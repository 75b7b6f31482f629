/*
 * What real and complex floats share. The includer defines TYPE_NAME, TYPE, and the functions
 * TYPED(times), TYPED(over), TYPED(is_nan), TYPED(below) and TYPED(at_most).
 */

static inline TYPE TYPED(plus)(TYPE a, TYPE b)
{
    return a + b;
}

/* In these four, | keeps branches out of the loops. */
static inline TYPE TYPED(lesser)(TYPE a, TYPE b)
{
    bool keep = TYPED(at_most)(a, b) | TYPED(is_nan)(a);

    return keep ? a : b;
}

static inline TYPE TYPED(greater)(TYPE a, TYPE b)
{
    bool keep = TYPED(at_most)(b, a) | TYPED(is_nan)(a);

    return keep ? a : b;
}

static inline TYPE TYPED(lesser_number)(TYPE a, TYPE b)
{
    bool keep = TYPED(at_most)(a, b) | TYPED(is_nan)(b);

    return keep ? a : b;
}

static inline TYPE TYPED(greater_number)(TYPE a, TYPE b)
{
    bool keep = TYPED(at_most)(b, a) | TYPED(is_nan)(b);

    return keep ? a : b;
}

static inline bool TYPED(beats_below)(TYPE a, TYPE b)
{
    return !TYPED(at_most)(b, a) && !TYPED(is_nan)(b);
}

static inline bool TYPED(beats_above)(TYPE a, TYPE b)
{
    return !TYPED(at_most)(a, b) && !TYPED(is_nan)(b);
}

UNARY(TYPED(negative), TYPE, TYPE, -a)
BINARY(TYPED(add), TYPE, TYPE, a + b)
BINARY(TYPED(subtract), TYPE, TYPE, a - b)
BINARY(TYPED(multiply), TYPE, TYPE, TYPED(times)(a, b))
BINARY(TYPED(divide), TYPE, TYPE, TYPED(over)(a, b))
BINARY(TYPED(fmin), TYPE, TYPE, TYPED(lesser_number)(a, b))
BINARY(TYPED(fmax), TYPE, TYPE, TYPED(greater_number)(a, b))
BINARY(TYPED(equal), uint8_t, TYPE, a == b)
BINARY(TYPED(not_equal), uint8_t, TYPE, a != b)
BINARY(TYPED(less), uint8_t, TYPE, TYPED(below)(a, b))
BINARY(TYPED(less_equal), uint8_t, TYPE, TYPED(at_most)(a, b))
TERNARY(TYPED(where), uint8_t, TYPE, a ? b : c)
/* NumPy starts a sum from +0, so that none comes to -0. */
UNARY(TYPED(add_zero), TYPE, TYPE, TYPED(plus)(a, 0))

#define FOLD(...) PAIRWISE_FOLD(__VA_ARGS__)
FOLD(TYPED(sum), TYPE, TYPED(plus))
FOLD(TYPED(nanmin), TYPE, TYPED(lesser_number))
FOLD(TYPED(nanmax), TYPE, TYPED(greater_number))
#include "daemon/cpu/loops/order.inc"
#undef FOLD

static void TYPED(install_inexact)(struct loops *loops, enum dtype dtype)
{
    TYPED(install_order)(loops, dtype);
    loops->element[OP_NEGATIVE][dtype] = TYPED(negative);
    loops->element[OP_ADD][dtype] = TYPED(add);
    loops->element[OP_SUBTRACT][dtype] = TYPED(subtract);
    loops->element[OP_MULTIPLY][dtype] = TYPED(multiply);
    loops->element[OP_DIVIDE][dtype] = TYPED(divide);
    loops->element[OP_FMIN][dtype] = TYPED(fmin);
    loops->element[OP_FMAX][dtype] = TYPED(fmax);
    loops->element[OP_EQUAL][dtype] = TYPED(equal);
    loops->element[OP_NOT_EQUAL][dtype] = TYPED(not_equal);
    loops->element[OP_WHERE][dtype] = TYPED(where);
    loops->element[OP_REDUCE_SUM][dtype] = TYPED(add_zero);
    loops->fold[OP_REDUCE_SUM][dtype] = TYPED(sum);
    loops->fold[OP_REDUCE_FMIN][dtype] = TYPED(nanmin);
    loops->fold[OP_REDUCE_FMAX][dtype] = TYPED(nanmax);
}
