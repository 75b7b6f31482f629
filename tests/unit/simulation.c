#include "tests/unit/simulation.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/param.h>

#undef fail
#include <cmocka.h>

static const char CODES[SIM_CODES];

struct workspace {
    char unused;
};

static struct simulation *sim_of(struct backend *backend)
{
    return (struct simulation *)(void *)backend;
}

static struct sim_call *call_of(const struct part *part)
{
    return container_of(part->job, struct sim_call, call.job);
}

uint64_t sim_random(struct simulation *sim, uint64_t bound)
{
    sim->seed = sim->seed * 6364136223846793005 + 1442695040888963407;
    return (sim->seed >> 33) % bound;
}

static enum status reserve(struct backend *backend, const struct executable *executable,
                           struct workspace **workspace, struct failure *failure)
{
    struct simulation *sim = sim_of(backend);
    (void)executable;
    if (sim->workspaces == sim->max_workspaces) {
        failure_set(failure, STATUS_NO_MEMORY, "no room");
        return STATUS_NO_MEMORY;
    }
    sim->workspaces++;
    *workspace = malloc(sizeof **workspace);
    return STATUS_OK;
}

static void unreserve(struct backend *backend, struct workspace *workspace, bool finished)
{
    sim_of(backend)->workspaces--;
    sim_of(backend)->unfinished_workspaces += !finished;
    free(workspace);
}

/* Written apart from the scheduler's own test for it. */
static bool must_follow(const struct sim_call *later, const struct sim_call *earlier)
{
    bool shared = later->call.series && later->call.series == earlier->call.series;
    for (int i = 0; i < 2; i++) {
        for (int j = 0; j < 2; j++) {
            const struct extent *a = &later->extents[i];
            const struct extent *b = &earlier->extents[j];
            bool apart = a->memory != b->memory || a->high <= b->low || b->high <= a->low;
            shared |= !apart && (a->written || b->written);
        }
    }
    return shared;
}

/* All that `call` has launched so far ends before this launch starts. */
static void assert_ahead(const struct simulation *sim, const struct sim_call *call,
                         const struct launch *launch)
{
    assert_true(call->last_launch < sim->launch_count || launch->tier == TIER_RESIDENT);
    assert_true(!call->parts_running || call->last_lane == launch->lane);
}

static void check_order(const struct simulation *sim, const struct launch *launch,
                        const struct part *part)
{
    const struct sim_call *call = call_of(part);
    assert_ahead(sim, call, launch);
    for (uint32_t i = 0; i < part->phase && !call->call.series; i++)
        assert_int_equal(call->tiles_launched[i], tiling_count(&call->tilings[i]));

    for (struct list *link = call->stream->calls.next; link != &call->link; link = link->next) {
        const struct sim_call *earlier = container_of(link, struct sim_call, link);
        if (!must_follow(call, earlier))
            continue;
        assert_ahead(sim, earlier, launch);
        for (uint32_t i = 0; i < earlier->plan.phase_count && !earlier->call.failure.status; i++)
            assert_int_equal(earlier->tiles_launched[i], tiling_count(&earlier->tilings[i]));
    }
}

static bool is_under_way(const struct sim_call *call)
{
    uint32_t last = call->plan.phase_count - 1;
    if (call->parts_running)
        return true;
    return call->last_launch && !call->call.failure.status &&
           call->tiles_launched[last] < tiling_count(&call->tilings[last]);
}

static bool must_exclude(const struct sim_call *one, const struct sim_call *other)
{
    bool excludes = false;
    for (int i = 0; i < 4; i++) {
        const struct extent *a = &one->extents[i / 2], *b = &other->extents[i % 2];
        excludes |= a->memory == b->memory && (one->named | other->named) >> a->memory & 1 &&
                    (a->written || b->written);
    }
    return excludes;
}

static void check_atomicity(struct simulation *sim, const struct sim_call *call)
{
    for (uint32_t i = 0; sim->locks.count && i < sim->stream_count; i++) {
        list_for_each (link, &sim->streams[i].calls) {
            const struct sim_call *other = container_of(link, struct sim_call, link);
            assert_false(other->stream != call->stream && is_under_way(other) &&
                         must_exclude(call, other));
        }
    }
}

/* Only other slices of the same phase may be running for a part that need not wait. */
static void check_overtaking(const struct part *part)
{
    const struct sim_call *own = call_of(part);
    list_for_each (link, &own->stream->calls) {
        const struct sim_call *call = container_of(link, struct sim_call, link);
        assert_int_equal(call->parts_running, call == own ? own->running_of[part->phase] : 0);
    }
}

static void check_resident(const struct launch *launch)
{
    uint32_t room = 0;
    for (const struct part *part = launch->parts; part < launch->parts + launch->part_count;
         part++) {
        const struct sim_call *call = call_of(part), *first = call_of(launch->parts);
        assert_int_not_equal(call->executable.residence, RESIDENCE_NEVER);
        assert_int_not_equal(call->kernels[part->phase].resident_bytes, 0);
        assert_int_equal(part->tile_count, tiling_count(&call->tilings[part->phase]));
        assert_true(call == first || !(call->call.alone | first->call.alone));
        room += call->kernels[part->phase].resident_bytes;
    }
    assert_true(room <= SIM_RESIDENT_BYTES);
}

static bool welcomes_residents(struct backend *backend)
{
    return !sim_of(backend)->bars_residents;
}

static enum status launch(struct backend *backend, struct launch *launch, struct failure *failure)
{
    struct simulation *sim = sim_of(backend);
    if (sim->launch_status) {
        failure_set(failure, sim->launch_status, "the launch failed");
        return sim->launch_status;
    }
    const struct kernel_traits *kernel =
        &call_of(&launch->parts[0])->kernels[launch->parts[0].phase];
    bool is_resident = launch->tier == TIER_RESIDENT;
    assert_int_equal(is_resident, launch->lane >= sim->ordinary_lanes);
    assert_in_range(launch->part_count, 1, is_resident ? LAUNCH_MAX_PARTS : kernel->max_parts);
    if (is_resident)
        check_resident(launch);
    sim->heavy_count += launch->is_heavy;
    sim->launch_count++;

    uint64_t bytes = 0;
    for (uint32_t i = 0; i < launch->part_count; i++) {
        const struct part *part = &launch->parts[i];
        struct sim_call *call = call_of(part);
        assert_true(is_resident || call->kernels[part->phase].code == kernel->code);
        assert_non_null(part->job->workspace);
        assert_false(call->call.state == CALL_HELD);
        check_order(sim, launch, part);
        check_atomicity(sim, call);
        if (launch->may_overtake)
            check_overtaking(part);
        call->running_of[part->phase]++;
        assert_int_equal(part->first_tile, call->tiles_launched[part->phase]);
        assert_in_range(part->tile_count, 1,
                        tiling_count(&call->tilings[part->phase]) - part->first_tile);

        call->tiles_launched[part->phase] += part->tile_count;
        call->last_launch = sim->launch_count;
        call->last_lane = launch->lane;
        call->parts_running++;
        call->stream->lanes_used |= 1U << launch->lane;
        bytes += part->tile_count * SIM_TILE_BYTES;
    }
    assert_true(bytes <= MAX(SIM_SLICE_BYTES, sim->lone_flight_ns) + SIM_TILE_BYTES);

    uint64_t *free_ns = &sim->lane_free_ns[launch->lane];
    *free_ns = (*free_ns > sim->now_ns ? *free_ns : sim->now_ns) + SIM_LAUNCH_NS + bytes;
    uint64_t *times = malloc(2 * sizeof *times);
    times[0] = SIM_LAUNCH_NS + bytes;
    times[1] = *free_ns;
    launch->backend_data = times;
    sim->busy_ns += times[0];
    sim->most_ahead_ns = MAX(sim->most_ahead_ns, *free_ns - sim->now_ns);
    if (++sim->running > sim->most_running)
        sim->most_running = sim->running;
    if (launch->part_count > sim->most_parts)
        sim->most_parts = launch->part_count;
    return STATUS_OK;
}

static enum status poll(struct backend *backend, struct launch *launch, bool *ended,
                        struct failure *failure)
{
    struct simulation *sim = sim_of(backend);
    uint64_t *times = launch->backend_data;
    *ended = sim->now_ns >= times[1];
    if (!*ended)
        return STATUS_OK;
    launch->kernel_ns = times[0];
    free(times);
    sim->running--;
    for (uint32_t i = 0; i < launch->part_count; i++) {
        struct sim_call *call = call_of(&launch->parts[i]);
        call->parts_running--;
        call->running_of[launch->parts[i].phase]--;
        call->expected_kernel_ns +=
            howmany(launch->kernel_ns, launch->tier == TIER_RESIDENT ? launch->part_count : 1);
        call->stream->tiles_done += launch->parts[i].tile_count;
    }
    if (sim->poll_status)
        failure_set(failure, sim->poll_status, "the kernel failed");
    return sim->poll_status;
}

static void start(struct simulation *sim, struct backend_traits traits, uint64_t seed)
{
    static const struct backend_table table = {.welcomes_residents = welcomes_residents,
                                               .reserve = reserve,
                                               .unreserve = unreserve,
                                               .launch = launch,
                                               .poll = poll};
    traits.slice_bytes = SIM_SLICE_BYTES;
    traits.host_slice_bytes = SIM_SLICE_BYTES / 4;
    traits.resident_bytes = SIM_RESIDENT_BYTES;
    *sim = (struct simulation){.now_ns = 1,
                               .seed = seed,
                               .ordinary_lanes = traits.lanes,
                               .lone_flight_ns = traits.lone_flight_ns,
                               .max_workspaces = UINT32_MAX};
    sim->scheduler = scheduler_create(&table, (struct backend *)(void *)sim, &traits);
    assert_non_null(sim->scheduler);
}

void sim_start_with_lone_flight(struct simulation *sim, uint32_t lanes, uint64_t seed, uint64_t ns)
{
    start(sim, (struct backend_traits){.lanes = lanes, .lone_flight_ns = ns}, seed);
}

void sim_start_with_residents(struct simulation *sim, uint64_t seed)
{
    start(sim, (struct backend_traits){.lanes = 4, .resident_lanes = SIM_RESIDENT_LANES}, seed);
}

void sim_start(struct simulation *sim, uint32_t lanes, uint64_t seed)
{
    sim_start_with_lone_flight(sim, lanes, seed, 0);
}

void sim_end(struct simulation *sim)
{
    sim_run(sim);
    assert_int_equal(sim->workspaces, 0);
    assert_false(scheduler_has_launches(sim->scheduler));
    for (uint32_t i = 0; i < sim->stream_count; i++)
        scheduler_close_queue(&sim->streams[i].queue);
    scheduler_destroy(sim->scheduler);
    for (uint64_t memory = 1; memory <= SIM_MEMORIES; memory++) {
        struct memory_lock *lock = map_get(&sim->locks, memory);
        assert_true(!lock || (list_is_empty(&lock->granted) && list_is_empty(&lock->waiting) &&
                              !lock->writer_count));
        memory_lock_release(&sim->locks, lock);
    }
    map_free(&sim->locks);
}

void sim_name(struct simulation *sim, uint64_t memory)
{
    struct memory_lock *lock = memory_lock_get(&sim->locks, memory);
    for (uint32_t i = 0; i < sim->stream_count; i++)
        scheduler_claim_late(&sim->streams[i].queue, lock);
}

struct sim_stream *sim_open(struct simulation *sim, uint32_t uid)
{
    struct sim_stream *stream = &sim->streams[sim->stream_count++];
    list_init(&stream->calls);
    assert_true(scheduler_open_queue(sim->scheduler, &stream->queue, uid));
    return stream;
}

void sim_add_phase(struct sim_call *call, uint32_t code, uint64_t tiles)
{
    uint32_t phase = call->plan.phase_count++;
    call->tilings[phase] = (struct tiling){.row_tiles = 1, .width_tiles = tiles};
    call->kernels[phase] =
        (struct kernel_traits){.code = &CODES[code],
                               .max_parts = code == 2 ? 2 : LAUNCH_MAX_PARTS,
                               .cost = {.bytes = (double)(tiles * SIM_TILE_BYTES)},
                               .tier = TIER_COMPILED,
                               .resident_bytes = SIM_TASK_BYTES};
}

struct sim_call *sim_call(uint32_t code, uint64_t tiles, uint64_t offset)
{
    struct sim_call *call = calloc(1, sizeof *call);
    call->executable = (struct executable){.plan = &call->plan,
                                           .tilings = call->tilings,
                                           .kernels = call->kernels,
                                           .residence = RESIDENCE_ALLOWED};
    call->extents[0] = (struct extent){1, offset, offset + 1, false};
    call->extents[1] = (struct extent){1, offset, offset + 1, true};
    call->call.job.executable = &call->executable;
    call->call.extents = call->extents;
    call->call.extent_count = 2;
    call->call.claims.each = call->claims;
    sim_add_phase(call, code, tiles);
    return call;
}

void sim_submit(struct simulation *sim, struct sim_stream *stream, struct sim_call *call)
{
    call->stream = stream;
    call->submitted_ns = call->call.admitted_ns = sim->now_ns;
    stream->submitted++;
    for (uint64_t memory = 1; memory <= SIM_MEMORIES; memory++) {
        struct memory_lock *lock = map_get(&sim->locks, memory);
        if (lock) {
            call->named |= 1U << memory;
            call_claim(&call->call, lock);
        }
    }
    list_append(&stream->calls, &call->link);
    (call->held ? scheduler_submit_held : scheduler_submit)(sim->scheduler, &stream->queue,
                                                            &call->call);
}

static void finish(const struct simulation *sim, struct sim_stream *stream, struct sim_call *call)
{
    assert_ptr_equal(list_pop(&stream->calls), &call->link);
    assert_int_equal(call->parts_running, 0);
    stream->finished++;
    stream->resident += call->call.tiers == TIER_RESIDENT;
    stream->last_status = call->call.failure.status;
    stream->failed += stream->last_status != STATUS_OK;
    if (sim->now_ns - call->submitted_ns > stream->slowest_ns)
        stream->slowest_ns = sim->now_ns - call->submitted_ns;

    if (!stream->last_status && !(call->call.alone & ALONE_TO_MEASURE)) {
        assert_int_equal(call->call.kernel_ns, call->expected_kernel_ns);
        for (uint32_t i = 0; i < call->plan.phase_count; i++) {
            assert_int_equal(call->tiles_launched[i], tiling_count(&call->tilings[i]));
            assert_in_range(call->call.started_ns, call->submitted_ns, sim->now_ns);
        }
    }
    free(call);
}

void sim_step(struct simulation *sim)
{
    scheduler_dispatch(sim->scheduler, sim->now_ns);
    sim->now_ns += 1000;
    scheduler_poll(sim->scheduler, sim->now_ns);
    for (struct queue *queue; (queue = scheduler_take_finished_queue(sim->scheduler));) {
        for (struct call *call; (call = scheduler_take_finished(queue));)
            finish(sim, container_of(queue, struct sim_stream, queue),
                   container_of(call, struct sim_call, call));
    }
}

void sim_run(struct simulation *sim)
{
    uint64_t deadline_ns = sim->now_ns + 2000000000;
    for (uint32_t i = 0; i < sim->stream_count; i++) {
        while (sim->streams[i].finished < sim->streams[i].submitted) {
            assert_true(sim->now_ns < deadline_ns);
            sim_step(sim);
        }
    }
}
