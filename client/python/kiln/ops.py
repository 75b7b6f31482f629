"""The operators. Each also takes `out`, `device` and `timings`, as kiln.evaluate() does."""

# `make operator-listings` writes this from the table in daemon/operators/.
# fmt: off

from typing import Any, Unpack

from . import _call, _operators

__all__ = [
    'add', 'add_rms_norm', 'argmax', 'batch_norm', 'batch_normalization', 'batched_matmul',
    'bincount', 'bitonic_sort', 'block_sparse_attention', 'clone', 'conv1d', 'conv2d', 'conv3d',
    'cross_entropy', 'cumsum', 'dequantize_rowwise', 'destindex', 'dropout', 'flash_attention',
    'flash_decode', 'flip', 'fused_activation', 'gaussian_blur', 'gelu', 'half', 'histogram',
    'histogramming', 'index_copy', 'interleave', 'jacobi_stencil_2d', 'kl_div', 'kl_divergence',
    'l2_norm', 'layer_norm', 'layernorm', 'leaky_relu', 'linear_attention', 'linear_self_attention',
    'log_softmax', 'matmul', 'matmul_fp32_fp16_fp8', 'matmul_int8', 'matrix_copy',
    'matrix_transpose', 'max_pool2d', 'mean', 'mean_reduction', 'moe_topk_gating', 'mul', 'mul2',
    'quantize_global', 'radix_sort', 'relu', 'reverse_array', 'rms_norm', 'rmsnorm', 'rope',
    'scaled_dot_product_attention', 'sigmoid', 'silu', 'softmax', 'sort', 'streamk_matmul',
    'swiglu', 'top_k_selection', 'topk', 'transpose', 'vector_add', 'weight_dequant',
]


def __dir__() -> list[str]:
    return __all__


def add(x: _call.Input, other: _call.Input, **options: Unpack[_operators.Options]) -> Any:
    """Adds two arrays.

    x: the input (array of any dtype)
    other: broadcasts with x (array or number of any dtype)
    Gives y: in the dtype that PyTorch promotes the two to
    """
    return _operators.run('add', ('y',), {'x': x, 'other': other}, {}, options)


def mul(x: _call.Input, other: _call.Input, **options: Unpack[_operators.Options]) -> Any:
    """Multiplies two arrays.

    x: the input (array of any dtype)
    other: broadcasts with x (array or number of any dtype)
    Gives y: in the dtype that PyTorch promotes the two to
    """
    return _operators.run('mul', ('y',), {'x': x, 'other': other}, {}, options)


def mul2(x: _call.Input, **options: Unpack[_operators.Options]) -> Any:
    """Doubles each element.

    x: the input (array of any integer, any float, any complex)
    Gives y: of x's shape and dtype
    """
    return _operators.run('mul2', ('y',), {'x': x}, {}, options)


def relu(x: _call.Input, **options: Unpack[_operators.Options]) -> Any:
    """Puts zero for each negative element.

    x: the input (array of any integer, any float)
    Gives y: of x's shape and dtype
    """
    return _operators.run('relu', ('y',), {'x': x}, {}, options)


def leaky_relu(x: _call.Input, negative_slope: float = 0.01,
        **options: Unpack[_operators.Options]) -> Any:
    """Scales each negative element.

    x: the input (array of any float)
    negative_slope: the factor below zero (float, by default 0.01)
    Gives y: of x's shape and dtype
    """
    return _operators.run('leaky_relu', ('y',), {'x': x}, {'negative_slope': negative_slope},
        options)


def sigmoid(x: _call.Input, **options: Unpack[_operators.Options]) -> Any:
    """Takes the logistic function, 1 / (1 + exp(-x)).

    x: the input (array of any dtype)
    Gives y: of x's shape and dtype; float32 for integers
    """
    return _operators.run('sigmoid', ('y',), {'x': x}, {}, options)


def silu(x: _call.Input, **options: Unpack[_operators.Options]) -> Any:
    """Multiplies each element by its sigmoid.

    x: the input (array of any float)
    Gives y: of x's shape and dtype
    """
    return _operators.run('silu', ('y',), {'x': x}, {}, options)


def gelu(x: _call.Input, approximate: bool = False, **options: Unpack[_operators.Options]) -> Any:
    """Multiplies each element by the normal distribution's share below it.

    x: the input (array of any float)
    approximate: whether to use the formula with tanh (bool, by default False)
    Gives y: of x's shape and dtype
    """
    return _operators.run('gelu', ('y',), {'x': x}, {'approximate': approximate}, options)


def swiglu(x: _call.Input, other: _call.Input, **options: Unpack[_operators.Options]) -> Any:
    """Multiplies silu(x) by another array.

    x: the input (array of any float)
    other: broadcasts with x (array of any float)
    Gives y: in the dtype that PyTorch promotes the two to
    """
    return _operators.run('swiglu', ('y',), {'x': x, 'other': other}, {}, options)


def fused_activation(x: _call.Input, gate: _call.Input, bias: _call.Input,
        **options: Unpack[_operators.Options]) -> Any:
    """Takes silu(x * gate + bias).

    x: the input (array of any float)
    gate: broadcasts with x (array or number of any float)
    bias: broadcasts with x (array or number of any float)
    Gives y: in the dtype that the three promote to
    """
    return _operators.run('fused_activation', ('y',), {'x': x, 'gate': gate, 'bias': bias}, {},
        options)


def dropout(x: _call.Input, keep: _call.Input, p: float = 0.5,
        **options: Unpack[_operators.Options]) -> Any:
    """Applies a dropout mask that the caller drew, and scales what is kept.

    x: the input (array of any float)
    keep: 1 to keep an element and 0 to drop it; broadcasts to x (array of bool, any integer, any
        float)
    p: the probability of dropping, from 0 to 1 (float, by default 0.5)
    Gives y: of x's shape and dtype
    """
    return _operators.run('dropout', ('y',), {'x': x, 'keep': keep}, {'p': p}, options)


def half(x: _call.Input, **options: Unpack[_operators.Options]) -> Any:
    """Rounds to float16.

    x: the input (array of bool, any integer, any float)
    Gives y: float16, of x's shape
    """
    return _operators.run('half', ('y',), {'x': x}, {}, options)


def dequantize_rowwise(x: _call.Input, scale: _call.Input,
        **options: Unpack[_operators.Options]) -> Any:
    """Expands int8 rows, in which 127 stands for the row's scale.

    x: the rows (array (..., n) of int8)
    scale: one for each row (array (...) of any float)
    Gives y: float16, of x's shape
    """
    return _operators.run('dequantize_rowwise', ('y',), {'x': x, 'scale': scale}, {}, options)


def weight_dequant(x: _call.Input, scale: _call.Input, block: int = 128,
        **options: Unpack[_operators.Options]) -> Any:
    """Multiplies each square block of a matrix by a scale of its own.

    x: the matrix (array (rows, columns) of int8, any float)
    scale: one for each block; those at the edges may be smaller (array of any float)
    block: the side of a block (int, by default 128)
    Gives y: of x's shape and scale's dtype
    """
    return _operators.run('weight_dequant', ('y',), {'x': x, 'scale': scale}, {'block': block},
        options)


def rope(x: _call.Input, cos: _call.Input, sin: _call.Input,
        **options: Unpack[_operators.Options]) -> Any:
    """Applies rotary position embedding to the two halves of each head.

    x: the queries or keys (array (..., positions, heads, 2*k) of any float)
    cos: the angles' cosines (array (positions, k) of any float)
    sin: the angles' sines (array (positions, k) of any float)
    Gives y: of x's shape and dtype
    """
    return _operators.run('rope', ('y',), {'x': x, 'cos': cos, 'sin': sin}, {}, options)


def mean(x: _call.Input, dim: int = -1, **options: Unpack[_operators.Options]) -> Any:
    """Averages along a dimension.

    x: the input (array of any float, any complex)
    dim: the dimension to work along (int, by default -1)
    Gives y: of x's dtype, without that dimension
    """
    return _operators.run('mean', ('y',), {'x': x}, {'dim': dim}, options)


def mean_reduction(x: _call.Input, **options: Unpack[_operators.Options]) -> Any:
    """Averages each row, into float32.

    x: the rows (array (..., n) of bool, any integer, any float)
    Gives y: float32, one for each row
    """
    return _operators.run('mean_reduction', ('y',), {'x': x}, {}, options)


def argmax(x: _call.Input, dim: int = -1, **options: Unpack[_operators.Options]) -> Any:
    """Finds the first greatest element, or the first NaN, along a dimension.

    x: the input (array of bool, any integer, any float)
    dim: the dimension to work along (int, by default -1)
    Gives y: int64, without that dimension
    """
    return _operators.run('argmax', ('y',), {'x': x}, {'dim': dim}, options)


def softmax(x: _call.Input, dim: int = -1, **options: Unpack[_operators.Options]) -> Any:
    """Turns scores into probabilities along a dimension.

    x: the input (array of any float)
    dim: the dimension to work along (int, by default -1)
    Gives y: of x's shape and dtype
    """
    return _operators.run('softmax', ('y',), {'x': x}, {'dim': dim}, options)


def log_softmax(x: _call.Input, dim: int = -1, **options: Unpack[_operators.Options]) -> Any:
    """Turns scores into logarithms of probabilities along a dimension.

    x: the input (array of any float)
    dim: the dimension to work along (int, by default -1)
    Gives y: of x's shape and dtype
    """
    return _operators.run('log_softmax', ('y',), {'x': x}, {'dim': dim}, options)


def layer_norm(x: _call.Input, weight: _call.Input | None = None, bias: _call.Input | None = None,
        eps: float = 1e-5, **options: Unpack[_operators.Options]) -> Any:
    """Gives each row a mean of 0 and a variance of 1.

    x: the rows (array (..., n) of any float)
    weight: multiplies the result (array (n) of any float, by default 1)
    bias: is added last (array (n) of any float, by default 0)
    eps: is added under the square root (float, by default 1e-5)
    Gives y: of x's shape and dtype
    """
    return _operators.run('layer_norm', ('y',), {'x': x, 'weight': weight, 'bias': bias},
        {'eps': eps}, options)


def rms_norm(x: _call.Input, weight: _call.Input | None = None, eps: float = 1e-6,
        **options: Unpack[_operators.Options]) -> Any:
    """Divides each row by its root mean square.

    x: the rows (array (..., n) of any float)
    weight: multiplies the result (array (n) of any float, by default 1)
    eps: is added under the square root (float, by default 1e-6)
    Gives y: of x's shape and dtype
    """
    return _operators.run('rms_norm', ('y',), {'x': x, 'weight': weight}, {'eps': eps}, options)


def add_rms_norm(x: _call.Input, residual: _call.Input, weight: _call.Input | None = None,
        eps: float = 1e-6, **options: Unpack[_operators.Options]) -> tuple[Any, Any]:
    """Adds a residual, and divides each row of the sum by its root mean square.

    x: the rows (array (..., n) of any float)
    residual: is added first (array (..., n) of any float)
    weight: multiplies the result (array (n) of any float, by default 1)
    eps: is added under the square root (float, by default 1e-6)
    Gives y: of x's shape and dtype, made from the sum before that is rounded
    Gives residual_out: the sum, in residual's dtype
    """
    return tuple(_operators.run('add_rms_norm', ('y', 'residual_out'), {'x': x,
        'residual': residual, 'weight': weight}, {'eps': eps}, options))


def l2_norm(x: _call.Input, eps: float = 1e-6, **options: Unpack[_operators.Options]) -> Any:
    """Scales each row to a length of 1.

    x: the rows (array (..., n) of any float)
    eps: is added under the square root (float, by default 1e-6)
    Gives y: of x's shape and dtype
    """
    return _operators.run('l2_norm', ('y',), {'x': x}, {'eps': eps}, options)


def batch_norm(x: _call.Input, weight: _call.Input | None = None, bias: _call.Input | None = None,
        eps: float = 1e-5, **options: Unpack[_operators.Options]) -> Any:
    """Gives each channel a mean of 0 and a variance of 1 over the batch.

    x: the batch (array (batch, channels, ...) of any float)
    weight: multiplies the result (array (channels) of any float, by default 1)
    bias: is added last (array (channels) of any float, by default 0)
    eps: is added under the square root (float, by default 1e-5)
    Gives y: of x's shape and dtype
    """
    return _operators.run('batch_norm', ('y',), {'x': x, 'weight': weight, 'bias': bias},
        {'eps': eps}, options)


def cross_entropy(x: _call.Input, target: _call.Input,
        **options: Unpack[_operators.Options]) -> Any:
    """Gives each sample's loss: minus the log_softmax of its true class.

    x: the scores: (classes) or (batch, classes, ...) (array of any float)
    target: each sample's class; one out of range fails the call (array of any integer)
    Gives y: of target's shape and x's dtype
    """
    return _operators.run('cross_entropy', ('y',), {'x': x, 'target': target}, {}, options)


def kl_div(x: _call.Input, target: _call.Input, **options: Unpack[_operators.Options]) -> Any:
    """Gives each row's Kullback-Leibler divergence.

    x: the model's log-probabilities (array (..., n) of any float)
    target: the true probabilities; a zero adds nothing (array (..., n) of any float)
    Gives y: one for each row, in the dtype that the two promote to
    """
    return _operators.run('kl_div', ('y',), {'x': x, 'target': target}, {}, options)


def flash_decode(x: _call.Input, lse: _call.Input, lengths: _call.Input, block: int = 128,
        **options: Unpack[_operators.Options]) -> Any:
    """Merges the partial results of attention over blocks of keys.

    x: each block's result (array (batch, heads, blocks, width) of any float)
    lse: the logarithm of each block's sum of exponentials (array (batch, heads, blocks) of any
        float)
    lengths: how many keys each sequence has; the blocks past them may hold anything (array (batch)
        of any integer)
    block: the keys in a block (int, by default 128)
    Gives y: (batch, heads, width), of x's dtype; zeros for a length of 0
    """
    return _operators.run('flash_decode', ('y',), {'x': x, 'lse': lse, 'lengths': lengths},
        {'block': block}, options)


def clone(x: _call.Input, **options: Unpack[_operators.Options]) -> Any:
    """Copies an array.

    x: the input (array of any dtype)
    Gives y: of x's shape and dtype
    """
    return _operators.run('clone', ('y',), {'x': x}, {}, options)


def transpose(x: _call.Input, dim0: int = -2, dim1: int = -1,
        **options: Unpack[_operators.Options]) -> Any:
    """Swaps two dimensions, into a new array.

    x: the input (array of any dtype)
    dim0: one dimension (int, by default -2)
    dim1: the other (int, by default -1)
    Gives y: of x's dtype
    """
    return _operators.run('transpose', ('y',), {'x': x}, {'dim0': dim0, 'dim1': dim1}, options)


def flip(x: _call.Input, dim: int | None = None, **options: Unpack[_operators.Options]) -> Any:
    """Reverses the order of the elements.

    x: the input (array of any dtype)
    dim: the dimension to reverse; all where none is given (int)
    Gives y: of x's shape and dtype
    """
    return _operators.run('flip', ('y',), {'x': x}, {**_operators.optional(dim=dim)}, options)


def interleave(x: _call.Input, other: _call.Input, **options: Unpack[_operators.Options]) -> Any:
    """Takes elements from two arrays in turn, along the last dimension.

    x: goes to the even places (array (..., n) of any dtype)
    other: goes to the odd places (array (..., n) of any dtype)
    Gives y: (..., 2*n), in the dtype that PyTorch promotes the two to
    """
    return _operators.run('interleave', ('y',), {'x': x, 'other': other}, {}, options)


def matmul(x: _call.Input, other: _call.Input, tf32: bool = False,
        **options: Unpack[_operators.Options]) -> Any:
    """Multiplies matrices, as NumPy's @ does.

    x: matrices of M by K, or a vector (array of any dtype)
    other: matrices of K by N, or a vector (array of any dtype)
    tf32: lets a GPU round float32 factors to 11 bits (bool, by default False)
    Gives y: matrices of M by N, in the dtype that the two promote to
    """
    return _operators.run('matmul', ('y',), {'x': x, 'other': other}, {'tf32': tf32}, options)


def matmul_int8(x: _call.Input, packed: _call.Input, **options: Unpack[_operators.Options]) -> Any:
    """Multiplies int8 rows by a matrix of 2-bit weights, exactly.

    x: the rows (array (..., 4*q) of int8)
    packed: bits 2f and 2f + 1 of [r, n], less 1, are the weight at [f * q + r, n] (array (q, n) of
        uint8)
    Gives y: int32, with n for x's last dimension
    """
    return _operators.run('matmul_int8', ('y',), {'x': x, 'packed': packed}, {}, options)


def linear_attention(query: _call.Input, key: _call.Input, value: _call.Input, eps: float = 1e-6,
        tf32: bool = False, **options: Unpack[_operators.Options]) -> Any:
    """Averages the values by the products of elu + 1 of queries and keys.

    query: m queries of d features (array (..., m, d) of float16, bfloat16, float32, float64)
    key: l keys, in query's dtype (array (..., l, d) of float16, bfloat16, float32, float64)
    value: l values, in query's dtype (array (..., l, e) of float16, bfloat16, float32, float64)
    eps: added to each query's total weight (float, by default 1e-6)
    tf32: lets a GPU round float32 factors to 11 bits (bool, by default False)
    Gives y: of query's dtype, with e for its last dimension
    """
    return _operators.run('linear_attention', ('y',), {'query': query, 'key': key, 'value': value},
        {'eps': eps, 'tf32': tf32}, options)


def cumsum(x: _call.Input, dim: int | None = None, **options: Unpack[_operators.Options]) -> Any:
    """Gives running sums.

    x: the input (array of any dtype)
    dim: the dimension to sum along; with none, x is flattened (int)
    Gives y: of x's shape, or flat; of the dtype of sum(x)
    """
    return _operators.run('cumsum', ('y',), {'x': x}, {**_operators.optional(dim=dim)}, options)


def topk(x: _call.Input, k: int, **options: Unpack[_operators.Options]) -> tuple[Any, Any]:
    """Finds the k greatest of each row. NaN is greatest; the lowest index wins a tie.

    x: the rows (array (..., width) of bool, any integer, any float)
    k: how many, up to the width (int)
    Gives values: (..., k) of x's dtype, the greatest first
    Gives indices: (..., k) int64
    """
    return tuple(_operators.run('topk', ('values', 'indices'), {'x': x}, {'k': k}, options))


def moe_topk_gating(x: _call.Input, k: int = 2,
        **options: Unpack[_operators.Options]) -> tuple[Any, Any]:
    """Picks each token's k experts, and weighs them by a softmax over those k.

    x: the logits (array (..., experts) of any float)
    k: experts for each token (int, by default 2)
    Gives weights: (..., k) of x's dtype, the greatest first
    Gives indices: (..., k) int32
    """
    return tuple(_operators.run('moe_topk_gating', ('weights', 'indices'), {'x': x}, {'k': k},
        options))


def sort(x: _call.Input, **options: Unpack[_operators.Options]) -> Any:
    """Sorts each row in ascending order, with NaN last.

    x: the rows (array (..., width) of bool, any integer, any float)
    Gives y: of x's shape and dtype
    """
    return _operators.run('sort', ('y',), {'x': x}, {}, options)


def bincount(x: _call.Input, bins: int, **options: Unpack[_operators.Options]) -> Any:
    """Counts how often each integer occurs.

    x: numbers from 0 to bins - 1; any other fails the call (array of bool, int8, int16, int32,
        int64, uint8, uint16, uint32, uint64)
    bins: how many counts (int)
    Gives y: (bins) int64
    """
    return _operators.run('bincount', ('y',), {'x': x}, {'bins': bins}, options)


def histogram(x: _call.Input, bins: int = 10, range: _call.Input | None = None,
        **options: Unpack[_operators.Options]) -> Any:
    """Counts values in bins of equal width, as numpy.histogram does.

    x: the values (array of bool, any integer, any float)
    bins: how many counts (int, by default 10)
    range: the first and last edge, beyond which values are dropped; with none, x's own (array (2)
        of any integer, any float)
    Gives y: (bins) int64
    """
    return _operators.run('histogram', ('y',), {'x': x, 'range': range}, {'bins': bins}, options)


def index_copy(x: _call.Input, index: _call.Input, source: _call.Input,
        **options: Unpack[_operators.Options]) -> Any:
    """Replaces the rows that an index names.

    x: the rows; if y is x itself, the others are not touched (array (rows, ...) of any dtype)
    index: where each goes; one out of range fails the call (array (count) of int8, int16, int32,
        int64, uint8, uint16, uint32, uint64)
    source: the new rows (array (count, ...) of any dtype)
    Gives y: of x's shape and dtype
    """
    return _operators.run('index_copy', ('y',), {'x': x, 'index': index, 'source': source}, {},
        options)


def destindex(source1: _call.Input, source2: _call.Input, index: _call.Input, base1: _call.Input,
        base2: _call.Input, **options: Unpack[_operators.Options]) -> tuple[Any, Any]:
    """Writes tokens into both parts of a KV cache, as index_copy does into one.

    source1: new rows for base1 (array (tokens, ...) of any dtype)
    source2: new rows for base2 (array of any dtype)
    index: where each goes; one out of range fails the call (array (tokens) of int8, int16, int32,
        int64, uint8, uint16, uint32, uint64)
    base1: one part, which y1 may be (array (rows, ...) of any dtype)
    base2: the other, which y2 may be (array of any dtype)
    Gives y1: of base1's shape and dtype
    Gives y2: of base2's shape and dtype
    """
    return tuple(_operators.run('destindex', ('y1', 'y2'), {'source1': source1, 'source2': source2,
        'index': index, 'base1': base1, 'base2': base2}, {}, options))


def max_pool2d(x: _call.Input, kernel_size: int | None = None, stride: int | None = None,
        padding: int | None = None, **options: Unpack[_operators.Options]) -> Any:
    """Takes the greatest element of each square window; NaN wins.

    x: one plane, or a batch of them (array (..., height, width) of bool, int8, int16, int32, int64,
        uint8, uint16, uint32, uint64, any float)
    kernel_size: the window's side; with none, 3, with a stride of 2 and a padding of 1 (int)
    stride: the step between windows, if not kernel_size (int)
    padding: how far windows overhang, if they do: at most kernel_size // 2 (int)
    Gives y: of x's dtype, with sides of (side + 2*padding - kernel_size) // stride + 1
    """
    return _operators.run('max_pool2d', ('y',), {'x': x},
        {**_operators.optional(kernel_size=kernel_size), **_operators.optional(stride=stride),
        **_operators.optional(padding=padding)}, options)


def gaussian_blur(x: _call.Input, weight: _call.Input,
        **options: Unpack[_operators.Options]) -> Any:
    """Correlates each plane with a weight, taking zero outside it.

    x: one plane, or a batch of them (array (..., height, width) of int8, int16, int32, int64,
        uint8, uint16, uint32, uint64, any float)
    weight: any weights with odd sides, which are not flipped (array (_, _) of any float)
    Gives y: of x's shape, in the dtype that x and weight promote to
    """
    return _operators.run('gaussian_blur', ('y',), {'x': x, 'weight': weight}, {}, options)


def jacobi_stencil_2d(x: _call.Input, **options: Unpack[_operators.Options]) -> Any:
    """Puts the mean of its four neighbours for each element, and keeps the border.

    x: one plane, or a batch of them (array (..., height, width) of any float)
    Gives y: of x's shape and dtype
    """
    return _operators.run('jacobi_stencil_2d', ('y',), {'x': x}, {}, options)


def conv1d(x: _call.Input, weight: _call.Input, bias: _call.Input | None = None, stride: int = 1,
        padding: int = 0, dilation: int = 1, groups: int = 1, tf32: bool = False,
        **options: Unpack[_operators.Options]) -> Any:
    """Correlates channels with filters along one axis, as PyTorch does.

    x: the input, (batch, channels, length), whose batch may be left out (array of float16,
        bfloat16, float32, float64)
    weight: a filter for each output channel, over channels / groups inputs (array (outputs, _, _)
        of float16, bfloat16, float32, float64)
    bias: added to each output channel (array (outputs) of float16, bfloat16, float32, float64)
    stride: the step between windows (int, by default 1)
    padding: the zeros at both ends of each side (int, by default 0)
    dilation: the step between a filter's taps (int, by default 1)
    groups: how many separate sets the channels form (int, by default 1)
    tf32: lets a GPU round float32 operands to TF32 (bool, by default False)
    Gives y: (batch, outputs, new sides), in the dtype that the arrays promote to
    """
    return _operators.run('conv1d', ('y',), {'x': x, 'weight': weight, 'bias': bias},
        {'stride': stride, 'padding': padding, 'dilation': dilation, 'groups': groups,
        'tf32': tf32}, options)


def conv2d(x: _call.Input, weight: _call.Input, bias: _call.Input | None = None, stride: int = 1,
        padding: int = 0, dilation: int = 1, groups: int = 1, tf32: bool = False,
        **options: Unpack[_operators.Options]) -> Any:
    """Correlates channels with filters along two axes, as PyTorch does.

    x: the input, (batch, channels, height, width), whose batch may be left out (array of float16,
        bfloat16, float32, float64)
    weight: a filter for each output channel, over channels / groups inputs (array (outputs, _, _,
        _) of float16, bfloat16, float32, float64)
    bias: added to each output channel (array (outputs) of float16, bfloat16, float32, float64)
    stride: the step between windows (int, by default 1)
    padding: the zeros at both ends of each side (int, by default 0)
    dilation: the step between a filter's taps (int, by default 1)
    groups: how many separate sets the channels form (int, by default 1)
    tf32: lets a GPU round float32 operands to TF32 (bool, by default False)
    Gives y: (batch, outputs, new sides), in the dtype that the arrays promote to
    """
    return _operators.run('conv2d', ('y',), {'x': x, 'weight': weight, 'bias': bias},
        {'stride': stride, 'padding': padding, 'dilation': dilation, 'groups': groups,
        'tf32': tf32}, options)


def conv3d(x: _call.Input, weight: _call.Input, bias: _call.Input | None = None, stride: int = 1,
        padding: int = 0, dilation: int = 1, groups: int = 1, tf32: bool = False,
        **options: Unpack[_operators.Options]) -> Any:
    """Correlates channels with filters along three axes, as PyTorch does.

    x: the input, (batch, channels, depth, height, width), whose batch may be left out (array of
        float16, bfloat16, float32, float64)
    weight: a filter for each output channel, over channels / groups inputs (array (outputs, _, _,
        _, _) of float16, bfloat16, float32, float64)
    bias: added to each output channel (array (outputs) of float16, bfloat16, float32, float64)
    stride: the step between windows (int, by default 1)
    padding: the zeros at both ends of each side (int, by default 0)
    dilation: the step between a filter's taps (int, by default 1)
    groups: how many separate sets the channels form (int, by default 1)
    tf32: lets a GPU round float32 operands to TF32 (bool, by default False)
    Gives y: (batch, outputs, new sides), in the dtype that the arrays promote to
    """
    return _operators.run('conv3d', ('y',), {'x': x, 'weight': weight, 'bias': bias},
        {'stride': stride, 'padding': padding, 'dilation': dilation, 'groups': groups,
        'tf32': tf32}, options)


def scaled_dot_product_attention(query: _call.Input, key: _call.Input, value: _call.Input,
        is_causal: bool = False, scale: float | None = None, attn_mask: _call.Input | None = None,
        **options: Unpack[_operators.Options]) -> Any:
    """Each query's mean of the values, weighted by the softmax of its scores.

    query: (..., heads, queries, width), or (queries, width) for one head (array of float16,
        bfloat16, float32, float64)
    key: (..., key heads, keys, width); the key heads divide the heads (array of float16, bfloat16,
        float32, float64)
    value: (..., key heads, keys, value width); all three have one dtype (array of float16,
        bfloat16, float32, float64)
    is_causal: whether query i sees only keys 0 to i (bool, by default False)
    scale: what the scores are multiplied by, if not 1/sqrt(width) (float)
    attn_mask: True where a key is seen, or what to add to its score; broadcasts to (..., heads,
        queries, keys) (array of bool, any float)
    Gives y: (..., heads, queries, value width), in the dtype of query
    """
    return _operators.run('scaled_dot_product_attention', ('y',), {'query': query, 'key': key,
        'value': value, 'attn_mask': attn_mask}, {'is_causal': is_causal,
        **_operators.optional(scale=scale)}, options)


def flash_attention(query: _call.Input, key: _call.Input, value: _call.Input,
        scale: float | None = None, **options: Unpack[_operators.Options]) -> Any:
    """Causal attention: query i sees keys 0 to i.

    query: (..., heads, queries, width), or (queries, width) for one head (array of float16,
        bfloat16, float32, float64)
    key: (..., key heads, keys, width); the key heads divide the heads (array of float16, bfloat16,
        float32, float64)
    value: (..., key heads, keys, value width); all three have one dtype (array of float16,
        bfloat16, float32, float64)
    scale: what the scores are multiplied by, if not 1/sqrt(width) (float)
    Gives y: (..., heads, queries, value width), in the dtype of query
    """
    return _operators.run('flash_attention', ('y',), {'query': query, 'key': key, 'value': value},
        {**_operators.optional(scale=scale)}, options)


def block_sparse_attention(query: _call.Input, key: _call.Input, value: _call.Input,
        row_starts: _call.Input, columns: _call.Input, block: int = 64, scale: float | None = None,
        is_causal: bool = True, **options: Unpack[_operators.Options]) -> Any:
    """Attention in which each block of queries sees only the listed blocks of keys.

    query: (..., heads, queries, width), or (queries, width) for one head (array of float16,
        bfloat16, float32, float64)
    key: (..., key heads, keys, width); the key heads divide the heads (array of float16, bfloat16,
        float32, float64)
    value: (..., key heads, keys, value width); all three have one dtype (array of float16,
        bfloat16, float32, float64)
    row_starts: (blocks + 1) or (layouts, blocks + 1): where each query block's columns begin, and
        where the last one's end; head h has layout h % layouts (array of any integer)
    columns: (n) or (layouts, n): blocks of keys, in any order (array of any integer)
    block: queries or keys in a block (int, by default 64)
    scale: what the scores are multiplied by, if not 1/sqrt(width) (float)
    is_causal: whether query i sees no key after i (bool, by default True)
    Gives y: (..., heads, queries, value width), in the dtype of query
    """
    return _operators.run('block_sparse_attention', ('y',), {'query': query, 'key': key,
        'value': value, 'row_starts': row_starts, 'columns': columns}, {'block': block,
        **_operators.optional(scale=scale), 'is_causal': is_causal}, options)


vector_add = add
quantize_global = half
layernorm = layer_norm
rmsnorm = rms_norm
batch_normalization = batch_norm
kl_divergence = kl_div
matrix_copy = clone
matrix_transpose = transpose
reverse_array = flip
matmul_fp32_fp16_fp8 = matmul
batched_matmul = matmul
streamk_matmul = matmul
linear_self_attention = linear_attention
top_k_selection = topk
bitonic_sort = sort
radix_sort = sort
histogramming = bincount
