/* Operators that compute each output element from a few input elements. */
#include "daemon/operators/parameters.h"

#include <inttypes.h>

/* clang-format off */
#define OTHER {"other", PARAMETER_OPERAND, "broadcasts with x", .dtypes = DTYPES_ANY}
#define PROMOTED {"y", "in the dtype that PyTorch promotes the two to"}
/* clang-format on */

static enum status check_tiles(const struct operator_argument *arguments, struct failure *failure)
{
    const struct shape *x = &arguments[0].shape;
    const struct shape *scale = &arguments[1].shape;
    int64_t block = arguments[2].integer;
    struct shape tiles = *x;
    for (uint32_t d = 0; d < tiles.rank; d++)
        tiles.dims[d] = (x->dims[d] + block - 1) / block;
    if (shape_equal(&tiles, scale))
        return STATUS_OK;
    return fail(failure, STATUS_INVALID,
                "'scale' must have shape %s, one for each block of %" PRId64
                " in the %s of 'x', but has %s",
                shape_format(&tiles).text, block, shape_format(x).text, shape_format(scale).text);
}

static enum status check_mask(const struct operator_argument *arguments, struct failure *failure)
{
    if (shape_broadcasts_to(&arguments[1].shape, &arguments[0].shape))
        return STATUS_OK;
    return fail(failure, STATUS_INVALID, "'keep' has shape %s, which does not broadcast to x's %s",
                shape_format(&arguments[1].shape).text, shape_format(&arguments[0].shape).text);
}

const struct operator_entry elementwise_operators[] = {
    {
        .name = "add",
        .aliases = "vector_add",
        .summary = "Adds two arrays.",
        .parameters = {ANY_SHAPE_OF(DTYPES_ANY), OTHER},
        .outputs = {PROMOTED},
        .program = "y = (x + other).astype(torch_result_type(x, other))",
        .example = "x=[1,2,3] other=[10,20,30]",
    },
    {
        .name = "mul",
        .summary = "Multiplies two arrays.",
        .parameters = {ANY_SHAPE_OF(DTYPES_ANY), OTHER},
        .outputs = {PROMOTED},
        .program = "y = (x * other).astype(torch_result_type(x, other))",
        .example = "x=[1,2,3] other=0.5",
    },
    {
        .name = "mul2",
        .summary = "Doubles each element.",
        .parameters = {ANY_SHAPE_OF(DTYPES_REAL | DTYPES_COMPLEX)},
        .outputs = {LIKE_X},
        .program = "y = x + x",
        .example = "x=[1,2,3]:int8",
    },
    {
        .name = "relu",
        .summary = "Puts zero for each negative element.",
        .parameters = {ANY_SHAPE_OF(DTYPES_REAL)},
        .outputs = {LIKE_X},
        .program = "y = maximum(x, 0)",
        .example = "x=[-1,0,2]:float32",
    },
    {
        .name = "leaky_relu",
        .summary = "Scales each negative element.",
        .parameters =
            {
                ANY_SHAPE_OF(DTYPES_FLOAT),
                {"negative_slope", PARAMETER_FLOAT, "the factor below zero", .fallback = "0.01"},
            },
        .outputs = {LIKE_X},
        .program = "y = where(x > 0, x, x * negative_slope)",
        .example = "x=[-1,0,2]:float32 negative_slope=0.5",
    },
    {
        .name = "sigmoid",
        .summary = "Takes the logistic function, 1 / (1 + exp(-x)).",
        .parameters = {ANY_SHAPE_OF(DTYPES_ANY)},
        .outputs = {{"y", "of x's shape and dtype; float32 for integers"}},
        .program = "y = sigmoid(x).astype(torch_result_type(x, 1.0))",
        .example = "x=[-1,0,2]:float32",
    },
    {
        .name = "silu",
        .summary = "Multiplies each element by its sigmoid.",
        .parameters = {ANY_SHAPE_OF(DTYPES_FLOAT)},
        .outputs = {LIKE_X},
        .program = "y = x * sigmoid(x)",
        .example = "x=[-1,0,2]:float32",
    },
    {
        .name = "gelu",
        .summary = "Multiplies each element by the normal distribution's share below it.",
        .parameters =
            {
                ANY_SHAPE_OF(DTYPES_FLOAT),
                {"approximate", PARAMETER_FLAG, "whether to use the formula with tanh",
                 .fallback = "False"},
            },
        .outputs = {LIKE_X},
        .program = "y = gelu(x, approximate)",
        .example = "x=[-1,0,2]:float32",
    },
    {
        .name = "swiglu",
        .summary = "Multiplies silu(x) by another array.",
        .parameters =
            {
                ANY_SHAPE_OF(DTYPES_FLOAT),
                {"other", PARAMETER_ARRAY, "broadcasts with x", .dtypes = DTYPES_FLOAT},
            },
        .outputs = {PROMOTED},
        .program = "y = (x * sigmoid(x) * other).astype(torch_result_type(x, other))",
        .example = "x=[-1,0,2]:float32 other=[3,4,5]:float32",
    },
    {
        .name = "fused_activation",
        .summary = "Takes silu(x * gate + bias).",
        .parameters =
            {
                ANY_SHAPE_OF(DTYPES_FLOAT),
                {"gate", PARAMETER_OPERAND, "broadcasts with x", .dtypes = DTYPES_FLOAT},
                {"bias", PARAMETER_OPERAND, "broadcasts with x", .dtypes = DTYPES_FLOAT},
            },
        .outputs = {{"y", "in the dtype that the three promote to"}},
        .program = "z = fma(x, gate, bias)\n"
                   "y = z * sigmoid(z)",
        .example = "x=[-1,0,2]:float32 gate=[3,4,5]:float32 bias=[1,1,1]:float32",
    },
    {
        .name = "dropout",
        .summary = "Applies a dropout mask that the caller drew, and scales what is kept.",
        .parameters =
            {
                ANY_SHAPE_OF(DTYPES_FLOAT),
                {"keep", PARAMETER_ARRAY, "1 to keep an element and 0 to drop it; broadcasts to x",
                 .dtypes = DTYPES(BOOL) | DTYPES_REAL},
                {"p", PARAMETER_FLOAT, "the probability of dropping, from 0 to 1",
                 .fallback = "0.5"},
            },
        .outputs = {LIKE_X},
        .program = "valid = require((p >= 0) & (p <= 1), \"dropout: 'p' must be from 0 to 1\")\n"
                   "factor = (p < 1) / (1 - p + (p == 1))\n"
                   "y = where(valid, x * keep * factor, nan).astype(x.dtype)",
        .check = check_mask,
        .example = "x=[1,2,3]:float32 keep=[True,False,True] p=0.2",
    },
    {
        .name = "half",
        .aliases = "quantize_global",
        .summary = "Rounds to float16.",
        .parameters = {ANY_SHAPE_OF(DTYPES(BOOL) | DTYPES_REAL)},
        .outputs = {{"y", "float16, of x's shape"}},
        .program = "y = float16(x)",
        .example = "x=[0.1,2049,1e6]:float32",
    },
    {
        .name = "dequantize_rowwise",
        .summary = "Expands int8 rows, in which 127 stands for the row's scale.",
        .parameters =
            {
                {"x", PARAMETER_ARRAY, "the rows", .dtypes = DTYPES(INT8), .shape = "... n"},
                {"scale", PARAMETER_ARRAY, "one for each row", .dtypes = DTYPES_FLOAT,
                 .shape = "..."},
            },
        .outputs = {{"y", "float16, of x's shape"}},
        .program = "y = float16(x * (scale[..., None] * (1 / 127)))",
        .example = "x=[[127,-64],[1,0]]:int8 scale=[2,254]:float32",
    },
    {
        .name = "weight_dequant",
        .summary = "Multiplies each square block of a matrix by a scale of its own.",
        .parameters =
            {
                {"x", PARAMETER_ARRAY, "the matrix", .dtypes = DTYPES(INT8) | DTYPES_FLOAT,
                 .shape = "rows columns"},
                {"scale", PARAMETER_ARRAY, "one for each block; those at the edges may be smaller",
                 .dtypes = DTYPES_FLOAT},
                {"block", PARAMETER_COUNT, "the side of a block", .fallback = "128"},
            },
        .outputs = {{"y", "of x's shape and scale's dtype"}},
        .program = "rows, columns = x.shape\n"
                   "g, h = gcd(rows, block), gcd(columns, block)\n"
                   "tall, wide = x[:block, :block].shape\n"
                   "m, n = scale.shape\n"
                   "s = broadcast_to(scale[:, None, :, None], (m, tall // g, n, wide // h))\n"
                   "s = s.reshape(m * (tall // g), n * (wide // h))\n"
                   "s = s[:rows // g, None, :columns // h, None]\n"
                   "blocks = x.reshape(rows // g, g, columns // h, h)\n"
                   "y = (blocks * s).reshape(x.shape).astype(scale.dtype)",
        .check = check_tiles,
        .example = "x=[[1,1,1],[2,2,2]]:float32 scale=[[10,100]]:float32 block=2",
    },
    {
        .name = "rope",
        .summary = "Applies rotary position embedding to the two halves of each head.",
        .parameters =
            {
                {"x", PARAMETER_ARRAY, "the queries or keys", .dtypes = DTYPES_FLOAT,
                 .shape = "... positions heads 2*k"},
                {"cos", PARAMETER_ARRAY, "the angles' cosines", .dtypes = DTYPES_FLOAT,
                 .shape = "positions k"},
                {"sin", PARAMETER_ARRAY, "the angles' sines", .dtypes = DTYPES_FLOAT,
                 .shape = "positions k"},
            },
        .outputs = {LIKE_X},
        .program = "k = cos.shape[1]\n"
                   "low, high, c, s = x[..., :k], x[..., k:], cos[:, None], sin[:, None]\n"
                   "halves = stack([fma(low, c, -high * s), fma(high, c, low * s)], axis=-2)\n"
                   "y = halves.reshape(x.shape).astype(x.dtype)",
        .example = "x=[[[1,2]]]:float32 cos=[[0]]:float32 sin=[[1]]:float32",
    },
    {0},
};
