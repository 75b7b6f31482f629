"""Runs the kernels of spcl/npbench with only their import changed, and checks them against NumPy.

usage: python bench/npbench.py FOLDER [KERNEL]... [--preset S] [--cupy] [--limit SECONDS]

FOLDER is a checkout of the suite, some of whose initialisers need SciPy. Each kernel runs in a
process of its own for each library, on inputs that are already on the device. The time ends when
all its results are complete there.
"""

import argparse
import importlib
import json
import multiprocessing
import runpy
import statistics
import sys
import time
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "client/python"))

KILN = "kiln.numpy"


class Outcome(NamedTuple):
    first: float
    best: float
    results: list[Any]
    fallbacks: list[str]


class Kernel:
    def __init__(self, folder: Path, name: str, preset: str) -> None:
        self.info = json.loads((folder / f"bench_info/{name}.json").read_text())["benchmark"]
        source = folder / "npbench/benchmarks" / self.info["relative_path"]
        self.source = source / f"{self.info['module_name']}_numpy.py"
        self.values = dict(self.info["parameters"][preset])
        if start := self.info.get("init"):
            module = runpy.run_path(str(source / f"{self.info['module_name']}.py"))
            made = module[start["func_name"]](*(self.values[key] for key in start["input_args"]))
            names = start["output_args"]
            self.values.update(zip(names, made if len(names) > 1 else [made], strict=True))

    def run(self, library: str, repeats: int) -> Outcome:
        xp = importlib.import_module(library)
        scope: dict[str, Any] = {}
        text = self.source.read_text().replace("import numpy as np", f"import {library} as np")
        exec(compile(text, self.source, "exec"), scope)
        wait = getattr(xp.cuda.Device() if library == "cupy" else xp, "synchronize", bool)
        times = []
        with warnings.catch_warnings(record=True) as caught:
            for _ in range(repeats):
                arrays = {
                    key: xp.array(value)
                    for key in self.info["input_args"]
                    if isinstance(value := self.values[key], np.ndarray)
                }
                arguments = [arrays.get(key, self.values[key]) for key in self.info["input_args"]]
                wait()
                start = time.perf_counter()
                returned = scope[self.info["func_name"]](*arguments)
                wait()
                times.append(time.perf_counter() - start)
        results = [*(returned if isinstance(returned, tuple) else [returned]), *arrays.values()]
        to_host = xp.asnumpy if library == "cupy" else np.asarray
        fallbacks = [
            str(each.message).split()[0]
            for each in caught
            if each.category.__name__ == "FallbackWarning"
        ]
        found = [to_host(each) for each in results if each is not None]
        return Outcome(times[0], min(times), found, fallbacks)


def run_apart(kernel: Kernel, library: str, repeats: int, limit: float) -> Outcome | str:
    """A string says why there is no outcome."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)

    def work() -> None:
        try:
            sender.send(kernel.run(library, repeats))
        except Exception as error:
            sender.send(f"{type(error).__name__}: {error}")

    process = context.Process(target=work)
    process.start()
    sender.close()
    try:
        return receiver.recv() if receiver.poll(limit) else f"over {limit:g} s"
    except EOFError:
        return "its process died"
    finally:
        process.kill()
        process.join()
        receiver.close()


def agrees(found: Any, expected: Any) -> bool:
    """By the suite's own rule."""
    if found.shape != expected.shape:
        return False
    if np.allclose(expected, found, rtol=1e-5, atol=1e-8):
        return True
    return bool(np.linalg.norm(expected - found) < 1e-5 * np.linalg.norm(expected))


def summarise(library: str, pairs: list[tuple[Outcome, Outcome]]) -> None:
    if pairs:
        warm = [peer.best / own.best for own, peer in pairs]
        first = statistics.geometric_mean(peer.first / own.first for own, peer in pairs)
        print(
            f"{library}'s time over Kiln's, on {len(pairs)} kernels: geometric mean "
            f"{statistics.geometric_mean(warm):.3g}, least {min(warm):.3g}, first run {first:.3g}"
        )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("kernels", nargs="*")
    parser.add_argument("--preset", default="S", choices=["S", "M", "L", "paper"])
    parser.add_argument("--cupy", action="store_true", help="time CuPy too")
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--limit", type=float, default=60, help="seconds for a library's runs")
    options = parser.parse_args()
    known = sorted(path.stem for path in options.folder.glob("bench_info/*.json"))
    if not known or set(options.kernels) - set(known):
        parser.error(f"the kernels in {options.folder} are: {' '.join(known) or 'none'}")

    names, peers = options.kernels or known, ["numpy", *["cupy"] * options.cupy]
    pairs: dict[str, list[tuple[Outcome, Outcome]]] = {peer: [] for peer in peers}
    right = native = 0
    print(f"{'ms':26}", *(f"{title:>10}" for title in ["first", "Kiln", *peers]))
    for name in names:
        kernel = Kernel(options.folder, name, options.preset)
        own, *others = (
            run_apart(kernel, library, options.repeats, options.limit) for library in [KILN, *peers]
        )
        expected = others[0]
        if isinstance(own, str) or isinstance(expected, str):
            print(f"{name:26}", own if isinstance(own, str) else f"NumPy: {expected}", flush=True)
            continue
        is_right = len(own.results) == len(expected.results) and all(
            map(agrees, own.results, expected.results)
        )
        right += is_right
        native += is_right and not own.fallbacks
        times = [own.first, own.best]
        for peer, other in zip(peers, others, strict=True):
            times.append(np.nan if isinstance(other, str) else other.best)
            if is_right and not isinstance(other, str):
                pairs[peer].append((own, other))
        notes = ["WRONG"] * (not is_right) + [f"{each} in NumPy" for each in own.fallbacks]
        print(f"{name:26}", *(f"{each * 1e3:10.1f}" for each in times), *notes, flush=True)
    print(f"{right} of {len(names)} are right, and {native} of those need no fallback")
    for peer in peers:
        summarise(peer, pairs[peer])
    return right != len(names)


if __name__ == "__main__":
    sys.exit(main())
