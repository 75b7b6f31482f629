"""Many processes, streams and calls in flight at once, and clients that misbehave."""

import contextlib
import ctypes
import multiprocessing
import os
import re
from pathlib import Path

import numpy as np
import pytest

from support.binding import KilnError, buffer_of
from support.daemons import PATIENCE_SECONDS, wait_until

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork.*:DeprecationWarning")

FORK = multiprocessing.get_context("fork")
STEP = "x * 3 + s"  # on uint32, where any two steps in the wrong order give another result


@contextlib.contextmanager
def processes(target, *argument_lists):
    children = [FORK.Process(target=target, args=arguments) for arguments in argument_lists]
    for child in children:
        child.start()
    try:
        yield children
    finally:
        for child in children:
            child.kill()
            child.join()


def assert_succeed(children):
    for child in children:
        child.join(PATIENCE_SECONDS)
    assert [child.exitcode for child in children] == [0] * len(children)


def submit_random_steps(stream, view, expected, rng, count):
    """In-place calls on parts that overlap or not, mixed with copies from one part to another."""
    width = len(view) // 8
    tickets = []
    for _ in range(count):
        source, target = (slice(at, at + width) for at in rng.integers(0, 15, 2) * width // 2)
        if abs(source.start - target.start) < width or rng.random() < 0.5:
            source = target
        s = int(rng.integers(1000))
        tickets.append(stream.submit(STEP, {"x": view[source], "s": s}, {"out": view[target]}))
        expected[target] = expected[source] * 3 + s
    return tickets


def check_random_steps(daemon, seed, place="host", width=512, rounds=3):
    rng = np.random.default_rng(seed)
    with daemon.connect() as connection:
        streams = [connection.stream() for _ in range(3)]
        expected = [rng.integers(0, 2**32, 8 * width, np.uint32) for _ in streams]
        views = [stream.put(array, place) for stream, array in zip(streams, expected, strict=True)]
        work = list(zip(streams, views, expected, strict=True))
        for _ in range(rounds):
            batches = [submit_random_steps(*each, rng, 40) for each in work]
            for (stream, view, array), tickets in zip(work, batches, strict=True):
                for ticket in tickets:
                    stream.wait(ticket)
                np.testing.assert_array_equal(stream.get(view), array)


def test_many_processes_each_keep_their_order(daemon, place):
    widths = [2, 512, 512, 512, 4098, 2**16]
    with processes(
        check_random_steps, *[(daemon, seed, place, width) for seed, width in enumerate(widths)]
    ) as children:
        assert_succeed(children)


@pytest.mark.parametrize("flags", [("--slice-bytes", 4096), ("--spin-us", 0)], ids=lambda f: f[0])
def test_order_holds_under_other_settings(start_daemon, device, flags):
    daemon = start_daemon(device, *flags)
    with processes(check_random_steps, (daemon, 1), (daemon, 2, "device", 2**16, 1)) as children:
        assert_succeed(children)


def test_joined_reductions_give_the_bits_of_lone_ones(connection, stream, place):
    rows = stream.put(np.random.default_rng(0).standard_normal((48, 20000), np.float32), place)
    alone, together = connection.zeros((2, len(rows)), np.float32)
    for i, row in enumerate(rows):
        stream.run("sum(x)", {"x": row}, {"out": alone[i, ...]})

    # The long call holds the others back, so that they wait together.
    ballast = connection.zeros(2**22, np.float32, place)
    tickets = [stream.submit("sin(x)", {"x": ballast}, {"out": ballast})]
    tickets += [
        stream.submit("sum(x)", {"x": row}, {"out": together[i, ...]}) for i, row in enumerate(rows)
    ]
    for ticket in tickets:
        stream.wait(ticket)
    np.testing.assert_allclose(alone, rows.sum(axis=1, dtype=np.float64), atol=0.01)
    assert together.tobytes() == alone.tobytes()


def test_calls_of_several_phases_follow_each_other(stream, place):
    expected = np.arange(5000, dtype=np.int64) % 17
    view = stream.put(expected, place)
    programs = {
        "(x + sum(x)) % 1009": lambda x: (x + x.sum()) % 1009,
        "x[::-1] * 2 + x": lambda x: x[::-1] * 2 + x,
    }
    tickets = []
    for program in list(programs) * 10:
        tickets.append(stream.submit(program, {"x": view}, {"out": view}))
        expected = programs[program](expected)
    for ticket in tickets:
        stream.wait(ticket)
    np.testing.assert_array_equal(stream.get(view), expected)


def test_a_buffer_is_released_during_its_calls(connection, stream, place):
    source = stream.put(np.ones(2**21, np.int32), place)
    totals = connection.zeros(20, np.int64)
    tickets = [
        stream.submit("sum(x * s)", {"x": source, "s": i}, {"out": totals[i, ...]})
        for i in range(len(totals))
    ]
    buffer_of(source).release()
    for ticket in tickets:
        stream.wait(ticket)
    np.testing.assert_array_equal(totals, np.arange(len(totals)) * 2**21)


def test_quiet_streams_are_woken_by_their_next_call(connection):
    streams = [connection.stream() for _ in range(40)]
    counts = connection.zeros(len(streams), np.int32)
    for _ in range(3):
        for i, stream in enumerate(streams):
            stream.run("x + 1", {"x": counts[i : i + 1]}, {"out": counts[i : i + 1]})
    np.testing.assert_array_equal(counts, 3)


def ring_mappings(pid):
    """The start and end of each ring that a process has mapped."""
    maps = Path(f"/proc/{pid}/maps").read_text()
    found = re.findall(r"^(\w+)-(\w+) .*memfd:kiln-ring", maps, re.MULTILINE)
    return {(int(start, 16), int(end, 16)) for start, end in found}


def scribble_on_own_ring(daemon, seed):
    rng = np.random.default_rng(seed)
    connection = daemon.connect()
    x = connection.zeros(4096, np.uint32)
    others = ring_mappings(os.getpid())
    stream = connection.stream()
    stream.run(STEP, {"x": x, "s": 1}, {"out": x})
    ((start, end),) = ring_mappings(os.getpid()) - others
    ring = np.ctypeslib.as_array((ctypes.c_uint64 * ((end - start) // 8)).from_address(start))

    # Small numbers make plausible kinds, plans and buffers. The counts and flags come first.
    records = ring[64:]
    for _ in range(300):
        with contextlib.suppress(KilnError):
            stream.submit(STEP, {"x": x, "s": 1}, {"out": x})
        where = rng.integers(0, len(records), 2000)
        records[where] = rng.integers(0, 2**64 if rng.random() < 0.3 else 5, 2000, np.uint64)
    ring[:] = rng.integers(0, 2**64, len(ring), np.uint64)
    with contextlib.suppress(KilnError):
        stream.describe("x", {"x": x})  # any message makes the worker look at the ring
    wait_until(lambda: f"process {os.getpid()} " in daemon.log(), "the stream to be closed")
    check_random_steps(daemon, seed, rounds=1)


def test_a_scribbled_ring_costs_only_its_stream(start_daemon, device):
    daemon = start_daemon(device)
    daemon.connect().close()  # waits for the worker
    worker = daemon.worker_pid()
    with processes(scribble_on_own_ring, (daemon, 1), (daemon, 2)) as children:
        check_random_steps(daemon, 0)
        assert_succeed(children)
    assert daemon.worker_pid() == worker


def flood(daemon, started):
    connection = daemon.connect()
    stream = connection.stream()
    x = connection.zeros(2**16, np.float32)
    endless = np.lib.stride_tricks.as_strided(x, (2**26, 2**16), (0, 4))
    total = connection.zeros((), np.float32, "device")
    while True:
        stream.submit("sum(x * x)", {"x": endless}, {"out": total})
        os.write(started, b".")


def test_killed_clients_leave_nothing_behind(start_daemon, device):
    daemon = start_daemon(device)
    check_random_steps(daemon, 0, rounds=1)
    worker = daemon.worker_pid()

    def holdings():
        with daemon.connect("none") as connection:
            (status,) = connection.status()["devices"]
        return status["host_bytes"], status["device_bytes"], ring_mappings(worker)

    def holds_nothing():
        return holdings() == (0, 0, set())

    wait_until(holds_nothing, "the first client to be forgotten")
    descriptors = len(os.listdir(f"/proc/{worker}/fd"))
    for seed in range(3):
        with contextlib.ExitStack() as stack:
            started = [os.pipe() for _ in range(2)]
            stack.enter_context(processes(flood, *[(daemon, end) for _, end in started]))
            for read_end, write_end in started:
                stack.callback(os.close, read_end)
                os.close(write_end)
            assert all(os.read(read_end, 1) for read_end, _ in started)
            check_random_steps(daemon, seed, rounds=1)
            assert not holds_nothing()
        wait_until(holds_nothing, "the killed clients to be forgotten")
    assert daemon.worker_pid() == worker
    assert len(os.listdir(f"/proc/{worker}/fd")) == descriptors
