"""Large reductions over all pairs of two arrays' rows, and over arrays that lie crosswise."""

import numpy as np
import pytest

from .rig import Case, Layout
from .samples import whole_numbers

pytestmark = pytest.mark.sanitize

# Small whole numbers give the same in any order, so NumPy's own results are the right ones.
PAIRS = {
    "distances": ("sum((a[:, None] - b)**2, axis=-1)", (331, 67), (197, 67)),
    "short_rows": ("max(abs(a[:, None] - b), axis=-1)", (1201, 3), (1171, 3)),
    "thin": ("sum(a[:, None] * b, axis=-1) + a[:, :1]", (3001, 129), (11, 129)),
    "thin_first": ("sum(a[:, None] * b * b[0], axis=-1)", (11, 129), (3001, 129)),
    "product": ("sum(a[:, :, None] * b, axis=1)", (331, 67), (67, 197)),
    "gram": ("sum(a[:, :, None] * b[::-1, None], axis=0)", (257, 131), (257, 127)),
    "batched": ("min(a[:, :, None] + b[:, None], axis=-1)", (5, 150, 41), (5, 141, 41)),
    "positions": ("argmin(a[:, None] + b + arange(67) % 3, axis=-1)", (331, 67), (197, 67)),
}
CROSSED = {
    "whole": ("sum(a * b.T)", (1031, 1021), (1021, 1031)),
    "extreme": ("max(a.T - b * a[0, :, None])", (17, 61_717), (61_717, 17)),
    "rows": ("sum(a * b.T, axis=1)", (301, 1021), (1021, 301)),
    "first": ("argmax(a + b.T, axis=1)", (301, 1021), (1021, 301)),
    "batched": ("sum(a * b.mT, axis=(1, 2))", (3, 701, 503), (3, 503, 701)),
    "middle": ("sum(a * b.transpose(2, 1, 0), axis=(0, 2))", (503, 3, 701), (701, 3, 503)),
}


def check(rig, rng, dtype, program, *shapes):
    a, b = (whole_numbers(rng, dtype, shape, -2, 2) for shape in shapes)
    known = {"out": np.asarray(eval(program, vars(np) | {"a": a, "b": b}))}
    layouts = {"a": Layout(1), "out": Layout(1)}
    rig.check(Case(program, {"a": a, "b": b}, layouts=layouts, known=known), ["device"])


@pytest.mark.parametrize("dtype", ["int8", "float32", "float64"])
@pytest.mark.parametrize("name", PAIRS)
def test_pairs(rig, rng, name, dtype):
    check(rig, rng, dtype, *PAIRS[name])


@pytest.mark.parametrize("dtype", ["int8", "float32"])
@pytest.mark.parametrize("name", CROSSED)
def test_crossed(rig, rng, name, dtype):
    check(rig, rng, dtype, *CROSSED[name])


@pytest.mark.parametrize(
    ("dtype", "shape"), [("float32", (3, 21, 11_003)), ("int16", (1, 64, 32_771))]
)
def test_short_columns_that_use_their_own_totals(rig, rng, dtype, shape):
    x, w = (whole_numbers(rng, dtype, each, -9, 9) for each in (shape, (shape[1], 1)))
    program = "(x - max(x * w, axis=1, keepdims=True)) * sum(x, axis=1, keepdims=True)"
    known = {"out": eval(program, vars(np) | {"x": x, "w": w})}
    rig.check(Case(program, {"x": x, "w": w}, layouts={"x": Layout(1)}, known=known))


@pytest.mark.parametrize("dtype", ["int8", "float32"])
@pytest.mark.parametrize("shape", [(999, 5, 6), (99, 33, 35), (9, 64, 32)], ids=str)
def test_batches_of_small_transposes(rig, rng, dtype, shape):
    check(rig, rng, dtype, "a + b.mT", shape, (shape[0], shape[2], shape[1]))
