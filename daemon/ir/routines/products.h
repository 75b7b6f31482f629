/* What the routines of matmul(), matmul_int8() and linear_attention() are given. */
#ifndef KILN_IR_ROUTINES_PRODUCTS_H
#define KILN_IR_ROUTINES_PRODUCTS_H

#include "daemon/ir/routine.h"

#include <string.h>

/*
 * The options of these routines. Each computes `batch` products of an m by k matrix and a k by n
 * one, whatever shapes the arrays have; m, n and k are at most INT32_MAX.
 *
 * ROUTINE_MATMUL: a, b -> c, all of one inexact dtype. A float8_e4m3fn result saturates. For
 * real floats of 16 bits or more, a third input may be a bias of n elements. Each sum is then
 * rounded to the dtype, has its column's bias added, and is rounded again.
 *
 * ROUTINE_INTEGER_MATMUL: the same for bools, or integers of up to 64 bits, which wrap. It has no
 * bias, and nothing is transposed.
 *
 * ROUTINE_PACKED_MATMUL: int8 [m, k], uint8 [k / 4, n] -> int32 [m, packed_pitch(n)], whose last
 * columns mean nothing. Bits 2f and 2f + 1 of the byte at [r, c] hold 1 more than the weight at
 * [f * k / 4 + r, c].
 *
 * ROUTINE_LINEAR_ATTENTION runs twice, with phi(x) = elu(x) + 1:
 *   LINEAR_SUMMARISE   key [batch, k, m], value [batch, k, n] -> summary
 *   LINEAR_ANSWER      query [batch, m, k], summary -> [batch, m, n]; its number is eps
 * The summary is float32 [batch, features, summary_pitch(n)]. Its first n columns are
 * phi(key).T @ value, column summary_total_column(n) is the sum of phi(key), and the rest are zero.
 */
struct product {
    int64_t batch, m, n, k;
    int64_t tf32;
    struct product_side {
        int64_t transposed; /* each matrix is stored as its transpose */
        int64_t shared;     /* one matrix serves the whole batch */
    } a, b;
    int64_t step;
    int64_t biased;
    int64_t rectified; /* the result is maximum(that, 0); only with a bias */
};

enum product_input {
    PRODUCT_LEFT,
    PRODUCT_RIGHT,
    PRODUCT_BIAS,
};

enum {
    LINEAR_SUMMARISE,
    LINEAR_ANSWER,
};

enum {
    WEIGHTS_PER_BYTE = 4,
    FLOAT8_E4M3FN_GREATEST = 448,
};

_Static_assert(sizeof(struct product) <= ROUTINE_MAX_OPTIONS * sizeof(int64_t), "too many options");

static inline struct product product_of(const struct routine *routine)
{
    struct product product;
    memcpy(&product, routine->options, sizeof product);
    return product;
}

/* cuBLASLt multiplies int8 only into rows of whole 16-byte units. */
static inline int64_t packed_pitch(int64_t n)
{
    return (n + 3) / 4 * 4;
}

/* Rows are whole 32-byte sectors, since a GPU would fetch one that it wrote only part of. */
static inline int64_t summary_total_column(int64_t n)
{
    return (n + 7) / 8 * 8;
}

static inline int64_t summary_pitch(int64_t n)
{
    return summary_total_column(n) + 8;
}

#endif
