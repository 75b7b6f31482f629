/* The skeleton select.cuh, which serves SKELETON_SELECT. */
#ifndef KILN_CUDA_CODEGEN_SELECT_H
#define KILN_CUDA_CODEGEN_SELECT_H

#include "daemon/cuda/codegen/geometry.h"

#include <stdio.h>

/* These are as in struct skeleton_code. */
void select_fit(struct geometry *geometry, const struct phase *phase, const struct gpu_limits *gpu);
const char *select_print(FILE *out, const struct phase *phase, const struct geometry *geometry);
uint32_t select_write_call(uint64_t *words, struct call_tiles *tiles, const struct phase *phase,
                           const struct geometry *geometry, bool fed);
uint32_t select_operand_traits(const struct phase *phase, const struct operand *operand);

uint64_t select_scratch_bytes(const struct tiling *tiling);
/* Writes a struct call_select. */
void select_write_chain(uint64_t *words, const struct phase *phase, const struct tiling *tiling,
                        uint64_t scratch);

/* Writes the geometry's `own_words`. `scratch` is the address of the call's. */
void select_write_own(uint64_t *words, const struct phase *phase, const struct geometry *geometry,
                      uint64_t scratch);

#endif
