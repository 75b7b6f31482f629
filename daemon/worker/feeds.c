#include "daemon/worker/feeds.h"

#include "daemon/worker/worker.h"
#include "daemon/worker/workspace.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    OUTPUT_ALIGNMENT = 256 /* keeps a map's tile edges where its tiling puts them */
};

enum status feed_open(struct prepared *prepared, uint64_t wanted, uint64_t window_bytes,
                      struct open_feed **feed, struct failure *failure)
{
    const struct plan *plan = prepared->plan;
    if (wanted >> (plan->input_count + plan->output_count))
        return fail(failure, STATUS_INVALID, "the feed names an argument that the plan lacks");
    if (!window_bytes)
        return fail(failure, STATUS_INVALID, "a feed's windows cannot be empty");

    struct open_feed *opened = calloc(1, sizeof *opened);
    if (!opened)
        return fail_no_memory(failure);
    opened->prepared = prepared;
    opened->executable = prepared_pin(prepared, prepared_latest(prepared));
    feed_init(&opened->feed, plan, opened->executable->tilings, wanted, window_bytes);
    *feed = feed_hold(opened);
    return STATUS_OK;
}

void feed_release(struct open_feed *feed)
{
    if (--feed->holds)
        return;
    const struct worker *worker = feed->prepared->worker;
    bool finished = !feed->series.broken && feed->accepted_pieces == feed->feed.piece_count;
    if (feed->accepted_pieces)
        workspace_give_back(worker->table, worker->backend, feed->prepared->tenant,
                            feed->executable, feed->series.workspace, finished);
    prepared_unpin(feed->prepared, feed->executable);
    free(feed);
}

enum status feed_describe_piece(const struct open_feed *feed, uint64_t index, struct piece *piece,
                                struct failure *failure)
{
    if (index >= feed->feed.piece_count)
        return fail(failure, STATUS_INVALID, "there is no piece %" PRIu64 " in a feed of %" PRIu64,
                    index, feed->feed.piece_count);
    feed_piece(&feed->feed, feed->prepared->plan, feed->executable->tilings, index, piece);
    return STATUS_OK;
}

enum status feed_next_piece(const struct open_feed *feed, uint64_t index, struct piece *piece,
                            struct failure *failure)
{
    if (index != feed->accepted_pieces)
        return fail(failure, STATUS_INVALID, "piece %" PRIu64 " came where %" PRIu64 " was due",
                    index, feed->accepted_pieces);
    return feed_describe_piece(feed, index, piece, failure);
}

uint64_t feed_untouched(const struct open_feed *feed, const struct piece *piece)
{
    uint64_t untouched = 0;
    for (uint32_t i = 0; i < LIMIT_ARGUMENTS; i++) {
        if (feed->feed.fed >> i & 1 && !piece->spans[i].count)
            untouched |= (uint64_t)1 << i;
    }
    return untouched;
}

static enum status place_window(uint32_t index, struct span span, const struct binding *binding,
                                struct call_record *record, struct failure *failure)
{
    const struct plan *plan = record->prepared->plan;
    const char *name = plan->arguments[index].name;
    uint64_t element_size = dtype_size(plan->arguments[index].layout.dtype);
    uint64_t bytes = span.count * element_size;
    struct extent window = {binding->memory, binding->offset, binding->offset + bytes,
                            index >= plan->input_count};

    if (binding->offset % FEED_ALIGNMENT)
        return fail(failure, STATUS_INVALID,
                    "the window of '%s' does not start at a multiple of %d bytes", name,
                    FEED_ALIGNMENT);
    if (binding->offset > binding->memory_size || bytes > binding->memory_size - binding->offset)
        return fail(failure, STATUS_INVALID,
                    "the window of '%s' needs %" PRIu64 " bytes at offset %" PRIu64
                    ", but its buffer has %" PRIu64,
                    name, bytes, binding->offset, binding->memory_size);
    if (window.written && binding->read_only)
        return fail(failure, STATUS_DENIED, "the window of '%s' is in a read-only buffer", name);
    for (uint32_t i = 0; i < record->call.extent_count; i++) {
        if (extents_conflict(&window, &record->extents[i]))
            return fail(failure, STATUS_INVALID,
                        "the window of '%s' overlaps another array, and one of them is an output",
                        name);
    }
    record->extents[record->call.extent_count++] = window;
    record->call.job.addresses[index] -= span.first * element_size;
    return STATUS_OK;
}

/* A misaligned output shifts the tiles' edges, so a piece would write outside the window of a fed
   output. */
static enum status check_tile_edges(const struct open_feed *feed, const struct piece *piece,
                                    const struct job *job, struct failure *failure)
{
    const struct plan *plan = feed->prepared->plan;
    const struct phase *phase = &plan->phases[piece->phase];
    const struct operand *misaligned = NULL;
    bool writes_window = false;
    if (!job->executable->tilings[piece->phase].slack)
        return STATUS_OK;

    for (uint32_t i = 0; i < phase->operand_count; i++) {
        const struct operand *operand = &phase->operands[i];
        if (!operand->stored || operand->home != HOME_ARGUMENT)
            continue;
        writes_window |= feed->feed.fed >> operand->argument & 1;
        if ((job->addresses[operand->argument] + operand_start(operand, job->parameters)) %
            OUTPUT_ALIGNMENT)
            misaligned = operand;
    }
    if (writes_window && misaligned)
        return fail(failure, STATUS_INVALID,
                    "beside a streamed output, '%s' must start at a multiple of %d bytes",
                    plan->arguments[misaligned->argument].name, OUTPUT_ALIGNMENT);
    return STATUS_OK;
}

/* Called at the first piece, and not on opening: a client closes a feed unused if feeding would
   gain nothing. */
static enum status reserve_workspace(struct open_feed *feed, struct failure *failure)
{
    const struct worker *worker = feed->prepared->worker;
    return workspace_take(worker->table, worker->backend, feed->prepared->tenant, feed->executable,
                          false, &feed->series.workspace, failure);
}

enum status feed_place_windows(struct open_feed *feed, const struct piece *piece,
                               const struct binding *bindings, struct call_record *record,
                               struct failure *failure)
{
    for (uint32_t i = 0; i < LIMIT_ARGUMENTS; i++) {
        if (feed->feed.fed >> i & 1 && piece->spans[i].count &&
            place_window(i, piece->spans[i], &bindings[i], record, failure))
            return failure->status;
    }
    if (check_tile_edges(feed, piece, &record->call.job, failure) ||
        (!feed->accepted_pieces && reserve_workspace(feed, failure)))
        return failure->status;
    feed->accepted_pieces++;
    return STATUS_OK;
}
