/* Operators that multiply matrices. */
#include "daemon/operators/operator.h"

#define TF32                                                                                       \
    {                                                                                              \
        "tf32", PARAMETER_FLAG, "lets a GPU round float32 factors to 11 bits", .fallback = "False" \
    }
#define SEQUENCE(name, meaning, shape_)                                             \
    {                                                                               \
        name, PARAMETER_ARRAY, meaning, .dtypes = DTYPES_FROM_TO(FLOAT16, FLOAT64), \
                                        .shape = (shape_)                           \
    }

const struct operator_entry product_operators[] = {
    {
        .name = "matmul",
        .aliases = "matmul_fp32_fp16_fp8 batched_matmul streamk_matmul",
        .summary = "Multiplies matrices, as NumPy's @ does.",
        .parameters =
            {
                {"x", PARAMETER_ARRAY, "matrices of M by K, or a vector", .dtypes = DTYPES_ANY},
                {"other", PARAMETER_ARRAY, "matrices of K by N, or a vector", .dtypes = DTYPES_ANY},
                TF32,
            },
        .outputs = {{"y", "matrices of M by N, in the dtype that the two promote to"}},
        .program = "y = matmul(x, other, tf32)",
        .example = "x=[[1,2],[3,4]]:float32 other=[[0,1],[1,0]]:float32",
        .routines = NEEDS(MATMUL),
    },
    {
        .name = "matmul_int8",
        .summary = "Multiplies int8 rows by a matrix of 2-bit weights, exactly.",
        .parameters =
            {
                {"x", PARAMETER_ARRAY, "the rows", .dtypes = DTYPES(INT8), .shape = "... 4*q"},
                {"packed", PARAMETER_ARRAY,
                 "bits 2f and 2f + 1 of [r, n], less 1, are the weight at [f * q + r, n]",
                 .dtypes = DTYPES(UINT8), .shape = "q n"},
            },
        .outputs = {{"y", "int32, with n for x's last dimension"}},
        .program = "y = matmul_int8(x, packed)",
        .example = "x=[[1,2,3,4]]:int8 packed=[[228,0]]:uint8",
        .routines = NEEDS(PACKED_MATMUL),
    },
    {
        .name = "linear_attention",
        .aliases = "linear_self_attention",
        .summary = "Averages the values by the products of elu + 1 of queries and keys.",
        .parameters =
            {
                SEQUENCE("query", "m queries of d features", "... m d"),
                SEQUENCE("key", "l keys, in query's dtype", "... l d"),
                SEQUENCE("value", "l values, in query's dtype", "... l e"),
                {"eps", PARAMETER_FLOAT, "added to each query's total weight", .fallback = "1e-6"},
                TF32,
            },
        .outputs = {{"y", "of query's dtype, with e for its last dimension"}},
        .program = "y = linear_attention(query, key, value, eps, tf32)",
        .example = "query=[[1,0]]:float32 key=[[1,0],[0,1]]:float32 value=[[1],[3]]:float32",
        .routines = NEEDS(LINEAR_ATTENTION),
    },
    {0},
};
