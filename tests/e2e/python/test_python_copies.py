"""NumPy arrays that are copied, whole or in pieces, and that may share memory."""

import itertools
import mmap

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numpy.testing import assert_array_equal

import kiln

pytestmark = pytest.mark.usefixtures("python_client")
SIZES = {"whole": 1000, "in pieces": 4_300_000}
DTYPES = ["u1", "<i2", ">i2", ">f4", ">i8", ">c8", "<c16", ">c16"]


@st.composite
def views(draw):
    """A function that takes the same view of any array of its shape, and that shape."""
    shape = draw(arrays.array_shapes(max_dims=4, max_side=5))
    index = tuple(slice(None, None, draw(st.sampled_from([1, -1, 2, -3]))) for _ in shape)
    axes = draw(st.permutations(range(len(shape))))
    return lambda array: array[index].transpose(axes), shape


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_view_is_read_and_written_and_its_gaps_are_not(dtype, device):
    @settings(max_examples=12 if device != "cpu" else 60)
    @given(views())
    def check(drawn):
        view, shape = drawn
        x = np.arange(1, np.prod(shape) + 1).reshape(shape).astype(dtype)
        found, expected = np.zeros_like(x), np.zeros_like(x)
        kiln.evaluate("x + 1", x=view(x), out=view(found))
        view(expected)[...] = view(x) + 1
        assert_array_equal(found, expected)

    check()


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("step", [1, -1, 3])
def test_a_long_row(dtype, step):
    x = np.arange(211).astype(dtype)[::step]
    assert_array_equal(kiln.evaluate("x + 1", x=x), x + 1)
    assert_array_equal(kiln.evaluate("x + 1", x=np.array(x), out=x), np.arange(1, 212)[::step])


def test_pieces_start_anywhere_in_a_view():
    x = np.arange(7 * 331 * 2003, dtype=">i8").reshape(7, 331, 2003)
    found = np.zeros((2003, 7, 331), ">i8").transpose(1, 2, 0)[:, ::-1]
    kiln.evaluate("x + 1", x=x[::-1, :, ::-1], out=found)
    assert_array_equal(found, x[::-1, :, ::-1] + 1)


@pytest.mark.parametrize("length", [65, 50_001])
def test_a_broadcast_row_is_repeated(length):
    x = np.broadcast_to(np.arange(3, dtype=">i2")[:, None], (3, length))
    assert_array_equal(kiln.evaluate("x", x=x), x)


def through_dlpack(size, _):
    x = kiln.empty(size)
    return x, np.from_dlpack(x)


def through_a_memoryview(size, _):
    x = kiln.empty(size)
    return x, np.asarray(memoryview(x))


def ordinary_memory(size, _):
    x = np.empty(size)
    return x, np.frombuffer(x.data)


def a_file_mapped_twice(size, folder):
    first = np.memmap(folder / "x", float, "w+", shape=size + mmap.PAGESIZE)
    return first[mmap.PAGESIZE :], np.memmap(folder / "x", float, "r+", 8 * mmap.PAGESIZE)


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize(
    "make", [through_dlpack, through_a_memoryview, ordinary_memory, a_file_mapped_twice]
)
def test_an_output_may_be_an_input_through_another_object(make, size, tmp_path):
    values = np.arange(SIZES[size], dtype=float)
    pair = make(len(values), tmp_path)
    for x, out in pair, pair[::-1]:
        x[...] = values
        kiln.evaluate("x[::-1]", x=x, out=out)
        assert_array_equal(x, values[::-1])
        kiln.evaluate("x", x=x[:-1], out=out[1:])
        assert_array_equal(x[1:], values[:0:-1])
        x[...] = values
        kiln.evaluate("x", x=x[::-1], out=out)
        assert_array_equal(x, values[::-1])


def test_a_device_array_may_meet_its_own_export(device):
    if device != "cpu":
        pytest.skip("only the CPU device's memory can be a NumPy array")
    values = np.arange(SIZES["in pieces"], dtype=float)
    x = kiln.to_device(values)
    kiln.evaluate("x[::-1]", x=x, out=np.from_dlpack(x))
    assert_array_equal(x, values[::-1])
    kiln.evaluate("x[::-1]", x=np.from_dlpack(x), out=x)
    assert_array_equal(x, values)


def permuted_like(x, axes):
    """Zeros of the same shape, whose dimensions lie in memory in the order of `axes`."""
    return np.zeros([x.shape[axis] for axis in axes], x.dtype).transpose(np.argsort(axes))


@pytest.mark.parametrize("dtype", DTYPES)
def test_permuted_axes_are_read_and_written(dtype):
    rng = np.random.default_rng(0)
    for shape in (37, 53), (2500, 3), (3, 700), (19, 5, 35), (2, 17, 18, 3):
        x = rng.integers(0, 100, shape).astype(dtype)
        for axes in itertools.permutations(range(x.ndim)):
            source, found = permuted_like(x, axes), permuted_like(x, axes[::-1])
            source[...] = x
            assert_array_equal(kiln.evaluate("x", x=source, out=found), x)


@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((1201, 499), (1, 0)),
        ((50_021, 101), (1, 0)),
        ((7, 700_001), (1, 0)),
        ((211, 1, 103, 223), (2, 1, 3, 0)),
    ],
)
def test_large_permuted_arrays_in_either_order_of_copying(shape, axes):
    plain = np.random.default_rng(0).integers(-1000, 1000, shape)
    x = permuted_like(plain, axes)
    x[...] = plain
    programs = "sum(x)", "sum(x, axis=0)", "max(x, axis=-1)", "argmax(x)", "ravel(x)", "x[x > 990]"
    for program in (*programs, "x + 1"):
        expected = eval(program, vars(np) | {"x": plain})
        assert_array_equal(kiln.evaluate(program, x=x), expected, program)
    assert kiln.evaluate("x + 1", x=x).flags.c_contiguous
    assert kiln.evaluate("sum(x)", x=x[::-2, ..., 1:]) == plain[::-2, ..., 1:].sum()
    for source in x, plain:
        assert_array_equal(kiln.evaluate("x + 1", x=source, out=np.zeros_like(x)), plain + 1)
    assert_array_equal(kiln.evaluate("x + 1", x=x, out=x), plain + 1)
    assert_array_equal(kiln.evaluate("x[::-1] - 1", x=x, out=x), plain[::-1])
    plain = plain[::-1].copy()
    plain[2:4] = 7
    assert_array_equal(kiln.evaluate("x[2:4] = 7\nx", x=x, out=x), plain)


@pytest.mark.parametrize("side", [601, 2101])
def test_a_large_fortran_array_is_transposed_onto_itself(side):
    plain = np.arange(side * side).reshape(side, side)
    x = np.asfortranarray(plain)
    assert_array_equal(kiln.evaluate("x + 1", x=x, out=x.T), plain + 1)
    assert_array_equal(kiln.evaluate("x.T - 1", x=x, out=x), plain)


@pytest.mark.parametrize("rows", [3001, 50_021])
def test_a_large_fortran_array_is_summed_as_it_lies(rows):
    x = np.random.default_rng(0).normal(size=(101, rows)).T
    assert kiln.evaluate("sum(x)", x=x) == kiln.evaluate("sum(x)", x=x.T)


@pytest.mark.parametrize("rows", [701, 50_021])
@pytest.mark.parametrize("program", ["sum(x * y, axis=1)", "cumsum(x, axis=1) - y", "x[k] + y"])
def test_fortran_arrays_that_must_be_transposed_give_c_orders_bits(rows, program):
    x, y = np.random.default_rng(0).normal(size=(2, 101, rows)).transpose(0, 2, 1)
    expected = kiln.evaluate(program, x=x.copy(), y=y.copy(), k=7)
    assert_array_equal(kiln.evaluate(program, x=x, y=y, k=7), expected)


@pytest.mark.gpu
def test_a_fortran_array_needs_no_room_on_the_device(start_daemon, device, monkeypatch):
    monkeypatch.setenv("KILN_SOCKET", start_daemon(device, "--user-device-bytes", "14M").socket)
    x = np.arange(1 << 23, dtype=np.int32).reshape(2048, -1).T
    assert_array_equal(kiln.evaluate("x + 1", x=x), x + 1)
