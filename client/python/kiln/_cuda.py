"""Mapping the daemon's GPU memory into this process. Nothing else here loads the driver."""

import contextlib
import ctypes
import functools
import uuid
from collections.abc import Iterator
from ctypes import byref, c_int, c_size_t, c_uint64, c_void_p

from ._errors import ExportError

POSIX_FILE_DESCRIPTOR = 1
LOCATION_DEVICE = 1
READ_WRITE = 3
PROPERTIES_BYTES = 32  # of a CUmemAllocationProp


@functools.cache
def _driver() -> ctypes.CDLL:
    try:
        return ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        raise ExportError(f"sharing GPU memory needs the CUDA driver here: {error}") from None


def _call(name: str, *arguments: object) -> None:
    if result := getattr(_driver(), name)(*arguments):
        text = ctypes.c_char_p()
        _driver().cuGetErrorString(result, byref(text))
        cause = text.value.decode() if text.value else f"error {result}"
        raise ExportError(f"{name} failed in this process: {cause}")


@functools.cache
def gpu_of(name: str) -> "Gpu":
    """By its UUID, since this process may number its GPUs in another way than the daemon."""
    count, device, found = c_int(), c_int(), ctypes.create_string_buffer(16)
    _call("cuInit", 0)
    _call("cuDeviceGetCount", byref(count))
    for ordinal in range(count.value):
        _call("cuDeviceGet", byref(device), ordinal)
        _call("cuDeviceGetUuid_v2", found, device)
        if name.endswith(str(uuid.UUID(bytes=found.raw))):
            return Gpu(ordinal, device)
    raise ExportError(f"this process cannot see {name}; check CUDA_VISIBLE_DEVICES")


class Gpu:
    """Its primary context, which PyTorch and CuPy use too."""

    def __init__(self, ordinal: int, device: c_int) -> None:
        self.ordinal = ordinal
        self._context = c_void_p()
        _call("cuDevicePrimaryCtxRetain", byref(self._context), device)

    @contextlib.contextmanager
    def _current(self) -> Iterator[None]:
        _call("cuCtxPushCurrent_v2", self._context)
        try:
            yield
        finally:
            _driver().cuCtxPopCurrent_v2(byref(c_void_p()))

    def synchronize(self) -> None:
        with self._current():
            _call("cuCtxSynchronize")

    def map(self, descriptor: int, size: int, undo: contextlib.ExitStack) -> int:
        """Gives the address, and leaves the unmapping in `undo`."""
        handle, address, granule = c_uint64(), c_uint64(), c_size_t()
        properties = ctypes.create_string_buffer(PROPERTIES_BYTES)
        access = (c_int * 3)(LOCATION_DEVICE, self.ordinal, READ_WRITE)
        shared, zero = c_void_p(descriptor), c_uint64()
        with self._current():
            _call("cuMemImportFromShareableHandle", byref(handle), shared, POSIX_FILE_DESCRIPTOR)
            undo.callback(_driver().cuMemRelease, handle)
            _call("cuMemGetAllocationPropertiesFromHandle", properties, handle)
            _call("cuMemGetAllocationGranularity", byref(granule), properties, 0)
            length = c_size_t(-(-size // granule.value) * granule.value)
            _call("cuMemAddressReserve", byref(address), length, zero, zero, zero)
            undo.callback(_driver().cuMemAddressFree, address, length)
            _call("cuMemMap", address, length, zero, handle, zero)
            undo.callback(_driver().cuMemUnmap, address, length)
            _call("cuMemSetAccess", address, length, access, c_size_t(1))
        return address.value
