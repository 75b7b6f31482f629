"""Running sums, products and extremes. As a routine does, each rounds its input and its result."""

import functools

import numpy as np

from .promotion import stand_in, stands_for
from .segments import OVER_SEGMENTS, reduceat
from .values import EITHER_SIGN, Value, cast, rounding


def accumulate(ufunc, x, axis=0, dtype=None):
    default = stands_for(ufunc.accumulate(np.ones(1, stand_in(x.dtype))).dtype, x.dtype)
    x = cast(cast(x, x.dtype), dtype.name if dtype else default)
    data = ufunc.accumulate(x.wide, axis, x.wide.dtype).astype(x.data.dtype)
    error = np.cumsum(x.bound, axis)
    if x.kind not in "fc":
        return Value(x.dtype, data, error)
    counts = np.cumsum(np.ones(x.shape), axis)
    if ufunc is np.add:
        error = error + rounding(data, 2 + counts, np.cumsum(np.abs(x.wide), axis))
    elif ufunc is np.multiply:
        relative = np.cumsum(np.where(x.bound > 0, x.bound / np.abs(x.wide), 0), axis)
        inherited = np.where(relative > 0, np.expm1(relative) * np.abs(data), 0)
        error = rounding(data, 2 * counts) + np.where(np.isnan(inherited), np.inf, inherited)
        # Once a product has left the normal numbers, devices differ.
        size, limits = np.abs(np.cumprod(x.wide, axis)), np.finfo(data.dtype)
        is_zero = np.logical_or.accumulate(x.data == 0, axis)
        left = (size > limits.max) | ((size < limits.smallest_normal) & ~is_zero)
        error = np.where(np.logical_or.accumulate(left, axis), np.inf, error)
    else:
        error = np.maximum.accumulate(x.bound, axis) + EITHER_SIGN * ((data == 0) | (x.kind == "c"))
    return cast(Value(x.dtype, data, error), x.dtype)


def _cumulative(ufunc, x, axis=None, dtype=None):
    if axis is None or not x.shape:
        x, axis = x.reshape(-1), 0
    return accumulate(ufunc, x, axis, dtype)


class Ufunc:
    """An element-wise function that has accumulate() and reduceat() too."""

    def __init__(self, function, ufunc):
        self.function = function
        self.accumulate = functools.partial(accumulate, ufunc)
        self.reduceat = functools.partial(reduceat, ufunc)

    def __call__(self, *arguments):
        return self.function(*arguments)


ACCUMULATING = ["add", "multiply", "minimum", "maximum"]


def scans(functions):
    return {
        "cumsum": functools.partial(_cumulative, np.add),
        "cumprod": functools.partial(_cumulative, np.multiply),
        **{name: Ufunc(functions[name], getattr(np, name)) for name in OVER_SEGMENTS},
    }
