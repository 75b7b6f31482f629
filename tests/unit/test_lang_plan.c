/* How programs are cut into phases. */
#include "tests/unit/lang_rig.h"

#include <stdio.h>
#include <string.h>

/* Each phase's skeleton and shape. */
static void expect_phases(const char *program, const char *arguments, const char *expected)
{
    static const char *const names[] = {[SKELETON_MAP] = "map",
                                        [SKELETON_STRIDED_MAP] = "strided",
                                        [SKELETON_TRANSPOSE] = "transpose",
                                        [SKELETON_SCATTER] = "scatter",
                                        [SKELETON_SELECT] = "select",
                                        [SKELETON_REDUCE] = "reduce",
                                        [SKELETON_ROWS] = "rows",
                                        [SKELETON_COLUMNS] = "columns",
                                        [SKELETON_PAIRS] = "pairs"};
    struct plan *plan = make_plan(program, arguments);
    char text[256] = "";
    int used = 0;
    for (uint32_t p = 0; p < plan->phase_count; p++) {
        used += sprintf(text + used, "%s%s", p ? "; " : "", names[plan->phases[p].skeleton]);
        for (uint32_t d = 0; d < plan->phases[p].rank; d++)
            used += sprintf(text + used, " %ld", plan->phases[p].shape[d]);
    }
    assert_string_equal(text, expected);
    plan_destroy(plan);
}

static void dimensions_are_ordered_and_merged(void **state)
{
    (void)state;
    expect_phases("a + c", "a=int8:4,1,6 c=int8:", "map 24");
    expect_phases("-f", "f=int8:4,6:1,4 >out=int8:4,6:1,4", "map 24");
    expect_phases("-r", "r=int8:9:-1 >out=int8:9:-1", "map 9");
    expect_phases("-f", "f=int8:4,6:1,4", "strided 4 6");
    expect_phases("-f", "f=int8:5,600:1,5", "transpose 5 600");
    expect_phases("-f", "f=int8:5,60:1,5", "strided 5 60");
    expect_phases("-f", "f=int8:5,60:1,500", "transpose 5 60");
    expect_phases("-f", "f=int8:5,6:1,500", "strided 5 6");
    expect_phases("a + v", "a=int8:3,4,6 v=int8:6", "strided 12 6");
    expect_phases("s", "s=float >out=float32:2,3", "map 6");
    expect_phases("s", "s=float", "map 1");
    expect_phases("sum(f[::-1])", "f=int8:4,6:1,4", "reduce 24");
    expect_phases("sum(a[::2])", "a=int8:8", "rows 4");
    expect_phases("sum(a, axis=(1, 2))", "a=int8:3,4,6", "rows 3 24");
    expect_phases("sum(a, axis=0)", "a=int8:3,4,6", "columns 24 3");
    expect_phases("sum(f, axis=0)", "f=int8:4,6:1,4", "rows 6 4");
}

static void an_arg_reduction_keeps_the_order_of_its_row(void **state)
{
    (void)state;
    struct plan *plan = make_plan("argmax(f[::-1])", "f=int8:4,6:1,4");
    const struct phase *phase = &plan->phases[0];
    for (int64_t i = 0; i < 24; i++)
        assert_int_equal(operand_element(phase, &phase->operands[0], 0, (uint64_t)i),
                         3 - i / 6 + i % 6 * 4);
    plan_destroy(plan);
}

static void work_is_fused_into_few_phases(void **state)
{
    const char *inputs = "a=float32:4,6 b=float32:4,6 v=float32:6 c=float32:4";
    (void)state;
    expect_phases("sqrt(sum((a - b)**2))", inputs, "reduce 24");
    expect_phases("lo = min(a); hi = max(a); i = argmax(a)", inputs, "reduce 24");
    expect_phases("p = a + b; q = a*b; r = -v", inputs, "map 24; map 6");
    expect_phases("(mean(a, axis=1)*c)[:, None]", inputs, "rows 4 6");
    expect_phases("sum(a) / sum(v)", inputs, "reduce 24; reduce 6");
    expect_phases("std(a)/mean(a) + max(b)", inputs, "reduce 24; reduce 24");
    expect_phases("sum(a, axis=1)[::-1]", inputs, "rows 4 6; strided 4");
    expect_phases("p = a[a > b]; q = -b[a > b]; n = len(p)", inputs, "select 24");
    expect_phases("mean(a[a > b]) + prod(b[a > b])", inputs, "reduce 24");
    expect_phases("a.T[a.T > 0]", inputs, "select 6 4");
    expect_phases("unused = sum(a); b", inputs, "map 24");
    expect_phases("(a*b).reshape(3, 8).T.T", inputs, "map 24");
    expect_phases("(a + v).ravel()", inputs, "strided 4 6");
    expect_phases("-(a + v).ravel()", inputs, "strided 4 6; map 24");
}

static void large_arrays_are_read_once_and_as_they_lie(void **state)
{
    const char *inputs = "a=float32:2000,3000 b=float32:3000,2000 c=float32:50,3000";
    (void)state;
    expect_phases("std(a)/mean(a)", inputs, "reduce 6000000");
    expect_phases("(a - mean(a, 0)) / std(a, 0)", inputs, "columns 3000 2000; strided 2000 3000");
    expect_phases("sum(a * b.T)", inputs, "columns 2000 3000; reduce 2000");
    expect_phases("sum(a * b.T, axis=1)", inputs, "columns 2000 3000");
    expect_phases("sum((a[:, None] - c)**2, axis=-1)", inputs, "pairs 2000 50 3000");
    expect_phases("sum((c[:, None] - a)**2, axis=-1)", inputs, "pairs 50 2000 3000");
    expect_phases("concatenate([a, -c])", inputs, "map 6000000; map 150000");
    expect_phases("-concatenate([a, c])", inputs, "strided 2050 3000");

    inputs = "a=float32:2000,3000 c=float32:50,3000 large=float32:9000,3000 dear_passes";
    expect_phases("concatenate([a, c])", inputs, "strided 2050 3000");
    expect_phases("concatenate([a, -a])", inputs, "map 6000000");
    expect_phases("concatenate([large, c])", inputs, "map 27000000; map 150000");
}

static void trivial_reductions_need_no_phase_of_their_own(void **state)
{
    (void)state;
    expect_phases("sum(a, axis=())", "a=int8:2,2,2,2,2,2,2,2:1,2,4,8,16,32,64,128",
                  "strided 2 2 2 2 2 2 2 2");
    expect_phases("argmin(a, axis=1)", "a=int8:5,1", "map 5");
    expect_phases("prod(a, axis=1)", "a=int8:5,0", "map 5");
    expect_phases("a - sum(b)", "a=int8:0 b=int8:5", "");
}

static uint32_t count_ops(const struct phase *phase, enum op op)
{
    uint32_t count = 0;
    for (uint32_t i = 0; i < phase->node_count; i++)
        count += phase->nodes[i].op == op;
    return count;
}

static void a_rows_arithmetic_is_done_once_and_only_it_is_kept(void **state)
{
    (void)state;
    struct plan *plan = make_plan("r = x + residual\n"
                                  "y = r * rsqrt(mean(r*r, axis=-1, keepdims=True) + eps) * weight",
                                  "x=float16:64,100 residual=float16:64,100 weight=float16:100 "
                                  "eps=float");
    assert_int_equal(plan->phase_count, 2);
    assert_int_equal(count_ops(&plan->phases[0], OP_RSQRT), 1);
    assert_int_equal(count_ops(&plan->phases[1], OP_RSQRT), 0);
    assert_int_equal(count_ops(&plan->phases[1], OP_ADD), 1);
    assert_int_equal(count_ops(&plan->phases[1], OP_NARROW), 0);
    assert_int_equal(plan->temporary_bytes, 64 * 4);
    assert_int_equal(plan->bytes, (4 * 6400 + 100) * 2);
    assert_int_equal(phase_bytes_per_position(&plan->phases[0]), 4);
    plan_destroy(plan);
}

static void expect_ops(const char *program, const char *arguments, const enum op *ops, size_t count)
{
    struct plan *plan = make_plan(program, arguments);
    assert_int_equal(plan->phases[0].node_count, count);
    for (size_t i = 0; i < count; i++)
        assert_int_equal(plan->phases[0].nodes[i].op, ops[i]);
    plan_destroy(plan);
}

#define EXPECT_OPS(program, arguments, ...) \
    expect_ops(program, arguments, (enum op[]){__VA_ARGS__}, COUNT_OF(((enum op[]){__VA_ARGS__})))

static void functions_lower_to_the_fewest_primitives(void **state)
{
    (void)state;
    EXPECT_OPS("sum(x)", "x=int8:9", OP_LOAD, OP_CAST, OP_REDUCE_SUM);
    EXPECT_OPS("x**2", "x=float32:9", OP_LOAD, OP_MULTIPLY);
    EXPECT_OPS("x**0.5", "x=float32:9", OP_LOAD, OP_SQRT);
    EXPECT_OPS("x**-1", "x=float32:9", OP_CONSTANT, OP_LOAD, OP_DIVIDE);
    EXPECT_OPS("x*(1 - s/2)", "x=float16:9 s=float", OP_LOAD, OP_PARAMETER, OP_MULTIPLY);
    EXPECT_OPS("x < s", "x=float16:9 s=float", OP_LOAD, OP_PARAMETER, OP_NARROW, OP_LESS);
    EXPECT_OPS("x < 5", "x=int8:9", OP_LOAD, OP_CONSTANT, OP_LESS);
    EXPECT_OPS("x*x", "x=float16:9 >out=float64:9", OP_LOAD, OP_MULTIPLY, OP_CAST);
    EXPECT_OPS("sum((x*x).T)", "x=float16:9", OP_LOAD, OP_MULTIPLY, OP_REDUCE_SUM);
    EXPECT_OPS("x", "x=float64:9 >out=float16:9", OP_LOAD, OP_NARROW);
}

static void expect_same_code(const struct phase *a, const struct phase *b)
{
    assert_int_equal(a->node_count, b->node_count);
    for (uint32_t i = 0; i < a->node_count; i++) {
        assert_int_equal(a->nodes[i].op, b->nodes[i].op);
        assert_int_equal(a->nodes[i].index, b->nodes[i].index);
        assert_memory_equal(a->nodes[i].args, b->nodes[i].args, sizeof a->nodes[i].args);
        assert_memory_equal(&a->nodes[i].value, &b->nodes[i].value, sizeof a->nodes[i].value);
    }
}

static void sizes_never_reach_the_code_even_where_they_coincide(void **state)
{
    const char *program = "var(x, axis=1, ddof=1)*x.shape[0] + x.shape[1]*(x.size - 30)";
    (void)state;
    struct plan *a = make_plan(program, "x=float32:6,6");
    struct plan *b = make_plan(program, "x=float32:7,900");
    assert_int_equal(a->phase_count, b->phase_count);
    for (uint32_t p = 0; p < a->phase_count; p++)
        expect_same_code(&a->phases[p], &b->phases[p]);
    plan_destroy(b);
    plan_destroy(a);
}

static void wrong_arguments_are_refused(void **state)
{
    static const struct {
        const char *arguments;
        enum status status;
        const char *words;
    } cases[] = {
        {"x=int8:3 x=int8:3", STATUS_INVALID, "'x' is given twice"},
        {"x=int8:3 a-b=int8:3", STATUS_INVALID, "cannot name an input"},
        {"x=int8:3 lambda=float", STATUS_INVALID, "cannot name an input"},
        {"x=int8:3 >out >out", STATUS_INVALID, "'out' is given twice"},
        {"x=int8", STATUS_INVALID, "scalar 'x' must be"},
        {"x=float9:3:1", STATUS_INVALID, "unknown dtype"},
        {"x=int8:-3", STATUS_INVALID, "negative dimension"},
        {"x=int32:3:6", STATUS_INVALID, "not a multiple"},
        {"x=int8:3:-0x8000000000000000", STATUS_INVALID, "out of bounds"},
        {"x=int8:0,0x100000000,0x100000000", STATUS_LIMIT, "2^48"},
        {"x=int8:1,0x2000000", STATUS_LIMIT, "1:3: shape (33554432, 33554432) is past"},
        {"x=int8:3 >out=int8:4", STATUS_INVALID, "has shape (4,), but its result has shape (3,)"},
        {"x=int8:3 >out=int8:1", STATUS_INVALID, "has shape (1,)"},
        {"x=int8:3 >out=int8:3:0", STATUS_INVALID, "overlaps itself"},
    };
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        expect_refusal("x + x.T", cases[i].arguments, cases[i].status, cases[i].words);
}

static void strides_that_are_never_taken_may_be_anything(void **state)
{
    (void)state;
    expect_phases("-x", "x=int32:1,5:-0x7fffffffffffffff,4 >out=int32:1,5:0,4", "map 5");
    expect_phases("sum(x[:, ::-1].T)", "x=int32:0,5:3,0x7fffffffffffffff", "map 1");
}

static void routines_past_a_limit_say_so(void **state)
{
    static const char *const cases[][3] = {
        {"scaled_dot_product_attention(x, x, x)", "x=float32:6,5000", "widths of at most 4096"},
        {"scaled_dot_product_attention(x, x, x)", "x=float32:0x40000001,1", "lengths of at most"},
        {"scaled_dot_product_attention(x, k, v)",
         "x=float32:1024,0x40000000,1 k=float32:1,1,1 v=float32:1,1,4096", "2^48 elements"},
        {"block_sparse_attention(x, x, x, i, i, 1)", "x=float32:131073,1 i=int32:131074",
         "at most 131072 blocks"},
        {"max_pool2d(x, 2, 1, 1)", "x=int8:0x1000000,0x1000000", "2^48 elements"},
        {"conv1d(x, x)", "x=float32:0x2000000,1,1", "2^48 elements"},
        {"x @ x.T", "x=float32:0x2000000,1", "2^48 elements"},
    };
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        expect_refusal(cases[i][0], cases[i][1], STATUS_LIMIT, cases[i][2]);
}

static void making_and_joining_need_no_temporary(void **state)
{
    static const char *const programs[] = {
        "a * [1, 2, 3, 4, 5, 6] + eye(4, 6) + linspace(0, 1, 6) + arange(0, 3, 0.5)",
        "x, y = meshgrid(v, v); tril(x*y) + diag(v + 1) + diag(v[1:], -1)",
        "concatenate([[1, 2], v + 1, tile(exp(v), 50)]) * 2",
        "vstack([hstack([a, -a]), hstack([v, v])]) + 1",
        "pad(sin(a), 9) + pad(a, 9, 'reflect')",
        "roll(a*a, (1, 2), (0, 1)) + roll(a, 1) + diff(a, prepend=0)",
        "repeat(a, 3, axis=0) * repeat(v[:3] + 1, 2)",
        "diagonal(a*a) + split(v, [4])[0]",
    };
    (void)state;
    for (size_t i = 0; i < COUNT_OF(programs); i++) {
        struct plan *plan = make_plan(programs[i], "a=float32:4,6 v=float32:6 >out");
        assert_int_equal(plan->phase_count, 1);
        assert_int_equal(plan->temporary_bytes, 0);
        plan_destroy(plan);
    }
}

/* A gather would be slower, and could not stream its input. */
static void a_repeat_that_is_a_result_is_no_gather(void **state)
{
    (void)state;
    struct plan *plan = make_plan("repeat(a, 3, axis=1)", "a=float32:4,6 >out");
    assert_int_equal(plan->phase_count, 1);
    for (uint32_t i = 0; i < plan->phases->operand_count; i++)
        assert_true(operand_is_affine(&plan->phases->operands[i]));
    plan_destroy(plan);
}

static void a_thin_product_is_a_routine_only_where_that_is_preferred(void **state)
{
    static const char *const arguments[] = {"p=float32:9000,3", "p=float32:9000,3 products"};
    (void)state;
    for (size_t i = 0; i < COUNT_OF(arguments); i++) {
        struct plan *plan = make_plan("p.T @ p", arguments[i]);
        assert_int_equal(plan->phases[0].routine != NULL, i);
        plan_destroy(plan);
    }
}

static void single_rows_that_meet_one_matrix_are_a_routine(void **state)
{
    (void)state;
    struct plan *plan = make_plan("rows @ w", "rows=float64:11,12,1,64 w=float64:64,64");
    assert_int_equal(plan->phase_count, 1);
    assert_non_null(plan->phases[0].routine);
    plan_destroy(plan);
}

static void an_outer_product_of_integers_shares_a_pass(void **state)
{
    (void)state;
    struct plan *plan = make_plan("max(u @ u.T, axis=1)", "u=int32:9000,1");
    assert_int_equal(plan->phase_count, 1);
    plan_destroy(plan);
}

static void a_transformer_makes_no_needless_pass(void **state)
{
    static const struct {
        const char *program;
        uint32_t phases;
    } cases[] = {
        {"t = x.swapaxes(1, 2); scaled_dot_product_attention(t, t, t).swapaxes(1, 2)", 1},
        {"scaled_dot_product_attention(x[:, :, :1], x[:, :, :3], x[:1, :, 1:])", 1},
        {"x.swapaxes(1, 2).reshape(2, 4, 80) @ w", 2},
        {"maximum(y @ w + w[0], 0) @ w[:64] + w[1]", 2},
        {"t = (y @ w + w[0]).reshape(9, 10, 2, 32).swapaxes(1, 2)\n"
         "out = scaled_dot_product_attention(t, t, t).swapaxes(1, 2)",
         2},
        /* Absorbing the bias would take a third product. */
        {"t = y @ w; out = t + (t + w[0]) @ w[:64]", 4},
        {"maximum(y @ w[:, 0] + 1, 0)", 1},
        {"t = float32(w[i]); t / max(t, axis=-1, keepdims=True)", 1},
    };
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct plan *plan =
            make_plan(cases[i].program,
                      "x=float16:2,5,4,16 y=float16:90,80 w=float16:80,64 i=int64:9 >out fused");
        if (plan->phase_count != cases[i].phases)
            fail_msg("%s has %u phases", cases[i].program, plan->phase_count);
        plan_destroy(plan);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(dimensions_are_ordered_and_merged),
        cmocka_unit_test(an_arg_reduction_keeps_the_order_of_its_row),
        cmocka_unit_test(work_is_fused_into_few_phases),
        cmocka_unit_test(making_and_joining_need_no_temporary),
        cmocka_unit_test(a_repeat_that_is_a_result_is_no_gather),
        cmocka_unit_test(a_thin_product_is_a_routine_only_where_that_is_preferred),
        cmocka_unit_test(an_outer_product_of_integers_shares_a_pass),
        cmocka_unit_test(a_transformer_makes_no_needless_pass),
        cmocka_unit_test(single_rows_that_meet_one_matrix_are_a_routine),
        cmocka_unit_test(routines_past_a_limit_say_so),
        cmocka_unit_test(large_arrays_are_read_once_and_as_they_lie),
        cmocka_unit_test(trivial_reductions_need_no_phase_of_their_own),
        cmocka_unit_test(a_rows_arithmetic_is_done_once_and_only_it_is_kept),
        cmocka_unit_test(functions_lower_to_the_fewest_primitives),
        cmocka_unit_test(sizes_never_reach_the_code_even_where_they_coincide),
        cmocka_unit_test(wrong_arguments_are_refused),
        cmocka_unit_test(strides_that_are_never_taken_may_be_anything),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
