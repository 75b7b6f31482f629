/* A phase that has code of its own on each backend, since no element-wise program spells it. */
#ifndef KILN_IR_ROUTINE_H
#define KILN_IR_ROUTINE_H

#include "daemon/ir/shape.h"

enum {
    ROUTINE_MAX_INPUTS = 6,
    ROUTINE_MAX_OUTPUTS = 2,
    ROUTINE_MAX_ARRAYS = ROUTINE_MAX_INPUTS + ROUTINE_MAX_OUTPUTS,
    ROUTINE_MAX_OPTIONS = 16,
    ROUTINE_MAX_NUMBERS = 2,
    ROUTINE_MAX_CHECKS = 3,
    ROUTINE_ALIGNMENT = 16,
};

/*
 * Every routine. X(SORT, sort) makes ROUTINE_SORT, and the workers then link only if something
 * defines sort_functions in lang/routines/, and cpu_sort and cuda_sort in the backends' routines/.
 * A header in ir/routines/ says what its arrays and options are; routines.mk lists its files.
 */
#define FOR_EACH_ROUTINE(X)               \
    X(ATTENTION, attention)               \
    X(SPARSE_ATTENTION, sparse_attention) \
    X(MATMUL, matmul)                     \
    X(INTEGER_MATMUL, integer_matmul)     \
    X(PACKED_MATMUL, packed_matmul)       \
    X(LINEAR_ATTENTION, linear_attention) \
    X(CUMSUM, cumsum)                     \
    X(HISTOGRAM, histogram)               \
    X(INDEX_COPY, index_copy)             \
    X(LINALG, linalg)                     \
    X(SORT, sort)                         \
    X(TOPK, topk)                         \
    X(STENCIL, stencil)                   \
    X(CONVOLUTION, convolution)

enum routine_kind {
#define ROUTINE_KIND(KIND, name) ROUTINE_##KIND,
    FOR_EACH_ROUTINE(ROUTINE_KIND)
#undef ROUTINE_KIND
    ROUTINE_COUNT
};

_Static_assert(ROUTINE_COUNT <= 32, "an operator names the routines that it needs by bits");

struct routine_array {
    struct shape shape;
    enum dtype dtype; /* as it is stored, so it may be a narrow float */
    uint32_t unread;  /* an output that nothing uses: it has memory, but need not be written */
    int64_t strides[LIMIT_DIMS]; /* in elements; any, along a dimension of size 1 */
};

/* A float64 argument: the constant `value`, or else the call's parameter of that number. */
struct routine_number {
    double value;
    uint32_t is_parameter;
    uint32_t parameter;
};

/*
 * The planner promises, by copying where it must, that each array is C-contiguous (unless the
 * routine's function accepted other strides for that input), has elements,
 * starts at a multiple of ROUTINE_ALIGNMENT bytes, and on a GPU lies in device memory. No output
 * overlaps any other array, except as `may_run_in_place` allows. Outputs are not cleared.
 *
 * A client can change an array while the routine runs. So load an index once, check it, and use
 * that copy; and never make an address from what an output holds.
 */
struct routine {
    enum routine_kind kind;
    uint32_t input_count;
    uint32_t output_count;
    /* A launch whose check k fails gives the verdict first_verdict + k, which fails the call. */
    uint32_t first_verdict;
    uint64_t may_run_in_place;                       /* output k may be exactly input k */
    struct routine_array arrays[ROUTINE_MAX_ARRAYS]; /* the inputs, then the outputs */
    int64_t options[ROUTINE_MAX_OPTIONS];
    struct routine_number numbers[ROUTINE_MAX_NUMBERS];
    /* Multiply-adds or the like. With its arrays' bytes, it tells the scheduler the cost. */
    double operations;
};

static inline const struct routine_array *routine_output(const struct routine *routine,
                                                         uint32_t index)
{
    return &routine->arrays[routine->input_count + index];
}

static inline uint64_t routine_array_bytes(const struct routine_array *array)
{
    return (uint64_t)shape_size(&array->shape) * dtype_size(array->dtype);
}

/* From its first byte to past its last. */
static inline int64_t routine_array_reach(const struct routine_array *array)
{
    int64_t last = 0;
    for (uint32_t d = 0; d < array->shape.rank; d++)
        last += array->strides[d] * (array->shape.dims[d] - 1);
    return (last + 1) * dtype_size(array->dtype);
}

static inline double routine_bytes(const struct routine *routine)
{
    double bytes = 0;
    for (uint32_t i = 0; i < routine->input_count + routine->output_count; i++)
        bytes += (double)routine_array_bytes(&routine->arrays[i]);
    return bytes;
}

/* `parameters` are the scalars that came with the call. */
static inline double routine_number(const struct routine *routine, uint32_t index,
                                    const union scalar *parameters)
{
    const struct routine_number *number = &routine->numbers[index];
    return number->is_parameter ? parameters[number->parameter].f64 : number->value;
}

#endif
