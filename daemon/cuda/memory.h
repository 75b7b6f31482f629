/* Buffers: exported device allocations and pinned memfds. See backend.h. */
#ifndef KILN_CUDA_MEMORY_H
#define KILN_CUDA_MEMORY_H

#include "daemon/cuda/device.h"

enum status memory_allocate(struct backend *backend, uint64_t size, struct memory **memory, int *fd,
                            struct failure *failure);
enum status memory_attach(struct backend *backend, int fd, uint64_t size, bool host, bool read_only,
                          struct memory **memory, struct failure *failure);
void memory_detach(struct backend *backend, struct memory *memory);

#endif
