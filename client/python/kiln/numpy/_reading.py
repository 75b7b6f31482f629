"""Brings elements to the host, in as few calls as it can."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from .._device import DeviceArray
from . import _core, _recording
from ._core import Array
from ._sending import layout_of
from ._statements import SELECTS
from ._views import whole

if TYPE_CHECKING:
    from ._array import ndarray

SMALL_BYTES = 256 << 10  # copying more takes longer than a call does

scalar_reads = 1


def read(array: Array) -> NDArray[Any]:
    """A small array comes back with the call that computes it."""
    if array._known is not None:
        return np.array(array._known)
    cell, shape = array._cell, array._shape
    if 0 < math.prod(shape) * array.dtype.itemsize <= SMALL_BYTES:
        copy = _core.holder(cell.connection, shape, array.dtype)
        copy._cell.mirror = host = np.empty(shape, array.dtype)
        _recording.add(array._text + ".copy()", copy._arguments + array._arguments)
        _recording.flush()
        if not copy._cell.error:
            return host
    return _core.readable(array).numpy()


def value_of(array: Array) -> Any:
    """NumPy's scalar or array."""
    global scalar_reads
    if array._known is not None:
        return array._known
    host = read(array)
    if not array._is_scalar:
        return host
    scalar_reads += 1
    value: Any = host[()]
    if not array._cell.is_shared:
        array._known = value  # its phrase stays, as another thread may have taken half of it
    return value


def printed(array: Array) -> Any:
    """As value_of(), but what NumPy leaves out of a summary is neither copied nor touched."""
    options, size = np.get_printoptions(), math.prod(array._shape)
    if size <= options["threshold"] or size * array.dtype.itemsize <= SMALL_BYTES:
        return value_of(array)
    edge = max(options["edgeitems"], 1)
    keys = np.ix_(*(np.r_[:edge, n - edge : n] if n > edge else range(n) for n in array._shape))
    host = np.empty(array._shape, array.dtype)
    host[keys] = read(_core.as_array(array)[keys])
    return host


def pick(array: Array, text: str, arguments: tuple[Any, ...]) -> "ndarray":
    """One element of the array's cell, as a scalar.

    A loop that picks elements and reads scalars in turn is steered by them. So it gets a mirror of
    a small array, which serves until anything but a known element is written.
    """
    cell = array._cell
    mirror = cell.mirror
    if mirror is None and cell.picked_at != scalar_reads:
        is_small = math.prod(cell.shape) * cell.dtype.itemsize <= SMALL_BYTES
        if cell.picked_at and is_small and cell.shape and not (cell.is_shared or cell.error):
            with _recording.locked():
                mirror = cell.mirror = read(_core.with_view(array, whole(cell.shape)))
        cell.picked_at = scalar_reads
    if mirror is not None and _core.is_element(text, arguments):
        return _core.known(mirror[arguments[1]], cell.connection)
    return _core.computed(text, arguments, cell.connection, (), array.dtype, True)


def positions_of(mask: Array) -> "ndarray":
    """As `flatnonzero`, but not to be changed. One read serves all the uses of a mask."""
    cell, key = mask._cell, (mask._text, mask._arguments[1:])
    with _recording.locked():
        if cell.positions and cell.positions[0] == key:
            kept: ndarray = cell.positions[1]
            return kept
        room = _core.holder(cell.connection, (math.prod(mask._shape),), np.dtype(np.int64))
        room._cell.length = length = np.empty((), np.int64)
        _recording.add(f"flatnonzero({mask._text}){SELECTS}", room._arguments + mask._arguments)
        data = _recording.data_of(room._cell)
        layout = layout_of((int(length),), room.dtype)
        found = _core.adopted(DeviceArray(layout, data._operand[1]))
        if not cell.is_shared:
            cell.positions = key, found
        return found
