"""The process's statements that have not been sent, and where they are cut into programs."""

import atexit
import contextlib
import os
import sys
import threading
from collections.abc import Iterator
from types import CodeType, FrameType
from typing import Any

from .. import _device
from .._connection import Connection, connection_to
from .._device import DeviceArray
from .._errors import Error, ForkedError, InvalidError
from . import _cuts, _sending
from ._programs import arguments_of
from ._statements import Cell, Statement

# A recording keeps the arrays that it reads, so it is also cut once this much has been copied in.
MOST_UPLOADED_BYTES = 256 << 20

_FOLDER = os.path.dirname(__file__) + os.sep
_BUSY = "a signal handler cannot use kiln.numpy while the code that it interrupted waits for it"


def user_frame(frame: FrameType) -> FrameType:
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
        if type(argument) is Cell and (own := argument.connection) is not found:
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
        self.uploaded_bytes = 0  # since its first statement
        self.is_plain = True  # all cells so far have one connection, and none is shared
        self.room = 0  # while it has fewer statements, the next needs no care
        self.user_code: CodeType | None = None  # where the last statement was recorded
        self.is_sending = False  # signal handlers run meanwhile, and the lock lets them in

    def add(self, text: str, arguments: tuple[Any, ...], is_assignment: bool = False) -> None:
        """Takes a Statement's parts. Its caller and theirs are in this folder."""
        frame = sys._getframe(3)
        while (code := frame.f_code) is not self.user_code:  # user_frame(), but sooner
            if code.co_filename.startswith(_FOLDER) and (caller := frame.f_back):
                frame = caller
            else:
                self.user_code = code
        statement = text, arguments, is_assignment, code, frame.f_lasti
        # The lock would add a sixth to the cost. A flush leaves what is appended meanwhile.
        if len(self.statements) < self.room and arguments[0].connection is self.connection:
            self.statements.append(statement)
        else:
            with self.lock:
                self._add_with_care(statement)

    def admit(self, cell: Cell, is_shared: bool) -> None:
        """For a cell that no statement has made, or that a DeviceArray now has too."""
        with self.lock:
            self.connection = self.connection or cell.connection
            self.is_plain &= cell.connection is self.connection and not is_shared
            self.room *= self.is_plain
            if is_shared:
                cell.is_shared, cell.mirror, cell.positions = True, None, None

    def _add_with_care(self, statement: Statement) -> None:
        if self.is_sending:
            raise Error(_BUSY)
        is_long = len(self.statements) == _cuts.ENOUGH or len(self.statements) >= _cuts.MOST
        if is_long and (count := _cuts.count_to_send(self.statements[:])):
            # Nothing outside would wait for a call on memory that it shares.
            self.flush(bool(self.shared), count)
        if (connection := connection_of(statement[1])) is not self.connection:
            self.flush(must_wait=bool(self.shared))
            self.is_plain &= self.connection is None
            self.connection = connection
        shared = [each for each in statement[1] if type(each) is Cell and each.is_shared]
        self.shared.update(shared)
        self.statements.append(statement)
        room = _cuts.ENOUGH if len(self.statements) <= _cuts.ENOUGH else _cuts.MOST
        self.room = room * self.is_plain
        if any(
            cell.data is not None and cell.data._operand[1].whole.is_exported for cell in shared
        ):
            self.flush()

    def flush(self, must_wait: bool = True, count: int = sys.maxsize) -> None:
        """Sends the first `count` statements."""
        with self.lock:
            if self.is_sending:
                raise Error(_BUSY)
            statements, ended = self.statements, len(self.statements)
            try:
                self.is_sending, self.room, count = True, 0, min(count, ended)
                if not count or not self.connection:
                    _sending.finish()
                    return
                _sending.send(self.connection, statements, count, must_wait)
                ended = count
            except BaseException as cause:
                _sending.spoil(statements[:ended], _sending.interruption(cause))
                raise
            finally:
                # No call comes first: a Ctrl-C raised at it would leave these to be run twice.
                del statements[:ended]
                self.is_sending, self.uploaded_bytes = False, 0
                self.room = _cuts.ENOUGH * self.is_plain
                if self.shared:
                    self.shared.intersection_update(arguments_of(statements))

    def before_upload(self, size: int) -> None:
        with self.lock:
            self.uploaded_bytes = self.uploaded_bytes + size if self.statements else 0
            if self.uploaded_bytes > MOST_UPLOADED_BYTES:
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
        self.statements, self.shared = [], set()
        self.is_plain &= self.connection is None
        self.connection, self.room = None, 0
        _sending.unreported.clear()
        _sending.under_way.clear()


_recording = _Recording()
add, admit = _recording.add, _recording.admit
flush, before_upload = _recording.flush, _recording.before_upload
_device.before_outside_use.append(_recording.flush_if_shared)
atexit.register(_recording.finish_at_exit)
os.register_at_fork(after_in_child=_recording.start_afresh)


def locked() -> contextlib.AbstractContextManager[Any]:
    return _recording.lock


def change(text: str, arguments: tuple[Any, ...], element: tuple[Any, Any] | None = None) -> None:
    """Records a statement that writes to its first argument.

    `element` is an index and a value, if that is all that it writes.
    """
    target = arguments[0]
    with _recording.lock:
        # A program takes two cells for two memories. And it gives a computed array NumPy's layout,
        # in which a reshape may be a copy.
        is_shared = target.is_shared
        if (is_shared and _recording.shared - {target}) or (
            ".reshape" in text and target.data is None
        ):
            flush()
        if (mirror := target.mirror) is not None:
            target.mirror = None
        if target.positions:
            target.positions = None
        add(text, arguments, True)
        if mirror is not None and element and not target.error:
            mirror[element[0]] = element[1]
            target.mirror = mirror
        if is_shared:
            try:
                data_of(target)
            finally:  # a failure has been raised at its own line, as evaluate()'s is
                target.error = None


def _raise(error: Exception) -> None:
    if error in _sending.unreported:
        _sending.unreported.clear()
    raise type(error)(*error.args)  # a new one, since a traceback would keep arrays alive


def data_of(cell: Cell) -> DeviceArray:
    """Its elements, once all that was recorded has run."""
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
