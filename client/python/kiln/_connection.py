"""The process's connections, one for each daemon and device, made at their first use."""

import ctypes
import functools
import operator
import os
import threading
from collections.abc import Callable
from typing import Any

from . import _library as lib
from ._errors import BY_STATUS, DisconnectedError, Error, LimitError
from ._finalizer import Finalizer
from ._idle import PERIOD_SECONDS, Ticker
from ._loans import Loans
from ._pool import GRANULE, Pool
from ._signals import WAITING, handling_thread, listener, listening

SPIN_US = 500  # a call spins this long before it sleeps, since waking can take 100 µs
WHOLE_CALL_BYTES = 32 << 20  # a call that copies more goes in pieces


class Buffer(Finalizer):
    """Owns the kiln_buffer that libkiln puts in `place`, and releases it when it is dropped.

    It is made first, or a Ctrl-C just after libkiln had returned would lose the buffer.
    """

    def __init__(self, connection: "Connection", place: ctypes.c_void_p | None = None) -> None:
        self.connection = connection
        self.place = ctypes.c_void_p() if place is None else place
        self.handle: int | None = None
        self.address: int | None = None  # in this process, once it has been exported
        self.is_named = False
        self.__del__ = functools.partial(operator.methodcaller("release", self.place), connection)

    def make(self, function: Callable[..., int], *arguments: object) -> None:
        """Calls a function that takes the connection, then these, and fills `place`."""
        self.connection.call(function, self.connection.handle, *arguments)
        self.handle = self.place.value


class Connection:
    """Its handle is None once it is closed, as it is in a forked child."""

    def __init__(self, device: str | None) -> None:
        daemon = lib.find_daemon()
        options = lib.Options(
            size=ctypes.sizeof(lib.Options),
            device=None if device is None else lib.encode(device, "the device"),
            daemon=os.fsencode(daemon) if daemon else None,
            spin_us=SPIN_US,
            waiting=WAITING,
            waiting_thread=handling_thread(),
            whole_call_bytes=WHOLE_CALL_BYTES,
        )
        handle = ctypes.c_void_p()
        self.handle: ctypes.c_void_p | None = handle
        self.release, self.close_stream = lib.buffer_release, lib.stream_close
        try:
            self.call(lib.connect, ctypes.byref(options), ctypes.byref(handle))
        except BaseException:
            self.close()
            raise
        self.device: str = lib.device(handle).decode()
        self.socket = os.fsdecode(lib.socket(handle))
        self.idle_streams: list[Any] = []  # Streams, which _run.py takes and puts back
        self.loans = Loans()
        self.pool = Pool(self.create_buffer, self.loans.reclaim)
        self.is_in_use = True  # set by each call, and cleared by each tick
        self._created_bytes = 0

    def close(self) -> None:
        handle, self.handle = self.handle, None
        # A builtin that does nothing, since closing frees every buffer and stream.
        self.release = self.close_stream = bool
        lib.close(handle)

    def failure(self, status: int) -> Error:
        kind = BY_STATUS.get(status, Error)
        if kind is DisconnectedError:
            _by_request.clear()
        return kind(lib.error(self.handle).decode(errors="replace"))

    def call(self, function: Callable[..., int], *arguments: object) -> None:
        """Calls a function of libkiln, and raises its failure."""
        status = listening(function, *arguments)
        listener.raise_caught()
        if status:
            raise self.failure(status)

    def create_buffer(self, size: int) -> Buffer:
        buffer = Buffer(self)
        buffer.make(lib.buffer_create, lib.ON_DEVICE, size, ctypes.byref(buffer.place))
        self._created_bytes += size
        if self._created_bytes > GRANULE:
            idle_trimming.start()
        return buffer

    def attach_buffer(self, descriptor: int) -> Buffer:
        buffer = Buffer(self)
        try:
            buffer.make(lib.buffer_attach, descriptor, ctypes.byref(buffer.place))
        except LimitError:  # the quota on host memory is one for all devices
            release_memory()
            buffer.make(lib.buffer_attach, descriptor, ctypes.byref(buffer.place))
        return buffer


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


def release_memory() -> None:
    """Gives the daemon back all that is only kept for later calls."""
    for connection in all_connections():
        connection.loans.reclaim()
        connection.pool.trim()
        connection.call(lib.trim, connection.handle, 0)


def _trim_idle() -> None:
    for connection in all_connections():
        if not connection.is_in_use:
            connection.pool.trim_bulk()
        connection.is_in_use = False
        lib.trim(connection.handle, PERIOD_SECONDS * 1_000_000)


idle_trimming = Ticker(_trim_idle)


def _start_afresh() -> None:
    global _lock
    _lock = threading.RLock()
    for connection in all_connections():
        connection.close()
    _by_target.clear()
    _by_request.clear()


os.register_at_fork(after_in_child=_start_afresh)
