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
ROUND_SECONDS = 0.1  # after which one side's turn ends, however few calls it has made


@dataclasses.dataclass
class Job:
    name: str
    ours: Callable[[], Any]
    theirs: Callable[[], Any]
    is_right: Callable[[Any], bool]  # of either one's result
    is_deterministic: bool = False  # PyTorch's mode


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
    torch.cuda.synchronize()
    return array


def example(name: str) -> dict[str, Any]:
    return runpy.run_path(str(EXAMPLES / f"{name}.py"))


def waited(function: Callable[[], Any]) -> Callable[[], Any]:
    def call() -> Any:
        result = function()
        torch.cuda.synchronize()
        return result

    return call


def exact_job(name: str, program: str, function: Callable[..., Any], **tensors: Any) -> Job:
    """Each side makes a new array, and the two must be equal. Both get their inputs by name."""
    arrays = {key: on_kiln(tensor) for key, tensor in tensors.items()}
    theirs = waited(lambda: function(**tensors))
    return Job(
        name,
        lambda: kiln.evaluate(program, **arrays),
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
    program = example("heat_equation")["STEP"]
    u = whole_numbers("float32", math.isqrt(count), math.isqrt(count))
    return updating_job("A step of heat", program, lambda: {"rate": 0.125, "hot": 100.0}, u=u)


def masked_fill(count: int) -> Job:
    x = whole_numbers("float32", count)
    return updating_job("Assigning under a mask", "x[x < 50] = 7", dict, x=x)


def cache_row(count: int) -> Job:
    cache, row = whole_numbers("float16", 32, count >> 12, 128), whole_numbers("float16", 32, 128)
    places = ({"t": t} for t in itertools.cycle(range(count >> 12)))
    program = "cache[:, t] = row"
    return updating_job("Filling a cache", program, places.__next__, cache=cache, row=row)


def shift(count: int) -> Job:
    x, y = (whole_numbers("float32", count >> 10, 1024) for _ in range(2))
    return updating_job("Adding to a slice", "x[:, 1:] += y[:, :-1]", dict, x=x, y=y)


def random_keys(count: int, groups: int, is_skewed: bool) -> Any:
    """A skewed key is about as frequent as the inverse of its rank, as by Zipf's law."""
    u = torch.rand(count, device="cuda")
    ranks = ((groups + 1) ** u - 1 if is_skewed else u * groups).long().clamp(max=groups - 1)
    return torch.randperm(groups, device="cuda")[ranks].int()


def sum_by_key(is_deterministic: bool, groups: int, is_skewed: bool, count: int) -> Job:
    k, v = random_keys(count, groups, is_skewed), torch.randn(count, device="cuda")
    m = torch.rand(count, device="cuda") < 0.5
    arrays = {"k": on_kiln(k), "v": on_kiln(v), "m": on_kiln(m)}
    program = f"out = zeros({groups}, float32); add.at(out, k[m], v[m])"
    exact, allowed = (torch.bincount(k, w, groups) for w in (v.double() * m, None))
    name = f"Filtered sum into {groups:,} groups, {'skewed' if is_skewed else 'uniform'}"
    return Job(
        name + "; deterministic" * is_deterministic,
        lambda: kiln.evaluate(program, arrays),
        waited(lambda: v.new_zeros(groups).index_add_(0, k, torch.where(m, v, 0))),
        lambda sums: bool(((torch.from_dlpack(sums) - exact).abs() <= allowed.sqrt() / 1e3).all()),
        is_deterministic,
    )


def sums_by_key(is_deterministic: bool) -> list[Callable[[int], Job]]:
    cases = itertools.product((16, 1000, 10**6), (False, True))
    return [functools.partial(sum_by_key, is_deterministic, *case) for case in cases]


def k_means_step(count: int) -> Job:
    """The clusters lie far apart, so that no rounding changes a label."""
    program, width, clusters = example("k_means")["STEP"], 32, 64
    centres = 10 * torch.randn(clusters, width, device="cuda")
    sources = torch.randint(clusters, (count // width,), device="cuda")
    points = centres[sources] + torch.randn(len(sources), width, device="cuda")
    arrays = {"points": on_kiln(points), "centres": on_kiln(centres)}
    ones = points.new_ones(len(points))

    def step() -> Any:
        labels = torch.addmm(centres.square().sum(1), points, centres.T, alpha=-2).argmin(1)
        sums = torch.zeros_like(centres).index_add_(0, labels, points)
        counts = ones.new_zeros(clusters).index_add_(0, labels, ones)[:, None]
        return torch.where(counts > 0, sums / counts, centres)

    return Job(
        f"A step of k-means: {clusters} centres in {width} dimensions",
        lambda: kiln.evaluate(program, arrays),
        waited(step),
        lambda result: torch.allclose(torch.from_dlpack(result), step(), 1e-3, 1e-3),
    )


def filtered_group_by(count: int) -> Job:
    group_by = example("group_by")
    program, results, shops, since = group_by["QUERY"], group_by["RESULTS"], group_by["SHOPS"], 50
    shop, price = random_keys(count, shops, False).long(), torch.rand(count, device="cuda")
    day, quantity = whole_numbers("int16", count), whole_numbers("int16", count) - 9
    columns = {"shop": shop, "day": day, "quantity": quantity, "price": price}
    inputs = {name: on_kiln(c) for name, c in columns.items()} | {"shops": shops, "since": since}

    def query() -> dict[str, Any]:
        wanted = (day >= since) & (quantity > 0)
        amount = torch.where(wanted, price * quantity, 0)
        return {
            "orders": shop.new_zeros(shops).index_add_(0, shop, wanted.long()),
            "revenue": price.new_zeros(shops).index_add_(0, shop, amount),
            "largest": price.new_zeros(shops).scatter_reduce_(0, shop, amount, "amax"),
        }

    def is_right(totals: Any) -> bool:
        pairs = ((torch.from_dlpack(totals[name]), want) for name, want in query().items())
        return all(torch.allclose(got.double(), want.double(), 1e-4) for got, want in pairs)

    return Job(
        f"A filtered group-by: three totals of {shops:,} groups",
        lambda: kiln.evaluate(program, inputs, results=results),
        waited(query),
        is_right,
    )


# Under the names by which the command line picks them.
JOBS: dict[str, list[Callable[[int], Job]]] = {
    "draws": [normal_draws, mean_of_draws],
    "gathers": [
        *gathers("float32", 1, 3, 4, 33, 384, 4096),
        *gathers("float16", 1, 3, 7, 64, 1001),
        *gathers("uint8", 1, 3, 100, 4096),
        *gathers("int64", 1, 129),
    ],
    "joins": [concatenate, pad, roll],
    "updates": [heat_step, masked_fill, cache_row, shift],
    "keyed": sums_by_key(False),
    "keyed-deterministic": sums_by_key(True),
    "keyed-examples": [k_means_step, filtered_group_by],
}


def median_seconds(job: Job) -> list[float]:
    """Kiln's and PyTorch's. Each is checked, which warms it up too. Then they take turns."""
    calls = {"Kiln": job.ours, "PyTorch": job.theirs}
    for name, call in calls.items():
        if not job.is_right(call()):
            raise SystemExit(f"{job.name}: {name}'s result is wrong")
    samples: dict[str, list[float]] = {name: [] for name in calls}
    for _, name in itertools.product(range(ROUNDS), calls):
        turn: list[float] = []
        while len(turn) < CALLS and sum(turn) < ROUND_SECONDS:
            started = time.perf_counter()
            calls[name]()
            turn.append(time.perf_counter() - started)
        samples[name] += turn
    return [statistics.median(each) for each in samples.values()]


def line(job: Job, size_log2: int) -> list[str]:
    torch.use_deterministic_algorithms(job.is_deterministic)
    ours, theirs = median_seconds(job)
    torch.use_deterministic_algorithms(False)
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
