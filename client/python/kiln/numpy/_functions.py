"""NumPy's other functions: those that the language has as they are, and formulas over them."""

import contextlib
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._connection import connection_to
from . import _core, _indexing
from ._array import ndarray
from ._core import as_array
from ._fallback import holds_arrays, in_numpy, on_host
from ._native import NATIVE, TAKE_NUMBERS, attempt, call, native, numpy_function, selected

_AS_THEY_ARE = """
    all amax amin angle any argmax argmin around count_nonzero cov cross cumprod cumsum
    cumulative_prod cumulative_sum diff dot fix inner isclose iscomplex isin isneginf isposinf
    isreal matmul max mean median min nanargmax nanargmin nanmax nanmean nanmin nanprod nanstd
    nansum nanvar outer pad prod ptp roll round searchsorted sinc std sum
    take_along_axis tensordot tile trace tril triu var vdot vecdot
    linalg.cross linalg.matrix_norm linalg.norm linalg.vector_norm
""".split()


def _add_as_it_is(name: str) -> None:
    def function(*args: Any, **kwargs: Any) -> Any:
        if args and type(args[0]) in (list, tuple, *_core.NUMBERS):
            args = NATIVE["asarray"](args[0]), *args[1:]
        return call(name, *args, **kwargs)

    NATIVE[name] = function


def reading_out(original: Callable[..., Any]) -> Callable[..., Any]:
    """For a function whose whole job is to read the elements out."""

    def function(*args: Any, **kwargs: Any) -> Any:
        args, kwargs = on_host((args, kwargs))
        return original(*args, **kwargs)

    return function


for _name in _AS_THEY_ARE:
    _add_as_it_is(_name)
for _name in "array2string array_repr array_str save savetxt savez savez_compressed".split():
    NATIVE[_name] = reading_out(numpy_function(_name))
for _name in "matmul", "outer", "tensordot", "vecdot":
    NATIVE[f"linalg.{_name}"] = NATIVE[_name]
NATIVE["nonzero"] = _indexing.nonzero
TAKE_NUMBERS.update(set(_AS_THEY_ARE) - {"outer", "pad", "tile"})
TAKE_NUMBERS.update("allclose array_equal clip imag nan_to_num percentile quantile real".split())


def _alike(*values: Any) -> list[ndarray]:
    """In the dtype that they have together, in which Python's numbers are weak."""
    operands = [x if type(x) in _core.NUMBERS else as_array(x) for x in values]
    dtype = np.result_type(*(getattr(x, "dtype", x) for x in operands))
    own = next((x._cell.connection for x in operands if isinstance(x, ndarray)), None)
    return [
        (x if x.dtype == dtype else _core.copied(x, dtype))
        if isinstance(x, ndarray)
        else _core.known(dtype.type(x), own or connection_to(None))
        for x in operands
    ]


@native
def where(condition: Any, /, *values: Any) -> Any:
    if not values:
        return _indexing.nonzero(condition)
    if len(values) != 2:
        raise ValueError("either both or neither of x and y should be given")
    chosen = call("where", as_array(condition), *_alike(*values))
    return chosen if chosen.shape else NATIVE["asarray"](chosen)


@native
def clip(x: Any, /, min: Any = None, max: Any = None, out: Any = None, **bounds: Any) -> Any:
    low, high = bounds.pop("a_min", min), bounds.pop("a_max", max)
    if bounds:
        return in_numpy(np.clip, x, low, high, out=out, **bounds)
    result = as_array(x)
    if result.dtype.kind in "iu":  # as in NumPy, an int beyond the dtype bounds nothing
        limits = np.iinfo(result.dtype)
        low = None if type(low) is int and low <= limits.min else low
        high = None if type(high) is int and high >= limits.max else high
    result = result.copy() if low is None else NATIVE["maximum"](result, low)
    return _core.deliver(result if high is None else NATIVE["minimum"](result, high), out)


@native
def nan_to_num(x: Any, copy: bool | None = True, *args: Any, **kwargs: Any) -> Any:
    result = call("nan_to_num", as_array(x), True, *args, **kwargs)
    return result if copy or not isinstance(x, ndarray | np.ndarray) else _core.deliver(result, x)


@native
def take(
    a: Any, indices: Any, axis: int | None = None, out: Any = None, mode: str = "raise"
) -> Any:
    array = as_array(a)
    if mode == "raise" and not isinstance(indices, ndarray):  # NumPy checks them at this line
        np.take(np.empty(array.size if axis is None else array.shape[axis], "V0"), indices)
    return call("take", array, indices, axis=axis, mode=mode, out=out)


@native
def einsum(*operands: Any, **kwargs: Any) -> Any:
    if len(operands) == 2 and isinstance(operands[1], ndarray) and not kwargs:
        with contextlib.suppress(TypeError):  # as NumPy refuses to add a ghost's elements
            ghost = np.einsum(operands[0], operands[1]._view.ghost)
            if ghost.ndim:
                return _core.viewed(operands[1], ghost)
    return call("einsum", *operands, **kwargs)


def _add_quantile(name: str) -> None:
    def function(a: Any, q: Any, *args: Any, **kwargs: Any) -> Any:
        if not isinstance(q, ndarray):
            numpy_function(name)([0], q)  # checks it at this line
        return call(name, as_array(a), q, *args, **kwargs)

    NATIVE[name] = function


_add_quantile("quantile")
_add_quantile("percentile")


@native
def divmod_(x1: Any, x2: Any, /) -> tuple[ndarray, ndarray]:
    return NATIVE["floor_divide"](x1, x2), NATIVE["remainder"](x1, x2)


@native
def allclose(a: Any, b: Any, *args: Any, **kwargs: Any) -> bool:
    return bool(NATIVE["isclose"](a, b, *args, **kwargs).all())


@native
def array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> bool:
    a, b = as_array(a1), as_array(a2)
    return a.shape == b.shape and bool(((a == b) | (equal_nan & (a != a) & (b != b))).all())


@native
def copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    source = _alike(dst, src)[1] if type(src) in _core.NUMBERS else as_array(src)
    if where is not True:
        source = NATIVE["where"](where, source.astype(dst.dtype, casting=casting), dst)
    _core.deliver(source, dst, casting)


@native
def fill_diagonal(a: Any, val: Any, wrap: bool = False) -> None:
    if wrap or np.ndim(val) or a.ndim != 2:
        in_numpy(np.fill_diagonal, a, val, wrap)
    else:
        positions = NATIVE["arange"](min(a.shape), device=a.device)
        a[positions, positions] = val


def _add_sort(name: str) -> None:
    def sort(
        a: Any,
        /,
        axis: int | None = -1,
        kind: str | None = None,
        *,
        descending: bool = False,
        stable: bool | None = None,
    ) -> Any:
        array = as_array(a).ravel() if axis is None else as_array(a)
        axis = -1 if axis is None else axis
        if not descending:
            return call(name, array, axis=axis)
        # Turned round twice, so that equal elements keep their order.
        turned = NATIVE["flip"](call(name, NATIVE["flip"](array, axis), axis=axis), axis)
        return turned.copy() if name == "sort" else array.shape[axis] - 1 - turned

    NATIVE[name] = sort


_add_sort("sort")
_add_sort("argsort")


@native
def flatnonzero(a: Any) -> ndarray:
    return _indexing.nonzero(as_array(a).ravel())[0]


@native
def argwhere(a: Any) -> Any:
    return NATIVE["stack"](_indexing.nonzero(a), 1) if np.ndim(a) else in_numpy(np.argwhere, a)


@native
def repeat(a: Any, /, repeats: Any, axis: int | None = None) -> Any:
    array = as_array(a).ravel() if axis is None else as_array(a)
    array = array if array.ndim else array.ravel()
    axis = np.lib.array_utils.normalize_axis_index(axis or 0, array.ndim)
    if type(repeats) is not int and np.size(repeats) == 1:
        repeats = operator.index(np.ravel(repeats)[0])
    if type(repeats) is int:
        return call("repeat", array, repeats, axis=axis)
    # The result's length has to be read in any case.
    positions = np.repeat(np.arange(array.shape[axis]), np.asarray(repeats, np.intp))
    return array[(slice(None),) * axis + (positions,)]


@native
def bincount(x: Any, /, weights: Any = None, minlength: int = 0) -> Any:
    array = as_array(x)
    if array.dtype.kind not in "biu" or array.ndim != 1 or not array.size or array.min() < 0:
        return in_numpy(np.bincount, x, weights, minlength)
    return call("bincount", array, weights, minlength=max(minlength, int(array.max()) + 1))


@native
def histogram(a: Any, bins: Any = 10, *options: Any, **kwargs: Any) -> Any:
    ends = options[0] if options else kwargs.get("range")
    is_plain = type(bins) is int and ends is None
    if not (is_plain or holds_arrays((bins, ends))):  # NumPy checks them at this line
        np.histogram([], bins if np.ndim(bins) else 1, ends)
    args = a, bins, *options
    parts = tuple(attempt("histogram", args, kwargs, f"[{i}]") for i in range(2))
    return in_numpy(np.histogram, *args, **kwargs) if parts[0] is None else parts


@native
def unique(
    ar: Any,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
) -> Any:
    array, flags = as_array(ar), (bool(return_index), bool(return_inverse), bool(return_counts))
    if array.dtype.kind == "c" or (axis is not None and array.ndim != 1):
        return in_numpy(np.unique, array, *flags, axis, equal_nan=equal_nan)
    names = ", ".join(f"r{i}" for i in range(1 + sum(flags)))
    program = f"{names} = unique(x, {str(flags)[1:-1]}, equal_nan={bool(equal_nan)})"
    found = selected(program, 1 + sum(flags), x=array)
    return tuple(found) if any(flags) else found[0]


class UniqueAll(NamedTuple):
    values: ndarray
    indices: ndarray
    inverse_indices: ndarray
    counts: ndarray


class UniqueCounts(NamedTuple):
    values: ndarray
    counts: ndarray


class UniqueInverse(NamedTuple):
    values: ndarray
    inverse_indices: ndarray


@native
def unique_all(x: Any, /) -> UniqueAll:
    return UniqueAll(*unique(x, True, True, True, equal_nan=False))


@native
def unique_counts(x: Any, /) -> UniqueCounts:
    return UniqueCounts(*unique(x, return_counts=True, equal_nan=False))


@native
def unique_inverse(x: Any, /) -> UniqueInverse:
    return UniqueInverse(*unique(x, return_inverse=True, equal_nan=False))


@native
def unique_values(x: Any, /) -> Any:
    return unique(x, equal_nan=False)
