#include "daemon/worker/promotions.h"

#include "daemon/worker/health.h"
#include "daemon/worker/stream.h"
#include "daemon/worker/suspects.h"
#include "daemon/worker/worker.h"

#include <stdlib.h>

enum {
    MOST_PROMOTIONS = 64, /* of one user, waiting or running; a later call asks again */

    /* An interpreted launch is taken to lose half of its time on the device, and this. */
    LAUNCH_LOSS_NS = 2000,
    COMPILE_NS = 100000000, /* the loss at which a kernel is compiled */
    RETRY_COMPILES = 100,   /* after a failure, it is that many times as much */
    /* While the compilers are idle, the loss in a phase that takes this long counts many times. */
    LARGE_PHASE_NS = 15000,
    EAGERNESS = 2000,

    /* A call's time is split among its phases by their costs, each with this part of a slice added
       for its launch. */
    LAUNCHES_IN_SLICE = 64,
};

/* The `state` of a pending kernel. */
enum {
    KERNEL_UNSOUGHT, /* it may be in the cache */
    KERNEL_UNCACHED,
    KERNEL_COMING, /* it has a promotion */
    KERNEL_FAILED,
};

struct promotion {
    struct task task;
    struct stream *stream; /* that asked for it; NULL once that has closed */
    struct list stream_link;
    struct prepared *prepared;
    struct executable *pinned;
    const struct executable *executable; /* that, or the storing one that it owns */
    uint32_t phase;
    uint32_t former_state;
    struct failure failure;
};

static struct pending_kernel *pending_of(const struct promotion *promotion)
{
    return promotion->executable->kernels[promotion->phase].pending;
}

static bool is_due(const struct pending_kernel *pending)
{
    uint64_t compiles = pending->state == KERNEL_FAILED ? RETRY_COMPILES : 1;
    return pending->lost_ns >= compiles * COMPILE_NS;
}

static void load(struct task *task)
{
    struct promotion *promotion = container_of(task, struct promotion, task);
    const struct worker *worker = promotion->prepared->worker;
    struct board_build *build = build_enter(worker->board, promotion->prepared->program, false);
    promotion->failure.status =
        worker->table->tiers->load(worker->backend, promotion->executable, promotion->phase,
                                   task->kind == TASK_PROMOTE, &promotion->failure);
    build_leave(build);
}

static void end_promotion(struct promotion *promotion, uint32_t state)
{
    pending_of(promotion)->state = state;
    list_remove(&promotion->stream_link);
    promotion->prepared->tenant->promotion_count--;
    prepared_unpin(promotion->prepared, promotion->pinned);
    free(promotion);
}

static void after_load(struct task *task)
{
    struct promotion *promotion = container_of(task, struct promotion, task);
    struct worker *worker = promotion->prepared->worker;
    enum status status = promotion->failure.status;
    if (status == STATUS_DEVICE)
        health_check_device(worker);
    if (task->kind == TASK_PROMOTE || status != STATUS_NOT_FOUND) {
        pending_of(promotion)->lost_ns = 0;
        end_promotion(promotion, status ? KERNEL_FAILED : KERNEL_UNCACHED);
    } else if (promotion->stream && is_due(pending_of(promotion))) {
        promotion->former_state = KERNEL_UNCACHED;
        task->kind = TASK_PROMOTE;
        task_start(&worker->tasks, task);
    } else {
        end_promotion(promotion, KERNEL_UNCACHED);
    }
}

/* Promotions are not charged to the quota of compiles, or they could get a new program refused. But
   they start only where it has room for them. */
static bool has_room(const struct tenant *tenant)
{
    struct failure unused;
    return tenant->promotion_count < MOST_PROMOTIONS &&
           !tenant_check(tenant, QUOTA_COMPILES, tenant->promotion_count + 1, &unused);
}

/* `wanted` has the stream, the plan, its executables and the phase. */
static void start_if_due(const struct promotion *wanted)
{
    struct pending_kernel *pending = pending_of(wanted);
    struct stream *stream = wanted->stream;
    bool is_unsought = pending->state == KERNEL_UNSOUGHT;
    if (pending->is_loaded || pending->state == KERNEL_COMING ||
        (!is_unsought && !is_due(pending)) || !has_room(stream->tenant))
        return;
    struct promotion *promotion = malloc(sizeof *promotion);
    if (!promotion)
        return;
    *promotion = *wanted;
    promotion->task = (struct task){.kind = is_unsought ? TASK_SEEK : TASK_PROMOTE,
                                    .owner = stream->uid,
                                    .run = load,
                                    .done = after_load};
    promotion->former_state = pending->state;
    pending->state = KERNEL_COMING;
    prepared_pin(promotion->prepared, promotion->pinned);
    list_append(&stream->promotions, &promotion->stream_link);
    stream->tenant->promotion_count++;
    task_start(&stream->worker->tasks, &promotion->task);
}

static void aim(struct promotion *wanted, struct stream *stream, struct prepared *prepared,
                struct executable *pinned, const struct executable *executable)
{
    wanted->stream = stream;
    wanted->prepared = prepared;
    wanted->pinned = pinned;
    wanted->executable = executable;
}

void promotions_note_call(const struct call_record *record)
{
    const struct worker *worker = record->stream->worker;
    const struct executable *executable = record->call.job.executable;
    uint32_t count = executable->plan->phase_count;
    if (!executable->is_provisional || record->stream->closing)
        return;

    double launch_bytes = (double)worker->traits.slice_bytes / LAUNCHES_IN_SLICE, bytes = 0;
    for (uint32_t i = 0; i < count; i++)
        bytes += executable->kernels[i].cost.bytes + launch_bytes;
    double ns_per_byte = (double)record->call.kernel_ns / bytes;
    bool is_eager = tasks_have_idle_compilers(&worker->tasks);

    struct promotion wanted;
    aim(&wanted, record->stream, record->prepared, record->executable, executable);
    for (wanted.phase = 0; wanted.phase < count; wanted.phase++) {
        const struct kernel_traits *kernel = &executable->kernels[wanted.phase];
        if (!kernel->pending)
            continue;
        uint64_t ns = (uint64_t)((kernel->cost.bytes + launch_bytes) * ns_per_byte);
        bool hurries = is_eager && ns >= LARGE_PHASE_NS && kernel->pending->state != KERNEL_FAILED;
        kernel->pending->lost_ns += ns / 2 * (hurries ? EAGERNESS : 1) + LAUNCH_LOSS_NS;
        start_if_due(&wanted);
    }
}

/* False if it lacks no kernel that may still come. Only a call in pieces or short of memory runs an
   executable that is not preferred, so the kernels of that one count once they have been missed. */
static bool hasten_executable(struct stream *stream, struct prepared *prepared,
                              const struct executable *executable)
{
    bool is_preferred = executable == executable_preferred(prepared->executable), lacks = false;
    struct promotion wanted;
    aim(&wanted, stream, prepared, prepared->executable, executable);
    for (wanted.phase = 0;
         executable->is_provisional && wanted.phase < executable->plan->phase_count;
         wanted.phase++) {
        struct pending_kernel *pending = pending_of(&wanted);
        if (!pending || pending->is_loaded || pending->state == KERNEL_FAILED ||
            (!is_preferred && !pending->lost_ns))
            continue;
        lacks = true;
        if (!is_due(pending))
            pending->lost_ns = COMPILE_NS;
        start_if_due(&wanted);
    }
    return lacks;
}

/* Likewise, for the plan and any with more copies. */
static bool hasten_plan(struct stream *stream, struct prepared *prepared)
{
    if (!prepared || !prepared->ready)
        return false;
    bool lacks = false;
    for (const struct executable *each = prepared->executable; each; each = each->storing)
        lacks |= hasten_executable(stream, prepared, each);
    for (uint32_t i = 0; i < PLAN_MAX_WITH_COPIES; i++)
        lacks |= hasten_plan(stream, prepared->with_copies[i]);
    return lacks;
}

bool promotions_hasten(struct stream *stream)
{
    const struct worker *worker = stream->worker;
    if (!worker->table->tiers)
        return false;
    bool lacks = worker->table->tiers->is_starting(worker->backend);
    for (uint32_t slot = 0; slot < LIMIT_STREAM_PLANS; slot++)
        lacks |= hasten_plan(stream, stream->plans[slot]);
    return lacks;
}

void promotions_drop(struct stream *stream)
{
    for (struct list *link; (link = list_pop(&stream->promotions));) {
        struct promotion *promotion = container_of(link, struct promotion, stream_link);
        promotion->stream = NULL;
        if (task_cancel(&promotion->task))
            end_promotion(promotion, promotion->former_state);
    }
}
