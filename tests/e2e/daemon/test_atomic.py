"""Calls are atomic on named arrays: a writer overlaps no other call, and readers share."""

import contextlib
import multiprocessing
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from support.abi import Status
from support.binding import Streamed
from support.calls import endless_call, fails
from support.daemons import PATIENCE_SECONDS, wait_until

PAUSE_US = 50_000


@pytest.fixture
def daemon(start_daemon, device):
    """Its own, as a failed test would leave a lock held. Small slices let calls interleave."""
    return start_daemon(device, "--slice-bytes", "256K")


@pytest.fixture
def x(connection):
    """The publisher's handle of the named array "x"."""
    array = connection.zeros(2**16, np.float32, "device")
    connection.publish("x", array)
    return array


def start(connection, program, inputs, outputs):
    """Submits a call on a stream of its own, and checks that it does not end for now."""
    stream = connection.stream()
    ticket = stream.submit(program, inputs, outputs)
    stream.explain(program, inputs, outputs)  # its reply shows that the worker is awake
    with fails(Status.TIMEOUT, "running"):
        stream.wait(ticket, PAUSE_US)
    return stream, ticket


@contextlib.contextmanager
def holding(connection, array, *, writes):
    """An endless call on the array, which is cancelled on leaving."""
    program, inputs, outputs = endless_call(connection)
    if writes:
        outputs = {"out": array[:1].reshape(())}
    else:
        inputs = {"x": np.lib.stride_tricks.as_strided(array, inputs["x"].shape, (0, 4))}
    stream, ticket = start(connection, program, inputs, outputs)
    try:
        yield
    finally:
        stream.cancel(ticket)


def total(connection, array):
    return "sum(x)", {"x": array}, {"out": connection.zeros((), np.float32)}


def increment(array):
    return "x + 1", {"x": array}, {"out": array}


def test_no_row_is_lost_from_a_shared_log(daemon, connection, stream):
    count, width = 300, 256
    rows = connection.zeros((3 * count, width), np.int32, "device")
    length = connection.zeros(1, np.int64, "device")
    connection.publish("rows", rows)
    connection.publish("length", length)

    def append(writer, m, n, first):
        with writer.stream() as own:
            for value in range(first, first + count):
                inputs = {"m": m, "n": n, "r": np.full((1, width), value, np.int32)}
                own.run("m = index_copy(m, n, r); n = n + 1", inputs, {"m": m, "n": n})

    with daemon.connect() as other, ThreadPoolExecutor(3) as pool:
        opened = (other, other.open_named("rows"), other.open_named("length"))
        writers = [(connection, rows, length), (connection, rows, length), opened]
        for done in [pool.submit(append, *each, 1 + i * count) for i, each in enumerate(writers)]:
            done.result()
    assert stream.get(length) == 3 * count
    np.testing.assert_array_equal(np.sort(stream.get(rows)[:, -1]), 1 + np.arange(3 * count))


def test_calls_that_cross_two_arrays_neither_deadlock_nor_tear(connection, stream):
    a, b = (connection.zeros(2**19, np.int32, "device") for _ in range(2))
    connection.publish("a", a)
    connection.publish("b", b)
    rounds, streams = 40, [connection.stream() for _ in range(3)]
    spreads = connection.zeros((rounds, 1), np.int32)
    tickets = []
    for spread in spreads:
        calls = [
            ("p = p + 1; q = q - 1", {"p": a, "q": b}, {"p": a, "q": b}),
            ("p = p + 3; q = q - 3", {"p": b, "q": a}, {"p": b, "q": a}),
            ("max(p) + max(q)", {"p": a, "q": b}, {"out": spread.reshape(())}),
        ]
        tickets += [(own, own.submit(*call)) for own, call in zip(streams, calls, strict=True)]
    for own, ticket in tickets:
        own.wait(ticket)
    assert not spreads.any()
    assert (stream.get(a) == -2 * rounds).all()


def test_readers_share_until_a_writer_waits(daemon, connection, stream, x):
    with daemon.connect() as other:
        opened, call = other.open_named("x"), total(connection, x)
        with holding(connection, x, writes=False):
            other.stream().run(*total(other, opened))
            writer, writing = start(other, *increment(opened))
            reader, reading = start(connection, *call)
            stream.run(*increment(connection.zeros(4, np.float32, "device")))
        reader.wait(reading)
        writer.wait(writing)
    assert call[2]["out"] == len(x)


def test_a_lock_covers_the_whole_buffer_and_outlasts_its_names(connection, x):
    connection.publish("tail", x[-4:])
    tail = connection.open_named("tail")
    connection.remove_named("x")
    connection.remove_named("tail")
    with holding(connection, x, writes=True):
        reader, reading = start(connection, *total(connection, tail))
    reader.wait(reading)


def test_a_cancelled_writer_lets_readers_by(connection, stream, x):
    with holding(connection, x, writes=False):
        writer, writing = start(connection, *increment(x))
        reader, reading = start(connection, *total(connection, x))
        writer.cancel(writing)
        reader.wait(reading)
    assert not stream.get(x).any()


def test_a_deadline_ends_the_wait_for_a_lock(connection, stream, x):
    stream.explain(*increment(x))
    stream.set_deadline(PAUSE_US)
    with holding(connection, x, writes=False):
        with fails(Status.EXPIRED, "deadline"):
            stream.run(*increment(x))
        assert not connection.stream().get(x).any()


def test_a_killed_writer_gives_up_its_lock(daemon, connection, x):
    context = multiprocessing.get_context("fork")
    has_lock = context.Event()

    def write_for_ever():
        other = daemon.connect()
        with holding(other, other.open_named("x"), writes=True):
            has_lock.set()
            signal.pause()

    child = context.Process(target=write_for_ever)
    child.start()
    try:
        assert has_lock.wait(PATIENCE_SECONDS)
        reader, reading = start(connection, *total(connection, x))
    finally:
        child.kill()
        child.join()
    reader.wait(reading)


def test_a_call_that_began_before_the_name_is_waited_for(connection, stream):
    array = connection.zeros(4, np.float32, "device")
    with holding(connection, array, writes=True):
        stream.run(*total(connection, array))  # a private array has no lock
        connection.publish("late", array)
        reader, reading = start(connection, *total(connection, connection.open_named("late")))
    reader.wait(reading)


def test_the_next_worker_locks_too(daemon, connect_user):
    connection = connect_user(daemon, 61001, groups=[61100])
    array = connection.zeros(4, np.float32, "device")
    connection.publish("shared", array, "61100")
    colleague = connect_user(daemon, 61002, groups=[61100])
    shared = colleague.open_named("61001/shared")
    worker = daemon.worker_pid()
    os.kill(worker, signal.SIGKILL)
    wait_until(lambda: not Path(f"/proc/{worker}").exists(), "the worker's end")

    # The read-only handle is mapped first, so the owner's needs a second mapping.
    colleague.stream().run(*total(colleague, shared))
    with holding(connection, array, writes=True):
        reader, reading = start(colleague, *total(colleague, shared))
    reader.wait(reading)


def test_no_lock_is_held_between_pieces(connection, stream):
    array = connection.zeros(2**24, np.float32, "device")
    connection.publish("fed", array)
    sums = []

    class Watched(Streamed):
        def transfer(self, *piece):
            sums.append(stream.evaluate("sum(x)", x=array)["out"])
            return super().transfer(*piece)

    connection.stream().run("x", {"x": Watched(np.ones(len(array), np.float32))}, {"out": array})
    assert 0 < sums[-1] < len(array) == stream.evaluate("sum(x)", x=array)["out"]
