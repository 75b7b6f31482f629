"""The functions that make, join and contract arrays."""

import functools
import math
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from .elementwise import FUNCTIONS, where
from .promotion import NARROW, common_dtype, kind
from .reductions import REDUCTIONS
from .values import EITHER_SIGN, Value, cast, converted, rounding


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


def _ordered(x: Value, axis: int = -1) -> Value:
    """Each element may have changed places with any other."""
    if x.kind == "c" or x.dtype == "int128":
        raise TypeError("these are not sorted here")
    x = cast(x, x.dtype)
    data = np.sort(x.data, axis)
    return Value(
        x.dtype,
        data,
        np.max(x.bound, axis, keepdims=True) + EITHER_SIGN * (data == 0) * (x.kind == "f"),
    )


def _quantile(x: Value, q: float, axis: int, method: str) -> Value:
    if x.kind in "bc" or not np.isfinite(x.data.astype(float)).all():
        raise TypeError("NumPy does not interpolate between these")
    ordered, at = _ordered(x, axis), q * (x.shape[axis] - 1)
    low, high = (
        ordered.rearranged(functools.partial(np.take, indices=i, axis=axis))
        for i in (math.floor(at), math.ceil(at))
    )
    if method != "linear":
        return {"lower": low, "higher": high}[method]
    low, high = (end if x.kind == "f" else cast(end, "float64") for end in (low, high))
    between = low + (high - low) * (at % 1)
    error = rounding(between.data, 4, abs(low.wide) + abs(high.wide))
    return Value(between.dtype, between.data, between.bound + error)


def _norm(x: Value, order: float, axis: int) -> Value:
    x = x if x.kind in "fc" else cast(x, "float64")
    sizes = FUNCTIONS["absolute"](x)
    if order == 2:
        return FUNCTIONS["sqrt"](REDUCTIONS["sum"](sizes * sizes, axis))
    return REDUCTIONS[{1: "sum", math.inf: "max", -math.inf: "min"}[order]](sizes, axis)


def _einsum(subscripts: str, *operands: Value) -> Value:
    """With no ellipsis or diagonal. A library's product adds its terms one after another."""
    given, kept = subscripts.split("->")
    dtype = common_dtype(operands)
    if kind(dtype) == "b" or dtype in NARROW:
        raise TypeError("the roundings of these depend on the way that they take")
    letters = kept + "".join(sorted(set(given) - set(kept + ",")))
    factors = [
        converted(x, dtype).rearranged(
            functools.partial(np.einsum, f"{own}->{''.join(c for c in letters if c in own)}")
        )[tuple(slice(None) if c in own else None for c in letters)]
        for x, own in zip(operands, given.split(","), strict=True)
    ]
    terms = functools.reduce(FUNCTIONS["multiply"], factors)
    summed = tuple(range(len(kept), len(letters)))
    total = converted(REDUCTIONS["sum"](terms, summed), dtype)
    if total.kind not in "fc":
        return total
    count = math.prod(terms.shape[len(kept) :])
    error = rounding(total.data, 2 + math.sqrt(count), abs(terms.wide).sum(summed))
    return Value(dtype, total.data, total.bound + error)


def _cov(x: Value) -> Value:
    if len(x.shape) != 2 or min(x.shape) < 2 or x.dtype == "int128":
        raise ValueError("not several observations of several variables")
    x = converted(x, "complex128" if x.kind == "c" else "float64")
    centred = x - REDUCTIONS["mean"](x, 1, keepdims=True)
    products = _einsum("ik,jk->ij", centred, FUNCTIONS["conjugate"](centred))
    return products / (x.shape[1] - 1)


def _searched(function: Callable[..., Any]) -> Callable[..., Value]:
    def search(*operands: Value, **options: str) -> Value:
        if any(
            x.bound.max(initial=0) > EITHER_SIGN or x.dtype == "int128" or x.kind == "c"
            for x in operands
        ):
            raise ValueError("the answer is not certain")
        return Value.of(function(*(x.data for x in operands), **options))

    return search


ARRAYS = {
    **{f.__name__: _made(f) for f in (np.zeros, np.ones, np.full, np.eye, np.linspace)},
    "array": Value.of,
    **{
        f.__name__: _moved(f)
        for f in (np.tril, np.triu, np.diagonal, np.tile, np.roll, np.pad, np.repeat)
    },
    **{f.__name__: _joined(f) for f in (np.concatenate, np.hstack, np.vstack)},
    **{f.__name__: _searched(f) for f in (np.isin, np.searchsorted)},
    "diff": _diff,
    "vecdot": _vecdot,
    "median": _median,
    "sort": _ordered,
    "quantile": _quantile,
    "einsum": _einsum,
    "cov": _cov,
    "linalg": types.SimpleNamespace(norm=_norm),
}
