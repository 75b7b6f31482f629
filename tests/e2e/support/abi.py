"""kiln.h, declaration for declaration, in ctypes."""

import ctypes as c
import enum
import functools
import os

MAX_DIMS = 8
MAX_INPUTS = 40
MAX_SCALARS = 512
MAX_OUTPUTS = 16
MAX_IN_FLIGHT = 64
FOREVER = -1

Status = enum.IntEnum(
    "Status",
    "OK INVALID PROGRAM LIMIT NO_MEMORY NOT_FOUND DENIED NO_DAEMON DISCONNECTED WORKER_LOST "
    "DEVICE PROTOCOL TIMEOUT FORKED SYSTEM CANCELLED EXPIRED",
    start=0,
)
Kind = enum.IntEnum("Kind", "VIEW MEMORY STREAMED BOOL INT FLOAT COMPLEX")
PLACES = {"host": 1, "device": 2}

Transfer = c.CFUNCTYPE(c.c_int, c.c_void_p, c.c_uint64, c.c_uint64, c.c_void_p)


def _fields(ctype, names):
    return [(name, ctype) for name in names.split()]


class Sized(c.Structure):
    """A struct that starts with its own size."""

    _fields_ = (("size", c.c_size_t),)

    def __init__(self, **fields):
        super().__init__(size=c.sizeof(self), **fields)


class Options(Sized):
    _fields_ = (*_fields(c.c_char_p, "socket device daemon"), ("spin_us", c.c_int64))


class Arg(Sized):
    _fields_ = (
        ("name", c.c_char_p),
        *_fields(c.c_uint32, "kind dtype ndim"),
        *_fields(c.c_int64 * MAX_DIMS, "shape strides"),
        ("buffer", c.c_void_p),
        ("offset", c.c_uint64),
        ("data", c.c_void_p),
        ("transfer", Transfer),
        ("integer", c.c_uint64 * 2),
        *_fields(c.c_double, "real imag"),
    )


class Tier(enum.IntFlag):
    COMPILED = 1
    INTERPRETED = 2
    RESIDENT = 4


class Timings(Sized):
    _fields_ = (
        *_fields(c.c_double, "queue_us compile_us transfer_us kernel_us total_us"),
        *_fields(c.c_uint64, "bytes tiers"),
    )


class NamedInfo(c.Structure):
    _fields_ = (
        *_fields(c.c_char_p, "name owner group device"),
        *_fields(c.c_uint32, "dtype ndim"),
        ("shape", c.c_int64 * MAX_DIMS),
    )


class DeviceInfo(c.Structure):
    _fields_ = (
        *_fields(c.c_char_p, "name model uuid state detail"),
        *_fields(c.c_uint32, "worker_pid restarts connections"),
        *_fields(c.c_uint64, "memory_bytes device_bytes host_bytes"),
    )


class DaemonInfo(c.Structure):
    _fields_ = (
        ("version", c.c_char_p),
        ("pid", c.c_uint32),
        ("uptime_seconds", c.c_uint64),
        ("device_count", c.c_size_t),
        ("devices", c.POINTER(c.POINTER(DeviceInfo))),
    )


EachNamed = c.CFUNCTYPE(None, c.c_void_p, c.POINTER(NamedInfo))
ReportDaemon = c.CFUNCTYPE(None, c.c_void_p, c.POINTER(DaemonInfo))

_STATUS, _POINTER, _TEXT, _SIZE, _U64 = c.c_int, c.c_void_p, c.c_char_p, c.c_size_t, c.c_uint64
_CALL = (_POINTER, _TEXT, _POINTER, _SIZE, _POINTER, _SIZE)

# The result, then the parameters.
_SIGNATURES = {
    "version": (_TEXT,),
    "status_name": (_TEXT, c.c_int),
    "dtype_name": (_TEXT, c.c_int),
    "dtype_size": (_SIZE, c.c_int),
    "dtype_from_name": (c.c_int, _TEXT),
    "connect": (_STATUS, _POINTER, _POINTER),
    "close": (None, _POINTER),
    "error": (_TEXT, _POINTER),
    "device": (_TEXT, _POINTER),
    "device_model": (_TEXT, _POINTER),
    "socket": (_TEXT, _POINTER),
    "started_daemon": (c.c_int, _POINTER),
    "buffer_create": (_STATUS, _POINTER, c.c_int, _U64, _POINTER),
    "buffer_attach": (_STATUS, _POINTER, c.c_int, _POINTER),
    "buffer_release": (None, _POINTER),
    "buffer_size": (_U64, _POINTER),
    "buffer_data": (_POINTER, _POINTER),
    "buffer_export": (_STATUS, _POINTER, _POINTER),
    "buffer_fd": (c.c_int, _POINTER),
    "write": (_STATUS, _POINTER, _POINTER, _U64, _POINTER, _U64),
    "read": (_STATUS, _POINTER, _POINTER, _U64, _POINTER, _U64),
    "stream_open": (_STATUS, _POINTER, _POINTER),
    "stream_close": (None, _POINTER),
    "run": (_STATUS, *_CALL, _POINTER),
    "transform": (_STATUS, _POINTER, _TEXT, _POINTER, _SIZE, _POINTER, _POINTER),
    "reduce": (_STATUS, _POINTER, _TEXT, _TEXT, _POINTER, _SIZE, _POINTER, _POINTER),
    "describe": (_STATUS, *_CALL, _POINTER),
    "submit": (_STATUS, *_CALL, _POINTER),
    "wait": (_STATUS, _POINTER, _U64, c.c_int64, _POINTER),
    "cancel": (_STATUS, _POINTER, _U64),
    "set_deadline": (_STATUS, _POINTER, c.c_int64),
    "stream_fd": (c.c_int, _POINTER),
    "measure": (_STATUS, *_CALL, _POINTER, _SIZE),
    "finish_compiling": (_STATUS, _POINTER, c.c_int64),
    "force_variant": (_STATUS, _POINTER, _TEXT),
    "explain": (_STATUS, *_CALL, _POINTER, _POINTER),
    "publish": (_STATUS, _POINTER, _POINTER, _TEXT),
    "open_named": (_STATUS, _POINTER, _TEXT, _POINTER),
    "remove_named": (_STATUS, _POINTER, _TEXT),
    "list_named": (_STATUS, _POINTER, EachNamed, _POINTER),
    "daemon_status": (_STATUS, _POINTER, ReportDaemon, _POINTER),
    "list_usage": (_STATUS, _POINTER, _POINTER, _POINTER),
}


@functools.cache
def library():
    """The libkiln at $KILN_LIBRARY."""
    loaded = c.CDLL(os.environ["KILN_LIBRARY"])
    for name, (result, *parameters) in _SIGNATURES.items():
        function = getattr(loaded, f"kiln_{name}")
        function.restype, function.argtypes = result, parameters
    return loaded
