"""bincount and histogram with weights, and through them the accuracy of sums by key."""

import math

import numpy as np
import pytest

from support.binding import KilnError
from support.orders import around, assert_same_bits


def weigh(stream, x, w, bins):
    return stream.evaluate("bincount(x, w, n)", x=x, w=w, n=bins)["out"]


def exact_sums(x, w, bins):
    order = np.argsort(x)
    groups = np.split(w[order], np.cumsum(np.bincount(x, None, bins))[:-1])
    return np.array([math.fsum(group) for group in groups])


@pytest.mark.parametrize(
    ("size", "bins"),
    [(0, 3), (1, 1), (5, 1), (300_003, 7), (300_003, 2900), (600_001, 70_000), (20_001, 900_000)],
)
def test_whole_weights_add_up_exactly_with_one_value_crowded(stream, size, bins):
    rng = np.random.default_rng(1)
    x, w = rng.integers(0, bins, size, np.int32), rng.integers(-(2**20), 2**20, size)
    x[::3] = bins - 1
    w = w.astype(np.float32)
    assert_same_bits(weigh(stream, x, w, bins), np.bincount(x, w, bins).astype(np.float64))


def test_each_sum_is_accurate_at_its_own_scale_and_in_any_order(stream):
    rng = np.random.default_rng(2)
    scales = 2.0 ** np.array([-1074, -1050, -1022, -1000, -300, 0, 1, 500, 1005])
    x = rng.integers(0, len(scales), 50_000)
    w = rng.normal(size=len(x)) * 2.0 ** rng.integers(-40, 9, len(x)) * scales[x]
    got, exact = weigh(stream, x, w, len(scales)), exact_sums(x, w, len(scales))
    assert np.all(np.abs(got - exact) <= np.spacing(np.abs(exact)))
    order = rng.permutation(len(x))
    assert_same_bits(weigh(stream, x[order], w[order], len(scales)), got)


def test_a_lone_weight_keeps_its_bits(stream):
    w = np.random.default_rng(3).integers(0, 2**64, 5000, np.uint64).view(np.float64)
    w = np.concatenate([w[np.isfinite(w)], [5e-324, np.finfo(float).max, -np.finfo(float).tiny]])
    assert_same_bits(weigh(stream, np.arange(len(w)), w, len(w)), w)


def test_infinities_and_nans_stay_in_their_own_bins(stream):
    inf, huge = np.inf, np.finfo(float).max
    quiet_nan = np.uint64(0x7FF0_0000_0000_0001).view(np.float64)
    groups = [[inf, 1], [-inf, 1, -inf], [inf, -inf], [np.nan, inf], [quiet_nan, -inf], [2, 3], []]
    groups += [[huge, huge], [-huge, -huge], [huge, huge, -huge]]
    x = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
    got = weigh(stream, x, np.concatenate(groups), len(groups))
    np.testing.assert_array_equal(got, [inf, -inf, np.nan, np.nan, np.nan, 5, 0, inf, -inf, huge])


@pytest.mark.parametrize("stray", [9, -1, 2**32, -(2**63)])
def test_a_value_with_no_bin_fails_the_call_whatever_its_weight(stream, stray):
    x = np.ones(10_001, np.int64)
    x[-1] = stray
    with pytest.raises(KilnError, match="not less than the number of bins"):
        weigh(stream, x, np.zeros(len(x)), 9)


@pytest.mark.parametrize(
    ("dtype", "weights", "bins"),
    [("float32", "float32", 4093), ("float64", "int16", 10), ("float16", "complex128", 30)],
)
def test_weights_beside_an_edge_fall_as_in_numpy(stream, dtype, weights, bins):
    rng, ends = np.random.default_rng(4), (-2.1, 1.3)
    x = rng.normal(size=20_001).astype(dtype)
    edges = np.histogram_bin_edges(x, bins, ends)
    x = np.concatenate([x, around(edges), np.array([np.nan, np.inf, -np.inf], dtype)])
    w = rng.integers(-9, 9, len(x)).astype(weights)
    got = stream.evaluate(f"y, edges = histogram(x, {bins}, {ends}, weights=w)", x=x, w=w)
    assert_same_bits(got["edges"], edges)
    assert_same_bits(got["y"], np.histogram(x, bins, ends, weights=w)[0])


def test_weights_between_given_edges_and_in_a_range_of_wide_integers(stream):
    edges = np.array([-np.inf, -1, -0.5, -0.5, 0, 2, 2])
    x = np.stack([around(edges), -around(edges)])
    w = np.arange(x.size).reshape(x.shape)
    got = stream.evaluate("histogram(x, e, weights=w)[0]", x=x, e=edges, w=w)["out"]
    assert_same_bits(got, np.histogram(x, edges, weights=w)[0])

    x, ends = 2**60 + np.array([-1, 0, 2**30, 2**30 + 1]), (2**60, 2**60 + 2**30)
    got = stream.evaluate(f"histogram(x, 1, {ends}, weights=[1, 2, 4, 8])[0]", x=x)["out"]
    assert got.tolist() == [6]


@pytest.mark.parametrize(
    "program",
    [
        "bincount(k[k >= 0], minlength=9)",
        "bincount(k[k >= 0], w[k >= 0], 9)",
        "histogram(k[w > 0], 4)[0]",
        "histogram(k[w > 0], 3, (-2, 5), weights=w[w > 0])[0]",
    ],
)
def test_what_a_mask_leaves_out_is_neither_counted_nor_checked(stream, program):
    k, w = np.random.default_rng(5).integers(-9, 9, (2, 30, 70))
    want = eval(program, vars(np) | {"k": k, "w": w})
    assert_same_bits(stream.evaluate(program, k=k, w=w)["out"], want)


@pytest.mark.parametrize("weights", ["None", "x * x"])
def test_density(stream, weights):
    x = np.random.default_rng(5).normal(size=999)
    program = f"histogram(x, 7, density=True, weights={weights})[0]"
    want = eval(program, {"histogram": np.histogram, "x": x})
    np.testing.assert_allclose(stream.evaluate(program, x=x)["out"], want, 1e-13)


@pytest.mark.parametrize(
    ("program", "words"),
    [
        ("histogram(x, weights=x)[0]", "the data's range is not finite"),
        ("histogram(x, 1, (1, 0), weights=x)[0]", "lower end first"),
        ("histogram(x, 100, (1, 1.000001), weights=x)[0]", "too many bins"),
        ("histogram(x, x[:3], weights=x)[0]", "less than the one before"),
        ("histogram(x, weights=x[1:])[0]", r"weights of shape \(4,\), not \(3,\)"),
        ("histogram(x, weights=int128(x))[0]", "no weights of int128"),
        ("bincount(int32(x), 2, 5)", r"weights of shape \(4,\), not \(\)"),
        ("bincount(int32(x)[x > 1], x, 5)", "selected by the mask of its elements"),
        ("bincount(int32(x), x * 1j, 5)", "real weights, not complex64"),
    ],
)
def test_refusals(stream, program, words):
    with pytest.raises(KilnError, match=words):
        stream.evaluate(program, x=np.float32([1, 3, 2, np.nan]))
