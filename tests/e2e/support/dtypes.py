"""Kiln's dtypes as NumPy holds them."""

import ml_dtypes
import numpy as np

# NumPy has no such integer, so it is stored as two halves and computed with as Python's ints.
INT128 = np.dtype([("low", "<u8"), ("high", "<i8")])

# In the order of kiln_dtype, which starts at 1.
DTYPES = {
    "bool": np.dtype(np.bool_),
    "int8": np.dtype(np.int8),
    "int16": np.dtype(np.int16),
    "int32": np.dtype(np.int32),
    "int64": np.dtype(np.int64),
    "int128": INT128,
    "uint8": np.dtype(np.uint8),
    "uint16": np.dtype(np.uint16),
    "uint32": np.dtype(np.uint32),
    "uint64": np.dtype(np.uint64),
    "float8_e4m3fn": np.dtype(ml_dtypes.float8_e4m3fn),
    "float8_e5m2": np.dtype(ml_dtypes.float8_e5m2),
    "float16": np.dtype(np.float16),
    "bfloat16": np.dtype(ml_dtypes.bfloat16),
    "float32": np.dtype(np.float32),
    "float64": np.dtype(np.float64),
    "complex64": np.dtype(np.complex64),
    "complex128": np.dtype(np.complex128),
}
_NAMES = {dtype: name for name, dtype in DTYPES.items()}
_NUMBERS = {dtype: number for number, dtype in enumerate(DTYPES.values(), 1)}


def as_dtype(dtype):
    """Takes one of Kiln's names, or whatever np.dtype() takes."""
    return DTYPES[dtype] if isinstance(dtype, str) and dtype in DTYPES else np.dtype(dtype)


def dtype_name(dtype):
    return _NAMES[as_dtype(dtype)]


def dtype_number(dtype):
    return _NUMBERS[as_dtype(dtype)]


def dtype_of_number(number):
    return list(DTYPES.values())[number - 1]


def to_int128(values):
    """Stores Python ints, wrapping them."""
    values = np.asarray(values, dtype=object)
    raw = b"".join((int(value) % 2**128).to_bytes(16, "little") for value in values.flat)
    return np.frombuffer(raw, INT128).reshape(values.shape).copy()


def from_int128(array):
    """An object array of Python ints."""
    flat = array.reshape(-1)
    return (flat["high"].astype(object) * 2**64 + flat["low"].astype(object)).reshape(array.shape)
