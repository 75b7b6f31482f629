/* Kiln's own kernels for products of floats, on sm_90. cuBLASLt takes what suits none of them. */
#ifndef KILN_CUDA_ROUTINES_MATMUL_KERNELS_H
#define KILN_CUDA_ROUTINES_MATMUL_KERNELS_H

#include "daemon/cuda/routine.h"
#include "daemon/ir/routines/products.h"

struct matmul_kernel {
    /* Whether it can take the product, and would beat cuBLASLt. */
    bool (*suits)(const struct product *product, enum dtype dtype, const struct gpu_limits *gpu);
    /* As a routine's, but they keep no state. */
    enum status (*prepare)(struct routine_build *build, struct failure *failure);
    enum status (*queue)(const struct routine_run *run, struct failure *failure);
};

extern const struct matmul_kernel matmul_thin;   /* thin or small */
extern const struct matmul_kernel matmul_wide;   /* most others of float32, and some of float64 */
extern const struct matmul_kernel matmul_biased; /* 16-bit floats with a bias */

#endif
