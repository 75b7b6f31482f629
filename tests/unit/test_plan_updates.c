/* What assignments to parts of arrays cost, apart and in place. */
#include "tests/unit/lang_promises.h"
#include "tests/unit/lang_rig.h"

#include <stdio.h>

#define HEAT "x[1:-1, 1:-1] += x[2:, 1:-1] + x[:-2, 1:-1] + x[1:-1, 2:] + x[1:-1, :-2]\n"
#define EDGES "x[0] = 1; x[-1] = 0; x[:, 0] = x[:, 1]; x[:, -1] = x[:, -2]\n"

static const char arguments[] = "x=float32:2000,1000 y=float32:1000 k=3 >x";

static struct plan_needs needs_of(const struct plan *plan, uint64_t second_memory)
{
    struct binding bindings[LIMIT_ARGUMENTS] = {0};
    for (uint32_t i = 0; i <= plan->input_count; i++)
        bindings[i] =
            (struct binding){.memory = i == 1 ? second_memory : 0, .memory_size = 1 << 30};
    union scalar parameters[PLAN_MAX_PARAMETERS];
    struct plan_needs needs;
    struct failure failure;
    assert_int_equal(plan_bind(plan, bindings, 0, parameters, &needs, &failure), STATUS_OK);
    return needs;
}

/* The plan that a call ends up with if x is its own output. */
static struct plan *plan_in_place(const char *program)
{
    struct plan *plan = make_plan(program, arguments);
    struct failure failure;
    uint64_t in_place = needs_of(plan, 1).updated_in_place;
    assert_int_not_equal(in_place, 0);
    plan_destroy(plan);
    assert_int_equal(try_plan_in_place(plan_create, program, arguments, in_place, &plan, &failure),
                     STATUS_OK);
    check_plan(plan);
    struct plan_needs needs = needs_of(plan, 1);
    assert_false(needs.copy_outputs || needs.updated_in_place);
    return plan;
}

static uint64_t stored_elements(const struct plan *plan)
{
    uint64_t elements = 0;
    for (const struct phase *phase = plan->phases; phase < plan->phases + plan->phase_count;
         phase++)
        for (uint32_t i = 0; i < phase->store_count; i++)
            elements += operand_elements(phase, &phase->operands[phase->stores[i].operand]);
    return elements;
}

static void an_update_in_place_costs_what_it_touches(void **state)
{
    static const struct {
        const char *program;
        uint32_t phases;
        uint64_t stored;
    } cases[] = {
        {"x[7] = y", 1, 1000},
        {"x[7] += y * x[8]", 1, 1000},
        {"x[k] += y", 1, 1000},
        {"x[1:, k] = x[1:, k] * y[k]", 1, 1999},
        {"x[::2, 0] *= x[1::2, 0]", 1, 1000},
        {"v = x.T[5]; v[:10] = 0; x[1, 9] = 1", 2, 11},
        {"x[7, 1:] = x[7, :-1]", 2, 1998},
        {"x[0], x[1] = x[1].copy(), x[0].copy()", 3, 3000},
        {"old = x.copy(); x[0] = old[1]", 1, 1000},
        {"x[0] = 1; x[-1] = x[-2]; x[5] = y", 1, 3000},
        {HEAT EDGES, 4, 2 * 1998 * 998 + 6000},
    };
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct plan *plan = plan_in_place(cases[i].program);
        if (plan->phase_count > cases[i].phases || stored_elements(plan) != cases[i].stored)
            fail_msg("%s: %u phases store %lu", cases[i].program, plan->phase_count,
                     stored_elements(plan));
        plan_destroy(plan);
    }
}

static void a_new_result_is_updated_in_its_output(void **state)
{
    static const struct {
        const char *program;
        uint64_t stored;
        uint64_t temporary_bytes;
    } cases[] = {
        {"x += 1; x[x > 0] = 2; x[...] *= y", 2000000, 0},
        {"x[7] = y", 2001000, 0},
        {HEAT EDGES, 2006000, 0},
        {HEAT HEAT, 4000000, 8000000},
    };
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct plan *plan = make_plan(cases[i].program, arguments);
        assert_int_equal(stored_elements(plan), cases[i].stored);
        assert_int_equal(plan->temporary_bytes, cases[i].temporary_bytes);
        plan_destroy(plan);
    }
}

static void a_thousand_updates_that_are_apart_share_their_phases(void **state)
{
    static char program[32000];
    size_t length = 0;
    (void)state;
    for (int i = 0; i < 1000; i++)
        length += (size_t)snprintf(program + length, sizeof program - length, "x[%d] += y\n", i);
    struct plan *plan = plan_in_place(program);
    assert_true(plan->phase_count <= 100);
    assert_int_equal(stored_elements(plan), 1000000);
    plan_destroy(plan);
}

/* The sums all read y, so that they would also be fused. */
static void an_unrolled_loop_has_few_small_reductions_in_a_phase(void **state)
{
    char program[1000];
    size_t length = 0;
    (void)state;
    for (int i = 1; i <= 20; i++)
        length += (size_t)snprintf(program + length, sizeof program - length,
                                   "x[0, %d] = sum(x[%d] * y)\n", i, i);
    struct plan *plan = plan_in_place(program);
    uint32_t most = 0;
    for (const struct phase *phase = plan->phases; phase < plan->phases + plan->phase_count;
         phase++) {
        uint32_t count = 0;
        for (uint32_t i = 0; i < phase->node_count; i++)
            count += op_is_reduction(phase->nodes[i].op);
        most = count > most ? count : most;
    }
    assert_int_equal(most, 4);
    plan_destroy(plan);
}

static void an_array_that_is_two_inputs_is_not_updated_in_place(void **state)
{
    (void)state;
    struct plan *plan = make_plan("x[0] = 0; x[1] = y[0]", "x=int8:4,4 y=int8:4,4 >x");
    struct plan_needs needs = needs_of(plan, 0);
    assert_true(needs.copy_outputs && !needs.updated_in_place);
    plan_destroy(plan);
}

static void a_copied_array_is_cut_down_to_what_is_touched(void **state)
{
    (void)state;
    struct plan *plan = make_plan("x[5, 1:] = x[3, 1:]", "x=int32:9,100 >x=int32:9,100 copied");
    const struct plan_argument *output = &plan->arguments[1];
    assert_int_equal(plan->arguments[0].high, 0);
    assert_int_equal(output->cropped_twin, 1);
    assert_int_equal(output->first_kept, 256);
    assert_int_equal(output->high, (600 - 256) * 4);
    plan_destroy(plan);
}

static void a_plan_for_twins_is_not_used_for_arrays_that_are_apart(void **state)
{
    (void)state;
    struct plan *plan = make_plan("x[0] = 0", "y=int8:4 x=int8:4 >x=int8:4 twins");
    assert_int_equal(stored_elements(plan), 1);
    assert_true(needs_of(plan, 1).copy_outputs);
    plan_destroy(plan);
}

static void an_input_that_is_not_the_result_after_all_is_left_alone(void **state)
{
    (void)state;
    struct plan *plan = make_plan("x[0] = 0; x = x + 1", "y=int8:4 x=int8:4 >x=int8:4 twins");
    for (const struct phase *phase = plan->phases; phase < plan->phases + plan->phase_count;
         phase++)
        for (uint32_t i = 0; i < phase->store_count; i++) {
            const struct operand *store = &phase->operands[phase->stores[i].operand];
            assert_true(store->home != HOME_ARGUMENT || store->argument == plan->input_count);
        }
    assert_int_equal(stored_elements(plan), 4 + 1 + 4);
    plan_destroy(plan);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_update_in_place_costs_what_it_touches),
        cmocka_unit_test(a_new_result_is_updated_in_its_output),
        cmocka_unit_test(a_thousand_updates_that_are_apart_share_their_phases),
        cmocka_unit_test(an_unrolled_loop_has_few_small_reductions_in_a_phase),
        cmocka_unit_test(an_array_that_is_two_inputs_is_not_updated_in_place),
        cmocka_unit_test(a_copied_array_is_cut_down_to_what_is_touched),
        cmocka_unit_test(a_plan_for_twins_is_not_used_for_arrays_that_are_apart),
        cmocka_unit_test(an_input_that_is_not_the_result_after_all_is_left_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
