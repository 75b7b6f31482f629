"""Kiln's stream of random numbers, in Python's exact integers wherever a word could overflow."""

import math

import numpy as np

from .values import Value, rounding


def philox(counters, key):
    """Philox2x32-10 of uint64s, whose low half is the first word."""
    first, second = counters % 2**32, counters >> 32
    for _ in range(10):
        product = first * 0xD256D193
        first, second = product >> 32 ^ key ^ second, product % 2**32
        key = (key + 0x9E3779B9) % 2**32
    return second << 32 | first


def _shape(size, *parameters):
    shapes = [np.shape(getattr(parameter, "data", parameter)) for parameter in parameters]
    return np.broadcast_shapes(*shapes, () if size is None else size)


def _name(dtype):
    return getattr(dtype, "name", dtype)


def _exact(number):
    return np.asarray(getattr(number, "data", number)).astype(object)


def _double(number):
    return Value("float64", getattr(number, "data", number), getattr(number, "error", None))


class Generator:
    def __init__(self, seed):
        self.seed = int(_exact(seed)[()])
        self.draws = 0

    def _bits(self, shape):
        stream = (self.seed >> 32) * 0x9E3779B97F4A7C15 % 2**64 ^ self.draws << 48
        self.draws += 1
        positions = np.arange(math.prod(shape), dtype=np.uint64)
        return philox(positions ^ stream, self.seed % 2**32).reshape(shape)

    def random(self, size=None, dtype="float64"):
        digits = np.finfo(_name(dtype)).nmant + 1
        return Value(_name(dtype), (self._bits(_shape(size)) >> 64 - digits) / 2**digits)

    def standard_normal(self, size=None, dtype="float64"):
        real, bits = np.dtype(_name(dtype)).type, self._bits(_shape(size))
        if real is np.float32:
            step, steps, turn = 2.0**-32, bits >> 32, bits.astype(np.int32)
        else:
            step, steps, turn = 2.0**-64, bits, self._bits(bits.shape).astype(np.int64)
        fraction = steps.astype(real) * real(step) + real(step / 2)
        angle = turn.astype(real) * real(2 * math.pi * step)
        radius = np.sqrt(-2 * np.log(fraction.astype(float)))
        data = np.asarray(radius * np.cos(angle.astype(float)), real)
        error = rounding(data, 16, radius)
        if real is np.float32:
            # A GPU's logarithm to base 2 is within 2^-22, however small it is.
            slack = 2 * math.log(2) * 2.0**-22
            error = error + slack / np.maximum(radius, math.sqrt(slack))
        return Value(_name(dtype), data, error)

    def uniform(self, low=0.0, high=1.0, size=None):
        return _double(low) + (_double(high) - _double(low)) * self.random(_shape(size, low, high))

    def normal(self, loc=0.0, scale=1.0, size=None):
        return _double(loc) + _double(scale) * self.standard_normal(_shape(size, loc, scale))

    def integers(self, low, high=None, size=None, dtype="int64", endpoint=False):
        low, high = (0, low) if high is None else (low, high)
        shape = _shape(size, low, high)
        fraction, width = self._bits(shape).astype(object), 64
        if np.dtype(_name(dtype)).itemsize == 8:
            fraction, width = self._bits(shape).astype(object) << 64 | fraction, 128
        count = _exact(high) - _exact(low) + endpoint
        return Value(_name(dtype), _exact(low) + (fraction * count >> width))

    def permutation(self, x, axis=0):
        x = Value.of(np.arange(x)) if isinstance(x, int) else x
        order = np.argsort(self._bits((x.shape[axis],)))
        return x.rearranged(lambda array: np.take(array, order, axis))
