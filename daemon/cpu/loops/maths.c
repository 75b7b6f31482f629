/* Transcendental functions of float32 and float64, from SLEEF's 1-ULP variants. */
#include "daemon/cpu/loops/define.h"

#include <math.h>
#include <sleef.h>
#include <string.h>

/* In SLEEF's plain functions, a lane's last bit may depend on its neighbours. In those named
   "finz" (with FMA) and "cinz" (without) it does not. */
#if defined(__AVX512F__)
#define VECTOR_BYTES 64
#define SLEEF_FLOAT32(name, accuracy) Sleef_finz_##name##f16_##accuracy##avx512f
#define SLEEF_FLOAT64(name, accuracy) Sleef_finz_##name##d8_##accuracy##avx512f
#elif defined(__AVX2__) && defined(__FMA__)
#define VECTOR_BYTES 32
#define SLEEF_FLOAT32(name, accuracy) Sleef_finz_##name##f8_##accuracy##avx2
#define SLEEF_FLOAT64(name, accuracy) Sleef_finz_##name##d4_##accuracy##avx2
#elif defined(__SSE2__)
#define VECTOR_BYTES 16
#define SLEEF_FLOAT32(name, accuracy) Sleef_cinz_##name##f4_##accuracy##sse2
#define SLEEF_FLOAT64(name, accuracy) Sleef_cinz_##name##d2_##accuracy##sse2
#elif defined(__aarch64__)
#define VECTOR_BYTES 16
#define SLEEF_FLOAT32(name, accuracy) Sleef_finz_##name##f4_##accuracy##advsimd
#define SLEEF_FLOAT64(name, accuracy) Sleef_finz_##name##d2_##accuracy##advsimd
#else
#error "the CPU backend needs x86-64 or AArch64"
#endif

#define UNARY_FUNCTIONS(X)    \
    X(OP_CBRT, cbrt, u10)     \
    X(OP_EXP2, exp2, u10)     \
    X(OP_EXPM1, expm1, u10)   \
    X(OP_LOG2, log2, u10)     \
    X(OP_LOG10, log10, u10)   \
    X(OP_LOG1P, log1p, u10)   \
    X(OP_ERF, erf, u10)       \
    X(OP_EXP, exp, u10)       \
    X(OP_LOG, log, u10)       \
    X(OP_SIN, sin, u10)       \
    X(OP_COS, cos, u10)       \
    X(OP_TAN, tan, u10)       \
    X(OP_SINH, sinh, u10)     \
    X(OP_COSH, cosh, u10)     \
    X(OP_TANH, tanh, u10)     \
    X(OP_ARCSIN, asin, u10)   \
    X(OP_ARCCOS, acos, u10)   \
    X(OP_ARCTAN, atan, u10)   \
    X(OP_ARCSINH, asinh, u10) \
    X(OP_ARCCOSH, acosh, u10) \
    X(OP_ARCTANH, atanh, u10)

#define BINARY_FUNCTIONS(X)   \
    X(OP_POWER, pow, u10)     \
    X(OP_ARCTAN2, atan2, u10) \
    X(OP_HYPOT, hypot, u05)

typedef float float32_vector __attribute__((vector_size(VECTOR_BYTES)));
typedef double float64_vector __attribute__((vector_size(VECTOR_BYTES)));

#define TYPE_NAME float32
#define TYPE float
#define VECTOR float32_vector
#define SLEEF SLEEF_FLOAT32
#define LIBM(name) name##f
#include "daemon/cpu/loops/maths.inc"

#define TYPE_NAME float64
#define TYPE double
#define VECTOR float64_vector
#define SLEEF SLEEF_FLOAT64
#define LIBM(name) name
#include "daemon/cpu/loops/maths.inc"

void FOR_ISA(install_maths)(struct loops *loops)
{
    float32_install(loops, DTYPE_FLOAT32);
    float64_install(loops, DTYPE_FLOAT64);
}
