/* Stands in for cusolver.c in a build without cuSOLVER. Nothing gets past cusolver_find(). */
#include "daemon/cuda/routines/cusolver.h"

enum status cusolver_find(struct failure *failure)
{
    return fail(failure, STATUS_NOT_FOUND, "Kiln was built without cuSOLVER");
}

/* NOLINTBEGIN(readability-non-const-parameter): as in the header */
enum status cusolver_prepare(const struct linalg_part *tile, bool is_batched,
                             uint64_t *workspace_bytes, struct failure *failure)
{
    (void)tile, (void)is_batched, (void)workspace_bytes;
    return cusolver_find(failure);
}
/* NOLINTEND(readability-non-const-parameter) */

enum status cusolver_queue(const struct linalg_part *tile, bool is_batched,
                           const struct linalg_call *at, CUstream stream, struct failure *failure)
{
    (void)tile, (void)is_batched, (void)at, (void)stream;
    return cusolver_find(failure);
}
