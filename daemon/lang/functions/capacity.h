/* The functions whose results may be of any length, so that a call has to state a capacity. */
#ifndef KILN_LANG_FUNCTIONS_CAPACITY_H
#define KILN_LANG_FUNCTIONS_CAPACITY_H

#include "daemon/lang/functions/function.h"

/* bincount() with no minlength. `x` is an array or a selection, of bool or integers. */
struct value bincount_of_any_length(const struct call_site *call, struct value x);
/* repeat(), where `repeats` is not one int. */
struct value repeat_by_array(const struct call_site *call);

#endif
