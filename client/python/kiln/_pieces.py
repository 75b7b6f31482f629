"""Calls that copy too much to stage at once, which libkiln runs in pieces."""

import ctypes
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _library as lib
from ._operand import Operand
from ._stream import Plan, Stream


def parts(array: NDArray[Any], first: int, count: int) -> Iterator[NDArray[Any]]:
    """Views that together are `count` elements in C order, from element `first` on."""
    if array.ndim <= 1 or array.flags.c_contiguous:
        yield array.reshape(-1)[first : first + count]
        return
    row_size = array.size // len(array)
    while count:
        row, within = divmod(first, row_size)
        if within or count < row_size:
            taken = min(count, row_size - within)
            yield from parts(array[row], within, taken)
        else:
            taken = count - count % row_size
            yield array[row : row + taken // row_size]
        first += taken
        count -= taken


class PiecewiseCall:
    """Runs on a thread of its own, as a KeyboardInterrupt inside a ctypes callback is lost."""

    def __init__(self, stream: Stream, plan: Plan, operands: list[Operand]) -> None:
        self._stream = stream
        self._plan = plan
        self._values = [value for _, value in operands]
        self._failure: BaseException | None = None
        self._ended = threading.Event()
        self._transfer = lib.Transfer(self._copy)
        written = [v for v in self._values[plan.input_count :] if isinstance(v, np.ndarray)]
        for index, (layout, value) in enumerate(operands):
            if layout.kind != lib.MEMORY:
                continue
            if index < plan.input_count and any(np.may_share_memory(value, w) for w in written):
                self._values[index] = value.copy()
            arg = plan.args[index]
            arg.kind, arg.data = lib.STREAMED, index
            # Made from a bare address, or the cached plan would keep this call's arrays alive.
            address = ctypes.c_void_p.from_buffer(self._transfer).value
            arg.transfer = lib.Transfer(address or 0)

    def _copy(self, context: int | None, first: int, count: int, address: int) -> int:
        if self._failure:
            return 1
        try:
            index = context or 0
            dtype = lib.numpy_dtype(self._plan.args[index].dtype)
            for part in parts(self._values[index], first, count):
                memory = (ctypes.c_char * part.nbytes).from_address(address)
                window = np.frombuffer(memoryview(memory), dtype).reshape(part.shape)
                if index < self._plan.input_count:
                    window[...] = part
                else:
                    part[...] = window
                address += part.nbytes
        except Exception as failure:
            self._failure = failure
            return 1
        return 0

    def _work(self, timings: lib.RawTimings | None) -> None:
        status = lib.run(*self._plan.request, timings and ctypes.byref(timings))
        if status and not self._failure:
            self._failure = self._stream.connection.failure(status)
        self._values.clear()
        del self._transfer
        self._ended.set()

    def run(self, timings: lib.RawTimings | None) -> None:
        thread = threading.Thread(target=self._work, args=(timings,), name="kiln", daemon=True)
        self._stream.busy = True
        try:
            thread.start()
            self._ended.wait()
        except BaseException as interruption:
            self._failure = interruption
            if thread.ident:
                self._ended.wait()
            raise
        finally:
            self._stream.busy = not self._ended.is_set()
        if self._failure:
            raise self._failure
