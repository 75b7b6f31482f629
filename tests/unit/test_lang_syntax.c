/* What programs mean, and what is said of those that mean nothing. */
#include "tests/unit/lang_rig.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char arrays[] = "x=float32:4,5 v=float32:5 n=int8:5 u=uint64:5 l=int64:5 b=bool:5 "
                             "h=float16:5 g=bfloat16:5 q=float8_e5m2:5 z=complex64:5 w=int128:5 "
                             "s=float k=int weight=float32:5";

/* Of a program that has only literals. */
static double value_of(const char *program)
{
    struct plan *plan = make_plan(program, "");
    const struct node node = plan->phases[0].nodes[0];
    assert_int_equal(plan->phases[0].node_count, 1);
    assert_int_equal(node.op, OP_CONSTANT);
    plan_destroy(plan);
    return node.dtype == DTYPE_FLOAT64 ? node.value.f64 : (double)node.value.i64;
}

static void literals_and_operators_mean_what_they_do_in_python(void **state)
{
    static const struct {
        const char *program;
        double value;
    } cases[] = {
        {"1 + 2*3", 7},
        {"10 - 4 - 3", 3},
        {"-2**2", -4},
        {"2**3**2", 512},
        {"2**-1*4", 2},
        {"1 << 2 + 1", 8},
        {"1 | 6 ^ 3 & 5", 7},
        {"1 | 2 == 3", 1},
        {"3 > 2", 1},
        {"2 >= 3", 0},
        {"-7 // 2", -4},
        {"-7 % 3", 2},
        {"7.5 % -2", -0.5},
        {"1 // 0.1", 9},
        {"-1 >> 200", -1},
        {"~True + True", -1},
        {"7 / 2", 3.5},
        {"2**100 // 2**98", 4},
        {"2**53 + 1 > 2.0**53", 1},
        {"0x_fF + 0o17 + 0b1_1 + 1_000 + 00", 1273},
        {"1. + .5 + 1e1 + 2_5E-2 + 01.0", 12.75},
        {"(1j**2).real + (3 - 2J).imag", -3},
        {"int(-2.7) + float(3)", 1},
        {"a = 1; a = a + 1; a*a", 4},
        {"a, b = c = 1, 2; a, b = b, a; a - b + c[-1]", 3},
        {"np.pi - pi", 0},
        {"\xce\xb1 = 3; \xce\xb1", 3},
    };
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        double value = value_of(cases[i].program);
        if (value != cases[i].value)
            print_error("%s gives %g\n", cases[i].program, value);
        assert_true(value == cases[i].value);
    }
}

static void a_program_may_be_saved_in_any_usual_way(void **state)
{
    static const char *const programs[] = {
        "\xef\xbb\xbf"
        "a = 2\r\na*3\r\n",
        "a = 2\ra*3",
        "\n\n  # note (\xff\n\ta = 2  # two\n\n    a*3;\n# end",
        "a = (1 +  # one\n     1,\n)[0]\na \\\r\n * 3",
    };
    (void)state;
    for (size_t i = 0; i < COUNT_OF(programs); i++)
        assert_true(value_of(programs[i]) == 6);
}

static void results_have_numpys_dtypes_and_shapes(void **state)
{
    static const char *const cases[][2] = {
        {"n + 1", "int8 5"},
        {"n*s", "float64 5"},
        {"h*s + k", "float16 5"},
        {"h*1j", "complex64 5"},
        {"v*sqrt(2)", "float64 5"},
        {"v*2**0.5", "float32 5"},
        {"n + uint8(1)", "int16 5"},
        {"l + u", "float64 5"},
        {"w + u", "int128 5"},
        {"g + h", "float32 5"},
        {"g + n", "bfloat16 5"},
        {"q + n", "float16 5"},
        {"q*b", "float8_e5m2 5"},
        {"z + l", "complex128 5"},
        {"b + b", "bool 5"},
        {"b // b", "int8 5"},
        {"b**2", "int8 5"},
        {"b + 1", "int64 5"},
        {"n / n", "float64 5"},
        {"sqrt(n)", "float16 5"},
        {"arctan2(n, uint8(n))", "float16 5"},
        {"abs(z)", "float32 5"},
        {"n < 1000", "bool 5"},
        {"clip(n, -1000, None)", "int8 5"},
        {"where(v, n, 2.0)", "float64 5"},
        {"sum(n)", "int64"},
        {"prod(uint8(n))", "uint64"},
        {"mean(n)", "float64"},
        {"h.mean()", "float16"},
        {"var(z, ddof=k)", "float32"},
        {"x.sum(0, float64, keepdims=True)", "float64 1 5"},
        {"argmax(x, axis=-1)", "int64 4"},
        {"max(x[:0], axis=1)", "float32 0"},
        {"x.astype('int16').T", "int16 5 4"},
        {"x.astype(None)", "float64 4 5"},
        {"asarray(x, None)", "float32 4 5"},
        {"x[1:, None, ::-2]", "float32 3 1 3"},
        {"x[..., 0]", "float32 4"},
        {"x[-2**100:2**100:2**100]", "float32 1 5"},
        {"x.reshape(2, -1, 5).transpose(2, 0, 1)", "float32 5 2 2"},
        {"x[:len(x)//2].reshape(x.shape[::-1][0], -1)", "float32 5 2"},
        {"x / x.size", "float32 4 5"},
        {"k + 1", "int64"},
        {"la = np.linalg; la.matrix_transpose(x) + linalg.matrix_transpose(x)", "float32 5 4"},
    };
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct plan *plan = make_plan(cases[i][0], arrays);
        const struct layout *layout = &plan->arguments[plan->input_count].layout;
        char text[64];
        int used = sprintf(text, "%s", dtype_name(layout->dtype));
        for (uint32_t d = 0; d < layout->rank; d++)
            used += sprintf(text + used, " %ld", layout->shape[d]);
        assert_string_equal(text, cases[i][1]);
        plan_destroy(plan);
    }
}

static void mistakes_get_their_position_and_cause(void **state)
{
    static const char *const cases[][2] = {
        {" # nothing", "is empty"},
        {"x +", "1:4: expected a value, but the program ends"},
        {"y = x\r\nz = y + wieght", "2:9: unknown name 'wieght'; did you mean 'weight'?"},
        {"\xce\xb1 = sqr(x)", "1:5: unknown function 'sqr'; did you mean 'sqrt'?"},
        {"x.summ()", "1:3: an array has no attribute 'summ'; did you mean 'sum'?"},
        {"sum(x, axes=0)", "1:8: sum() takes no argument named 'axes'; did you mean 'axis'?"},
        {"norm(x)", "unknown function 'norm'; write linalg.norm"},
        {"kron(x)", "1:1: unknown function 'kron'; NumPy has it, but Kiln does not"},
        {"linalg.svd(x)", "1:8: unknown name 'linalg.svd'; NumPy has it"},
        {"linalg.matrix_transpos(x)", "did you mean 'linalg.matrix_transpose'?"},
        {"add.x(x)", "unknown name 'add.x'"},
        {"linalg(x)", "a module cannot be called"},
        {"x.choose()", "no attribute 'choose'; NumPy has it"},
        {"hsplit = x; vsplit", "did you mean 'hsplit'?"},
        {"sum(x, dim=0)", "no argument named 'dim'; did you mean 'axis'?"},
        {"topk(x, 1, axis=0)", "no argument named 'axis'; did you mean 'dim'?"},
        {"transpose(x, dims=(1, 0))", "did you mean 'axes'?"},
        {"x*NaN", "did you mean 'nan'?"},
        {"(x + 1", "1:1: this '(' is never closed"},
        {"(x]", "1:3: ']' does not match the '(' at 1:1"},
        {"x)", "1:2: ')' closes nothing"},
        {"x \xe2\x88\x92 1", "1:3: unexpected character '\xe2\x88\x92' (U+2212)"},
        {"\xff\xfex", "not UTF-8"},
        {"x \x1b[2J", "control character U+001B"},
        {"2x", "write * to multiply"},
        {"2(x)", "write * to multiply"},
        {"0x", "'0x' is not a number"},
        {"0b12", "'0b12' is not a number"},
        {"010", "cannot start with 0"},
        {"x\n+ v", "1:1: this value is never used"},
        {"0 < x < 1", "1:7: comparisons cannot be chained"},
        {"b and b", "logical_and"},
        {"not b", "logical_not"},
        {"x if b else v", "where("},
        {"x + 1 += 1", "assigns to a name or to its elements"},
        {"x.T = 1", "assigns to a name or to its elements"},
        {"(r, c) = x.shape", "1:1: write the names before '=' without brackets"},
        {"x.astype('f4')", "'f4' names no dtype; write a whole name"},
        {"import numpy", "no import"},
        {"x > 0 & x < 1", "need parentheses"},
        {"max(x, v)", "maximum()"},
        {"x.sum", "must be called"},
        {"x[b]", "does not match the first dimensions"},
        {"[1, 2]", "not a list; array() makes one of it"},
        {"sum(x, 0, axis=0)", "'axis' twice"},
        {"sum(axis=0, x)", "cannot follow"},
        {"sum(x, out=v)", "assign the result"},
        {"where(b, x)", "lacks its argument 'y'"},
        {"sum = 1; sum(x)", "hides the function"},
        {"x + x.T", "1:3: shapes (4, 5) and (5, 4) do not broadcast"},
        {"b - b", "does not take bool"},
        {"l & u", "both int64 and uint64"},
        {"floor(z)", "does not take complex64"},
        {"n + 128", "128 is out of range for int8"},
        {"u - -1", "-1 is out of range for uint64"},
        {"n**-1", "negative integer power"},
        {"x*(1/0)", "1:5: division of a scalar by zero"},
        {"2**127", "overflow"},
        {"1 << -1", "negative shift"},
        {"1.5 & 1", "does not take a float"},
        {"sum(x, axis=2)", "axis 2 is out of bounds"},
        {"sum(x, axis=k)", "cannot come from a scalar input"},
        {"min(x[:0])", "empty axis"},
        {"x[4]", "index 4 is out of bounds"},
        {"x.reshape(3, -1)", "cannot reshape (4, 5) into (3, -1)"},
        {"x.transpose(0, 0)", "repeated"},
    };
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        expect_refusal(cases[i][0], arrays, STATUS_PROGRAM, cases[i][1]);
    expect_refusal("a*2", "x=int8:3", STATUS_PROGRAM, "the only input is named 'x'");
    expect_refusal("x = 1; a*2", "x=int8:3 y=int", STATUS_PROGRAM, "neither an input nor assigned");
}

static void expect_results(const char *program, const char *arguments, const char *initials)
{
    struct plan *plan = make_plan(program, arguments);
    assert_int_equal(plan->output_count, strlen(initials));
    for (uint32_t i = 0; i < plan->output_count; i++)
        assert_int_equal(plan->arguments[plan->input_count + i].name[0], initials[i]);
    plan_destroy(plan);
}

static void results_are_those_asked_for_or_out_or_all(void **state)
{
    (void)state;
    expect_results("b = x; t = x.shape; x = b; a = 1; b = 2", "x=int8:3", "bxa");
    expect_results("out = x; b = x", "x=int8:3", "o");
    expect_results("a = x; b = x; x", "x=int8:3 >b >out", "bo");
    expect_results("y = out", "out=int8:3", "y");
    expect_results("sum + np.sum(sum)", "sum=int8:3", "o");
    expect_refusal("total = x", "x=int8:3 >totl", STATUS_PROGRAM, "did you mean 'total'?");
    expect_refusal("x*2", "x=int8:3 >x", STATUS_PROGRAM, "its result is named 'out'");
}

/* The caller frees it. */
static char *repeated(const char *first, const char *before, size_t count, const char *middle,
                      const char *after)
{
    char *text =
        malloc(strlen(first) + count * (strlen(before) + strlen(after)) + strlen(middle) + 1);
    assert_non_null(text);
    char *end = stpcpy(text, first);
    for (size_t i = 0; i < count; i++)
        end = stpcpy(end, before);
    end = stpcpy(end, middle);
    for (size_t i = 0; i < count; i++)
        end = stpcpy(end, after);
    return text;
}

static void long_programs_are_served_up_to_the_limits(void **state)
{
    static const struct {
        const char *first, *before, *middle, *after;
        size_t served, refused;
        const char *words;
    } cases[] = {
        {"", "abs(", "v", ")", 200, 201, "nesting"},
        {"", "-", "v", "", 200, 201, "nesting"},
        {"", "v**", "v", "", 200, 201, "nesting"},
        {"", "v+", "v", "", 8191, 8192, "8192 operations"},
        {"", " ", "v", "", 65535, 65536, "65536 bytes"},
        {"a=x", ";a=(a+a).T", ";a", "", 6000, 7000, "65536 bytes"},
        {"a=x[:,1:]", ";a=a+a.T", ";a", "", 4000, 4200, "8192 operations"},
        {"a=m", ";a=a[1:]+a[:-1]", ";a", "", 100, 900, "8192 operations"},
        {"a=b=m[:200]", ";b=m[:len(b)+1];a=a+b[-200:]", ";a", "", 126, 127, "128 arrays"},
        {"a=v", ";a=a-max(a)", ";a", "", 120, 256, "256 passes"},
        {"a=s", ";a=a+s", ";v*a", "", 2047, 2048, "2048 values"},
        {"a=v", ";s=s+1;a=a*s", ";a", "", 1024, 1025, "1024 values"},
        {"a=z", ";a=sign(a)", ";v", "", 1000, 6000, "65536 operations"},
        {"v[", "None,", "]", "", 7, 8, "9 dimensions"},
    };
    const char *inputs = "x=float32:4,5 v=float32:5 m=float32:1000 z=complex64:5 s=float";
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char *program = repeated(cases[i].first, cases[i].before, cases[i].served, cases[i].middle,
                                 cases[i].after);
        plan_destroy(make_plan(program, inputs));
        free(program);
        program = repeated(cases[i].first, cases[i].before, cases[i].refused, cases[i].middle,
                           cases[i].after);
        expect_refusal(program, inputs, STATUS_LIMIT, cases[i].words);
        free(program);
    }
}

static void any_jumble_of_tokens_gives_a_sound_plan_or_a_message(void **state)
{
    static const char *const functions[] = {"sum(",   "nanvar(",  "argmin(",  "clip(",
                                            "round(", "reshape(", "isclose(", "moveaxis(",
                                            "where(", "power(",   "float16(", "("};
    static const char *const values[] = {"x",    "n",     "z",      "b", "s",    "k",
                                         "0",    "-1",    "2",      "g", "None", "(0, 1)",
                                         "int8", "x[:0]", "2**126", "1j"};
    static const char *const joints[] = {",", ",", ",", "+", "**", "<", "//", "&", ".T-", "[", ":"};
    uint32_t served = 0;
    (void)state;
    for (uint32_t round = 0; round < 4000; round++) {
        char program[128];
        char *end = stpcpy(program, functions[draw(COUNT_OF(functions))]);
        for (uint32_t left = draw(3); left > 0; left--)
            end =
                stpcpy(stpcpy(end, values[draw(COUNT_OF(values))]), joints[draw(COUNT_OF(joints))]);
        stpcpy(stpcpy(end, values[draw(COUNT_OF(values))]), ")");
        struct plan *plan = NULL;
        struct failure failure = {0};
        if (try_plan(program, arrays, &plan, &failure) == STATUS_OK) {
            plan_destroy(make_plan(program, arrays));
            served++;
        } else {
            assert_int_not_equal(failure.message[0], '\0');
        }
        plan_destroy(plan);
    }
    assert_true(served > 400);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(literals_and_operators_mean_what_they_do_in_python),
        cmocka_unit_test(a_program_may_be_saved_in_any_usual_way),
        cmocka_unit_test(results_have_numpys_dtypes_and_shapes),
        cmocka_unit_test(mistakes_get_their_position_and_cause),
        cmocka_unit_test(results_are_those_asked_for_or_out_or_all),
        cmocka_unit_test(long_programs_are_served_up_to_the_limits),
        cmocka_unit_test(any_jumble_of_tokens_gives_a_sound_plan_or_a_message),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
