"""Runs statements as programs, and marks what a failure leaves undefined.

One call may be under way while more is recorded. The next is sent only once it has ended well or
its cells have their error, so nothing runs on undefined elements.
"""

import functools
import operator
import re
from collections.abc import Sequence
from typing import Any

from .. import _library as lib
from .._connection import Connection
from .._copies import contiguous
from .._device import DeviceArray
from .._errors import Error, InvalidError, LimitError, NoMemoryError, ProgramError
from .._operand import Layout, output_operand
from .._run import mend
from .._stream import byte_count
from .._ticket import Request, Ticket
from ._programs import arguments_of, needed, program_of
from ._statements import CHECKED, Cell, Statement, place_of

watchers: list[list[str]] = []  # each is given the programs that have run
unreported: list[Exception] = []  # the first failure that the user has not been told of
_error_of = operator.attrgetter("error")


@functools.lru_cache(1024)
def layout_of(shape: tuple[int, ...], dtype: Any) -> Layout:
    return contiguous(Layout(lib.VIEW, lib.dtype_code(dtype), shape))


def _sound(statements: Sequence[Statement]) -> list[Statement]:
    """Leaves out those that use an undefined cell, and hands its error on to their own."""
    kept = []
    for statement in statements:
        for argument in statement[1]:
            if type(argument) is Cell and argument.error:
                statement[1][0].error = argument.error
                break
        else:
            kept.append(statement)
    return kept


def spoil(statements: Sequence[Statement], error: Exception) -> None:
    for statement in statements:
        cell = statement[1][0]
        cell.error, cell.mirror = error, None


def interruption(cause: BaseException) -> Error:
    return Error(f"the call that computed this array ended in {cause!r}")


class _Call:
    """Statements as one program. It keeps their memory from being reused while it lives."""

    def __init__(
        self, connection: Connection, statements: Sequence[Statement], wanted: set[Cell]
    ) -> None:
        self.connection, self._offered = connection, statements
        self.program, self._arguments = program_of(statements, wanted)
        self.inputs: list[Cell] = [*map(self._arguments.__getitem__, self.program.inputs)]
        self.outputs: list[Cell] = [*map(self._arguments.__getitem__, self.program.outputs)]
        self._made: list[tuple[Cell, DeviceArray]] = []
        self.ticket: Ticket | None = None

    @property
    def statements(self) -> list[Statement]:
        return [self._offered[number] for number in self.program.kept]

    def _ready(self) -> tuple[Ticket, Request]:
        connection, written = self.connection, []
        self.drop_outputs()
        operands: list[Any] = [cell.data._operand for cell in self.inputs if cell.data is not None]
        for cell in self.outputs:
            data = cell.data
            if data is None and cell.mirror is not None:
                operands.append(output_operand("out", cell.mirror))
                continue
            if data is None:
                layout = layout_of(cell.shape, cell.dtype)
                data = DeviceArray(layout, connection.pool.take(byte_count(layout)))
                self._made.append((cell, data))
            operands.append(data._operand)
            written.append(data._operand[1])
        for cell, _ in self._made:
            if cell.length is not None:
                operands.append(output_operand("out", cell.length))
        if connection.loans.by_memory:
            connection.loans.await_borrowers(operand[1] for operand in operands)
        request = self.program.bound(connection, self._arguments, operands)
        self.ticket = Ticket(connection, written)
        return self.ticket, request

    def drop_outputs(self) -> None:
        self._made, self.ticket = [], None

    def submit(self) -> None:
        ticket, request = self._ready()
        ticket.submit(request)

    def run(self) -> None:
        try:
            Ticket.run(*self._ready())
        except Error as error:
            has_written = self._changes_arrays() and self._may_have_begun()
            if not mend(self.connection, error, has_written):
                raise
            Ticket.run(*self._ready())
        self.succeed()

    def succeed(self) -> None:
        for cell, data in self._made:
            cell.data = data
        for watcher in watchers:
            watcher.append(self.program.text)

    def _changes_arrays(self) -> bool:
        return any(cell.data is not None for cell in self.outputs)

    def _may_have_begun(self) -> bool:
        return self.ticket is not None and self.ticket.may_have_begun

    def may_be_repeated(self, error: Error) -> bool:
        """Whether it may pass in parts, and has left all that it reads as it was."""
        if not self._changes_arrays() or self.ticket is None:
            return isinstance(error, InvalidError | LimitError | NoMemoryError | ProgramError)
        return isinstance(error, LimitError | ProgramError) and not self._may_have_begun()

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
        places = word.join(dict.fromkeys(map(place_of, blamed)))
        failure = kind(f"{message} (recorded at {places})")
        unreported[:] = unreported or [failure]
        spoil(self.statements, failure)


under_way: list[_Call] = []  # one at most


def finish() -> None:
    """Waits for the call that is under way."""
    for call in under_way:
        try:
            try:
                if call.ticket and call.ticket.was_submitted:  # or else a Ctrl-C has spoiled it
                    call.ticket.wait()
                    call.succeed()
            except Error as error:
                if not call.may_be_repeated(error):
                    call.fail(error)
                    continue
                call.drop_outputs()
                _send(call.connection, call.statements, set(call.outputs), True)
        except BaseException as cause:
            spoil(call.statements, interruption(cause))
            raise
        finally:
            under_way.clear()


def _try(call: _Call, must_wait: bool) -> bool:
    """False if it has failed, and its halves are to be tried."""
    may_split = len(call.program.kept) > 1
    if may_split and not call.program.is_within_limits:
        return False
    if not must_wait:
        under_way.append(call)
        try:
            call.submit()
            return True
        except Error:  # run() knows what is worth another try
            under_way.clear()
    try:
        call.run()
    except Error as error:
        if may_split and call.may_be_repeated(error):
            call.drop_outputs()
            return False
        call.fail(error)
    return True


def _send(
    connection: Connection, statements: Sequence[Statement], wanted: set[Cell], must_wait: bool
) -> None:
    statements = [statements[number] for number in needed(statements, wanted)]
    errors = {each[1][0]: each[1][0].error for each in statements}
    sound = _sound(statements)
    spoiled = {cell: cell.error for cell in errors if cell.error}
    if not sound:
        return
    call = _Call(connection, sound, wanted.intersection(errors).difference(spoiled))
    if call.outputs and not _try(call, must_wait):
        for cell in spoiled:  # the first half may come before what spoils these
            cell.error = errors[cell]
        _send_halves(connection, statements, wanted, must_wait)


def _send_halves(
    connection: Connection, statements: Sequence[Statement], wanted: set[Cell], must_wait: bool
) -> None:
    half = len(statements) // 2
    later = {each for each in arguments_of(statements[half:]) if type(each) is Cell}
    _send(connection, statements[:half], wanted | later, True)
    _send(connection, statements[half:], wanted, must_wait)


def send(
    connection: Connection, recorded: Sequence[Statement], count: int, must_wait: bool
) -> None:
    """The first `count`. After finish(), each cell that is still needed has data or an error."""
    targets = [each[1][0] for each in recorded[:count]]
    wanted = {cell for cell in targets if cell() is not None}
    # Only now, as another thread may record a use of an array, and drop it.
    if later := recorded[count:]:
        wanted.update(set(arguments_of(later)).intersection(targets))
    statements = recorded[:count]
    call = _Call(connection, statements, wanted)
    finish()
    if any(map(_error_of, call.inputs)):
        _send(connection, statements, wanted, must_wait)
    elif call.outputs and not _try(call, must_wait):
        _send_halves(connection, call.statements, wanted, must_wait)
