"""Run fused NumPy programs on a device that the Kiln daemon keeps warm."""

from . import ops
from ._call import Timings, evaluate
from ._connection import release_memory
from ._device import DeviceArray
from ._errors import (
    DeniedError,
    DisconnectedError,
    Error,
    ExportError,
    ForkedError,
    InvalidError,
    LimitError,
    NoDaemonError,
    NoMemoryError,
    NotFoundError,
    ProgramError,
    WorkerLostError,
)
from ._making import empty_device, to_device
from ._named import NamedArray, list_named, open_named, publish, remove_named
from ._shared import empty
from ._stream import finish_compiling

__version__ = "0.2.0"
__all__ = [
    "DeniedError",
    "DeviceArray",
    "DisconnectedError",
    "Error",
    "ExportError",
    "ForkedError",
    "InvalidError",
    "LimitError",
    "NamedArray",
    "NoDaemonError",
    "NoMemoryError",
    "NotFoundError",
    "ProgramError",
    "Timings",
    "WorkerLostError",
    "empty",
    "empty_device",
    "evaluate",
    "finish_compiling",
    "list_named",
    "open_named",
    "ops",
    "publish",
    "release_memory",
    "remove_named",
    "to_device",
]
