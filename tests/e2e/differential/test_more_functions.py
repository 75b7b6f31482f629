"""The functions that the oracle lacks, straight against NumPy."""

import itertools

import numpy as np
import pytest

from support.abi import Status
from support.calls import fails
from support.dtypes import DTYPES

from .rig import Case, Layout


def check(stream, expressions, **inputs):
    program = "; ".join(f"r{i} = {text}" for i, text in enumerate(expressions))
    results = stream.evaluate(program, **inputs).values()
    for text, got in zip(expressions, results, strict=True):
        with np.errstate(all="ignore"):
            want = np.asarray(eval(text, vars(np) | inputs))
        np.testing.assert_array_equal(got, want, strict=True, err_msg=text)


def test_stack_and_repeat(stream):
    a = np.arange(6, dtype=np.int16).reshape(2, 3)
    stacks = ["stack([a])", "stack((a, b, a + 1), axis=1)", "stack([a, b], -1).ravel()"]
    repeats = ["repeat(a, 2)", "repeat(b.T, 3, axis=0)", "repeat(a, 0, 1)", "repeat(a[0, 1], 2)"]
    check(stream, [*stacks, "stack([a[:0], a[:0]])", *repeats], a=a, b=-a.astype(np.float32))


def test_tiles_that_are_results(stream):
    a = np.arange(24).reshape(2, 1, 3, 4)
    tiles = ["tile(a, (2, 3, 1, 2))", "tile(a.T + 1, (2, 2, 2, 2, 2, 2, 2))", "tile(a[0, 0, 0], 5)"]
    check(stream, tiles, a=a)


def test_large_joins(rig, rng):
    """Each part is stored by a pass of its own, if the output can take it as it is."""
    a, b = rng.random((2, 2011, 303), np.float32)
    program = "p = concatenate([a, b[:0], int8(9 * b[1:])]); q = hstack([a[:, 1:], b - max(b)])"
    known = {
        "p": np.concatenate([a, np.int8(9 * b[1:])]),
        "q": np.hstack([a[:, 1:], b - b.max()]),
    }
    for layouts in {"p": Layout(1)}, {"p": Layout(order=(1, 0)), "q": Layout(padding=2)}:
        rig.check(Case(program, {"a": a, "b": b}, layouts=layouts, known=known), ["device"])
    known = {"out": np.stack([a, np.int8(9 * b)], axis=1)}
    rig.check(Case("stack([a, int8(9 * b)], axis=1)", {"a": a, "b": b}, known=known), ["device"])
    x = np.stack([a, b]).ravel()
    rolled = "concatenate([x[7:], x[:7]])"
    rig.check(Case(rolled, {"x": x}, in_place={"out": "x"}, known={"out": np.roll(x, -7)}))


def test_gcd_of_sizes_can_be_a_size(stream):
    check(stream, ["x.reshape(gcd(len(x), -8), -1)", "x[:gcd(0, 3)]"], x=np.arange(12))


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_ldexp_and_frexp(stream, dtype):
    info = np.finfo(dtype)
    x = np.array([0, 1, -0.3, info.max, info.smallest_subnormal, np.inf, -np.inf, np.nan], dtype)
    n = np.array([[0, 1, -1, 14, -25, 149, -150, 1074, -2000, 2**40, -(2**40)]]).T.copy()
    finite = "where(isfinite(x), frexp(x)[1], 0)"
    check(stream, ["ldexp(x, n)", "ldexp(x, 3)", "frexp(x)[0]", finite], x=x, n=n)


@pytest.mark.parametrize("name", ["min", "max"])
def test_extremes_past_nan_and_from_an_initial_value(stream, name):
    x = np.array([[3, np.nan, -1, 7, -1], [np.nan, 2, 2, np.nan, 9]], np.float32)
    positions = [f"nanarg{name}(x)", f"nanarg{name}(x, axis=1, keepdims=True)", f"nanarg{name}(i)"]
    initials = [
        f"{prefix}{name}({array}, axis=1, initial={initial})"
        for prefix, array, initial in itertools.product(["", "nan"], ["x", "x[:, :0]"], [4, "-inf"])
    ]
    check(stream, [*positions, *initials, f"{name}(i, initial=2)"], x=x, i=np.arange(5))
    assert stream.evaluate(f"nanarg{name}(x, 1)", x=x * np.nan)["out"].tolist() == [-1, -1]


@pytest.mark.parametrize(
    ("a", "b", "want"),
    [
        ("int64", "float16", "float16"),
        ("uint8", "int8", "int16"),
        ("float16", "bfloat16", "float32"),
        ("float64", "complex64", "complex128"),
        ("int32", 0.5, "float32"),
        ("float16", 0.5, "float16"),
        ("bool", 2, "int64"),
        ("float64", 1j, "complex128"),
        ("int8", np.int64(1), "int8"),
        ("int8", np.float64(1), "float64"),
        ("float32", np.complex128(1), "complex64"),
    ],
)
def test_torch_result_type(stream, a, b, want):
    a, b = (np.zeros(2, DTYPES[x]) if isinstance(x, str) else x for x in (a, b))
    for pair in "a, b", "b, a":
        described = stream.describe(f"a.astype(torch_result_type({pair}))", {"a": a, "b": b})
        assert described["out"][0] == DTYPES[want]


@pytest.mark.parametrize(
    ("program", "cause"),
    [
        ("stack(x)", "needs a list of arrays"),
        ("stack([x, x[1:]])", r"one shape, not \(3,\) and \(2,\)"),
        ("repeat(x, -1)", "cannot repeat -1 times"),
        ("repeat(x, x)", "repeats must be integers"),
        ("ldexp(x, x)", "needs an integer exponent"),
        ("gcd(1.5, 3)", "does not take a float"),
        ("max(x, initial=x)", "initial must be a number"),
    ],
)
def test_refusals(stream, program, cause):
    with fails(Status.PROGRAM, cause):
        stream.describe(program, {"x": np.zeros(3)})
