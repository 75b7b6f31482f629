/* Where temporaries lie, and what holds for an output with several stores. */
#include "daemon/plan/bind.h"
#include "daemon/plan/feed.h"
#include "daemon/plan/fuse.h"
#include "tests/unit/lang_promises.h"
#include "tests/unit/lang_rig.h"

#include <stdio.h>
#include <string.h>

enum {
    ARRAY_BYTES = 64 * 64 * 4
};

static uint64_t bytes_of_chain(const char *step, int steps, const char *last)
{
    char program[4096] = "";
    size_t length = 0;
    for (int i = 0; i <= steps; i++)
        length += (size_t)snprintf(program + length, sizeof program - length, "%s\n",
                                   i < steps ? step : last);
    struct plan *plan = make_plan(program, "x=float32:64,64");
    uint64_t bytes = plan->temporary_bytes;
    plan_destroy(plan);
    return bytes;
}

static void a_mean_of_random_numbers_stores_nothing(void **state)
{
    (void)state;
    struct plan *plan =
        make_plan("g = random.default_rng(s); n = (1000, 100000)\n"
                  "mean(exp(g.normal(0, 2, n)) * g.integers(6, size=n) < g.random(n))",
                  "s=int");
    assert_int_equal(plan->phase_count, 1);
    assert_int_equal(plan->temporary_bytes, 0);
    plan_destroy(plan);
}

static void a_chain_takes_turns_between_two_temporaries(void **state)
{
    (void)state;
    assert_int_equal(bytes_of_chain("x = cumsum(x, axis=0)", 20, "out = x"), 2 * ARRAY_BYTES);
    assert_int_equal(bytes_of_chain("x = cumsum(x + 1, axis=0)", 20, "out = x"), 2 * ARRAY_BYTES);
}

static void a_value_keeps_its_bytes_until_its_last_use(void **state)
{
    (void)state;
    assert_int_equal(bytes_of_chain("x = cumsum(x, axis=0)", 1,
                                    "out = cumsum(cumsum(cumsum(x, axis=1), axis=0), axis=1) + x"),
                     3 * ARRAY_BYTES);
}

static void small_values_that_last_do_not_split_the_room_of_large_ones(void **state)
{
    (void)state;
    assert_int_equal(bytes_of_chain("x = cumsum(x, axis=0)", 1,
                                    "y = cumsum(x / max(x), axis=0)\n"
                                    "out = cumsum(y / max(y), axis=0) + max(x)"),
                     2 * ARRAY_BYTES + 2 * 256);
}

/* Makes the second output's stores go to the first, as far from its start as `offset` says. */
static void join_outputs(struct plan *plan, int64_t offset)
{
    for (struct phase *phase = plan->phases; phase < plan->phases + plan->phase_count; phase++) {
        for (struct operand *operand = phase->operands;
             operand < phase->operands + phase->operand_count; operand++) {
            if (operand->home == HOME_ARGUMENT && operand->argument == plan->input_count + 1) {
                operand->argument--;
                operand->offset += offset;
            }
        }
    }
}

static void an_output_has_the_hazards_of_all_its_stores(void **state)
{
    (void)state;
    /* The first store is in step with x, and the second with y. */
    struct plan *plan = make_plan("a = x; b = y", "x=int8:8 y=int8:8 >a >b");
    struct phase *phase = plan->phases;
    for (uint32_t i = 0; i < phase->operand_count; i++)
        phase->operands[i].offset = phase->operands[i].argument % 2 ? 8 : 0;
    join_outputs(plan, 0);

    uint64_t hazards[LIMIT_OUTPUTS] = {0};
    find_hazards(plan, hazards);
    assert_int_equal(hazards[0], 3);
    plan_destroy(plan);
}

static void an_output_that_is_stored_in_parts_is_not_fed(void **state)
{
    (void)state;
    struct plan *plan = make_plan("a = x; b = -x", "x=int8:4096 >a >b");
    struct tiling tiling = tiling_make(plan->phases, 1, 256);
    struct feed feed;
    feed_init(&feed, plan, &tiling, 3, 512);
    assert_int_equal(feed.fed, 3);

    join_outputs(plan, 4096);
    plan->arguments[1].layout.shape[0] = plan->arguments[1].high = 8192;
    feed_init(&feed, plan, &tiling, 3, 512);
    assert_int_equal(feed.fed, 1);
    plan_destroy(plan);
}

/* A reduction along rows and the map that uses it, with their stores `offset` apart. */
static uint32_t phases_after_fusing(int64_t offset)
{
    struct plan *plan =
        make_plan("a = sum(x, axis=1, keepdims=True); b = x / a", "x=float32:8,8 >a >b");
    struct failure failure;
    struct diagnostic report = {.failure = &failure};
    join_outputs(plan, offset);
    fuse_phases(plan, (uint32_t[]){2, 0}, (struct row_limits){.bytes = RIG_FUSED_ROW_BYTES}, false,
                &report);
    uint32_t count = plan->phase_count;
    plan_destroy(plan);
    return count;
}

static void stores_to_the_same_bytes_stay_in_their_own_phases(void **state)
{
    (void)state;
    assert_int_equal(phases_after_fusing(8 * sizeof(float)), 1);
    assert_int_equal(phases_after_fusing(7 * sizeof(float)), 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_mean_of_random_numbers_stores_nothing),
        cmocka_unit_test(a_chain_takes_turns_between_two_temporaries),
        cmocka_unit_test(a_value_keeps_its_bytes_until_its_last_use),
        cmocka_unit_test(small_values_that_last_do_not_split_the_room_of_large_ones),
        cmocka_unit_test(an_output_has_the_hazards_of_all_its_stores),
        cmocka_unit_test(an_output_that_is_stored_in_parts_is_not_fed),
        cmocka_unit_test(stores_to_the_same_bytes_stay_in_their_own_phases),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
