/* Times a call's kernels alone. L2 is emptied first, and a spinning kernel holds the stream back
   until all of them are queued, so that launching is not timed. See backend.h. */
#ifndef KILN_CUDA_METER_H
#define KILN_CUDA_METER_H

#include "daemon/cuda/device.h"

/* Makes backend->meter on first use; the caller frees it with free(). Only one thread measures at a
   time. */
enum status meter_measure(struct backend *backend, const struct job *job, uint64_t copy_bytes,
                          uint64_t *ns, struct failure *failure);

#endif
