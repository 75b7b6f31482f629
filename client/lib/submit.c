/* From a checked call to a record in the ring. */
#include "client/lib/buffer.h"
#include "client/lib/stream.h"
#include "client/lib/trim.h"
#include "proto/clock.h"

#include <stdlib.h>
#include <sys/socket.h>

/*
 * Admitting a call runs nothing, so it is safe to retry if the worker dies. Retries are limited
 * because the call's own program may be what kills the worker.
 */
enum {
    ADMIT_ATTEMPTS = 2
};

/* The messages for a call's extra scalars, which are too many for a small thread's stack. */
struct extra_messages {
    Wire__Layout layouts[DTYPE_COUNT];
    Wire__Argument arguments[LIMIT_SCALARS];
    Wire__Argument *list[LIMIT_SCALARS];
};

static void describe_extras(struct extra_messages *messages, const struct client_call *call)
{
    for (uint32_t i = 0; i < call->extra_count; i++) {
        Wire__Layout *layout = &messages->layouts[call->extras[i].dtype];
        Wire__Argument *argument = messages->list[i] = &messages->arguments[i];
        *layout = (Wire__Layout)WIRE__LAYOUT__INIT;
        layout->dtype = call->extras[i].dtype;
        *argument = (Wire__Argument)WIRE__ARGUMENT__INIT;
        argument->name = (char *)call->extras[i].name;
        argument->scalar = true;
        argument->layout = layout;
    }
}

static enum status ask_to_prepare(kiln_stream *stream, enum prepare_mode mode,
                                  Wire__Argument **extras, struct frame *reply,
                                  struct failure *failure)
{
    const struct client_call *call = &stream->call;
    Wire__Layout layouts[LIMIT_ARGUMENTS];
    Wire__Argument arguments[LIMIT_ARGUMENTS];
    Wire__Argument *list[LIMIT_ARGUMENTS];

    for (uint32_t i = 0; i < call->count; i++) {
        const struct call_argument *operand = &call->operands[i];
        layouts[i] = layout_to_wire(&operand->layout);
        arguments[i] = (Wire__Argument)WIRE__ARGUMENT__INIT;
        arguments[i].name = (char *)operand->name;
        arguments[i].scalar = operand_is_scalar(operand);
        arguments[i].layout = operand->layout.dtype ? &layouts[i] : NULL;
        if (call->is_operator && operand_is_integer(operand))
            arguments[i].value =
                (ProtobufCBinaryData){sizeof operand->scalar, (uint8_t *)&operand->scalar};
        arguments[i].reordered = (call->reordered & operand_bit(i)) != 0;
        list[i] = &arguments[i];
    }
    places_describe(call, arguments);

    Wire__Prepare prepare = WIRE__PREPARE__INIT;
    prepare.plan = call->plan;
    prepare.program = (char *)call->program;
    prepare.n_inputs = call->input_count;
    prepare.inputs = list;
    prepare.n_outputs = call->count - call->input_count;
    prepare.outputs = list + call->input_count;
    prepare.variant = stream->plans.variant;
    prepare.describe_only = mode == PREPARE_DESCRIBE;
    prepare.want_source = mode == PREPARE_EXPLAIN;
    prepare.n_extra_scalars = call->extra_count;
    prepare.extra_scalars = extras;
    prepare.fixes_slices = call->fixes_slices;
    if (call->has_integers && !call->is_operator && stream->has_ring_file)
        prepare.values = (ProtobufCBinaryData){call_value_count(call) * sizeof *call->values,
                                               (uint8_t *)call->values};

    Wire__StreamRequest request = WIRE__STREAM_REQUEST__INIT;
    request.kind_case = WIRE__STREAM_REQUEST__KIND_PREPARE;
    request.prepare = &prepare;
    return stream_ask(stream, &request, WIRE__STREAM_REPLY__KIND_PREPARED, reply, failure);
}

static enum status ask_with_extras(kiln_stream *stream, enum prepare_mode mode, struct frame *reply,
                                   struct failure *failure)
{
    if (!stream->has_ring_file)
        return fail(
            failure, STATUS_LIMIT,
            "a call has %u inputs, but this daemon is of an older release, which takes %d "
            "with the scalars; end your own with 'kiln stop', or have the shared one upgraded",
            call_value_count(&stream->call), LIMIT_INPUTS);
    struct extra_messages *messages = malloc(sizeof *messages);
    if (!messages)
        return fail_no_memory(failure);
    describe_extras(messages, &stream->call);
    enum status status = ask_to_prepare(stream, mode, messages->list, reply, failure);
    free(messages);
    return status;
}

/* For the call that was last looked up. */
static enum status prepare_once(kiln_stream *stream, enum prepare_mode mode, struct frame *reply,
                                struct failure *failure)
{
    struct client_call *call = &stream->call;
    enum status status = call->extra_count ? ask_with_extras(stream, mode, reply, failure)
                                           : ask_to_prepare(stream, mode, NULL, reply, failure);
    /* Later requests would wait behind this one, which may yet fill its slot. */
    if (status == STATUS_CANCELLED && !stream_drop_plans(stream) && mode != PREPARE_DESCRIBE)
        plans_forget(&stream->plans, call);
    if (status)
        return status;

    const Wire__Prepared *prepared = stream_reply(reply)->prepared;
    call->is_guarded = prepared->guard.len;
    call->lengths = lengths_from_wire(prepared, call->count - call->input_count);
    if (mode == PREPARE_DESCRIBE)
        return STATUS_OK;
    call->bytes = prepared->bytes;
    call->prepare_ns += prepared->compile_ns;
    status = plans_remember(&stream->plans, call, prepared, failure);
    if (status)
        frame_free(reply);
    return status;
}

static bool is_worth_retrying(kiln_stream *stream, int attempt, enum status status,
                              struct failure *failure)
{
    return status && attempt < ADMIT_ATTEMPTS &&
           (status == STATUS_WORKER_LOST || trim_plans_if_refused(stream, status, failure));
}

enum status stream_prepare(kiln_stream *stream, enum prepare_mode mode, struct frame *reply,
                           struct failure *failure)
{
    for (int attempt = 1;; attempt++) {
        enum status status = stream_revive(stream, stream->call.started_ns, failure);
        if (!status) {
            plans_find(&stream->plans, &stream->call);
            status = prepare_once(stream, mode, reply, failure);
        }
        if (!is_worth_retrying(stream, attempt, status, failure))
            return status;
    }
}

enum status stream_restore(kiln_stream *stream, struct failure *failure)
{
    const struct client_call *call = &stream->call;
    for (uint32_t i = 0; i < call->count; i++) {
        kiln_buffer *buffer = call->operands[i].buffer;
        if (!buffer || atomic_load(&buffer->generation) == stream->generation)
            continue;
        enum status status = buffer_restore(buffer, failure);
        if (status) {
            struct failure cause = *failure;
            return fail(failure, status, "'%s': %s", call->operands[i].name, cause.message);
        }
        if (atomic_load(&buffer->generation) > stream->generation)
            return stream_recover(stream, failure);
    }
    return STATUS_OK;
}

enum status stream_reserve(kiln_stream *stream, struct failure *failure)
{
    struct ledger *ledger = &stream->ledger;
    if (ledger->next - ledger->unfinished == RING_SLOTS) {
        uint64_t losses = stream->losses;
        if (!stream_await(stream, ledger->unfinished, NO_DEADLINE))
            return fail_interrupted(failure);
        if (stream->losses != losses)
            return fail(failure, STATUS_WORKER_LOST, "the worker was lost before the call began");
    }
    return ledger_vacate(ledger, failure);
}

static enum status admit_once(kiln_stream *stream, struct failure *failure)
{
    enum status status = stream_revive(stream, stream->call.started_ns, failure);
    if (!status)
        status = stream_reserve(stream, failure);
    if (!status && !plans_find(&stream->plans, &stream->call)) {
        struct frame reply;
        status = prepare_once(stream, PREPARE_RUN, &reply, failure);
        if (!status)
            frame_free(&reply);
    }
    if (status)
        return status;
    const struct placed_plan *placed = stream->plans.slots[stream->call.plan].placed;
    if (placed || stream->call.cropped)
        places_crop(&stream->call, placed);
    return stream_restore(stream, failure);
}

enum status stream_admit(kiln_stream *stream, struct failure *failure)
{
    for (int attempt = 1;; attempt++) {
        enum status status = admit_once(stream, failure);
        if (!is_worth_retrying(stream, attempt, status, failure))
            return status;
    }
}

static void ring_doorbell(const kiln_stream *stream)
{
    Wire__StreamRequest bell = WIRE__STREAM_REQUEST__INIT;
    bell.bell = 1;
    /* Without the bell the worker would never see the call. A hang-up makes the wait fail. */
    if (frame_send(stream->socket, &bell.base, NULL, 0) != 0)
        shutdown(stream->socket, SHUT_RDWR);
}

struct pending_call *stream_push(kiln_stream *stream, enum call_kind kind, uint64_t piece)
{
    const struct client_call *call = &stream->call;
    uint64_t number = stream->ledger.next - stream->ring_base;
    struct ring_call *record = &stream->ring->calls[number % RING_SLOTS];

    stream->active_ns = clock_ns();
    record->kind = kind;
    record->plan = call->plan;
    record->piece = piece;
    record->submitted_ns = stream->active_ns;
    record->deadline_ns = stream->allowed_ns ? call->started_ns + stream->allowed_ns : 0;
    for (uint32_t i = 0; i < call->count; i++) {
        const struct call_argument *operand = &call->operands[i];
        record->arguments[i] = operand->buffer
                                   ? (struct ring_argument){{operand->buffer->id, operand->offset}}
                                   : operand->scalar;
    }
    if (call->extra_count)
        memcpy(ring_extra_scalars(stream->ring, number), call->values + call->input_count,
               call->extra_count * sizeof *call->values);
    if (ring_publish(&stream->ring->submitted, number + 1))
        ring_doorbell(stream);
    struct pending_call *flight = ledger_open(&stream->ledger, call);
    flight->submitted_ns = stream->active_ns;
    return flight;
}

enum status stream_cancel(kiln_stream *stream, kiln_ticket ticket, struct failure *failure)
{
    stream_collect(stream);
    if (ticket < stream->ledger.unfinished)
        return STATUS_OK;

    Wire__Cancel message = WIRE__CANCEL__INIT;
    message.call = ticket - stream->ring_base;
    Wire__StreamRequest request = WIRE__STREAM_REQUEST__INIT;
    request.kind_case = WIRE__STREAM_REQUEST__KIND_CANCEL;
    request.cancel = &message;
    struct frame reply;
    enum status status =
        stream_ask(stream, &request, WIRE__STREAM_REPLY__KIND_DONE, &reply, failure);
    if (!status)
        frame_free(&reply);
    /* If the worker was lost, the call has ended anyway, and its result says so. */
    return ticket < stream->ledger.unfinished ? STATUS_OK : status;
}
