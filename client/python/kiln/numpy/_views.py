"""Which elements of its memory an array has, and how a program says so.

NumPy works views out, on a ghost: an array with the view's shape and strides, whose elements take
one byte and have no fields, so that nothing reads them.
"""

import functools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._errors import LimitError
from .._library import MAX_DIMS
from .._operand import address_of

Shape = tuple[int, ...]
Phrase = tuple[str, tuple[Any, ...]]  # an expression with a {} for each of these arguments

_ANCHOR = np.empty(1, np.dtype({"names": [], "formats": [], "itemsize": 1}))
_ORIGIN = address_of(_ANCHOR)


def dense_strides(shape: Shape) -> Shape:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


class View:
    """Never changes. Strides and offsets count elements."""

    __slots__ = ("frame", "ghost", "is_regular", "numbers", "offset", "shape", "size", "text")

    def __init__(self, ghost: NDArray[Any], frame: Shape, stored: Shape) -> None:
        """The memory has the shape `stored`. The view may be a slice of it in the shape `frame`."""
        if ghost.ndim > MAX_DIMS:
            raise LimitError(f"an array has {ghost.ndim} dimensions; the limit is {MAX_DIMS}")
        self.ghost, self.frame, self.shape, self.size = ghost, frame, ghost.shape, ghost.size
        self.offset = address_of(ghost) - _ORIGIN
        phrase = self._as_slice(stored) or self._as_run()
        # A program can assign to views of it. It may take memory of no dimensions for a scalar.
        self.is_regular = phrase is not None and stored != ()
        # The first {} is for the memory.
        self.text, self.numbers = phrase or self._as_gather()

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
        starts = [self.offset // unit % room for unit, room in zip(units, frame, strict=True)]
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


@functools.lru_cache(4096)
def whole(shape: Shape) -> View:
    ghost = np.lib.stride_tricks.as_strided(_ANCHOR, shape, dense_strides(shape))
    return View(ghost, shape, shape)


_KEPT_VIEWS = 16384
_views: dict[object, View] = {}


def view_of(ghost: NDArray[Any], frame: Shape, stored: Shape) -> View:
    key = address_of(ghost), ghost.shape, ghost.strides, ghost.flags.writeable, frame, stored
    view = _views.get(key)
    if view is None:
        if len(_views) >= _KEPT_VIEWS:
            _views.clear()
        is_whole = ghost.flags.c_contiguous and ghost.size == math.prod(stored)
        view = _views[key] = View(ghost, ghost.shape if is_whole else frame, stored)
    return view
