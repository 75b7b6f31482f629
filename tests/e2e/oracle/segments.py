"""The ufuncs' reduceat(). A segment is as accurate as a reduction of its elements alone."""

import numpy as np

from .promotion import stand_in, stands_for
from .values import EITHER_SIGN, Value, as_index, cast, converted, resolution, rounding

OVER_SEGMENTS = "add multiply minimum maximum fmin fmax logical_and logical_or".split()


def reduceat(ufunc, x, indices, axis=0, dtype=None):
    starts = as_index(indices)

    def over(array, by=np.add):
        return by.reduceat(array, starts, axis, array.dtype)

    default = stands_for(ufunc.reduceat(np.ones(1, stand_in(x.dtype)), [0]).dtype, x.dtype)
    x = cast(x, dtype.name if dtype else default) if dtype or default == "bool" else x
    x = x if dtype else converted(x, default)
    if x.kind not in "fc":
        return Value(x.dtype, over(x.data, ufunc), over(x.bound))

    data, counts = over(x.wide, ufunc).astype(x.data.dtype), over(np.ones(x.shape))
    if ufunc is np.add:
        magnitude = over(np.abs(x.wide))
        error = rounding(data, 2 + np.log2(counts + 1), magnitude)
        if x.error is None and np.all(x.data == np.rint(x.data)):
            error = np.where(magnitude * resolution(data).eps < 1, 0, error)
        error = np.where(counts > 1, error, 0) + over(x.bound)
    elif ufunc is np.multiply:
        relative = over(np.where(x.bound > 0, x.bound / np.abs(x.wide), 0))
        inherited = np.where(relative > 0, np.expm1(relative) * np.abs(data), 0)
        error = rounding(data, 2 * counts) + np.where(np.isnan(inherited), np.inf, inherited)
    else:
        error = over(x.bound, np.maximum) + EITHER_SIGN * ((data == 0) | (x.kind == "c"))
    return Value(x.dtype, data, error)
