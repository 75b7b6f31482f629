/*
 * A slice of a contiguous phase, with its host arrays copied through a bounce buffer in device
 * memory. Knows nothing of the driver.
 */
#ifndef KILN_CUDA_CHUNK_H
#define KILN_CUDA_CHUNK_H

#include "daemon/worker/backend.h"

enum {
    /* A copy keeps its array's address modulo this. The order of a sum depends on alignment, so the
       copy then gives the same bits as the array itself. */
    CHUNK_ALIGNMENT = 256
};

struct transfer {
    uint32_t argument;
    bool download;
    uint64_t host;   /* an address */
    uint64_t offset; /* in the bounce buffer */
    uint64_t bytes;
};

struct chunk {
    uint32_t count;
    struct transfer transfers[LIMIT_ARGUMENTS];
};

/*
 * Lists the copies, for a bounce buffer of `capacity` bytes. An array that is left out is used in
 * place. A download holds only bytes that the part's tiles write.
 */
void chunk_plan(struct chunk *chunk, const struct part *part, uint64_t capacity);
/* Points the copied arguments of `job` at the bounce buffer, whose address is aligned. */
void chunk_relocate(const struct chunk *chunk, uint64_t bounce, struct job *job);

#endif
