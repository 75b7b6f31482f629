#include "client/lib/feed.h"

#include "client/lib/buffer.h"
#include "client/lib/overlap.h"
#include "proto/clock.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

enum {
    DEPTH = 2, /* windows of each array: one is filled while the other's piece runs */
    /* Outputs can be fed only if every output that is a view has this alignment. */
    VIEW_ALIGNMENT = 256,
    WHOLE_ARRAY_BYTES = 64 << 10, /* an array up to this size is copied whole */
    MIN_WINDOW_BYTES = 256 << 10,
    MAX_WINDOW_BYTES = 4 << 20,
    ALL_WINDOWS_BYTES = 32 << 20,
};

/* The elements that each fed array's window holds. */
struct spans {
    uint64_t first[LIMIT_ARGUMENTS];
    uint64_t count[LIMIT_ARGUMENTS];
};

struct feeder {
    kiln_stream *stream;
    struct client_call *call;
    kiln_timings *timings;
    uint64_t losses; /* stream->losses when the call began */
    uint64_t inputs; /* a bit for each */
    uint64_t fed;
    uint64_t piece_count;
    uint64_t start[LIMIT_ARGUMENTS]; /* of a fed array's first window */
    uint64_t room[LIMIT_ARGUMENTS];  /* of each of its windows */
    /* Stands in for an input that the call overwrites, or an output that would overwrite one. */
    unsigned char *spare[LIMIT_ARGUMENTS];

    uint64_t pushed;
    uint64_t retired;
    bool refused; /* the worker found the first piece invalid, so nothing has run */
    kiln_ticket tickets[DEPTH];
    struct spans spans[DEPTH + 1]; /* of the pieces that run, and of the next */
};

/* Fails if the worker was replaced during the call, since its feed and plan are then gone. */
static enum status check_worker(const struct feeder *feeder, struct failure *failure)
{
    if (feeder->stream->losses == feeder->losses)
        return STATUS_OK;
    return fail(failure, STATUS_WORKER_LOST,
                "the worker was lost during the call, whose outputs are undefined");
}

static void close_feed(struct feeder *feeder)
{
    Wire__Empty empty = WIRE__EMPTY__INIT;
    Wire__StreamRequest request = WIRE__STREAM_REQUEST__INIT;
    request.kind_case = WIRE__STREAM_REQUEST__KIND_CLOSE_FEED;
    request.close_feed = &empty;
    struct frame reply;
    struct failure ignored; /* it may have ended by itself */
    if (!check_worker(feeder, &ignored) &&
        !stream_ask(feeder->stream, &request, WIRE__STREAM_REPLY__KIND_DONE, &reply, &ignored))
        frame_free(&reply);
}

static bool is_misaligned_view(const struct call_argument *operand)
{
    bool reversed = false;
    for (uint32_t i = 0; i < operand->layout.rank; i++)
        reversed |= operand->layout.strides[i] < 0;
    return operand->kind == KILN_ARG_VIEW && (reversed || operand->offset % VIEW_ALIGNMENT);
}

static uint64_t feedable_arrays(const struct client_call *call)
{
    for (uint32_t i = call->input_count; i < call->count; i++) {
        if (is_misaligned_view(&call->operands[i]))
            return call->copied & call_input_bits(call) & ~call->cropped;
    }
    return call->copied & ~call->cropped;
}

static void choose_windows(const struct client_call *call, uint64_t feedable, Wire__OpenFeed *open)
{
    uint64_t largest = 0;
    uint64_t windows = 0;
    for (uint64_t bits = feedable; bits; bits &= bits - 1) {
        uint64_t bytes = call->operands[lowest_operand(bits)].bytes;
        if (bytes > WHOLE_ARRAY_BYTES) {
            open->wanted |= operand_bit(lowest_operand(bits));
            largest = MAX(largest, bytes);
            windows += DEPTH;
        }
    }
    if (windows) {
        uint64_t most = MIN(MAX_WINDOW_BYTES, ALL_WINDOWS_BYTES / windows);
        open->window_bytes = MAX(MIN_WINDOW_BYTES, MIN(most, largest / 8));
    }
}

static enum status accept_feed(struct feeder *feeder, const Wire__Feed *feed, uint64_t wanted,
                               struct failure *failure)
{
    if (feed->fed & ~wanted || (feed->fed && feed->n_window_elements != feeder->call->count))
        return fail_transport(failure, -EBADMSG);
    for (uint64_t bits = feed->fed; bits; bits &= bits - 1) {
        uint32_t i = lowest_operand(bits);
        const struct call_argument *operand = &feeder->call->operands[i];
        uint64_t elements = MIN(feed->window_elements[i], operand->host.count);
        feeder->room[i] =
            roundup(elements * operand->host.element_bytes, (uint64_t)STAGING_ALIGNMENT);
    }
    feeder->fed = feed->fed;
    feeder->piece_count = feed->piece_count;
    return STATUS_OK;
}

static enum status open_feed(struct feeder *feeder, struct failure *failure)
{
    Wire__OpenFeed open = WIRE__OPEN_FEED__INIT;
    open.plan = feeder->call->plan;
    choose_windows(feeder->call, feedable_arrays(feeder->call), &open);
    if (!open.wanted)
        return STATUS_OK;

    Wire__StreamRequest request = WIRE__STREAM_REQUEST__INIT;
    request.kind_case = WIRE__STREAM_REQUEST__KIND_OPEN_FEED;
    request.open_feed = &open;
    struct frame reply;
    enum status status =
        stream_ask(feeder->stream, &request, WIRE__STREAM_REPLY__KIND_FEED, &reply, failure);
    if (status)
        return status;
    status = accept_feed(feeder, stream_reply(&reply)->feed, open.wanted, failure);
    frame_free(&reply);
    if (!feeder->fed)
        close_feed(feeder);
    return status;
}

static enum status accept_piece(const struct feeder *feeder, const Wire__Piece *piece,
                                struct spans *spans, struct failure *failure)
{
    if (piece->n_first != feeder->call->count || piece->n_count != feeder->call->count)
        return fail_transport(failure, -EBADMSG);
    for (uint64_t bits = feeder->fed; bits; bits &= bits - 1) {
        uint32_t i = lowest_operand(bits);
        const struct call_argument *operand = &feeder->call->operands[i];
        uint64_t count = spans->count[i] = piece->count[i];
        uint64_t first = spans->first[i] = count ? piece->first[i] : 0;
        if (count > operand->host.count || first > operand->host.count - count ||
            count * operand->host.element_bytes > feeder->room[i])
            return fail_transport(failure, -EBADMSG);
    }
    return STATUS_OK;
}

static struct spans *spans_of(struct feeder *feeder, uint64_t piece)
{
    return &feeder->spans[piece % (DEPTH + 1)];
}

static enum status ask_for_spans(struct feeder *feeder, uint64_t piece, struct failure *failure)
{
    if (piece >= feeder->piece_count)
        return STATUS_OK;
    Wire__PieceIndex index = WIRE__PIECE_INDEX__INIT;
    index.index = piece;
    Wire__StreamRequest request = WIRE__STREAM_REQUEST__INIT;
    request.kind_case = WIRE__STREAM_REQUEST__KIND_PIECE;
    request.piece = &index;

    struct frame reply;
    enum status status = check_worker(feeder, failure);
    if (!status)
        status =
            stream_ask(feeder->stream, &request, WIRE__STREAM_REPLY__KIND_PIECE, &reply, failure);
    if (status)
        return status;
    status = accept_piece(feeder, stream_reply(&reply)->piece, spans_of(feeder, piece), failure);
    frame_free(&reply);
    return status;
}

/* Finds whether a piece would read, from one of `twins`, what an earlier one wrote to `output`. */
static enum status find_hazard(struct feeder *feeder, uint32_t output, uint64_t twins, bool *hazard,
                               struct failure *failure)
{
    uint64_t written = 0;
    for (uint64_t piece = 0; twins && !*hazard && piece < feeder->piece_count; piece++) {
        enum status status = ask_for_spans(feeder, piece, failure);
        if (status)
            return status;
        const struct spans *spans = spans_of(feeder, piece);
        for (uint64_t bits = twins; bits; bits &= bits - 1)
            *hazard |=
                spans->count[lowest_operand(bits)] && spans->first[lowest_operand(bits)] < written;
        written = MAX(written, spans->first[output] + spans->count[output]);
    }
    return STATUS_OK;
}

/* An input's spare is filled now, and an output's is copied out after the last piece. */
static enum status give_spare(struct feeder *feeder, uint32_t index, struct failure *failure)
{
    const struct call_argument *operand = &feeder->call->operands[index];
    unsigned char **spare = &feeder->spare[index];
    if (*spare)
        return STATUS_OK;
    *spare = malloc(operand->bytes);
    if (!*spare)
        return fail(failure, STATUS_NO_MEMORY,
                    "no memory for a copy of '%s', which shares memory with another array",
                    operand->name);
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): feed_run() frees every spare */
    if (index >= feeder->call->input_count)
        return STATUS_OK;
    return host_array_copy(&operand->host, COPY_IN, 0, operand->host.count, *spare, failure);
}

/* Sees to it that no piece reads what this output has had written to it. */
static enum status protect_inputs(struct feeder *feeder, uint32_t output, struct sharing sharing,
                                  struct failure *failure)
{
    enum status status = STATUS_OK;
    if (feeder->fed & operand_bit(output)) {
        bool hazard = sharing.others;
        status = find_hazard(feeder, output, sharing.twins, &hazard, failure);
        return !status && hazard ? give_spare(feeder, output, failure) : status;
    }
    for (uint64_t bits = sharing.others; bits && !status; bits &= bits - 1)
        status = give_spare(feeder, lowest_operand(bits), failure);
    return status;
}

static enum status lay_out(struct feeder *feeder, struct failure *failure)
{
    struct client_call *call = feeder->call;
    for (uint64_t bits = feeder->fed; bits; bits &= bits - 1)
        call->operands[lowest_operand(bits)].room =
            feeder->room[lowest_operand(bits)] * MIN(DEPTH, feeder->piece_count);
    enum status status = staging_place(feeder->stream, STAGING_FOR_ONE_CALL, failure);
    for (uint64_t bits = feeder->fed; bits; bits &= bits - 1) {
        struct call_argument *operand = &call->operands[lowest_operand(bits)];
        feeder->start[lowest_operand(bits)] = operand->offset;
        operand->room = operand->bytes;
    }
    if (!status)
        status = check_worker(feeder, failure);
    return status ? status : stream_restore(feeder->stream, failure);
}

static uint64_t window_offset(const struct feeder *feeder, uint32_t index, uint64_t piece)
{
    return feeder->start[index] + piece % DEPTH * feeder->room[index];
}

static enum status copy_window(struct feeder *feeder, uint32_t index, uint64_t piece,
                               struct failure *failure)
{
    const struct host_array *array = &feeder->call->operands[index].host;
    const struct spans *spans = spans_of(feeder, piece);
    struct host_array spare = {.data = feeder->spare[index], .element_bytes = array->element_bytes};
    return host_array_copy(
        spare.data ? &spare : array, feeder->inputs & operand_bit(index) ? COPY_IN : COPY_OUT,
        spans->first[index], spans->count[index],
        feeder->call->staging->data + window_offset(feeder, index, piece), failure);
}

/* Copies fed arrays by the piece, and others whole. */
static enum status copy_arrays(struct feeder *feeder, uint64_t arrays,
                               enum copy_direction direction, uint64_t piece,
                               struct failure *failure)
{
    if (!arrays)
        return STATUS_OK;
    uint64_t start = clock_ns();
    enum status status = staging_copy(feeder->call, arrays & ~feeder->fed, direction, failure);
    for (uint64_t bits = arrays & feeder->fed; bits && !status; bits &= bits - 1)
        status = copy_window(feeder, lowest_operand(bits), piece, failure);
    feeder->timings->transfer_us += (double)(clock_ns() - start) * 1e-3;
    return status;
}

static enum status await_piece(struct feeder *feeder, struct failure *failure)
{
    kiln_timings piece;
    kiln_ticket ticket = feeder->tickets[feeder->retired++ % DEPTH];
    enum status status = stream_finish(feeder->stream, ticket, &piece, failure);
    feeder->refused |= feeder->retired == 1 && status == STATUS_INVALID;
    feeder->timings->queue_us += piece.queue_us;
    feeder->timings->compile_us += piece.compile_us;
    feeder->timings->transfer_us += piece.transfer_us;
    feeder->timings->kernel_us += piece.kernel_us;
    feeder->timings->tiers |= piece.tiers;
    return status;
}

static enum status retire_piece(struct feeder *feeder, struct failure *failure)
{
    uint64_t piece = feeder->retired;
    enum status status = await_piece(feeder, failure);
    return status ? status
                  : copy_arrays(feeder, feeder->fed & ~feeder->inputs, COPY_OUT, piece, failure);
}

static enum status push_piece(struct feeder *feeder, struct failure *failure)
{
    uint64_t piece = feeder->pushed;
    if (!patience_lasts(&feeder->stream->patience))
        return fail_interrupted(failure);
    enum status status = copy_arrays(feeder, feeder->fed & feeder->inputs, COPY_IN, piece, failure);
    /* Asked for now, so that filling the next window need not wait for a busy worker's answer. */
    if (!status)
        status = ask_for_spans(feeder, piece + 1, failure);
    if (!status)
        status = check_worker(feeder, failure);
    if (!status)
        status = stream_reserve(feeder->stream, failure);
    if (status)
        return status;

    for (uint64_t bits = feeder->fed; bits; bits &= bits - 1)
        feeder->call->operands[lowest_operand(bits)].offset =
            window_offset(feeder, lowest_operand(bits), piece);
    struct pending_call *flight = stream_push(feeder->stream, CALL_PIECE, piece);
    feeder->tickets[feeder->pushed++ % DEPTH] = flight->outcome.ticket;
    return STATUS_OK;
}

/* If an earlier piece failed, that closed the feed and caused `status`, so report the piece. */
static enum status give_up(struct feeder *feeder, enum status status, struct failure *failure)
{
    struct failure of_piece;
    if (feeder->retired < feeder->pushed && await_piece(feeder, &of_piece)) {
        *failure = of_piece;
        return of_piece.status;
    }
    return status;
}

static enum status run_pieces(struct feeder *feeder, struct failure *failure)
{
    enum status status = ask_for_spans(feeder, 0, failure);
    while (!status && feeder->retired < feeder->piece_count) {
        if (feeder->pushed == feeder->piece_count || feeder->pushed - feeder->retired == DEPTH)
            status = retire_piece(feeder, failure);
        else if ((status = push_piece(feeder, failure)))
            status = give_up(feeder, status, failure);
    }
    struct failure later;
    while (feeder->retired < feeder->pushed) {
        if (await_piece(feeder, &later) == STATUS_TIMEOUT) {
            *failure = later;
            status = STATUS_TIMEOUT;
        }
    }
    return status;
}

static enum status run(struct feeder *feeder, struct failure *failure)
{
    const struct client_call *call = feeder->call;
    uint64_t whole = call->copied & ~feeder->fed;
    struct sharing sharing[LIMIT_OUTPUTS];
    enum status status = STATUS_OK;

    overlap_find_sharing(call, feeder->fed, sharing);
    for (uint32_t i = call->input_count; i < call->count && !status; i++)
        status = protect_inputs(feeder, i, sharing[i - call->input_count], failure);
    if (!status)
        status = lay_out(feeder, failure);
    if (!status)
        status = copy_arrays(feeder, whole & (feeder->inputs | call->cropped), COPY_IN, 0, failure);
    if (!status)
        status = run_pieces(feeder, failure);
    for (uint32_t i = call->input_count; i < call->count && !status; i++) {
        const struct host_array *output = &call->operands[i].host;
        if (feeder->spare[i])
            status = host_array_copy(output, COPY_OUT, 0, output->count, feeder->spare[i], failure);
    }
    return status ? status : copy_arrays(feeder, whole & ~feeder->inputs, COPY_OUT, 0, failure);
}

enum status feed_run(kiln_stream *stream, kiln_timings *timings, bool *ran, struct failure *failure)
{
    struct client_call *call = &stream->call;
    struct feeder feeder = {.stream = stream,
                            .call = call,
                            .timings = timings,
                            .losses = stream->losses,
                            .inputs = call_input_bits(call)};
    enum status status = open_feed(&feeder, failure);
    *ran = feeder.fed;
    if (!feeder.fed)
        return status ? status : check_worker(&feeder, failure);

    uint64_t prepare_ns = call->prepare_ns;
    timings->bytes = call->bytes;
    timings->compile_us = (double)prepare_ns * 1e-3;
    call->prepare_ns = 0; /* or each piece would count it */
    status = run(&feeder, failure);
    call->prepare_ns = prepare_ns;
    if (status || !feeder.piece_count)
        close_feed(&feeder);
    staging_end_call(stream);
    for (uint32_t i = 0; i < call->count; i++)
        free(feeder.spare[i]);

    /*
     * The worker refuses to feed an in-place call that needs a temporary. Only it can tell which
     * calls do, so any such call is tried again with whole arrays.
     */
    if (!feeder.refused || feeder.losses != stream->losses || !overlap_may_be_in_place(call))
        return status;
    *ran = false;
    return STATUS_OK;
}

enum status feed_probe(kiln_stream *stream, uint64_t *fed, struct failure *failure)
{
    struct plan_slot *slot = &stream->plans.slots[stream->call.plan];
    uint64_t feedable = feedable_arrays(&stream->call);
    if (slot->feedable != feedable) {
        struct feeder feeder = {.stream = stream, .call = &stream->call, .losses = stream->losses};
        enum status status = open_feed(&feeder, failure);
        if (feeder.fed)
            close_feed(&feeder);
        if (status || (status = check_worker(&feeder, failure)))
            return status;
        slot->feedable = feedable;
        slot->fed = feeder.fed;
    }
    *fed = slot->fed;
    return STATUS_OK;
}
