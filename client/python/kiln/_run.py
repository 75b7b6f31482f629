"""Runs a program on operands: finds a stream and a plan, binds, waits, and gathers the results."""

import ctypes
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from . import _library as lib
from ._connection import Buffer, Connection
from ._errors import InvalidError, NotFoundError
from ._operand import Layout, Operand
from ._pieces import PiecewiseCall
from ._pool import Block
from ._stream import Plan, Stream, bind, byte_count

LONE = ""  # stands for the name of a program's only result

# Makes the caller's object for a result that stays on the device.
Wrap = Callable[[Layout, Block[Buffer]], Any]


def _make_plan(
    stream: Stream,
    program: str,
    inputs: dict[str, Operand],
    given: dict[str, Operand],
    names: Sequence[str],
    resident: bool,
) -> Plan:
    text = lib.encode(program, "the program")
    layouts = {lib.encode(name, "a name"): layout for name, (layout, _) in inputs.items()}
    outputs = stream.describe(text, layouts, [lib.encode(name, "a name") for name in names])
    if LONE in given and len(outputs) != 1:
        raise InvalidError(f"the program has {len(outputs)} results, so `out` must be a dict")
    for name, layout in outputs.items():
        if operand := given.get(name.decode()) or given.get(LONE):
            outputs[name] = operand[0]
        elif not (resident and layout.shape):
            outputs[name] = Layout(lib.MEMORY, layout.dtype, layout.shape)
    return Plan(stream, text, layouts, outputs)


def _run_timed(stream: Stream, plan: Plan, operands: list[Operand], timed: lib.RawTimings) -> None:
    started = time.perf_counter()
    if plan.in_pieces:
        PiecewiseCall(stream, plan, operands).run(timed)
    else:
        stream.run(plan, ctypes.addressof(timed))
    timed.total_us = (time.perf_counter() - started) * 1e6


def _run(
    stream: Stream,
    plan: Plan,
    operands: list[Operand],
    out: dict[str, Any],
    wrap: Wrap | None,
    timed: lib.RawTimings | None,
) -> dict[str, Any]:
    """`operands` are the inputs', and the outputs' are added to them."""
    connection, args, staged = stream.connection, plan.args, plan.staged
    started = time.perf_counter() if timed else 0
    for index, operand in enumerate(operands):
        if (stage := staged[index]) is None:
            bind(args[index], operand, connection)
        else:
            stage[...] = operand[1]

    results: dict[str, Any] = {}
    copies = []
    for index, (name, layout) in enumerate(plan.outputs, plan.input_count):
        stage = staged[index]
        result: Any = None
        if out and (given := out.get(name) or out.get(LONE)):
            result, operand = given
        elif wrap and layout.kind == lib.VIEW:
            block = connection.pool.take(byte_count(layout))
            result, operand = wrap(layout, block), (layout, block)
        elif stage is None:
            result = np.empty(layout.shape, lib.numpy_dtype(layout.dtype))
            operand = layout, result
        if stage is None:
            bind(args[index], operand, connection)
            operands.append(operand)
        else:
            copies.append((name, stage, result))
        results[name] = result

    if timed:
        _run_timed(stream, plan, operands, timed)
    elif plan.in_pieces:
        PiecewiseCall(stream, plan, operands).run(None)
    else:
        stream.run(plan, None)

    for name, stage, result in copies:
        if result is None:
            results[name] = stage.copy() if stage.ndim else stage[()]
        else:
            result[...] = stage
    if plan.in_pieces:
        for name, layout in plan.outputs:
            if not (layout.shape or name in out or LONE in out):
                results[name] = results[name][()]
    if timed:
        total_us = (time.perf_counter() - started) * 1e6
        if any(stage is not None for stage in staged):
            timed.transfer_us += total_us - timed.total_us
        timed.total_us = total_us
    return results


def run(
    connection: Connection,
    program: str,
    inputs: dict[str, Operand],
    out: dict[str, Any],
    names: tuple[str, ...],
    wrap: Wrap | None,
    timings: lib.RawTimings | None,
) -> dict[str, Any]:
    """Gives the results by name. `out` has an (array, operand) pair for each output that is given.

    With `wrap`, new results that have dimensions stay on the device. Without it, all are NumPy's.
    """
    signature: list[object] = [program, names, wrap]
    for name, operand in inputs.items():
        signature += name, operand[0]
    for name, (_, operand) in out.items():
        signature.append((name, operand[0]))
    key = tuple(signature)
    if connection.loans:
        for await_borrower in {*connection.loans.values()}:
            await_borrower()
    try:
        stream: Stream = connection.idle_streams.pop()
    except IndexError:
        stream = Stream(connection)
    try:
        plan = stream.plans.get(key)
        if plan is None:
            given = {name: operand for name, (_, operand) in out.items()}
            plan = _make_plan(stream, program, inputs, given, names, wrap is not None)
            stream.remember(key, plan)
        try:
            return _run(stream, plan, [*inputs.values()], out, wrap, timings)
        except NotFoundError:
            # The pool's blocks may be those of a daemon that has gone. Nothing has run, so retry.
            connection.pool.forget()
        return _run(stream, plan, [*inputs.values()], out, wrap, timings)
    finally:
        if not stream.busy:
            connection.idle_streams.append(stream)
