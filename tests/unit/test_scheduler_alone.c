/* Launches of several slices, for a stream that has the device to itself. */
#include "tests/unit/simulation.h"

#include <setjmp.h>
#include <stdarg.h>

#undef fail
#include <cmocka.h>

enum {
    SLICE_TILES = SIM_SLICE_BYTES / SIM_TILE_BYTES,
    SLICE_NS = SIM_SLICE_BYTES + 4 * SIM_LAUNCH_NS, /* with room for launching */
    LONE_FLIGHT_NS = 9 * SIM_SLICE_BYTES,
};

static struct sim_stream *start_long_call(struct simulation *sim, struct sim_call *call)
{
    sim_start_with_lone_flight(sim, 4, 0, LONE_FLIGHT_NS);
    struct sim_stream *stream = sim_open(sim, 0);
    sim_submit(sim, stream, call);
    return stream;
}

static uint64_t launches_in(struct simulation *sim, uint64_t ms)
{
    uint64_t before = sim->launch_count;
    for (uint64_t end_ns = sim->now_ns + ms * 1000000; sim->now_ns < end_ns;)
        sim_step(sim);
    return sim->launch_count - before;
}

static void a_lone_call_takes_few_launches_and_leaves_no_gap(void **state)
{
    (void)state;
    struct simulation sim;
    start_long_call(&sim, sim_call(0, 100 * SLICE_TILES, 0));
    sim_end(&sim);
    assert_in_range(sim.launch_count, 12, 30);
    assert_in_range(sim.most_ahead_ns, LONE_FLIGHT_NS - SLICE_NS, LONE_FLIGHT_NS + SLICE_NS);
    assert_int_equal(sim.lane_free_ns[0], 1 + sim.busy_ns);
}

static void a_kernel_of_known_pace_takes_one_launch(void **state)
{
    (void)state;
    struct simulation sim;
    struct sim_call *call = sim_call(0, 8 * SLICE_TILES, 0);
    call->kernels[0].slice_ns = SLICE_NS;
    start_long_call(&sim, call);
    sim_end(&sim);
    assert_int_equal(sim.launch_count, 1);
}

static void a_cost_that_is_too_low_makes_no_longer_launch(void **state)
{
    (void)state;
    struct simulation sim;
    struct sim_call *call = sim_call(0, 100 * SLICE_TILES, 0);
    call->kernels[0].cost.bytes /= 3;
    start_long_call(&sim, call);
    sim_end(&sim);
    assert_in_range(sim.most_ahead_ns, LONE_FLIGHT_NS, LONE_FLIGHT_NS + 3 * SLICE_NS);
}

static void launches_take_whole_waves(void **state)
{
    (void)state;
    enum {
        WAVE = 5 * SLICE_TILES
    };
    struct simulation sim;
    struct sim_call *call = sim_call(0, 20 * WAVE, 0);
    call->kernels[0].slice_ns = SLICE_NS;
    call->kernels[0].wave = WAVE;
    start_long_call(&sim, call);
    while (!sim.launch_count)
        sim_step(&sim);
    assert_int_equal(call->call.next_tile, WAVE);
    sim_end(&sim);
}

static void host_memory_goes_a_slice_at_a_time(void **state)
{
    (void)state;
    struct simulation sim;
    struct sim_call *call = sim_call(0, 10 * SLICE_TILES, 0);
    call->call.job.touches_host = true;
    start_long_call(&sim, call);
    sim_end(&sim);
    assert_int_equal(sim.launch_count, 40);
}

static void so_does_an_interpreted_phase(void **state)
{
    (void)state;
    struct simulation sim;
    struct sim_call *call = sim_call(0, 10 * SLICE_TILES, 0);
    call->kernels[0].tier = TIER_INTERPRETED;
    start_long_call(&sim, call);
    sim_end(&sim);
    assert_int_equal(sim.launch_count, 10);
}

static void a_newcomer_brings_slices_back_for_a_while(void **state)
{
    (void)state;
    struct simulation sim;
    struct sim_stream *steady = start_long_call(&sim, sim_call(0, 1000 * SLICE_TILES, 0));
    struct sim_stream *newcomer = sim_open(&sim, 1);
    assert_true(launches_in(&sim, 10) < 16);

    sim_submit(&sim, newcomer, sim_call(0, 1, 0));
    launches_in(&sim, 3);
    assert_in_range(newcomer->slowest_ns, 1, 10000);
    sim_submit(&sim, newcomer, sim_call(0, SLICE_TILES, 0));
    assert_true(launches_in(&sim, 10) >= 48);
    assert_in_range(newcomer->slowest_ns, SIM_SLICE_BYTES, 3 * SLICE_NS);

    launches_in(&sim, 100);
    assert_true(launches_in(&sim, 10) < 16);
    assert_int_equal(steady->finished, 0);
    sim_end(&sim);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_lone_call_takes_few_launches_and_leaves_no_gap),
        cmocka_unit_test(a_kernel_of_known_pace_takes_one_launch),
        cmocka_unit_test(a_cost_that_is_too_low_makes_no_longer_launch),
        cmocka_unit_test(launches_take_whole_waves),
        cmocka_unit_test(host_memory_goes_a_slice_at_a_time),
        cmocka_unit_test(so_does_an_interpreted_phase),
        cmocka_unit_test(a_newcomer_brings_slices_back_for_a_while),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
