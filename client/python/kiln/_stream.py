"""A stream, and its plans: the arguments of earlier calls, kept ready for the next like them."""

import contextlib
import ctypes
import functools
import math
import operator
import threading
from collections.abc import Collection, Hashable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from . import _library as lib
from ._connection import Connection, connection_to, idle_trimming
from ._errors import InvalidError, LimitError
from ._finalizer import Finalizer
from ._operand import Layout, Operand, address_of, with_rows
from ._pool import Block
from ._shared import memory_of

KEPT_PLANS = 256
# A lone stream with no more than this holds too little to be worth a thread that trims it.
SLIGHT_COPIED_BYTES = 512 << 10
SLIGHT_PLANS = 16
SLIGHT_PROGRAM_BYTES = 256

_ARG_BYTES = ctypes.sizeof(lib.Arg)
_UNKNOWN = Layout(lib.VIEW)


def byte_count(layout: Layout) -> int:
    return math.prod(layout.shape) * lib.numpy_dtype(layout.dtype).itemsize


@functools.cache
def arg_array_type(length: int) -> type[ctypes.Array[lib.Arg]]:
    """ctypes itself keeps a type only while it is in use, and is slow to make one."""
    return lib.Arg * length


# An output's name, layout and arg. A new one also has its bytes, and an array if it is a scalar.
Output = tuple[str, Layout, lib.Arg, int, NDArray[Any] | None]


class Outline:
    """The results of a call in which some length depends on the data."""

    def __init__(self, stream: "Stream", layouts: dict[str, Layout]) -> None:
        """The stream has just described them."""
        self.layouts = layouts
        names = list(layouts)
        firsts = [lib.selected_with(stream.handle, i) for i in range(len(names))]
        # For each selection, the result that gives its length.
        self.lengths = {n: f"len({names[i]})" for n, i in zip(names, firsts, strict=True) if i >= 0}
        self.names = tuple(dict.fromkeys([*names, *self.lengths.values()]))
        self.takes_capacity = bool(lib.takes_capacity(stream.handle))
        self.room_bytes = {name: byte_count(layouts[name]) for name in self.lengths}
        self.row_bytes = {name: byte_count(with_rows(layouts[name], 1)) for name in self.lengths}
        self.capacity = 1  # that served the last call
        self.rooms: dict[str, int] = {}  # for each length, some more rows than it last had
        self.is_steady = False  # the capacity or the rooms are likely to serve again


class UnknownLengthError(Exception):
    """Its argument is an Outline, by which the call has to be run. Nothing has run yet."""


class Plan:
    """The kiln_args of a call, inputs first."""

    __slots__ = (
        "_array",
        "_form",
        "_is_resident",
        "_is_sized",
        "_may_select",
        "_new",
        "cells",
        "converted",
        "fitted_scalars",
        "inputs",
        "must_fit",
        "outline",
        "outputs",
        "request",
    )

    def __init__(
        self,
        stream: "Stream",
        form: "Form",
        inputs: dict[str, Operand],
        given: Sequence[Layout | None],
        is_resident: bool,
        is_outlined: bool = False,
    ) -> None:
        """`given` has None for each new result, which stays on the device if `is_resident`."""
        count = len(inputs)
        self._array = arg_array_type(count + len(given))()
        self._form = form
        self._is_resident = is_resident
        args = self._array[:]
        self.inputs = list(zip(inputs, args, strict=False))
        for (layout, _), arg, encoded in zip(inputs.values(), args, form.inputs, strict=False):
            layout.fill(arg, encoded)
        self.outputs: list[Output] = []
        self.cells: list[tuple[str, NDArray[Any]]] = []  # those of the outputs that have one
        self._new: list[int] = []
        for i, (name, encoded) in enumerate(form.results.items()):
            layout = given[i] or _UNKNOWN
            layout.fill(args[count + i], encoded)
            self.outputs.append((name, layout, args[count + i], 0, None))
            if layout is _UNKNOWN:
                self._new.append(i)
        first = ctypes.addressof(self._array)
        first_output = first + count * _ARG_BYTES
        self.request = stream.handle, form.program, first, count, first_output, len(given)
        self.converted = lib.converted(*self.request, None)
        self.must_fit = bool(self._new) or not is_outlined  # before its next call
        # The scalars' values for which the results' layouts were last fitted.
        self.fitted_scalars: str | None = None
        self._is_sized = False
        self._may_select = not is_outlined  # and no Outline has been made for it
        self.outline: Outline | None = None

    def _check_lengths(self, stream: "Stream") -> None:
        """Raises UnknownLengthError where one depends on the data."""
        names = self._form.results
        results = arg_array_type(len(names))(*map(_UNKNOWN.to_arg, names.values()))
        count = ctypes.c_size_t(len(names))
        stream.connection.call(
            lib.describe, *self.request[:4], results, len(results), ctypes.byref(count)
        )
        outline = Outline(stream, dict(zip(names, map(Layout.of_view, results), strict=True)))
        if outline.lengths or outline.takes_capacity:
            self.outline = None if lib.sized_by_scalars(stream.handle) else outline
            raise UnknownLengthError(outline)

    def check_refusal(self, stream: "Stream") -> None:
        """Raises UnknownLengthError if this call's scalars made a selection of what was none."""
        if self._is_sized and self._may_select and not self.must_fit:
            self._check_lengths(stream)

    def _prepare(self, stream: "Stream", timings: int | None) -> bool:
        """Whether other values may give other shapes, or make a selection of what was none."""
        try:
            stream.connection.call(lib.prepare, *self.request, timings)
        except InvalidError:
            if self._may_select:  # the daemon refuses a selection without its length
                self._check_lengths(stream)
            raise
        # An operator's values are in its inputs' layouts, so other values have another plan.
        is_sized = not self._form.is_operator and bool(lib.sized_by_scalars(stream.handle))
        if self._may_select:
            firsts = (lib.selected_with(stream.handle, i) for i in range(len(self.outputs)))
            if lib.takes_capacity(stream.handle) or max(firsts) >= 0:
                self._check_lengths(stream)
        return is_sized

    def fit(self, stream: "Stream", timings: int | None) -> None:
        """Finds the new results' layouts, for the scalars that are bound."""
        for i in self._new:
            self.outputs[i][2].dtype = 0
        is_sized = self._prepare(stream, timings)
        has_changed = False
        for i in self._new:
            name, before, arg, _, cell = self.outputs[i]
            layout = Layout.of_view(arg)
            if layout == before:
                continue
            has_changed = True
            arg.kind = lib.VIEW if self._is_resident and layout.shape else lib.MEMORY
            if layout.shape:
                cell = None
            elif cell is None or lib.dtype_code(cell.dtype) != layout.dtype:
                cell = np.empty((), lib.numpy_dtype(layout.dtype))
                arg.data = address_of(cell)
            self.outputs[i] = name, layout, arg, byte_count(layout), cell
        self.cells = [(name, cell) for name, _, _, _, cell in self.outputs if cell is not None]
        self._is_sized = is_sized
        self.must_fit = is_sized and bool(self._new)
        if has_changed and not self._is_resident:
            stream.trim_later_if_large(self)

    def copied_bytes(self) -> int:
        return sum(byte_count(Layout.of_view(arg)) for arg in self._array if arg.kind == lib.MEMORY)


class Form:
    """What a program's calls with the same names have in common, whatever their arrays."""

    def __init__(self, program: str, inputs: Collection[str], results: Sequence[str]) -> None:
        self.program = lib.encode(program, "the program")
        self.inputs = [lib.encode(name, "a name") for name in inputs]
        self.results = {name: lib.encode(name, "a name") for name in results}
        self.is_operator = ("_" + program).isidentifier() and program not in inputs
        if len(results) > lib.MAX_OUTPUTS:
            raise LimitError(f"a call has {len(results)} outputs; the limit is {lib.MAX_OUTPUTS}")
        if len(self.results) < len(results):
            raise InvalidError("a result is asked for twice")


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


Kept = TypeVar("Kept")


def _keep(kept: dict[Hashable, Kept], key: Hashable, value: Kept) -> None:
    if len(kept) >= KEPT_PLANS:
        del kept[next(iter(kept))]
    kept[key] = value


class Stream(Finalizer):
    """Serves one call at a time. It is closed when it is dropped, as one may be by a Ctrl-C."""

    def __init__(self, connection: Connection) -> None:
        self.handle = ctypes.c_void_p()
        self.connection = connection
        self.plans: dict[Hashable, Plan] = {}
        self.forms: dict[Hashable, Form] = {}
        close = operator.methodcaller("close_stream", self.handle)
        self.__del__ = functools.partial(close, connection)
        connection.call(lib.stream_open, connection.handle, ctypes.byref(self.handle))
        self.timings = lib.RawTimings(ctypes.sizeof(lib.RawTimings))

    @staticmethod
    def taken_from(connection: Connection) -> "Stream":
        """The caller puts it among the connection's idle ones afterwards."""
        try:
            stream: Stream = connection.idle_streams.pop()
        except IndexError:
            stream = Stream(connection)
        return stream

    def remember(self, key: Hashable, plan: Plan) -> None:
        _keep(self.plans, key, plan)
        self.trim_later_if_large(plan)

    def trim_later_if_large(self, plan: Plan) -> None:
        if not idle_trimming.is_started and (
            len(self.plans) > SLIGHT_PLANS
            or len(plan.request[1]) > SLIGHT_PROGRAM_BYTES
            or plan.copied_bytes() > SLIGHT_COPIED_BYTES
            or threading.active_count() > 1
        ):
            idle_trimming.start()

    def form_of(self, program: str, inputs: dict[str, Operand], names: tuple[str, ...]) -> Form:
        """With no `names`, it has the program's default results."""
        key = program, names, *inputs
        form = self.forms.get(key)
        if form is None:
            form = Form(program, inputs, names)
            form.results = form.results or self._default_results(form, inputs)
            _keep(self.forms, key, form)
        return form

    def _default_results(self, form: Form, inputs: dict[str, Operand]) -> dict[str, bytes]:
        plan = Plan(self, form, inputs, [], False)
        for name, arg in plan.inputs:
            if inputs[name][0].kind >= lib.BOOL:
                bind(arg, inputs[name], self.connection)
        results = arg_array_type(lib.MAX_OUTPUTS)(_UNKNOWN.to_arg(b""))
        count = ctypes.c_size_t(0)
        self.connection.call(
            lib.describe, *plan.request[:4], results, len(results), ctypes.byref(count)
        )
        return {result.name.decode(): result.name for result in results[: count.value]}


def finish_compiling(device: str | None = None) -> None:
    """Has a GPU compile the programs that it still interprets for this process, and waits."""
    connection = connection_to(device)
    streams = [Stream.taken_from(connection)]
    try:
        with contextlib.suppress(IndexError):
            while True:
                streams.append(connection.idle_streams.pop())
        for stream in streams:
            connection.call(lib.finish_compiling, stream.handle, lib.FOREVER)
    finally:
        connection.idle_streams.extend(reversed(streams))
