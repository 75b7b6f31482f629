/* The host's side of kernels/fused/segments.cuh. See skeletons.h. */
#ifndef KILN_CUDA_CODEGEN_SEGMENTS_H
#define KILN_CUDA_CODEGEN_SEGMENTS_H

#include "daemon/cuda/codegen/geometry.h"

#include <stdio.h>

void segments_fit(struct geometry *geometry, const struct phase *phase,
                  const struct gpu_limits *gpu);
uint32_t segments_operand_traits(const struct phase *phase, const struct operand *operand);
const char *segments_print(FILE *out, const struct phase *phase, const struct geometry *geometry);
uint32_t segments_write_call(uint64_t *words, struct call_tiles *tiles, const struct phase *phase,
                             const struct geometry *geometry, bool fed);

#endif
