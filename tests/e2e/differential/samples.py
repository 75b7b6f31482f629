"""Arrays to test with."""

import math

import ml_dtypes
import numpy as np

from oracle.promotion import kind
from support.dtypes import DTYPES, to_int128

from .rig import Layout

INEXACT = [dtype for dtype in DTYPES if kind(dtype) in "fc"]
NOT_FINITE = [math.inf, -math.inf, math.nan]


def array_of(values, dtype):
    if dtype == "int128":
        return to_int128(values)
    with np.errstate(all="ignore"):
        return np.asarray(values, object if kind(dtype) in "iu" else None).astype(DTYPES[dtype])


def integer_range(dtype):
    bits = 8 * DTYPES[dtype].itemsize
    return (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) if kind(dtype) == "i" else (0, 2**bits - 1)


def _integer_edges(dtype):
    least, most = integer_range(dtype)
    bits = 8 * DTYPES[dtype].itemsize
    half = 2 ** (bits // 2)
    sizes = [0, 1, 2, 3, 7, 100, bits - 1, bits, bits + 1, half - 1, half, most // 3, most // 2 + 1]
    values = {least, least + 1, most - 1, most, *sizes, *(-size for size in sizes)}
    return sorted(value for value in values if least <= value <= most)


def _float_edges(dtype):
    limits = ml_dtypes.finfo(DTYPES[dtype])
    eps, most = float(limits.eps), float(limits.max)
    sizes = [0.0, 1e-5, 0.1, 0.5, 1 - eps / 2, 1.0, 1 + eps, 1.5, 2.0, 2.5, 3.0, math.pi / 2, 7.0]
    sizes += [20.0, 88.0, 100.0, 709.0, 1 / eps + 1, 1e10, most]
    sizes += [float(limits.smallest_subnormal), float(limits.smallest_normal)]
    return [sign * size for size in sizes if size <= most for sign in (1, -1)] + NOT_FINITE


def complex_grid(reals, imaginaries):
    return [complex(real, imaginary) for real in reals for imaginary in imaginaries]


def edges(dtype):
    """The values at which functions tend to go wrong. Complex ones lie around branch cuts."""
    if dtype == "bool":
        return np.array([False, True])
    if kind(dtype) == "c":
        parts = [0.0, -0.0, 1e-4, 0.5, 1.0, -1.0, -2.0, 9.0]
        return array_of(complex_grid(parts, parts), dtype)
    return array_of(_float_edges(dtype) if kind(dtype) == "f" else _integer_edges(dtype), dtype)


def whole_numbers(rng, dtype, shape, least=-4, most=4):
    """Small enough for every dtype to hold, and to add exactly."""
    values = rng.integers(max(least, 0) if kind(dtype) in "bu" else least, most + 1, shape)
    if kind(dtype) == "c":
        values = values + 1j * rng.integers(least, most + 1, shape)
    return to_int128(values) if dtype == "int128" else np.asarray(values).astype(DTYPES[dtype])


def random_array(rng, dtype, shape, centre=0.0, spread=2.0):
    """Integers of any size, a half of them small; floats around `centre`."""
    if dtype == "bool":
        return np.asarray(rng.random(shape) < 0.5)
    if kind(dtype) in "iu":
        size = int(np.prod(shape)) * DTYPES[dtype].itemsize
        large = np.frombuffer(rng.bytes(size), DTYPES[dtype]).reshape(shape)
        return np.where(rng.random(shape) < 0.5, whole_numbers(rng, dtype, shape, -9, 9), large)
    values = rng.normal(centre, spread, shape)
    if kind(dtype) == "c":
        values = values + 1j * rng.normal(0, spread, shape)
    return array_of(values, dtype)


def random_layout(rng, rank):
    shift = int(rng.choice([0, 0, 1, 2, 3, 5, 15]))
    if rng.random() < 0.5:
        return Layout(shift)
    choices = [1, 1, 1, 1, -1, -1, 2, -2, 3][: 9 if rank <= 3 else 7]
    order = tuple(map(int, rng.permutation(rank))) if rng.random() < 0.5 else None
    return Layout(shift, order, tuple(map(int, rng.choice(choices, rank))), int(rng.integers(3)))
