/* Conversions among bool, the integers up to 64 bits and the real floats of every width. */
#include "daemon/cpu/loops/cast.h"
#include "daemon/cpu/loops/narrow.h"

#include <math.h>

/* An integer's cast to a signed one has the bits of its cast to the unsigned one. */
#define CASTS(X)                              \
    FROM_INTEGERS(X, BOOL, uint8_t, NONZERO)  \
    FROM_INTEGERS(X, UINT8, uint8_t, PLAIN)   \
    FROM_INTEGERS(X, UINT16, uint16_t, PLAIN) \
    FROM_INTEGERS(X, UINT32, uint32_t, PLAIN) \
    FROM_INTEGERS(X, UINT64, uint64_t, PLAIN) \
    FROM_INTEGERS(X, FLOAT32, float, PLAIN)   \
    FROM_INTEGERS(X, FLOAT64, double, PLAIN)  \
    TO_REALS(X, FLOAT32, float, SATURATED)    \
    TO_REALS(X, FLOAT64, double, SATURATED)

#define SHARE_CAST(from, From, to, To, unsigned_to) \
    loops->cast[DTYPE_##from][DTYPE_##to] = cast_##from##_##unsigned_to;

CASTS(DEFINE_CAST)

UNARY(load_e4m3fn, float, uint8_t, narrow_unpack(a, NARROW_E4M3FN))
UNARY(load_e5m2, float, uint8_t, narrow_unpack(a, NARROW_E5M2))
UNARY(load_float16, float, uint16_t, narrow_unpack(a, NARROW_FLOAT16))
UNARY(load_bfloat16, float, uint16_t, bfloat16_unpack(a))
UNARY(narrow_e4m3fn, uint8_t, float, narrow_pack(a, NARROW_E4M3FN))
UNARY(narrow_e5m2, uint8_t, float, narrow_pack(a, NARROW_E5M2))
UNARY(narrow_float16, uint16_t, float, narrow_pack(a, NARROW_FLOAT16))
UNARY(narrow_bfloat16, uint16_t, float, bfloat16_pack(a))
UNARY(narrow_float64, float, double, round_to_odd(a))

void FOR_ISA(install_casts)(struct loops *loops)
{
    CASTS(INSTALL_CAST)
    FROM_INTEGERS(SHARE_CAST, INT8, int8_t, UINT8)
    FROM_INTEGERS(SHARE_CAST, INT16, int16_t, UINT16)
    FROM_INTEGERS(SHARE_CAST, INT32, int32_t, UINT32)
    FROM_INTEGERS(SHARE_CAST, INT64, int64_t, UINT64)

    loops->element[OP_LOAD][DTYPE_FLOAT8_E4M3FN] = load_e4m3fn;
    loops->element[OP_LOAD][DTYPE_FLOAT8_E5M2] = load_e5m2;
    loops->element[OP_LOAD][DTYPE_FLOAT16] = load_float16;
    loops->element[OP_LOAD][DTYPE_BFLOAT16] = load_bfloat16;
    loops->element[OP_NARROW][DTYPE_FLOAT8_E4M3FN] = narrow_e4m3fn;
    loops->element[OP_NARROW][DTYPE_FLOAT8_E5M2] = narrow_e5m2;
    loops->element[OP_NARROW][DTYPE_FLOAT16] = narrow_float16;
    loops->element[OP_NARROW][DTYPE_BFLOAT16] = narrow_bfloat16;
    loops->element[OP_NARROW][DTYPE_FLOAT64] = narrow_float64;
}
