/* How the arrays that a term reads lie in memory, where that decides how it is reduced. */
#ifndef KILN_LANG_CROSSING_H
#define KILN_LANG_CROSSING_H

#include "daemon/lang/graph.h"

/* A bit for each axis along which some array, of those that have an element for each of the
   term's, has its nearest elements. It looks only so far into a long expression. */
uint32_t term_nearest_axes(const struct graph *graph, term_id id);

/* As term_reduce(). Where large arrays lie nearest along different `axes`, as in sum(a * b.T), no
   one order suits them all. One such axis is then left to a second, small reduction. */
term_id term_reduce_in_steps(struct graph *graph, enum op op, term_id a, uint32_t axes);

#endif
