/* Operators that slide a window: pooling, stencils and convolutions. */
#include "daemon/operators/operator.h"

#define PLANES(dtypes_)                                                                    \
    {                                                                                      \
        "x", PARAMETER_ARRAY, "one plane, or a batch of them", .dtypes = (dtypes_),        \
                                                               .shape = "... height width" \
    }

#define CONVOLVED(name_, meaning_, ...)                                                   \
    {                                                                                     \
        (name_), PARAMETER_ARRAY, (meaning_), .dtypes = DTYPES_FROM_TO(FLOAT16, FLOAT64), \
                                              __VA_ARGS__                                 \
    }

#define CONVOLUTION(name_, alias, along, sides, blanks, example_)                                 \
    {                                                                                             \
        .name = (name_), .aliases = (alias),                                                      \
        .summary = "Correlates channels with filters along " along ", as PyTorch does.",          \
        .parameters =                                                                             \
            {                                                                                     \
                CONVOLVED("x",                                                                    \
                          "the input, (batch, channels, " sides "), whose batch may be left out", \
                          .shape = NULL),                                                         \
                CONVOLVED("weight",                                                               \
                          "a filter for each output channel, over channels / groups inputs",      \
                          .shape = "outputs _ " blanks),                                          \
                CONVOLVED("bias", "added to each output channel", .fallback = "None",             \
                          .shape = "outputs"),                                                    \
                {"stride", PARAMETER_COUNT, "the step between windows", .fallback = "1"},         \
                {"padding", PARAMETER_INT, "the zeros at both ends of each side",                 \
                 .fallback = "0"},                                                                \
                {"dilation", PARAMETER_COUNT, "the step between a filter's taps",                 \
                 .fallback = "1"},                                                                \
                {"groups", PARAMETER_COUNT, "how many separate sets the channels form",           \
                 .fallback = "1"},                                                                \
                {"tf32", PARAMETER_FLAG, "lets a GPU round float32 operands to TF32",             \
                 .fallback = "False"},                                                            \
            },                                                                                    \
        .outputs = {{"y",                                                                         \
                     "(batch, outputs, new sides), in the dtype that the arrays promote to"}},    \
        .program = "y = " name_ "(x, weight, bias, stride, padding, dilation, groups, tf32)",     \
        .example = (example_), .routines = NEEDS(CONVOLUTION),                                    \
    }

static enum status check_window(const struct operator_argument *arguments, struct failure *failure)
{
    if (!arguments[1].given && (arguments[2].given || arguments[3].given))
        return fail(failure, STATUS_INVALID, "'stride' and 'padding' need a 'kernel_size'");
    return STATUS_OK;
}

const struct operator_entry window_operators[] = {
    {
        .name = "max_pool2d",
        .aliases = "2d_max_pooling",
        .summary = "Takes the greatest element of each square window; NaN wins.",
        .parameters =
            {
                PLANES(DTYPES_ANY & ~(DTYPES_COMPLEX | DTYPES(INT128))),
                {"kernel_size", PARAMETER_COUNT,
                 "the window's side; with none, 3, with a stride of 2 and a padding of 1",
                 .fallback = "None"},
                {"stride", PARAMETER_COUNT, "the step between windows, if not kernel_size",
                 .fallback = "None"},
                {"padding", PARAMETER_INT,
                 "how far windows overhang, if they do: at most kernel_size // 2",
                 .fallback = "None"},
            },
        .outputs = {{"y",
                     "of x's dtype, with sides of (side + 2*padding - kernel_size) // stride + 1"}},
        .program = "y = max_pool2d(x, 3, 2, 1)",
        .forms = {{"kernel_size padding", "y = max_pool2d(x, kernel_size, stride, padding)"},
                  {"kernel_size", "y = max_pool2d(x, kernel_size, stride)"}},
        .check = check_window,
        .example = "x=[[1,2,3,4],[8,7,6,5]]:float32 kernel_size=2",
        .routines = NEEDS(STENCIL),
    },
    {
        .name = "gaussian_blur",
        .summary = "Correlates each plane with a weight, taking zero outside it.",
        .parameters =
            {
                PLANES(DTYPES_REAL & ~DTYPES(INT128)),
                {"weight", PARAMETER_ARRAY, "any weights with odd sides, which are not flipped",
                 .dtypes = DTYPES_FLOAT, .shape = "_ _"},
            },
        .outputs = {{"y", "of x's shape, in the dtype that x and weight promote to"}},
        .program = "y = gaussian_blur(x, weight)",
        .example = "x=[[0,0,0],[0,4,0]]:float32 weight=[[0.25,0.5,0.25]]:float32",
        .routines = NEEDS(STENCIL),
    },
    {
        .name = "jacobi_stencil_2d",
        .summary = "Puts the mean of its four neighbours for each element, and keeps the border.",
        .parameters = {PLANES(DTYPES_FLOAT)},
        .outputs = {{"y", "of x's shape and dtype"}},
        .program = "y = jacobi_stencil_2d(x)",
        .example = "x=[[0,1,0],[2,0,3],[0,4,0]]:float32",
        .routines = NEEDS(STENCIL),
    },
    CONVOLUTION("conv1d", "1d_conv", "one axis", "length", "_",
                "x=[[1,2,3,4]]:float32 weight=[[[1,-1]]]:float32"),
    CONVOLUTION("conv2d", "2d_conv", "two axes", "height, width", "_ _",
                "x=[[[1,2],[3,4]]]:float32 weight=[[[[1,1],[1,1]]]]:float32 padding=1"),
    CONVOLUTION("conv3d", "3d_conv", "three axes", "depth, height, width", "_ _ _",
                "x=[[[[1,2]],[[3,4]]]]:float32 weight=[[[[[1]],[[10]]]]]:float32"),
    {0},
};
