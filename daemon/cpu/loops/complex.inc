/* Complex loops. The includer defines TYPE_NAME, TYPE, its REAL type, and LIBM(name) for both. */

#define RE(z) LIBM(creal)(z)
#define IM(z) LIBM(cimag)(z)

/* Not `re + im * I`, which would turn an infinite part into NaN. */
static inline TYPE TYPED(make)(REAL re, REAL im)
{
    return __builtin_complex(re, im);
}

static inline TYPE TYPED(times)(TYPE a, TYPE b)
{
    return TYPED(make)(RE(a) * RE(b) - IM(a) * IM(b), RE(a) * IM(b) + IM(a) * RE(b));
}

static inline TYPE TYPED(over)(TYPE a, TYPE b)
{
    if (b == 0)
        return TYPED(make)(RE(a) / LIBM(fabs)(RE(b)), IM(a) / LIBM(fabs)(IM(b)));
    if (LIBM(fabs)(RE(b)) >= LIBM(fabs)(IM(b))) {
        REAL ratio = IM(b) / RE(b);
        REAL scale = 1 / (RE(b) + IM(b) * ratio);
        return TYPED(make)((RE(a) + IM(a) * ratio) * scale, (IM(a) - RE(a) * ratio) * scale);
    }
    REAL ratio = RE(b) / IM(b);
    REAL scale = 1 / (IM(b) + RE(b) * ratio);
    return TYPED(make)((RE(a) * ratio + IM(a)) * scale, (IM(a) * ratio - RE(a)) * scale);
}

static inline int TYPED(is_nan)(TYPE a)
{
    return isunordered(RE(a), IM(a));
}

static inline bool TYPED(below)(TYPE a, TYPE b)
{
    return RE(a) == RE(b) ? IM(a) < IM(b) : RE(a) < RE(b) && !isunordered(IM(a), IM(b));
}

static inline bool TYPED(at_most)(TYPE a, TYPE b)
{
    return a == b || TYPED(below)(a, b);
}

#include "daemon/cpu/loops/inexact.inc"

static TYPE TYPED(raised_to_whole)(TYPE base, int exponent)
{
    if (exponent == 1)
        return base;
    if (exponent == 2)
        return TYPED(times)(base, base);
    if (exponent == 3)
        return TYPED(times)(base, TYPED(times)(base, base));

    TYPE result = 1;
    for (int bits = abs(exponent); bits != 0; bits /= 2, base = TYPED(times)(base, base)) {
        if (bits % 2)
            result = TYPED(times)(result, base);
    }
    return exponent < 0 ? TYPED(over)(1, result) : result;
}

/* As in NumPy, whole powers below 100 are products, and so exact where they can be. */
static TYPE TYPED(raised)(TYPE base, TYPE exponent)
{
    REAL real = RE(exponent);

    if (exponent == 0)
        return 1;
    if (base == 0)
        return real > 0 ? 0 : TYPED(make)(NAN, NAN);
    if (IM(exponent) == 0 && LIBM(fabs)(real) < 100 && real == LIBM(trunc)(real))
        return TYPED(raised_to_whole)(base, (int)real);
    return LIBM(cpow)(base, exponent);
}

UNARY(TYPED(real), REAL, TYPE, RE(a))
UNARY(TYPED(imag), REAL, TYPE, IM(a))
BINARY(TYPED(from_parts), TYPE, REAL, TYPED(make)(a, b))
SCALAR_UNARY(TYPED(abs), REAL, TYPE, LIBM(cabs)(a))
SCALAR_BINARY(TYPED(power), TYPE, TYPE, TYPED(raised)(a, b))

#define DEFINE(op, name) SCALAR_UNARY(TYPED(name), TYPE, TYPE, LIBM(name)(a))
COMPLEX_FUNCTIONS(DEFINE)
#undef DEFINE

static void TYPED(install)(struct loops *loops, enum dtype dtype, enum dtype real)
{
    TYPED(install_inexact)(loops, dtype);
    loops->element[OP_REAL][dtype] = TYPED(real);
    loops->element[OP_IMAG][dtype] = TYPED(imag);
    loops->element[OP_COMPLEX][real] = TYPED(from_parts);
    loops->element[OP_ABS][dtype] = TYPED(abs);
    loops->element[OP_POWER][dtype] = TYPED(power);
#define INSTALL(op, name) loops->element[op][dtype] = TYPED(name);
    COMPLEX_FUNCTIONS(INSTALL)
#undef INSTALL
}

#undef RE
#undef IM
#undef TYPE_NAME
#undef TYPE
#undef REAL
#undef LIBM
