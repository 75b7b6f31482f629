"""DLPack loans beside the capture of a CUDA graph: over the stand-in driver, and with PyTorch."""

import os
import subprocess
import sys
import threading

import numpy as np
import pytest

import kiln
from support.machines import card

# In a process of its own, which loads the stand-in. Its CuPy has only a stream.
PRELUDE = """
import contextlib, ctypes, sys, types, kiln, pytest
driver = ctypes.CDLL("libcuda.so.1")
stream = types.SimpleNamespace(ptr=1)
cupy = types.SimpleNamespace(cuda=types.SimpleNamespace(get_current_stream=lambda _: stream))

@contextlib.contextmanager
def capture(outcome=0):
    driver.cuStreamBeginCapture_v2(1, 0)
    yield
    assert driver.cuStreamEndCapture(1, None) == outcome

def place(array):
    return array._operand[1].buffer, array._operand[1].offset

x, other = kiln.empty_device(1000), kiln.empty_device(1000)
"""


@pytest.fixture
def run_beside(machine, start_daemon):
    def run(script, **settings):
        machine.describe(card(**settings))
        daemon = start_daemon("cuda:0", environment=machine.environment)
        variables = os.environ | machine.environment | {"KILN_SOCKET": daemon.socket}
        variables["PYTHONPATH"] = os.path.dirname(kiln.__path__[0])
        command = [sys.executable, "-c", PRELUDE + script]
        done = subprocess.run(command, env=variables, capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, "")

    return run


def test_a_capture_is_left_whole_or_else_that_is_said(run_beside):
    run_beside("""
loan, brief, lent_at = x.__dlpack__(), other.__dlpack__(), place(other)
idle = kiln.empty_device(1000)
with capture():
    del brief, other
    kiln.evaluate("x + 1", x=idle, out=idle)
with capture(outcome=901), pytest.raises(kiln.ExportError, match="has broken the capture"):
    kiln.evaluate("x + 1", x=x, out=idle)

sys.modules["cupy"] = cupy
with capture():
    assert place(kept := kiln.empty_device(1000)) != lent_at
    with pytest.raises(kiln.ExportError, match="before or after the capture"):
        kiln.evaluate("x + 1", x=idle, out=x)
assert place(kiln.empty_device(1000)) == lent_at
""")


def test_a_borrowers_fault_is_not_hidden(run_beside):
    script = """
x.__dlpack__()
with pytest.raises(kiln.ExportError, match="cuCtxSynchronize failed"):
    kiln.evaluate("x + 1", x=x, out=x)
kiln.evaluate("x + 1", x=x, out=x)
"""
    run_beside(script, wait_error=700)


def test_a_loan_is_waited_for_through_any_handle_or_view(run_beside, machine):
    run_beside("""
loan = kiln.publish("n", x).__dlpack__()
kiln.evaluate("x + 1", x=kiln.open_named("n"), out=x)
view = other[5:].__dlpack__()
kiln.evaluate("x + 1", x=other[:9], out=x[:9])
""")
    assert len(machine.calls("synchronize")) == 2


@pytest.mark.gpu
def test_a_pytorch_graph_is_captured_beside_loans(daemon, monkeypatch):
    torch = pytest.importorskip("torch")
    monkeypatch.setenv("KILN_SOCKET", daemon.socket)
    x, idle = kiln.to_device(np.ones(1000, np.int32)), kiln.to_device(np.arange(4))
    tensor, brief = torch.from_dlpack(x), torch.from_dlpack(kiln.empty_device(1 << 20))
    spare, unmapped = kiln.empty_device(1 << 21), kiln.empty_device(1 << 22)
    torch.from_dlpack(unmapped)
    kiln.release_memory()  # which ends that loan, and leaves the buffer mapped
    sums = []

    def work_elsewhere():
        sums.append(kiln.evaluate("sum(x)", x=idle))
        kiln.empty_device(1 << 23)

    tensor.mul_(1)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        tensor.mul_(3)
        del brief, unmapped
        torch.from_dlpack(spare).fill_(5)
        work_elsewhere()
        thread = threading.Thread(target=work_elsewhere)
        thread.start()
        thread.join()
        kiln.release_memory()
        with pytest.raises(kiln.ExportError, match="before or after the capture"):
            kiln.evaluate("sum(x)", x=x)
    graph.replay()
    graph.replay()
    assert (kiln.evaluate("sum(x)", x=x), kiln.evaluate("min(x)", x=spare)) == (9000, 5)
    assert sums == [6, 6]
