"""libkiln, as kiln.h declares it. ctypes releases the GIL around each call."""

import ctypes
import functools
import os
from ctypes import c_char_p, c_double, c_int, c_int64, c_size_t, c_uint32, c_uint64, c_void_p
from typing import Any

import numpy as np

from ._errors import InvalidError

SONAME = "libkiln.so.0"
MAX_DIMS = 8
MAX_OUTPUTS = 16
TIMEOUT = 12
FOREVER = -1
ON_DEVICE = 2
VIEW, MEMORY, STREAMED, BOOL, INT, FLOAT, COMPLEX = range(1, 8)
STRIDED, BYTE_SWAPPED = 1, 2


class Options(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("socket", c_char_p),
        ("device", c_char_p),
        ("daemon", c_char_p),
        ("spin_us", c_int64),
        ("waiting", c_void_p),
        ("waiting_context", c_void_p),
        ("waiting_thread", c_int64),
        ("whole_call_bytes", c_uint64),
    )


class Arg(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("name", c_char_p),
        ("kind", c_int),
        ("dtype", c_int),
        ("ndim", c_uint32),
        ("shape", c_int64 * MAX_DIMS),
        ("strides", c_int64 * MAX_DIMS),
        ("buffer", c_void_p),
        ("offset", c_uint64),
        ("data", c_void_p),
        ("transfer", c_void_p),
        ("low", c_uint64),
        ("high", c_uint64),
        ("real", c_double),
        ("imag", c_double),
        ("flags", c_uint64),
    )


class RawTimings(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("queue_us", c_double),
        ("compile_us", c_double),
        ("transfer_us", c_double),
        ("kernel_us", c_double),
        ("total_us", c_double),
        ("bytes", c_uint64),
        ("tiers", c_uint64),
    )


class NamedInfo(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("owner", c_char_p),
        ("group", c_char_p),
        ("device", c_char_p),
        ("dtype", c_int),
        ("ndim", c_uint32),
        ("shape", c_int64 * MAX_DIMS),
    )


EachNamed = ctypes.CFUNCTYPE(None, c_void_p, ctypes.POINTER(NamedInfo))


def _wheel_programs() -> str | None:
    """Their folder, if this package came with them."""
    if not os.path.isdir(os.path.join(os.path.dirname(__file__), "../kiln_gpu")):
        return None
    import kiln_gpu

    kiln_gpu.name_cuda_folders()
    return os.path.join(kiln_gpu.PREFIX, "bin")


_own_programs = _wheel_programs()


def find_daemon() -> str | None:
    """The wheel's kilnd, or that on PATH. Importing shutil for which() outlasts a first call."""
    for folder in filter(None, [_own_programs, *os.get_exec_path()]):
        path = os.path.join(folder, "kilnd")
        if os.path.isfile(path) and os.access(path, os.X_OK):
            return os.path.realpath(path)
    return None


def _load() -> ctypes.CDLL:
    path = os.environ.get("KILN_LIBRARY")
    if not path and (daemon := find_daemon()):
        beside = os.path.join(os.path.dirname(daemon), "../lib", SONAME)
        path = beside if os.path.exists(beside) else None
    try:
        return ctypes.CDLL(path or SONAME)
    except OSError as error:
        raise ImportError(
            f"cannot load libkiln ({error}); install Kiln, put its kilnd on PATH, "
            "or name the library in KILN_LIBRARY"
        ) from None


_library = _load()


def _declare(name: str, result: Any, *parameters: Any) -> Any:
    try:
        function = _library[f"kiln_{name}"]
    except AttributeError as error:
        raise ImportError(f"libkiln is older than this package ({error})") from None
    function.restype = result
    function.argtypes = parameters
    return function


_CALL = (c_void_p, c_char_p, c_void_p, c_size_t, c_void_p, c_size_t, c_void_p)
dtype_name = _declare("dtype_name", c_char_p, c_int)
dtype_from_name = _declare("dtype_from_name", c_int, c_char_p)
connect = _declare("connect", c_int, c_void_p, c_void_p)
close = _declare("close", None, c_void_p)
finish_compiling = _declare("finish_compiling", c_int, c_void_p, c_int64)
trim = _declare("trim", c_int, c_void_p, c_int64)
error = _declare("error", c_char_p, c_void_p)
device = _declare("device", c_char_p, c_void_p)
device_uuid = _declare("device_uuid", c_char_p, c_void_p)
socket = _declare("socket", c_char_p, c_void_p)
buffer_create = _declare("buffer_create", c_int, c_void_p, c_int, c_uint64, c_void_p)
buffer_attach = _declare("buffer_attach", c_int, c_void_p, c_int, c_void_p)
buffer_size = _declare("buffer_size", c_uint64, c_void_p)
buffer_export = _declare("buffer_export", c_int, c_void_p, c_void_p)
buffer_release = _declare("buffer_release", None, c_void_p)
stream_open = _declare("stream_open", c_int, c_void_p, c_void_p)
stream_close = _declare("stream_close", None, c_void_p)
describe = _declare("describe", c_int, *_CALL)
prepare = _declare("prepare", c_int, *_CALL)
sized_by_scalars = _declare("sized_by_scalars", c_int, c_void_p)
selected_with = _declare("selected_with", c_int, c_void_p, c_size_t)
takes_capacity = _declare("takes_capacity", c_int, c_void_p)
run = _declare("run", c_int, *_CALL)
# Twice as quick to call, but only with what converted() gives.
run_converted = _declare("run", c_int)
run_converted.argtypes = None
submit = _declare("submit", c_int, *_CALL)
wait = _declare("wait", c_int, c_void_p, c_uint64, c_int64, c_void_p)
cancel = _declare("cancel", c_int, c_void_p, c_uint64)
publish = _declare("publish", c_int, c_void_p, c_void_p, c_char_p)
open_named = _declare("open_named", c_int, c_void_p, c_char_p, c_void_p)
remove_named = _declare("remove_named", c_int, c_void_p, c_char_p)
list_named = _declare("list_named", c_int, c_void_p, EachNamed, c_void_p)


def converted(*arguments: object) -> tuple[Any, ...]:
    """The arguments of run()."""
    return tuple([kind.from_param(each) for kind, each in zip(_CALL, arguments, strict=True)])


def encode(text: str, what: str) -> bytes:
    if not isinstance(text, str):
        raise TypeError(f"{what} must be a str, not {type(text).__name__}")
    if "\0" in text:
        raise InvalidError(f"{what} holds a NUL character")
    try:
        return text.encode()
    except UnicodeEncodeError:
        raise InvalidError(f"{what} holds a surrogate, which UTF-8 cannot encode") from None


@functools.cache
def dtype_code(dtype: np.dtype[Any]) -> int:
    """0 for one that Kiln lacks."""
    return int(dtype_from_name(dtype.name.encode()))


@functools.cache
def numpy_dtype(code: int) -> np.dtype[Any]:
    name: str = dtype_name(code).decode()
    if name == "int128":
        raise TypeError("NumPy has no int128; cast it to another dtype in the program")
    if name.startswith(("bfloat", "float8")):
        import ml_dtypes  # only now, as it slows a process's start

        scalar: type[np.generic] = getattr(ml_dtypes, name)
        return np.dtype(scalar)
    return np.dtype(name)
