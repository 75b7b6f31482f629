"""Indices and sizes that come with a call."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import kiln

pytestmark = pytest.mark.usefixtures("python_client")


def test_a_result_has_the_size_that_this_calls_scalars_give():
    x = np.arange(30).reshape(10, 3)
    for t, u, k in [(4, 0, 1), (1, 0, 1), (4, 0, 2), (4, 2, 2), (0, 0, 0), (4, 0, -1)]:
        assert_array_equal(kiln.evaluate("x[u:t, k]", x=x, t=t, u=u, k=k), x[u:t, k], strict=True)


def test_a_numpy_int_is_an_index_and_is_told_how_to_be_a_size():
    x, t = np.arange(5), np.int64(2)
    assert kiln.evaluate("x[t]", x=x, t=t) == 2
    with pytest.raises(kiln.ProgramError, match="pass this int64 input as a plain int"):
        kiln.evaluate("x[:t]", x=x, t=t)


def test_a_large_index_is_streamed_past_a_large_source():
    rng = np.random.default_rng(0)
    x, i = rng.random(4_300_000, np.float32), rng.integers(-4_300_000, 4_300_000, 4_300_000)
    assert_array_equal(kiln.evaluate("x[i] + x", x=x, i=i), x[i] + x)
    i[-1] = len(x)
    with pytest.raises(kiln.InvalidError, match="out of bounds for axis 0 of size 4300000"):
        kiln.evaluate("x[i] + x", x=x, i=i)


def test_large_keys_and_values_are_streamed_into_their_totals():
    rng = np.random.default_rng(1)
    k, v = rng.integers(0, 5000, 4_300_000), rng.integers(0, 9, 4_300_000).astype(np.float32)
    totals, last = np.ones(5000, np.float32), np.zeros(4_300_000, np.float32)
    kiln.evaluate(
        "add.at(t, k, v); x[k] = v", t=totals, x=last, k=k, v=v, out={"t": totals, "x": last}
    )
    assert_array_equal(totals, 1 + np.bincount(k, v))
    want = np.zeros_like(last)
    want[k] = v
    assert_array_equal(last, want)


def test_weights_need_no_minlength():
    k, w = np.array([3, -1, 70_000, 3]), np.array([0.5, 9, 2, 4])
    got = kiln.evaluate("bincount(k[k >= 0], weights=w[k >= 0])", k=k, w=w)
    assert_array_equal(got, np.bincount(k[k >= 0], w[k >= 0]), strict=True)


def test_segments_of_a_large_array_beside_one_that_is_streamed():
    rng = np.random.default_rng(0)
    x, y = rng.integers(-99, 99, (2, 4_300_000), np.int32)
    i = np.sort(rng.integers(0, len(x), 300_000))
    got = kiln.evaluate("add.reduceat(x, i) + sum(y)", x=x, y=y, i=i)
    assert_array_equal(got, np.add.reduceat(x, i) + y.sum(), strict=True)
