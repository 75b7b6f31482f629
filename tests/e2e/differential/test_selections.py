"""Values whose length depends on the data: x[mask], nonzero, unique and their kin."""

import numpy as np
import pytest

from oracle.reductions import REDUCTIONS
from support.binding import KilnError

from .rig import Case, poison
from .samples import random_array, random_layout

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def arrays(rng):
    return {
        "x": random_array(rng, "float32", (37, 24, 6)),
        "v": rng.integers(-99, 99, 5000).astype(np.int32),
        "w": rng.integers(-60, 60, 5000).astype(np.int8),
        "m": rng.random(37) < 0.4,
        "p": rng.random((37, 24)) < 0.7,
        "t": 20,
    }


def check(rig, rng, program):
    inputs = arrays(rng)
    rig.check(Case(program, inputs), ["device"])
    layouts = {name: random_layout(rng, np.ndim(inputs[name])) for name in "xvwmp"}
    rig.check(Case(program, inputs, layouts=layouts), ["host"])


REDUCED = [
    "a = sum(v[v > t]); b = mean(w[v > t]); c = var(v[v > t] * w[v > t], ddof=1)",
    "a = argmax(v[w > t]); b = argmin(x[p]); c = argmax(x[p], axis=0, keepdims=True)",
    "a = max(x[m], axis=(0, 2), keepdims=True); b = std(x[p] * x[0, 0], axis=0)",
    "a = max(sum(x[m], axis=1)); b = min(argmax(x[p], axis=-1) + x[p, 0])",
    "a = len(x[p]); b = sum(x[m]) / (len(x[m]) - 1); c = w / len(v[v > t]); d = x[p].shape[1] + w",
    "a = sum(x[w[(w < 37) & (w >= -37)]], axis=0); b = sum(take(v, (v * 99)[v * v < 2500]))",
    "a = sum(v[v > 0][v[v > 0] < t]); b = sum(x[m, 3:, None, -1] - x[m][:, :1, :1])",
    "a = sum(x[nonzero(p)]); b = sum(flatnonzero(x > 0)); c = sum(argwhere(p), axis=0)",
    "a = len(unique(v)); b = max(unique(w, return_counts=True)[1]); c = sum(unique(x))",
    "a = sum(v[v > 99]); b = all(x[x > 99] > 0); c = len(v[:0][w[:0] > 0]); d = prod(w[w > 99])",
]


@pytest.mark.parametrize("program", REDUCED)
def test_reductions_of_selections_agree_with_numpy(rig, rng, program):
    check(rig, rng, program)


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint64", "bfloat16", "complex64"])
def test_every_reduction_passes_over_what_is_left_out(rig, rng, dtype):
    x, m = random_array(rng, dtype, (40, 3)), rng.random(40) < 0.5
    if dtype in ("bfloat16", "complex64"):
        x[~m] = np.nan
    names = list(REDUCTIONS)
    for some in names[:9], names[9:]:
        program = "; ".join(f"r{i} = {name}(x[m], axis=0)" for i, name in enumerate(some))
        rig.check(Case(program, {"x": x, "m": m}), ["device"])


def test_an_extreme_among_the_least_values_is_a_selected_one(rig):
    x = np.array([np.nan, -np.inf, 5, -np.inf, np.nan, 7, np.nan])
    program = """a = argmax(x[x < 0]); b = nanargmax(x[~(x > 6)]); c = nanargmin(x[x != x])
        d = max(x[x > 9], initial=-2); f = nanmin(x[x != x]); g = mean(x[x > 9])"""
    known = {"a": 0, "b": 2, "c": -1, "d": -2.0, "f": np.nan, "g": np.nan}
    rig.check(Case(program, {"x": x}, known=known), ["device"])


@pytest.mark.parametrize("name", ["max", "argmin", "ptp"])
def test_an_extreme_of_nothing_fails_the_call(rig, name):
    with pytest.raises(KilnError, match=rf"{name}\(\) has no answer, as nothing is selected"):
        rig.stream.run(f"{name}(x[x > 9])", {"x": np.arange(5)}, {"out": np.array(0)})


def test_a_check_counts_only_where_the_mask_is_true(rig):
    program = "sum(x[i[i < t]] * require(i[i < t] != 7, 'seven'))"
    inputs = {"x": np.arange(9) * 2, "i": np.array([4, 99, 1, 7])}
    rig.check(Case(program, inputs | {"t": 5}, known={"out": np.array(10)}))
    for t, message in [(8, "seven"), (100, "seven|out of bounds")]:
        with pytest.raises(KilnError, match=message):
            rig.stream.run(program, inputs | {"t": t}, {"out": poison(np.array(0))})


@pytest.mark.parametrize(
    ("program", "message"),
    [
        ("sum(x[m] + x[~m])", "selections by different masks.*combine the whole arrays"),
        ("sum(x[m] + x)", r"shape \(4, 5\) beside a selection.*by the same mask"),
        ("sum(x[m] * m[m])", "selections of 1 and 2 dimensions.*add an axis"),
        ("sum(x[m[:3]])", r"mask of shape \(3,\) does not match .* shape \(4, 5\)"),
        ("sum(m[x > 0])", r"mask of shape \(4, 5\) does not match"),
        ("sum(x.T[:, m])", r"first axis can depend on the data.*x.T\[mask\]"),
        ("sum(x[:, nonzero(m)[0]])", "first axis can depend on the data"),
        ("x[m][0]", "takes only ':' or a mask along its first axis.*another call"),
        ("sum(x[m][m])", "may differ in length"),
        ("sum(sort(x[m]))", r"sort\(\) cannot take a selection.*another call"),
        ("sum(x[m].T)", "cannot take a selection"),
        ("sum(x[m] @ x.T)", "cannot take a selection"),
        ("sum(zeros_like(x[m], shape=4))", "cannot take a selection"),
        ("zeros(len(x[m]))", "must be an int, not an array"),
        ("sum(take(x, nonzero(m)[0], axis=1))", "only along axis 0"),
        ("sum(compress(m, x.T, axis=1))", "only along axis 0"),
        ("sum(unique(x, axis=0))", "an axis only for 1 dimension"),
        ("sum(unique(x * 1j))", r"unique\(\) takes real numbers"),
        ("sum(nonzero(m[0])[0])", "at least 1 dimension"),
        ("where(m, 1)", "lacks its argument 'y'"),
    ],
)
def test_other_uses_are_refused_with_the_way_out(rig, program, message):
    inputs = {"x": np.zeros((4, 5), np.float32), "m": np.ones(4, bool)}
    with pytest.raises(KilnError, match=message):
        rig.stream.describe(program, inputs, ["out"])
