"""Making device arrays, empty or as copies."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from ._call import Input
from ._connection import Connection, connection_to
from ._copies import contiguous, copy_to_pool, filled_block
from ._device import DeviceArray
from ._operand import Operand, array_operand, as_array
from ._shared import stand_in
from ._stream import byte_count


def empty_device(
    shape: int | Sequence[int], dtype: DTypeLike = np.float64, device: str | None = None
) -> DeviceArray:
    """A device array to be filled: by a call, or through DLPack."""
    layout = contiguous(array_operand("array", stand_in(shape, dtype))[0])
    # Copying nothing into the block finds out whether its daemon is still there.
    nothing = array_operand("array", np.empty(0, np.uint8))
    block = filled_block(connection_to(device), byte_count(layout), contiguous(nothing[0]), nothing)
    return DeviceArray(layout, block)


def copy_source(array: Input, connection: Connection) -> Operand:
    """The operand to copy `array` from. One that is on another device goes through the host."""
    if isinstance(array, DeviceArray) and array._connection is connection:
        return array._operand
    return array_operand("array", as_array("array", array))


def to_device(array: Input, device: str | None = None) -> DeviceArray:
    """A copy that stays on the device, in pooled memory."""
    connection = connection_to(device)
    return DeviceArray(*copy_to_pool(connection, copy_source(array, connection)))
