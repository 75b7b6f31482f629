"""Misaligned, strided, broadcast, sliced, empty and in-place arrays."""

import itertools

import numpy as np
import pytest

from .rig import PLACES, Case, Layout
from .samples import random_array, whole_numbers

ONE_OF_EACH_SIZE = ["int8", "float16", "float32", "int64", "complex128"]


@pytest.mark.tiles
@pytest.mark.parametrize("dtype", ONE_OF_EACH_SIZE)
def test_each_array_misaligned_in_its_own_way(rig, rng, dtype):
    shifts = [s for s in (0, 1, 2, 3, 8, 15) if s * np.dtype(dtype).itemsize < 16 or s == 1]
    for size in (5, 4133):
        inputs = {name: whole_numbers(rng, dtype, size) for name in "ab"}
        cases = [Case("a + 3*b", inputs), Case("sum(a*b)", inputs)]
        for turn, chosen in enumerate(itertools.product(shifts, repeat=3)):
            for case in cases:
                case.layouts = dict(zip(["a", "b", "out"], map(Layout, chosen), strict=True))
                rig.run(case, PLACES[turn % 2])


@pytest.mark.tiles
def test_misaligned_arrays_of_different_widths(rig, rng):
    inputs = {"a": random_array(rng, "int8", 5003), "b": random_array(rng, "float64", 5003)}
    case = Case("wide = a*b; narrow = a > b; middle = int16(a) << 3", inputs)
    for _ in range(12):
        case.layouts = {n: Layout(int(rng.integers(16))) for n in [*inputs, *case.results]}
        rig.check(case)


@pytest.mark.parametrize("dtype", ONE_OF_EACH_SIZE)
def test_transposes(rig, rng, dtype):
    for shape in [(2, 3), (31, 33), (32, 32), (64, 129), (257, 65), (3, 2051), (2051, 3)]:
        a, b = whole_numbers(rng, dtype, shape, -99, 99), whole_numbers(rng, dtype, shape[::-1])
        rig.check(Case("a.T - b", {"a": a, "b": b}))
        rig.check(Case("a - b", {"a": a, "b": b.T}, layouts={"out": Layout(1, (1, 0))}))


def test_eight_dimensions_that_do_not_merge(rig, rng):
    a = random_array(rng, "int32", (2, 3, 2, 3, 2, 3, 2, 5))
    layouts = {
        "a": Layout(1, (7, 0, 6, 1, 5, 2, 4, 3), (1, -1, 1, 2, -1, 1, 1, -2)),
        "y": Layout(order=(3, 2, 1, 0, 7, 6, 5, 4), padding=1),
    }
    program = "y = a*a; s = sum(a, axis=(0, 2, 4, 6)); i = argmax(a)"
    rig.check(Case(program, {"a": a}, layouts=layouts))


@pytest.mark.parametrize(
    "shapes",
    [
        [(), (1000,)],
        [(1,), (1000,)],
        [(), ()],
        [(70, 1), (131,)],
        [(70, 131), (131,)],
        [(70, 131), (70, 1)],
        [(5, 1, 7, 1), (6, 1, 9)],
        [(0,), (1,)],
        [(3, 0, 2), (2,)],
    ],
    ids=str,
)
def test_broadcasting(rig, rng, shapes):
    a, b = (random_array(rng, "float32", shape) for shape in shapes)
    rig.check(Case("both = a - 2*b; alone = -a; total = sum(rint(a*b))", {"a": a, "b": b}))


def test_strides_of_zero(rig, rng):
    row = random_array(rng, "int32", 300)
    inputs = {"a": np.broadcast_to(row, (70, 300)), "b": np.broadcast_to(row[:70, None], (70, 300))}
    layouts = {"a": Layout(steps=(0, 1)), "b": Layout(steps=(1, 0))}
    program = "d = a - b; s = sum(a, axis=0); t = sum(b); i = argmax(a)"
    rig.check(Case(program, inputs, layouts=layouts))


@pytest.mark.parametrize(
    "program",
    [
        "v[1:] - v[:-1]",
        "v[::-1] + v",
        "v[-5:2:-3] * v[7]",
        "v[5:5] + 1",
        "v[-9999:9999:2] + 0",
        "v[:, None] * v[None, :40]",
        "m[1:-1, 2:] + m[:-2, 1:-1] + m[2:, :-2]",
        "m[..., -1] + m[:, 0]",
        "m[::-2, ::3].T[1:] + 1",
        "sum(m.T[::-1], axis=0)",
        "transpose(c, (1, 2, 0)) * 2",
        "c.transpose(2, 0, 1)[0] * 2",
        "reshape(m, (-1, 4)) - 1",
        "m.T.reshape(8, -1) - 1",
        "argmax(v.reshape(25, 4), axis=1)",
    ],
)
def test_views_in_programs(rig, rng, program):
    shapes = {"v": 100, "m": (36, 38), "c": (4, 5, 6)}
    inputs = {name: random_array(rng, "int32", shape) for name, shape in shapes.items()}
    rig.check(Case(program, inputs))
    rig.check(Case(program, inputs, layouts={"v": Layout(steps=(-2,)), "m": Layout(3, (1, 0))}))


IN_PLACE = {
    "map": ("p = x*2 + y", {"p": "x"}),
    "swap": ("p = y + 0; q = x + 0", {"p": "x", "q": "y"}),
    "used_later": ("p = x + 1; q = x*y; total = sum(x)", {"p": "x"}),
    "after_a_reduction": ("p = x - max(x, axis=1, keepdims=True)", {"p": "x"}),
    "reversed": ("p = x[::-1, ::-1] - y", {"p": "x"}),
    "transposed": ("p = x.T + x", {"p": "x"}),
    "own_first_row": ("p = x - x[0]", {"p": "x"}),
}


@pytest.mark.parametrize("name", IN_PLACE)
def test_in_place(rig, rng, name):
    program, in_place = IN_PLACE[name]
    inputs = {name: random_array(rng, "int32", (401, 401)) for name in "xy"}
    case = Case(program, inputs, in_place=in_place)
    for layout in (Layout(), Layout(1), Layout(2, (1, 0), (1, -1), 3)):
        case.layouts = {"x": layout}
        rig.check(case)


def test_outputs_may_interleave_with_inputs_and_each_other(rig, rng, place):
    arena = rig.arenas[place]
    arena.clear()
    table = random_array(rng, "int16", (3001, 4))
    view = arena.put(table)
    arena.send()
    inputs, outputs = {"a": view[:, 0], "b": view[:, 2]}, {"s": view[:, 1], "d": view[:, 3]}
    rig.stream.run("s = a + b; d = a - b", inputs, outputs)
    arena.fetch()
    a, b = table[:, 0], table[:, 2]
    np.testing.assert_array_equal(view, np.stack([a, a + b, b, a - b], axis=1))


@pytest.mark.tiles
@pytest.mark.parametrize("size", [1, 17, 4096, 4099])
def test_arrays_that_fill_their_buffers(stream, rng, place, size):
    """There is no guard here to absorb a read or write beyond either end."""
    a = random_array(rng, "int8", size)
    given, out = stream.put(a, place), stream.put(~(a + 1), place)
    total = np.zeros((), np.int64)
    stream.run("out = a + 1; total = sum(a)", {"a": given}, {"out": out, "total": total})
    np.testing.assert_array_equal(stream.get(out), a + 1)
    assert total == a.sum()


def test_host_device_and_ordinary_memory_in_one_call(stream, rng):
    a, b, c = (random_array(rng, "int32", 10_007) for _ in range(3))
    inputs = {"a": stream.put(a, "host"), "b": stream.put(b, "device"), "c": c}
    outputs = {"p": stream.put(a, "device"), "q": stream.put(a, "host"), "r": a.copy()}
    stream.run("p = a + c; q = b*c; r = a - b", inputs, outputs)
    np.testing.assert_array_equal(stream.get(outputs["p"]), a + c)
    np.testing.assert_array_equal(outputs["q"], b * c)
    np.testing.assert_array_equal(outputs["r"], a - b)
