"""A stream, and its plans: the arguments of earlier calls, kept ready for the next like them."""

import ctypes
import math
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _library as lib
from ._connection import Connection
from ._errors import InvalidError, LimitError
from ._operand import Layout, Operand
from ._pool import Block
from ._shared import SharedMemory, allocate, memory_of

KEPT_PLANS = 256
ALIGNMENT = 256
MIN_STAGING_BYTES = 64 << 10
MAX_STAGING_BYTES = 32 << 20  # a call that copies more goes in pieces
SIGNAL_CHECK_US = 50_000


def byte_count(layout: Layout) -> int:
    return math.prod(layout.shape) * lib.numpy_dtype(layout.dtype).itemsize


def staging_room(layout: Layout) -> int:
    return -(-byte_count(layout) // ALIGNMENT) * ALIGNMENT if layout.kind == lib.MEMORY else 0


def arg_array(names: Sequence[bytes], layouts: Sequence[Layout]) -> ctypes.Array[lib.Arg]:
    return (lib.Arg * len(names))(*map(Layout.to_arg, layouts, names))


class Plan:
    """The kiln_args of a call, inputs first, and a staging array for each one that is copied."""

    def __init__(
        self,
        stream: "Stream",
        program: bytes,
        inputs: dict[bytes, Layout],
        outputs: dict[bytes, Layout],
    ) -> None:
        layouts = [*inputs.values(), *outputs.values()]
        self._array = arg_array([*inputs, *outputs], layouts)
        self.args = list(self._array)
        self.input_count = len(inputs)
        self.outputs = [(name.decode(), layout) for name, layout in outputs.items()]
        first = ctypes.addressof(self._array)
        first_output = first + len(inputs) * ctypes.sizeof(lib.Arg)
        self.request = stream.handle, program, first, len(inputs), first_output, len(outputs)
        self.staged: list[NDArray[Any] | None] = [None] * len(layouts)
        room = sum(map(staging_room, layouts))
        self.in_pieces = room > MAX_STAGING_BYTES
        if not self.in_pieces:
            self._stage(layouts, stream.staging(room), stream.connection)

    def _stage(self, layouts: list[Layout], memory: SharedMemory, connection: Connection) -> None:
        offset = 0
        for index, (layout, arg) in enumerate(zip(layouts, self.args, strict=True)):
            if layout.kind == lib.MEMORY:
                array = np.ndarray(layout.shape, lib.numpy_dtype(layout.dtype), memory, offset)
                self.staged[index] = array
                arg.kind, arg.strides, arg.offset = lib.VIEW, array.strides, offset
                arg.buffer = memory.buffer_on(connection).handle
                offset += staging_room(layout)


def bind(arg: lib.Arg, operand: Operand, connection: Connection) -> None:
    """Points an argument at its view, or gives it its scalar's value."""
    layout, value = operand
    if type(value) is Block:
        arg.buffer, arg.offset = value.buffer.handle, value.offset
    elif layout.kind >= lib.FLOAT:
        arg.real, arg.imag = value.real, value.imag
    elif layout.kind >= lib.BOOL:
        arg.low, arg.high = value, value >> 64
    elif layout.kind == lib.VIEW and (memory := memory_of(value)) is not None:
        arg.buffer = memory.buffer_on(connection).handle
        arg.offset = value.ctypes.data - memory.address


class Stream:
    """Serves one call at a time, and lasts as long as its connection."""

    def __init__(self, connection: Connection) -> None:
        handle = ctypes.c_void_p()
        connection.check(lib.stream_open(connection.handle, ctypes.byref(handle)))
        self.handle = handle.value
        self.connection = connection
        self.plans: dict[Hashable, Plan] = {}
        self.busy = False  # libkiln may still be using it, or the last call's memory
        self._staging: SharedMemory | None = None
        self._ticket = ctypes.c_uint64()
        self._ticket_address = ctypes.addressof(self._ticket)

    def staging(self, size: int) -> SharedMemory:
        if self._staging is None or len(self._staging) < size:
            self.plans.clear()
            self._staging = allocate(1 << (max(size, MIN_STAGING_BYTES) - 1).bit_length())
        return self._staging

    def remember(self, key: Hashable, plan: Plan) -> None:
        if len(self.plans) >= KEPT_PLANS:
            del self.plans[next(iter(self.plans))]
        self.plans[key] = plan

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
        self.connection.check(
            lib.describe(
                self.handle, program, args, len(args), results, len(results), ctypes.byref(count)
            )
        )
        return {result.name: Layout.of_view(result) for result in results[: count.value]}

    def run(self, plan: Plan, timings: int | None) -> None:
        """Waits in short spells, between which Python runs its signal handlers."""
        handle, ticket = self.handle, self._ticket
        try:
            status = lib.submit(*plan.request, self._ticket_address)
            if not status:
                while (status := lib.wait(handle, ticket, SIGNAL_CHECK_US, timings)) == lib.TIMEOUT:
                    pass
        except BaseException:
            self.busy = True
            lib.cancel(handle, ticket)
            lib.wait(handle, ticket, lib.FOREVER, None)
            self.busy = False
            raise
        if status:
            raise self.connection.failure(status)
