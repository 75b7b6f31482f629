/* Giving back what streams only keep for later calls: their staging buffers and their plans. */
#ifndef KILN_LIB_TRIM_H
#define KILN_LIB_TRIM_H

#include "client/lib/connection.h"

/* Drops the staging buffer of each stream that no thread is in. False if there was none. */
bool trim_staging(kiln_connection *connection);

/*
 * If `status` and `failure` are a refusal by the quota on plans, drops those of this stream, which
 * has been entered, and of each that no thread is in. True if the call should be tried again.
 */
bool trim_plans_if_refused(kiln_stream *stream, enum status status, struct failure *failure);

#endif
