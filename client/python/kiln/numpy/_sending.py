"""Runs statements as programs, and marks what a failure leaves undefined.

One call may be under way while more is recorded. The next is sent only once it has ended well or
its cells have their error, so nothing runs on undefined elements.
"""

import ctypes
import re
from collections.abc import Sequence
from typing import Any

from .. import _library as lib
from .._connection import Connection
from .._copies import contiguous
from .._device import DeviceArray
from .._errors import Error, InvalidError, LimitError, NoMemoryError, ProgramError
from .._operand import Layout, Operand, input_operand
from .._run import run
from .._stream import byte_count
from .._ticket import Ticket
from ._statements import CHECKED, Cell, Statement, place_of, program_of

MAX_ARRAYS, MAX_SCALARS = 40, 512  # of a call's inputs

watchers: list[list[str]] = []  # each is given the programs that have run
unreported: list[Exception] = []  # the first failure that the user has not been told of


def layout_of(shape: tuple[int, ...], dtype: Any) -> Layout:
    return contiguous(Layout(lib.VIEW, lib.dtype_code(dtype), shape))


def _needed(statements: Sequence[Statement], wanted: set[Cell]) -> list[Statement]:
    needed, kept = set(wanted), []
    for statement in reversed(statements):
        if statement[2] in needed:
            kept.append(statement)
            needed.update(statement[1])
    return kept[::-1]


def _sound(statements: Sequence[Statement]) -> list[Statement]:
    """Leaves out those that use an undefined cell, and hands its error on to their own."""
    kept = []
    for statement in statements:
        for argument in statement[1]:
            if type(argument) is Cell and argument.error:
                statement[2].error = argument.error
                break
        else:
            kept.append(statement)
    return kept


def spoil(statements: Sequence[Statement], error: Exception) -> None:
    for _, _, cell, _ in statements:
        cell.error = error


def interruption(cause: BaseException) -> Error:
    return Error(f"the call that computed this array ended in {cause!r}")


class _Call:
    """Statements as one program. It keeps their memory from being reused while it lives."""

    def __init__(
        self, connection: Connection, statements: Sequence[Statement], wanted: set[Cell]
    ) -> None:
        self.connection, self.statements = connection, statements
        self.text, names, scalars = program_of(statements)
        self.inputs: dict[str, Operand] = {
            name: cell.data._operand for cell, name in names.items() if cell.data is not None
        }
        self.outputs = {
            names[cell]: cell
            for _, _, cell, _ in statements
            if cell in wanted or cell.data is not None
        }
        self.is_within_limits = (
            len(self.outputs) <= lib.MAX_OUTPUTS
            and len(self.inputs) <= MAX_ARRAYS
            and len(scalars) <= MAX_SCALARS
        )
        for name, value in scalars.items():
            self.inputs[name] = input_operand(name, value)
        self.out: dict[str, tuple[DeviceArray, Operand]] = {}
        self.timings = lib.RawTimings(ctypes.sizeof(lib.RawTimings))
        self.ticket: Ticket | None = None

    def allocate(self) -> None:
        for name, cell in self.outputs.items():
            array = cell.data
            if array is None:
                layout = layout_of(cell.shape, cell.dtype)
                array = DeviceArray(layout, self.connection.pool.take(byte_count(layout)))
            self.out[name] = array, array._operand

    def submit(self) -> None:
        self.allocate()
        self.ticket = Ticket(self.connection)
        self.ticket.submit(self.text, self.inputs, {name: self.out[name][1] for name in self.out})

    def run(self) -> None:
        self.allocate()
        names = tuple(self.out)
        run(
            self.connection,
            self.text,
            self.inputs,
            self.out,
            names,
            DeviceArray,
            self.timings,
            True,
        )
        self.succeed()

    def succeed(self) -> None:
        for name, cell in self.outputs.items():
            cell.data = self.out[name][0]
        for watcher in watchers:
            watcher.append(self.text)

    def may_be_repeated(self, error: Error) -> bool:
        """Whether it may pass in parts, and has left all that it reads as it was."""
        if all(cell.data is None for cell in self.outputs.values()):
            return isinstance(error, InvalidError | LimitError | NoMemoryError | ProgramError)
        is_refusal = isinstance(error, LimitError | ProgramError)
        return is_refusal and not self.ticket and not self.timings.kernel_us

    def fail(self, error: Error) -> None:
        """The error gets the user's lines in place of the program's."""
        blamed, message = self.statements, str(error)
        kind: type[Exception]
        if found := re.match(r"(\d+):\d+: ", message):
            blamed, message = [blamed[int(found[1]) - 1]], message[found.end() :]
        checked = [each for each in blamed if each[0].endswith(CHECKED)]
        if checked and "out of bounds" in message:
            kind, word, blamed = IndexError, " or ", checked
        else:
            kind, word, blamed = type(error), " to ", [blamed[0], blamed[-1]]
        places = word.join(dict.fromkeys(place_of(each[3]) for each in blamed))
        failure = kind(f"{message} (recorded at {places})")
        unreported[:] = unreported or [failure]
        spoil(self.statements, failure)


under_way: list[_Call] = []  # one at most


def finish() -> None:
    """Waits for the call that is under way."""
    for call in under_way:
        try:
            try:
                if call.ticket:
                    call.ticket.wait()
                    call.succeed()
            except Error as error:
                if not call.may_be_repeated(error):
                    call.fail(error)
                    continue
                call.out.clear()
                _send(call.connection, call.statements, set(call.outputs.values()), True)
        except BaseException as cause:
            spoil(call.statements, interruption(cause))
            raise
        finally:
            under_way.clear()


def _try(call: _Call, must_wait: bool) -> bool:
    """False if it has failed, and its halves are to be tried."""
    may_split = len(call.statements) > 1
    if may_split and not call.is_within_limits:
        return False
    if not must_wait:
        under_way.append(call)
        try:
            call.submit()
            return True
        except Error:  # run() knows what is worth another try
            under_way.clear()
            call.out, call.ticket = {}, None
    try:
        call.run()
    except Error as error:
        if may_split and call.may_be_repeated(error):
            return False
        call.fail(error)
    return True


def _send(
    connection: Connection, statements: Sequence[Statement], wanted: set[Cell], must_wait: bool
) -> None:
    statements = _needed(statements, wanted)
    errors = {cell: cell.error for _, _, cell, _ in statements}
    sound = _sound(statements)
    spoiled = {cell: cell.error for cell in errors if cell.error}
    if len(sound) < len(statements):
        sound = _needed(sound, wanted - spoiled.keys())
    if not sound or _try(_Call(connection, sound, wanted), must_wait):
        return
    for cell in spoiled:  # the first half may come before what spoils these
        cell.error = errors[cell]
    half = len(statements) // 2
    later = {each for statement in statements[half:] for each in statement[1] if type(each) is Cell}
    _send(connection, statements[:half], wanted | later, True)
    _send(connection, statements[half:], wanted, must_wait)


def send(
    connection: Connection, statements: Sequence[Statement], wanted: set[Cell], must_wait: bool
) -> None:
    """After finish(), each wanted cell has its data or an error."""
    finish()
    _send(connection, statements, wanted, must_wait)
