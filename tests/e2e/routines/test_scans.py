"""cumprod, accumulate and the Array API's scans, against NumPy's."""

import numpy as np
import pytest

from support.binding import KilnError
from support.dtypes import as_dtype, from_int128
from support.orders import any_bits, assert_same_bits

# Rows of several tiles, short rows, and columns of several levels.
SHAPES = [((2, 150_001), 1), ((3001, 7), 1), ((70_001, 4), 0)]


def run(stream, program, x):
    return stream.evaluate(program, x=x)["out"]


def numpys(program, x):
    with np.errstate(all="ignore"):
        return eval(program, {**vars(np), "x": x})


@pytest.mark.parametrize(("shape", "axis"), SHAPES)
def test_products_of_integers_wrap(stream, shape, axis):
    x = any_bits("int16", shape) | 1
    assert_same_bits(run(stream, f"cumprod(x, {axis})", x), np.cumprod(x, axis))


@pytest.mark.parametrize(
    ("name", "dtype", "shape", "axis"),
    [
        ("maximum", "float32", *SHAPES[0]),
        ("maximum", "int8", *SHAPES[1]),
        ("minimum", "int16", *SHAPES[2]),
        ("minimum", "float16", *SHAPES[1]),
        ("maximum", "complex64", *SHAPES[2]),
    ],
)
def test_extremes_of_a_random_walk(stream, name, dtype, shape, axis):
    steps = np.random.default_rng(1).integers(-9, 10, (2, *shape))
    real, imaginary = np.cumsum(steps, axis + 1)
    x = (real + 1j * imaginary if "complex" in dtype else real).astype(dtype)
    if x.dtype.kind in "fc":
        x[-1, -3] = np.nan
    program = f"{name}.accumulate(x, {axis})"
    got = run(stream, program, x)
    assert got.dtype == x.dtype
    np.testing.assert_array_equal(got, numpys(program, x))


def test_extremes_of_the_widest_integers(stream):
    x = any_bits("int128", 20_001)
    got = from_int128(run(stream, "minimum.accumulate(x)", x))
    assert (got == np.minimum.accumulate(from_int128(x))).all()
    x = any_bits("uint64", 20_001)
    assert_same_bits(run(stream, "maximum.accumulate(x)", x), np.maximum.accumulate(x))


@pytest.mark.parametrize(
    ("dtype", "shape", "axis"),
    [("float32", *SHAPES[0]), ("bfloat16", *SHAPES[2]), ("complex128", *SHAPES[2])],
)
def test_products_of_floats_that_are_exact(stream, dtype, shape, axis):
    rng = np.random.default_rng(2)
    powers = rng.integers(-50, 50, shape)
    units = rng.choice([1, -1, 1j, -1j] if "complex" in dtype else [1, -1], shape)
    x = (units * 2.0 ** np.diff(powers, axis=axis, prepend=0)).astype(as_dtype(dtype))
    got = run(stream, f"cumprod(x, {axis})", x)
    assert got.dtype == x.dtype
    assert (got.astype(complex) == np.cumprod(units, axis) * 2.0**powers).all()


def test_products_of_floats_are_accurate(stream):
    x = np.random.default_rng(3).lognormal(0, 0.01, 100_001)
    np.testing.assert_allclose(run(stream, "cumprod(x)", x), np.cumprod(x), x.size * 2.0**-52)


def test_only_the_running_product_can_overflow(stream):
    x = np.ones(SHAPES[0][0], np.float32)
    x[0, [5, 100_000, 100_001]] = 2.0**-100, 2.0**100, 2.0**100
    x[1, 5], x[1, 6:] = 0, 1e30
    assert_same_bits(run(stream, "cumprod(x, 1)", x), np.cumprod(x, 1))


@pytest.mark.parametrize(
    "program",
    [
        "x.cumprod()",
        "cumprod(x[:0], 0)",
        "cumprod(x, 1, uint8)",
        "add.accumulate(x > 2)",
        "multiply.accumulate(x != 9, 1, bool)",
        "maximum.accumulate(x % 4 == 2, -1)",
        "maximum.accumulate(x[0], None) - x",
        "minimum.accumulate(x * 50, dtype=int8)",
        "cumulative_sum(x[1], include_initial=True)",
        "cumulative_sum(x[:, :0], axis=1, include_initial=True)",
        "cumulative_prod(x, axis=0, dtype=float64, include_initial=True)",
        "cumulative_prod(x[1, 1])",
    ],
)
def test_spellings(stream, program):
    x = np.arange(1, 36, dtype=np.int32).reshape(5, 7)
    assert_same_bits(run(stream, program, x), numpys(program, x))


@pytest.mark.parametrize(
    ("program", "complaint"),
    [
        ("cumulative_sum(x)", r"needs an axis for an array of shape \(2, 3\)"),
        ("maximum.accumulate(x, None)", "needs an axis"),
        ("maximum.accumulate(x[0, 0])", "one dimension or more"),
        ("cumprod(x, 2)", "axis 2 is out of bounds"),
        ("hypot.accumulate(x)", "unknown name 'hypot.accumulate'"),
    ],
)
def test_bad_arguments_name_their_cause(stream, program, complaint):
    with pytest.raises(KilnError, match=complaint):
        run(stream, program, np.ones((2, 3)))
