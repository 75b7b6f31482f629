"""Times calls from Python: how much of a warm one is outside libkiln, and what a new size adds."""

import functools
import statistics
import timeit
from collections.abc import Callable, Sequence

import numpy as np

import kiln
from kiln import _library as lib
from kiln._connection import connection_to

CALLS = 2000
CHAIN = "y = x\n" + "".join(f"y = tanh(y*0.5 + x) - {i}\n" for i in range(20))


def best_us(call: Callable[[], object], calls: int = CALLS) -> float:
    call()
    kiln.finish_compiling()
    return min(timeit.repeat(call, number=calls, repeat=15)) / calls * 1e6


def report(label: str, call: Callable[[], object]) -> None:
    whole = best_us(call)
    result = call()  # the plan points at the latest result's memory
    stream = connection_to(None).idle_streams[-1]
    plan = next(reversed(stream.plans.values()))
    bare = best_us(lambda: lib.run(*plan.request, None))
    del result
    print(f"{label:32}{whole:8.1f} µs, of which {whole - bare:.1f} outside libkiln")


def median_us(calls: Sequence[Callable[[], object]]) -> float:
    return statistics.median(timeit.timeit(call, number=1) for call in calls) * 1e6


def report_change(label: str, calls: Sequence[Callable[[], object]]) -> None:
    """The calls all differ. Some are timed as they come, and then a few of them again and again."""
    median_us(calls[:50])
    kiln.finish_compiling()
    new, repeated = median_us(calls[50:]), median_us([*calls[-20:]] * 20)
    print(f"{label:32}{repeated:8.1f} µs, and {new - repeated:.1f} more each time that it is new")


def report_changes() -> None:
    sizes = np.random.default_rng(0).permutation(np.arange(1000, 4000))[:500].tolist()
    arrays = [kiln.to_device(np.ones(size, np.float32)) for size in sizes]
    for program in "2*x + 1", "(x - mean(x)) / std(x)", "cumsum(x)", CHAIN:
        calls = [functools.partial(kiln.evaluate, program, x=x) for x in arrays]
        report_change("80 operations" if program is CHAIN else program, calls)
    x = kiln.to_device(np.ones(8000, np.float32))
    for program in "2*x[:k]", "2*x[k:k + 2000]":
        report_change(program, [functools.partial(kiln.evaluate, program, x=x, k=k) for k in sizes])


def report_orders() -> None:
    """Fortran order's speed over C order's, for the same data in ordinary memory."""
    programs = "sum(x)", "sum(x, axis=0)", "sum(x, axis=1)", "2*x"
    print(f"{'Fortran over C order':24}", *(f"{p:>16}" for p in (*programs, "2*x, same order")))
    for shape in (301, 299), (20_001, 100), (100_001, 100), (3201, 3199), (100, 100_001):
        c = np.ones(shape, np.float32)
        pair = c, np.asfortranarray(c)
        cases = [[functools.partial(kiln.evaluate, p, x=x) for x in pair] for p in programs]
        cases.append([functools.partial(kiln.evaluate, "2*x", x=x, out=x.copy("K")) for x in pair])
        times = [[min(timeit.repeat(call, number=1, repeat=4)) for call in case] for case in cases]
        print(f"{shape!s:24}", *(f"{own * 1e3:7.2f} ms, {peer / own:4.2f}" for peer, own in times))


def main() -> None:
    ordinary = np.ones(16, np.float32)
    small, large = kiln.to_device(ordinary), kiln.to_device(np.ones(1 << 16, np.float32))
    print(f"on {small.device}")
    report("sum of 16 on the device", lambda: kiln.evaluate("sum(x)", x=small))
    report("sum of 2^16 on the device", lambda: kiln.evaluate("sum(x)", x=large))
    report("a + b of 16 on the device", lambda: kiln.evaluate("a + b", a=small, b=small))
    report("a + b of 16 in NumPy arrays", lambda: kiln.evaluate("a + b", a=ordinary, b=ordinary))
    report_changes()
    report_orders()
    for power in 16, 20, 22, 24:
        x = np.ones(1 << power, np.float32)
        for label, view in ("", x), (", every other", x[::2]):
            call = functools.partial(kiln.evaluate, "2 * x", x=view, out=np.empty_like(view))
            rate = view.nbytes / best_us(call, max(1, (1 << 24) >> power)) / 1000
            print(f"{f'2 * x of 2^{power}{label}':32}{rate:8.1f} GB/s each way, in NumPy arrays")


if __name__ == "__main__":
    main()
