/* The skeleton pairs.cuh, which serves SKELETON_PAIRS. */
#ifndef KILN_CUDA_CODEGEN_PAIRS_H
#define KILN_CUDA_CODEGEN_PAIRS_H

#include "daemon/cuda/codegen/geometry.h"

#include <stdio.h>

enum {
    PAIRS_CHUNK = 16 /* positions that a thread reduces before it adds them to its totals */
};

/* For the table in skeletons.c; skeletons.h says what each does. */
void pairs_fit(struct geometry *geometry, const struct phase *phase, const struct gpu_limits *gpu);
const char *pairs_print(FILE *out, const struct phase *phase, const struct geometry *geometry);
uint32_t pairs_write_call(uint64_t *words, struct call_tiles *tiles, const struct phase *phase,
                          const struct geometry *geometry, bool fed);
uint32_t pairs_operand_traits(const struct phase *phase, const struct operand *operand);

#endif
