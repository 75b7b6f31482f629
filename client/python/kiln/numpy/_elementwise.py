"""Ufuncs. NumPy picks their loops, and each result is rounded as if it were stored."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from .._device import DeviceArray
from . import _core, _indexing
from ._core import Array, cast
from ._describing import describe
from ._fallback import in_numpy
from ._native import NATIVE, attempt, call
from ._recording import connection_of
from ._views import Shape

NAMES = """
    abs absolute acos acosh add arccos arccosh arcsin arcsinh arctan arctan2 arctanh asin asinh atan
    atan2 atanh bitwise_and bitwise_invert bitwise_left_shift bitwise_not bitwise_or
    bitwise_right_shift bitwise_xor cbrt ceil conj conjugate copysign cos cosh deg2rad degrees
    divide equal exp exp2 expm1 fabs float_power floor floor_divide fmax fmin fmod gcd greater
    greater_equal heaviside hypot invert isfinite isinf isnan lcm ldexp left_shift less less_equal
    log log10 log1p log2 logaddexp logaddexp2 logical_and logical_not logical_or logical_xor maximum
    minimum mod multiply negative nextafter not_equal positive pow power rad2deg radians reciprocal
    remainder right_shift rint sign signbit sin sinh sqrt square subtract tan tanh true_divide trunc
""".split()
_COMPARISONS = {np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal}
_REDUCTIONS = {
    "add": "sum",
    "multiply": "prod",
    "maximum": "max",
    "minimum": "min",
    "logical_and": "all",
    "logical_or": "any",
}
_BOOL = np.dtype(bool)

broadcast: Callable[..., Shape] = functools.lru_cache(4096)(np.broadcast_shapes)
# A statement's text, its dtype, and the dtype that each operand is taken as.
Loop = tuple[str, np.dtype[Any], tuple[np.dtype[Any], ...]]


class ufunc:
    """Stands for one of NumPy's."""

    def __init__(self, original: np.ufunc) -> None:
        self.__wrapped__, self.__name__ = original, original.__name__
        self.__doc__ = original.__doc__
        self._loops: dict[tuple[Any, ...], Loop | None] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__wrapped__, name)

    def __repr__(self) -> str:
        return f"<kiln.numpy ufunc {self.__name__!r}>"

    def __reduce__(self) -> str:
        return self.__name__

    def _find_loop(self, kinds: tuple[Any, ...], operands: list[Any]) -> Loop | None:
        """Each kind is a dtype or a type of weak number. None if Kiln has no such loop."""
        original = self.__wrapped__
        if self.__name__ not in NAMES:
            return None
        *taken, dtype = original.resolve_dtypes((*kinds, None))
        if not all(map(_core.is_supported, (*taken, dtype))):
            return None
        words = []
        for kind, own in zip(kinds, taken, strict=True):
            # An int may be compared with integers that could not hold it.
            is_exact = kind is int and own.kind in "iu" and original in _COMPARISONS
            is_same = not isinstance(kind, type) and kind == own
            words.append("{}" if is_exact or is_same else cast("{}", own))
        text = f"{self.__name__}({', '.join(words)})"
        memories = tuple(each._memory for each in operands if isinstance(each, Array))
        connection = connection_of(memories)
        samples = [(kind, kind(1)) if isinstance(kind, type) else ((1,), kind) for kind in kinds]
        if (found := describe(connection, text, *samples)) is None:
            return None
        is_narrow = dtype.kind not in "biu" and dtype.itemsize < 4
        return cast(text, dtype) if is_narrow or found[1] != dtype else text, dtype, tuple(taken)

    def apply(self, *inputs: Any) -> Any:
        """With no keywords. Most recorded lines come through here."""
        operands: list[Any] = []
        kinds: list[Any] = []
        for value in inputs:
            if type(value) in _core.NUMBERS:
                kinds.append(_BOOL if type(value) is bool else type(value))
            else:
                if not isinstance(value, Array | np.generic):
                    if not isinstance(value, DeviceArray):
                        value = np.asanyarray(value)
                    if not _core.is_supported(value.dtype):
                        return in_numpy(self.__wrapped__, *inputs)
                    value = _core.as_array(value)
                kinds.append(value.dtype)
            operands.append(value)
        # A dtype equals a type, as float64 does float, but their hashes keep them apart.
        key = tuple(kinds)
        if (loop := self._loops.get(key)) is None:
            loop = self._loops[key] = self._find_loop(key, operands)
            if loop is None:
                return in_numpy(self.__wrapped__, *inputs)
        text, dtype, taken = loop
        words: list[str] = []
        shape: Shape = ()
        arguments: list[Any] = []
        for value, own_dtype in zip(operands, taken, strict=True):
            if isinstance(value, Array):
                view = value._view
                if view.shape and view.shape != shape:
                    shape = broadcast(shape, view.shape) if shape else view.shape
                words.append(view.text)
                arguments.append(value._memory)
                arguments += view.numbers
                continue
            if type(value) is not float:
                value = self._number(value, own_dtype)
            words.append("{}" if type(value) in _core.NUMBERS else cast("{}", value.dtype))
            arguments.append(value if type(value) in _core.NUMBERS else value.item())
        if self.__wrapped__ is np.power and not isinstance(operands[1], Array):
            exponent = taken[1].type(arguments[-1]).item()
            if type(exponent) is int and exponent < 0:
                raise ValueError("Integers to negative integer powers are not allowed.")
            if not exponent.imag:
                base = cast(words[0], dtype)
                text = cast(f"power({base}, {exponent.real!r})", dtype)
                return _core.computed(text, tuple(arguments[:-1]), shape, dtype, not shape)
        return _core.computed(text.format(*words), tuple(arguments), shape, dtype, not shape)

    def _number(self, value: Any, dtype: np.dtype[Any]) -> Any:
        if type(value) is not int:
            return value
        if dtype.kind not in "biu":
            return float(value)
        if dtype.kind == "b":
            return bool(value)
        if self.__wrapped__ in _COMPARISONS:
            return max(-1 << 65, min(value, 1 << 65))
        dtype.type(value)  # raises NumPy's OverflowError
        return value

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        original = self.__wrapped__
        if len(args) == original.nin and not kwargs:
            return self.apply(*args)
        inputs, options = args[: original.nin], dict(kwargs)
        out = options.pop("out", None) if len(args) <= original.nin else args[original.nin :]
        where, dtype = options.pop("where", True), options.pop("dtype", None)
        casting = options.pop("casting", "same_kind")
        if options or len(inputs) < original.nin or self.__name__ not in NAMES:
            return in_numpy(original, *inputs, **kwargs | ({} if out is None else {"out": out}))
        if dtype is not None or casting != "same_kind":
            inputs = tuple(
                x if type(x) in (int, float, complex) else _core.as_array(x) for x in inputs
            )
            kinds = (*(getattr(x, "dtype", type(x)) for x in inputs), None)
            signature = (None,) * original.nin + (None if dtype is None else np.dtype(dtype),)
            taken = original.resolve_dtypes(kinds, signature=signature, casting=casting)
            inputs = tuple(
                _core.copied(x, own) if isinstance(x, Array) else own.type(x)
                for x, own in zip(inputs, taken, strict=False)
            )
        result = self.apply(*inputs)
        (out,) = out if isinstance(out, tuple) else (out,)
        if where is not True:
            mask = _core.as_array(where)
            if mask.dtype != bool:
                raise TypeError(f"`where` must be of bools, not of {mask.dtype}")
            if out is not None:
                kept = _core.copied(_core.as_array(out))
                _core.deliver(result, kept, casting)
                result, casting = call("where", mask, kept, out), "no"
        return _core.deliver(result, out, casting)

    def reduce(self, array: Any, axis: Any = 0, *args: Any, **kwargs: Any) -> Any:
        if self.__name__ in _REDUCTIONS and not args and np.ndim(array):
            if kwargs.get("dtype") is None:
                kwargs.pop("dtype", None)
            return NATIVE[_REDUCTIONS[self.__name__]](array, axis=axis, **kwargs)
        return in_numpy(self.__wrapped__.reduce, array, axis, *args, **kwargs)

    def accumulate(self, array: Any, *args: Any, **kwargs: Any) -> Any:
        return call(f"{self.__name__}.accumulate", array, *args, **kwargs)

    def reduceat(self, array: Any, *args: Any, **kwargs: Any) -> Any:
        result = attempt(f"{self.__name__}.reduceat", (array, *args), kwargs)
        return (
            in_numpy(self.__wrapped__.reduceat, array, *args, **kwargs)
            if result is None
            else result
        )

    def outer(self, a: Any, b: Any, /, **kwargs: Any) -> Any:
        a, b = _core.as_array(a), _core.as_array(b)
        return self(a[(..., *[None] * b.ndim)], b, **kwargs)

    def at(self, a: Any, indices: Any, /, *b: Any) -> None:
        is_native = self.__name__ in ("add", "subtract", "maximum", "minimum") and len(b) == 1
        if not (is_native and isinstance(a, Array) and _indexing.at(self.__name__, a, indices, *b)):
            in_numpy(self.__wrapped__.at, a, indices, *b)


@functools.cache
def ufunc_for(original: np.ufunc) -> ufunc:
    return ufunc(original)


NATIVE.update({name: ufunc_for(getattr(np, name)) for name in NAMES})
