/* Lists of casts. Each entry is X(from, From, to, To, how): two dtypes, their types and a rule. */
#ifndef KILN_CPU_LOOPS_CAST_H
#define KILN_CPU_LOOPS_CAST_H

#include "daemon/cpu/loops/define.h"

/* NOLINTBEGIN(bugprone-macro-parentheses) */

#define PLAIN(To, a) (a)
#define NONZERO(To, a) ((a) != 0)

#define IS_SIGNED(T) ((T)-1 < 1)
#define HIGHEST(T) ((T)(~(uint128_t)0 >> (128 - 8 * sizeof(T) + IS_SIGNED(T))))
#define LOWEST(T) ((T)~HIGHEST(T))
/* HIGHEST() may round up to a power of two as a float, but then no float lies in between. */
#define SATURATED(To, a)                              \
    ((a) >= (__typeof__(a))HIGHEST(To)  ? HIGHEST(To) \
     : (a) <= (__typeof__(a))LOWEST(To) ? LOWEST(To)  \
                                        : (To)(isnan(a) ? 0 : (a)))

#define DEFINE_CAST(from, From, to, To, how) UNARY(cast_##from##_##to, To, From, how(To, a))
#define INSTALL_CAST(from, From, to, To, how) \
    loops->cast[DTYPE_##from][DTYPE_##to] = cast_##from##_##to;

/* NOLINTEND(bugprone-macro-parentheses) */

#define FROM_INTEGERS(X, to, To, how) \
    X(BOOL, uint8_t, to, To, how)     \
    X(INT8, int8_t, to, To, how)      \
    X(INT16, int16_t, to, To, how)    \
    X(INT32, int32_t, to, To, how)    \
    X(INT64, int64_t, to, To, how)    \
    X(UINT8, uint8_t, to, To, how)    \
    X(UINT16, uint16_t, to, To, how)  \
    X(UINT32, uint32_t, to, To, how)  \
    X(UINT64, uint64_t, to, To, how)

#define TO_REALS(X, from, From, to_integer)     \
    X(from, From, BOOL, uint8_t, NONZERO)       \
    X(from, From, INT8, int8_t, to_integer)     \
    X(from, From, INT16, int16_t, to_integer)   \
    X(from, From, INT32, int32_t, to_integer)   \
    X(from, From, INT64, int64_t, to_integer)   \
    X(from, From, UINT8, uint8_t, to_integer)   \
    X(from, From, UINT16, uint16_t, to_integer) \
    X(from, From, UINT32, uint32_t, to_integer) \
    X(from, From, UINT64, uint64_t, to_integer) \
    X(from, From, FLOAT32, float, PLAIN)        \
    X(from, From, FLOAT64, double, PLAIN)

#endif
