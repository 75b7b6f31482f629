"""Reads a program with Python's parser, and refuses what cannot be split over chunks."""

import ast
import re
from typing import NoReturn

import numpy as np

from . import ops
from ._errors import ProgramError
from ._library import dtype_from_name, encode

_PLAIN = ("a", "axis")
_TYPED = ("a", "axis", "dtype")
# Each reduction, with the parameters that it takes by position.
REDUCTIONS = {
    **dict.fromkeys(
        "all any argmax argmin count_nonzero max min nanmax nanmin ptp".split(), _PLAIN
    ),
    **dict.fromkeys("mean nanmean nanprod nanstd nansum nanvar prod std sum var".split(), _TYPED),
}
SYNONYMS = {"amax": "max", "amin": "min", "correction": "ddof"}
# Besides NumPy's ufuncs and the dtypes.
ELEMENT_WISE = set(
    """angle around array asarray astype clip complex copy erf fix float fma full_like imag int
    isclose iscomplex isneginf isposinf isreal nan_to_num ones_like real round rsqrt sigmoid sinc
    where zeros_like
    clone fused_activation gelu leaky_relu mul2 relu silu swiglu""".split()
)
# How many arguments come before `shape`, which is that of the whole array and not of a chunk.
BEFORE_SHAPE = {"full_like": 3, "ones_like": 2, "zeros_like": 2}
ATTRIBUTES = {"dtype", "imag", "real"}
NOT_LOCAL = "only element-wise work and reductions can be; do this to the Dask array first"


def refuse(node: ast.AST, reason: str = NOT_LOCAL) -> NoReturn:
    raise ProgramError(f"cannot split {ast.unparse(node)!r} over chunks: {reason}")


def name_of(node: ast.expr) -> str | None:
    """The `f` of `f` or `np.f`."""
    match node:
        case ast.Name(name) | ast.Attribute(ast.Name("np"), name):
            return name
    return None


def _function(call: ast.Call) -> tuple[str, list[ast.expr]]:
    """The function's name and its arguments, of which a method's object is the first."""
    name, arguments = name_of(call.func) or "", call.args
    if not name and isinstance(call.func, ast.Attribute):
        name, arguments = call.func.attr, [call.func.value, *arguments]
    return SYNONYMS.get(name, name), arguments


def as_reduction(call: ast.Call) -> tuple[str, ast.expr, dict[str, ast.expr]] | None:
    """Its name, its operand and its options."""
    name, arguments = _function(call)
    if name not in REDUCTIONS:
        return None
    if len(arguments) > len(REDUCTIONS[name]):
        refuse(call, "give its options by keyword")
    options = dict(zip(REDUCTIONS[name], arguments, strict=False))
    options |= {SYNONYMS.get(k.arg, k.arg): k.value for k in call.keywords if k.arg}
    if "dim" in options:
        refuse(call, "it takes no argument named 'dim'; did you mean 'axis'?")
    options.pop("out", None)  # the daemon takes only None
    return name, options.pop("a"), options


def is_element_wise(call: ast.Call) -> bool:
    name = _function(call)[0]
    known = getattr(np, name, None)
    return (
        name in ELEMENT_WISE
        or (isinstance(known, np.ufunc) and not known.signature)
        or (isinstance(known, type) and issubclass(known, np.generic))
        or bool(dtype_from_name(name.encode()))
    )


def _needs_whole_arrays(call: ast.Call) -> bool:
    """An unknown name is left for the daemon, which suggests a near one."""
    name, arguments = _function(call)
    if name == "where":  # with one argument, it is nonzero()
        return len(arguments) + len(call.keywords) == 1
    if name in BEFORE_SHAPE:
        return len(arguments) > BEFORE_SHAPE[name]
    known = hasattr(np, name) or name in ops.__all__ or name == "default_rng"
    return known and name not in REDUCTIONS and not is_element_wise(call)


def _check(statement: ast.stmt) -> None:
    called = {node.func for node in ast.walk(statement) if isinstance(node, ast.Call)}
    reductions = filter(
        None, (as_reduction(n) for n in ast.walk(statement) if isinstance(n, ast.Call))
    )
    axes = {options.get("axis") for _, _, options in reductions}
    for node in ast.walk(statement):
        match node:
            case ast.List() | ast.Tuple(ctx=ast.Load()) if node not in axes:
                refuse(node, "pass it as an input")
            case ast.Attribute(attr="norm" | "matrix_norm" | "vector_norm") | ast.keyword("shape"):
                refuse(node)
            case ast.Attribute(attr="accumulate" | "at" | "reduceat"):
                refuse(node)
            case ast.Subscript() | ast.BinOp(op=ast.MatMult()):
                refuse(node)
            case ast.Call() if _needs_whole_arrays(node):
                refuse(node)
            case ast.Attribute() if not (
                node in called or name_of(node) or node.attr in ATTRIBUTES
            ):
                refuse(node)
            case ast.AugAssign():
                refuse(node, "write it out, as in x = x + 1")
            case ast.Assign() if not all(isinstance(target, ast.Name) for target in node.targets):
                refuse(node, "assign one name at a time")


def parse(program: str) -> list[ast.stmt]:
    encode(program, "the program")  # raises Kiln's errors for what Python's parser would refuse
    unindented = re.sub(r"(^|[\r\n])[ \t]+", r"\1", program.removeprefix("\ufeff"))
    try:
        statements = ast.parse(unindented).body
    except SyntaxError as error:
        raise ProgramError(f"line {error.lineno}: {error.msg}") from None
    for statement in statements:
        _check(statement)
    return statements
