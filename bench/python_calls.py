"""Times warm calls from Python, and how much of each is spent outside libkiln."""

import functools
import timeit
from collections.abc import Callable

import numpy as np

import kiln
from kiln import _library as lib
from kiln._connection import connection_to

CALLS = 2000


def best_us(call: Callable[[], object], calls: int = CALLS) -> float:
    return min(timeit.repeat(call, number=calls, repeat=15)) / calls * 1e6


def report(label: str, call: Callable[[], object]) -> None:
    whole = best_us(call)
    result = call()  # the plan points at the latest result's memory
    stream = connection_to(None).idle_streams[-1]
    plan = next(reversed(stream.plans.values()))
    bare = best_us(lambda: lib.run(*plan.request, None))
    del result
    print(f"{label:32}{whole:8.1f} µs, of which {whole - bare:.1f} outside libkiln")


def main() -> None:
    ordinary = np.ones(16, np.float32)
    small, large = kiln.to_device(ordinary), kiln.to_device(np.ones(1 << 16, np.float32))
    print(f"on {small.device}")
    report("sum of 16 on the device", lambda: kiln.evaluate("sum(x)", x=small))
    report("sum of 2^16 on the device", lambda: kiln.evaluate("sum(x)", x=large))
    report("a + b of 16 on the device", lambda: kiln.evaluate("a + b", a=small, b=small))
    report("a + b of 16 in NumPy arrays", lambda: kiln.evaluate("a + b", a=ordinary, b=ordinary))
    for power in 16, 20, 22, 24:
        x = np.ones(1 << power, np.float32)
        for label, view in ("", x), (", every other", x[::2]):
            call = functools.partial(kiln.evaluate, "2 * x", x=view, out=np.empty_like(view))
            rate = view.nbytes / best_us(call, max(1, (1 << 24) >> power)) / 1000
            print(f"{f'2 * x of 2^{power}{label}':32}{rate:8.1f} GB/s each way, in NumPy arrays")


if __name__ == "__main__":
    main()
