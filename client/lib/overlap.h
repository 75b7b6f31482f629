/* Overlap that the worker cannot see, because it is in the caller's ordinary memory. */
#ifndef KILN_LIB_OVERLAP_H
#define KILN_LIB_OVERLAP_H

#include "client/lib/call.h"

/* Refuses an output that overlaps another operand, unless that is an input and exactly it. */
enum status overlap_check(const struct client_call *call, struct failure *failure);

/* A bit for each input that is the same ordinary memory as a checked output. */
uint64_t overlap_twins(const struct client_call *call, uint32_t output);

/* Turns ordinary memory that lies in another operand's buffer into a view, for the worker to judge.
 */
void overlap_expose(struct client_call *call);

/* Whether a view that is an output starts where one that is an input does. */
bool overlap_has_view_in_place(const struct client_call *call);

#endif
