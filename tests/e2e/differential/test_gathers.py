"""x[idx], take and take_along_axis."""

import numpy as np
import pytest

from support.binding import KilnError
from support.dtypes import DTYPES

from .rig import PLACES, Case, Layout, poison
from .samples import random_array, random_layout


def arrays(rng):
    return {
        "x": random_array(rng, "float32", (37, 24, 6)),
        "v": rng.integers(-99, 99, 5000).astype(np.int32),
        "i": rng.integers(-37, 37, 50),
        "j": rng.integers(-24, 24, (3, 1)).astype(np.int8),
        "u": rng.integers(0, 6, 50).astype(np.uint64),
        "w": rng.integers(-5000, 5000, 7001).astype(np.int32),
        "k": -2,
    }


PROGRAMS = [
    "a = x[i]; b = x[:, j]; c = x[..., u]",
    "a = x[i, j]; b = x[i, :, u]; c = x[:, j, u]; d = x[i, j, u]",
    "a = x[2, :, u]; b = x[:, 2, u]; c = x[None, i, None, 3]; d = x[i, ..., 1, None]",
    "a = x[::-1, 1:][i, :, u]; b = x.T[u, j].T; c = x[i].reshape(10, -1)[::-2]",
    "a = x[k]; b = x[:, k + 1]; c = x[i, k]; d = x[k, :, u]; e = x[k][j][..., k]",
    "a = v[w] * 2 + w; b = v[v[w]]; c = v[w][i]; d = (v * v + 1)[w // 2]",
    "a = arange(5000)[w]; b = (arange(37)[:, None] + arange(24))[i, j]; c = (i + j)[1, i]",
    "a = (x - x[0] * 2).reshape(-1, 12)[i]; b = sqrt(abs(x[0]))[j, u]; c = x.T.reshape(-1)[w]",
    "a = sum(v[w]); b = argmax(v[w]); c = max(x[i], axis=0); d = sum(x[:, j], axis=(1, 2))",
    "a = sum(x, axis=1)[i]; b = v[argmax(x, axis=1)]; c = x.reshape(-1)[argmin(x)]",
    "m = max(x, axis=(1, 2)); a = m - m[arange(37) // 2]",
    "t = x[0] + x[1][arange(24) % 5]; a = t - max(t, axis=1, keepdims=True) * v[j[0]]",
    "a = take(x, w); b = take(x, j, axis=1); c = take(x, k, axis=-1)",
    "a = take(x, w, 0, mode='wrap')[:, 0, 0]; b = take(v, w * 2, mode='clip')",
    "a = take_along_axis(x, argmax(x, axis=1, keepdims=True), 1)",
    "a = take_along_axis(x, u[None, None]); b = take_along_axis(x, i, axis=None)",
    "a = x[[0, -1]]; b = x[[[1], [2]], (3, 4)]; c = x[:, []]",
    "a = x[i[:0]]; b = x[:0][i[:0]]; c = x[:, :0][i]; d = x[:1][i * 0]",
]


@pytest.mark.parametrize("program", PROGRAMS)
def test_gathers_agree_with_numpy(rig, rng, program):
    inputs = arrays(rng)
    rig.check(Case(program, inputs), ["device"])
    layouts = {name: random_layout(rng, np.ndim(inputs[name])) for name in "xviw"}
    rig.check(Case(program, inputs, layouts=layouts), ["host"])


@pytest.mark.parametrize("dtype", ["bool", "int8", "bfloat16", "float32", "float64", "int128"])
@pytest.mark.parametrize("width", [64, 67])
def test_whole_rows_at_any_alignment(rig, rng, dtype, width):
    inputs = {"x": random_array(rng, dtype, (90, width)), "i": rng.integers(-90, 90, 300)}
    for layouts in [{}, {"x": Layout(1)}, {"out": Layout(3)}, {"x": Layout(padding=1)}]:
        rig.check(Case("x[i]", inputs, layouts=layouts), ["device"])


@pytest.mark.parametrize("dtype", ["int8", "uint16"])
def test_narrow_rows_that_start_inside_a_word_beside_a_check(rig, rng, dtype):
    x = rng.integers(1, 100, (300, 70)).astype(dtype)
    for program in "x[:, 3:]", "x.T[:, :67]":
        known = {"out": eval(program)}
        rig.check(Case(f"where(require(x > 0, 'm'), x, 0){program[1:]}", {"x": x}, known=known))


def test_an_output_may_be_the_source_or_the_index(rig, rng):
    x, i = rng.integers(0, 99, 200_000), rng.permutation(200_000)
    for given in "xi":
        rig.check(Case("x[i]", {"x": x, "i": i}, in_place={"out": given}))
    rig.check(Case("x[x]", {"x": i}, in_place={"out": "x"}))
    square = x[:90_000].reshape(300, 300)
    rig.check(Case("x + x[k]", {"x": square, "k": 0}, in_place={"out": "x"}))


def test_a_gather_from_and_into_a_routine(rig, rng):
    x, i = rng.permutation(5000).astype(np.float32), rng.integers(0, 5000, 5000)
    known = {"a": np.sort(x), "b": np.sort(x)[i], "c": np.sort(x[i])}
    rig.check(
        Case("a = x[argsort(x)]; b = sort(x)[i]; c = sort(x[i])", {"x": x, "i": i}, known=known)
    )


@pytest.mark.parametrize(
    ("program", "shape"),
    [
        ("x[i]", (40, 8)),
        ("sum(x[i])", ()),
        ("sum(x[i], axis=0)", (8,)),
        ("x[i, i % 8]", (40,)),
        ("zeros_like(x)[i, 0]", (40,)),
    ],
)
@pytest.mark.sanitize
def test_an_index_out_of_range_fails_its_call_and_touches_nothing(rig, rng, program, shape):
    x = random_array(rng, "float32", (30, 8))
    for place in PLACES:
        for bad in [30, -31, 2**40, -(2**63), 2**63 - 1]:
            i = rng.integers(-30, 30, 40)
            i[17] = bad
            arena = rig.arenas[place]
            arena.clear()
            inputs = {"x": arena.put(x), "i": arena.put(i)}
            outputs = {"out": arena.put(poison(np.zeros(shape, np.float32)))}
            before = arena.send()
            with pytest.raises(KilnError, match="an index is out of bounds for axis 0 of size 30"):
                rig.stream.run(program, inputs, outputs)
            assert arena.collect(outputs, before)[1] == []


@pytest.mark.parametrize("index", [5, -6, np.array([2**64 - 1], DTYPES["uint64"])])
def test_a_scalar_or_unsigned_index_is_checked(rig, index):
    case = Case("x[i]", {"x": np.arange(5), "i": index}, known={"out": np.zeros(1, np.int64)})
    with pytest.raises(AssertionError, match="out of bounds for axis 0 of size 5"):
        rig.check(case)


def test_an_index_whose_value_is_not_used_is_not_checked(rig):
    inputs = {"x": np.arange(5), "i": np.array([4, 1, 99])}
    rig.check(Case("x[i][:2]", inputs, known={"out": np.array([4, 1])}))


@pytest.mark.parametrize(
    ("program", "message"),
    [
        ("x[x]", "integers of up to 64 bits, not of float32"),
        ("take_along_axis(x, x > 0)", "an array of bool cannot be an index"),
        ("x[i, i[:2]]", r"indices of shapes \(3,\) and \(2,\) do not broadcast"),
        ("x[s]", "an index must be an int, not a float"),
        ("sum(x, keepdims=s > 0)", "cannot come from a scalar input"),
        ("x[:0][i]", "every index is out of bounds for axis 0 of size 0"),
        ("x[i.reshape(3, 1, 1, 1, 1, 1, 1, 1)]", "9 dimensions are past the limit"),
        ("take(x, i.reshape(3, 1, 1, 1, 1, 1, 1, 1), 0)", "9 dimensions are past the limit"),
        ("take(x, i, axis=2)", "axis 2 is out of bounds"),
        ("take(x, i, mode='near')", "must be 'raise', 'wrap' or 'clip'"),
        ("take_along_axis(x, i, 0)", r"as many dimensions, not \(3,\)"),
    ],
)
def test_mistakes_name_their_cause(rig, program, message):
    inputs = {"x": np.zeros((4, 5), np.float32), "i": np.arange(3), "s": 0.5}
    with pytest.raises(KilnError, match=message):
        rig.stream.describe(program, inputs, ["out"])


@pytest.mark.parametrize(
    "program", ["x[:t] * t", "x[t : t + 3, k]", "sum(x[k::t], axis=k % 2)", "arange(t + k) + s"]
)
def test_sizes_follow_scalar_inputs(rig, program):
    x = np.arange(40).reshape(10, 4)
    for t, k in [(3, 1), (9, 1), (3, 2), (-1, 3), (3, 1), (50, 0)]:
        rig.check(Case(program, {"x": x, "s": 0.5, "t": t, "k": k}), ["host"])
