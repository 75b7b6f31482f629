"""Asks the daemon what an expression gives, without running it."""

import ctypes
import functools
from typing import Any

import numpy as np

from .. import _library as lib
from .._connection import Connection
from .._errors import InvalidError, LimitError, ProgramError
from .._operand import Layout, input_operand
from .._stream import Form, Plan, Stream, bind
from ._sending import layout_of
from ._views import Shape

Kind = tuple[Shape, np.dtype[Any]]  # of an array


@functools.lru_cache(8192)
def describe(connection: Connection, text: str, *arguments: Any) -> Kind | None:
    """None if the language refuses it. Each argument is a Kind, or a number's type and value."""
    inputs = {
        f"x{i}": input_operand("a number", second)
        if isinstance(first, type)
        else (layout_of(first, second), None)
        for i, (first, second) in enumerate(arguments)
    }
    stream = Stream.taken_from(connection)
    try:
        plan = Plan(stream, Form(text.format(*inputs), inputs, ()), inputs, [], False)
        for name, arg in plan.inputs:
            if inputs[name][1] is not None:
                bind(arg, inputs[name], connection)
        result, count = Layout(lib.VIEW).to_arg(b"out"), ctypes.c_size_t(1)
        connection.call(
            lib.describe, *plan.request[:4], ctypes.byref(result), 1, ctypes.byref(count)
        )
        if lib.selected_with(stream.handle, 0) >= 0 or lib.takes_capacity(stream.handle):
            return None
        layout = Layout.of_view(result)
        return layout.shape, lib.numpy_dtype(layout.dtype)
    except (InvalidError, LimitError, ProgramError):
        return None
    finally:
        connection.idle_streams.append(stream)
