#include "daemon/worker/estimates.h"
#include "tests/unit/simulation.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#undef fail
#include <cmocka.h>

enum {
    SLICE_TILES = SIM_SLICE_BYTES / SIM_TILE_BYTES,
    LONG_LANES = 0x3, /* of four */
};

static uint64_t in_flight(const struct sim_stream *stream)
{
    return stream->submitted - stream->finished;
}

static uint64_t random_tiles(struct simulation *sim)
{
    return 1 + sim_random(sim, sim_random(sim, 8) ? 4 : 3 * SLICE_TILES);
}

static struct sim_call *random_call(struct simulation *sim)
{
    struct sim_call *call = sim_call((uint32_t)sim_random(sim, SIM_CODES), random_tiles(sim), 0);
    while (call->plan.phase_count < 3 && !sim_random(sim, 4))
        sim_add_phase(call, (uint32_t)sim_random(sim, SIM_CODES), random_tiles(sim));
    for (int i = 0; i < 2; i++) {
        call->extents[i].memory = 1 + sim_random(sim, 2);
        call->extents[i].low = sim_random(sim, 12);
        call->extents[i].high = call->extents[i].low + 1 + sim_random(sim, 3);
    }
    call->call.job.touches_host = !sim_random(sim, 4);
    if (!sim_random(sim, 30))
        call->plan.phase_count = 0;
    return call;
}

/* The simulated device checks order, coverage and slice sizes in every launch. */
static void random_calls_keep_their_order(void **state)
{
    (void)state;
    uint32_t most_parts = 0;
    for (uint64_t seed = 0; seed < 80; seed++) {
        struct simulation sim;
        uint32_t lanes = 1 + (uint32_t)(seed % BACKEND_MAX_LANES);
        sim_start(&sim, lanes, seed);
        for (uint64_t i = 1 + sim_random(&sim, 8); i > 0; i--)
            sim_open(&sim, (uint32_t)sim_random(&sim, 3));
        for (int i = 0; i < 300; i++) {
            sim_submit(&sim, &sim.streams[sim_random(&sim, sim.stream_count)], random_call(&sim));
            for (uint64_t steps = sim_random(&sim, 4) ? 0 : sim_random(&sim, 300); steps; steps--)
                sim_step(&sim);
        }
        sim_end(&sim);
        assert_true(sim.most_running <= 3 * lanes);
        for (uint32_t i = 0; i < sim.stream_count; i++)
            assert_int_equal(sim.streams[i].failed, 0);
        most_parts = sim.most_parts > most_parts ? sim.most_parts : most_parts;
    }
    assert_true(most_parts > 4);
}

static void random_failures_lose_no_call_or_workspace(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 40; seed++) {
        struct simulation sim;
        sim_start(&sim, 1 + (uint32_t)(seed % 4), seed);
        sim.max_workspaces = 2 + (uint32_t)sim_random(&sim, 6);
        for (uint32_t uid = 0; uid < 4; uid++)
            sim_open(&sim, uid / 2);
        for (int i = 0; i < 300; i++) {
            struct sim_stream *stream = &sim.streams[sim_random(&sim, 4)];
            sim_submit(&sim, stream, random_call(&sim));
            sim.launch_status = sim_random(&sim, 20) ? STATUS_OK : STATUS_SYSTEM;
            sim.poll_status = sim_random(&sim, 20) ? STATUS_OK : STATUS_SYSTEM;
            for (uint64_t steps = sim_random(&sim, 40); steps; steps--)
                sim_step(&sim);
            if (!sim_random(&sim, 25))
                scheduler_cancel_queue(sim.scheduler, &stream->queue);
        }
        sim_end(&sim);
        assert_in_range(sim.streams[0].failed, 1, sim.streams[0].finished - 1);
    }
}

static void a_long_call_is_sliced_and_keeps_the_device_busy(void **state)
{
    (void)state;
    struct simulation sim;
    sim_start(&sim, 4, 0);
    struct sim_stream *stream = sim_open(&sim, 0);
    struct sim_call *call = sim_call(0, 10 * SLICE_TILES - 50, 0);
    sim_add_phase(call, 1, 1);
    sim_submit(&sim, stream, call);
    sim_submit(&sim, stream, sim_call(0, 2 * SLICE_TILES - 50, 0));
    sim_end(&sim);
    assert_int_equal(sim.launch_count, 10 + 1 + 2);
    assert_int_equal(sim.most_running, 2);
    assert_int_equal(sim.lane_free_ns[0], 1 + sim.busy_ns);
}

static uint64_t launches_for(uint32_t streams, uint32_t calls, uint32_t code, uint64_t spacing)
{
    struct simulation sim;
    sim_start(&sim, 4, 0);
    for (uint32_t i = 0; i < streams; i++) {
        struct sim_stream *stream = sim_open(&sim, i % 3);
        for (uint32_t j = 0; j < calls; j++)
            sim_submit(&sim, stream, sim_call(code, 1, j * spacing));
    }
    sim_step(&sim);
    assert_int_equal(sim.launch_count, 1);
    sim_end(&sim);
    return sim.launch_count;
}

/* Argument 1 is in host memory. */
static uint32_t lanes_of_long_call(struct operand operand, uint64_t width)
{
    struct simulation sim;
    sim_start(&sim, 4, 0);
    struct sim_stream *stream = sim_open(&sim, 0);
    struct phase phase = {.width = width, .operand_count = 1, .operands = &operand};
    struct sim_call *call = sim_call(0, SLICE_TILES, 0);
    call->kernels[0].cost.heavy_arguments = estimate_cost(&phase, 1).heavy_arguments;
    call->call.job.touches_host = true;
    call->call.job.whole_on_host = 2;
    sim_submit(&sim, stream, call);
    sim_end(&sim);
    return stream->lanes_used;
}

static void a_total_in_host_memory_does_not_slow_its_phase(void **state)
{
    (void)state;
    const uint32_t device_lane = 1 << 0, host_lane = 1 << 1;
    struct operand total = {HOME_ARGUMENT, 1, .level = LEVEL_ROW, .stored = true};
    struct operand on_host = {HOME_ARGUMENT, 1, .level = LEVEL_ELEMENT};
    struct operand on_device = {HOME_ARGUMENT, 0, .level = LEVEL_ELEMENT};
    assert_int_equal(lanes_of_long_call(total, 1 << 20), device_lane);
    assert_int_equal(lanes_of_long_call(total, 2), host_lane);
    assert_int_equal(lanes_of_long_call(on_host, 1 << 20), host_lane);
    assert_int_equal(lanes_of_long_call(on_device, 1 << 20), device_lane);
}

static void waiting_calls_share_launches(void **state)
{
    (void)state;
    assert_int_equal(launches_for(12, 1, 0, 0), 1);
    assert_int_equal(launches_for(1, 16, 0, 1), 1);
    assert_int_equal(launches_for(4, 16, 0, 1), 2);
    /* Each call depends on the one before it in its stream. */
    assert_int_equal(launches_for(1, 16, 0, 0), 16);
    assert_int_equal(launches_for(12, 16, 0, 0), 16);
    /* This kernel takes two parts. */
    assert_int_equal(launches_for(12, 1, 2, 0), 6);
}

static void keep_in_flight(struct simulation *sim, struct sim_stream *stream, uint64_t calls,
                           uint64_t tiles)
{
    while (in_flight(stream) < calls)
        sim_submit(sim, stream, sim_call(0, tiles, stream->submitted));
}

static uint64_t slowest_small_call_beside_a_flood(uint32_t lanes, uint32_t *lanes_used)
{
    struct simulation sim;
    sim_start(&sim, lanes, 0);
    struct sim_stream *small = sim_open(&sim, 1);
    for (int i = 0; i < 8; i++)
        sim_open(&sim, 2);
    for (int step = 0; step < 30000; step++) {
        for (int i = 1; i <= 8; i++)
            keep_in_flight(&sim, &sim.streams[i], 2, 5 * SLICE_TILES);
        if (step % 100 == 0)
            keep_in_flight(&sim, small, 1, 1);
        sim_step(&sim);
    }
    sim_end(&sim);
    *lanes_used = small->lanes_used;
    return small->slowest_ns;
}

static void small_calls_pass_long_ones(void **state)
{
    (void)state;
    uint32_t lanes_used = 0;
    assert_true(slowest_small_call_beside_a_flood(4, &lanes_used) < 10000);
    assert_int_equal(lanes_used & LONG_LANES, 0);
    assert_true(slowest_small_call_beside_a_flood(1, &lanes_used) < 2 * SIM_SLICE_BYTES + 20000);
}

/* A user with one blocking stream, who takes 20 µs to submit again, against one with eight. */
static uint64_t percent_for_the_lone_stream(uint32_t lanes, uint64_t tiles, uint64_t flood_tiles)
{
    struct simulation sim;
    sim_start(&sim, lanes, 0);
    struct sim_stream *lone = sim_open(&sim, 1);
    for (int i = 0; i < 8; i++)
        sim_open(&sim, 2);
    for (int step = 0, idle = 0; step < 100000; step++) {
        for (int i = 1; i <= 8; i++)
            keep_in_flight(&sim, &sim.streams[i], 4, flood_tiles);
        idle = in_flight(lone) ? 0 : idle + 1;
        if (idle == 20)
            keep_in_flight(&sim, lone, 1, tiles);
        sim_step(&sim);
    }

    uint64_t total = lone->tiles_done;
    for (int i = 1; i <= 8; i++) {
        assert_in_range(sim.streams[i].tiles_done * 100 / sim.streams[1].tiles_done, 90, 110);
        total += sim.streams[i].tiles_done;
    }
    uint64_t percent = lone->tiles_done * 100 / total;
    sim_end(&sim);
    return percent;
}

static void users_get_equal_time(void **state)
{
    (void)state;
    for (uint32_t lanes = 1; lanes <= 4; lanes += 3) {
        assert_in_range(percent_for_the_lone_stream(lanes, 700, 700), 47, 53);
        assert_in_range(percent_for_the_lone_stream(lanes, 130, 130), 47, 53);
        assert_in_range(percent_for_the_lone_stream(lanes, 900, 70), 47, 53);
    }
}

static void an_absent_user_saves_up_little(void **state)
{
    (void)state;
    struct simulation sim;
    sim_start(&sim, 4, 0);
    struct sim_stream *steady = sim_open(&sim, 1);
    struct sim_stream *late = sim_open(&sim, 2);
    for (int step = 0; step < 100000; step++) {
        keep_in_flight(&sim, steady, 2, SLICE_TILES);
        if (step >= 50000)
            keep_in_flight(&sim, late, 2, SLICE_TILES);
        sim_step(&sim);
    }
    assert_true(steady->slowest_ns < 7000000);
    sim_end(&sim);
}

/* A deadlock would leave sim_end() with calls that never finish. */
static void random_calls_are_atomic_on_named_memory(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 60; seed++) {
        struct simulation sim;
        struct sim_call *held = NULL;
        bool is_rough = seed % 2;
        sim_start(&sim, 1 + (uint32_t)(seed / 2 % 4), seed);
        sim.max_workspaces = is_rough ? 2 + (uint32_t)sim_random(&sim, 6) : UINT32_MAX;
        for (uint32_t i = 0; i < 6; i++)
            sim_open(&sim, i / 2);
        for (uint64_t i = 0; i < 200; i++) {
            if (i % 40 == 10 && i / 40 < SIM_MEMORIES)
                sim_name(&sim, 1 + i / 40);
            struct sim_stream *stream = &sim.streams[sim_random(&sim, 6)];
            struct sim_call *call = random_call(&sim);
            call->extents[0].memory = 1 + sim_random(&sim, SIM_MEMORIES);
            call->extents[1].memory = 1 + sim_random(&sim, SIM_MEMORIES + 3);
            call->held = !is_rough && i % 20 == 5;
            held = call->held ? call : held;
            sim_submit(&sim, stream, call);
            if (held && i % 20 == 15)
                scheduler_release(sim.scheduler, &held->call);
            if (is_rough && !sim_random(&sim, 10))
                scheduler_cancel_call(sim.scheduler, &call->call);
            if (is_rough && !sim_random(&sim, 25))
                scheduler_cancel_queue(sim.scheduler, &stream->queue);
            sim.launch_status = !is_rough || sim_random(&sim, 20) ? STATUS_OK : STATUS_SYSTEM;
            sim.poll_status = !is_rough || sim_random(&sim, 20) ? STATUS_OK : STATUS_SYSTEM;
            for (uint64_t steps = sim_random(&sim, 60); steps; steps--)
                sim_step(&sim);
        }
        sim_end(&sim);
        for (uint32_t i = 0; !is_rough && i < sim.stream_count; i++)
            assert_int_equal(sim.streams[i].failed, 0);
    }
}

/* Of memory 1. A reader's result goes to memory that has no name. */
static struct sim_call *reader_or_writer(bool writes, uint64_t tiles, uint64_t offset)
{
    struct sim_call *call = sim_call(0, tiles, offset);
    call->extents[1].memory = writes ? 1 : 2;
    return call;
}

static uint64_t launches_on_named_memory(uint32_t streams, uint32_t calls, bool writes)
{
    struct simulation sim;
    sim_start(&sim, 4, 0);
    sim_name(&sim, 1);
    for (uint32_t i = 0; i < streams; i++) {
        struct sim_stream *stream = sim_open(&sim, 0);
        for (uint32_t j = 0; j < calls; j++)
            sim_submit(&sim, stream, reader_or_writer(writes, 1, j));
    }
    sim_end(&sim);
    return sim.launch_count;
}

static void readers_share_launches_and_so_do_one_streams_writers(void **state)
{
    (void)state;
    assert_int_equal(launches_on_named_memory(4, 4, false), 1);
    assert_int_equal(launches_on_named_memory(1, 16, true), 1);
    assert_int_equal(launches_on_named_memory(4, 1, true), 4);
}

static void neither_readers_nor_writers_starve(void **state)
{
    (void)state;
    for (int crowd_writes = 0; crowd_writes < 2; crowd_writes++) {
        struct simulation sim;
        sim_start(&sim, 4, 0);
        sim_name(&sim, 1);
        for (int i = 0; i < 5; i++)
            sim_open(&sim, 0);
        struct sim_stream *lone = &sim.streams[0];
        for (int step = 0; step < 20000; step++) {
            for (struct sim_stream *busy = lone + 1; busy < lone + 5; busy++) {
                while (in_flight(busy) < 8)
                    sim_submit(&sim, busy, reader_or_writer(crowd_writes, 10, busy->submitted));
            }
            if (!in_flight(lone))
                sim_submit(&sim, lone, reader_or_writer(!crowd_writes, 1, 0));
            sim_step(&sim);
        }
        for (int i = 0; i < 5; i++)
            assert_true(sim.streams[i].finished > 100);
        sim_end(&sim);
    }
}

static void a_held_call_has_no_lock(void **state)
{
    (void)state;
    struct simulation sim;
    sim_start(&sim, 4, 0);
    sim_name(&sim, 1);
    struct sim_stream *stream = sim_open(&sim, 0);
    struct sim_stream *other = sim_open(&sim, 0);
    struct sim_call *held = sim_call(0, 1, 0);
    held->held = true;
    sim_submit(&sim, stream, held);
    sim_submit(&sim, stream, sim_call(0, 1, 0));
    sim_submit(&sim, other, sim_call(0, 1, 0));
    for (int i = 0; i < 100; i++)
        sim_step(&sim);
    assert_int_equal(other->finished, 1);
    scheduler_release(sim.scheduler, &held->call);
    sim_end(&sim);
}

static void a_held_call_stops_only_its_stream(void **state)
{
    (void)state;
    struct simulation sim;
    sim_start(&sim, 4, 0);
    struct sim_stream *stream = sim_open(&sim, 0);
    struct sim_stream *other = sim_open(&sim, 0);
    struct sim_call *held = sim_call(0, 1, 1);
    held->held = true;
    sim_submit(&sim, stream, sim_call(0, 1, 0));
    sim_submit(&sim, stream, held);
    sim_submit(&sim, stream, sim_call(0, 1, 2));
    sim_submit(&sim, other, sim_call(0, 1, 0));
    for (int i = 0; i < 100; i++)
        sim_step(&sim);
    assert_int_equal(stream->finished, 1);
    assert_int_equal(other->finished, 1);
    scheduler_release(sim.scheduler, &held->call);
    sim_end(&sim);
    assert_int_equal(stream->failed, 0);
}

static void cancelling_stops_at_the_next_slice(void **state)
{
    (void)state;
    struct simulation sim;
    sim_start(&sim, 4, 0);
    struct sim_stream *stream = sim_open(&sim, 0);
    keep_in_flight(&sim, stream, 3, 100 * SLICE_TILES);
    for (int i = 0; i < 10; i++)
        sim_step(&sim);
    scheduler_cancel_queue(sim.scheduler, &stream->queue);
    sim_end(&sim);
    assert_int_equal(sim.launch_count, 2);
    assert_int_equal(stream->failed, 3);
    assert_int_equal(stream->last_status, STATUS_CANCELLED);
    assert_int_equal(sim.unfinished_workspaces, 1);
}

static void a_call_waits_for_the_workspace_of_the_one_before(void **state)
{
    (void)state;
    struct simulation sim;
    sim_start(&sim, 4, 0);
    sim.max_workspaces = 1;
    struct sim_stream *stream = sim_open(&sim, 0);
    keep_in_flight(&sim, stream, 5, 1);
    sim_run(&sim);
    assert_int_equal(stream->failed, 0);

    sim.max_workspaces = 0;
    keep_in_flight(&sim, stream, 1, 1);
    sim_end(&sim);
    assert_int_equal(stream->last_status, STATUS_NO_MEMORY);
}

static void pieces_run_in_turn_and_stop_after_a_failure(void **state)
{
    (void)state;
    struct simulation sim;
    struct series series = {.workspace = (struct workspace *)(void *)&sim};
    sim_start(&sim, 4, 0);
    struct sim_stream *stream = sim_open(&sim, 0);
    for (uint64_t i = 0; i < 6; i++) {
        struct sim_call *piece = sim_call(0, 2, i);
        piece->call.series = &series;
        piece->call.end_tile = 2;
        sim_submit(&sim, stream, piece);
    }
    sim_step(&sim);
    sim_step(&sim);
    sim.launch_status = STATUS_SYSTEM;
    sim_step(&sim);
    sim.launch_status = STATUS_OK;
    sim_end(&sim);
    assert_int_equal(sim.launch_count, 2);
    assert_int_equal(stream->failed, 4);
}

static void a_measurement_has_the_device_to_itself(void **state)
{
    (void)state;
    struct simulation sim;
    sim_start(&sim, 4, 0);
    struct sim_stream *busy = sim_open(&sim, 1);
    struct sim_stream *small = sim_open(&sim, 1);
    struct sim_stream *stream = sim_open(&sim, 2);
    keep_in_flight(&sim, busy, 1, 50 * SLICE_TILES);
    sim_step(&sim);
    struct sim_call *call = sim_call(0, 1, 0);
    call->call.alone = ALONE_TO_MEASURE;
    sim_submit(&sim, stream, call);

    while (!scheduler_take_measurement(sim.scheduler, sim.now_ns)) {
        assert_true(sim.now_ns < 4 * (uint64_t)SIM_SLICE_BYTES);
        sim_step(&sim);
    }
    assert_non_null(call->call.job.workspace);
    keep_in_flight(&sim, small, 1, 1);
    for (int i = 0; i < 100; i++) {
        sim_step(&sim);
        assert_int_equal(sim.running, 0);
        assert_null(scheduler_take_measurement(sim.scheduler, sim.now_ns));
    }
    scheduler_end_measurement(sim.scheduler, sim.now_ns);
    sim_end(&sim);
    assert_int_equal(busy->failed + small->failed + stream->failed, 0);
}

static void a_suspect_runs_alone_and_starves_nobody(void **state)
{
    (void)state;
    struct simulation sim;
    struct board *board = calloc(1, sizeof *board);
    sim_start(&sim, 4, 0);
    scheduler_use_board(sim.scheduler, board);
    struct sim_stream *busy = sim_open(&sim, 1), *small = sim_open(&sim, 2);
    struct sim_stream *suspects[] = {sim_open(&sim, 3), sim_open(&sim, 3), sim_open(&sim, 3)};
    for (uint32_t i = 0; i < 3 * 10; i++) {
        struct sim_call *call = sim_call(0, i % 3 ? 2 * SLICE_TILES : 1, i);
        call->call.job.touches_host = i % 3 == 2;
        call->call.alone = ALONE_ON_TRIAL;
        call->call.program = 7;
        sim_submit(&sim, suspects[i % 3], call);
    }

    while (in_flight(suspects[0]) + in_flight(suspects[1]) + in_flight(suspects[2])) {
        keep_in_flight(&sim, busy, 2, 2 * SLICE_TILES);
        keep_in_flight(&sim, small, 2, 1);
        sim_step(&sim);
        uint32_t noted = 0, parts = 0, trials = 0;
        for (const struct board_launch *note = board->launches;
             note < board->launches + BOARD_LAUNCHES; note++) {
            noted += note->part_count > 0;
            parts += note->part_count;
            for (uint32_t i = 0; i < note->part_count; i++) {
                assert_int_equal(note->is_trial, note->programs[i] == 7);
                trials += note->is_trial;
            }
        }
        assert_int_equal(noted, sim.running);
        assert_true(!trials || parts == 1);
        assert_true(sim.now_ns < 200000000);
    }
    assert_true(small->finished >= 10 && busy->finished >= 5);
    sim_end(&sim);
    free(board);
}

static void an_overdue_call_joins_no_launch(void **state)
{
    (void)state;
    struct simulation sim;
    sim_start(&sim, 4, 0);
    struct sim_stream *stream = sim_open(&sim, 0);
    for (uint64_t i = 0; i < 3; i++) {
        struct sim_call *call = sim_call(0, 1, i);
        call->call.deadline_ns = i == 2 ? sim.now_ns : UINT64_MAX;
        sim_submit(&sim, stream, call);
    }
    sim_end(&sim);
    assert_int_equal(stream->tiles_done, 2);
    assert_int_equal(stream->last_status, STATUS_EXPIRED);
}

static void a_lost_device_gets_no_more_launches(void **state)
{
    (void)state;
    struct simulation sim;
    sim_start(&sim, 4, 0);
    struct sim_stream *stream = sim_open(&sim, 0);
    sim.poll_status = STATUS_DEVICE;
    keep_in_flight(&sim, stream, 1, 1);
    assert_null(scheduler_device_failure(sim.scheduler));
    sim_run(&sim);
    assert_string_equal(scheduler_device_failure(sim.scheduler)->message, "the kernel failed");
    keep_in_flight(&sim, stream, 1, 1);
    sim_step(&sim);
    assert_int_equal(sim.launch_count, 1);
    scheduler_cancel_queue(sim.scheduler, &stream->queue);
    sim_end(&sim);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_calls_keep_their_order),
        cmocka_unit_test(random_failures_lose_no_call_or_workspace),
        cmocka_unit_test(a_long_call_is_sliced_and_keeps_the_device_busy),
        cmocka_unit_test(a_total_in_host_memory_does_not_slow_its_phase),
        cmocka_unit_test(waiting_calls_share_launches),
        cmocka_unit_test(small_calls_pass_long_ones),
        cmocka_unit_test(users_get_equal_time),
        cmocka_unit_test(an_absent_user_saves_up_little),
        cmocka_unit_test(random_calls_are_atomic_on_named_memory),
        cmocka_unit_test(readers_share_launches_and_so_do_one_streams_writers),
        cmocka_unit_test(neither_readers_nor_writers_starve),
        cmocka_unit_test(a_held_call_has_no_lock),
        cmocka_unit_test(a_held_call_stops_only_its_stream),
        cmocka_unit_test(cancelling_stops_at_the_next_slice),
        cmocka_unit_test(a_call_waits_for_the_workspace_of_the_one_before),
        cmocka_unit_test(pieces_run_in_turn_and_stop_after_a_failure),
        cmocka_unit_test(a_measurement_has_the_device_to_itself),
        cmocka_unit_test(a_suspect_runs_alone_and_starves_nobody),
        cmocka_unit_test(an_overdue_call_joins_no_launch),
        cmocka_unit_test(a_lost_device_gets_no_more_launches),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
