"""Some operators, as their usual formulas over Values, which carry the bounds."""

import math

from .elementwise import FUNCTIONS, erf, rsqrt, sigmoid, where
from .reductions import REDUCTIONS
from .values import Value, cast, rounding


def _floats(x, least_rank=0):
    if x.kind != "f" or len(x.shape) < least_rank:
        raise TypeError("the operator takes arrays of real floats")
    return x


def _along(name, x, dim=-1):
    return REDUCTIONS[name](x, axis=dim, keepdims=True)


def _loosened(value, ulps, scale=None):
    """For steps that Kiln takes in another order."""
    return Value(value.dtype, value.data, value.bound + rounding(value.data, ulps, scale))


def leaky_relu(x, negative_slope=0.01):
    return where(_floats(x) > 0, x, x * negative_slope)


def silu(x):
    return _floats(x) * sigmoid(x)


def gelu(x, approximate="none"):
    if approximate == "tanh":
        step = FUNCTIONS["tanh"](math.sqrt(2 / math.pi) * (_floats(x) + 0.044715 * x * x * x))
    else:
        step = erf(_floats(x) * math.sqrt(0.5))
    return _loosened(x * ((1 + step) * 0.5), 4, abs(x.wide))


def softmax(x, dim=-1):
    e = FUNCTIONS["exp"](_floats(x, 1) - _along("max", x, dim))
    return _loosened(e / _along("sum", e, dim), 2)


def log_softmax(x, dim=-1):
    s = _floats(x, 1) - _along("max", x, dim)
    return s - FUNCTIONS["log"](_along("sum", FUNCTIONS["exp"](s), dim))


def rms_norm(x, eps=1e-6):
    return cast(_floats(x, 1) * rsqrt(_along("mean", x * x) + eps), x.dtype)


def layer_norm(x, eps=1e-5):
    return rms_norm(_loosened(_floats(x, 1) - _along("mean", x), 2), eps)


def scaled_dot_product_attention(query, key, value, attn_mask):
    """Of float32 or float64, where each query sees some key."""
    if {query.dtype, key.dtype, value.dtype} not in ({"float32"}, {"float64"}):
        raise TypeError("tensor cores round the weights of narrower floats")
    width = query.shape[-1]
    products = query[..., :, None, :] * key[..., None, :, :]
    scores = REDUCTIONS["sum"](products, -1)
    scores = _loosened(scores, 4, abs(products.wide).sum(-1)) / math.sqrt(width)
    if attn_mask.kind == "b":
        scores = where(attn_mask, scores, -math.inf)
    else:
        scores = _loosened(scores + cast(attn_mask, query.dtype), 2)
    terms = softmax(scores)[..., None] * value[..., None, :, :]
    return _loosened(REDUCTIONS["sum"](terms, -2), 8, abs(terms.wide).sum(-2))


OPERATORS = {
    function.__name__: function
    for function in (
        leaky_relu,
        silu,
        gelu,
        softmax,
        log_softmax,
        rms_norm,
        layer_norm,
        scaled_dot_product_attention,
    )
}
