"""Arrays that the daemon keeps under a name, for any process to open."""

import ctypes
import dataclasses
from typing import Any

from . import _library as lib
from ._call import Input
from ._connection import Buffer, connection_to
from ._copies import contiguous, copy_into
from ._device import DeviceArray
from ._making import copy_source
from ._operand import Layout
from ._pool import Block
from ._stream import byte_count


@dataclasses.dataclass(frozen=True)
class NamedArray:
    name: str  # as open_named() takes it
    owner: str
    group: str | None
    device: str
    dtype: str
    shape: tuple[int, ...]


def publish(
    name: str, array: Input, *, group: str | None = None, device: str | None = None
) -> DeviceArray:
    """Keeps a copy under `name`, in place of any other, and gives it. `group` may read it too."""
    encoded_name = lib.encode(name, "the name")
    encoded_group = None if group is None else lib.encode(group, "the group")
    connection = connection_to(
        array.device if isinstance(array, DeviceArray) and device in (None, "") else device
    )
    source = copy_source(array, connection)
    layout = contiguous(source[0])
    # Not a block of the pool, which would be reused and would show its neighbours to the group.
    connection.loans.reclaim()
    buffer = connection.pool.new_buffer(byte_count(layout))
    buffer.is_named = True
    copy = DeviceArray(layout, Block(buffer, 0))
    copy_into(connection, copy._operand, source)
    view = layout.to_arg(encoded_name)
    view.buffer = buffer.handle
    connection.call(lib.publish, connection.handle, ctypes.byref(view), encoded_group)
    return copy


def open_named(name: str) -> DeviceArray:
    """The array itself, on whichever device it is. Another user's is "USER/NAME"."""
    encoded_name = lib.encode(name, "the name")
    connection = connection_to(f"@{name}")
    view = Layout(lib.VIEW).to_arg(encoded_name)
    buffer = Buffer(connection, ctypes.c_void_p.from_buffer(view, lib.Arg.buffer.offset))
    buffer.is_named = True
    connection.loans.reclaim()
    buffer.make(lib.open_named, encoded_name, ctypes.byref(view))
    return DeviceArray(Layout.of_view(view), Block(buffer, view.offset))


def remove_named(name: str) -> None:
    """Those who have it open keep its data."""
    connection = connection_to("none")
    connection.call(lib.remove_named, connection.handle, lib.encode(name, "the name"))


def list_named() -> list[NamedArray]:
    """The caller's arrays, and those that are shared with it."""
    found = []

    def add(_: object, pointer: Any) -> None:
        info = pointer.contents
        texts = info.name, info.owner, info.group, info.device, lib.dtype_name(info.dtype)
        name, owner, group, device, dtype = (text.decode(errors="replace") for text in texts)
        shape = tuple(info.shape[: info.ndim])
        found.append(NamedArray(name, owner, group or None, device, dtype, shape))

    connection = connection_to("none")
    connection.call(lib.list_named, connection.handle, lib.EachNamed(add), None)
    return found
