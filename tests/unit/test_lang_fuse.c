/* Which phases become row programs, and what those promise. */
#include "tests/unit/lang_promises.h"
#include "tests/unit/lang_rig.h"

#include "daemon/plan/bind.h"

#include <string.h>

#define ARRAYS "fused x=float16:60,50 r=float16:60,50 w=float32:50 c=float32:60 q=float32:50,50"
#define ALONG ", axis=-1, keepdims=True)"
#define SOFTMAX "e = exp(x - max(x" ALONG "); out = e / sum(e" ALONG

/* A letter for each phase; a row program has its number of rounds instead. */
static void expect_phases(const char *program, const char *arguments, const char *expected)
{
    struct plan *plan = make_plan(program, arguments);
    char found[PLAN_MAX_PHASES + 1] = {0};
    for (uint32_t p = 0; p < plan->phase_count; p++) {
        const struct phase *phase = &plan->phases[p];
        if (phase->skeleton == SKELETON_ROW_PROGRAM)
            found[p] = (char)('0' + phase->rounds);
        else
            found[p] = phase->rounds ? 'r' : 'm';
    }
    if (strcmp(found, expected) != 0)
        fail_msg("%s: %s, not %s", program, found, expected);
    plan_destroy(plan);
}

static void phases_that_use_only_their_own_row_are_joined(void **state)
{
    static const char *const cases[][2] = {
        {SOFTMAX, "2"},
        {"std(x, axis=1)", "2"},
        {"(x - mean(x" ALONG ") * rsqrt(var(x" ALONG ") * w", "2"},
        {"s = x + r; y = s * rsqrt(mean(s*s" ALONG ")", "1"},
        {"y = x + r; z = sum(x, axis=1)", "1"},
        {"x - mean(x)", "1"},
        {"x.T - mean(x.T, axis=0) > 0", "rm"}, /* the output lies across the rows */
        {"t = x.reshape(6, 10, 50); out = t / sum(t, axis=(0, 2), keepdims=True)", "1"},
        {"t = x.reshape(60, 5, 10); out = (t - mean(t" ALONG ").reshape(60, 50)", "1"},
        {"x / sum(x" ALONG " * max(w)", "r1"},
        {"y = x / sum(x" ALONG "; z = max(sum(x, axis=1)[::-1])", "1r"},
        {"m = sum(x" ALONG "; out = x / m / max(m)", "rrm"},
        {"x - mean(x, axis=0)", "rm"},
        {"q - sum(q, axis=1)", "rm"},
        {"x - sum(x" ALONG "[::-1]", "rm"},
        {"x[:, 1:] - sum(x" ALONG, "rm"},
        {"y = r + 1; z = sum(x, axis=1)", "rm"},
    };
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        expect_phases(cases[i][0], ARRAYS, cases[i][1]);
}

static void segments_share_a_pass_only_with_those_of_the_same_starts(void **state)
{
    static const char *const cases[][2] = {
        {"where(i[1:] > i[:-1], add.reduceat(pad(w * c[j], (0, 1)), i[:-1]), 0)", "r"},
        {"add.reduceat(x, i, 1) / maximum.reduceat(r, i, 1)", "r"},
        {"a = add.reduceat(w, i); b = add.reduceat(w, j)", "rr"},
        {"add.reduceat(x, i + 1)", "mr"},
        {"a = add.reduceat(x, j, 1); b = x / sum(x" ALONG, "r1"},
        {"x - add.reduceat(x, j, 1)", "r"},
    };
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        expect_phases(cases[i][0], ARRAYS " i=int32:9 j=int64:50", cases[i][1]);
}

static void the_request_limits_what_is_joined(void **state)
{
    (void)state;
    expect_phases(SOFTMAX, "x=float16:3,50", "rrm");
    expect_phases(SOFTMAX, "fused staged x=float16:3,50", "rrmm");
    expect_phases(SOFTMAX, "fused x=float16:3,16384", "2");
    expect_phases(SOFTMAX, "fused x=float16:3,16385", "rrm");
    expect_phases("x / sum(x, axis=0)", "fused x=float32:64,32768", "1");
    expect_phases("x / sum(x, axis=0)", "fused x=float32:65,32768", "rm");
    expect_phases("x / sum(x, axis=0)", "fused x=float32:64,32767", "rm");

    char program[1024];
    char *end = program;
    for (int round = 0; round <= PHASE_MAX_ROUNDS; round++)
        end = stpcpy(end, "x = x - max(x" ALONG "\n");
    expect_phases(program, ARRAYS, "81");
}

static uint32_t count_nodes(const struct phase *phase, enum op op, enum level level)
{
    uint32_t count = 0;
    for (uint32_t i = 0; i < phase->node_count; i++)
        count += phase->nodes[i].op == op && phase->nodes[i].level == level;
    return count;
}

static void work_is_shared_and_done_once_for_a_row_where_it_can_be(void **state)
{
    (void)state;
    struct plan *plan = make_plan(SOFTMAX " * sqrt(c[:, None])", ARRAYS);
    assert_int_equal(plan->temporary_bytes, 0);
    assert_int_equal(count_nodes(plan->phases, OP_LOAD, LEVEL_ELEMENT), 1);
    assert_int_equal(count_nodes(plan->phases, OP_EXP, LEVEL_ELEMENT), 1);
    assert_int_equal(count_nodes(plan->phases, OP_SQRT, LEVEL_ROW), 1);
    plan_destroy(plan);

    plan = make_plan("max(sum(exp(x - max(x" ALONG "), axis=1)[::-1])", ARRAYS);
    assert_int_equal(plan->phase_count, 2);
    assert_int_equal(plan->temporary_bytes, 256);
    plan_destroy(plan);
}

static void only_loads_out_of_step_are_hazards(void **state)
{
    static const struct {
        const char *program;
        uint64_t hazards;
    } cases[] = {
        {SOFTMAX, 0},
        {"x / sum(x[:, ::-1]" ALONG, 1},
        {"x / sum(x" ALONG " + r[:, :1]", 2},
    };
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct plan *plan = make_plan(cases[i].program, ARRAYS);
        assert_int_equal(plan->phase_count, 1);
        assert_int_equal(plan->binder->hazards[0], cases[i].hazards);
        plan_destroy(plan);
    }
}

static void whole_rows_are_fed_in_one_pass(void **state)
{
    (void)state;
    struct plan *plan = make_plan(SOFTMAX, "fused x=float16:300,51");
    for (uint32_t round = 0; round < 40; round++) {
        struct tiling tiling = tiling_make(plan->phases, 1 + draw(20), 51 + draw(3));
        struct feed feed;
        feed_init(&feed, plan, &tiling, UINT64_MAX, 1U << draw(14));
        assert_int_equal(feed.fed, 3);
        check_feed(&feed, plan, &tiling);
    }
    plan_destroy(plan);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(phases_that_use_only_their_own_row_are_joined),
        cmocka_unit_test(segments_share_a_pass_only_with_those_of_the_same_starts),
        cmocka_unit_test(the_request_limits_what_is_joined),
        cmocka_unit_test(work_is_shared_and_done_once_for_a_row_where_it_can_be),
        cmocka_unit_test(only_loads_out_of_step_are_hazards),
        cmocka_unit_test(whole_rows_are_fed_in_one_pass),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
