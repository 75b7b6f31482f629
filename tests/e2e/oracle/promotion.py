"""Result dtypes. NumPy decides, and the dtypes that it lacks behave as their nearest kin."""

import functools

import numpy as np

from support.dtypes import DTYPES, dtype_name

NARROW = ("float8_e4m3fn", "float8_e5m2", "float16", "bfloat16")
STAND_INS = {
    "int128": "int64",
    "float8_e4m3fn": "float16",
    "float8_e5m2": "float16",
    "bfloat16": "float16",
}


def is_weak(operand):
    return type(operand) in {bool, int, float, complex}


def stand_in(dtype):
    return DTYPES[STAND_INS.get(dtype, dtype)]


def kind(dtype):
    """One of NumPy's letters b, i, u, f and c."""
    return stand_in(dtype).kind


def stands_for(result, dtype):
    """Turns NumPy's answer about the stand-in of `dtype` into one about `dtype` itself."""
    return dtype if result == stand_in(dtype) else dtype_name(result)


def promote(a, b):
    if a == b or "bool" in {a, b}:
        return a if b == "bool" else b
    if a in NARROW and b in NARROW:
        return "float32"
    if "int128" in {a, b} and {kind(a), kind(b)} <= {"i", "u"}:
        return "int128"
    result = dtype_name(np.promote_types(stand_in(a), stand_in(b)))
    return "bfloat16" if result == "float16" and "bfloat16" in {a, b} else result


def common_dtype(operands):
    strong = [operand.dtype for operand in operands if not is_weak(operand)]
    weak = [type(operand)() for operand in operands if is_weak(operand)]
    dtype = functools.reduce(promote, strong, "bool")
    return stands_for(np.result_type(stand_in(dtype), *weak), dtype)


def loop_dtypes(ufunc, operands):
    """The dtypes of the ufunc's inputs and result. Raises TypeError where it has no loop."""
    if any(not is_weak(operand) and operand.dtype in STAND_INS for operand in operands):
        common = common_dtype(operands)
        loop = ufunc.resolve_dtypes((*[stand_in(common)] * len(operands), None))
        return [stands_for(dtype, common) for dtype in loop]
    weak_types = {bool: DTYPES["bool"], int: int, float: float, complex: complex}
    types = [weak_types[type(o)] if is_weak(o) else DTYPES[o.dtype] for o in operands]
    return [dtype_name(dtype) for dtype in ufunc.resolve_dtypes((*types, None))]
