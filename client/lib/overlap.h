/* Overlap that the worker cannot see, because it is in the caller's ordinary memory. */
#ifndef KILN_LIB_OVERLAP_H
#define KILN_LIB_OVERLAP_H

#include "client/lib/call.h"

/*
 * Refuses an output that overlaps another operand, unless it is exactly one of the inputs. Arrays
 * with KILN_STRIDED may overlap in any way.
 */
enum status overlap_check(const struct client_call *call, struct failure *failure);

/* A bit for each input that may be read after some of an output has been written to its memory. */
struct sharing {
    uint64_t twins; /* are copied, as the output is, and have each element where it has its own */
    uint64_t others;
};

/*
 * For a call that goes in pieces, fills in one for each output. It looks behind addresses, so it
 * finds memory that is mapped twice. Streamed arrays are taken to share nothing.
 */
void overlap_find_sharing(const struct client_call *call, uint64_t fed, struct sharing *outputs);

/* Turns ordinary memory inside another operand's buffer into a view, so the worker checks it. */
void overlap_expose(struct client_call *call);

/* Whether an output view may start at the same place as an input view, through any handle. */
bool overlap_may_be_in_place(const struct client_call *call);

#endif
