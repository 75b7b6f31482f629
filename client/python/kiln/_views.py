"""NumPy's basic indexing, as it changes a layout."""

import operator
from typing import Any

import numpy as np

from . import _library as lib
from ._errors import LimitError
from ._operand import Layout


def _position(item: Any, axis: int, length: int) -> int:
    if isinstance(item, bool | np.bool_ | np.ndarray) or not hasattr(item, "__index__"):
        raise IndexError(
            f"a device array is indexed by ints, slices, None and ..., not by "
            f"{type(item).__name__}; a program can do more, as in evaluate('x[i]', x=x, i=i)"
        )
    position = operator.index(item)
    if not -length <= position < length:
        raise IndexError(f"index {position} is out of bounds for axis {axis} with size {length}")
    return position % length


def indexed(layout: Layout, index: Any) -> tuple[Layout, int]:
    """The view's layout, and how many bytes further on it starts."""
    items = list(index) if isinstance(index, tuple) else [index]
    ellipses = [at for at, item in enumerate(items) if item is Ellipsis]
    unmentioned = len(layout.shape) - sum(item is not None for item in items) + len(ellipses)
    if len(ellipses) > 1:
        raise IndexError("an index can have only one '...'")
    if unmentioned < 0:
        raise IndexError(f"too many indices for shape {layout.shape}")
    at = ellipses[0] if ellipses else len(items)
    items[at : at + 1] = [slice(None)] * unmentioned

    shape, strides, offset, axis = [], [], 0, 0
    for item in items:
        if item is None:
            shape.append(1)
            strides.append(0)
            continue
        length, stride = layout.shape[axis], layout.strides[axis]
        if isinstance(item, slice):
            taken = range(length)[item]
            offset += taken.start * stride
            shape.append(len(taken))
            strides.append(stride * taken.step if len(taken) > 1 else stride)
        else:
            offset += _position(item, axis, length) * stride
        axis += 1
    if len(shape) > lib.MAX_DIMS:
        raise LimitError(f"the view has {len(shape)} dimensions; the limit is {lib.MAX_DIMS}")
    return Layout(lib.VIEW, layout.dtype, tuple(shape), tuple(strides)), 0 if 0 in shape else offset


def transposed(layout: Layout) -> Layout:
    return Layout(lib.VIEW, layout.dtype, layout.shape[::-1], layout.strides[::-1])
