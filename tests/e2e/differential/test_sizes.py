"""Sizes around every edge that a vector, a warp, a tile or a slice may have."""

import numpy as np
import pytest

import oracle

from .rig import PLACES, Case, Layout

pytestmark = pytest.mark.tiles

LARGEST = 2**21
# Up to here, each size runs on both kinds of buffer, both aligned and not. Beyond, they take turns.
THOROUGH = 2**14
DTYPES = ["int8", "float16", "float32", "float64"]


def runs(dtype):
    """Each size, with a place and a shift."""
    vector = 16 // np.dtype(dtype).itemsize
    sizes = {2**k + step for k in range(22) for step in (-vector, -1, 0, 1, vector)}
    sizes |= {3 * 2**k + step for k in range(20) for step in (-1, 0, 1)}
    sizes |= {9 * 2**k for k in range(18)}
    for turn, size in enumerate(sorted(size for size in sizes if size > 0)):
        ways = [(place, shift) for shift in (0, 1 + turn % (vector - 1)) for place in PLACES]
        for place, shift in ways if size <= THOROUGH else [ways[turn % 4]]:
            yield size, place, shift


def small_numbers(rng):
    """None is zero, so each one counts in a sum."""
    return rng.choice(np.array([-3, -2, -1, 1, 2, 3], np.int8), LARGEST + 16)


@pytest.mark.parametrize("dtype", DTYPES)
def test_maps(rig, rng, dtype):
    a, b = small_numbers(rng), small_numbers(rng)
    a, b, out = (array.astype(dtype) for array in (a, b, a + 7 * b))
    for size, place, shift in runs(dtype):
        case = Case("a + s*b", {"a": a[:size], "b": b[:size], "s": 7}, known={"out": out[:size]})
        case.layouts = dict.fromkeys(["a", "b", "out"], Layout(shift))
        rig.run(case, place)


@pytest.mark.parametrize("dtype", DTYPES)
def test_whole_reductions(rig, rng, dtype):
    numbers = small_numbers(rng)
    numbers[0] = -9
    totals, typed = np.cumsum(numbers, dtype=np.int64), numbers.astype(dtype)
    program = "total = sum(x); count = count_nonzero(x); first = argmin(x); last = argmax(x)"
    for size, place, shift in runs(dtype):
        x = typed[:size].copy()
        x[-1] = 9
        total = oracle.Value.of(totals[size - 1] - numbers[size - 1] + 9)
        known = {
            "total": oracle.cast(total, "int64" if dtype == "int8" else dtype),
            "count": np.int64(size),
            "first": np.int64(0),
            "last": np.int64(size - 1),
        }
        rig.run(Case(program, {"x": x}, layouts={"x": Layout(shift)}, known=known), place)
