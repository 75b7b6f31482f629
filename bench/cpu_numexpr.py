#!/usr/bin/env python3
"""Compares the CPU backend, through a daemon of its own, with numexpr on the same threads.

Both read the same float32 arrays and write a preallocated float32 output. They take turns, and
each call is timed by the caller. The exit status is 1 if Kiln's median is the longer one.
"""

import argparse
import dataclasses
import importlib
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numexpr
import numpy as np
from numpy.typing import NDArray

ROOT = Path(__file__).resolve().parent.parent

Array = NDArray[np.float32]


@dataclasses.dataclass(frozen=True)
class Case:
    program: str
    names: tuple[str, ...]
    exact: Callable[..., NDArray[np.float64]]


CASES = (
    Case("b + s*c", ("b", "s", "c"), lambda b, s, c: b + s * c),
    Case("exp(a)*sin(b)", ("a", "b"), lambda a, b: np.exp(a) * np.sin(b)),
)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    build = ROOT if (ROOT / "bin/kilnd").exists() else ROOT / "build"
    parser.add_argument("--build", type=Path, default=build, help="a build folder or a bundle")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--elements", type=int, default=2**24)
    parser.add_argument("--rounds", type=int, default=31)
    arguments = parser.parse_args()
    if not (arguments.build / "bin/kilnd").exists():
        parser.error(f"{arguments.build} has no bin/kilnd: build Kiln, or give --build")
    if not 1 <= arguments.threads <= numexpr.MAX_THREADS:
        parser.error(f"--threads must be from 1 to NUMEXPR_MAX_THREADS ({numexpr.MAX_THREADS})")
    if min(arguments.elements, arguments.rounds) < 1:
        parser.error("--elements and --rounds must be at least 1")
    return arguments


def start_daemon(build: Path, threads: int, cache: str) -> Any:
    """Borrows the end-to-end tests' private daemon, and their binding of libkiln."""
    uninstalled = build / "lib/.libs/libkiln.so"
    library = uninstalled if uninstalled.exists() else build / "lib/libkiln.so"
    os.environ.update(KILN_BIN=str(build / "bin"), KILN_LIBRARY=str(library))
    sys.path.insert(0, str(ROOT / "tests/e2e"))
    return importlib.import_module("support.daemons").Daemon("cpu", cache, "--threads", threads)


def milliseconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return (time.perf_counter() - start) * 1e3


def compare(
    stream: Any, case: Case, values: dict[str, Any], out: Array, rounds: int
) -> dict[str, float]:
    inputs = {name: values[name] for name in case.names}
    # A Python float is weak in Kiln, but would make numexpr compute in float64.
    typed = {name: np.asarray(value, np.float32) for name, value in inputs.items()}
    calls: dict[str, Callable[[], object]] = {
        "kiln": lambda: stream.run(case.program, inputs, {"out": out}),
        "numexpr": lambda: numexpr.evaluate(case.program, typed, out=out, casting="no"),
    }
    exact = case.exact(*(value.astype(np.float64) for value in typed.values()))
    for name, call in calls.items():
        out.fill(np.nan)
        call()
        np.testing.assert_allclose(out, exact, rtol=1e-6, atol=1e-6, err_msg=name)

    samples: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            samples[name].append(milliseconds(call))
    return {name: statistics.median(times) for name, times in samples.items()}


def report(connection: Any, arguments: argparse.Namespace) -> bool:
    """Prints the table, and says whether Kiln kept up in every row."""
    stream = connection.stream()
    random = np.random.default_rng(0)
    values: dict[str, Any] = {"s": 0.75}
    for name in "abc":
        values[name] = stream.put(random.standard_normal(arguments.elements, np.float32))
    out = connection.zeros(arguments.elements, np.float32)

    print(
        f"{arguments.elements} float32, {arguments.threads} threads, "
        f"numexpr {numexpr.__version__}, median of {arguments.rounds}"
    )
    print(f"{'program':<16}{'Kiln ms':>10}{'numexpr ms':>12}{'speed-up':>10}")
    kept_up = True
    for case in CASES:
        medians = compare(stream, case, values, out, arguments.rounds)
        ours, theirs = medians["kiln"], medians["numexpr"]
        print(f"{case.program:<16}{ours:>10.2f}{theirs:>12.2f}{theirs / ours:>10.2f}")
        kept_up &= ours <= theirs
    return kept_up


def main() -> int:
    arguments = parse_arguments()
    numexpr.set_num_threads(arguments.threads)
    with tempfile.TemporaryDirectory() as cache:
        daemon = start_daemon(arguments.build.resolve(), arguments.threads, cache)
        try:
            with daemon.connect() as connection:
                return 0 if report(connection, arguments) else 1
        finally:
            daemon.stop()


if __name__ == "__main__":
    sys.exit(main())
