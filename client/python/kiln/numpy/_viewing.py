"""Functions that give views or ask about shapes and dtypes. NumPy runs them on stand-ins."""

from typing import Any

import numpy as np

from .._library import numpy_dtype
from . import _core
from ._array import ndarray
from ._core import Array, as_array
from ._fallback import holds_arrays, mapped, on_host
from ._native import NATIVE, call, native, numpy_function
from ._views import ghost_at

_VIEWS = """
    array_split broadcast_to diagonal dsplit expand_dims flip fliplr flipud hsplit matrix_transpose
    moveaxis permute_dims rollaxis rot90 split squeeze swapaxes transpose unstack vsplit
    lib.stride_tricks.sliding_window_view linalg.diagonal linalg.matrix_transpose
""".split()
_QUESTIONS = "can_cast finfo iinfo iscomplexobj isrealobj ndim result_type shape size".split()


def _add_view(name: str) -> None:
    function = numpy_function(name)

    def view(a: Any, /, *args: Any, **kwargs: Any) -> Any:
        array = as_array(a)
        array = _core.copied(array) if array._is_scalar else array
        if name == "flip" and not array.ndim:
            return _core.copied(array, is_scalar=True)
        if name == "unstack" and array.ndim == 1:
            function(array._view.ghost[:0], *args, **kwargs)  # checks the axis
            return tuple(array)
        if (args or kwargs) and holds_arrays((*args, *kwargs.values())):
            args, kwargs = on_host((args, kwargs))
        ghosts = function(array._view.ghost, *args, **kwargs)
        if type(ghosts) is np.ndarray:
            return _core.viewed(array, ghosts)
        return mapped(lambda ghost: _core.viewed(array, ghost), ghosts)

    NATIVE[name] = view


def _add_view_of_each(name: str) -> None:
    def views(*arrays: Any) -> Any:
        found = [as_array(each) for each in arrays]
        ghosts = getattr(np, name)(*(each._view.ghost for each in found))
        if isinstance(ghosts, np.ndarray):
            return _core.viewed(found[0], ghosts)
        return tuple(map(_core.viewed, found, ghosts))

    NATIVE[name] = views


def _add_question(name: str) -> None:
    is_attribute = name in ("ndim", "shape", "size")

    def stand_in(value: Any) -> Any:
        if not isinstance(value, ndarray):
            return value
        if name in ("finfo", "iinfo"):
            return value.dtype
        return np.broadcast_to(np.empty((), value.dtype), value.shape)

    def ask(*args: Any, **kwargs: Any) -> Any:
        if is_attribute and len(args) == 1 and not kwargs and type(args[0]) is ndarray:
            return getattr(args[0], name)
        return getattr(np, name)(*mapped(stand_in, args), **mapped(stand_in, kwargs))

    NATIVE[name] = ask


for _name in _VIEWS:
    _add_view(_name)
for _name in "atleast_1d", "atleast_2d", "atleast_3d":
    _add_view_of_each(_name)
for _name in _QUESTIONS:
    _add_question(_name)


@native
def broadcast_arrays(*arrays: Any) -> tuple[ndarray, ...]:
    found = [as_array(each) for each in arrays]
    shape = np.broadcast_shapes(*(each.shape for each in found))
    return tuple(x if x.shape == shape else NATIVE["broadcast_to"](x, shape) for x in found)


@native
def reshape(a: Any, /, shape: Any, order: Any = "C", *, copy: bool | None = None) -> ndarray:
    array = as_array(a)
    ghost = array._view.ghost
    if not copy and _core.has_dense_memory(array):
        try:
            return _core.viewed(array, ghost.reshape(shape, order=order, copy=False))
        except ValueError:
            pass
    if copy is False:
        raise ValueError(f"an array of shape {array.shape} cannot take {shape} without a copy")
    order = "F" if order == "F" or (order == "A" and ghost.flags.fnc) else "C"
    array = _core.copied(array.T).T if order == "F" else _core.copied(array)
    return _core.viewed(array, array._view.ghost.reshape(shape, order=order, copy=False))


@native
def ravel(a: Any, order: str = "C") -> ndarray:
    array = as_array(a)
    if order == "K":
        array, order = (
            array.transpose(np.argsort([-abs(s) for s in array.strides], stable=True)),
            "C",
        )
    flags = array.flags
    is_dense = {"C": flags.c_contiguous, "F": flags.f_contiguous}.get(order, flags.forc)
    return reshape(array, -1, order, copy=None if is_dense else True)


@native
def real(val: Any) -> ndarray:
    array = as_array(val)
    return _part("real", array) if array.dtype.kind == "c" else array


@native
def imag(val: Any) -> ndarray:
    return _part("imag", as_array(val))


def _part(name: str, array: ndarray) -> ndarray:
    if array.dtype.kind == "c" and not array._is_scalar:
        return _core.viewed(array, array._view.ghost, name)
    part: ndarray = call(name, array)
    return _core.read_only(part) if part.ndim else part


@native
def diag(v: Any, k: int = 0) -> Any:
    array = as_array(v)
    return array.diagonal(k) if array.ndim == 2 else call("diag", array, k)


@native
def shares_memory(a: Any, b: Any, /, max_work: int | None = None) -> bool:
    if not (isinstance(a, Array) and isinstance(b, Array)):
        return isinstance(a, np.ndarray) and isinstance(b, np.ndarray) and np.shares_memory(a, b)
    if a._cell is b._cell:
        parts = {a._view.part, b._view.part}
        return parts != {"real", "imag"} and np.shares_memory(a._view.ghost, b._view.ghost)
    if not (a._cell.is_shared and b._cell.is_shared):
        return False
    ghosts, buffers = [], set()
    for layout, block in (_core.as_array(each).device_array()._operand for each in (a, b)):
        itemsize = numpy_dtype(layout.dtype).itemsize
        ghosts.append(ghost_at(block.offset, (*layout.shape, itemsize), (*layout.strides, 1)))
        buffers.add(block.buffer)
    if len(buffers) > 1 and all(buffer.is_named for buffer in buffers):
        raise ValueError("it is not known whether two named arrays share memory")
    return len(buffers) == 1 and np.shares_memory(ghosts[0], ghosts[1])


NATIVE["may_share_memory"] = shares_memory
NATIVE["iterable"] = np.iterable


@native
def isfortran(a: Any) -> bool:
    return bool(a.flags.fnc)


@native
def isscalar(element: Any) -> bool:
    return element._is_scalar if isinstance(element, Array) else np.isscalar(element)
