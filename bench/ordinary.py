#!/usr/bin/env python3
"""Everyday programs in Kiln, PyTorch eager and CuPy, on one GPU.

Times are the wall clock's, until a result is complete, or on the host if it is one number. Each
side makes new arrays for its results. A wrong result is reported, and fails the run.
"""

import argparse
import ast
import functools
import random
import statistics
import sys
import time
from collections.abc import Callable, Iterable
from typing import Any

import cupy
import torch

import kiln
from ordinary_programs import PROGRAMS, Array, Fixed, Program
from tilebench.daemon import private_daemon
from tilebench.markdown import table

ROUNDS, CALLS = 3, 15
SETTLING_CALLS = 3  # a result whose length is steady then has its last plan
ROUND_SECONDS = 0.005  # after which one side's turn ends, however few calls it has made
# Of the norm of a result, by its dtype. PyTorch's distances come from products, which cancel.
TOLERANCES = {"float16": 5e-3, "float32": 1e-4, "float64": 1e-9}
NEAR_TIES_TOLERANCE = 1e-2
PEERS = "PyTorch", "CuPy"

Call = Callable[[], list[Any]]


def varied(side: int, seed: int) -> int:
    """From 0.6 to 1.5 times the side. Equal sides stay equal, and a multiple of 2 or 8 stays so."""
    if not seed or side < 16 or isinstance(side, Fixed):
        return side
    unit = 8 if side % 8 == 0 else 2 - side % 2
    return round(side / unit * random.Random(f"{seed} {side}").uniform(0.6, 1.5)) * unit


def drawn(array: Array, seed: int) -> Any:
    shape = [varied(side, seed) for side in array.shape]
    where = {"dtype": getattr(torch, array.dtype), "device": "cuda"}
    if array.values == "integers":
        return torch.randint(varied(array.bound, seed), shape, **where)
    if array.values == "uniform":
        return torch.empty(shape, **where).uniform_(1e-3, 1 - 1e-3)
    values = torch.randn(shape, **where)
    if array.values == "gaps":
        values[torch.rand_like(values) < 0.05] = torch.nan
    return values.sort().values if array.values == "sorted" else values


def kiln_call(text: str, tensors: dict[str, Any]) -> Call:
    arrays: dict[str, Any] = {}
    for name, tensor in tensors.items():
        arrays[name] = kiln.empty_device(tuple(tensor.shape), str(tensor.dtype).split(".")[1])
        torch.from_dlpack(arrays[name]).copy_(tensor)
    statements, _, last = text.rpartition("; ")
    result = ast.parse(last, mode="eval").body
    if not isinstance(result, ast.Tuple):
        return lambda: [kiln.evaluate(text, arrays)]
    names = [ast.unparse(name) for name in result.elts]
    return lambda: list(kiln.evaluate(statements, arrays, results=names).values())


def peer_call(text: str, names: dict[str, Any], synchronize: Callable[[], None]) -> Call:
    statements, _, last = text.rpartition("; ")
    exec(f"def program():\n {statements}\n return [{last}]", names)
    program = names.pop("program")

    def call() -> list[Any]:
        results: list[Any] = program()
        if not results[0].ndim:
            return [results[0].item()]
        synchronize()
        return results

    return call


def calls_of(program: Program, peers: Iterable[str], seed: int) -> dict[str, Call]:
    tensors = {name: drawn(array, seed) for name, array in program.inputs.items()}
    calls = {"Kiln": kiln_call(program.kiln, tensors)}
    if program.torch and ("PyTorch" in peers or not program.cupy):
        names = {"torch": torch, "F": torch.nn.functional, **tensors}
        calls["PyTorch"] = peer_call(program.torch, names, torch.cuda.current_stream().synchronize)
    if program.cupy and ("CuPy" in peers or not program.torch):
        names = vars(cupy) | {name: cupy.from_dlpack(each) for name, each in tensors.items()}
        calls["CuPy"] = peer_call(program.cupy, names, cupy.cuda.Stream.null.synchronize)
    torch.cuda.synchronize()
    return calls


def as_tensor(result: Any) -> Any:
    if hasattr(result, "__dlpack__"):
        return torch.from_dlpack(result).double()
    return torch.tensor(float(result), dtype=torch.float64)


def agrees(program: Program, ours: list[Any], theirs: list[Any]) -> bool:
    """As far as the narrower result can: PyTorch keeps float32 where NumPy's rules give float64."""
    dtypes = (str(getattr(results[0], "dtype", "")) for results in (ours, theirs))
    tolerance = max(TOLERANCES.get(dtype.removeprefix("torch."), 0) for dtype in dtypes)
    if program.has_near_ties:
        tolerance = NEAR_TIES_TOLERANCE
    return all(
        a.shape == b.shape and (a - b).norm() <= tolerance * b.norm()
        for a, b in zip(map(as_tensor, ours), map(as_tensor, theirs), strict=True)
    )


def median_seconds(calls: dict[str, Call]) -> dict[str, float]:
    """They take turns. The first call of each turn wakes its side, and does not count."""
    samples: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(ROUNDS):
        for name, call in calls.items():
            call()
            deadline = time.perf_counter() + ROUND_SECONDS
            for _ in range(CALLS):
                started = time.perf_counter()
                call()
                ended = time.perf_counter()
                samples[name].append(ended - started)
                if ended > deadline:
                    break
    return {name: statistics.median(each) for name, each in samples.items()}


def measure(program: Program, peers: Iterable[str], seed: int) -> tuple[dict[str, float], bool]:
    """Each side's seconds, and whether Kiln's results are those of the first peer."""
    calls = calls_of(program, peers, seed)
    ours, theirs, *_ = calls.values()
    for _ in range(SETTLING_CALLS):
        ours()
    kiln.finish_compiling()
    is_right = agrees(program, ours(), theirs())
    return median_seconds(calls), is_right


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="the programs to run; by default all")
    parser.add_argument("--shapes", type=int, default=0, help="a seed that changes every shape")
    parser.add_argument("--peer", choices=PEERS, help="the only one to run, where both could")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - {program.name for program in PROGRAMS}:
        parser.error(f"no such program: {', '.join(sorted(unknown))}")
    peers = [arguments.peer] if arguments.peer else PEERS

    show = functools.partial(print, flush=True)
    show(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, CuPy {cupy.__version__}.\n")
    show(table(("µs", "Kiln:", "PyTorch eager:", "CuPy:", "Faster peer over Kiln:"), []))
    ratios, wrong = {}, []
    with private_daemon():
        for program in PROGRAMS:
            if arguments.names and program.name not in arguments.names:
                continue
            torch.manual_seed(arguments.shapes)
            seconds, is_right = measure(program, peers, arguments.shapes)
            cells = [f"{seconds[n] * 1e6:,.0f}" if n in seconds else "" for n in ("Kiln", *PEERS)]
            ours = seconds.pop("Kiln")
            ratios[program.name] = min(seconds.values()) / ours
            verdict = f"{ratios[program.name]:.2f}" if is_right else "**wrong**"
            show(f"| {' | '.join([program.name, *cells, verdict])} |")
            wrong += [] if is_right else [program.name]
    worst = sorted(ratios, key=ratios.__getitem__)[:5]
    show(f"\nGeometric mean of {len(ratios)}: {statistics.geometric_mean(ratios.values()):.2f}.")
    show(f"Worst: {', '.join(f'{name} {ratios[name]:.2f}' for name in worst)}.")
    if wrong:
        show(f"Wrong results: {', '.join(wrong)}.")
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
