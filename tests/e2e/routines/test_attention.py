"""Dense and block-sparse attention."""

import ml_dtypes
import numpy as np
import pytest

from support.abi import Status
from support.calls import fails
from support.operators import assert_close, normal, run_operator, wide

DENSE, SPARSE = "scaled_dot_product_attention", "block_sparse_attention"
WITHOUT_CUDNN = "own kernel serves the attention"


def arrays(dtype, heads=(2, 1), lengths=(150, 150), widths=(64, 64), batch=()):
    return {
        "query": normal((*batch, heads[0], lengths[0], widths[0]), dtype, 1),
        "key": normal((*batch, heads[1], lengths[1], widths[0]), dtype, 2),
        "value": normal((*batch, heads[1], lengths[1], widths[1]), dtype, 3),
    }


def causal(queries, keys):
    return np.tri(queries, keys, dtype=bool)


def check(got, seen, query, key, value, scale=None, bias=0.0):
    """`seen` says which keys each query sees. The bound is relative to the weighted values' size:
    one rounding of each weight to the dtype, and what the scores' own errors do to it."""
    dtype = query.dtype
    query, key, value = wide(query), wide(key), wide(value)
    if query.ndim > 2:
        key, value = (np.repeat(x, query.shape[-3] // x.shape[-3], -3) for x in (key, value))
    scale = query.shape[-1] ** -0.5 if scale is None else scale
    scores = np.where(seen, query @ key.mT * scale + bias, -np.inf)
    weights = np.exp(scores - scores.max(-1, keepdims=True, initial=-1e300))
    weights /= np.maximum(weights.sum(-1, keepdims=True), 1)
    reach = np.where(seen, abs(query) @ abs(key).mT * abs(scale) + abs(bias), 0).max(
        -1, keepdims=True
    )
    rounding = float(ml_dtypes.finfo(dtype).eps) / 2**-22 if dtype.itemsize == 2 else 0
    ulps = 8 + rounding + 2 * reach
    assert_close(got, weights @ value, dtype, ulps=ulps, scale=weights @ abs(value))


def layout_of(listed, dtype=np.int32):
    """From (layouts, query blocks, key blocks) bools. The unused columns are out of range."""
    layouts, rows, blocks = listed.shape
    starts = np.zeros((layouts, rows + 1), dtype)
    starts[:, 1:] = listed.sum(-1).cumsum(-1)
    columns = np.full((layouts, rows * blocks), blocks, dtype)
    for row, one in zip(columns, listed, strict=True):
        row[: one.sum()] = one.nonzero()[1]
    return {"row_starts": starts, "columns": columns}


def seen_in(listed, block, heads, lengths):
    rows, columns = (np.arange(length) // block for length in lengths)
    return listed[np.arange(heads) % len(listed)][:, rows][:, :, columns]


def random_blocks(layouts, lengths, block, share=0.5):
    shape = (layouts, *(-(-length // block) for length in lengths))
    return np.random.default_rng(4).random(shape) < share


@pytest.mark.sanitize
@pytest.mark.parametrize(
    ("dtype", "heads", "widths"),
    [
        ("float16", (4, 2), (128, 128)),
        ("bfloat16", (3, 1), (72, 40)),
        ("float16", (2, 2), (256, 256)),
        ("bfloat16", (2, 1), (13, 5)),
        ("float32", (4, 2), (70, 150)),
        ("float32", (4, 2), (128, 100)),
        ("float32", (3, 3), (12, 32)),
        ("float32", (2, 1), (256, 164)),
        ("float64", (1, 1), (3, 33)),
        ("float64", (2, 1), (128, 70)),
    ],
)
def test_dense_attention_of_any_lengths(stream, dtype, heads, widths):
    for lengths in (1, 1), (1, 300), (131, 131), (70, 333), (197, 45):
        given = arrays(dtype, heads, lengths, widths, batch=(2,))
        check(run_operator(stream, DENSE, **given), True, **given)
        check(run_operator(stream, "flash_attention", **given), causal(*lengths), **given)


@pytest.mark.parametrize(("dtype", "widths"), [("bfloat16", (36, 13)), ("float32", (50, 1))])
def test_a_large_call_with_odd_widths(stream, dtype, widths):
    given = arrays(dtype, (4, 2), (301, 333), widths)
    check(run_operator(stream, DENSE, **given), True, **given)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_any_scale_and_scores_that_would_overflow_exp(stream, dtype):
    given = arrays(dtype, lengths=(300, 300))
    for scale in 0, 1e-3, -0.5, 40, -40:
        got = run_operator(stream, DENSE, **given, is_causal=True, scale=scale)
        check(got, causal(300, 300), **given, scale=scale)
    # Every score is far below zero, and beyond float16.
    given["query"], given["key"] = abs(given["query"]) * 100, abs(given["key"]) * -100
    check(run_operator(stream, DENSE, **given), True, **given)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_a_score_that_is_not_finite_affects_only_the_queries_that_see_it(stream, dtype):
    given = arrays(dtype)
    given["query"] = abs(given["query"]) + 1
    spoiled = given["key"].copy()
    spoiled[0, :70, 0] = -np.inf
    seen = causal(150, 150) & (np.arange(150) >= 70)
    for poison in np.nan, np.inf:
        spoiled[0, 100, 0] = poison
        got = run_operator(stream, "flash_attention", **given | {"key": spoiled})
        check(got[:, :100], seen[:100], **given | {"query": given["query"][:, :100]})
        assert np.isnan(got[:, 100:]).all()


@pytest.mark.sanitize
@pytest.mark.parametrize(
    ("dtype", "mask_dtype", "variant"),
    [
        ("float16", "bool", None),
        ("float16", "float32", None),
        ("bfloat16", "bfloat16", "algorithm=async"),
        ("float32", "bool", None),
        ("float64", "float64", None),
    ],
)
def test_a_mask_broadcasts_to_the_scores(stream, device, dtype, mask_dtype, variant):
    if variant and device != "cpu":
        stream.force_variant(variant)
    for (n, m), is_causal in ((131, 300), False), ((150, 70), True), ((3, 77), False):
        given = arrays(dtype, (4, 2), (n, m), batch=(2,))
        for shape in (2, 4, n, m), (n, m), (2, 1, 1, m), (4, 1, m), (2, 1, n, 1), (2, 1, 1, 1), ():
            seen = np.asarray(np.random.default_rng(6).random(shape) < 0.7)
            mask, bias = seen, 0.0
            if mask_dtype != "bool":
                mask = np.asarray(normal(shape, mask_dtype))
                bias = wide(mask)
                mask[~seen] = -np.inf
            got = run_operator(stream, DENSE, **given, attn_mask=mask, is_causal=is_causal)
            check(got, seen & (causal(n, m) | (not is_causal)), **given, bias=bias)


@pytest.mark.sanitize
@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_the_padding_of_a_batch_may_hold_anything(stream, dtype):
    spans = [(0, 300), (0, 1), (0, 64), (0, 257), (37, 300), (299, 300), (130, 195), (0, 0)]
    keys = np.arange(300)
    seen = np.array([(first <= keys) & (keys < end) for first, end in spans])[:, None, None]
    given = arrays(dtype, (2, 2), (300, 300), batch=(len(spans),))
    spoiled = {name: np.where(seen.mT, given[name], np.nan) for name in ("key", "value")}
    additive = np.where(seen, 0, -np.inf).astype(np.float32)
    for mask, is_causal in (seen, False), (seen, True), (additive, False):
        got = run_operator(stream, DENSE, **given | spoiled, attn_mask=mask, is_causal=is_causal)
        check(got, seen & (causal(300, 300) | (not is_causal)), **given)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_only_minus_infinity_hides_a_key_altogether(stream, dtype):
    given = arrays(dtype)
    mask = np.zeros((150, 150), np.float32)
    mask[:, 5], mask[0], mask[1] = -np.inf, -np.inf, np.finfo(np.float32).min
    mask[1, 5] = -np.inf
    spoiled = given["key"].copy()
    spoiled[0, 5] = np.nan
    got = run_operator(stream, DENSE, **given | {"key": spoiled}, attn_mask=mask)
    given["query"][:, 1] = 0  # its scores are lost beside the mask's, so all weigh the same
    check(got, mask > -np.inf, **given)


def test_a_mask_may_be_an_expression_over_some_batch_dimensions(stream):
    given = arrays("float32", lengths=(9, 20), widths=(8, 8), batch=(2, 3))
    lengths = np.array([20, 7, 13]).reshape(3, 1, 1, 1)
    program = f"{DENSE}(query, key, value, where(arange(20) < lengths, 0, -inf))"
    got = stream.evaluate(program, **given, lengths=lengths)["out"]
    check(got, np.arange(20) < lengths, **given)


def test_attention_mixes_with_views_and_arithmetic(stream):
    x, memory = normal((3, 20, 2, 8), "float32"), normal((1, 1, 31, 16), "float32", 1)
    program = f"2 * {DENSE}(swapaxes(x, 1, 2), m[..., :8], m[..., 8:], None, 0.0, enable_gqa=True)"
    got = stream.evaluate(program, x=x, m=memory)["out"]
    check(got / 2, True, x.swapaxes(1, 2), memory[..., :8], memory[..., 8:])
    got = stream.evaluate(f"t = x[0, :, 0]; {DENSE}(t, t, t)", x=x)["out"]
    check(got, True, *[x[0, :, 0]] * 3)


@pytest.mark.sanitize
@pytest.mark.parametrize(
    ("dtype", "width"), [("float16", 32), ("float32", 40), ("float32", 3), ("float64", 4)]
)
def test_views_give_the_bits_of_their_copies(stream, dtype, width):
    x = normal((4, 90, 3, 4, width), dtype)
    packed = [f"x[:, :, {part}].swapaxes(1, 2)" for part in range(3)]
    plain = "x.reshape(4, 12, 90, -1)"
    for views in (
        packed,
        [packed[0], f"{plain}[:, :2, :77]", f"{plain}[:1, ::6, 13:]"],  # a cache, partly full
        [packed[0] + "[:, :, :5]", packed[1] + "[:, :2]", packed[2] + "[:, 2:]"],
        [packed[0] + "[::-1]", packed[1] + "[..., ::-1]", packed[2] + "[:, :, ::-1]"],
        [
            f"x.reshape(2, 2, 3, 4, 90, -1)[:, :, {part}].swapaxes(0, {part % 2})"
            for part in range(3)
        ],
    ):
        given = {
            n: eval(view, {"x": x})
            for n, view in zip(("query", "key", "value"), views, strict=True)
        }
        program = f"{DENSE}({', '.join(views)})"
        got = stream.evaluate(program, x=stream.put(x, "device"))["out"]
        check(got, True, **given)
        copies = {name: np.ascontiguousarray(view) for name, view in given.items()}
        np.testing.assert_array_equal(got, run_operator(stream, DENSE, **copies))


def test_a_window_of_keys_that_moves_with_a_scalar(stream):
    given = arrays("float32", (2, 2), (3, 90), (8, 8), batch=(2,))
    placed = {name: stream.put(array, "device") for name, array in given.items()}
    program = f"{DENSE}(query, key[:, :, t:t + 40], value[:, :, t:t + 40])"
    for t in 0, 7, 50:
        window = {name: given[name][:, :, t : t + 40] for name in ("key", "value")}
        check(stream.evaluate(program, **placed, t=t)["out"], True, **given | window)


def test_a_result_with_its_heads_in_rows_can_be_assigned_to(stream):
    x = normal((2, 9, 3, 8), "float32")
    start = f"t = x.swapaxes(1, 2); out = {DENSE}(t, t, t)"
    want = stream.evaluate(start, x=x)["out"]
    want[:, 1, 2:] += 1
    np.testing.assert_array_equal(stream.evaluate(f"{start}; out[:, 1, 2:] += 1", x=x)["out"], want)


@pytest.mark.sanitize
@pytest.mark.parametrize(
    ("dtype", "widths"),
    [("float16", (128, 72)), ("float32", (32, 20)), ("float64", (5, 131)), ("float64", (6, 18))],
)
def test_a_few_queries_share_out_their_keys(stream, dtype, widths):
    for heads, (n, m) in ((4, 2), (1, 3001)), ((1, 1), (70, 40_000)), ((2, 1), (600, 700)):
        given = arrays(dtype, heads, (n, m), widths, batch=(3,) if m < 5000 else (1,))
        check(run_operator(stream, DENSE, **given), True, **given)
        check(run_operator(stream, DENSE, **given, is_causal=True), causal(n, m), **given)
        keys, ends = np.arange(m), np.array([m - 300, 0, 301])[: len(given["key"])]
        seen = ((keys >= 300) & (keys % 7 > 0) & (keys <= ends[:, None]))[:, None, None]
        check(run_operator(stream, DENSE, **given, attn_mask=seen), seen, **given)


@pytest.mark.gpu
@pytest.mark.parametrize(("dtype", "keys"), [("float32", 40_001), ("float64", 9001)])
def test_many_queries_share_out_very_many_keys(stream, dtype, keys):
    """The partial results of each tile take the place of those before."""
    given, block = arrays(dtype, (2, 1), (keys, keys), (8, 12)), 1000
    rows = np.arange(7, keys, 331)
    sample = given | {"query": given["query"][:, rows]}
    seen = np.arange(keys) <= rows[:, None]
    check(run_operator(stream, DENSE, **given, is_causal=True)[:, rows], seen, **sample)
    listed = random_blocks(1, (keys, keys), block, share=0.8)
    seen &= listed[0][rows // block][:, np.arange(keys) // block]
    got = run_operator(stream, SPARSE, **given, **layout_of(listed), block=block)
    check(got[:, rows], seen, **sample)


def test_float32_keeps_huge_and_infinite_values(stream):
    given = arrays("float32", (1, 1), (5, 50), (8, 8))
    given["value"][0, 3, :3] = np.inf, -np.inf, np.finfo(np.float32).max
    check(run_operator(stream, DENSE, **given), True, **given)


def test_no_queries_give_nothing_and_no_keys_give_zeros(stream):
    for lengths, batch in ((0, 5), 2), ((5, 0), 2), ((5, 5), 0):
        given = arrays("float16", lengths=lengths, batch=(batch,))
        got = stream.evaluate(DENSE, **given)["y"]
        assert_close(got, np.zeros(given["query"].shape), "float16", ulps=0)


@pytest.mark.gpu
@pytest.mark.parametrize(("dtype", "is_causal"), [("float16", True), ("bfloat16", False)])
def test_large_dense_attention(daemon, stream, dtype, is_causal):
    """Large enough for cuDNN, where the worker has it."""
    lengths = 1501, 1777
    given = arrays(dtype, (24, 2), lengths, (128, 64), batch=(2,))
    rows = np.r_[:3, 5:1500:161, 1500]
    seen = causal(*lengths)[rows] | (not is_causal)
    sample = given | {"query": given["query"][:, ::12, rows]}
    for scale in None, 30.0, -0.3, 0.0:
        chosen = {} if scale is None else {"scale": scale}
        got = run_operator(stream, DENSE, **given, is_causal=is_causal, **chosen)
        check(got[:, ::12, rows], seen, **sample, scale=scale)
    assert WITHOUT_CUDNN not in daemon.log()


@pytest.mark.gpu
def test_dense_attention_of_several_tiles(daemon, stream):
    given = arrays("float16", lengths=(128, 128))
    factors = np.random.default_rng(5).choice([-2, -1, 0.5, 1, 2], (4400, 1, 1, 1)).astype("e")
    program = f"{DENSE}(query[None], key * factors, value * factors, scale=scale)[::-439]"
    sample = {name: given[name] * factors[::-439] for name in ("key", "value")}
    for scale in 0.125, -0.125:
        got = stream.evaluate(program, **given, factors=factors, scale=scale)["out"]
        check(got, True, given["query"], **sample, scale=scale)
    assert WITHOUT_CUDNN not in daemon.log()


@pytest.mark.sanitize
@pytest.mark.parametrize(
    ("dtype", "heads", "width", "block", "layouts", "index"),
    [
        ("float16", (8, 2), 128, 64, 1, np.int32),
        ("bfloat16", (4, 1), 64, 32, 3, np.int64),
        ("float16", (2, 2), 96, 16, 2, np.uint8),
        ("float16", (2, 1), 32, 200, 1, np.int32),
        ("bfloat16", (2, 1), 16, 37, 1, np.int32),
        ("float32", (4, 2), 20, 50, 2, np.int32),
        ("float64", (2, 1), 64, 16, 1, np.int32),
    ],
)
def test_sparse_attention_of_any_layout(stream, dtype, heads, width, block, layouts, index):
    for lengths, is_causal in ((3 * block + 5,) * 2, True), ((block + 9, 4 * block - 3), False):
        given = arrays(dtype, heads, lengths, (width, width), batch=(2,))
        listed = random_blocks(layouts, lengths, block)
        seen = seen_in(listed, block, heads[0], lengths) & (causal(*lengths) | (not is_causal))
        layout = layout_of(listed, index)
        got = run_operator(stream, SPARSE, **given, **layout, block=block, is_causal=is_causal)
        check(got, seen, **given)


@pytest.mark.gpu
@pytest.mark.sanitize
@pytest.mark.parametrize(("dtype", "width"), [("float16", 128), ("bfloat16", 40), ("float16", 136)])
def test_the_kernel_for_ampere_with_enough_heads_to_take_in_pairs(stream, dtype, width):
    stream.force_variant("algorithm=async")
    lengths = 140, 140
    given = arrays(dtype, (8, 2), lengths, (width, width), batch=(24,))
    listed = random_blocks(1, lengths, 64, share=0.7)
    seen = seen_in(listed, 64, 8, lengths) & causal(*lengths)
    check(run_operator(stream, SPARSE, **given, **layout_of(listed)), seen, **given)


def test_thousands_of_key_blocks_with_few_listed(stream):
    lengths = 6, 5000
    given = arrays("float32", lengths=lengths, widths=(4, 4))
    listed = random_blocks(1, lengths, 1, share=0.0005)
    listed[0, 0] = True
    listed[0, 1, [0, 31, 32, 1023, 1024, 4999]] = True
    got = run_operator(stream, SPARSE, **given, **layout_of(listed), block=1, is_causal=False)
    check(got, seen_in(listed, 1, 2, lengths), **given)


def test_the_most_blocks_of_keys(stream):
    lengths = 2, 2**17
    given = arrays("float16", lengths=lengths, widths=(8, 8))
    listed = np.zeros((1, *lengths), bool)
    listed[0, :, [0, -33, -1]] = True
    got = run_operator(stream, SPARSE, **given, **layout_of(listed), block=1, is_causal=False)
    check(got, seen_in(listed, 1, 2, lengths), **given)


def sparse(stream, row_starts, columns, dtype=np.int32):
    layout = {"row_starts": np.array(row_starts, dtype), "columns": np.array(columns, dtype)}
    return run_operator(stream, SPARSE, **arrays("float16"), **layout)


def test_the_order_and_repeats_of_columns_change_no_bit(stream):
    plain = sparse(stream, [0, 1, 3, 5], [0, 0, 1, 0, 2])
    mixed = sparse(stream, [1, 3, 6, 9], [-7, 2, 0, 1, 0, 1, 2, 2, 0, 99])
    np.testing.assert_array_equal(mixed, plain)


def test_layouts_may_share_one_array(stream):
    whole = sparse(stream, [[0, 1, 2, 3]] * 2, [[0, 1, 2], [0, 0, 0]])
    assert (whole[0] != sparse(stream, [0, 1, 2, 3], [0, 0, 0])[0]).any()
    for layout in (
        ([0, 1, 2, 3], [[0, 1, 2], [0, 0, 0]]),
        ([[0, 1, 2, 3], [3, 4, 5, 6]], [0, 1, 2, 0, 0, 0]),
    ):
        np.testing.assert_array_equal(sparse(stream, *layout), whole)


def test_a_query_with_no_key_gives_zeros(stream):
    assert not sparse(stream, [0, 0, 0, 0], []).any()
    got = sparse(stream, [0, 1, 1, 2], [2, 0])
    assert not got[:, :128].any()
    assert got[:, 128:].any(-1).all()


@pytest.mark.sanitize
@pytest.mark.parametrize(
    ("row_starts", "columns", "dtype", "words"),
    [
        ([0, 2, 1, 3], [0, 1, 2], np.int32, "row_starts must not decrease"),
        ([-1, 1, 2, 3], [0, 1, 2], np.int32, "row_starts must"),
        ([-9, -8, -7, -6], [0, 1, 2], np.int32, "row_starts must"),
        ([0, 1, 2, 4], [0, 1, 2], np.int32, "row_starts must"),
        ([0, 1, 2, 2**32 + 3], [0, 1, 2], np.int64, "row_starts must"),
        ([0, 0, 0, 1], [], np.int32, "row_starts must"),
        ([0, 1, 2, 3], [3, 1, 2], np.int32, "a column is"),
        ([0, 1, 2, 3], [0, 1, -1], np.int32, "a column is"),
        ([0, 1, 2, 3], [0, 1, 2**26], np.int32, "a column is"),
        ([0, 1, 2, 3], [0, 1, 2**63 + 2], np.uint64, "a column is"),
    ],
)
def test_a_bad_layout_fails_its_call_alone(stream, row_starts, columns, dtype, words):
    with fails(Status.INVALID, words):
        sparse(stream, row_starts, columns, dtype)
    assert sparse(stream, [0, 1, 2, 3], [0, 1, 2]).any()


def test_slices_change_no_bit(start_daemon, device, stream):
    """Enough jobs for several tiles on any GPU."""
    lengths = 330, 330
    given = arrays("float16", (2, 1), lengths, (16, 16), batch=(4 if device == "cpu" else 900,))
    given |= layout_of(random_blocks(1, lengths, 37)) | {"block": 37}
    with start_daemon(device, "--slice-bytes", "65536").connect() as connection:
        sliced = run_operator(connection.stream(), SPARSE, **given)
    assert not np.isnan(sliced).any()
    np.testing.assert_array_equal(sliced, run_operator(stream, SPARSE, **given))


@pytest.mark.parametrize("width", [1, 4])
def test_many_small_weights_add_up_beside_a_large_one(stream, width):
    key = np.zeros((2**16, width), np.float32)
    key[0, 0] = 17
    given = {"query": key[:1] / 17, "key": key, "value": np.ones_like(key)}
    np.testing.assert_allclose(run_operator(stream, DENSE, **given, scale=1), 1, rtol=1e-4)


def test_a_few_queries_of_very_many_keys(stream):
    given = arrays(np.dtype("float32"), (1, 1), (150, 2**22), (1, 1))
    got = run_operator(stream, DENSE, is_causal=True, **given)
    check(got, causal(150, 150), **{name: x[:, :150] for name, x in given.items()})


@pytest.mark.parametrize(
    ("program", "words"),
    [
        ("f(x, x, float16(x))", "one dtype, not float32, float32 and float16"),
        ("f(int8(x), int8(x), int8(x))", "takes float16, bfloat16, float32 or float64, not int8"),
        ("f(x, x[0], x[0])", "of one rank"),
        ("f(x, x[..., :3], x)", "of one width"),
        ("f(x, x, x[:, :, :3])", "a value for each key"),
        ("f(x, x[:, :3], x[:, :3])", "key heads that divides"),
        ("f(x, x[:2], x[:2])", "batch dimensions"),
        ("f(x, x, x, x)", r"\(3, 4, 6, 8\), which does not broadcast to the scores' \(3, 4, 6, 6"),
        ("f(x, x, x, x[None, ..., :6])", "does not broadcast to the scores"),
        ("f(x, x, x, i[0, 0])", "attn_mask must be bools, .* not int32"),
        ("f(x, x, x, dropout_p=0.1)", "takes no dropout_p"),
        ("f(x, x, x, scale=x)", "scale must be an int or a float"),
        ("g(x, x, x, i[0], i[0], block=0)", "block must be from 1"),
        ("g(x, x, x, i[0], i[0], block=2)", "need 4 row_starts in each layout, not 2"),
        ("g(x, x, x, i[0], x[0, 0])", "columns must be integers"),
        ("g(x, x, x, i[None], i[0])", "row_starts must have one dimension"),
        ("g(x, x, x, i[:2], i[:3])", "row_starts has 2 layouts, but columns has 3"),
        ("g(x, x, x, i, i)", "4 heads take from 1 to 4 layouts, not 5"),
    ],
)
def test_mistakes_are_named(stream, program, words):
    given = {"x": np.zeros((3, 4, 6, 8), np.float32), "i": np.zeros((5, 2), np.int32)}
    with fails(Status.PROGRAM, words):
        stream.describe(f"f = {DENSE}; g = {SPARSE}; {program}", given)
