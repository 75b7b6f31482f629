/* Asking about a call: its results, its source and its speed. */
#include "client/lib/run.h"
#include "client/lib/sized.h"
#include "proto/clock.h"

#include <errno.h>

static enum status name_results(struct client_call *call, const kiln_arg *results, size_t count,
                                struct failure *failure)
{
    if (count > LIMIT_OUTPUTS)
        return fail(failure, STATUS_LIMIT, "a call has %zu outputs; the limit is %d", count,
                    LIMIT_OUTPUTS);
    enum status status = STATUS_OK;
    for (size_t i = 0; i < count && !status; i++) {
        kiln_arg spare;
        const char *name = args_get(results, i, &spare)->name;
        status = operand_name_only(&call->operands[call->count++],
                                   !name && count == 1 ? "out" : name, failure);
    }
    return status;
}

static enum status fill_results(const Wire__Prepared *prepared, kiln_arg *results, size_t capacity,
                                size_t *count, struct failure *failure)
{
    bool named = *count;
    if (named && prepared->n_outputs != *count)
        return fail_transport(failure, -EBADMSG);
    if (prepared->n_outputs > capacity)
        return fail(failure, STATUS_LIMIT, "the program has %zu results, but there is room for %zu",
                    prepared->n_outputs, capacity);

    for (size_t i = 0; i < prepared->n_outputs; i++) {
        const Wire__Argument *output = prepared->outputs[i];
        kiln_arg spare;
        kiln_arg result = kiln_array(output->name, NULL, KILN_NO_DTYPE, 0, NULL);
        if (named)
            sized_copy(&result, args_get(results, i, &spare));
        enum status status = arg_set_layout(&result, output->layout, failure);
        if (status)
            return status;
        args_put(results, i, &result);
    }
    *count = prepared->n_outputs;
    return STATUS_OK;
}

static enum status describe(kiln_stream *stream, const struct call_request *request,
                            kiln_arg *results, size_t capacity, size_t *count,
                            struct failure *failure)
{
    if (!count || !capacity || *count > capacity)
        return fail(failure, STATUS_INVALID, "there is no room for the results, or no count");
    struct frame reply;
    enum status status = args_check(results, 1, failure);
    if (!status)
        status = call_parse(&stream->call, stream->connection, request, failure);
    if (!status)
        status = name_results(&stream->call, results, *count, failure);
    if (!status)
        status = stream_prepare(stream, PREPARE_DESCRIBE, &reply, failure);
    if (status)
        return status;

    /* If the caller named the results, those names may point into the last reply, so keep it. */
    bool gives_names = !*count;
    status = fill_results(stream_reply(&reply)->prepared, results, capacity, count, failure);
    frame_free(gives_names ? &stream->described : &reply);
    if (gives_names)
        stream->described = reply;
    return status;
}

kiln_status kiln_describe(kiln_stream *stream, const char *program, const kiln_arg *inputs,
                          size_t input_count, kiln_arg *results, size_t capacity, size_t *count)
{
    struct call_request request = {program, inputs, input_count, NULL, 0, true};
    struct failure failure;
    kiln_status refused = stream_enter(stream);
    if (refused)
        return refused;
    enum status status = describe(stream, &request, results, capacity, count, &failure);
    return stream_leave(stream, status, &failure);
}

static enum status prepare(kiln_stream *stream, const struct call_request *request,
                           kiln_arg *outputs, kiln_timings *timings, struct failure *failure)
{
    struct client_call *call = &stream->call;
    if (!request->output_count)
        return fail(failure, STATUS_INVALID, "a call needs at least one output");
    enum status status = timings_check(timings, failure);
    if (status)
        return status;
    status = call_parse(call, stream->connection, request, failure);
    if (!status && !plans_find(&stream->plans, call)) {
        struct frame reply;
        status = stream_prepare(stream, PREPARE_RUN, &reply, failure);
        if (!status)
            frame_free(&reply);
    }
    for (size_t i = 0; !status && i < request->output_count; i++) {
        if (call->operands[call->input_count + i].layout.dtype)
            continue;
        kiln_arg spare, output = {.size = sizeof output};
        sized_copy(&output, args_get(outputs, i, &spare));
        arg_put_layout(&output, &stream->plans.slots[call->plan].outputs[i]);
        args_put(outputs, i, &output);
    }
    if (timings) {
        kiln_timings own = KILN_TIMINGS_INIT;
        own.compile_us = (double)call->prepare_ns * 1e-3;
        own.total_us = (double)(clock_ns() - call->started_ns) * 1e-3;
        sized_copy(timings, &own);
    }
    return status;
}

kiln_status kiln_prepare(kiln_stream *stream, const char *program, const kiln_arg *inputs,
                         size_t input_count, kiln_arg *outputs, size_t output_count,
                         kiln_timings *timings)
{
    struct call_request request = {program, inputs, input_count, outputs, output_count, true};
    struct failure failure;
    kiln_status refused = stream_enter(stream);
    if (refused)
        return refused;
    return stream_leave(stream, prepare(stream, &request, outputs, timings, &failure), &failure);
}

int kiln_sized_by_scalars(const kiln_stream *stream)
{
    return stream && (stream->call.is_guarded || stream->call.is_operator);
}

int kiln_selected_with(const kiln_stream *stream, size_t result)
{
    return stream && result < LIMIT_OUTPUTS ? stream->call.lengths.selected_with[result] - 1 : -1;
}

int kiln_takes_capacity(const kiln_stream *stream)
{
    return stream && stream->call.lengths.takes_capacity;
}

static enum status explain(kiln_stream *stream, const struct call_request *request,
                           const char **variant, const char **source, struct failure *failure)
{
    struct frame reply;
    enum status status = call_parse(&stream->call, stream->connection, request, failure);
    if (!status)
        status = stream_prepare(stream, PREPARE_EXPLAIN, &reply, failure);
    if (status)
        return status;

    frame_free(&stream->explained);
    stream->explained = reply;
    if (variant)
        *variant = stream_reply(&reply)->prepared->variant;
    if (source)
        *source = stream_reply(&reply)->prepared->source;
    return STATUS_OK;
}

kiln_status kiln_explain(kiln_stream *stream, const char *program, const kiln_arg *inputs,
                         size_t input_count, const kiln_arg *outputs, size_t output_count,
                         const char **variant, const char **source)
{
    struct call_request request = {program, inputs, input_count, outputs, output_count, true};
    struct failure failure;
    kiln_status refused = stream_enter(stream);
    if (refused)
        return refused;
    return stream_leave(stream, explain(stream, &request, variant, source, &failure), &failure);
}

kiln_status kiln_force_variant(kiln_stream *stream, const char *variant)
{
    struct failure failure;
    size_t length;
    kiln_status refused = stream_enter(stream);
    if (refused)
        return refused;
    variant = variant ? variant : "";
    enum status status = name_check(variant, &length, &failure);
    if (!status)
        memcpy(stream->plans.variant, variant, length + 1);
    return stream_leave(stream, status, &failure);
}

static enum status parse_copy(kiln_stream *stream, struct call_request request,
                              struct failure *failure)
{
    struct call_argument *operands = stream->call.operands;
    if (request.input_count != 1 || request.output_count != 1)
        return fail(failure, STATUS_INVALID, "a copy has one input and one output");
    request.program = "x";
    enum status status = call_parse(&stream->call, stream->connection, &request, failure);
    operands[0].name = "x";
    operands[0].name_length = strlen("x");
    operands[1].name = "out";
    operands[1].name_length = strlen("out");
    return status;
}

static enum status measure(kiln_stream *stream, const struct call_request *request,
                           double *samples_us, size_t count, struct failure *failure)
{
    enum call_kind kind = request->program ? CALL_MEASURE : CALL_MEASURE_COPY;
    if (count && !samples_us)
        return fail(failure, STATUS_INVALID, "the place for the samples is NULL");
    enum status status = request->program
                             ? call_parse(&stream->call, stream->connection, request, failure)
                             : parse_copy(stream, *request, failure);
    if (!status && stream->call.copied)
        return fail(failure, STATUS_INVALID, "kiln_measure() takes only views and scalars");

    for (size_t i = 0; i < count && !status; i++) {
        kiln_timings timings;
        status = stream_admit(stream, failure);
        if (!status)
            status = stream_finish(stream, stream_push(stream, kind, 0)->outcome.ticket, &timings,
                                   failure);
        if (!status)
            samples_us[i] = timings.kernel_us;
    }
    return status;
}

kiln_status kiln_measure(kiln_stream *stream, const char *program, const kiln_arg *inputs,
                         size_t input_count, const kiln_arg *outputs, size_t output_count,
                         double *samples_us, size_t count)
{
    struct call_request request = {program, inputs, input_count, outputs, output_count, false};
    struct failure failure;
    kiln_status refused = stream_enter(stream);
    if (refused)
        return refused;
    return stream_leave(stream, measure(stream, &request, samples_us, count, &failure), &failure);
}
