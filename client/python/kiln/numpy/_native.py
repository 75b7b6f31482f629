"""Records a call of one of the language's functions, whose result the daemon describes."""

import functools
import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from .._call import evaluate
from .._connection import Connection
from .._device import DeviceArray
from . import _core
from ._core import Array
from ._describing import describe
from ._fallback import has_the_say, holds_arrays, in_numpy
from ._recording import connection_of
from ._statements import CHECKED
from ._views import Shape

if TYPE_CHECKING:
    from ._array import ndarray

Function = TypeVar("Function", bound=Callable[..., Any])

# All that runs on the device, by its name in NumPy, such as "sum" or "linalg.norm".
NATIVE: dict[str, Callable[..., Any]] = {}
# Those that leave numbers and lists of them to NumPy, as in `prod(x.shape)` or `round(0.25, 1)`,
# and also what has the say.
TAKE_NUMBERS: set[str] = set()
_NUMBERS = int, float, complex, np.generic, list, tuple


def native(function: Function) -> Function:
    NATIVE[function.__name__.rstrip("_")] = function
    return function


class UnsayableError(Exception):
    """The language has no words for an argument."""


def _is_integer(value: Any) -> bool:
    return isinstance(value, Array) and not value._shape and value.dtype.kind in "iu"


class Sentence:
    """Gathers an expression's operands, and gives the words for them."""

    def __init__(self, has_literals: bool = False) -> None:
        self.has_literals = has_literals
        self.operands: list[Any] = []
        self.recorded = ""  # the statement's text

    def word(self, value: Any, is_option: bool = False) -> str:
        """An option's ints are written out. Other numbers go as arguments if they may."""
        if self.has_literals and self.operands and _is_integer(value):
            value = value._value()[()]  # it may be a size, a shift or an axis
        if isinstance(value, (Array, DeviceArray, np.ndarray)):
            if isinstance(value, np.ndarray) and not _core.is_supported(value.dtype):
                raise UnsayableError
            self.operands.append(_core.as_array(value))
            return "{}"
        if isinstance(value, np.generic) and _core.is_supported(value.dtype):
            if self.has_literals or (is_option and isinstance(value, np.integer | np.bool_)):
                word = self.word(value.item(), True)
                return word if value.dtype.kind in "biu" else _core.cast(word, value.dtype)
            return self.word(np.asarray(value))
        if value is None or value is ... or type(value) is bool:
            return "..." if value is ... else repr(value)
        if type(value) in _core.NUMBERS:
            if type(value) is int and not -(1 << 127) <= value < 1 << 127:
                raise UnsayableError
            if type(value) is not complex and (
                self.has_literals or (is_option and type(value) is int)
            ):
                return repr(value)
            self.operands.append(value)
            return "{}"
        if type(value) in (list, tuple):
            if len(value) > 16 and not any(isinstance(item, Array) for item in value):
                return self.word(np.asarray(value))
            items = "".join(f"{self.word(item, True)}, " for item in value)
            return f"[{items}]" if type(value) is list else f"({items})"
        if isinstance(value, np.dtype | type) and _core.is_supported(np.dtype(value)):
            return _core.dtype_name(np.dtype(value))
        if type(value) is str and value.isascii() and not set(value) & set("{}'\\\n\0"):
            return f"'{value}'"
        raise UnsayableError

    def call(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> str:
        words = [self.word(arg) for arg in args]
        for key, value in kwargs.items():
            if not key.isidentifier():
                raise UnsayableError
            words.append(f"{key}={self.word(np.dtype(value) if key == 'dtype' else value, True)}")
        return f"{name}({', '.join(words)})"

    def phrase(self, text: str) -> tuple[str, tuple[Any, ...]]:
        texts, arguments = [], list[Any]()
        for operand in self.operands:
            texts.append(operand._text if isinstance(operand, Array) else "{}")
            arguments += operand._arguments if isinstance(operand, Array) else (operand,)
        return text.format(*texts), tuple(arguments)

    def kind(self, text: str, device: str | None = None) -> tuple[tuple[int, ...], Any] | None:
        kinds: list[Any] = [
            (each._shape, each.dtype) if isinstance(each, Array) else (type(each), each)
            for each in self.operands
        ]
        return describe(self._connection(device), text, *kinds)

    def _connection(self, device: str | None) -> Connection:
        return connection_of(tuple(x._cell for x in self.operands if isinstance(x, Array)), device)

    def record(self, text: str, device: str | None = None) -> "ndarray | None":
        """None if the language refuses it."""
        if (kind := self.kind(text, device)) is None:
            return None
        shape, dtype = kind
        # The cast rounds a narrow float, as storing it would.
        is_checked = text.startswith(("{}[", "take"))
        self.recorded, arguments = self.phrase(
            _core.cast(text, dtype) + ".copy()" + CHECKED * is_checked
        )
        return _core.computed(
            self.recorded, arguments, self._connection(device), shape, dtype, not shape
        )


# Each length of their results is 1 or one of their operands', whatever the sizes.
_KEEP_LENGTHS = frozenset(
    "all amax amin any argmax argmin dot inner linalg.norm matmul max mean min prod std sum take "
    "tensordot var vecdot where".split()
)
_OPTIONS = frozenset([int, bool, tuple, type(None)])
_KEPT_CALLS = 4096
_UNLIKE: tuple[object, Shape, tuple[Any, ...]] = None, (), ()
# By what _likeness() gives: a statement's text, its result's dtype, and either its shape or else
# where its lengths lie.
_calls: dict[object, tuple[str, Any, Shape, tuple[int, ...]]] = {}


@functools.lru_cache(_KEPT_CALLS)
def _equal_lengths(lengths: tuple[int, ...]) -> tuple[int, ...]:
    return (*map(lengths.index, lengths),)


def _likeness(
    name: str, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[object, Shape, tuple[Any, ...]]:
    """A key for calls with one text, or None; the lengths that may vary; the arguments."""
    key: tuple[Any, ...] = (name,)
    lengths: Shape = (0, 1)
    arguments: tuple[Any, ...] = ()
    for arg in args:
        if isinstance(arg, Array):
            key += arg._dtype, arg._text, len(arg._shape)
            lengths += arg._shape
            arguments += arg._arguments
        elif type(arg) is int and arguments:
            key += (arg,)
            arguments += (arg,)
        else:
            return _UNLIKE
    if kwargs:
        if not _OPTIONS.issuperset(map(type, kwargs.values())):
            return _UNLIKE
        key += (repr(kwargs),)
    if name in _KEEP_LENGTHS:
        return (key, _equal_lengths(lengths)), lengths, arguments
    return (key, lengths), (), arguments


def _recalled(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...] | None:
    """The arguments for computed(), if a call like this one has been recorded."""
    key, lengths, arguments = _likeness(name, args, kwargs)
    if not (like := _calls.get(key)):
        return None
    text, dtype, shape, places = like
    if places:
        shape = (*map(lengths.__getitem__, places),)
    return text, arguments, args[0]._cell.connection, shape, dtype, not shape


def _remember(key: object, lengths: Shape, text: str, result: Array) -> None:
    if len(_calls) >= _KEPT_CALLS:
        _calls.clear()
    if not lengths:
        _calls[key] = text, result.dtype, result._shape, ()
    elif set(result._shape) <= set(lengths):
        _calls[key] = text, result.dtype, (), (*map(lengths.index, result._shape),)


def attempt(
    name: str,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    part: str = "",
    device: str | None = None,
) -> "ndarray | None":
    """`part` picks one of several results."""
    key, lengths, _ = _UNLIKE
    if args and device is None:
        if like := _recalled(name + part, args, kwargs):
            return _core.computed(*like)
        key, lengths, _ = _likeness(name + part, args, kwargs)
    for has_literals in False, True:
        sentence = Sentence(has_literals)
        try:
            text = sentence.call(name, args, kwargs) + part
        except UnsayableError:
            return None
        result = sentence.record(text, device)
        if result is None:
            continue
        if key and [*map(id, sentence.operands)] == [*map(id, args)]:
            _remember(key, lengths, sentence.recorded, result)
        return result
    return None


def numpy_function(name: str) -> Any:
    found: Any = np
    for part in name.split("."):
        found = getattr(found, part)
    return found


@functools.cache
def _count_with_out(function: Any) -> int:
    """Of its positional arguments, if the last is `out`. Else 0."""
    if isinstance(function, np.ufunc):
        return function.nin + 1
    try:
        return inspect.getfullargspec(inspect.unwrap(function)).args.index("out") + 1
    except (TypeError, ValueError):
        return 3 if function is np.dot else 0  # before NumPy 2.4, those in C have no signature


def function_named(name: str) -> Callable[..., Any]:
    """Kiln's, or else NumPy's. That also gets the dtypes and keywords that Kiln's refuses."""
    original, may_recall = numpy_function(name), name in _KEEP_LENGTHS - {"take", "where"}

    def function(*args: Any, **kwargs: Any) -> Any:
        if may_recall and (like := _recalled(name, args, kwargs)):
            return _core.computed(*like)
        if len(args) > 1 and isinstance(args[-1], Array) and len(args) == _count_with_out(original):
            args, kwargs["out"] = args[:-1], args[-1]
        if args and not isinstance(args[0], Array) and name in TAKE_NUMBERS:
            are_numbers = isinstance(args[0], _NUMBERS) and not holds_arrays(
                (*args, *kwargs.values())
            )
            if are_numbers or has_the_say(args[0]):
                return in_numpy(original, *args, **kwargs)
        if own := NATIVE.get(name):
            try:
                return own(*args, **kwargs)
            except TypeError:  # if the call is wrong, NumPy will say so
                kwargs.pop("device", None)
        return in_numpy(original, *args, **kwargs)

    return function


def call(name: str, /, *args: Any, **kwargs: Any) -> Any:
    """NumPy's function of this name: in the language if it takes these arguments."""
    options = kwargs and {
        key: value
        for key, value in kwargs.items()
        if key not in ("out", "device") and not (value is None and key in ("dtype", "order"))
    }
    result = attempt(name, args, options, "", kwargs.get("device"))
    if result is None:
        kwargs.pop("device", None)
        return in_numpy(numpy_function(name), *args, **kwargs)
    if "out" not in kwargs:
        return result
    (out,) = out if isinstance(out := kwargs["out"], tuple) else (out,)
    if out is not None and np.shape(out) != result.shape:
        raise ValueError(f"`out` has the shape {np.shape(out)}, but the result {result.shape}")
    return _core.deliver(result, out, "unsafe")


def selected(program: str, count: int, **arrays: Array) -> list["ndarray"]:
    """Runs a program at once, since its results' lengths depend on the data.

    They are named r0, r1 and so on.
    """
    inputs = {name: _core.readable(array) for name, array in arrays.items()}
    found = evaluate(program, inputs, results=[f"r{i}" for i in range(count)])
    device = next(iter(inputs.values())).device
    return [
        _core.adopted(each) if isinstance(each, DeviceArray) else _core.uploaded(each, device)
        for each in found.values()
    ]
