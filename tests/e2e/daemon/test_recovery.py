"""Workers that trap, hang or crash: who is blamed, and what everyone else keeps."""

import os
import signal

import numpy as np
import pytest

from soak import soak
from support.abi import Status
from support.binding import KilnError
from support.calls import endless_call, fails
from support.daemons import wait_until
from support.faults import faulty_workers
from support.users import acting_as, open_to_all

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork.*:DeprecationWarning")


@pytest.fixture
def start_faulty(start_daemon, device):
    with faulty_workers():
        yield lambda *flags: start_daemon(device, *flags)


def restarts(connection):
    return connection.status()["devices"][0]["restarts"]


def provoke(stream, fault, length=4):
    x = np.ones(length, np.int32)
    stream.run(f"{fault} + 1", {fault: x}, {"out": np.empty_like(x)})


@pytest.mark.parametrize(
    ("fault", "reason"),
    [("trap", "signal|CUDA_ERROR"), ("hang", "did not end within 1 s"), ("stall", "stuck for 1 s")],
)
def test_a_program_that_faults_alone_is_refused(start_faulty, fault, reason):
    daemon = start_faulty("--hang-seconds", 30 if fault == "trap" else 1)
    values = np.arange(5000, dtype=np.int32)
    with daemon.connect() as bystander, daemon.connect() as culprit:
        stream, bad_stream = bystander.stream(), culprit.stream()
        kept = stream.put(values, "device")
        for _ in range(2):
            with fails(Status.WORKER_LOST, "lost"):
                provoke(bad_stream, fault)
            assert stream.evaluate("sum(x)", x=kept)["out"] == values.sum()
        for length in (4, 5):
            with fails(Status.DENIED, rf"refused for \d+ s.*--refuse-seconds.*({reason})"):
                provoke(bad_stream, fault, length)
        np.testing.assert_array_equal(bad_stream.evaluate("x + 1", x=values)["out"], values + 1)
        np.testing.assert_array_equal(stream.get(kept), values)
        assert restarts(bystander) == 2


def test_a_program_that_crashes_the_compiler_is_refused(start_faulty):
    with start_faulty().connect() as connection:
        stream = connection.stream()
        with fails(Status.WORKER_LOST, "lost"):
            provoke(stream, "crash")  # which the library tries twice
        with fails(Status.DENIED, "refused.*signal"):
            provoke(stream, "crash")
        assert restarts(connection) == 2


def test_what_was_in_flight_beside_a_fault_is_not_refused(start_faulty):
    daemon = start_faulty()
    with daemon.connect() as bystander, daemon.connect() as culprit:
        stream, bad_stream = bystander.stream(), culprit.stream()
        call = endless_call(bystander)
        for _ in range(2):
            ticket = stream.submit(*call)
            with fails(Status.TIMEOUT, "running"):
                stream.wait(ticket, 20_000)
            with fails(Status.WORKER_LOST, "lost"):
                provoke(bad_stream, "trap")
            with fails(Status.WORKER_LOST, "lost"):
                stream.wait(ticket)
        with fails(Status.DENIED, "refused"):
            provoke(bad_stream, "trap")
        assert stream.evaluate(call[0], x=np.ones(8, np.float32))["out"] == 8
        assert daemon.log().count("faulted alone") == 1


def test_a_refusal_binds_one_user_for_a_while(start_faulty, device):
    daemon = start_faulty("--refuse-seconds", 2 if device == "cpu" else 3)
    open_to_all(daemon)
    with acting_as(61001):
        other = daemon.connect()

    def is_refused(stream):
        try:
            stream.describe("trap + 1", {"trap": np.ones(4, np.int32)})
        except KilnError as error:
            return error.status == Status.DENIED
        return False

    with other, daemon.connect() as connection:
        stream = connection.stream()

        def is_convicted():
            with fails(Status.WORKER_LOST, "lost"):
                provoke(stream, "trap")
            return is_refused(stream)

        wait_until(is_convicted, "the refusal")
        assert not is_refused(other.stream())
        wait_until(lambda: not is_refused(stream), "the refusal to end")


def test_a_worker_killed_from_outside_blames_nobody(start_daemon, device):
    daemon = start_daemon(device)
    with daemon.connect() as connection:
        stream, call = connection.stream(), endless_call(connection)
        for how in (signal.SIGKILL, signal.SIGTERM, signal.SIGKILL):
            ticket = stream.submit(*call)
            with fails(Status.TIMEOUT, "running"):
                stream.wait(ticket, 20_000)
            os.kill(daemon.worker_pid(), how)
            with fails(Status.WORKER_LOST, "lost"):
                stream.wait(ticket)
        assert stream.evaluate(call[0], x=np.ones(8, np.float32))["out"] == 8


def test_a_long_call_is_no_hang(start_daemon, device):
    with start_daemon(device, "--hang-seconds", 1).connect() as connection:
        stream = connection.stream()
        ticket = stream.submit(*endless_call(connection))
        with fails(Status.TIMEOUT, "running"):
            stream.wait(ticket, 1_500_000)
        stream.cancel(ticket)
        assert restarts(connection) == 0


def test_a_short_soak(start_daemon, device):
    daemon = start_daemon(device)
    report = soak(daemon, clients=6, users=3, client_kills=24, worker_kills=3, churn=True)
    assert (report["client kills"], report["worker kills"]) == (24, 3)
