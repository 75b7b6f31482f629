/* Writes a kernel's argument, as kernels/common/abi.h lays it out. Knows nothing of the driver. */
#ifndef KILN_CUDA_CODEGEN_TABLE_H
#define KILN_CUDA_CODEGEN_TABLE_H

#include "daemon/cuda/codegen/geometry.h"
#include "daemon/worker/backend.h"

struct table {
    struct launch_header header;
    uint64_t words[CALL_MAX_WORDS]; /* tables of several calls are smaller; see TABLE_BYTES */
};

_Static_assert(sizeof(struct table) <= 32764, "that is the most that a kernel's argument can be");

/* Device addresses of a call's own memory. */
struct call_memory {
    uint64_t temporaries;
    uint64_t scratch;
    uint64_t verdict; /* a byte in host memory, for one launch */
};

/* The address of the operand's first element; for a counter, its first value. */
uint64_t operand_address(const struct operand *operand, const struct job *job,
                         const struct call_memory *memory);

/* Writes geometry->call.words words, and returns how many blocks the part needs. */
uint32_t table_write_call(uint64_t *words, const struct part *part, const struct phase *phase,
                          const struct geometry *geometry, const struct call_memory *memory);

#endif
