/* Finds room in shared memory for a bytecode's values, and encodes its instructions. */
#ifndef KILN_CUDA_CODEGEN_PLANES_H
#define KILN_CUDA_CODEGEN_PLANES_H

#include "daemon/cuda/codegen/bytecode.h"

/* Gives each value its planes, from `first_plane` on, for threads that have `items`. Returns how
   many planes that takes in all, which is over PLANES_MAX if they do not fit. */
uint32_t planes_assign(struct bytecode *code, uint32_t items, uint32_t first_plane);

/* After planes_assign(). The task's immediates begin at its 16-byte unit `first_unit`. */
uint64_t planes_encode(const struct bytecode *code, uint32_t index, uint32_t first_unit);

enum {
    PLANES_MAX = 64
};

#endif
