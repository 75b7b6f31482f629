/* A blocking call whose arrays are copied piece by piece, through windows. */
#ifndef KILN_LIB_FEED_H
#define KILN_LIB_FEED_H

#include "client/lib/stream.h"

/*
 * Runs the stream's call, which has been admitted, and sets all of `timings` but the total. If the
 * call can only run with whole arrays, it succeeds with `*ran` false.
 */
enum status feed_run(kiln_stream *stream, kiln_timings *timings, bool *ran,
                     struct failure *failure);
/* Says which of the admitted call's arrays would go in pieces. Its plan remembers the answer. */
enum status feed_probe(kiln_stream *stream, uint64_t *fed, struct failure *failure);

#endif
