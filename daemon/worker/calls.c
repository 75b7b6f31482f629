#include "daemon/worker/calls.h"

#include "daemon/worker/buffers.h"
#include "daemon/worker/deadlines.h"
#include "daemon/worker/feeds.h"
#include "daemon/worker/promotions.h"
#include "daemon/worker/stream.h"
#include "daemon/worker/suspects.h"
#include "daemon/worker/worker.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    SMALLEST_TAIL = 512, /* bytes after a record; doubles with each size class */
    MAX_SPARES = 4096,   /* kept of the smallest class; each next class keeps half as many */
    BYTES_PER_ARGUMENT = sizeof(struct extent) + sizeof(struct grant *) + sizeof(struct claim),
    /* Parameters come first in the tail, and need the alignment of a 128-bit integer. */
    RECORD_BYTES = (sizeof(struct call_record) + 15) / 16 * 16,
};

_Static_assert(PLAN_MAX_PARAMETERS * sizeof(union scalar) +
                       (size_t)LIMIT_ARGUMENTS * BYTES_PER_ARGUMENT <=
                   SMALLEST_TAIL << (CALL_SIZE_CLASSES - 1),
               "the largest call does not fit");

/* What a call needs to be bound again once its plan with copies is built. */
struct deferral {
    struct plan_waiter waiter;
    struct call_record *record;
    struct binding bindings[];
};

static uint32_t argument_count(const struct plan *plan)
{
    return plan->input_count + plan->output_count;
}

static uint32_t binding_count(const struct plan *plan)
{
    return plan->extra_count ? FIRST_EXTRA_BINDING + plan->extra_count : argument_count(plan);
}

static struct call_record *record_create(struct stream *stream, uint32_t arguments,
                                         uint32_t parameters)
{
    struct call_pool *pool = &stream->worker->call_pool;
    size_t tail = parameters * sizeof(union scalar) + (size_t)arguments * BYTES_PER_ARGUMENT;
    uint32_t size_class = 0;
    while ((size_t)SMALLEST_TAIL << size_class < tail)
        size_class++;

    struct call_record *record = pool->spares[size_class];
    if (record) {
        pool->spares[size_class] = record->next_spare;
        pool->spare_counts[size_class]--;
    } else {
        record = malloc(RECORD_BYTES + ((size_t)SMALLEST_TAIL << size_class));
        if (!record)
            return NULL;
    }

    /* Field by field: clearing all of it would cost more than the rest of the call. */
    record->stream = stream;
    record->prepared = NULL;
    record->feed = NULL;
    record->deferral = NULL;
    record->grant_count = 0;
    record->size_class = size_class;
    record->compile_ns = record->copy_bytes = 0;
    record->parameters = (union scalar *)(void *)((char *)record + RECORD_BYTES);
    record->extents = (struct extent *)(void *)(record->parameters + parameters);
    record->grants = (struct grant **)(void *)(record->extents + arguments);

    struct call *call = &record->call;
    call->extents = record->extents;
    call->extent_count = 0;
    call->job.touches_host = false;
    call->job.whole_on_host = 0;
    call->series = NULL;
    call->claims = (struct claims){.each = (struct claim *)(void *)(record->grants + arguments)};
    call->job.parameters = record->parameters;
    return record;
}

static void record_destroy(struct call_record *record)
{
    struct call_pool *pool = &record->stream->worker->call_pool;
    uint32_t size_class = record->size_class;
    if (pool->spare_counts[size_class] >= (uint32_t)MAX_SPARES >> size_class) {
        free(record);
        return;
    }
    record->next_spare = pool->spares[size_class];
    pool->spares[size_class] = record;
    pool->spare_counts[size_class]++;
}

void call_pool_free(struct call_pool *pool)
{
    for (uint32_t i = 0; i < CALL_SIZE_CLASSES; i++) {
        for (struct call_record *record; (record = pool->spares[i]);) {
            pool->spares[i] = record->next_spare;
            free(record);
        }
        pool->spare_counts[i] = 0;
    }
}

static void use_plan(struct call_record *record, struct prepared *prepared,
                     struct executable *executable)
{
    record->prepared = prepared;
    record->call.job.executable = record->executable = prepared_pin(prepared, executable);
    record->call.program = prepared->program;
}

static void change_plan(struct call_record *record, struct prepared *copying)
{
    struct prepared *former = record->prepared;
    struct executable *former_executable = record->executable;
    use_plan(record, copying, prepared_latest(copying));
    prepared_unpin(former, former_executable);
}

static void note_extent(struct call_record *record, const struct plan *plan, uint32_t index,
                        const struct binding *binding)
{
    const struct plan_argument *argument = &plan->arguments[index];
    if (argument->low == argument->high)
        return;
    record->extents[record->call.extent_count++] = (struct extent){
        .memory = binding->memory,
        .low = binding->offset + (uint64_t)argument->low,
        .high = binding->offset + (uint64_t)argument->high,
        .written = index >= plan->input_count,
    };
}

/*
 * Holds the buffers, and notes the addresses and extents that plan_bind() has yet to check. The
 * arguments in `fed` get no extent, and those in `unused` name no buffer.
 */
static enum status find_arguments(struct call_record *record, const struct ring_argument *arguments,
                                  uint64_t fed, uint64_t unused, struct binding *bindings)
{
    const struct plan *plan = record->prepared->plan;
    struct job *job = &record->call.job;

    job->fed = fed != 0;
    for (uint32_t i = 0; i < argument_count(plan); i++) {
        const uint64_t *words = arguments[i].words;
        if (plan->arguments[i].scalar || unused >> i & 1) {
            bindings[i] = (struct binding){.scalar.words = {words[0], words[1]}};
            job->addresses[i] = 0;
            continue;
        }
        struct grant *grant = grant_hold(record->stream->connection, words[0]);
        if (!grant)
            return fail(&record->call.failure, STATUS_NOT_FOUND,
                        "'%s' is in buffer %" PRIu64 ", which this connection does not have",
                        plan->arguments[i].name, words[0]);
        record->grants[record->grant_count++] = grant;
        bindings[i] = (struct binding){
            .memory = grant->memory,
            .memory_size = grant->size,
            .read_only = grant->read_only,
            .offset = words[1],
        };
        /* Nothing checks an empty array's offset, so it must not reach the address. */
        job->addresses[i] = grant->address + (plan->arguments[i].high ? words[1] : 0);
        job->touches_host |= grant->host;
        if (fed >> i & 1)
            continue;
        job->whole_on_host |= (uint64_t)grant->host << i;
        note_extent(record, plan, i, &bindings[i]);
    }
    return STATUS_OK;
}

/* The arguments that a routine cannot use where they lie: those that are misaligned, and on a GPU
   those in host memory. */
static uint64_t misplaced_arguments(const struct call_record *record)
{
    const struct job *job = &record->call.job;
    uint64_t used = record->prepared->plan->routine_arguments;
    uint64_t misplaced = record->stream->worker->traits.host_is_remote ? job->whole_on_host : 0;
    for (uint64_t bits = used; bits; bits &= bits - 1) {
        if (job->addresses[__builtin_ctzll(bits)] % ROUTINE_ALIGNMENT)
            misplaced |= bits & -bits;
    }
    return misplaced & used;
}

static enum status defer(struct call_record *record, struct prepared *copying,
                         const struct binding *bindings);

/* Moves on to plans with more copies until one suits the arrays, or has to be waited for. */
static enum status bind_plan(struct call_record *record, const struct binding *bindings)
{
    struct failure *failure = &record->call.failure;
    for (;;) {
        struct plan_needs needs;
        if (plan_bind(record->prepared->plan, bindings, 0, record->parameters, &needs, failure))
            return failure->status;
        /* Updating in place moves the phases about, so it comes before any copies. */
        struct plan_copies more = {.updated_in_place = needs.updated_in_place};
        if (!more.updated_in_place) {
            more.outputs = needs.copy_outputs && !record->prepared->copies.outputs;
            more.arguments = misplaced_arguments(record);
            more.is_compiled =
                record->is_measured && executable_preferred(record->executable)->is_provisional;
        }
        if (!more.outputs && !more.arguments && !more.updated_in_place && !more.is_compiled)
            return STATUS_OK;

        struct prepared *copying =
            prepared_get_with_copies(record->stream, record->prepared, more, failure);
        if (!copying)
            return failure->status;
        if (!copying->ready) {
            enum status status = defer(record, copying, bindings);
            prepared_release(copying);
            return status;
        }
        change_plan(record, copying);
        prepared_release(copying);
    }
}

static void on_plan_with_copies(struct plan_waiter *waiter, struct prepared *copying)
{
    struct deferral *deferral = container_of(waiter, struct deferral, waiter);
    struct call_record *record = deferral->record;
    if (copying->ready) {
        record->compile_ns += copying->executable->compile_ns;
        change_plan(record, copying);
        record->call.failure.status = bind_plan(record, deferral->bindings);
    } else {
        record->call.failure = copying->failure;
    }
    if (!waiter->awaited)
        scheduler_release(record->stream->worker->scheduler, &record->call);
}

static enum status defer(struct call_record *record, struct prepared *copying,
                         const struct binding *bindings)
{
    if (!record->deferral) {
        size_t bytes = binding_count(record->prepared->plan) * sizeof *bindings;
        record->deferral = malloc(sizeof *record->deferral + bytes);
        if (!record->deferral)
            return fail_no_memory(&record->call.failure);
        record->deferral->waiter.done = on_plan_with_copies;
        record->deferral->record = record;
        memcpy(record->deferral->bindings, bindings, bytes);
    }
    plan_waiter_start(&record->deferral->waiter, copying);
    return STATUS_OK;
}

static bool is_dense(const struct plan_argument *argument)
{
    int64_t bytes = dtype_size(argument->layout.dtype);
    for (uint32_t i = 0; i < argument->layout.rank; i++)
        bytes *= argument->layout.shape[i];
    return !argument->scalar && argument->low == 0 && argument->high == bytes;
}

static enum status check_copy(struct call_record *record)
{
    const struct plan *plan = record->prepared->plan;
    const struct plan_argument *arguments = plan->arguments;
    if (plan->input_count != 1 || plan->output_count != 1 || record->call.extent_count != 2 ||
        !is_dense(&arguments[0]) || !is_dense(&arguments[1]) ||
        arguments[0].high != arguments[1].high ||
        extents_conflict(&record->extents[0], &record->extents[1]))
        return fail(&record->call.failure, STATUS_INVALID,
                    "a measured copy takes one contiguous input and a separate contiguous output "
                    "of the same size, which is not zero");
    record->copy_bytes = (uint64_t)arguments[0].high;
    return STATUS_OK;
}

static bool has_routine(const struct plan *plan)
{
    for (uint32_t i = 0; i < plan->phase_count; i++)
        if (plan->phases[i].routine)
            return true;
    return false;
}

static enum status bind_whole(struct call_record *record, const struct ring_call *copy,
                              struct binding *bindings)
{
    struct failure *failure = &record->call.failure;

    if (find_arguments(record, copy->arguments, 0, 0, bindings) || bind_plan(record, bindings))
        return failure->status;
    return copy->kind == CALL_MEASURE_COPY ? check_copy(record) : STATUS_OK;
}

static enum status bind_piece(struct call_record *record, const struct ring_call *copy,
                              struct binding *bindings)
{
    struct open_feed *feed = record->stream->feed;
    struct failure *failure = &record->call.failure;
    struct piece piece;
    struct plan_needs needs;

    if (feed_next_piece(feed, copy->piece, &piece, failure) ||
        find_arguments(record, copy->arguments, feed->feed.fed, feed_untouched(feed, &piece),
                       bindings) ||
        plan_bind(record->prepared->plan, bindings, feed->feed.fed, record->parameters, &needs,
                  failure))
        return failure->status;
    /* A formula can read its factors where they lie, though it would rather have a copy. */
    if (misplaced_arguments(record) && has_routine(record->prepared->plan))
        return fail(failure, STATUS_INVALID, "a program with a routine cannot be run in pieces");
    if (needs.copy_outputs || needs.updated_in_place)
        return fail(failure, STATUS_INVALID,
                    "this program cannot write over one of its inputs while other arrays are "
                    "streamed; use a separate output, or put every array in a buffer");
    if (feed_place_windows(feed, &piece, bindings, record, failure))
        return failure->status;

    record->feed = feed_hold(feed);
    record->call.series = &feed->series;
    record->call.phase = piece.phase;
    record->call.next_tile = piece.first_tile;
    record->call.end_tile = piece.first_tile + piece.tile_count;
    return STATUS_OK;
}

static bool is_measurement(enum call_kind kind)
{
    return kind == CALL_MEASURE || kind == CALL_MEASURE_COPY;
}

static enum status find_plan(const struct stream *stream, const struct ring_call *copy,
                             struct prepared **prepared, struct failure *failure)
{
    /* A measurement is not sliced, and keeps every other user off the device. */
    if (is_measurement(copy->kind) && !stream->tenant->is_administrator)
        return fail(
            failure, STATUS_DENIED,
            "only root and the daemon's own user may measure; start a daemon of your own for that");
    /* With no default, so that the compiler names a kind that is left out. */
    switch ((enum call_kind)copy->kind) {
    case CALL_RUN:
    case CALL_MEASURE:
    case CALL_MEASURE_COPY:
        return stream_find_plan(stream, copy->plan, prepared, failure);
    case CALL_PIECE:
        if (!stream->feed)
            return fail(failure, STATUS_INVALID, "a piece came, but the stream has no open feed");
        *prepared = stream->feed->prepared;
        return STATUS_OK;
    }
    return fail(failure, STATUS_PROTOCOL, "the worker does not know this kind of call");
}

/* The fence keeps the compiler from reading the client's memory again in place of the copy. */
static void copy_from_client(void *copy, const void *shared, size_t bytes)
{
    memcpy(copy, shared, bytes);
    atomic_signal_fence(memory_order_seq_cst);
}

static struct call_record *refuse(struct stream *stream, const struct failure *failure)
{
    struct call_record *record = record_create(stream, 0, 0);
    if (record)
        record->call.failure = *failure;
    return record;
}

static struct call_record *bind_call(struct stream *stream, struct prepared *prepared,
                                     const struct ring_call *copy,
                                     const struct ring_argument *extras)
{
    struct binding bindings[MAX_BINDINGS];
    for (uint32_t i = 0; i < prepared->plan->extra_count; i++)
        copy_from_client(&bindings[FIRST_EXTRA_BINDING + i].scalar, &extras[i], sizeof *extras);

    /* The record also fits any plan with copies that it moves on to, as those have the same
       parameters. */
    struct call_record *record =
        record_create(stream, argument_count(prepared->plan), prepared->plan->parameter_count);
    if (!record)
        return NULL;

    if (copy->kind != CALL_PIECE) {
        use_plan(record, prepared, prepared_latest(prepared));
        record->is_measured = copy->kind == CALL_MEASURE;
        record->call.failure.status = bind_whole(record, copy, bindings);
        return record;
    }
    use_plan(record, prepared, stream->feed->executable);
    record->call.failure.status = bind_piece(record, copy, bindings);
    if (record->call.failure.status || copy->piece + 1 == stream->feed->feed.piece_count)
        stream_end_feed(stream);
    return record;
}

bool call_admit(struct stream *stream, uint64_t number)
{
    const struct ring_call *slot = &stream->ring->calls[number % RING_SLOTS];
    struct ring_call copy;
    struct prepared *prepared = NULL;
    struct call_record *record = NULL;
    struct failure failure;
    bool is_on_trial = false;

    copy_from_client(&copy, slot, offsetof(struct ring_call, arguments));
    if (find_plan(stream, &copy, &prepared, &failure) ||
        tenant_check(stream->tenant, QUOTA_CALLS, 1, &failure) ||
        (prepared->suspect && suspect_judge(prepared->suspect, &is_on_trial, &failure))) {
        record = refuse(stream, &failure);
        if (copy.kind == CALL_PIECE)
            stream_end_feed(stream);
    } else {
        copy_from_client(copy.arguments, slot->arguments,
                         argument_count(prepared->plan) * sizeof *copy.arguments);
        record = bind_call(stream, prepared, &copy, ring_extra_scalars(stream->ring, number));
    }
    if (!record)
        return false;
    record->submitted_ns = copy.submitted_ns;
    record->call.admitted_ns = stream->active_ns;
    record->call.deadline_ns = copy.deadline_ns;
    record->call.alone =
        (is_measurement(copy.kind) ? ALONE_TO_MEASURE : 0) | (is_on_trial ? ALONE_ON_TRIAL : 0);
    tenant_add(stream->tenant, QUOTA_CALLS, 1);
    for (uint32_t i = 0; i < record->grant_count; i++) {
        if (record->grants[i]->lock)
            call_claim(&record->call, record->grants[i]->lock);
    }
    if (record->deferral)
        scheduler_submit_held(stream->worker->scheduler, &stream->queue, &record->call);
    else
        scheduler_submit(stream->worker->scheduler, &stream->queue, &record->call);
    if (copy.deadline_ns)
        deadlines_watch(stream);
    return true;
}

void call_stop_waiting(struct call_record *record)
{
    if (record->deferral)
        plan_waiter_cancel(&record->deferral->waiter);
}

static uint64_t less_or_zero(uint64_t a, uint64_t b)
{
    return a > b ? a - b : 0;
}

/* By the worker's own clock, as the time of submitting is whatever the client wrote. */
static void count_call(const struct call_record *record, uint64_t now_ns)
{
    const struct call *call = &record->call;
    struct tally *tally = record->stream->queue.tally;
    uint64_t began_ns = call->started_ns ? call->started_ns : now_ns;
    tally_add_call(tally, less_or_zero(began_ns, record->call.admitted_ns + record->compile_ns));
    if (call->failure.status)
        tally_add(tally, TALLY_FAILURES, 1);
}

void call_finish(struct call_record *record, struct ring_result *result, uint64_t now_ns)
{
    const struct call *call = &record->call;
    uint64_t waited_ns =
        less_or_zero(call->started_ns ? call->started_ns : now_ns, record->submitted_ns);
    count_call(record, now_ns);
    result->status = call->failure.status;
    result->tiers = call->tiers;
    result->queue_ns = less_or_zero(waited_ns, record->compile_ns);
    result->compile_ns = record->compile_ns;
    result->transfer_ns = call->transfer_ns;
    result->kernel_ns = call->kernel_ns;
    result->finished_ns = now_ns;
    /* Only up to the terminator: the rest of the buffer may still hold another user's message. */
    if (call->failure.status)
        memcpy(result->message, call->failure.message, strlen(call->failure.message) + 1);

    if (call_is_on_trial(call) && call->started_ns && !call->failure.status &&
        record->prepared->suspect->trials_left)
        record->prepared->suspect->trials_left--;
    if (call->tiers & TIER_INTERPRETED)
        promotions_note_call(record);
    tenant_refund(record->stream->tenant, QUOTA_CALLS, 1);
    if (record->feed) {
        if (call->failure.status && record->stream->feed == record->feed)
            stream_end_feed(record->stream);
        feed_release(record->feed);
    }
    for (uint32_t i = 0; i < record->grant_count; i++)
        grant_release(record->grants[i]);
    if (record->prepared)
        prepared_unpin(record->prepared, record->executable);
    free(record->deferral);
    record_destroy(record);
}
