/* Stands in for cuBLASLt and cuSOLVER, which need a GPU, so that the routines that call them
   get as far as their own kernels. Linked with --wrap for each of these functions. */
#include "daemon/cuda/routines/cublas.h"
#include "daemon/cuda/routines/cusolver.h"

/* NOLINTBEGIN(bugprone-reserved-identifier) */
enum status __wrap_cublas_prepare(struct routine_build *build, const struct product *product,
                                  enum dtype operands, enum dtype result, struct cublas_plan **plan,
                                  struct failure *failure)
{
    (void)product, (void)operands, (void)result, (void)plan, (void)failure;
    build->tile_count = 1;
    return STATUS_OK;
}

enum status __wrap_cublas_queue(const struct cublas_plan *plan, const struct routine_run *run,
                                const struct cublas_addresses *at, struct failure *failure)
{
    (void)plan, (void)run, (void)at, (void)failure;
    return STATUS_OK;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): as in the header */
enum status __wrap_cusolver_prepare(const struct linalg_part *tile, bool is_batched,
                                    uint64_t *bytes, struct failure *failure)
{
    (void)tile, (void)is_batched, (void)bytes, (void)failure;
    return STATUS_OK;
}

enum status __wrap_cusolver_queue(const struct linalg_part *tile, bool is_batched,
                                  const struct linalg_call *at, CUstream stream,
                                  struct failure *failure)
{
    (void)tile, (void)is_batched, (void)at, (void)stream, (void)failure;
    return STATUS_OK;
}
/* NOLINTEND(bugprone-reserved-identifier) */
