#include "daemon/operators/resolve.h"

#include "daemon/lang/lexer.h"
#include "daemon/operators/shapes.h"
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

static bool is_literal(const struct operator_parameter *parameter)
{
    return parameter->kind >= PARAMETER_INT;
}

static struct phrase parameter_names(const struct operator_entry *entry, const char *separator)
{
    struct phrase names = {""};
    for (uint32_t i = 0; i < operator_parameter_count(entry); i++)
        phrase_add(&names, separator, "%s", entry->parameters[i].name);
    return names;
}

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

/* NULL where the parameter takes such an input. */
static const char *what_is_wanted(enum parameter_kind kind, const struct plan_input *input)
{
    enum dtype weak = input->scalar ? input->layout.dtype : DTYPE_NONE;
    switch (kind) {
    case PARAMETER_ARRAY:
        return weak ? "an array" : NULL;
    case PARAMETER_OPERAND:
        return NULL;
    case PARAMETER_FLOAT:
        return weak && weak != DTYPE_COMPLEX128 ? NULL : "a real number";
    case PARAMETER_FLAG:
        return weak == DTYPE_BOOL || weak == DTYPE_INT128 ? NULL : "True or False";
    default:
        return weak == DTYPE_INT128 ? NULL : "an int";
    }
}

static const char *what_is_given(const struct plan_input *input)
{
    static const char *const scalars[DTYPE_COUNT] = {
        [DTYPE_BOOL] = "a bool",
        [DTYPE_INT128] = "an int",
        [DTYPE_FLOAT64] = "a float",
        [DTYPE_COMPLEX128] = "a complex number",
    };
    return input->scalar ? scalars[input->layout.dtype] : "an array";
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
    int place = find_name(call, "parameter", input->name, parameter_names);
    if (place < 0 || argument_from_input(&checked, input, call->failure))
        return call->failure->status;
    const struct operator_parameter *parameter = &call->entry->parameters[place];
    const char *wanted = what_is_wanted(parameter->kind, input);
    if (wanted)
        return fail(call->failure, STATUS_INVALID, "'%s' must be %s, not %s", input->name, wanted,
                    what_is_given(input));
    if (!input->scalar && !(parameter->dtypes >> input->layout.dtype & 1))
        return fail(call->failure, STATUS_INVALID, "'%s' is %s, but must be %s%s", input->name,
                    dtype_name(input->layout.dtype),
                    strchr(dtypes_phrase(parameter->dtypes).text, ',') ? "one of " : "",
                    dtypes_phrase(parameter->dtypes).text);

    struct operator_argument *argument = &call->arguments[place];
    *argument = (struct operator_argument){
        .given = true,
        .is_array = !input->scalar,
        .dtype = input->layout.dtype,
        .shape = shape_of_layout(&input->layout),
    };
    return is_literal(parameter) ? read_literal(input, &argument->integer, call->failure)
                                 : STATUS_OK;
}

static enum status check_dim(const struct operator_call *call, const char *name, int64_t dim)
{
    const struct shape *shape = &call->arguments[0].shape;
    int64_t rank = shape->rank ? shape->rank : 1;
    if (dim < -rank || dim >= rank)
        return fail(call->failure, STATUS_INVALID,
                    "'%s' is %" PRId64 ", which is no dimension of '%s', whose shape is %s", name,
                    dim, call->entry->parameters[0].name, shape_format(shape).text);
    return STATUS_OK;
}

/* Applies the parameter's default, and checks an int's range. */
static enum status complete_argument(struct operator_call *call, uint32_t place)
{
    const struct operator_parameter *parameter = &call->entry->parameters[place];
    struct operator_argument *argument = &call->arguments[place];
    if (!argument->given && !parameter->fallback)
        return fail(call->failure, STATUS_INVALID, "'%s' is missing: %s", parameter->name,
                    parameter->meaning);
    if (!is_literal(parameter) || (!argument->given && strcmp(parameter->fallback, "None") == 0))
        return STATUS_OK;
    if (!argument->given)
        argument->integer =
            strcmp(parameter->fallback, "True") == 0 ? 1 : strtoll(parameter->fallback, NULL, 10);
    if (parameter->kind == PARAMETER_COUNT && argument->integer < 1)
        return fail(call->failure, STATUS_INVALID, "'%s' must be at least 1, not %" PRId64,
                    parameter->name, argument->integer);
    return parameter->kind == PARAMETER_DIM ? check_dim(call, parameter->name, argument->integer)
                                            : STATUS_OK;
}

static enum status read_arguments(struct operator_call *call)
{
    const struct operator_entry *entry = call->entry;
    const struct plan_request *request = call->request;
    enum status status = STATUS_OK;
    for (uint32_t i = 0; i < request->input_count && !status; i++)
        status = read_input(call, &request->inputs[i]);
    for (uint32_t i = 0; i < operator_parameter_count(entry) && !status; i++)
        status = complete_argument(call, i);
    call->asks_for_out = request->output_count == 1 && strcmp(request->outputs[0].name, "out") == 0;
    for (uint32_t i = 0; i < request->output_count && !call->asks_for_out && !status; i++)
        if (find_name(call, "output", request->outputs[i].name, output_names) < 0)
            status = STATUS_INVALID;
    if (!status)
        status = operator_check_shapes(entry, call->arguments, call->failure);
    return !status && entry->check ? entry->check(call->arguments, call->failure) : status;
}

static bool form_applies(const struct operator_call *call, const struct operator_form *form)
{
    for (uint32_t i = 0; i < operator_parameter_count(call->entry); i++)
        if (!call->arguments[i].given &&
            word_list_find(form->given, word_of(call->entry->parameters[i].name)) >= 0)
            return false;
    return true;
}

static const char *choose_program(const struct operator_call *call)
{
    const struct operator_form *forms = call->entry->forms;
    for (uint32_t i = 0; i < OPERATOR_MAX_FORMS && forms[i].program; i++)
        if (form_applies(call, &forms[i]))
            return forms[i].program;
    return call->entry->program;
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
        else if (is_literal(parameter))
            (void)fprintf(file, "%s = %" PRId64 "\n", parameter->name, argument->integer);
    }
    (void)fputs(choose_program(call), file);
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
    for (uint32_t i = 0; i < request->input_count; i++)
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

/* The language knows no operators, so it reports a call of one as an unknown function. */
static enum status plan_program(const struct plan_request *request, struct plan **plan,
                                struct failure *failure)
{
    enum status status = plan_create(request, plan, failure);
    char position[24];
    char name[64];
    if (status != STATUS_PROGRAM ||
        sscanf(failure->message, "%23s unknown function '%63[^']", position, name) != 2 ||
        !operators_find(name))
        return status;
    return fail(failure, status,
                "%s '%s' is an operator, not a function: run it by its name alone, or write out "
                "the program that `kiln ops %s` shows",
                position, name, name);
}

enum status plan_program_or_operator(const struct plan_request *request, struct plan **plan,
                                     struct failure *failure)
{
    *plan = NULL;
    enum status status = request_check(request, failure);
    if (status)
        return status;
    if (!may_name_operator(request))
        return plan_program(request, plan, failure);
    struct failure cause;
    struct operator_call call = {
        .entry = operators_find(request->program), .request = request, .failure = &cause};
    if (!call.entry)
        return plan_unknown_name(request, plan, failure);
    status = plan_operator(&call, plan);
    return status ? fail(failure, status, "%s: %s", request->program, cause.message) : STATUS_OK;
}
