"""matmul, matmul_int8 and linear_attention, against float64 or exact integers."""

from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes

from support.binding import KilnError
from support.dtypes import as_dtype

FLOATS = ["float16", "bfloat16", "float32", "float64"]
INEXACT = ["float8_e4m3fn", "float8_e5m2", *FLOATS, "complex64", "complex128"]
TF32_STEP = 2.0**-10


@pytest.fixture(scope="module")
def stream(daemon):
    with daemon.connect() as connection:
        yield connection.stream()


def draw(shape, dtype, seed=0):
    real, imaginary = np.random.default_rng(seed).standard_normal((2, *shape))
    return (real + 1j * imaginary if "complex" in dtype else real).astype(as_dtype(dtype))


def wide(array):
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)


def evaluate(stream, program, **inputs):
    (result,) = stream.evaluate(program, **inputs).values()
    return result


def assert_close(found, expected, step, scale=None):
    """Within one rounding to its dtype, and `step` of the results' root mean square."""
    assert found.shape == expected.shape
    if expected.size:
        limits = ml_dtypes.finfo(found.dtype)
        scale = np.sqrt(np.mean(abs(expected) ** 2)) if scale is None else scale
        rounding = float(limits.eps) * abs(expected) + float(limits.smallest_subnormal)
        np.testing.assert_array_less(
            abs(wide(found) - expected), rounding / 2 + step * scale + 1e-300
        )


def sum_step(dtype, depth):
    """What a sum of random terms gathers. Tensor cores add float8's products in 14 bits."""
    if dtype == "float8_e4m3fn":
        return 2.0**-8
    return (2.0**-52 if dtype in {"float64", "complex128"} else 2.0**-23) * (8 + 4 * depth**0.5)


def check_matmul(stream, dtype, left, right):
    a, b = draw(left, dtype, 1), draw(right, dtype, 2)
    found = evaluate(stream, "a @ b", a=a, b=b)
    assert found.dtype == a.dtype
    assert_close(found, wide(a) @ wide(b), sum_step(dtype, left[-1]), scale=left[-1] ** 0.5)


def check_each_layout(stream, dtype, left, right):
    a, b = draw(left, dtype, 1), draw(right, dtype, 2)
    stored = {"a": a, "b": b, "at": a.mT.copy(), "bt": b.mT.copy()}
    arrays = {name: stream.put(array, "device") for name, array in stored.items()}
    for program in "a @ b", "at.mT @ b", "a @ bt.mT", "at.mT @ bt.mT":
        found = evaluate(stream, program, **arrays)
        assert_close(found, wide(a) @ wide(b), sum_step(dtype, left[-1]))


@pytest.mark.parametrize("dtype", INEXACT)
def test_matmul_of_each_dtype(stream, dtype):
    check_matmul(stream, dtype, (3, 37, 53), (3, 53, 29))
    check_matmul(stream, dtype, (259, 528), (528, 272))
    check_matmul(stream, dtype, (2, 5, 32), (2, 32, 16))
    check_matmul(stream, dtype, (7, 33), (33,))
    check_matmul(stream, dtype, (33,), (33,))


@settings(max_examples=25)
@given(
    mutually_broadcastable_shapes(
        signature=np.matmul.signature, max_dims=3, min_side=0, max_side=4
    ),
    st.sampled_from(["float32", "float16"]),
)
def test_matmul_broadcasts_as_numpy_does(stream, shapes, dtype):
    check_matmul(stream, dtype, *shapes.input_shapes)


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((2, 3, 4, 5, 6), (2, 1, 1, 6, 7)),
        ((3, 1, 5, 6), (4, 6, 7)),
        ((2, 3, 4, 5, 6), (3, 1, 6, 7)),
        ((5, 6), (3, 6, 7)),
        ((6,), (3, 6, 7)),
        ((3, 5, 1), (1, 7)),
        ((40001, 2, 3), (40001, 3, 2)),
        ((5, 0), (0, 7)),
        ((0, 5), (5, 7)),
    ],
)
def test_matmul_of_batches_and_edges(stream, left, right):
    check_matmul(stream, "float32", left, right)
    if max(left) < 10:  # a routine takes the larger one
        larger = ((*s[:-2], *(side * 9 for side in s[-2:])) for s in (left, right))
        check_matmul(stream, "float32", *larger)


@pytest.mark.sanitize
@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((1500, 84), (84, 1012)),
        ((3, 700, 64), (3, 64, 756)),
        ((252, 100), (32, 100, 252)),
        ((2301, 515), (515, 2043)),
    ],
)
def test_float32_products_that_fill_a_gpu_in_each_layout(stream, left, right):
    check_each_layout(stream, "float32", left, right)


@pytest.mark.gpu
@pytest.mark.sanitize
@pytest.mark.parametrize(
    ("dtype", "left", "right"),
    [
        ("float64", (1102, 18), (18, 1030)),
        ("float64", (2, 51, 10_007), (2, 10_007, 113)),
        ("float32", (100, 3004), (3004, 612)),
    ],
)
def test_products_by_blocks_with_short_or_shared_sums(stream, dtype, left, right):
    check_each_layout(stream, dtype, left, right)


@pytest.mark.sanitize
@pytest.mark.parametrize(
    ("dtype", "left", "right"),
    [
        ("float32", (3001, 50), (50, 7)),
        ("float32", (13, 20_011), (20_011, 13)),
        ("float64", (2, 3, 1001), (2, 1001, 301)),
        ("float64", (21, 9), (99, 9, 19)),
        ("float32", (701, 44), (44, 30)),
        ("bfloat16", (2, 45, 601), (2, 601, 23)),
    ],
)
def test_thin_products_in_each_layout(stream, dtype, left, right):
    check_each_layout(stream, dtype, left, right)


@pytest.mark.parametrize(("m", "k", "n"), [(37, 53, 29), (13, 2001, 13)])
def test_float32_sums_round_to_nearest_and_overflow(stream, m, k, n):
    a, expected = np.zeros((m, k), np.float32), np.zeros((m, n), np.float32)
    a[:3, [0, -1]] = (1, 2.0**-30), (1, -(2.0**-30)), (3e38, 3e38)
    expected[:2], expected[2] = 1, np.inf
    found = evaluate(stream, "a @ b", a=a, b=np.ones((k, n), np.float32))
    np.testing.assert_array_equal(found, expected)


@pytest.mark.gpu
def test_a_float32_product_of_several_tiles(stream):
    a, b = draw((9000, 1), "float32", 1), draw((1028, 8196), "float32", 2)
    found = evaluate(stream, "(broadcast_to(a, (9000, 1028)) @ b)[::97]", a=a, b=b)
    assert_close(found, wide(a[::97]) * wide(b).sum(0), 8 * sum_step("float32", 1028))


def test_a_float32_product_with_ones_and_zeros_picks_elements_exactly(stream):
    a, picks = draw((2048, 128), "float32"), np.arange(1024) * 7 % 128
    a[5] = np.finfo(np.float32).max
    a[6] = np.finfo(np.float32).smallest_subnormal
    found = evaluate(stream, "a @ b", a=a, b=np.eye(128, dtype=np.float32)[:, picks].copy())
    np.testing.assert_array_equal(found, a[:, picks])


@pytest.mark.parametrize("dtype", ["float16", "complex128"])
def test_a_long_sum_with_few_results(stream, dtype):
    check_matmul(stream, dtype, (35, 9001), (9001, 33))


def test_a_long_sum_is_not_rounded_on_the_way(stream):
    """Each half alone would overflow a float16."""
    a = np.full((16, 1 << 15), 8, np.float16)
    b = np.ones((1 << 15, 16), np.float16)
    b[1 << 14 :] = -1
    b[0] = 2
    assert (evaluate(stream, "a @ b", a=a, b=b) == 8).all()


@pytest.mark.parametrize("dtype", ["float8_e4m3fn", "bfloat16", "complex64"])
@pytest.mark.parametrize("program", ["a.mT @ b", "a @ b.mT", "a.mT @ b.mT", "a[0].T @ b[1:, 0]"])
def test_matmul_of_views(stream, dtype, program):
    shapes = {
        "a.mT @ b": ((2, 48, 19), (2, 48, 32)),
        "a @ b.mT": ((2, 19, 48), (32, 48)),
        "a.mT @ b.mT": ((2, 530, 259), (2, 21, 530)),
        "a[0].T @ b[1:, 0]": ((2, 9, 5), (10, 2)),
    }[program]
    a, b = draw(shapes[0], dtype, 1), draw(shapes[1], dtype, 2)
    expected = eval(program, {"a": wide(a), "b": wide(b)})
    assert_close(evaluate(stream, program, a=a, b=b), expected, sum_step(dtype, 530))


@pytest.mark.gpu
def test_transposed_inputs_cost_no_copy(stream):
    a, b, out = (stream.put(np.ones((64, 64), np.float16), "device") for _ in range(3))
    plain = stream.explain("a @ b", {"a": a, "b": b}, {"out": out})
    assert stream.explain("a.T @ b", {"a": a, "b": b.T}, {"out": out}) == plain
    assert stream.explain("a[::-1] @ b", {"a": a, "b": b}, {"out": out}) != plain


@pytest.mark.parametrize("dtype", ["float64", "int64"])
def test_a_matrix_that_goes_in_pieces_times_a_vector(stream, dtype):
    a, x = (np.random.default_rng(1).integers(-9, 9, s).astype(dtype) for s in [(2300, 1001), 1001])
    np.testing.assert_array_equal(evaluate(stream, "a @ x", a=a, x=x), a @ x)


def test_matmul_in_a_program(stream):
    a, b = draw((9, 12), "float16", 1), draw((12, 12), "float32", 2)
    found = evaluate(stream, "1 + 2 * a @ b @ -b.T", a=a, b=b)
    assert found.dtype == np.float32
    assert_close(found, 1 + 2 * wide(a) @ wide(b) @ -wide(b).T, sum_step("float32", 144))


@pytest.mark.parametrize(
    ("first", "second"),
    [("bool", "bool"), ("int8", "int8"), ("uint8", "int32"), ("int64", "int64")],
)
def test_integer_products_wrap_as_numpys_do(stream, first, second):
    rng = np.random.default_rng(3)
    for left, right in [((2, 5, 3), (3, 4)), ((3,), (2, 3, 4)), ((5, 3), (3,))]:
        a, b = (
            rng.integers(0, 2 if dtype == "bool" else 2**63, shape).astype(dtype)
            for shape, dtype in [(left, first), (right, second)]
        )
        np.testing.assert_array_equal(evaluate(stream, "a @ b", a=a, b=b), a @ b, strict=True)


@pytest.mark.sanitize
@pytest.mark.parametrize("dtype", ["bool", "int8", "uint16", "int32", "uint64"])
def test_large_integer_products_wrap_too(stream, dtype):
    rng = np.random.default_rng(3)
    for left, right in [((3, 151, 67), (3, 67, 149)), ((257, 4099), (4099, 259))]:
        a, b = (
            rng.random(shape) < left[-1] ** -0.5
            if dtype == "bool"
            else rng.integers(0, 2**63, shape).astype(dtype)
            for shape in (left, right)
        )
        found = evaluate(stream, "(a @ bt.mT)[..., ::8, :]", a=a, bt=b.mT.copy())
        np.testing.assert_array_equal(found, a[..., ::8, :] @ b, strict=True)


def whole_numbers(shape, dtype, seed):
    """Their products' sums are exact in any order, but too long for a 16-bit float."""
    return np.random.default_rng(seed).integers(-15, 16, shape).astype(as_dtype(dtype))


def rounded(array, dtype):
    return wide(array.astype(as_dtype(dtype)))


@pytest.mark.parametrize(
    ("left", "right"),
    [((9, 300), (300, 5)), ((700, 300), (300,)), ((3, 1), (1, 7001)), ((2, 1, 3, 4), (999, 4, 3))],
)
def test_a_formula_rounds_its_factors_and_its_sums_as_a_routine_does(stream, left, right):
    a, b = whole_numbers(left, "bfloat16", 1), whole_numbers(right, "bfloat16", 2)
    found = evaluate(stream, "float32((a * 37) @ (b * 19))", a=a, b=b)
    factors = rounded(wide(a) * 37, "bfloat16"), rounded(wide(b) * 19, "bfloat16")
    np.testing.assert_array_equal(found, rounded(np.matmul(*factors), "bfloat16"))


@pytest.mark.parametrize("dtype", ["float64", "int32"])
def test_many_short_products_and_views_of_them_fit_a_pass(stream, dtype):
    """On a GPU, it also takes a plan that copies `b` from the host, which must be the last."""
    a, b = whole_numbers((999, 8), dtype, 1), whole_numbers((12, 8, 8), dtype, 2)
    program = " + ".join(f"(a @ b[{i}])[{j}:{j - 9}]" for i in range(12) for j in range(6))
    np.testing.assert_array_equal(evaluate(stream, program, a=a, b=b), eval(program))


@pytest.mark.sanitize
@pytest.mark.parametrize(
    ("dtype", "left", "columns"),
    [
        ("float16", (2, 1403, 136), 776),
        ("bfloat16", (9001, 200), 120),
        ("float16", (1001, 731), 735),
        ("float16", (37, 300), 13),
        ("float32", (1500, 84), 1012),
        ("float32", (9, 3001), 13),
        ("float64", (3, 37, 53), 29),
        ("float64", (701, 503), 601),
        ("float64", (701, 903), 601),
    ],
)
def test_a_bias_is_added_to_the_rounded_product(stream, dtype, left, columns):
    x, w = whole_numbers(left, dtype, 1), whole_numbers((left[-1], columns), dtype, 2)
    b = draw((columns,), dtype) * as_dtype(dtype).type(100)
    x[..., 3, 0], b[-2] = np.nan, -np.inf
    stored = {"x": x, "w": w, "wt": w.T.copy(), "b": b}
    arrays = {name: stream.put(array, "device") for name, array in stored.items()}
    expected = rounded(rounded(wide(x) @ wide(w), dtype) + wide(b), dtype)
    np.testing.assert_array_equal(wide(evaluate(stream, "x @ w + b", **arrays)), expected)
    found = evaluate(stream, "maximum(b + x @ wt.T, 0)", **arrays)
    np.testing.assert_array_equal(wide(found), np.maximum(expected, 0))


@pytest.mark.parametrize(
    "program",
    [
        "out = (P + b)[::2].T",
        "out = (P + b) @ eye(40, dtype=float16)",
        "out = float32(P + b)",
        "out = P + float32(b) / 3",
        "out = P + b / 3",
        "out = P + b[:, None]",
        "out = P + b[:1]",
        "out = P + b[None, None]",
        "out = maximum(P + b, 1)",
        "out = P + b + b",
        "p = P; out = (p + b) @ eye(40, dtype=float16) - p",
        "p = P; x[0] = 1; out = p + b",
    ],
)
def test_a_bias_gives_the_bits_that_a_pass_of_its_own_would(stream, program):
    given = {name: whole_numbers((40, 40), "float16", seed) for seed, name in enumerate("xw")}
    given |= {"b": draw((40,), "float16"), "product": evaluate(stream, "x @ w", **given)}
    found, expected = (
        stream.evaluate(program.replace("P", text), **given)["out"] for text in ("x @ w", "product")
    )
    np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.gpu
@pytest.mark.sanitize
@pytest.mark.parametrize("dtype", ["bfloat16", "float8_e5m2"])
def test_large_products_with_odd_sides_in_each_layout(stream, dtype):
    check_each_layout(stream, dtype, (3, 601, 523), (3, 523, 607))


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("dtype", "m", "k", "n"),
    [
        ("float16", 9, 2**25 + 77, 10),
        ("float32", 9, 2**25 + 77, 10),
        ("float64", 99, 2**22 + 77, 100),
        ("complex64", 2100, 9001, 4200),
    ],
)
@pytest.mark.parametrize("transposes", [False, True])
def test_a_product_that_is_cut_along_its_sums(stream, dtype, m, k, n, transposes):
    """Only every 4,099th term is not 0, so the sums are small and exact."""
    numbers = "i = arange({0} * {1}).reshape({0}, {1}) % 1009 % 5 * (arange({1}) % 4099 == 1)"
    factors = {}
    for name, side, is_deep in ("a", m, not transposes), ("b", n, transposes):
        factors[name] = stream.connection.zeros(
            (side, k) if is_deep else (k, side), dtype, "device"
        )
        program = numbers.format(side, k) + ("; out = i / 4" if is_deep else "; out = i.T / 4")
        stream.run(program, {}, {"out": factors[name]})
    found = evaluate(stream, "a.T @ b.T" if transposes else "a @ b", **factors)
    a, b = (
        (np.arange(side)[:, None] * k + np.arange(1, k, 4099)) % 1009 % 5 / 4 for side in (m, n)
    )
    np.testing.assert_array_equal(found, (a @ b.T).astype(dtype))


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("side", [19, 51])
def test_infinities_reach_only_their_own_rows(stream, dtype, side):
    a, b = np.ones((2, side, side), dtype)
    a[3, 18], a[5, 0], b[18, 7] = np.inf, np.nan, 0
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(evaluate(stream, "a @ b", a=a, b=b), wide(a) @ wide(b))


@pytest.mark.parametrize("side", [31, 32])
def test_float8_results_saturate(stream, side):
    a = np.full((side, side), 16, ml_dtypes.float8_e4m3fn)
    b = a.copy()
    b[:, 0], b[:, 1] = -16, np.nan
    row = [-448, np.nan] + [448] * (side - 2)
    np.testing.assert_array_equal(wide(evaluate(stream, "a @ b", a=a, b=b)), [row] * side)


def test_tf32_is_off_unless_asked_for(stream, device):
    a = np.full((512, 512), 1 + 2.0**-15, np.float32)
    b = np.eye(512, dtype=np.float32)
    for program in ("a @ b", "matmul(a, b)"):
        assert (evaluate(stream, program, a=a, b=b) == a).all()
    assert (evaluate(stream, "matmul", x=a, other=b) == a).all()
    rounded = evaluate(stream, "matmul", x=a, other=b, tf32=True)
    assert (rounded == (a if device == "cpu" else 1)).all()


@pytest.mark.gpu
@pytest.mark.parametrize("view", ["reshape(2, 4500, 2048)", "reshape(2, 2048, 4500).mT"])
def test_a_product_of_several_tiles(stream, view):
    """Small integers keep it exact, and a row's sum is a product with the other's row sums."""
    a = stream.connection.zeros(2 * 4500 * 2048, "complex64", "device")
    stream.run(f"arange({a.size})**2 % 1009 % 7", {}, {"out": a})
    program = f"""
        x = a.{view}
        b = a[:2 * 2048 * 2048].reshape(2, 2048, 2048)
        found = sum(complex128(x @ b), axis=-1)
        out = count_nonzero(found != sum(x * sum(complex128(b), axis=-1)[:, None], axis=-1))
    """
    assert evaluate(stream, program, a=a) == 0


def unpacked(packed):
    return np.concatenate([(packed >> 2 * field & 3).astype(np.int64) - 1 for field in range(4)])


@pytest.mark.parametrize(
    ("shape", "columns"),
    [
        ((1, 4), 1),
        ((8,), 5),
        ((2, 3, 20), 8),
        ((37, 532), 259),
        ((259, 576), 132),
        ((3, 80000), 6),
        ((0, 8), 3),
        ((3, 0), 3),
    ],
)
def test_matmul_int8_is_exact(stream, shape, columns):
    rng = np.random.default_rng(4)
    x = rng.integers(-128, 128, shape, np.int8)
    packed = rng.integers(0, 256, (shape[-1] // 4, columns), np.uint8)
    if x.size and x.ndim > 1:
        x[0], packed[:, 0] = 127, 255  # the longest case then has an odd sum past 2^24
        packed[0, 0] = 254
    found = evaluate(stream, "matmul_int8", x=x, packed=packed)
    np.testing.assert_array_equal(found, (x @ unpacked(packed)).astype(np.int32), strict=True)


def attend(query, key, value, eps=1e-6):
    query, key = (
        np.where(x > 0, x + 1, np.exp(np.minimum(x, 0))) for x in (wide(query), wide(key))
    )
    return query @ (key.mT @ wide(value)) / (query @ key.sum(-2)[..., None] + eps)


def sequences(dtype, query, key, value):
    rng = np.random.default_rng(5)
    shapes = {"query": query, "key": key, "value": value}
    return {name: rng.uniform(-3, 3, s).astype(as_dtype(dtype)) for name, s in shapes.items()}


@pytest.mark.parametrize(
    ("dtype", "tf32", "shapes"),
    [
        ("float32", False, [(1, 1), (1, 1), (1, 1)]),
        ("float32", False, [(2, 67, 33), (2, 131, 33), (2, 131, 5)]),
        ("float32", False, [(150, 260), (1100, 260), (1100, 264)]),
        ("float32", True, [(150, 260), (1100, 260), (1100, 264)]),
        ("float32", True, [(9001, 36), (50, 36), (50, 132)]),
        ("float32", False, [(3, 2, 5, 7), (2, 9, 7), (9, 3)]),
        ("float32", False, [(9, 30), (30001, 30), (30001, 17)]),
        ("float16", False, [(3, 70, 64), (3, 70, 64), (3, 70, 40)]),
        ("bfloat16", False, [(70, 131), (203, 131), (203, 67)]),
        ("float64", False, [(2, 6, 5), (2, 7, 5), (2, 7, 3)]),
        ("float32", False, [(0, 4), (3, 4), (3, 2)]),
        ("float16", False, [(3, 4), (0, 4), (0, 2)]),
    ],
)
def test_linear_attention(stream, dtype, tf32, shapes):
    inputs = sequences(dtype, *shapes)
    found = evaluate(stream, f"linear_attention(query, key, value, tf32={tf32})", **inputs)
    assert found.dtype == as_dtype(dtype)
    step = 4 * TF32_STEP if tf32 else 2.0**-45 if dtype == "float64" else 2.0**-17
    assert_close(found, attend(**inputs), step)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("dtype", "tf32", "features"),
    [("float32", True, 136), ("float32", False, 33), ("float16", False, 72)],
)
def test_linear_attention_with_amperes_instructions(connection, dtype, tf32, features):
    stream = connection.stream()
    stream.force_variant("algorithm=async")
    test_linear_attention(stream, dtype, tf32, [(2, 70, features), *[(2, 203, features)] * 2])


def test_linear_attention_keeps_tf32_off_and_takes_eps(stream):
    inputs = sequences("float32", (5, 33), (9, 33), (9, 3))
    inputs["value"][:] = 1 + 2.0**-15
    for eps in (0.0, 500.0):
        found = evaluate(stream, "linear_attention", **inputs, eps=eps)
        assert_close(found, attend(**inputs, eps=eps), 2.0**-20)


def test_linear_attention_of_extreme_values(stream):
    inputs = sequences("float32", (5, 33), (9, 33), (9, 3))
    inputs["key"][4] = -np.inf  # masks it
    inputs["query"][1] = 1e30
    inputs["query"][2, 7] = np.nan
    inputs["value"][3, 0] = -np.inf
    found = evaluate(stream, "linear_attention", **inputs)
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(found, attend(**inputs), atol=1e-5)


@pytest.mark.gpu
def test_tiles_that_are_launched_one_at_a_time(start_daemon, device):
    with start_daemon(device, "--slice-bytes", 1 << 16).connect() as connection:
        stream = connection.stream()
        check_matmul(stream, "float8_e4m3fn", (40001, 2, 3), (40001, 3, 2))
        test_large_integer_products_wrap_too(stream, "int32")
        test_linear_attention(stream, "float32", False, [(40001, 2, 3)] * 3)
        test_linear_attention(stream, "float32", False, [(401, 2, 1), *[(401, 4100, 1)] * 2])


def test_results_are_the_same_bits_every_time(stream):
    inputs = sequences("float32", (9, 30), (30001, 30), (30001, 17))
    for program in ("linear_attention(query, key, value)", "query @ (key.T @ value)"):
        assert len({evaluate(stream, program, **inputs).tobytes() for _ in range(3)}) == 1


@pytest.mark.parametrize(
    ("program", "cause"),
    [
        ("a @ a", r"'@' cannot multiply shapes \(2, 8\) and \(2, 8\): 8 is not 2"),
        ("2 @ 3", "argument 1 of '@' needs at least 1 dimension"),
        ("a.reshape(2, 2, 4) @ a.reshape(4, 4, 1)", "cannot broadcast the leading dimensions"),
        ("matmul(a, a.T, tf32=0.5)", "tf32 must be True or False"),
        ("broadcast_to(a[0, 0], (2, 2**31)) @ broadcast_to(a[0, 0], 2**31)", "up to 2147483647"),
        ("b = broadcast_to(a[0, 0], (2**30, 2)); b @ b.T", "past the limit of 2.48"),
        ("matmul_int8(a, uint8(a))", "takes int8 and uint8, not float32 and uint8"),
        ("matmul_int8(int8(a[:, 1:]), uint8(a))", r"\(K / 4, N\), not \(2, 7\) and \(2, 8\)"),
        ("linear_attention(a, a, half(a))", "not float32, float32 and float16"),
        ("linear_attention(a, a, a.T)", r"\(..., L, E\), not \(2, 8\), \(2, 8\) and \(8, 2\)"),
        ("linear_attention(a, a, a, eps=a)", "eps must be an int or a float"),
    ],
)
def test_refusals_name_their_cause(stream, program, cause):
    with pytest.raises(KilnError, match=cause):
        stream.describe(program, {"a": np.ones((2, 8), np.float32)})


def test_the_library_is_loaded_on_first_use_and_starts_no_threads(start_daemon, device):
    daemon = start_daemon(device)
    library = "libopenblas" if device == "cpu" else "libcublas"
    a = np.ones((300, 300), np.float32)
    with daemon.connect() as connection:
        stream = connection.stream()
        evaluate(stream, "sum(a * a)", a=a)
        worker = Path("/proc", str(daemon.worker_pid()))
        assert library not in (worker / "maps").read_text()
        threads = len(list((worker / "task").iterdir()))
        assert (evaluate(stream, "a @ a", a=a) == 300).all()
        assert library in (worker / "maps").read_text()
        assert device != "cpu" or len(list((worker / "task").iterdir())) == threads
