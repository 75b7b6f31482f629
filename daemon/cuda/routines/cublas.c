/* cuBLASLt's matrices are column-major, so it is asked for c.T = b.T a.T. */
#include "daemon/cuda/routines/cublas.h"

#include "daemon/cuda/codegen/nvidia.h"
#include "daemon/cuda/routines/alignment.h"
#include "daemon/cuda/routines/preload.h"

#include <cublasLt.h>
#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

enum {
    MAX_WORKSPACE_BYTES = 32 << 20,
    MAX_TILE_MATRICES = 1 << 15,
    BLOCK_SIDE = 128, /* fewer rows or columns may take as long as these */
};

#define FUNCTIONS(X)                        \
    X(cublasLtCreate)                       \
    X(cublasLtGetCudartVersion)             \
    X(cublasLtGetStatusString)              \
    X(cublasLtMatmul)                       \
    X(cublasLtMatmulAlgoGetHeuristic)       \
    X(cublasLtMatmulDescCreate)             \
    X(cublasLtMatmulDescDestroy)            \
    X(cublasLtMatmulDescSetAttribute)       \
    X(cublasLtMatmulPreferenceCreate)       \
    X(cublasLtMatmulPreferenceDestroy)      \
    X(cublasLtMatmulPreferenceSetAttribute) \
    X(cublasLtMatrixLayoutCreate)           \
    X(cublasLtMatrixLayoutDestroy)          \
    X(cublasLtMatrixLayoutSetAttribute)

static struct {
    FUNCTIONS(VENDOR_MEMBER)
} lt;

static enum status check_library(const char *path, struct failure *failure)
{
    return nvidia_check_release(path, (int)lt.cublasLtGetCudartVersion(), failure);
}

#define SYMBOL(function) VENDOR_SYMBOL(lt, function)
static const struct vendor_symbol symbols[] = {FUNCTIONS(SYMBOL){0}};
static struct vendor_library library =
    NVIDIA_LIBRARY(symbols, check_library, "libcublasLt.so.13", "libcublasLt.so.12");

/* Threads may share it. It is kept for as long as the worker lives. */
static cublasLtHandle_t handle;
static pthread_mutex_t handle_lock = PTHREAD_MUTEX_INITIALIZER;

static const cudaDataType_t data_types[DTYPE_COUNT] = {
    [DTYPE_INT8] = CUDA_R_8I,
    [DTYPE_INT32] = CUDA_R_32I,
    [DTYPE_FLOAT8_E4M3FN] = CUDA_R_8F_E4M3,
    [DTYPE_FLOAT8_E5M2] = CUDA_R_8F_E5M2,
    [DTYPE_FLOAT16] = CUDA_R_16F,
    [DTYPE_BFLOAT16] = CUDA_R_16BF,
    [DTYPE_FLOAT32] = CUDA_R_32F,
    [DTYPE_FLOAT64] = CUDA_R_64F,
    [DTYPE_COMPLEX64] = CUDA_C_32F,
    [DTYPE_COMPLEX128] = CUDA_C_64F,
};

enum {
    LAYOUT_A,
    LAYOUT_B,
    LAYOUT_ADDEND,
    LAYOUT_C,
    LAYOUT_COUNT
};

/* In the order in which a long product is cut. */
enum {
    MATRICES,
    ROWS,
    COLUMNS,
    DEPTH,
    AXIS_COUNT
};

struct extents {
    int64_t of[AXIS_COUNT];
};

struct cublas_tile {
    struct extents extents;
    cublasLtMatrixLayout_t layouts[LAYOUT_COUNT];
    cublasLtMatmulHeuristicResult_t choice;
};

struct cublas_plan {
    struct product product;
    enum dtype operands, result;
    cublasLtMatmulDesc_t operation;
    struct extents all, step;
    /* By a bit for each axis along which a tile is the last, and shorter. Most have no layouts. */
    struct cublas_tile shapes[1 << AXIS_COUNT];
};

enum status cublas_find(struct failure *failure)
{
    return nvidia_load(&library, "cublas", failure);
}

/* A lost device shows when its stream is next polled, so no failure here ends the worker. */
static enum status report(cublasStatus_t result, const struct cublas_plan *plan,
                          struct failure *failure)
{
    if (!result)
        return STATUS_OK;
    enum status status = result == CUBLAS_STATUS_NOT_SUPPORTED  ? STATUS_INVALID
                         : result == CUBLAS_STATUS_ALLOC_FAILED ? STATUS_NO_MEMORY
                                                                : STATUS_SYSTEM;
    return fail(failure, status, "cuBLASLt cannot multiply these %s matrices: %s",
                dtype_name(plan->operands), lt.cublasLtGetStatusString(result));
}

static cublasStatus_t make_handle(void)
{
    cublasStatus_t result = CUBLAS_STATUS_SUCCESS;
    pthread_mutex_lock(&handle_lock);
    cublasLtHandle_t made = NULL;
    if (!handle && !(result = lt.cublasLtCreate(&made)))
        handle = made;
    pthread_mutex_unlock(&handle_lock);
    return result;
}

/* In tiles, each of which takes an H200 from one to three milliseconds. Less costs it speed. */
static double cost_of(const struct extents *piece, enum dtype operands, bool tf32)
{
    const int64_t *n = piece->of;
    double most_operations = dtype_kind(operands) == KIND_COMPLEX ? 0x1p34 : 0x1p36;
    if (dtype_size(operands) <= 2 || tf32)
        most_operations = 0x1p38;
    double operations =
        (double)(roundup(n[ROWS], BLOCK_SIDE) * roundup(n[COLUMNS], BLOCK_SIDE)) * (double)n[DEPTH];
    double elements =
        (double)(n[ROWS] + n[COLUMNS]) * (double)n[DEPTH] + (double)(n[ROWS] * n[COLUMNS]);
    double each = fmax(operations / most_operations, elements * dtype_size(operands) / 0x1p32);
    return (double)n[MATRICES] * fmax(each, 1.0 / MAX_TILE_MATRICES);
}

static struct extents extents_of(const struct product *p)
{
    return (struct extents){{p->batch, p->m, p->n, p->k}};
}

/* Gives a tile's extents. It keeps enough rows and columns to fill a GPU, and stays aligned. */
static struct extents cut(const struct product *p, enum dtype operands)
{
    static const int64_t least[AXIS_COUNT] = {1, 1024, 2048, 256};
    static const int64_t grain[AXIS_COUNT] = {1, 256, 256, 256};
    struct extents step = extents_of(p);
    for (int axis = 0; axis < AXIS_COUNT; axis++) {
        int64_t size = step.of[axis], most = MAX(size / least[axis], 1);
        double wanted = ceil(cost_of(&step, operands, p->tf32));
        int64_t count = (int64_t)fmin(wanted, (double)most);
        step.of[axis] = MIN(roundup(howmany(size, count), grain[axis]), size);
        if (wanted <= (double)most)
            break;
    }
    return step;
}

bool cublas_cuts_sums(const struct product *product, enum dtype operands)
{
    return cut(product, operands).of[DEPTH] < product->k;
}

/* The elements from one matrix to the next. */
static int64_t batch_stride(const struct product *p, int layout)
{
    if (layout == LAYOUT_A)
        return p->a.shared ? 0 : p->m * p->k;
    if (layout == LAYOUT_B)
        return p->b.shared ? 0 : p->k * p->n;
    return p->m * p->n;
}

static enum dtype layout_dtype(const struct cublas_plan *plan, int layout)
{
    /* Nothing is added, but the library has no kernel that would add a float8. */
    if (layout == LAYOUT_ADDEND && dtype_size(plan->result) == 1)
        return DTYPE_BFLOAT16;
    return layout <= LAYOUT_B ? plan->operands : plan->result;
}

static cublasStatus_t describe_layout(const struct cublas_plan *plan, struct cublas_tile *piece,
                                      int layout)
{
    const struct product *p = &plan->product;
    int64_t rows = piece->extents.of[layout == LAYOUT_B ? DEPTH : ROWS];
    int64_t columns = piece->extents.of[layout == LAYOUT_A ? DEPTH : COLUMNS];
    int64_t pitch = layout == LAYOUT_A ? p->k : p->n;
    bool transposed = layout == LAYOUT_A ? p->a.transposed : layout == LAYOUT_B && p->b.transposed;
    if (transposed)
        pitch = layout == LAYOUT_A ? p->m : p->k;

    cublasLtMatrixLayout_t *made = &piece->layouts[layout];
    cublasStatus_t result = lt.cublasLtMatrixLayoutCreate(
        made, data_types[layout_dtype(plan, layout)], (uint64_t)(transposed ? rows : columns),
        (uint64_t)(transposed ? columns : rows), pitch);
    int32_t count = (int32_t)piece->extents.of[MATRICES];
    if (result || count == 1)
        return result;
    int64_t stride = batch_stride(p, layout);
    result = lt.cublasLtMatrixLayoutSetAttribute(*made, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &count,
                                                 sizeof count);
    return result ? result
                  : lt.cublasLtMatrixLayoutSetAttribute(
                        *made, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, &stride, sizeof stride);
}

static cublasStatus_t describe_operation(struct cublas_plan *plan)
{
    const struct product *p = &plan->product;
    enum dtype sums = dtype_computed_as(plan->result);
    cublasComputeType_t compute = p->tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
    if (sums == DTYPE_FLOAT64 || sums == DTYPE_COMPLEX128)
        compute = CUBLAS_COMPUTE_64F;
    if (sums == DTYPE_INT32)
        compute = CUBLAS_COMPUTE_32I;
    int32_t first = p->b.transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
    int32_t second = p->a.transposed ? CUBLAS_OP_T : CUBLAS_OP_N;

    cublasStatus_t result =
        lt.cublasLtMatmulDescCreate(&plan->operation, compute, data_types[sums]);
    if (!result)
        result = lt.cublasLtMatmulDescSetAttribute(plan->operation, CUBLASLT_MATMUL_DESC_TRANSA,
                                                   &first, sizeof first);
    if (!result)
        result = lt.cublasLtMatmulDescSetAttribute(plan->operation, CUBLASLT_MATMUL_DESC_TRANSB,
                                                   &second, sizeof second);
    return result;
}

static cublasStatus_t set_preferences(const struct cublas_plan *plan,
                                      cublasLtMatmulPreference_t preference)
{
    static const cublasLtMatmulPreferenceAttributes_t alignments[LAYOUT_COUNT] = {
        [LAYOUT_A] = CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
        [LAYOUT_B] = CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES,
        [LAYOUT_ADDEND] = CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES,
        [LAYOUT_C] = CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES,
    };
    uint64_t workspace = MAX_WORKSPACE_BYTES;
    /* The other ways to split a sum round its parts to the result's dtype. */
    uint32_t schemes = CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE;
    cublasStatus_t result = lt.cublasLtMatmulPreferenceSetAttribute(
        preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &workspace, sizeof workspace);
    if (!result)
        result = lt.cublasLtMatmulPreferenceSetAttribute(
            preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, &schemes, sizeof schemes);
    for (int layout = 0; !result && layout < LAYOUT_COUNT; layout++) {
        int64_t stride = plan->product.batch > 1 ? batch_stride(&plan->product, layout) : 0;
        uint64_t bytes = (uint64_t)stride * dtype_size(layout_dtype(plan, layout));
        uint32_t alignment = common_power(bytes, ROUTINE_ALIGNMENT);
        result = lt.cublasLtMatmulPreferenceSetAttribute(preference, alignments[layout], &alignment,
                                                         sizeof alignment);
    }
    return result;
}

/* The heuristic's first choice, which unlike the fastest in a trial is the same on every run. */
static cublasStatus_t choose(const struct cublas_plan *plan, struct cublas_tile *piece)
{
    cublasStatus_t result = CUBLAS_STATUS_SUCCESS;
    cublasLtMatmulPreference_t preference;
    for (int layout = 0; !result && layout < LAYOUT_COUNT; layout++)
        result = describe_layout(plan, piece, layout);
    if (result || (result = lt.cublasLtMatmulPreferenceCreate(&preference)))
        return result;

    int found = 0;
    result = set_preferences(plan, preference);
    if (!result)
        result = lt.cublasLtMatmulAlgoGetHeuristic(
            handle, plan->operation, piece->layouts[LAYOUT_B], piece->layouts[LAYOUT_A],
            piece->layouts[LAYOUT_ADDEND], piece->layouts[LAYOUT_C], preference, 1, &piece->choice,
            &found);
    lt.cublasLtMatmulPreferenceDestroy(preference);
    return result || found ? result : CUBLAS_STATUS_NOT_SUPPORTED;
}

/* Makes each shape of tile that occurs. */
static cublasStatus_t choose_all(struct cublas_plan *plan)
{
    cublasStatus_t result = CUBLAS_STATUS_SUCCESS;
    for (uint32_t shape = 0; !result && shape < 1 << AXIS_COUNT; shape++) {
        struct cublas_tile *piece = &plan->shapes[shape];
        bool occurs = true;
        for (int axis = 0; axis < AXIS_COUNT; axis++) {
            int64_t step = plan->step.of[axis];
            piece->extents.of[axis] = shape >> axis & 1 ? plan->all.of[axis] % step : step;
            occurs &= piece->extents.of[axis] > 0;
        }
        if (occurs)
            result = choose(plan, piece);
    }
    return result;
}

static void *pointer_into(uint64_t address, int64_t elements, enum dtype dtype)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): only the device follows it */
    return (void *)(uintptr_t)(address + (uint64_t)elements * dtype_size(dtype));
}

/* `first` is where the piece starts. Past the first along k, it adds to the results. */
static cublasStatus_t queue_piece(const struct cublas_plan *plan, const struct cublas_tile *piece,
                                  const int64_t first[AXIS_COUNT],
                                  const struct cublas_addresses *at, CUstream stream)
{
    const struct product *p = &plan->product;
    union scalar one = {0}, zero = {0};
    enum dtype sums = dtype_computed_as(plan->result);
    if (sums == DTYPE_INT32)
        one.i32 = 1;
    else if (sums == DTYPE_FLOAT32 || sums == DTYPE_COMPLEX64)
        one.f32 = 1;
    else
        one.f64 = 1;
    int64_t row = first[ROWS], column = first[COLUMNS], k = first[DEPTH];
    int64_t in_a = p->a.transposed ? k * p->m + row : row * p->k + k;
    int64_t in_b = p->b.transposed ? column * p->k + k : k * p->n + column;
    void *a =
        pointer_into(at->a, first[MATRICES] * batch_stride(p, LAYOUT_A) + in_a, plan->operands);
    void *b =
        pointer_into(at->b, first[MATRICES] * batch_stride(p, LAYOUT_B) + in_b, plan->operands);
    void *c = pointer_into(at->c, (first[MATRICES] * p->m + row) * p->n + column, plan->result);
    void *addend = layout_dtype(plan, LAYOUT_ADDEND) == plan->result ? c : NULL;
    return lt.cublasLtMatmul(handle, plan->operation, &one, b, piece->layouts[LAYOUT_B], a,
                             piece->layouts[LAYOUT_A], k ? &one : &zero, addend,
                             piece->layouts[LAYOUT_ADDEND], c, piece->layouts[LAYOUT_C],
                             &piece->choice.algo, pointer_into(at->workspace, 0, DTYPE_UINT8),
                             piece->choice.workspaceSize, stream);
}

static cublasStatus_t queue_tile(const struct cublas_plan *plan, int64_t tile,
                                 const struct cublas_addresses *at, CUstream stream)
{
    int64_t first[AXIS_COUNT];
    uint32_t shape = 0;
    for (int axis = AXIS_COUNT; axis-- > 0;) {
        int64_t step = plan->step.of[axis], count = howmany(plan->all.of[axis], step);
        first[axis] = tile % count * step;
        shape |= (uint32_t)(first[axis] + step > plan->all.of[axis]) << axis;
        tile /= count;
    }
    return queue_piece(plan, &plan->shapes[shape], first, at, stream);
}

static void load_kernels(const struct cublas_plan *plan)
{
    const uint64_t apart = (uint64_t)1 << 40;
    const struct cublas_addresses nowhere = {apart, 2 * apart, 3 * apart, 4 * apart};
    CUstream stream = preload_stream();
    if (!stream || !preload_begin(stream))
        return;
    /* A piece that adds to its results may have a kernel of its own. */
    for (int64_t k = 0; k < MIN(plan->all.of[DEPTH], 2 * plan->step.of[DEPTH]);
         k += plan->step.of[DEPTH])
        for (uint32_t shape = 0; shape < 1 << AXIS_COUNT; shape++)
            if (plan->shapes[shape].layouts[LAYOUT_A])
                queue_piece(plan, &plan->shapes[shape], (int64_t[AXIS_COUNT]){[DEPTH] = k},
                            &nowhere, stream);
    preload_end(stream);
}

enum status cublas_prepare(struct routine_build *build, const struct product *product,
                           enum dtype operands, enum dtype result, struct cublas_plan **plan,
                           struct failure *failure)
{
    struct cublas_plan *made = calloc(1, sizeof *made);
    if (!made)
        return fail_no_memory(failure);
    *made = (struct cublas_plan){*product, operands, .result = result, .all = extents_of(product),
                                 .step = cut(product, operands)};

    cublasStatus_t outcome = make_handle();
    if (!outcome)
        outcome = describe_operation(made);
    if (!outcome)
        outcome = choose_all(made);
    enum status status = report(outcome, made, failure);
    if (status) {
        cublas_discard(made);
        return status;
    }
    build->tile_count = 1;
    for (int axis = 0; axis < AXIS_COUNT; axis++)
        build->tile_count *= (uint64_t)howmany(made->all.of[axis], made->step.of[axis]);
    for (uint32_t shape = 0; shape < 1 << AXIS_COUNT; shape++)
        build->work_bytes = MAX(build->work_bytes, made->shapes[shape].choice.workspaceSize);
    load_kernels(made);
    *plan = made;
    return STATUS_OK;
}

enum status cublas_queue(const struct cublas_plan *plan, const struct routine_run *run,
                         const struct cublas_addresses *at, struct failure *failure)
{
    cublasStatus_t result = CUBLAS_STATUS_SUCCESS;
    for (uint64_t i = 0; !result && i < run->tile_count; i++)
        result = queue_tile(plan, (int64_t)(run->first_tile + i), at, run->stream);
    return report(result, plan, failure);
}

void cublas_discard(struct cublas_plan *plan)
{
    if (!plan)
        return;
    for (uint32_t shape = 0; shape < 1 << AXIS_COUNT; shape++)
        for (int layout = 0; layout < LAYOUT_COUNT; layout++)
            if (plan->shapes[shape].layouts[layout])
                lt.cublasLtMatrixLayoutDestroy(plan->shapes[shape].layouts[layout]);
    if (plan->operation)
        lt.cublasLtMatmulDescDestroy(plan->operation);
    free(plan);
}
