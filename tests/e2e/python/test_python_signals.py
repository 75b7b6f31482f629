"""Signal handlers run while a call waits, whatever it waits for, and leave nothing behind."""

import contextlib
import os
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest

import kiln
from support.daemons import open_descriptors, wait_until
from support.faults import faulty_workers

# The first goes through `x` many times, and so takes it whole.
ENDLESS = {
    "whole": "sum(sin(x[:, None] * y[:, None, None] + y))",
    "in_pieces": "sum(sin(x[:, None, None] * y[:, None] + y))",
}


@pytest.fixture
def own(start_daemon, device, monkeypatch):
    daemon = start_daemon(device)
    monkeypatch.setenv("KILN_SOCKET", daemon.socket)
    return daemon


@contextlib.contextmanager
def signals(handler, period=0.1):
    """Runs `handler` on the main thread at each period, but only while that is inside Kiln."""
    main, is_over = threading.get_ident(), threading.Event()

    def send():
        while not is_over.wait(period):
            signal.pthread_kill(main, signal.SIGUSR1)

    def handle(_, frame):
        if frame.f_globals.get("__package__") == "kiln":
            handler()

    before = signal.signal(signal.SIGUSR1, handle)
    sender = threading.Thread(target=send)
    sender.start()
    try:
        yield
    finally:
        is_over.set()
        sender.join()
        signal.signal(signal.SIGUSR1, before)


def ctrl_c():
    raise KeyboardInterrupt


@contextlib.contextmanager
def stopped(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def interrupt(*calls):
    for call in calls:
        with signals(ctrl_c), pytest.raises(KeyboardInterrupt):
            call()


def test_with_the_daemon_stopped(own):
    with stopped(own.pid):
        interrupt(lambda: kiln.evaluate("1"))
    x = kiln.to_device([1, 2])
    with stopped(own.pid):
        interrupt(
            lambda: kiln.empty_device(1 << 20),
            lambda: kiln.evaluate("sum(x)", x=np.ones(1 << 20)),
            lambda: kiln.evaluate("sum(x)", x=kiln.empty(1)),
            lambda: kiln.publish("x", x),
            lambda: kiln.open_named("x"),
            kiln.list_named,
            kiln.release_memory,
        )
    assert kiln.evaluate("sum(x)", x=x) == 3


def test_with_the_worker_stopped(own):
    x = kiln.to_device([1, 2])
    kiln.evaluate("x + 1", x=x)
    with stopped(own.worker_pid()):
        interrupt(
            lambda: kiln.evaluate("x + 1", x=x),
            lambda: kiln.evaluate("x + 2", x=x),
            lambda: kiln.evaluate("sum(x)", x=np.ones(5 << 20)),
        )
    assert kiln.evaluate("x + 2", x=x).numpy().tolist() == [3, 4]


def test_a_call_that_was_left_running_cannot_write_to_a_new_array(own):
    x = kiln.to_device([1, 2])
    spare = kiln.evaluate("x + 1", x=x)
    place = spare._operand[1].offset
    del spare
    with stopped(own.worker_pid()):
        interrupt(lambda: kiln.evaluate("x + 1", x=x))
    later = [kiln.to_device([0, 0]) for _ in range(3)]
    assert place not in [array._operand[1].offset for array in later]


def host_bytes(daemon):
    with daemon.connect("none") as connection:
        return connection.status()["devices"][0]["host_bytes"]


def descriptors_with_nothing_kept():
    kiln.release_memory()
    return open_descriptors(os.getpid())


@pytest.mark.parametrize("way", ENDLESS)
def test_a_long_call_and_repeated_ctrl_cs(own, way):
    x, y = np.ones(2**23 + 9, np.float32), np.ones(1 << 10, np.float32)
    kiln.evaluate("1")
    before = descriptors_with_nothing_kept()

    def ctrl_c_once_compiled():
        if host_bytes(own):
            ctrl_c()

    later = [(ctrl_c, period) for period in (0.02, 0.02, 0.001, 0.0002)]
    for handler, period in (ctrl_c_once_compiled, 0.3), *later:
        with signals(handler, period), pytest.raises(KeyboardInterrupt):
            kiln.evaluate(ENDLESS[way], x=x, y=y)

    wait_until(lambda: kiln.release_memory() or not host_bytes(own), "the host memory to come back")
    assert descriptors_with_nothing_kept() <= before, "a stream is still open"
    assert kiln.evaluate("sum(y)", y=y) == len(y)


def test_a_stream_that_never_got_a_plan_is_given_back(own):
    kiln.evaluate("1")
    before = descriptors_with_nothing_kept()
    with pytest.raises(kiln.ProgramError):
        kiln.evaluate("1 +")
    assert descriptors_with_nothing_kept() <= before


def test_a_compile_that_was_left_holds_up_no_later_call(start_daemon, monkeypatch):
    with faulty_workers():
        daemon = start_daemon("cpu")
        daemon.connect().close()  # once its worker has started
    monkeypatch.setenv("KILN_SOCKET", daemon.socket)
    try:
        with signals(ctrl_c, 0.5), pytest.raises(KeyboardInterrupt):
            kiln.evaluate("slow + 1", slow=np.ones(3))
        assert kiln.evaluate("sum(x)", x=[1, 2]) == 3
    finally:
        worker = daemon.worker_pid()
        daemon.kill()
        os.kill(worker, signal.SIGKILL)


def test_a_handler_that_returns_may_use_kiln_and_the_call_goes_on(own):
    sums = []
    assert kiln.evaluate("sum(x)", x=[1, 2]) == 3
    pid = own.worker_pid()

    def handler():
        if not sums:
            sums.append(None)
            os.kill(pid, signal.SIGCONT)
            sums[0] = kiln.evaluate("sum(x)", x=[3, 4])

    with stopped(pid), signals(handler):
        assert kiln.evaluate("sum(x)", x=[5, 6]) == 11
    assert sums == [7]


WAITS_FOR_SIGTERM = """
import os, signal, time, kiln
array = kiln.empty_device(1 << 20)
time.sleep(1)
assert len(os.listdir("/proc/self/task")) == 2, "no thread watches for idleness"
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
os.kill(os.getpid(), signal.SIGTERM)
time.sleep(0.1)
signal.sigwait([signal.SIGTERM])
"""


def test_the_idle_thread_takes_no_signal_that_the_program_blocks(own):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-c", WAITS_FOR_SIGTERM], env=environment, check=True)
