/* Operators that scan, select, count, sort and scatter. */
#include "daemon/operators/operator.h"

enum {
    DTYPES_ORDERED = DTYPES(BOOL) | DTYPES_REAL,
    DTYPES_INDEX = DTYPES_INTEGER & ~DTYPES(INT128),
};

const struct operator_entry selection_operators[] = {
    {
        .name = "cumsum",
        .summary = "Gives running sums.",
        .parameters =
            {
                {"x", PARAMETER_ARRAY, "the input", .dtypes = DTYPES_ANY},
                {"dim", PARAMETER_DIM, "the dimension to sum along; with none, x is flattened",
                 .fallback = "None"},
            },
        .outputs = {{"y", "of x's shape, or flat; of the dtype of sum(x)"}},
        .program = "y = cumsum(x)",
        .forms = {{"dim", "y = cumsum(x, dim)"}},
        .example = "x=[1,2,3,4]",
        .routines = NEEDS(CUMSUM),
    },
    {
        .name = "topk",
        .aliases = "top_k_selection",
        .summary =
            "Finds the k greatest of each row. NaN is greatest; the lowest index wins a tie.",
        .parameters =
            {
                {"x", PARAMETER_ARRAY, "the rows", .dtypes = DTYPES_ORDERED, .shape = "... width"},
                {"k", PARAMETER_INT, .meaning = "how many, up to the width"},
            },
        .outputs = {{"values", "(..., k) of x's dtype, the greatest first"},
                    {"indices", "(..., k) int64"}},
        .program = "values, indices = topk(x, k)",
        .example = "x=[3,9,1,9,4]:float32 k=3",
        .routines = NEEDS(TOPK),
    },
    {
        .name = "moe_topk_gating",
        .summary = "Picks each token's k experts, and weighs them by a softmax over those k.",
        .parameters =
            {
                {"x", PARAMETER_ARRAY, "the logits", .dtypes = DTYPES_FLOAT,
                 .shape = "... experts"},
                {"k", PARAMETER_COUNT, "experts for each token", .fallback = "2"},
            },
        .outputs = {{"weights", "(..., k) of x's dtype, the greatest first"},
                    {"indices", "(..., k) int32"}},
        .program = "weights, indices = moe_topk_gating(x, k)",
        .example = "x=[[0,2,1,2],[3,0,0,1]]:float32",
        .routines = NEEDS(TOPK),
    },
    {
        .name = "sort",
        .aliases = "bitonic_sort radix_sort",
        .summary = "Sorts each row in ascending order, with NaN last.",
        .parameters = {{"x", PARAMETER_ARRAY, "the rows", .dtypes = DTYPES_ORDERED,
                        .shape = "... width"}},
        .outputs = {{"y", "of x's shape and dtype"}},
        .program = "y = sort(x)",
        .example = "x=[3,-1,2]",
        .routines = NEEDS(SORT),
    },
    {
        .name = "bincount",
        .aliases = "histogramming",
        .summary = "Counts how often each integer occurs.",
        .parameters =
            {
                {"x", PARAMETER_ARRAY, "numbers from 0 to bins - 1; any other fails the call",
                 .dtypes = DTYPES(BOOL) | DTYPES_INDEX},
                {"bins", PARAMETER_COUNT, .meaning = "how many counts"},
            },
        .outputs = {{"y", "(bins) int64"}},
        .program = "y = bincount(x, minlength=bins)",
        .example = "x=[0,2,2,3] bins=5",
        .routines = NEEDS(HISTOGRAM),
    },
    {
        .name = "histogram",
        .summary = "Counts values in bins of equal width, as numpy.histogram does.",
        .parameters =
            {
                {"x", PARAMETER_ARRAY, "the values", .dtypes = DTYPES_ORDERED},
                {"bins", PARAMETER_COUNT, "how many counts", .fallback = "10"},
                {"range", PARAMETER_ARRAY,
                 "the first and last edge, beyond which values are dropped; with none, x's own",
                 .fallback = "None", .dtypes = DTYPES_REAL, .shape = "2"},
            },
        .outputs = {{"y", "(bins) int64"}},
        .program = "y = histogram(x, bins)[0]",
        .forms = {{"range", "y = histogram(x, bins, range)[0]"}},
        .example = "x=[0.1,0.4,0.5,1,7] bins=2 range=[0,1]",
        .routines = NEEDS(HISTOGRAM),
    },
    {
        .name = "index_copy",
        .summary = "Replaces the rows that an index names.",
        .parameters =
            {
                {"x", PARAMETER_ARRAY, "the rows; if y is x itself, the others are not touched",
                 .dtypes = DTYPES_ANY, .shape = "rows ..."},
                {"index", PARAMETER_ARRAY, "where each goes; one out of range fails the call",
                 .dtypes = DTYPES_INDEX, .shape = "count"},
                {"source", PARAMETER_ARRAY, "the new rows", .dtypes = DTYPES_ANY,
                 .shape = "count ..."},
            },
        .outputs = {{"y", "of x's shape and dtype"}},
        .program = "y = index_copy(x, index, source)",
        .example = "x=[[0,0],[0,0],[0,0]] index=[2,0] source=[[1,2],[3,4]]",
        .routines = NEEDS(INDEX_COPY),
    },
    {
        .name = "destindex",
        .summary = "Writes tokens into both parts of a KV cache, as index_copy does into one.",
        .parameters =
            {
                {"source1", PARAMETER_ARRAY, "new rows for base1", .dtypes = DTYPES_ANY,
                 .shape = "tokens ..."},
                {"source2", PARAMETER_ARRAY, "new rows for base2", .dtypes = DTYPES_ANY},
                {"index", PARAMETER_ARRAY, "where each goes; one out of range fails the call",
                 .dtypes = DTYPES_INDEX, .shape = "tokens"},
                {"base1", PARAMETER_ARRAY, "one part, which y1 may be", .dtypes = DTYPES_ANY,
                 .shape = "rows ..."},
                {"base2", PARAMETER_ARRAY, "the other, which y2 may be", .dtypes = DTYPES_ANY},
            },
        .outputs = {{"y1", "of base1's shape and dtype"}, {"y2", "of base2's shape and dtype"}},
        .program = "y1, y2 = index_copy((base1, base2), index, (source1, source2))",
        .example = "source1=[[1,2]] source2=[3] index=[1] base1=[[0,0],[0,0]] base2=[0,0]",
        .routines = NEEDS(INDEX_COPY),
    },
    {0},
};
