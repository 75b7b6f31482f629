"""Runs what Kiln lacks in NumPy, on copies."""

import os
import sys
import warnings
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

from .._errors import Error
from . import _core
from ._core import Array
from ._reading import value_of
from ._recording import user_frame

# These change their first argument.
_CHANGERS = "at copyto fill_diagonal place put put_along_axis putmask".split()


class FallbackWarning(UserWarning):
    """A function ran in NumPy, on copies of its arrays."""


class FallbackError(Error, NotImplementedError):
    """A function would have run in NumPy, and the strict setting is on."""


_is_strict = os.environ.get("KILN_NUMPY_STRICT", "") not in ("", "0")
_warned: set[str] = set()


def set_strict(is_strict: bool, /) -> bool:
    """Says whether a function that would run in NumPy raises instead. Gives the old setting."""
    global _is_strict
    before, _is_strict = _is_strict, bool(is_strict)
    return before


def mapped(function: Callable[[Any], Any], value: Any) -> Any:
    """Applies it to all that lists, tuples and dicts hold."""
    if type(value) is dict:
        return {key: mapped(function, item) for key, item in value.items()}
    if isinstance(value, (list, tuple, deque)):
        items = [mapped(function, item) for item in value]
        return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
    return function(value)


def on_host(value: Any) -> Any:
    """With NumPy's arrays and scalars in place of Kiln's."""
    return mapped(lambda each: value_of(each) if isinstance(each, Array) else each, value)


def holds_arrays(value: Any) -> bool:
    """Whether it is a list or tuple with one of Kiln's in it, at any depth."""
    if type(value) not in (list, tuple):
        return False
    kinds = set(map(type, value))
    return Array._subclass in kinds or bool(kinds & {list, tuple} and any(map(holds_arrays, value)))


def has_the_say(other: Any, is_in_place: bool = False) -> bool:
    """Whether an operation is left to it, as to a sparse matrix, a masked array or a data frame."""
    if getattr(other, "__array_ufunc__", True) is None:
        return True
    is_higher = getattr(other, "__array_priority__", 0) > 0
    return is_higher and not is_in_place and not isinstance(other, Array)


def _report(name: str) -> None:
    if _is_strict:
        raise FallbackError(f"Kiln lacks {name}, at least for these arguments")
    if name not in _warned:
        frame = user_frame(sys._getframe())
        message = f"{name} runs in NumPy on a copy, since Kiln lacks it for these arguments"
        warnings.warn_explicit(message, FallbackWarning, frame.f_code.co_filename, frame.f_lineno)
        _warned.add(name)


def in_numpy(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """A wrong call raises NumPy's own exception. One with none of Kiln's arrays is no fallback."""
    name = getattr(function, "__name__", "a function")
    kwargs.pop("overwrite_input", None)  # a permission, which a copy cannot give
    out = kwargs.get("out")
    changed = [
        *(out if isinstance(out, tuple) else [out]),
        *(args[:1] if name in _CHANGERS else ()),
    ]
    copies: dict[int, tuple[Any, Any]] = {}

    def to_host(value: Any) -> Any:
        if not isinstance(value, Array):
            return value
        if id(value) not in copies:
            copy = np.asarray(value)
            # Or a change to it, or to a view of it, would be lost in silence.
            copy.flags.writeable = any(value is each for each in changed)
            copies[id(value)] = value, copy[()] if value._is_scalar else copy
        return copies[id(value)][1]

    def to_kiln(value: Any) -> Any:
        for array, copy in copies.values():
            if value is copy:
                return array
        is_ours = type(value) is np.ndarray or (copies and isinstance(value, np.generic))
        if not is_ours or not _core.is_supported(value.dtype) or any(value is c for c in changed):
            return value
        array = _core.uploaded(value, next((each.device for each, _ in copies.values()), None))
        return _core.read_only(array) if value.ndim and not value.flags.writeable else array

    result = function(*mapped(to_host, args), **mapped(to_host, kwargs))
    if copies:
        owner = getattr(function, "__self__", None)
        _report(f"{owner.__name__}.{name}" if isinstance(owner, np.ufunc) else name)
    for array, copy in copies.values():
        if any(array is each for each in changed):
            _core.write(array, copy)
    return mapped(to_kiln, result)
