/* Which calls go to the resident lanes, and that the scheduler's rules hold there. */
#include "tests/unit/simulation.h"

#include <setjmp.h>
#include <stdarg.h>

#undef fail
#include <cmocka.h>

enum {
    SLICE_TILES = SIM_SLICE_BYTES / SIM_TILE_BYTES,
    FIRST_TEAM = 1 << 4, /* among the bits of `lanes_used` */
    ALL_TEAMS = ((1 << SIM_RESIDENT_LANES) - 1) * FIRST_TEAM,
};

static struct sim_stream *start(struct simulation *sim)
{
    sim_start_with_residents(sim, 0);
    return sim_open(sim, 0);
}

static struct sim_call *call_of_phases(uint32_t count)
{
    struct sim_call *call = sim_call(0, 1, 0);
    while (call->plan.phase_count < count)
        sim_add_phase(call, call->plan.phase_count % SIM_CODES, 1);
    return call;
}

static bool resides(struct simulation *sim, struct sim_stream *stream, struct sim_call *call)
{
    uint64_t before = stream->resident, finished = stream->finished;
    sim_submit(sim, stream, call);
    while (stream->finished == finished)
        sim_step(sim);
    return stream->resident > before;
}

/* How many of so many waited calls were resident. */
static uint32_t wait_for_calls(struct simulation *sim, struct sim_stream *stream, uint32_t count,
                               uint64_t pause_ns)
{
    uint32_t resident = 0;
    for (; count; count--, sim->now_ns += pause_ns)
        resident += resides(sim, stream, sim_call(0, 1, 0));
    return resident;
}

static void only_dense_calls_reside(void **state)
{
    (void)state;
    struct simulation sim;
    struct sim_stream *stream = start(&sim);
    assert_int_equal(wait_for_calls(&sim, stream, 50, 1000000), 0);
    assert_int_equal(wait_for_calls(&sim, stream, 50, 20000), 43);
    assert_int_equal(stream->lanes_used & ALL_TEAMS, FIRST_TEAM);
    sim.now_ns += 1000000;
    assert_int_equal(wait_for_calls(&sim, stream, 50, 100000), 0);
    sim_end(&sim);
}

static void a_long_chain_resides_at_once_in_few_launches(void **state)
{
    (void)state;
    struct simulation sim;
    struct sim_stream *stream = start(&sim);
    assert_true(resides(&sim, stream, call_of_phases(100)));
    assert_int_equal(sim.launch_count, 4);

    struct sim_call *wordy = call_of_phases(10);
    for (int i = 0; i < 10; i++)
        wordy->kernels[i].resident_bytes = SIM_RESIDENT_BYTES / 2;
    assert_true(resides(&sim, stream, wordy));
    assert_int_equal(sim.launch_count, 4 + 5);
    sim_end(&sim);
}

static void a_stream_that_never_drains_moves_there(void **state)
{
    (void)state;
    struct simulation sim;
    struct sim_stream *stream = start(&sim);
    while (stream->submitted < 300) {
        while (stream->submitted - stream->finished < 60)
            sim_submit(&sim, stream, sim_call(0, 1, 0));
        sim_step(&sim);
    }
    sim_end(&sim);
    assert_int_equal(stream->resident, stream->submitted - 15);
    assert_in_range(sim.launch_count, 15, 60);
}

static void calls_that_can_be_joined_still_are(void **state)
{
    (void)state;
    struct simulation sim;
    struct sim_stream *stream = start(&sim);
    for (int batch = 0; batch < 20; batch++) {
        for (uint64_t i = 0; i < 16; i++)
            sim_submit(&sim, stream, sim_call(0, 1, i));
        sim_run(&sim);
    }
    sim_end(&sim);
    assert_int_equal(stream->resident, 0);
    assert_int_equal(sim.launch_count, 20);
}

static void heavy_launches_keep_residents_away(void **state)
{
    (void)state;
    for (int is_routine = 0; is_routine < 2; is_routine++) {
        struct simulation sim;
        struct sim_stream *small = start(&sim), *other = sim_open(&sim, 1);
        assert_int_not_equal(wait_for_calls(&sim, small, 20, 0), 0);
        assert_int_equal(sim.heavy_count, 0);
        for (int i = 0; i < 5; i++) {
            struct sim_call *heavy = sim_call(1, is_routine ? 1 : SLICE_TILES / 2, 0);
            heavy->kernels[0].is_routine = is_routine;
            heavy->executable.residence = RESIDENCE_NEVER;
            sim_submit(&sim, other, heavy);
            sim_step(&sim);
            assert_int_equal(wait_for_calls(&sim, small, 40, 0), 0);
        }
        assert_int_equal(sim.heavy_count, 5);
        assert_int_not_equal(wait_for_calls(&sim, small, 100, 0), 0);
        sim_end(&sim);
    }
}

static void a_bar_stops_all_but_forced_calls(void **state)
{
    (void)state;
    struct simulation sim;
    struct sim_stream *stream = start(&sim);
    sim.bars_residents = true;
    assert_int_equal(wait_for_calls(&sim, stream, 20, 0), 0);
    for (uint64_t tiles = 1; tiles <= SLICE_TILES; tiles += SLICE_TILES - 1) {
        struct sim_call *forced = sim_call(0, tiles, 0);
        forced->executable.residence = RESIDENCE_FORCED;
        assert_int_equal(resides(&sim, stream, forced), tiles == 1);
    }
    sim_end(&sim);
}

static void a_program_that_is_slow_there_is_launched_for_a_while(void **state)
{
    (void)state;
    struct simulation sim;
    struct sim_stream *stream = start(&sim);
    struct kernel_traits kernel = {.max_parts = 1,
                                   .cost.bytes = SIM_TILE_BYTES,
                                   .tier = TIER_COMPILED,
                                   .resident_bytes = SIM_TASK_BYTES};
    for (int i = 0; i < 5000; i++) {
        struct sim_call *call = sim_call(0, 20, 0);
        call->executable.kernels = &kernel;
        resides(&sim, stream, call);
    }
    sim_end(&sim);
    assert_int_equal(stream->resident, 2 * 4);
}

static void a_crowd_has_every_team_and_starves_nobody(void **state)
{
    (void)state;
    struct simulation sim;
    struct sim_stream *loner = start(&sim);
    while (sim.stream_count < SIM_MAX_STREAMS)
        sim_open(&sim, 1);
    uint32_t lanes_used = 0;
    for (int step = 0; step < 5000; step++, sim_step(&sim)) {
        for (struct sim_stream *each = sim.streams; each < sim.streams + SIM_MAX_STREAMS; each++) {
            if (each->finished == each->submitted)
                sim_submit(&sim, each, sim_call(0, 1, 0));
            lanes_used |= each->lanes_used;
        }
    }
    sim_end(&sim);
    assert_int_equal(lanes_used & ALL_TEAMS, ALL_TEAMS);
    assert_true(loner->resident > sim.streams[1].resident * 3 / 2);
    assert_true(sim.streams[1].resident > 100);
}

static struct sim_call *random_call(struct simulation *sim)
{
    bool is_odd = !sim_random(sim, 60);
    struct sim_call *call = call_of_phases(1 + (uint32_t)sim_random(sim, is_odd ? 40 : 3));
    if (!sim_random(sim, 200))
        sim_add_phase(call, 0, 1 + sim_random(sim, SLICE_TILES));
    if (is_odd)
        call->executable.residence = (enum residence)sim_random(sim, 3);
    for (int i = 0; i < 2; i++) {
        call->extents[i].memory = 1 + sim_random(sim, 2 * SIM_MEMORIES);
        call->extents[i].high = 1 + sim_random(sim, 2);
    }
    call->call.alone = sim_random(sim, 100) ? 0 : ALONE_ON_TRIAL;
    call->call.deadline_ns = sim_random(sim, 50) ? 0 : sim->now_ns + sim_random(sim, 20000);
    return call;
}

/* The simulated device checks order and atomicity in every launch. */
static void random_calls_keep_the_rules_across_tiers(void **state)
{
    (void)state;
    uint64_t resident = 0, finished = 0;
    for (uint64_t seed = 0; seed < 40; seed++) {
        struct simulation sim;
        bool is_rough = seed % 2;
        sim_start_with_residents(&sim, seed);
        sim.max_workspaces = is_rough ? 8 : UINT32_MAX;
        for (uint32_t uid = 0; uid <= seed % 5; uid++)
            sim_open(&sim, uid / 2);
        sim_name(&sim, 1);
        for (int i = 0; i < 400; i++) {
            struct sim_stream *stream = &sim.streams[sim_random(&sim, sim.stream_count)];
            sim_submit(&sim, stream, random_call(&sim));
            sim.bars_residents = !sim_random(&sim, 20);
            sim.launch_status = !is_rough || sim_random(&sim, 30) ? STATUS_OK : STATUS_SYSTEM;
            sim.poll_status = !is_rough || sim_random(&sim, 30) ? STATUS_OK : STATUS_SYSTEM;
            for (uint64_t steps = sim_random(&sim, 14); steps; steps--)
                sim_step(&sim);
            if (is_rough && !sim_random(&sim, 40))
                scheduler_cancel_queue(sim.scheduler, &stream->queue);
        }
        sim_end(&sim);
        resident += sim.streams[0].resident;
        finished += sim.streams[0].finished;
    }
    assert_in_range(resident, finished / 4, finished * 9 / 10);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_dense_calls_reside),
        cmocka_unit_test(a_long_chain_resides_at_once_in_few_launches),
        cmocka_unit_test(a_stream_that_never_drains_moves_there),
        cmocka_unit_test(calls_that_can_be_joined_still_are),
        cmocka_unit_test(heavy_launches_keep_residents_away),
        cmocka_unit_test(a_bar_stops_all_but_forced_calls),
        cmocka_unit_test(a_program_that_is_slow_there_is_launched_for_a_while),
        cmocka_unit_test(a_crowd_has_every_team_and_starves_nobody),
        cmocka_unit_test(random_calls_keep_the_rules_across_tiers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
