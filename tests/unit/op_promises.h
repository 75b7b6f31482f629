/* Which dtypes each op takes, said apart from the table of ops so that a slip there shows. */
#ifndef KILN_TESTS_OP_PROMISES_H
#define KILN_TESTS_OP_PROMISES_H

#include "daemon/ir/ops.h"

#include <string.h>

#define OPS(...) ((const enum op[]){__VA_ARGS__, OP_COUNT})

static inline bool op_is_among(enum op op, const enum op *ops)
{
    while (*ops != OP_COUNT && *ops != op)
        ops++;
    return *ops == op;
}

/* In the letters of ops.h; NULL for an op that only the table describes. */
static inline const char *promised_kinds(enum op op)
{
    const struct {
        const char *kinds;
        const enum op *ops;
    } promises[] = {
        {"BIFC", OPS(OP_CAST, OP_EQUAL, OP_NOT_EQUAL, OP_LESS, OP_LESS_EQUAL, OP_WHERE,
                     OP_REDUCE_MIN, OP_REDUCE_MAX, OP_REDUCE_ARGMIN, OP_REDUCE_ARGMAX)},
        {"F", OPS(OP_NARROW, OP_SIGNBIT, OP_FLOOR, OP_CEIL, OP_TRUNC, OP_RINT, OP_EXPONENT,
                  OP_RSQRT, OP_CBRT, OP_EXP2, OP_EXPM1, OP_LOG2, OP_LOG10, OP_LOG1P, OP_SIGMOID,
                  OP_ERF, OP_ARCTAN2, OP_HYPOT, OP_COPYSIGN, OP_LDEXP, OP_NEXTAFTER, OP_COMPLEX,
                  OP_FMA, OP_REDUCE_SPREAD)},
        {"IFC", OPS(OP_NEGATIVE, OP_ABS, OP_ADD, OP_SUBTRACT, OP_MULTIPLY, OP_POWER, OP_MINIMUM,
                    OP_MAXIMUM, OP_FMIN, OP_FMAX, OP_REDUCE_SUM, OP_REDUCE_PROD)},
        {"BI", OPS(OP_INVERT, OP_AND, OP_OR, OP_XOR)},
        {"B", OPS(OP_REQUIRE)},
        {"C", OPS(OP_REAL, OP_IMAG)},
        {"FC", OPS(OP_SQRT, OP_EXP, OP_LOG, OP_SIN, OP_COS, OP_TAN, OP_SINH, OP_COSH, OP_TANH,
                   OP_ARCSIN, OP_ARCCOS, OP_ARCTAN, OP_ARCSINH, OP_ARCCOSH, OP_ARCTANH, OP_DIVIDE,
                   OP_REDUCE_FMIN, OP_REDUCE_FMAX)},
        {"IF", OPS(OP_FLOOR_DIVIDE, OP_REMAINDER, OP_FMOD)},
        {"I", OPS(OP_LEFT_SHIFT, OP_RIGHT_SHIFT, OP_GCD)},
    };
    for (size_t i = 0; i < sizeof promises / sizeof *promises; i++) {
        if (op_is_among(op, promises[i].ops))
            return promises[i].kinds;
    }
    return NULL;
}

static inline bool op_is_promised(enum op op, enum dtype dtype)
{
    const char *kinds = promised_kinds(op);
    return kinds ? strchr(kinds, "BIIFC"[dtype_kind(dtype)]) != NULL : op_takes(op, dtype);
}

#endif
