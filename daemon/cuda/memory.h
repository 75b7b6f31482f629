/* Buffers: exported device allocations and pinned memfds. See backend.h. */
#ifndef KILN_CUDA_MEMORY_H
#define KILN_CUDA_MEMORY_H

#include "daemon/cuda/device.h"

/* Pinning holds a lock that launches need, for about 50 µs a MiB. So it goes piece by piece. */
enum {
    PIN_BYTES = 8 << 20
};

/* Bytes from a host address to the end of its piece, unless the buffer ends first. */
static inline uint64_t pinned_piece_left(uint64_t address)
{
    return PIN_BYTES - address % PIN_BYTES;
}

bool memory_pins_read_only(const struct backend *backend);

enum status memory_allocate(struct backend *backend, uint64_t size, struct memory **memory, int *fd,
                            struct failure *failure);
enum status memory_attach(struct backend *backend, int fd, uint64_t size, bool host, bool read_only,
                          struct memory **memory, struct failure *failure);
/* Device memory for the worker alone, which is not cleared. memory_detach() frees it. */
CUresult memory_create(struct backend *backend, uint64_t size, struct memory **memory);
void memory_detach(struct backend *backend, struct memory *memory);

#endif
