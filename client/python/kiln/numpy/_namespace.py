"""Finds a name of NumPy's: Kiln's own function, or else NumPy's, made to take Kiln's arrays."""

import functools
import inspect
from typing import Any

import numpy as np

from . import _factorising, _formulas, _functions, _making, _viewing  # noqa: F401 (they fill the table)
from ._elementwise import ufunc, ufunc_for
from ._native import NATIVE, function_named, numpy_function


@functools.cache
def lookup(name: str) -> Any:
    """`name` is as in "sum" or "linalg.solve"."""
    if name.rpartition(".")[2].startswith("_"):
        raise AttributeError(f"kiln.numpy has no attribute {name!r}")
    original, own = numpy_function(name), NATIVE.get(name)
    if isinstance(own, ufunc) or (own is None and isinstance(original, np.ufunc)):
        return ufunc_for(original)
    if own is None and (isinstance(original, type) or not callable(original)):
        return original
    function = function_named(name)
    # For help() and inspect. One that hands its arguments on has NumPy's signature.
    hands_on = own is None or own.__code__.co_flags & inspect.CO_VARARGS
    function.__dict__["__wrapped__"] = original if hands_on else own
    function.__name__ = function.__qualname__ = name.rpartition(".")[2]
    function.__module__ = f"{__package__}.{name}".rpartition(".")[0]
    function.__doc__ = original.__doc__
    return function
