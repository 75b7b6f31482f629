"""A stream, and its plans: the arguments of earlier calls, kept ready for the next like them."""

import ctypes
import functools
import math
import operator
import threading
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _library as lib
from ._connection import Connection, idle_trimming
from ._errors import InvalidError, LimitError
from ._finalizer import Finalizer
from ._operand import Layout, Operand, address_of
from ._pool import Block
from ._shared import memory_of

KEPT_PLANS = 256
# A lone stream with no more than this holds too little to be worth a thread that trims it.
SLIGHT_COPIED_BYTES = 512 << 10
SLIGHT_PLANS = 16
SLIGHT_PROGRAM_BYTES = 256


def byte_count(layout: Layout) -> int:
    return math.prod(layout.shape) * lib.numpy_dtype(layout.dtype).itemsize


def arg_array(names: Sequence[bytes], layouts: Sequence[Layout]) -> ctypes.Array[lib.Arg]:
    return (lib.Arg * len(names))(*map(Layout.to_arg, layouts, names))


class Plan:
    """The kiln_args of a call, inputs first."""

    def __init__(
        self,
        stream: "Stream",
        program: bytes,
        inputs: dict[bytes, Layout],
        outputs: dict[bytes, Layout],
    ) -> None:
        layouts = [*inputs.values(), *outputs.values()]
        self._array = arg_array([*inputs, *outputs], layouts)
        args = list(self._array)
        self.inputs = [(name.decode(), arg) for name, arg in zip(inputs, args, strict=False)]
        self.sized_by: list[str] = []  # the inputs for whose values alone its shapes hold
        self.copied_bytes = sum(byte_count(each) for each in layouts if each.kind == lib.MEMORY)
        first = ctypes.addressof(self._array)
        first_output = first + len(inputs) * ctypes.sizeof(lib.Arg)
        self.request = stream.handle, program, first, len(inputs), first_output, len(outputs)
        # With each output's name, layout and arg, an array that receives it if it is a new scalar.
        self.outputs: list[tuple[str, Layout, lib.Arg, NDArray[Any] | None]] = []
        for (name, layout), arg in zip(outputs.items(), args[len(inputs) :], strict=True):
            cell = None
            if layout.kind == lib.MEMORY and not layout.shape:
                cell = np.empty((), lib.numpy_dtype(layout.dtype))
                arg.data = address_of(cell)
            self.outputs.append((name.decode(), layout, arg, cell))


def bind(arg: lib.Arg, operand: Operand, connection: Connection) -> None:
    """Points an argument at its array, or gives it its scalar's value."""
    layout, value = operand
    if type(value) is Block:
        arg.buffer, arg.offset = value.buffer.handle, value.offset
    elif layout.kind == lib.MEMORY:
        arg.data = address_of(value)
    elif layout.kind >= lib.FLOAT:
        arg.real, arg.imag = value.real, value.imag
    elif layout.kind >= lib.BOOL:
        arg.low, arg.high = value, value >> 64
    elif (memory := memory_of(value)) is not None:
        arg.buffer = memory.buffer_on(connection).handle
        arg.offset = address_of(value) - memory.address


class Stream(Finalizer):
    """Serves one call at a time. It is closed when it is dropped, as one may be by a Ctrl-C."""

    def __init__(self, connection: Connection) -> None:
        self.handle = ctypes.c_void_p()
        self.connection = connection
        self.plans: dict[Hashable, Plan] = {}
        close = operator.methodcaller("close_stream", self.handle)
        self.__del__ = functools.partial(close, connection)
        connection.call(lib.stream_open, connection.handle, ctypes.byref(self.handle))
        self.timings = lib.RawTimings(ctypes.sizeof(lib.RawTimings))

    def remember(self, key: Hashable, plan: Plan) -> None:
        if len(self.plans) >= KEPT_PLANS:
            del self.plans[next(iter(self.plans))]
        self.plans[key] = plan
        if (
            plan.copied_bytes > SLIGHT_COPIED_BYTES
            or len(self.plans) > SLIGHT_PLANS
            or len(plan.request[1]) > SLIGHT_PROGRAM_BYTES
            or threading.active_count() > 1
        ):
            idle_trimming.start()

    def describe(
        self, program: bytes, inputs: dict[bytes, Layout], names: Sequence[bytes]
    ) -> dict[bytes, Layout]:
        """The results of these names, or with none the default ones."""
        if len(names) > lib.MAX_OUTPUTS:
            raise LimitError(f"a call has {len(names)} outputs; the limit is {lib.MAX_OUTPUTS}")
        if len(set(names)) < len(names):
            raise InvalidError("a result is asked for twice")
        args = arg_array(list(inputs), list(inputs.values()))
        padded = [*names, *[b""] * (lib.MAX_OUTPUTS - len(names))]
        results = arg_array(padded, [Layout(lib.VIEW)] * len(padded))
        count = ctypes.c_size_t(len(names))
        request = self.handle, program, args, len(args), results, len(results)
        self.connection.call(lib.describe, *request, ctypes.byref(count))
        return {result.name: Layout.of_view(result) for result in results[: count.value]}
