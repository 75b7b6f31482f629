"""The functions whose results' lengths depend on the data."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .elementwise import where
from .values import EITHER_SIGN, Value, as_index, cast


def _positions(function: Callable[..., Any]) -> Callable[[Value], Any]:
    def find(x: Value) -> Any:
        found = function(as_index(cast(x, "bool")))
        return tuple(map(Value.of, found)) if isinstance(found, tuple) else Value.of(found)

    return find


def _unique(x: Value, **options: bool) -> Any:
    x = cast(x, x.dtype)
    if x.error is not None or x.kind == "c":
        raise ValueError("the answer is not certain")
    found = np.unique(x.data, **options)
    values, *others = found if isinstance(found, tuple) else [found]
    values = Value(x.dtype, values, EITHER_SIGN * (values == 0) if x.kind == "f" else None)
    return (values, *map(Value.of, others)) if others else values


_nonzero = _positions(np.nonzero)

SELECTIONS = {
    "nonzero": _nonzero,
    "flatnonzero": _positions(np.flatnonzero),
    "argwhere": _positions(np.argwhere),
    "where": lambda mask, *choices: where(mask, *choices) if choices else _nonzero(mask),
    "compress": lambda mask, x, axis=None: x.rearranged(
        lambda array: np.compress(as_index(mask), array, axis)
    ),
    "extract": lambda mask, x: x.rearranged(lambda array: np.extract(as_index(mask), array)),
    "unique": _unique,
    "repeat": lambda x, counts, axis=None: x.rearranged(
        lambda array: np.repeat(array, as_index(counts), axis)
    ),
    "ravel": lambda x: x.reshape(-1),
    "len": lambda x: x.shape[0],
}
