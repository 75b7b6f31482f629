/*
 * Scalars of the call that set sizes. A plan is made for the values of one call, its samples, and
 * its guard says for which other values it holds.
 */
#ifndef KILN_LANG_SIZES_H
#define KILN_LANG_SIZES_H

#include "daemon/lang/scalars.h"

/* The value of an int or a bool in this call. The caller confines it as far as it relies on that.
   False after any failure; `what` names the value in a message. */
bool scalars_sample(struct scalars *scalars, uint32_t id, const char *what, int128_t *sample);
/* The step's sample lies in the range, or past an end that is the least or greatest int64. */
void scalars_confine(struct scalars *scalars, uint32_t id, int64_t low, int64_t high);
/* As scalars_sample(), and the plan then holds for no other value. */
bool scalars_fix(struct scalars *scalars, uint32_t id, const char *what, int128_t *sample);

/* Finds the step that equals an int64 term which follows from weak ints alone, as abs(n) does. */
bool scalars_of_term(struct scalars *scalars, term_id term, uint32_t *id);

/* For scalars whose recipe is within its limit. Reports any failure. The caller frees the steps. */
struct guard guard_make(const struct scalars *scalars);

#endif
