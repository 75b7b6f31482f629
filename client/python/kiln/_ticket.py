"""A call whose arguments are bound already, and which may be waited for later."""

import ctypes
from collections.abc import Sequence
from typing import Any

from . import _library as lib
from ._connection import Connection
from ._errors import Error
from ._pool import Block
from ._signals import listener, listening
from ._stream import Stream

Request = tuple[bytes, int, int, int, int]  # a program, its inputs and its outputs, as in kiln_run

_NONE = 0  # no ticket


class Ticket:
    """Has a stream to itself until its call ends. The caller keeps the operands alive."""

    def __init__(self, connection: Connection, written: Sequence[Block[Any]]) -> None:
        connection.is_in_use = True
        self._stream, self._written = Stream.taken_from(connection), written
        self._number = ctypes.c_uint64(_NONE)  # libkiln sets it, so that no Ctrl-C can lose it
        self.may_have_begun = False

    def run(self, request: Request) -> None:
        """Raises the call's failure. Ctrl-C cancels it."""
        timings = self._stream.timings
        try:
            self._end(lib.run, *request, ctypes.addressof(timings))
        except Error:
            self.may_have_begun = bool(timings.kernel_us)
            raise

    def submit(self, request: Request) -> None:
        stream, failure = self._stream, None
        if status := listening(lib.submit, stream.handle, *request, ctypes.byref(self._number)):
            self._number.value, failure = _NONE, stream.connection.failure(status)
            stream.connection.idle_streams.append(stream)
        self.may_have_begun = not status
        listener.raise_caught()
        if failure:
            raise failure

    @property
    def was_submitted(self) -> bool:
        return self._number.value != _NONE

    def wait(self) -> None:
        """As run(), for a call that was submitted."""
        self._end(lib.wait, self._number, lib.FOREVER, None)

    def _end(self, function: Any, *arguments: object) -> None:
        stream, status = self._stream, lib.TIMEOUT
        try:
            status = listening(function, stream.handle, *arguments)
        finally:
            if status == lib.TIMEOUT:  # it may go on writing, and its stream is not used again
                for block in self._written:
                    block.retire()
                if function is lib.wait:
                    lib.cancel(stream.handle, self._number)
        failure = stream.connection.failure(status) if status else None
        if status != lib.TIMEOUT:
            stream.connection.idle_streams.append(stream)
        listener.raise_caught()
        if failure:
            raise failure
