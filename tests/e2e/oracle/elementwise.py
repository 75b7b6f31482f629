"""The element-wise functions. What IEEE 754 rounds exactly must match bit for bit."""

import ctypes
import functools
import math
import operator

import numpy as np

from .promotion import NARROW, common_dtype, is_weak, loop_dtypes, stand_in, stands_for
from .values import (
    EITHER_SIGN,
    Value,
    cast,
    computed_as,
    converted,
    distance,
    each,
    inherited_error,
    resolution,
    rounding,
)

# The loosest of CUDA's real functions are documented at 4 units in the last place.
REAL_ULPS = 5
COMPLEX_ULPS = 10  # of the result's magnitude

EXACT = """negative positive absolute fabs sign square reciprocal conjugate invert logical_not
    signbit floor ceil trunc rint sqrt isnan isinf isfinite add subtract multiply divide
    floor_divide remainder fmod bitwise_and bitwise_or bitwise_xor left_shift right_shift
    logical_and logical_or logical_xor copysign heaviside gcd lcm""".split()
EXACT_ON_COMPLEX = "negative positive conjugate rint add subtract".split()
ROUNDED = """cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh arcsin arccos
    arctan arcsinh arccosh arctanh deg2rad rad2deg arctan2 hypot logaddexp logaddexp2 power
    float_power""".split()
EXTREMES = "minimum maximum fmin fmax".split()
COMPARISONS = "equal not_equal less less_equal greater greater_equal".split()

LIBM = ctypes.CDLL("libm.so.6")
LIBM.fma.restype, LIBM.fma.argtypes = ctypes.c_double, [ctypes.c_double] * 3
LIBM.fmaf.restype, LIBM.fmaf.argtypes = ctypes.c_float, [ctypes.c_float] * 3


def _integer_power(base, exponent):
    if exponent < 0:
        return base ** (exponent % 2) if abs(base) == 1 else 0
    return pow(base, exponent, 2**128)


def _sign(number):
    return (number > 0) - (number < 0)


# Where NumPy's loops over Python's ints would raise, or mean something else.
ON_INT128 = {
    "floor_divide": lambda a, b: a // b if b else 0,
    "remainder": lambda a, b: a % b if b else 0,
    "fmod": lambda a, b: _sign(a) * (abs(a) % abs(b)) if b else 0,
    "lcm": math.lcm,
    "left_shift": lambda a, b: a << b if 0 <= b < 128 else 0,
    "right_shift": lambda a, b: a >> (b if 0 <= b < 128 else 128),
    "logical_and": lambda a, b: bool(a) and bool(b),
    "logical_or": lambda a, b: bool(a) or bool(b),
    "logical_xor": lambda a, b: bool(a) != bool(b),
    "isnan": lambda _: False,
    "isinf": lambda _: False,
    "isfinite": lambda _: True,
}
# On any integers: NumPy refuses negative powers, and leaves 1 / 0 to the processor.
ON_INTEGERS = {"power": _integer_power, "reciprocal": lambda a: _integer_power(a, -1)}

# Where an error is relative to more than the result, because any way to it cancels or magnifies.
COMPLEX_SCALES = {
    "power": lambda size, a, b: size * (1 + np.abs(b * np.log(np.where(a == 0, 1, a)))),
    "exp2": lambda size, z: size * (1 + np.abs(z)),
    "expm1": lambda size, _: size + 1,
    "log1p": lambda size, _: size + 1,
}
COMPLEX_SCALES["float_power"] = COMPLEX_SCALES["power"]
REAL_SCALES = dict.fromkeys(("logaddexp", "logaddexp2"), lambda size, *_: size + 1)


def _operands(ufunc, arguments):
    *dtypes, result = loop_dtypes(ufunc, arguments)
    return [converted(*pair) for pair in zip(arguments, dtypes, strict=True)], result


def _exactly(compute, operands, dtype, error=0.0):
    data = np.asarray(compute(*(operand.data for operand in operands)), computed_as(dtype))
    return Value(dtype, data, error + inherited_error(compute, operands, data))


def _roughly(compute, operands, dtype, scale=None):
    wide = [operand.wide for operand in operands]
    precise = np.asarray(compute(*wide))
    data = precise.astype(computed_as(dtype))
    is_complex = operands[0].kind == "c"
    size = scale(np.abs(precise), *wide) if scale else None
    error = rounding(data, COMPLEX_ULPS if is_complex else REAL_ULPS, size)
    if not is_complex and not scale:
        # The sign of sin(-0.0) and its like is specified.
        error = np.where((precise == 0) & (wide[0] == 0), 0, error)
    return Value(dtype, data, error + inherited_error(compute, operands, data))


def _with_python_ints(function, operands, dtype):
    wrapped = Value("int128", each(function, object, *(operand.data for operand in operands)))
    return Value(dtype, cast(wrapped, dtype).data, sum(operand.bound for operand in operands))


def _apply(name, *arguments):
    ufunc = getattr(np, name)
    operands, dtype = _operands(ufunc, arguments)
    first = operands[0]
    if first.kind in "iu" and name in ON_INTEGERS:
        if name == "power" and is_weak(arguments[1]) and arguments[1] < 0:
            raise ValueError("an integer to a negative power")
        return _with_python_ints(ON_INTEGERS[name], operands, dtype)
    if first.dtype == "int128" and name in ON_INT128:
        return _with_python_ints(ON_INT128[name], operands, dtype)
    if first.kind == "c" and dtype != "bool" and name not in EXACT_ON_COMPLEX:
        return _roughly(ufunc, operands, dtype, COMPLEX_SCALES.get(name))
    if name in ROUNDED:
        return _roughly(ufunc, operands, dtype, REAL_SCALES.get(name))
    return _exactly(ufunc, operands, dtype)


def _extreme(name, *arguments):
    ufunc = getattr(np, name)
    (a, b), dtype = _operands(ufunc, arguments)
    if a.kind not in "fc":
        return _exactly(ufunc, [a, b], dtype)
    # Which of two zeros NumPy gives depends on the processor.
    signs = [np.signbit(part(a.data)) != np.signbit(part(b.data)) for part in (np.real, np.imag)]
    either = ((a.data == b.data) & (signs[0] | signs[1])) | (np.isnan(a.data) & np.isnan(b.data))
    return _exactly(ufunc, [a, b], dtype, either * EITHER_SIGN)


def _compare(name, *arguments):
    ufunc = getattr(np, name)
    if all(type(a) is int if is_weak(a) else a.kind in "iu" for a in arguments):
        a, b = (converted(argument, "int128") for argument in arguments)
    else:
        (a, b), _ = _operands(ufunc, arguments)
        a, b = (
            cast(given, operand.dtype) if is_weak(given) and operand.dtype in NARROW else operand
            for given, operand in zip(arguments, (a, b), strict=True)
        )
    slack = a.bound + b.bound
    if a.kind in "fc":
        close = (slack > 0) & (distance(a.wide.real, b.wide.real) <= slack)
        slack = np.where(close, np.inf, 0)
    return Value("bool", ufunc(a.data, b.data), slack)


def nextafter(*arguments):
    operands, dtype = _operands(np.nextafter, arguments)
    if dtype not in NARROW:
        return _exactly(np.nextafter, operands, dtype)
    a, b = (cast(operand, dtype) for operand in operands)
    # Between equal zeros, NumPy's float16 loop gives the first, and its others the second.
    error = np.where(a.bound + b.bound > 0, np.inf, EITHER_SIGN * (a.data == b.data))
    return Value(dtype, np.nextafter(a.stored(), b.stored()), error)


def rsqrt(x):
    return _roughly(lambda x: 1 / np.sqrt(x), *_operands(np.sqrt, [x]))


def erf(x):
    return _roughly(lambda x: each(math.erf, x.dtype, x.astype(float)), *_operands(np.cbrt, [x]))


def sigmoid(x):
    (x,), dtype = _operands(np.exp, [x])
    if x.kind == "c":
        return 1 / (1 + _apply("exp", -x))
    result = _roughly(lambda x: 1 / (1 + np.exp(-x)), [x], dtype)
    # Where the result would be subnormal, exp(-x) overflows.
    least = float(resolution(result.data).smallest_normal)
    return Value(result.dtype, result.data, result.bound + least * (result.data < least))


def fma(*arguments):
    dtype = common_dtype(arguments).replace("bool", "int8")
    operands = [converted(argument, dtype) for argument in arguments]
    if operands[0].kind != "f":
        return _apply("add", _apply("multiply", *operands[:2]), operands[2])
    fused = LIBM.fma if dtype == "float64" else LIBM.fmaf
    data = each(fused, computed_as(dtype), *(operand.data for operand in operands))
    return Value(dtype, data, inherited_error(lambda a, b, c: a * b + c, operands, data))


def where(condition, *choices):
    dtype = common_dtype(choices)
    chosen = cast(condition, "bool")
    a, b = (converted(choice, dtype) for choice in choices)
    error = np.where(chosen.data, a.bound, b.bound) + chosen.bound
    return Value(dtype, np.where(chosen.data, a.data, b.data), error)


def clip(*arguments):
    x, low, high = (converted(argument, common_dtype(arguments)) for argument in arguments)
    return _extreme("minimum", _extreme("maximum", x, low), high)


def _part(part, z):
    return _exactly(part, [z], stands_for(np.zeros((), stand_in(z.dtype)).real.dtype, z.dtype))


def angle(z):
    return _apply("arctan2", _part(np.imag, z) if z.kind == "c" else 0, _part(np.real, z))


FUNCTIONS = {
    **{name: functools.partial(_apply, name) for name in EXACT + ROUNDED},
    **{name: functools.partial(_extreme, name) for name in EXTREMES},
    **{name: functools.partial(_compare, name) for name in COMPARISONS},
    **{function.__name__: function for function in (rsqrt, erf, sigmoid, fma)},
    **{function.__name__: function for function in (nextafter, where, clip, angle)},
    "real": functools.partial(_part, np.real),
    "imag": functools.partial(_part, np.imag),
}
ARITIES = {name: getattr(getattr(np, name, None), "nin", 1) for name in FUNCTIONS}
ARITIES |= dict.fromkeys(("fma", "where", "clip"), 3)
# NumPy's other names for them, such as abs, mod and atan2.
ALIASES = {
    alias: ufunc.__name__
    for alias, ufunc in vars(np).items()
    if isinstance(ufunc, np.ufunc) and ufunc.__name__ in FUNCTIONS and alias not in FUNCTIONS
}

BINARY_OPERATORS = {
    "+": (operator.add, "add"),
    "-": (operator.sub, "subtract"),
    "*": (operator.mul, "multiply"),
    "/": (operator.truediv, "divide"),
    "//": (operator.floordiv, "floor_divide"),
    "%": (operator.mod, "remainder"),
    "**": (operator.pow, "power"),
    "&": (operator.and_, "bitwise_and"),
    "|": (operator.or_, "bitwise_or"),
    "^": (operator.xor, "bitwise_xor"),
    "<<": (operator.lshift, "left_shift"),
    ">>": (operator.rshift, "right_shift"),
    "==": (operator.eq, "equal"),
    "!=": (operator.ne, "not_equal"),
    "<": (operator.lt, "less"),
    "<=": (operator.le, "less_equal"),
    ">": (operator.gt, "greater"),
    ">=": (operator.ge, "greater_equal"),
}


def _define_operators():
    for python, name in BINARY_OPERATORS.values():
        method, function = python.__name__.rstrip("_"), FUNCTIONS[name]
        setattr(Value, f"__{method}__", lambda a, b, function=function: function(a, b))
        if name not in COMPARISONS:
            setattr(Value, f"__r{method}__", lambda b, a, function=function: function(a, b))
    for method, name in {"neg": "negative", "pos": "positive", "invert": "invert"}.items():
        setattr(Value, f"__{method}__", lambda a, function=FUNCTIONS[name]: function(a))


_define_operators()
