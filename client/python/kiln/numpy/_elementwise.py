"""Ufuncs. NumPy picks their loops, and each result is rounded as if it were stored."""

# mypy: warn-return-any=false

import contextlib
import dataclasses
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from .._connection import Connection
from .._device import DeviceArray
from . import _core, _indexing
from ._core import Array, cast
from ._describing import describe
from ._fallback import has_the_say, in_numpy
from ._native import NATIVE, attempt, call
from ._recording import change
from ._views import Shape, View

if TYPE_CHECKING:
    from ._array import ndarray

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
_DIFFER_ON_THE_HOST = "floor_divide fmod power reciprocal remainder".split()  # NumPy may warn
_BOOL = np.dtype(bool)
_KEPT_STEPS = 1024
_REALS = {float: (float, "{}"), int: (int, "{}"), np.float64: (np.dtype(float), "float64({})")}

broadcast: Callable[..., Shape] = functools.lru_cache(4096)(np.broadcast_shapes)


def _is_updated_at_once(array: Array, shape: Shape) -> bool:
    """Whether one assignment to its text stores a result of this shape."""
    is_plain = type(array._place) is not View and not array._cell.is_shared
    return is_plain and shape == array._shape and 0 not in shape


@dataclasses.dataclass(slots=True)
class Step:
    """A ufunc's statement, for operands of given dtypes and texts."""

    text: str
    update: str  # the assignment of its result to its first operand, if that has its dtype
    dtype: np.dtype[Any]
    taken: list[np.dtype[Any]]  # the dtype that each operand is taken as
    is_exact: bool  # NumPy gives the same result, so it may compute one from known scalars
    is_usual: bool  # it takes no exponent, and any int as a float


class ufunc:
    """Stands for one of NumPy's."""

    def __init__(self, original: np.ufunc) -> None:
        self.__wrapped__, self.__name__ = original, original.__name__
        self.__doc__, self.__module__ = original.__doc__, __package__
        self._steps: dict[tuple[Any, ...], Step] = {}
        self._count = original.nin
        self._operate, self._reflected = self._operator(), self._reflection()

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__wrapped__, name)

    def __repr__(self) -> str:
        return f"<kiln.numpy ufunc {self.__name__!r}>"

    def __reduce__(self) -> str:
        return self.__name__

    def _find_step(self, key: tuple[Any, ...], connection: Connection) -> Step | None:
        """The key has each operand's dtype or type of number, and text. None if Kiln cannot."""
        original, kinds, texts = self.__wrapped__, key[::2], key[1::2]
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
        samples = [(kind, kind(1)) if isinstance(kind, type) else ((1,), kind) for kind in kinds]
        if (found := describe(connection, text, *samples)) is None:
            return None
        if (dtype.kind not in "biu" and dtype.itemsize < 4) or found[1] != dtype:
            text = cast(text, dtype)
        if len(self._steps) >= _KEPT_STEPS:
            self._steps.clear()
        is_exact = dtype.kind in "biu" and self.__name__ not in _DIFFER_ON_THE_HOST
        is_usual = original is not np.power and all(
            own.kind in "fc" for kind, own in zip(kinds, taken, strict=True) if kind is int
        )
        text, left = text.format(*texts), "{}[...]" if texts[0] == "{}" else texts[0]
        update = f"{left} = {text}" if dtype is kinds[0] else ""
        step = self._steps[key] = Step(text, update, dtype, taken, is_exact, is_usual)
        return step

    def _operator(self, is_in_place: bool = False) -> Callable[[Any, Any], Any]:
        """For two operands, of which the first is Kiln's. Most recorded lines come through here."""
        steps, find, computed = self._steps, self._find_step, _core.computed
        original = self.__wrapped__

        def operate(a: Any, b: Any) -> Any:
            cell, shape, step = a._cell, a._shape, None
            if type(a) is type(b):
                key = a._dtype, a._text, b._dtype, b._text
                step, given = steps.get(key) or find(key, cell.connection), b._arguments
                if (other := b._shape) != shape and other:
                    shape = broadcast(shape, other) if shape and step else other
            elif real := _REALS.get(type(b)):
                key = a._dtype, a._text, real[0], real[1]
                step = steps.get(key) or find(key, cell.connection)
                given = (float(b),) if step and step.is_usual else ()
            elif has_the_say(b, is_in_place) or self._is_repetition(a, b):
                return NotImplemented
            if step is None or not step.is_usual or (step.is_exact and a._known is not None):
                value = getattr(b, "_known", b)
                if step and step.is_exact and a._known is not None and value is not None:
                    return _core.known(original(a._known, value), cell.connection)
                result = self._apply(a, b)
            elif is_in_place and shape and step.update and _is_updated_at_once(a, shape):
                change(step.update, a._arguments * 2 + given)
                return a
            else:
                arguments = a._arguments + given
                result = computed(
                    step.text, arguments, cell.connection, shape, step.dtype, not shape
                )
            return _core.deliver(result, a) if is_in_place and not a._is_scalar else result

        return operate

    def _reflection(self) -> Callable[[Any, Any], Any]:
        steps, computed = self._steps, _core.computed

        def reflected(b: Any, a: Any) -> Any:
            if real := _REALS.get(type(a)):
                step = steps.get((real[0], real[1], b._dtype, b._text))
                if step and step.is_usual and not (step.is_exact and b._known is not None):
                    own, shape, arguments = b._cell.connection, b._shape, (float(a), *b._arguments)
                    return computed(step.text, arguments, own, shape, step.dtype, not shape)
            elif self._is_repetition(b, a):
                return NotImplemented
            return self._apply(a, b)

        return reflected

    def _is_repetition(self, array: Array, other: Any) -> bool:
        """As in `[0] * x.max()`."""
        is_sequence = isinstance(other, (list, tuple, str, bytes))
        return is_sequence and array._is_scalar and self.__wrapped__ is np.multiply

    def _apply(self, *inputs: Any) -> "ndarray":
        """With no keywords."""
        x = inputs[0]
        is_unary = len(inputs) == 1 and isinstance(x, Array) and x._known is None
        if is_unary and (step := self._steps.get((x._dtype, x._text))):
            own, shape = x._cell.connection, x._shape
            return _core.computed(step.text, x._arguments, own, shape, step.dtype, not shape)
        # A dtype equals a type, as float64 does float, but their hashes keep them apart.
        key: tuple[Any, ...] = ()
        connection, is_known = None, True
        for value in inputs:
            if isinstance(value, Array):
                key += value._dtype, value._text
                connection = value._cell.connection if is_known else connection
                is_known &= value._known is not None
            elif type(value) in _core.NUMBERS:
                key += _BOOL if type(value) is bool else type(value), "{}"
            elif isinstance(value, np.generic) and _core.is_supported(value.dtype):
                key += value.dtype, cast("{}", value.dtype)
            else:
                return self._apply_to_others(inputs)
        if connection is None:
            return self.__wrapped__(*inputs)  # numbers alone
        if (step := self._steps.get(key) or self._find_step(key, connection)) is None:
            return in_numpy(self.__wrapped__, *inputs)
        text, dtype, taken = step.text, step.dtype, step.taken
        if is_known and step.is_exact:
            values = [each._known if isinstance(each, Array) else each for each in inputs]
            return _core.known(self.__wrapped__(*values), connection)
        arguments, shape = self._fitted(inputs, taken)
        if self.__wrapped__ is np.power and not isinstance(inputs[1], Array):
            exponent = taken[1].type(arguments[-1]).item()
            if type(exponent) is int and exponent < 0:
                raise ValueError("Integers to negative integer powers are not allowed.")
            if not exponent.imag:
                text = cast(f"power({cast(key[1], dtype)}, {exponent.real!r})", dtype)
                arguments = arguments[:-1]
        return _core.computed(text, arguments, connection, shape, dtype, not shape)

    def _apply_to_others(self, inputs: tuple[Any, ...]) -> Any:
        operands = []
        for value in inputs:
            if has_the_say(value):
                return in_numpy(self.__wrapped__, *inputs)
            if not isinstance(value, Array) and type(value) not in _core.NUMBERS:
                if not isinstance(value, DeviceArray | np.generic):
                    value = np.asanyarray(value)
                if not _core.is_supported(value.dtype):
                    return in_numpy(self.__wrapped__, *inputs)
                value = value if isinstance(value, np.generic) else _core.as_array(value)
            operands.append(value)
        return self._apply(*operands)

    def _fitted(
        self, inputs: tuple[Any, ...], taken: list[np.dtype[Any]]
    ) -> tuple[tuple[Any, ...], Shape]:
        """Arguments whose ints suit the loop's dtypes, and the shape that all broadcast to."""
        arguments: tuple[Any, ...] = ()
        shape: Shape = ()
        for value, dtype in zip(inputs, taken):  # noqa: B905 (a keyword makes it slow)
            if isinstance(value, Array):
                arguments += value._arguments
                if (own := value._shape) and own != shape:
                    shape = broadcast(shape, own) if shape else own
            elif type(value) is int:
                arguments += (self._number(value, dtype),)
            else:
                arguments += (value.item() if isinstance(value, np.generic) else value,)
        return arguments, shape

    def _number(self, value: int, dtype: np.dtype[Any]) -> Any:
        if dtype.kind not in "biu":
            return float(value)
        if dtype.kind == "b":
            return bool(value)
        if self.__wrapped__ in _COMPARISONS:
            return max(-1 << 65, min(value, 1 << 65))
        dtype.type(value)  # raises NumPy's OverflowError
        return value

    def __call__(self, *args: Any, **kwargs: Any) -> "ndarray":
        if len(args) == self._count and not kwargs:
            if len(args) == 2:
                a, b = args
                if type(a) is Array._subclass and (type(b) is type(a) or type(b) in _REALS):
                    return self._operate(a, b)
                if type(b) is Array._subclass and type(a) in _REALS:
                    return self._reflected(b, a)
            return self._apply(*args)
        original = self.__wrapped__
        if len(args) > original.nin and "out" not in kwargs:
            args, kwargs["out"] = args[: original.nin], args[original.nin :]
        if len(args) == original.nin and self.__name__ in NAMES:
            with contextlib.suppress(TypeError):  # if the call is wrong, NumPy will say so
                return self._with_keywords(args, **kwargs)
        return in_numpy(original, *args, **kwargs)

    def _with_keywords(
        self,
        inputs: tuple[Any, ...],
        out: Any = None,
        where: Any = True,
        dtype: Any = None,
        casting: Any = "same_kind",
    ) -> "ndarray":
        original = self.__wrapped__
        if casting == "equiv":
            raise TypeError("NumPy's resolve_dtypes() crashes on it, with a Python number")
        if dtype is not None or casting != "same_kind":
            inputs = tuple(
                x if type(x) in (int, float, complex) else _core.as_array(x) for x in inputs
            )
            kinds = (*(getattr(x, "dtype", type(x)) for x in inputs), None)
            signature = (None,) * original.nin + (None if dtype is None else np.dtype(dtype),)
            taken = original.resolve_dtypes(kinds, signature=signature, casting=casting)
            inputs = tuple(
                _core.copied(x, _core.checked_dtype(own)) if isinstance(x, Array) else own.type(x)
                for x, own in zip(inputs, taken, strict=False)
            )
        result = self._apply(*inputs)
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

    def reduce(self, array: Any, axis: Any = 0, *args: Any, **kwargs: Any) -> "ndarray":
        if self.__name__ in _REDUCTIONS and not args and np.ndim(array):
            if kwargs.get("dtype") is None:
                kwargs.pop("dtype", None)
            return NATIVE[_REDUCTIONS[self.__name__]](array, axis=axis, **kwargs)
        return in_numpy(self.__wrapped__.reduce, array, axis, *args, **kwargs)

    def accumulate(self, array: Any, *args: Any, **kwargs: Any) -> "ndarray":
        return call(f"{self.__name__}.accumulate", array, *args, **kwargs)

    def reduceat(self, array: Any, *args: Any, **kwargs: Any) -> "ndarray":
        result = attempt(f"{self.__name__}.reduceat", (array, *args), kwargs)
        return (
            in_numpy(self.__wrapped__.reduceat, array, *args, **kwargs)
            if result is None
            else result
        )

    def outer(self, a: Any, b: Any, /, **kwargs: Any) -> "ndarray":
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
BY_ORIGINAL = {getattr(np, name): NATIVE[name] for name in NAMES}
