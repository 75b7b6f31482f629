/*
 * cuDNN has no causal attention as one operation. Its fused engines match a graph that spells it
 * out, and no tensor between the operations is ever stored.
 */
#include "daemon/cuda/routines/attention_cudnn.h"

#include "daemon/cuda/routines/cudnn.h"
#include "daemon/ir/routines/attention.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

enum tensor_id {
    ID_QUERY = 1,
    ID_KEY,
    ID_VALUE,
    ID_OUTPUT,
    ID_SCALE,
    ID_HIDDEN, /* the score of a key that the query may not see */
    ID_FIRST_VIRTUAL,
};

enum {
    MAX_OPERATIONS = 16,
    /* Each tile is a launch that ends with idle multiprocessors, so each gets many queries. */
    TILE_QUERIES_PER_MULTIPROCESSOR = 4096,
    LEAST_QUERIES_PER_MULTIPROCESSOR = 1024, /* where it would be long */
    MAX_TILE_HEADS = UINT16_MAX,             /* what any dimension of a grid can count */
    WORK_LIMIT = 1 << 30,
};

/* A tile cannot be cut. Others' calls wait for it, which at the first of these takes an H200 about
   3 ms, and it must end well before the worker is taken for hung. */
static const double LONG_TILE_OPERATIONS = 0x1p40, MAX_TILE_OPERATIONS = 0x1p46;

struct fused_attention {
    struct cudnn_plan plan; /* of one tile */
};

/* To cuDNN, each key head is one member of the batch. */
struct builder {
    struct cudnn_plan *plan;
    int64_t batch, heads, queries, keys;
    int64_t next_id;
    uint32_t count;
    cudnnBackendDescriptor_t operations[MAX_OPERATIONS];
};

typedef cudnnBackendDescriptor_t tensor;

#define DESCRIPTOR(name, descriptor)                                         \
    {                                                                        \
        (name), CUDNN_TYPE_BACKEND_DESCRIPTOR, !!(descriptor), &(descriptor) \
    }

static struct cudnn_tensor matrices(const struct builder *b, int64_t id, enum dtype dtype,
                                    int64_t heads, int64_t rows, int64_t columns)
{
    bool is_scalar = id == ID_SCALE || id == ID_HIDDEN;
    return (struct cudnn_tensor){
        .id = id,
        .dtype = dtype,
        .rank = 4,
        .extents = {is_scalar ? 1 : b->batch, heads, rows, columns},
        .strides = {heads * rows * columns, rows * columns, columns, 1},
        .is_virtual = id >= ID_FIRST_VIRTUAL,
        .by_value = is_scalar,
    };
}

static tensor describe(struct builder *b, struct cudnn_tensor description)
{
    return cudnn_describe_tensor(b->plan, &description);
}

static tensor scalar(struct builder *b, enum tensor_id id)
{
    return describe(b, matrices(b, id, DTYPE_FLOAT32, 1, 1, 1));
}

static tensor per_pair(struct builder *b, enum dtype dtype)
{
    return describe(b, matrices(b, b->next_id++, dtype, b->heads, b->queries, b->keys));
}

static tensor per_query(struct builder *b)
{
    return describe(b, matrices(b, b->next_id++, DTYPE_FLOAT32, b->heads, b->queries, 1));
}

static tensor multiply(struct builder *b, tensor result, tensor left, tensor right)
{
    cudnnDataType_t computed = CUDNN_DATA_FLOAT;
    cudnnBackendDescriptor_t settings =
        cudnn_describe(b->plan, CUDNN_BACKEND_MATMUL_DESCRIPTOR,
                       {CUDNN_ATTR_MATMUL_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, 1, &computed});
    b->operations[b->count++] =
        cudnn_describe(b->plan, CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR,
                       DESCRIPTOR(CUDNN_ATTR_OPERATION_MATMUL_DESC, settings),
                       DESCRIPTOR(CUDNN_ATTR_OPERATION_MATMUL_ADESC, left),
                       DESCRIPTOR(CUDNN_ATTR_OPERATION_MATMUL_BDESC, right),
                       DESCRIPTOR(CUDNN_ATTR_OPERATION_MATMUL_CDESC, result));
    return result;
}

static tensor reduce_rows(struct builder *b, cudnnReduceTensorOp_t op, tensor x)
{
    cudnnDataType_t computed = CUDNN_DATA_FLOAT;
    tensor result = per_query(b);
    cudnnBackendDescriptor_t settings =
        cudnn_describe(b->plan, CUDNN_BACKEND_REDUCTION_DESCRIPTOR,
                       {CUDNN_ATTR_REDUCTION_OPERATOR, CUDNN_TYPE_REDUCTION_OPERATOR_TYPE, 1, &op},
                       {CUDNN_ATTR_REDUCTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, 1, &computed});
    b->operations[b->count++] =
        cudnn_describe(b->plan, CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR,
                       DESCRIPTOR(CUDNN_ATTR_OPERATION_REDUCTION_DESC, settings),
                       DESCRIPTOR(CUDNN_ATTR_OPERATION_REDUCTION_XDESC, x),
                       DESCRIPTOR(CUDNN_ATTR_OPERATION_REDUCTION_YDESC, result));
    return result;
}

struct pointwise {
    cudnnPointwiseMode_t mode;
    tensor x, y, condition; /* NULL where the mode takes none */
    int64_t axis;           /* 0 likewise */
    enum dtype computed;    /* by default, float32 */
};

static tensor pointwise(struct builder *b, tensor result, struct pointwise p)
{
    cudnnDataType_t computed = cudnn_dtype(p.computed ? p.computed : DTYPE_FLOAT32);
    cudnnBackendDescriptor_t settings =
        cudnn_describe(b->plan, CUDNN_BACKEND_POINTWISE_DESCRIPTOR,
                       {CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, 1, &p.mode},
                       {CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, 1, &computed},
                       {CUDNN_ATTR_POINTWISE_AXIS, CUDNN_TYPE_INT64, p.axis != 0, &p.axis});
    b->operations[b->count++] =
        cudnn_describe(b->plan, CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR,
                       DESCRIPTOR(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, settings),
                       DESCRIPTOR(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, p.x),
                       DESCRIPTOR(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, p.y),
                       DESCRIPTOR(CUDNN_ATTR_OPERATION_POINTWISE_TDESC, p.condition),
                       DESCRIPTOR(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, result));
    return result;
}

static tensor arithmetic(struct builder *b, tensor result, cudnnPointwiseMode_t mode, tensor x,
                         tensor y)
{
    return pointwise(b, result, (struct pointwise){.mode = mode, .x = x, .y = y});
}

static tensor index_along(struct builder *b, tensor scores, int64_t axis)
{
    return pointwise(b, per_pair(b, DTYPE_INT32),
                     (struct pointwise){CUDNN_POINTWISE_GEN_INDEX, scores, .axis = axis,
                                        .computed = DTYPE_INT32});
}

static tensor hide_later_keys(struct builder *b, tensor scores)
{
    tensor query = index_along(b, scores, 2);
    tensor key = index_along(b, scores, 3);
    tensor seen =
        pointwise(b, per_pair(b, DTYPE_BOOL),
                  (struct pointwise){CUDNN_POINTWISE_CMP_GE, query, key, .computed = DTYPE_BOOL});
    tensor hidden = scalar(b, ID_HIDDEN);
    return pointwise(
        b, per_pair(b, DTYPE_FLOAT32),
        (struct pointwise){CUDNN_POINTWISE_BINARY_SELECT, scores, hidden, .condition = seen});
}

static tensor softmax(struct builder *b, tensor scores, enum dtype dtype)
{
    tensor peak = reduce_rows(b, CUDNN_REDUCE_TENSOR_MAX, scores);
    tensor gaps = arithmetic(b, per_pair(b, DTYPE_FLOAT32), CUDNN_POINTWISE_SUB, scores, peak);
    tensor weights = arithmetic(b, per_pair(b, DTYPE_FLOAT32), CUDNN_POINTWISE_EXP, gaps, NULL);
    tensor mass = reduce_rows(b, CUDNN_REDUCE_TENSOR_ADD, weights);
    /* Nothing reads the logarithm of the sum, but no engine matches a graph without it. */
    tensor log_mass = arithmetic(b, per_query(b), CUDNN_POINTWISE_LOG, mass, NULL);
    arithmetic(b, per_query(b), CUDNN_POINTWISE_ADD, peak, log_mass);
    return arithmetic(b, per_pair(b, dtype), CUDNN_POINTWISE_DIV, weights, mass);
}

static void describe_tile(struct builder *b, const struct attention_sizes *sizes, enum dtype dtype)
{
    int64_t key_width = sizes->key_width, value_width = sizes->value_width;
    struct cudnn_tensor transposed = matrices(b, ID_KEY, dtype, 1, key_width, b->keys);
    transposed.strides[2] = 1;
    transposed.strides[3] = key_width;
    tensor query = describe(b, matrices(b, ID_QUERY, dtype, b->heads, b->queries, key_width));
    tensor key = describe(b, transposed);
    tensor value = describe(b, matrices(b, ID_VALUE, dtype, 1, b->keys, value_width));
    tensor output = describe(b, matrices(b, ID_OUTPUT, dtype, b->heads, b->queries, value_width));
    tensor scale = scalar(b, ID_SCALE);

    tensor scores = multiply(b, per_pair(b, DTYPE_FLOAT32), query, key);
    scores = arithmetic(b, per_pair(b, DTYPE_FLOAT32), CUDNN_POINTWISE_MUL, scores, scale);
    if (sizes->causal)
        scores = hide_later_keys(b, scores);
    multiply(b, output, softmax(b, scores, dtype), value);
}

/* Tiles are equal, so that one plan serves them all. */
static uint64_t count_tiles(const struct routine_build *build, const struct attention_sizes *sizes)
{
    uint64_t queries =
        sizes->key_heads * sizes->group * sizes->queries / build->gpu->multiprocessors;
    uint64_t tiles = MAX(queries / TILE_QUERIES_PER_MULTIPROCESSOR, 1);
    while (sizes->key_heads % tiles)
        tiles--;
    uint64_t most = MIN(queries / LEAST_QUERIES_PER_MULTIPROCESSOR, sizes->key_heads);
    for (uint64_t more = tiles + 1;
         more <= most && build->routine->operations > LONG_TILE_OPERATIONS * (double)tiles; more++)
        tiles = sizes->key_heads % more ? tiles : more;
    return tiles;
}

enum status fused_attention_prepare(struct routine_build *build, struct fused_attention **fused,
                                    struct failure *failure)
{
    struct attention_sizes sizes = attention_sizes(build->routine);
    uint64_t tiles = count_tiles(build, &sizes);
    if (sizes.key_heads / tiles * sizes.group > MAX_TILE_HEADS)
        return fail(failure, STATUS_LIMIT, "these are too many heads for one call of cuDNN");
    if (build->routine->operations / (double)tiles > MAX_TILE_OPERATIONS)
        return fail(failure, STATUS_LIMIT, "one call of cuDNN would hold the GPU too long");
    enum status status = cudnn_find(failure);
    if (status)
        return status;
    struct fused_attention *made = calloc(1, sizeof *made);
    if (!made)
        return fail_no_memory(failure);

    struct builder b = {
        .plan = &made->plan,
        .batch = (int64_t)(sizes.key_heads / tiles),
        .heads = (int64_t)sizes.group,
        .queries = sizes.queries,
        .keys = sizes.keys,
        .next_id = ID_FIRST_VIRTUAL,
    };
    describe_tile(&b, &sizes, build->routine->arrays[ATTENTION_QUERY].dtype);
    struct cudnn_wish wish = {"attention", .work_limit = WORK_LIMIT};
    status = cudnn_plan_choose(&made->plan, b.operations, b.count, &wish, failure);
    if (status) {
        fused_attention_free(made);
        return status;
    }
    build->tile_count = tiles;
    build->work_bytes = made->plan.work_bytes;
    snprintf(build->description, sizeof build->description, "attention: cuDNN, engine %" PRId64,
             made->plan.engine);
    *fused = made;
    return STATUS_OK;
}

enum status fused_attention_queue(const struct fused_attention *fused,
                                  const struct routine_run *run, struct failure *failure)
{
    float scale = (float)run->numbers[0], hidden = -INFINITY;
    uint64_t addresses[] = {[ID_SCALE - 1] = (uintptr_t)&scale, (uintptr_t)&hidden};
    const struct routine_array *arrays = run->build->routine->arrays;
    enum status status = STATUS_OK;
    for (uint64_t done = 0; !status && done < run->tile_count; done++) {
        for (uint32_t i = 0; i < ID_OUTPUT; i++) {
            uint64_t tile_bytes = routine_array_bytes(&arrays[i]) / run->build->tile_count;
            addresses[i] = run->arrays[i] + (run->first_tile + done) * tile_bytes;
        }
        status = cudnn_plan_queue(&fused->plan, run, addresses, failure);
    }
    return status;
}

void fused_attention_free(struct fused_attention *fused)
{
    cudnn_plan_release(&fused->plan);
    free(fused);
}
