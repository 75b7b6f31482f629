/* Overlap that the worker cannot see, because it is in the caller's ordinary memory. */
#ifndef KILN_LIB_OVERLAP_H
#define KILN_LIB_OVERLAP_H

#include "client/lib/call.h"

/* Refuses an output that overlaps another operand, unless it is exactly one of the inputs. */
enum status overlap_check(const struct client_call *call, struct failure *failure);

/* A bit for each input that is the same ordinary memory as a checked output. */
uint64_t overlap_twins(const struct client_call *call, uint32_t output);

/* Turns ordinary memory inside another operand's buffer into a view, so the worker checks it. */
void overlap_expose(struct client_call *call);

/* Whether an output view starts at the same place as an input view. */
bool overlap_has_view_in_place(const struct client_call *call);

#endif
