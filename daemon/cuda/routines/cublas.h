/* A batch of matrix products through cuBLASLt, cut into tiles of one library call each. */
#ifndef KILN_CUDA_ROUTINES_CUBLAS_H
#define KILN_CUDA_ROUTINES_CUBLAS_H

#include "daemon/cuda/routine.h"
#include "daemon/ir/routines/products.h"

struct cublas_plan;

/* On the device. Matrices are aligned as a routine's arrays are, and the workspace as its work. */
struct cublas_addresses {
    uint64_t a, b, c;
    uint64_t workspace;
};

/* Loads the library if need be. It serves as a routine's find(). */
enum status cublas_find(struct failure *failure);

/* Whether its tiles would add to each other's results, which must then not be narrow floats. */
bool cublas_cuts_sums(const struct product *product, enum dtype operands);

/*
 * For prepare(). Sets the build's tile_count, and its work_bytes to the workspace's size. Fails
 * with STATUS_INVALID where the library has no kernel for the job. The caller discards `*plan`,
 * which is set only on success.
 */
enum status cublas_prepare(struct routine_build *build, const struct product *product,
                           enum dtype operands, enum dtype result, struct cublas_plan **plan,
                           struct failure *failure);
/* For queue(): the run's tiles. */
enum status cublas_queue(const struct cublas_plan *plan, const struct routine_run *run,
                         const struct cublas_addresses *at, struct failure *failure);
/* Takes NULL too. */
void cublas_discard(struct cublas_plan *plan);

#endif
