"""Who gets the descriptor of a device buffer."""

import ctypes
import mmap
import os

import numpy as np
import pytest

from support.abi import Status, library
from support.binding import buffer_of
from support.calls import fails

ANN, BOB, STAFF = 61001, 61002, 61100


def export(connection, buffer):
    descriptor = ctypes.c_int(7)
    status = library().kiln_buffer_export(buffer.handle, ctypes.byref(descriptor))
    assert (descriptor.value == -1) == (status != Status.OK)
    connection.check(status)
    return open(descriptor.value, "rb", buffering=0)


def test_the_cpus_memory_is_mapped_and_outlives_its_buffer(start_daemon):
    with start_daemon("cpu").connect() as connection:
        x = connection.zeros(4, np.int8, "device")
        with export(connection, buffer_of(x)) as file:
            assert not os.get_inheritable(file.fileno())
            pages = mmap.mmap(file.fileno(), 4)
        pages[:] = bytes([1, 2, 3, 4])
        connection.stream().run("x * 2", {"x": x}, {"out": x})
    assert list(pages[:]) == [2, 4, 6, 8]


def test_only_a_device_buffer_with_memory_is_exported(connection):
    with fails(Status.INVALID, "only a device buffer"):
        export(connection, connection.buffer(8, "host"))
    with fails(Status.INVALID, "empty buffer"):
        export(connection, connection.buffer(0, "device"))
    with fails(Status.INVALID, "NULL"):
        connection.check(library().kiln_buffer_export(connection.buffer(8, "device").handle, None))
    assert library().kiln_buffer_export(None, None) == Status.INVALID


@pytest.mark.parametrize(
    ("flags", "allowed"), [("", {0}), ("nobody", set()), ("nobody --export all", {0, ANN})]
)
def test_the_operator_says_who_may_export(start_daemon, connect_user, flags, allowed):
    daemon = start_daemon("cpu", *(f"--export {flags}".split() if flags else ()))
    for uid in 0, ANN:
        connection = connect_user(daemon, uid)
        buffer = connection.buffer(8, "device")
        if uid in allowed:
            export(connection, buffer).close()
        else:
            with fails(Status.DENIED, "--export all"):
                export(connection, buffer)


def test_a_named_array_is_exported_by_its_owner_alone(start_daemon, connect_user):
    daemon = start_daemon("cpu", "--export", "all")
    owner, again, reader, root = (
        connect_user(daemon, uid, groups=[STAFF]) for uid in (ANN, ANN, BOB, 0)
    )
    owner.publish("x", owner.zeros(4, np.int8, "device"), str(STAFF))
    export(again, buffer_of(again.open_named("x"))).close()
    for other in reader, root:
        with fails(Status.DENIED, "another user's array"):
            export(other, buffer_of(other.open_named(f"{ANN}/x")))
