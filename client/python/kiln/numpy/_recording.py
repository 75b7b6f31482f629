"""The process's statements that have not been sent, and where they are cut into programs."""

import atexit
import contextlib
import os
import sys
import threading
from collections.abc import Iterator
from types import FrameType
from typing import Any

import numpy as np

from .. import _device
from .._connection import Connection, connection_to
from .._device import DeviceArray
from .._errors import Error, ForkedError, InvalidError
from . import _sending
from ._statements import Cell, Memory, Site, Statement
from ._views import Shape

# A recording is cut at the first good place past ENOUGH statements, and else at MOST.
ENOUGH, MOST = 64, 160

# Or once this much has been copied in, since it keeps the arrays that it reads.
MOST_UPLOADED_BYTES = 256 << 20

_FOLDER = os.path.dirname(__file__) + os.sep
_BUSY = "a signal handler cannot use kiln.numpy while the code that it interrupted waits for it"


def user_frame() -> FrameType:
    frame = sys._getframe(2)
    while frame.f_code.co_filename.startswith(_FOLDER) and frame.f_back:
        frame = frame.f_back
    return frame


def check_ours(connection: Connection) -> None:
    if not connection.handle:
        raise ForkedError(
            "this array is from before fork(), and only the parent can use it; pass it to the "
            "child by pickling, or as a named array"
        )


def connection_of(arguments: tuple[Any, ...], device: str | None = None) -> Connection:
    """That of the arrays among these, or else of the device."""
    found = None if device is None else connection_to(device)
    for argument in arguments:
        if type(argument) is Memory and (own := argument.cell.connection) is not found:
            check_ours(own)
            if found:
                raise InvalidError(
                    f"arrays on {found.device} of {found.socket} and on {own.device} of "
                    f"{own.socket} cannot meet; move one with .to_device()"
                )
            found = own
    return found or connection_to(None)


class _Recording:
    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.statements: list[Statement] = []
        self.connection: Connection | None = None
        self.shared: set[Cell] = set()  # those of the statements' cells that DeviceArrays have
        self.has_looped = False  # the first statement's site has come again
        self.has_just_written = False
        self.uploaded_bytes = 0  # since its first statement
        self.is_sending = False  # signal handlers run meanwhile, and the lock lets them in

    def add(self, connection: Connection, text: str, arguments: tuple[Any, ...]) -> None:
        """The first argument is the memory that is made or changed. The caller has the lock."""
        if self.is_sending:
            raise Error(_BUSY)
        frame = user_frame()
        site: Site = frame.f_code, frame.f_lasti
        if statements := self.statements:
            # A loop that is cut where its recording began gives the same program each time.
            if is_good_place := site == statements[0][3] != statements[-1][3]:
                self.has_looped = True
            elif not self.has_looped:
                is_good_place = self.has_just_written
            is_due = len(statements) >= (ENOUGH if is_good_place else MOST)
            if is_due or connection is not self.connection:
                # Nothing outside would wait for a call on memory that it shares.
                self.flush(must_wait=bool(self.shared))
        if not self.statements:
            self.connection, self.uploaded_bytes = connection, 0
        filling, is_urgent = [], False
        for argument in arguments:
            if type(argument) is Memory:
                if argument.is_shared and (data := argument.cell.data) is not None:
                    self.shared.add(argument.cell)
                    is_urgent |= data._operand[1].whole.is_exported
                argument = argument.cell
            filling.append(argument)
        self.statements.append((text, filling, filling[0], site))
        if is_urgent:
            self.flush()

    def flush(self, must_wait: bool = True) -> None:
        with self.lock:
            if self.is_sending:
                raise Error(_BUSY)
            statements = self.statements
            try:
                self.is_sending = True
                if not statements or not self.connection:
                    _sending.finish()
                    return
                wanted = {cell for _, _, cell, _ in statements if cell.holder()}
                _sending.send(self.connection, statements, wanted, must_wait)
            except BaseException as cause:
                _sending.spoil(statements, _sending.interruption(cause))
                raise
            finally:
                # No call comes first: a Ctrl-C raised at it would leave these to be run twice.
                self.statements, self.has_looped, self.is_sending = [], False, False
                self.shared.clear()

    def before_upload(self, size: int) -> None:
        with self.lock:
            self.uploaded_bytes += size
            if self.uploaded_bytes > MOST_UPLOADED_BYTES and self.statements:
                self.flush()

    def flush_if_shared(self) -> None:
        if self.shared:
            self.flush()

    def finish_at_exit(self) -> None:
        """Closing its stream would wait for a call too, but Ctrl-C could not stop that."""
        if _sending.under_way:
            with self.lock:
                _sending.finish()

    def start_afresh(self) -> None:
        self.lock, self.is_sending = threading.RLock(), False
        self.statements, self.shared, self.has_looped = [], set(), False
        _sending.unreported.clear()
        _sending.under_way.clear()


_recording = _Recording()
flush, before_upload = _recording.flush, _recording.before_upload
_device.before_outside_use.append(_recording.flush_if_shared)
atexit.register(_recording.finish_at_exit)
os.register_at_fork(after_in_child=_recording.start_afresh)


def define(
    text: str,
    arguments: tuple[Any, ...],
    shape: Shape,
    dtype: np.dtype[Any],
    device: str | None = None,
) -> Memory:
    """New memory for an expression, which must not be a view of another's."""
    connection = connection_of(arguments, device)
    memory = Memory(connection, shape, dtype)
    with _recording.lock:
        _recording.add(connection, "{} = " + text, (memory, *arguments))
        _recording.has_just_written = False
    return memory


def change(text: str, arguments: tuple[Any, ...]) -> None:
    """Records a statement that writes to its first argument."""
    connection, target = connection_of(arguments), arguments[0]
    with _recording.lock:
        # A program takes two cells for two memories. And it gives a computed array NumPy's layout,
        # in which a reshape may be a copy.
        if (target.is_shared and _recording.shared - {target.cell}) or (
            target.cell.data is None and ".reshape" in text
        ):
            flush()
        _recording.add(connection, text, arguments)
        _recording.has_just_written = True
        if target.is_shared:
            try:
                data_of(target)
            finally:  # a failure has been raised at its own line, as evaluate()'s is
                target.cell.error = None


def _raise(error: Exception) -> None:
    if error in _sending.unreported:
        _sending.unreported.clear()
    raise type(error)(*error.args)  # a new one, since a traceback would keep arrays alive


def data_of(memory: Memory) -> DeviceArray:
    """Its elements, once all that was recorded has run."""
    cell = memory.cell
    check_ours(cell.connection)
    flush()
    if cell.error:
        _raise(cell.error)
    assert cell.data is not None
    return cell.data


def synchronize() -> None:
    """Runs all that has been recorded, and raises the first failure that no read has raised."""
    flush()
    for error in _sending.unreported[:1]:
        _raise(error)


@contextlib.contextmanager
def programs() -> Iterator[list[str]]:
    """Gives a list that is filled with the programs for all that is recorded within."""
    sent: list[str] = []
    flush()
    _sending.watchers.append(sent)
    try:
        yield sent
        flush()
    finally:
        _sending.watchers[:] = [each for each in _sending.watchers if each is not sent]
