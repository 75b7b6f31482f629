#include "daemon/cpu/routines/blas.h"

#include "daemon/common/vendor.h"

#include <cblas.h>
#include <semaphore.h>
#include <stdlib.h>

/* Each caller takes one of the library's buffers, of which a build may have as few as 50. It ends
   the process when they run out. */
enum {
    MAX_CALLERS = 48
};

#define FUNCTIONS(X)         \
    X(openblas_get_parallel) \
    X(cblas_sgemm)           \
    X(cblas_dgemm)           \
    X(cblas_cgemm)           \
    X(cblas_zgemm)

static struct {
    FUNCTIONS(VENDOR_MEMBER)
} blas;

#define SYMBOL(function) VENDOR_SYMBOL(blas, function)
static const struct vendor_symbol symbols[] = {FUNCTIONS(SYMBOL){NULL, NULL}};
static struct vendor_library library = VENDOR_LIBRARY("libopenblas.so.0", symbols);
static sem_t seats;

/* The library starts its threads as it is loaded, unless the environment forbids it, and that can
   be changed safely only while this process has one thread. */
__attribute__((constructor)) static void keep_to_the_calling_thread(void)
{
    setenv("OPENBLAS_NUM_THREADS", "1", 1);
    setenv("OMP_NUM_THREADS", "1", 1);
    sem_init(&seats, 0, MAX_CALLERS);
}

enum status blas_find(struct failure *failure)
{
    enum status status = vendor_load(&library, failure);
    if (status == STATUS_OK && blas.openblas_get_parallel() == OPENBLAS_SEQUENTIAL)
        return fail(failure, STATUS_NOT_FOUND,
                    "this is OpenBLAS's serial build, which threads cannot share: install the "
                    "package libopenblas0-pthread");
    return status;
}

static CBLAS_TRANSPOSE order_of(const struct blas_matrix *matrix)
{
    return matrix->transposed ? CblasTrans : CblasNoTrans;
}

#define GEMM(function, alpha, beta)                                                           \
    blas.function(CblasRowMajor, order_of(&p->a), order_of(&p->b), (int)p->m, (int)p->n,      \
                  (int)p->k, alpha, p->a.data, (int)p->a.stride, p->b.data, (int)p->b.stride, \
                  beta, p->c, (int)p->c_stride)

void blas_multiply(const struct blas_product *product)
{
    static const float single[2][2] = {{0, 0}, {1, 0}};
    static const double twice[2][2] = {{0, 0}, {1, 0}};
    const struct blas_product *p = product;
    while (sem_wait(&seats) != 0)
        continue;
    if (p->dtype == DTYPE_FLOAT32)
        GEMM(cblas_sgemm, 1, single[p->accumulate][0]);
    else if (p->dtype == DTYPE_FLOAT64)
        GEMM(cblas_dgemm, 1, twice[p->accumulate][0]);
    else if (p->dtype == DTYPE_COMPLEX64)
        GEMM(cblas_cgemm, single[1], single[p->accumulate]);
    else
        GEMM(cblas_zgemm, twice[1], twice[p->accumulate]);
    sem_post(&seats);
}
