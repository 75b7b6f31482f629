"""A GPU's tiers give the same bits, and the one that is forced is the one that runs."""

import os
import subprocess

import numpy as np
import pytest

from oracle.promotion import kind
from support.abi import MAX_OUTPUTS, Tier
from support.dtypes import DTYPES

from .rig import Case, Layout, differences
from .samples import array_of, random_array
from .test_functions import calls, combinations, numpy_takes, packed, values_to_cast
from .test_reductions import ONE_PASS
from .test_spreads import WAYS
from .test_views import RAGGED, VIEWS, WHOLE

ALONG = "axis=-1, keepdims=True"
# A thread, part of a warp, a warp, a block, a cluster and several tiles for each row.
ROWS = [(70_001, 3), (4099, 16), (301, 101), (9, 1024), (35, 3037), (3, 70_001), (2, 1_000_003)]
COLUMNS = [(7, 301), (101, 2003), (100_003, 5), (4096, 512)]
LENGTHS = [5, 1000, 65_536, 300_001, 3_000_017]
SHIFTS = [{}, dict.fromkeys(["x", "y", "out"], 3), {"x": 1, "y": 6, "out": 2}]


def cancelling(rng, dtype, shape, axis=-1):
    """Floats whose sums along the axis are little but roundings, which most other orders change."""
    if kind(dtype) not in "fc":
        return random_array(rng, dtype, shape)
    values = rng.standard_normal(shape, np.float32) * np.exp(-4 * rng.random(shape, np.float32))
    values = values + 1j * np.roll(values, 1) if kind(dtype) == "c" else values / np.float64(3)
    lines = np.moveaxis(values, axis, -1)
    half = shape[axis] // 2
    lines[..., half : 2 * half] = -lines[..., rng.permutation(half)]
    lines[..., 2 * half :] = 0
    return array_of(values, dtype)


def compare(rig, program, inputs, layouts=None, place="device"):
    """No oracle judges these results, which may be all rounding."""
    __tracebackhide__ = True
    described = rig.stream.describe(program, inputs)
    blanks = {name: np.zeros(shape, dtype) for name, (dtype, shape) in described.items()}
    case = Case(program, inputs, layouts=layouts or {}, known=blanks)
    rig.run(case, place, judge=lambda *_: [])
    for tier, timings in rig.timings.items():
        ran, wanted = Tier(timings.tiers), [Tier[tier.upper()]]
        if tier == "resident" and place == "host":  # where few bytes make a phase too long for it
            wanted.append(Tier.INTERPRETED)
        assert ran in wanted, f"{tier} was forced, but {ran!r} ran\n{case}"


def is_sm_75():
    query = ["nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader"]
    return os.getenv("KILN_CUDA_ARCHITECTURE") == "75" or b"7.5" in subprocess.check_output(query)


def compare_shifted(rig, program, inputs):
    __tracebackhide__ = True
    for shifts in SHIFTS:
        compare(rig, program, inputs, {name: Layout(shift) for name, shift in shifts.items()})


def test_only_the_choice_of_a_nan_may_differ():
    for dtype in "float32", "bfloat16", "complex128":
        one, nudged, signed = ({"y": array_of([np.nan, 0, 1], dtype)} for _ in range(3))
        assert not differences(one, {"y": array_of([-np.nan, 0, 1], dtype)})
        assert differences(one, {"y": array_of([np.inf, 0, 1], dtype)})
        signed["y"][1] = -0.0
        nudged["y"].view(np.uint8)[-2] ^= 1
        assert differences(one, signed)
        assert differences(one, nudged)
    assert differences({"y": np.array(1, np.uint8).view(bool)}, {"y": np.uint8([2]).view(bool)})


def test_the_samples_show_the_order_of_a_sum(rng):
    x = cancelling(rng, "float32", (100, 1001))
    assert (x.sum(axis=1) != np.roll(x, 1, axis=1).sum(axis=1)).mean() > 0.6


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", DTYPES)
def test_functions(rig, rng, dtype):
    """With more results of a wide dtype in one program, the interpreter would leave it out."""
    most = {4: 8, 8: 8, 16: 4}.get(DTYPES[dtype].itemsize, MAX_OUTPUTS)
    for arity in 1, 2, 3:
        inputs = combinations(rng, [dtype] * arity)
        taken = [call for call in calls(arity) if numpy_takes(call, inputs)]
        for case in packed(taken, inputs, most):
            compare(rig, case.program, inputs)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", DTYPES)
def test_casts(rig, dtype):
    for case in packed([f"{target}(a)" for target in DTYPES], {"a": values_to_cast(dtype)}, 6):
        compare(rig, case.program, case.inputs)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", ["bool", "int16", "uint32", "int64", "float16", "float64"])
def test_reductions(rig, rng, dtype):
    x = random_array(rng, dtype, (37, 701), centre=1, spread=0.1)
    if kind(dtype) == "f":
        x[::3, 5::99], x[1] = np.nan, np.nan
    for case in packed([f"{name}(x, axis=1)" for name in ONE_PASS], {"x": x}, 2):
        compare(rig, case.program, case.inputs)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", DTYPES)
def test_each_dtype(rig, rng, dtype):
    """The factor makes the sums of narrow floats round too."""
    for shape, axis in ((300_001,), 0), ((35, 3037), 1), ((1001, 67), 0):
        inputs = {"x": cancelling(rng, dtype, shape, axis), "f": 0.3 if kind(dtype) == "f" else 3}
        compare(rig, f"sum(x*f, {axis})", inputs, {"x": Layout(1)})
        if kind(dtype) != "c" and dtype != "int128":  # these are always compiled
            compare(rig, f"top = max(x, {axis}); at = argmin(x, {axis})", inputs, {"x": Layout(1)})


@pytest.mark.gpu
@pytest.mark.sanitize
@pytest.mark.parametrize("length", LENGTHS)
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_maps_and_whole_sums(rig, rng, dtype, length):
    inputs = {
        name: cancelling(rng, dtype, (length // (1 + (dtype == "float64")),)) for name in "xy"
    }
    compare_shifted(rig, "x*0.3 + tanh(y)", inputs)
    compare_shifted(rig, "sum(x*0.3 + y)", inputs)
    compare(rig, "sum(x)", {"x": inputs["x"]}, place="host")


@pytest.mark.gpu
def test_sums_of_pairs(rig, rng):
    inputs = {"x": cancelling(rng, "float32", (331, 67)), "y": rng.random((197, 67), np.float32)}
    compare(rig, "s = sum(x[:, None] * y, axis=-1); p = prod(x[:, None] + y, axis=-1)", inputs)


@pytest.mark.gpu
@pytest.mark.parametrize("shape", [(1, 600_011, 5), (301, 301, 31), (7, 21, 20_011)], ids=str)
def test_columns_of_single_elements(rig, rng, shape):
    compare(rig, "sum(x, axis=1)", {"x": cancelling(rng, "float32", shape, 1)})


@pytest.mark.gpu
@pytest.mark.parametrize("width", [3, 21, 64])
def test_row_programs_that_lie_crosswise(rig, rng, width):
    compare(rig, "x + 1000 * sum(x, axis=0)", {"x": cancelling(rng, "float32", (width, 40_001), 0)})


@pytest.mark.gpu
@pytest.mark.sanitize
@pytest.mark.parametrize("shape", ROWS, ids=str)
@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
def test_row_sums(rig, rng, dtype, shape):
    inputs = {name: cancelling(rng, dtype, shape) for name in "xy"}
    compare_shifted(rig, "sum(x*0.3 + y, axis=-1)", inputs)


@pytest.mark.gpu
@pytest.mark.sanitize
@pytest.mark.parametrize("shape", ROWS, ids=str)
@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_row_programs(rig, rng, dtype, shape):
    """The second round depends on the first, and both show in a result."""
    if dtype == "float16" and is_sm_75():
        pytest.skip("its values do not fit the interpreter on sm_75")
    program = (
        f"first = sum(x*0.3, {ALONG}); second = sum(x*0.7 + y + first, {ALONG})\n"
        f"out = y / sum(exp(x - max(x, {ALONG})), {ALONG}) + 1000 * (first + second)"
    )
    compare_shifted(rig, program, {name: cancelling(rng, dtype, shape) for name in "xy"})


@pytest.mark.gpu
@pytest.mark.sanitize
@pytest.mark.parametrize("shape", COLUMNS, ids=str)
@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_column_sums(rig, rng, dtype, shape):
    inputs = {name: cancelling(rng, dtype, shape, 0) for name in "xy"}
    compare_shifted(rig, "sum(x*0.3 + y, axis=0)", inputs)


@pytest.mark.gpu
@pytest.mark.parametrize(
    "layout",
    [Layout(padding=5), Layout(steps=(1, -1, 2)), Layout(1, (1, 0, 2)), Layout(order=(2, 1, 0))],
    ids=["padded", "stepped", "permuted", "reversed"],
)
@pytest.mark.parametrize("axis", [None, 0, 1, 2, (0, 2)], ids=str)
def test_sums_of_strided_arrays(rig, rng, axis, layout):
    x = cancelling(rng, "float32", (12, 50, 515), axis if isinstance(axis, int) else -1)
    compare(rig, f"sum(x, axis={axis})", {"x": x}, {"x": layout})


@pytest.mark.gpu
@pytest.mark.parametrize(("shape", "axis"), [((70_001,), 0), ((35, 3037), 1), ((1001, 67), 0)])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_products_and_variances(rig, rng, dtype, shape, axis):
    inputs = {"x": cancelling(rng, dtype, shape, axis)}
    compare(rig, f"p = prod(1 + x/8, {axis}); v = var(x, {axis})", inputs, {"x": Layout(1)})


@pytest.mark.gpu
@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", "float64"])
def test_variances_in_one_pass(rig, rng, dtype, way):
    shape, axis = WAYS[way]
    inputs = {"x": random_array(rng, dtype, shape, centre=3)}
    program = f"v = float64(var(x, {axis})); m = mean(x, {axis})"
    if dtype != "uint8":  # whose long vectors leave the interpreter no room for a second
        program += f"; s = std(x * y, {axis})"
        inputs["y"] = random_array(rng, dtype, shape)
    compare_shifted(rig, program, inputs)


@pytest.mark.gpu
@pytest.mark.parametrize("name", VIEWS)
def test_views(rig, rng, name):
    for shape, shift in (WHOLE, 0), (RAGGED, 1):
        inputs = {name: cancelling(rng, "float32", shape, 0) for name in "ab"}
        compare(rig, VIEWS[name], inputs, {"a": Layout(shift)})


@pytest.mark.gpu
@pytest.mark.sanitize
@pytest.mark.parametrize(
    "program",
    [
        "x[i % 301] * 2",
        "sum(x[i % 301], axis=1)",
        "sum(x.ravel()[i])",
        "sum(x[x > 0.01])",
        "out = zeros(97, float32); add.at(out, i % 97, x.ravel()[i])",
        "out = x.copy(); out[1:-1] += x[2:] - x[:-2]",
        "random.default_rng(5).standard_normal(x.shape, float32) * x",
        "(x - mean(x, axis=0)) / std(x, axis=0)",
    ],
)
def test_indices_and_several_phases(rig, rng, program):
    x = cancelling(rng, "float32", (301, 203))
    compare(rig, program, {"x": x, "i": rng.integers(-x.size, x.size, 5003)})
