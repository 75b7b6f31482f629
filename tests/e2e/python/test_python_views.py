"""Views of device arrays, and programs that change their inputs."""

import ctypes
import gc
import mmap
import os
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


@pytest.mark.parametrize("make", [np.copy, np.asfortranarray, shared_copy, kiln.to_device])
def test_an_update_in_place_moves_only_the_elements_that_it_touches(make):
    x, timings = make(np.ones((1000, 1000), np.float32)), kiln.Timings()
    program = "x[7, 3:] += x[8, 3:]; s = sum(x[7])"
    found = kiln.evaluate(program, x=x, out={"x": x}, results=["s"], timings=timings)
    assert timings.bytes < 20_000
    assert found["s"] == 1997
    assert np.sum(x) == 1_000_997


@pytest.mark.parametrize("dtype", ["=i4", ">i4"])
def test_only_what_is_touched_of_a_host_array_is_copied(dtype):
    """The rest of it cannot be read."""
    pages = mmap.mmap(-1, 1 << 32, flags=mmap.MAP_PRIVATE, prot=0)
    memory = np.frombuffer(pages, np.uint8)
    address, middle = memory.ctypes.data, 1 << 31
    mprotect = ctypes.CDLL(None).mprotect
    mprotect.argtypes = ctypes.c_size_t, ctypes.c_size_t, ctypes.c_int
    assert mprotect(address + middle, 1 << 16, mmap.PROT_READ | mmap.PROT_WRITE) == 0
    x = np.frombuffer((ctypes.c_char * len(pages)).from_address(address), dtype)
    for t in middle // 4 + 100, middle // 4 + 102:
        kiln.evaluate("x[t : t + 3] += y", x=x, t=t, y=[1, 2, 3], out=x)
        kiln.evaluate("x[t - 1] += 10", x=x, t=t, out=x)
    assert x[middle // 4 + 99 :][:7].tolist() == [10, 1, 12, 4, 2, 3, 0]


def test_a_host_array_is_updated_beside_one_that_is_fed():
    x, y = np.zeros(1000, np.int64), np.ones(9_000_000, np.int32)
    kiln.evaluate("x[500:502] += sum(y)", x=x, y=y, out=x)
    assert x[499:503].tolist() == [0, len(y), len(y), 0]


@pytest.mark.parametrize("make_x", [np.copy, kiln.to_device])
@pytest.mark.parametrize("make_y", [np.copy, kiln.to_device])
def test_arrays_in_different_places_are_updated_together(make_x, make_y):
    program = "x[2], y[1] = y[3] + 1, x[2] * 2; z = x[1:3] + y[:2]"
    arrays, expected = {"x": make_x(X), "y": make_y(-X)}, {"x": X.copy(), "y": -X}
    exec(program, {}, expected)
    assert_array_equal(
        kiln.evaluate(program, arrays, out=arrays, results=["z"])["z"], expected["z"]
    )
    for name, array in arrays.items():
        assert_array_equal(array, expected[name])


@pytest.mark.parametrize("make", [np.copy, kiln.to_device])
def test_two_inputs_are_two_arrays_even_if_they_are_one(make):
    x = make(X)
    kiln.evaluate("x[0] = 0; x[1] = y[0]", x=x, y=x, out=x)
    assert_array_equal(x[:2], [0 * X[0], X[0]])


def test_two_handles_of_one_array_are_two_inputs():
    name = f"updated-{os.getpid()}"
    x, y = kiln.publish(name, X), kiln.open_named(name)
    kiln.remove_named(name)
    kiln.evaluate("x[0] = 0; x[1] = y[0]", x=x, y=y, out=x)
    assert_array_equal(x[:2], [0 * X[0], X[0]])


def test_whether_a_copied_input_ravels_to_a_view_is_not_guessed():
    program = "x.ravel()[0] = 9; out = x"
    assert kiln.evaluate(program, x=X)[0, 0, 0] == 9
    with pytest.raises(kiln.ProgramError, match="may share memory"):
        kiln.evaluate(program, x=np.asfortranarray(X))


@pytest.mark.parametrize("make", [np.copy, kiln.to_device])
def test_a_bad_int_index_fails_before_anything_is_changed(make):
    x, program = make(X), "x[0] = 0; x[k] += 1"
    kiln.evaluate(program, x=x, k=3, out=make(X))
    for k in 4, -5, 1 << 100:
        with pytest.raises(kiln.InvalidError, match="out of bounds for axis 0 of size 4"):
            kiln.evaluate(program, x=x, k=k, out=x)
    assert_array_equal(x, X)


def test_an_update_in_place_is_not_first_planned_as_a_copy():
    """The copy would be one pass too many."""
    x = kiln.to_device(np.array([0, 1]))
    kiln.evaluate("x[0] += x[1]\n" * 256, x=x, out=x, results=["x"])
    assert x.numpy().tolist() == [256, 1]


def test_a_cache_is_filled_a_row_at_a_time():
    cache, expected, timings = kiln.to_device(X), X.copy(), kiln.Timings()
    program = "cache[:, t] += row * cache[j, t - 1, j]"
    for t in range(-4, 5):
        inputs = {"row": X[:, 0], "t": t, "j": t % 3}
        kiln.evaluate(program, inputs, cache=cache, out=cache, timings=timings)
        exec(program, inputs | {"cache": expected})
        assert t == -4 or timings.compile_us == 0
    assert_array_equal(cache, expected)


def test_a_large_host_array_is_updated():
    x = np.arange(9_000_000, dtype=np.int32)
    program, expected = "x[::-1] = y; x[5:] += x[:-5]; x[0] = 1", x.copy()
    exec(program, {"x": expected, "y": x})
    kiln.evaluate(program, x=x, y=x.copy(), out=x)
    assert_array_equal(x, expected)


def test_the_heat_equation_agrees_with_numpy(capsys):
    runpy.run_path(str(Path(__file__).parents[3] / "examples/heat_equation.py"))["main"]()
    assert "down the middle: [100." in capsys.readouterr().out
