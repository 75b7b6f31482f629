"""Runs statements as programs, and marks what a failure leaves undefined."""

import ctypes
import re
from collections.abc import Sequence
from typing import Any

from .. import _library as lib
from .._connection import Connection
from .._copies import contiguous
from .._device import DeviceArray
from .._errors import Error, InvalidError, LimitError, ProgramError
from .._operand import Layout, input_operand
from .._run import run
from .._stream import byte_count
from ._statements import Cell, Statement, place_of, program_of

MAX_ARRAYS, MAX_SCALARS = 40, 512  # of a call's inputs

watchers: list[list[str]] = []  # each is given the programs that run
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


def _blamed(error: Error, statements: Sequence[Statement]) -> Exception:
    """The error, with the user's line in place of the program's."""
    message = str(error)
    if found := re.match(r"(\d+):\d+: ", message):
        statements, message = [statements[int(found[1]) - 1]], message[found.end() :]
    places = " to ".join(dict.fromkeys(place_of(statements[end][3]) for end in (0, -1)))
    kind = IndexError if "out of bounds" in message else type(error)
    return kind(f"{message} (recorded at {places})")


def _call(connection: Connection, statements: Sequence[Statement], wanted: set[Cell]) -> bool:
    """False if they are too much for one program, in which case nothing has run."""
    text, names, scalars = program_of(statements)
    targets = dict.fromkeys(statement[2] for statement in statements)
    outputs = [cell for cell in targets if cell in wanted or cell.data is not None]
    inputs = {name: cell.data._operand for cell, name in names.items() if cell.data is not None}
    may_split = len(statements) > 1
    if may_split and (
        len(outputs) > lib.MAX_OUTPUTS or len(inputs) > MAX_ARRAYS or len(scalars) > MAX_SCALARS
    ):
        return False
    for name, value in scalars.items():
        inputs[name] = input_operand(name, value)
    timings = lib.RawTimings(ctypes.sizeof(lib.RawTimings))
    try:
        out = {}
        for cell in outputs:
            array = cell.data
            if array is None:
                layout = layout_of(cell.shape, cell.dtype)
                array = DeviceArray(layout, connection.pool.take(byte_count(layout)))
            out[names[cell]] = array, array._operand
        run(connection, text, inputs, out, tuple(out), DeviceArray, timings, True)
    except Error as error:
        is_refusal = isinstance(error, LimitError | ProgramError | InvalidError)
        if may_split and is_refusal and not timings.kernel_us:
            return False
        failure = _blamed(error, statements)
        unreported[:] = unreported or [failure]
        for cell in targets:
            cell.error = failure
        return True
    for cell in outputs:
        cell.data = out[names[cell]][0]
    for watcher in watchers:
        watcher.append(text)
    return True


def send(connection: Connection, statements: Sequence[Statement], wanted: set[Cell]) -> None:
    """Leaves each wanted cell with its data, or with an error."""
    errors = {statement[2]: statement[2].error for statement in statements}
    sound = _needed(_sound(statements), wanted)
    if not sound or _call(connection, sound, wanted):
        return
    for cell, error in errors.items():  # the first half comes before what spoiled these
        cell.error = error
    statements = _needed(statements, wanted)
    half = len(statements) // 2
    later = {each for statement in statements[half:] for each in statement[1] if type(each) is Cell}
    send(connection, statements[:half], wanted | later)
    send(connection, statements[half:], wanted)
