#include "client/lib/feed.h"

#include "client/lib/buffer.h"
#include "client/lib/overlap.h"
#include "proto/clock.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

enum {
    DEPTH = 2, /* windows of each array: one is filled while the other's piece runs */
    ALIGNMENT = 256,
    /* Outputs can be fed only if every output that is a view has this alignment. */
    VIEW_ALIGNMENT = 256,
    WHOLE_CALL_BYTES = 1 << 20,   /* a call that copies up to this much runs in one piece */
    WHOLE_ARRAY_BYTES = 64 << 10, /* an array up to this size is copied whole */
    MIN_WINDOW_BYTES = 256 << 10,
    MAX_WINDOW_BYTES = 4 << 20,
    ALL_WINDOWS_BYTES = 32 << 20,
    MIN_BUFFER_BYTES = 16 << 10,
    KEPT_BUFFER_BYTES = 48 << 20, /* a larger buffer is freed after its call */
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
    uint64_t feedable;
    uint64_t fed;
    uint64_t piece_count;
    uint64_t start[LIMIT_ARGUMENTS]; /* of a copied array, or of its first window */
    uint64_t room[LIMIT_ARGUMENTS];  /* its bytes, or those of each window */
    /* A temporary for an output that would overwrite unread input. */
    void *deferred[LIMIT_ARGUMENTS];

    uint64_t pushed;
    uint64_t retired;
    bool refused; /* the worker found the first piece invalid, so nothing has run */
    kiln_ticket tickets[DEPTH];
    struct spans spans[DEPTH + 1]; /* of the pieces that run, and of the next */
};

static uint32_t lowest(uint64_t bits)
{
    return (uint32_t)__builtin_ctzll(bits);
}

static uint64_t element_bytes(const struct call_argument *operand)
{
    return dtype_size(operand->layout.dtype);
}

static uint64_t element_count(const struct call_argument *operand)
{
    return operand->bytes / element_bytes(operand);
}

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
    if (call->copied_bytes <= WHOLE_CALL_BYTES)
        return 0;
    for (uint32_t i = call->input_count; i < call->count; i++) {
        if (is_misaligned_view(&call->operands[i]))
            return call->copied & call_input_bits(call);
    }
    return call->copied;
}

static void choose_windows(const struct client_call *call, uint64_t feedable, Wire__OpenFeed *open)
{
    uint64_t largest = 0;
    uint64_t windows = 0;
    for (uint64_t bits = feedable; bits; bits &= bits - 1) {
        uint64_t bytes = call->operands[lowest(bits)].bytes;
        if (bytes > WHOLE_ARRAY_BYTES) {
            open->wanted |= operand_bit(lowest(bits));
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
        uint32_t i = lowest(bits);
        const struct call_argument *operand = &feeder->call->operands[i];
        uint64_t elements = MIN(feed->window_elements[i], element_count(operand));
        feeder->room[i] = roundup(elements * element_bytes(operand), (uint64_t)ALIGNMENT);
    }
    feeder->fed = feed->fed;
    if (feed->fed)
        feeder->piece_count = feed->piece_count;
    return STATUS_OK;
}

/* With nothing fed, the call runs as one ordinary piece. */
static enum status open_feed(struct feeder *feeder, struct failure *failure)
{
    Wire__OpenFeed open = WIRE__OPEN_FEED__INIT;
    open.plan = feeder->call->plan;
    choose_windows(feeder->call, feeder->feedable, &open);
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
        uint32_t i = lowest(bits);
        const struct call_argument *operand = &feeder->call->operands[i];
        uint64_t count = spans->count[i] = piece->count[i];
        uint64_t first = spans->first[i] = count ? piece->first[i] : 0;
        if (count > element_count(operand) || first > element_count(operand) - count ||
            count * element_bytes(operand) > feeder->room[i])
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
    if (!feeder->fed || piece >= feeder->piece_count)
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

/* Defers an output that is also a fed input, if a piece would read what an earlier one wrote. */
static enum status protect_twins(struct feeder *feeder, uint32_t output, struct failure *failure)
{
    uint64_t twins = overlap_twins(feeder->call, output) & feeder->fed;
    uint64_t written = 0;
    bool hazard = false;

    for (uint64_t piece = 0; twins && !hazard && piece < feeder->piece_count; piece++) {
        enum status status = ask_for_spans(feeder, piece, failure);
        if (status)
            return status;
        const struct spans *spans = spans_of(feeder, piece);
        for (uint64_t bits = twins; bits; bits &= bits - 1)
            hazard |= spans->count[lowest(bits)] && spans->first[lowest(bits)] < written;
        written = MAX(written, spans->first[output] + spans->count[output]);
    }
    if (!hazard)
        return STATUS_OK;
    feeder->deferred[output] = malloc(feeder->call->operands[output].bytes);
    return feeder->deferred[output] ? STATUS_OK : fail_no_memory(failure);
}

static enum status grow_buffer(kiln_stream *stream, uint64_t bytes, struct failure *failure)
{
    uint64_t size = kiln_buffer_size(stream->windows);
    if (stream->windows && size >= bytes)
        return STATUS_OK;
    kiln_buffer_release(stream->windows);
    stream->windows = NULL;
    size = MAX(MIN_BUFFER_BYTES, MIN(size * 2, KEPT_BUFFER_BYTES));
    return buffer_create_host(stream->connection, MAX(bytes, size), &stream->windows, failure);
}

/* Gives every copied array its place in the stream's buffer. */
static enum status lay_out(struct feeder *feeder, struct failure *failure)
{
    struct client_call *call = feeder->call;
    uint64_t end = 0;
    for (uint64_t bits = call->copied; bits; bits &= bits - 1) {
        uint32_t i = lowest(bits);
        bool fed = feeder->fed & operand_bit(i);
        if (!fed)
            feeder->room[i] = roundup(call->operands[i].bytes, (uint64_t)ALIGNMENT);
        call->operands[i].offset = feeder->start[i] = end;
        end += feeder->room[i] * (fed ? MIN(DEPTH, feeder->piece_count) : 1);
    }

    enum status status = grow_buffer(feeder->stream, end, failure);
    if (status)
        return status;
    for (uint64_t bits = call->copied; bits; bits &= bits - 1)
        call->operands[lowest(bits)].buffer = feeder->stream->windows;
    status = check_worker(feeder, failure);
    return status ? status : stream_restore(feeder->stream, failure);
}

static uint64_t window_offset(const struct feeder *feeder, uint32_t index, uint64_t piece)
{
    bool fed = feeder->fed & operand_bit(index);
    return feeder->start[index] + (fed ? piece % DEPTH * feeder->room[index] : 0);
}

static enum status copy_array(struct feeder *feeder, uint32_t index, uint64_t piece,
                              struct failure *failure)
{
    const struct call_argument *operand = &feeder->call->operands[index];
    bool fed = feeder->fed & operand_bit(index);
    bool is_input = feeder->inputs & operand_bit(index);
    uint64_t first = fed ? spans_of(feeder, piece)->first[index] : 0;
    uint64_t count = fed ? spans_of(feeder, piece)->count[index] : element_count(operand);
    unsigned char *window = feeder->stream->windows->data + window_offset(feeder, index, piece);
    if (!count)
        return STATUS_OK;

    if (operand->transfer) {
        if (operand->transfer(operand->data, first, count, window) == 0)
            return STATUS_OK;
        return fail(failure, STATUS_CANCELLED, "the transfer function of '%s' failed",
                    operand->name);
    }
    unsigned char *memory =
        fed && feeder->deferred[index] ? feeder->deferred[index] : operand->data;
    memory += first * element_bytes(operand);
    memcpy(is_input ? window : memory, is_input ? memory : window, count * element_bytes(operand));
    return STATUS_OK;
}

/* Fills the windows of the inputs among `arrays`, and empties those of the outputs. */
static enum status copy_arrays(struct feeder *feeder, uint64_t arrays, uint64_t piece,
                               struct failure *failure)
{
    if (!arrays)
        return STATUS_OK;
    enum status status = STATUS_OK;
    uint64_t start = clock_ns();
    for (; arrays && !status; arrays &= arrays - 1)
        status = copy_array(feeder, lowest(arrays), piece, failure);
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
    return status;
}

static enum status retire_piece(struct feeder *feeder, struct failure *failure)
{
    uint64_t piece = feeder->retired;
    enum status status = await_piece(feeder, failure);
    return status ? status : copy_arrays(feeder, feeder->fed & ~feeder->inputs, piece, failure);
}

static enum status push_piece(struct feeder *feeder, struct failure *failure)
{
    uint64_t piece = feeder->pushed;
    enum status status = copy_arrays(feeder, feeder->fed & feeder->inputs, piece, failure);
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
        feeder->call->operands[lowest(bits)].offset = window_offset(feeder, lowest(bits), piece);
    struct pending_call *flight =
        stream_push(feeder->stream, feeder->fed ? CALL_PIECE : CALL_RUN, piece);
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
    while (feeder->retired < feeder->pushed)
        await_piece(feeder, &later);
    return status;
}

static enum status run(struct feeder *feeder, struct failure *failure)
{
    enum status status = open_feed(feeder, failure);
    uint64_t whole = feeder->call->copied & ~feeder->fed;

    for (uint64_t bits = feeder->fed & ~feeder->inputs; bits && !status; bits &= bits - 1)
        status = protect_twins(feeder, lowest(bits), failure);
    if (!status)
        status = lay_out(feeder, failure);
    if (!status)
        status = copy_arrays(feeder, whole & feeder->inputs, 0, failure);
    if (!status)
        status = run_pieces(feeder, failure);
    return status ? status : copy_arrays(feeder, whole & ~feeder->inputs, 0, failure);
}

static enum status attempt(struct feeder *feeder, struct failure *failure)
{
    const struct client_call *call = feeder->call;
    enum status status = run(feeder, failure);
    if (feeder->fed && (status || !feeder->piece_count))
        close_feed(feeder);
    for (uint32_t i = call->input_count; i < call->count; i++) {
        if (feeder->deferred[i] && !status)
            memcpy(call->operands[i].data, feeder->deferred[i], call->operands[i].bytes);
        free(feeder->deferred[i]);
    }
    return status;
}

static void feeder_init(struct feeder *feeder, kiln_stream *stream, uint64_t feedable,
                        kiln_timings *timings)
{
    *feeder = (struct feeder){.stream = stream,
                              .call = &stream->call,
                              .timings = timings,
                              .losses = stream->losses,
                              .inputs = call_input_bits(&stream->call),
                              .feedable = feedable,
                              .piece_count = 1};
}

enum status feed_run(kiln_stream *stream, kiln_timings *timings, struct failure *failure)
{
    struct client_call *call = &stream->call;
    struct feeder feeder;
    timings->bytes = call->bytes;
    timings->compile_us = (double)call->prepare_ns * 1e-3;
    call->prepare_ns = 0; /* or each piece would count it */

    feeder_init(&feeder, stream, feedable_arrays(call), timings);
    enum status status = attempt(&feeder, failure);
    /*
     * The worker refuses to feed an in-place call that needs a temporary. Only it can tell which
     * calls do, so try again with whole arrays.
     */
    if (feeder.fed && feeder.refused && feeder.losses == stream->losses &&
        overlap_has_view_in_place(call)) {
        feeder_init(&feeder, stream, 0, timings);
        status = attempt(&feeder, failure);
    }
    if (kiln_buffer_size(stream->windows) > KEPT_BUFFER_BYTES) {
        kiln_buffer_release(stream->windows);
        stream->windows = NULL;
    }
    return status;
}
