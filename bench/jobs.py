"""Small jobs in Kiln's language, each beside PyTorch eager on a GPU.

Times are the wall clock's, of calls that are waited for. A wrong result ends it. To add a job,
write a function from a number of elements to a Job, and list it in JOBS.
"""

import dataclasses
import itertools
import math
import statistics
import time
from collections.abc import Callable
from typing import Any

import torch

import kiln
from tilebench.daemon import private_daemon
from tilebench.markdown import table

SIZES_LOG2 = 20, 26
ROUNDS, CALLS = 5, 40


@dataclasses.dataclass
class Job:
    name: str
    ours: Callable[[], Any]
    theirs: Callable[[], Any]
    is_right: Callable[[Any], bool]  # of either one's result


def normal_draws(count: int) -> Job:
    program = f"random.default_rng(seed).standard_normal({count}, float32)"
    array, tensor = kiln.empty_device(count, "float32"), torch.empty(count, device="cuda")
    seeds = itertools.count()

    def ours() -> Any:
        kiln.evaluate(program, seed=next(seeds), out=array)
        return array

    def theirs() -> Any:
        torch.randn(count, out=tensor)
        torch.cuda.synchronize()
        return tensor

    def is_right(result: Any) -> bool:
        variance, mean = torch.var_mean(torch.from_dlpack(result).double())
        return max(abs(float(mean)), abs(float(variance) - 1)) < 8 / math.sqrt(count)

    return Job("`float32` normal draws, stored", ours, theirs, is_right)


def mean_of_draws(count: int) -> Job:
    program = f"mean(random.default_rng(seed).standard_normal({count}, float32))"
    seeds = itertools.count()
    return Job(
        "The mean of such draws",
        lambda: kiln.evaluate(program, seed=next(seeds)),
        lambda: torch.randn(count, device="cuda").mean().item(),
        lambda mean: 0 < abs(mean) < 6 / math.sqrt(count),
    )


JOBS = [normal_draws, mean_of_draws]


def median_seconds(job: Job) -> list[float]:
    """Kiln's and PyTorch's. Each is checked, which warms it up too. Then they take turns."""
    calls = {"Kiln": job.ours, "PyTorch": job.theirs}
    for name, call in calls.items():
        if not job.is_right(call()):
            raise SystemExit(f"{job.name}: {name}'s result is wrong")
    samples: dict[str, list[float]] = {name: [] for name in calls}
    for _, name, _ in itertools.product(range(ROUNDS), calls, range(CALLS)):
        started = time.perf_counter()
        calls[name]()
        samples[name].append(time.perf_counter() - started)
    return [statistics.median(each) for each in samples.values()]


def line(job: Job, size_log2: int) -> list[str]:
    ours, theirs = median_seconds(job)
    times = [f"{seconds * 1e6:,.1f} µs" for seconds in (ours, theirs)]
    return [job.name, f"2^{size_log2}", *times, f"{theirs / ours:.2f}"]


def main() -> None:
    with private_daemon():
        lines = [line(make(1 << size), size) for make in JOBS for size in SIZES_LOG2]
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}.\n")
    print(table(("Job", "Elements:", "Kiln:", "PyTorch eager:", "Speed-up"), lines))


if __name__ == "__main__":
    main()
