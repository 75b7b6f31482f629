"""The functions that make, join and contract arrays."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .elementwise import FUNCTIONS, where
from .promotion import common_dtype
from .reductions import REDUCTIONS
from .values import EITHER_SIGN, Value, cast, converted


def _made(function: Callable[..., Any]) -> Callable[..., Value]:
    return lambda *arguments: Value.of(function(*arguments))


def _moved(function: Callable[..., Any]) -> Callable[..., Value]:
    """For one that only moves elements, or puts zeros among them."""
    return lambda x, *options: x.rearranged(lambda array: function(array, *options))


def _joined(function: Callable[..., Any]) -> Callable[..., Value]:
    def join(parts: list[Value], *options: Any) -> Value:
        dtype = common_dtype(parts)
        parts = [converted(part, dtype) for part in parts]
        data, bounds = [part.data for part in parts], [part.bound for part in parts]
        return Value(dtype, function(data, *options), function(bounds, *options))

    return join


def _diff(x: Value) -> Value:
    return FUNCTIONS["not_equal" if x.kind == "b" else "subtract"](x[..., 1:], x[..., :-1])


def _vecdot(a: Value, b: Value) -> Value:
    if not a.shape or a.shape[-1:] != b.shape[-1:] or "b" in (a.kind, b.kind):
        raise ValueError("not vectors of numbers of one length")
    products = FUNCTIONS["multiply"](FUNCTIONS["conjugate"](a), b)
    return converted(REDUCTIONS["sum"](products, axis=-1), products.dtype)


def _median(x: Value, axis: int) -> Value:
    if x.kind == "c":
        raise TypeError("complex numbers are not sorted")
    x = x if x.kind == "f" else cast(x, "float64")
    x = cast(x, x.dtype)
    error = np.max(x.bound, axis) + EITHER_SIGN
    ordered, count = np.sort(x.data, axis), x.shape[axis]
    low, high = (Value(x.dtype, ordered.take(i // 2, axis), error) for i in (count - 1, count))
    middle = low if count % 2 else FUNCTIONS["divide"](FUNCTIONS["add"](low, high), 2)
    return where(Value.of(np.isnan(x.data).any(axis)), np.nan, middle)


def _searched(function: Callable[..., Any]) -> Callable[..., Value]:
    def search(*operands: Value) -> Value:
        if any(x.error is not None or x.dtype == "int128" or x.kind == "c" for x in operands):
            raise ValueError("the answer is not certain")
        return Value.of(function(*(x.data for x in operands)))

    return search


ARRAYS = {
    **{f.__name__: _made(f) for f in (np.zeros, np.ones, np.full, np.eye, np.linspace)},
    "array": Value.of,
    **{f.__name__: _moved(f) for f in (np.tril, np.triu, np.diagonal, np.tile, np.roll, np.pad)},
    **{f.__name__: _joined(f) for f in (np.concatenate, np.hstack, np.vstack)},
    **{f.__name__: _searched(f) for f in (np.isin, np.searchsorted)},
    "diff": _diff,
    "vecdot": _vecdot,
    "median": _median,
}
