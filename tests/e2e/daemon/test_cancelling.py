"""Calls that are cancelled, or that pass their deadline."""

import numpy as np
import pytest

from support.abi import FOREVER, Status
from support.binding import buffer_of
from support.calls import endless_call, fails
from support.daemons import wait_until


@pytest.fixture
def counter(connection):
    return connection.zeros(1, np.int32)


def add(stream, counter, amount):
    return stream.submit("x + s", {"x": counter, "s": amount}, {"out": counter})


def test_only_the_cancelled_calls_stop(connection, stream, counter):
    running = stream.submit(*endless_call(connection))
    first, waiting, last = (add(stream, counter, amount) for amount in (1, 10, 100))
    stream.cancel(waiting)
    with fails(Status.TIMEOUT, "running"):
        stream.wait(waiting, 1000)  # results keep their order
    stream.cancel(running)
    for ticket in (running, waiting):
        with fails(Status.CANCELLED, "cancelled"):
            stream.wait(ticket)
    stream.wait(first)
    stream.wait(last)
    assert counter == 101


def test_a_finished_call_keeps_its_result(stream, counter):
    ticket = add(stream, counter, 1)
    wait_until(lambda: counter == 1, "the call to run")
    stream.cancel(ticket)
    stream.wait(ticket)
    for wrong in (ticket, ticket + 1, 0):
        with fails(Status.INVALID, "ticket"):
            stream.cancel(wrong)


def test_a_stopped_sum_leaves_nothing_in_the_next(connection, stream):
    program, inputs, outputs = endless_call(connection)
    stream.write(buffer_of(inputs["x"]), 0, np.ones(2**16, np.float32))
    for _ in range(3):
        ticket = stream.submit(program, inputs, outputs)
        with fails(Status.TIMEOUT, "running"):
            stream.wait(ticket, 2000)
        stream.cancel(ticket)
        with fails(Status.CANCELLED, "cancelled"):
            stream.wait(ticket)
        assert stream.evaluate(program, x=inputs["x"][:64])["out"] == 2**22


def test_a_buffer_is_released_under_a_cancelled_call(start_daemon, device):
    with start_daemon(device).connect() as connection:
        stream, call = connection.stream(), endless_call(connection)
        ticket = stream.submit(*call)
        for view in (call[1]["x"], call[2]["out"]):
            buffer_of(view).release()
        assert connection.status()["devices"][0]["device_bytes"]
        stream.cancel(ticket)
        with fails(Status.CANCELLED, "cancelled"):
            stream.wait(ticket)
        (row,) = connection.status()["devices"]
        assert (row["device_bytes"], row["restarts"]) == (0, 0)


def test_a_deadline_stops_a_running_call_and_those_behind_it(connection, stream, counter):
    call = endless_call(connection)
    stream.explain(*call)
    stream.set_deadline(20_000)
    running = stream.submit(*call)
    stream.set_deadline(1)
    waiting = add(stream, counter, 10)
    stream.set_deadline(FOREVER)
    last = add(stream, counter, 1)
    for ticket in (running, waiting):
        with fails(Status.EXPIRED, "deadline"):
            stream.wait(ticket)
    stream.wait(last)
    assert counter == 1


@pytest.mark.parametrize("length", [1, 2**20], ids=["whole", "in_pieces"])
def test_an_overdue_call_never_starts(stream, length):
    x, out = np.ones(length, np.int32), np.zeros(length, np.int32)
    stream.set_deadline(0)
    with fails(Status.EXPIRED, "deadline"):
        stream.run("x + 1", {"x": x}, {"out": out})
    assert not out.any()
    stream.set_deadline(60_000_000)
    stream.run("x + 1", {"x": x}, {"out": out})
    assert (out == 2).all()


@pytest.mark.parametrize("how", ["cancel", "deadline"])
def test_a_call_that_waits_for_its_second_plan_can_be_stopped(connection, stream, how):
    x = connection.zeros(777 + len(how), np.int32)
    x[0] = 1
    call = ("x[::-1]", {"x": x}, {"out": x})
    stream.set_deadline(0 if how == "deadline" else FOREVER)
    running = stream.submit(*endless_call(connection))
    staged = stream.submit(*call)
    for ticket in (staged, running) if how == "cancel" else ():
        stream.cancel(ticket)
    with fails(Status.CANCELLED if how == "cancel" else Status.EXPIRED, "call"):
        stream.wait(staged)
    stream.set_deadline(FOREVER)
    stream.run(*call)
    assert (x[0], x[-1]) == (0, 1)
