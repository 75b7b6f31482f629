"""Runs a program on operands: finds a stream and a plan, binds, waits, and gathers the results."""

import ctypes
from collections.abc import Callable
from typing import Any

import numpy as np

from . import _library as lib
from ._connection import Buffer, Connection, release_memory
from ._errors import Error, InvalidError, LimitError, NoMemoryError, NotFoundError
from ._operand import Layout, Operand, address_of
from ._pool import Block
from ._signals import listener
from ._stream import Form, Plan, Stream, UnknownLengthError, bind

LONE = ""  # stands for the name of a program's only result

# Makes the caller's object for a result that stays on the device.
Wrap = Callable[[Layout, Block[Buffer]], Any]


def _make_plan(
    stream: Stream,
    form: Form,
    inputs: dict[str, Operand],
    out: dict[str, Any],
    is_resident: bool,
    is_outlined: bool,
) -> Plan:
    if LONE in out and len(form.results) != 1:
        raise InvalidError(f"the program has {len(form.results)} results, so `out` must be a dict")
    given: list[Layout | None] = [None] * len(form.results)
    for i, name in enumerate(form.results if out else ()):
        if pair := out.get(name) or out.get(LONE):
            given[i] = pair[1][0]
    return Plan(stream, form, inputs, given, is_resident, is_outlined)


def _scalars_of(inputs: dict[str, Operand]) -> str:
    """As text, in which 0.0 is not -0.0."""
    return repr([value for layout, value in inputs.values() if layout.kind >= lib.BOOL])


def _fit(
    stream: Stream,
    plan: Plan,
    inputs: dict[str, Operand],
    out: dict[str, Any],
    timings: lib.RawTimings | None,
) -> tuple[float, float] | None:
    """Gives what that adds to the call's compile_us and total_us, if it is timed."""
    scalars = _scalars_of(inputs)
    if scalars == plan.fitted_scalars and not out:
        return None
    plan.fitted_scalars = None
    for name, _, arg, _, _ in plan.outputs if out else ():
        if given := out.get(name) or out.get(LONE):  # the plan may update it in place
            bind(arg, given[1], stream.connection)
    plan.fit(stream, None if timings is None else ctypes.addressof(timings))
    plan.fitted_scalars = scalars
    return None if timings is None else (timings.compile_us, timings.total_us)


def _run(
    stream: Stream,
    plan: Plan,
    inputs: dict[str, Operand],
    out: dict[str, Any],
    wrap: Wrap | None,
    timings: lib.RawTimings | None,
) -> dict[str, Any]:
    """A small call's time is mostly spent here, so the usual steps are written in line."""
    connection = stream.connection
    for name, arg in plan.inputs:
        if type(block := inputs[name][1]) is Block:
            arg.buffer, arg.offset = block.buffer.handle, block.offset
        else:
            bind(arg, inputs[name], connection)
    fitting = plan.must_fit and _fit(stream, plan, inputs, out, timings)

    results: dict[str, Any] = {}
    written = []
    for name, layout, arg, size, cell in plan.outputs:
        if out and (given := out.get(name) or out.get(LONE)):
            results[name], operand = given
            bind(arg, operand, connection)
            written.append(operand[1])
        elif cell is not None:
            results[name] = None
        elif wrap:
            block = connection.pool.take(size)
            results[name] = wrap(layout, block)
            arg.buffer, arg.offset = block.buffer.handle, block.offset
            written.append(block)
        else:
            results[name] = array = np.empty(layout.shape, lib.numpy_dtype(layout.dtype))
            arg.data = address_of(array)

    status = lib.TIMEOUT
    try:
        if not listener.generator.gi_suspended:
            listener.revive()
        if timings is None:
            status = lib.run_converted(*plan.converted)
        else:
            status = lib.run(*plan.request, ctypes.addressof(timings))
    finally:
        if status == lib.TIMEOUT:  # it was interrupted, and may go on writing
            for block in written:
                if type(block) is Block:
                    block.retire()
    if listener.caught is not None:
        listener.raise_caught()
    if status:
        failure = connection.failure(status)
        if isinstance(failure, InvalidError):
            plan.check_refusal(stream)
        raise failure
    if fitting and timings is not None:
        timings.compile_us += fitting[0]
        timings.total_us += fitting[1]
    for name, cell in plan.cells:
        results[name] = cell[()]
    return results


def mend(connection: Connection, error: Error, has_written: bool) -> bool:
    """Removes what may be the cause of a call's failure. False if another try is no use."""
    if isinstance(error, NotFoundError):
        connection.pool.forget()  # its blocks may be of a daemon that has gone; nothing has run
        return True
    is_quota = isinstance(error, LimitError) and "(kilnd --" in str(error)
    if has_written or not (is_quota or isinstance(error, NoMemoryError)):
        return False
    release_memory()
    return True


def run(
    connection: Connection,
    program: str,
    inputs: dict[str, Operand],
    out: dict[str, Any],
    names: tuple[str, ...],
    wrap: Wrap | None,
    timings: lib.RawTimings | None,
    is_outlined: bool = False,
) -> dict[str, Any]:
    """Gives the results by name. `out` has an (array, operand) pair for each output that is given.

    With `wrap`, new results that have dimensions stay on the device. Without it, all are NumPy's.
    Where a length depends on the data, it raises UnknownLengthError unless the call `is_outlined`.
    """
    signature: list[object] = [program, names, wrap, is_outlined]
    for name in inputs:
        signature += name, inputs[name][0]
    for name in out:
        signature.append((name, out[name][1][0]))
    key = tuple(signature)
    if connection.loans.by_memory:
        operands = *inputs.values(), *(operand for _, operand in out.values())
        connection.loans.await_borrowers(operand[1] for operand in operands)
    connection.is_in_use = True
    stream = Stream.taken_from(connection)
    # The timings also say whether a call that failed had begun to write to `out`.
    timed = stream.timings if out and timings is None else timings
    is_retry = False
    try:
        while True:
            try:
                plan = stream.plans.get(key)
                if plan is None:
                    form = stream.form_of(program, inputs, names)
                    plan = _make_plan(stream, form, inputs, out, wrap is not None, is_outlined)
                    stream.remember(key, plan)
                elif plan.outline:
                    raise UnknownLengthError(plan.outline)
                return _run(stream, plan, inputs, out, wrap, timed)
            except Error as error:
                if is_retry or not mend(connection, error, bool(out and timed and timed.kernel_us)):
                    raise
            is_retry = True
    finally:
        connection.idle_streams.append(stream)
