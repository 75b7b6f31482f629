/* What `kiln doctor` says of the driver, a GPU and NVIDIA's libraries. See backend.h. */
#ifndef KILN_CUDA_EXAMINE_H
#define KILN_CUDA_EXAMINE_H

#include "daemon/cuda/device.h"

void device_examine(struct backend *backend);

#endif
