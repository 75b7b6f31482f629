/* The steps of ir/routines/linalg.h, through cuSOLVER and the cuBLAS that it loads. */
#ifndef KILN_CUDA_ROUTINES_CUSOLVER_H
#define KILN_CUDA_ROUTINES_CUSOLVER_H

#include "daemon/cuda/routine.h"
#include "daemon/ir/routines/linalg.h"
#include "kernels/routines/linalg_abi.h"

/* Loads the library if need be. It serves as a routine's find(). */
enum status cusolver_find(struct failure *failure);

/* Each takes a tile, which has one matrix unless it is batched. */

/* For prepare(). Raises `*workspace_bytes` to what the tile needs. */
enum status cusolver_prepare(const struct linalg_part *tile, bool is_batched,
                             uint64_t *workspace_bytes, struct failure *failure);
enum status cusolver_queue(const struct linalg_part *tile, bool is_batched,
                           const struct linalg_call *at, CUstream stream, struct failure *failure);

#endif
