"""Data and references for the functions that sum in order, sort and select."""

import numpy as np

from .dtypes import DTYPES, INT128, as_dtype, dtype_name, from_int128

REAL_DTYPES = [name for name in DTYPES if not name.startswith("complex")]


def any_bits(dtype, shape, seed=0):
    """Random bits; floats also have many zeros, infinities and NaNs of each sign."""
    dtype, rng = as_dtype(dtype), np.random.default_rng(seed)
    size = int(np.prod(shape))
    if dtype == np.bool_:
        return rng.random(shape) < 0.5
    x = np.frombuffer(rng.bytes(size * dtype.itemsize), dtype).copy()
    if dtype.kind not in "iu" and dtype != INT128:
        specials = np.array([0.0, -0.0, np.inf, -np.inf, np.nan, -np.nan]).astype(dtype)
        x[rng.integers(0, size, size // 8)] = rng.choice(specials, size // 8)
    return x.reshape(shape)


def comparable(x):
    """The same values, in a dtype that NumPy can order."""
    if x.dtype == INT128:
        return from_int128(x)
    with np.errstate(invalid="ignore"):
        return x if x.dtype.kind in "biu" else x.astype(np.float64)


def descending_order(x):
    """Along the last axis, with NaN first and the lowest index first among equals."""
    backwards = np.argsort(comparable(x)[..., ::-1], kind="stable")
    return x.shape[-1] - 1 - backwards[..., ::-1]


def bits_of(x):
    """A narrow float's NaNs are all alike, as a copy to or from the host may change their bits."""
    if dtype_name(x.dtype) in {"float8_e4m3fn", "float8_e5m2", "float16", "bfloat16"}:
        x = np.where(np.isnan(comparable(x)), x.dtype.type(np.nan), x)
    return np.ascontiguousarray(x).view(f"u{min(x.itemsize, 8)}")


def assert_same_bits(got, expected):
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
    np.testing.assert_array_equal(bits_of(got), bits_of(expected))


def around(edges):
    """Each edge, and the values next to it."""
    return np.concatenate([np.nextafter(edges, -np.inf), edges, np.nextafter(edges, np.inf)])
