/* Answers a request for the operators, with what this device lacks. */
#ifndef KILN_WORKER_LISTING_H
#define KILN_WORKER_LISTING_H

#include "daemon/worker/stream.h"

/* For every operator, or for the one of that name. After a success the stream has a `listing` until
   its reply has been sent. */
enum status listing_start(struct stream *stream, const char *name, struct failure *failure);
/* Harmless if the stream has none. */
void listing_abandon(struct stream *stream);

#endif
