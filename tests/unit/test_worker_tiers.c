/* When a worker replaces an interpreter by compiled kernels, and what it compiles ahead. */
#include "daemon/plan/planner.h"
#include "daemon/worker/ahead.h"
#include "proto/tier.h"
#include "tests/unit/worker_steps.h"

enum {
    LARGE_NS = 200000,
    SMALL_NS = 8000,
    SMALL_CALLS_WORTH_A_COMPILE = 16667, /* 100 ms, at half of SMALL_NS and 2 us for each */
    PLANS = 12,                          /* more than the threads that compile in the background */
};

static struct client interpreted_client(struct worker_rig *rig, uint64_t kernel_ns)
{
    rig->puppet->interprets = true;
    rig->puppet->extra_kernel_ns = kernel_ns - 5;
    return ready_client(rig, "x*x");
}

static uint32_t tiers_of_call(struct client *client, enum call_kind kind, uint32_t plan)
{
    client_write(client, kind, plan, X, OUT);
    const struct ring_result *result = client_finish(client);
    assert_int_equal(result->status, STATUS_OK);
    return result->tiers;
}

static void make_calls(struct client *client, uint32_t count)
{
    for (uint32_t i = 1; i <= count; i++) {
        client_write(client, CALL_RUN, 0, X, OUT);
        if (i % RING_SLOTS == 0 || i == count)
            assert_int_equal(client_finish(client)->tiers, TIER_INTERPRETED);
    }
}

static enum status ask_to_compile_all(struct client *client)
{
    Wire__Empty empty = WIRE__EMPTY__INIT;
    Wire__StreamRequest request = WIRE__STREAM_REQUEST__INIT;
    request.kind_case = WIRE__STREAM_REQUEST__KIND_COMPILE_ALL;
    request.compile_all = &empty;
    client_ask(client, &request);
    return client_reply(client);
}

static void compile_all(struct client *client)
{
    for (int i = 0; i < 30000 && ask_to_compile_all(client) == STATUS_TIMEOUT; i++)
        usleep(1000);
    assert_int_equal(ask_to_compile_all(client), STATUS_OK);
}

/* Slot i has a program of its own. */
static void prepare_many(struct client *client)
{
    char program[4 * PLANS + 8] = "x*x";
    for (uint32_t i = 0; i < PLANS; i++) {
        client_ask_to_prepare(client, (struct preparation){i, program, .length = LENGTH});
        assert_int_equal(client_reply(client), STATUS_OK);
        stpcpy(strchr(program, '\0'), "*x");
    }
}

static void a_large_phase_is_compiled_at_once_and_nobody_waits(void **state)
{
    struct worker_rig *rig = *state;
    rig->puppet->hold_compiles = true;
    struct client client = interpreted_client(rig, LARGE_NS);
    assert_int_equal(tiers_of_call(&client, CALL_RUN, 0), TIER_INTERPRETED);
    rig_await_count(&rig->puppet->compiles_begun, 1);
    make_calls(&client, 10);

    rig->puppet->hold_compiles = false;
    rig_await_count(&rig->puppet->loads_ended, 2);
    assert_int_equal(tiers_of_call(&client, CALL_RUN, 0), TIER_COMPILED);
    assert_int_equal(rig->puppet->compiles_begun, 1);
    client_close(&client);
}

static void a_small_phase_is_compiled_once_all_its_sizes_have_lost_enough(void **state)
{
    struct worker_rig *rig = *state;
    struct client client = interpreted_client(rig, SMALL_NS);
    rig->puppet->hold_compiles = true;
    for (int64_t length = LENGTH - 4; length < LENGTH; length++) {
        assert_int_equal(prepare(&client, "x*x", length), STATUS_OK);
        make_calls(&client, SMALL_CALLS_WORTH_A_COMPILE / 4 - 20);
    }
    assert_true(rig_stays_silent(client.socket));
    assert_int_equal(rig->puppet->compiles_begun, 0);
    make_calls(&client, 100);
    rig_await_count(&rig->puppet->compiles_begun, 1);
    client_close(&client);
}

static void a_cached_kernel_is_loaded_after_one_small_call(void **state)
{
    struct worker_rig *rig = *state;
    rig->puppet->has_cached_kernels = true;
    struct client client = interpreted_client(rig, SMALL_NS);
    assert_int_equal(tiers_of_call(&client, CALL_RUN, 0), TIER_INTERPRETED);
    rig_await_count(&rig->puppet->loads_ended, 1);
    assert_int_equal(tiers_of_call(&client, CALL_RUN, 0), TIER_COMPILED);
    assert_int_equal(rig->puppet->compiles_begun, 0);
    client_close(&client);
}

static void a_large_phase_does_not_hurry_past_an_awaited_compile(void **state)
{
    struct worker_rig *rig = *state;
    struct client client = interpreted_client(rig, LARGE_NS);
    struct client waiting = client_open(rig, 0);
    rig->puppet->hold_compiles = true;
    client_ask_to_prepare(&waiting, (struct preparation){0, "x+x*x", 8, .variant = "other"});
    rig_await_count(&rig->puppet->compiles_begun, 1);
    make_calls(&client, 10);
    assert_true(rig_stays_silent(client.socket));
    assert_int_equal(rig->puppet->compiles_begun, 1);

    rig->puppet->hold_compiles = false;
    assert_int_equal(client_reply(&waiting), STATUS_OK);
    make_calls(&client, 1);
    rig_await_count(&rig->puppet->compiles_begun, 2);
    client_close(&waiting);
    client_close(&client);
}

static void waiting_compiles_go_with_their_stream_and_hold_up_no_other(void **state)
{
    struct worker_rig *rig = *state;
    struct client client = interpreted_client(rig, SMALL_NS);
    struct client other = client_open(rig, 0);
    prepare_many(&client);
    rig->puppet->hold_compiles = true;
    assert_int_equal(ask_to_compile_all(&client), STATUS_TIMEOUT);
    rig_await_count(&rig->puppet->loads_ended, PLANS);
    while (!rig->puppet->compiles_begun || !rig_stays_silent(client.socket))
        usleep(100);
    uint32_t begun = rig->puppet->compiles_begun;
    assert_in_range(begun, 1, MOST_PROMOTE_THREADS);

    client_ask_to_prepare(&other, (struct preparation){0, "x+x*x", 8, .variant = "other"});
    rig_await_count(&rig->puppet->compiles_begun, begun + 1);
    client_close(&client);
    assert_true(rig_stays_silent(other.socket));
    rig->puppet->hold_compiles = false;
    assert_int_equal(client_reply(&other), STATUS_OK);
    rig_await_count(&rig->puppet->loads_ended, PLANS + begun);
    assert_true(rig_stays_silent(other.socket));
    assert_int_equal(rig->puppet->compiles_begun, begun + 1);

    prepare_many(&other);
    compile_all(&other);
    assert_int_equal(rig->puppet->compiles_begun, PLANS + 1);
    for (uint32_t i = 0; i < PLANS; i++)
        assert_int_equal(tiers_of_call(&other, CALL_RUN, i), TIER_COMPILED);
    client_close(&other);
}

static void a_kernel_that_fails_to_compile_stays_interpreted(void **state)
{
    struct worker_rig *rig = *state;
    rig->puppet->fails_to_load = true;
    struct client client = interpreted_client(rig, LARGE_NS);
    compile_all(&client);
    make_calls(&client, 2000);
    assert_int_equal(rig->puppet->compiles_begun, 1);

    rig->puppet->fails_to_load = false;
    rig->puppet->extra_kernel_ns = UINT64_C(20000000000);
    make_calls(&client, 1);
    rig_await_count(&rig->puppet->loads_ended, 3);
    assert_int_equal(tiers_of_call(&client, CALL_RUN, 0), TIER_COMPILED);
    client_close(&client);
}

static void a_measurement_waits_for_its_kernels(void **state)
{
    struct worker_rig *rig = *state;
    struct client client = interpreted_client(rig, SMALL_NS);
    assert_int_equal(tiers_of_call(&client, CALL_MEASURE, 0), TIER_COMPILED);
    assert_true(client.ring->results[0].compile_ns > 0);
    assert_int_equal(tiers_of_call(&client, CALL_RUN, 0), TIER_COMPILED);
    assert_int_equal(rig->puppet->compiles_begun, 1);
    client_close(&client);
}

static void a_mixed_call_names_both_tiers(void **state)
{
    struct worker_rig *rig = *state;
    struct client client = interpreted_client(rig, SMALL_NS);
    assert_int_equal(prepare(&client, "x - sum(x)", LENGTH), STATUS_OK);
    compile_all(&client);
    assert_int_equal(prepare(&client, "x * x * x * x * x - sum(x)", LENGTH), STATUS_OK);
    assert_int_equal(tiers_of_call(&client, CALL_RUN, 0), TIER_COMPILED | TIER_INTERPRETED);
    client_close(&client);
}

static void compiling_is_not_finished_before_the_interpreter_is(void **state)
{
    struct worker_rig *rig = *state;
    struct client client = client_open(rig, 0);
    rig->puppet->is_starting = true;
    assert_int_equal(ask_to_compile_all(&client), STATUS_TIMEOUT);
    rig->puppet->is_starting = false;
    assert_int_equal(ask_to_compile_all(&client), STATUS_OK);
    client_close(&client);
}

static void each_usual_program_has_a_routine(void **state)
{
    (void)state;
    assert_true(ahead_has_step(0));
    for (uint32_t step = 0; ahead_has_step(step); step++) {
        struct failure failure;
        struct plan *plan;
        bool has_routine = false;
        if (ahead_plan(step, 0, &plan, &failure))
            fail_msg("step %u: %s", step, failure.message);
        for (uint32_t i = 0; i < plan->phase_count; i++)
            has_routine |= plan->phases[i].routine != NULL;
        plan_destroy(plan);
        if (!has_routine)
            fail_msg("step %u has no routine", step);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        WORKER_TEST(a_large_phase_is_compiled_at_once_and_nobody_waits),
        WORKER_TEST(a_small_phase_is_compiled_once_all_its_sizes_have_lost_enough),
        WORKER_TEST(a_cached_kernel_is_loaded_after_one_small_call),
        WORKER_TEST(a_large_phase_does_not_hurry_past_an_awaited_compile),
        WORKER_TEST(waiting_compiles_go_with_their_stream_and_hold_up_no_other),
        WORKER_TEST(a_kernel_that_fails_to_compile_stays_interpreted),
        WORKER_TEST(a_measurement_waits_for_its_kernels),
        WORKER_TEST(a_mixed_call_names_both_tiers),
        WORKER_TEST(compiling_is_not_finished_before_the_interpreter_is),
        cmocka_unit_test(each_usual_program_has_a_routine),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
