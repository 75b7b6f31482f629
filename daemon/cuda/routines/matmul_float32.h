/* Kiln's own kernel for float32 products, on GPUs whose tensor cores for float64 are faster. */
#ifndef KILN_CUDA_ROUTINES_MATMUL_FLOAT32_H
#define KILN_CUDA_ROUTINES_MATMUL_FLOAT32_H

#include "daemon/cuda/routine.h"
#include "daemon/ir/routines/products.h"

/* Whether it can take the product, and would beat cuBLASLt. */
bool matmul_float32_suits(const struct product *product, const struct gpu_limits *gpu);
/* A routine's prepare() and queue(). They keep no state. */
enum status matmul_float32_prepare(struct routine_build *build, struct failure *failure);
enum status matmul_float32_queue(const struct routine_run *run, struct failure *failure);

#endif
