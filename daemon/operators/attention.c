#include "daemon/operators/operator.h"

#define ARRAY(name, meaning)                                                       \
    {                                                                              \
        name, PARAMETER_ARRAY, meaning, .dtypes = DTYPES_FROM_TO(FLOAT16, FLOAT64) \
    }
#define QUERY ARRAY("query", "(..., heads, queries, width), or (queries, width) for one head")
#define KEY ARRAY("key", "(..., key heads, keys, width); the key heads divide the heads")
#define VALUE ARRAY("value", "(..., key heads, keys, value width); all three have one dtype")
#define SCALE                                                                                \
    {                                                                                        \
        "scale", PARAMETER_FLOAT, "what the scores are multiplied by, if not 1/sqrt(width)", \
            .fallback = "None"                                                               \
    }
#define MASK                                                                                     \
    {                                                                                            \
        "attn_mask", PARAMETER_ARRAY,                                                            \
            "True where a key is seen, or what to add to its score; broadcasts to (..., heads, " \
            "queries, keys)",                                                                    \
            .fallback = "None", .dtypes = DTYPES(BOOL) | DTYPES_FLOAT                            \
    }
#define OUTPUTS                                                              \
    {                                                                        \
        {                                                                    \
            "y", "(..., heads, queries, value width), in the dtype of query" \
        }                                                                    \
    }
#define EXAMPLE "query=[[1.0,0],[0,1]] key=[[1.0,0],[0,1]] value=[[1.0,2],[3,4]]"

const struct operator_entry attention_operators[] = {
    {
        .name = "scaled_dot_product_attention",
        .summary = "Each query's mean of the values, weighted by the softmax of its scores.",
        .parameters = {QUERY,
                       KEY,
                       VALUE,
                       {"is_causal", PARAMETER_FLAG, "whether query i sees only keys 0 to i",
                        .fallback = "False"},
                       SCALE,
                       MASK},
        .outputs = OUTPUTS,
        .program = "y = scaled_dot_product_attention(query, key, value, attn_mask,\n"
                   "                                 is_causal=is_causal, scale=scale)",
        .example = EXAMPLE,
        .routines = NEEDS(ATTENTION),
    },
    {
        .name = "flash_attention",
        .summary = "Causal attention: query i sees keys 0 to i.",
        .parameters = {QUERY, KEY, VALUE, SCALE},
        .outputs = OUTPUTS,
        .program =
            "y = scaled_dot_product_attention(query, key, value, is_causal=True, scale=scale)",
        .example = EXAMPLE,
        .routines = NEEDS(ATTENTION),
    },
    {
        .name = "block_sparse_attention",
        .summary = "Attention in which each block of queries sees only the listed blocks of keys.",
        .parameters =
            {QUERY,
             KEY,
             VALUE,
             {"row_starts", PARAMETER_ARRAY,
              "(blocks + 1) or (layouts, blocks + 1): where each query block's columns begin, and "
              "where the last one's end; head h has layout h % layouts",
              .dtypes = DTYPES_INTEGER},
             {"columns", PARAMETER_ARRAY, "(n) or (layouts, n): blocks of keys, in any order",
              .dtypes = DTYPES_INTEGER},
             {"block", PARAMETER_COUNT, "queries or keys in a block", .fallback = "64"},
             SCALE,
             {"is_causal", PARAMETER_FLAG, "whether query i sees no key after i",
              .fallback = "True"}},
        .outputs = OUTPUTS,
        .program = "y = block_sparse_attention(query, key, value, row_starts, columns, block, "
                   "scale, is_causal)",
        .example = EXAMPLE " row_starts=[0,1,2] columns=[0,1] block=1",
        .routines = NEEDS(SPARSE_ATTENTION),
    },
    {0},
};
