"""Functions that make arrays, and that join them."""

import operator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .._connection import connection_to
from .._device import DeviceArray
from .._making import to_device
from . import _core
from ._array import ndarray
from ._core import Array, as_array, checked_dtype
from ._fallback import holds_arrays, in_numpy, mapped
from ._native import NATIVE, Sentence, UnsayableError, call, native
from ._views import whole

_MOST_JOINED = 8  # the language computes each part of a join for each element


@native
def asarray(
    obj: Any,
    /,
    dtype: DTypeLike | None = None,
    order: str | None = None,
    *,
    device: str | None = None,
    copy: bool | None = None,
) -> ndarray:
    if holds_arrays(obj) and copy is not False:
        obj, copy = stack([asarray(item, dtype, device=device) for item in obj]), None
    if not isinstance(obj, Array | DeviceArray):
        if copy is False:
            raise ValueError("an array cannot move to Kiln's device without a copy")
        if isinstance(obj, np.ma.MaskedArray):
            raise TypeError("a masked array's mask would be lost")
        host = np.asarray(obj, dtype)
        return _core.uploaded(host.T, device).T if order == "F" else _core.uploaded(host, device)
    found = as_array(obj)
    wanted = found.dtype if dtype is None else checked_dtype(dtype)
    must_move = device is not None and connection_to(device) is not found._cell.connection
    is_in_order = (
        found.flags.f_contiguous if order == "F" else order != "C" or found.flags.c_contiguous
    )
    if wanted == found.dtype and is_in_order and not (copy or must_move):
        return _core.copied(found) if found._is_scalar else found
    if copy is False:
        raise ValueError("Unable to avoid copy while creating an array as requested.")
    if must_move:
        found = _core.adopted(to_device(_core.readable(found), device))
    return _core.copied(found.T, wanted).T if order == "F" else _core.copied(found, wanted)


NATIVE["asanyarray"] = asarray


@native
def array(
    object: Any,
    dtype: DTypeLike | None = None,
    *,
    copy: bool | None = True,
    ndmin: int = 0,
    **kw: Any,
) -> ndarray:
    kw.pop("subok", None)
    found = asarray(object, dtype, copy=copy, **kw)
    return found[(None,) * (ndmin - found.ndim)] if ndmin > found.ndim else found


@native
def ascontiguousarray(a: Any, dtype: DTypeLike | None = None) -> ndarray:
    return array(a, dtype, copy=None, ndmin=1, order="C")


@native
def asfortranarray(a: Any, dtype: DTypeLike | None = None) -> ndarray:
    return array(a, dtype, copy=None, ndmin=1, order="F")


@native
def copy(a: Any, order: str = "K") -> ndarray:
    return array(a, order=order)


@native
def astype(x: Any, dtype: DTypeLike, /, *, copy: bool = True, device: str | None = None) -> ndarray:
    converted = as_array(x).astype(dtype, copy=copy)
    return converted if device is None else converted.to_device(device)


@native
def from_dlpack(x: Any, /, *, device: str | None = None, copy: bool | None = None) -> ndarray:
    """Another library's array is copied, through the host."""
    is_ours = isinstance(x, Array | DeviceArray)
    return asarray(x if is_ours else np.from_dlpack(x, device="cpu"), device=device, copy=copy)


@native
def frombuffer(*args: Any, **kwargs: Any) -> Any:
    """A copy would not share a buffer that can change."""
    host = np.frombuffer(*args, **kwargs)
    return host if host.flags.writeable else in_numpy(host.view)


@native
def full(
    shape: Any,
    fill_value: Any,
    dtype: DTypeLike | None = None,
    order: str = "C",
    *,
    device: str | None = None,
) -> ndarray:
    lengths = tuple(map(operator.index, shape if np.iterable(shape) else [shape]))
    if lengths and min(lengths) < 0:
        raise ValueError("negative dimensions are not allowed")
    whole(lengths)  # checks the limits
    if isinstance(fill_value, Array) or (type(fill_value) is not int and np.ndim(fill_value)):
        return array(
            NATIVE["broadcast_to"](asarray(fill_value, dtype, device=device), lengths), order=order
        )
    value = np.full((), fill_value, dtype)
    text, arguments = _core.scalar_phrase(value)
    lengths = lengths[::-1] if order == "F" else lengths
    made = _core.computed(
        f"full(({'{}, ' * len(lengths)}), {text})",
        (*lengths, *arguments),
        connection_to(device),
        lengths,
        checked_dtype(value.dtype),
    )
    return made.T if order == "F" else made


@native
def full_like(
    x: Any,
    /,
    fill_value: Any,
    dtype: DTypeLike | None = None,
    order: str = "K",
    *,
    shape: Any = None,
    device: str | None = None,
) -> ndarray:
    if isinstance(x, ndarray):
        device = device or x.device
    else:
        x = np.asarray(x)
    shape, dtype = x.shape if shape is None else shape, x.dtype if dtype is None else dtype
    return full(shape, fill_value, dtype, order, device=device)


def _add_filled(name: str, value: int) -> None:
    def filled(
        shape: Any, dtype: DTypeLike | None = None, order: str = "C", *, device: str | None = None
    ) -> ndarray:
        return full(shape, value, np.dtype(dtype), order, device=device)

    def like(x: Any, /, dtype: DTypeLike | None = None, *args: Any, **kwargs: Any) -> ndarray:
        return full_like(x, value, dtype, *args, **kwargs)

    NATIVE[name], NATIVE[f"{name}_like"] = filled, like


_add_filled("zeros", 0)
_add_filled("ones", 1)
_add_filled("empty", 0)


def _read(value: Any) -> Any:
    return value._value() if isinstance(value, ndarray) and not value.ndim else value


def _add_from_numbers(name: str) -> None:
    """For a function of numbers alone. Where the language refuses, NumPy makes the array."""

    def make(*args: Any, device: str | None = None, **kwargs: Any) -> Any:
        args, kwargs = mapped(_read, (args, kwargs))
        made = call(name, *args, device=device, **kwargs)
        made = asfortranarray(made) if kwargs.get("order") == "F" else made
        return made.to_device(device) if device and isinstance(made, ndarray) else made

    NATIVE[name] = make


for _name in "arange", "eye", "identity", "linspace":
    _add_from_numbers(_name)


@native
def meshgrid(*arrays: Any, copy: bool = True, sparse: bool = False, indexing: Any = "xy") -> Any:
    flat = [as_array(each).ravel() for each in arrays]
    ghosts = np.meshgrid(*(x._view.ghost for x in flat), copy=False, sparse=True, indexing=indexing)
    views = tuple(map(_core.viewed, flat, ghosts))
    views = views if sparse else NATIVE["broadcast_arrays"](*views)
    return tuple(map(_core.copied, views)) if copy else views


@native
def concatenate(arrays: Any, /, axis: int | None = 0, out: Any = None, *, dtype: Any = None) -> Any:
    parts = [as_array(each).ravel() if axis is None else as_array(each) for each in arrays]
    if not parts:
        raise ValueError("need at least one array to concatenate")
    if not parts[0].ndim:
        raise ValueError("zero-dimensional arrays cannot be concatenated")
    axis = np.lib.array_utils.normalize_axis_index(axis or 0, parts[0].ndim)
    if len({(x.ndim, x.shape[:axis], x.shape[axis + 1 :]) for x in parts}) > 1:
        raise ValueError(
            "all the input array dimensions except for the concatenation axis must match exactly"
        )
    common = np.result_type(*(x.dtype for x in parts))
    if dtype is not None and not np.can_cast(common, dtype, "same_kind"):
        raise TypeError(f"Cannot cast array data from {common!r} to {np.dtype(dtype)!r}")
    parts = [x.astype(common if dtype is None else dtype, copy=False) for x in parts]
    if len(parts) <= _MOST_JOINED:
        return call("concatenate", parts, axis=axis, out=out)
    shape = list(parts[0].shape)
    shape[axis] = sum(x.shape[axis] for x in parts)
    joined, start = full_like(parts[0], 0, shape=shape), 0
    for part in parts:
        joined[(slice(None),) * axis + (slice(start, start := start + part.shape[axis]),)] = part
    return _core.deliver(joined, out)


NATIVE["concat"] = concatenate


@native
def stack(arrays: Any, /, axis: int = 0, out: Any = None, *, dtype: Any = None) -> Any:
    parts = [as_array(each) for each in arrays]
    if len({x.shape for x in parts}) > 1:
        raise ValueError("all input arrays must have the same shape")
    return concatenate([NATIVE["expand_dims"](x, axis) for x in parts], axis, out, dtype=dtype)


@native
def hstack(tup: Any, *, dtype: Any = None) -> Any:
    parts = [NATIVE["atleast_1d"](each) for each in tup]
    return concatenate(parts, 1 if parts and parts[0].ndim > 1 else 0, dtype=dtype)


@native
def vstack(tup: Any, *, dtype: Any = None) -> Any:
    return concatenate([NATIVE["atleast_2d"](each) for each in tup], dtype=dtype)


@native
def column_stack(tup: Any) -> Any:
    return concatenate([x if x.ndim > 1 else x.reshape(-1, 1) for x in map(as_array, tup)], 1)


@native
def append(arr: Any, values: Any, axis: int | None = None) -> Any:
    return concatenate([arr, values], axis)


def _is_range(item: Any) -> bool:
    if type(item) is not slice or type(item.stop) is not int:
        return False
    return {type(item.start), type(item.step)} <= {int, type(None)} and item.step != 0


def _dense_grid(ends: list[tuple[int, int, int]]) -> ndarray | None:
    """In one statement, where the functions would take ten times as long."""
    sentence = Sentence()
    try:
        ranges = "".join(f"{sentence.call('arange', each, {})}, " for each in ends)
    except UnsayableError:
        return None
    return sentence.record(f"stack(meshgrid({ranges}indexing='ij'))")


class Grid:
    """As `mgrid` and `ogrid`. NumPy makes any axes that are not of ints."""

    def __init__(self, is_sparse: bool) -> None:
        self._is_sparse = is_sparse

    def __getitem__(self, key: Any) -> Any:
        if type(key) is tuple and all(map(_is_range, key)):
            ends = [(each.start or 0, each.stop, each.step or 1) for each in key]
            if not self._is_sparse and (grid := _dense_grid(ends)) is not None:
                return grid
            axes = meshgrid(*(NATIVE["arange"](*each) for each in ends), sparse=True, indexing="ij")
        else:
            axes = in_numpy(np.ogrid.__getitem__, key)
        if self._is_sparse or isinstance(axes, ndarray):
            return axes
        return stack(NATIVE["broadcast_arrays"](*axes))
