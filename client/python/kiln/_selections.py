"""Runs programs whose results' lengths depend on the data, and gives those their true sizes.

The daemon fills the first rows of an output that has room for all that could be selected, and says
in another output how many those are.
"""

import functools
from typing import Any

import numpy as np

from . import _library as lib
from ._connection import Connection
from ._copies import contiguous, copy_to_host, copy_to_pool
from ._device import DeviceArray
from ._errors import InvalidError, LimitError, NoMemoryError
from ._operand import Layout, Operand, input_operand, output_operand, with_rows
from ._run import LONE, Wrap, run
from ._stream import Outline

CAPACITY = "capacity()"
LEAST_CAPACITY = 256
# Of the outputs' room. Past this, NumPy's results wait on the device, where room costs little.
MOST_STAGED_BYTES = 16 << 20
# Past this, a first call counts, and the second gets no more room than it needs.
MOST_SPARE_BYTES = 1 << 30
# A device array moves to a block of its own size if that frees this much, and 3/4 of its room.
LEAST_FREED_BYTES = 1 << 20
SPARE_ROWS = 8  # beyond a quarter more than the last call's, where room is guessed
TIMES = ("queue_us", "compile_us", "transfer_us", "kernel_us", "total_us", "bytes")


def _rounded(length: int) -> int:
    """Up to one of 8 sizes for each doubling, so that few plans serve all lengths."""
    step = max(1, 1 << length.bit_length() >> 4)
    return -(-length // step) * step


@functools.lru_cache(256)
def _contiguous_rows(layout: Layout, rows: int) -> Layout:
    return contiguous(with_rows(layout, rows))


def _first_rows(array: DeviceArray, rows: int) -> Operand:
    layout, block = array._operand
    return with_rows(layout, min(rows, layout.shape[0])), block


def _shrunk(array: Any, length: int, row_bytes: int) -> Any:
    """Of an array that nothing else refers to. The rest of a NumPy array's memory is freed."""
    if type(array) is DeviceArray:
        rows = array.shape[0]
        if length <= rows // 4 and row_bytes * (rows - length) >= LEAST_FREED_BYTES:
            array = DeviceArray(
                *copy_to_pool(array._connection, _first_rows(array, _rounded(length)))
            )
        return DeviceArray(*_first_rows(array, length))
    array.resize((length, *array.shape[1:]), refcheck=False)
    return array


class _Calls:
    """The calls that one evaluate() comes to."""

    def __init__(
        self,
        outline: Outline,
        connection: Connection,
        program: str,
        inputs: dict[str, Operand],
        timings: lib.RawTimings | None,
    ) -> None:
        self.outline, self.connection, self.program = outline, connection, program
        self.inputs, self.timings = inputs, timings
        self.capacity = outline.capacity
        self.must_settle = outline.takes_capacity and CAPACITY not in inputs

    def run(self, names: tuple[str, ...], out: dict[str, Any], wrap: Wrap | None) -> dict[str, Any]:
        own = self.timings and lib.RawTimings(self.timings.size)
        found = run(self.connection, self.program, self.inputs, out, names, wrap, own, True)
        if own and self.timings:
            for field in TIMES:
                setattr(self.timings, field, getattr(self.timings, field) + getattr(own, field))
            self.timings.tiers |= own.tiers
        return found

    def settle_capacity(self) -> None:
        """What one value needs may show only once another has had room."""
        while True:
            given = self.capacity
            self.inputs[CAPACITY] = input_operand(CAPACITY, given)
            needed = int(self.run((CAPACITY,), {}, None)[CAPACITY])
            self.capacity = _rounded(max(needed, LEAST_CAPACITY))
            if needed <= given:
                self.inputs[CAPACITY] = input_operand(CAPACITY, self.capacity)
                return

    def room_in_bytes(self, out: dict[str, Any]) -> int:
        outline = self.outline
        sizes = outline.row_bytes if outline.takes_capacity else outline.room_bytes
        total = sum([size for name, size in sizes.items() if name not in out])
        return total * self.capacity if outline.takes_capacity else total

    def with_true_sizes(self, out: dict[str, Any], wrap: Wrap | None) -> dict[str, Any]:
        """Counts first."""
        counted = self.run(tuple(dict.fromkeys(self.outline.lengths.values())), {}, None)
        return self.with_rows(counted, out, wrap)

    def with_rows(
        self, rows: dict[str, Any], out: dict[str, Any], wrap: Wrap | None
    ) -> dict[str, Any]:
        made = {}
        for name, length in self.outline.lengths.items():
            if name not in out:
                made[name] = self.new_output(name, int(rows[length]), wrap)
        return self.run(self.outline.names, out | made, wrap)

    def new_output(self, name: str, rows: int, wrap: Wrap | None) -> tuple[Any, Operand]:
        layout = _contiguous_rows(self.outline.layouts[name], rows)
        if wrap:
            block = self.connection.pool.take(self.outline.row_bytes[name] * rows)
            return wrap(layout, block), (layout, block)
        array = np.empty(layout.shape, lib.numpy_dtype(layout.dtype))
        return array, output_operand(name, array)

    def with_room(self, out: dict[str, Any], wrap: Wrap | None) -> dict[str, Any]:
        room = self.room_in_bytes(out)
        # A call that has failed may have written to `out`, so it is not tried again.
        if room > (MOST_STAGED_BYTES if out else MOST_SPARE_BYTES):
            return self.with_true_sizes(out, wrap)
        try:
            return self.run(
                self.outline.names, out, DeviceArray if room > MOST_STAGED_BYTES else wrap
            )
        except (LimitError, NoMemoryError):
            if out or not room:
                raise
        return self.with_true_sizes(out, wrap)

    def lengths_in(self, found: dict[str, Any]) -> dict[str, int]:
        return {length: int(found[length]) for length in self.outline.lengths.values()}

    def fills_capacity(self, found: dict[str, Any]) -> bool:
        """Whether settle_capacity() would come to this one, on which a sum's last bits depend."""
        return _rounded(max([LEAST_CAPACITY, *self.lengths_in(found).values()])) == self.capacity

    def as_last_time(self, wrap: Wrap | None) -> dict[str, Any] | None:
        """Saves counting first, or shrinking afterwards. None if the lengths have changed."""
        try:
            if not self.outline.takes_capacity:
                return self.with_rows(self.outline.rooms, {}, wrap)
            self.inputs[CAPACITY] = input_operand(CAPACITY, self.capacity)
            found = self.with_room({}, wrap)
        except (InvalidError, LimitError, NoMemoryError):
            return None
        return found if self.fills_capacity(found) else None

    def afresh(self, out: dict[str, Any], wrap: Wrap | None) -> dict[str, Any]:
        """Also notes whether as_last_time() would have served."""
        outline = self.outline
        outline.is_steady = False
        if self.must_settle:
            self.settle_capacity()
        found = self.with_room(out, wrap)
        if self.must_settle:
            outline.is_steady = self.capacity == outline.capacity and self.fills_capacity(found)
            outline.capacity = self.capacity  # only now, as too large a one would fail later calls
        elif wrap and not outline.takes_capacity and self.room_in_bytes({}) >= LEAST_FREED_BYTES:
            lengths, rooms = self.lengths_in(found), outline.rooms
            outline.rooms = {name: _rounded(n + n // 4 + SPARE_ROWS) for name, n in lengths.items()}
            outline.is_steady = all(
                lengths[length] <= min(rooms.get(length, -1), outline.layouts[name].shape[0] // 4)
                for name, length in outline.lengths.items()
            )
        return found


def run_outlined(
    outline: Outline,
    connection: Connection,
    program: str,
    inputs: dict[str, Operand],
    out: dict[str, Any],
    wrap: Wrap | None,
    timings: lib.RawTimings | None,
) -> dict[str, Any]:
    """As run(), which has raised the outline."""
    if len(outline.names) > lib.MAX_OUTPUTS:
        raise LimitError(
            f"with their lengths, the results are more than the limit of {lib.MAX_OUTPUTS}"
        )
    calls = _Calls(outline, connection, program, inputs, timings)
    if LONE in out:
        out = dict.fromkeys(outline.layouts, out[LONE])
    found = calls.as_last_time(wrap) if outline.is_steady and not out else None
    found = found or calls.afresh(out, wrap)

    results = {}
    for name in outline.layouts:
        array = found[name]
        length = int(found[outline.lengths[name]]) if name in outline.lengths else None
        if name in out and length is not None:
            is_device = type(array) is DeviceArray
            array = DeviceArray(*_first_rows(array, length)) if is_device else array[:length]
        elif name not in out:
            if type(array) is DeviceArray and not wrap:
                rows = len(array) if length is None else _rounded(length)
                array = copy_to_host(*_first_rows(array, rows))
            if length is not None:
                array = _shrunk(array, length, outline.row_bytes[name])
        results[name] = array
    return results
