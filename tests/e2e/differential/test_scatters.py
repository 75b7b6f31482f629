"""x[idx] = ..., add.at and its kin, and put_along_axis, against NumPy itself."""

import math

import numpy as np
import pytest

from support.binding import KilnError

from .rig import PLACES, Case, Layout, poison
from .samples import random_array, random_layout


def case_of(program, inputs, names="x", **options):
    """Floats in it hold small whole numbers, so that the order of a sum does not show."""
    after = {name: np.copy(v) if isinstance(v, np.ndarray) else v for name, v in inputs.items()}
    with np.errstate(all="ignore"):
        exec(program, vars(np) | {"np": np}, after)
    return Case(program, inputs, known={name: after[name] for name in names}, **options)


def check_both_ways(rig, program, inputs, **options):
    rig.check(case_of(program, inputs, **options), ["host"])
    rig.check(case_of(program, inputs, in_place={"x": "x"}, **options), ["device"])


def arrays(rng):
    return {
        "x": rng.integers(-99, 99, (37, 24, 6)).astype(np.float32),
        "y": rng.integers(-99, 99, (50, 24, 6)).astype(np.float32),
        "i": rng.integers(-37, 37, 50),
        "j": rng.integers(-24, 24, (3, 1)).astype(np.int8),
        "u": rng.integers(0, 6, 50).astype(np.uint64),
        "k": -2,
    }


PROGRAMS = [
    "x[i] = y",
    "x[i] = 7; x[:, j] = y[0, 0]; x[..., u] *= 2",
    "x[i, j] = y[:, :3].transpose(1, 0, 2); x[i, :, u] += y[..., 0]",
    "x[2, :, u] = y[..., 1]; x[None, i, None, 3] = y[:, None, None, 0]; x[i, j, u] = i",
    "x[::-1, 1:][i, :, u] = y[:, 1:, 0]; x.T[u, j] = y[:37, :3, :1].transpose(1, 2, 0)",
    "x[k] = y[0]; x[:, k + 1] += 1; x[k][j] = y[:3, :1]; x[k, 0, k] = 5",
    "x[i % 8] = x[i]; x[int64(x[:, 0, 0]) % 37, 0, 0] = arange(37)",
    "before = x[i] + 1; x[i] = y; x[i[::-1]] = before",
    "x[[0, -1, 0]] = y[:3]; x[:1][i * 0] = y; x[i[:0]] = 1; x[:, []] = 1",
    "put_along_axis(x, argsort(x, 1, kind='stable')[:, :5], y[:37, :5], 1)",
    "put_along_axis(x, u[None, None], arange(50), -1)",
    "add.at(x, i, y)",
    "add.at(x, (i, j), 1); subtract.at(x, (..., u), y[:, :, 0].T); np.add.at(x, k, y[0])",
    "maximum.at(x, (i, j, u), y[:, 0, 0]); minimum.at(x[::-2, 3], (i // 3, u), i)",
    "add.at(x, i % 8, x[i]); add.at(x, 3, 1); maximum.at(x[:1], [0, 0], y[:2]); add.at(x, [], 1)",
    "m = i % 3 > 0; x[(i + 99 * ~m)[m]] = y[m]; x[i[m], 0] += y[m, 1]; x[i[m], 1, u[m]] = k",
    "m = i > 0; add.at(x, (i * 2**(9 * ~m))[m], y[m]); maximum.at(x, (i[m], 3), y[0, 0])",
    "m = y > 0; add.at(x, (int64(y[m]) % 37, 0, nonzero(m)[2]), y[m]); add.at(x, x > 50, 2)",
]


@pytest.mark.parametrize("program", PROGRAMS)
def test_scatters_agree_with_numpy(rig, rng, program):
    inputs = arrays(rng)
    rig.check(case_of(program, inputs), ["device"])
    layouts = {name: random_layout(rng, np.ndim(inputs[name])) for name in "xyi"}
    rig.check(case_of(program, inputs, layouts=layouts, in_place={"x": "x"}), ["host"])


# Totals in shared memory; behind a cache; for the positions alone; with repeats found by a sort.
@pytest.mark.sanitize
@pytest.mark.parametrize(
    ("shape", "count"),
    [((5,), 70_001), ((90_000,), 200_003), ((4000, 130), 150), ((900_000,), 3001)],
)
@pytest.mark.parametrize(
    ("program", "dtype"),
    [
        ("x[i] = v", "int16"),
        ("add.at(x, i, v)", "float32"),
        ("add.at(x, i, v)", "int64"),
        ("minimum.at(x, i, v)", "float64"),
    ],
)
def test_few_and_many_keys_of_which_some_are_hot(rig, rng, program, dtype, shape, count):
    i = np.where(rng.random(count) < 0.5, rng.zipf(1.5, count), rng.integers(0, 2**30, count))
    x, v = (rng.integers(-99, 99, s).astype(dtype) for s in (shape, (count, *shape[1:])))
    inputs = {"x": x, "i": (i % shape[0]).astype(np.int32), "v": v}
    rig.check(case_of(program, inputs, in_place={"x": "x"}), ["device"])


@pytest.mark.parametrize("program", ["x[i[m]] = v[m]", "add.at(x, i[m], v[m])"])
@pytest.mark.parametrize("size", [400_000, 900_000])
def test_a_few_selected_keys_in_a_large_array(rig, rng, program, size):
    x, v = (rng.integers(-99, 99, count).astype(np.float32) for count in (size, 3001))
    inputs = {"x": x, "i": rng.integers(-99, 99, 3001), "v": v, "m": rng.random(3001) < 0.3}
    rig.check(case_of(program, inputs, in_place={"x": "x"}), ["device"])


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint16", "int32", "uint64", "int64", "float16"])
def test_extremes_and_integer_sums_of_any_values(rig, rng, dtype):
    x, v = (random_array(rng, dtype, (size,)) for size in (700, 2000))
    if dtype == "float16":
        v[:6], x[::50] = [np.nan, -np.nan, np.inf, -np.inf, 6e-8, -6e-8], np.nan
    else:
        x, v = (
            np.frombuffer(rng.bytes(a.nbytes), a.dtype) if a.itemsize > 1 else a for a in (x, v)
        )
    program = "a = x.copy(); maximum.at(a, i, v); b = x.copy(); minimum.at(b, i, v); x[i] = v"
    program += "; add.at(x, i, v)" * (dtype != "float16")
    rig.check(case_of(program, {"x": x, "i": rng.integers(0, 700, 2000), "v": v}, "abx"))


@pytest.mark.parametrize("dtype", ["bfloat16", "float8_e5m2", "int128", "complex128"])
def test_any_dtype_is_assigned_at_any_alignment(rig, rng, dtype):
    x, v = (random_array(rng, dtype, (rows, 67)) for rows in (90, 300))
    i = rng.integers(-90, 90, 300)
    check_both_ways(rig, "x[i] = v", {"x": x, "i": i, "v": v}, layouts={"x": Layout(1)})


@pytest.mark.parametrize("dtype", ["float16", "float32", "complex64"])
def test_a_float_sum_is_rounded_once_at_each_keys_own_scale(stream, rng, dtype):
    limits = np.finfo(dtype)
    scales = np.array([limits.smallest_subnormal * 8, limits.tiny, 1, limits.max / 4096], float)
    i = rng.integers(0, 4, 4000)
    v = (rng.random(4000) * scales[i] * (1 - 1j if dtype == "complex64" else 1)).astype(dtype)
    x = np.array([0, 0, 3, 0, -0.0], dtype)
    got = stream.evaluate("add.at(x, i, v); x", x=x, i=i, v=v)["out"]
    exact = np.array([math.fsum([x[k].real, *v[i == k].real]) for k in range(4)])
    assert np.all(np.abs(got[:4].real - exact) <= 0.51 * np.spacing(np.abs(got[:4].real)))
    assert got[4].tobytes() == x[4].tobytes()
    np.testing.assert_allclose(got.imag, (x.real - got.real) * (dtype == "complex64"), 1e-6)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_float_sum_starts_from_its_target(stream, dtype):
    inf, huge = np.inf, np.finfo(dtype).max
    sums = [[-huge, huge, huge], [-inf, huge, huge], [inf, -huge, -huge], [inf, -inf, 1]]
    sums += [[huge, huge, 1], [-0.0, -0.0, -0.0], [-0.0, -0.0, 0], [0, -0.0, -0.0], [-0.0, 1, -1]]
    terms = np.array(sums, dtype)
    x, i, v = terms[:, 0].copy(), np.arange(len(sums))[:, None].repeat(2, 1), terms[:, 1:].copy()
    got = stream.evaluate("add.at(x, i, v); x", x=x, i=i, v=v)["out"]
    np.testing.assert_array_equal(got, [huge, -inf, inf, np.nan, inf, 0, 0, 0, 0])
    assert np.signbit(got[-4:]).tolist() == [True, False, False, False]


def test_values_of_another_dtype(rig, rng):
    inputs = {"x": rng.integers(0, 99, 50, np.uint8), "i": rng.integers(0, 50, 900)}
    check_both_ways(
        rig, "add.at(x, i, i * 77); minimum.at(x, i, i + 9); add.at(x, i, i > 9)", inputs
    )
    inputs["x"] = inputs["x"].astype(np.float32)
    check_both_ways(rig, "add.at(x, i, i); add.at(x, i, i / 2); x[i[:9]] = i[:9] > 20", inputs)


@pytest.mark.sanitize
@pytest.mark.parametrize(
    ("program", "rows"),
    [
        ("x[i] = 1", 30),
        ("x[i, i % 8] = arange(40)", 30),
        ("add.at(x, i, 1)", 30),
        ("maximum.at(x, i, 1)", 50_000),
    ],
)
def test_an_index_out_of_range_fails_its_call_and_touches_nothing(rig, rng, program, rows):
    x = random_array(rng, "float32", (rows, 8))
    for place in PLACES:
        for bad in [rows, -rows - 1, 2**40, -(2**63), 2**63 - 1]:
            i = rng.integers(-rows, rows, 40)
            i[17] = bad
            arena = rig.arenas[place]
            arena.clear()
            inputs = {"x": arena.put(x), "i": arena.put(i)}
            outputs = {"x": arena.put(poison(x)) if bad < 0 else inputs["x"]}
            before = arena.send()
            with pytest.raises(KilnError, match=f"out of bounds for axis 0 of size {rows}"):
                rig.stream.run(program, inputs, outputs)
            assert arena.collect(outputs, before)[1] == []


@pytest.mark.parametrize(
    ("program", "message"),
    [
        ("x[i] = x", r"shape \(4, 5\) cannot be assigned to elements of shape \(3, 5\)"),
        ("x[x] = 1", "integers of up to 64 bits, not of float32"),
        ("x[:0][i] = 1", "every index is out of bounds for axis 0 of size 0"),
        ("add.at(x, i, i)", r"cannot broadcast shape \(3,\) to the elements of shape \(3, 5\)"),
        ("add.at(i, i, 0.5)", r"gives float64, which cannot be stored in an array of int64"),
        ("add.at(x, i[i > 0], x[:3][i > 1])", "selections by different masks"),
        ("x[i[i > 0]] = x[:3]", r"shape \(3, 5\) beside a selection"),
        ("add.at(x, i)", "lacks its argument 'b'"),
        ("add.at([1, 2, 3], i, 1)", "a list cannot be changed"),
        ("add.at(broadcast_to(i, (3, 3)), i, 1)", "read-only"),
        ("maximum.at(x * 1j, i, 1)", r"maximum.at\(\) does not take complex64"),
        ("subtract.at(x > 0, i, True)", "does not take bool"),
        ("add.at(int128(i), i, 1)", "does not take int128"),
        ("multiply.at(x, i, 2)", "unknown name 'multiply.at'"),
        ("out = add.at(x, i, 1)", "'out' is None"),
        ("put_along_axis(x, i, 1, 0)", r"as many dimensions as shape \(4, 5\), not \(3,\)"),
        ("put_along_axis(x, i, 1, None)", "needs an axis"),
    ],
)
def test_mistakes_name_their_cause(rig, program, message):
    inputs = {"x": np.zeros((4, 5), np.float32), "i": np.arange(3)}
    with pytest.raises(KilnError, match=message):
        rig.stream.describe(program, inputs, ["out"])
