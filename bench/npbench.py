"""Runs the kernels of spcl/npbench with only their import changed, and checks them against NumPy.

usage: python bench/npbench.py FOLDER [KERNEL]... [--preset S] [--cupy] [--keep FOLDER]

FOLDER is a checkout of the suite, one of whose initialisers needs SciPy. NumPy runs first, on one
core for each kernel. The others then take turns in this process, on inputs that are already on the
device. A time ends when all the results are complete there. For first runs with empty caches, give
kilnd a new --cache-dir, and CuPy a new CUPY_CACHE_DIR.

At preset M, nbody is chaotic: a change in one input's last bit makes NumPy differ from itself.
"""

import argparse
import dataclasses
import importlib
import json
import multiprocessing
import os
import pickle
import runpy
import signal
import statistics
import sys
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any, NamedTuple

os.environ["OPENBLAS_NUM_THREADS"] = "1"
sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "client/python"))

import numpy as np

import kiln

KILN = "kiln.numpy"
MOST_RUNS = 5
# All the runs of so short a kernel end before the background has compiled it, so Kiln waits.
SHORT_SECONDS = 0.02


class Outcome(NamedTuple):
    first: float
    best: float
    results: list[Any]
    fallbacks: list[str]
    is_right: bool = True


class OverLimit(BaseException):
    pass


def stop(*_: object) -> None:
    raise OverLimit


def is_worth_repeating(times: list[float], options: argparse.Namespace) -> bool:
    first, *repeats = times
    return len(times) < MOST_RUNS and bool(first < options.once and sum(repeats) < options.enough)


@dataclasses.dataclass
class Kernel:
    source: Path
    function: str
    arguments: list[Any]
    changed: list[int]  # the arguments that are results too

    @staticmethod
    def load(folder: Path, name: str, preset: str) -> "Kernel":
        info = json.loads((folder / f"bench_info/{name}.json").read_text())["benchmark"]
        module = folder / "npbench/benchmarks" / info["relative_path"] / info["module_name"]
        values = dict(info["parameters"][preset])
        if start := info.get("init"):
            initialise = runpy.run_path(f"{module}.py")[start["func_name"]]
            made = initialise(*(values[key] for key in start["input_args"]))
            names = start["output_args"]
            values.update(zip(names, made if len(names) > 1 else [made], strict=True))
        arguments = [values[key] for key in info["input_args"]]
        arrays = [i for i, each in enumerate(arguments) if isinstance(each, np.ndarray)]
        return Kernel(Path(f"{module}_numpy.py"), info["func_name"], arguments, arrays)

    def run(self, library: str, options: argparse.Namespace) -> Outcome:
        xp = importlib.import_module(library)
        scope: dict[str, Any] = {}
        text = self.source.read_text().replace("import numpy as np", f"import {library} as np")
        exec(compile(text, self.source, "exec"), scope)
        wait = getattr(xp.cuda.Device() if library == "cupy" else xp, "synchronize", bool)
        given = [xp.array(x) if isinstance(x, np.ndarray) else x for x in self.arguments]
        originals = {i: given[i].copy() for i in self.changed}
        times: list[float] = []
        with warnings.catch_warnings(record=True) as caught:
            while not times or is_worth_repeating(times, options):
                for i in self.changed if times else ():
                    given[i] = originals[i].copy()
                if library == KILN and len(times) == 2 and min(times) < SHORT_SECONDS:
                    kiln.finish_compiling()
                returned = None
                wait()
                signal.setitimer(signal.ITIMER_REAL, 0 if library == "numpy" else options.limit)
                try:
                    start = time.perf_counter()
                    returned = scope[self.function](*given)
                    wait()
                    times.append(time.perf_counter() - start)
                finally:
                    signal.setitimer(signal.ITIMER_REAL, 0)
                if library == "numpy":
                    self.changed = [
                        i for i in self.changed if not np.array_equal(given[i], self.arguments[i])
                    ]
        results = [*(returned if isinstance(returned, tuple) else [returned])]
        results += [given[i] for i in self.changed]
        to_host = xp.asnumpy if library == "cupy" else np.asarray
        fallbacks = [
            str(each.message).split()[0]
            for each in caught
            if each.category.__name__ == "FallbackWarning"
        ]
        found = [to_host(each) for each in results if each is not None]
        return Outcome(times[0], min(times), found, fallbacks)


def prepare(name: str, path: Path, options: argparse.Namespace) -> None:
    """Saves a kernel's inputs and NumPy's outcome."""
    kernel = Kernel.load(options.folder, name, options.preset)
    outcome = kernel.run("numpy", options)
    with path.with_suffix(".part").open("wb") as file:
        pickle.dump((kernel, outcome), file, protocol=5)
    path.with_suffix(".part").rename(path)


def agrees(found: Any, expected: Any) -> bool:
    """By the suite's own rule."""
    if found.shape != expected.shape:
        return False
    if np.linalg.norm(expected - found) < 1e-5 * np.linalg.norm(expected):
        return True
    return bool(np.allclose(expected, found, rtol=1e-5, atol=1e-8))


def attempt(
    kernel: Kernel, library: str, expected: Outcome, options: argparse.Namespace
) -> Outcome | str:
    """A string says why there is no outcome."""
    try:
        own = kernel.run(library, options)
    except OverLimit:
        return f"over {options.limit:g} s"
    except Exception as error:
        return f"{type(error).__name__}: {error}"[:100]
    is_right = len(own.results) == len(expected.results) and all(
        map(agrees, own.results, expected.results)
    )
    return own._replace(results=[], is_right=is_right)


def summarise(library: str, pairs: dict[str, tuple[Outcome, Outcome]]) -> None:
    warm = {name: peer.best / own.best for name, (own, peer) in pairs.items()}
    firsts = [(own.first, peer.first) for own, peer in pairs.values()]
    least = ", ".join(f"{name} {warm[name]:.2g}" for name in sorted(warm, key=warm.__getitem__)[:5])
    print(
        f"{library}'s time over Kiln's, on {len(pairs)} kernels: geometric mean "
        f"{statistics.geometric_mean(warm.values()):.3g}; over 1 for "
        f"{sum(each > 1 for each in warm.values())}; least {least}\n"
        f"  first runs: geometric mean {statistics.geometric_mean(b / a for a, b in firsts):.3g}; "
        f"in all {sum(b for _, b in firsts):.3g} s over {sum(a for a, _ in firsts):.3g} s"
    )


def compare(paths: dict[str, Path], options: argparse.Namespace) -> bool:
    libraries = [KILN] * (not options.no_kiln) + ["cupy"] * options.cupy
    pairs: dict[str, dict[str, tuple[Outcome, Outcome]]] = {"numpy": {}, "cupy": {}}
    titles = [title for library in libraries for title in ("first", library)]
    print(f"{'ms':26}", *(f"{title:>10}" for title in ["numpy", *titles]))
    signal.signal(signal.SIGALRM, stop)
    for name, path in paths.items() if libraries else ():
        with path.open("rb") as file:
            kernel, expected = pickle.load(file)
        found = {"numpy": expected._replace(results=[])}
        times, notes = [expected.best], []
        for library in libraries:
            if isinstance(outcome := attempt(kernel, library, expected, options), str):
                times += np.nan, np.nan
                notes.append(f"{library}: {outcome}")
            else:
                found[library] = outcome
                times += outcome.first, outcome.best
                notes += [f"{each} in NumPy" for each in outcome.fallbacks]
                notes += [f"{library} differs from NumPy"] * (not outcome.is_right)
        for peer in pairs.keys() & found.keys() if KILN in found else ():
            pairs[peer][name] = found[KILN], found[peer]
        print(f"{name:26}", *(f"{each * 1e3:10.2f}" for each in times), *notes, flush=True)
    if options.no_kiln:
        return True
    right = [own for own, _ in pairs["numpy"].values() if own.is_right]
    native = sum(not own.fallbacks for own in right)
    print(f"{len(right)} of {len(paths)} are right, and {native} of those need no fallback")
    for peer, both in pairs.items():
        if both:
            summarise(peer, both)
    return len(right) == len(paths)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("kernels", nargs="*")
    parser.add_argument("--preset", default="S", choices=["S", "M", "L", "paper"])
    parser.add_argument("--cupy", action="store_true", help="time CuPy too")
    parser.add_argument("--no-kiln", action="store_true", help="leave Kiln out")
    parser.add_argument("--limit", type=float, default=8, help="seconds that one run may take")
    parser.add_argument("--once", type=float, default=8, help="seconds of a run that has no repeat")
    parser.add_argument("--enough", type=float, default=2, help="seconds that end the repeats")
    parser.add_argument("--jobs", type=int, default=1, help="kernels that NumPy runs at once")
    parser.add_argument("--keep", type=Path, help="holds inputs and NumPy's results between runs")
    options = parser.parse_args()
    known = sorted(path.stem for path in options.folder.glob("bench_info/*.json"))
    if not known or set(options.kernels) - set(known):
        parser.error(f"the kernels in {options.folder} are: {' '.join(known) or 'none'}")

    with tempfile.TemporaryDirectory() as scratch:
        kept = options.keep or Path(scratch)
        kept.mkdir(exist_ok=True)
        paths = {name: kept / f"{name}-{options.preset}" for name in options.kernels or known}
        missing = [(name, path, options) for name, path in paths.items() if not path.exists()]
        with multiprocessing.get_context("fork").Pool(options.jobs) as pool:
            pool.starmap(prepare, missing, chunksize=1)
        return not compare(paths, options)


if __name__ == "__main__":
    sys.exit(main())
