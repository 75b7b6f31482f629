/* Which calls go to the resident lanes. docs/tiers.md gives the rules. */
#include "daemon/worker/scheduler_state.h"

#include <sys/param.h>

enum {
    /* Calls come densely once so many phases have come with no longer gap. */
    DENSE_PHASES = 8,
    DENSE_GAP_NS = 40000,
    PHASE_NS = 3000, /* each phase that has yet to run allows a longer gap */
    LONGEST_GAP_NS = 200000,
    /* Phases in a row that a stream must have had, to start in a resident lane; and to wait for its
       ordinary launches to end, so as to move there. */
    STREAK_TO_START = 2,
    STREAK_TO_MOVE = 16,
    /* A phase that the first lane takes longer over would end sooner if it were launched. Launches
       for several streams wait for each other. */
    SLOW_PHASE_NS = 4500,
    SHARED_SLOW_PHASE_NS = 15000,
    SLOW_CALLS = 4,
    BANISHED_CALLS = 4096,
};

static bool is_resident(const struct scheduler *scheduler, const struct lane *lane)
{
    return lane->pool == scheduler->resident_pool;
}

/* One launch runs many such calls side by side, where a resident lane would take them in turn. */
static bool may_join_last(const struct queue *queue, const struct call *call)
{
    if (list_is_empty(&queue->calls))
        return false;
    const struct call *last = container_of(queue->calls.previous, struct call, link);
    const struct kernel_traits *kernel = kernel_of(call);
    return last->state != CALL_HELD && last->state != CALL_FINISHED && kernel->max_parts > 1 &&
           call->job.executable->plan->phase_count == 1 && kernel_of(last)->code == kernel->code &&
           !call_depends_on(call, last);
}

static bool suits_residence(const struct queue *queue, const struct call *call)
{
    if (call->state != CALL_READY || call->job.executable->residence != RESIDENCE_ALLOWED ||
        !call_is_light(call))
        return false;
    struct kernel_traits *first = call->job.executable->kernels;
    if (first->banished_calls) {
        first->banished_calls--;
        return false;
    }
    return !may_join_last(queue, call);
}

void residence_note_arrival(struct scheduler *scheduler, struct queue *queue, struct call *call)
{
    call->streak = 0;
    if (!suits_residence(queue, call)) {
        queue->streak = 0;
        return;
    }
    uint32_t phases = call->job.executable->plan->phase_count;
    uint64_t now_ns = call->admitted_ns;
    if (now_ns > scheduler->dense_until_ns || now_ns < scheduler->heavy_until_ns)
        scheduler->dense_phases = 0;
    scheduler->dense_phases = MIN(scheduler->dense_phases + phases, DENSE_PHASES);
    scheduler->dense_until_ns =
        MIN(MAX(scheduler->dense_until_ns, now_ns + DENSE_GAP_NS), now_ns + LONGEST_GAP_NS) +
        (uint64_t)phases * PHASE_NS;
    queue->streak = MIN(queue->streak + phases, STREAK_TO_MOVE);
    if (scheduler->dense_phases == DENSE_PHASES)
        call->streak = queue->streak;
}

bool call_should_reside(const struct scheduler *scheduler, const struct call *call)
{
    if (!scheduler->resident_pool || call->series || call->work != WORK_SMALL)
        return false;
    if (call->job.executable->residence == RESIDENCE_FORCED)
        return kernel_of(call)->resident_bytes;
    const struct queue *queue = call->queue;
    bool must_move = queue->parts_in_flight && !is_resident(scheduler, queue->lane);
    return call->streak >= (must_move ? STREAK_TO_MOVE : STREAK_TO_START) &&
           call->job.executable->residence == RESIDENCE_ALLOWED && call_is_light(call) &&
           !scheduler->heavy_count && scheduler->table->welcomes_residents(scheduler->backend);
}

void residence_note_time(const struct scheduler *scheduler, const struct lane *lane,
                         const struct call *call)
{
    const struct executable *executable = call->job.executable;
    struct kernel_traits *first = executable->kernels;
    if (lane != scheduler->resident_pool->lanes || call->tiers != TIER_RESIDENT)
        return;
    bool is_shared = call->admitted_ns < scheduler->shared_until_ns;
    bool is_slow = call->kernel_ns / executable->plan->phase_count >
                   (is_shared ? SHARED_SLOW_PHASE_NS : SLOW_PHASE_NS);
    first->slow_calls = is_slow ? first->slow_calls + 1 : 0;
    if (first->slow_calls == SLOW_CALLS) {
        first->slow_calls = 0;
        first->banished_calls = BANISHED_CALLS;
    }
}
