/* Loops over int128 and complex numbers, which gain little from wider vectors and are built once.
 */
#include "daemon/cpu/loops/cast.h"

#include <complex.h>
#include <math.h>
#include <stdlib.h>

#define TYPE_NAME bits128
#define TYPE uint128_t
#define PROMOTED uint128_t
#include "daemon/cpu/loops/modular.inc"

#define TYPE_NAME int128
#define TYPE int128_t
#define PROMOTED uint128_t
#include "daemon/cpu/loops/integer.inc"

#define COMPLEX_FUNCTIONS(X) \
    X(OP_SQRT, csqrt)        \
    X(OP_EXP, cexp)          \
    X(OP_LOG, clog)          \
    X(OP_SIN, csin)          \
    X(OP_COS, ccos)          \
    X(OP_TAN, ctan)          \
    X(OP_SINH, csinh)        \
    X(OP_COSH, ccosh)        \
    X(OP_TANH, ctanh)        \
    X(OP_ARCSIN, casin)      \
    X(OP_ARCCOS, cacos)      \
    X(OP_ARCTAN, catan)      \
    X(OP_ARCSINH, casinh)    \
    X(OP_ARCCOSH, cacosh)    \
    X(OP_ARCTANH, catanh)

#define TYPE_NAME complex64
#define TYPE float complex
#define REAL float
#define LIBM(name) name##f
#include "daemon/cpu/loops/complex.inc"

#define TYPE_NAME complex128
#define TYPE double complex
#define REAL double
#define LIBM(name) name
#include "daemon/cpu/loops/complex.inc"

#define WIDE double complex
#define WIDE_TIMES complex128_times

#define TYPE_NAME complex64
#define TYPE float complex
#include "daemon/cpu/loops/product.inc"

#define TYPE_NAME complex128
#define TYPE double complex
#include "daemon/cpu/loops/product.inc"

/* Casts to or from a wide dtype. */
#define WIDE_CASTS(X)                                       \
    FROM_REALS(X, COMPLEX64, float complex, PLAIN)          \
    FROM_REALS(X, COMPLEX128, double complex, PLAIN)        \
    FROM_INTEGERS(X, INT128, int128_t, PLAIN)               \
    X(FLOAT32, float, INT128, int128_t, SATURATED)          \
    X(FLOAT64, double, INT128, int128_t, SATURATED)         \
    TO_REALS(X, INT128, int128_t, PLAIN)                    \
    TO_WIDE(X, INT128, int128_t, PLAIN)                     \
    TO_REALS(X, COMPLEX64, float complex, REAL_SATURATED)   \
    TO_WIDE(X, COMPLEX64, float complex, REAL_SATURATED)    \
    TO_REALS(X, COMPLEX128, double complex, REAL_SATURATED) \
    TO_WIDE(X, COMPLEX128, double complex, REAL_SATURATED)

#define FROM_REALS(X, to, To, how) \
    FROM_INTEGERS(X, to, To, how)  \
    X(FLOAT32, float, to, To, how) \
    X(FLOAT64, double, to, To, how)

#define TO_WIDE(X, from, From, to_integer)         \
    X(from, From, INT128, int128_t, to_integer)    \
    X(from, From, COMPLEX64, float complex, PLAIN) \
    X(from, From, COMPLEX128, double complex, PLAIN)

#define REAL_SATURATED(To, a) SATURATED(To, creal(a))

WIDE_CASTS(DEFINE_CAST)

void install_wide(struct loops *loops)
{
    bits128_install(loops, DTYPE_INT128);
    int128_install(loops, DTYPE_INT128);
    complex64_install(loops, DTYPE_COMPLEX64, DTYPE_FLOAT32);
    complex128_install(loops, DTYPE_COMPLEX128, DTYPE_FLOAT64);
    loops->stateful[OP_REDUCE_PROD][DTYPE_COMPLEX64] = &complex64_product;
    loops->stateful[OP_REDUCE_PROD][DTYPE_COMPLEX128] = &complex128_product;
    WIDE_CASTS(INSTALL_CAST)
}
