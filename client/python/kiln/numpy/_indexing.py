"""Reading and assigning by index."""

import math
import operator
from typing import TYPE_CHECKING, Any

import numpy as np

from .._device import DeviceArray
from . import _core, _reading, _recording
from ._core import Array
from ._fallback import in_numpy
from ._native import Sentence, attempt, call, selected
from ._reading import pick, positions_of, value_of
from ._statements import CHECKED
from ._views import dense_strides, sliced

if TYPE_CHECKING:
    from ._array import ndarray

_BASIC = {int, slice, type(None), type(...)}
_ALL = slice(None)
_MOST_LISTED = 1 << 23  # of a mask's elements; listing a larger one's would take too much memory


def _end(end: Any) -> int | None:
    if isinstance(end, Array) and end._known is not None:
        end = end._known
    return None if end is None else operator.index(end)


def _item(item: Any) -> Any:
    """A basic index of Python's ints, or an array of either kind."""
    if type(item) is slice:
        step = item.step
        return slice(_end(item.start), _end(item.stop), None if step is None else _end(step))
    if type(item) in _BASIC:
        return item
    if isinstance(item, DeviceArray):
        item = _core.as_array(item)
    if isinstance(item, Array):
        if item._is_scalar and item._dtype.kind in "iu":
            return operator.index(value_of(item))
    elif hasattr(item, "__index__") and not isinstance(item, (bool, np.bool_, np.ndarray)):
        return operator.index(item)
    else:
        is_array = isinstance(item, np.ndarray)
        item = np.asarray(item)
        item = item if item.size or is_array else item.astype(np.intp)
    if item.dtype.kind not in "biu":
        raise IndexError("arrays used as indices must be of integer (or boolean) type")
    return item


def _items(items: tuple[Any, ...]) -> tuple[tuple[Any, ...], bool]:
    """Also says whether they are all basic."""
    items = tuple(map(_item, items))
    return items, _BASIC.issuperset(map(type, items))


def _basic(array: Array, items: tuple[Any, ...]) -> "ndarray":
    if array._place is None and (found := sliced(array._shape, items)) and found[2]:
        return _core.placed(array, items, *found)
    return _core.viewed(array, array._view.ghost[items if ... in items else (*items, ...)])


def nonzero(array: Any) -> tuple["ndarray", ...]:
    array = _core.as_array(array)
    if not array.ndim:
        raise ValueError("Calling nonzero on 0d arrays is not allowed")
    if 0 < array.size <= _MOST_LISTED:
        flat, shape = positions_of(array), array.shape
        units = dense_strides(shape)
        found = [flat // unit if unit > 1 else flat.copy() for unit in units]
        return found[0], *(each % length for each, length in zip(found[1:], shape[1:], strict=True))
    program = "t = nonzero(x)" + "".join(f"; r{i} = t[{i}]" for i in range(array.ndim))
    return tuple(selected(program, array.ndim, x=array))


def _is_mask(item: Any) -> bool:
    return type(item) not in _BASIC and item.dtype.kind == "b"


def _check_mask(shape: tuple[int, ...], axis: int, mask: Any) -> None:
    if mask.shape != shape[axis : axis + mask.ndim] and mask.size:
        raise IndexError(
            f"boolean index of shape {mask.shape} did not match indexed array of shape {shape} "
            f"from axis {axis}"
        )


def _keyed(array: Array, items: tuple[Any, ...]) -> tuple["ndarray", list[Any]]:
    """A view that has had the slices, and keys for it: ints, arrays of them, `:` and `...`."""
    shape = array._shape
    widths = [0 if x is None or x is ... else x.ndim if _is_mask(x) else 1 for x in items]
    if sum(widths) > len(shape):
        raise IndexError(f"too many indices for array: array is {len(shape)}-dimensional")
    cuts, keys, axis = list[Any](), list[Any](), 0
    for item, width in zip(items, widths, strict=True):
        if item is ...:
            width = len(shape) - sum(widths)
            cuts.append(item)
            keys.append(item)
        elif item is None or type(item) is slice:
            cuts.append(item)
            keys.append(_ALL)
        elif _is_mask(item):
            _check_mask(shape, axis, item)
            cuts += [_ALL] * width or [None]
            item = item if width else item[None]
            keys += nonzero(item) if isinstance(item, Array) else item.nonzero()
        else:
            if not isinstance(item, Array) and np.size(item):
                for end in int(np.min(item)), int(np.max(item)):
                    if not -shape[axis] <= end < shape[axis]:
                        raise IndexError(
                            f"index {end} is out of bounds for axis {axis} with size {shape[axis]}"
                        )
            cuts.append(_ALL)
            keys.append(item)
        axis += width
    return _basic(array, tuple(cuts)), keys


def _subscript(sentence: Sentence, keys: list[Any]) -> str:
    words = (
        ":" if key is _ALL else sentence.word(np.int64(key) if type(key) is int else key)
        for key in keys
    )
    return ", ".join(words)


def _masked(array: Array, mask: "ndarray") -> "ndarray":
    _check_mask(array._shape, 0, mask)
    size, rest = mask.size, array._shape[mask.ndim :]
    if size > _MOST_LISTED:
        return selected("r0 = x[m]", 1, x=array, m=mask)[0]
    positions = positions_of(mask)
    rows = array._text + f".reshape({(size, *rest)})" * (mask.ndim > 1)
    # The positions are in range, and clipping spares the device its check.
    text = _core.cast(f"take({rows}, {positions._text}, 0, 'clip')", array.dtype) + ".copy()"
    arguments, shape = array._arguments + positions._arguments, positions._shape + rest
    return _core.computed(text, arguments, array._cell.connection, shape, array.dtype)


def get(array: Array, index: Any) -> "ndarray":
    items = index if type(index) is tuple else (*index,) if isinstance(index, tuple) else (index,)
    if not (found := array._place is None and sliced(array._shape, items)):
        items, is_basic = _items(items)
        found = is_basic and array._place is None and sliced(array._shape, items)
    if found:
        text, bounds, shape = found
        if shape:
            return _core.placed(array, items, text, bounds, shape)
        cell = array._cell
        if (mirror := cell.mirror) is not None:
            return _core.known(mirror[bounds], cell.connection)
        if cell.picked_at == _reading.scalar_reads:
            return _core.computed(text, (cell, bounds), cell.connection, (), cell.dtype, True)
        return pick(array, text, (cell, bounds))
    if is_basic:
        view = _basic(array, items)
        if view._shape or ... in items:
            return view
        return pick(view, view._text + ".copy()", view._arguments)
    if len(items) == 1 and _is_mask(items[0]) and items[0].ndim and items[0].size:
        return _masked(array, _core.as_array(items[0]))
    is_take = len(items) == 1 and isinstance(items[0], Array) and not _is_mask(items[0])
    taken = attempt("take", (array, *items), {"axis": 0}) if is_take and array._shape else None
    if taken is not None:
        return taken
    view, keys = _keyed(array, items)
    sentence = Sentence()
    result = sentence.record(f"{sentence.word(view)}[{_subscript(sentence, keys)}]")
    return in_numpy(operator.getitem, array, items) if result is None else result


def _scatter(form: str, array: Array, items: tuple[Any, ...], value: Any) -> bool:
    """`form` is a statement about `target`, `keys` and `value`. False if the language refuses."""
    view, keys = _keyed(array, items)
    sentence = Sentence()
    target = view if view._view.is_regular else _core.copied(view)
    word, subscript = sentence.word(target), _subscript(sentence, keys)
    if (kind := sentence.kind(f"{word}[{subscript}]")) is None:
        return False
    value = _core.apart_from(array, value)
    text, arguments = _core.value_phrase(value, array, kind[0])
    if 0 not in kind[0]:
        left, filling = sentence.phrase(form.format(target=word, keys=subscript))
        closing = ")" if form.endswith(", ") else ""
        _recording.change(left + text + closing + CHECKED, filling + arguments)
        _core.write(view, target)
    return True


def _is_dealt(array: Array, items: tuple[Any, ...], value: Any) -> bool:
    """Whether the index is a mask for all of the array, with one value for each true element."""
    mask = items[0]
    if len(items) > 1 or not (isinstance(mask, Array) and isinstance(value, Array)):
        return False
    if not _is_mask(mask) or mask._shape != array._shape or not array._view.is_regular:
        return False
    is_listed = 0 < math.prod(mask._shape) <= _MOST_LISTED and not mask._cell.is_shared
    return is_listed and value._shape == positions_of(mask)._shape != (0,)


def _has_axes(value: Any) -> bool:
    if isinstance(value, Array):
        return bool(value._shape)
    return type(value) not in _core.NUMBERS and bool(np.ndim(value))


def assign(array: Array, index: Any, value: Any) -> None:
    items = index if type(index) is tuple else (*index,) if isinstance(index, tuple) else (index,)
    is_whole = array._place is None
    if is_whole and type(value) is type(array) and value._place is items and value._base is array:
        return  # the last step of `x[i, 1:] += 1`
    if is_whole and (found := sliced(array._shape, items)):
        text, bounds, shape = found
        cell = array._cell
        arguments = (cell, bounds) if bounds else (cell,)
        # What store() would come to, for a value that has just been computed to fit.
        is_fit = type(value) is type(array) and value._text == "{}" and value._dtype is cell.dtype
        is_fit = is_fit and value._known is None  # store() puts a known one in the mirror
        if is_fit and value._shape == shape and 0 not in shape and not cell.is_shared:
            _recording.change(text + " = {}", arguments + value._arguments)
        else:
            _core.store(array, text, arguments, shape, value)
        return
    items, is_basic = _items(items)
    if is_basic:
        _core.write(array if index is ... or array._is_scalar else _basic(array, items), value)
        return
    _core.check_writeable(array)
    mask, shape = items[0], array._shape
    if len(items) == 1 and _is_mask(mask) and mask.size and not _has_axes(value):
        _check_mask(shape, 0, mask)
        mask = _core.as_array(mask)
        if extra := len(shape) - mask.ndim:
            mask = mask[(..., *[None] * extra)]
        text, arguments = _core.value_phrase(value, array, ())
        filling = _core.computed(
            text + ".copy()", arguments, array._cell.connection, (), array.dtype
        )
        _core.write(array, call("where", mask, filling, array))
    elif _is_dealt(array, items, value):
        value = _core.apart_from(array, value)
        right, given = _core.value_phrase(value, array, value._shape)
        arguments = array._arguments + mask._arguments + given
        _recording.change(f"{array._text}[{mask._text}] = {right}", arguments)
    elif not _scatter("{target}[{keys}] = ", array, items, value):

        def put(copy: Any, index: Any, value: Any) -> None:
            copy[index] = value

        in_numpy(put, array, items, value)


def at(name: str, array: Array, index: Any, value: Any) -> bool:
    """A ufunc's `at`. False if the language cannot do it."""
    _core.check_writeable(array)
    items, is_basic = _items(index if isinstance(index, tuple) else (index,))
    weak = value if type(value) in _core.NUMBERS else None
    dtype = np.result_type(array.dtype, _core.as_array(value).dtype if weak is None else weak)
    may_narrow = array.dtype.kind == "f" or name in ("add", "subtract")
    if is_basic or dtype.kind in "bc" or dtype.kind != array.dtype.kind:
        return False
    if dtype != array.dtype and not may_narrow:
        return False
    if any(type(item) in _BASIC - {int} for item in items):
        return False
    return _scatter(name + ".at({target}, ({keys},), ", array, items, value)
