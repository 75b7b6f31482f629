"""An array's state, and the three things that all else comes to: making, viewing and writing."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from .. import _library as lib
from .._device import DeviceArray
from .._making import to_device
from . import _recording
from ._statements import Memory
from ._views import Phrase, Shape, View, view_of, whole

if TYPE_CHECKING:
    from ._array import ndarray

NUMBERS = bool, int, float, complex


class Array:
    """The fields of an ndarray, which is its one subclass."""

    __slots__ = ("__weakref__", "_is_scalar", "_memory", "_view", "dtype")
    _is_scalar: bool  # NumPy would have given a scalar, which `+=` does not change
    _memory: Memory
    _view: View
    dtype: np.dtype[Any]
    subclass: "type[ndarray]"


def _new(memory: Memory, view: View, is_scalar: bool = False) -> "ndarray":
    array = object.__new__(Array.subclass)
    array._memory, array._view, array._is_scalar = memory, view, is_scalar
    array.dtype = memory.cell.dtype
    return array


def is_supported(dtype: np.dtype[Any]) -> bool:
    return bool(lib.dtype_code(dtype))


def checked_dtype(dtype: Any) -> np.dtype[Any]:
    found = np.dtype(dtype)
    if not is_supported(found):
        raise TypeError(f"Kiln lacks the dtype {found}")
    return lib.numpy_dtype(lib.dtype_code(found))


def cast(text: str, dtype: np.dtype[Any]) -> str:
    return f"{dtype_name(dtype)}({text})"


_names: dict[np.dtype[Any], str] = {}


def dtype_name(dtype: np.dtype[Any]) -> str:
    """NumPy takes microseconds to give it."""
    return _names.get(dtype) or _names.setdefault(dtype, dtype.name)


def phrase_of(array: Array) -> Phrase:
    view = array._view
    return view.text, (array._memory, *view.numbers)


def scalar_phrase(value: np.generic | NDArray[Any]) -> Phrase:
    return cast("{}", value.dtype), (value.item(),)


def computed(
    text: str,
    arguments: tuple[Any, ...],
    shape: Shape,
    dtype: np.dtype[Any],
    is_scalar: bool = False,
    device: str | None = None,
) -> "ndarray":
    view = whole(shape)
    return _new(_recording.define(text, arguments, shape, dtype, device), view, is_scalar)


def copied(array: Array, dtype: np.dtype[Any] | None = None, is_scalar: bool = False) -> "ndarray":
    text, arguments = phrase_of(array)
    dtype = array.dtype if dtype is None else dtype
    return computed(cast(text, dtype) + ".copy()", arguments, array._view.shape, dtype, is_scalar)


def viewed(array: Array, ghost: NDArray[Any]) -> "ndarray":
    """`ghost` is a view of the array's own."""
    memory = copied(array)._memory if array._is_scalar else array._memory
    return _new(memory, view_of(ghost, array._view.frame, memory.cell.shape))


def read_only(array: Array) -> "ndarray":
    ghost = array._view.ghost.view()
    ghost.flags.writeable = False
    return viewed(array, ghost)


def adopted(data: DeviceArray, is_shared: bool = False, is_scalar: bool = False) -> "ndarray":
    _recording.check_ours(data._connection)
    memory = Memory(data._connection, data.shape, data.dtype)
    memory.cell.data, memory.is_shared = data, is_shared
    return _new(memory, whole(data.shape), is_scalar)


def uploaded(host: NDArray[Any] | np.generic, device: str | None = None) -> "ndarray":
    dtype = checked_dtype(host.dtype)
    if host.ndim or isinstance(host, np.ma.MaskedArray):
        _recording.before_upload(host.nbytes)
        return adopted(to_device(host, device))
    return computed(*scalar_phrase(host), (), dtype, isinstance(host, np.generic), device)


def as_array(value: Any) -> "ndarray":
    if isinstance(value, Array.subclass):
        return value
    if isinstance(value, DeviceArray):
        return adopted(value, is_shared=True)
    return uploaded(value if isinstance(value, np.generic) else np.asanyarray(value))


def device_view(array: Array) -> DeviceArray | None:
    """None if strides cannot express it, as for a reshape of a DeviceArray that has gaps."""
    data, view = _recording.data_of(array._memory), array._view
    if view is whole(data.shape):
        return data
    layout, block = data._operand
    itemsize = array.dtype.itemsize
    if not has_dense_memory(array):
        return None
    strides = tuple(stride * itemsize for stride in view.ghost.strides)
    layout = layout._replace(shape=view.shape, strides=strides)
    return DeviceArray(layout, block.shifted(view.offset * itemsize if view.size else 0))


def has_dense_memory(array: Array) -> bool:
    data = array._memory.cell.data
    if data is None or not array._memory.is_shared:
        return True
    dense = whole(data.shape).ghost.strides
    return all(
        length < 2 or stride == step * array.dtype.itemsize
        for length, stride, step in zip(data.shape, data._operand[0].strides, dense, strict=True)
    )


def readable(array: Array) -> DeviceArray:
    """Its elements, which may be a copy."""
    data = device_view(array)
    return _recording.data_of(copied(array)._memory) if data is None else data


def check_writeable(array: Array) -> None:
    if not array._view.ghost.flags.writeable:
        raise ValueError("assignment destination is read-only")


def value_phrase(value: Any, target: Array, shape: Shape) -> Phrase:
    """For assigning to elements of `target` that have this shape."""
    if not isinstance(value, Array | DeviceArray):
        host = np.empty(np.shape(value), target.dtype)
        host[...] = value
        if not host.ndim:
            return scalar_phrase(host)
        value = uploaded(host, target._memory.cell.connection.device)
    array = as_array(value)
    own = array._view.shape
    if own and own != shape:
        extra = max(len(own) - len(shape), 0)
        pairs = zip(own[::-1], (1,) * extra + shape if not shape else shape[::-1], strict=False)
        if set(own[:extra]) - {1} or any(length not in (1, room) for length, room in pairs):
            raise ValueError(f"could not broadcast input array from shape {own} into shape {shape}")
        array = viewed(array, array._view.ghost[(0,) * extra + (...,)])
    if array._memory.is_shared and target._memory.is_shared and array._memory is not target._memory:
        array = copied(array)  # they may overlap
    text, arguments = phrase_of(array)
    return text if array.dtype == target.dtype else cast(text, target.dtype), arguments


def write(target: Array, value: Any) -> None:
    """As `target[...] = value`."""
    check_writeable(target)
    view = target._view
    if isinstance(value, Array) and value._view is view and value._memory is target._memory:
        return  # the last step of `x[1:] += 1`
    if not view.is_regular and not has_dense_memory(target):  # its text would name a copy
        entire = _new(target._memory, whole(target._memory.cell.shape))
        dense = copied(entire)
        write(_new(dense._memory, view), value)
        write(entire, dense)
        return
    text, arguments = value_phrase(value, target, view.shape)
    if view.size and not target._memory.cell.shape:
        _recording.change(f"{{}}[...] = {text}", (target._memory, *arguments))
    elif view.size:
        left = view.text + "[...]" if view.is_regular else view.text
        _recording.change(f"{left} = {text}", (target._memory, *view.numbers, *arguments))


def deliver(result: Any, out: Any, casting: Any = "same_kind") -> Any:
    """Carries out a function's `out`, which may be a NumPy array."""
    if isinstance(out, tuple):
        (out,) = out
    if out is None:
        return result
    if not isinstance(out, Array | np.ndarray):
        raise TypeError("return arrays must be of ArrayType")
    if result.dtype != out.dtype and not np.can_cast(result.dtype, out.dtype, casting):
        raise TypeError(
            f"Cannot cast output from {result.dtype} to {out.dtype} with casting rule {casting!r}"
        )
    if isinstance(out, np.ndarray):
        np.copyto(out, np.asarray(result), casting)
    elif result.ndim > len(out._view.shape):
        raise ValueError(f"an output of shape {out._view.shape} cannot hold {result.shape}")
    else:
        write(out, result)
    return out
