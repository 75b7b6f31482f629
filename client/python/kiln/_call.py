"""evaluate(), which turns what its caller passes into operands."""

import ctypes
import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _library as lib
from ._connection import Connection, connection_to
from ._device import DeviceArray, before_outside_use
from ._errors import InvalidError, forked_error
from ._operand import (
    Operand,
    array_operand,
    check_apart,
    input_operand,
    output_operand,
    with_literals,
)
from ._run import LONE, run
from ._selections import TIMES, run_outlined
from ._stream import UnknownLengthError

Input = ArrayLike | DeviceArray
Output = NDArray[Any] | DeviceArray
TIERS = "compiled", "interpreted", "resident"  # in the order of their bits


@dataclasses.dataclass
class Timings:
    """Where a call's time went. Pass one to evaluate(), which fills it."""

    queue_us: float = 0
    compile_us: float = 0
    transfer_us: float = 0
    kernel_us: float = 0
    total_us: float = 0
    bytes: int = 0
    tier: str = ""  # how a GPU ran it: one of TIERS, or several with "+" between


def _meet(connection: Connection | None, name: str, array: DeviceArray) -> Connection:
    """The array's connection, which must be the call's if the call has one already."""
    own = array._connection
    if not own.handle:
        raise forked_error(repr(name))
    if connection and connection is not own:
        raise InvalidError(
            f"{name!r} is on {own.device} of {own.socket}, but the call is on {connection.device} "
            f"of {connection.socket}; move it with kiln.to_device()"
        )
    return own


def all_inputs(inputs: Mapping[str, Any], named: dict[str, Any]) -> dict[str, Any]:
    if not isinstance(inputs, Mapping):
        raise TypeError("inputs need names, as in evaluate('2*x', x=array)")
    return dict(**inputs, **named)


def evaluate(
    program: str,
    inputs: Mapping[str, Input] | None = None,
    /,
    *,
    out: Output | Mapping[str, Output] | None = None,
    results: Sequence[str] | None = None,
    device: str | None = None,
    timings: Timings | None = None,
    **named: Input,
) -> Any:
    """Runs a program or an operator on inputs that are given by keyword or in a mapping.

    Gives the program's one result, or a dict if there are several, or if `results` or a mapping in
    `out` names them. A result of no dimensions is a NumPy scalar. Others are device arrays if any
    input is one, and otherwise NumPy arrays.
    """
    if inputs is not None:
        named = all_inputs(inputs, named) if named or type(inputs) is not dict else inputs
    if timings is not None and not isinstance(timings, Timings):
        raise TypeError(f"`timings` must be a kiln.Timings, not {type(timings).__name__}")
    connection = None if device is None else connection_to(device)
    for hook in before_outside_use:
        hook()
    wrap = None
    operands: dict[str, Operand] = {}
    for name, value in named.items():
        if type(value) is DeviceArray:
            if value._connection is not connection:
                connection = _meet(connection, name, value)
            operands[name] = value._operand
            wrap = DeviceArray
        elif type(value) is np.ndarray:
            operands[name] = array_operand(name, value)
        elif hasattr(value, "_kiln_operand"):  # an array of kiln.numpy
            array = value._kiln_operand(is_output=False)
            connection = _meet(connection, name, array)
            operands[name] = array._operand
            wrap = DeviceArray
        else:
            operands[name] = input_operand(name, value)
    if isinstance(program, str) and ("_" + program).isidentifier() and program not in named:
        operands = with_literals(operands)  # a lone name that is no input is an operator's

    names: tuple[str, ...] = ()
    if results is not None:
        if isinstance(results, str) or not results:
            raise TypeError("`results` must be a list of one or more names")
        names = tuple(results)
    given: dict[str, Any] = {}
    if out is not None:
        if not isinstance(out, DeviceArray | np.ndarray) and isinstance(out, Mapping):
            names += tuple(name for name in out if name not in names)
        else:
            out = {LONE: out}
        for name, array in out.items():
            if type(array) is DeviceArray:
                connection = _meet(connection, name or "out", array)
                given[name] = array, array._operand
            elif hasattr(array, "_kiln_operand"):
                array = array._kiln_operand(is_output=True)
                connection = _meet(connection, name or "out", array)
                given[name] = array, array._operand
            else:
                given[name] = array, output_operand(name or "out", array)
        if len(given) > 1:
            check_apart({name: operand for name, (_, operand) in given.items()})

    connection = connection or connection_to(None)
    raw = None if timings is None else lib.RawTimings(ctypes.sizeof(lib.RawTimings))
    outline = None
    try:
        found = run(connection, program, operands, given, names, wrap, raw)
    except UnknownLengthError as unknown:
        outline = unknown.args[0]
    if outline:  # out here, so that its errors are not chained to that one
        found = run_outlined(outline, connection, program, operands, given, wrap, raw)
    if raw is not None and timings is not None:
        for field in TIMES:
            setattr(timings, field, getattr(raw, field))
        timings.tier = "+".join(name for bit, name in enumerate(TIERS) if raw.tiers >> bit & 1)
    return found if names or len(found) != 1 else found.popitem()[1]
