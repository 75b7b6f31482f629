/* Pieces, held against a walk through every position of their tiles. */
#include "tests/unit/lang_promises.h"
#include "tests/unit/lang_rig.h"

static void pieces_cover_every_tile_and_hold_all_that_it_touches(void **state)
{
    static const char *const programs[] = {
        "a*v",
        "a[1:] - a[:-1]",
        "a[:, 3:40:2]",
        "a[::-1]",
        "a.T",
        "a + a[0]",
        "p = a - mean(a); q = -v",
        "sum(a, axis=0)",
        "a / max(a, axis=1, keepdims=True)",
        "argmin(a[::-1, ::-3])",
        "sum(a.reshape(6, 10, 50), axis=(0, 2))",
        "sum(a.reshape(6, 10, 50), axis=1)",
        "sum(a, axis=1) + c",
        "c[:, None]*v",
        "(a + v).ravel()[7:]",
        "p = (a*v)[a > mean(a)]; n = len(p)",
        "p = a[c > 0, ::2]; n = len(p)",
    };
    uint32_t cut = 0;
    (void)state;
    for (size_t i = 0; i < COUNT_OF(programs); i++) {
        struct plan *plan = make_plan(programs[i], "a=float32:60,50 v=int16:50 c=float64:60");
        for (uint32_t round = 0; round < 25; round++) {
            struct tiling tilings[4];
            for (uint32_t p = 0; p < plan->phase_count; p++) {
                tilings[p] = tiling_make(&plan->phases[p], 1 + draw(20), 1 + draw(80));
                tilings[p].rows_first = draw(2);
                tilings[p].slack = draw(2) * 15;
            }
            struct feed feed;
            feed_init(&feed, plan, tilings, draw(4) ? UINT64_MAX : draw(32), 1U << draw(14));
            check_feed(&feed, plan, tilings);
            cut += feed.piece_count > plan->phase_count;
        }
        plan_destroy(plan);
    }
    assert_true(cut > 200);
}

static void large_arrays_are_fed_where_that_bounds_memory(void **state)
{
    static const struct {
        const char *program;
        uint64_t fed; /* a is 1, v is 2 and the result 4 */
    } cases[] = {
        {"a*v", 5},
        {"a[1:] - a[:-1]", 5},
        {"a[:, ::2]", 5},
        {"a[::-1]", 5},
        {"a.T", 4},
        {"a + a[::-1]", 4},
        {"std(a)", 1},
        {"a[a > 0]", 1},
        {"sum(a, axis=0)", 1},
        {"sum(a*v, axis=1)", 1},
        {"a - max(a)", 5},
    };
    const uint64_t window_bytes = 1 << 22;
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct plan *plan = make_plan(cases[i].program, "a=float32:8000000,1000 v=float32:1000");
        struct tiling tilings[2];
        for (uint32_t p = 0; p < plan->phase_count; p++) {
            bool columns = plan->phases[p].skeleton == SKELETON_COLUMNS;
            tilings[p] = tiling_make(&plan->phases[p], columns ? 128 : 1, columns ? 64 : 16384);
            tilings[p].rows_first = columns;
        }
        struct feed feed;
        feed_init(&feed, plan, tilings, UINT64_MAX, window_bytes);
        assert_int_equal(feed.fed, cases[i].fed);
        for (uint32_t k = 0; k < 3; k += 2)
            assert_true(feed.window_elements[k] <= window_bytes / 4 + FEED_ALIGNMENT);
        assert_true(feed.piece_count < 3 * (uint64_t)plan->arguments[0].high / window_bytes);
        plan_destroy(plan);
    }
}

static void a_reordered_input_is_fed_to_a_copy_in_c_order(void **state)
{
    (void)state;
    struct plan *plan = make_plan("a - mean(a, 0)", "a=int16:30,1,7,5:2,0,300,60 reordered");
    const struct phase *copy = plan->phases;
    for (int64_t at = 0; at < 30 * 7 * 5; at++) {
        assert_int_equal(operand_element(copy, &copy->operands[0], 0, (uint64_t)at), at);
        assert_int_equal(operand_element(copy, &copy->operands[1], 0, (uint64_t)at) -
                             operand_element(copy, &copy->operands[1], 0, 0),
                         at % 30 * 35 + at / 150 * 5 + at / 30 % 5);
    }
    struct tiling tilings[4];
    for (uint32_t p = 0; p < plan->phase_count; p++)
        tilings[p] = tiling_make(&plan->phases[p], 1, 64);
    struct feed feed;
    feed_init(&feed, plan, tilings, 1, 256);
    check_feed(&feed, plan, tilings);
    assert_int_equal(feed.fed, 1);
    plan_destroy(plan);

    expect_refusal("a + 1", "a=int16:30,7:2,64 reordered", STATUS_INVALID, "cannot be reordered");
    expect_refusal("a + 1", "a=int16:1,1 reordered", STATUS_INVALID, "cannot be reordered");
    expect_refusal("a + 1", "a=int16:0,7:2,0 reordered", STATUS_INVALID, "cannot be reordered");
    expect_refusal("a + 1", "a=float reordered", STATUS_INVALID, "cannot be reordered");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pieces_cover_every_tile_and_hold_all_that_it_touches),
        cmocka_unit_test(large_arrays_are_fed_where_that_bounds_memory),
        cmocka_unit_test(a_reordered_input_is_fed_to_a_copy_in_c_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
