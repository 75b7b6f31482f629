/* Checks an operator's arguments, whether they came with a request or from a call in a program. */
#ifndef KILN_OPERATORS_ARGUMENTS_H
#define KILN_OPERATORS_ARGUMENTS_H

#include "daemon/operators/operator.h"

static inline bool parameter_is_literal(const struct operator_parameter *parameter)
{
    return parameter->kind >= PARAMETER_INT;
}

/* Fails, saying what the parameter takes in place of `given`, such as "a tuple". */
enum status operator_refuse_argument(const struct operator_parameter *parameter, const char *given,
                                     struct failure *failure);
/* The kind and dtype of one that is given. Its `integer` is not read. */
enum status operator_check_argument(const struct operator_parameter *parameter,
                                    const struct operator_argument *argument,
                                    struct failure *failure);
/* After each given one has passed: fills in the ints' defaults, and makes every other check. */
enum status operator_complete_arguments(const struct operator_entry *entry,
                                        struct operator_argument *arguments,
                                        struct failure *failure);
/* The usual program, or the form that suits these arguments. */
const char *operator_program(const struct operator_entry *entry,
                             const struct operator_argument *arguments);

#endif
