"""Programs over Dask arrays. Each Dask worker uses its own node's daemon."""

import ast
import math
from collections.abc import Mapping, Sequence
from typing import Any

import dask.array as da
import numpy as np

from . import _call, ops
from ._errors import InvalidError, LimitError
from ._operand import array_operand, as_array
from ._split import Splitter, over_chunks, stand_ins
from ._syntax import parse, refuse

__all__ = ["evaluate"]


def _as_input(name: str, value: Any) -> Any:
    if not isinstance(value, da.Array):
        if np.isscalar(value):
            return value
        value = da.from_array(array_operand(name, as_array(name, value))[1])
    if any(map(math.isnan, value.shape)):
        raise InvalidError(f"{name!r} has chunks of unknown size; call its compute_chunk_sizes()")
    # Drops empty chunks, on which min() and its like would fail.
    return value.rechunk(tuple(tuple(filter(None, sizes)) or (0,) for sizes in value.chunks))


def evaluate(
    program: str,
    inputs: Mapping[str, Any] | None = None,
    /,
    *,
    results: Sequence[str] | None = None,
    **named: Any,
) -> Any:
    """As kiln.evaluate(), but takes Dask arrays too, and gives Dask arrays, yet to be computed.

    The program may hold element-wise work and reductions. Any other raises ProgramError.
    """
    if inputs is not None:
        named = _call.all_inputs(inputs, named)
    try:
        return _split(program, {name: _as_input(name, x) for name, x in named.items()}, results)
    except RecursionError:
        raise LimitError(
            "an expression is too deep for Python to split; assign its parts to names"
        ) from None


def _split(program: str, named: dict[str, Any], results: Sequence[str] | None) -> Any:
    statements = parse(program)
    if program in ops.__all__ and program not in named:
        refuse(statements[0], "it is an operator; write out the program that `kiln ops` shows")
    # The daemon finds the program's mistakes, and names its results.
    sample = _call.evaluate(program, stand_ins(named), results=results)

    splitter = Splitter(named)
    assigned: set[str] = set()
    for statement in statements:
        if isinstance(statement, ast.Assign):
            targets = [ast.unparse(target) for target in statement.targets]
        else:
            targets = ["out"]
        if isinstance(statement, ast.Assign | ast.Expr):
            splitter.variables |= dict.fromkeys(targets, splitter.translate(statement.value))
            assigned.update(targets)
    if isinstance(sample, dict):
        return {name: over_chunks(splitter.variables[name]) for name in sample}
    if "out" not in assigned and len(assigned) > 1:
        raise InvalidError("name the program's result `out`, or pass `results`")
    return over_chunks(splitter.variables["out" if "out" in assigned else assigned.pop()])
