/* Checks the arguments of a request, and describes them as a plan does. */
#ifndef KILN_PLAN_REQUEST_H
#define KILN_PLAN_REQUEST_H

#include "daemon/lang/diagnostic.h"
#include "daemon/plan/planner.h"

/* All but the layouts. */
enum status request_check(const struct plan_request *request, struct failure *failure);

/* `name` has been checked. */
enum status argument_from_input(struct plan_argument *argument, const struct plan_input *input,
                                struct failure *failure);
enum status argument_from_output(struct plan_argument *argument, const char *name,
                                 const struct layout *layout, struct failure *failure);

/* Whether a result's name is "len(NAME)". If so, `*of` is the NAME. */
bool name_is_of_length(const char *name, struct word *of);

#endif
