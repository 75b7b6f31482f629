"""What a recording is made of."""

import weakref
from types import CodeType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._connection import Connection
from .._device import DeviceArray
from ._views import Shape


class Cell(weakref.ref[Any]):
    """An array's memory, as statements know it. It has no data until its statement has run.

    Called, it gives the array that holds it, or None once only recorded statements can need it.
    Most cells are temporaries, which keep the defaults.
    """

    __slots__ = ("__dict__", "connection", "dtype", "shape")
    __hash__, __eq__, __ne__ = object.__hash__, object.__eq__, object.__ne__
    connection: Connection
    shape: Shape
    dtype: np.dtype[Any]
    data: DeviceArray | None = None
    error: Exception | None = None  # why its elements are undefined
    is_shared = False  # a DeviceArray has it too, so writes are not put off
    mirror: NDArray[Any] | None = None  # its elements on the host; with no data, it is made there
    positions: tuple[Any, Any] | None = None  # the key of a mask in it, and where that is true
    length: NDArray[Any] | None = None  # gets that of a selection, whose `shape` is its capacity
    picked_at = 0  # the count of the process's reads when an element was last picked


# An expression or an assignment, what fills its {}, whether it is an assignment, and the user's
# code that recorded it, with an instruction's offset. The first argument is the cell that it makes
# or changes. The others are cells, numbers and tuples of a view's bounds. Whoever records one holds
# its cells' arrays until then, or a cut might not store them. A plain tuple is quickest to make.
Statement = tuple[str, tuple[Any, ...], bool, CodeType, int]

CHECKED = "  # checks its indices"  # ends the text of one that the device may find wrong
SELECTS = "  # selects"  # and of one whose cell has a `length`


def place_of(statement: Statement) -> str:
    code, offset = statement[3:]
    line = next(line for start, end, line in code.co_lines() if start <= offset < end)
    return f"{code.co_filename}:{line}"
