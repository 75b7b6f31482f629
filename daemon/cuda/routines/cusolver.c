#include "daemon/cuda/routines/cusolver.h"

#include "daemon/cuda/codegen/nvidia.h"
#include "daemon/cuda/routines/preload.h"

#include <cublas_v2.h>
#include <cusolverDn.h>
#include <stdlib.h>

#define STEPS(X, T)                    \
    X(cusolverDn##T##potrf)            \
    X(cusolverDn##T##potrf_bufferSize) \
    X(cusolverDn##T##potrfBatched)     \
    X(cusolverDn##T##getrf)            \
    X(cusolverDn##T##getrf_bufferSize) \
    X(cublas##T##getrfBatched)         \
    X(cusolverDn##T##getrs)            \
    X(cublas##T##getrsBatched)

#define FUNCTIONS(X)          \
    X(cublasCreate_v2)        \
    X(cublasGetCudartVersion) \
    X(cublasSetStream_v2)     \
    X(cusolverDnCreate)       \
    X(cusolverDnSetStream)    \
    STEPS(X, D)               \
    STEPS(X, Z)

static struct {
    FUNCTIONS(VENDOR_MEMBER)
} solver;

static enum status check_library(const char *path, struct failure *failure)
{
    return nvidia_check_release(path, (int)solver.cublasGetCudartVersion(), failure);
}

#define SYMBOL(function) VENDOR_SYMBOL(solver, function)
static const struct vendor_symbol symbols[] = {FUNCTIONS(SYMBOL){0}};
/* Those of CUDA 13 and 12. */
static struct vendor_library library =
    NVIDIA_LIBRARY(symbols, check_library, "libcusolver.so.12", "libcusolver.so.11");

/* Each holds tens of MiB of the device, so there are only two pairs, and the routine keeps to one
   lane. They last as long as the worker. */
static struct handles {
    cusolverDnHandle_t dense;
    cublasHandle_t blas;
} for_loop, for_preparing;
static pthread_mutex_t handle_lock = PTHREAD_MUTEX_INITIALIZER;

/* A handle otherwise takes 64 MiB for cuBLAS, which gains these steps nothing. The environment can
   be changed safely only while this process has one thread. */
__attribute__((constructor)) static void keep_handles_small(void)
{
    setenv("CUBLAS_WORKSPACE_CONFIG", ":4096:2", 0);
}

enum status cusolver_find(struct failure *failure)
{
    return nvidia_load(&library, "cusolver", failure);
}

static enum status of_blas(cublasStatus_t result, struct failure *failure)
{
    if (result == CUBLAS_STATUS_ALLOC_FAILED)
        return fail(failure, STATUS_NO_MEMORY, "out of memory: cuBLAS has none for its own use");
    return result ? fail(failure, STATUS_SYSTEM, "cuBLAS failed with status %d", result)
                  : STATUS_OK;
}

/* A lost device shows when its stream is next polled, so no failure here ends the worker. */
static enum status of_solver(cusolverStatus_t result, struct failure *failure)
{
    if (result == CUSOLVER_STATUS_ALLOC_FAILED)
        return fail(failure, STATUS_NO_MEMORY, "out of memory: cuSOLVER has none for its own use");
    return result ? fail(failure, STATUS_SYSTEM, "cuSOLVER failed with status %d", result)
                  : STATUS_OK;
}

static enum status make_handles(struct handles *own, struct failure *failure)
{
    struct handles made = {0};
    if (!own->dense && !of_solver(solver.cusolverDnCreate(&made.dense), failure))
        own->dense = made.dense;
    if (own->dense && !own->blas && !of_blas(solver.cublasCreate_v2(&made.blas), failure))
        own->blas = made.blas;
    return own->blas ? STATUS_OK : failure->status;
}

static void *on_device(uint64_t address)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): only the device follows it */
    return (void *)(uintptr_t)address;
}

/* Calls the real or the complex form of a function, as `tile` needs. */
#define CALL(prefix, name, ...) \
    (tile->is_complex ? solver.prefix##Z##name(__VA_ARGS__) : solver.prefix##D##name(__VA_ARGS__))
#define DENSE(name, ...) of_solver(CALL(cusolverDn, name, own->dense, __VA_ARGS__), failure)
#define BLAS(name, ...) of_blas(CALL(cublas, name, own->blas, __VA_ARGS__), failure)

static enum status count_workspace(const struct handles *own, const struct linalg_part *tile,
                                   int *elements, struct failure *failure)
{
    int n = (int)tile->side;
    if (tile->step == LINALG_CHOLESKY)
        return DENSE(potrf_bufferSize, CUBLAS_FILL_MODE_LOWER, n, NULL, n, elements);
    return tile->step == LINALG_LU ? DENSE(getrf_bufferSize, n, n, NULL, n, elements) : STATUS_OK;
}

static enum status queue_one(const struct handles *own, const struct linalg_part *tile,
                             const struct linalg_call *at, struct failure *failure)
{
    int n = (int)tile->side, room = 0;
    void *results = on_device(at->results), *workspace = on_device(at->workspace);
    int *pivots = on_device(at->pivots), *info = on_device(at->infos);
    if (tile->step == LINALG_CHOLESKY)
        return count_workspace(own, tile, &room, failure)
                   ? failure->status
                   : DENSE(potrf, CUBLAS_FILL_MODE_LOWER, n, results, n, workspace, room, info);
    if (tile->step == LINALG_LU)
        return DENSE(getrf, n, n, results, n, workspace, pivots, info);
    return DENSE(getrs, CUBLAS_OP_N, n, (int)tile->columns, on_device(at->factors), n, pivots,
                 results, n, info);
}

static enum status queue_batch(const struct handles *own, const struct linalg_part *tile,
                               const struct linalg_call *at, struct failure *failure)
{
    int n = (int)tile->side, count = (int)tile->matrices, wrong_argument;
    void *results = on_device(at->result_list);
    int *pivots = on_device(at->pivots), *infos = on_device(at->infos);
    if (tile->step == LINALG_CHOLESKY)
        return DENSE(potrfBatched, CUBLAS_FILL_MODE_LOWER, n, results, n, infos, count);
    if (tile->step == LINALG_LU)
        return BLAS(getrfBatched, n, results, n, pivots, infos, count);
    return BLAS(getrsBatched, CUBLAS_OP_N, n, (int)tile->columns, on_device(at->factor_list), n,
                pivots, results, n, &wrong_argument, count);
}

static enum status queue(const struct handles *own, const struct linalg_part *tile, bool is_batched,
                         const struct linalg_call *at, struct failure *failure)
{
    return (is_batched ? queue_batch : queue_one)(own, tile, at, failure);
}

static enum status use_stream(const struct handles *own, CUstream stream, struct failure *failure)
{
    return of_solver(solver.cusolverDnSetStream(own->dense, stream), failure)
               ? failure->status
               : of_blas(solver.cublasSetStream_v2(own->blas, stream), failure);
}

static void load_kernels(const struct handles *own, const struct linalg_part *tile, bool is_batched)
{
    const uint64_t apart = (uint64_t)1 << 40;
    const struct linalg_call nowhere = {apart,     2 * apart, 3 * apart, 4 * apart,
                                        5 * apart, 6 * apart, 7 * apart, .workspace = 8 * apart};
    struct failure ignored;
    CUstream stream = preload_stream();
    if (!stream || use_stream(own, stream, &ignored) || !preload_begin(stream))
        return;
    queue(own, tile, is_batched, &nowhere, &ignored);
    preload_end(stream);
}

enum status cusolver_prepare(const struct linalg_part *tile, bool is_batched,
                             uint64_t *workspace_bytes, struct failure *failure)
{
    int elements = 0;
    pthread_mutex_lock(&handle_lock);
    enum status status = make_handles(&for_loop, failure);
    if (!status)
        status = make_handles(&for_preparing, failure);
    if (!status && !is_batched)
        status = count_workspace(&for_preparing, tile, &elements, failure);
    if (!status)
        load_kernels(&for_preparing, tile, is_batched);
    pthread_mutex_unlock(&handle_lock);
    *workspace_bytes = MAX(*workspace_bytes, (uint64_t)(elements * linalg_element_bytes(tile)));
    return status;
}

enum status cusolver_queue(const struct linalg_part *tile, bool is_batched,
                           const struct linalg_call *at, CUstream stream, struct failure *failure)
{
    if (use_stream(&for_loop, stream, failure))
        return failure->status;
    return queue(&for_loop, tile, is_batched, at, failure);
}
