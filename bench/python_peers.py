"""Kiln from Python beside PyTorch and CuPy: a small call, a new process, and a large call.

Times are the wall clock's, until the value is on the host. A wrong result ends it.
"""

import math
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from typing import Any

import cupy
import torch

import kiln
from tilebench.daemon import private_daemon
from tilebench.markdown import table

ROUNDS = 3
SMALL, LARGE = 1 << 16, 1 << 28
FIRST_RESULTS = {
    "Kiln": "import kiln; r = kiln.evaluate('sum(x)', x=numpy.ones(65536, 'f'))",
    "PyTorch": "import torch; r = torch.ones(65536).cuda().sum().item()",
    "CuPy": "import cupy; r = cupy.asarray(numpy.ones(65536, 'f')).sum().item()",
}

Calls = Mapping[str, Callable[[], Any]]


def median_seconds(calls: Calls, count: int, expected: float) -> dict[str, float]:
    """Each is checked, which warms it up too. Then they take turns."""
    for name, call in calls.items():
        if not math.isclose(value := call(), expected, rel_tol=1e-5):
            raise SystemExit(f"{name} gave {value}, not {expected}")
    kiln.finish_compiling()
    samples: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(ROUNDS):
        for name, call in calls.items():
            for _ in range(count):
                started = time.perf_counter()
                call()
                samples[name].append(time.perf_counter() - started)
    return {name: statistics.median(each) for name, each in samples.items()}


def random_arrays(length: int) -> tuple[kiln.DeviceArray, torch.Tensor, Any]:
    """The same values in each library's own memory."""
    tensor, array = torch.rand(length, device="cuda"), kiln.empty_device(length, "float32")
    torch.from_dlpack(array).copy_(tensor)
    return array, tensor, cupy.from_dlpack(array).copy()


def small_sum() -> dict[str, float]:
    array, tensor, cupy_array = random_arrays(SMALL)
    calls = {
        "Kiln": lambda: kiln.evaluate("sum(x)", x=array),
        "PyTorch": lambda: tensor.sum().item(),
        "CuPy": lambda: cupy_array.sum().item(),
    }
    return median_seconds(calls, 1000, tensor.double().sum().item())


def large_distance() -> dict[str, float]:
    (a, torch_a, cupy_a), (b, torch_b, cupy_b) = random_arrays(LARGE), random_arrays(LARGE)
    calls = {
        "Kiln": lambda: kiln.evaluate("sum((a-b)**2)", a=a, b=b),
        "PyTorch": lambda: ((torch_a - torch_b) ** 2).sum().item(),
        "CuPy": lambda: ((cupy_a - cupy_b) ** 2).sum().item(),
    }
    return median_seconds(calls, 20, ((torch_a.double() - torch_b) ** 2).sum().item())


def first_result(program: str) -> tuple[float, float]:
    """Until it has the value: from before the process starts, and from when it has NumPy."""
    timed = (
        f"import numpy, os, time; ready = time.monotonic(); {program}; "
        "print(r, ready, time.monotonic(), flush=True); os._exit(0)"
    )
    whole, own = [], []
    for _ in range(ROUNDS):
        started = time.monotonic()
        said = subprocess.check_output([sys.executable, "-c", timed])
        value, ready, ended = map(float, said.split())
        if value != SMALL:
            raise SystemExit(f"{program} gave {value}")
        whole.append(ended - started)
        own.append(ended - ready)
    return statistics.median(whole), statistics.median(own)


def line(job: str, unit: str, seconds: dict[str, float]) -> list[str]:
    scale = {"µs": 1e6, "ms": 1e3}[unit]
    cells = [job, *(f"{each * scale:,.1f} {unit}" for each in seconds.values())]
    return cells + [f"{seconds[peer] / seconds['Kiln']:.2f}" for peer in ("PyTorch", "CuPy")]


def main() -> None:
    with private_daemon():
        small, large = small_sum(), large_distance()
        first = {name: first_result(program) for name, program in FIRST_RESULTS.items()}
    whole, own = ({name: both[part] for name, both in first.items()} for part in range(2))
    lines = [
        line("`sum(x)` of 2^16 device `float32`", "µs", small),
        line("`sum((a-b)**2)` of 2^28 device `float32`", "µs", large),
        line("A new process's first result", "ms", whole),
        line("The same, once Python and NumPy have started", "ms", own),
    ]
    print(
        f"{torch.cuda.get_device_name()}, Python {sys.version.split()[0]}, "
        f"PyTorch {torch.__version__}, CuPy {cupy.__version__}.\n"
    )
    heads = "Until the value is on the host", "Kiln:", "PyTorch eager:", "CuPy:"
    print(table((*heads, "Speed-up over PyTorch", "Over CuPy"), lines))


if __name__ == "__main__":
    main()
