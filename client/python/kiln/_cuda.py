"""Mapping the daemon's GPU memory into this process. Nothing else here loads the driver."""

import contextlib
import ctypes
import functools
import sys
import uuid
from collections.abc import Iterator
from ctypes import byref, c_int, c_size_t, c_uint64, c_void_p

from ._errors import BrokenCaptureError, ExportError

POSIX_FILE_DESCRIPTOR = 1
LOCATION_DEVICE = 1
READ_WRITE = 3
PROPERTIES_BYTES = 32  # of a CUmemAllocationProp
CAPTURE_RELAXED = 2
ERROR_CAPTURE_UNSUPPORTED = 900
ERROR_CAPTURE_IMPLICIT = 906


@functools.cache
def _driver() -> ctypes.CDLL:
    try:
        return ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        raise ExportError(f"sharing GPU memory needs the CUDA driver here: {error}") from None


def _call(name: str, *arguments: object) -> None:
    result = getattr(_driver(), name)(*arguments)
    if result == ERROR_CAPTURE_UNSUPPORTED:
        raise BrokenCaptureError(
            f"{name} has broken the capture of a CUDA graph; while one lasts, use no array that "
            "was shared through DLPack, and make no new one"
        )
    if result:
        text = ctypes.c_char_p()
        _driver().cuGetErrorString(result, byref(text))
        cause = text.value.decode() if text.value else f"error {result}"
        raise ExportError(f"{name} failed in this process: {cause}")


def _borrowers_streams(ordinal: int) -> Iterator[int]:
    """Where a capture can be looked for, since the driver tells only of a stream that is named."""
    yield 0  # it answers for every blocking stream
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    with contextlib.suppress(AttributeError):  # not imported, or not yet wholly
        if torch and torch.cuda.is_initialized():
            yield torch.cuda.current_stream(ordinal).cuda_stream
            yield torch.cuda.graph.default_capture_stream.cuda_stream  # whichever thread uses it
    with contextlib.suppress(AttributeError):
        if cupy:
            yield cupy.cuda.get_current_stream(ordinal).ptr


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
        """In the relaxed mode, mapping and unmapping leave a capture alone."""
        mode = c_int(CAPTURE_RELAXED)
        _call("cuCtxPushCurrent_v2", self._context)
        _driver().cuThreadExchangeStreamCaptureMode(byref(mode))
        try:
            yield
        finally:
            _driver().cuThreadExchangeStreamCaptureMode(byref(mode))
            _driver().cuCtxPopCurrent_v2(byref(c_void_p()))

    def _undo(self, name: str, *arguments: object) -> None:
        with self._current():
            getattr(_driver(), name)(*arguments)

    def is_capturing(self) -> bool:
        state = c_int()
        with self._current():
            for stream in _borrowers_streams(self.ordinal):
                result = _driver().cuStreamIsCapturing(c_void_p(stream), byref(state))
                if result == ERROR_CAPTURE_IMPLICIT or (not result and state.value):
                    return True
        return False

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
            undo.callback(self._undo, "cuMemRelease", handle)
            _call("cuMemGetAllocationPropertiesFromHandle", properties, handle)
            _call("cuMemGetAllocationGranularity", byref(granule), properties, 0)
            length = c_size_t(-(-size // granule.value) * granule.value)
            _call("cuMemAddressReserve", byref(address), length, zero, zero, zero)
            undo.callback(self._undo, "cuMemAddressFree", address, length)
            _call("cuMemMap", address, length, zero, handle, zero)
            undo.callback(self._undo, "cuMemUnmap", address, length)
            _call("cuMemSetAccess", address, length, access, c_size_t(1))
        return address.value
