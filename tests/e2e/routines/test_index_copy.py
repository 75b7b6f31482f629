"""index_copy and destindex."""

import numpy as np
import pytest

from support.binding import KilnError
from support.orders import any_bits, assert_same_bits


def scatter(dtype, shape, count, index_dtype="int64"):
    """The inputs, and what they make."""
    x, source = any_bits(dtype, shape, 1), any_bits(dtype, (count, *shape[1:]), 2)
    index = np.random.default_rng(3).permutation(shape[0])[:count].astype(index_dtype)
    expected = x.copy()
    expected[index] = source
    return {"x": x, "index": index, "source": source}, expected


@pytest.mark.parametrize(
    ("dtype", "shape", "count", "index_dtype"),
    [
        ("float16", (700, 12, 128), 699, "int64"),
        ("int8", (300_001, 3), 200_000, "int32"),
        ("float32", (3, 200_001), 2, "uint8"),
        ("int64", (99,), 1, "int64"),
        ("int64", (5, 2), 0, "int64"),
    ],
)
def test_rows_are_replaced_in_a_copy_or_in_place(stream, dtype, shape, count, index_dtype, place):
    inputs, expected = scatter(dtype, shape, count, index_dtype)
    assert_same_bits(stream.evaluate("index_copy", **inputs)["y"], expected)
    cache = stream.put(inputs["x"], place)
    stream.run("index_copy", inputs | {"x": cache}, {"y": cache})
    assert_same_bits(stream.get(cache), expected)


@pytest.mark.parametrize(
    ("program", "rows", "total"),
    [
        ("y = index_copy(x, i, x[::-1]); total = sum(y)", [0, 1, 2, 3], 6),
        ("y = index_copy(x, i, x); total = sum(y)", [3, 2, 1, 0], 6),
        ("y = index_copy(x, i, i * 5); total = sum(x * y)", [0, 5, 10, 15], 70),
    ],
)
def test_in_place_waits_for_other_readers(stream, program, rows, total):
    x, got = stream.put(np.arange(4), "device"), np.zeros((), np.int64)
    stream.run(program, {"x": x, "i": np.array([3, 2, 1, 0])}, {"y": x, "total": got})
    assert (stream.get(x).tolist(), got) == (rows, total)


@pytest.mark.parametrize("stray", [-1, 8, 2**32, 2**61, -(2**63)])
def test_a_stray_index_fails_and_touches_nothing_outside(stream, stray):
    whole = stream.put(np.zeros((24, 4), np.float32), "device")
    inputs = {"x": whole[8:16], "index": np.array([stray]), "source": np.ones((1, 4), np.float32)}
    with pytest.raises(KilnError, match="negative, or past the last row"):
        stream.run("index_copy", inputs, {"y": whole[8:16]})
    assert not stream.get(whole).any()


def test_a_repeated_index_takes_each_element_from_one_of_its_rows(stream):
    source = np.arange(4000).reshape(40, 100)
    got = stream.evaluate("index_copy", x=source[:2] * 0, index=np.ones(40, int), source=source)
    assert not got["y"][0].any()
    assert (got["y"][1] == source).any(axis=0).all()


@pytest.mark.parametrize(
    ("width", "in_place"), [(64, "12"), (6, "1"), (64, "2"), (64, ""), (0, "1")]
)
def test_destindex_writes_each_part_in_place_or_not(stream, width, in_place):
    (one, y1), (two, y2) = scatter("int8", (400, 12, 128), 390), scatter("int8", (400, width), 390)
    inputs = {"source1": one["source"], "source2": two["source"], "index": one["index"]}
    inputs |= {"base1": stream.put(one["x"], "device"), "base2": stream.put(two["x"], "device")}
    outputs = {"y1": stream.put(0 * y1, "device"), "y2": stream.put(0 * y2, "device")}
    outputs |= {f"y{part}": inputs[f"base{part}"] for part in in_place}
    stream.run("destindex", inputs, outputs)
    assert_same_bits(stream.get(outputs["y1"]), y1)
    assert_same_bits(stream.get(outputs["y2"]), y2)


@pytest.mark.parametrize(
    ("program", "words"),
    [
        ("index_copy(x, x[0] * 1.0, x)", "index of integers"),
        ("index_copy((x, x), x[:, 0], x)", "a pair of each"),
        ("index_copy(x, x, x)", "a vector of indices"),
        ("index_copy(x, x[0], x)", r"a source of shape \(3, 3\)"),
        ("index_copy(x[:0], x[:, 0], x)", "no row for them"),
    ],
)
def test_refusals(stream, program, words):
    with pytest.raises(KilnError, match=words):
        stream.evaluate(program, x=np.zeros((2, 3), int))
