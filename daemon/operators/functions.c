#include "daemon/operators/functions.h"

#include "daemon/lang/parser.h"
#include "daemon/lang/selection.h"
#include "daemon/operators/arguments.h"
#include "daemon/operators/table.h"

_Static_assert((int)OPERATOR_MAX_PARAMETERS <= (int)CALL_MAX_PARAMETERS,
               "a call has room for any operator's arguments");

static const struct operator_entry *find_entry(struct word name)
{
    struct phrase text = {""};
    phrase_add(&text, "", "%.*s", WORD_ARGS(name));
    return operators_find(text.text);
}

static bool has_operator(struct word name)
{
    return find_entry(name) != NULL;
}

/* Among a program's mistakes, a bad argument has the status of the others. */
static void report_refusal(struct front *front, const struct failure *cause)
{
    report_failure(front->report, cause->status == STATUS_INVALID ? STATUS_PROGRAM : cause->status,
                   "%s", cause->message);
}

/* As in PyTorch, None leaves out any optional array. */
static bool is_left_out(const struct operator_parameter *parameter, struct value value)
{
    if (value.kind != VALUE_NONE || !parameter->fallback)
        return value.kind == VALUE_MISSING;
    return parameter->kind == PARAMETER_ARRAY || strcmp(parameter->fallback, "None") == 0;
}

/* Checks and describes a given value, and returns it as the operator's program is to see it. */
static struct value read_argument(struct front *front, const struct operator_parameter *parameter,
                                  struct value value, struct operator_argument *argument)
{
    struct phrase name = {""};
    struct failure cause;
    phrase_add(&name, "", "'%s'", parameter->name);
    if (parameter->dtypes && value_is_sequence(value) && !value_as_array(front, &value, name.text))
        return value;
    *argument = (struct operator_argument){
        .given = true, .is_array = value_has_elements(value), .dtype = value.dtype};
    if (argument->is_array)
        argument->shape = value.kind == VALUE_SELECTION ? selection_shape(front, value)
                                                        : term_shape(&front->graph, value.id);
    bool flag = false;
    if (value_is_number(selection_whole(value))
            ? operator_check_argument(parameter, argument, &cause)
            : operator_refuse_argument(parameter, value_description(value), &cause)) {
        report_refusal(front, &cause);
    } else if (parameter->kind == PARAMETER_FLAG) {
        value_as_flag(front, value, name.text, &flag);
        argument->integer = flag;
        return value_literal(front, weak_bool(flag));
    } else if (parameter_is_literal(parameter)) {
        value_as_integer(front, value, name.text, &argument->integer);
    }
    return value;
}

/* `scope` is empty. Whatever the program reports, now or at run time, is placed at the call. */
static struct value read_operator(const struct call_site *call, const struct operator_entry *entry,
                                  struct scope *scope)
{
    struct front *front = call->front;
    const struct position at = front->report->at;
    struct operator_argument arguments[OPERATOR_MAX_PARAMETERS] = {0};
    struct phrase defaults = {""};
    struct failure cause;
    for (uint32_t i = 0; i < operator_parameter_count(entry); i++) {
        const struct operator_parameter *parameter = &entry->parameters[i];
        if (!is_left_out(parameter, call->args[i]))
            scope_set(scope, word_of(parameter->name),
                      read_argument(front, parameter, call->args[i], &arguments[i]), true,
                      front->report);
        else if (parameter->fallback)
            phrase_add(&defaults, "\n", "%s = %s", parameter->name, parameter->fallback);
    }
    if (!front->report->failed && operator_complete_arguments(entry, arguments, &cause))
        report_refusal(front, &cause);
    parse_program(front, scope, defaults.text, &at);
    parse_program(front, scope, operator_program(entry, arguments), &at);
    if (front->report->failed)
        return (struct value){0};

    struct value results[OPERATOR_MAX_OUTPUTS] = {0};
    uint32_t count = operator_output_count(entry);
    for (uint32_t i = 0; i < count; i++)
        results[i] = scope_find(scope, word_of(entry->outputs[i].name))->value;
    return count == 1 ? results[0] : value_sequence(front, VALUE_TUPLE, results, count);
}

static struct value call_operator(const struct call_site *call)
{
    struct diagnostic *report = call->front->report;
    const char *outer = report->within;
    struct scope scope;
    scope_init(&scope);
    report->within = call->name;
    struct value result = read_operator(call, operators_find(call->function->names), &scope);
    report->within = outer;
    scope_release(&scope);
    return result;
}

static struct value call_by_name(struct front *front, struct word name,
                                 const struct argument *arguments, uint32_t count)
{
    const struct operator_entry *entry = find_entry(name);
    struct phrase parameters = operator_parameter_names(entry, " ");
    /* None is required here, since the operator has its own words for one that is missing. */
    struct function function = {entry->name, parameters.text, 0, .call = call_operator};
    return library_call(front, (struct value){.kind = VALUE_FUNCTION, .function = &function},
                        arguments, count);
}

const struct extension operators_as_functions = {has_operator, operators_offer, call_by_name};
