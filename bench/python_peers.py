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
from tilebench.daemon import private_daemon
from tilebench.markdown import table

import kiln

ROUNDS = 3
SMALL, LARGE = 1 << 16, 1 << 28
FIRST_RESULTS = {
    "Kiln": "import numpy, kiln; r = kiln.evaluate('sum(x)', x=numpy.ones(65536, 'f'))",
    "PyTorch": "import torch; r = torch.ones(65536).cuda().sum().item()",
    "CuPy": "import numpy, cupy; r = cupy.asarray(numpy.ones(65536, 'f')).sum().item()",
}

Calls = Mapping[str, Callable[[], Any]]


def median_seconds(calls: Calls, count: int, expected: float) -> dict[str, float]:
    """Each is checked, which warms it up too. Then they take turns."""
    for name, call in calls.items():
        if not math.isclose(value := call(), expected, rel_tol=1e-5):
            raise SystemExit(f"{name} gave {value}, not {expected}")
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


def first_result(program: str) -> float:
    """From before the process starts until it has the value; its exit does not count."""
    timed = f"{program}; import os, time; print(r, time.monotonic(), flush=True); os._exit(0)"
    samples = []
    for _ in range(ROUNDS):
        started = time.monotonic()
        value, ended = map(float, subprocess.check_output([sys.executable, "-c", timed]).split())
        if value != SMALL:
            raise SystemExit(f"{program} gave {value}")
        samples.append(ended - started)
    return statistics.median(samples)


def line(
    job: str, unit: str, seconds: dict[str, float], rivals: list[str], goal: float
) -> list[str]:
    scale = {"µs": 1e6, "ms": 1e3}[unit]
    speed_up = min(seconds[name] for name in rivals) / seconds["Kiln"]
    times = (f"{each * scale:,.1f} {unit}" for each in seconds.values())
    verdict = f"≥ {goal} over {' and '.join(rivals)}: {'met' if speed_up >= goal else '**missed**'}"
    return [job, *times, f"{speed_up:.2f}", verdict]


def main() -> None:
    with private_daemon():
        small, large = small_sum(), large_distance()
        first = {name: first_result(program) for name, program in FIRST_RESULTS.items()}
    lines = [
        line("`sum(x)` of 2^16 `float32` on the device", "µs", small, ["PyTorch"], 1),
        line("A new process's first result", "ms", first, ["PyTorch", "CuPy"], 10),
        line("`sum((a-b)**2)` of 2^28 `float32`", "µs", large, ["PyTorch"], 2.5),
    ]
    print(
        f"{torch.cuda.get_device_name()}, Python {sys.version.split()[0]}, "
        f"PyTorch {torch.__version__}, CuPy {cupy.__version__}.\n"
    )
    print(table(("Job", "Kiln:", "PyTorch eager:", "CuPy:", "Speed-up:", "Goal"), lines))


if __name__ == "__main__":
    main()
