#include "daemon/operators/resolve.h"

#include "daemon/lang/lexer.h"
#include "daemon/operators/arguments.h"
#include "daemon/operators/functions.h"
#include "daemon/operators/table.h"
#include "daemon/plan/request.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

struct operator_call {
    const struct operator_entry *entry;
    const struct plan_request *request;
    struct failure *failure;
    struct operator_argument arguments[OPERATOR_MAX_PARAMETERS];
    bool asks_for_out; /* the name that a lone output has by default */
};

static struct phrase output_names(const struct operator_entry *entry, const char *separator)
{
    struct phrase names = {""};
    for (uint32_t i = 0; i < operator_output_count(entry); i++)
        phrase_add(&names, separator, "%s", entry->outputs[i].name);
    return names;
}

/* Gives the place of `name` among the operator's parameters or outputs, or -1 with a failure. */
static int find_name(const struct operator_call *call, const char *role, const char *name,
                     struct phrase (*names)(const struct operator_entry *, const char *))
{
    struct phrase list = names(call->entry, " ");
    int place = word_list_find(list.text, word_of(name));
    if (place >= 0)
        return place;
    struct suggestion near = {.unknown = word_of(name)};
    suggestion_offer(&near, list.text);
    failure_set(call->failure, STATUS_INVALID, "there is no %s '%s', only %s%s", role, name,
                names(call->entry, ", ").text, near.text);
    return -1;
}

static enum status read_literal(const struct plan_input *input, int64_t *integer,
                                struct failure *failure)
{
    const int64_t most = (int64_t)1 << 62;
    if (!input->has_value)
        return fail(failure, STATUS_PROTOCOL, "the value of '%s' did not come with the request",
                    input->name);
    int128_t value = weak_from_element(input->layout.dtype, &input->value).value.i128;
    if (value > most || value < -most)
        return fail(failure, STATUS_LIMIT, "'%s' is past the limit of 2^62 either way",
                    input->name);
    *integer = (int64_t)value;
    return STATUS_OK;
}

static enum status read_input(struct operator_call *call, const struct plan_input *input)
{
    struct plan_argument checked;
    int place = find_name(call, "parameter", input->name, operator_parameter_names);
    if (place < 0 || argument_from_input(&checked, input, call->failure))
        return call->failure->status;
    const struct operator_parameter *parameter = &call->entry->parameters[place];
    struct operator_argument *argument = &call->arguments[place];
    *argument = (struct operator_argument){
        .given = true,
        .is_array = !input->scalar,
        .dtype = input->layout.dtype,
        .shape = shape_of_layout(&input->layout),
    };
    enum status status = operator_check_argument(parameter, argument, call->failure);
    return !status && parameter_is_literal(parameter)
               ? read_literal(input, &argument->integer, call->failure)
               : status;
}

static enum status read_arguments(struct operator_call *call)
{
    const struct operator_entry *entry = call->entry;
    const struct plan_request *request = call->request;
    enum status status = STATUS_OK;
    for (uint32_t i = 0; i < request->input_count + request->extra_count && !status; i++)
        status = read_input(call, &request->inputs[i]);
    if (!status)
        status = operator_complete_arguments(entry, call->arguments, call->failure);
    call->asks_for_out = request->output_count == 1 && strcmp(request->outputs[0].name, "out") == 0;
    for (uint32_t i = 0; i < request->output_count && !call->asks_for_out && !status; i++)
        if (find_name(call, "output", request->outputs[i].name, output_names) < 0)
            status = STATUS_INVALID;
    return status;
}

/* The operator's program, after a line for each literal and default. The caller frees it. */
static char *write_program(const struct operator_call *call)
{
    char *text = NULL;
    size_t length = 0;
    FILE *file = open_memstream(&text, &length);
    if (!file)
        return NULL;
    for (uint32_t i = 0; i < operator_parameter_count(call->entry); i++) {
        const struct operator_parameter *parameter = &call->entry->parameters[i];
        const struct operator_argument *argument = &call->arguments[i];
        if (!argument->given)
            (void)fprintf(file, "%s = %s\n", parameter->name, parameter->fallback);
        else if (parameter->kind == PARAMETER_FLAG)
            (void)fprintf(file, "%s = %s\n", parameter->name, argument->integer ? "True" : "False");
        else if (parameter_is_literal(parameter))
            (void)fprintf(file, "%s = %" PRId64 "\n", parameter->name, argument->integer);
    }
    (void)fputs(operator_program(call->entry, call->arguments), file);
    if (call->asks_for_out)
        (void)fprintf(file, "\nout = %s", call->entry->outputs[0].name);
    bool written = !ferror(file);
    if (fclose(file) == 0 && written)
        return text;
    free(text);
    return NULL;
}

static enum status plan_operator(struct operator_call *call, struct plan **plan)
{
    enum status status = read_arguments(call);
    if (status)
        return status;
    char *program = write_program(call);
    if (!program)
        return fail_no_memory(call->failure);

    struct plan_request request = *call->request;
    struct plan_output outputs[OPERATOR_MAX_OUTPUTS];
    request.program = program;
    request.hides_positions = true;
    if (request.output_count == 0) {
        request.output_count = operator_output_count(call->entry);
        request.outputs = outputs;
        for (uint32_t i = 0; i < request.output_count; i++)
            outputs[i] = (struct plan_output){.name = call->entry->outputs[i].name};
    }
    status = plan_create(&request, plan, call->failure);
    free(program);
    return status;
}

static bool may_name_operator(const struct plan_request *request)
{
    for (uint32_t i = 0; i < request->input_count + request->extra_count; i++)
        if (strcmp(request->inputs[i].name, request->program) == 0)
            return false;
    /* An alias may start with a digit. */
    return strlen(request->program) <= LIMIT_NAME_BYTES &&
           (lex_is_name(request->program) || operators_find(request->program));
}

/* A name that is not an operator's may still be a valid program, such as pi. */
static enum status plan_unknown_name(const struct plan_request *request, struct plan **plan,
                                     struct failure *failure)
{
    enum status status = plan_create(request, plan, failure);
    if (status != STATUS_PROGRAM)
        return status;
    struct suggestion near = {.unknown = word_of(request->program)};
    operators_offer(&near);
    for (uint32_t i = 0; i < request->input_count; i++)
        suggestion_offer(&near, request->inputs[i].name);
    return fail(failure, status, "unknown operator or input '%s'%s", request->program,
                near.text[0] ? near.text : "; `kiln ops` lists the operators");
}

enum status plan_program_or_operator(const struct plan_request *request, struct plan **plan,
                                     struct failure *failure)
{
    *plan = NULL;
    enum status status = request_check(request, failure);
    if (status)
        return status;
    if (!may_name_operator(request)) {
        struct plan_request program = *request;
        program.extension = &operators_as_functions;
        return plan_create(&program, plan, failure);
    }
    struct failure cause;
    struct operator_call call = {
        .entry = operators_find(request->program), .request = request, .failure = &cause};
    if (!call.entry)
        return plan_unknown_name(request, plan, failure);
    status = plan_operator(&call, plan);
    return status ? fail(failure, status, "%s: %s", request->program, cause.message) : STATUS_OK;
}
