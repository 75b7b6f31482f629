/*
 * SLEEF's functions as loops. The includer defines TYPE_NAME, TYPE, its VECTOR, and
 * SLEEF(name, accuracy) and LIBM(name) for that type.
 */

#define LANES (sizeof(VECTOR) / sizeof(TYPE))

typedef __typeof__(SLEEF(exp, u10)) TYPED(unary_fn);
typedef __typeof__(SLEEF(pow, u10)) TYPED(binary_fn);

static inline VECTOR TYPED(load)(const TYPE *from)
{
    VECTOR vector;

    memcpy(&vector, from, sizeof vector);
    return vector;
}

static bool TYPED(any_infinite)(const TYPE *values, size_t count)
{
    int found = 0;

    for (size_t i = 0; i < count; i++)
        found |= LIBM(fabs)(values[i]) == (TYPE)INFINITY;
    return found;
}

/* SLEEF gives up on some large arguments whose results are finite, and answers infinity: sinh(89)
   and arcsinh(1e20) in float32, for example. So libm has the last word on each infinite result. */
__attribute__((noinline)) static void TYPED(apply_unary)(TYPE *out, const TYPE *a, size_t count,
                                                         TYPED(unary_fn) * fast,
                                                         TYPE (*careful)(TYPE))
{
    for (size_t i = 0; i < count; i += LANES) {
        VECTOR result = fast(TYPED(load)(a + i));
        memcpy(out + i, &result, sizeof result);
    }
    if (!TYPED(any_infinite)(out, count))
        return;
    for (size_t i = 0; i < count; i++) {
        if (isinf(out[i]))
            out[i] = careful(a[i]);
    }
}

__attribute__((noinline)) static void TYPED(apply_binary)(TYPE *out, const TYPE *a, const TYPE *b,
                                                          size_t count, TYPED(binary_fn) * fast,
                                                          TYPE (*careful)(TYPE, TYPE))
{
    for (size_t i = 0; i < count; i += LANES) {
        VECTOR result = fast(TYPED(load)(a + i), TYPED(load)(b + i));
        memcpy(out + i, &result, sizeof result);
    }
    if (!TYPED(any_infinite)(out, count))
        return;
    for (size_t i = 0; i < count; i++) {
        if (isinf(out[i]))
            out[i] = careful(a[i], b[i]);
    }
}

#define DEFINE_UNARY(op, name, accuracy)                                          \
    LOOP_HEAD(TYPED(name))                                                        \
    {                                                                             \
        TYPED(apply_unary)(out, first, count, SLEEF(name, accuracy), LIBM(name)); \
    }
#define DEFINE_BINARY(op, name, accuracy)                                                  \
    LOOP_HEAD(TYPED(name))                                                                 \
    {                                                                                      \
        TYPED(apply_binary)(out, first, second, count, SLEEF(name, accuracy), LIBM(name)); \
    }
#define INSTALL(op, name, accuracy) loops->element[op][dtype] = TYPED(name);

UNARY_FUNCTIONS(DEFINE_UNARY)
BINARY_FUNCTIONS(DEFINE_BINARY)

LOOP_HEAD(TYPED(sigmoid))
{
    for (size_t i = 0; i < count; i += LANES) {
        VECTOR result = 1 / (1 + SLEEF(exp, u10)(-TYPED(load)((const TYPE *)first + i)));
        memcpy((TYPE *)out + i, &result, sizeof result);
    }
}

LOOP_HEAD(TYPED(box_muller))
{
    for (size_t i = 0; i < count; i += LANES) {
        VECTOR square = -2 * SLEEF(log, u10)(TYPED(load)((const TYPE *)first + i));
        VECTOR result = SLEEF(cos, u10)(TYPED(load)((const TYPE *)second + i));
        for (size_t lane = 0; lane < LANES; lane++)
            ((TYPE *)out)[i + lane] = LIBM(sqrt)(square[lane]) * result[lane];
    }
}

static void TYPED(install)(struct loops *loops, enum dtype dtype)
{
    loops->element[OP_BOX_MULLER][dtype] = TYPED(box_muller);
    loops->element[OP_SIGMOID][dtype] = TYPED(sigmoid);
    UNARY_FUNCTIONS(INSTALL)
    BINARY_FUNCTIONS(INSTALL)
}

#undef DEFINE_UNARY
#undef DEFINE_BINARY
#undef INSTALL
#undef LANES
#undef TYPE_NAME
#undef TYPE
#undef VECTOR
#undef SLEEF
#undef LIBM
