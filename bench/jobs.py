"""Small jobs in Kiln's language, each beside PyTorch eager on a GPU.

Times are the wall clock's, of calls that are waited for. A wrong result ends it. To add a job,
write a function from a number of elements to a Job, and list it in JOBS.
"""

import argparse
import dataclasses
import functools
import itertools
import math
import runpy
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

import kiln
from tilebench.daemon import private_daemon
from tilebench.markdown import table

EXAMPLES = Path(__file__).parents[1] / "examples"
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


def on_kiln(tensor: Any) -> Any:
    array = kiln.empty_device(tuple(tensor.shape), str(tensor.dtype).removeprefix("torch."))
    torch.from_dlpack(array).copy_(tensor)
    return array


def exact_job(name: str, program: str, function: Callable[..., Any], **tensors: Any) -> Job:
    """Each side makes a new array, and the two must be equal. Both get their inputs by name."""
    arrays = {key: on_kiln(tensor) for key, tensor in tensors.items()}

    def theirs() -> Any:
        result = function(**tensors)
        torch.cuda.synchronize()
        return result

    return Job(
        name,
        lambda: kiln.evaluate(program, arrays),
        theirs,
        lambda result: torch.equal(torch.from_dlpack(result), theirs()),
    )


def whole_numbers(dtype: str, *shape: int) -> Any:
    return torch.randint(100, shape, device="cuda", dtype=getattr(torch, dtype))


def gather(dtype: str, row: tuple[int, ...], count: int) -> Job:
    """At random, from a table of the result's size."""
    rows = count // math.prod(row)
    what = f"rows of {row[0]:,}" if row else "single"
    x, i = whole_numbers(dtype, rows, *row), torch.randint(rows, (rows,), device="cuda")
    return exact_job(f"Gathering {what} `{dtype}`", "x[i]", lambda x, i: x[i], x=x, i=i)


def gathers(dtype: str, *widths: int) -> list[Callable[[int], Job]]:
    return [functools.partial(gather, dtype, (width,) if width > 1 else ()) for width in widths]


def concatenate(count: int) -> Job:
    a, b = (whole_numbers("float32", count >> 10, width) for width in (256, 768))
    program = "concatenate((a, b), axis=1)"
    return exact_job("Joining rows", program, lambda a, b: torch.cat((a, b), 1), a=a, b=b)


def pad(count: int) -> Job:
    x = whole_numbers("float32", count >> 10, 1024)
    return exact_job("Padding", "pad(x, 1)", lambda x: torch.nn.functional.pad(x, (1,) * 4), x=x)


def roll(count: int) -> Job:
    x = whole_numbers("float32", count >> 10, 1024)
    return exact_job("Rolling rows", "roll(x, 5, axis=1)", lambda x: x.roll(5, 1), x=x)


def updating_job(name: str, program: str, scalars: Callable[[], Any], **tensors: Any) -> Job:
    """Both sides run the same text, which changes the first array in place."""
    arrays = {key: on_kiln(tensor) for key, tensor in tensors.items()}
    array, tensor = next(zip(arrays.values(), tensors.values(), strict=True))
    code, first = compile(program, name, "exec"), scalars()
    reference = {key: tensor.clone() for key, tensor in tensors.items()}
    exec(code, reference | first)
    expected = next(iter(reference.values()))
    our_scalars, their_scalars = (itertools.chain([first], iter(scalars, None)) for _ in range(2))

    def theirs() -> Any:
        exec(code, tensors | next(their_scalars))
        torch.cuda.synchronize()
        return tensor

    return Job(
        name,
        lambda: kiln.evaluate(program, arrays | next(our_scalars), out=array),
        theirs,
        lambda result: torch.equal(torch.from_dlpack(result), expected),
    )


def heat_step(count: int) -> Job:
    program = runpy.run_path(str(EXAMPLES / "heat_equation.py"))["STEP"]
    u = whole_numbers("float32", math.isqrt(count), math.isqrt(count))
    return updating_job("A step of heat", program, lambda: {"rate": 0.125, "hot": 100.0}, u=u)


def masked_fill(count: int) -> Job:
    x = whole_numbers("float32", count)
    return updating_job("Assigning under a mask", "x[x < 50] = 7", dict, x=x)


def shift(count: int) -> Job:
    x, y = (whole_numbers("float32", count >> 10, 1024) for _ in range(2))
    return updating_job("Adding to a slice", "x[:, 1:] += y[:, :-1]", dict, x=x, y=y)


# Under the names by which the command line picks them.
JOBS: dict[str, list[Callable[[int], Job]]] = {
    "draws": [normal_draws, mean_of_draws],
    "gathers": [
        *gathers("float32", 1, 3, 4, 33, 384, 4096),
        *gathers("float16", 1, 7, 64, 1001),
        *gathers("uint8", 1, 3, 100, 4096),
        *gathers("int64", 1, 129),
    ],
    "joins": [concatenate, pad, roll],
    "updates": [heat_step, masked_fill, shift],
}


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
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=JOBS, help="by default, all")
    parser.add_argument("--sizes", nargs="+", type=int, default=SIZES_LOG2, help="powers of two")
    options = parser.parse_args()
    makers = [make for name in options.jobs for make in JOBS[name]]
    with private_daemon():
        lines = [line(make(1 << size), size) for make in makers for size in options.sizes]
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}.\n")
    print(table(("Job", "Elements:", "Kiln:", "PyTorch eager:", "Speed-up"), lines))


if __name__ == "__main__":
    main()
