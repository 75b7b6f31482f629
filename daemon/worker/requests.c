/* The requests on a stream's socket, which are answered in order. */
#include "daemon/worker/feeds.h"
#include "daemon/worker/listing.h"
#include "daemon/worker/promotions.h"
#include "daemon/worker/stream.h"
#include "daemon/worker/worker.h"
#include "proto/clock.h"
#include "proto/convert.h"

/* A client would wait for ever for a lost reply, so it gets a hang-up instead. */
void stream_reply(struct stream *stream, const Wire__StreamReply *message)
{
    if (channel_send(&stream->channel, &message->base, NULL, 0))
        stream_close(stream);
    else
        ring_note_message(&stream->ring->finished);
}

void stream_reply_failure(struct stream *stream, const struct failure *failure)
{
    Wire__Failure wire_failure = failure_to_wire(failure);
    Wire__StreamReply message = WIRE__STREAM_REPLY__INIT;
    message.kind_case = WIRE__STREAM_REPLY__KIND_FAILURE;
    message.failure = &wire_failure;
    stream_reply(stream, &message);
}

/* Admits the calls that the client wrote before this request, so that the request does not affect
   them. False if that closed the stream. */
static bool admit_earlier_calls(struct stream *stream)
{
    stream_admit(stream, clock_ns());
    return !stream->closing;
}

static void reply_prepared(struct stream *stream, const struct prepared *prepared,
                           uint64_t compile_ns)
{
    const struct plan *plan = prepared->plan;
    Wire__Layout layouts[LIMIT_OUTPUTS];
    Wire__Argument outputs[LIMIT_OUTPUTS];
    Wire__Argument *pointers[LIMIT_OUTPUTS];
    for (uint32_t i = 0; i < plan->output_count; i++) {
        struct plan_argument *output = &plan->arguments[plan->input_count + i];
        layouts[i] = layout_to_wire(&output->layout);
        outputs[i] = (Wire__Argument)WIRE__ARGUMENT__INIT;
        outputs[i].name = output->name;
        outputs[i].layout = &layouts[i];
        if (output->cropped_twin) {
            outputs[i].twins = output->cropped_twin;
            outputs[i].first = output->first_kept;
            outputs[i].count = (uint64_t)output->high / dtype_size(output->layout.dtype);
        }
        outputs[i].selected_with = output->selected_with;
        outputs[i].length_given_by = output->length_given_by;
        pointers[i] = &outputs[i];
    }

    Wire__Prepared body = WIRE__PREPARED__INIT;
    body.n_outputs = plan->output_count;
    body.outputs = pointers;
    body.takes_capacity = plan->takes_capacity;
    body.compile_ns = compile_ns;
    body.bytes = plan->bytes;
    body.minds_places = plan->minds_places;
    body.guard.len = plan->guard.step_count * sizeof *plan->guard.steps;
    body.guard.data = (uint8_t *)plan->guard.steps;
    if (prepared->executable && prepared->executable->variant)
        body.variant = (char *)prepared->executable->variant;
    if (prepared->source)
        body.source = prepared->source;

    Wire__StreamReply message = WIRE__STREAM_REPLY__INIT;
    message.kind_case = WIRE__STREAM_REPLY__KIND_PREPARED;
    message.prepared = &body;
    stream_reply(stream, &message);
}

static void install_plan(struct stream *stream, struct prepared *prepared, uint64_t compile_ns)
{
    prepared_note_work(prepared, stream);
    if (prepared->executable) {
        if (!admit_earlier_calls(stream))
            return;
        struct prepared *replaced = stream->plans[stream->preparing_slot];
        stream->plans[stream->preparing_slot] = prepared_hold(prepared);
        prepared_release(replaced);
    }
    reply_prepared(stream, prepared, compile_ns);
}

static void on_prepared(struct plan_waiter *waiter, struct prepared *prepared)
{
    struct stream *stream = container_of(waiter, struct stream, preparing);
    if (prepared->ready)
        install_plan(stream, prepared, prepared->executable ? prepared->executable->compile_ns : 0);
    else
        stream_reply_failure(stream, &prepared->failure);
    stream_serve_postponed(stream);
}

void stream_serve_postponed(struct stream *stream)
{
    struct frame postponed = stream->postponed;
    if (postponed.message) {
        stream->postponed = (struct frame){0};
        channel_resume(&stream->channel);
        stream_serve_request(stream, &postponed);
        frame_free(&postponed);
    }
}

static enum status prepare(struct stream *stream, const Wire__Prepare *request,
                           struct failure *failure)
{
    if (request->plan >= LIMIT_STREAM_PLANS)
        return fail(failure, STATUS_LIMIT, "there is no plan slot %u; a stream has %d",
                    request->plan, LIMIT_STREAM_PLANS);
    if (*request->variant && !stream->tenant->is_administrator)
        return fail(failure, STATUS_DENIED,
                    "only root and the daemon's own user may force a variant");
    struct prepared *prepared = prepared_get(stream, request, failure);
    if (!prepared)
        return failure->status;

    stream->preparing_slot = request->plan;
    stream->preparing.done = on_prepared;
    if (prepared->ready)
        install_plan(stream, prepared, 0);
    else
        plan_waiter_start(&stream->preparing, prepared);
    prepared_release(prepared);
    return STATUS_OK;
}

static size_t feed_argument_count(const struct open_feed *feed)
{
    return feed->prepared->plan->input_count + feed->prepared->plan->output_count;
}

static enum status open_feed(struct stream *stream, const Wire__OpenFeed *request,
                             struct failure *failure)
{
    struct prepared *prepared = NULL;
    if (!admit_earlier_calls(stream))
        return STATUS_OK;
    stream_end_feed(stream);
    if (stream_find_plan(stream, request->plan, &prepared, failure) ||
        feed_open(prepared, request->wanted, request->window_bytes, &stream->feed, failure))
        return failure->status;

    Wire__Feed body = WIRE__FEED__INIT;
    body.fed = stream->feed->feed.fed;
    body.n_window_elements = feed_argument_count(stream->feed);
    body.window_elements = stream->feed->feed.window_elements;
    body.piece_count = stream->feed->feed.piece_count;
    Wire__StreamReply message = WIRE__STREAM_REPLY__INIT;
    message.kind_case = WIRE__STREAM_REPLY__KIND_FEED;
    message.feed = &body;
    stream_reply(stream, &message);
    return STATUS_OK;
}

static enum status describe_piece(struct stream *stream, uint64_t index, struct failure *failure)
{
    struct piece piece;
    uint64_t first[LIMIT_ARGUMENTS] = {0};
    uint64_t count[LIMIT_ARGUMENTS] = {0};
    if (!stream->feed)
        return fail(failure, STATUS_INVALID, "the stream has no open feed");
    if (feed_describe_piece(stream->feed, index, &piece, failure))
        return failure->status;

    Wire__Piece body = WIRE__PIECE__INIT;
    body.n_first = body.n_count = feed_argument_count(stream->feed);
    body.first = first;
    body.count = count;
    for (size_t i = 0; i < body.n_first; i++) {
        if (stream->feed->feed.fed >> i & 1) {
            first[i] = piece.spans[i].first;
            count[i] = piece.spans[i].count;
        }
    }
    Wire__StreamReply message = WIRE__STREAM_REPLY__INIT;
    message.kind_case = WIRE__STREAM_REPLY__KIND_PIECE;
    message.piece = &body;
    stream_reply(stream, &message);
    return STATUS_OK;
}

static void reply_done(struct stream *stream)
{
    Wire__Empty empty = WIRE__EMPTY__INIT;
    Wire__StreamReply message = WIRE__STREAM_REPLY__INIT;
    message.kind_case = WIRE__STREAM_REPLY__KIND_DONE;
    message.done = &empty;
    stream_reply(stream, &message);
}

static void close_feed(struct stream *stream)
{
    if (!admit_earlier_calls(stream))
        return;
    stream_end_feed(stream);
    reply_done(stream);
}

static void cancel(struct stream *stream, uint64_t number)
{
    if (!admit_earlier_calls(stream))
        return;
    stream_cancel(stream, number);
    reply_done(stream);
}

static enum status compile_all(struct stream *stream, struct failure *failure)
{
    if (promotions_hasten(stream))
        return fail(failure, STATUS_TIMEOUT, "kernels are still being compiled");
    reply_done(stream);
    return STATUS_OK;
}

static enum status serve(struct stream *stream, const Wire__StreamRequest *request,
                         struct failure *failure)
{
    switch (request->kind_case) {
    case WIRE__STREAM_REQUEST__KIND_PREPARE:
        return prepare(stream, request->prepare, failure);
    case WIRE__STREAM_REQUEST__KIND_OPEN_FEED:
        return open_feed(stream, request->open_feed, failure);
    case WIRE__STREAM_REQUEST__KIND_PIECE:
        return describe_piece(stream, request->piece->index, failure);
    case WIRE__STREAM_REQUEST__KIND_CLOSE_FEED:
        close_feed(stream);
        return STATUS_OK;
    case WIRE__STREAM_REQUEST__KIND_CANCEL:
        cancel(stream, request->cancel->call);
        return STATUS_OK;
    case WIRE__STREAM_REQUEST__KIND_LIST_OPERATORS:
        return listing_start(stream, request->list_operators->name, failure);
    case WIRE__STREAM_REQUEST__KIND_COMPILE_ALL:
        return compile_all(stream, failure);
    default:
        return fail(failure, STATUS_PROTOCOL, "the worker does not know this request");
    }
}

void stream_serve_request(struct stream *stream, struct frame *frame)
{
    const Wire__StreamRequest *request = (const Wire__StreamRequest *)frame->message;
    struct failure failure;
    if (request->kind_case == WIRE__STREAM_REQUEST__KIND__NOT_SET && request->bell)
        return;
    if (stream_owes_reply(stream)) {
        /* Its descriptors, which no request needs, are left to be closed. */
        stream->postponed.message = frame->message;
        frame->message = NULL;
        channel_pause(&stream->channel);
    } else if (serve(stream, request, &failure)) {
        stream_reply_failure(stream, &failure);
    }
}
