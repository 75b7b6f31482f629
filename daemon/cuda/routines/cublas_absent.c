/* Stands in for cublas.c in a build without cuBLASLt. Nothing gets past cublas_find(). */
#include "daemon/cuda/routines/cublas.h"

enum status cublas_find(struct failure *failure)
{
    return fail(failure, STATUS_NOT_FOUND, "Kiln was built without cuBLASLt");
}

bool cublas_cuts_sums(const struct product *product, enum dtype operands)
{
    (void)product, (void)operands;
    return false;
}

enum status cublas_prepare(struct routine_build *build, const struct product *product,
                           enum dtype operands, enum dtype result, struct cublas_plan **plan,
                           struct failure *failure)
{
    (void)build, (void)product, (void)operands, (void)result, (void)plan;
    return cublas_find(failure);
}

enum status cublas_queue(const struct cublas_plan *plan, const struct routine_run *run,
                         const struct cublas_addresses *at, struct failure *failure)
{
    (void)plan, (void)run, (void)at;
    return cublas_find(failure);
}

void cublas_discard(struct cublas_plan *plan)
{
    (void)plan;
}
