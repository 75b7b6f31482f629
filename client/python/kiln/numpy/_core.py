"""An array's state, and the three things that all else comes to: making, viewing and writing."""

import functools
import math
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from .. import _library as lib
from .._connection import Connection, connection_to
from .._device import DeviceArray
from .._making import to_device
from . import _recording
from ._recording import add
from ._sending import interruption, layout_of
from ._statements import Cell
from ._views import Phrase, Shape, View, ghost_at, slice_of, view_of, whole

if TYPE_CHECKING:
    from ._array import ndarray

NUMBERS = bool, int, float, complex
_PYTHONS: dict[str, Any] = {"b": bool, "i": int, "u": int, "c": complex}  # by a dtype's kind


class Array:
    """The fields of an ndarray, which is its one subclass."""

    __slots__ = (
        "__weakref__",
        "_arguments",
        "_base",
        "_cell",
        "_dtype",
        "_is_scalar",
        "_known",
        "_place",
        "_shape",
        "_text",
    )
    _cell: Cell
    _base: "Array | None"  # the cell's holder, unless this is
    _place: View | tuple[Any, ...] | None  # in the cell: a View, a slice's items, or None for all
    _shape: Shape
    _text: str  # with `_arguments`, the Phrase for its elements
    _arguments: tuple[Any, ...]
    _is_scalar: bool  # NumPy would have given a scalar, which `+=` does not change
    _known: Any  # such a scalar's value, if the host has it; its cell may then never be made
    _dtype: np.dtype[Any]
    _subclass: "type[ndarray]"

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._dtype

    @property
    def _view(self) -> View:
        """Most arrays never need one."""
        place = self._place
        if place is None:
            return whole(self._shape)
        if isinstance(place, tuple):
            bounds = self._arguments[1] if len(self._arguments) > 1 else ()
            place = self._place = slice_of(self._cell.shape, place, self._text, bounds)
        return place


_allocate = object.__new__


def computed(
    text: str,
    arguments: tuple[Any, ...],
    connection: Connection,
    shape: Shape,
    dtype: np.dtype[Any],
    is_scalar: bool = False,
) -> "ndarray":
    """The expression must not be a view of another array. With none, the cell stays empty."""
    array = _allocate(Array._subclass)
    array._cell = cell = Cell(array)
    cell.connection = connection
    cell.shape = array._shape = shape
    cell.dtype = array._dtype = dtype
    array._base = array._known = array._place = None
    array._arguments = own = (cell,)
    array._text, array._is_scalar = "{}", is_scalar
    if text:
        add(text, own + arguments)
    return array


holder = functools.partial(computed, "", ())


def placed(source: Array, place: Any, text: str, bounds: Shape, shape: Shape) -> "ndarray":
    """A view of the same cell."""
    array, cell, base = _allocate(Array._subclass), source._cell, source._base
    array._cell, array._place, array._base = cell, place, source if base is None else base
    array._is_scalar, array._known, array._text = False, None, text
    array._arguments = (cell, bounds) if bounds else (cell,)
    array._shape, array._dtype = shape, cell.dtype
    return array


def with_view(source: Array, view: View) -> "ndarray":
    array = placed(source, view, view.text, view.bounds, view.shape)
    if view.part:
        array._dtype = np.finfo(array.dtype).dtype
    return array


def become(array: Array, other: Array) -> None:
    """Gives an array the memory and the view of another."""
    array._base = None if other._base is array else other if other._base is None else other._base
    array._cell, array._place, array._shape = other._cell, other._place, other._shape
    array._text, array._arguments, array._known = other._text, other._arguments, None


def is_supported(dtype: np.dtype[Any]) -> bool:
    return bool(lib.dtype_code(dtype))


def checked_dtype(dtype: Any) -> np.dtype[Any]:
    found = np.dtype(dtype)
    if not is_supported(found):
        raise TypeError(f"Kiln lacks the dtype {found}")
    return lib.numpy_dtype(lib.dtype_code(found))


def cast(text: str, dtype: np.dtype[Any]) -> str:
    return f"{dtype_name(dtype)}({text})"


@functools.cache
def dtype_name(dtype: np.dtype[Any]) -> str:
    """NumPy takes microseconds to give it."""
    return dtype.name


@functools.cache
def _number_text(dtype: np.dtype[Any]) -> str:
    return cast("{}", dtype)


def scalar_phrase(value: np.generic | NDArray[Any]) -> Phrase:
    return _number_text(value.dtype), (value.item(),)


def known(value: np.generic, connection: Connection) -> "ndarray":
    """A scalar that goes to programs as a number."""
    array = computed("", (), connection, (), value.dtype, True)
    number = _PYTHONS.get(array._dtype.kind, float)(value)  # item() takes five times as long
    array._known, array._text, array._arguments = value, _number_text(array._dtype), (number,)
    return array


def copied(array: Array, dtype: np.dtype[Any] | None = None, is_scalar: bool = False) -> "ndarray":
    dtype = array.dtype if dtype is None else dtype
    text = f"{dtype_name(dtype)}({array._text}).copy()"
    return computed(text, array._arguments, array._cell.connection, array._shape, dtype, is_scalar)


def cell_of(array: Array) -> Cell:
    """For writing or sharing, after which the host no longer knows a scalar."""
    if array._known is not None:
        become(array, copied(array))
    return array._cell


def viewed(array: Array, ghost: NDArray[Any], part: str = "") -> "ndarray":
    """`ghost` is a view of the array's own."""
    source = copied(array) if array._is_scalar else array
    view = source._view
    return with_view(source, view_of(ghost, view.frame, source._cell.shape, part or view.part))


def read_only(array: Array, is_so: bool = True) -> "ndarray":
    view = array._view
    return viewed(array, ghost_at(view.offset, view.shape, view.ghost.strides, not is_so))


def adopted(data: DeviceArray, is_shared: bool = False, is_scalar: bool = False) -> "ndarray":
    _recording.check_ours(data._connection)
    array = holder(data._connection, data.shape, data.dtype, is_scalar)
    array._cell.data = data
    _recording.admit(array._cell, is_shared)
    return array


def uploaded(host: NDArray[Any] | np.generic, device: str | None = None) -> "ndarray":
    dtype = checked_dtype(host.dtype)
    if host.ndim or isinstance(host, np.ma.MaskedArray):
        _recording.before_upload(host.nbytes)
        return adopted(to_device(host, device))
    if isinstance(host, np.generic):
        return known(host, connection_to(device))
    return computed(*scalar_phrase(host), connection_to(device), (), dtype)


def as_array(value: Any) -> "ndarray":
    if isinstance(value, Array._subclass):
        return value
    if isinstance(value, DeviceArray):
        return adopted(value, is_shared=True)
    return uploaded(value if isinstance(value, np.generic) else np.asanyarray(value))


def device_view(array: Array) -> DeviceArray | None:
    """None if strides cannot express it, as for a reshape of a DeviceArray that has gaps."""
    data, view = _recording.data_of(cell_of(array)), array._view
    if view is whole(data.shape):
        return data
    layout, block = data._operand
    if not has_dense_memory(array):
        return None
    strides = tuple(stride * data.dtype.itemsize for stride in view.ghost.strides)
    layout = layout._replace(dtype=lib.dtype_code(array.dtype), shape=view.shape, strides=strides)
    return DeviceArray(layout, block.shifted(_first_byte(array)))


def reinterpreted(array: "ndarray", dtype: np.dtype[Any]) -> "ndarray | None":
    """A view of its bytes, as another cell that shares them. None if they would be misaligned."""
    array = copied(array) if array._is_scalar else array
    cell, view, size = array._cell, array._view, dtype.itemsize
    like = as_strided(np.empty(1, array.dtype), array.shape, array.strides).view(dtype)
    start = _first_byte(array)
    if not has_dense_memory(array) or any(step % size for step in (start, *like.strides)):
        return None
    shape = cell.shape
    if not shape or shape[-1] * cell.dtype.itemsize % size:
        shape = (math.prod(shape),)
    shape = (*shape[:-1], shape[-1] * cell.dtype.itemsize // size)
    block = with_view(array, whole(cell.shape)).device_array()._operand[1]
    other = adopted(DeviceArray(layout_of(shape, dtype), block), is_shared=True)
    steps = tuple(stride // size for stride in like.strides)
    return viewed(other, ghost_at(start // size, like.shape, steps, view.is_writeable))


def _first_byte(array: Array) -> int:
    view = array._view
    start = view.offset * array._cell.dtype.itemsize + (view.part == "imag") * array.dtype.itemsize
    return start if view.size else 0


def has_dense_memory(array: Array) -> bool:
    data = array._cell.data
    if data is None or not array._cell.is_shared:
        return True
    dense = whole(data.shape).ghost.strides
    return all(
        length < 2 or stride == step * data.dtype.itemsize
        for length, stride, step in zip(data.shape, data._operand[0].strides, dense, strict=True)
    )


def readable(array: Array) -> DeviceArray:
    """Its elements, which may be a copy."""
    data = device_view(array)
    return _recording.data_of(copied(array)._cell) if data is None else data


def check_writeable(array: Array) -> None:
    if not array._view.is_writeable:
        raise ValueError("assignment destination is read-only")


def apart_from(target: Array, value: Any) -> Any:
    """A copy of a value that may be another array over the target's memory."""
    value = as_array(value) if type(value) is DeviceArray else value
    is_other = isinstance(value, Array) and value._cell is not target._cell
    return copied(value) if is_other and value._cell.is_shared and target._cell.is_shared else value


def value_phrase(value: Any, target: Array, shape: Shape) -> Phrase:
    """For assigning to elements of `target` that have this shape."""
    if type(value) in (int, float) and target._dtype.char in "fd":
        return _number_text(target._dtype), (float(value),)
    if not isinstance(value, (Array, DeviceArray)):
        host = np.empty(np.shape(value), target.dtype)
        host[...] = value
        if not host.ndim:
            return scalar_phrase(host)
        value = uploaded(host, target._cell.connection.device)
    array = as_array(value)
    own = array._shape
    if own and own != shape:
        extra = max(len(own) - len(shape), 0)
        pairs = zip(own[::-1], (1,) * extra + shape if not shape else shape[::-1], strict=False)
        if set(own[:extra]) - {1} or any(length not in (1, room) for length, room in pairs):
            raise ValueError(f"could not broadcast input array from shape {own} into shape {shape}")
        array = viewed(array, array._view.ghost[(0,) * extra + (...,)])
    text = array._text
    return text if array.dtype == target.dtype else cast(text, target.dtype), array._arguments


def _write_irregular(target: Array, value: Any) -> bool:
    """False if an assignment to its text will do."""
    view, cell = target._view, target._cell
    if not has_dense_memory(target):  # its text would name a copy
        entire = with_view(target, whole(cell.shape))
        dense = copied(entire)
        write(with_view(dense, view), value)
        write(entire, dense)
        return True
    if view.part:  # no program can assign to it, so its memory is passed as real numbers
        staged = copied(target)
        write(staged, value)
        with _recording.locked():
            reals = adopted(readable(target), is_shared=True)
            cell.mirror = None
            try:
                write(reals, staged)
            except BaseException as cause:
                cell.error = None if cell.is_shared else interruption(cause)
                raise
    return bool(view.part)


def write(target: Array, value: Any) -> None:
    """As `target[...] = value`."""
    if value is target:
        check_writeable(target)
        return
    if not target._shape or isinstance(target._place, View):
        check_writeable(target)
        cell_of(target)
        if not target._view.is_regular and _write_irregular(target, value):
            return
    text = target._text if target._cell.shape else "{}"
    arguments = target._arguments if target._cell.shape else (target._cell,)
    store(target, text if text[-1] == "]" else text + "[...]", arguments, target._shape, value)


def store(array: Array, left: str, arguments: tuple[Any, ...], shape: Shape, value: Any) -> None:
    """Assigns to a phrase for some elements of the array's cell."""
    if array._cell.is_shared:
        value = apart_from(array, value)
    if isinstance(value, Array) and value._dtype is array._dtype and value._shape == shape:
        right, filling = value._text, value._arguments
        if right == left and filling == arguments:
            return  # the last step of `x[1:] += 1`
    else:
        right, filling = value_phrase(value, array, shape)
    if 0 in shape:
        return
    element = None
    if not shape and is_element(left, arguments):
        if isinstance(value, Array):
            if value._known is not None and value._dtype == array._dtype:
                element = arguments[1], value._known
        elif type(filling[0]) is not Cell:
            element = arguments[1], filling[0]
    _recording.change(f"{left} = {right}", arguments + filling, element)


def is_element(text: str, arguments: tuple[Any, ...]) -> bool:
    """Whether the bounds in this phrase of no dimensions are an index of its cell."""
    return text.startswith("{}[{}, ") and len(arguments) == 2


def deliver(result: Any, out: Any, casting: Any = "same_kind") -> Any:
    """Carries out a function's `out`, which may be a NumPy array."""
    if type(out) is tuple:
        (out,) = out
    if out is None:
        return result
    if not isinstance(out, (Array, np.ndarray)):
        raise TypeError("return arrays must be of ArrayType")
    if result.dtype != out.dtype and not np.can_cast(result.dtype, out.dtype, casting):
        raise TypeError(
            f"Cannot cast output from {result.dtype} to {out.dtype} with casting rule {casting!r}"
        )
    if isinstance(out, np.ndarray):
        np.copyto(out, np.asarray(result), casting)
    elif len(result.shape) > len(out._shape):
        raise ValueError(f"an output of shape {out._shape} cannot hold {result.shape}")
    else:
        write(out, result)
    return out
