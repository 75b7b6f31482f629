/* What the operators' programs cost, and that the table is in order. */
#include "daemon/operators/resolve.h"
#include "daemon/operators/table.h"
#include "tests/unit/lang_rig.h"

#include <stdio.h>

static void these_take_one_pass_and_no_temporary(void **state)
{
    static const struct {
        const char *name;
        const char *literals;
        const char *arguments;
    } cases[] = {
        {"add", "", "x=float16:999 other=float16:999"},
        {"weight_dequant", "block = 128", "x=float16:256,384 scale=float16:2,3"},
        {"rope", "", "x=float16:2,9,3,128 cos=float32:9,64 sin=float32:9,64"},
        {"interleave", "", "x=int8:3,999 other=int8:3,999"},
        {"softmax", "dim = -1", "x=float16:99,512"},
        {"log_softmax", "dim = -1", "x=float16:99,512"},
        {"layer_norm", "", "x=float16:99,512 weight=float16:512 bias=float16:512 eps=float"},
        {"add_rms_norm", "weight = 1",
         "x=float16:99,512 residual=float16:99,512 eps=float >residual_out"},
        {"cross_entropy", "", "x=float16:99,512 target=int64:99"},
    };
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char program[2048];
        char arguments[256];
        (void)snprintf(program, sizeof program, "%s\n%s", cases[i].literals,
                       operators_find(cases[i].name)->program);
        (void)snprintf(arguments, sizeof arguments, "fused %s >y", cases[i].arguments);
        struct plan *plan = make_plan(program, arguments);
        if (plan->phase_count != 1 || plan->temporary_bytes != 0)
            fail_msg("%s takes %u passes", cases[i].name, plan->phase_count);
        for (uint32_t j = 0; j < plan->phases->node_count; j++)
            assert_int_not_equal(plan->phases->nodes[j].op, OP_NARROW);
        plan_destroy(plan);
    }
}

static void a_call_is_fused_with_its_neighbours(void **state)
{
    struct plan *plan = NULL;
    struct failure failure;
    (void)state;
    assert_int_equal(
        try_plan_with(plan_program_or_operator, "softmax(gelu(layer_norm(x + y, w))) * 2",
                      "fused x=float32:99,512 y=float32:99,512 w=float32:512", &plan, &failure),
        STATUS_OK);
    assert_int_equal(plan->phase_count, 1);
    assert_int_equal(plan->temporary_bytes, 0);
    plan_destroy(plan);
}

static void every_entry_is_whole(void **state)
{
    (void)state;
    for (struct operator_cursor at = {0}; operators_next(&at);) {
        const struct operator_entry *entry = at.entry;
        assert_ptr_equal(operators_find(entry->name), entry);
        assert_true(entry->summary && entry->program && entry->example && entry->outputs->name);
        for (uint32_t i = 0; i < operator_output_count(entry); i++)
            assert_non_null(entry->outputs[i].meaning);
        for (uint32_t i = 0; i < operator_parameter_count(entry); i++) {
            const struct operator_parameter *parameter = &entry->parameters[i];
            assert_non_null(parameter->meaning);
            assert_int_equal(parameter->dtypes != 0, parameter->kind <= PARAMETER_OPERAND);
        }
    }
}

static void dtypes_are_named_by_group(void **state)
{
    (void)state;
    assert_string_equal(dtypes_phrase(DTYPES_ANY).text, "any dtype");
    assert_string_equal(dtypes_phrase(DTYPES(BOOL) | DTYPES_INTEGER | DTYPES(FLOAT32)).text,
                        "bool, any integer, float32");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(these_take_one_pass_and_no_temporary),
        cmocka_unit_test(a_call_is_fused_with_its_neighbours),
        cmocka_unit_test(every_entry_is_whole),
        cmocka_unit_test(dtypes_are_named_by_group),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
