"""Runs operators, and compares their results with a float64 reference."""

import ml_dtypes
import numpy as np

from .binding import buffer_of
from .dtypes import as_dtype


def normal(shape, dtype, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(as_dtype(dtype))


def wide(array):
    return np.asarray(array).astype(np.float64)


def run_operator(stream, name, /, **arguments):
    """Its result, or a tuple of several. Arrays go in and come out by device buffers, and the
    outputs' start full of ones bits, so that an element that is not written shows."""
    copies = {
        key: stream.put(value, "device")
        for key, value in arguments.items()
        if isinstance(value, np.ndarray) and not buffer_of(value)
    }
    inputs = arguments | copies
    outputs = {}
    try:
        for key, (dtype, shape) in stream.describe(name, inputs).items():
            filler = np.full((*shape, dtype.itemsize), 0xFF, np.uint8).view(dtype).reshape(shape)
            outputs[key] = stream.put(filler, "device")
        stream.run(name, inputs, outputs)
        results = tuple(stream.get(view) for view in outputs.values())
    finally:
        for view in (*copies.values(), *outputs.values()):
            buffer_of(view).release()
    return results[0] if len(results) == 1 else results


def assert_close(got, want, dtype, *, ulps=8, scale=0.0):
    """`got` has this dtype, and is the float64 array `want` but for one rounding to it and `ulps`
    units in the last place of the dtype that it is computed in. Those are units of `scale` where
    that is larger than the element: give the size of the terms, where they may cancel. NaN and
    infinities must be in the same places; integers and bools must be equal."""
    dtype, want = as_dtype(dtype), np.asarray(want)
    assert (got.dtype, got.shape) == (dtype, want.shape)
    if dtype.kind in "biu":
        np.testing.assert_array_equal(got, want)
        return
    stored = ml_dtypes.finfo(dtype)
    computed = np.finfo(np.float64 if dtype == np.float64 else np.float32)
    with np.errstate(all="ignore"):
        got, rounded = wide(got), wide(want.astype(dtype))
        bound = float(stored.eps) / 2 * abs(want) + float(stored.smallest_subnormal)
        bound = bound + ulps * float(computed.eps) * np.fmax(abs(want), scale)
        near = np.isfinite(want) & np.isfinite(got) & (abs(got - want) <= bound)
    wrong = ~(near | (got == rounded) | (np.isnan(got) & np.isnan(rounded)))
    if wrong.any():
        at = tuple(int(i) for i in np.argwhere(wrong)[0])
        raise AssertionError(
            f"{wrong.sum()} of {wrong.size} elements are wrong; at {at}, {got[at]!r} is not "
            f"within {bound[at]:.3g} of {want[at]!r}"
        )
