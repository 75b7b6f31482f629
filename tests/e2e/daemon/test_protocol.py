"""Raw packets to kilnd's control socket: what it refuses, and that refusing costs it nothing."""

import contextlib
import fcntl
import os
import random
import resource
import select
import socket

import pytest

from support import wire
from support.daemons import open_descriptors, wait_until
from support.wire import INVALID, LIMIT, NO_MEMORY, NOT_FOUND, PROTOCOL, Client, encode, memfd

F_SEAL_FUTURE_WRITE = 0x10


@pytest.mark.parametrize(
    ("packet", "status", "words"),
    [
        (b"\xff" * 11, PROTOCOL, "malformed"),
        (encode("Request", remove_named={"name": "abcdef"})[:-2], PROTOCOL, "malformed"),
        (b"\x0a\xff\xff\xff\xff\x07", PROTOCOL, "malformed"),
        (b"\x08\x01", PROTOCOL, "malformed"),
        (b"\xfa\x07\x00", PROTOCOL, "unknown request"),
        (bytes(wire.MESSAGE_BYTES + 1), LIMIT, "131072 bytes"),
    ],
    ids=["noise", "cut", "vast-length", "wrong-type", "unknown-kind", "oversized"],
)
def test_a_bad_message_fails_alone(client, packet, status, words):
    client.send_packet(packet)
    client.failure(status, words)
    client.create(16)


def test_every_damaged_message_gets_one_reply(client):
    buffer = client.create(64)
    originals = [
        encode("Request", publish={"name": "-", "buffer": buffer, "layout": wire.vector(4)}),
        encode("Request", hello={"version": 1, "device": "auto"}),
        encode("Request", open_named={"id": 9, "name": "nobody/x"}),
        encode("Request", list_named={"after": "0/x"}),
        encode("Request", restore_buffer={"id": buffer}),
    ]
    chance = random.Random(1)
    for _ in range(500):
        packet = bytearray(chance.choice(originals))
        # The first byte stays, so that no packet becomes a stop.
        packet[chance.randrange(1, len(packet))] = chance.randrange(256)
        client.send_packet(packet)
        assert client.receive()
    assert client.ask("status").status.version
    assert client.is_quiet()


def test_an_empty_packet_is_a_hang_up(client):
    client.send_packet(b"")
    assert client.receive() is None


def test_hello_comes_first_and_once(daemon):
    with Client(daemon.socket) as client:
        client.refused(PROTOCOL, "hello must be the first", "status")
        client.refused(PROTOCOL, "version 0", "hello", device="none")
        client.refused(NOT_FOUND, f"serves {daemon.device}", "hello", version=1, device="tpu")
        assert client.ask("hello", version=99, device="none").welcome.version == 1
        client.refused(PROTOCOL, "hello must be the first", "hello", version=1, device="none")
        client.refused(INVALID, "needs a device", "open_stream")


def test_quoted_text_cannot_steer_a_terminal(daemon):
    with Client(daemon.socket) as client:
        client.refused(NOT_FOUND, "'?[2J?%n'", "hello", version=1, device="\x1b[2J\n%n")


@pytest.mark.parametrize(
    ("kind", "count", "words"),
    [
        ("status", 1, "takes no descriptor"),
        ("attach_buffer", 0, "takes one descriptor"),
        ("attach_buffer", 2, "takes one descriptor"),
        ("attach_buffer", 3, "too many descriptors"),
        ("status", 200, "too many descriptors"),
    ],
)
def test_unexpected_descriptors_are_refused_and_closed(client, kind, count, words):
    reader, writer = socket.socketpair()
    with reader:
        with writer:
            client.refused(PROTOCOL, words, kind, *[writer] * count)
        reader.settimeout(wire.PATIENCE_SECONDS)
        assert reader.recv(1) == b""


@pytest.mark.parametrize("seals", [0, fcntl.F_SEAL_SHRINK, fcntl.F_SEAL_SEAL, fcntl.F_SEAL_GROW])
def test_a_memfd_needs_both_seals(client, seals):
    with memfd(4096, seals) as file:
        client.refused(INVALID, "F_SEAL_SHRINK and F_SEAL_SEAL", "attach_buffer", file, id=1)


def test_only_a_readable_memfd_is_a_buffer(client, tmp_path):
    with (tmp_path / "file").open("w+b") as file, socket.socket(socket.AF_UNIX) as other:
        client.refused(INVALID, "memfd", "attach_buffer", file, id=1)
        client.refused(INVALID, "memfd", "attach_buffer", other, id=1)
    with memfd(16) as file, open(f"/proc/self/fd/{file.fileno()}", "ab") as write_only:
        client.refused(INVALID, "open for reading", "attach_buffer", write_only, id=1)


@pytest.mark.parametrize(
    ("seals", "mode", "read_only"),
    [
        (0, "r+b", False),
        (0, "rb", True),
        (fcntl.F_SEAL_WRITE, "r+b", True),
        (F_SEAL_FUTURE_WRITE, "r+b", True),
    ],
)
def test_a_memfd_that_cannot_be_written_is_read_only(client, seals, mode, read_only):
    with memfd(5000, wire.SEALS | seals) as file, open(f"/proc/self/fd/{file.fileno()}", mode) as f:
        buffer = client.ask("attach_buffer", f, id=1).buffer
    assert (buffer.size, buffer.read_only) == (5000, read_only)


def test_buffers_may_be_empty(client):
    client.create(0)
    with memfd(0) as file:
        assert client.ask("attach_buffer", file, id=2).buffer.size == 0
    client.ask("release_buffer", id=1)
    client.ask("release_buffer", id=2)


@pytest.mark.parametrize("size", [1 << 60, (1 << 64) - 1])
def test_a_buffer_larger_than_the_device_is_refused(client, size):
    client.refused(NO_MEMORY, f"{size} bytes does not fit", "create_buffer", id=1, size=size)


def test_ids_are_private_and_never_reused(client, daemon):
    client.refused(INVALID, "greater than 0", "create_buffer", id=0, size=1)
    client.ask("create_buffer", id=7, size=1)
    with Client(daemon.socket, daemon.device) as other:
        other.refused(NOT_FOUND, "no buffer 7", "release_buffer", id=7)
        other.refused(NOT_FOUND, "no buffer 7", "restore_buffer", id=7)
    client.ask("release_buffer", id=7)
    client.refused(NOT_FOUND, "no buffer 7", "release_buffer", id=7)
    client.refused(INVALID, "greater than 7", "create_buffer", id=7, size=1)


def test_only_held_buffers_count_against_the_limit(start_daemon):
    with Client(start_daemon("cpu").socket, "cpu") as client:
        client.publish("x", client.create(4))
        for _ in range(4095):
            client.send("open_named", id=client.new_id(), name="x")
            client.socket.recv(wire.MESSAGE_BYTES)
        client.refused(LIMIT, "at most 4096 buffers", "create_buffer", id=5000, size=1)
        client.ask("release_buffer", id=4096)
        client.create(1)


def test_a_ring_cannot_be_resized(client):
    _, ring = client.ask("open_stream").fds
    with pytest.raises(PermissionError):
        os.ftruncate(ring, 0)


def test_only_open_streams_count_against_the_limit(client):
    def opens():
        client.send("open_stream")
        return client.receive().stream

    assert all(opens() for _ in range(256))
    client.refused(LIMIT, "at most 256 streams", "open_stream")
    client.close_received()
    wait_until(opens, "the worker to see the streams close")


def test_a_client_that_does_not_read_waits_and_loses_nothing(client, daemon):
    sent = 0
    while select.select([], [client.socket], [], 0.2)[1]:
        client.send("status")
        sent += 1
        assert sent < 100_000, "the daemon queues replies without bound"
    with Client(daemon.socket, "none") as other:
        assert other.devices()
    assert all(client.success().status for _ in range(sent))


def test_connections_leave_nothing_behind(start_daemon, device):
    daemon = start_daemon(device)

    def use(client):
        with memfd(4096) as file:
            client.ask("attach_buffer", file, id=client.new_id())
            client.refused(INVALID, "greater than", "attach_buffer", file, id=1)
            client.create(4096)
            client.ask("open_stream")
            client.send("attach_buffer", file, id=9)  # and leave before the reply

    def has_no_connection():
        row = watcher.devices()[device]
        return (row.connections, row.device_bytes, row.host_bytes) == (0, 0, 0)

    with Client(daemon.socket, "none") as watcher:
        with Client(daemon.socket, device) as first:  # lets the driver open what it keeps
            use(first)
        wait_until(has_no_connection, "the first connection to be freed")
        pids = daemon.pid, watcher.devices()[device].worker_pid
        before = {pid: open_descriptors(pid) for pid in pids}
        for _ in range(20):
            with Client(daemon.socket, device) as client:
                use(client)
        wait_until(has_no_connection, "the connections to be freed")
        wait_until(lambda: all(open_descriptors(p) <= before[p] for p in pids), "descriptors")


def test_running_out_of_descriptors_fails_requests_not_the_daemon(start_daemon, device):
    daemon = start_daemon(device)
    with Client(daemon.socket, device) as hog, contextlib.ExitStack() as stack:
        resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE, (64, 64))
        with memfd(1) as file:
            for _ in range(64):
                hog.send("attach_buffer", file, id=hog.new_id())
                hog.receive()
            hog.refused(LIMIT, "file descriptors", "attach_buffer", file, id=100)
        hog.refused(LIMIT, "file descriptors", "create_buffer", id=100, size=1)
        hog.refused(LIMIT, "file descriptors", "open_stream")

        # More than the daemon can even accept at once.
        crowd = [stack.enter_context(Client(daemon.socket)) for _ in range(64)]
        for client in crowd:
            client.refused(LIMIT, "ulimit -n", "hello", version=1, device=device)

        for buffer in range(1, 8):
            hog.ask("release_buffer", id=buffer)
        stack.enter_context(Client(daemon.socket, device)).create(1)
