/* The geometry of the skeletons over contiguous operands: SKELETON_MAP and SKELETON_REDUCE. */
#ifndef KILN_CUDA_CODEGEN_CONTIGUOUS_H
#define KILN_CUDA_CODEGEN_CONTIGUOUS_H

#include "daemon/cuda/codegen/geometry.h"

struct policy_key contiguous_policy_key(const struct phase *phase);
/* Takes as much of the geometry's variant as fits, and sets its vector, unroll, batch and tiling.
   `copies` of the program are as many as a kernel should have. */
void contiguous_fit(struct geometry *geometry, const struct phase *phase,
                    const struct gpu_limits *gpu, uint32_t copies);

#endif
