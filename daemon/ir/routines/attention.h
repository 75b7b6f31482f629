/*
 * ROUTINE_ATTENTION reads query, key and value, and gives one array; all four have one real float
 * dtype of 16 bits or more. It may also read a mask: bools that are true where a key is seen, or
 * floats to add to the scores, of that dtype or the one that it is computed as.
 * ROUTINE_SPARSE_ATTENTION reads row starts and columns instead, both int32 or both int64.
 * The first three may have any strides that attention_takes_strides() accepts.
 * Number 0 is the scale, and attention_sizes() gives the shapes and options.
 */
#ifndef KILN_IR_ROUTINES_ATTENTION_H
#define KILN_IR_ROUTINES_ATTENTION_H

#include "daemon/ir/routine.h"
#include "kernels/routines/attention_abi.h"

enum attention_input {
    ATTENTION_QUERY,
    ATTENTION_KEY,
    ATTENTION_VALUE,
    ATTENTION_ROW_STARTS,
    ATTENTION_COLUMNS,
    ATTENTION_MASK = ATTENTION_ROW_STARTS,
};

enum attention_option {
    ATTENTION_CAUSAL,
    ATTENTION_BLOCK,
    ATTENTION_LAYOUTS,
    /* Of one layout. It may be 0, though the array of columns then has one element. */
    ATTENTION_COLUMN_COUNT,
    ATTENTION_HEADS_IN_ROWS, /* the output's shape is (..., length, heads, width) */
};

enum {
    ATTENTION_FEW_QUERIES = 64,
    ATTENTION_MAX_WIDTH = 4096,
    ATTENTION_MAX_LENGTH = 1 << 30,
    ATTENTION_MAX_KEY_BLOCKS = 1 << 17, /* a backend keeps a bit for each */
};

/* Shapes are (..., heads, length, width). A dimension that one lacks counts as 1. */
static inline int64_t attention_width(const struct shape *shape)
{
    return shape->rank >= 1 ? shape->dims[shape->rank - 1] : 1;
}

static inline int64_t attention_length(const struct shape *shape)
{
    return shape->rank >= 2 ? shape->dims[shape->rank - 2] : 1;
}

static inline int64_t attention_heads(const struct shape *shape)
{
    return shape->rank >= 3 ? shape->dims[shape->rank - 3] : 1;
}

static inline bool attention_is_masked(const struct routine *routine)
{
    return routine->kind == ROUTINE_ATTENTION && routine->input_count > ATTENTION_MASK;
}

/* Whether a group of heads may read its keys together, which needs queries and output in C order.
 */
static inline bool attention_may_fold(uint64_t group, uint64_t queries)
{
    return group > 1 && queries < ATTENTION_FEW_QUERIES;
}

/* The greatest width that a GPU's tensor cores take. */
static inline uint32_t attention_tensor_width(enum dtype dtype)
{
    return dtype == DTYPE_FLOAT64 ? 128 : 256;
}

/* Whether a GPU may give a dense call with no mask to cuDNN, which gets only arrays in C order.
   That takes a tenth of a second to plan each new shape. A small call would not repay it, and nor
   would a step of decoding, whose next has one more key. */
static inline bool attention_suits_library(enum dtype dtype, uint64_t queries, double operations)
{
    return dtype_size(dtype) == 2 && queries >= 128 && operations >= 0x1p33;
}

bool attention_takes_strides(const struct routine_array *array);
struct attention_sizes attention_sizes(const struct routine *routine);
/* All 1 where there is no mask. */
struct attention_mask_sizes attention_mask_sizes(const struct routine *routine);
/* How many pieces of up to `rows` queries one head is cut into. No piece crosses a block's edge. */
uint32_t attention_pieces(const struct attention_sizes *sizes, uint32_t rows);

#endif
