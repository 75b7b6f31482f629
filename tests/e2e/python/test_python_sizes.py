"""Many scalars, slices that move with them, and what new sizes leave behind."""

import contextlib
import ctypes
import re
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kiln
from support.abi import MAX_INPUTS, MAX_SCALARS

pytestmark = pytest.mark.usefixtures("python_client")

MESSAGES_OFFSET = 8  # of the count of requests, in a ring


@contextlib.contextmanager
def requests_to_workers(expected):
    def count():
        rings = re.findall(r"^(\w+)-.*kiln-ring", Path("/proc/self/maps").read_text(), re.M)
        places = (int(start, 16) + MESSAGES_OFFSET for start in rings)
        return {place: ctypes.c_uint64.from_address(place).value for place in places}

    before = count()
    yield
    assert sum(number - before.get(place, 0) for place, number in count().items()) == expected


def numpy_gives(program, **inputs):
    return eval(program, vars(np) | {"min": min, "max": max}, inputs)


def check(program, arrays, on_device, **scalars):
    found = kiln.evaluate(program, on_device, **scalars)
    expected = numpy_gives(program, **arrays, **scalars)
    assert_array_equal(np.asarray(found), expected, strict=True, err_msg=f"{program} {scalars}")


@pytest.fixture
def arrays():
    return {"x": np.arange(60.0), "a": np.arange(1280.0).reshape(40, 32) % 23}


@pytest.fixture
def on_device(arrays):
    return {name: kiln.to_device(array) for name, array in arrays.items()}


@pytest.mark.parametrize(
    "program",
    [
        "x[k:k+3]",
        "x[k*n:(k+1)*n]",
        "x[k+9:k:-2] - x[-k-6:-k-1]",
        "x[k%7:k%7+n][::-1] + x[k:k].sum()",
        "(x + arange(60))[abs(k):abs(k)+6].reshape(2, 3).T",
        "x[:n*100+k] + arange(k, k+60)",
        "a[k:k+n, 2*k:2*k+3].sum(axis=0)",
        "a[k:k+20][k:k+2, [1, 0]]",
        "a[:, k:k+n].max(axis=1, keepdims=True) - a[:, k:k+n]",
        "a[k:k+n] @ x[k:k+32]",
        "cumsum(a, 0)[k:k+2, min(k, 9)]",
    ],
)
def test_a_new_start_asks_the_worker_nothing(program, arrays, on_device):
    check(program, arrays, on_device, k=2, n=5)
    for k in range(12):
        with requests_to_workers(0):
            found = kiln.evaluate(program, on_device, k=k, n=5)
        assert_array_equal(found.numpy(), numpy_gives(program, **arrays, k=k, n=5), strict=True)


@pytest.mark.parametrize(
    "program",
    [
        "a[k:k+n] += 1",
        "a[k:k+n, 2*k:2*k+3] = a[2:7, k:k+3] - x[k:k+3]",
        "v = a[::2, k+9:k:-3]; v[k:k+2] *= 2; a[0] = a[k+1:k+4].sum(0)",
    ],
)
def test_a_new_start_of_a_target_asks_the_worker_nothing(program, arrays, on_device):
    for turn, k in enumerate([2, *range(12)]):
        with requests_to_workers(0) if turn else contextlib.nullcontext():
            copied = kiln.evaluate(program, on_device, k=k, n=5, results=["a"])["a"]
            kiln.evaluate(program, on_device, k=k, n=5, out={"a": on_device["a"]})
        exec(program, arrays | {"k": k, "n": 5})
        assert_array_equal(copied.numpy(), arrays["a"])
        assert_array_equal(on_device["a"].numpy(), arrays["a"])


@pytest.mark.parametrize(
    "program", ["x[i:j]", "x[i:j:3]", "x[i:j:-1]", "x[i::2]", "x[:j:-4]", "x[i:i+j]"]
)
def test_bounds_wrap_and_clamp_whatever_came_before(program):
    x = np.arange(7)
    bounds = [*range(-9, 10), 2**62, -(2**63), 10**30]
    pairs = [(i, j) for i in bounds for j in bounds]
    for turn in np.random.default_rng(0).permutation(len(pairs)):
        i, j = pairs[turn]
        check(program, {"x": x}, {"x": x}, i=i, j=j)


@pytest.mark.parametrize(
    "program",
    [
        "x[:abs(n)]",
        "x[abs(n)+1:maximum(n, m)*9]",
        "x[:min(n, m)]",
        "x[max(n-1, 0):min(abs(m), 4, 7)]",
        "x[flag:][True::True]",
        "x[:int(m/2 + 3)][n**2:]",
        "zeros(max(1, m))",
    ],
)
def test_bounds_may_be_bools_and_functions_of_ints(program):
    x = np.arange(20)
    for n, m, flag in [(3, 5, True), (-3, 5, False), (2, 0, True), (-1, -2, False), (3, 6, True)]:
        check(program, {"x": x}, {"x": x}, n=n, m=m, flag=flag)


@pytest.mark.parametrize("program", ["x[:n >> 62]", "x[:n**1 % 7]", "x[:(n >> 62) + 5]"])
def test_an_int_past_int64_shares_no_plan_with_the_last_int64(program):
    x = np.arange(7)
    for n in 2**64, 2**63 - 1, 2**65:
        check(program, {"x": x}, {"x": x}, n=n)
    for n in -(2**64), -(2**63):
        check(program, {"x": x[1:]}, {"x": x[1:]}, n=n)


def test_a_size_may_decide_whether_a_length_depends_on_the_data():
    x, room = np.arange(5), np.zeros(0, np.int64)
    kiln.evaluate("repeat(x[:n], x[:n])", x=x, n=0, out=room)
    assert len(kiln.evaluate("repeat(x[:n], x[:n])", x=x, n=1, out=room)) == 0
    for n in 0, 3, 0, 5:
        check("repeat(x[:n], x[:n])", {"x": x}, {"x": x}, n=n)


def test_functions_of_scalars_keep_their_meaning_outside_a_size():
    x = np.ones(3, np.float32)
    assert kiln.evaluate("x * abs(n)", x=x, n=-2).dtype == np.float64
    assert kiln.evaluate("max(n, 0)", n=-2) == np.max(-2, 0)
    with pytest.raises(kiln.ProgramError, match=r"is an axis, so write max\(0, n\)"):
        kiln.evaluate("k = max(n, 0); x[:k]", x=x, n=-2)
    with pytest.raises(kiln.ProgramError, match="1:7: division of a scalar by zero"):
        kiln.evaluate("x[:1+6//n]", x=x, n=0)
    assert len(kiln.evaluate("x[:1+6//n]", x=x, n=6)) == 2


def test_a_slice_of_a_long_computation_follows_its_start():
    x = np.arange(9.0)
    for k in 1, 4, 1:
        found = kiln.evaluate("y = x\n" + "y = y + x\n" * 60 + "y[k:k+2]", x=x, k=k)
        assert_array_equal(found, 61 * x[k : k + 2])


def test_a_slice_of_a_large_array_is_streamed(start_daemon, device, monkeypatch):
    daemon = start_daemon(device, "--user-host-bytes", "40M", "--max-host-bytes", "40M")
    monkeypatch.setenv("KILN_SOCKET", daemon.socket)
    x, n = np.arange(12_000_000, dtype=np.int32), 11_000_000
    for k in 5, 70_001:
        assert kiln.evaluate("sum(x[k:k+n])", x=x, k=k, n=n) == x[k : k + n].sum()


def test_the_most_scalars_are_served_beside_the_most_arrays():
    arrays = {f"x{i}": np.arange(5.0) + i for i in range(MAX_INPUTS)}
    program = "0" + "".join(f" + s{i}*x{i % MAX_INPUTS}" for i in range(MAX_SCALARS))
    for first in 0, 7:
        kinds = [bool, int, float, complex]
        scalars = {f"s{i}": kinds[i % 4](first + i) for i in range(MAX_SCALARS)}
        mixed = dict(sorted((arrays | scalars).items(), key=lambda item: item[0][1:]))
        expected = sum(s * arrays[f"x{i % MAX_INPUTS}"] for i, s in enumerate(scalars.values()))
        assert_array_equal(kiln.evaluate(program, mixed), expected)
    with pytest.raises(kiln.LimitError, match=f"513 scalars; the limit is {MAX_SCALARS}"):
        kiln.evaluate("s0", scalars, one_more=1)
    with pytest.raises(kiln.LimitError, match=f"41 arrays as inputs; the limit is {MAX_INPUTS}"):
        kiln.evaluate("x0", arrays, one_more=np.ones(1), s=1)


def test_many_scalars_move_slices_and_work_in_place(arrays, on_device):
    program = " + ".join(f"x[k{i}:k{i}+n]" for i in range(100))
    rng = np.random.default_rng(0)
    for n in 4, 4, 9:
        starts = {f"k{i}": int(k) for i, k in enumerate(rng.integers(50, size=100))}
        check(program, arrays, on_device, n=n, **starts)
    x = on_device["x"]
    kiln.evaluate("x[::-1] * k99", starts, x=x, out=x)
    assert_array_equal(x.numpy(), arrays["x"][::-1] * starts["k99"])


def test_a_new_size_takes_one_request():
    kiln.evaluate("sum(x) + x", x=np.ones(2))
    for size in range(3, 9):
        with requests_to_workers(1):
            assert_allclose(kiln.evaluate("sum(x) + x", x=np.ones(size)), size + 1)


def test_a_repeated_call_is_not_prepared_again(on_device, monkeypatch):
    x = on_device["x"]
    for _ in range(2):
        kiln.evaluate("x + 1", x=x)
        kiln.evaluate("x + 1", x=x, out=x)
        monkeypatch.setattr(kiln._library, "prepare", None)
    assert_array_equal(x.numpy(), np.arange(60.0) + 2)


def test_an_update_at_a_new_place_is_not_prepared_again(on_device, monkeypatch):
    x = on_device["x"]
    for k in range(60):
        kiln.evaluate("x[k] = -k", x=x, k=k, out=x)
        monkeypatch.setattr(kiln._library, "prepare", None)
    assert_array_equal(x.numpy(), -np.arange(60.0))


def test_values_that_make_a_known_program_long_are_still_served():
    x = np.arange(300) ** 3
    for n in 1, 2, 60, 1:
        assert_array_equal(kiln.evaluate("diff(x, n)", x=x, n=n), np.diff(x, n))


def test_ever_new_sizes_and_programs_leave_the_package_no_larger():
    def churn(turns):
        for turn in turns:
            kiln.evaluate(f"x + 1  # {turn % 2 * turn}", x=np.ones(turn))
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        full = churn(range(1000, 1700))
        assert churn(range(1700, 3100)) < 1.1 * full
    finally:
        tracemalloc.stop()
