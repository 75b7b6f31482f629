"""Lending device arrays to other libraries.

NumPy makes the capsule, for an array at the device's address that it never reads, and the device
and dtype are then put right. So the deleter is NumPy's C code, which is safe on any thread and at
exit, as a ctypes callback would not be.
"""

import contextlib
import ctypes
import mmap
import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _library as lib
from ._call import forked_error
from ._connection import Buffer, Connection
from ._cuda import Gpu, gpu_of
from ._device import DeviceArray
from ._errors import Error, ExportError, NotFoundError
from ._making import copy_on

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
    """Maps it once, for as long as the pool or an array keeps it."""
    if buffer.address is not None:
        return buffer.address
    connection, descriptor = buffer.connection, ctypes.c_int()
    try:
        connection.check(lib.buffer_export(buffer.handle, ctypes.byref(descriptor)))
    except Error as error:
        if isinstance(error, NotFoundError):  # the pool is an earlier daemon's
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


def _end_loan(array: DeviceArray, key: object) -> None:
    """The borrower's kernels may still be queued, and the pool would reuse the memory at once."""
    connection = array._connection
    if connection.handle:
        with contextlib.suppress(ExportError):  # a context that has failed runs nothing more
            connection.loans[key]()
    del connection.loans[key]


def _carrier(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.dtype(f"u{dtype.itemsize}") if dtype.name in NARROW_CODES else dtype


class _Loan:
    """Keeps an array for as long as a capsule or its consumer needs it."""

    def __init__(self, array: DeviceArray) -> None:
        layout, block = self._operand = array._operand
        self.__array_interface__ = {
            "version": 3,
            "data": (_address_of(block.buffer) + block.offset, False),
            "typestr": _carrier(array.dtype).str,
            "shape": layout.shape,
            "strides": layout.strides,
        }
        if gpu := _gpu(array._connection):
            key = object()
            array._connection.loans[key] = gpu.synchronize
            weakref.finalize(self, _end_loan, array, key).atexit = False


def export(
    array: DeviceArray,
    max_version: tuple[int, int] | None,
    wanted_device: tuple[int, int] | None,
    copy: bool | None,
) -> object:
    view: NDArray[Any]
    if wanted_device == HOST and array.device != "cpu" and copy is not False:
        device, view, copy = HOST, array.numpy().view(_carrier(array.dtype)), True
    else:
        device = device_of(array._connection)
        if wanted_device not in {None, device}:
            raise ExportError(f"the array is on DLPack's device {device}, not {wanted_device}")
        if copy or not array.size:  # an empty buffer has no descriptor, but the pool's are not
            array = copy_on(array._connection, array)
        view = np.asarray(_Loan(array))

    capsule = view.__dlpack__(max_version=max_version)
    name = _capsule_name(capsule)
    managed = _capsule_pointer(capsule, name)
    head = _TensorHead.from_address(managed + TENSOR_OFFSETS[name])
    head.device = device
    head.dtype_code = NARROW_CODES.get(array.dtype.name, head.dtype_code)
    if copy and TENSOR_OFFSETS[name]:
        ctypes.c_uint64.from_address(managed + FLAGS_OFFSET).value |= IS_COPIED
    return capsule
