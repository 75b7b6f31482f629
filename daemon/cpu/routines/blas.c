#include "daemon/cpu/routines/blas.h"

#include "daemon/common/vendor.h"

#include <cblas.h>
#include <semaphore.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <uv.h>

/*
 * Each caller at work takes one of the library's buffers. The library maps another when none is
 * free, retries for ever if that fails, and ends the process past a number that may be as low as
 * 50. So the buffers are mapped ahead, and only that many callers are let in.
 */
enum {
    MAX_BUFFERS = 48,
    BUFFER_MIB = 144,  /* more than any build's */
    ADDRESS_SHARE = 4, /* all but the first keep within this fraction of what can be mapped */
};

/* The library exports these, but has no header for them. */
void *blas_memory_alloc(int position);
void blas_memory_free(void *buffer);

#define FUNCTIONS(X)         \
    X(openblas_get_parallel) \
    X(blas_memory_alloc)     \
    X(blas_memory_free)      \
    X(cblas_sgemm)           \
    X(cblas_dgemm)           \
    X(cblas_cgemm)           \
    X(cblas_zgemm)

static struct {
    FUNCTIONS(VENDOR_MEMBER)
} blas;

static enum status check_library(const char *path, struct failure *failure)
{
    if (blas.openblas_get_parallel() == OPENBLAS_SEQUENTIAL)
        return fail(failure, STATUS_NOT_FOUND,
                    "%s is OpenBLAS's serial build, which threads cannot share: install the "
                    "package libopenblas0-pthread, or on Fedora openblas-threads",
                    path);
    return STATUS_OK;
}

#define SYMBOL(function) VENDOR_SYMBOL(blas, function)
static const struct vendor_symbol symbols[] = {FUNCTIONS(SYMBOL){NULL, NULL}};
/* The second is the threaded build on Fedora, where the first is the serial one. */
static struct vendor_library library = {.files = {"libopenblas.so.0", "libopenblasp.so.0"},
                                        .symbols = symbols,
                                        .check = check_library,
                                        .lock = PTHREAD_MUTEX_INITIALIZER};
static sem_t free_buffers;

/* The library starts its threads as it is loaded, unless the environment forbids it, and that can
   be changed safely only while this process has one thread. */
__attribute__((constructor)) static void keep_to_the_calling_thread(void)
{
    setenv("OPENBLAS_NUM_THREADS", "1", 1);
    setenv("OMP_NUM_THREADS", "1", 1);
    sem_init(&free_buffers, 0, 0);
}

static bool has_room_for(size_t buffer_count)
{
    size_t bytes = buffer_count * BUFFER_MIB << 20;
    void *pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return pages != MAP_FAILED && munmap(pages, bytes) == 0;
}

/* Gives how many. The library keeps them mapped; only the pages that it touches take memory. */
static size_t map_buffers(void)
{
    void *buffers[MAX_BUFFERS];
    size_t wanted = MIN(uv_available_parallelism() + 1, MAX_BUFFERS), count = 0;
    while (count < wanted && has_room_for(count ? ADDRESS_SHARE * (count + 1) - count : 1))
        buffers[count++] = blas.blas_memory_alloc(0);
    for (size_t i = 0; i < count; i++)
        blas.blas_memory_free(buffers[i]);
    for (size_t i = 0; i < count; i++)
        sem_post(&free_buffers);
    return count;
}

static enum status provide_buffers(struct failure *failure)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static bool has_buffers;

    pthread_mutex_lock(&lock);
    bool provided = has_buffers = has_buffers || map_buffers() > 0;
    pthread_mutex_unlock(&lock);
    if (!provided)
        return fail(failure, STATUS_NO_MEMORY,
                    "out of memory: OpenBLAS needs %d MiB more than the daemon may map (ulimit -v)",
                    BUFFER_MIB);
    return STATUS_OK;
}

enum status blas_find(struct failure *failure)
{
    enum status status = vendor_load(&library, failure);
    return status == STATUS_OK ? provide_buffers(failure) : status;
}

static void take_buffer(void)
{
    while (sem_wait(&free_buffers) != 0)
        continue;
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
    take_buffer();
    if (p->dtype == DTYPE_FLOAT32)
        GEMM(cblas_sgemm, 1, single[p->accumulate][0]);
    else if (p->dtype == DTYPE_FLOAT64)
        GEMM(cblas_dgemm, 1, twice[p->accumulate][0]);
    else if (p->dtype == DTYPE_COMPLEX64)
        GEMM(cblas_cgemm, single[1], single[p->accumulate]);
    else
        GEMM(cblas_zgemm, twice[1], twice[p->accumulate]);
    sem_post(&free_buffers);
}

/* For real matrices, and for complex ones. OpenBLAS writes these in C, so a letter has no length.
 */
static struct lapack {
    int (*potrf)(const char *triangle, const int *n, void *a, const int *lda, int *info);
    int (*getrf)(const int *m, const int *n, void *a, const int *lda, int *pivots, int *info);
    int (*getrs)(const char *form, const int *n, const int *columns, const void *a, const int *lda,
                 const int *pivots, void *b, const int *ldb, int *info);
} lapack[2];

#define BOTH(name) {"d" #name "_", &lapack[0].name}, {"z" #name "_", &lapack[1].name},
static const struct vendor_symbol lapack_symbols[] = {BOTH(potrf) BOTH(getrf) BOTH(getrs){0}};
static struct vendor_library lapack_library = VENDOR_LIBRARY(library.path, lapack_symbols);

enum status lapack_find(struct failure *failure)
{
    struct failure cause;
    enum status status = blas_find(failure);
    if (!status && vendor_load(&lapack_library, &cause))
        return fail(failure, STATUS_NOT_FOUND, "%s was built without LAPACK", library.path);
    return status;
}

bool lapack_run(const struct linalg_part *part, const char *factors, int32_t *pivots, char *results)
{
    const struct lapack *own = &lapack[part->is_complex];
    int64_t column_bytes = part->side * linalg_element_bytes(part);
    int n = (int)part->side, columns = (int)part->columns;
    bool has_passed = true;
    take_buffer();
    /* A failure ends nothing, since the next step uses every matrix's pivots. */
    for (int64_t i = 0; i < part->matrices; i++) {
        char *result = results + i * columns * column_bytes;
        int info = 0;
        if (part->step == LINALG_CHOLESKY)
            own->potrf("L", &n, result, &n, &info);
        else if (part->step == LINALG_LU)
            own->getrf(&n, &n, result, &n, pivots + i * n, &info);
        else
            own->getrs("N", &n, &columns, factors + i * n * column_bytes, &n, pivots + i * n,
                       result, &n, &info);
        has_passed &= info == 0;
    }
    sem_post(&free_buffers);
    return has_passed;
}
