/* Which GPUs the driver shows, and whether Kiln can work on them. See backend.h. */
#ifndef KILN_CUDA_CARDS_H
#define KILN_CUDA_CARDS_H

#include "daemon/cuda/device.h"

enum status cards_list(const char *named, struct device_info *devices, uint32_t *count,
                       struct failure *failure);

/* Starts the driver, so it comes before any other call of it and before any thread. Gives
   STATUS_NOT_FOUND if the card has gone, or if it or its driver can never serve. */
enum status card_find(const char *uuid, CUdevice *card, struct device_info *info,
                      struct failure *failure);

/* 0 where the driver does not know it. */
uint32_t card_attribute(CUdevice card, CUdevice_attribute which);
/* 90 for sm_90. */
uint32_t card_architecture(CUdevice card);
/* 12040 for CUDA 12.4. */
int driver_version(void);

/* The arguments of "%d.%d". */
#define CUDA_VERSION_ARGS(version) ((version) / 1000), ((version) % 1000 / 10)

#endif
