"""Runs a program's text on Values."""

import ast
import dataclasses
import math
import types

import numpy as np

from support.dtypes import DTYPES

from .arrays import ARRAYS
from .draws import Generator
from .elementwise import ALIASES, FUNCTIONS
from .operators import OPERATORS
from .promotion import common_dtype, is_weak
from .reductions import REDUCTIONS, bincount
from .scans import scans
from .selections import SELECTIONS
from .values import Value, as_index, cast, converted


@dataclasses.dataclass
class Dtype:
    name: str

    def __call__(self, operand):
        return cast(converted(operand, self.name) if type(operand) is int else operand, self.name)


NAMES = {
    "__builtins__": {},
    **FUNCTIONS,
    **{alias: FUNCTIONS[name] for alias, name in ALIASES.items()},
    **REDUCTIONS,
    **ARRAYS,
    **SELECTIONS,
    **scans(FUNCTIONS),
    **OPERATORS,
    **{name: Dtype(name) for name in DTYPES},
    "transpose": lambda x, *axes: x.transpose(*axes),
    "reshape": lambda x, shape: x.reshape(shape),
    "bincount": bincount,
    "arange": lambda n: Value.of(np.arange(n)),
    "take": lambda x, i, axis=None, mode="raise": x.rearranged(
        lambda array: np.take(array, as_index(i), axis, mode=mode)
    ),
    "take_along_axis": lambda x, i, axis=-1: x.rearranged(
        lambda array: np.take_along_axis(array, as_index(i), axis)
    ),
    "random": types.SimpleNamespace(default_rng=Generator),
    "inf": math.inf,
    "nan": math.nan,
    "pi": math.pi,
}


def evaluate(program, inputs):
    """Every name that the program assigns, as a Value. Raises where NumPy would."""
    tree = ast.parse(program)
    if isinstance(last := tree.body[-1], ast.Expr):
        tree.body[-1] = ast.Assign([ast.Name("out", ast.Store())], last.value)
    given = {name: value if is_weak(value) else Value.of(value) for name, value in inputs.items()}
    assigned = {}
    with np.errstate(all="ignore"):
        exec(compile(ast.fix_missing_locations(tree), "program", "exec"), NAMES | given, assigned)
        assigned = {name: v for name, v in assigned.items() if not isinstance(v, Generator)}
        return {name: converted(value, common_dtype([value])) for name, value in assigned.items()}
