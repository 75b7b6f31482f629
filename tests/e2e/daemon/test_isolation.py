"""What one client or user can learn of another, or do to them."""

import numpy as np
import pytest

from support.abi import Status
from support.binding import buffer_of
from support.calls import fails
from support.wire import memfd

ANN, BOB, STAFF = 61001, 61002, 61100
MIB = 1 << 20


def test_a_reserved_device_serves_only_its_group(start_daemon, device, connect_user):
    daemon = start_daemon(device, "--reserve", f"{device}={STAFF}")
    member = connect_user(daemon, ANN, "auto", [STAFF, BOB])
    member.publish("x", member.zeros(1, np.int8, "device"), str(BOB))
    for wanted in (device, "auto", f"@{ANN}/x"):
        with fails(Status.DENIED, f"reserved to the group '{STAFF}'"):
            connect_user(daemon, BOB, wanted)
    assert connect_user(daemon, BOB, "none").status()
    daemon.connect().close()


def test_only_administrators_measure_or_force_a_variant(start_daemon, device, connect_user):
    connection = connect_user(start_daemon(device), ANN)
    stream, (x, out) = connection.stream(), connection.zeros((2, 8), np.float32, "device")
    for text in ("x + 1", None):
        with fails(Status.DENIED, "only root and the daemon's own user may measure"):
            stream.measure(text, {"x": x}, {"out": out}, 1)
    stream.force_variant("threads=64")
    with fails(Status.DENIED, "variant"):
        stream.run("x + 1", {"x": x}, {"out": out})


def test_freed_memory_reaches_the_next_user_as_zeros(start_daemon, device, connect_user):
    daemon = start_daemon(device)
    ann, bob = connect_user(daemon, ANN), connect_user(daemon, BOB)
    secrets, stream = ann.stream(), bob.stream()
    for size in (1000, 2 * MIB, 5 * MIB + 1):
        secret = secrets.put(np.full(size, 0xA5, np.uint8), "device")
        secrets.run("x[::-1]", {"x": secret}, {"out": secret})  # through a workspace too
        buffer_of(secret).release()
        fresh = bob.zeros(size + 7, np.uint8, "device")
        assert not stream.get(fresh).any()
        stream.run("x[::-1]", {"x": fresh}, {"out": fresh})
        assert not stream.get(fresh).any()


def test_a_buffer_keeps_its_size_when_its_memfd_grows(connection, stream):
    with memfd(4096) as file, connection.attach(file.fileno()) as buffer:
        file.truncate(MIB)
        beyond = np.lib.stride_tricks.as_strided(buffer.view(np.uint8), (4097,))
        with fails(Status.INVALID, "4096"):
            stream.evaluate("sum(x)", x=beyond)


def test_a_reused_descriptor_number_is_another_buffer(connection, stream):
    numbers = set()
    for value in range(1, 5):
        with memfd(64) as file, connection.attach(file.fileno()) as buffer:
            numbers.add(file.fileno())
            file.write(bytes([value]) * 64)
            assert stream.evaluate("sum(x)", x=buffer.view(np.uint8))["out"] == 64 * value
    assert len(numbers) < 4


@pytest.mark.gpu
def test_no_text_of_a_client_reaches_the_compiler(stream):
    x = np.ones(4, np.float32)
    text = "zqtemporary = zqinput + 1  # */ #include <zqcomment>\nzqoutput = zqtemporary"
    _, source = stream.explain(text, {"zqinput": x}, {"zqoutput": x.copy()})
    assert "#include" in source
    assert "zq" not in source
