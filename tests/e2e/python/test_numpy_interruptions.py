"""kiln.numpy beside threads, forks, signals and lost workers."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest

import kiln
import kiln.numpy as knp
from kiln.numpy import _cuts, _sending
from support.daemons import wait_until
from support.recorded import same, strict  # noqa: F401 (a fixture)
from support.wire import Client

pytestmark = pytest.mark.usefixtures("python_client", "strict")

X = np.random.default_rng(0).random((4, 6))


def test_threads_share_one_recording():
    def count(step):
        x = knp.zeros(4, int)
        for _ in range(100):
            x = x + step
        return x.tolist()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(count, range(4))) == [[100 * step] * 4 for step in range(4)]


def test_a_scalar_keeps_its_dtype_if_it_is_read_during_an_operation(monkeypatch):
    """Another thread may read it between the taking of its text and of its arguments."""
    scalar = knp.array([3], np.uint8).max()

    class Steps(dict):
        def get(self, key):
            scalar.item()
            return super().get(key)

    same(-knp.array([3], np.uint8).max(), np.uint8(253))  # so that it has the step
    monkeypatch.setattr(knp.negative, "_steps", Steps(knp.negative._steps))
    same(-scalar / 2, np.float64(126.5))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_has_arrays_of_its_own():
    pending = knp.array(X) + 1

    def child():
        for use in pending.tolist, pending.sum, lambda: pending + 1:
            with pytest.raises(kiln.ForkedError, match="before fork"):
                use()
        same(knp.array(X) + 1, X + 1)

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join()
    assert process.exitcode == 0
    same(pending, X + 1)


def endless():
    return knp.sin(knp.arange(1 << 44)).sum()


def record_enough_to_send():
    while not _sending.under_way:
        knp.zeros(1)


# Recording goes on while the endless call runs.
SENDERS = pytest.mark.parametrize("send", [bool, record_enough_to_send])


@SENDERS
def test_ctrl_c_spoils_only_what_was_being_computed(send):
    x = knp.array(X)
    knp.synchronize()
    slow = endless()
    send()
    threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        float(slow)
    with pytest.raises(kiln.Error, match="KeyboardInterrupt"):
        float(slow + 1)
    same(x + 1, X + 1)


def test_ctrl_c_during_planning_leaves_no_error_behind(start_daemon, device, monkeypatch):
    daemon = start_daemon(device)
    monkeypatch.setenv("KILN_SOCKET", daemon.socket)
    x, worker = knp.array(X), psutil.Process(daemon.worker_pid())
    knp.synchronize()
    x += 1
    worker.suspend()
    threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT]).start()
    try:
        with pytest.raises(KeyboardInterrupt):
            record_enough_to_send()
    finally:
        worker.resume()
    knp.synchronize()
    with pytest.raises(kiln.Error, match="KeyboardInterrupt"):
        x.tolist()


@pytest.mark.parametrize("use", [knp.ndarray.tolist, lambda x: x.fill(5)])
def test_a_signal_handler_neither_repeats_nor_loses_a_write(use, monkeypatch):
    x, other, refusals = knp.array(X), knp.array(X), []

    def handle(*_):
        try:
            use(other)
        except kiln.Error as error:
            refusals.append(str(error))

    def run_and_signal(*args):
        monkeypatch.setattr(_sending.Ticket, "run", run)
        run(*args)
        signal.raise_signal(signal.SIGUSR1)

    run = _sending.Ticket.run
    monkeypatch.setattr(_sending.Ticket, "run", run_and_signal)
    before = signal.signal(signal.SIGUSR1, handle)
    try:
        x += 1
        same(x, X + 1)
    finally:
        signal.signal(signal.SIGUSR1, before)
    (refusal,) = refusals
    assert "signal handler" in refusal
    same(other, X)


def test_ctrl_c_stops_an_exit_that_waits_for_a_call():
    script = f"""if True:
        import atexit, signal, kiln.numpy as np
        slow = np.sin(np.arange(1 << 44)).sum()
        for _ in range({_cuts.ENOUGH}):
            np.zeros(1)
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        atexit.register(signal.alarm, 1)
    """
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=60)
    assert b"KeyboardInterrupt" in ended.stderr


def device_ns(daemon):
    with Client(daemon.socket, daemon.device) as client:
        return sum(row.device_ns for row in client.ask("usage").usage.rows)


@SENDERS
def test_a_lost_worker_spoils_only_what_was_being_computed(send, start_daemon, device, monkeypatch):
    daemon = start_daemon(device)
    monkeypatch.setenv("KILN_SOCKET", daemon.socket)
    x = knp.array(X)
    knp.synchronize()
    before = device_ns(daemon)
    slow = endless()
    send()

    def kill_the_worker():
        """Not before the call has begun, or it would just go to the next worker."""
        wait_until(lambda: device_ns(daemon) > before + 50_000_000, "the call to begin")
        os.kill(daemon.worker_pid(), signal.SIGKILL)

    threading.Thread(target=kill_the_worker).start()
    for array in slow, slow + 1:
        with pytest.raises(kiln.WorkerLostError):
            float(array)
    same(x + 1, X + 1)
