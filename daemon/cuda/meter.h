/* The measuring mode: a cold L2, a held stream, and events around the kernels. See backend.h. */
#ifndef KILN_CUDA_METER_H
#define KILN_CUDA_METER_H

#include "daemon/cuda/device.h"

/* Makes backend->meter, which is one allocation. Only one thread measures at a time. */
enum status meter_measure(struct backend *backend, const struct job *job, uint64_t copy_bytes,
                          uint64_t *ns, struct failure *failure);

#endif
