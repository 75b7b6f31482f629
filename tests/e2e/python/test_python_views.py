"""Views of device arrays, and programs that change their inputs."""

import gc
import runpy
from pathlib import Path

import numpy as np
import pytest
from numpy import s_
from numpy.testing import assert_array_equal

import kiln

pytestmark = pytest.mark.usefixtures("python_client")

X = np.arange(120, dtype=np.int32).reshape(4, 5, 6)
INDICES = [
    *[s_[1], s_[-1, 2, 3], s_[()], s_[..., ::-2], s_[None, 1:, np.int8(2), None], s_[3:1]],
    *[s_[::9, ..., -100:100], s_[:, -9::-1], s_[:: 1 << 70]],
]


@pytest.mark.parametrize("index", INDICES, ids=str)
def test_a_view_is_numpys_as_an_input_and_as_an_output(index):
    array, expected = kiln.to_device(X), X.copy()
    assert_array_equal(array[index], X[index], strict=True)
    assert_array_equal(array[index].T[...], X[index].T, strict=True)
    view = array[index]
    assert kiln.evaluate("-x", x=view, out=view) is view
    expected[index] *= -1
    assert_array_equal(array, expected)


@pytest.mark.parametrize(
    ("index", "words"),
    [
        (4, "out of bounds for axis 0 with size 4"),
        (s_[..., -7], "out of bounds for axis 2"),
        (s_[0, 0, 0, 0], "too many indices"),
        (s_[..., ...], "only one"),
        *[(item, "a program can do more") for item in ([0], True, 1.0, X > 0, np.array(1), "a")],
    ],
)
def test_a_bad_index_names_its_fault(index, words):
    with pytest.raises(IndexError, match=words):
        kiln.to_device(X)[index]


def test_a_view_keeps_its_memory_from_the_pool():
    view = kiln.to_device(X)[1:][1].T
    gc.collect()
    others = [kiln.to_device(0 * X) for _ in range(4)]
    assert_array_equal(view, X[2].T)
    assert not np.any(others)


def test_numpy_still_copies_a_device_array_whole():
    array = kiln.to_device(X)
    for made in np.reshape(array, -1), np.transpose(array), np.array([array, array]), X + array:
        assert type(made) is np.ndarray
        assert made.dtype == X.dtype
    assert not np.iterable(array)


def test_a_view_is_shared_through_dlpack(device):
    array = kiln.to_device(X)
    view = array[1:, 2, ::2].T
    if device == "cpu":
        shared = np.from_dlpack(view)
    else:
        shared = pytest.importorskip("torch").from_dlpack(view)
    kiln.evaluate("x + 1", x=array, out=array)
    assert shared.tolist() == (X + 1)[1:, 2, ::2].T.tolist()


def shared_copy(array):
    copy = kiln.empty(array.shape, array.dtype)
    copy[...] = array
    return copy


@pytest.mark.parametrize("make", [np.copy, np.asfortranarray, shared_copy, kiln.to_device])
def test_an_input_changes_only_if_it_is_the_output(make):
    program, x, expected = "x[1:, 0] += x[:-1, 0]", make(X), X.copy()
    exec(program, {"x": expected})
    assert_array_equal(kiln.evaluate(program, x=x), expected)
    assert_array_equal(x, X)
    kiln.evaluate(program, x=x, out=x)
    assert_array_equal(x, expected)


def test_a_large_host_array_is_updated():
    x = np.arange(9_000_000, dtype=np.int32)
    program, expected = "x[::-1] = y; x[5:] += x[:-5]; x[0] = 1", x.copy()
    exec(program, {"x": expected, "y": x})
    kiln.evaluate(program, x=x, y=x.copy(), out=x)
    assert_array_equal(x, expected)


def test_the_heat_equation_agrees_with_numpy(capsys):
    runpy.run_path(str(Path(__file__).parents[3] / "examples/heat_equation.py"))["main"]()
    assert "down the middle: [100." in capsys.readouterr().out
