"""conv1d, conv2d and conv3d."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.abi import Status
from support.calls import fails
from support.operators import assert_close, normal, run_operator, wide

FLOATS = ("float16", "bfloat16", "float32", "float64")


def convolved(x, weight, stride=1, padding=0, dilation=1, groups=1):
    """In float64, a tap at a time."""
    rank = weight.ndim - 2
    stride, padding, dilation = (np.broadcast_to(s, rank) for s in (stride, padding, dilation))
    x = np.pad(wide(x), [(0, 0), (0, 0), *((p, p) for p in padding)])
    sides = (x.shape[2:] - dilation * (np.array(weight.shape[2:]) - 1) - 1) // stride + 1
    weight = wide(weight).reshape(groups, -1, *weight.shape[1:])
    y = 0
    for tap in np.ndindex(weight.shape[3:]):
        taken = x[
            (..., *map(slice, tap * dilation, tap * dilation + sides * stride - stride + 1, stride))
        ]
        with np.errstate(invalid="ignore"):
            y = y + weight[(..., *tap)] @ taken.reshape(len(x), groups, -1, sides.prod())
    return y.reshape(len(x), -1, *sides)


def check(stream, x, weight, ulps=8, tf32=False, **options):
    """The bound is in units of the root of the terms' squares, which is the outputs' own size."""
    name = f"conv{weight.ndim - 2}d"
    if any(isinstance(option, tuple) for option in options.values()):
        words = "".join(f", {key}={option}" for key, option in options.items())
        got = stream.evaluate(f"{name}(x, weight{words})", x=x, weight=weight)["out"]
    else:
        got = run_operator(stream, name, x=x, weight=weight, tf32=tf32, **options)
    scale = np.sqrt(convolved(wide(x) ** 2, wide(weight) ** 2, **options))
    ulps += 2 * np.sqrt(weight[0].size)
    assert_close(got, convolved(x, weight, **options), x.dtype, ulps=ulps, scale=scale)
    return got


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    ("shape", "weight", "options"),
    [
        ((2, 16, 301), (24, 16, 3), {"padding": 1}),
        ((3, 6, 50), (4, 3, 5), {"stride": 3, "padding": 7, "dilation": 2, "groups": 2}),
        ((1, 64, 13, 17), (40, 64, 3, 3), {"padding": 1}),
        ((2, 3, 19, 23), (5, 3, 7, 4), {"stride": (2, 1), "padding": (3, 0), "dilation": (1, 2)}),
        ((2, 8, 9, 9), (16, 1, 3, 3), {"padding": 1, "groups": 8}),
        ((1, 8, 5, 6, 7), (8, 8, 3, 3, 3), {"padding": 1}),
        ((2, 4, 7, 5, 9), (6, 2, 2, 1, 3), {"stride": (2, 1, 3), "dilation": 2, "groups": 2}),
    ],
)
def test_matches_the_definition(stream, dtype, shape, weight, options):
    check(stream, normal(shape, dtype), normal(weight, dtype, 1), **options)


@pytest.mark.sanitize
@pytest.mark.parametrize(
    ("shape", "weight"),
    [((1, 1, 1), (1, 1, 1)), ((5, 3, 1, 1), (259, 3, 1, 1)), ((1, 1, 700), (1, 1, 601))],
)
def test_sizes_that_fill_no_tile(stream, shape, weight):
    for dtype in "float16", "float32":
        check(stream, normal(shape, dtype), normal(weight, dtype, 1))


def test_tf32_is_used_only_when_asked_for(stream, device):
    x, weight = normal((2, 64, 32, 32), "float32"), normal((64, 64, 3, 3), "float32", 1)
    exact = check(stream, x, weight, padding=1)
    rough = check(stream, x, weight, ulps=2**15, tf32=True, padding=1)
    assert (abs(rough - exact).max() > 5e-3) == (device != "cpu")


def test_nan_and_infinity_reach_only_their_own_windows(stream):
    for dtype in "float16", "float32":
        x, weight = normal((1, 16, 20, 20), dtype), normal((16, 16, 3, 3), dtype, 1)
        x[0, 3, 5, 5], x[0, 1, 19, 12] = np.nan, -np.inf
        got = check(stream, x, weight, padding=1)
        assert (np.isnan(got).sum(), np.isinf(got).sum()) == (16 * 9, 16 * 6)


def test_a_bias_is_added_and_the_batch_may_be_left_out(stream):
    x, weight, bias = (
        normal((3, 9, 8), "float32"),
        normal((5, 3, 2, 2), "float32"),
        normal(5, "float32"),
    )
    want = convolved(x[None], weight)[0] + wide(bias)[:, None, None]
    got = run_operator(stream, "2d_conv", x=x, weight=weight, bias=bias)
    assert_close(got, want, "float32", scale=8)


def test_layers_mix_with_arithmetic_and_dtypes_promote(stream):
    x, a, b = (
        normal((2, 8, 30), "float16"),
        normal((8, 8, 3), "float32"),
        normal((4, 8, 1), "float16"),
    )
    got = stream.evaluate("conv1d(maximum(conv1d(x[..., ::-1], a), 0), b)", x=x, a=a, b=b)["out"]
    assert_close(got, convolved(convolved(x[..., ::-1], a).clip(0), b), "float32", scale=64)


def test_empty_batches_and_channels(stream):
    weight, bias = np.ones((2, 3, 3), np.float32), np.float32([1, 2])
    none = run_operator(stream, "conv1d", x=np.ones((0, 3, 5), np.float32), weight=weight)
    assert none.shape == (0, 2, 3)
    x = np.ones((1, 0, 4), np.float32)
    got = run_operator(stream, "conv1d", x=x, weight=weight[:, :0].copy(), bias=bias)
    assert got.tolist() == [[[1, 1], [2, 2]]]


@pytest.mark.gpu
def test_a_long_batch_is_cut_and_gives_the_same_bits_every_time(stream):
    x, weight = normal((11, 1, 100001), "float32"), np.zeros((1, 1, 501), np.float32)
    weight[0, 0, 0], weight[0, 0, -1] = 1, 2
    want = wide(x[..., :-500]) + 2 * wide(x[..., 500:])
    inputs = {"x": stream.put(x, "device"), "weight": stream.put(weight, "device")}
    y = stream.connection.zeros(want.shape, "float32", "device")
    assert "samples=4" in "".join(stream.explain("conv1d", inputs, {"y": y}))
    first, again = (run_operator(stream, "conv1d", x=x, weight=weight) for _ in range(2))
    assert_close(first, want, "float32", scale=4)
    np.testing.assert_array_equal(first, again)


@pytest.mark.gpu
def test_a_sample_that_would_hold_the_gpu_is_refused(stream):
    x = stream.connection.zeros((1, 1, 2**22), "float32", "device")
    with fails(Status.LIMIT, "would hold the GPU too long"):
        stream.evaluate("sum(conv1d(x, x[..., : 2**21]))", x=x)


def test_refusals_name_their_cause(stream):
    arrays = {"x": np.ones((2, 4, 6), np.float32), "w": np.ones((6, 4, 3), np.float32)}
    for program, words in {
        "conv1d(int32(x), w)": "float32 or float64, not int32",
        "conv3d(x, w)": "an input of 5 dimensions, or 4 with no batch",
        "conv2d(x, w)": "a weight of 4 dimensions",
        "conv1d(x[:, 1:], w)": "3 input channels to a group, but .* takes 4",
        "conv1d(x, w, groups=4)": "cannot split 4 input and 6 output channels into 4 groups",
        "conv1d(x, w, groups=0)": "into 0 groups",
        "conv1d(x, w, x[0, 0, 1:])": r"a bias of shape \(6,\), not \(5,\)",
        "conv1d(x, w, dilation=3)": "spans 7 elements, but the side has 6",
        "conv1d(x, w, padding=-1)": "padding from 0 to",
        "conv1d(x, w, stride=(1, 2))": "stride has 2 numbers",
        "conv1d(x, w[..., :0])": "no empty side",
        "conv1d(x[..., :0], w, padding=2)": "an empty axis",
    }.items():
        with fails(Status.PROGRAM, words):
            stream.describe(program, arrays)
    for program, words in {
        "conv1d(x, w, padding=2**30)": r"gives sides of at most 2\*\*30",
        "r = float32(arange(2**23))[None, None]; conv1d(r, r)": r"at most 2\*\*22 weights",
    }.items():
        with fails(Status.LIMIT, words):
            stream.describe(program, arrays)


@settings(max_examples=12)
@given(st.data())
def test_random_convolutions(daemon, data):
    def number(least, most):
        return data.draw(st.integers(least, most))

    rank, groups, inputs, outputs = number(1, 3), number(1, 3), number(1, 9), number(1, 9)
    options = {"stride": number(1, 3), "padding": number(0, 4), "dilation": number(1, 3)}
    window = [number(1, 4) for _ in range(rank)]
    sides = [(k - 1) * options["dilation"] + number(1, 9) for k in window]
    dtype = data.draw(st.sampled_from(FLOATS))
    x = normal((number(1, 3), groups * inputs, *sides), dtype)
    weight = normal((groups * outputs, inputs, *window), dtype, 1)
    with daemon.connect() as connection:
        check(connection.stream(), x, weight, groups=groups, **options)
