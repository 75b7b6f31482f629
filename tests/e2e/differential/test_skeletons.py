"""A small sample of each kernel skeleton, with ragged edges and several tiles."""

import pytest

from .rig import Case, Layout
from .samples import whole_numbers

pytestmark = pytest.mark.sanitize

# The program, the shapes of its inputs, and how far each array is shifted.
SKELETONS = {
    "map": ("a + 3*b", [(5,), (70_001,)], {"a": 1, "b": 1, "out": 1}),
    "map_out_of_step": ("a + 3*b", [(70_001,)], {"a": 1, "b": 2}),
    "strided_map": ("a[::-1] - b[:, :1]", [(131, 67)], {}),
    "transposing_map": ("a.T * 2", [(131, 67)], {"out": 1}),
    "whole_reduction": ("s = sum(a*b); i = argmax(a)", [(5,), (300_001,)], {"a": 1, "b": 1}),
    "rows": ("s = sum(a, axis=1); i = argmin(b, axis=1)", [(301, 7), (3, 70_001)], {"a": 1}),
    "columns": ("s = sum(a, axis=0); i = argmin(b, axis=0)", [(7, 301), (20_001, 3)], {"a": 1}),
    "select": ("a[a != b[::-1]]", [(5,), (70_001,)], {"a": 1, "out": 1}),
    "segments": (
        "s = add.reduceat(a, arange(7)**5 % a.shape[1], 1); m = maximum.reduceat(b, [0, 2, 1])",
        [(3, 70_001), (2001, 5)],
        {"a": 1},
    ),
    "phases": ("a - max(b, axis=1, keepdims=True)", [(67, 131)], {}),
}


@pytest.mark.parametrize("dtype", ["int8", "bfloat16", "float32", "complex128"])
@pytest.mark.parametrize("skeleton", SKELETONS)
def test_skeleton(rig, rng, skeleton, dtype):
    program, shapes, shifts = SKELETONS[skeleton]
    layouts = {name: Layout(shift) for name, shift in shifts.items()}
    for shape in shapes:
        inputs = {name: whole_numbers(rng, dtype, shape) for name in "ab"}
        selected = ("out",) if skeleton == "select" else ()
        rig.check(Case(program, inputs, layouts=layouts, selected=selected))
