/* Compiles every skeleton for every architecture, and every primitive for every dtype. */
#include "daemon/cuda/codegen/compiler.h"
#include "daemon/cuda/codegen/nvidia.h"
#include "daemon/cuda/codegen/opcodes.h"
#include "daemon/cuda/codegen/source.h"
#include "tests/unit/cuda_rig.h"

#include "tests/unit/cuda_headers.h"

#include <elf.h>
#include <stdio.h>
#include <stdlib.h>

static bool compiled_ops[OP_COUNT];
static struct header_set compiled_for_oldest;

static struct compiler compiler_for(uint32_t architecture)
{
    struct compiler compiler;
    struct failure failure;
    if (compiler_init(&compiler, architecture, NULL, &failure))
        fail_msg("%s", failure.message);
    return compiler;
}

static void compile_source(const char *source, uint32_t architecture)
{
    struct compiler compiler = compiler_for(architecture);
    struct cubin cubin;
    struct failure failure;

    if (compiler_build(&compiler, source, &cubin, &failure)) {
        fail_msg("sm_%u: %s\n%s", architecture, failure.message, source);
        return;
    }
    assert_memory_equal(cubin.bytes, ELFMAG, SELFMAG);
    free(cubin.bytes);
    if (architecture == OLDEST_ARCHITECTURE)
        note_includes(&compiled_for_oldest, source);
}

/* Returns a bit for each skeleton that the program used. */
static unsigned compile(const char *program, enum dtype dtype, uint32_t architecture,
                        const char *variant)
{
    struct plan *plan = rig_plan(program, dtype, 3000, 5000);
    unsigned skeletons = 0;

    for (const struct phase *phase = plan->phases; phase < plan->phases + plan->phase_count;
         phase++) {
        struct geometry geometry = rig_geometry(phase, architecture, variant);
        char *source = source_generate(phase, &geometry);
        assert_non_null(source);
        compile_source(source, architecture);
        free(source);
        skeletons |= 1U << phase->skeleton;
        for (uint32_t i = 0; i < phase->node_count; i++)
            compiled_ops[phase->nodes[i].op] = true;
    }
    plan_destroy(plan);
    return skeletons;
}

static void check_twins(const struct phase *recomputing, const struct phase *storing)
{
    const struct phase *phases[] = {recomputing, storing};
    struct geometry fits[2];
    for (int i = 0; i < 2; i++) {
        fits[i] = rig_geometry(phases[i], 90, NULL);
        char *source = source_generate(phases[i], &fits[i]);
        assert_non_null(source);
        compile_source(source, 90);
        free(source);
        assert_int_equal(fits[i].vector, 1);
    }
    assert_int_equal(fits[0].variant.threads, fits[1].variant.threads);
    assert_int_equal(fits[0].unroll, fits[1].unroll);
    assert_int_equal(fits[0].rows.lanes, fits[1].rows.lanes);
    assert_int_equal(fits[0].runs.tile_runs, fits[1].runs.tile_runs);
    assert_int_equal(fits[0].tiling.tile_width, fits[1].tiling.tile_width);
}

static void fixed_orders_compile_and_are_cut_alike(void **state)
{
    (void)state;
    struct plan *plan = rig_plan("y = sin(cos(tanh(sin(cos(exp(sin(cos(a + b))))))))\n"
                                 "out = y / sum(y) + sum(y, axis=0)",
                                 DTYPE_FLOAT16, 3000, 5000);
    assert_non_null(plan->storing);
    assert_int_equal(plan->phases[0].skeleton, SKELETON_ROWS);
    assert_int_equal(plan->phases[1].skeleton, SKELETON_COLUMNS);
    check_twins(&plan->phases[0], &plan->storing->phases[1]);
    check_twins(&plan->phases[1], &plan->storing->phases[2]);
    plan_destroy(plan);
}

static void every_skeleton_compiles(void **state)
{
    uint32_t architecture = *(const uint32_t *)*state;
    if (compiler_for(architecture).gives_ptx)
        skip(); /* it is newer than NVRTC */
    unsigned skeletons =
        compile("b + s*c", DTYPE_BFLOAT16, architecture, NULL) |
        compile("a + b[0] * require(arange(5000) < s, 'no')", DTYPE_FLOAT16, architecture, NULL) |
        compile("a[:, 1:].T", DTYPE_INT8, architecture, NULL) |
        compile("x = sum(a); y = min(a); z = argmax(a)", DTYPE_INT8, architecture, NULL) |
        compile("bincount(int32(a), b, 5000)", DTYPE_FLOAT32, architecture, NULL) |
        compile("max(a, axis=1)", DTYPE_FLOAT32, architecture, NULL) |
        compile("t = a.reshape(100, -1); out = t / sum(t, 1)[:, None]", DTYPE_FLOAT32, architecture,
                NULL) |
        compile("sum(abs(a[:, None, :99] - b[:, :99]), -1)", DTYPE_FLOAT16, architecture, NULL) |
        compile("a[a > s]", DTYPE_FLOAT32, architecture, NULL) |
        compile("add.reduceat(a, int32(b[0, :9]), 1)", DTYPE_FLOAT16, architecture, NULL) |
        compile("std(a, axis=0)", DTYPE_FLOAT64, architecture, NULL);
    assert_int_equal(skeletons, (1U << SKELETON_ROUTINE) - 1);

    compile("pad(concatenate([a, roll(b, 1, 1)]), 1) * linspace(0, 1, 5002)", DTYPE_FLOAT16,
            architecture, NULL);
    compile("a[1:-1, 1:] += b[2:, :-1]; a[:, 0] = a[:, 1]; a[:, -1] = s", DTYPE_FLOAT16,
            architecture, NULL);
    compile("searchsorted(a[0], b)", DTYPE_FLOAT32, architecture, NULL);
    compile("x = max(a, axis=1); y = min(b, axis=1)", DTYPE_BFLOAT16, architecture, NULL);
    compile("a + b", DTYPE_INT16, architecture, "algorithm=plain");
    compile("a + b", DTYPE_INT128, architecture, "algorithm=prefetch,load=streaming,store=no_l1");
    compile("a + b", DTYPE_INT8, architecture, "algorithm=registers,load=wide,store=streaming");
    compile("a < b", DTYPE_FLOAT64, architecture, "algorithm=async");
    if (architecture >= 90)
        compile("a + b", DTYPE_FLOAT32, architecture, "algorithm=bulk");
    compile_source("#include \"kernels/common/hold.cuh\"\n", architecture);
}

static void the_most_scalars_fit_a_kernel(void **state)
{
    static char program[16 * LIMIT_SCALARS];
    char *end = stpcpy(program, "a");
    (void)state;
    for (int i = 0; i < LIMIT_SCALARS; i++)
        end += sprintf(end, "^(s+%d)", i);
    compile(program, DTYPE_INT128, 75, NULL);
}

static void gathers_compile_in_every_skeleton_that_has_them(void **state)
{
    (void)state;
    unsigned skeletons =
        compile("a[int32(b[:, 0])]", DTYPE_BFLOAT16, 90, NULL) |
        compile("a[int64(b), 0] + c.reshape(5000, -1).T", DTYPE_FLOAT8_E5M2, 90, NULL) |
        compile("take(a, int64(b[:, 0]), 0, 'clip')", DTYPE_BOOL, OLDEST_ARCHITECTURE, NULL) |
        compile("x = sum(a[:, int8(b[0])]); y = c[0, argmax(a, 1)]", DTYPE_COMPLEX64, 90, NULL) |
        compile("a[int32(b[c[:, 0] > a[int8(b[:, 1]), 0], 0])]", DTYPE_FLOAT16, 90, NULL) |
        compile("sum(a[int32(b[:, 0])], axis=0)", DTYPE_INT8, 90, NULL) |
        compile("multiply.reduceat(a[int32(b[:, 0])], int64(b[0]))", DTYPE_COMPLEX64, 90, NULL) |
        compile("t = a[int32(b[:, 0])] + c; out = t / sum(t, 1)[:, None]", DTYPE_FLOAT32, 90, NULL);
    assert_int_equal(skeletons | 1U << SKELETON_MAP | 1U << SKELETON_REDUCE |
                         1U << SKELETON_SCATTER | 1U << SKELETON_PAIRS,
                     (1U << SKELETON_ROUTINE) - 1);
}

static void scatters_compile_for_each_combination_and_size(void **state)
{
    (void)state;
    compile("a[int32(b[:, 0])] = c; a", DTYPE_BFLOAT16, 80, NULL);
    compile("a[int32(b), 0] = 1; a", DTYPE_COMPLEX128, 90, NULL);
    compile("t = a[0] + 1; add.at(t, b, c); maximum.at(a, b[0], 1); a + t", DTYPE_INT32, 90, NULL);
    compile("t = a[0] + 1; minimum.at(t, b, c); add.at(a, b[0, :2], 1); a + t", DTYPE_INT64, 90,
            NULL);
}

static void selections_compile_for_any_operands(void **state)
{
    (void)state;
    compile("m = a < b; x = a[m]; y = c[m]; z, w = nonzero(m); n = len(x)", DTYPE_INT8, 75, NULL);
    compile("a.T[a.T != b[0, 0]]", DTYPE_COMPLEX128, 90, "threads=32");
    compile("(a + b + c)[a < b + c]", DTYPE_INT128, 90, "threads=1024");
    compile("a[b[:, 0] > s]", DTYPE_FLOAT16, 75, NULL);
    compile("ones(5000)[ones(5000, bool)]", DTYPE_BOOL, 90, NULL);
}

/* For what takes too long to compile for two cards: the oldest NVRTC takes the oldest card. */
static uint32_t one_architecture(void)
{
    return compiler_for(90).release == NVIDIA_OLDEST_RELEASE ? OLDEST_ARCHITECTURE : 90;
}

static void the_interpreter_compiles(void **state)
{
    char *source = interpreter_source();
    (void)state;
    assert_non_null(source);
    compile_source(source, one_architecture());
    free(source);
}

#define ORDER "where(a < b, minimum(a, c), maximum(b, c)) + (a <= b) + (a == c) + (a != b)"
#define INEXACT                                                                                   \
    ORDER " + sqrt(a) + exp(a) + log(a) + sin(a) + cos(a) + tan(a) + sinh(a) + cosh(a) + tanh(a)" \
          " + arcsin(a) + arccos(a) + arctan(a) + arcsinh(a) + arccosh(a) + arctanh(a) + a**b"    \
          " - a*b/c + abs(-a) + fmin(a, b) + fmax(a, b)"
#define REDUCTIONS "sum(a) + prod(a) + min(a) + max(b) + argmin(a) + argmax(b) + any(a) + all(b)"

static void every_primitive_compiles(void **state)
{
    static const char integers[] =
        ORDER " + gcd(a, c)"
              " + (a // b) - (a % b) * fmod(a, c) + a**b + abs(-a) + ((a & b | ~c ^ a) << b >> c)";
    static const char floats[] = INEXACT
        " + floor(a) + ceil(a) + trunc(a) + rint(a) + rsqrt(a) + cbrt(a) + exp2(a) + expm1(a)"
        " + frexp(a)[0] + sigmoid(a)"
        " + log2(a) + log10(a) + log1p(a) + erf(a) + a // b + a % b + fmod(a, c) + arctan2(a, b)"
        " + hypot(a, b) + copysign(a, b) + nextafter(a, b) + fma(a, b, c) + signbit(a) + s + 2.5";
    static const char casts[] =
        "o1 = bool(a); o2 = int8(a); o3 = uint16(a); o4 = int32(a); o5 = uint64(a); o6 = int128(a);"
        "o7 = float16(a); o8 = bfloat16(a); o9 = float8_e4m3fn(a); o10 = float8_e5m2(a);"
        "o11 = float32(a); o12 = float64(float16(a)); o13 = complex64(a); o14 = complex128(a)";
    static const struct {
        const char *program;
        enum dtype dtypes[7];
    } cases[] = {
        {integers, {DTYPE_INT8, DTYPE_UINT16, DTYPE_INT32, DTYPE_UINT64, DTYPE_INT128}},
        {floats, {DTYPE_FLOAT32, DTYPE_FLOAT64}},
        {INEXACT " + conj(a) + real(b) + imag(c)", {DTYPE_COMPLEX64, DTYPE_COMPLEX128}},
        {"where(a < b, a & ~b, (a | c) ^ (b == c))", {DTYPE_BOOL}},
        {casts, {DTYPE_BOOL, DTYPE_INT128, DTYPE_FLOAT8_E4M3FN, DTYPE_FLOAT64, DTYPE_COMPLEX64}},
        {"a[int64(b[:, 0])]", {DTYPE_INT8, DTYPE_INT128}},
        {"g = random.default_rng(s); x = g.standard_normal(a.shape, a.dtype);"
         "y = mean(g.random(a.shape, a.dtype) + g.integers(s, 9, 5000))",
         {DTYPE_FLOAT32, DTYPE_FLOAT64}},
        {"var(a)", {DTYPE_FLOAT32}},
        {"sum(a, axis=1)", {DTYPE_BOOL, DTYPE_FLOAT8_E4M3FN}},
        {REDUCTIONS, {DTYPE_BOOL, DTYPE_UINT8, DTYPE_INT16, DTYPE_UINT16, DTYPE_INT128}},
        {REDUCTIONS " + nanmin(a) + nanmax(b)", {DTYPE_FLOAT8_E5M2, DTYPE_COMPLEX128}},
    };
    uint32_t architecture = one_architecture();
    (void)state;

    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        for (const enum dtype *dtype = cases[i].dtypes; *dtype; dtype++)
            compile(cases[i].program, *dtype, architecture, NULL);
    }
    for (int op = 0; op < OP_COUNT; op++) {
        if (!compiled_ops[op])
            fail_msg("no program here uses primitive %d", op);
    }
}

static void every_fused_header_was_compiled_for_the_oldest_card(void **state)
{
    (void)state;
    for (size_t i = 0; embedded_headers[i].name; i++) {
        if (strstr(embedded_headers[i].name, "kernels/fused/") && !compiled_for_oldest.has[i])
            fail_msg("every_skeleton_compiles() has no program that includes %s",
                     embedded_headers[i].name);
    }
}

int main(void)
{
    static uint32_t architectures[] = {75, 80, 86, 90, 100, 120};
    const struct CMUnitTest tests[] = {
        {"every_skeleton_compiles_for_sm_75", every_skeleton_compiles, NULL, NULL,
         &architectures[0]},
        {"every_skeleton_compiles_for_sm_80", every_skeleton_compiles, NULL, NULL,
         &architectures[1]},
        {"every_skeleton_compiles_for_sm_86", every_skeleton_compiles, NULL, NULL,
         &architectures[2]},
        {"every_skeleton_compiles_for_sm_90", every_skeleton_compiles, NULL, NULL,
         &architectures[3]},
        {"every_skeleton_compiles_for_sm_100", every_skeleton_compiles, NULL, NULL,
         &architectures[4]},
        {"every_skeleton_compiles_for_sm_120", every_skeleton_compiles, NULL, NULL,
         &architectures[5]},
        cmocka_unit_test(fixed_orders_compile_and_are_cut_alike),
        cmocka_unit_test(the_most_scalars_fit_a_kernel),
        cmocka_unit_test(gathers_compile_in_every_skeleton_that_has_them),
        cmocka_unit_test(scatters_compile_for_each_combination_and_size),
        cmocka_unit_test(selections_compile_for_any_operands),
        cmocka_unit_test(every_primitive_compiles),
        cmocka_unit_test(the_interpreter_compiles),
        cmocka_unit_test(every_fused_header_was_compiled_for_the_oldest_card),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
