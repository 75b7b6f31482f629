/* Checks a call's arrays against the shapes that an operator's parameters declare. */
#ifndef KILN_OPERATORS_SHAPES_H
#define KILN_OPERATORS_SHAPES_H

#include "daemon/operators/operator.h"

enum status operator_check_shapes(const struct operator_entry *entry,
                                  const struct operator_argument *arguments,
                                  struct failure *failure);

#endif
