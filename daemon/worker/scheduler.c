/* The scheduler's calls and queues: each call's state, and what each stream may launch next. */
#include "daemon/worker/scheduler_state.h"

#include "daemon/worker/workspace.h"

#include <stdlib.h>

enum {
    LONG_LANE_DEPTH = 2, /* one runs and one waits, so the device never idles between slices */
    HOST_LANE_DEPTH = 3, /* one uploads, one runs and one downloads */
    SMALL_LANE_DEPTH = LANE_MAX_DEPTH,
    /* What a user may save up while away: enough to cover the gaps between blocking calls. */
    MAX_CREDIT_NS = 5000000,
};

/* A phase that costs more slices than this is long. */
static const double SMALL_COST = 0.125;

static struct lane_pool *add_pool(struct scheduler *scheduler, uint32_t first_lane,
                                  uint32_t lane_count, uint32_t max_depth)
{
    struct lane_pool *pool = &scheduler->pools[scheduler->pool_count++];
    pool->lanes = &scheduler->lanes[first_lane];
    pool->lane_count = lane_count;
    pool->max_depth = max_depth;
    list_init(&pool->ready);
    for (uint32_t i = 0; i < lane_count; i++)
        pool->lanes[i].pool = pool;
    return pool;
}

/* The small pool comes before the long ones, as pools are served in order. */
static void divide_lanes(struct scheduler *scheduler, uint32_t lanes)
{
    struct lane_pool **homes = scheduler->homes;
    uint32_t long_lanes = lanes >= 4 ? 2 : 1;
    if (lanes > 1)
        homes[WORK_SMALL] = add_pool(scheduler, long_lanes, lanes - long_lanes, SMALL_LANE_DEPTH);
    homes[WORK_LONG] = add_pool(scheduler, 0, 1, LONG_LANE_DEPTH);
    homes[WORK_LONG_ON_HOST] =
        long_lanes > 1 ? add_pool(scheduler, 1, 1, HOST_LANE_DEPTH) : homes[WORK_LONG];
    if (lanes <= 1)
        homes[WORK_SMALL] = homes[WORK_LONG];
}

struct scheduler *scheduler_create(const struct backend_table *table, struct backend *backend,
                                   const struct backend_traits *traits)
{
    struct scheduler *scheduler = calloc(1, sizeof *scheduler);
    if (!scheduler)
        return NULL;
    scheduler->table = table;
    scheduler->backend = backend;
    scheduler->slices_per_byte = 1 / (double)traits->slice_bytes;
    scheduler->slices_per_host_byte = 1 / (double)traits->host_slice_bytes;
    scheduler->lone_flight_ns = traits->lone_flight_ns;
    list_init(&scheduler->users);
    list_init(&scheduler->finished);
    scheduler->resident_bytes = traits->resident_bytes;
    scheduler->lane_count = traits->lanes + traits->resident_lanes;
    if (traits->resident_lanes)
        scheduler->resident_pool =
            add_pool(scheduler, traits->lanes, traits->resident_lanes, LANE_MAX_DEPTH);
    list_init(&scheduler->postponed);
    divide_lanes(scheduler, traits->lanes);
    return scheduler;
}

void scheduler_use_board(struct scheduler *scheduler, struct board *board)
{
    for (uint32_t i = 0; i < BACKEND_MAX_LANES * LANE_MAX_DEPTH; i++)
        scheduler->lanes[i / LANE_MAX_DEPTH].flights[i % LANE_MAX_DEPTH].note = &board->launches[i];
}

void scheduler_destroy(struct scheduler *scheduler)
{
    free(scheduler);
}

static struct scheduled_user *find_or_add_user(struct scheduler *scheduler, uint32_t uid)
{
    list_for_each (link, &scheduler->users) {
        struct scheduled_user *user = container_of(link, struct scheduled_user, link);
        if (user->uid == uid)
            return user;
    }
    struct scheduled_user *user = calloc(1, sizeof *user);
    if (!user)
        return NULL;
    user->uid = uid;
    for (uint32_t i = 0; i < scheduler->pool_count; i++) {
        list_init(&user->shares[i].link);
        list_init(&user->shares[i].ready);
        /* A new user starts at the pool's clock with no credit, so that connecting again gains
           nothing. */
        user->shares[i].virtual_ns = scheduler->pools[i].clock_ns;
    }
    list_append(&scheduler->users, &user->link);
    return user;
}

bool scheduler_open_queue(struct scheduler *scheduler, struct queue *queue, uint32_t uid)
{
    *queue = (struct queue){.user = find_or_add_user(scheduler, uid)};
    if (!queue->user)
        return false;
    queue->user->queue_count++;
    list_init(&queue->calls);
    list_init(&queue->ready_link);
    list_init(&queue->finished_link);
    list_init(&queue->postponed_link);
    return true;
}

void scheduler_close_queue(struct queue *queue)
{
    list_remove(&queue->finished_link);
    list_remove(&queue->postponed_link);
    if (--queue->user->queue_count == 0) {
        list_remove(&queue->user->link);
        free(queue->user);
    }
    queue->user = NULL;
}

static bool runs_in_place(const struct job *job, const struct phase_cost *cost)
{
    for (uint32_t i = 0; i < cost->in_place_count; i++) {
        if (job->addresses[cost->in_place[i].input] != job->addresses[cost->in_place[i].output])
            return false;
    }
    return cost->in_place_count > 0;
}

static bool is_host_bound(const struct job *job, const struct phase_cost *cost)
{
    if (!job->whole_on_host || job->fed)
        return job->touches_host;
    return job->whole_on_host & cost->heavy_arguments;
}

static void price_phase(const struct scheduler *scheduler, struct call *call)
{
    const struct tiling *tiling = &call->job.executable->tilings[call->phase];
    const struct phase_cost *cost = &kernel_of(call)->cost;
    uint64_t tiles = tiling_count(tiling);
    if (!call->series) {
        call->next_tile = runs_in_place(&call->job, cost) ? tiling->copying_tiles : 0;
        call->end_tile = tiles;
    }
    bool on_host = is_host_bound(&call->job, cost);
    double rate = on_host ? scheduler->slices_per_host_byte : scheduler->slices_per_byte;
    call->tile_cost = cost->bytes * rate / (double)tiles;
    if (kernel_of(call)->is_serial)
        call->work = WORK_LONG;
    else if (call_cost(call) > SMALL_COST)
        call->work = on_host ? WORK_LONG_ON_HOST : WORK_LONG;
    else
        call->work = WORK_SMALL;
}

/* ---- A call's states. Nothing outside this section changes one. ---- */

static void hold_call(struct call *call)
{
    call->state = CALL_HELD;
}

static void start_call(const struct scheduler *scheduler, struct call *call)
{
    if (call->failure.status || call->job.executable->plan->phase_count == 0) {
        call->state = CALL_FINISHED;
        return;
    }
    call->state = CALL_READY;
    call->job.workspace = call->series ? call->series->workspace : NULL;
    if (!call->series)
        call->phase = 0;
    if (!call->series)
        call->job.executable = executable_preferred(call->job.executable);
    price_phase(scheduler, call);
}

bool call_use_less_memory(const struct scheduler *scheduler, struct call *call)
{
    if (!call->job.executable->recomputing)
        return false;
    call->job.executable = call->job.executable->recomputing;
    price_phase(scheduler, call);
    return true;
}

enum status call_reserve(struct scheduler *scheduler, struct call *call, struct failure *failure)
{
    if (call->state == CALL_READY && !call->series) {
        enum status status =
            workspace_take(scheduler->table, scheduler->backend, call->queue->tenant,
                           call->job.executable, true, &call->job.workspace, failure);
        if (status)
            return status;
    }
    call->state = CALL_RESERVED;
    return STATUS_OK;
}

static void issue_call(struct call *call)
{
    call->state = CALL_ISSUED;
}

static void finish_call(struct scheduler *scheduler, struct call *call)
{
    call->state = CALL_FINISHED;
    if (!call->claims.owner)
        return;
    struct list cleared;
    list_init(&cleared);
    claims_withdraw(&call->claims, &cleared);
    for (struct list *link; (link = list_pop(&cleared));)
        queue_update(scheduler, container_of(link, struct call, claims.cleared_link)->queue);
}

void call_settle(struct scheduler *scheduler, struct call *call)
{
    if (call->state != CALL_ISSUED || call->parts_in_flight)
        return;
    finish_call(scheduler, call);
    if (!call->series)
        workspace_give_back(scheduler->table, scheduler->backend, call->queue->tenant,
                            call->job.executable, call->job.workspace, !call->failure.status);
}

void call_fail(struct scheduler *scheduler, struct call *call, const struct failure *failure)
{
    if (!call->failure.status)
        call->failure = *failure;
    if (call->series)
        call->series->broken = true;
    if (call->state == CALL_HELD || call->state == CALL_READY)
        finish_call(scheduler, call);
    else if (call->state == CALL_RESERVED)
        issue_call(call);
    call_settle(scheduler, call);
}

/* ---- Queues ---- */

static bool has_more_to_launch(const struct call *call)
{
    return call->state != CALL_ISSUED && call->state != CALL_FINISHED;
}

/* Only for a queue's next call: a later one would keep its locks while those before it wait. */
static void queue_for_locks(struct call *call)
{
    if (call->claims.count && !call->claims.owner && call->state == CALL_READY)
        claims_queue(&call->claims, call->queue);
}

static void skip_issued_calls(struct scheduler *scheduler, struct queue *queue)
{
    static const struct failure broken = {.status = STATUS_CANCELLED,
                                          .message = "an earlier piece of the call failed"};
    for (struct call *call; (call = queue->next);) {
        if (has_more_to_launch(call)) {
            if (!call->series || !call->series->broken) {
                queue_for_locks(call);
                return;
            }
            call_fail(scheduler, call, &broken);
        }
        queue->next = call->link.next == &queue->calls
                          ? NULL
                          : container_of(call->link.next, struct call, link);
    }
}

void call_advance(struct scheduler *scheduler, struct call *call, uint64_t tile_count)
{
    call->next_tile += tile_count;
    if (call->next_tile < call->end_tile)
        return;
    if (!call->series && call->phase + 1 < call->job.executable->plan->phase_count) {
        call->phase++;
        price_phase(scheduler, call);
        return;
    }
    issue_call(call);
    skip_issued_calls(scheduler, call->queue);
}

/*
 * A queue keeps its order by having all its parts in flight in one lane. A call that belongs in
 * another pool therefore waits for them to end, except that small work may follow long work into
 * its lane. NULL if the queue can launch nothing now.
 */
static struct lane_pool *pool_for_next(const struct scheduler *scheduler, const struct queue *queue)
{
    const struct call *call = queue->next;
    if (!call || call_is_blocked(call) || call == scheduler->measurement)
        return NULL;
    struct lane_pool *home = home_pool(scheduler, call);
    if (!queue->parts_in_flight)
        return home;
    if (call->alone & ALONE_TO_MEASURE || queue->short_of_memory)
        return NULL;
    bool follows = home == scheduler->homes[WORK_SMALL] && queue->long_parts_in_flight;
    return follows || home == queue->lane->pool ? queue->lane->pool : NULL;
}

void queue_withdraw(struct queue *queue)
{
    struct share *share = queue->ready_in;
    if (!share)
        return;
    queue->ready_in = NULL;
    list_remove(&queue->ready_link);
    if (list_is_empty(&share->ready))
        list_remove(&share->link);
}

static void stand_in_line(struct queue *queue, struct lane_pool *pool, struct share *share)
{
    if (list_is_empty(&share->ready)) {
        if (share->virtual_ns + MAX_CREDIT_NS < pool->clock_ns)
            share->virtual_ns = pool->clock_ns - MAX_CREDIT_NS;
        list_append(&pool->ready, &share->link);
    }
    list_append(&share->ready, &queue->ready_link);
    queue->ready_in = share;
}

static struct call *oldest_if_finished(const struct queue *queue)
{
    if (list_is_empty(&queue->calls))
        return NULL;
    struct call *oldest = container_of(queue->calls.next, struct call, link);
    return oldest->state == CALL_FINISHED ? oldest : NULL;
}

void queue_update(struct scheduler *scheduler, struct queue *queue)
{
    skip_issued_calls(scheduler, queue);
    if (!queue->parts_in_flight)
        queue->short_of_memory = false;

    struct lane_pool *pool = pool_for_next(scheduler, queue);
    struct share *share = pool ? share_of(scheduler, queue, pool) : NULL;
    if (share != queue->ready_in) {
        queue_withdraw(queue);
        if (share)
            stand_in_line(queue, pool, share);
    }
    if (list_is_empty(&queue->finished_link) && oldest_if_finished(queue))
        list_append(&scheduler->finished, &queue->finished_link);
}

static void enqueue(struct scheduler *scheduler, struct queue *queue, struct call *call)
{
    call->queue = queue;
    call->parts_in_flight = 0;
    call->started_ns = call->kernel_ns = call->transfer_ns = 0;
    call->tiers = 0;
    residence_note_arrival(scheduler, queue, call);
    list_append(&queue->calls, &call->link);
    if (!queue->next) {
        queue->next = call;
        queue_update(scheduler, queue);
    }
}

void scheduler_submit(struct scheduler *scheduler, struct queue *queue, struct call *call)
{
    start_call(scheduler, call);
    enqueue(scheduler, queue, call);
}

void scheduler_submit_held(struct scheduler *scheduler, struct queue *queue, struct call *call)
{
    hold_call(call);
    enqueue(scheduler, queue, call);
}

void scheduler_release(struct scheduler *scheduler, struct call *call)
{
    start_call(scheduler, call);
    queue_update(scheduler, call->queue);
}

void call_claim(struct call *call, struct memory_lock *lock)
{
    bool touches = false, writes = false;
    for (uint32_t i = 0; i < call->claims.count; i++) {
        if (call->claims.each[i].lock == lock)
            return;
    }
    for (uint32_t i = 0; i < call->extent_count; i++) {
        if (call->extents[i].memory == lock->memory) {
            touches = true;
            writes |= call->extents[i].written;
        }
    }
    if (touches)
        claims_add(&call->claims, lock, writes);
}

void scheduler_claim_late(struct queue *queue, struct memory_lock *lock)
{
    list_for_each (link, &queue->calls) {
        struct call *call = container_of(link, struct call, link);
        if (call->state == CALL_FINISHED)
            continue;
        bool has_turn =
            call->state != CALL_HELD && (call->state != CALL_READY || call == queue->next);
        if (has_turn && !call->claims.owner)
            claims_queue(&call->claims, queue);
        call_claim(call, lock);
    }
}

static void stop_call(struct scheduler *scheduler, struct call *call, enum status status,
                      const char *reason)
{
    struct failure failure;
    if (!has_more_to_launch(call))
        return;
    if (call == scheduler->measurement)
        scheduler->measurement = NULL;
    failure_set(&failure, status, "%s", reason);
    call_fail(scheduler, call, &failure);
    queue_update(scheduler, call->queue);
}

void scheduler_cancel_call(struct scheduler *scheduler, struct call *call)
{
    stop_call(scheduler, call, STATUS_CANCELLED, "the call was cancelled");
}

void scheduler_expire_call(struct scheduler *scheduler, struct call *call)
{
    stop_call(scheduler, call, STATUS_EXPIRED, "the call did not finish by its deadline");
}

void scheduler_cancel_queue(struct scheduler *scheduler, struct queue *queue)
{
    list_for_each (link, &queue->calls)
        scheduler_cancel_call(scheduler, container_of(link, struct call, link));
}

struct queue *scheduler_take_finished_queue(struct scheduler *scheduler)
{
    struct list *link = list_pop(&scheduler->finished);
    return link ? container_of(link, struct queue, finished_link) : NULL;
}

struct call *scheduler_take_finished(struct queue *queue)
{
    struct call *call = oldest_if_finished(queue);
    if (call)
        list_remove(&call->link);
    return call;
}

bool scheduler_has_launches(const struct scheduler *scheduler)
{
    return scheduler->launch_count > 0;
}

uint32_t scheduler_count_stalls(struct scheduler *scheduler)
{
    const struct call *measurement = scheduler->measurement;
    bool is_measuring = measurement && measurement->state == CALL_ISSUED;
    uint32_t most = is_measuring ? ++scheduler->measurement_stalls : 0;
    for (struct lane *lane = scheduler->lanes; lane < scheduler->lanes + scheduler->lane_count;
         lane++) {
        if (lane->depth && ++lane->stalls > most)
            most = lane->stalls;
    }
    return most;
}

const struct failure *scheduler_device_failure(const struct scheduler *scheduler)
{
    return scheduler->device_failure.status ? &scheduler->device_failure : NULL;
}

/* The lanes are empty during a measurement, so it uses the first lane's entry on the board. */
static void note_measurement(const struct scheduler *scheduler, const struct call *call)
{
    struct board_launch *note = scheduler->lanes[0].flights[0].note;
    if (note && call)
        *note = (struct board_launch){1, call_is_on_trial(call), {call->program}};
    else if (note)
        note->part_count = 0;
}

struct call *scheduler_take_measurement(struct scheduler *scheduler, uint64_t now_ns)
{
    struct call *call = scheduler->measurement;
    if (!call || call->state == CALL_ISSUED || scheduler->launch_count)
        return NULL;
    issue_call(call);
    call->parts_in_flight = 1;
    call->started_ns = now_ns;
    for (uint32_t i = 0; i < call->job.executable->plan->phase_count; i++)
        call->tiers |= call->job.executable->kernels[i].tier;
    scheduler->measurement_stalls = 0;
    note_measurement(scheduler, call);
    return call;
}

void scheduler_end_measurement(struct scheduler *scheduler, uint64_t now_ns)
{
    struct call *call = scheduler->measurement;
    scheduler->measurement = NULL;
    if (call->failure.status == STATUS_DEVICE)
        scheduler->device_failure = call->failure;
    else
        note_measurement(scheduler, NULL);
    /* Others were kept off the device for all of this time, not only for what was timed. */
    share_of(scheduler, call->queue, home_pool(scheduler, call))->virtual_ns +=
        now_ns - call->started_ns;
    tally_add(call->queue->tally, TALLY_DEVICE_NS, now_ns - call->started_ns);
    call->parts_in_flight = 0;
    call_settle(scheduler, call);
    queue_update(scheduler, call->queue);
}

bool scheduler_is_measuring(const struct scheduler *scheduler)
{
    return scheduler->measurement;
}
