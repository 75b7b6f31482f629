/*
 * A phase, translated for the interpreter of kernels/interpreter/. A script gives the same bits as
 * the phase's compiled kernel. Knows nothing of the driver.
 */
#ifndef KILN_CUDA_CODEGEN_SCRIPT_H
#define KILN_CUDA_CODEGEN_SCRIPT_H

#include "daemon/cuda/codegen/opcodes.h"
#include "daemon/cuda/codegen/table.h"

#include "kernels/interpreter/abi.h"

/* What a script is fitted to. */
struct script_target {
    uint32_t plane_bytes; /* the most shared memory that a block has for its values */
    uint32_t blocks;      /* a small phase is spread over about so many */
};

struct script {
    struct tiling tiling;   /* its own: a phase's tiles all run by the script, or none does */
    uint64_t scratch_bytes; /* zero before and after the phase */
    uint32_t plane_bytes;   /* of shared memory, beside the task itself */
    uint32_t word_count;    /* of its task: even, and at most TASK_MAX_WORDS */
};

/*
 * `geometry` is the phase's, from skeleton_fit(), and gives the order of its sums. NULL if the
 * interpreter cannot run the phase, or would be too slow, or when out of memory. The caller frees
 * it with free().
 */
struct script *script_make(const struct phase *phase, const struct geometry *geometry,
                           struct script_target target);

/* Writes the task for a range of the script's tiles. A task refers to no other code or table. */
void script_write_task(uint64_t *words, const struct script *script, const struct part *part,
                       const struct geometry *geometry, const struct call_memory *memory);
/* Then gives a map's threads fewer positions each, if so many blocks still take all at once. */
void script_spread_task(uint64_t *words, uint32_t blocks);

#endif
