"""Device arrays in NumPy, PyTorch and CuPy, through DLPack."""

import ctypes
import os
import signal
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import kiln
from support.daemons import open_descriptors, wait_until

pytestmark = pytest.mark.usefixtures("python_client")

NARROW = {ml_dtypes.bfloat16: 4, ml_dtypes.float8_e4m3fn: 10, ml_dtypes.float8_e5m2: 12}


@pytest.fixture
def borrower(device):
    """A module like NumPy, for the device's memory."""
    return np if device == "cpu" else pytest.importorskip("cupy")


@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint64, np.float16, np.complex128])
@pytest.mark.parametrize("shape", [(), (0, 3), (3, 5)])
def test_the_values_and_layout_arrive(borrower, dtype, shape):
    original = np.random.default_rng(0).integers(0, 3, shape).astype(dtype)
    lent = borrower.from_dlpack(kiln.to_device(original))
    assert (lent.shape, lent.dtype, lent.tolist()) == (shape, original.dtype, original.tolist())


def test_each_side_sees_the_others_writes(borrower):
    neighbour, x = (kiln.to_device(np.zeros(4, np.int32)) for _ in range(2))
    lent = borrower.from_dlpack(x)
    lent[...] = borrower.asarray([1, 2, 3, 4], np.int32)
    kiln.evaluate("x * 2", x=x, out=x)
    assert lent.tolist() == [2, 4, 6, 8]
    assert not neighbour.numpy().any()


def test_the_pool_does_not_reuse_what_is_lent(borrower):
    lent = borrower.from_dlpack(kiln.to_device(np.ones(1 << 20, np.int32)))
    kiln.release_memory()
    kiln.to_device(np.zeros(1 << 20, np.int32))
    assert lent.tolist()[::4096] == [1] * 256


def test_memory_and_descriptors_come_back(borrower, start_daemon, device, monkeypatch):
    own = start_daemon(device)
    monkeypatch.setenv("KILN_SOCKET", own.socket)
    with own.connect("none") as watcher:
        counts = []
        for _ in range(2):
            borrower.from_dlpack(kiln.empty_device(1 << 20))
            kiln.empty_device(1 << 21).__dlpack__()  # which nobody takes
            kiln.release_memory()
            assert watcher.status()["devices"][0]["device_bytes"] == 0
            counts.append(open_descriptors(os.getpid()))
    assert counts[1] <= counts[0]


def test_a_loan_outlives_the_worker(borrower, start_daemon, device, monkeypatch):
    own = start_daemon(device)
    monkeypatch.setenv("KILN_SOCKET", own.socket)
    x = kiln.to_device(np.arange(3))
    lent, worker = borrower.from_dlpack(x), own.worker_pid()
    os.kill(worker, signal.SIGKILL)
    wait_until(lambda: own.worker_pid() not in {0, worker}, "a new worker")
    kiln.evaluate("x + 1", x=x, out=x)
    assert lent.tolist() == [1, 2, 3]


@pytest.mark.parametrize("max_version", [None, (1, 1)])
@pytest.mark.parametrize("dtype", NARROW)
def test_narrow_floats_have_their_own_codes(dtype, max_version):
    capsule = kiln.empty_device(3, dtype).__dlpack__(max_version=max_version)
    pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    managed = pointer_of(("PyCapsule_GetPointer", ctypes.pythonapi))(
        capsule, b"dltensor_versioned" if max_version else b"dltensor"
    )
    code, bits = ctypes.string_at(managed + (52 if max_version else 20), 2)
    assert (code, bits) == (NARROW[dtype], 8 * np.dtype(dtype).itemsize)


def test_a_copy_is_made_when_asked_for():
    x = kiln.to_device(np.arange(3))
    copy = np.from_dlpack(x, device="cpu", copy=True)
    kiln.evaluate("x + 1", x=x, out=x)
    assert_array_equal(copy, [0, 1, 2])
    with pytest.raises(BufferError, match="not \\(4, 0\\)"):
        x.__dlpack__(dl_device=(4, 0))


def test_an_empty_named_array_is_lent(borrower):
    assert borrower.from_dlpack(kiln.publish("nothing", np.zeros((0, 2)))).shape == (0, 2)
    kiln.remove_named("nothing")


def test_a_refusal_says_what_would_allow_it(start_daemon, monkeypatch):
    monkeypatch.setenv("KILN_SOCKET", start_daemon("cpu", "--export", "nobody").socket)
    with pytest.raises(kiln.ExportError, match="--export all"):
        np.from_dlpack(kiln.to_device([1]))


def test_the_pool_recovers_from_a_new_daemon(start_daemon, monkeypatch):
    first = start_daemon("cpu")
    monkeypatch.setenv("KILN_SOCKET", first.socket)
    lent, lost = np.from_dlpack(kiln.to_device([1, 2])), kiln.empty_device(100_000)
    first.kill()
    os.replace(start_daemon("cpu").socket, first.socket)
    with pytest.raises(kiln.ExportError, match="lost when the daemon restarted"):
        np.from_dlpack(lost)
    assert np.from_dlpack(kiln.empty_device(100_000)).shape == (100_000,)
    assert lent.tolist() == [1, 2]


FORK_AND_EXIT = """
import os, sys, kiln
x = kiln.to_device([1, 2])
capsule = x.__dlpack__()
if not os.fork():
    try:
        x.__dlpack__()
    except kiln.ForkedError:
        del x, capsule
        sys.exit(7)
    sys.exit(1)
print(os.waitstatus_to_exitcode(os.wait()[1]), kiln.evaluate("sum(x)", x=x))
"""


def test_a_loan_harms_neither_a_fork_nor_the_exit():
    command = [sys.executable, "-W", "ignore", "-c", FORK_AND_EXIT]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "7 3\n", "")


@pytest.mark.gpu
def test_pytorch_shares_narrow_floats_and_its_queued_work_comes_first():
    torch = pytest.importorskip("torch")
    for dtype in NARROW:
        assert torch.from_dlpack(kiln.to_device(np.array([1.5, -2], dtype))).tolist() == [1.5, -2]

    def fill_late(array, value):
        tensor = torch.from_dlpack(array)
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda._sleep(100_000_000)
            tensor.fill_(value)
        return tensor

    x = kiln.to_device(np.zeros(1000, np.int32))
    for value in 1, 2:  # the first round's compiling would hide a race
        tensor = fill_late(x, value)
        assert kiln.evaluate("sum(x)", x=x) == 1000 * value
    del tensor
    fill_late(kiln.empty_device(1000, np.int32), 3)
    reused = kiln.to_device(np.zeros(1000, np.int32))
    torch.cuda.synchronize()
    assert not reused.numpy().any()
