"""A float result has the same bits however the work is split, fed or joined."""

import functools

import numpy as np
import pytest

from support.abi import MAX_IN_FLIGHT
from support.binding import Streamed

from .rig import PLACES, Case, Rig
from .samples import random_array

PROGRAMS = {
    "whole": ("s = sum(x); n = sqrt(sum((x - y)**2)); i = argmax(x)", (1_000_003,)),
    "two_passes": ("var(x)", (300_007,)),
    "long_rows": ("sum(x*y, axis=1)", (3, 200_003)),
    "short_rows": ("sum(x*y, axis=1)", (2003, 101)),
    "long_columns": ("sum(x*y, axis=0)", (100_003, 5)),
    "short_columns": ("sum(x*y, axis=0)", (101, 2003)),
    "strided": ("sum(x.T[::-1] * y.T)", (503, 401)),
    "rows_then_map": ("exp(x) / sum(exp(x), axis=1, keepdims=True)", (67, 3001)),
    "map": ("tanh(x)*y + 1", (200_003,)),
}


@functools.cache
def case_of(name):
    """The magnitudes vary, so that another order of adding would round differently."""
    program, shape = PROGRAMS[name]
    rng = np.random.default_rng(1)
    scale = np.exp(rng.uniform(-4, 0, shape)).astype(np.float32)
    return Case(program, {n: random_array(rng, "float32", shape, centre=1) * scale for n in "xy"})


def assert_same_bits(got, expected, what):
    __tracebackhide__ = True
    for name, array in expected.items():
        differs = np.flatnonzero(got[name] != array)
        assert got[name].tobytes() == array.tobytes(), (
            f"{what}: {name} differs at {differs[:4]}: "
            f"{got[name].flat[differs[:4]]} and {array.flat[differs[:4]]}"
        )


@pytest.mark.parametrize(
    "flags",
    ["--slice-bytes 1 --threads 3", "--slice-bytes 300000 --threads 7", "--threads 1"],
)
def test_slices_and_threads(rig, start_daemon, device, flags):
    with start_daemon(device, *flags.split()).connect() as connection:
        other = Rig(connection)
        for turn, name in enumerate(PROGRAMS):
            case = case_of(name)
            assert_same_bits(other.run(case, PLACES[turn % 2]), rig.run(case, "device"), name)


def fed_results(stream, case, wrap):
    results = {name: np.full_like(stored, 77) for name, stored in case.stored.items()}
    inputs = {name: wrap(array) for name, array in case.inputs.items()}
    stream.run(case.program, inputs, {name: wrap(array) for name, array in results.items()})
    return results, inputs


@pytest.mark.parametrize("name", PROGRAMS)
def test_streamed_and_ordinary_arrays(rig, name):
    case = case_of(name)
    expected = rig.run(case, "host")
    assert_same_bits(fed_results(rig.stream, case, Streamed)[0], expected, "streamed")
    assert_same_bits(fed_results(rig.stream, case, np.asarray)[0], expected, "ordinary memory")


@pytest.mark.tiles
def test_a_sum_that_is_fed_in_many_pieces(rig, rng):
    case = Case("sum(x)", {"x": rng.random(12_000_007, np.float32)})
    results, inputs = fed_results(rig.stream, case, Streamed)
    assert len(inputs["x"].pieces) > 1
    assert_same_bits(results, rig.run(case, "device"), "streamed")


@pytest.mark.tiles
def test_a_last_piece_that_is_shorter_than_the_tail(connection, stream, place):
    """An output that starts off a cache line moves the tail back into the piece before."""

    def negate(size):
        x = Streamed(np.arange(1, size + 1, dtype=np.float32))
        with connection.buffer(16 + 4 * size, place) as buffer:
            out = buffer.view("float32", (size,), offset=16)
            stream.run("-x", {"x": x}, {"out": out})
            np.testing.assert_array_equal(stream.get(out), -x.array)
        return x.pieces

    start = negate(2**18)[-1][0]
    assert negate(start + 3)[-1] == (start, 3)


@pytest.mark.tiles
@pytest.mark.parametrize("program", ["sum(x*s)", "x*s + 1", "sum(x.reshape(-1, 4) * s, axis=0)"])
def test_many_calls_in_flight(rig, rng, place, program):
    """Calls of one kernel from several streams, which the worker may join into one launch."""
    sizes = 4 * rng.choice([2, 50, 257, 1025, 9001], 2 * MAX_IN_FLIGHT + 9)
    cases = [
        Case(program, {"x": random_array(rng, "float32", size, centre=3), "s": 1 + turn / 7})
        for turn, size in enumerate(sizes)
    ]
    alone = [rig.run(case, place) for case in cases]

    arena = rig.arenas[place]
    arena.clear()
    calls = [rig.lay_out(case, place) for case in cases]
    before = arena.send()
    streams = [rig.stream.connection.stream() for _ in range(3)]
    chosen = [streams[0] if turn % 2 else streams[turn % 3] for turn in range(len(calls))]
    tickets = [stream.submit(program, *call) for stream, call in zip(chosen, calls, strict=True)]
    for stream, ticket in zip(chosen, tickets, strict=True):
        stream.wait(ticket)
    for stream in streams:
        stream.close()

    together, damage = arena.collect(dict(enumerate(out["out"] for _, out in calls)), before)
    assert not damage
    assert_same_bits(together, dict(enumerate(results["out"] for results in alone)), "in flight")


def test_calls_in_flight_see_their_streams_earlier_results(stream, place):
    x, total = stream.put(np.arange(3001), place), stream.put(np.int64(0), place)
    tickets, expected = [], np.arange(3001)
    for turn in range(MAX_IN_FLIGHT):
        tickets.append(stream.submit("x*3 + s", {"x": x, "s": turn}, {"out": x}))
        expected = expected * 3 + turn
        if turn % 5 == 0:
            tickets.append(stream.submit("sum(x)", {"x": x}, {"out": total}))
            tickets.append(stream.submit("x ^ t", {"x": x, "t": total}, {"out": x}))
            expected ^= expected.sum()
    for ticket in tickets:
        stream.wait(ticket)
    np.testing.assert_array_equal(stream.get(x), expected)
