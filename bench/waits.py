#!/usr/bin/env python3
"""Finds how long one awkward call holds up two other clients.

One of those makes small calls. The other makes calls that are just long enough to share a lane with
the awkward one, so it waits for up to two of that one's launches. The exit status is 1 if a small
call took longer than --most.
"""

import argparse
import contextlib
import dataclasses
import functools
import multiprocessing
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import kiln
import programs
from tilebench.daemon import private_daemon

SMALL_ELEMENTS, LONG_ELEMENTS = 1 << 17, 1 << 25


@dataclasses.dataclass(frozen=True)
class Case:
    """Each input is given as a program. In those, n is the size, and s is its square root."""

    name: str
    program: str
    inputs: dict[str, str]
    gpu_size: int
    cpu_size: int


def floats(shape: str, dtype: str = "float32") -> str:
    return f"{dtype}(random.default_rng(1).random({shape}, float32))"


def below(limit: str, shape: str = "n", dtype: str = "int32") -> str:
    return f"random.default_rng(2).integers(0, {limit}, {shape}, {dtype})"


def chain(step: str, count: int, result: str = "y") -> str:
    return "y = x\n" + f"y = {step}\n" * count + f"out = {result}"


X = {"x": floats("n")}
IMAGE, HUGE_WEIGHT = floats("(s, s)"), floats("(1023, 1023)")
EXTREMES = {"x": f"{floats('n', 'float64')} * 1e308", "d": f"{floats('n', 'float64')} * 1e-300"}
WORDS = {"i": below("2**62", dtype="int64")}
WIDE = "x = (int128(i) << 63) + i // 3\n"
DEAR = "sin(y) + exp(-y*y)"
ATTEND = "scaled_dot_product_attention({}, x, x)".format

CASES = (
    Case("copy", "x + 1", X, 2**30, 2**25),
    Case("argsort", "argsort(x)", X, 2**29, 2**22),
    Case("sort", "sort(x)", X, 2**27, 2**22),
    Case("sort int128", WIDE + "argsort(x)", WORDS, 2**25, 2**20),
    Case("sort short rows", "argsort(x)", {"x": floats("(n // 8000, 8000)")}, 2**27, 2**22),
    Case("topk", "topk(x, 4000)[0]", X, 2**30, 2**23),
    Case("blur 1023", "gaussian_blur(x, w)", {"x": IMAGE, "w": HUGE_WEIGHT}, 2**19, 2**8),
    Case("blur 1023, tiny", "gaussian_blur(x, w)", {"x": IMAGE, "w": HUGE_WEIGHT}, 2**8, 2**4),
    Case(
        "blur tall", "gaussian_blur(x, w)", {"x": IMAGE, "w": floats("(2**20 - 1, 1)")}, 2**16, 2**4
    ),
    Case("blur 31", "gaussian_blur(x, w)", {"x": IMAGE, "w": floats("(31, 31)")}, 2**26, 2**19),
    Case("blur 11", "gaussian_blur(x, w)", {"x": IMAGE, "w": floats("(11, 11)")}, 2**29, 2**22),
    Case("pool wide", "max_pool2d(x, (1, 2**20))", {"x": floats("(n >> 20, 2**20)")}, 2**26, 2**23),
    Case("pool 301", "max_pool2d(x, 301, 1)", {"x": IMAGE}, 2**26, 2**20),
    Case("cumsum", "cumsum(x)", X, 2**30, 2**25),
    Case("cumsum columns", "cumsum(x, 0)", {"x": floats("(4096, n // 4096)")}, 2**30, 2**25),
    Case("cumprod complex", "cumprod(x)", {"x": floats("n", "complex128")}, 2**27, 2**22),
    Case("bincount", "bincount(i, minlength=n)", {"i": below("n")}, 2**28, 2**23),
    Case("histogram", "histogram(x, e)[0]", {**X, "e": "(arange(n) / n)**2"}, 2**26, 2**21),
    Case("histogram 1000", "histogram(x, e)[0]", {**X, "e": "arange(999)**2 / 1e6"}, 2**29, 2**23),
    Case("index_copy", "index_copy(x, i, x)", {**X, "i": below("n")}, 2**28, 2**23),
    Case("gather", "x[i]", {**X, "i": below("n")}, 2**28, 2**23),
    Case("sum by key", "bincount(i, x, n)", {**X, "i": below("n")}, 2**26, 2**22),
    Case("strided", "sum(x[::16] + x[1::16][::-1])", X, 2**30, 2**25),
    Case("remainders", chain("x % (d + y*0)", 8), EXTREMES, 2**24, 2**14),
    Case("sum of remainders", "sum(x % d)", EXTREMES, 2**27, 2**17),
    Case("gcd", WIDE + "int64(gcd(x, x[::-1]))", WORDS, 2**25, 2**17),
    Case("sine of huge", chain("sin(x + y)", 8), {"x": EXTREMES["x"]}, 2**26, 2**19),
    Case("dear map", chain(DEAR, 40), X, 2**28, 2**19),
    Case("dear sum", chain(DEAR, 40, "sum(y)"), X, 2**28, 2**19),
    Case("dear columns", chain(DEAR, 40, "sum(y, 0)"), {"x": IMAGE}, 2**28, 2**19),
    Case("dear rows", chain(DEAR, 40, "sum(y, 1)"), {"x": floats("(8, n // 8)")}, 2**28, 2**19),
    Case("all pairs", "sum(exp(-(x[:, None] - x)**2))", X, 2**19, 2**13),
    Case("one long row", "exp(x - max(x)) / sum(exp(x - max(x)))", X, 2**30, 2**24),
    Case("selection", "x[x > 0.5]", X, 2**29, 2**24),
    Case("segments", "add.reduceat(x, i)", {**X, "i": below("n", "n // 16")}, 2**26, 2**20),
    Case("product", "x @ x", {"x": IMAGE}, 2**26, 2**22),
    Case("product float16", "x @ x", {"x": floats("(s, s)", "float16")}, 2**28, 2**22),
    Case("product complex", "x @ x", {"x": floats("(s, s)", "complex128")}, 2**24, 2**20),
    Case("product int64", "x @ x", {"x": below("9", "(s, s)", "int64")}, 2**24, 2**20),
    Case("product long K", "x.T @ x", {"x": floats("(n, 64)", "float64")}, 2**22, 2**18),
    Case("product long K, thin", "x.T @ x", {"x": floats("(n, 16)")}, 2**25, 2**21),
    Case("attention", ATTEND("x"), {"x": floats("(32, n, 128)", "float16")}, 2**14, 2**10),
    Case("attention float64", ATTEND("x"), {"x": floats("(4, n, 64)", "float64")}, 2**14, 2**11),
    Case("attention long keys", ATTEND("x[:2048]"), {"x": floats("(n, 64)")}, 2**21, 2**15),
)


def keep_calling(elements: int, longest: Any, calls: Any) -> None:
    x = kiln.empty_device(elements, "float32")
    while True:
        start = time.perf_counter()
        kiln.evaluate("sum(x)", x=x)
        longest.value = max(longest.value, time.perf_counter() - start)
        calls.value += 1


class Neighbour:
    def __init__(self, elements: int) -> None:
        context = multiprocessing.get_context("spawn")
        self.longest, self.calls = context.RawValue("d"), context.RawValue("q")
        self.process = context.Process(
            target=keep_calling, args=(elements, self.longest, self.calls)
        )

    def take_longest_ms(self) -> float:
        """Of the calls since this was last asked, including the one that is under way."""
        enough = self.calls.value + 2
        while self.calls.value < enough:
            if not self.process.is_alive():
                sys.exit("a client failed")
            time.sleep(1e-3)
        longest, self.longest.value = self.longest.value, 0
        return float(longest) * 1e3


@contextlib.contextmanager
def neighbour(elements: int) -> Iterator[Neighbour]:
    made = Neighbour(elements)
    made.process.start()
    try:
        yield made
    finally:
        made.process.kill()
        made.process.join()


def prepare(case: Case, size: int) -> Callable[[], object]:
    """Gives the call, once it has been compiled."""
    sizes = {"n": size, "s": round(size**0.5)}
    on_device = kiln.empty_device(1, "bool")  # so that the results stay there
    inputs = {
        name: kiln.evaluate(program, sizes, on_device=on_device)
        for name, program in case.inputs.items()
    }
    call = functools.partial(kiln.evaluate, case.program, sizes | inputs)
    call()
    kiln.finish_compiling()
    return call


def measure(call: Callable[[], object], neighbours: list[Neighbour]) -> list[float]:
    """In ms: the call, and each neighbour's longest."""
    for each in neighbours:
        each.take_longest_ms()
    start = time.perf_counter()
    call()
    whole = (time.perf_counter() - start) * 1e3
    time.sleep(0.02)  # while the worker gives back the call's working memory
    return [whole, *(each.take_longest_ms() for each in neighbours)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    programs.add_build_option(parser)
    parser.add_argument("words", nargs="*", help="only the cases with one of these in their name")
    parser.add_argument("--device", default="cuda:0")
    parser.add_argument("--most", type=float, default=5, metavar="MS")
    arguments = parser.parse_args()
    cases = [c for c in CASES if any(word in c.name for word in arguments.words or [""])]
    if not cases:
        parser.error("no case has such a name")

    worst = 0.0
    with (
        private_daemon([arguments.build / "bin/kilnd"], arguments.device),
        neighbour(SMALL_ELEMENTS) as small,
        neighbour(LONG_ELEMENTS) as long,
    ):
        print(f"{'ms':24}{'the call':>10}{'small call':>12}{'long call':>12}")
        for case in cases:
            size = case.cpu_size if arguments.device == "cpu" else case.gpu_size
            whole, small_ms, long_ms = measure(prepare(case, size), [small, long])
            print(f"{case.name:24}{whole:10.1f}{small_ms:12.2f}{long_ms:12.2f}", flush=True)
            worst = max(worst, small_ms)
    return int(worst > arguments.most)


if __name__ == "__main__":
    sys.exit(main())
