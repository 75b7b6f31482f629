"""Large host arrays, which a GPU copies in chunks: their edges, their order and their bits."""

import functools

import numpy as np
import pytest

from support.daemons import Daemon

from .rig import Case, Layout, Rig
from .test_same_bits import assert_same_bits

pytestmark = pytest.mark.gpu

BYTES = 17 << 20  # of one array: more than a GPU uses in place, and several pinned pieces
ARENA_BYTES = 6 * BYTES


@pytest.fixture(scope="module", params=[(), ("--slice-bytes", 300_000)], ids=["usual", "thin"])
def large_rig(request, device, cache_dir):
    daemon = Daemon(device, cache_dir, *request.param)
    with daemon.connect() as connection:
        yield Rig(connection, ARENA_BYTES)
    daemon.stop()


@functools.cache
def integers(dtype, extra, seed=0):
    length = BYTES // np.dtype(dtype).itemsize + extra
    return np.random.default_rng(seed).integers(-100, 100, length).astype(dtype)


@pytest.mark.parametrize("dtype", ["int8", "float32"])
@pytest.mark.parametrize(
    ("extra", "shifts"),
    [(0, (0, 0)), (1, (0, 0)), (-3, (1, 0)), (5, (0, 1)), (1, (4, 4)), (17, (3, 7)), (2, (64, 64))],
)
def test_a_map_writes_its_elements_and_no_others(large_rig, dtype, extra, shifts):
    x = integers(dtype, extra)
    layouts = {"x": Layout(shifts[0]), "out": Layout(shifts[1])}
    large_rig.run(Case("x*3 + 1", {"x": x}, layouts=layouts, known={"out": x * 3 + 1}), "host")


@pytest.mark.parametrize("shift", [0, 4])
@pytest.mark.parametrize(
    "program",
    [
        "out = x[1:] - x[:-1]",
        "out = x[:2500000] + x[-2500000:]",
        "out = x - x[7]",
        "out = x - max(x)",
        "out = x + y; other = x > y",
        "out = x[::-1] + y",
    ],
)
def test_several_uses_of_an_array(large_rig, program, shift):
    inputs = {"x": integers("int32", 9), "y": integers("int32", 9, 1)}
    known = {}
    exec(program, {"max": np.max, **inputs}, known)
    layouts = dict.fromkeys([*inputs, *known], Layout(shift))
    large_rig.run(Case(program, inputs, layouts=layouts, known=known), "host")


@pytest.mark.parametrize("shift", [0, 1, 4])
def test_in_place(large_rig, shift):
    x = integers("int32", 5)
    case = Case(
        "x*3", {"x": x}, layouts={"x": Layout(shift)}, in_place={"out": "x"}, known={"out": x * 3}
    )
    large_rig.run(case, "host")


@pytest.mark.parametrize("shifts", [(0, 0), (1, 1), (1, 2)])
def test_a_reduction_has_the_bits_that_it_has_on_the_device(large_rig, rng, shifts):
    x, y = rng.random((2, BYTES // 4 + 11), np.float32)
    results = {}
    for place, arena in large_rig.arenas.items():
        arena.clear()
        inputs = {"x": arena.put(x, Layout(shifts[0])), "y": arena.put(y, Layout(shifts[1]))}
        arena.send()
        results[place] = large_rig.stream.evaluate("s = sum(x*y); i = argmax(x + y)", **inputs)
    assert_same_bits(results["host"], results["device"], "copied")
    assert results["host"]["i"] == np.argmax(x + y)
    assert results["host"]["s"] == pytest.approx(np.sum(x * y, dtype=np.float64), rel=1e-6)


def test_calls_in_flight_see_what_earlier_ones_have_yet_to_download(large_rig):
    """Each call begins with the elements that the one before it writes last."""
    length, tail = BYTES // 4, 1024
    expected = np.arange(4 * length, dtype=np.int32)
    streams = [large_rig.stream.connection.stream() for _ in range(2)]
    arrays = [stream.put(expected) for stream in streams]
    spans = []
    for first in range(0, 3 * length, length - tail):
        spans += [slice(first, first + length), slice(first + length - tail, first + length)]
    spans = spans[::2] + spans

    tickets = []
    for turn, span in enumerate(spans):
        expected[span] = expected[span] * 3 + turn
        for stream, x in zip(streams, arrays, strict=True):
            call = ({"x": x[span], "s": turn}, {"out": x[span]})
            tickets.append((stream, stream.submit("x*3 + s", *call)))
    for stream, ticket in tickets:
        stream.wait(ticket)
    for x in arrays:
        assert np.array_equal(x, expected)


def test_only_copies_count_as_transfers(large_rig):
    stream = large_rig.stream
    x = stream.put(integers("float32", 0))
    large, small = (stream.run("x + 1", {"x": v}, {"out": v}) for v in (x, x[:1000]))
    assert large.transfer_us > 0
    assert large.kernel_us > 0
    assert small.transfer_us == 0
