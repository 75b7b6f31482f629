/* A blocking call whose arrays are copied: whole, or piece by piece through windows. */
#ifndef KILN_LIB_FEED_H
#define KILN_LIB_FEED_H

#include "client/lib/stream.h"

/* Runs the stream's call, which has been admitted. Sets all of `timings` but the total. */
enum status feed_run(kiln_stream *stream, kiln_timings *timings, struct failure *failure);

#endif
