"""Cuts a program at its reductions, into programs that each run on one chunk at a time.

Element-wise work is kept as text, and runs inside the reduction or result that needs it.
"""

import ast
import dataclasses
import functools
import itertools
import math
from collections.abc import Mapping
from typing import Any

import dask.array as da
import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ._call import evaluate
from ._errors import ProgramError
from ._syntax import as_reduction, is_element_wise, name_of, refuse

FAN_IN = 16  # partial results that one task combines, along each axis

# The reduction that combines each reduction's partial results.
COMBINED_BY = {
    "all": "all",
    "any": "any",
    "count_nonzero": "sum",
    "max": "max",
    "min": "min",
    "nanmax": "nanmax",
    "nanmin": "nanmin",
    "nanprod": "prod",
    "nansum": "sum",
    "prod": "prod",
    "sum": "sum",
}


@dataclasses.dataclass(frozen=True)
class Value:
    """An expression, with the assignments that come before it and the inputs that they read."""

    text: str
    steps: Mapping[str, str] = dataclasses.field(default_factory=dict)
    inputs: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    @property
    def arrays(self) -> dict[str, Any]:
        return {name: x for name, x in self.inputs.items() if isinstance(x, da.Array)}

    @property
    def shape(self) -> tuple[int, ...]:
        shapes = [array.shape for array in self.arrays.values()]
        try:
            return np.broadcast_shapes(*shapes)
        except ValueError:
            listed = " and ".join(map(str, dict.fromkeys(shapes)))
            raise ProgramError(f"shapes {listed} do not broadcast together") from None

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.asarray(evaluate(self.program(), stand_ins(self.inputs))).dtype

    def program(self) -> str:
        return "\n".join([*(f"{name} = {text}" for name, text in self.steps.items()), self.text])


def stand_ins(inputs: Mapping[str, Any]) -> dict[str, Any]:
    """Inputs of one element each, which give a program's results their true dtypes."""
    return {
        name: np.ones((1,) * x.ndim, x.dtype) if isinstance(x, da.Array) else x
        for name, x in inputs.items()
    }


def run_chunk(program: str, names: list[str], scalars: dict[str, Any], *chunks: Any) -> Any:
    return np.asarray(evaluate(program, scalars | dict(zip(names, chunks, strict=True))))


def over_chunks(value: Value, reduced: tuple[int, ...] = ()) -> Any:
    """The Dask array of `value`, which leaves each chunk one element along the axes `reduced`."""
    arrays = value.arrays
    if not arrays:
        return da.from_array(np.asarray(evaluate(value.program(), value.inputs)))
    axes = tuple(range(len(value.shape)))
    scalars = {name: x for name, x in value.inputs.items() if name not in arrays}
    indexed = [(array, axes[len(axes) - array.ndim :]) for array in arrays.values()]
    return da.blockwise(
        functools.partial(run_chunk, value.program(), list(arrays), scalars),
        axes,
        *itertools.chain.from_iterable(indexed),
        token="kiln",
        adjust_chunks=dict.fromkeys(reduced, 1),
        meta=np.empty((0,) * len(axes), value.dtype),
    )


class Splitter(ast.NodeTransformer):
    def __init__(self, inputs: Mapping[str, Any]) -> None:
        self._numbers = itertools.count()
        self._used: list[Value] = []
        self.variables = {name: self.input(x) for name, x in inputs.items()}

    def input(self, x: Any) -> Value:
        name = f"v{next(self._numbers)}"
        return Value(name, inputs={name: x})

    def step(self, text: str, *used: Value) -> Value:
        name = f"v{next(self._numbers)}"
        steps = {name: text for value in used for name, text in value.steps.items()}
        inputs = {name: x for value in used for name, x in value.inputs.items()}
        return Value(name, steps | {name: text}, inputs)

    def apply(self, template: str, *values: Value) -> Value:
        return self.step(template.format(*(value.text for value in values)), *values)

    def translate(self, node: ast.expr) -> Value:
        outer, self._used = self._used, []
        text = ast.unparse(self.visit(node))
        used, self._used = self._used, outer
        return self.step(text, *used)

    def _use(self, value: Value) -> ast.expr:
        self._used.append(value)
        return ast.Name(value.text)

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return self._use(self.variables[node.id]) if node.id in self.variables else node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if name_of(node):
            return node
        if node.attr == "dtype":  # which must not bring its array's shape along
            return ast.Name(self.translate(node.value).dtype.name)
        return self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        reduction = as_reduction(node)
        if not (reduction or is_element_wise(node)) or ast.unparse(node.func) in self.variables:
            refuse(node)
        if not reduction:
            return self.generic_visit(node)
        op, operand, options = reduction
        if "initial" in options:
            refuse(node, "take the minimum() or maximum() of the result instead of `initial`")
        if any(
            isinstance(n, ast.Name) and n.id in self.variables
            for o in options.values()
            for n in ast.walk(o)
        ):
            refuse(node, "a reduction's options must be literals")
        x = self.translate(operand)
        dtype = ast.unparse(options.pop("dtype", ast.Constant(None)))
        try:
            literals = {key: ast.literal_eval(option) for key, option in options.items()}
        except ValueError:
            refuse(node, "a reduction's options must be literals")
        return self._use(self.reduction(op, x, dtype, **literals))

    def reduction(
        self,
        op: str,
        x: Value,
        dtype: str,
        axis: Any = None,
        keepdims: bool = False,
        ddof: float = 0,
    ) -> Value:
        ndim = len(x.shape)
        axes = tuple(range(ndim)) if axis is None or not ndim else normalize_axis_tuple(axis, ndim)
        typed = "" if dtype == "None" else f", dtype={dtype}"
        final = self.apply(f"{op}({{}}{typed})", x).dtype
        if typed:
            x = self.apply(f"astype({{}}, {dtype})", x)
        if "float" in x.dtype.name and x.dtype.itemsize < 4:
            x = self.apply("float32({})", x)  # or each partial result would be rounded
        result = self.apply(f"{final.name}({{}})", self._reduce(op, x, axes, ddof))
        return result if keepdims else self.input(over_chunks(result).squeeze(axes))

    def _reduce(self, op: str, x: Value, axes: tuple[int, ...], ddof: float) -> Value:
        if op in COMBINED_BY:
            return self._fold(op, x, axes)
        if op == "ptp":
            return self.apply("{} - {}", self._fold("max", x, axes), self._fold("min", x, axes))
        if op in {"argmin", "argmax"}:
            return self._first_index(x, self._fold(op.removeprefix("arg"), x, axes), axes)
        return self._moment(op, x, axes, ddof)

    def _fold(self, op: str, x: Value, axes: tuple[int, ...]) -> Value:
        while True:
            partial = over_chunks(self.apply(f"{op}({{}}, axis={axes}, keepdims=True)", x), axes)
            if all(partial.shape[axis] == 1 for axis in axes):
                return self.input(partial)
            op, x = COMBINED_BY[op], self.input(partial.rechunk(dict.fromkeys(axes, FAN_IN)))

    def _first_index(self, x: Value, best: Value, axes: tuple[int, ...]) -> Value:
        """Where there is a NaN, `best` is NaN and equals nothing, so the first NaN is found."""
        shape, index, stride = x.shape, Value("0"), 1
        for axis in reversed(axes):
            lengths = [
                a.chunks[axis - len(shape)]
                for a in x.arrays.values()
                if a.ndim >= len(shape) - axis
            ]
            along = da.arange(shape[axis], chunks=(max(lengths, key=sum),))
            along = along[(..., *[None] * (len(shape) - 1 - axis))]
            index = self.apply(f"{{}} + {{}} * {stride}", index, self.input(along))
            stride *= shape[axis]
        found = self.apply(
            f"where(({{0}} == {{1}}) | ({{0}} != {{0}}), {{2}}, {stride})", x, best, index
        )
        return self._fold("min", found, axes)

    def _moment(self, op: str, x: Value, axes: tuple[int, ...], ddof: float) -> Value:
        """The variance takes a second pass, around the mean, as in NumPy."""
        if x.dtype.kind in "biu":
            x = self.apply("float64({})", x)
        if op.startswith("nan"):
            count = self._fold("count_nonzero", self.apply("~isnan({})", x), axes)
            mean = self.apply("{} / {}", self._fold("nansum", x, axes), count)
            square = "where(isnan({0}), 0, abs({0} - {1})**2)"
            freedom = self.apply(f"where({{0}} > {ddof}, {{0}} - {ddof}, nan)", count)
        else:
            size = math.prod(x.shape[axis] for axis in axes)
            mean = self.apply(f"{{}} / {size}", self._fold("sum", x, axes))
            square = "abs({0} - {1})**2"
            freedom = Value(str(max(size - ddof, 0)))
        if op.endswith("mean"):
            return mean
        mean = self.apply(f"{x.dtype.name}({{}})", mean)
        squares = self._fold("sum", self.apply(square, x, mean), axes)
        return self.apply("sqrt({} / {})" if op.endswith("std") else "{} / {}", squares, freedom)
