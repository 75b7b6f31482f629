"""What each user and all together may hold, and what happens past that."""

import contextlib
import itertools
import os
import resource
import signal
import subprocess
import threading

import numpy as np
import pytest

from support.abi import Status
from support.binding import KilnError, buffer_of
from support.calls import endless_call, fails
from support.command import Command
from support.daemons import PATIENCE_SECONDS, open_descriptors, program, wait_until
from support.faults import faulty_workers
from support.users import acting_as, open_to_all
from support.wire import LIMIT, Client

ANN, BOB = 61001, 61002
MIB = 1 << 20
NAMES = (f"array-{i}" for i in itertools.count())


def succeeds(action):
    with contextlib.suppress(KilnError):
        return action()
    return None


def take_name(connection):
    name, view = next(NAMES), connection.zeros(1, np.int8, "device")
    with buffer_of(view):
        connection.publish(name, view)
    return lambda: connection.remove_named(name)


# For each quota: one unit of it, and how to take one. Taking gives the way to return it.
UNITS = {
    "buffers": (1, lambda connection: connection.buffer(1).release),
    "host-bytes": (MIB, lambda connection: connection.buffer(MIB).release),
    "device-bytes": (2 * MIB, lambda connection: connection.buffer(2 * MIB, "device").release),
    "names": (1, take_name),
    "streams": (1, lambda connection: connection.stream().close),
}


@pytest.mark.parametrize("quota", UNITS)
def test_a_quota_binds_each_user_and_all(start_daemon, device, connect_user, quota):
    unit, take = UNITS[quota]
    daemon = start_daemon(device, f"--user-{quota}", 2 * unit, f"--max-{quota}", 3 * unit)
    ann, ann_again, bob = (connect_user(daemon, uid) for uid in (ANN, ANN, BOB))
    give_back, _ = take(ann), take(ann_again)
    with fails(Status.LIMIT, f"a user may have at most {2 * unit} .*--user-{quota}"):
        take(ann)
    take(bob)
    with fails(Status.LIMIT, f"together may have at most {3 * unit} .*--max-{quota}"):
        take(bob)
    give_back()
    wait_until(lambda: succeeds(lambda: take(bob)), "the refund")


@pytest.mark.parametrize(("quota", "mebibytes"), [(64, [50, 50, 50]), (40, [9, 9, 24, 32])])
def test_submitted_calls_take_turns_at_host_memory(start_daemon, device, quota, mebibytes):
    daemon = start_daemon(device, "--user-host-bytes", quota * MIB)
    with daemon.connect() as connection:
        stream = connection.stream()
        inputs = [np.full(size * MIB, i, np.uint8) for i, size in enumerate(mebibytes)]
        sums = [np.zeros((), np.uint64) for _ in inputs]
        tickets = [
            stream.submit("sum(x)", {"x": x}, {"out": out})
            for x, out in zip(inputs, sums, strict=True)
        ]
        for ticket in tickets:
            stream.wait(ticket)
        assert sums == [i * size * MIB for i, size in enumerate(mebibytes)]
        with fails(Status.LIMIT, "--user-host-bytes"):
            stream.submit("sum(x)", {"x": np.zeros(quota * MIB + 1, np.uint8)}, {"out": sums[0]})


def test_connections_count_before_hello(start_daemon, connect_user):
    daemon = start_daemon("cpu", "--user-connections", 2, "--max-connections", 3)
    open_to_all(daemon)
    wait_until(lambda: succeeds(lambda: connect_user(daemon, ANN, "none")), "the probe to go")
    with acting_as(ANN):
        silent = Client(daemon.socket)
    with silent:
        with fails(Status.LIMIT, "at most 2 connections.*--user-connections"):
            connect_user(daemon, ANN)
        wait_until(lambda: succeeds(lambda: connect_user(daemon, BOB)), "the refused one to go")
        with fails(Status.LIMIT, "at most 3 connections.*--max-connections"):
            connect_user(daemon, BOB)
    wait_until(lambda: succeeds(lambda: connect_user(daemon, ANN)), "the refund")


def test_refused_connections_that_say_nothing_do_not_pile_up(start_daemon):
    daemon = start_daemon("cpu", "--user-connections", 2)
    with contextlib.ExitStack() as stack:
        crowd = [stack.enter_context(Client(daemon.socket)) for _ in range(100)]
        crowd[-1].failure(LIMIT, "--user-connections")
        assert open_descriptors(daemon.pid) < 80


@pytest.mark.parametrize("words", ["--user-connections", "--max-connections", "descriptors"])
def test_a_full_daemon_can_be_looked_at_and_stopped(start_daemon, tmp_path, words):
    daemon = start_daemon("cpu", *([words, 4] if words.startswith("--") else []))
    daemon.worker_pid()
    resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE, (96, 96))
    kiln = Command(tmp_path, KILN_SOCKET=daemon.socket)
    with contextlib.ExitStack() as stack:
        for _ in range(2):  # the second time takes the place of any that was slow to close
            while connection := succeeds(daemon.connect):
                stack.enter_context(connection)
        assert words in kiln.error("reduce", "sum", "[1]")
        assert kiln.json("status")["pid"] == daemon.pid
        kiln("stop")
    assert daemon.process.wait(PATIENCE_SECONDS) == 0


def test_a_full_daemon_makes_no_room_for_a_stranger(start_daemon, connect_user):
    daemon = start_daemon("cpu", "--user-connections", 1)
    connect_user(daemon, ANN)
    with fails(Status.LIMIT, "--user-connections"):
        connect_user(daemon, ANN, "none")


def test_temporaries_count_as_device_memory(start_daemon, device):
    with start_daemon(device, "--user-device-bytes", "14M").connect() as connection:
        stream = connection.stream()
        x = stream.put(np.arange(MIB, dtype=np.int32), "device")
        reverse = ("x[::-1]", {"x": x}, {"out": x})
        with connection.buffer(8 * MIB, "device"):
            with fails(Status.LIMIT, "temporaries.*--user-device-bytes"):
                stream.run(*reverse)
            assert stream.evaluate("max(x)", x=x)["out"] == MIB - 1
        # Each waits for the temporaries of those before it.
        for ticket in [stream.submit(*reverse) for _ in range(9)]:
            stream.wait(ticket)
        assert stream.get(x)[0] == MIB - 1
        connection.buffer(10 * MIB, "device")


@pytest.mark.gpu
def test_a_small_buffer_counts_as_the_granule_that_it_takes(start_daemon, device):
    with start_daemon(device, "--user-device-bytes", "3M").connect() as connection:
        connection.buffer(1, "device")
        with fails(Status.LIMIT, "--user-device-bytes"):
            connection.buffer(1, "device")


@pytest.mark.gpu
def test_running_out_of_gpu_memory_fails_only_the_request(start_daemon, device):
    with start_daemon(device, "--max-device-bytes", "100%").connect() as connection:
        (row,) = connection.status()["devices"]
        with fails(Status.NO_MEMORY, "out of memory"):
            connection.buffer(row["memory_bytes"] - 8 * MIB, "device")
        assert connection.stream().evaluate("sum(x)", x=np.ones(5))["out"] == 5
        assert connection.status()["devices"][0]["restarts"] == 0


def test_by_default_a_user_gets_half_of_a_device(start_daemon, device, connect_user):
    connection = connect_user(start_daemon(device), ANN)
    half = connection.status()["devices"][0]["memory_bytes"] // 2
    with fails(Status.LIMIT, f"at most {half} bytes"):
        connection.buffer(half + 1, "device")


@pytest.mark.parametrize("flag", ["--user-calls", "--max-calls"])
def test_queued_calls_are_counted_over_all_streams(start_daemon, device, flag):
    with start_daemon(device, flag, 2).connect() as connection:
        busy, other = connection.stream(), connection.stream()
        call, x = endless_call(connection), np.ones(3)
        tickets = [busy.submit(*call) for _ in range(2)]
        busy.explain(*call)  # its reply shows that the worker has seen them
        try:
            with fails(Status.LIMIT, f"at most 2 queued calls.*{flag}"):
                other.evaluate("sum(x)", x=x)
        finally:
            for ticket in tickets:
                busy.cancel(ticket)
        with fails(Status.CANCELLED, "cancelled"):
            busy.wait(tickets[-1])
        assert other.evaluate("sum(x)", x=x)["out"] == 3


def test_compiles_in_progress_are_counted(start_daemon, connect_user):
    with faulty_workers():
        daemon = start_daemon("cpu", "--user-compiles", 1)
        ann, bob, x = connect_user(daemon, ANN), connect_user(daemon, BOB), np.ones(3)
    streams = [ann.stream() for _ in range(2)]
    refusals = []

    def compile_for_ever(stream, text):
        with pytest.raises(KilnError) as caught:
            stream.explain(text, {"slow": x}, {"out": x.copy()})
        refusals.append(caught.value.message)

    threads = [
        threading.Thread(target=compile_for_ever, args=(stream, f"slow + {i}"))
        for i, stream in enumerate(streams)
    ]
    for thread in threads:
        thread.start()
    try:
        wait_until(lambda: refusals, "one of them to be refused")
        assert "at most 1 compiles in progress (kilnd --user-compiles)" in refusals[0]
        assert bob.stream().evaluate("sum(x)", x=x)["out"] == 3
    finally:
        worker = daemon.worker_pid()
        daemon.kill()
        os.kill(worker, signal.SIGKILL)
        for thread in threads:
            thread.join()


def test_plans_that_no_stream_holds_make_way(start_daemon):
    def prepare(stream, lengths):
        for length in lengths:
            stream.explain("x + 1", {"x": np.ones(length)}, {"out": np.ones(length)})

    daemon = start_daemon("cpu", "--user-plan-bytes", "64K")
    with daemon.connect() as connection:
        with connection.stream() as stream:
            prepare(stream, range(1, 256))  # it drops its own to make room
        with contextlib.ExitStack() as others, fails(Status.LIMIT, "65536 .*--user-plan-bytes"):
            for length in range(1, 256):
                prepare(others.enter_context(daemon.connect()).stream(), [length])
        stream = connection.stream()
        wait_until(lambda: succeeds(lambda: not prepare(stream, range(300, 304))), "room")


def test_a_plan_is_charged_for_what_runs_its_phases(start_daemon):
    """On a GPU, each phase takes about 4 KiB."""
    with start_daemon("cpu", "--user-plan-bytes", "256K").connect() as connection:
        stream, both = connection.stream(), {name: connection.zeros(9, np.int32) for name in "ab"}
        two_phases = "b[1:] = a[:0:-1] + 1; a[1:] = b[:0:-1] + 1\n"
        stream.run(10 * two_phases, both, both)
        with fails(Status.LIMIT, "--user-plan-bytes"):
            stream.run(40 * two_phases, both, both)


@pytest.mark.gpu
def test_the_cache_on_disk_keeps_to_its_size(start_daemon, device, tmp_path):
    compiling = {"cache_dir": tmp_path, "environment": {"KILN_CUDA_TIER": "compiled"}}
    daemon = start_daemon(device, "--max-cache-bytes", "64K", **compiling)
    with daemon.connect() as connection:
        stream = connection.stream()
        for function in "sin cos tan exp log sqrt tanh erf".split():
            stream.evaluate(f"{function}(x)", x=np.ones(4))
    sizes = [file.stat().st_size for file in tmp_path.iterdir()]
    assert 0 < len(sizes) < 8
    assert sum(sizes) <= 65536


@pytest.mark.parametrize(
    ("flags", "status", "words"),
    [
        ("--user-device-bytes 101%", 2, "percentage up to 100%"),
        ("--user-device-bytes %", 2, "percentage"),
        ("--max-streams 50%", 2, "--max-streams takes a whole number"),
        ("--user-plan-bytes lots", 2, "--user-plan-bytes takes a size"),
        ("--export some", 2, "nobody, self or all"),
        ("--reserve cpu", 2, "DEVICE=GROUP"),
        ("--reserve cpu=no-such-group", 2, "no group 'no-such-group'"),
        ("--reserve cuda:0=0", 1, "cannot reserve cuda:0"),
    ],
)
def test_a_wrong_limit_names_its_cause(flags, status, words):
    command = [program("kilnd"), "--device", "cpu", *flags.split()]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.returncode == status
    assert words in done.stderr


def test_a_worker_out_of_descriptors_fails_only_requests(start_daemon, device):
    daemon = start_daemon(device)
    with daemon.connect() as connection:
        stream, worker = connection.stream(), daemon.worker_pid()
        x = stream.put(np.ones(5), "device")
        assert stream.evaluate("sum(x)", x=x)["out"] == 5
        limit = open_descriptors(worker) + 48
        resource.prlimit(worker, resource.RLIMIT_NOFILE, (limit, limit))
        opened = [succeeds(connection.stream) for _ in range(64)]
        assert opened[0]
        for action in (connection.stream, lambda: connection.buffer(1)):
            with fails(Status.LIMIT, "file descriptors"):
                action()
        assert stream.evaluate("sum(x)", x=x)["out"] == 5
        assert daemon.worker_pid() == worker


def test_a_thousand_connections_are_served_at_once(start_daemon, device):
    count, (soft, hard) = 1000, resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard < 5 * count:
        pytest.skip("needs a hard limit of 5,000 descriptors")
    daemon = start_daemon(device)
    with contextlib.ExitStack() as stack:
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
        stack.callback(resource.setrlimit, resource.RLIMIT_NOFILE, (soft, hard))
        connections = [stack.enter_context(daemon.connect()) for _ in range(count)]
        streams = [connection.stream() for connection in connections]
        values = [connection.zeros(16, np.int64) for connection in connections]
        tickets = [
            stream.submit("x + s", {"x": x, "s": i}, {"out": x})
            for i, (stream, x) in enumerate(zip(streams, values, strict=True))
        ]
        for stream, ticket in zip(streams, tickets, strict=True):
            stream.wait(ticket)
        assert connections[0].status()["devices"][0]["connections"] == count
        np.testing.assert_array_equal(np.array(values).T, [np.arange(count)] * 16)


def test_twenty_chained_stencils_fit_in_five_arrays(start_daemon, device):
    expected = np.random.default_rng(1).random((1024, 1024), np.float32)
    daemon = start_daemon(device, "--user-device-bytes", 5 * expected.nbytes)
    with daemon.connect() as connection:
        stream = connection.stream()
        x, out = stream.put(expected, "device"), stream.put(expected, "device")
        stream.run("x = jacobi_stencil_2d(x)\n" * 20, {"x": x}, {"x": out})
        for _ in range(20):
            e = expected
            e[1:-1, 1:-1] = 0.25 * (e[:-2, 1:-1] + e[2:, 1:-1] + e[1:-1, :-2] + e[1:-1, 2:])
        np.testing.assert_allclose(stream.get(out), expected, rtol=1e-5)
