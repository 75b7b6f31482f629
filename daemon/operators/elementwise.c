/* Operators that make each element from those in its own place. */
#include "daemon/operators/operator.h"

#define INPUT(dtypes_)                                          \
    {                                                           \
        "x", PARAMETER_ARRAY, "the input", .dtypes = (dtypes_), \
    }
#define LIKE_X                        \
    {                                 \
        "y", "of x's shape and dtype" \
    }

const struct operator_entry elementwise_operators[] = {
    {
        .name = "mul2",
        .summary = "Doubles each element.",
        .parameters = {INPUT(DTYPES_REAL | DTYPES_COMPLEX)},
        .outputs = {LIKE_X},
        .program = "y = x * 2",
        .example = "x=[1,2,3]:int8",
    },
    {
        .name = "relu",
        .summary = "Puts zero for each negative element.",
        .parameters = {INPUT(DTYPES_REAL)},
        .outputs = {LIKE_X},
        .program = "y = maximum(x, 0)",
        .example = "x=[-1,0,2]:float32",
    },
    {
        .name = "leaky_relu",
        .summary = "Scales each negative element.",
        .parameters =
            {
                INPUT(DTYPES_FLOAT),
                {"negative_slope", PARAMETER_FLOAT, "the factor below zero", .fallback = "0.01"},
            },
        .outputs = {LIKE_X},
        .program = "y = where(x > 0, x, x * negative_slope)",
        .example = "x=[-1,0,2]:float32 negative_slope=0.5",
    },
    {0},
};
