"""Products whose partial results would overflow or underflow in most orders."""

import math

import ml_dtypes
import numpy as np
import pytest

from oracle.promotion import kind
from support.dtypes import as_dtype

from .rig import Case, Layout
from .samples import INEXACT

WIDE_RANGE = ["bfloat16", "float32", "float64", "complex64", "complex128"]
WAYS = [pytest.param("whole", marks=pytest.mark.tiles), "rows", "columns"]


def products(stream, rows, way, function="prod"):
    """Of each row, reduced as it lies in memory for `way`."""
    if way == "whole":
        return np.array([stream.evaluate(f"{function}(x)", x=row)["out"] for row in rows])
    x, axis = (rows, 1) if way == "rows" else (np.ascontiguousarray(rows.T), 0)
    return stream.evaluate(f"{function}(x, axis={axis})", x=x)["out"]


def assert_equal(got, want):
    np.testing.assert_array_equal(got.astype(np.complex128), np.asarray(want, np.complex128))


def balanced_rows(rng, dtype, pairs):
    """Powers of two, each with its inverse, and one 3: every order gives the same exact product.
    The rows have them in turns, which is right in NumPy; sorted either way; and shuffled."""
    reach = ml_dtypes.finfo(as_dtype(dtype)).maxexp - 1
    exponents = rng.integers(reach // 2, reach, pairs, endpoint=True)
    turns = np.append(np.ldexp(1.0, np.stack([exponents, -exponents], 1).ravel()), 3)
    rows = np.stack([turns, np.sort(turns), np.sort(turns)[::-1], rng.permutation(turns)])
    units = rng.choice([1, -1, 1j, -1j] if kind(dtype) == "c" else [1, -1], rows.shape)
    return (rows * units).astype(as_dtype(dtype)), 3 * units.prod(1)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("dtype", INEXACT)
def test_only_the_result_has_to_be_in_range(stream, rng, dtype, way):
    for pairs in (2, 64, 150_001):
        rows, want = balanced_rows(rng, dtype, pairs)
        assert_equal(products(stream, rows, way), want)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("dtype", WIDE_RANGE)
def test_the_ends_of_the_range(stream, dtype, way):
    limits = ml_dtypes.finfo(as_dtype(dtype))
    tiny, most = float(limits.smallest_subnormal), float(limits.max)
    huge, gap = 2.0 ** (limits.maxexp - 1), -math.log2(tiny) - (limits.maxexp - 1)
    cases = [
        (range(64), 0),
        ([huge] * 99 + [0], 0),
        ([tiny] * 40 + [huge] * 40 + [2**gap] * 40, 1),
        ([huge] * 40 + [1 / huge] * 40 + [tiny], tiny),
        ([most] + [huge] * 40 + [1 / huge] * 40, most),
        ([huge] * 40, math.inf),
        ([tiny] * 40, 0),
    ]
    if kind(dtype) != "c":
        cases += [
            ([-math.inf] + [tiny] * 99, -math.inf),
            ([math.inf] + [2] * 99 + [0], math.nan),
            ([0] * 99 + [math.nan], math.nan),
        ]
    rows = np.array([[*row, *[1] * (128 - len(row))] for row, _ in cases]).astype(as_dtype(dtype))
    assert_equal(products(stream, rows, way), [want for _, want in cases])


@pytest.mark.parametrize("way", ["rows", "columns"])
@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64", "complex128"])
def test_runs_of_extreme_factors(stream, dtype, way):
    """Each row has the least number so many times in a row, and then what makes up for them."""
    limits = np.finfo(dtype)
    tiny, huge = float(limits.smallest_subnormal), 2.0 ** (limits.maxexp - 1)
    odd = 1 + float(limits.eps)
    for run in (2, 7, 23, 301):
        row = [odd] + [tiny] * run + [huge] * run + [1 / (tiny * huge)] * run
        rows = np.array([np.roll(row, shift) for shift in range(600)], dtype)
        assert_equal(products(stream, rows, way), odd)


@pytest.mark.parametrize("way", WAYS)
def test_rounded_factors_and_signed_zeros(stream, way):
    rows = np.float32([[10, 0.1] * 64, [-1e-30] + [1e-30] * 127, [1e30] * 127 + [-0.0]])
    got = products(stream, rows, way)
    exact = rows[0].astype(np.float64).prod()
    assert abs(got[0] - exact) <= 128 * np.finfo(np.float32).epsneg
    assert got[1:].tobytes() == np.float32([-0.0, -0.0]).tobytes()


@pytest.mark.parametrize("way", WAYS)
def test_nanprod(stream, rng, way):
    rows, want = balanced_rows(rng, "float32", 64)
    rows = np.insert(rows, [0, 7, 100], np.nan, axis=1)
    assert_equal(products(stream, rows, way, "nanprod"), want)


@pytest.mark.parametrize(("factor", "want"), [(2.0**512, math.inf), (2.0**-512, 0)])
def test_the_exponent_does_not_wrap_around(stream, factor, want):
    assert stream.evaluate("prod(broadcast_to(x, 2**23))", x=np.array([factor]))["out"] == want


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_short_rows_several_axes_and_row_programs(rig, rng, dtype):
    for pairs, copies in [(2, 50), (700, 3)]:
        rows, want = (np.concatenate([a] * copies) for a in balanced_rows(rng, dtype, pairs))
        want = want.astype(dtype) + 0  # which takes the sign off a part that is zero
        known = {"p": want, "y": np.broadcast_to(want[:, None], rows.shape)}
        program = "p = prod(x, 1) + 0; y = where(x != 0, p[:, None], 0)"
        rig.check(Case(program, {"x": rows}, layouts={"x": Layout(1)}, known=known))
        x = np.stack([rows, rows[:, ::-1]])
        rig.check(Case("p = prod(x, (0, 2)) + 0", {"x": x}, known={"p": want * want + 0}))
