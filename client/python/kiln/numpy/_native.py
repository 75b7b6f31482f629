"""Records a call of one of the language's functions, whose result the daemon describes."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from .._call import evaluate
from .._device import DeviceArray
from . import _core
from ._core import Array
from ._describing import describe
from ._fallback import in_numpy
from ._recording import connection_of
from ._statements import CHECKED

if TYPE_CHECKING:
    from ._array import ndarray

Function = TypeVar("Function", bound=Callable[..., Any])

# All that runs on the device, by its name in NumPy, such as "sum" or "linalg.norm".
NATIVE: dict[str, Callable[..., Any]] = {}


def native(function: Function) -> Function:
    NATIVE[function.__name__.rstrip("_")] = function
    return function


class UnsayableError(Exception):
    """The language has no words for an argument."""


class Sentence:
    """Gathers an expression's operands, and gives the words for them."""

    def __init__(self, has_literals: bool = False) -> None:
        self.has_literals = has_literals
        self.operands: list[Any] = []

    def word(self, value: Any, is_option: bool = False) -> str:
        """An option's ints are written out. Other numbers go as arguments if they may."""
        if isinstance(value, Array | DeviceArray | np.ndarray):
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
            own, filling = (
                _core.phrase_of(operand) if isinstance(operand, Array) else ("{}", (operand,))
            )
            texts.append(own)
            arguments += filling
        return text.format(*texts), tuple(arguments)

    def kind(self, text: str, device: str | None = None) -> tuple[tuple[int, ...], Any] | None:
        kinds: list[Any] = [
            (each._view.shape, each.dtype) if isinstance(each, Array) else (type(each), each)
            for each in self.operands
        ]
        memories = tuple(each._memory for each in self.operands if isinstance(each, Array))
        return describe(connection_of(memories, device), text, *kinds)

    def record(
        self, text: str, may_be_scalar: bool = True, device: str | None = None
    ) -> "ndarray | None":
        """None if the language refuses it."""
        if (kind := self.kind(text, device)) is None:
            return None
        shape, dtype = kind
        # The cast rounds a narrow float, as storing it would.
        is_checked = text.startswith(("{}[", "take"))
        text, arguments = self.phrase(_core.cast(text, dtype) + ".copy()" + CHECKED * is_checked)
        return _core.computed(text, arguments, shape, dtype, may_be_scalar and not shape, device)


def attempt(
    name: str,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    part: str = "",
    device: str | None = None,
) -> "ndarray | None":
    """`part` picks one of several results."""
    for has_literals in False, True:
        sentence = Sentence(has_literals)
        try:
            text = sentence.call(name, args, kwargs) + part
        except UnsayableError:
            return None
        if (
            result := sentence.record(text, bool(args) and isinstance(args[0], Array), device)
        ) is not None:
            return result
    return None


def numpy_function(name: str) -> Any:
    found: Any = np
    for part in name.split("."):
        found = getattr(found, part)
    return found


def call(name: str, /, *args: Any, **kwargs: Any) -> Any:
    """NumPy's function of this name: in the language if it takes these arguments."""
    options = {
        key: value
        for key, value in kwargs.items()
        if key not in ("out", "device") and not (value is None and key in ("dtype", "order"))
    }
    result = attempt(name, args, options, device=kwargs.get("device"))
    if result is None:
        kwargs.pop("device", None)
        return in_numpy(numpy_function(name), *args, **kwargs)
    (out,) = out if isinstance(out := kwargs.get("out"), tuple) else (out,)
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
