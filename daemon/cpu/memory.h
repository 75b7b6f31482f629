/* The CPU's "device" memory, and the check that keeps the OOM killer away. All thread-safe. */
#ifndef KILN_CPU_MEMORY_H
#define KILN_CPU_MEMORY_H

#include "daemon/worker/backend.h"

#include <stdatomic.h>

/* Bytes that have been promised, but that the kernel may not count as used yet. */
struct memory_claims {
    atomic_uint_fast64_t bytes;
};

/* What the machine and this process's control groups can still give without swapping. `root` is
   put before "/proc" and "/sys". */
uint64_t memory_available(const char *root);

/* Fails with STATUS_NO_MEMORY unless `size` more bytes are available, once frees have ended. */
enum status memory_claim(struct memory_claims *claims, uint64_t size, struct failure *failure);
void memory_unclaim(struct memory_claims *claims, uint64_t size);

/* A sealed, zeroed memfd whose pages exist already. The caller closes `*fd`. */
enum status memory_create(struct memory_claims *claims, uint64_t size, int *fd,
                          struct failure *failure);

/* `fd` stays the caller's, who ends the mapping with memory_unmap(). */
enum status memory_map(int fd, uint64_t size, bool host, bool read_only, struct memory **memory,
                       struct failure *failure);
void memory_unmap(struct memory *memory);

/* Uncleared private memory, aligned for temporaries, which the caller frees; or NULL. */
void *memory_private(uint64_t size);
/* Frees that on a thread of its own, since giving back many pages takes milliseconds. */
void memory_free_aside(void *bytes);

#endif
