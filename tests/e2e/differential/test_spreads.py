"""var and std of arrays that are large enough to be read only once."""

import numpy as np
import pytest

from .rig import Case, Layout
from .samples import random_array

# The shape and the axes.
WAYS = {
    "whole": ((400_009,), None),
    "long_rows": ((2, 350_003), 1),
    "columns": ((5003, 61), 0),
    "short_columns": ((2, 140_001), 0),
    "channels": ((301, 299, 3), (0, 1)),
    "around": ((7, 33, 1301), (0, 2)),
}


@pytest.mark.parametrize(
    ("way", "dtype"),
    [*zip(WAYS, ["bfloat16", "float32", "int16", "float32", "float16", "float64"], strict=True)],
)
def test_a_variance_shares_its_pass(rig, rng, way, dtype):
    shape, axis = WAYS[way]
    program = f"m = mean(x, {axis}); s = std(x, {axis}, ddof=1)"
    inputs = {"x": random_array(rng, dtype, shape, centre=3)}
    rig.check(Case(program, inputs, layouts={"x": Layout(1)}), ["device"])


def spoilt(rng, shape, dtype):
    """Data on which the textbook's one-pass formulas lose their digits."""
    noise = rng.standard_normal(shape)
    far = 0.01 / np.finfo(dtype).eps
    with_outlier = noise.copy()
    with_outlier[(0,) * len(shape)] = 1e6
    trend = np.arange(noise.size).reshape(shape)
    return [x.astype(dtype) for x in (far + noise, with_outlier, far + trend, 0 * noise + 0.1)]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("way", ["whole", "long_rows", "columns", "channels"])
def test_no_mean_or_outlier_costs_digits(stream, rng, way, dtype):
    shape, axis = WAYS[way]
    for x in spoilt(rng, shape, dtype):
        exact = x.astype(np.longdouble) - x.flat[-1]
        got = stream.evaluate(f"var(x, {axis})", x=x)["out"]
        np.testing.assert_allclose(got, exact.var(axis), rtol=200 * np.finfo(dtype).eps)


@pytest.mark.parametrize("way", ["whole", "columns"])
def test_what_is_not_finite_gives_what_numpy_does(stream, way):
    shape, axis = WAYS[way]
    for place in 0, 1234, 4999, -1:
        for value, want in (np.inf, np.nan), (-np.inf, np.nan), (np.nan, np.nan), (1e30, np.inf):
            x = np.ones(shape, np.float32)
            x[place] = value
            np.testing.assert_array_equal(stream.evaluate(f"var(x, {axis})", x=x)["out"], want)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("way", ["whole", "columns"])
def test_differences_that_overflow_give_infinity(stream, way, dtype):
    shape, axis = WAYS[way]
    for low, high in (0, 1), (1, 0), (1234, 4999), (-1, 0):
        x = np.ones(shape, dtype)
        x[low], x[high] = np.finfo(dtype).min, np.finfo(dtype).max
        np.testing.assert_array_equal(stream.evaluate(f"var(x, {axis})", x=x)["out"], np.inf)
