/* kiln_reduce(), which wraps an expression in a call. */
#include "client/lib/run.h"
#include "proto/reduction.h"

static bool is_identifier(const char *text)
{
    for (const char *c = text; *c; c++) {
        bool letter = (*c >= 'a' && *c <= 'z') || (*c >= 'A' && *c <= 'Z') || *c == '_';
        if (!letter && (c == text || *c < '0' || *c > '9'))
            return false;
    }
    return *text;
}

static enum status wrap(kiln_stream *stream, const char *op, struct failure *failure)
{
    struct client_call *call = &stream->call;
    struct reduction_text text = {.op = op, .expression = call->program};
    for (size_t i = 0; i < call->input_count; i++)
        text.op_is_hidden |= strcmp(call->operands[i].name, op) == 0;
    for (size_t i = 0; i < call->extra_count; i++)
        text.op_is_hidden |= strcmp(call->extras[i].name, op) == 0;
    enum status status = reduction_write(&text, stream->text, failure);
    if (status)
        return status;
    call->program = stream->text;
    call->is_operator = false;
    call->program_length = strlen(stream->text);
    return STATUS_OK;
}

/* If the expression is wrong by itself, says so with positions in the caller's own text. */
static void blame_expression(kiln_stream *stream, const char *expression, struct failure *failure)
{
    struct client_call *call = &stream->call;
    struct frame reply;
    struct failure bare;
    call->program = expression;
    call->program_length = strlen(expression);
    call->count = call->input_count;
    enum status status = stream_prepare(stream, PREPARE_DESCRIBE, &reply, &bare);
    if (!status)
        frame_free(&reply);
    else if (status == STATUS_PROGRAM)
        *failure = bare;
}

static enum status reduce(kiln_stream *stream, const char *op, struct call_request request,
                          kiln_timings *timings, struct failure *failure)
{
    struct client_call *call = &stream->call;
    const char *expression = request.program;
    if (!op || !is_identifier(op))
        return fail(failure, STATUS_INVALID, "'%.64s' is not the name of a reduction, such as sum",
                    op ? op : "");
    if (!expression && request.input_count != 1)
        return fail(failure, STATUS_INVALID, "a reduction of %zu inputs needs an expression",
                    request.input_count);

    request.program = expression ? expression : "";
    enum status status = call_parse(call, stream->connection, &request, failure);
    if (status)
        return status;
    if (!expression) {
        call->program = expression = call->operands[0].name;
        call->program_length = call->operands[0].name_length;
    }
    call->operands[call->input_count].name = "out";
    call->operands[call->input_count].name_length = strlen("out");

    status = wrap(stream, op, failure);
    if (!status)
        status = run_call(stream, timings, failure);
    if (status == STATUS_PROGRAM)
        blame_expression(stream, expression, failure);
    return status;
}

kiln_status kiln_reduce(kiln_stream *stream, const char *op, const char *expression,
                        const kiln_arg *inputs, size_t input_count, const kiln_arg *output,
                        kiln_timings *timings)
{
    struct call_request request = {expression, inputs, input_count, output, 1, false};
    struct failure failure;
    kiln_status refused = stream_enter(stream);
    if (refused)
        return refused;
    return stream_leave(stream, reduce(stream, op, request, timings, &failure), &failure);
}
