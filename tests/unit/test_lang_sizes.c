/* Plans that take sizes and slices from scalars: their guards, and the work that they take. */
#include "tests/unit/lang_rig.h"

#include <stdio.h>
#include <string.h>

static struct plan *plan_for(const char *program, int i, int j)
{
    char arguments[64];
    (void)snprintf(arguments, sizeof arguments, "x=float32:9,8 i=%d j=%d", i, j);
    return make_plan(program, arguments);
}

static bool holds_for(const struct plan *plan, int i, int j)
{
    return guard_holds(&plan->guard, (union scalar[]){{{0}}, {.i128 = i}, {.i128 = j}}, 3);
}

/* Of the first phase's first load, in a call with these values. */
static uint64_t start_for(const struct plan *plan, int i, int j)
{
    union scalar parameters[PLAN_MAX_PARAMETERS];
    struct failure failure;
    assert_int_equal(
        bind_apart(plan, (union scalar[]){{.i128 = i}, {.i128 = j}}, parameters, &failure),
        STATUS_OK);
    return plan->phase_count ? operand_start(plan->phases->operands, parameters) : 0;
}

static void a_plan_that_holds_is_the_one_that_would_be_made(void **state)
{
    static const char *const programs[] = {"x[i:j]",
                                           "x[i:j:-2]",
                                           "x[i::3, :j]",
                                           "x[i:i+2, j:j+3]",
                                           "x[i*j:(i+1)*j]",
                                           "x[i%3:i%3+j//2]",
                                           "x[-i:abs(j)][1:]",
                                           "x[i&6:min(i+j, 7)]",
                                           "x[int(i/2):j][:i<<1]",
                                           "x[(i<2):j*(j<=i)+(i==j)]",
                                           "x[i:i+4][j:j+1]",
                                           "x.ravel()[i*8:i*8+j]"};
    (void)state;
    for (size_t p = 0; p < COUNT_OF(programs); p++) {
        uint32_t shared = 0;
        for (int round = 0; round < 1500; round++) {
            int i = (int)draw(24) - 11, j = (int)draw(24) - 11;
            int other_i = i + (int)draw(3) - 1, other_j = j + (int)draw(3) - 1;
            struct plan *plan = plan_for(programs[p], i, j);
            struct plan *other = plan_for(programs[p], other_i, other_j);
            assert_true(holds_for(plan, i, j));
            if (holds_for(plan, other_i, other_j)) {
                shared += i != other_i || j != other_j;
                assert_memory_equal(&plan->arguments[3].layout, &other->arguments[3].layout,
                                    sizeof(struct layout));
                assert_int_equal(start_for(plan, other_i, other_j),
                                 start_for(other, other_i, other_j));
            }
            plan_destroy(other);
            plan_destroy(plan);
        }
        assert_true(shared > 0);
    }
}

static void a_sliding_slice_has_the_phases_of_a_constant_one(void **state)
{
    static const char *const programs[] = {"(x*x)[i:i+j] + 1", "sum(x[i:i+j])", "x[i:i+j, i:i+j].T",
                                           "sort(x[i:i+j])",
                                           "y = x[i:i+j]; y - max(y, 1, keepdims=True)"};
    (void)state;
    for (size_t p = 0; p < COUNT_OF(programs); p++) {
        char constant[80];
        (void)snprintf(constant, sizeof constant, "i = 2; j = 5; %s", programs[p]);
        struct plan *sliding = make_plan(programs[p], "x=float32:9,8 i=2 j=5 fused");
        struct plan *fixed = make_plan(constant, "x=float32:9,8 fused");
        assert_true(operand_slides(sliding->phases->operands));
        assert_int_equal(sliding->phase_count, fixed->phase_count);
        assert_int_equal(sliding->temporary_bytes, fixed->temporary_bytes);
        assert_int_equal(sliding->phases->skeleton, fixed->phases->skeleton);
        assert_int_equal(sliding->phases->node_count, fixed->phases->node_count);
        plan_destroy(fixed);
        plan_destroy(sliding);
    }
}

static void values_outside_the_guard_stay_inside_the_array(void **state)
{
    struct plan *plan = plan_for("x[i:j]", 2, 5);
    (void)state;
    for (int i = -20; i < 20; i++)
        assert_in_range(start_for(plan, i, 0), 0, (size_t)(9 - 3) * 8 * sizeof(float));
    plan_destroy(plan);
}

static void a_guard_that_is_not_understood_does_not_hold(void **state)
{
    const struct guard_step seconds[] = {{GUARD_INPUT, 1, 0, 0, 9},
                                         {GUARD_ADD, 0, 1, 0, 9},
                                         {GUARD_REMAINDER, 0, 0, 0, 9},
                                         {99, 0, 0, 0, 9}};
    struct guard_step steps[2] = {{GUARD_INPUT, 0, 0, 0, 9}, {GUARD_ADD, 0, 0, 0, 9}};
    const union scalar zero = {0};
    (void)state;
    assert_true(guard_holds(&(struct guard){2, steps}, &zero, 1));
    for (size_t i = 0; i < COUNT_OF(seconds); i++) {
        steps[1] = seconds[i];
        assert_false(guard_holds(&(struct guard){2, steps}, &zero, 1));
    }
}

static uint64_t most_work;

static enum status plan_in_time(const struct plan_request *request, struct plan **plan,
                                struct failure *failure)
{
    struct plan_request bounded = *request;
    bounded.most_work = most_work;
    return plan_create(&bounded, plan, failure);
}

static void planning_can_be_stopped_at_any_step(void **state)
{
    const char *program =
        "y = diff(pad(x[i:i+4], 1), j) @ x[:7]; out = median(y, 0)[[1, 2]] + std(y)";
    const char *arguments = "x=float32:9,8 i=2 j=3 fused";
    struct plan *plan = make_plan(program, arguments);
    uint64_t needed = plan->work;
    struct failure failure;
    (void)state;
    plan_destroy(plan);
    assert_true(needed > 200);
    for (most_work = 1; most_work <= needed; most_work++) {
        assert_int_equal(try_plan_with(plan_in_time, program, arguments, &plan, &failure),
                         most_work < needed ? STATUS_TIMEOUT : STATUS_OK);
        plan_destroy(plan);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_plan_that_holds_is_the_one_that_would_be_made),
        cmocka_unit_test(a_sliding_slice_has_the_phases_of_a_constant_one),
        cmocka_unit_test(values_outside_the_guard_stay_inside_the_array),
        cmocka_unit_test(a_guard_that_is_not_understood_does_not_hold),
        cmocka_unit_test(planning_can_be_stopped_at_any_step),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
