"""Results whose lengths depend on the data come at their true sizes."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import kiln
from kiln import _library, _selections

pytestmark = pytest.mark.usefixtures("python_client")


@pytest.fixture(params=["staged", "on the device", "counted first"])
def any_route(request, monkeypatch):
    """Small arrays go the ways that large ones would."""
    monkeypatch.setattr(_selections, "LEAST_FREED_BYTES", 1)
    if request.param != "staged":
        monkeypatch.setattr(_selections, "MOST_STAGED_BYTES", 1)
    if request.param == "counted first":
        monkeypatch.setattr(_selections, "MOST_SPARE_BYTES", 1)


@pytest.mark.usefixtures("any_route")
@pytest.mark.parametrize("place", [np.asarray, kiln.to_device])
def test_results_have_their_true_sizes(place):
    x = np.random.default_rng(0).random((1000, 3))
    program = "m = x[:, 0] > t; rows = x[m]; i = flatnonzero(m); small = x[x < t]; n = len(i)"
    for t in [0.9, 0.3, 2.0, -1.0]:
        found = kiln.evaluate(program, x=place(x), t=t)
        m = x[:, 0] > t
        expected = {"m": m, "rows": x[m], "i": np.flatnonzero(m), "small": x[x < t], "n": m.sum()}
        assert list(found) == list(expected)
        for name, array in expected.items():
            assert_array_equal(np.asarray(found[name]), array, strict=True)
        assert type(found["rows"]) is type(place(x))


@pytest.mark.usefixtures("any_route")
@pytest.mark.parametrize("place", [np.asarray, kiln.to_device])
def test_a_given_output_gets_its_first_rows(place):
    x, room = np.arange(10), place(np.full(6, -1.0))
    found = kiln.evaluate("a = x[x > t]; b = -a", x=x, t=5, out={"a": room}, results=["b"])
    assert_array_equal(np.asarray(found["a"]), [6, 7, 8, 9])
    assert_array_equal(np.asarray(found["b"]), [-6, -7, -8, -9])
    assert_array_equal(np.asarray(room), [6, 7, 8, 9, -1, -1])
    assert kiln.evaluate("x[x > t]", x=x, t=3, out=room).shape == (6,)
    with pytest.raises(kiln.InvalidError, match="more is selected than output 'out' has room for"):
        kiln.evaluate("x[x > t]", x=x, t=2, out=room)


def test_a_few_rows_of_a_large_array_keep_little_memory():
    x = np.random.default_rng(0).random(5_000_000, np.float32)
    timings = kiln.Timings()
    on_host = kiln.evaluate("x[x > 0.99]", x=x, timings=timings)
    assert_array_equal(on_host, x[x > 0.99], strict=True)
    assert on_host.base is None
    assert timings.total_us >= timings.kernel_us > 0
    on_device = kiln.evaluate("x[x > 0.99]", x=kiln.to_device(x))
    assert_array_equal(on_device.numpy(), on_host)
    assert _library.buffer_size(on_device._operand[1].buffer.handle) < x.nbytes


@pytest.mark.usefixtures("any_route")
def test_a_capacity_that_has_been_steady_may_change():
    for top in 5000, 5000, 5001, 90_000, 90_000, 90_000, 3, 3, 3:
        k = np.array([top, 2, top])
        assert_array_equal(kiln.evaluate("bincount(k)", k=k), np.bincount(k))
    with pytest.raises(kiln.InvalidError, match="bincount"):
        kiln.evaluate("bincount(k)", k=-k)


def test_a_length_that_has_been_steady_may_change():
    x = np.arange(400_000)
    on_device = kiln.to_device(x)
    for t in 1000, 1000, 1100, 1400, 1400, 1400, 0, 400_000, 5, 5, 5:
        assert_array_equal(kiln.evaluate("x[x < t]", x=on_device, t=t).numpy(), x[:t])


def test_the_capacity_is_no_burden():
    for top in [3, 200_000, 40, 0]:
        k = np.array([top, 2, 0, 2])
        assert_array_equal(kiln.evaluate("bincount(k)", k=k), np.bincount(k), strict=True)
        assert_array_equal(
            kiln.evaluate("repeat(x, k, 0)", x=np.eye(4), k=k), np.eye(4).repeat(k, 0)
        )
        assert kiln.evaluate("argmax(bincount(k))", k=k) == np.argmax(np.bincount(k))
    k, v = np.array([70_000, -1, 3, 3, *[5] * 300]), np.arange(304.0)
    program = "m = k >= 0; out = bincount(k[m], v[m]) / maximum(bincount(k[m]), 1)"
    means = np.bincount(k[k >= 0], v[k >= 0]) / np.maximum(np.bincount(k[k >= 0]), 1)
    assert_array_equal(kiln.evaluate(program, k=k, v=v), means, strict=True)
    k = np.array([0] * 1000 + [2])
    assert_array_equal(kiln.evaluate("bincount(bincount(k))", k=k), np.bincount(np.bincount(k)))
    assert kiln.evaluate("bincount(k)", k=k[:0]).shape == (0,)
    with pytest.raises(kiln.InvalidError, match="negative"):
        kiln.evaluate("bincount(k)", k=-k)
    with pytest.raises(kiln.InvalidError, match="a count is negative"):
        kiln.evaluate("repeat(k, k)", k=-k)


def test_a_size_from_a_scalar_may_change_beside_a_selection():
    x = np.arange(40).reshape(10, 4)
    for k in [1, 3, 1]:
        assert_array_equal(kiln.evaluate("x[x[:, 0] > 9, :k]", x=x, k=k), x[3:, :k])


@pytest.mark.parametrize("x", [[], [7.0], [[2, np.nan, -1], [2, np.nan, 2]], [True, False, True]])
def test_the_kinds_of_unique_agree_with_numpy(x):
    x = np.array(x)
    program = """a, b, c, d = unique_all(x); f = unique_counts(x).counts; g = unique(x)
        h = unique_inverse(x).inverse_indices; i = unique_values(x); j = repeat(a, d)
        k = unique(x, return_counts=True)[1]"""
    every = np.unique_all(x)
    expected = [*every, every.counts, np.unique(x), every.inverse_indices, every.values]
    expected += [np.sort(x, None), np.unique(x, return_counts=True)[1]]
    for found, array in zip(kiln.evaluate(program, x=x).values(), expected, strict=True):
        assert_array_equal(found, array, strict=True)


def test_a_list_of_repeats_gives_a_fixed_shape_along_any_axis():
    x = np.arange(6).reshape(2, 3)
    found = kiln.evaluate("sort(repeat(x, [2, 0, 1], axis=1))", x=x)
    assert_array_equal(found, x.repeat([2, 0, 1], 1))


def test_a_length_past_a_limit_fails_that_call_alone():
    x = np.arange(2.0)
    with pytest.raises(kiln.LimitError, match="past the limit"):
        kiln.evaluate("repeat(x, k)", x=x, k=np.array([2**60, 1]))
    assert_array_equal(kiln.evaluate("repeat(x, k)", x=x, k=np.array([2, 1])), [0, 0, 1])
    with pytest.raises(kiln.InvalidError, match=f"more than its limit of {2**30} elements"):
        kiln.evaluate("len(bincount(k))", k=np.array([2**40]))


def test_lengths_count_against_the_limit_of_results():
    program = "; ".join(f"y{i} = x[x > {i}]" for i in range(9))
    with pytest.raises(kiln.LimitError, match="with their lengths, the results are more than"):
        kiln.evaluate(program, x=np.arange(9))
