"""cumsum, against NumPy's in a wider dtype."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.binding import KilnError
from support.dtypes import as_dtype, from_int128
from support.orders import any_bits, assert_same_bits


def cumsum(stream, x, arguments=""):
    return stream.evaluate(f"cumsum(x, {arguments})", x=x)["out"]


@pytest.mark.parametrize(
    ("shape", "axis"),
    [
        *[((length,), 0) for length in (1, 5, 1024, 1025, 40_000, 9_000_001)],
        *[((rows, width), 1) for rows, width in [(9001, 1), (9001, 3), (700, 128), (301, 1000)]],
        *[((rows, width), 1) for rows, width in [(9, 2048), (9, 2049), (3, 400_001), (90, 16_385)]],
        *[(shape, 0) for shape in [(3, 70_001), (70_001, 3), (300, 1028), (5000, 8)]],
        ((7, 131, 6), 1),
        ((7, 131, 6), None),
    ],
)
def test_integers_are_exact_in_any_shape(stream, shape, axis):
    x = any_bits("int32", shape)
    assert_same_bits(cumsum(stream, x, f"{axis}, int32"), np.cumsum(x, axis, np.int32))


@settings(max_examples=20)
@given(st.integers(1, 9), st.integers(1, 9000), st.sampled_from([1, 1, 3, 8]))
def test_random_shapes(daemon, outer, length, inner):
    x = any_bits("int32", (outer, length, inner))
    with daemon.connect() as connection:
        assert_same_bits(cumsum(connection.stream(), x, "1, int32"), np.cumsum(x, 1, np.int32))


@pytest.mark.parametrize(
    ("dtype", "to", "axis"),
    [
        ("bool", None, None),
        ("int8", None, 1),
        ("uint32", None, 0),
        ("int16", "uint8", 1),
        ("int8", "bool", 1),
    ],
)
def test_integer_dtypes_are_numpys(stream, dtype, to, axis):
    x = any_bits(dtype, (211, 300))
    x[:, :3] = 0
    assert_same_bits(cumsum(stream, x, f"{axis}, {to}"), np.cumsum(x, axis, to))


def test_int128_wraps(stream):
    x = any_bits("int128", (2, 20_001))
    expected = (np.cumsum(from_int128(x), 1) + 2**127) % 2**128 - 2**127
    assert (from_int128(cumsum(stream, x, "1")) == expected).all()


@pytest.mark.parametrize(
    ("dtype", "axis", "rounding", "summing"),
    [
        ("float32", None, 0, 2e-6),
        ("float32", 0, 0, 2e-6),
        ("float64", 1, 0, 1e-13),
        ("float16", 1, 2**-11, 2e-6),
        ("bfloat16", 0, 2**-8, 2e-6),
        ("complex64", 1, 0, 2e-6),
        ("complex128", 0, 0, 1e-13),
    ],
)
def test_floats_are_rounded_once(stream, dtype, axis, rounding, summing):
    parts = np.random.default_rng(1).normal(size=(2, 200, 1504))
    x = (parts[0] + 1j * parts[1] if "complex" in dtype else parts[0]).astype(as_dtype(dtype))
    expected = np.cumsum(x.astype(np.complex128), axis)
    got = cumsum(stream, x, str(axis))
    assert (got.dtype, got.shape) == (x.dtype, expected.shape)
    bound = rounding * abs(expected) + 8 * summing * abs(expected).max()
    assert (abs(got.astype(np.complex128) - expected) <= bound).all()


def test_an_infinity_stays_in_its_own_row(stream):
    x = np.ones((5, 30_001), np.float32)
    x[0], x[1, 7], x[2, -1], x[3, [9, 20_000]] = -0.0, np.inf, np.nan, (np.inf, -np.inf)
    with np.errstate(invalid="ignore"):
        expected = np.cumsum(x, 1)
    got = cumsum(stream, x, "1")
    np.testing.assert_array_equal(got, expected)
    assert np.signbit(got[0]).all()


def test_floats_give_the_same_bits_every_time_and_in_place(stream):
    x = stream.put(np.random.default_rng(2).normal(size=3_000_001).astype(np.float32), "device")
    first = cumsum(stream, x)
    for _ in range(3):
        assert_same_bits(cumsum(stream, x), first)
    stream.run("cumsum", {"x": x}, {"y": x})
    assert_same_bits(stream.get(x), first)


@pytest.mark.parametrize(
    "program",
    [
        "cumsum(x[:0], 1)",
        "cumsum(x[:, :0])",
        "cumsum(x[0, 0], -1)",
        "cumsum(x.T[::-1] * 2, 0)[1:]",
        "x.cumsum(1) - x",
    ],
)
def test_in_programs(stream, program):
    x = np.arange(35).reshape(5, 7)
    assert_same_bits(stream.evaluate(program, x=x)["out"], eval(program, {**vars(np), "x": x}))


def test_the_operator_takes_a_dim(stream):
    x = np.arange(35).reshape(5, 7)
    assert_same_bits(stream.evaluate("cumsum", x=x, dim=-2)["y"], np.cumsum(x, 0))
    with pytest.raises(KilnError, match="axis 2 is out of bounds"):
        cumsum(stream, x, "2")
