"""Which elements of its memory an array has, and how a program says so.

NumPy works views out, on a ghost: an array with the view's shape and strides, whose elements take
one byte and have no fields, so that nothing reads them.
"""

import functools
import math
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from .._errors import LimitError
from .._library import MAX_DIMS
from .._operand import address_of

Shape = tuple[int, ...]
Phrase = tuple[str, tuple[Any, ...]]  # an expression with a {} for each of these arguments

_ANCHOR = np.empty(1, np.dtype({"names": [], "formats": [], "itemsize": 1}))
_ORIGIN = address_of(_ANCHOR)
_ENDLESS = as_strided(_ANCHOR, (1 << 62,), (1,))
_ITEMS = "", "{}, ", "None, ", ":, ", "{}:, ", ":{}, ", "{}:{}, "  # by an octal digit


@functools.lru_cache(1024)
def dense_strides(shape: Shape) -> Shape:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def ghost_at(offset: int, shape: Shape, strides: Shape, is_writeable: bool = True) -> NDArray[Any]:
    return as_strided(_ENDLESS[offset:], shape, strides, writeable=is_writeable)


class View:
    """Never changes. Strides and offsets count the memory's elements."""

    __slots__ = ("bounds", "frame", "ghost", "is_regular", "is_writeable", "part", "shape", "text")
    ghost: NDArray[Any]
    shape: Shape
    frame: Shape  # of the memory, in which this may be a slice of it
    text: str  # with a {} for the memory, and then for each bound
    bounds: tuple[int, ...]
    is_regular: bool  # a program can assign to views of it
    is_writeable: bool
    part: str  # "real" or "imag" of complex memory, or else empty

    @property
    def size(self) -> int:
        return self.ghost.size

    @property
    def offset(self) -> int:
        return address_of(self.ghost) - _ORIGIN

    def _as_slice(self, stored: Shape) -> Phrase | None:
        shape, frame = self.shape, self.frame
        text = "{}" if frame == stored else f"{{}}.reshape({frame})"
        if shape == frame and self.ghost.flags.c_contiguous:
            return text, ()
        if not self.size:
            return f"zeros({shape}, {{}}.dtype)", ()
        units = dense_strides(frame)
        walks: dict[int, tuple[int, int]] = {}  # a length and a step, by the frame's axis
        spread = []
        for length, stride in zip(shape, self.ghost.strides, strict=True):
            spread.append(":" if length > 1 and stride else "None")
            if length > 1 and stride:
                axis = next(axis for axis, unit in enumerate(units) if unit <= abs(stride))
                if axis in walks or stride % units[axis]:
                    return None
                walks[axis] = length, stride // units[axis]
        offset = self.offset
        starts = [offset // unit % room for unit, room in zip(units, frame, strict=True)]
        if not shape:
            return f"{text}[{'{}, ' * len(frame)}...]", tuple(starts)

        # An int would make a gather of it, so an axis is cut to one element and then dropped.
        cuts, numbers = [], list[int]()
        for axis, start in enumerate(starts):
            length, step = walks.get(axis, (1, 1))
            last = start + (length - 1) * step
            if not 0 <= last < frame[axis]:
                return None
            is_whole = length == frame[axis]
            cuts.append(
                ":" if is_whole else "{}:{}" if abs(step) == 1 else f"{{}}:{{}}:{abs(step)}"
            )
            if not is_whole:
                numbers += min(start, last), max(start, last) + 1
        if numbers:
            text += f"[{', '.join(cuts)}]"
        turns = [
            "0" if axis not in walks else ":" if walks[axis][1] > 0 else "::-1"
            for axis in range(len(frame))
        ]
        if set(turns) - {":"}:
            text += f"[{', '.join(turns)}, ...]"
        if (order := sorted(walks)) != list(walks):
            text += f".transpose({tuple(map(order.index, walks))})"
        if "None" in spread:
            text += f"[{', '.join(spread)}]"
        if self.size != math.prod(length for length, _ in walks.values()):
            text = f"broadcast_to({text}, {shape})"
        return text, tuple(numbers)

    def _as_run(self) -> Phrase | None:
        """Neighbouring elements, in another shape."""
        order = sorted(range(len(self.shape)), key=lambda axis: -self.ghost.strides[axis])
        run = self.ghost.transpose(order)
        if not run.flags.c_contiguous:
            return None
        back = tuple(map(order.index, range(len(order))))
        text = f"{{}}.reshape(-1)[{{}}:{{}}].reshape({run.shape}).transpose({back})"
        return text, (self.offset, self.offset + self.size)

    def _as_gather(self) -> Phrase:
        terms = [
            f" + {stride} * arange({length})[:{', None' * (len(self.shape) - axis - 1)}]"
            for axis, (length, stride) in enumerate(
                zip(self.shape, self.ghost.strides, strict=True)
            )
        ]
        return f"{{}}.reshape(-1)[{{}}{''.join(terms)}]", (self.offset,)


def _described(ghost: NDArray[Any], frame: Shape, stored: Shape, part: str = "") -> View:
    """The memory has the shape `stored`."""
    if ghost.ndim > MAX_DIMS:
        raise LimitError(f"an array has {ghost.ndim} dimensions; the limit is {MAX_DIMS}")
    view = View()
    view.ghost, view.shape, view.frame, view.part = ghost, ghost.shape, frame, part
    view.is_writeable = ghost.flags.writeable
    phrase = view._as_slice(stored) or view._as_run()
    # A program may take memory of no dimensions for a scalar.
    view.is_regular = phrase is not None and stored != () and not part
    text, view.bounds = phrase or view._as_gather()
    view.text = f"{part}({text})" if part else text
    return view


@functools.lru_cache(4096)
def whole(shape: Shape) -> View:
    return _described(_ENDLESS[: math.prod(shape)].reshape(shape), shape, shape)


_KEPT_VIEWS = 16384
_views: dict[object, View] = {}


def view_of(ghost: NDArray[Any], frame: Shape, stored: Shape, part: str) -> View:
    key = address_of(ghost), ghost.shape, ghost.strides, ghost.flags.writeable, frame, stored, part
    view = _views.get(key)
    if view is None:
        if len(_views) >= _KEPT_VIEWS:
            _views.clear()
        is_whole = ghost.flags.c_contiguous and ghost.size == math.prod(stored)
        view = _views[key] = _described(ghost, ghost.shape if is_whole else frame, stored, part)
    return view


def slice_of(stored: Shape, items: tuple[Any, ...], text: str, bounds: Shape) -> View:
    """For what sliced() has described."""
    view = View()
    view.ghost = whole(stored).ghost[items]
    view.shape, view.frame, view.text, view.bounds = view.ghost.shape, stored, text, bounds
    view.is_regular, view.is_writeable, view.part = True, True, ""
    return view


_subscripts: dict[int, str] = {}


def _subscript(form: int) -> str:
    text = _subscripts[form] = "{}[" + "".join(_ITEMS[int(digit)] for digit in f"{form:o}") + "]"
    return text


def sliced(stored: Shape, items: tuple[Any, ...]) -> tuple[str, Shape, Shape] | None:
    """The text, bounds and shape of a memory's slice. Loops make these by the thousand.

    None unless the items are ints in range, None, and slices of ints with no step.
    """
    if len(stored) == 2 == len(items):
        i, j = items
        if type(i) is type(j) is int and 0 <= i < stored[0] and 0 <= j < stored[1]:
            return "{}[{}, {}, ]", items, ()
    form = axis = 0  # the form has a digit for each item
    bounds: Shape = ()
    shape: Shape = ()
    try:
        for item in items:
            if type(item) is slice:
                start, stop, length = item.start, item.stop, stored[axis]
                if item.step is not None:
                    return None
                if type(stop) is int:
                    if stop < 0:
                        stop = stop + length if stop > -length else 0
                    elif stop > length:
                        stop = length
                    ends: Shape = (stop,)
                    form = 8 * form + 5
                elif stop is None:
                    stop, ends, form = length, (), 8 * form + 3
                else:
                    return None
                if type(start) is int:
                    if start < 0:
                        start = start + length if start > -length else 0
                    elif start > length:
                        start = length
                    bounds += (start, stop) if ends else (start,)
                    shape += (stop - start if stop > start else 0,)
                    form += 1
                elif start is None:
                    bounds += ends
                    shape += (stop,)
                else:
                    return None
            elif type(item) is int:
                if not 0 <= item < stored[axis]:
                    item += stored[axis]
                    if not 0 <= item < stored[axis]:
                        return None
                form = 8 * form + 1
                bounds += (item,)
            elif item is None and len(shape) + len(stored) - axis < MAX_DIMS:
                form = 8 * form + 2
                shape += (1,)
                continue
            else:
                return None
            axis += 1
    except IndexError:
        return None
    if axis < len(stored):
        shape += stored[axis:]
    return (_subscripts.get(form) or _subscript(form), bounds, shape) if axis else None
