"""A call's arguments, sorted by how they reach the device."""

import ctypes
import functools
import itertools
import struct
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _library as lib
from ._errors import InvalidError, LimitError
from ._shared import memory_of

# Bounds a search that can be exponential. NumPy takes any int, though its stubs say otherwise.
OVERLAP_WORK: Any = 100_000

_DATA_FIELD = object.__basicsize__
_pointer_at = ctypes.c_size_t.from_address


def _arg_format(ndim: int) -> struct.Struct:
    """A kiln_arg's size, kind, dtype, ndim, shape, strides and flags. The rest is zero."""
    dims = f"{ndim}q{8 * (lib.MAX_DIMS - ndim)}x"
    return struct.Struct(f"=Q8xiiI4x{dims}{dims}{lib.Arg.flags.offset - lib.Arg.buffer.offset}xQ")


# These take a fraction of the time of setting or reading the fields one by one.
_ARG_BYTES = ctypes.sizeof(lib.Arg)
_ARG_FORMATS = [_arg_format(ndim) for ndim in range(lib.MAX_DIMS + 1)]


class Layout(NamedTuple):
    """All that a plan knows of an argument. An array that is copied has the kind MEMORY."""

    kind: int
    dtype: int = 0
    shape: tuple[int, ...] = ()
    strides: tuple[int, ...] = ()
    flags: int = 0
    literal: int = 0  # the value of an operator's int or bool

    @staticmethod
    def of_view(arg: lib.Arg) -> "Layout":
        ndim = arg.ndim
        fields = _ARG_FORMATS[ndim].unpack_from(arg)
        shape, strides = fields[4 : 4 + ndim], fields[4 + ndim : -1]
        return _layout_from((lib.VIEW, fields[2], shape, strides, 0, 0))

    def fill(self, arg: lib.Arg, name: bytes) -> None:
        kind, dtype, shape, strides, flags, _ = self
        ndim = len(shape)
        _ARG_FORMATS[ndim].pack_into(arg, 0, _ARG_BYTES, kind, dtype, ndim, *shape, *strides, flags)
        arg.name = name

    def to_arg(self, name: bytes) -> lib.Arg:
        arg = lib.Arg()
        self.fill(arg, name)
        return arg


# From all of its fields, in half the time of the constructor.
_layout_from = functools.partial(tuple.__new__, Layout)


def with_rows(layout: Layout, rows: int) -> Layout:
    kind, dtype, shape, strides, flags, literal = layout
    return _layout_from((kind, dtype, (rows, *shape[1:]), strides, flags, literal))


# A layout, and a Block, a NumPy array or a Python number.
Operand = tuple[Layout, Any]

_SCALARS = {
    bool: Layout(lib.BOOL),
    int: Layout(lib.INT),
    float: Layout(lib.FLOAT),
    complex: Layout(lib.COMPLEX),
}


def address_of(array: NDArray[Any]) -> int:
    """Reads the field that NumPy's ABI puts first, which is ten times as quick as `.ctypes`."""
    return _pointer_at(id(array) + _DATA_FIELD).value


def as_array(name: str, value: Any) -> NDArray[Any]:
    try:
        array: NDArray[Any] = np.asanyarray(value)
    except ValueError as error:
        raise InvalidError(f"{name!r} is no array: {error}") from None
    if array.dtype == object and not array.ndim and array is not value:  # NumPy only wrapped it
        if hasattr(value, "toarray"):
            raise TypeError(f"{name!r} is a sparse matrix; make it dense with .toarray()")
        raise TypeError(f"{name!r} must be an array or a number, not {type(value).__name__}")
    return array


def array_operand(name: str, array: NDArray[Any]) -> Operand:
    if type(array) is not np.ndarray:
        if isinstance(array, np.ma.MaskedArray):
            raise TypeError(f"{name!r} is a masked array, whose mask would be lost; fill it first")
        array = np.asarray(array)
    dtype = array.dtype
    code = lib.dtype_code(dtype)
    if not code:
        raise TypeError(f"{name!r} has the dtype {dtype}, which Kiln lacks")
    if array.ndim > lib.MAX_DIMS:
        raise LimitError(f"{name!r} has {array.ndim} dimensions; the limit is {lib.MAX_DIMS}")
    memory = None if array.base is None else memory_of(array)
    if memory is not None and dtype.isnative and array.size:
        steps = (address_of(array) - memory.address, *array.strides)
        if not any(step % dtype.itemsize for step in steps):
            return Layout(lib.VIEW, code, array.shape, array.strides), array
    flags = lib.STRIDED if dtype.isnative else lib.STRIDED | lib.BYTE_SWAPPED
    return _layout_from((lib.MEMORY, code, array.shape, array.strides, flags, 0)), array


def input_operand(name: str, value: Any) -> Operand:
    """As in NumPy, a Python number adapts to the other dtypes, and a NumPy scalar keeps its own."""
    if layout := _SCALARS.get(type(value)):
        if layout.kind == lib.INT and not -(1 << 127) <= value < 1 << 127:
            raise InvalidError(f"{name!r} is an int of over 128 bits")
        return layout, value
    return array_operand(name, as_array(name, value))


def with_literals(operands: dict[str, Operand]) -> dict[str, Operand]:
    """Makes the values of an operator's ints and bools part of its plan."""
    return {
        name: (Layout(layout.kind, literal=value) if type(value) in (int, bool) else layout, value)
        for name, (layout, value) in operands.items()
    }


def output_operand(name: str, value: Any) -> Operand:
    if not isinstance(value, np.ndarray):
        raise TypeError(f"the output {name!r} must be an array, not {type(value).__name__}")
    if not value.flags.writeable:
        raise InvalidError(f"the output {name!r} is read-only")
    return array_operand(name, value)


def check_apart(outputs: dict[str, Operand]) -> None:
    """Refuses outputs that overlap. The daemon checks only those that it writes in place."""
    for (name, (layout, array)), (other_name, (other_layout, other)) in itertools.combinations(
        outputs.items(), 2
    ):
        on_host = isinstance(array, np.ndarray) and isinstance(other, np.ndarray)
        if on_host and lib.MEMORY in (layout.kind, other_layout.kind) and _overlap(array, other):
            raise InvalidError(f"output {other_name!r} overlaps output {name!r}")


def _overlap(a: NDArray[Any], b: NDArray[Any]) -> bool:
    try:
        return np.shares_memory(a, b, max_work=OVERLAP_WORK)
    except np.exceptions.TooHardError:
        return True
