/* The CPU backend's loops, in every instruction set that this processor runs. */
#include "daemon/cpu/loops/loops.h"
#include "daemon/cpu/loops/narrow.h"
#include "tests/unit/cpu_rig.h"
#include "tests/unit/op_promises.h"

#include <float.h>
#include <string.h>

#define I8(v) ((union scalar){.i8 = (v)})
#define I32(v) ((union scalar){.i32 = (v)})
#define I64(v) ((union scalar){.i64 = (v)})
#define I128(v) ((union scalar){.i128 = (v)})
#define U16(v) ((union scalar){.u16 = (v)})
#define U64(v) ((union scalar){.u64 = (v)})
#define F32(v) ((union scalar){.f32 = (v)})
#define F64(v) ((union scalar){.f64 = (v)})
#define C128(re, im) ((union scalar){.c128 = {re, im}})

static const int128_t int128_max = (int128_t)(~(uint128_t)0 >> 1);

static struct loops loops;

/* The first element of what a loop gives, with zeros for all the others. */
static union scalar apply(loop_fn *loop, enum dtype result, union scalar a, union scalar b)
{
    union scalar out[LOOP_GRAIN];
    union scalar first[LOOP_GRAIN] = {a};
    union scalar second[LOOP_GRAIN] = {b};
    union scalar value = {0};

    loop(out, first, second, second, 1);
    memcpy(&value, out, dtype_size(result));
    return value;
}

static void expect(enum op op, enum dtype dtype, union scalar a, union scalar b, union scalar want)
{
    union scalar got = apply(loops.element[op][dtype], dtype, a, b);

    if (memcmp(got.words, want.words, dtype_size(dtype)) != 0)
        fail_msg("op %d of %s %#lx and %#lx gave %#lx", op, dtype_name(dtype), a.u64, b.u64,
                 got.u64);
}

static void expect_cast(enum dtype from, union scalar value, enum dtype to, union scalar want)
{
    union scalar got = apply(loops.cast[from][to], to, value, value);

    assert_memory_equal(&got, &want, dtype_size(to));
}

static void remainders_are_exact_at_any_distance(void **state)
{
    uint64_t seed = 1;

    (void)state;
    for (int i = 0; i < 20000; i++) {
        /* Shifts make subnormal numbers, and masks short ones. */
        union scalar a = U64(next_random(&seed) >> (i % 7 ? 0 : i % 64));
        union scalar b =
            U64(next_random(&seed) >> (i % 3 ? 0 : i % 64) & (i % 5 ? ~0UL : ~0UL << 50));
        if (!isnan(fmod(a.f64, b.f64)))
            expect(OP_FMOD, DTYPE_FLOAT64, a, b, F64(fmod(a.f64, b.f64)));
        if (!isnan(fmodf(a.f32, b.f32)))
            expect(OP_FMOD, DTYPE_FLOAT32, a, b, F32(fmodf(a.f32, b.f32)));
    }
    expect(OP_FMOD, DTYPE_FLOAT64, F64(-DBL_MAX), F64(DBL_TRUE_MIN), F64(-0.0));
    expect(OP_FMOD, DTYPE_FLOAT64, F64(DBL_MAX), F64(-INFINITY), F64(DBL_MAX));
}

static void integers_wrap_and_never_trap(void **state)
{
    (void)state;
    expect(OP_ADD, DTYPE_INT32, I32(INT32_MAX), I32(1), I32(INT32_MIN));
    expect(OP_MULTIPLY, DTYPE_UINT16, U16(65535), U16(65535), U16(1));
    expect(OP_ABS, DTYPE_INT64, I64(INT64_MIN), I64(0), I64(INT64_MIN));
    expect(OP_FLOOR_DIVIDE, DTYPE_INT32, I32(INT32_MIN), I32(-1), I32(INT32_MIN));
    expect(OP_FLOOR_DIVIDE, DTYPE_INT128, I128(~int128_max), I128(-1), I128(~int128_max));
    expect(OP_FLOOR_DIVIDE, DTYPE_INT8, I8(-7), I8(2), I8(-4));
    expect(OP_FLOOR_DIVIDE, DTYPE_INT8, I8(7), I8(0), I8(0));
    expect(OP_FLOOR_DIVIDE, DTYPE_UINT64, U64(5), U64(UINT64_MAX), U64(0));
    expect(OP_REMAINDER, DTYPE_INT64, I64(INT64_MIN), I64(-1), I64(0));
    expect(OP_REMAINDER, DTYPE_INT8, I8(7), I8(-3), I8(-2));
    expect(OP_REMAINDER, DTYPE_INT8, I8(7), I8(0), I8(0));
    expect(OP_FMOD, DTYPE_INT8, I8(-7), I8(3), I8(-1));
    expect(OP_POWER, DTYPE_INT8, I8(3), I8(5), I8(-13));
    expect(OP_POWER, DTYPE_INT8, I8(3), I8(-1), I8(0));
    expect(OP_POWER, DTYPE_INT32, I32(-1), I32(-3), I32(-1));
    expect(OP_POWER, DTYPE_INT32, I32(0), I32(0), I32(1));
    expect(OP_LEFT_SHIFT, DTYPE_INT32, I32(-1), I32(31), I32(INT32_MIN));
    expect(OP_LEFT_SHIFT, DTYPE_INT32, I32(1), I32(32), I32(0));
    expect(OP_LEFT_SHIFT, DTYPE_INT8, I8(1), I8(-1), I8(0));
    expect(OP_RIGHT_SHIFT, DTYPE_INT64, I64(-5), I64(-1), I64(-1));
    expect(OP_RIGHT_SHIFT, DTYPE_UINT64, U64(UINT64_MAX), U64(64), U64(0));
    expect(OP_LOAD, DTYPE_BOOL, I8(-128), I8(0), I8(1));
}

static void floats_follow_numpy_at_the_edges(void **state)
{
    (void)state;
    expect(OP_FLOOR_DIVIDE, DTYPE_FLOAT64, F64(1), F64(0.1), F64(9));
    expect(OP_FLOOR_DIVIDE, DTYPE_FLOAT64, F64(-1), F64(INFINITY), F64(-1));
    expect(OP_REMAINDER, DTYPE_FLOAT64, F64(4), F64(-2), F64(-0.0));
    expect(OP_REMAINDER, DTYPE_FLOAT32, F32(-1), F32(INFINITY), F32(INFINITY));
    expect(OP_MINIMUM, DTYPE_FLOAT32, F32(1), F32(NAN), F32(NAN));
    expect(OP_MAXIMUM, DTYPE_FLOAT32, F32(NAN), F32(1), F32(NAN));
    expect(OP_FMIN, DTYPE_FLOAT32, F32(NAN), F32(1), F32(1));
    expect(OP_FMAX, DTYPE_FLOAT32, F32(1), F32(NAN), F32(1));
    expect(OP_CEIL, DTYPE_FLOAT32, F32(-0.5F), F32(0), F32(-0.0F));
    expect(OP_RINT, DTYPE_FLOAT64, F64(-2.5), F64(0), F64(-2));
    expect(OP_POWER, DTYPE_FLOAT64, F64(10), F64(15), F64(1e15));
    expect(OP_REDUCE_SUM, DTYPE_FLOAT64, F64(-0.0), F64(0), F64(0));
    expect(OP_FMA, DTYPE_FLOAT64, F64(-1 + 0x1p-30), F64(1 + 0x1p-40), F64(0x1p-30 + 0x1p-70));
    expect(OP_DIVIDE, DTYPE_COMPLEX128, C128(0x1p999, 0), C128(0, 0x1p998), C128(0, -2));
    expect(OP_DIVIDE, DTYPE_COMPLEX128, C128(1, -1), C128(0, 0), C128(INFINITY, -INFINITY));
    expect(OP_POWER, DTYPE_COMPLEX128, C128(1, 2), C128(4, 0), C128(-7, -24));
    expect(OP_MINIMUM, DTYPE_COMPLEX128, C128(1, 5), C128(1, 4), C128(1, 4));
    expect(OP_MINIMUM, DTYPE_COMPLEX128, C128(1, 5), C128(2, NAN), C128(2, NAN));
}

static void casts_to_integers_saturate(void **state)
{
    (void)state;
    expect_cast(DTYPE_FLOAT32, F32(NAN), DTYPE_INT32, I32(0));
    expect_cast(DTYPE_FLOAT32, F32(0x1p31F), DTYPE_INT32, I32(INT32_MAX));
    expect_cast(DTYPE_FLOAT32, F32(0x1p31F - 128), DTYPE_INT32, I32(INT32_MAX - 127));
    expect_cast(DTYPE_FLOAT32, F32(-127.9F), DTYPE_INT8, I8(-127));
    expect_cast(DTYPE_FLOAT64, F64(-INFINITY), DTYPE_INT64, I64(INT64_MIN));
    expect_cast(DTYPE_FLOAT64, F64(-3), DTYPE_UINT16, U16(0));
    expect_cast(DTYPE_FLOAT64, F64(0x1p63), DTYPE_UINT64, U64(1ULL << 63));
    expect_cast(DTYPE_FLOAT64, F64(1e300), DTYPE_INT128, I128(int128_max));
    expect_cast(DTYPE_COMPLEX128, C128(300, 1), DTYPE_INT8, I8(127));
    expect_cast(DTYPE_COMPLEX128, C128(0, 1), DTYPE_BOOL, I8(1));
    expect_cast(DTYPE_INT8, I8(-1), DTYPE_UINT64, U64(UINT64_MAX));
    expect_cast(DTYPE_INT32, I32(256), DTYPE_BOOL, I8(1));
    expect_cast(DTYPE_INT128, I128(int128_max), DTYPE_FLOAT32, F32(0x1p127F));
}

/* Finds the dtypes of each kind that ops.h promises. */
static void every_promised_loop_exists(void **state)
{
    (void)state;
    for (enum dtype dtype = DTYPE_BOOL; dtype < DTYPE_COUNT; dtype++) {
        if (dtype_computed_as(dtype) != dtype)
            continue;
        for (enum dtype to = DTYPE_BOOL; to < DTYPE_COUNT; to++)
            assert_non_null(loops.cast[dtype][dtype_computed_as(to)]);
        for (enum op op = 0; op < OP_COUNT; op++) {
            if (!promised_kinds(op) || op_is_among(op, OPS(OP_CAST, OP_NARROW, OP_REQUIRE)))
                continue;
            bool reduces = loops.fold[op][dtype] || loops.stateful[op][dtype] ||
                           (loops.search_rows[op][dtype] && loops.search_columns[op][dtype]);
            bool exists = op_is_reduction(op) ? reduces : loops.element[op][dtype] != NULL;
            assert_true(exists || !op_is_promised(op, dtype));
        }
    }
}

/* So an op that is added to the table cannot be forgotten here. */
static void every_op_of_the_table_has_its_loops(void **state)
{
    (void)state;
    for (enum op op = 0; op < OP_COUNT; op++) {
        if (op_arity(op) == 0 || op_table[op].result == GIVES_STATED ||
            op_is_among(op, OPS(OP_REQUIRE, OP_SCATTER)))
            continue;
        for (enum dtype dtype = DTYPE_BOOL; dtype < DTYPE_COUNT; dtype++) {
            if (dtype_computed_as(dtype) != dtype || !op_takes(op, dtype))
                continue;
            bool exists = op_finds_position(op) ? loops.search_rows[op][dtype] != NULL
                          : op_is_reduction(op)
                              ? loops.fold[op][dtype] && loops.element[op_table[op].combine][dtype]
                              : loops.element[op][dtype] != NULL;
            if (!exists && !loops.stateful[op][dtype])
                fail_msg("%s has no loop for %s", op_table[op].name, dtype_name(dtype));
        }
    }
}

static const struct narrow {
    enum dtype dtype;
    int fraction_bits;
    int least_exponent;
    uint16_t overflow; /* the code after the largest number's */
} narrows[] = {
    {DTYPE_FLOAT8_E4M3FN, 3, -6, 0x7f},
    {DTYPE_FLOAT8_E5M2, 2, -14, 0x7c},
    {DTYPE_FLOAT16, 10, -14, 0x7c00},
    {DTYPE_BFLOAT16, 7, -126, 0x7f80},
};

/* What a code would mean if the format had no infinity or NaN. */
static double decode(const struct narrow *narrow, int code)
{
    int one = 1 << narrow->fraction_bits;
    int exponent = code / one;

    return ldexp(code % one + (exponent > 0 ? one : 0), narrow->least_exponent +
                                                            (exponent > 0 ? exponent - 1 : 0) -
                                                            narrow->fraction_bits);
}

static float unpack(enum dtype dtype, int code)
{
    return apply(loops.element[OP_LOAD][dtype], DTYPE_FLOAT32, U16((uint16_t)code), U16(0)).f32;
}

static int pack(enum dtype dtype, float value)
{
    return apply(loops.element[OP_NARROW][dtype], dtype, F32(value), F32(0)).u16;
}

static int pack_double(enum dtype dtype, double value)
{
    loop_fn *loop = loops.element[OP_NARROW][DTYPE_FLOAT64];

    return pack(dtype, apply(loop, DTYPE_FLOAT32, F64(value), F64(0)).f32);
}

static void check_rounding_above(const struct narrow *narrow, int code)
{
    enum dtype dtype = narrow->dtype;
    int sign = 1 << (8 * dtype_size(dtype) - 1);
    double tie = (decode(narrow, code) + decode(narrow, code + 1)) / 2;

    assert_true(unpack(dtype, code) == decode(narrow, code));
    assert_int_equal(pack(dtype, unpack(dtype, sign | code)), sign | code);
    assert_int_equal(pack(dtype, (float)tie), code + code % 2);
    assert_int_equal(pack(dtype, nextafterf((float)tie, 0)), code);
    assert_int_equal(pack(dtype, -nextafterf((float)tie, INFINITY)), sign | (code + 1));
    /* By way of the nearest float32, these two would become ties. */
    assert_int_equal(pack_double(dtype, nextafter(tie, 0)), code);
    assert_int_equal(pack_double(dtype, nextafter(tie, INFINITY)), code + 1);
}

static void narrow_floats_round_once_to_the_nearest_even(void **state)
{
    (void)state;
    for (const struct narrow *narrow = narrows; narrow < narrows + COUNT(narrows); narrow++) {
        enum dtype dtype = narrow->dtype;
        float beyond = unpack(dtype, narrow->overflow);

        for (int code = 0; code < narrow->overflow; code += code < 1100 ? 1 : 7)
            check_rounding_above(narrow, code);
        check_rounding_above(narrow, narrow->overflow - 1);
        assert_true(dtype == DTYPE_FLOAT8_E4M3FN ? isnan(beyond) : beyond == INFINITY);
        assert_int_equal(pack(dtype, INFINITY), narrow->overflow);
        assert_int_equal(pack_double(dtype, DBL_MAX), narrow->overflow);
        assert_int_equal(pack_double(dtype, DBL_MIN), 0);
        assert_true(isnan(unpack(dtype, pack(dtype, float_of_bits(FLOAT_INFINITY + 1)))));
        assert_true(isnan(unpack(dtype, pack_double(dtype, NAN))));
    }
}

enum {
    SAMPLES = 64 * LOOP_GRAIN
};

/* Any bits, moderate numbers, and those at which some function overflows or changes its method. */
static double sample(enum dtype dtype, uint64_t *seed)
{
    static const double edges[] = {
        0,       1,       2,       0.5,     INFINITY, NAN,      88.6,   88.72,  89.4,
        103.9,   127.9,   149.5,   709.5,   710.4,    709.7828, 745.1,  1023.9, 1074.5,
        FLT_MAX, DBL_MAX, FLT_MIN, DBL_MIN, 1e-44,    5e-324,   0.9999, 1.0001,
    };
    union scalar bits = {.u64 = next_random(seed)};

    switch (next_random(seed) % 3) {
    case 0:
        return dtype == DTYPE_FLOAT32 ? bits.f32 : bits.f64;
    case 1:
        return ldexp(bits.i32, (int)(next_random(seed) % 16) - 36);
    default:
        return copysign(edges[bits.u32 % COUNT(edges)], bits.f64);
    }
}

static long double element_of(enum dtype dtype, const void *array, size_t i)
{
    return dtype == DTYPE_FLOAT32 ? ((const float *)array)[i] : ((const double *)array)[i];
}

static void fill_with_samples(enum dtype dtype, void *array, uint64_t seed)
{
    for (size_t i = 0; i < SAMPLES; i++) {
        if (dtype == DTYPE_FLOAT32)
            ((float *)array)[i] = (float)sample(dtype, &seed);
        else
            ((double *)array)[i] = sample(dtype, &seed);
    }
}

/* SLEEF does not promise the last few bits of a subnormal result. */
static bool is_close(enum dtype dtype, long double got, long double exact)
{
    bool single = dtype == DTYPE_FLOAT32;
    long double rounded = single ? (float)exact : (double)exact;
    long double unit = single ? fmaxl(fabsl(exact) * FLT_EPSILON, 32 * FLT_TRUE_MIN)
                              : fmaxl(fabsl(exact) * DBL_EPSILON, 32 * DBL_TRUE_MIN);

    if (isnan(rounded))
        return isnan(got);
    if (exact == 0)
        return got == 0 && !signbit(got) == !signbit(exact);
    return got == rounded || (isfinite(exact) && fabsl(got - exact) <= unit);
}

static const struct function {
    enum op op;
    long double (*unary)(long double);
    long double (*binary)(long double, long double);
} functions[] = {
    {OP_CBRT, cbrtl, NULL},     {OP_EXP2, exp2l, NULL},     {OP_EXPM1, expm1l, NULL},
    {OP_LOG2, log2l, NULL},     {OP_LOG10, log10l, NULL},   {OP_LOG1P, log1pl, NULL},
    {OP_ERF, erfl, NULL},       {OP_EXP, expl, NULL},       {OP_LOG, logl, NULL},
    {OP_SIN, sinl, NULL},       {OP_COS, cosl, NULL},       {OP_TAN, tanl, NULL},
    {OP_SINH, sinhl, NULL},     {OP_COSH, coshl, NULL},     {OP_TANH, tanhl, NULL},
    {OP_ARCSIN, asinl, NULL},   {OP_ARCCOS, acosl, NULL},   {OP_ARCTAN, atanl, NULL},
    {OP_ARCSINH, asinhl, NULL}, {OP_ARCCOSH, acoshl, NULL}, {OP_ARCTANH, atanhl, NULL},
    {OP_FLOOR, floorl, NULL},   {OP_CEIL, ceill, NULL},     {OP_TRUNC, truncl, NULL},
    {OP_RINT, rintl, NULL},     {OP_SQRT, sqrtl, NULL},     {OP_POWER, NULL, powl},
    {OP_ARCTAN2, NULL, atan2l}, {OP_HYPOT, NULL, hypotl},
};

static void check_function(const struct function *function, enum dtype dtype)
{
    static double a[SAMPLES];
    static double b[SAMPLES];
    static double out[SAMPLES];
    static double moved[SAMPLES];
    loop_fn *loop = loops.element[function->op][dtype];
    size_t size = dtype_size(dtype);

    fill_with_samples(dtype, a, 1);
    fill_with_samples(dtype, b, 2);
    loop(out, a, b, b, SAMPLES);
    for (size_t i = 0; i < SAMPLES; i++) {
        long double x = element_of(dtype, a, i);
        long double y = element_of(dtype, b, i);
        long double got = element_of(dtype, out, i);
        long double exact = function->unary ? function->unary(x) : function->binary(x, y);

        if (!is_close(dtype, got, exact)) {
            fail_msg("op %d of %s %.17Lg, %.17Lg gave %.17Lg, not %.17Lg", function->op,
                     dtype_name(dtype), x, y, got, exact);
        }
    }

    /* In another lane and among other neighbours, an element gives the same bits. */
    loop(moved, (char *)a + size, (char *)b + size, b, SAMPLES - LOOP_GRAIN);
    assert_memory_equal(moved, (char *)out + size, (SAMPLES - LOOP_GRAIN) * size);
}

static void functions_are_accurate_everywhere(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT(functions); i++) {
        check_function(&functions[i], DTYPE_FLOAT32);
        check_function(&functions[i], DTYPE_FLOAT64);
    }
}

/* Under UBSan, this also shows that no bits are out of bounds for any loop. */
static void check_place_independence(loop_fn *loop, enum dtype in, enum dtype out)
{
    enum {
        LENGTH = 2 * LOOP_GRAIN
    };
    static union scalar args[2][LENGTH];
    static union scalar results[2][LENGTH];
    size_t shift = 3 * (size_t)dtype_size(in);
    uint64_t seed = 3;

    for (size_t i = 0; i < 2 * LENGTH; i++)
        args[i % 2][i / 2] = (union scalar){{next_random(&seed), next_random(&seed)}};
    loop(results[0], args[0], args[1], args[1], LENGTH);
    loop(results[1], (char *)args[0] + shift, (char *)args[1] + shift, args[1], LOOP_GRAIN);
    assert_memory_equal(results[1], (char *)results[0] + 3 * (size_t)dtype_size(out),
                        LOOP_GRAIN * (size_t)dtype_size(out));
}

static void results_do_not_depend_on_the_place_in_a_block(void **state)
{
    (void)state;
    for (enum dtype dtype = DTYPE_BOOL; dtype < DTYPE_COUNT; dtype++) {
        for (enum dtype to = DTYPE_BOOL; to < DTYPE_COUNT; to++) {
            if (loops.cast[dtype][to])
                check_place_independence(loops.cast[dtype][to], dtype, to);
        }
        for (enum op op = 0; op < OP_COUNT; op++) {
            bool has_one_dtype = op_table[op].result == GIVES_SAME && !op_is_reduction(op) &&
                                 (op_arity(op) == 1 || op_arity(op) == 2);
            if (has_one_dtype && loops.element[op][dtype])
                check_place_independence(loops.element[op][dtype], dtype, dtype);
        }
    }
}

static void searches_find_the_first_nan_or_the_first_tie(void **state)
{
    static const float rows[2][4] = {{3, NAN, -1, NAN}, {2, 0.0F, -0.0F, 1}};
    static const float columns[4][2] = {{3, 2}, {NAN, 0.0F}, {-1, -0.0F}, {NAN, 1}};
    float values[2];
    int64_t positions[2];
    struct extreme_search search = {values, positions, 10, true};

    (void)state;
    loops.search_rows[OP_REDUCE_ARGMIN][DTYPE_FLOAT32](&search, rows, 2, 4);
    assert_true(positions[0] == 11 && positions[1] == 11);
    loops.search_columns[OP_REDUCE_ARGMAX][DTYPE_FLOAT32](&search, columns, 2, 4);
    assert_true(positions[0] == 11 && positions[1] == 10);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(integers_wrap_and_never_trap),
        cmocka_unit_test(floats_follow_numpy_at_the_edges),
        cmocka_unit_test(casts_to_integers_saturate),
        cmocka_unit_test(remainders_are_exact_at_any_distance),
        cmocka_unit_test(every_promised_loop_exists),
        cmocka_unit_test(every_op_of_the_table_has_its_loops),
        cmocka_unit_test(narrow_floats_round_once_to_the_nearest_even),
        cmocka_unit_test(functions_are_accurate_everywhere),
        cmocka_unit_test(results_do_not_depend_on_the_place_in_a_block),
        cmocka_unit_test(searches_find_the_first_nan_or_the_first_tie),
    };
    int failures = 0;

    for (enum isa isa = ISA_BASELINE; isa <= ISA_AVX512; isa++) {
        bool runs = isa <= isa_best();

        print_message("%s: %s\n", isa_name(isa), runs ? "testing" : "skipped on this processor");
        if (runs) {
            loops_init(&loops, isa);
            failures += cmocka_run_group_tests_name(isa_name(isa), tests, NULL, NULL);
        }
    }
    return failures;
}
