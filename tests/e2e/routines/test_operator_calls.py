"""Operators that programs call as functions."""

import re

import numpy as np
import pytest

from support.abi import Status
from support.calls import fails
from support.operators import assert_close, normal, run_operator, wide

X = normal((5, 8), "float32")


def test_operators_mix_with_other_work(stream):
    k = normal((7, 8), "float32", 1)
    weights = np.exp(wide(X) @ wide(k).T)
    got = stream.evaluate("2 * softmax(q @ k.T, dim=q.ndim - 2)", q=X, k=k)["out"]
    assert_close(got, 2 * weights / weights.sum(0), "float32", ulps=32)


def test_a_call_gives_what_the_operator_gives(stream):
    given = {"x": X, "residual": X[::-1].copy(), "eps": 0.25}
    got = stream.evaluate("y, s = add_rms_norm(x, residual, None, eps)", **given)
    np.testing.assert_array_equal(
        [got["y"], got["s"]], run_operator(stream, "add_rms_norm", **given)
    )


def test_the_names_of_a_program_and_its_operators_stay_apart(stream):
    program = "e = 3; dim = 0; relu = np.relu(y); z = softmax(relu) * e + x"
    got = stream.evaluate(program, y=X, x=1)
    assert list(got) == ["e", "dim", "relu", "z"]
    weights = np.exp(np.maximum(wide(X), 0))
    assert_close(got["z"], weights / weights.sum(1, keepdims=True) * 3 + 1, "float32")


def test_a_function_comes_before_an_operator_of_its_name(stream):
    got = stream.describe("a = mean(x); b = argmax(x); c = transpose(x[None])", {"x": X})
    assert [tuple(shape) for _, shape in got.values()] == [(), (), (8, 5, 1)]


@pytest.mark.parametrize(
    ("program", "message"),
    [
        ("2 * softmax(int8(x))", "1:5: softmax(): 'x' is int8, but must be any float"),
        ("softmax(1.0)", "softmax(): 'x' must be an array, not a float"),
        ("softmax(x, None)", "softmax(): 'dim' must be an int, not None"),
        ("softmax(x, (0, 1))", "softmax(): 'dim' must be an int, not a tuple"),
        ("softmax(x, 2)", "'dim' is 2, which is no dimension of 'x', whose shape is (5, 8)"),
        ("softmax(x, axis=0)", "softmax() takes no argument named 'axis'; did you mean 'dim'?"),
        ("softmax(x, 0, 0)", "too many arguments for softmax(), which takes: x dim"),
        ("rope(x, x)", "rope(): 'sin' is missing: the angles' sines"),
        ("\nlayernorm(x, x.T[0])", "2:1: layer_norm(): 'weight' must have shape (n), but has (5,)"),
        ("l2_norm(x, eps=x)", "l2_norm(): 'eps' must be a real number, not an array"),
        ("dropout(x, x.T)", "dropout(): 'keep' has shape (8, 5), which does not broadcast"),
        ("x + swiglu(x, x.T)", "1:5: swiglu(): shapes (5, 8) and (8, 5) do not broadcast"),
        ("relu(x) + x.T", "1:9: shapes (5, 8) and (8, 5) do not broadcast"),
        ("sofmax(x)", "unknown function 'sofmax'; did you mean 'softmax'?"),
        ("sqr(x)", "1:1: unknown function 'sqr'; did you mean 'sqrt'"),
        ("x.softmax()", "there is no method 'softmax'; write softmax(x)"),
        ("softmax.T", "1:9: unknown name 'softmax.T'"),
        ("f = relu; f.accumulate(x)", "unknown name 'relu.accumulate'"),
        ("gelu(x, 'sigmoid')", "approximate must be 'none' or 'tanh' in gelu()"),
        ("gelu(int8(x))", "gelu() takes real floats, not int8"),
    ],
)
def test_mistakes_are_named_and_placed(stream, program, message):
    with fails(Status.PROGRAM, re.escape(message)):
        stream.describe(program, {"x": X})


def test_an_operator_keeps_its_run_time_checks(stream):
    with fails(Status.INVALID, "cross_entropy: a label in 'target' is out of range"):
        stream.evaluate("mean(cross_entropy(x, t))", x=X, t=np.arange(4, 9))
