"""The array that users hold."""

import functools
import math
import operator
import sys
from collections.abc import Callable, Iterator
from types import GenericAlias, ModuleType
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .._device import DeviceArray
from .._errors import ExportError
from . import _core, _indexing, _reading, _recording
from ._core import Array
from ._elementwise import BY_ORIGINAL, ufunc_for
from ._fallback import has_the_say, in_numpy
from ._flags import Flags
from ._flat import Flat
from ._native import NATIVE, function_named

API_VERSIONS = "2021.12", "2022.12", "2023.12", "2024.12", "2025.12"

Unary = Callable[["ndarray"], "ndarray"]
Binary = Callable[["ndarray", Any], "ndarray"]


def _unary(original: np.ufunc) -> Unary:
    apply = ufunc_for(original)._apply
    return lambda self: apply(self)


def _binary(original: np.ufunc) -> tuple[Binary, Binary, Binary]:
    """An operator's three methods: plain, reflected and in place."""
    own = ufunc_for(original)
    return own._operate, own._reflected, own._operator(is_in_place=True)


_method: Callable[[str], Callable[..., "ndarray"]] = functools.cache(function_named)
_matmul = _method("matmul")


def _on_host(name: str) -> Callable[..., Any]:
    """A method that only reads the elements out."""
    return lambda self, *args, **kwargs: getattr(self._value(), name)(*args, **kwargs)


class ndarray(Array):
    """An array on Kiln's device. What is done to it is recorded, and runs when it is needed."""

    __slots__ = ()
    __array_priority__ = 100.0
    __class_getitem__: Any = classmethod(GenericAlias)

    def __new__(cls, shape: Any, dtype: DTypeLike = float, *args: Any, **kwargs: Any) -> "ndarray":
        """Over a buffer, it is NumPy's, since a copy would not share that."""
        make: Any = np.ndarray if args or kwargs else _method("empty")
        array: ndarray = make(shape, dtype, *args, **kwargs)
        return array

    def __init_subclass__(cls) -> None:
        raise TypeError("kiln.numpy's ndarray cannot be subclassed; subclass NumPy's")

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @shape.setter
    def shape(self, shape: Any) -> None:
        try:
            self._view.ghost.reshape(shape, copy=False)
        except ValueError:
            self.reshape(shape)  # raises if the size is wrong
            raise AttributeError("Incompatible shape for in-place modification") from None
        reshaped = self.reshape(shape, copy=False)
        _core.become(self, reshaped)
        self._is_scalar = False

    @property
    def ndim(self) -> int:
        return len(self._shape)

    @property
    def size(self) -> int:
        return math.prod(self._shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    @property
    def strides(self) -> tuple[int, ...]:
        return tuple(stride * self._cell.dtype.itemsize for stride in self._view.ghost.strides)

    @property
    def flags(self) -> Flags:
        return Flags(self)

    def setflags(self, write: bool | None = None) -> None:
        if write is not None:
            self.flags.writeable = write

    @property
    def base(self) -> "ndarray | None":
        return None if self._is_scalar else self._base  # type: ignore[return-value]

    @property
    def device(self) -> str:
        return self._cell.connection.device

    @property
    def T(self) -> "ndarray":
        return _core.viewed(self, self._view.ghost.T)

    @property
    def mT(self) -> "ndarray":
        return _core.viewed(self, self._view.ghost.mT)

    @property
    def real(self) -> "ndarray":
        part: ndarray = NATIVE["real"](self)
        return part

    @real.setter
    def real(self, value: Any) -> None:
        _core.write(self.real, value)

    @property
    def imag(self) -> "ndarray":
        part: ndarray = NATIVE["imag"](self)
        return part

    @imag.setter
    def imag(self, value: Any) -> None:
        if self.dtype.kind != "c":
            raise TypeError("array does not have imaginary part to set")
        _core.write(self.imag, value)

    @property
    def flat(self) -> Flat:
        return Flat(self)

    @flat.setter
    def flat(self, value: Any) -> None:
        Flat(self)[:] = value

    __getitem__, __setitem__ = _indexing.get, _indexing.assign

    def __len__(self) -> int:
        if not self._shape:
            raise TypeError("len() of unsized object")
        return self._shape[0]

    def __iter__(self) -> Iterator["ndarray"]:
        if not self.shape:
            raise TypeError("iteration over a 0-d array")
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, value: Any) -> bool:
        return bool((self == value).any())

    __add__, __radd__, __iadd__ = _binary(np.add)
    __sub__, __rsub__, __isub__ = _binary(np.subtract)
    __mul__, __rmul__, __imul__ = _binary(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _binary(np.divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _binary(np.floor_divide)
    __mod__, __rmod__, __imod__ = _binary(np.remainder)
    __pow__, __rpow__, __ipow__ = _binary(np.power)
    __lshift__, __rlshift__, __ilshift__ = _binary(np.left_shift)
    __rshift__, __rrshift__, __irshift__ = _binary(np.right_shift)
    __and__, __rand__, __iand__ = _binary(np.bitwise_and)
    __or__, __ror__, __ior__ = _binary(np.bitwise_or)
    __xor__, __rxor__, __ixor__ = _binary(np.bitwise_xor)
    __lt__, __le__ = _binary(np.less)[0], _binary(np.less_equal)[0]
    __gt__, __ge__ = _binary(np.greater)[0], _binary(np.greater_equal)[0]
    __neg__, __pos__ = _unary(np.negative), _unary(np.positive)
    __abs__, __invert__ = _unary(np.absolute), _unary(np.invert)

    def __matmul__(self, other: Any) -> "ndarray":
        if type(other) is not ndarray and has_the_say(other):
            return NotImplemented
        return _matmul(self, other)

    def __rmatmul__(self, other: Any) -> "ndarray":
        return _matmul(other, self)

    def __imatmul__(self, other: Any) -> Any:
        result = self.__matmul__(other)
        return result if result is NotImplemented else _core.deliver(result, self)

    def __divmod__(self, other: Any) -> tuple["ndarray", "ndarray"]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple["ndarray", "ndarray"]:
        return self.__rfloordiv__(other), self.__rmod__(other)

    def _compared(self, original: np.ufunc, other: Any) -> "ndarray":
        if other is None or isinstance(other, str):
            same: ndarray = NATIVE["full"](self.shape, original is np.not_equal, device=self.device)
            return same
        return ufunc_for(original)._apply(self, other)

    def __eq__(self, other: object) -> "ndarray":  # type: ignore[override]
        return self._compared(np.equal, other)

    def __ne__(self, other: object) -> "ndarray":  # type: ignore[override]
        return self._compared(np.not_equal, other)

    all, any, argmax, argmin = map(_method, ["all", "any", "argmax", "argmin"])
    max, min, mean, prod, std, sum, var = map(_method, "max min mean prod std sum var".split())
    argsort, clip, conj, conjugate = map(_method, ["argsort", "clip", "conj", "conjugate"])
    cumprod, cumsum, diagonal, dot = map(_method, ["cumprod", "cumsum", "diagonal", "dot"])
    ravel, repeat, round = map(_method, ["ravel", "repeat", "round"])
    searchsorted, squeeze, swapaxes = map(_method, ["searchsorted", "squeeze", "swapaxes"])
    take, trace, argpartition, choose = map(_method, ["take", "trace", "argpartition", "choose"])
    put: Callable[..., None] = _method("put")  # type: ignore[assignment]
    nonzero = _indexing.nonzero
    item, tolist, tobytes, tofile = map(_on_host, ["item", "tolist", "tobytes", "tofile"])
    __round__, __trunc__, is_integer = map(_on_host, ["__round__", "__trunc__", "is_integer"])

    def __str__(self) -> str:
        return str(_reading.printed(self))

    def __repr__(self) -> str:
        return repr(_reading.printed(self))

    def __format__(self, spec: str) -> str:
        return format(_reading.printed(self), spec)

    def __bool__(self) -> bool:
        return bool(self._value())

    def __int__(self) -> int:
        return int(self._value())

    def __float__(self) -> float:
        return float(self._value())

    def __complex__(self) -> complex:
        return complex(self._value())

    def __index__(self) -> int:
        if self._shape or self.dtype.kind not in "iu":
            raise TypeError("only integer scalar arrays can be converted to a scalar index")
        return operator.index(self._value())

    def __hash__(self) -> int:
        if not self._is_scalar:
            raise TypeError("unhashable type: 'kiln.numpy.ndarray'")
        return hash(self._value())

    def reshape(self, *shape: Any, **kwargs: Any) -> "ndarray":
        found: ndarray = NATIVE["reshape"](self, shape[0] if len(shape) == 1 else shape, **kwargs)
        return found

    def transpose(self, *axes: Any) -> "ndarray":
        return _core.viewed(self, self._view.ghost.transpose(*axes))

    def flatten(self, order: str = "C") -> "ndarray":
        return _core.copied(self.ravel(order))

    def copy(self, order: str = "C") -> "ndarray":
        if order == "F":
            return _core.copied(self.T).T
        return _core.copied(self, is_scalar=self._is_scalar)

    def astype(
        self, dtype: DTypeLike, order: str = "K", casting: Any = "unsafe", copy: bool = True
    ) -> "ndarray":
        if not _core.is_supported(np.dtype(dtype)):
            lacked: ndarray = in_numpy(np.ndarray.astype, self[...], dtype, order, casting)
            return lacked
        wanted = _core.checked_dtype(dtype)
        if not np.can_cast(self.dtype, wanted, casting):
            raise TypeError(
                f"Cannot cast array data from {self.dtype!r} to {wanted!r} according to the rule "
                f"{casting!r}"
            )
        if order in ("C", "F") and self.ndim:
            ordered: ndarray = NATIVE["asarray"](self, wanted, order, copy=copy or None)
            return ordered
        if wanted == self.dtype and not copy:
            return self
        return _core.copied(self, wanted, self._is_scalar)

    def view(self, dtype: DTypeLike | None = None) -> "ndarray":
        wanted = self.dtype if dtype is None or dtype is ndarray else np.dtype(dtype)
        if wanted == self.dtype:
            return self if self._is_scalar else _core.viewed(self, self._view.ghost)
        is_native = wanted.isnative and _core.is_supported(wanted)
        if not is_native or (found := _core.reinterpreted(self, wanted)) is None:
            copy: ndarray = in_numpy(np.ndarray.view, NATIVE["asarray"](self), dtype)
            return copy
        return found[()] if self._is_scalar else found

    def fill(self, value: Any) -> None:
        _core.write(self, value)

    def sort(self, axis: int = -1, **kwargs: Any) -> None:
        _core.write(self, NATIVE["sort"](self, axis=operator.index(axis), **kwargs))

    def partition(self, *args: Any, **kwargs: Any) -> None:
        _core.write(self, in_numpy(np.partition, self, *args, **kwargs))

    def compress(self, condition: Any, *args: Any, **kwargs: Any) -> "ndarray":
        return _method("compress")(condition, self, *args, **kwargs)

    def to_device(self, device: str, /, *, stream: None = None) -> "ndarray":
        moved: ndarray = NATIVE["asarray"](self, device=device)
        return moved

    def device_array(self) -> DeviceArray:
        """The same memory, for the rest of Kiln."""
        data = _core.device_view(self)
        if data is None:
            raise ExportError("this is a view of a DeviceArray that has gaps; share a copy of it")
        _recording.admit(self._cell, is_shared=True)
        return data

    def _kiln_operand(self, is_output: bool) -> DeviceArray:
        """For evaluate(), which has ended before anything more is recorded."""
        if not is_output:
            return _core.readable(self)
        _core.check_writeable(self)
        return self.device_array()

    _value = _reading.value_of

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a device array cannot become a NumPy array without a copy")
        return np.asarray(_reading.read(self), dtype)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _core.readable(self).__dlpack_device__()

    def __dlpack__(
        self,
        *,
        stream: object = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        return self.device_array().__dlpack__(
            max_version=max_version, dl_device=dl_device, copy=copy
        )

    def __reduce__(self) -> tuple[Any, ...]:
        """By public names, since pickles are kept."""
        if self._is_scalar:
            return operator.getitem, (_core.copied(self), ())
        return self.__array_namespace__().asarray, (self._value(),)

    def __copy__(self) -> "ndarray":
        return self.copy()

    def __deepcopy__(self, memo: object) -> "ndarray":
        return self.copy()

    def __array_namespace__(self, *, api_version: str | None = None) -> ModuleType:
        if api_version not in (None, *API_VERSIONS):
            raise ValueError(f"version {api_version!r} of the Array API is not supported")
        return sys.modules[__package__]

    def __array_ufunc__(self, original: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        if method == "__call__" and (own := BY_ORIGINAL.get(original)):
            return own(*args, **kwargs)  # as for `alpha * x`, where `alpha` is NumPy's
        name = original.__name__
        is_numpys = getattr(np, name, None) is original
        function = NATIVE[name] if is_numpys and name in NATIVE else None
        if function is None or not hasattr(function, method):
            return in_numpy(
                original if method == "__call__" else getattr(original, method), *args, **kwargs
            )
        return getattr(function, method)(*args, **kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        name = f"{function.__module__}.{function.__name__}".removeprefix("numpy.")
        if name in NATIVE:
            return _method(name)(*args, **kwargs)
        return in_numpy(function, *args, **kwargs)


Array._subclass = ndarray
