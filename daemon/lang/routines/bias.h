/* Moves the addition of a bias into the product that it follows, which saves a pass. */
#ifndef KILN_LANG_ROUTINES_BIAS_H
#define KILN_LANG_ROUTINES_BIAS_H

#include "daemon/lang/value.h"

/* For a value that is about to be stored as `dtype`. If it is `a @ b + bias`, maximum(that, 0) or a
   view of either, gives a routine's result with the bits that would be stored. Otherwise `id`. */
term_id bias_absorb(struct front *front, term_id id, enum dtype dtype);

/* Whether one of two routines has absorbed a bias, and the other computes its product again. */
bool bias_repeats_product(const struct graph *graph, term_id first, term_id second);

#endif
