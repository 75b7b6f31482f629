"""linalg.cholesky, linalg.solve and linalg.inv."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from support.binding import KilnError
from support.orders import assert_same_bits


def values(shape, dtype, seed=0):
    real, imaginary = np.random.default_rng(seed).uniform(-9, 9, (2, *shape))
    return (real + 1j * imaginary if np.dtype(dtype).kind == "c" else real).astype(dtype)


def invertible(shape, dtype):
    """Well conditioned, but only with pivoting."""
    n = shape[-1]
    return values(shape, dtype) + (np.eye(n)[::-1] * 30 * n).astype(dtype)


def definite(shape, dtype):
    a = values(shape, dtype)
    return a + a.conj().mT + (np.eye(shape[-1]) * 30 * shape[-1]).astype(dtype)


def check(stream, program, expected, **inputs):
    got = stream.evaluate(program, **inputs)["out"]
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
    assert_allclose(got, expected, 0, 64 * np.finfo(got.dtype).eps * abs(expected).max(initial=0))
    assert_same_bits(stream.evaluate(program, **inputs)["out"], got)
    return got


@pytest.mark.parametrize(
    ("shape", "dtype", "upper"),
    [
        ((1, 1), "int16", False),
        ((301, 301), "float64", False),
        ((2, 130, 130), "complex128", True),
        ((2, 3, 40, 40), "complex64", False),
        ((140_001, 2, 2), "float32", True),
        ((0, 3, 3), "float32", False),
        ((2, 0, 0), "complex64", False),
    ],
)
def test_cholesky_reads_one_triangle(stream, shape, dtype, upper):
    a = definite(shape, dtype)
    expected = np.linalg.cholesky(a, upper=upper)
    other = np.tri(shape[-1], k=-1, dtype=bool)
    other = other if upper else other.T
    if a.dtype.kind != "i":
        a[..., other] = np.nan
    if a.dtype.kind == "c":
        a.imag[..., np.eye(shape[-1], dtype=bool)] = 5
    got = check(stream, f"linalg.cholesky(a, upper={upper})", expected, a=a)
    assert not got[..., other].any()


@pytest.mark.parametrize(
    ("a_shape", "a_dtype", "b_shape", "b_dtype"),
    [
        ((150, 150), "complex128", (150, 333), "complex128"),
        ((2, 129, 129), "float64", (129,), "complex64"),
        ((513, 513), "float64", (513, 2), "float64"),
        ((3, 3, 3), "float32", (3, 3), "float32"),
        ((3, 3, 3), "float32", (3,), "int8"),
        ((5, 1, 40, 40), "int32", (2, 1, 3, 40, 2), "bool"),
        ((3, 2, 5, 5), "float64", (4, 1, 1, 5, 2), "float64"),
        ((140_001, 2, 2), "complex64", (140_001, 2, 2), "float32"),
        ((2, 2, 2), "float64", (2, 2, 270_001), "float64"),
        ((4, 4), "float64", (4, 0), "float64"),
        ((0, 0), "float32", (0,), "float32"),
    ],
)
def test_solve_broadcasts_and_promotes(stream, a_shape, a_dtype, b_shape, b_dtype):
    a, b = invertible(a_shape, a_dtype), values(b_shape, b_dtype, 1)
    check(stream, "linalg.solve(a, b)", np.linalg.solve(a, b), a=a, b=b)


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [((99, 99), "float32"), ((60, 1, 35, 35), "complex128"), ((0, 2, 2), "int8")],
)
def test_inv(stream, shape, dtype):
    a = invertible(shape, dtype)
    check(stream, "linalg.inv(a)", np.linalg.inv(a), a=a)


@pytest.mark.parametrize("shape", [(30_001, 3, 3), (2, 130, 130), (1, 513, 513)])
def test_one_bad_matrix_fails_the_call(stream, shape):
    a = definite(shape, "float64")
    a[-1, :, 1] = 0
    with pytest.raises(KilnError, match=r"inv\(\): a matrix is singular"):
        stream.evaluate("linalg.inv(a)", a=a)
    with pytest.raises(KilnError, match="a matrix is not positive definite"):
        stream.evaluate("linalg.cholesky(a)", a=a)


@pytest.mark.parametrize("shape", [(5, 3, 3), (70, 40, 40), (2, 130, 130), (2, 513, 513)])
@pytest.mark.parametrize("name", ["cholesky", "inv"])
def test_a_nan_spreads_through_its_own_matrix_alone(stream, shape, name):
    a = definite(shape, "float64")
    expected = getattr(np.linalg, name)(a)
    a[0, 1, 1] = np.nan
    got = stream.evaluate(f"linalg.{name}(a)", a=a)["out"]
    assert np.isnan(got[0, 1, 1])
    assert_allclose(got[1:], expected[1:], atol=1e-13)


@pytest.mark.parametrize(
    ("program", "cause"),
    [
        ("linalg.inv(a[0])", "at least 2 dimensions"),
        ("linalg.cholesky(a[1:])", r"square matrices, but the shape is \(2, 3\)"),
        ("linalg.solve(a, a[0, 0])", "at least 1 dimension"),
        ("linalg.solve(a, a[:1])", r"\(3, 3\) with right sides of shape \(1, 3\)"),
        ("linalg.solve(stack([a, a]), stack([a, a, a]))", "cannot pair"),
        ("linalg.inv(float16(a))", "does not take float16"),
        ("linalg.inv(eye(8193))[0] + a[0, 0]", r"real matrix of up to \d+ rows, not 8193"),
        ("inv(a)", "write linalg.inv"),
    ],
)
def test_refusals_name_their_cause(stream, program, cause):
    with pytest.raises(KilnError, match=cause):
        stream.evaluate(program, a=np.eye(3))
