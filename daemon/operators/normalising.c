/* Reductions along an axis, and the normalisations built on them. */
#include "daemon/operators/parameters.h"

/* clang-format off */
#define DIM {"dim", PARAMETER_DIM, "the dimension to work along", .fallback = "-1"}
#define WEIGHT(pattern) \
    {"weight", PARAMETER_ARRAY, "multiplies the result", "1", DTYPES_FLOAT, pattern}
#define BIAS(pattern) {"bias", PARAMETER_ARRAY, "is added last", "0", DTYPES_FLOAT, pattern}
#define EPS(value) {"eps", PARAMETER_FLOAT, "is added under the square root", .fallback = (value)}
/* clang-format on */

static enum status check_dim_has_elements(const struct operator_argument *arguments,
                                          struct failure *failure)
{
    const struct shape *x = &arguments[0].shape;
    if (x->rank == 0 || x->dims[(arguments[1].integer + x->rank) % x->rank] > 0)
        return STATUS_OK;
    return fail(failure, STATUS_INVALID, "'x' has shape %s, and so nothing along 'dim'",
                shape_format(x).text);
}

const struct operator_entry normalising_operators[] = {
    {
        .name = "mean",
        .summary = "Averages along a dimension.",
        .parameters = {ANY_SHAPE_OF(DTYPES_FLOAT | DTYPES_COMPLEX), DIM},
        .outputs = {{"y", "of x's dtype, without that dimension"}},
        .program = "y = mean(x, axis=dim)",
        .example = "x=[[1,2],[3,5]]:float32 dim=0",
    },
    {
        .name = "mean_reduction",
        .summary = "Averages each row, into float32.",
        .parameters = {{"x", PARAMETER_ARRAY, "the rows", .dtypes = DTYPES(BOOL) | DTYPES_REAL,
                        .shape = "... n"}},
        .outputs = {{"y", "float32, one for each row"}},
        .program = "y = mean(x, axis=-1, dtype=float32)",
        .example = "x=[[1,2],[3,5]]:float16",
    },
    {
        .name = "argmax",
        .summary = "Finds the first greatest element, or the first NaN, along a dimension.",
        .parameters = {ANY_SHAPE_OF(DTYPES(BOOL) | DTYPES_REAL), DIM},
        .outputs = {{"y", "int64, without that dimension"}},
        .program = "y = argmax(x, axis=dim)",
        .check = check_dim_has_elements,
        .example = "x=[[1,7,7],[9,2,3]]",
    },
    {
        .name = "softmax",
        .summary = "Turns scores into probabilities along a dimension.",
        .parameters = {ANY_SHAPE_OF(DTYPES_FLOAT), DIM},
        .outputs = {LIKE_X},
        .program = "e = exp(x - max(x, axis=dim, keepdims=True, initial=-inf))\n"
                   "y = e * (1 / sum(e, axis=dim, keepdims=True))",
        .example = "x=[1,2,-inf]:float32",
    },
    {
        .name = "log_softmax",
        .summary = "Turns scores into logarithms of probabilities along a dimension.",
        .parameters = {ANY_SHAPE_OF(DTYPES_FLOAT), DIM},
        .outputs = {LIKE_X},
        .program = "s = x - max(x, axis=dim, keepdims=True, initial=-inf)\n"
                   "y = s - log(sum(exp(s), axis=dim, keepdims=True))",
        .example = "x=[1,2,-inf]:float32",
    },
    {
        .name = "layer_norm",
        .aliases = "layernorm",
        .summary = "Gives each row a mean of 0 and a variance of 1.",
        .parameters = {ROWS_OF_FLOATS, WEIGHT("n"), BIAS("n"), EPS("1e-5")},
        .outputs = {LIKE_X},
        .program = "d = x - mean(x, axis=-1, keepdims=True)\n"
                   "rest = mean(d, axis=-1, keepdims=True)  # what rounding left of a large mean\n"
                   "variance = maximum(mean(d * d, axis=-1, keepdims=True) - rest * rest, 0)\n"
                   "r = rsqrt(variance + eps)\n"
                   "y = fma(fma(d, r, -rest * r), weight, bias).astype(x.dtype)",
        .example = "x=[1,2,6]:float32 weight=[1,1,2]:float32 bias=[0,0,1]:float32",
    },
    {
        .name = "rms_norm",
        .aliases = "rmsnorm",
        .summary = "Divides each row by its root mean square.",
        .parameters = {ROWS_OF_FLOATS, WEIGHT("n"), EPS("1e-6")},
        .outputs = {LIKE_X},
        .program = "r = rsqrt(mean(x * x, axis=-1, keepdims=True) + eps)\n"
                   "y = (x * r * weight).astype(x.dtype)",
        .example = "x=[1,2,6]:float32 weight=[1,1,2]:float32",
    },
    {
        .name = "add_rms_norm",
        .summary = "Adds a residual, and divides each row of the sum by its root mean square.",
        .parameters =
            {
                ROWS_OF_FLOATS,
                {"residual", PARAMETER_ARRAY, "is added first", .dtypes = DTYPES_FLOAT,
                 .shape = "... n"},
                WEIGHT("n"),
                EPS("1e-6"),
            },
        .outputs =
            {
                {"y", "of x's shape and dtype, made from the sum before that is rounded"},
                {"residual_out", "the sum, in residual's dtype"},
            },
        .program = "s = x + residual\n"
                   "r = rsqrt(mean(s * s, axis=-1, keepdims=True) + eps)\n"
                   "y = (s * r * weight).astype(x.dtype)\n"
                   "residual_out = s.astype(residual.dtype)",
        .example = "x=[1,2]:float16 residual=[2,2]:float16 weight=[1,2]:float16",
    },
    {
        .name = "l2_norm",
        .summary = "Scales each row to a length of 1.",
        .parameters = {ROWS_OF_FLOATS, EPS("1e-6")},
        .outputs = {LIKE_X},
        .program = "y = x * rsqrt(sum(x * x, axis=-1, keepdims=True) + eps)",
        .example = "x=[3,4]:float32",
    },
    {
        .name = "batch_norm",
        .aliases = "batch_normalization",
        .summary = "Gives each channel a mean of 0 and a variance of 1 over the batch.",
        .parameters =
            {
                {"x", PARAMETER_ARRAY, "the batch", .dtypes = DTYPES_FLOAT,
                 .shape = "batch channels ..."},
                WEIGHT("channels"),
                BIAS("channels"),
                EPS("1e-5"),
            },
        .outputs = {LIKE_X},
        .program =
            "v = x.reshape(x.shape[0], x.shape[1], x[:1, :1].size).mT\n"
            "a, b, c = v[:1, :1], v[len(v) // 2:, v.shape[1] // 2:][:1, :1], v[-1:, -1:]\n"
            "guess = clip(a, minimum(b, c), maximum(b, c))  # so that the sums do not cancel\n"
            "d = v - guess\n"
            "rest = mean(d, axis=(0, 1))\n"
            "variance = maximum(mean(d * d, axis=(0, 1)) - rest * rest, 0)\n"
            "r = rsqrt(variance + eps) * weight\n"
            "centre = guess + rest\n"
            "y = fma(v - centre, r, fma(centre - guess - rest, r, bias))\n"
            "y = y.mT.reshape(x.shape).astype(x.dtype)",
        .example = "x=[[1,10],[3,30]]:float32 weight=[1,2]:float32 bias=[0,5]:float32",
    },
    {0},
};
