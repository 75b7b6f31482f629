/* From a call that may name an operator to its plan. Thread-safe; keeps no state. */
#ifndef KILN_OPERATORS_RESOLVE_H
#define KILN_OPERATORS_RESOLVE_H

#include "daemon/plan/planner.h"

/* As plan_create(), but a program may call operators, and one that is a lone name, and not an
   input's, names an operator. */
enum status plan_program_or_operator(const struct plan_request *request, struct plan **plan,
                                     struct failure *failure);

#endif
