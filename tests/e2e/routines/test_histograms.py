"""bincount and histogram, against NumPy's."""

import numpy as np
import pytest

from support.binding import KilnError
from support.dtypes import as_dtype
from support.orders import around, assert_same_bits


@pytest.mark.parametrize(
    ("dtype", "size", "bins"),
    [
        ("int32", 0, 3),
        ("int32", 1, 1),
        ("int32", 1_200_003, 4096),
        ("int32", 100_003, 50_000),
        ("int64", 600_001, 700_000),
        ("uint8", 100_007, 256),
        ("bool", 1001, 2),
    ],
)
def test_bincount_with_one_value_crowded(stream, dtype, size, bins):
    x = np.random.default_rng(1).integers(0, bins, size).astype(dtype)
    x[::3] = bins - 1
    assert_same_bits(stream.evaluate("bincount", x=x, bins=bins)["y"], np.bincount(x, None, bins))


@pytest.mark.parametrize(
    ("dtype", "bins", "stray"),
    [("int32", 9, 9), ("int32", 9, -1), ("int8", 300, -1), ("int64", 700_000, 2**32)],
)
def test_a_value_with_no_bin_fails_that_call_alone(stream, dtype, bins, stray):
    x = np.ones(10_001, dtype)
    for place in (0, -1):
        x[place] = stray
        with pytest.raises(KilnError, match="not less than the number of bins"):
            stream.evaluate("bincount", x=x, bins=bins)
        x[place] = 1
    assert stream.evaluate("bincount", x=x, bins=bins)["y"][1] == len(x)


@pytest.mark.parametrize(
    ("dtype", "bins", "ends"),
    [
        ("float32", 10, (0, 1)),
        ("float32", 4093, (-2.7, 3.1)),
        ("float32", 100_000, (-0.3, 0.9)),
        ("float32", 7, (1, 1)),
        ("float64", 1000, (-1e-3, 2.3)),
        ("float16", 30, (-2.1, 1.3)),
    ],
)
def test_values_beside_an_edge_fall_as_in_numpy(stream, dtype, bins, ends):
    x = np.random.default_rng(2).normal(size=50_001).astype(dtype)
    edges = np.histogram_bin_edges(x, bins, ends)
    x = np.concatenate([x, around(edges), np.array([np.nan, np.inf, -np.inf], dtype)])
    got = stream.evaluate(f"y, edges = histogram(x, {bins}, (a, b))", x=x, a=ends[0], b=ends[1])
    assert_same_bits(got["edges"], edges)
    assert_same_bits(got["y"], np.histogram(x, bins, ends)[0])


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64", "int16"])
def test_the_range_is_the_datas_own(stream, dtype):
    x = np.random.default_rng(3).normal(3, 50, (3, 9001)).astype(as_dtype(dtype))
    for part in (x, np.ones(1, x.dtype)):
        counts, edges = np.histogram(part.astype(np.float32) if dtype == "bfloat16" else part, 37)
        got = stream.evaluate("y, edges = histogram(x, 37)", x=part)
        assert_same_bits(got["edges"], edges)
        assert_same_bits(got["y"], counts)


def test_edges_may_be_given(stream):
    edges = np.array([-np.inf, -1, -0.5, -0.5, 0, 0.001, 2, 2], np.float32)
    x = np.concatenate([np.random.default_rng(4).normal(size=9001), around(edges)])
    got = stream.evaluate("histogram(x, edges)[0]", x=x, edges=edges)["out"]
    assert_same_bits(got, np.histogram(x, edges)[0])


NANOSECONDS = 17 * 10**17  # a timestamp, at which float64 has a value every 256


@pytest.mark.parametrize(
    ("dtype", "edge_dtype", "start"),
    [
        ("int64", "int64", NANOSECONDS),
        ("int64", "int64", -(2**63) + 1),
        ("int64", "uint64", NANOSECONDS),
        ("uint64", "uint64", 2**64 - 2 * 10**9 - 2),
    ],
)
def test_wide_integers_meet_their_edges_exactly(stream, dtype, edge_dtype, start):
    steps = np.array([0, 1, 2, 2, 10**9, 2 * 10**9])
    offsets = np.repeat(np.concatenate([steps - 1, steps, steps + 1]), np.arange(1, 19))
    x = np.array([start + int(offset) for offset in offsets], dtype)
    edges = np.array([start + int(step) for step in steps], edge_dtype)
    for program in ("histogram(x, e)[0]", "histogram(int128(x) << 60, int128(e) << 60)[0]"):
        got = stream.evaluate(program, x=x, e=edges)["out"]
        assert_same_bits(got, np.histogram(offsets, steps)[0])
    with pytest.raises(KilnError, match="less than the one before"):
        stream.evaluate("histogram(x, e[1::-1])[0]", x=x, e=edges)


@pytest.mark.parametrize("dtype", ["int64", "uint64"])
@pytest.mark.parametrize("kinds", [(int, int), (int, float), (float, int), (float, float)])
def test_a_range_of_integers_drops_exactly_what_is_outside(stream, dtype, kinds):
    steps = np.array([0, 10**9, 2 * 10**9])
    offsets = np.repeat(np.concatenate([steps - 1, steps, steps + 1]), 2 ** np.arange(9))
    x = (NANOSECONDS + offsets).astype(dtype)
    a, b = kinds[0](NANOSECONDS), kinds[1](NANOSECONDS + 2 * 10**9)
    want = np.histogram(x, 2, (a, b))[0]
    assert_same_bits(stream.evaluate("histogram(x, 2, (a, b))[0]", x=x, a=a, b=b)["out"], want)
    if kinds[0] is kinds[1]:
        got = stream.evaluate("histogram", x=x, bins=2, range=np.array([a, b]))["y"]
        assert_same_bits(got, want)


def test_the_operator(stream):
    x = np.float32([0.1, 0.3, 0.7, 1, 7])
    got = stream.evaluate("histogram", x=x, range=np.array([0, 1]))["y"]
    assert_same_bits(got, np.histogram(x, range=(0, 1))[0])
    assert_same_bits(stream.evaluate("histogram", x=x[:0], bins=3)["y"], np.zeros(3, np.int64))


@pytest.mark.parametrize(
    ("program", "words"),
    [
        ("histogram(x)[0]", "the data's range is not finite"),
        ("histogram(x, 3, (1, 0))[0]", "lower end first"),
        ("histogram(x, 3, (0, inf))[0]", "must be finite"),
        ("histogram(x, 100, (1, 1.000001))[0]", "too many bins"),
        ("histogram(x, x[:3])[0]", "less than the one before"),
        ("histogram(x, 0)[0]", "at least 1 bin"),
        ("histogram(x, 2**30 + 1)[0]", r"at most 2\^30 bins"),
        ("histogram(x, 3, x)[0]", "two real numbers"),
        ("histogram(x * 1j)[0]", "takes real numbers"),
        ("bincount(x, minlength=3)", "takes integers"),
    ],
)
def test_refusals(stream, program, words):
    with pytest.raises(KilnError, match=words):
        stream.evaluate(program, x=np.float32([1, 3, 2, np.nan]))


@pytest.mark.gpu
@pytest.mark.parametrize("size", [5, 9_000_001])
def test_bins_are_cleared_and_checked_in_several_launches(stream, size):
    bins = 70_000_001
    spread = f"x = arange({size}) * 7 % {bins}; e = arange({bins + 1})\n"
    for counts in f"bincount(x, minlength={bins})", "histogram(x, e)[0]":
        program = f"{spread}c = {counts}; out = (sum(c) == {size}) & all(c[x] == 1)"
        assert stream.evaluate(program)["out"]
    with pytest.raises(KilnError, match="less than the one before"):
        stream.evaluate(f"{spread}out = sum(histogram(x, e % {bins})[0])")
