"""arange and require, and results that end in a reshape."""

import numpy as np
import pytest

from support.binding import KilnError

CHECKED = "where(require((t >= 0) & (t < 5), 'a label is out of range'), t, 0)"


@pytest.mark.parametrize("arguments", ["7", "0", "1", "3, 70000", "9, -4, -3", "5, 2", "0, 9, 2"])
def test_arange_is_numpys(stream, arguments):
    got = stream.evaluate(f"arange({arguments})")["out"]
    np.testing.assert_array_equal(got, eval(f"np.arange({arguments})"), strict=True)


@pytest.mark.parametrize(
    "bounds",
    [(2**62, 2**62 + 5, 1), (0, 2**63 - 1, 2**62), (2**63 - 1, -(2**63), -(2**62) - 1)],
)
def test_arange_reaches_the_ends_of_int64(stream, bounds):
    assert stream.evaluate(f"arange{bounds}")["out"].tolist() == list(range(*bounds))


@pytest.mark.parametrize(
    "program",
    [
        "x + arange(x.shape[1])[::-1]",
        "where(arange(len(x))[:, None] > arange(x.shape[1]), x, 0)",
        "sum(x * arange(x.size).reshape(x.shape), axis=0)",
        "sum(x * arange(x.shape[1], dtype=int32), axis=1)",
        "sum(arange(x.size)) + x[0, 0]",
        "(x.T + 1).reshape(-1)",
        "(x.T + 1).reshape(-1)[::-1]",
        "sum(x.T.reshape(x.shape), axis=1)",
    ],
)
def test_counters_and_reshapes_in_programs(stream, program):
    x = np.random.default_rng(1).integers(-99, 99, (37, 301), np.int32)
    expected = eval(program, {**vars(np), "x": x})
    np.testing.assert_array_equal(stream.evaluate(program, x=x)["out"], expected, strict=True)


@pytest.mark.parametrize("program", [CHECKED, f"sum({CHECKED})"])
@pytest.mark.parametrize("length", [1, 77, 300_001])
def test_a_failed_check_fails_that_call_alone(stream, program, length, place):
    good = np.arange(length) % 5
    bad = good.copy()
    bad[-1] = 5
    expected = good if program == CHECKED else good.sum()
    outputs = [stream.put(np.zeros_like(expected), place) for _ in range(3)]
    tickets = [
        stream.submit(program, {"t": stream.put(labels, place)}, {"out": out})
        for labels, out in zip((good, bad, good), outputs, strict=True)
    ]
    stream.wait(tickets[0])
    with pytest.raises(KilnError, match="a label is out of range"):
        stream.wait(tickets[1])
    stream.wait(tickets[2])
    np.testing.assert_array_equal(stream.get(outputs[0]), expected)
    np.testing.assert_array_equal(stream.get(outputs[2]), expected)


@pytest.mark.parametrize(
    ("program", "words"),
    [
        (CHECKED, "a label is out of range"),
        (f"t + sum({CHECKED})", "a label is out of range"),
        ("index_copy(t, t, t)", "index"),
    ],
)
def test_a_failed_check_fails_a_measurement(stream, program, words):
    labels = ([0, 1, 2, 3, 4], [0, 1, 2, 3, 5], [0] * 5)
    good, bad, out = (stream.put(np.array(values), "device") for values in labels)
    with pytest.raises(KilnError, match=words):
        stream.measure(program, {"t": bad}, {"out": out}, 2)
    assert stream.measure(program, {"t": good}, {"out": out}, 2).all()


def test_each_check_has_its_own_message(stream):
    program = "x * require(x > 0, 'not positive') * require(k < 3, 'k is too large')"
    x = np.arange(1, 9)
    np.testing.assert_array_equal(stream.evaluate(program, x=x, k=2)["out"], x)
    with pytest.raises(KilnError, match="k is too large"):
        stream.evaluate(program, x=x, k=3)
    with pytest.raises(KilnError, match="not positive"):
        stream.evaluate(program, x=x - 1, k=2)


@pytest.mark.parametrize(
    ("program", "words"),
    [
        ("ok = require(x.ndim == 2, 'x must be a matrix'); x", "x must be a matrix"),
        ("require(x > 0, 3)", "must be a string"),
        ("arange(0, 5, 0)", "cannot be 0"),
        ("arange(1j)", "must be an int"),
        ("arange(2**60)", "past the limit"),
        ("arange(0, 2**64, 2**62)", "past the limit of an int64"),
        ("x.astype('float')[0] + 'text'", "not a string"),
    ],
)
def test_mistakes_are_refused_before_the_call(stream, program, words):
    with pytest.raises(KilnError, match=words):
        stream.describe(program, {"x": np.zeros(3)})


@pytest.mark.parametrize(
    "condition",
    [
        "a.shape == b.shape",
        "a.shape == b.T.shape",
        "a.shape != b.T.shape",
        "a.shape[1:] == (3,)",
        "a.shape == (2,)",
        "a.shape != (2, 3, 1)",
        "a[0, 0].shape == ()",
        "a.shape == (k, 3)",
        "a.shape == (2, k)",
        "a.dtype == b.dtype",
        "a.dtype != b.dtype",
        "a.dtype == 'float32'",
    ],
)
def test_shapes_and_dtypes_compare_as_in_python(stream, condition):
    inputs = {"a": np.ones((2, 3), np.float32), "b": np.ones((3, 2)), "k": 2}
    assert stream.evaluate(condition, **inputs)["out"] == eval(condition, inputs)


def test_a_check_of_shapes_may_stand_alone(stream):
    program, a = "require(a.shape == b.shape, 'the shapes differ'); max(a - b)", np.ones((2, 3))
    assert stream.evaluate(program, a=3 * a, b=a) == {"out": 2}
    with pytest.raises(KilnError, match="the shapes differ"):
        stream.evaluate(program, a=a, b=a[:1])
    # These would check nothing.
    for condition in "a > 0", "a.shape == (k, 3)":
        with pytest.raises(KilnError, match="never used"):
            stream.evaluate(f"require({condition}, 'no'); a", a=a, k=1)
    with pytest.raises(KilnError, match="tuples only of scalars"):
        stream.evaluate("(a, a) == (a, a)", a=a)
