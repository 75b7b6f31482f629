"""The process's connections, one for each daemon and device, made at their first use."""

import ctypes
import functools
import operator
import os
import threading
from collections.abc import Callable
from typing import Any

from . import _library as lib
from ._errors import BY_STATUS, DisconnectedError, Error
from ._finalizer import Finalizer
from ._pool import Pool

SPIN_US = 1000  # a call spins this long before it sleeps, since waking can take 100 µs


class Buffer(Finalizer):
    """Owns a kiln_buffer, and releases it when it is dropped."""

    def __init__(self, connection: "Connection", handle: int | None) -> None:
        self.connection = connection
        self.handle = handle
        self.address: int | None = None  # in this process, once it has been exported
        self.__del__ = functools.partial(operator.methodcaller("release", handle), connection)


class Connection:
    """Its handle is None once it is closed, as it is in a forked child."""

    def __init__(self, device: str | None) -> None:
        daemon = lib.find_daemon()
        options = lib.Options(
            size=ctypes.sizeof(lib.Options),
            device=None if device is None else lib.encode(device, "the device"),
            daemon=os.fsencode(daemon) if daemon else None,
            spin_us=SPIN_US,
        )
        handle = ctypes.c_void_p()
        status = lib.connect(ctypes.byref(options), ctypes.byref(handle))
        self.handle = handle.value
        self.release = lib.buffer_release
        if status:
            failure = self.failure(status)
            self.close()
            raise failure
        self.device: str = lib.device(handle).decode()
        self.socket = os.fsdecode(lib.socket(handle))
        self.idle_streams: list[Any] = []  # Streams, which _run.py takes and puts back
        # For each array that is lent through DLPack, a function that waits for the borrower's work.
        self.loans: dict[object, Callable[[], None]] = {}
        self.pool = Pool(self.create_buffer)

    def close(self) -> None:
        handle, self.handle = self.handle, None
        self.release = bool  # a builtin that does nothing, since closing frees every buffer
        lib.close(handle)

    def failure(self, status: int) -> Error:
        kind = BY_STATUS.get(status, Error)
        if kind is DisconnectedError:
            _by_request.clear()
        return kind(lib.error(self.handle).decode(errors="replace"))

    def check(self, status: int) -> None:
        if status:
            raise self.failure(status)

    def create_buffer(self, size: int) -> Buffer:
        handle = ctypes.c_void_p()
        self.check(lib.buffer_create(self.handle, lib.ON_DEVICE, size, ctypes.byref(handle)))
        return Buffer(self, handle.value)

    def attach_buffer(self, descriptor: int) -> Buffer:
        handle = ctypes.c_void_p()
        self.check(lib.buffer_attach(self.handle, descriptor, ctypes.byref(handle)))
        return Buffer(self, handle.value)


_lock = threading.RLock()
_by_target: dict[tuple[str, str], Connection] = {}
_by_request: dict[tuple[str | None, str | None], Connection] = {}


def connection_to(device: str | None) -> Connection:
    """Two spellings of one device give the same connection, so that their arrays can meet."""
    if device is None or device == "":  # not `not device`, which would let the int 0 through
        device = os.environ.get("KILN_DEVICE")
    request = os.environ.get("KILN_SOCKET"), device
    if known := _by_request.get(request):
        return known
    with _lock:
        made = Connection(device)
        connection = _by_target.setdefault((made.socket, made.device), made)
        if connection is not made:
            made.close()
        if not (device and device.startswith("@")):  # a name can move to another device
            _by_request[request] = connection
        return connection


def all_connections() -> list[Connection]:
    return list(_by_target.values())


def _start_afresh() -> None:
    global _lock
    _lock = threading.RLock()
    for connection in all_connections():
        connection.close()
    _by_target.clear()
    _by_request.clear()


os.register_at_fork(after_in_child=_start_afresh)
