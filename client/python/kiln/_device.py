"""Arrays that stay on a device."""

import math
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ._connection import Buffer
from ._copies import copy_to_host
from ._library import numpy_dtype
from ._operand import Layout
from ._pool import Block
from ._views import indexed, transposed

# kiln.numpy adds a function that runs what it has recorded for the memory of device arrays.
before_outside_use: list[Callable[[], None]] = []


class DeviceArray:
    """An array on a device, from to_device(), open_named() or evaluate()."""

    __slots__ = ("__weakref__", "_connection", "_operand")

    def __init__(self, layout: Layout, block: Block[Buffer]) -> None:
        self._operand = layout, block
        self._connection = block.buffer.connection

    @property
    def shape(self) -> tuple[int, ...]:
        return self._operand[0].shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return numpy_dtype(self._operand[0].dtype)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def device(self) -> str:
        return self._connection.device

    @property
    def T(self) -> "DeviceArray":
        """A view with the axes reversed."""
        layout, block = self._operand
        return DeviceArray(transposed(layout), block)

    def __getitem__(self, index: Any) -> "DeviceArray":
        """A view, by ints, slices, None and the ellipsis. One element is a view too."""
        layout, distance = indexed(self._operand[0], index)
        return DeviceArray(layout, self._operand[1].shifted(distance))

    # Python would go by __getitem__, and libraries would then copy an element at a time.
    __iter__ = __reversed__ = None

    def numpy(self) -> NDArray[Any]:
        """A copy in ordinary memory."""
        return copy_to_host(*self._operand)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a device array cannot become a NumPy array without a copy")
        return np.asarray(self.numpy(), dtype)

    def __dlpack_device__(self) -> tuple[int, int]:
        from ._dlpack import device_of  # only now, as it slows a process's start

        return device_of(self._connection)

    def __dlpack__(
        self,
        *,
        stream: object = None,  # unused, since every call on the array has already ended
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        """For torch.from_dlpack() and its like, which then share the memory."""
        from ._dlpack import export

        for hook in before_outside_use:
            hook()
        self._operand[1].whole.is_exported |= not copy
        return export(*self._operand, max_version, dl_device, copy)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("an array of no dimensions has no length")
        return self.shape[0]

    def __bool__(self) -> bool:
        return bool(self.numpy())

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "a device array cannot be pickled; kiln.publish() it, and kiln.open_named() it in the "
            "other process"
        )

    def __repr__(self) -> str:
        return f"DeviceArray(shape={self.shape}, dtype={self.dtype}, device={self.device!r})"
