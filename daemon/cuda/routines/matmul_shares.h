/* For the kernels of matmul() that sum in float64, and may cut their sums into shares. */
#ifndef KILN_CUDA_ROUTINES_MATMUL_SHARES_H
#define KILN_CUDA_ROUTINES_MATMUL_SHARES_H

#include "daemon/cuda/routine.h"
#include "daemon/ir/routines/products.h"
#include "kernels/routines/products_abi.h"

/* Adds the kernel of that name, and the one that merges if `depth` is less than all of k. */
enum status shares_prepare(struct routine_build *build, uint32_t depth, const char *name,
                           const char *constants, uint32_t shared_bytes, struct failure *failure);
struct product_sums shares_sums(const struct routine_run *run, uint32_t depth);
/* Does nothing unless there are several shares, and the run has the last tile. */
enum status shares_merge(const struct routine_run *run, struct product_sums sums,
                         struct failure *failure);

#endif
