"""Functions that the language lacks, as formulas over those that it has.

They have only the usual arguments. A TypeError leaves a call to NumPy, which also explains any
that is wrong.
"""

import functools
import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ._array import ndarray
from ._core import NUMBERS, as_array
from ._making import asarray, concatenate
from ._native import NATIVE, TAKE_NUMBERS, native

TAKE_NUMBERS.update("average corrcoef digitize interp trapezoid unravel_index".split())


def _usual(condition: object) -> None:
    if not condition:
        raise TypeError("these arguments are left to NumPy")


def _along(array: ndarray, axis: int, index: Any) -> ndarray:
    return array[(slice(None),) * normalize_axis_index(axis, array.ndim) + (index,)]


@native
def average(a: Any, axis: Any = None, weights: Any = None, *, keepdims: bool = False) -> Any:
    array = as_array(a)
    if weights is None:
        return array.mean(axis, keepdims=keepdims)
    weights = as_array(weights)
    if weights.shape != array.shape:
        _usual(type(axis) is int and weights.shape == (array.shape[axis],))
        weights = weights[(..., *[None] * (array.ndim - 1 - axis % array.ndim))]
    dtype = np.result_type(array.dtype, weights.dtype, *[float] * (array.dtype.kind in "biu"))
    weights = NATIVE["broadcast_to"](weights.astype(dtype), array.shape)
    total = weights.sum(axis, keepdims=keepdims)
    if (total == 0).any():
        raise ZeroDivisionError("Weights sum to zero, can't be normalized")
    return (array * weights).sum(axis, keepdims=keepdims) / total


@native
def corrcoef(x: Any, y: Any = None, rowvar: bool = True) -> Any:
    products = NATIVE["cov"](x, y, rowvar)
    _usual(products.ndim and products.dtype.kind == "f")
    spreads = NATIVE["sqrt"](products.diagonal())
    return (products / spreads[:, None] / spreads).clip(-1, 1)


@native
def polyval(p: Any, x: Any) -> Any:
    _usual(isinstance(x, ndarray) and not isinstance(p, np.poly1d))
    terms = p if isinstance(p, ndarray) else np.asarray(p)
    return functools.reduce(lambda y, term: y * x + term, terms, NATIVE["zeros_like"](x))


@native
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    y = NATIVE["moveaxis"](y, axis, -1)
    _usual(not np.ndim(dx) and (x is None or np.ndim(x) == 1))
    widths = dx if x is None else NATIVE["diff"](x)
    return (widths * (y[..., 1:] + y[..., :-1]) / 2.0).sum(-1)


@native
def gradient(f: Any, *steps: Any, axis: Any = None) -> Any:
    f = as_array(f)
    f = f.astype(float) if f.dtype.kind in "iu" else f
    axes = np.lib.array_utils.normalize_axis_tuple(range(f.ndim) if axis is None else axis, f.ndim)
    steps = (steps or (1.0,)) * (len(axes) if len(steps) < 2 else 1)
    _usual(axes and len(steps) == len(axes) and not any(map(np.ndim, steps)))
    _usual(all(f.shape[each] > 1 for each in axes))
    slopes = []
    for each, step in zip(axes, steps, strict=True):
        line = f.swapaxes(0, each)
        first, last = (line[1:2] - line[:1]) / step, (line[-1:] - line[-2:-1]) / step
        parts = first, (line[2:] - line[:-2]) / (2.0 * step), last
        slopes.append(concatenate([x.swapaxes(0, each) for x in parts], each).astype(f.dtype))
    return tuple(slopes) if len(slopes) > 1 else slopes[0]


@native
def interp(x: Any, xp: Any, fp: Any) -> Any:
    x, xp, fp = map(as_array, (x, xp, fp))
    _usual(xp.ndim == 1 and xp.shape == fp.shape and xp.size > 1)
    x, xp, fp = (each.astype(float, casting="safe") for each in (x, xp, fp))
    i = (xp.searchsorted(x, side="right") - 1).clip(0, xp.size - 2)
    x0, x1, y0, y1 = xp[i], xp[1:][i], fp[i], fp[1:][i]
    slope = (y1 - y0) / (x1 - x0)
    y = slope * (x - x0) + y0
    conditions = [x != x, x >= xp[-1], x < xp[0], (x == x0) | (y0 == y1), y == y]
    return select(conditions, [x, fp[-1], fp[0], y0, y], slope * (x - x1) + y1)[()]


@native
def select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    conditions = [*map(as_array, condlist)]
    _usual(len(conditions) == len(choicelist) > 0 and all(x.dtype == bool for x in conditions))
    values = [x if type(x) in NUMBERS else as_array(x) for x in (*choicelist, default)]
    dtype = np.result_type(*(getattr(x, "dtype", x) for x in values))
    chosen = asarray(values.pop(), dtype, device=conditions[0].device)
    for condition, value in zip(conditions[::-1], values[::-1], strict=True):
        chosen = NATIVE["where"](condition, asarray(value, dtype, device=chosen.device), chosen)
    return chosen


@native
def digitize(x: Any, bins: Any, right: bool = False) -> Any:
    edges = np.asarray(bins)
    _usual(edges.ndim == 1 and (edges[1:] >= edges[:-1]).all() and not np.iscomplexobj(x))
    return NATIVE["searchsorted"](as_array(bins), as_array(x), side="left" if right else "right")


@native
def dstack(tup: Any) -> Any:
    return concatenate([*map(NATIVE["atleast_3d"], tup)], 2)


@native
def delete(arr: Any, obj: Any, axis: int | None = None) -> Any:
    array, axis = (as_array(arr).ravel(), 0) if axis is None else (as_array(arr), axis)
    length = array.shape[normalize_axis_index(axis, array.ndim)]
    kept = np.delete(np.arange(length), np.asarray(obj) if isinstance(obj, ndarray) else obj)
    return _along(array, axis, kept)


@native
def compress(condition: Any, a: Any, axis: int | None = None) -> Any:
    array, axis = (as_array(a).ravel(), 0) if axis is None else (as_array(a), axis)
    _usual(np.shape(condition) == (array.shape[normalize_axis_index(axis, array.ndim)],))
    return _along(array, axis, as_array(condition).astype(bool, copy=False))


@native
def put_along_axis(arr: Any, indices: Any, values: Any, axis: int) -> None:
    indices = as_array(indices)
    _usual(isinstance(arr, ndarray) and indices.ndim == arr.ndim and indices.dtype.kind in "iu")
    keys = [*ix_(*(NATIVE["arange"](length, device=arr.device) for length in arr.shape))]
    keys[normalize_axis_index(axis, arr.ndim)] = indices
    arr[tuple(keys)] = values


def ix_(*args: Any) -> tuple[ndarray, ...]:
    lines = [*map(as_array, args)]
    _usual(all(x.ndim == 1 and x.dtype.kind in "iu" for x in lines))
    return tuple(
        x[(None,) * i + (..., *[None] * (len(lines) - 1 - i))] for i, x in enumerate(lines)
    )


NATIVE["ix_"] = ix_


@native
def unravel_index(indices: Any, shape: Any) -> Any:
    """Of a scalar, as `argmax` gives."""
    return np.unravel_index(operator.index(indices), shape)
