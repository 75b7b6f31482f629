/* Starts kernels and sees them end. See backend.h. */
#ifndef KILN_CUDA_LAUNCHER_H
#define KILN_CUDA_LAUNCHER_H

#include "daemon/cuda/device.h"

/* Makes backend->launcher, which the caller frees with free(). */
enum status launcher_open(struct backend *backend, struct failure *failure);

enum status launcher_launch(struct backend *backend, struct launch *launch,
                            struct failure *failure);
enum status launcher_poll(struct backend *backend, struct launch *launch, bool *ended,
                          struct failure *failure);

/* Queues one part in lane 0, for a caller that watches the stream itself. `verdict` lies in
   mapped host memory. From any thread, while nothing else is launched. */
enum status launcher_queue(struct backend *backend, const struct part *part,
                           const volatile uint8_t *verdict, struct failure *failure);

#endif
