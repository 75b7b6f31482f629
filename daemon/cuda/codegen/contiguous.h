/* The skeletons over contiguous operands: SKELETON_MAP and SKELETON_REDUCE. */
#ifndef KILN_CUDA_CODEGEN_CONTIGUOUS_H
#define KILN_CUDA_CODEGEN_CONTIGUOUS_H

#include "daemon/cuda/codegen/geometry.h"

#include <stdio.h>

/* For the table in skeletons.c; skeletons.h says what each does. */
struct policy_key contiguous_policy_key(const struct phase *phase);
void contiguous_fit(struct geometry *geometry, const struct phase *phase,
                    const struct gpu_limits *gpu);
const char *contiguous_print(FILE *out, const struct phase *phase, const struct geometry *geometry);
uint32_t contiguous_write_call(uint64_t *words, struct call_tiles *tiles, const struct phase *phase,
                               const struct geometry *geometry, bool fed);

/* The `head` of struct call_tiles, for operands at these addresses. */
uint32_t contiguous_head(const struct phase *phase, const struct geometry *geometry,
                         const uint64_t *addresses);

/* Whether the phase's module has kiln_lone. The phase may be of any skeleton. */
bool contiguous_has_lone_kernel(const struct phase *phase, const struct geometry *geometry);

#endif
