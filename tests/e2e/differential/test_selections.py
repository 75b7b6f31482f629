"""Values whose length depends on the data: x[mask], nonzero, unique and their kin."""

import dataclasses

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from oracle.reductions import REDUCTIONS
from support.binding import KilnError, Streamed
from support.dtypes import DTYPES

from .rig import Case, Layout, poison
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


def check(rig, rng, program, selected=""):
    plain = Case(program, arrays(rng), selected=tuple(selected))
    rig.check(plain, ["device"])
    every = plain.inputs | plain.results
    layouts = {name: random_layout(rng, len(every[name].shape)) for name in "xvwmp" + selected}
    rig.check(dataclasses.replace(plain, layouts=layouts, spare_rows=3), ["host"])


STORED = [
    "a = v[v > t]; b = w[v > t] * 0.5; c = flatnonzero(v > t); n = len(a); s = mean(b)",
    "a = x[m]; b = x[p] + x[0, 0]; c = x[x > mean(x)]",
    "a = x[m, ::-2, 1]; b = x.T[x.T > 0]; c = sum(x[p], axis=1)",
    "a = argwhere(x > 0); b, c = where(p)",
    "a = x[m, w[:37][m] % 24]; b = v[(v * 70)[v * v < 4000]]; c = x[nonzero(m)[0], 2:]",
    "a = compress(m[:30], x, axis=0); b = extract(p, v); c = x[0, :2][[False, True]]",
    "a, b, i, c = unique(w, return_index=True, return_inverse=True, return_counts=True)",
    "a = bincount(abs(v)); b = bincount(uint8(w)); c = repeat(w, v % 3)",
    "a = v[v > 99]; b = v[v > -100]; c = x[:, :0][m]",
    "a = x[m]; b = ravel(x[m]); c = x[p]",
    "a = repeat(v, v % 3) + repeat(w, v % 3); b = bincount(abs(v), minlength=0); c = v[v > t]",
]


@pytest.mark.parametrize("program", STORED)
def test_selections_agree_with_numpy(rig, rng, program):
    check(rig, rng, program, "abc")


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_is_selected_by_itself_and_by_another(rig, rng, dtype):
    x, y = random_array(rng, dtype, (2, 20011))
    inputs = {"x": x, "y": np.where(rng.random(x.size) < 0.5, x, y), "m": rng.random(x.size) < 0.3}
    rig.check(Case("a = x[x != y]; b = y[m]", inputs, selected=("a", "b")), ["device"])


@pytest.mark.parametrize("share", [0.0, 0.01, 0.5, 1.0])
def test_any_share_of_any_size_at_any_alignment(rig, rng, share):
    for size in [0, 1, 2, 31, 1025, 8192, 8193, 32 * 8192 + 5, 2_100_003]:
        x = rng.random(size, np.float32)
        layouts = {"x": Layout(size % 3), "out": Layout(size % 5)}
        known = {"out": x[x < share]}
        case = Case("x[x < t]", {"x": x, "t": share}, None, layouts, known=known, selected=("out",))
        rig.check(dataclasses.replace(case, spare_rows=size % 2), ["device"])


@pytest.mark.parametrize("shape", [(3001, 8), (1001, 33), (20_011, 131), (5, 70_001)])
def test_any_share_of_a_tables_rows(rig, rng, shape):
    x, score = random_array(rng, "float32", shape), rng.random(shape[0])
    for share in 0.0, 0.02, 0.6, 1.0:
        inputs, known = {"x": x, "s": score, "t": share}, {"out": x[score < share]}
        case = Case("x[s < t]", inputs, None, {"out": Layout(1)}, known=known, selected=("out",))
        rig.check(dataclasses.replace(case, spare_rows=1), ["device"])


def test_many_repeats_of_any_counts(stream, rng):
    x, counts = rng.random((40_001, 2)), rng.integers(0, 5, 40_001)
    counts[:300], counts[999], counts[-300:] = 0, 9000, 0
    want = np.repeat(x, counts, axis=0)
    for capacity in len(want), len(want) + 5000:
        outputs = {"out": np.empty((capacity, 2)), "len(out)": np.zeros((), np.int64)}
        stream.run("repeat(x, r, 0)", {"x": x, "r": counts, "capacity()": capacity}, outputs)
        assert_array_equal(outputs["out"][: outputs["len(out)"]], want)
    for wrong, message in (-(2**40), "a count is negative"), (2**62, "more than the call's"):
        counts[5] = counts[9] = wrong
        with pytest.raises(KilnError, match=message):
            stream.run("repeat(x, r, 0)", {"x": x, "r": counts, "capacity()": capacity}, outputs)


def test_a_selection_is_cast_to_its_outputs_dtype(rig, rng):
    stored_as = {"out": "float16", "len(out)": "int32"}
    rig.check(Case("v[v > t] / 3", arrays(rng), stored_as=stored_as, selected=("out",)))


def test_an_output_may_be_the_array_that_it_is_selected_from(rig, rng):
    x = rng.permutation(100_000)
    rig.check(Case("x[x % 3 > 0]", {"x": x}, in_place={"out": "x"}, selected=("out",)))


def test_a_selection_keeps_the_elements_that_a_later_assignment_replaces(rig, rng):
    x = rng.integers(0, 9, 20_000)
    known = {"a": x[x > 4], "b": np.bincount(x), "x": np.where(np.arange(len(x)) < 9000, 0, x)}
    program = "a = x[x > 4]; b = bincount(x); x[:9000] = 0"
    rig.check(Case(program, {"x": x}, in_place={"x": "x"}, known=known, selected=("a", "b")))


def test_calls_that_share_a_launch_keep_their_own_places(stream, rng):
    x = stream.connection.zeros(50_000, "float32")
    x[:] = rng.random(x.size)
    outputs = [{"out": np.empty_like(x), "len(out)": np.array(0)} for _ in range(24)]
    for t, ticket in enumerate(
        [stream.submit("x[x * 24 > t]", {"x": x, "t": t}, each) for t, each in enumerate(outputs)]
    ):
        stream.wait(ticket)
        assert_array_equal(outputs[t]["out"][: outputs[t]["len(out)"]], x[x * 24 > t])


def test_a_streamed_input_is_selected_from_piece_by_piece(stream, rng):
    x = rng.random(3_000_017, np.float32)
    fed, out, length = Streamed(x), np.empty(len(x) // 4, np.float32), np.array(0)
    stream.run("x[x < 0.2]", {"x": fed}, {"out": out, "len(out)": length})
    assert len(fed.pieces) > 1
    assert_array_equal(out[:length], x[x < 0.2])


@pytest.mark.parametrize("flags", ["--slice-bytes 1 --threads 3", "--slice-bytes 900000"])
def test_a_call_that_stops_between_launches_leaves_nothing_for_the_next(
    rng, start_daemon, device, flags
):
    class CutShort(Streamed):
        def transfer(self, is_output, first, count, data):
            return first > 0 or super().transfer(is_output, first, count, data)

    x = rng.random(3_000_017, np.float32)
    with start_daemon(device, *flags.split()).connect() as connection:
        stream, resident = connection.stream(), connection.zeros(x.size, "float32")
        resident[:] = x
        stops = [(resident, 1000, "has room for"), (CutShort(x), len(x), "transfer")]
        for stopping, room, cause in stops:
            outputs = {"out": connection.zeros(len(x), "float32"), "len(out)": np.array(0)}
            with pytest.raises(KilnError, match=cause):
                stream.run("x[x < 0.2]", {"x": stopping}, outputs | {"out": outputs["out"][:room]})
            stream.run("x[x < 0.2]", {"x": resident}, outputs)
            assert_array_equal(outputs["out"][: outputs["len(out)"]], x[x < 0.2])


@pytest.mark.sanitize
def test_too_short_an_output_fails_the_call_and_touches_nothing_else(rig):
    for size, room in [(9, 0), (9, 5), (300_000, 100_001)]:
        arena = rig.arenas["device"]
        arena.clear()
        inputs, out = {"x": arena.put(np.arange(size))}, arena.put(np.zeros(room, np.int64))
        before = arena.send()
        with pytest.raises(KilnError, match="more is selected than output 'out' has room for"):
            rig.stream.run("x[x % 3 > 0]", inputs, {"out": out, "len(out)": np.array(0)})
        assert not arena.collect({"out": out}, before)[1]


@pytest.mark.sanitize
def test_an_index_that_is_bad_only_where_the_mask_is_false_is_not_checked(rig):
    inputs = {"x": np.arange(9) * 2, "i": np.array([4, 99, 1]), "t": 9}
    known = {"a": np.array([8, 2]), "b": np.array([8, 2])}
    program = "a = x[i[i < t]]; b = x[i][i < t]"
    rig.check(Case(program, inputs, known=known, selected=("a", "b")))
    outputs = {"b": np.zeros(3), "len(b)": np.array(0)}
    with pytest.raises(KilnError, match="out of bounds"):
        rig.stream.run(program, inputs | {"t": 100}, outputs)


@pytest.mark.parametrize(
    ("outputs", "message"),
    [
        ({"y": np.zeros((4, 5))}, r"needs the output 'len\(y\)' too"),
        ({"y": np.zeros(20), "len(y)": np.array(0)}, r"a selection of up to \(4, 5\)"),
        ({"len(z)": np.array(0)}, "assigns no 'z'"),
        ({"len(y": np.array(0)}, "cannot name an output"),
    ],
)
def test_an_output_must_suit_its_selection(stream, outputs, message):
    with pytest.raises(KilnError, match=message):
        stream.run("y = x[m]", {"x": np.zeros((4, 5)), "m": np.ones(4, bool)}, outputs)


def test_a_call_states_the_capacity_that_it_is_told(stream):
    program, inputs = "repeat(x, r)", {"x": np.arange(3.0), "r": np.array([1, 0, 70_000])}
    assert stream.describe(program, inputs)["out"][1] == (65_536,)
    needed, length = np.array(0), np.array(0)
    with pytest.raises(KilnError, match=r"repeat\(\) gives more than the call's capacity of 65536"):
        stream.run(program, inputs, {"out": np.empty(65_536), "len(out)": length})
    stream.run(program, inputs, {"capacity()": needed})
    assert needed == 70_001
    inputs["capacity()"] = int(needed)
    out = np.empty(stream.describe(program, inputs)["out"][1])
    stream.run(program, inputs, {"out": out, "len(out)": length})
    assert_array_equal(out[:length], np.repeat(inputs["x"], inputs["r"]))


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


@pytest.mark.parametrize("dtype", ["bool", "int8", "complex64"])
def test_products_and_norms_pass_over_what_is_left_out(rig, rng, dtype):
    """Of small integers, whose sums are exact."""
    whole = rng.integers(-3, 4, (2, 50, 4))
    x = (whole[0] + 1j * whole[1] if dtype == "complex64" else whole[0]).astype(dtype)
    m = rng.random(50) < 0.5
    if x.dtype.kind in "fc":
        x[~m] = np.nan
    inputs, v, w = {"x": x, "m": m}, x[m, 0], x[m, 1]
    program = "v = x[m, 0]; w = x[m, 1]; a = v @ w; b = dot(v, w); c = vdot(x[m], x[m, ::-1])"
    known = {"a": v @ w, "b": v @ w, "c": np.vdot(x[m], x[m, ::-1])}
    found = {name: np.empty_like(known[name]) for name in known}
    rig.stream.run(program, inputs, found)
    assert_array_equal(list(found.values()), list(known.values()), strict=True)

    for options in [(), (0, 0), (1, 0, True), (np.inf, 1), (None, 1, True), ("fro", None, True)]:
        expected = np.linalg.norm(x[m], *options)
        program = f"ravel(linalg.norm(x[m], {', '.join(map(repr, options))}))"
        out, length = np.empty(expected.size, expected.dtype), np.array(0)
        rig.stream.run(program, inputs, {"out": out, "len(out)": length})
        assert length == expected.size
        np.testing.assert_allclose(out, expected.ravel(), 4 * np.finfo(out.dtype).eps)
        described = rig.stream.describe(program.removeprefix("ravel"), inputs)["out"][1]
        assert described[1:] == expected.shape[1:]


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
        ("isin(x, unique(x))", r"isin\(\) cannot take a selection"),
        ("meshgrid(m[m], m, sparse=True)[0]", r"meshgrid\(\) cannot take a selection"),
        ("linalg.norm(x[m], 1)", r"norm\(\) cannot take a selection"),
        ("m[m] @ m[~m]", "'@' has selections by different masks"),
        ("bincount(m, minlength=len(m) - 4)", "at least 1 bin"),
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
