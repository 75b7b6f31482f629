"""NumPy arrays in memory that a device uses in place."""

import errno
import fcntl
import functools
import math
import mmap
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ._connection import Buffer, Connection
from ._errors import InvalidError, NoMemoryError
from ._finalizer import Finalizer
from ._library import dtype_code


class SharedMemory(mmap.mmap):
    """A sealed memfd. Each connection, even a forked child's, attaches it at its first use."""

    descriptor: int
    closer: Finalizer
    address: int
    buffers: dict[Connection, Buffer]

    def buffer_on(self, connection: Connection) -> Buffer:
        return self.buffers.get(connection) or self.buffers.setdefault(
            connection, connection.attach_buffer(self.descriptor)
        )


def allocate(size: int) -> SharedMemory:
    size = max(size, 1)
    descriptor = os.memfd_create("kiln", os.MFD_CLOEXEC | os.MFD_ALLOW_SEALING)
    try:
        os.ftruncate(descriptor, size)
        seals = fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_GROW | fcntl.F_SEAL_SEAL
        fcntl.fcntl(descriptor, fcntl.F_ADD_SEALS, seals)
        memory = SharedMemory(descriptor, size)
    except BaseException as error:
        os.close(descriptor)
        if isinstance(error, OSError) and error.errno == errno.ENOMEM:
            raise NoMemoryError(f"cannot map {size} bytes of shared memory") from None
        raise
    memory.closer = Finalizer()
    memory.closer.__del__ = functools.partial(os.close, descriptor)
    memory.descriptor = descriptor
    memory.address = np.frombuffer(memory, np.uint8).ctypes.data
    memory.buffers = {}
    return memory


def memory_of(array: NDArray[Any]) -> SharedMemory | None:
    owner: object = array.base
    while owner is not None and not isinstance(owner, SharedMemory):
        owner = getattr(owner, "base", None)
    return owner


def stand_in(shape: int | Sequence[int], dtype: DTypeLike) -> NDArray[Any]:
    """An array that takes no memory, so that NumPy checks the shape and the dtype."""
    element = np.empty((), dtype)
    try:
        return np.broadcast_to(element, shape)
    except ValueError as error:
        raise InvalidError(f"no array has the shape {shape}: {error}") from None


def empty(shape: int | Sequence[int], dtype: DTypeLike = np.float64) -> NDArray[Any]:
    """An array that calls read and write with no copy, as they do its views.

    It stays shared across a fork: parent and child see each other's writes.
    """
    element = np.dtype(dtype)
    if not dtype_code(element):
        raise TypeError(f"Kiln has no dtype {element}")
    lengths = stand_in(shape, element).shape
    return np.ndarray(lengths, element, allocate(math.prod(lengths) * element.itemsize))
