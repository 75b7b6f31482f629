#include "daemon/operators/arguments.h"

#include "daemon/lang/value.h"
#include "daemon/operators/shapes.h"
#include "daemon/operators/table.h"

#include <inttypes.h>
#include <stdlib.h>

enum status operator_refuse_argument(const struct operator_parameter *parameter, const char *given,
                                     struct failure *failure)
{
    static const char *const wanted[] = {
        [PARAMETER_ARRAY] = "an array",      [PARAMETER_OPERAND] = "an array or a number",
        [PARAMETER_FLOAT] = "a real number", [PARAMETER_INT] = "an int",
        [PARAMETER_COUNT] = "an int",        [PARAMETER_DIM] = "an int",
        [PARAMETER_FLAG] = "True or False",
    };
    return fail(failure, STATUS_INVALID, "'%s' must be %s, not %s", parameter->name,
                wanted[parameter->kind], given);
}

static bool is_of_kind(enum parameter_kind kind, const struct operator_argument *argument)
{
    enum dtype weak = argument->is_array ? DTYPE_NONE : argument->dtype;
    switch (kind) {
    case PARAMETER_ARRAY:
        return argument->is_array;
    case PARAMETER_OPERAND:
        return true;
    case PARAMETER_FLOAT:
        return weak && weak != DTYPE_COMPLEX128;
    case PARAMETER_FLAG:
        return weak == DTYPE_BOOL || weak == DTYPE_INT128;
    default:
        return weak == DTYPE_INT128;
    }
}

enum status operator_check_argument(const struct operator_parameter *parameter,
                                    const struct operator_argument *argument,
                                    struct failure *failure)
{
    struct value value = {.kind = argument->is_array ? VALUE_ARRAY : VALUE_SCALAR,
                          .dtype = argument->dtype};
    if (!is_of_kind(parameter->kind, argument))
        return operator_refuse_argument(parameter, value_description(value), failure);
    if (argument->is_array && !(parameter->dtypes >> argument->dtype & 1))
        return fail(failure, STATUS_INVALID, "'%s' is %s, but must be %s%s", parameter->name,
                    dtype_name(argument->dtype),
                    strchr(dtypes_phrase(parameter->dtypes).text, ',') ? "one of " : "",
                    dtypes_phrase(parameter->dtypes).text);
    return STATUS_OK;
}

/* Applies the parameter's default, and checks an int's range. */
static enum status complete_argument(const struct operator_entry *entry,
                                     struct operator_argument *arguments, uint32_t place,
                                     struct failure *failure)
{
    const struct operator_parameter *parameter = &entry->parameters[place];
    struct operator_argument *argument = &arguments[place];
    if (!argument->given && !parameter->fallback)
        return fail(failure, STATUS_INVALID, "'%s' is missing: %s", parameter->name,
                    parameter->meaning);
    if (!parameter_is_literal(parameter) ||
        (!argument->given && strcmp(parameter->fallback, "None") == 0))
        return STATUS_OK;
    if (!argument->given)
        argument->integer =
            strcmp(parameter->fallback, "True") == 0 ? 1 : strtoll(parameter->fallback, NULL, 10);
    if (parameter->kind == PARAMETER_COUNT && argument->integer < 1)
        return fail(failure, STATUS_INVALID, "'%s' must be at least 1, not %" PRId64,
                    parameter->name, argument->integer);
    const struct shape *shape = &arguments[0].shape;
    int64_t rank = shape->rank ? shape->rank : 1;
    if (parameter->kind == PARAMETER_DIM &&
        (argument->integer < -rank || argument->integer >= rank))
        return fail(failure, STATUS_INVALID,
                    "'%s' is %" PRId64 ", which is no dimension of '%s', whose shape is %s",
                    parameter->name, argument->integer, entry->parameters[0].name,
                    shape_format(shape).text);
    return STATUS_OK;
}

enum status operator_complete_arguments(const struct operator_entry *entry,
                                        struct operator_argument *arguments,
                                        struct failure *failure)
{
    enum status status = STATUS_OK;
    for (uint32_t i = 0; i < operator_parameter_count(entry) && !status; i++)
        status = complete_argument(entry, arguments, i, failure);
    if (!status)
        status = operator_check_shapes(entry, arguments, failure);
    return !status && entry->check ? entry->check(arguments, failure) : status;
}

static bool form_applies(const struct operator_entry *entry,
                         const struct operator_argument *arguments,
                         const struct operator_form *form)
{
    for (uint32_t i = 0; i < operator_parameter_count(entry); i++)
        if (!arguments[i].given &&
            word_list_find(form->given, word_of(entry->parameters[i].name)) >= 0)
            return false;
    return true;
}

const char *operator_program(const struct operator_entry *entry,
                             const struct operator_argument *arguments)
{
    for (uint32_t i = 0; i < OPERATOR_MAX_FORMS && entry->forms[i].program; i++)
        if (form_applies(entry, arguments, &entry->forms[i]))
            return entry->forms[i].program;
    return entry->program;
}
