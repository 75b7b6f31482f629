"""Each way in which the skeletons over views move their operands."""

import numpy as np
import pytest

from support.binding import Streamed

from .rig import Case, Layout
from .samples import whole_numbers

pytestmark = pytest.mark.sanitize

ONE_OF_EACH_SIZE = ["int8", "float16", "float32", "int64", "complex128"]
WHOLE, RAGGED = (80, 336), (83, 331)

# Programs over two matrices of one shape.
VIEWS = {
    "row_and_column": "a * b[0] + b[:, :1]",
    "many_rows": "(a[:80] - b[0]) * b[1] + b[2] * b[3]",
    "reversed": "a[::-1, ::-1] - b",
    "reversed_rows": "a[:, ::-1] - b",
    "stencil": "a[1:-1, 2:] + a[:-2, 1:-1] - b[2:, :-2]",
    "steps": "a[:, :320:2] - b[:, 319::-2]",
    "wide_steps": "a[:, :192:3] - b[:, :320:5]",
    "pairs": "where(arange(2) == 0, a[..., None], b[..., None])",
    "triples": "a[:, ::-1, None] * b[0, :3]",
    "swapped_pairs": "a[:80, :320].reshape(80, -1, 2)[..., ::-1] + 1",
    "channels_first": "transpose(a[:80, :288].reshape(80, -1, 3), (2, 0, 1)) * b[:3, :1, None]",
    "channels_last": "transpose(a[:80].reshape(4, 20, -1), (1, 2, 0)) + 1",
    "counter": "where(arange(320) % 3 > arange(80)[:, None] % 2, a[:80, :320], b[:80, :320])",
    "transposed": "a.T + 1",
    "transposed_and_not": "a[:80, :80].T[::-1, ::-1] - b[:80, :80]",
    "permuted": "transpose(a[:80].reshape(5, 16, -1), (2, 0, 1)) - b[0, :, None, None]",
    "column_sums": "s = sum(a*b[0], axis=0); t = max(b[:, ::-1], axis=0)",
    "channel_sums": "s = sum(a[:80].reshape(2, -1, 4) * b[0, :4], axis=1)",
    "channel_positions": "i = argmin(a.reshape(-1)[:26403].reshape(-1, 3)[::-1], axis=0)",
    "channels_of_a_crop": "sum(a[:, :288].reshape(-1, 96, 3)[1:], axis=(0, 1))",
    "stacked": "where(arange(2)[:, None, None] == 0, a, b)",
    "column_positions": "argmax(a[:80].reshape(2, 40, -1), axis=1)",
}


def check_views(rig, rng, program, dtype):
    for shape, places in (WHOLE, ["device"]), (RAGGED, ["device", "host"]):
        case = Case(program, {name: whole_numbers(rng, dtype, shape) for name in "ab"})
        for shifts in (0, 0, 0), (1, 2, 3):
            case.layouts = dict(zip(["a", "b", "out"], map(Layout, shifts), strict=True))
            for place in places:
                rig.run(case, place)


def views_and_dtypes():
    """Each costs several compiles, so only the transposes get every size of element."""
    for turn, name in enumerate(VIEWS):
        chosen = [ONE_OF_EACH_SIZE[turn % 2], ONE_OF_EACH_SIZE[2 + turn % 3]]
        yield from (
            (name, dtype) for dtype in (ONE_OF_EACH_SIZE if name == "transposed" else chosen)
        )


@pytest.mark.parametrize(("name", "dtype"), list(views_and_dtypes()))
def test_views(rig, rng, name, dtype):
    check_views(rig, rng, VIEWS[name], dtype)


@pytest.mark.parametrize("shape", [(20_003, 336), (20_003, 331), (2_000_003, 3)], ids=str)
def test_columns_of_many_batches_and_tiles(stream, rng, shape):
    a = rng.integers(-128, 128, shape, np.int8)
    got = stream.evaluate("s = sum(a, axis=0)", a=stream.put(a, "device"))
    np.testing.assert_array_equal(got["s"], a.sum(axis=0))


@pytest.mark.parametrize("program", ["a[::-1, ::-1] + 0", "a.T + 0"])
def test_outputs_of_different_widths_and_layouts(rig, rng, program):
    for shape in WHOLE, RAGGED:
        case = Case(
            f"y = {program}; wide = float64(y); odd = y > 0",
            {"a": whole_numbers(rng, "int16", shape)},
        )
        for layouts in {}, {"y": Layout(1, padding=3), "odd": Layout(order=(1, 0))}:
            case.layouts = layouts
            rig.run(case, "device")


@pytest.mark.gpu
@pytest.mark.parametrize(
    "program", ["a[::-1]", "a.T", "where(arange(2) == 0, a[..., None], a[::-1, :, None])"]
)
def test_moved_halves_keep_their_bits(stream, program):
    bits = np.arange(1 << 16, dtype=np.uint16).reshape(256, 256)
    moved = stream.evaluate(program, a=bits.view(np.float16))["out"]
    np.testing.assert_array_equal(moved.view(np.uint16), stream.evaluate(program, a=bits)["out"])


@pytest.mark.parametrize(
    "program",
    [
        "where(require(a > 0, 'no'), a, 0)[:, ::-1]",
        "require(a.T > 0, 'no')",
        "sum(require(a > 0, 'no'), axis=0)",
    ],
)
def test_no_check_looks_past_the_end_of_a_row(stream, program):
    padded = np.zeros((70, 144), np.int8)
    padded[1:-1, 3:134] = 1
    result = stream.evaluate(program, a=stream.put(padded, "device")[1:-1, 3:134])["out"]
    assert result.all()


@pytest.mark.parametrize(
    ("program", "expected"),
    [
        ("a.T + 1", lambda a: a.T + 1),
        ("a - a[0]", lambda a: a - a[0]),
        ("a[:, ::-1] + 1", lambda a: a[:, ::-1] + 1),
        ("a[..., None] + int32(arange(2))", lambda a: a[..., None] + np.arange(2, dtype=np.int32)),
    ],
    ids=["transposed", "folded", "reversed", "pairs"],
)
@pytest.mark.parametrize("width", [2048, 2051])
def test_streamed_outputs(stream, rng, program, expected, width):
    a = rng.integers(-99, 99, (2200, width), np.int32)
    out = Streamed(np.empty(expected(a).shape, np.int32))
    stream.run(program, {"a": a}, {"out": out})
    assert len(out.pieces) > 1
    np.testing.assert_array_equal(out.array, expected(a))
