/* Stands in for blas.c in a build without OpenBLAS. Nothing gets past blas_find(). */
#include "daemon/cpu/routines/blas.h"

enum status blas_find(struct failure *failure)
{
    return fail(failure, STATUS_NOT_FOUND, "Kiln was built without OpenBLAS");
}

void blas_multiply(const struct blas_product *product)
{
    (void)product;
}

enum status lapack_find(struct failure *failure)
{
    return blas_find(failure);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): as in the header */
bool lapack_run(const struct linalg_part *part, const char *factors, int32_t *pivots, char *results)
{
    (void)part, (void)factors, (void)pivots, (void)results;
    return false;
}
