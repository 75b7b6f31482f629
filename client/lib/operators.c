/* The operators that a stream's device has. */
#include "client/lib/stream.h"
#include "proto/clock.h"

#include <stdlib.h>

typedef void operator_visitor(void *context, const kiln_operator_info *info);

static enum status ask(kiln_stream *stream, const char *name, struct frame *reply,
                       struct failure *failure)
{
    size_t length = 0;
    if (name && name_check(name, &length, failure))
        return failure->status;
    if (name && length == 0)
        return fail(failure, STATUS_INVALID, "the operator's name is empty");
    Wire__Name wanted = WIRE__NAME__INIT;
    wanted.name = (char *)(name ? name : "");
    Wire__StreamRequest request = WIRE__STREAM_REQUEST__INIT;
    request.kind_case = WIRE__STREAM_REQUEST__KIND_LIST_OPERATORS;
    request.list_operators = &wanted;
    enum status status = stream_revive(stream, clock_ns(), failure);
    return status
               ? status
               : stream_ask(stream, &request, WIRE__STREAM_REPLY__KIND_OPERATORS, reply, failure);
}

/* These give `count` pointers and the structs that they point to, in one block; or NULL. */

static const kiln_parameter_info **parameter_list(Wire__Parameter *const *messages, size_t count)
{
    const kiln_parameter_info **list =
        calloc(count + 1, sizeof(void *) + sizeof(kiln_parameter_info));
    for (size_t i = 0; list && i < count; i++) {
        const Wire__Parameter *from = messages[i];
        kiln_parameter_info *info = (kiln_parameter_info *)(list + count) + i;
        *info = (kiln_parameter_info){from->name,     from->meaning, from->kind,
                                      from->fallback, from->dtypes,  from->shape};
        list[i] = info;
    }
    return list;
}

static const kiln_form_info **form_list(Wire__Form *const *messages, size_t count)
{
    const kiln_form_info **list = calloc(count + 1, sizeof(void *) + sizeof(kiln_form_info));
    for (size_t i = 0; list && i < count; i++) {
        kiln_form_info *info = (kiln_form_info *)(list + count) + i;
        *info = (kiln_form_info){messages[i]->given, messages[i]->program};
        list[i] = info;
    }
    return list;
}

static enum status visit(const Wire__Operator *message, operator_visitor *each, void *context,
                         struct failure *failure)
{
    kiln_operator_info info = {
        .name = message->name,
        .aliases = message->aliases,
        .family = message->family,
        .summary = message->summary,
        .example = message->example,
        .absence = message->absence,
        .parameter_count = message->n_parameters,
        .parameters = parameter_list(message->parameters, message->n_parameters),
        .output_count = message->n_outputs,
        .outputs = parameter_list(message->outputs, message->n_outputs),
        .form_count = message->n_forms,
        .forms = form_list(message->forms, message->n_forms),
    };
    bool whole = info.parameters && info.outputs && info.forms;
    if (whole)
        each(context, &info);
    free((void *)info.forms);
    free((void *)info.outputs);
    free((void *)info.parameters);
    return whole ? STATUS_OK : fail_no_memory(failure);
}

kiln_status kiln_list_operators(kiln_stream *stream, const char *name, operator_visitor *each,
                                void *context)
{
    struct failure failure;
    struct frame reply = {0};
    kiln_status outcome = stream_enter(stream);
    if (outcome)
        return outcome;
    enum status status = STATUS_INVALID;
    if (each)
        status = ask(stream, name, &reply, &failure);
    else
        failure_set(&failure, status, "the function to call for each operator is NULL");
    /* First, so that `each` may use the stream, or close it. */
    kiln_connection *connection = stream->connection;
    outcome = stream_leave(stream, status, &failure);
    if (status)
        return outcome;

    const Wire__Operators *list = stream_reply(&reply)->operators;
    for (size_t i = 0; i < list->n_operators && !status; i++)
        status = visit(list->operators[i], each, context, &failure);
    frame_free(&reply);
    return connection_report(connection, status, &failure);
}
