"""Times warm calls from Python, and how much of each is spent outside libkiln's submit and wait."""

import timeit
from collections.abc import Callable

import numpy as np

import kiln
from kiln._connection import connection_to

CALLS = 2000


def best_us(call: Callable[[], object]) -> float:
    return min(timeit.repeat(call, number=CALLS, repeat=15)) / CALLS * 1e6


def report(label: str, call: Callable[[], object]) -> None:
    whole = best_us(call)
    stream = connection_to(None).idle_streams[-1]
    plan = next(reversed(stream.plans.values()))
    bare = best_us(lambda: stream.run(plan, None))
    print(f"{label:32}{whole:8.1f} µs, of which {whole - bare:.1f} outside submit and wait")


def main() -> None:
    ordinary = np.ones(16, np.float32)
    small, large = kiln.to_device(ordinary), kiln.to_device(np.ones(1 << 16, np.float32))
    print(f"on {small.device}")
    report("sum of 16 on the device", lambda: kiln.evaluate("sum(x)", x=small))
    report("sum of 2^16 on the device", lambda: kiln.evaluate("sum(x)", x=large))
    report("a + b of 16 on the device", lambda: kiln.evaluate("a + b", a=small, b=small))
    report("a + b of 16 in NumPy arrays", lambda: kiln.evaluate("a + b", a=ordinary, b=ordinary))


if __name__ == "__main__":
    main()
