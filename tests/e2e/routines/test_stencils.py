"""Pooling, blurring and Jacobi's stencil."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.abi import Status
from support.calls import fails
from support.dtypes import as_dtype
from support.operators import assert_close, normal, run_operator, wide

FLOATS = ("float16", "bfloat16", "float32", "float64")
# Rows of whole 16-byte vectors, of pairs and of single elements; one row; one column; many tiles.
SHAPES = ((2, 3, 21, 48), (35, 6), (3, 37, 45), (1, 8), (5, 1), (67, 4112))


def shapes_for(dtype):
    """Each alignment is a kernel to compile, and depends only on the element's size."""
    return SHAPES if dtype in {"float16", "float32"} else SHAPES[:1]


def pair(setting):
    return np.broadcast_to(setting, 2).tolist()


def pooled(x, size, stride, padding=0, dilation=1, ceil_mode=False, outside=-np.inf):
    """One axis at a time, in x's dtype."""
    options = zip((-2, -1), *map(pair, (size, stride, padding, dilation)), strict=True)
    for axis, k, s, p, d in options:
        side = x.shape[axis]
        count = (side + 2 * p - d * (k - 1) - 1 + (s - 1) * ceil_mode) // s + 1
        count -= ceil_mode and (count - 1) * s >= side + p
        at = np.arange(count)[:, None] * s - p + np.arange(k) * d
        taps = np.moveaxis(x, axis, -1)[..., at.clip(0, side - 1)]
        taps[..., (at < 0) | (at >= side)] = outside
        x = np.moveaxis(taps.max(-1), -1, axis)
    return x


def blurred(x, weight):
    (height, width), (rows, columns) = x.shape[-2:], weight.shape
    padded = np.pad(x, [(0, 0)] * (x.ndim - 2) + [(rows // 2,) * 2, (columns // 2,) * 2])
    with np.errstate(invalid="ignore"):
        return sum(
            padded[..., u : u + height, v : v + width] * w for (u, v), w in np.ndenumerate(weight)
        )


def relaxed(x):
    y = x.copy()
    with np.errstate(invalid="ignore"):
        around = x[..., :-2, 1:-1] + x[..., 2:, 1:-1] + x[..., 1:-1, :-2] + x[..., 1:-1, 2:]
    y[..., 1:-1, 1:-1] = around / 4
    return y


def with_extremes(x):
    flat = x.reshape(-1)
    flat[5::211], flat[6::331], flat[17::401] = np.inf, -np.inf, np.nan
    return x


def check_blur(stream, x, weight):
    want, terms = blurred(wide(x), wide(weight)), blurred(abs(wide(x)), abs(wide(weight)))
    got = run_operator(stream, "gaussian_blur", x=x, weight=weight)
    assert_close(got, want, x.dtype, scale=terms)


@pytest.mark.parametrize("dtype", FLOATS)
def test_pooling_at_any_alignment(stream, dtype):
    for shape in shapes_for(dtype):
        x = with_extremes(normal(shape, dtype) - as_dtype(dtype).type(3))
        got = run_operator(stream, "2d_max_pooling", x=x)
        assert got.dtype == x.dtype
        np.testing.assert_array_equal(wide(got), pooled(wide(x), 3, 2, 1))


@pytest.mark.sanitize
@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((2, 12, 32), (2, 2)),
        ((2, 13, 24), (5, 1, 2)),
        ((2, 13, 48), (2, 3, 0, 1, True)),
        ((11, 64), ((1, 4), (2, 4), (0, 2))),
        ((3, 11, 14), (3, 2, 1, 1, True)),
        ((3, 5, 5), (2, 2, 1, 1, True)),
        ((3, 17, 19), (3, 5, 1, 2)),
        ((2, 30, 40), (13, 1, 6)),
        ((4, 56, 56), (56, 56)),
        ((3, 30, 9), ((51, 1000), (7, 2), (20, 500))),
        ((2, 20000), ((1, 9000), (1, 5000), (0, 7), (1, 2))),
        ((2, 5000, 3), ((2100, 1), (700, 1), (900, 0), (2, 1))),
    ],
)
def test_pooling_with_any_window(stream, shape, options):
    x = normal(shape, "float32") - 3
    x.flat[-2] = np.nan
    got = stream.evaluate(f"max_pool2d(x, {str(options)[1:-1]})", x=x)["out"]
    np.testing.assert_array_equal(got, pooled(x, *options), strict=True)


def test_a_window_costs_only_as_much_as_it_covers(stream):
    x = normal((5000, 9, 8), "float32")
    got = stream.evaluate("max_pool2d(x, 2**20 - 1, 1, 2**19 - 1)", x=x)["out"]
    np.testing.assert_array_equal(got, np.broadcast_to(x.max((1, 2), keepdims=True), x.shape))


def test_a_pools_stride_is_its_size_by_default(stream):
    x = normal((12, 32), "float32")
    np.testing.assert_array_equal(stream.evaluate("max_pool2d(x, 2)", x=x)["out"], pooled(x, 2, 2))


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "int32", "int64", "uint64"])
def test_pooling_keeps_every_bit_of_an_integer(stream, dtype):
    limits = np.iinfo(dtype)
    x = np.random.default_rng(0).integers(limits.min, limits.max, (9, 32), dtype, endpoint=True)
    x[:2, :2] = limits.min
    want = pooled(x, 3, 2, 1, outside=limits.min)
    np.testing.assert_array_equal(run_operator(stream, "max_pool2d", x=x), want, strict=True)


@pytest.mark.parametrize("dtype", ["bool", "float8_e4m3fn"])
def test_pooling_a_dtype_with_no_least_value(stream, dtype):
    x = normal((9, 32), "float32")
    x = x > 1 if dtype == "bool" else (x - 3).astype(as_dtype(dtype))
    assert_close(run_operator(stream, "max_pool2d", x=x), pooled(wide(x), 3, 2, 1), dtype)


@pytest.mark.parametrize(
    ("dtype", "least"),
    [
        *((name, np.iinfo(name).min) for name in ("int8", "int16", "int32", "int64", "uint16")),
        *((name, -np.inf) for name in (*FLOATS, "float8_e5m2")),
        ("float8_e4m3fn", -448),
        ("bool", False),
    ],
)
def test_a_window_of_only_padding_gives_the_least_value(stream, dtype, least):
    x = np.array([[5 if dtype == "uint16" else -5]]).astype(as_dtype(dtype))
    got = stream.evaluate("max_pool2d(x, 2, 1, 1, 2)", x=x)["out"]
    assert got.dtype == x.dtype
    assert got.tolist() == [[least]]


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_blurring_at_any_alignment(stream, dtype):
    for shape in SHAPES:
        check_blur(stream, with_extremes(normal(shape, dtype)), normal((7, 7), dtype, 1))


@pytest.mark.sanitize
@pytest.mark.parametrize(
    ("dtype", "shape", "sides"),
    [
        ("bfloat16", (2, 19, 40), (3, 5)),
        ("float64", (2, 19, 40), (5, 3)),
        ("float8_e5m2", (19, 40), (3, 3)),
        ("float32", (19, 40), (1, 1)),
        ("float32", (19, 40), (1, 31)),
        ("float16", (70, 40), (31, 1)),
        ("float32", (2, 9, 21), (15, 25)),
        ("float16", (2, 43, 50), (17, 11)),
        ("float64", (2, 5), (1, 4099)),
        ("float32", (2, 45, 50), (41, 43)),
        ("float32", (300, 3), (2051, 3)),
        ("float32", (130, 131), (95, 95)),
        ("float32", (1200, 2048), (3, 3)),
    ],
)
def test_blurring_with_any_weight(stream, dtype, shape, sides):
    x = normal(shape, dtype)
    x.flat[-1] = np.inf
    check_blur(stream, x, normal(sides, dtype, 1))


@pytest.mark.gpu
def test_a_large_weight_is_taken_in_parts_over_a_large_image(stream):
    x, weight = normal((1500, 1601), "float32"), np.zeros((41, 41), np.float32)
    weight[0, 0], weight[40, 40] = 1, 2
    padded = np.pad(x, 20)
    got = run_operator(stream, "gaussian_blur", x=x, weight=weight)
    np.testing.assert_array_equal(got, padded[:-40, :-40] + 2 * padded[40:, 40:])


def test_an_image_of_integers_is_blurred_in_the_weights_dtype(stream):
    x, weight = np.arange(240, dtype=np.uint8).reshape(6, 40), normal((3, 3), "float32")
    got = run_operator(stream, "gaussian_blur", x=x, weight=weight)
    assert_close(got, blurred(wide(x), wide(weight)), "float32", scale=1000)


@pytest.mark.sanitize
@pytest.mark.parametrize("dtype", FLOATS)
def test_jacobi_at_any_alignment(stream, dtype):
    for shape in (*shapes_for(dtype), (2, 8), (3, 8)):
        x = with_extremes(normal(shape, dtype))
        got = run_operator(stream, "jacobi_stencil_2d", x=x)
        assert_close(got, relaxed(wide(x)), dtype, ulps=2, scale=4)


def test_sums_of_narrow_floats_do_not_overflow_on_the_way(stream):
    x = np.full((5, 8), 60000, np.float16)
    np.testing.assert_array_equal(run_operator(stream, "jacobi_stencil_2d", x=x), x)


def test_stencils_mix_with_views_and_arithmetic(stream):
    x = normal((16, 11), "float64")
    got = stream.evaluate("max_pool2d(jacobi_stencil_2d(2 * x.T[1:]), 3, 2, 1) + 1", x=x)["out"]
    assert_close(got, pooled(relaxed(2 * x.T[1:]), 3, 2, 1) + 1, "float64", scale=8)


def test_no_planes_or_no_rows_give_an_empty_result(stream):
    weight = np.ones((3, 3), np.float32)
    none, flat = np.ones((0, 6, 8), np.float32), np.ones((0, 8), np.float32)
    assert run_operator(stream, "max_pool2d", x=none).shape == (0, 3, 4)
    assert run_operator(stream, "gaussian_blur", x=flat, weight=weight).shape == (0, 8)
    assert run_operator(stream, "jacobi_stencil_2d", x=flat).shape == (0, 8)


def test_refusals_name_their_cause(stream):
    for program, words in {
        "max_pool2d(x[0], 2)": "at least 2 dimensions",
        "max_pool2d(x[:0], 2)": "an empty axis",
        "max_pool2d(x, 7)": "spans 7 elements, but the side has 6",
        "max_pool2d(x, 0)": "kernel_size from 1 to",
        "max_pool2d(x, None)": "kernel_size must be an int",
        "max_pool2d(x, 2, 2**70)": "stride from 1 to",
        "max_pool2d(x, 3, 1, 2)": "at most half its kernel_size",
        "max_pool2d(x, (1, 2, 3))": "kernel_size has 3 numbers",
        "max_pool2d(x * 1j, 2)": "does not take complex64",
        "gaussian_blur(x, x[:3])": r"two odd sides, not the shape \(3, 8\)",
        "gaussian_blur(x, 1.0)": "two odd sides",
        "jacobi_stencil_2d(int128(x))": "does not take int128",
    }.items():
        with fails(Status.PROGRAM, words):
            stream.evaluate(program, x=np.ones((6, 8), np.float32))
    for program, words in {
        "max_pool2d(x, 2**21, 1, 2**20)": r"kernel_size of at most 2\*\*20",
        "gaussian_blur(x, arange(1025 * 1025).reshape(1025, 1025))": r"at most 2\*\*20 elements",
        "jacobi_stencil_2d(arange(2**31)[None])": r"sides of at most 2\*\*30",
    }.items():
        with fails(Status.LIMIT, words):
            stream.describe(program, {"x": np.ones((6, 8), np.float32)})


@settings(max_examples=8)
@given(st.data())
def test_random_windows(daemon, data):
    def pairs(least, most):
        return data.draw(st.tuples(*[st.integers(least, most)] * 2))

    size, stride, spare = pairs(1, 8), pairs(1, 5), pairs(0, 70)
    padding = tuple(data.draw(st.integers(0, k // 2)) for k in size)
    x = normal((3, *np.add(size, spare)), data.draw(st.sampled_from(FLOATS)))
    ceil_mode = data.draw(st.booleans())
    with daemon.connect() as connection:
        stream = connection.stream()
        got = run_operator(
            stream, f"max_pool2d(x, {size}, {stride}, {padding}, 1, {ceil_mode})", x=x
        )
        np.testing.assert_array_equal(
            wide(got), pooled(wide(x), size, stride, padding, 1, ceil_mode)
        )
        check_blur(stream, x, normal([k | 1 for k in size], x.dtype, 1))
