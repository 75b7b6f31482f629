/* Matrix products and factorisations on the calling thread, through OpenBLAS. */
#ifndef KILN_CPU_ROUTINES_BLAS_H
#define KILN_CPU_ROUTINES_BLAS_H

#include "daemon/ir/routines/linalg.h"
#include "proto/dtype.h"
#include "proto/failure.h"

#include <stdbool.h>

/* Row-major. `stride` is the elements from one stored row to the next. */
struct blas_matrix {
    const void *data;
    int64_t stride;
    bool transposed; /* what is stored is the matrix's transpose */
};

/* c = a b, or c += a b, where a is m by k and b is k by n. Sizes and strides are 1 to INT32_MAX. */
struct blas_product {
    enum dtype dtype; /* of all three: float32, float64, complex64 or complex128 */
    int64_t m, n, k;
    struct blas_matrix a, b;
    void *c;
    int64_t c_stride;
    bool accumulate;
};

/* Loads the library if need be. It serves as a routine's find(). */
enum status blas_find(struct failure *failure);
/* After blas_find() has passed. Any number of threads may call it at once. */
void blas_multiply(const struct blas_product *product);

/* Likewise, for the LAPACK that most builds of the library hold. */
enum status lapack_find(struct failure *failure);
/* Each array starts at the part's first matrix. False if the step's check fails for any. */
bool lapack_run(const struct linalg_part *part, const char *factors, int32_t *pivots,
                char *results);

#endif
