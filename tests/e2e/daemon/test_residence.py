"""What holds for launches holds for the calls that a resident kernel runs."""

import os
import signal

import numpy as np
import pytest

from support.abi import FOREVER, MAX_IN_FLIGHT, Status, Tier
from support.binding import KilnError, buffer_of
from support.calls import endless_call, fails
from support.churn import DRIVER_CALLS, churning, counts
from support.daemons import wait_until
from support.faults import faulty_workers
from support.users import open_to_all
from support.wire import Client

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.filterwarnings("ignore:.*use of fork.*:DeprecationWarning"),
]

ANN, BOB = 61001, 61002
STEP = "x*3 + s"  # on uint32, where any two steps in the wrong order give another result
# Adds 1 to `a` in 200 phases. Its sums leave scratch memory in use between them.
PHASES = "b[1:] = a[:0:-1] + 1\n" + 66 * "a[1:] = b[:0:-1] + sum(b*0); b[1:] = a[:0:-1]\n"
PHASES += "a[1:] = b[:0:-1]"


@pytest.fixture
def start_resident(start_daemon, device):
    return lambda *flags: start_daemon(device, *flags, environment={"KILN_CUDA_TIER": "resident"})


@pytest.fixture
def daemon(start_resident):
    """Another client keeps the kernel on the GPU, so that it outlives each step of a test."""
    own = start_resident()
    with churning(own, [counts]):
        yield own


def run_resident(stream, program, inputs, outputs):
    __tracebackhide__ = True
    assert stream.run(program, inputs, outputs).tiers == Tier.RESIDENT


def ending_of(stream, ticket):
    try:
        stream.wait(ticket)
    except KilnError as error:
        return error.status
    return Status.OK


def test_small_calls_become_resident_unasked(start_daemon, device):
    """One call's phases come densely however busy the box is."""
    with start_daemon(device, environment={"KILN_CUDA_TIER": ""}).connect() as connection:
        stream = connection.stream()
        arrays = {name: connection.zeros(1001, np.int32, "device") for name in "ab"}
        stream.finish_compiling()
        assert stream.run("a + 1", {"a": arrays["a"]}, {"out": arrays["b"]}).tiers != Tier.RESIDENT
        run_resident(stream, PHASES, arrays, arrays)
        assert (stream.get(arrays["a"])[1:] == 1).all()


@pytest.mark.sanitize
def test_calls_go_on_while_others_compile_pin_and_free(daemon, connection):
    with churning(daemon, [*DRIVER_CALLS, counts]) as churners:
        for _ in range(3):
            for churner in churners:
                churner.wait_for(1)
    assert connection.status()["devices"][0]["restarts"] == 0


@pytest.mark.sanitize
def test_a_stream_keeps_its_order_across_tiers(stream, place):
    values = np.arange(3001, dtype=np.uint32)
    x, large = stream.put(values, place), stream.connection.zeros((2000, 3001), "uint32", "device")
    steps = [
        (STEP, {"x": x, "s": 7}, {"out": x}, lambda v: v * 3 + 7),
        ("x[::-1] + 1", {"x": x}, {"out": x}, lambda v: v[::-1] + 1),
        ("x ^ uint32(sum(x))", {"x": x}, {"out": x}, lambda v: v ^ v.sum(dtype=np.uint32)),
        ("cumsum(x, dtype=uint32)", {"x": x}, {"out": x}, lambda v: v.cumsum(dtype=np.uint32)),
    ]
    tickets = []
    for choice in np.random.default_rng(0).integers(len(steps) + 1, size=300):
        if choice == len(steps):
            tickets.append(stream.submit("x + 1", {"x": x}, {"out": large}))
            tickets.append(stream.submit("y[-1]", {"y": large}, {"out": x}))
            values = values + 1
        else:
            *call, effect = steps[choice]
            tickets.append(stream.submit(*call))
            values = effect(values)
    tiers = np.bitwise_or.reduce([stream.wait(ticket).tiers for ticket in tickets])
    np.testing.assert_array_equal(stream.get(x), values)
    assert tiers & Tier.RESIDENT
    assert tiers & Tier.COMPILED


@pytest.mark.sanitize
def test_a_call_sees_all_that_was_written_since_the_last(connection, stream, place):
    """The kernel's caches outlive a call, where a launch would begin with none."""
    launching = connection.stream()
    launching.force_variant("tier=compiled")
    x, out = (connection.zeros(70_001, np.int32, where) for where in (place, "host"))
    for turn in range(60):
        if turn % 3 == 0:
            x[...] = turn
            stream.upload(buffer_of(x))
        else:
            (stream, launching)[turn % 3 - 1].run("s", {"s": turn}, {"out": x})
        for program in "x[::-1]", "x + 0":
            out[...] = -1
            run_resident(stream, program, {"x": x}, {"out": out})
            assert (out == turn).all()


def test_freed_memory_reaches_the_next_user_as_zeros(daemon, connect_user, place):
    ann, bob = connect_user(daemon, ANN), connect_user(daemon, BOB)
    streams, seen = (ann.stream(), bob.stream()), bob.zeros(5000, np.uint8)
    for _ in range(20):
        secret = streams[0].put(np.full(seen.size, 0xA5, np.uint8), place)
        run_resident(streams[0], "x[::-1]", {"x": secret}, {"out": secret})
        buffer_of(secret).release()
        fresh = bob.zeros(seen.size, np.uint8, place)
        run_resident(streams[1], "x", {"x": fresh}, {"out": seen})
        assert not seen.any()
        buffer_of(fresh).release()


@pytest.mark.sanitize
def test_a_failed_check_fails_its_call_alone(connection, stream):
    x, total = stream.put(np.arange(5000), "device"), connection.zeros(MAX_IN_FLIGHT, np.int64)
    good, bad = (stream.put(np.append(np.arange(9000) % 2, last)) for last in (0, 5000))
    calls = [
        ("sum(x[i])", {"x": x, "i": good if turn % 3 else bad}, {"out": total[turn, ...]})
        for turn in range(MAX_IN_FLIGHT)
    ]
    run_resident(stream, *calls[1])
    for turn, ticket in enumerate([stream.submit(*call) for call in calls]):
        assert ending_of(stream, ticket) == (Status.OK if turn % 3 else Status.INVALID)
        assert total[turn] == 4500 or not turn % 3


def test_a_call_is_stopped_whole_or_not_at_all(connection, stream):
    counter = connection.zeros(1000, np.int32)
    call = ("x + 1", {"x": counter}, {"out": counter})
    run_resident(stream, *call)
    stream.set_deadline(0)
    with fails(Status.EXPIRED, "deadline"):
        stream.run(*call)
    endings = [Status.OK]
    for deadline in FOREVER, 5, 10, 20, 50:
        stream.set_deadline(deadline)
        for _ in range(50):
            tickets = [stream.submit(*call) for _ in range(4)]
            stream.cancel(tickets[-1])
            endings += [ending_of(stream, ticket) for ticket in tickets]
    assert set(endings) <= {Status.OK, Status.CANCELLED, Status.EXPIRED}
    assert (counter == endings.count(Status.OK)).all()


@pytest.mark.parametrize("stopped", [Status.CANCELLED, Status.EXPIRED], ids=["cancel", "deadline"])
def test_stopped_phases_leave_nothing_in_the_next_call(connection, stream, stopped):
    arrays = {name: connection.zeros(20_001, np.int32, "device") for name in "ab"}
    run_resident(stream, PHASES, arrays, arrays)

    def stop_some():
        stream.set_deadline(1000 if stopped == Status.EXPIRED else FOREVER)
        tickets = [stream.submit(PHASES, arrays, arrays) for _ in range(MAX_IN_FLIGHT)]
        for ticket in tickets if stopped == Status.CANCELLED else ():
            stream.cancel(ticket)
        stream.set_deadline(FOREVER)
        endings = {ending_of(stream, ticket) for ticket in tickets}
        assert endings <= {Status.OK, stopped}
        return stopped in endings

    for _ in range(3):
        wait_until(stop_some, "a call to be stopped")
        before = stream.get(arrays["a"])
        run_resident(stream, PHASES, arrays, arrays)
        np.testing.assert_array_equal(stream.get(arrays["a"])[1:], before[1:] + 1)


def test_a_crowd_starves_no_other_user_and_is_charged(start_resident, connect_user):
    own = start_resident()
    open_to_all(own)
    with churning(own, [counts] * 8, ANN), churning(own, [counts], BOB) as (loner,):
        stream = connect_user(own, BOB).stream()
        ones = stream.put(np.ones((1024, 1024), np.float32), "device")
        assert stream.evaluate("sum(x[:, None] * x[:64], dtype=float64)", x=ones)["out"] == 2**26
        assert (stream.evaluate("x @ x", x=ones)["out"] == 1024).all()
        loner.wait_for(2000)
        with Client(own.socket, own.device) as client:
            rows = client.ask("usage").usage.rows
    assert {row.uid for row in rows if row.device_ns} >= {ANN, BOB}


def test_calls_pass_a_long_one_and_wait_for_a_measurement(daemon, connection, stream):
    x, out = connection.zeros((2, 1000), np.float32, "device")
    with churning(daemon, [counts]) as (caller,):
        ticket = stream.submit(*endless_call(connection))
        caller.wait_for(1000)
        stream.cancel(ticket)
        assert ending_of(stream, ticket) == Status.CANCELLED
        assert (stream.measure("x + 1", {"x": x}, {"out": out}, 3) > 0).all()
        caller.wait_for(1000)


def test_a_kernel_that_stays_is_no_hang(start_resident):
    own = start_resident("--hang-seconds", 1)
    with churning(own, [counts]) as (caller,), own.connect() as connection:
        started = connection.status()["uptime_seconds"]
        wait_until(lambda: connection.status()["uptime_seconds"] > started + 2, "two seconds")
        caller.wait_for(1)
        assert connection.status()["devices"][0]["restarts"] == 0


def test_a_program_that_faults_is_refused_and_no_other(start_resident):
    with faulty_workers():
        own = start_resident()
        with churning(own, [counts, counts]) as callers, own.connect() as connection:
            stream, x = connection.stream(), connection.zeros(1000, np.int32, "device")
            call = ("wild + 1", {"wild": x}, {"out": x})
            for _ in range(2):
                with fails(Status.WORKER_LOST, "lost"):
                    stream.run(*call)
                for caller in callers:
                    caller.wait_for(1)
            with fails(Status.DENIED, "refused"):
                stream.run(*call)
            assert connection.status()["devices"][0]["restarts"] == 2
        assert own.log().count("faulted alone") == 1


def test_a_worker_that_is_killed_takes_its_kernel_along(daemon, stream):
    x = stream.put(np.arange(1000, dtype=np.uint32), "device")
    with churning(daemon, [counts]) as (caller,):
        os.kill(pid := daemon.worker_pid(), signal.SIGKILL)
        wait_until(lambda: daemon.worker_pid() not in {0, pid}, "another worker")
        caller.wait_for(1000)
    np.testing.assert_array_equal(stream.get(x), np.arange(1000))
    assert "faulted" not in daemon.log()
