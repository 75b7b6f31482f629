/* The checks of one call: bounds, overlap and scalars. */
#include "daemon/ir/overlap.h"
#include "tests/unit/lang_rig.h"

#include <stdio.h>

struct bind_outcome {
    enum status status;
    bool needs_copy;
    struct failure failure;
};

/* The first input and the last output share one memory, at these offsets. */
static struct bind_outcome bind_shared(const char *program, const char *arguments, uint64_t input,
                                       uint64_t output)
{
    struct plan *plan = make_plan(program, arguments);
    struct binding bindings[LIMIT_ARGUMENTS] = {0};
    uint32_t last = plan->input_count + plan->output_count - 1;
    for (uint32_t i = 0; i <= last; i++)
        bindings[i] = (struct binding){.memory = i % last, .memory_size = (uint64_t)1 << 50};
    bindings[0].offset = input;
    bindings[last].offset = output;
    union scalar parameters[PLAN_MAX_PARAMETERS];
    struct bind_outcome outcome = {0};
    struct plan_needs needs;
    outcome.status = plan_bind(plan, bindings, 0, parameters, &needs, &outcome.failure);
    outcome.needs_copy = needs.copy_outputs;
    plan_destroy(plan);
    return outcome;
}

static void arrays_must_be_aligned_and_inside_their_memory(void **state)
{
    static const struct {
        uint64_t offset, size;
        const char *words;
    } cases[] = {
        {32, 48, NULL},
        {32, 47, "needs 16 bytes"},
        {28, 48, "32 bytes back"},
        {34, 64, "not a multiple"},
        {UINT64_MAX - 3, 48, "out of bounds"},
    };
    (void)state;
    struct plan *plan = make_plan("-x", "x=int32:3,4:-16,4");
    struct binding bindings[2] = {{.read_only = true}, {.memory = 1, .memory_size = 48}};
    struct failure failure;
    struct plan_needs copies;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        bindings[0].offset = cases[i].offset;
        bindings[0].memory_size = cases[i].size;
        assert_int_equal(plan_bind(plan, bindings, 0, NULL, &copies, &failure),
                         cases[i].words ? STATUS_INVALID : STATUS_OK);
        if (cases[i].words)
            expect_words(&failure, cases[i].words);
    }
    assert_int_equal(plan_bind(plan, bindings, 1, NULL, &copies, &failure), STATUS_OK);
    bindings[1].read_only = true;
    assert_int_equal(plan_bind(plan, bindings, 1, NULL, &copies, &failure), STATUS_DENIED);
    plan_destroy(plan);
}

static void only_an_input_that_is_overwritten_too_early_needs_copy(void **state)
{
    static const struct {
        const char *program;
        bool needs_copy;
    } cases[] = {
        {"a + b + s*b", false},
        {"a - mean(a)", false},
        {"a / sum(a, axis=1, keepdims=True)", false},
        {"b.T", false},
        {"a + a.T", true},
        {"a[::-1]", true},
        {"a - a[0]", true},
        {"sum(c, axis=0) + a", false},
        {"sum(c*a, axis=0)", true},
        {"index_copy(a, arange(4), b)", false},
        {"index_copy(a, arange(4), a)", true},
        {"index_copy(b, arange(4), a)", true},
        {"index_copy((b, a), arange(4), (b, b))[1]", false},
        {"index_copy((a, b), arange(4), (b, b))[1]", true},
        {"cumsum(a, 0)", false},
        {"sort(a)", true},
    };
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct bind_outcome plain = bind_shared(
            cases[i].program, "a=float32:4,4 b=float32:4,4 c=float32:3,4,4 s=float", 64, 64);
        assert_int_equal(plain.status, STATUS_OK);
        assert_int_equal(plain.needs_copy, cases[i].needs_copy);
        struct bind_outcome staged = bind_shared(
            cases[i].program, "a=float32:4,4 b=float32:4,4 c=float32:3,4,4 s=float staged", 64, 64);
        assert_int_equal(staged.status, STATUS_OK);
        assert_false(staged.needs_copy);
    }
    assert_true(
        bind_shared("y = a*m; z = sum(m, axis=0)", "a=int64:4 m=int64:3,4", 0, 0).needs_copy);
}

static void large_slices_of_one_array_are_told_apart(void **state)
{
    static const struct {
        const char *arguments;
        uint64_t output;
        enum status status;
    } cases[] = {
        {"x=int32:1000000000:8 >out=int32:1000000000:8", 4, STATUS_OK},
        {"x=int32:1000000000:8 >out=int32:1000000000:8", 8, STATUS_INVALID},
        {"x=int32:1000000000:16 >out=int32:1000000000:24", 4, STATUS_OK},
        {"x=int32:1000000000:16 >out=int32:1000000000:24", 8, STATUS_INVALID},
        {"x=int8:9000000,500:1001,1 >out=int8:9000000,500:1001,1", 500, STATUS_OK},
        {"x=int8:9000000,500:1001,1 >out=int8:9000000,500:1001,1", 499, STATUS_INVALID},
        {"x=int8:9000000,500:2002,1 >out=int8:9000000,500:3003,1", 500, STATUS_OK},
        {"x=int8:90000,500:1001,2 >out=int8:90000,500:1001,2", 1, STATUS_OK},
        {"x=int32:8,8 >out=float32:1,8,8", 0, STATUS_OK},
        {"x=int32:8,8 >out=int32:8,8:4,32", 0, STATUS_INVALID},
        {"x=int32:8:8 >out=int64:8", 0, STATUS_INVALID},
    };
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct bind_outcome outcome = bind_shared("x", cases[i].arguments, 0, cases[i].output);
        assert_int_equal(outcome.status, cases[i].status);
        if (outcome.status != STATUS_OK)
            expect_words(&outcome.failure, "output 'out' overlaps input 'x'");
    }
}

enum {
    MEMORY_BYTES = 4096
};

static struct plan_argument random_array(void)
{
    static const enum dtype dtypes[] = {DTYPE_INT8, DTYPE_INT16, DTYPE_INT32};
    struct plan_argument array = {.layout = {.dtype = dtypes[draw(3)], .rank = draw(4)}};
    array.high = dtype_size(array.layout.dtype);
    for (uint32_t d = 0; d < array.layout.rank; d++) {
        array.layout.shape[d] = 1 + draw(5);
        array.layout.strides[d] = ((int64_t)draw(41) - 20) * dtype_size(array.layout.dtype);
        int64_t reach = array.layout.strides[d] * (array.layout.shape[d] - 1);
        *(reach < 0 ? &array.low : &array.high) += reach;
    }
    return array;
}

/* Marks the array's bytes around `first`, and returns the marks that were there already. */
static uint8_t mark_bytes(const struct layout *layout, uint8_t *first, uint8_t mark)
{
    uint8_t met = 0;
    for (int64_t i = 0;; i++) {
        int64_t rest = i;
        uint8_t *element = first;
        for (uint32_t d = 0; d < layout->rank; rest /= layout->shape[d++])
            element += rest % layout->shape[d] * layout->strides[d];
        if (rest > 0)
            return met;
        for (uint32_t byte = 0; byte < dtype_size(layout->dtype); byte++) {
            met |= element[byte];
            element[byte] |= mark;
        }
    }
}

static void overlap_agrees_with_marking_every_byte(void **state)
{
    (void)state;
    for (uint32_t round = 0; round < 20000; round++) {
        uint8_t memory[MEMORY_BYTES] = {0};
        struct plan_argument a = random_array();
        struct plan_argument b = random_array();
        int64_t distance = (int64_t)draw(81) - 40;
        bool within = mark_bytes(&a.layout, memory + MEMORY_BYTES / 2, 1);
        bool between = mark_bytes(&b.layout, memory + MEMORY_BYTES / 2 + distance, 2) & 1;
        assert_int_equal(overlap_within(&a), within ? OVERLAP_PARTIAL : OVERLAP_NONE);
        enum overlap overlap = overlap_between(&a, &b, distance, &(uint32_t){OVERLAP_PATIENCE});
        assert_int_not_equal(overlap, OVERLAP_UNDECIDED);
        assert_int_equal(overlap != OVERLAP_NONE, between);
    }
}

static void tangled_strides_are_refused_and_not_searched_for_ever(void **state)
{
    (void)state;
    expect_refusal("0",
                   ">out=int8:30,30,30,30,30,30:1000000000000037,1100000030000021,"
                   "1270000000500011,1390004000000007,1510700000000003,1730000000009001",
                   STATUS_INVALID, "too tangled");
}

/* Forty inputs of one layout, then an output at `offset`. Only `sharing` inputs are in its memory.
 */
static enum status bind_crowd(const char *input, const char *output, uint64_t offset,
                              uint32_t sharing, struct failure *failure)
{
    char arguments[4096];
    char *end = arguments;
    struct binding bindings[LIMIT_INPUTS + 1];
    for (uint32_t i = 0; i < LIMIT_INPUTS; i++) {
        end += sprintf(end, "x%u=%s ", i, input);
        bindings[i] = (struct binding){.memory = i < sharing, .memory_size = (uint64_t)1 << 40};
    }
    (void)sprintf(end, ">out=%s", output);
    bindings[LIMIT_INPUTS] = bindings[0];
    bindings[LIMIT_INPUTS].offset = offset;
    struct plan *plan = make_plan("0", arguments);
    struct plan_needs needs;
    enum status status = plan_bind(plan, bindings, 0, NULL, &needs, failure);
    plan_destroy(plan);
    return status;
}

static void the_pairs_of_a_call_share_one_bounded_search(void **state)
{
    const char *tangled =
        "int8:8,8,8,8,8,8:100000037,110030021,127500011,139004007,151070003,173009001";
    struct failure failure;
    (void)state;
    assert_int_equal(bind_crowd(tangled, "int8:2", 2802146860, 1, &failure), STATUS_OK);
    assert_int_equal(bind_crowd(tangled, "int8:2", 2802146860, 40, &failure), STATUS_INVALID);
    expect_words(&failure, "too tangled");
    const char *sliced = "int8:90000,500:1001,2";
    assert_int_equal(bind_crowd(sliced, sliced, 1, 40, &failure), STATUS_OK);
}

static void scalar_arithmetic_is_done_for_each_call(void **state)
{
    (void)state;
    struct plan *plan = make_plan("x*(1 - s/k) + mean(x)", "x=float32:8 s=float k=int");
    union scalar parameters[2];
    struct failure failure;
    assert_int_equal(plan->parameter_count, 2);
    assert_int_equal(
        bind_apart(plan, (union scalar[]){{.f64 = 3}, {.i128 = 4}}, parameters, &failure),
        STATUS_OK);
    assert_true(parameters[0].f32 == 0.25F && parameters[1].f32 == 8);
    assert_int_equal(
        bind_apart(plan, (union scalar[]){{.f64 = 3}, {.i128 = 0}}, parameters, &failure),
        STATUS_INVALID);
    expect_words(&failure, "1:9: division of a scalar by zero");
    plan_destroy(plan);
}

static void a_calls_scalars_are_checked_as_literals_are(void **state)
{
    static const struct {
        const char *program;
        int64_t k;
        const char *words;
    } cases[] = {
        {"n + k", -128, NULL},
        {"n + k", 128, "128 is out of range for int8"},
        {"n < k", 128, NULL},
        {"n / k", 128, NULL},
        {"clip(n, -k, k)", 1000, NULL},
        {"n**k", -1, "negative integer power"},
        {"n*2**k", -1, "negative integer power"},
        {"n*2.0**k", -1, NULL},
        {"n*k**0.5", -1, "fractional power"},
        {"n*1.0*(k*k*k)", INT64_MAX, "overflow"},
    };
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct plan *plan = make_plan(cases[i].program, "n=int8:4 k=int");
        union scalar parameters[PLAN_MAX_PARAMETERS];
        struct failure failure;
        assert_int_equal(
            bind_apart(plan, &(union scalar){.i128 = cases[i].k}, parameters, &failure),
            cases[i].words ? STATUS_INVALID : STATUS_OK);
        if (cases[i].words)
            expect_words(&failure, cases[i].words);
        plan_destroy(plan);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(arrays_must_be_aligned_and_inside_their_memory),
        cmocka_unit_test(only_an_input_that_is_overwritten_too_early_needs_copy),
        cmocka_unit_test(large_slices_of_one_array_are_told_apart),
        cmocka_unit_test(overlap_agrees_with_marking_every_byte),
        cmocka_unit_test(tangled_strides_are_refused_and_not_searched_for_ever),
        cmocka_unit_test(the_pairs_of_a_call_share_one_bounded_search),
        cmocka_unit_test(scalar_arithmetic_is_done_for_each_call),
        cmocka_unit_test(a_calls_scalars_are_checked_as_literals_are),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
