"""Every reduction on every dtype, in each of the ways that a reduction can lie in memory."""

import itertools
import math

import numpy as np
import pytest

from oracle.promotion import kind
from oracle.reductions import REDUCTIONS
from support.dtypes import DTYPES

from .rig import Case, Layout
from .samples import INEXACT, array_of, integer_range, random_array, whole_numbers

AXES = {"whole": None, "rows": 1, "columns": 0}
WAYS = [pytest.param("whole", marks=pytest.mark.tiles), "rows", "columns"]
ONE_PASS = [name for name in REDUCTIONS if not name.endswith(("var", "std"))]
SPREADS = [("var", 0), ("std", 1), ("nanstd", 0)]


def one_pass_program(way):
    """Products take `y`, which keeps them in range."""
    calls = {
        name: f"{name}({'y' if name == 'prod' else 'x'}, axis={AXES[way]})" for name in ONE_PASS
    }
    return "; ".join(f"{name}_ = {call}" for name, call in calls.items())


def spread_program(way):
    return "; ".join(f"{name}_ = {name}(x, axis={AXES[way]}, ddof={n})" for name, n in SPREADS)


def oriented(rows, way):
    """Lays out a matrix so that `way` reduces each of its rows, or else all of it."""
    return np.ascontiguousarray(rows.T) if way == "columns" else rows


def factors(rng, dtype, shape):
    """No run of these overflows or vanishes, in whatever order they are multiplied."""
    if kind(dtype) == "b":
        return rng.random(shape) > 1 / shape[1]
    if kind(dtype) in "iu":
        return array_of(rng.choice([1, 3, 5, 7], shape), dtype)
    units = [1, -1, 1j, -1j] if kind(dtype) == "c" else [1, -1]
    sizes = np.where(rng.random(shape) < 6 / math.prod(shape), rng.choice([0.75, 1.5], shape), 1)
    return array_of(rng.choice(units, shape) * sizes, dtype)


def check_rows(rig, rng, way, rows, dtype, shift=0):
    inputs = {"x": oriented(rows, way), "y": oriented(factors(rng, dtype, rows.shape), way)}
    rig.check(Case(one_pass_program(way), inputs, layouts=dict.fromkeys("xy", Layout(shift))))


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("dtype", DTYPES)
def test_reductions(rig, rng, dtype, way):
    shapes = [(5, 7), (37, 70)] + [(3, 9001)] * (dtype != "int128")
    for shape in shapes:
        check_rows(rig, rng, way, random_array(rng, dtype, shape, centre=0.25), dtype)
    # Few distinct values make ties, and sums that are exact.
    check_rows(rig, rng, way, whole_numbers(rng, dtype, shapes[-1], -1, 2), dtype)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("dtype", DTYPES)
def test_variances(rig, rng, dtype, way):
    for shape in [(5, 7), (9, 701)]:
        x = (
            whole_numbers(rng, dtype, shape)
            if dtype == "int128"
            else random_array(rng, dtype, shape)
        )
        rig.check(Case(spread_program(way), {"x": oriented(x, way)}))


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("dtype", INEXACT)
def test_nans_and_infinities(rig, rng, dtype, way):
    width = 4099
    plantings = [
        {0: math.nan},
        {width - 1: math.nan},
        {700: math.nan, 3000: math.nan, 5: math.inf},
        {64: math.inf, 4000: math.inf},
        {1: -math.inf, 4097: math.inf},
        *({...: value} for value in (math.nan, math.inf, -math.inf, 0.0, -0.0)),
    ]
    rows = whole_numbers(rng, dtype, (len(plantings), width), -2, 3)
    for row, planting in zip(rows, plantings, strict=True):
        for position, value in planting.items():
            row[position] = array_of(value, dtype)
    for matrix in rows[:, None] if way == "whole" else [rows]:
        if kind(dtype) == "c":
            # Dividing by the count makes NaNs of a complex infinity's other half, or may not.
            matrix = np.where(np.isinf(matrix), 0, matrix)
        check_rows(rig, rng, way, matrix, dtype)
        finite = np.where(np.isinf(matrix), array_of(1, dtype), matrix)
        rig.check(Case(spread_program(way), {"x": oriented(finite, way)}))


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "int64", "uint64", "int128"])
def test_rows_of_the_least_and_greatest_integers(rig, rng, dtype, way):
    """These equal the identities of min and max, and overflow a narrow accumulator."""
    rows = np.stack([array_of([limit] * 1031, dtype) for limit in integer_range(dtype)])
    for matrix in rows[:, None] if way == "whole" else [rows]:
        check_rows(rig, rng, way, matrix, dtype)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("dtype", ["int8", "float32"])
def test_the_first_of_equal_extremes_wins(rig, dtype, way):
    width = 150_001
    pairs = [(0, width - 1), (3, 4), (17, 1024), (1023, 4096), (65535, 65536), (70_001, 140_000)]
    rows = np.zeros((len(pairs), width), dtype)
    for row, pair in zip(rows, pairs, strict=True):
        row[list(pair)] = 9
    program = f"i = argmax(x, axis={AXES[way]}); j = argmin(-x, axis={AXES[way]})"
    for matrix in rows[:, None] if way == "whole" else [rows]:
        rig.check(Case(program, {"x": oriented(matrix, way)}, layouts={"x": Layout(1)}))


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    ("dtype", "value"),
    [("bool", 1), ("int8", -128), ("uint16", 65535), ("float8_e4m3fn", 0.0625), ("bfloat16", 1.5)],
)
def test_accumulators_are_wide(rig, dtype, value, way):
    x = oriented(np.full((2, 70_001), array_of(value, dtype)), way)
    program = f"total = sum(x, axis={AXES[way]}); average = mean(x, axis={AXES[way]})"
    rig.check(Case(program, {"x": x}, stored_as={"total": "float64"}))


@pytest.mark.tiles
def test_a_long_float32_sum_does_not_drift(rig, rng):
    rig.check(Case("sum(x)", {"x": np.full(3_000_001, 0.1, np.float32)}))
    rig.check(Case("sum(x)", {"x": rng.random(3_000_001, np.float32)}))


@pytest.mark.parametrize("way", WAYS)
def test_variance_far_from_zero_does_not_cancel(rig, rng, way):
    for dtype, centre in [("float32", 1e4), ("float64", 1e9)]:
        rig.check(Case(spread_program(way), {"x": random_array(rng, dtype, (300, 300), centre)}))


@pytest.mark.parametrize("dtype", ["int8", "uint32", "float32"])
def test_dtype_keyword(rig, rng, dtype):
    targets = ["float32", "float64", "complex128"]
    if kind(dtype) != "f":
        targets += ["int8", "uint16", "int64", "int128"]
    statements = [f"sum_{target} = sum(x, axis=-1, dtype={target})" for target in targets]
    statements += [f"{name}_ = {name}(x, -1, dtype=float64)" for name in ("mean", "var", "nansum")]
    rig.check(Case("; ".join(statements), {"x": random_array(rng, dtype, (9, 301), centre=1)}))


@pytest.mark.parametrize("count", [1, 2, 3])
@pytest.mark.parametrize("layout", [Layout(), Layout(1, (2, 0, 3, 1), (1, -1, 1, 2), 1)], ids="CS")
def test_every_choice_of_axes(rig, rng, layout, count):
    x = whole_numbers(rng, "int16", (5, 34, 3, 17), -999, 999)
    for i, axes in enumerate(itertools.combinations(range(4), count)):
        axis = axes[0] - 4 * (i % 2) if count == 1 else axes[:: 1 - 2 * (i % 2)]
        names = ["sum", "max", "argmin"][: 3 if count == 1 else 2]
        program = "; ".join(f"{n}_ = {n}(x, axis={axis}, keepdims={i % 3 == 0})" for n in names)
        rig.check(Case(program, {"x": x}, layouts={"x": layout}))


def test_positions_count_in_c_order_whatever_the_layout(rig, rng):
    x = whole_numbers(rng, "float32", (40, 50, 3), -60, 60)
    for layout in (Layout(order=(2, 1, 0)), Layout(steps=(-1, -1, -1)), Layout(padding=1)):
        rig.check(Case("i = argmax(x); j = argmin(x.T)", {"x": x}, layouts={"x": layout}))


@pytest.mark.parametrize("way", ["rows", "columns"])
def test_rows_of_many_lengths_and_numbers(rig, rng, way):
    program = f"s = sum(x, axis={AXES[way]}); i = argmax(x, axis={AXES[way]})"
    sides = [2, 3, 8, 31, 32, 33, 127, 129, 255, 256, 257, 1023, 1025, 4097, 16385, 65537]
    pool = rng.integers(-99, 100, 300_000).astype(np.float32)
    for turn, shape in enumerate(itertools.product(sides, sides)):
        if math.prod(shape) <= pool.size:
            x, axis = pool[: math.prod(shape)].reshape(shape), AXES[way]
            known = {"s": x.sum(axis), "i": x.argmax(axis)}
            rig.run(Case(program, {"x": x}, known=known), ("host", "device")[turn % 2])


FUSED = {
    "distance": "sqrt(sum((x - y)**2))",
    "summary": "lo = min(x); hi = max(x); i = argmax(x); span = hi - lo",
    "rms_norm": "r = x + y; out = r * rsqrt(mean(r*r, axis=-1, keepdims=True) + 1e-5) * w",
    "softmax": "e = exp(x - max(x, 1, keepdims=True)); out = e / sum(e, 1, keepdims=True)",
    "standardise": "(x - mean(x, axis=0)) / std(x, axis=0)",
    "both_axes": "x - mean(x, axis=0) - mean(x, axis=1, keepdims=True) + mean(x)",
    "nested": "max(sum(abs(x), axis=1)) + min(sum(x*x, axis=0))",
    "matrix_product": "sum(x[:, None, :] * y[None, :9, :], axis=-1)",
    "of_a_broadcast": "sum(w + zero[:, None])",
}


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("name", FUSED)
def test_arithmetic_around_reductions(rig, rng, name, dtype):
    for rows, width in [(11, 13), (67, 515)]:
        shapes = {"x": (rows, width), "y": (rows, width), "w": width, "zero": rows}
        inputs = {n: random_array(rng, dtype, shape, centre=0.5) for n, shape in shapes.items()}
        inputs["zero"][:] = 0
        rig.check(Case(FUSED[name], inputs))


@pytest.mark.parametrize("dtype", ["bool", "int32", "float32", "complex128"])
def test_empty_rows_give_the_identity(rig, dtype):
    names = ["sum", "prod", "any", "all", "count_nonzero", "nansum", "mean", "var"]
    for shape, axis in [((0,), None), ((3, 0), 1), ((0, 3), 0), ((0, 3), 1)]:
        program = "; ".join(f"{name}_ = {name}(x, axis={axis})" for name in names)
        rig.check(Case(program, {"x": np.zeros(shape, dtype)}))
    rig.check(Case("m = max(x, axis=1); i = argmin(x, axis=1)", {"x": np.zeros((0, 3), dtype)}))


def test_reductions_of_one_element(rig):
    program = "s = sum(x); i = argmax(x); v = var(x); undefined = std(x, ddof=1); same = max(x, ())"
    for shape in [(), (1,), (1, 1, 1)]:
        rig.check(Case(program, {"x": np.full(shape, 2.5, np.float32)}))
