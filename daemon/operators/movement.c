/* Operators that copy or rearrange elements. */
#include "daemon/operators/parameters.h"

const struct operator_entry movement_operators[] = {
    {
        .name = "clone",
        .aliases = "matrix_copy",
        .summary = "Copies an array.",
        .parameters = {ANY_SHAPE_OF(DTYPES_ANY)},
        .outputs = {LIKE_X},
        .program = "y = x",
        .example = "x=[1,2,3]",
    },
    {
        .name = "transpose",
        .aliases = "matrix_transpose",
        .summary = "Swaps two dimensions, into a new array.",
        .parameters =
            {
                ANY_SHAPE_OF(DTYPES_ANY),
                {"dim0", PARAMETER_DIM, "one dimension", .fallback = "-2"},
                {"dim1", PARAMETER_DIM, "the other", .fallback = "-1"},
            },
        .outputs = {{"y", "of x's dtype"}},
        .program = "y = swapaxes(x, dim0, dim1)",
        .example = "x=[[1,2,3],[4,5,6]]",
    },
    {
        .name = "flip",
        .aliases = "reverse_array",
        .summary = "Reverses the order of the elements.",
        .parameters =
            {
                ANY_SHAPE_OF(DTYPES_ANY),
                {"dim", PARAMETER_DIM, "the dimension to reverse; all where none is given",
                 .fallback = "None"},
            },
        .outputs = {LIKE_X},
        .program = "y = flip(x, dim)",
        .example = "x=[1,2,3]",
    },
    {
        .name = "interleave",
        .summary = "Takes elements from two arrays in turn, along the last dimension.",
        .parameters =
            {
                {"x", PARAMETER_ARRAY, "goes to the even places", .dtypes = DTYPES_ANY,
                 .shape = "... n"},
                {"other", PARAMETER_ARRAY, "goes to the odd places", .dtypes = DTYPES_ANY,
                 .shape = "... n"},
            },
        .outputs = {{"y", "(..., 2*n), in the dtype that PyTorch promotes the two to"}},
        .program = "pairs = stack([x, other], axis=-1)\n"
                   "y = pairs.reshape(repeat(x, 2, axis=-1).shape)\n"
                   "y = y.astype(torch_result_type(x, other))",
        .example = "x=[1,2,3] other=[10,20,30]",
    },
    {0},
};
