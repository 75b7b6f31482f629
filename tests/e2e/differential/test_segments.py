"""add.reduceat and its kin."""

import concurrent.futures

import numpy as np
import pytest

from support.binding import KilnError, Streamed

from .rig import PLACES, Case, Rig, poison
from .samples import random_array, random_layout

CSR_TIMES_VECTOR = """
sums = add.reduceat(pad(data * x[indices], (0, 1)), indptr[:-1])
out = where(indptr[1:] > indptr[:-1], sums, 0)
"""


def start_patterns(rng, size):
    """In order and not, with segments that end on and beside the edges of every level's totals."""
    edges = [edge + side for edge in (64, 4096, 8192, 262_144) for side in (-1, 0, 1)]
    power_law = np.cumsum(np.minimum(rng.pareto(0.8, size) + 1, size).astype(int))
    patterns = [np.sort(rng.integers(0, size, size // mean + 1)) for mean in (3, 50, 700, 9000)]
    patterns += [
        [0],
        [size - 1],
        power_law[power_law < size],
        np.repeat([0, size // 2, size - 1], size // 9 + 1),
        rng.integers(0, size, 300),
        np.tile([0, size - 1], 40),
        [end for a in edges for b in edges if a < b < size for end in (a, b)] or [0],
    ]
    return [np.asarray(pattern, np.int64) for pattern in patterns if len(pattern)]


@pytest.mark.parametrize(
    ("shape", "axis"),
    [((1_200_011,), 0), ((3, 20_001), 1), ((20_001, 5), 0), ((2, 700, 33), 1), ((3001, 9), 1)],
)
def test_segments_of_any_length_in_any_order(rig, rng, shape, axis):
    x = rng.integers(-(2**31), 2**31, shape, np.int32)
    for turn, i in enumerate(start_patterns(rng, shape[axis])):
        known = {"out": np.add.reduceat(x, i, axis, np.int32)}
        case = Case(f"add.reduceat(x, i, {axis}, int32)", {"x": x, "i": i}, known=known)
        rig.check(case, [PLACES[turn % 2]])


def arrays(rng):
    return {
        "x": random_array(rng, "float32", (7, 600, 6)),
        "v": rng.integers(-99, 99, 5000).astype(np.int16),
        "i": np.sort(rng.integers(0, 600, 50)).astype(np.int32),
        "j": rng.integers(0, 6, 9).astype(np.int8),
        "w": rng.integers(0, 5000, 40).astype(np.uint32),
        "s": 0.5,
        "k": 3,
    }


PROGRAMS = [
    "a = add.reduceat(x, j); b = maximum.reduceat(x, j, axis=-1)",
    "a = add.reduceat(v, w); b = minimum.reduceat(v, w); c = logical_or.reduceat(v > 97, w) + a",
    "add.reduceat(x * s, i, 1) / add.reduceat(x * 0 + 1, i, 1) + i[:, None]",
    "add.reduceat(v * x[0, 0][v % 6], w[::-2]) * v[w[::2]]",
    "add.reduceat(x[0][v % 600], w, 0, float16)",
    "t = fmax.reduceat(x, i, 1); a = t - max(t, axis=1, keepdims=True)",
    "add.reduceat(add.reduceat(v, arange(1000) * 5), i[3:4])",
    "a = add.reduceat(v[:1], j * 0); b = add.reduceat(x[:, :0], j); c = add.reduceat(x, j[:0])",
    "a = add.reduceat(v > 90, w, dtype=bool); b = logical_and.reduceat(v, w)",
    "add.reduceat(arange(3), j % 3)",
    "a = add.reduceat(v[k : k + 700], i[k : k + 20]); b = a + i[k]",
    "t = i * 1; t[0] = 599; a = add.reduceat(v, t); t[1] = 9; b = add.reduceat(v, t); b[:2] += 1",
]


@pytest.mark.parametrize("program", PROGRAMS)
def test_programs_agree_with_numpy(rig, rng, program):
    inputs = arrays(rng)
    rig.check(Case(program, inputs), ["device"])
    layouts = {name: random_layout(rng, np.ndim(inputs[name])) for name in "xviw"}
    rig.check(Case(program, inputs, layouts=layouts), ["host"])


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int128", "bfloat16", "float64", "complex64"])
def test_dtypes(rig, rng, dtype):
    x = random_array(rng, dtype, (2, 900))
    i = np.array([0, 3, 3, 700, 5, 899, 10])
    program = "a = add.reduceat(x, i, 1); b = maximum.reduceat(x, i, 1); c = fmin.reduceat(x, i, 1)"
    rig.check(Case(f"{program}; d = multiply.reduceat(x, arange(300) * 3, 1)", {"x": x, "i": i}))


def test_negative_zeros_nan_and_products_that_overflow_on_the_way(rig):
    x = np.array([-0.0, -0.0, -0.0, np.nan, 1, *[2.0**100] * 500, *[2.0**-100] * 500], np.float32)
    i = np.array([0, 1, 3, 5])
    known = {
        "a": np.array([-0.0, -0.0, np.nan, 500 * 2.0**100], np.float32),
        "b": np.array([-0.0, 0.0, np.nan, 1], np.float32),
        "c": np.array([-0.0, -0.0, 1, 2.0**100], np.float32),
    }
    program = "a = add.reduceat(x, i); b = multiply.reduceat(x, i); c = fmax.reduceat(x, i)"
    rig.check(Case(program, {"x": x, "i": i}, known=known))


def test_more_segments_than_elements_of_a_constant(rig):
    i = np.arange(3000) % 3
    known = {"out": np.add.reduceat(np.full(3, 2), i) + 1}
    rig.check(Case("add.reduceat(full(3, 2), i) + 1", {"i": i}, known=known))


def test_a_sparse_matrix_with_empty_rows_times_a_vector(rig, rng):
    matrix = rng.integers(1, 9, (300, 700)) * (rng.random((300, 700)) < rng.random((300, 1)) ** 9)
    matrix[:2] = matrix[-3:] = 0
    rows, columns = np.nonzero(matrix)
    inputs = {
        "data": matrix[rows, columns].astype(np.float32),
        "indices": columns.astype(np.int32),
        "indptr": np.searchsorted(rows, np.arange(301)).astype(np.int32),
        "x": rng.integers(-9, 9, 700).astype(np.float32),
    }
    known = {"out": (matrix @ inputs["x"]).astype(np.float32)}
    rig.check(Case(CSR_TIMES_VECTOR, inputs, known=known))


def test_an_output_may_be_any_input(rig, rng):
    inputs = {name: rng.integers(0, 50_000, 50_000) for name in "xiy"}
    for given in inputs:
        rig.check(Case("maximum.reduceat(x, i) + y", inputs, in_place={"out": given}), ["device"])


def test_a_value_that_is_worth_storing(rig, rng):
    inputs = {"x": rng.random(1_000_000, np.float32), "i": np.arange(0, 1_000_000, 1000)}
    y = "y = exp(sin(exp(cos(exp(sin(exp(cos(x))))))))"
    rig.check(Case(f"{y}; out = add.reduceat(y / max(y), i)", inputs, ["out"]), ["device"])


@pytest.mark.parametrize("flags", ["--slice-bytes 1 --threads 3", "--slice-bytes 900000"])
def test_bits_do_not_depend_on_slices_or_on_where_arrays_lie(rig, rng, start_daemon, device, flags):
    x = (rng.random(600_011) * np.exp(rng.uniform(-4, 0, 600_011))).astype(np.float32)
    with start_daemon(device, *flags.split()).connect() as connection:
        other = Rig(connection)
        for i in start_patterns(rng, x.size)[::3]:
            case = Case("add.reduceat(x, i)", {"x": x, "i": i})
            expected = rig.run(case, "device")["out"].tobytes()
            assert other.run(case, "host")["out"].tobytes() == expected
            out = np.zeros(len(i), np.float32)
            other.stream.run(case.program, {"x": Streamed(x), "i": i}, {"out": out})
            assert out.tobytes() == expected


def test_calls_in_flight_keep_their_totals_apart(stream, rng):
    calls = []
    for turn, size in enumerate(rng.choice([5000, 9001, 30_000], 24)):
        x, i = rng.integers(-99, 99, size), rng.integers(0, size, size // 4)
        i = np.sort(i) if turn % 2 else i
        inputs = {"x": stream.put(x, "device"), "i": stream.put(i, "device")}
        calls.append((inputs, stream.put(i * 0, "device"), np.cumsum([0, *x]), x, i))
    tickets = [stream.submit("add.reduceat(x, i)", given, {"out": out}) for given, out, *_ in calls]
    for ticket, (_, out, running, x, i) in zip(tickets, calls, strict=True):
        stream.wait(ticket)
        ends = np.maximum(np.append(i[1:], len(x)), i + 1)
        np.testing.assert_array_equal(stream.get(out), running[ends] - running[i])


def test_a_segment_that_grows_meanwhile_takes_no_totals_of_another_call(stream):
    size = 1 << 21
    secret, x = (stream.put(np.full(size, value, np.int32), "device") for value in (7, 0))
    i = stream.put(np.arange(0, size, 4))
    overlapping = stream.put(np.append(i[:-1], 0))
    out = stream.put(np.zeros(len(i), np.int64))

    def sum_zeros_after_secrets():
        for _ in range(12):
            stream.run("add.reduceat(x, i)", {"x": secret, "i": overlapping}, {"out": out})
            stream.run("add.reduceat(x, i)", {"x": x, "i": i}, {"out": out})
            assert not out.any()

    with concurrent.futures.ThreadPoolExecutor() as pool:
        calls = pool.submit(sum_zeros_after_secrets)
        while not calls.done():
            i[-1] ^= size - 4  # the last segment is now the whole row, or short again
        calls.result()


@pytest.mark.sanitize
@pytest.mark.parametrize("size", [1, 30, 30_000])
@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_an_index_out_of_range_fails_its_call_and_touches_nothing(rig, rng, size, dtype):
    x, good = rng.random(size, np.float32), rng.integers(0, size, 40).astype(dtype)
    for turn, bad in enumerate([size, -1, np.iinfo(dtype).min, np.iinfo(dtype).max]):
        i = good.copy()
        i[13 * turn] = bad
        arena = rig.arenas[PLACES[turn % 2]]
        arena.clear()
        inputs = {"x": arena.put(x), "i": arena.put(i)}
        outputs = {"out": arena.put(poison(np.zeros(40, np.float32)))}
        before = arena.send()
        with pytest.raises(KilnError, match=f"is negative, or not below {size}, the size of its"):
            rig.stream.run("add.reduceat(x, i)", inputs, outputs)
        assert arena.collect(outputs, before)[1] == []
        rig.run(Case("add.reduceat(x, i)", {"x": x, "i": good}), "device")


def test_a_gather_among_the_values_is_checked(rig):
    j = np.arange(9000) % 5
    j[4000] = 5
    inputs = {"x": np.arange(5), "j": j, "i": np.array([0, 8000])}
    with pytest.raises(KilnError, match="out of bounds for axis 0 of size 5"):
        rig.stream.evaluate("add.reduceat(x[j], i)", **inputs)


@pytest.mark.parametrize(
    ("program", "message"),
    [
        ("add.reduceat(x, x[0])", "integers of up to 64 bits, not of float32"),
        ("add.reduceat(x, 1)", r"indices of one dimension, not of shape \(\)"),
        ("add.reduceat(x, i[None])", r"indices of one dimension, not of shape \(1, 3\)"),
        ("add.reduceat(x[0, 0], i)", "dimension"),
        ("add.reduceat(x, i, 2)", "axis 2 is out of bounds"),
        ("add.reduceat(x, i, None)", "needs an axis"),
        ("add.reduceat(x[:0], i)", "every index is out of bounds for axis 0 of size 0"),
        ("logical_or.reduceat(x, i, dtype=int8)", "gives bool, not int8"),
        ("add.reduceat(x[x > 0], i)", "depends on the data"),
        ("add.reduceat(x, flatnonzero(i))", "depends on the data"),
        ("hypot.reduceat(x, i)", "unknown name 'hypot.reduceat'"),
    ],
)
def test_mistakes_name_their_cause(rig, program, message):
    inputs = {"x": np.zeros((4, 5), np.float32), "i": np.arange(3)}
    with pytest.raises(KilnError, match=message):
        rig.stream.describe(program, inputs, ["out"])
