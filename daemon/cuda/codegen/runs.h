/* The skeletons over views: strided maps, transposes and column reductions. A thread takes runs of
   neighbouring positions, as kernels/fused/runs_abi.h explains. */
#ifndef KILN_CUDA_CODEGEN_RUNS_H
#define KILN_CUDA_CODEGEN_RUNS_H

#include "daemon/cuda/codegen/geometry.h"

#include <stdio.h>

/* For the table in skeletons.c; skeletons.h says what each does. */
struct policy_key runs_policy_key(const struct phase *phase);
void runs_fit_map(struct geometry *geometry, const struct phase *phase,
                  const struct gpu_limits *gpu);
void runs_fit_columns(struct geometry *geometry, const struct phase *phase,
                      const struct gpu_limits *gpu);
const char *runs_print(FILE *out, const struct phase *phase, const struct geometry *geometry);
uint32_t runs_write_call(uint64_t *words, struct call_tiles *tiles, const struct phase *phase,
                         const struct geometry *geometry, bool fed);
/* Writes the phase's own dimensions and strides, for places.cuh. */
void runs_write_elements(uint64_t *words, const struct phase *phase,
                         const struct geometry *geometry);

#endif
