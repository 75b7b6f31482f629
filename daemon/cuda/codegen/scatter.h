/* SKELETON_SCATTER. It shares the rest of its code with the skeletons over views. */
#ifndef KILN_CUDA_CODEGEN_SCATTER_H
#define KILN_CUDA_CODEGEN_SCATTER_H

#include "daemon/cuda/codegen/geometry.h"

#include <stdio.h>

/* For the table in skeletons.c; skeletons.h says what each does. */
void scatter_fit(struct geometry *geometry, const struct phase *phase,
                 const struct gpu_limits *gpu);
/* Defines SCATTERS, which call.cuh needs. */
void scatter_print_list(FILE *out, const struct phase *phase);
uint32_t scatter_operand_traits(const struct phase *phase, const struct operand *operand);

#endif
