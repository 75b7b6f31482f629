"""Arrays with an error bound, casts between them, and the comparison with what Kiln stored."""

import itertools
import math

import numpy as np

from support.dtypes import DTYPES, dtype_name, from_int128, to_int128

from .promotion import NARROW, common_dtype, is_weak, kind

# The error of a value that is exact but for the sign of a zero, or for which NaN it is.
EITHER_SIGN = 5e-324
WIDER = {
    np.dtype(np.float32): np.float64,
    np.dtype(np.float64): np.longdouble,
    np.dtype(np.complex64): np.complex128,
    np.dtype(np.complex128): np.clongdouble,
}


def computed_as(dtype):
    if dtype == "int128":
        return np.dtype(object)
    return DTYPES["float32" if dtype in NARROW else dtype]


def each(function, dtype, *arrays):
    """Calls a function of Python's numbers on each element."""
    results = np.frompyfunc(function, len(arrays), 1)(*(a.astype(object) for a in arrays))
    return np.asarray(results, object).astype(dtype)


class Value:
    """`data` is what NumPy computes, in float32 for a narrow float and Python's ints for int128.
    Kiln's element lies within `error` of it. None demands the same bits, and inf nothing."""

    __array_ufunc__ = None

    def __init__(self, dtype, data, error=None):
        self.dtype = dtype
        self.data = np.asarray(data, computed_as(dtype))
        if dtype == "int128":
            self.data = each(lambda n: (int(n) + 2**127) % 2**128 - 2**127, object, self.data)
        inexact = error is not None and np.any(error)
        self.error = np.broadcast_to(np.asarray(error, float), self.shape) if inexact else None

    @classmethod
    def of(cls, array):
        if isinstance(array, Value):
            return array
        array = np.asarray(array)
        dtype = dtype_name(array.dtype)
        if dtype == "bool":
            return cls(dtype, array.view(np.uint8) != 0)
        return cls(dtype, from_int128(array) if dtype == "int128" else array)

    @property
    def shape(self):
        return self.data.shape

    @property
    def kind(self):
        return kind(self.dtype)

    @property
    def bound(self):
        return np.zeros(self.shape) if self.error is None else self.error

    @property
    def wide(self):
        """The data, with more precision than Kiln has."""
        return self.data.astype(WIDER[self.data.dtype]) if self.kind in "fc" else self.data

    def stored(self):
        return (
            to_int128(self.data) if self.dtype == "int128" else self.data.astype(DTYPES[self.dtype])
        )

    def rearranged(self, how):
        return Value(self.dtype, how(self.data), None if self.error is None else how(self.error))

    def __getitem__(self, index):
        items = index if isinstance(index, tuple) else (index,)
        return self.rearranged(lambda array: array[tuple(map(as_index, items))])

    def __setitem__(self, index, value):
        """Views do not follow the change. Narrow floats round, as the array then lies in memory."""
        items = tuple(map(as_index, index if isinstance(index, tuple) else (index,)))
        whole = cast(self, self.dtype)
        part = cast(converted(value, self.dtype) if type(value) is int else value, self.dtype)
        data, error = whole.data.copy(), whole.bound.copy()
        data[items], error[items] = part.data, part.bound
        self.__init__(self.dtype, data, error)

    def copy(self):
        return cast(self, self.dtype)

    def reshape(self, *shape):
        return self.rearranged(lambda array: array.reshape(*shape))

    def transpose(self, *axes):
        return self.rearranged(lambda array: array.transpose(*axes))

    @property
    def T(self):
        return self.transpose()

    def is_sharp(self):
        """Whether the bound is tight enough to tell most elements from zeros, or from chance."""
        if self.error is None:
            return True
        size = np.abs(self.wide) if self.kind in "fc" else np.ones(self.shape)
        allowed = np.where(size == 0, 1e-5, size / 4 + 4 * resolution(self.data).smallest_normal)
        return np.mean(self.error > allowed) <= 0.25


def as_index(item):
    if not isinstance(item, Value):
        return item
    if item.kind == "b" and item.error is None:
        return item.data
    if item.kind not in "iu" or item.dtype == "int128" or item.error is not None:
        raise TypeError("an index is of exact bools, or integers of up to 64 bits")
    return item.data.astype(np.int64)


def resolution(data):
    return np.finfo(data.dtype if data.dtype.kind in "fc" else float)


def rounding(data, ulps=1, scale=None):
    """The error of so many roundings, at the data's own magnitude unless `scale` gives another."""
    limits = resolution(data)
    # Beside an infinite part, a complex number's other part is judged by its own size.
    finite = np.abs(np.nan_to_num(data, posinf=0, neginf=0).astype(WIDER[data.dtype]))
    scale = finite if scale is None else np.where(np.isfinite(scale), scale, finite)
    return ulps * (float(limits.eps) * scale.astype(float) + float(limits.smallest_subnormal))


def distance(a, b):
    """0 between NaNs and between equal infinities, and inf from either to anything else."""
    a, b = np.asarray(a), np.asarray(b)
    if a.dtype.kind == "c":
        apart = np.hypot(distance(a.real, b.real), distance(a.imag, b.imag))
        return np.where(np.isnan(a) & np.isnan(b), 0, apart)
    if a.dtype.kind != "f":
        return np.where(a == b, 0, np.inf)
    apart = np.where((a == b) | (np.isnan(a) & np.isnan(b)), 0, np.abs(a - b))
    return np.where(np.isnan(apart), np.inf, apart).astype(float)


def _corners(value):
    if value.error is None or value.kind not in "fc":
        return [value.wide]
    steps = (1, -1) if value.kind == "f" else (1 + 1j, 1 - 1j, -1 + 1j, -1 - 1j)
    return [value.wide + step * value.error for step in steps]


def inherited_error(compute, operands, data):
    """How far the operands' errors can move `data`, which is compute() of them."""
    if all(operand.error is None for operand in operands):
        return 0.0
    centre = compute(*(operand.wide for operand in operands))
    error = np.zeros(np.shape(data))
    for corner in itertools.product(*map(_corners, operands)):
        error = np.maximum(error, distance(compute(*corner), centre))
    total = sum(operand.bound for operand in operands)
    if data.dtype.kind in "fc":
        error = error + np.where(total > 0, rounding(data), 0)
    return np.where(np.isinf(total), np.inf, error)


def _round_once(data, dtype):
    """ml_dtypes rounds twice on the way from float64. Rounding to odd first makes that harmless."""
    single = np.array(data, np.float32)
    overshot = np.abs(single) > np.abs(data)
    inexact = (single != data) & ~np.isnan(data)
    odd = (single.view(np.uint32) - overshot) | inexact
    return np.asarray(odd, np.uint32).view(np.float32).astype(DTYPES[dtype]).astype(np.float32)


def _int_as_float(number, digits):
    """Rounds to odd, so that a later rounding to fewer digits is still the right one."""
    dropped = max(abs(number).bit_length() - digits, 0)
    kept, rest = divmod(abs(number), 1 << dropped)
    return math.copysign((kept | bool(rest)) << dropped, number)


def _saturate(data, dtype):
    bits = 8 * DTYPES[dtype].itemsize
    least = -(2 ** (bits - 1)) if kind(dtype) == "i" else 0

    most = least + 2**bits - 1
    data = np.where(np.isnan(data), 0, data.astype(float))
    if dtype == "int128":
        return each(lambda number: int(min(max(number, least), most)), object, data)
    inside = np.clip(data, least, np.nextafter(most + 1.0, 0)).astype(dtype)
    return np.where(data >= most + 1.0, np.array(most, dtype), inside)


def _convert(data, dtype):
    target = computed_as(dtype)
    if dtype == "bool":
        return np.asarray(data != 0, bool)
    if data.dtype.kind == "c" and target.kind != "c":
        data = data.real
    if kind(dtype) in "iu":
        if data.dtype.kind == "f":
            return _saturate(data, dtype)
        if data.dtype == object and dtype != "int128":
            data = each(lambda number: number % 2**64, np.uint64, data)
        return data.astype(target)
    if data.dtype == object:
        is_double = np.finfo(target).bits == 64
        data = each(float if is_double else lambda n: _int_as_float(n, 53), float, data)
    if dtype in NARROW:
        return _round_once(data if data.dtype.kind == "f" else data.astype(float), dtype)
    return data.astype(target)


def cast(value, dtype):
    """As an explicit cast or a store does it: a narrow float is rounded."""
    value = converted(value, common_dtype([value]))
    with np.errstate(all="ignore"):
        data = np.asarray(_convert(value.data, dtype), computed_as(dtype))
        return Value(dtype, data, inherited_error(lambda x: _convert(x, dtype), [value], data))


def converted(operand, dtype):
    """As promotion does it. Raises OverflowError for an int that the dtype cannot hold."""
    if is_weak(operand):
        return Value(dtype, operand)
    if computed_as(operand.dtype) == computed_as(dtype):
        return operand if operand.dtype == dtype else Value(dtype, operand.data, operand.error)
    return converted(cast(operand, "float32" if dtype in NARROW else dtype), dtype)


def _same_bits(a, b):
    """But for the sign and payload of a NaN."""
    if a.dtype.kind == "c":
        return _same_bits(a.real, b.real) & _same_bits(a.imag, b.imag)
    if a.dtype.kind == "f":
        return ((a == b) & (np.signbit(a) == np.signbit(b))) | (np.isnan(a) & np.isnan(b))
    return np.asarray(a == b, bool)


def wrong_elements(stored, expected):
    """A mask of the elements of an array that the Value does not allow."""
    if expected.dtype == "bool":
        return (stored.view(np.uint8) != expected.data) & (expected.bound == 0)
    with np.errstate(all="ignore"):
        got = Value.of(stored)
        wrong = ~_same_bits(got.data, expected.data)
        if expected.error is None or not wrong.any():
            return wrong
        near = (expected.error > 0) & (distance(got.wide, expected.wide) <= expected.error)
    return wrong & ~near
