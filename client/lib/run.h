/* Helpers for the public calls that run a program. Call stream_enter() first. */
#ifndef KILN_LIB_RUN_H
#define KILN_LIB_RUN_H

#include "client/lib/stream.h"

/* Runs the stream's parsed call and waits. `timings` is the caller's own struct, or NULL. */
enum status run_call(kiln_stream *stream, kiln_timings *timings, struct failure *failure);

/* Refuses a struct of timings that has no size. Takes NULL. */
enum status timings_check(const kiln_timings *timings, struct failure *failure);

#endif
