"""The reductions. A float one may add in any order that is about as good as a pairwise sum."""

import functools
import math

import numpy as np

from .elementwise import FUNCTIONS, where
from .promotion import stand_in, stands_for
from .values import EITHER_SIGN, Value, as_index, cast, computed_as, converted, resolution, rounding


def _result_dtype(function, x):
    return stands_for(function(np.ones(1, stand_in(x.dtype))).dtype, x.dtype)


def _count(x, axis):
    axes = range(x.data.ndim) if axis is None else np.atleast_1d(axis).astype(int)
    return math.prod(x.shape[i] for i in axes)


def _accumulated(x, function, dtype):
    if dtype is not None:
        return cast(x, dtype.name)
    return converted(x, _result_dtype(function, x))


def _sum(x, axis=None, dtype=None, keepdims=False):
    x = _accumulated(x, np.sum, dtype)
    add = functools.partial(np.sum, axis=axis, keepdims=keepdims)
    if x.kind not in "fc":
        return Value(x.dtype, add(x.data, dtype=x.data.dtype), add(x.bound))
    data = np.asarray(add(x.wide)).astype(x.data.dtype)
    magnitude = add(np.abs(x.wide))
    error = rounding(data, 2 + math.log2(_count(x, axis) + 1), magnitude)
    # Small whole numbers add up exactly in any order, which shows a single lost element.
    if x.error is None and np.all(x.data == np.rint(x.data)):
        error = np.where(magnitude * resolution(data).eps < 1, EITHER_SIGN, error)
    return Value(x.dtype, data, error + add(x.bound))


def _prod(x, axis=None, dtype=None, keepdims=False):
    x = _accumulated(x, np.prod, dtype)
    over = {"axis": axis, "keepdims": keepdims}
    if x.kind not in "fc":
        return Value(x.dtype, np.prod(x.data, dtype=x.data.dtype, **over), np.sum(x.bound, **over))
    data = np.asarray(np.prod(x.wide, **over)).astype(x.data.dtype)
    relative = np.sum(np.where(x.bound > 0, x.bound / np.abs(x.wide), 0), **over)
    inherited = np.where(relative > 0, np.expm1(relative) * np.abs(data), 0)
    error = rounding(data, 2 * _count(x, axis)) + np.where(np.isnan(inherited), np.inf, inherited)
    return Value(x.dtype, data, error)


def _extreme(ufunc, x, axis=None, keepdims=False):
    data = ufunc.reduce(x.data, axis=axis, keepdims=keepdims)
    error = np.max(x.bound, axis=axis, keepdims=keepdims)
    if x.kind in "fc":
        error = error + EITHER_SIGN * ((data == 0) | (x.kind == "c"))
    return Value(x.dtype, data, error)


def _position(function, x, axis=None, keepdims=False):
    unsure = np.any(x.bound > EITHER_SIGN, axis=axis, keepdims=keepdims)
    return Value("int64", function(x.data, axis, keepdims=keepdims), np.where(unsure, np.inf, 0))


def _truth(function, dtype, x, axis=None, keepdims=False):
    x = cast(x, "bool")
    over = {"axis": axis, "keepdims": keepdims}
    return Value(dtype, function(x.data, **over), np.sum(x.bound, **over))


def _without_nans(x):
    return where(FUNCTIONS["isnan"](x), 0, x) if x.kind in "fc" else x


def _nansum(x, axis=None, dtype=None, keepdims=False):
    return _sum(_without_nans(x), axis, dtype, keepdims)


def _divide(total, count):
    """By a count, which may itself have to be rounded."""
    quotient = total / Value(total.dtype, count)
    return Value(total.dtype, quotient.data, quotient.bound + rounding(quotient.data))


def _counted(x, skip_nans, axis, keepdims):
    """The elements that count, with zeros for the others; their mask; and their number."""
    mask = ~np.isnan(x.data) if skip_nans else np.ones(x.shape, bool)
    return where(Value.of(mask), x, 0), Value.of(mask), mask.sum(axis=axis, keepdims=keepdims)


def _mean(skip_nans, x, axis=None, dtype=None, keepdims=False):
    x, _, count = _counted(_accumulated(x, np.mean, dtype), skip_nans, axis, keepdims)
    return _divide(_sum(x, axis, keepdims=keepdims), count)


def _var(skip_nans, x, axis=None, dtype=None, ddof=0, keepdims=False):
    x = _accumulated(x, np.mean, dtype)
    _, mask, count = _counted(x, skip_nans, axis, keepdims)
    deviation = where(mask, x - _mean(skip_nans, x, axis, keepdims=True), 0)
    real, imag = FUNCTIONS["real"](deviation), FUNCTIONS["imag"](deviation)
    squares = real * real + imag * imag if x.kind == "c" else real * real
    result = _divide(_sum(squares, axis, keepdims=keepdims), np.maximum(count - ddof, 0))
    if not skip_nans:
        return result
    return where(Value.of(count > ddof), result, math.nan)


def _std(skip_nans, *arguments, **keywords):
    variance = _var(skip_nans, *arguments, **keywords)
    root = np.sqrt(variance.wide)
    least = np.sqrt(np.maximum(variance.wide - variance.bound, 0))
    spread = np.maximum(np.sqrt(variance.wide + variance.bound) - root, root - least)
    data = np.asarray(root).astype(computed_as(variance.dtype))
    return Value(variance.dtype, data, np.where(np.isfinite(root), spread, 0) + rounding(data))


def _nanstd(x, *arguments, **keywords):
    return _std(x.kind in "fc", x, *arguments, **keywords)


def bincount(x, weights=None, minlength=None):
    """Each bin is a sum of the weights, with zeros in place of the other bins'."""
    counts = np.bincount(as_index(x).astype(np.int64), minlength=minlength or 0)
    if weights is None:
        return Value.of(counts)
    if weights.kind == "c":
        raise TypeError("weights are real")
    is_own = Value.of(as_index(x) == np.arange(minlength or len(counts))[:, None])
    return _sum(where(is_own, converted(weights, "float64"), 0), axis=1)


REDUCTIONS = {
    "sum": _sum,
    "prod": _prod,
    "min": functools.partial(_extreme, np.minimum),
    "max": functools.partial(_extreme, np.maximum),
    "argmin": functools.partial(_position, np.argmin),
    "argmax": functools.partial(_position, np.argmax),
    "mean": functools.partial(_mean, False),
    "var": functools.partial(_var, False),
    "std": functools.partial(_std, False),
    "any": functools.partial(_truth, np.any, "bool"),
    "all": functools.partial(_truth, np.all, "bool"),
    "count_nonzero": functools.partial(_truth, np.count_nonzero, "int64"),
    "nansum": _nansum,
    "nanmin": functools.partial(_extreme, np.fmin),
    "nanmax": functools.partial(_extreme, np.fmax),
    "nanmean": functools.partial(_mean, True),
    "nanstd": _nanstd,
}
