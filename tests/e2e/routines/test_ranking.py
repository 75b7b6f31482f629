"""sort, argsort, topk and moe_topk_gating, against NumPy's stable sort."""

import textwrap

import numpy as np
import pytest

from support.binding import KilnError
from support.dtypes import as_dtype
from support.orders import (
    REAL_DTYPES,
    any_bits,
    assert_same_bits,
    bits_of,
    comparable,
    descending_order,
)


def check_topk(stream, x, k):
    got = stream.evaluate("topk", x=stream.put(x, "device"), k=k)
    order = descending_order(x)[..., :k]
    np.testing.assert_array_equal(got["indices"], order, strict=True)
    assert_same_bits(got["values"], np.take_along_axis(x, order, -1))


def check_sort(stream, x):
    got = stream.evaluate("sort", x=stream.put(x, "device"))["y"]
    assert got.dtype == x.dtype
    np.testing.assert_array_equal(comparable(got), np.sort(comparable(x)))
    np.testing.assert_array_equal(np.sort(bits_of(got)), np.sort(bits_of(x)))


@pytest.mark.parametrize("dtype", REAL_DTYPES)
def test_every_real_dtype_is_ordered(stream, dtype):
    check_sort(stream, any_bits(dtype, (3, 301)))
    check_topk(stream, any_bits(dtype, (3, 40)), 16)


@pytest.mark.parametrize(
    ("dtype", "shape", "k"),
    [
        ("float32", (1,), 1),
        ("float32", (1001, 128), 2),
        ("float32", (2, 3, 1023), 16),
        ("float32", (50, 100), 100),
        ("float32", (9, 1025), 1),
        ("float32", (3, 50_257), 50),
        ("float32", (2**20,), 1024),
        ("float32", (2, 140_001), 5000),
        ("float32", (140_001,), 140_001),
        ("bfloat16", (2, 65_536), 300),
        ("float16", (2, 65_537), 300),
        ("int64", (2, 70_000), 33),
        ("int128", (20_000,), 1500),
        ("int128", (20_000,), 40),
    ],
)
def test_topk_of_any_size(stream, dtype, shape, k):
    check_topk(stream, any_bits(dtype, shape), k)


@pytest.mark.parametrize("pattern", ["equal", "rising", "falling", "normal"])
def test_topk_of_any_order(stream, pattern):
    steps = np.arange(200_003)
    x = {"equal": 0 * steps, "rising": steps // 3, "falling": -steps}.get(pattern)
    if x is None:
        x = np.random.default_rng(1).normal(size=len(steps))
    check_topk(stream, x.astype(np.float32), 1000)


@pytest.mark.parametrize(
    ("dtype", "shape"),
    [
        ("float32", (1,)),
        ("float32", (30_001, 3)),
        ("float32", (3001, 50)),
        ("float32", (20, 8192)),
        ("float32", (5, 8193)),
        ("float32", (2, 300_001)),
        ("float16", (70_001,)),
        ("int64", (70_001,)),
        ("int128", (9001,)),
    ],
)
def test_sort_of_any_size(stream, dtype, shape):
    check_sort(stream, any_bits(dtype, shape))


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", ["int8", "float16", "float32", "float64"])
def test_sort_of_a_long_row(stream, dtype):
    check_sort(stream, any_bits(dtype, (2**19 + 3,)))


@pytest.mark.parametrize("varied", [0, 0xFF, 0xFF00, 0xFF_0000_FFFF, 0x7F << 56])
def test_argsort_where_some_bytes_are_the_same_throughout(stream, varied):
    x = any_bits("int64", (3, 20_011)) & varied
    x[1] = 7
    got = stream.evaluate("argsort(x)", x=x)["out"]
    np.testing.assert_array_equal(got, np.argsort(x, kind="stable"))


@pytest.mark.gpu
@pytest.mark.parametrize("shape", [(30_000_001,), (7001, 10_007)])
def test_argsort_that_is_cut_into_launches_and_batches(stream, shape):
    """Multiplying by a prime shuffles each row, and the halving makes ties."""
    program = """
        x = int32((arange(size).reshape(shape) * 7919) % shape[-1] // 2)
        i = argsort(x); y = take_along_axis(x, i, -1)
        out = all(y == arange(shape[-1]) // 2) & all(i[..., :-1:2] < i[..., 1::2])
    """
    program = f"shape = {shape}; size = {np.prod(shape)}" + textwrap.dedent(program)
    assert stream.evaluate(program)["out"]


def test_a_result_that_is_overwritten_meanwhile_leads_no_sort_out_of_bounds(stream, device):
    """A radix pass would put more of the greatest keys in place than it has counted."""
    width, rounds = (2**19, 1) if device == "cpu" else (2**24, 30)
    x = stream.put(any_bits("uint32", (width,)), "device")
    whole = stream.put(np.zeros(2 * width, np.uint32), "device")
    ones = stream.put(np.full(4096, 2**32 - 1, np.uint32), "device")
    with stream.connection.stream() as other:
        for _ in range(rounds):
            ticket = stream.submit("sort(x)", {"x": x}, {"out": whole[:width]})
            for start in range(0, width, width // 64):
                other.run("x | 0", {"x": ones}, {"out": whole[start : start + len(ones)]})
            stream.wait(ticket)
    assert not stream.get(whole)[width:].any()


@pytest.mark.parametrize("shape", [(40, 77), (70_001,)])
def test_argsort_is_stable(stream, shape):
    x = any_bits("float16", shape)
    expected = np.argsort(comparable(x), kind="stable")
    np.testing.assert_array_equal(stream.evaluate("argsort(x)", x=x)["out"], expected, strict=True)


@pytest.mark.parametrize(
    ("program", "numpys"),
    [
        ("sort(x, 0)", None),
        ("sort(x, axis=None)", None),
        ("sort(x[:0])", None),
        ("argsort(x[:, :0], 1)", None),
        ("sum(sort(abs(x))[..., -2:])", None),
        ("topk(x, 2, 1)[0]", "sort(x, 1)[:, :-3:-1]"),
        ("topk(x, 2, largest=False)[1]", "argsort(x, stable=True)[..., :2]"),
        ("topk(x, 0)[1]", "argsort(x)[..., :0]"),
    ],
)
def test_in_programs(stream, program, numpys):
    x = np.random.default_rng(2).integers(-9, 9, (4, 5, 6))
    expected = eval(numpys or program, {**vars(np), "x": x})
    np.testing.assert_array_equal(stream.evaluate(program, x=x)["out"], expected, strict=True)


@pytest.mark.parametrize(
    ("dtype", "shape", "k", "bound"),
    [
        ("float16", (1001, 128), 2, 2**-10),
        ("bfloat16", (7, 3, 60), 6, 2**-7),
        ("float32", (1, 8), 8, 1e-6),
        ("float32", (9, 2000), 20, 1e-6),
        ("float32", (0, 128), 2, 0),
    ],
)
def test_gates_are_a_softmax_of_the_chosen(stream, dtype, shape, k, bound):
    x = np.random.default_rng(3).normal(size=shape).astype(as_dtype(dtype))
    x[1:2] *= 1000
    x[2:3, ..., 1:] = -np.inf
    order = descending_order(x)[..., :k]
    chosen = np.take_along_axis(comparable(x), order, -1)
    powers = np.exp(chosen - chosen[..., :1])
    got = stream.evaluate("moe_topk_gating", x=x, k=k)
    np.testing.assert_array_equal(got["indices"], order.astype(np.int32), strict=True)
    assert got["weights"].dtype == x.dtype
    expected = powers / powers.sum(-1, keepdims=True)
    np.testing.assert_allclose(comparable(got["weights"]), expected, bound, bound * 1e-3)


@pytest.mark.parametrize(
    ("program", "words"),
    [
        ("topk(x, 7)[0]", "k=7 from an axis of 6"),
        ("topk(x, -1)[0]", "k=-1"),
        ("topk(x, 1.5)[0]", "k must be an int"),
        ("sort(x * 1j)", "real numbers, not complex128"),
        ("sort(x[0])", "out of bounds for an array of 0 dimensions"),
        ("sort(broadcast_to(x[0], 2**31))", r"fewer than 2\^31"),
        ("moe_topk_gating(x, 2)[0]", "takes floats"),
    ],
)
def test_refusals(stream, program, words):
    with pytest.raises(KilnError, match=words):
        stream.evaluate(program, x=np.arange(6))


@pytest.mark.parametrize(
    ("dtype", "width"),
    [
        ("bool", 600),
        ("int8", 514),
        ("float16", 1000),
        ("float32", 513),
        ("float32", 70_002),
        ("uint64", 4100),
        ("float64", 2002),
    ],
)
def test_medians_of_many_long_rows(stream, dtype, width):
    rng = np.random.default_rng(width)
    x = rng.standard_normal((17, width)) * 40
    x[1], x[2], x[3] = 3, np.sign(x[2]), rng.permutation(width) % 2 * 9
    x[4] = 1 + x[4] * 1e-7
    x = (abs(x) if dtype == "uint64" else x).astype(dtype)
    if x.dtype.kind == "f":
        x[5, 7], x[6, -1], x[7, :2] = np.nan, -np.nan, (np.inf, -np.inf)
    got = stream.evaluate("median(x, axis=1)", x=stream.put(x, "device"))["out"]
    np.testing.assert_array_equal(got, np.median(x, axis=1), strict=True)
