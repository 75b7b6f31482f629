"""Lending device arrays to other libraries.

NumPy makes the capsule, from an array that points at the device's address but is never read. The
device and the dtype in the capsule are then corrected. That way the deleter is NumPy's C code,
which is safe on any thread and at exit, as a ctypes callback would not be.
"""

import contextlib
import ctypes
import mmap
import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _library as lib
from ._connection import Buffer, Connection
from ._copies import copy_to_host, copy_to_pool
from ._cuda import Gpu, gpu_of
from ._errors import Error, ExportError, NotFoundError, forked_error
from ._finalizer import Finalizer
from ._operand import Layout
from ._pool import Block

HOST = 1, 0
CUDA = 2
NARROW_CODES = {"bfloat16": 4, "float8_e4m3fn": 10, "float8_e5m2": 12}
TENSOR_OFFSETS = {b"dltensor": 0, b"dltensor_versioned": 32}
FLAGS_OFFSET = 24  # in the versioned form
IS_COPIED = 2

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _TensorHead(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("dtype_code", ctypes.c_uint8),
    )


def _gpu(connection: Connection) -> Gpu | None:
    if not connection.handle:
        raise forked_error("this")
    name = lib.device_uuid(connection.handle).decode()
    return gpu_of(name) if name else None


def device_of(connection: Connection) -> tuple[int, int]:
    gpu = _gpu(connection)
    return (CUDA, gpu.ordinal) if gpu else HOST


def _unmap(connection: Connection, undo: contextlib.ExitStack) -> None:
    if connection.handle:  # a forked child cannot use its parent's CUDA
        undo.close()


def _address_of(buffer: Buffer) -> int:
    """Maps the buffer into this process at the first call. It stays mapped until it is dropped."""
    if buffer.address is not None:
        return buffer.address
    connection, descriptor = buffer.connection, ctypes.c_int()
    try:
        connection.call(lib.buffer_export, buffer.handle, ctypes.byref(descriptor))
    except Error as error:
        if isinstance(error, NotFoundError):  # the pool's buffers went with their daemon
            connection.pool.forget()
        raise ExportError(str(error)) from error
    size = lib.buffer_size(buffer.handle)
    with open(descriptor.value, "rb", buffering=0), contextlib.ExitStack() as undo:
        if gpu := _gpu(connection):
            buffer.address = gpu.map(descriptor.value, size, undo)
        else:
            pages = undo.enter_context(mmap.mmap(descriptor.value, size))
            buffer.address = ctypes.addressof(ctypes.c_char.from_buffer(pages))
        weakref.finalize(buffer, _unmap, connection, undo.pop_all()).atexit = False
    return buffer.address


def _carrier(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """NumPy exports no narrow float, so one travels as an unsigned integer of its size."""
    return np.dtype(f"u{dtype.itemsize}") if dtype.name in NARROW_CODES else dtype


class _Loan(Finalizer):
    """Keeps a block for as long as a capsule or its consumer needs it."""

    def __init__(self, layout: Layout, block: Block[Buffer]) -> None:
        self._block = block
        connection = block.buffer.connection
        self.__array_interface__ = {
            "version": 3,
            "data": (_address_of(block.buffer) + block.offset, False),
            "typestr": _carrier(lib.numpy_dtype(layout.dtype)).str,
            "shape": layout.shape,
            "strides": layout.strides,
        }
        if gpu := _gpu(connection):
            connection.loans.lend(block, self, gpu)


def export(
    layout: Layout,
    block: Block[Buffer],
    max_version: tuple[int, int] | None,
    wanted_device: tuple[int, int] | None,
    copy: bool | None,
) -> object:
    connection, dtype = block.buffer.connection, lib.numpy_dtype(layout.dtype)
    view: NDArray[Any]
    if wanted_device == HOST and connection.device != "cpu" and copy is not False:
        device, view, copy = HOST, copy_to_host(layout, block).view(_carrier(dtype)), True
    else:
        device = device_of(connection)
        if wanted_device not in {None, device}:
            raise ExportError(f"the array is on DLPack's device {device}, not {wanted_device}")
        # An empty array's own buffer may have no descriptor to export, but the pool's all do.
        if copy or 0 in layout.shape:
            layout, block = copy_to_pool(connection, (layout, block))
        view = np.asarray(_Loan(layout, block))

    capsule = view.__dlpack__(max_version=max_version)
    name = _capsule_name(capsule)
    managed = _capsule_pointer(capsule, name)
    head = _TensorHead.from_address(managed + TENSOR_OFFSETS[name])
    head.device = device
    head.dtype_code = NARROW_CODES.get(dtype.name, head.dtype_code)
    if copy and TENSOR_OFFSETS[name]:
        ctypes.c_uint64.from_address(managed + FLAGS_OFFSET).value |= IS_COPIED
    return capsule
