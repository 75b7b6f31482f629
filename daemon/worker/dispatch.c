/* The scheduler's lanes: whose turn it is, what goes into a launch, and what its end brings. */
#include "daemon/worker/scheduler_state.h"

#include <stdatomic.h>
#include <sys/param.h>

enum {
    JOIN_MAX_QUEUES = 128, /* looked at for one launch */
    /* A user who is further ahead of the pool's clock may not ride along in another's launch. */
    JOIN_MAX_LEAD_NS = 200000,
    AWAIT_NS = 100000, /* long enough for a sleeping client to see a result and submit again */
    HEAVY_NS = 200000, /* the same, and for the launch to follow */
    WARM_NS = 50000,
    POSTPONED_NS = 50000,
    SHARED_NS = 100000000,
    LONE_MAX_SLICES = 10, /* in a launch; bounds one whose data make it slower than the last */
};

/* In slices: small calls are joined only while their launch stays short. */
static const double SMALL_LAUNCH_COST = 0.25;

static bool may_use_lane(const struct queue *queue, const struct lane *lane)
{
    return !queue->parts_in_flight || queue->lane == lane;
}

static struct queue *first_for_lane(const struct share *share, const struct lane *lane)
{
    list_for_each (link, &share->ready) {
        struct queue *queue = container_of(link, struct queue, ready_link);
        if (may_use_lane(queue, lane))
            return queue;
    }
    return NULL;
}

/* The longest waiting queue of the user who has had the least time. */
static struct queue *choose_leader(const struct lane *lane, uint64_t now_ns)
{
    const struct lane_pool *pool = lane->pool;
    struct queue *leader = NULL;
    list_for_each (link, &pool->ready) {
        const struct share *share = container_of(link, struct share, link);
        if (leader && share->virtual_ns >= leader->ready_in->virtual_ns)
            continue;
        struct queue *queue = first_for_lane(share, lane);
        if (queue)
            leader = queue;
    }
    /* Keep the lane's free place for a user who is behind and should be back soon (see
       await_owner()). Otherwise one who waits for each result would always find the lane full. */
    if (leader && leader->next->work != WORK_SMALL && lane->depth &&
        now_ns < pool->awaited_until_ns && leader->ready_in->virtual_ns > pool->awaited_virtual_ns)
        return NULL;
    return leader;
}

static void note_leader(struct scheduler *scheduler, const struct queue *leader, uint64_t now_ns)
{
    if (scheduler->last_leader && scheduler->last_leader != (uintptr_t)leader)
        scheduler->shared_until_ns = now_ns + SHARED_NS;
    scheduler->last_leader = (uintptr_t)leader;
}

/* One, unless the call has the device to itself. It then goes by the time that its kernel has been
   taking, since a phase's cost may be far too low. */
static double slices_for_launch(const struct scheduler *scheduler, const struct lane *lane,
                                const struct call *call, uint64_t now_ns)
{
    uint64_t slice_ns = kernel_of(call)->slice_ns;
    if (call->work != WORK_LONG || !slice_ns || now_ns < scheduler->shared_until_ns)
        return 1;
    /* An interpreter's blocks last for much of their launch, and no small call could pass them. */
    if (kernel_of(call)->tier == TIER_INTERPRETED)
        return 1;
    double room_ns = (double)scheduler->lone_flight_ns;
    for (uint32_t i = 0; i < lane->depth; i++)
        room_ns -= (double)lane->flights[(lane->oldest + i) % LANE_MAX_DEPTH].expected_ns;
    return MAX(1, MIN(room_ns / (double)slice_ns, LONE_MAX_SLICES));
}

/* It rises at once and falls by halves, as a launch had better be short than long. */
static void note_pace(const struct part *part, uint64_t slice_ns)
{
    struct kernel_traits *kernel = &part->job->executable->kernels[part->phase];
    kernel->slice_ns = MAX(slice_ns, (kernel->slice_ns + slice_ns) / 2);
}

/* How many tiles the next launch takes. What is left of the phase is cut evenly, so that the last
   launch is not a tiny one. */
static uint64_t launch_tiles(const struct call *call, double most_slices)
{
    uint64_t tiles = call->end_tile - call->next_tile;
    double cost = call->tile_cost * (double)tiles / most_slices; /* in launches */
    if (cost >= (double)tiles)
        return 1;
    if (cost > 1) {
        uint64_t launches = (uint64_t)cost;
        launches += (double)launches < cost;
        tiles = howmany(tiles, launches);
        uint32_t wave = call->work == WORK_LONG ? kernel_of(call)->wave : 0;
        if (wave && tiles > wave)
            tiles -= tiles % wave;
    }
    return tiles < INT32_MAX ? tiles : INT32_MAX;
}

/* A bit for the hash of each memory, so calls that share no bit share no memory. */
static uint64_t memory_bits(const struct call *call)
{
    uint64_t bits = 0;
    for (uint32_t i = 0; i < call->extent_count; i++)
        bits |= UINT64_C(1) << (call->extents[i].memory * UINT64_C(0x9e3779b97f4a7c15) >> 58);
    return bits;
}

static void add_part(struct scheduler *scheduler, struct lane *lane, struct flight *flight,
                     struct call *call, uint64_t tile_count)
{
    uint32_t index = flight->launch.part_count++;
    flight->launch.parts[index] =
        (struct part){&call->job, call->phase, call->next_tile, tile_count};
    flight->calls[index] = call;
    atomic_init(&flight->launch.verdicts[index], 0);
    if (index == 0 || flight->calls[index - 1]->queue != call->queue)
        flight->memories = 0;
    flight->memories |= memory_bits(call);
    flight->costs[index] = call->tile_cost * (double)tile_count;
    flight->cost += flight->costs[index];

    call->parts_in_flight++;
    call->queue->lane = lane;
    call->queue->parts_in_flight++;
    call->queue->long_parts_in_flight += flight->is_long;
    call_advance(scheduler, call, tile_count);
}

bool call_depends_on(const struct call *call, const struct call *earlier)
{
    if (call == earlier || (call->series && call->series == earlier->series))
        return true;
    for (uint32_t i = 0; i < call->extent_count; i++) {
        for (uint32_t j = 0; j < earlier->extent_count; j++) {
            if (extents_conflict(&call->extents[i], &earlier->extents[j]))
                return true;
        }
    }
    return false;
}

/* A queue's parts are next to each other in a launch, so only the last ones can be its own. */
static bool depends_on_flight(const struct call *call, const struct flight *flight)
{
    if (!call->parts_in_flight && !call->series && !(memory_bits(call) & flight->memories))
        return false;
    for (uint32_t i = flight->launch.part_count; i-- && flight->calls[i]->queue == call->queue;) {
        if (call_depends_on(call, flight->calls[i]))
            return true;
    }
    return false;
}

static bool may_join(const struct scheduler *scheduler, const struct lane *lane,
                     const struct flight *flight, const struct kernel_traits *kernel,
                     const struct call *call)
{
    if (!call || call_is_blocked(call) || call->alone ||
        call_is_overdue(call, flight->launched_ns) || kernel_of(call)->code != kernel->code ||
        home_pool(scheduler, call) != lane->pool)
        return false;
    uint64_t tiles = call->end_tile - call->next_tile;
    double cost = flight->cost + call->tile_cost * (double)tiles;
    return tiles <= INT32_MAX && cost <= (flight->is_long ? 1 : SMALL_LAUNCH_COST) &&
           !depends_on_flight(call, flight);
}

/* False once the launch is full. */
static bool join_from(struct scheduler *scheduler, struct lane *lane, struct flight *flight,
                      const struct kernel_traits *kernel, struct queue *queue)
{
    struct failure unused; /* the call tries again when it leads a launch */
    while (flight->launch.part_count < kernel->max_parts) {
        struct call *call = queue->next;
        if (!may_join(scheduler, lane, flight, kernel, call) ||
            call_reserve(scheduler, call, &unused))
            return true;
        add_part(scheduler, lane, flight, call, call->end_tile - call->next_tile);
    }
    return false;
}

static void join_others(struct scheduler *scheduler, struct lane *lane, struct flight *flight,
                        const struct kernel_traits *kernel, const struct queue *leader)
{
    uint32_t looked_at = 0;
    list_for_each (share_link, &lane->pool->ready) {
        struct share *share = container_of(share_link, struct share, link);
        if (share->virtual_ns > lane->pool->clock_ns + JOIN_MAX_LEAD_NS)
            continue;
        list_for_each (link, &share->ready) {
            struct queue *queue = container_of(link, struct queue, ready_link);
            if (++looked_at > JOIN_MAX_QUEUES)
                return;
            if (queue != leader && may_use_lane(queue, lane) &&
                !join_from(scheduler, lane, flight, kernel, queue))
                return;
        }
    }
}

/* Adds the queue's next phases to a resident launch, whatever they depend on. */
static void chain_from(struct scheduler *scheduler, struct lane *lane, struct flight *flight,
                       struct queue *queue)
{
    struct failure unused; /* the call tries again when it leads a launch */
    const struct call *first = flight->calls[0];
    uint32_t bytes = first->job.executable->kernels[flight->launch.parts[0].phase].resident_bytes;
    for (struct call *call; flight->launch.part_count < LAUNCH_MAX_PARTS && (call = queue->next);) {
        if (call_is_blocked(call) || (call != first && (call->alone || first->alone)) ||
            call_is_overdue(call, flight->launched_ns) || home_pool(scheduler, call) != lane->pool)
            return;
        bytes += kernel_of(call)->resident_bytes;
        if (bytes > scheduler->resident_bytes ||
            flight->cost + call_cost(call) > SMALL_LAUNCH_COST ||
            call_reserve(scheduler, call, &unused))
            return;
        add_part(scheduler, lane, flight, call, call->end_tile - call->next_tile);
    }
}

static bool is_last_of_its_queue(const struct flight *flight, uint32_t index)
{
    return index + 1 == flight->launch.part_count ||
           flight->calls[index + 1]->queue != flight->calls[index]->queue;
}

static void fail_by_verdict(struct scheduler *scheduler, struct call *call, uint32_t verdict)
{
    struct failure failure;
    job_fail_by_verdict(&call->job, verdict, &failure);
    call_fail(scheduler, call, &failure);
}

/* `failure` is NULL if the launch ran. */
static void land(struct scheduler *scheduler, struct lane *lane, struct flight *flight,
                 const struct failure *failure)
{
    const struct launch *launch = &flight->launch;
    uint64_t ns = launch->kernel_ns + launch->transfer_ns;
    double ns_per_cost = (double)ns / flight->cost;
    bool is_resident = launch->tier == TIER_RESIDENT;
    uint64_t part_ns = is_resident ? howmany(ns, launch->part_count) : launch->kernel_ns;

    if (failure && failure->status == STATUS_DEVICE)
        scheduler->device_failure = *failure;
    else if (flight->note)
        flight->note->part_count = 0;
    if (!failure && flight->is_long)
        note_pace(launch->parts, (uint64_t)ns_per_cost);
    for (uint32_t i = 0; i < launch->part_count; i++) {
        struct call *call = flight->calls[i];
        struct queue *queue = call->queue;
        uint64_t used_ns = (uint64_t)(flight->costs[i] * ns_per_cost);
        /* At least 1, so that turns go round even where the device's clock is coarse. */
        share_of(scheduler, queue, lane->pool)->virtual_ns += used_ns + 1;
        tally_add(queue->tally, TALLY_DEVICE_NS, used_ns);
        call->kernel_ns += part_ns;
        call->transfer_ns += launch->transfer_ns;
        call->tiers |= launch->tier;
        call->parts_in_flight--;
        queue->parts_in_flight--;
        queue->long_parts_in_flight -= flight->is_long;
        if (is_resident && launch->parts[i].phase + 1 == call->job.executable->plan->phase_count)
            residence_note_time(scheduler, lane, call);
        if (failure)
            call_fail(scheduler, call, failure);
        else if (launch->verdicts[i])
            fail_by_verdict(scheduler, call, launch->verdicts[i]);
        else
            call_settle(scheduler, call);
        if (is_last_of_its_queue(flight, i))
            queue_update(scheduler, queue);
    }
}

/* Notes on the board whose calls these are. It comes before the launch, so that kilnd knows whom to
   suspect if the launch kills the worker. */
static void note_flight(const struct flight *flight)
{
    struct board_launch *note = flight->note;
    if (!note)
        return;
    for (uint32_t i = 0; i < flight->launch.part_count; i++)
        note->programs[i] = flight->calls[i]->program;
    note->is_trial = call_is_on_trial(flight->calls[0]);
    note->part_count = flight->launch.part_count;
}

/* Whether all that the call's queue has in flight is other slices of its present phase. */
static bool follows_only_itself(const struct lane *lane, const struct call *call)
{
    uint32_t own = 0;
    for (uint32_t i = 0; call->parts_in_flight && i < lane->depth; i++) {
        const struct part *first = lane->flights[(lane->oldest + i) % LANE_MAX_DEPTH].launch.parts;
        own += first->job == &call->job && first->phase == call->phase;
    }
    return own == call->queue->parts_in_flight;
}

static void launch_for(struct scheduler *scheduler, struct lane *lane, struct queue *leader,
                       uint64_t now_ns)
{
    struct call *call = leader->next;
    const struct kernel_traits *kernel = kernel_of(call);
    struct flight *flight = &lane->flights[(lane->oldest + lane->depth) % LANE_MAX_DEPTH];
    struct launch *launch = &flight->launch;
    bool is_resident = lane->pool == scheduler->resident_pool;
    launch->lane = (uint32_t)(lane - scheduler->lanes);
    launch->part_count = 0;
    launch->tier = is_resident ? TIER_RESIDENT : kernel->tier;
    launch->kernel_ns = launch->transfer_ns = 0;
    launch->backend_data = NULL;
    flight->launched_ns = now_ns;
    flight->is_long = call->work != WORK_SMALL;
    flight->cost = 0;

    bool unhindered = follows_only_itself(lane, call);
    note_leader(scheduler, leader, now_ns);
    add_part(scheduler, lane, flight, call,
             launch_tiles(call, slices_for_launch(scheduler, lane, call, now_ns)));
    if (is_resident)
        chain_from(scheduler, lane, flight, leader);
    else if (!call->alone && join_from(scheduler, lane, flight, kernel, leader))
        join_others(scheduler, lane, flight, kernel, leader);
    flight->expected_ns = (uint64_t)(flight->cost * (double)kernel->slice_ns);
    launch->may_overtake = unhindered && launch->part_count == 1;
    launch->is_heavy = !is_resident && (flight->costs[0] > LIGHT_COST || kernel->is_routine);
    note_flight(flight);

    struct failure failure;
    if (scheduler->table->launch(scheduler->backend, launch, &failure)) {
        land(scheduler, lane, flight, &failure);
        return;
    }
    lane->depth++;
    lane->warm_until_ns = now_ns + WARM_NS;
    scheduler->launch_count++;
    scheduler->heavy_count += launch->is_heavy;
    for (uint32_t i = 0; i < launch->part_count; i++) {
        call = flight->calls[i];
        if (!call->started_ns)
            call->started_ns = now_ns;
        if (is_last_of_its_queue(flight, i)) {
            queue_withdraw(call->queue);
            queue_update(scheduler, call->queue);
        }
    }
}

static bool serve_lane(struct scheduler *scheduler, struct lane *lane, uint64_t now_ns)
{
    struct queue *leader = choose_leader(lane, now_ns);
    if (!leader)
        return false;
    if (lane->pool->clock_ns < leader->ready_in->virtual_ns)
        lane->pool->clock_ns = leader->ready_in->virtual_ns;

    struct call *call = leader->next;
    if (call_is_overdue(call, now_ns)) {
        scheduler_expire_call(scheduler, call);
        return true;
    }
    if (call_is_on_trial(call) && !scheduler->is_trial_turn) {
        scheduler->pools_awaiting_trial |= 1U << (lane->pool - scheduler->pools);
        return true;
    }

    struct failure failure;
    enum status status = call_reserve(scheduler, call, &failure);
    if (status == STATUS_TIMEOUT) {
        queue_withdraw(leader);
        list_remove(&leader->postponed_link);
        list_append(&scheduler->postponed, &leader->postponed_link);
        return true;
    }
    bool is_short = status == STATUS_NO_MEMORY || status == STATUS_LIMIT;
    if (is_short && leader->parts_in_flight) {
        leader->short_of_memory = true;
    } else if (is_short && call_use_less_memory(scheduler, call)) {
        /* It keeps its place, but its first phase may now belong in another lane. */
    } else if (status) {
        call_fail(scheduler, call, &failure);
    } else if (call->alone & ALONE_TO_MEASURE) {
        scheduler->measurement = call;
    } else {
        launch_for(scheduler, lane, leader, now_ns);
        return true;
    }
    queue_update(scheduler, leader);
    return true;
}

/* Starting a second resident kernel takes longer than waiting behind one launch. */
static uint32_t load_of(const struct scheduler *scheduler, const struct lane *lane, uint64_t now_ns)
{
    bool is_cold = lane->pool == scheduler->resident_pool && lane != lane->pool->lanes &&
                   now_ns > lane->warm_until_ns;
    return MAX(lane->depth, (uint32_t)is_cold);
}

/* One launch, in the emptiest lane that has a taker. */
static bool serve_pool(struct scheduler *scheduler, struct lane_pool *pool, uint64_t now_ns)
{
    for (uint32_t load = 0; load < pool->max_depth; load++) {
        for (struct lane *lane = pool->lanes; lane < pool->lanes + pool->lane_count; lane++) {
            if (load_of(scheduler, lane, now_ns) == load && serve_lane(scheduler, lane, now_ns))
                return true;
        }
    }
    return false;
}

/* Suspects run alone. Once the device is empty, this gives it to one waiting pool for one
   launch. */
static bool hold_trials(struct scheduler *scheduler, uint64_t now_ns)
{
    if (scheduler->launch_count || scheduler->measurement || scheduler->device_failure.status)
        return false;
    uint32_t awaiting = scheduler->pools_awaiting_trial;
    scheduler->is_trial_turn = awaiting;
    if (awaiting) {
        scheduler->pools_awaiting_trial &= awaiting - 1;
        serve_pool(scheduler, &scheduler->pools[__builtin_ctz(awaiting)], now_ns);
    }
    return true;
}

/* True if any queue is postponed, so that the loop does not sleep. */
static bool retry_postponed(struct scheduler *scheduler, uint64_t now_ns)
{
    if (list_is_empty(&scheduler->postponed))
        return false;
    if (now_ns >= scheduler->retry_ns) {
        scheduler->retry_ns = now_ns + POSTPONED_NS;
        for (struct list *link; (link = list_pop(&scheduler->postponed));)
            queue_update(scheduler, container_of(link, struct queue, postponed_link));
    }
    return true;
}

bool scheduler_dispatch(struct scheduler *scheduler, uint64_t now_ns)
{
    if (scheduler->pools_awaiting_trial || scheduler->is_trial_turn)
        return hold_trials(scheduler, now_ns);

    bool served = retry_postponed(scheduler, now_ns);
    for (uint32_t i = 0; i < scheduler->pool_count; i++) {
        struct lane_pool *pool = &scheduler->pools[i];
        /* A resident launch costs less than a pass of the loop. */
        uint32_t most = pool == scheduler->resident_pool ? pool->lane_count : 1;
        for (; most && !list_is_empty(&pool->ready); most--) {
            if (scheduler->measurement || scheduler->device_failure.status ||
                !serve_pool(scheduler, pool, now_ns))
                break;
            served = true;
        }
    }
    return served;
}

static void await_owner(struct scheduler *scheduler, struct lane_pool *pool,
                        const struct flight *flight, uint64_t now_ns)
{
    const struct queue *queue = flight->calls[0]->queue;
    const struct share *share = share_of(scheduler, queue, pool);
    if (flight->is_long && !queue->parts_in_flight && list_is_empty(&share->ready)) {
        pool->awaited_virtual_ns = share->virtual_ns;
        pool->awaited_until_ns = now_ns + AWAIT_NS;
    }
}

static bool poll_lane(struct scheduler *scheduler, struct lane *lane, uint64_t now_ns)
{
    struct flight *flight = &lane->flights[lane->oldest];
    struct failure failure;
    bool ended = false;
    enum status status =
        scheduler->table->poll(scheduler->backend, &flight->launch, &ended, &failure);
    if (!status && !ended)
        return false;

    lane->oldest = (lane->oldest + 1) % LANE_MAX_DEPTH;
    lane->depth--;
    lane->stalls = 0;
    scheduler->launch_count--;
    if (flight->launch.is_heavy) {
        scheduler->heavy_count--;
        scheduler->heavy_until_ns = now_ns + HEAVY_NS;
    }
    land(scheduler, lane, flight, status ? &failure : NULL);
    await_owner(scheduler, lane->pool, flight, now_ns);
    return true;
}

bool scheduler_poll(struct scheduler *scheduler, uint64_t now_ns)
{
    bool landed = false;
    for (uint32_t i = 0; i < scheduler->lane_count && scheduler->launch_count; i++) {
        struct lane *lane = &scheduler->lanes[i];
        while (lane->depth && !scheduler->device_failure.status &&
               poll_lane(scheduler, lane, now_ns))
            landed = true;
    }
    return landed;
}
