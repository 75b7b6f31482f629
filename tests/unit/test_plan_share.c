/* Which values are stored for several passes, and what the two plans then have in common. */
#include "tests/unit/lang_promises.h"
#include "tests/unit/lang_rig.h"

#include <stdio.h>
#include <string.h>

#define DEAR "y = sin(cos(tanh(sin(cos(exp(sin(cos(x))))))))\n"
#define STANDARD "d = y - mean(y); out = d / sqrt(mean(d * d))"

enum {
    ELEMENTS = 2000 * 1000
};

static uint32_t count_op(const struct plan *plan, enum op op)
{
    uint32_t count = 0;
    for (const struct phase *p = plan->phases; p < plan->phases + plan->phase_count; p++)
        for (uint32_t i = 0; i < p->node_count; i++)
            count += p->nodes[i].op == op;
    return count;
}

/* How many more arrays of `size` bytes an element the storing plan keeps; -1 if there is none. */
static int stored_arrays(const char *program, const char *arguments, uint64_t size)
{
    struct plan *plan = make_plan(program, arguments);
    int count = -1;
    if (plan->storing) {
        check_plan(plan->storing);
        count = (int)((plan->storing->temporary_bytes - plan->temporary_bytes + 1024) /
                      (ELEMENTS * size));
    }
    for (uint32_t p = 0; !plan->storing && p < plan->phase_count; p++)
        assert_int_equal(plan->phases[p].order_cost, 0);
    plan_destroy(plan);
    return count;
}

static void a_dear_value_is_computed_once(void **state)
{
    (void)state;
    struct plan *plan = make_plan(DEAR STANDARD, "x=float32:2000000 fused");
    assert_non_null(plan->storing);
    assert_int_equal(count_op(plan, OP_TANH), 3);
    assert_int_equal(count_op(plan->storing, OP_TANH), 1);
    assert_in_range(plan->temporary_bytes, 1, 1024);
    assert_int_equal(plan->storing->phase_count, plan->phase_count + 1);
    for (uint32_t p = 0; p < plan->phase_count; p++) {
        const struct phase *own = &plan->phases[p], *twin = &plan->storing->phases[p + 1];
        assert_int_equal(own->order_cost != 0, own->rounds);
        assert_int_equal(twin->order_cost, own->order_cost);
        assert_int_equal(twin->skeleton, own->skeleton);
    }
    plan_destroy(plan);
}

static void only_the_dear_part_is_stored(void **state)
{
    (void)state;
    assert_int_equal(stored_arrays(DEAR STANDARD, "x=float32:2000000", 4), 1);
    assert_int_equal(stored_arrays(DEAR "out = y[::-1] / sum(y)", "x=float32:2000000", 4), 1);
    assert_int_equal(stored_arrays(DEAR "out = y - mean(y, axis=0)", "x=float64:2000,1000", 8), 1);
}

static void a_narrow_float_is_stored_as_it_is_computed(void **state)
{
    (void)state;
    assert_int_equal(stored_arrays(DEAR STANDARD, "x=float16:2000000", 4), 1);
}

static void nothing_is_stored_where_it_does_not_pay(void **state)
{
    (void)state;
    assert_int_equal(stored_arrays("y = exp(x)\n" STANDARD, "x=float32:2000000", 4), -1);
    assert_int_equal(stored_arrays(DEAR STANDARD, "x=float32:20000", 4), -1);
    assert_int_equal(stored_arrays(DEAR "a = sum(y); b = max(y); y = None", "x=float32:2000000", 4),
                     -1);
    assert_int_equal(stored_arrays(DEAR "out = y / sum(y, axis=1, keepdims=True)",
                                   "x=float32:2000,1000 fused", 4),
                     -1);
}

static void the_twins_list_their_reductions_alike(void **state)
{
    (void)state;
    struct plan *plan = make_plan("t = max(x.T); x = x - sum(x)\n" DEAR "out = y * t / sum(y)",
                                  "x=float32:2000,2000 >out");
    assert_non_null(plan->storing);
    const struct phase *own = &plan->phases[0], *twin = &plan->storing->phases[0];
    assert_int_equal(twin->node_count, own->node_count);
    assert_memory_equal(twin->nodes, own->nodes, own->node_count * sizeof *own->nodes);
    plan_destroy(plan);
}

/* Only the plan that computes y again can tell that s and t are one sum. */
static void twins_with_unlike_reductions_are_not_made(void **state)
{
    (void)state;
    assert_int_equal(stored_arrays(DEAR "s = sum(y[1:]); x = x[1:]\nu = y\n" DEAR
                                        "t = sum(y); out = u / sum(u * s * t + sum(u * s))",
                                   "x=float32:2000000", 4),
                     -1);
}

static void nothing_is_stored_that_would_spoil_a_feed(void **state)
{
    (void)state;
    const char *arguments = "x=float32:2000,1000 >out";
    assert_int_equal(stored_arrays(DEAR "out = sum(y * y / sum(y))", arguments, 4), 1);
    assert_int_equal(stored_arrays("x = x.T\n" DEAR "out = sum(y * y / sum(y))", arguments, 4), -1);
    assert_int_equal(stored_arrays(DEAR "out = y / sum(y[::-1])", arguments, 4), -1);
}

static void a_check_stays_where_its_value_is_used(void **state)
{
    (void)state;
    const char *arguments = "x=float32:2000000";
    assert_int_equal(stored_arrays("x = where(require(x > 0, 'm'), x, 0)\n" DEAR
                                   "out = y[1:] / sum(y[1:])",
                                   arguments, 4),
                     -1);
}

static void a_program_at_the_limit_of_passes_still_plans(void **state)
{
    (void)state;
    char program[8192] = DEAR "s = 0\n";
    size_t length = strlen(program);
    for (int i = 0; i < PLAN_MAX_PHASES; i++)
        length += (size_t)snprintf(program + length, sizeof program - length, "s = sum(y + s)\n");
    assert_int_equal(stored_arrays(program, "x=float32:2000000 >s", 4), -1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_dear_value_is_computed_once),
        cmocka_unit_test(only_the_dear_part_is_stored),
        cmocka_unit_test(a_narrow_float_is_stored_as_it_is_computed),
        cmocka_unit_test(nothing_is_stored_where_it_does_not_pay),
        cmocka_unit_test(the_twins_list_their_reductions_alike),
        cmocka_unit_test(twins_with_unlike_reductions_are_not_made),
        cmocka_unit_test(nothing_is_stored_that_would_spoil_a_feed),
        cmocka_unit_test(a_check_stays_where_its_value_is_used),
        cmocka_unit_test(a_program_at_the_limit_of_passes_still_plans),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
