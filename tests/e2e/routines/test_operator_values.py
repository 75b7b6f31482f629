"""The operators that are plain programs, against float64 references."""

import itertools
import math

import numpy as np
import pytest

from support.abi import Status
from support.calls import fails
from support.dtypes import DTYPES
from support.operators import assert_close, normal, run_operator, wide

FLOATS = ["float16", "bfloat16", "float32", "float64"]
HUGE = {"float16": 6e4, "bfloat16": 1e30, "float32": 1e30, "float64": 1e300}

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def shapes_for(dtype):
    """Each shape that has elements may be compiled, so only one dtype gets them all."""
    return [(37, 129), (0, 7), (3, 0)] + [(1, 5003)] * (dtype in ("float16", "int8"))


def with_extremes(x):
    """Each of the first rows gets one value that is out of the ordinary."""
    huge = HUGE[x.dtype.name]
    if len(x) > 8 and x.size:
        for row, value in enumerate([np.inf, -np.inf, np.nan, huge, -huge, -200]):
            x[row, 3 * row] = value
        x[6] = -np.inf
        x[7] = (wide(x[7]) - 1000).astype(x.dtype)
    return x


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def gelu(x):
    return x * np.vectorize(math.erfc, otypes=[float])(-x / math.sqrt(2)) / 2


def log_softmax(x, axis=-1):
    shifted = x - x.max(axis, keepdims=True, initial=-np.inf)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


def root_mean_square(x, eps, axis=-1):
    return np.sqrt((x * x).mean(axis, keepdims=True) + eps)


def standardised(x, axis=-1):
    centred = x - x.mean(axis, np.longdouble, keepdims=True)
    return wide(centred / root_mean_square(centred, 1e-5, axis))


# Each one's other arrays, its reference, and the size of the terms that may cancel or vanish.
LIKE_X = {
    "add": (["other"], np.add, 0),
    "mul": (["other"], np.multiply, 0),
    "mul2": ([], lambda x: 2 * x, 0),
    "relu": ([], lambda x: np.maximum(x, 0), 0),
    "leaky_relu": ([], lambda x: np.where(x > 0, x, 0.01 * x), 0),
    "sigmoid": ([], sigmoid, 1e-30),
    "silu": ([], lambda x: x * sigmoid(x), 1e-30),
    "gelu": ([], gelu, 0.5),
    "swiglu": (["other"], lambda x, b: x * sigmoid(x) * b, 1e-30),
    "fused_activation": (["gate", "bias"], lambda x, g, b: (x * g + b) * sigmoid(x * g + b), 0.1),
    "softmax": ([], lambda x: np.exp(log_softmax(x)), 1e-4),
    "log_softmax": ([], log_softmax, 1),
    "clone": ([], lambda x: x, 0),
    "flip": ([], np.flip, 0),
    "transpose": ([], np.transpose, 0),
    "mean": ([], lambda x: x.mean(-1), 0.1),
}


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", LIKE_X)
def test_on_ordinary_and_extreme_values(stream, name, dtype):
    others, reference, scale = LIKE_X[name]
    for shape in shapes_for(dtype):
        arrays = {key: normal(shape, dtype, seed) for seed, key in enumerate(["x", *others])}
        with_extremes(arrays["x"])
        want = reference(*map(wide, arrays.values()))
        assert_close(run_operator(stream, name, **arrays), want, dtype, scale=scale)


def test_on_int8_which_wraps(stream):
    x, other = np.random.default_rng(0).integers(-128, 128, (2, 37, 129), np.int8)
    for name, want in {"mul2": x * 2, "relu": x.clip(0), "clone": x, "transpose": x.T}.items():
        assert_close(run_operator(stream, name, x=x), want, "int8")
    assert_close(run_operator(stream, "add", x=x, other=other), x + other, "int8")
    assert_close(run_operator(stream, "reverse_array", x=x.ravel()), x.ravel()[::-1], "int8")
    assert_close(run_operator(stream, "sigmoid", x=x // 4), sigmoid(wide(x // 4)), "float32")


@pytest.mark.parametrize("dim", [0, 1, -1])
def test_along_any_dimension(stream, dim):
    x = normal((5, 33, 7), "float32")
    x[2, :3] = -np.inf
    want = log_softmax(wide(x), dim)
    assert_close(run_operator(stream, "log_softmax", x=x, dim=dim), want, "float32", scale=1)
    assert_close(run_operator(stream, "softmax", x=x, dim=dim), np.exp(want), "float32")
    assert_close(run_operator(stream, "mean", x=x, dim=dim), wide(x).mean(dim), "float32", scale=1)
    assert_close(run_operator(stream, "argmax", x=x, dim=dim), x.argmax(dim), "int64")
    assert_close(run_operator(stream, "flip", x=x, dim=dim), np.flip(x, dim), "float32", ulps=0)


@pytest.mark.parametrize("dtype", FLOATS)
def test_results_of_another_dtype(stream, dtype):
    for shape in shapes_for(dtype):
        x = with_extremes(normal(shape, dtype))
        assert_close(run_operator(stream, "half", x=x), wide(x), "float16", ulps=0)
        got = run_operator(stream, "mean_reduction", x=x)
        assert_close(got, wide(x).mean(-1), "float32", scale=0.1)
        if shape[1]:
            ties = np.round(wide(x)).astype(x.dtype)
            assert_close(run_operator(stream, "argmax", x=ties), wide(ties).argmax(-1), "int64")


@pytest.mark.parametrize("dtype", FLOATS)
def test_dropout(stream, dtype):
    x = with_extremes(normal((37, 129), dtype))
    keep = normal(x.shape, "float32", 1) > 0
    for mask, p, factor in (keep.astype(x.dtype), 0.5, 2), (keep, 0.2, 1.25), (keep, 1.0, 0):
        got = run_operator(stream, "dropout", x=x, keep=mask, p=p)
        assert_close(got, wide(x) * keep * factor, dtype)
    with fails(Status.INVALID, "'p' must be from 0 to 1"):
        run_operator(stream, "dropout", x=x, keep=keep, p=1.5)


def test_dequantize_rowwise(stream):
    for shape in shapes_for("int8"):
        x = np.random.default_rng(0).integers(-128, 128, shape, np.int8)
        scale = 10 * normal(shape[0], "float32")
        got = run_operator(stream, "dequantize_rowwise", x=x, scale=scale)
        assert_close(got, wide(x) * wide(scale)[:, None] / 127, "float16")


@pytest.mark.parametrize(
    ("dtype", "scale_dtype", "shape", "block"),
    [
        *((dtype, dtype, (256, 384), 128) for dtype in FLOATS),
        ("float8_e4m3fn", "float32", (131, 257), 128),
        ("float16", "float16", (20, 42), 8),
        ("float32", "float32", (1, 7), 2**40),
        ("float32", "float32", (0, 7), 4),
    ],
)
def test_weight_dequant(stream, dtype, scale_dtype, shape, block):
    x = normal(shape, dtype)
    scale = normal([-(-size // block) for size in shape], scale_dtype, 1)
    want = wide(x) * wide(scale)[np.ix_(*(np.arange(size) // block for size in shape))]
    got = run_operator(stream, "weight_dequant", x=x, scale=scale, block=block)
    assert_close(got, want, scale_dtype)


@pytest.mark.parametrize("dtype", FLOATS)
def test_rope(stream, dtype):
    for shape in (2, 9, 3, 128), (1, 1, 14), (2, 0, 3, 8):
        x = normal(shape, dtype)
        cos, sin = normal((2, shape[-3], shape[-1] // 2), dtype, 1)
        low, high = np.split(wide(x), 2, -1)
        c, s = wide(cos)[:, None], wide(sin)[:, None]
        want = np.concatenate([low * c - high * s, high * c + low * s], -1)
        assert_close(run_operator(stream, "rope", x=x, cos=cos, sin=sin), want, dtype, scale=1)


@pytest.mark.parametrize("dtype", ["int8", "float16", "bfloat16", "float32"])
def test_interleave(stream, dtype):
    for shape in (5003,), (3, 17), (1,), (0,):
        x, other = (40 * normal((2, *shape), "float32")).astype(DTYPES[dtype])
        want = np.stack([x, other], -1).reshape(*shape[:-1], 2 * shape[-1])
        assert run_operator(stream, "interleave", x=x, other=other).tobytes() == want.tobytes()


def large_rows(shape, dtype):
    """As with_extremes(), but with no square past the range of the dtype that is computed in."""
    x = with_extremes(normal(shape, dtype))
    return np.where(np.isinf(x), x, np.clip(wide(x), -1e15, 1e15)).astype(x.dtype)


@pytest.mark.parametrize("dtype", FLOATS)
def test_row_norms(stream, dtype):
    for shape in shapes_for(dtype):
        x, residual = large_rows(shape, dtype), normal(shape, dtype, 1)
        weight, bias = normal((2, shape[1]), dtype, 2)
        rows, total = wide(x), wide(x) + wide(residual)

        got = run_operator(stream, "layer_norm", x=x, weight=weight, bias=bias)
        assert_close(got, standardised(rows) * wide(weight) + wide(bias), dtype, scale=1)
        got = run_operator(stream, "rms_norm", x=x, weight=weight)
        assert_close(got, rows / root_mean_square(rows, 1e-6) * wide(weight), dtype)
        got = run_operator(stream, "l2_norm", x=x, eps=0.5)
        assert_close(got, rows / np.sqrt((rows * rows).sum(-1, keepdims=True) + 0.5), dtype)
        y, added = run_operator(stream, "add_rms_norm", x=x, residual=residual, weight=weight)
        assert_close(y, total / root_mean_square(total, 1e-6) * wide(weight), dtype)
        assert_close(added, total, dtype)


@pytest.mark.parametrize("dtype", FLOATS)
def test_batch_norm(stream, dtype):
    for shape in (129, 37), (1, 5), (0, 5), (3, 4, 5, 7):
        x = large_rows(shape[::-1], dtype).T.copy() if len(shape) == 2 else normal(shape, dtype)
        weight, bias = normal((2, shape[1]), dtype, 1)
        channels_last = np.moveaxis(wide(x), 1, -1)
        want = standardised(channels_last, tuple(range(x.ndim - 1))) * wide(weight) + wide(bias)
        got = run_operator(stream, "batch_norm", x=x, weight=weight, bias=bias)
        assert_close(got, np.moveaxis(want, -1, 1), dtype, scale=1)


@pytest.mark.parametrize("row", [0, 10_000, -1])
def test_batch_norm_is_not_thrown_by_an_outlier(stream, row):
    x = normal((20_001, 8), "float32")
    x[row] = 1e3
    got = np.delete(run_operator(stream, "batch_norm", x=x), row, 0)
    assert_close(got, np.delete(standardised(wide(x), 0), row, 0), x.dtype, scale=1)


def test_norms_lose_nothing_to_a_large_mean(stream):
    x = normal((301, 1001), "float32") + 1e5
    for name, axis in ("layer_norm", 1), ("batch_norm", 0):
        assert_close(run_operator(stream, name, x=x), standardised(wide(x), axis), x.dtype, scale=1)


@pytest.mark.parametrize("shape", [(32, 4096), (256, 1024), (1, 4096), (1997, 3037), (2048, 4096)])
def test_add_rms_norm_in_float16_is_within_a_thousandth(stream, shape):
    rng = np.random.default_rng(0)
    x, residual = (2 * rng.random((2, *shape), np.float32) - 1).astype(np.float16)
    weight = rng.uniform(0.01, 2, shape[1]).astype(np.float16)
    total = wide(x) + residual
    wanted = total / root_mean_square(total, 1e-6) * wide(weight), total
    results = run_operator(stream, "add_rms_norm", x=x, residual=residual, weight=weight)
    for got, want in zip(results, wanted, strict=True):
        assert got.dtype == np.float16
        assert (abs(got - want) <= 1e-3 * np.maximum(abs(want), 1)).all()


@pytest.mark.parametrize("dtype", FLOATS)
def test_cross_entropy(stream, dtype):
    for shape in (37, 129), (1, 5003), (0, 7), (5, 1), (3, 7, 5):
        x = with_extremes(normal(shape, dtype))
        target = np.random.default_rng(0).integers(shape[1], size=shape[:1] + shape[2:])
        want = -np.take_along_axis(log_softmax(wide(x), 1), target[:, None], 1)[:, 0]
        assert_close(run_operator(stream, "cross_entropy", x=x, target=target), want, dtype)


@pytest.mark.parametrize("dtype", FLOATS)
def test_kl_div(stream, dtype):
    for shape in shapes_for(dtype):
        x, logs = log_softmax(normal((2, *shape), "float64")).astype(DTYPES[dtype])
        target = np.exp(logs)
        target[:, ::5], x[:, ::10] = 0, -np.inf
        x[1:2, 1:2] = -np.inf
        terms = wide(target) * (np.log(wide(target)) - wide(x))
        got = run_operator(stream, "kl_div", x=x, target=target)
        assert_close(got, np.where(wide(target) == 0, 0, terms).sum(-1), dtype, scale=1)


@pytest.mark.parametrize("dtype", FLOATS)
def test_flash_decode_ignores_what_is_past_each_length(stream, dtype):
    for blocks, lengths in (9, [9 * 16, 1, 33, 0, 48]), (1, [16]), (3, []), (0, [0]):
        x = normal((len(lengths), 3, blocks, 37), dtype)
        lse = (normal(x.shape[:3], "float32", 1) - 500).astype(x.dtype)
        want = np.zeros((len(lengths), 3, 37))
        for row, length in enumerate(lengths):
            used = -(-length // 16)
            x[row, :, used:], lse[row, :, used:] = np.nan, np.nan
            weights = np.exp(log_softmax(wide(lse[row, :, :used])))
            want[row] = (weights[..., None] * wide(x[row, :, :used])).sum(1)
        arguments = {"x": x, "lse": lse, "lengths": np.array(lengths, np.int32), "block": 16}
        assert_close(run_operator(stream, "flash_decode", **arguments), want, dtype, scale=1)


@pytest.mark.parametrize(
    ("name", "shapes", "index", "bad"),
    [
        ("cross_entropy", {"x": (3, 100)}, "target", [100, -1, 2**32, -(2**63)]),
        ("cross_entropy", {"x": (3, 1)}, "target", [1]),
        ("flash_decode", {"x": (3, 2, 4, 8), "lse": (3, 2, 4)}, "lengths", [513, -1, 2**40]),
    ],
)
def test_a_bad_index_fails_its_own_call_alone(stream, name, shapes, index, bad):
    arrays = {key: stream.put(normal(shape, "float32"), "device") for key, shape in shapes.items()}
    good = int(index == "lengths")
    want = run_operator(stream, name, **arrays, **{index: np.full(3, good)})
    calls = []
    for value in itertools.chain.from_iterable((good, each, good) for each in bad):
        indices = stream.put(np.array([good, value, good]), "device")
        calls.append((value, arrays | {index: indices}, {"y": stream.put(0 * want, "device")}))
    tickets = [stream.submit(name, inputs, outputs) for _, inputs, outputs in calls]
    for ticket, (value, _, outputs) in zip(tickets, calls, strict=True):
        if value == good:
            stream.wait(ticket)
            np.testing.assert_array_equal(stream.get(outputs["y"]), want)
        else:
            with fails(Status.INVALID, f"{name}: .*'{index}'"):
                stream.wait(ticket)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_gelu_by_tanh(stream, dtype):
    x = with_extremes(normal((37, 129), dtype) * 2)
    u = math.sqrt(2 / math.pi) * (wide(x) + 0.044715 * wide(x) ** 3)
    got = run_operator(stream, "gelu", x=x, approximate=True)
    assert_close(got, wide(x) / 2 * (1 + np.tanh(u)), dtype, scale=0.5)
    np.testing.assert_array_equal(run_operator(stream, "gelu(x, approximate='tanh')", x=x), got)
