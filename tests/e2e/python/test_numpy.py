"""What kiln.numpy promises beyond NumPy's results: its programs, errors and neighbours."""

import ast
import ctypes
import os
import pickle
import re
import sys
import warnings
from pathlib import Path

import numpy as np
import psutil
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kiln
import kiln.numpy as knp
from kiln.numpy import _cuts, _fallback, _indexing, _native, _recording
from support.recorded import same, strict  # noqa: F401 (a fixture)

pytestmark = pytest.mark.usefixtures("python_client", "strict")

X = np.random.default_rng(0).random((4, 6))

CALLS = """
    xp.sqrt(x) ** 3 + 2 ** x; xp.clip(x, 0.2, 0.6); divmod(x, 0.3); x @ x.T
    x.std(axis=0, ddof=1); xp.add.reduce(x); xp.maximum.accumulate(x); xp.linalg.norm(x, axis=1)
    xp.sort(x, axis=0); xp.argsort(x); xp.unique((x * 5).astype(int), return_counts=True)
    xp.histogram(x, 4); xp.bincount((x[0] * 9).astype(int)); xp.nonzero(x > 0.5)
    xp.repeat(x, [1, 0, 2, 1], axis=0); xp.hstack([x] * 11); xp.array([x[0, 0], 2])
    xp.add.outer(x[0], x[1]); x[x[:, 0] > 0.5, 1:]; x[[0, 1], None, 2]
    xp.meshgrid(x[0], x[1, :3]); xp.linspace(0, 1, 5); xp.arange(0.5, 3); xp.eye(3, k=1); xp.triu(x)
    xp.multiply(x, 2, out=xp.ones((4, 6)), where=x > 0.5); xp.add(x, 1, dtype="f4"); xp.split(x, 2)
    xp.einsum("ij->j", x); xp.einsum("ij->", x); x.take([1, -1], axis=1); xp.percentile(x, [5, 50])
    xp.einsum("ij,kj", x, x); xp.reshape(x, (3, 8), order="F"); (x * 1j).imag; xp.mgrid[:2, :3]
    x.astype("f4", order="F").ravel("K"); x.T.astype(float, "C", copy=False).ravel("K")
    xp.mgrid[0:1:3j, 1:2:0.25]; xp.mgrid[2:5]; xp.ogrid[:2, :3]; xp.mgrid[5:0:-2, 1:3]
    x[(None,) * 6 + (1,)]; x[(1, 2) + (None,) * 8]; x.T[x.T > 0.5]; x[x > 1]; x[:, :0][x[:, 0] > 0]
    (x * 1j).imag[::-1, :, None][x > 0.5]; xp.where(x > 0.5, 0, x.astype("f2"))
    xp.where(x[0, 0], 1, 2)
"""


@pytest.mark.parametrize("call", [each.strip() for each in re.split("[;\n]", CALLS) if each])
def test_a_function_gives_numpys_result(call):
    found, expected = eval(call, {"xp": knp, "x": knp.array(X)}), eval(call, {"xp": np, "x": X})
    pairs = (
        zip(found, expected, strict=True)
        if type(expected) in (list, tuple)
        else [(found, expected)]
    )
    for own, other in pairs:
        assert type(own) is knp.ndarray
        assert_allclose(np.asarray(own), other, rtol=1e-13, strict=True)


def test_a_call_is_not_taken_for_an_earlier_one_with_other_sizes_or_ints():
    def calls(xp):
        for x in xp.array(X), xp.array(X.T.copy()), xp.array(X), xp.array(X[:, :4]):
            for k in 0, 1:
                yield from (xp.repeat(x, k + 2, axis=0), xp.triu(x, k), xp.max(x, k))
                yield from (xp.outer(x, x), *xp.histogram(x, k + 2))

    for found, expected in zip(calls(knp), calls(np), strict=True):
        assert_allclose(np.asarray(found), expected, rtol=1e-13, strict=True)


def test_numpys_own_functions_dispatch():
    x, host = knp.array(X), np.ones(6)
    same(np.maximum(np.concatenate([x, x]), 0.5), np.maximum(np.concatenate([X, X]), 0.5))
    same(np.float32(2) * (host + x), 2 * (host + X))
    host += x[0]
    assert_array_equal(host, 1 + X[0], strict=True)
    np.add.at(counts := knp.zeros(3, int), [0, 2, 0], 1)
    same(counts, np.array([2, 0, 1]))


def test_a_chain_is_one_program_without_what_nobody_holds():
    x = knp.array(X)
    with knp.programs() as sent:
        knp.tanh(x)
        distance = knp.sqrt(((x - 0.375) ** 2).sum())
    (program,) = sent
    assert "tanh" not in program
    assert "0.375" not in program
    assert_allclose(float(distance), np.sqrt(((X - 0.375) ** 2).sum()))


def test_a_loop_settles_on_a_few_programs():
    def relax(xp):
        u = xp.array(np.tile(X, (160, 1)))
        for i in range(1, 639):
            u[i, 1:] += (1 / i) * (u[i - 1, :-1] - u[i + 1, 1:])
        return u

    with knp.programs() as sent:
        found = relax(knp)
    same(found, relax(np))
    assert len(sent) > 10
    assert len(set(sent)) <= 3


def test_nested_loops_give_the_same_few_programs_each_time():
    """Many of these indices are equal by chance, in another place each time."""

    def update(xp):
        a = xp.arange(2500).reshape(50, 50).copy()
        for i in range(50):
            a[i] //= 2
            for k in range(50):
                a[i, :3] += a[i, k] - a[k, i]
        return a

    runs = []
    for _ in range(2):
        with knp.programs() as sent:
            same(update(knp), update(np))
        runs.append(sent)
    assert runs[0] == runs[1]
    assert len(sent) >= 100
    assert len(set(sent)) <= 10


def test_elements_with_many_indices_are_read_as_views_and_fit_a_call():
    host = np.arange(3**7).reshape((3,) * 7)
    x, total, indices = knp.array(host), knp.array(0), list(np.ndindex(host.shape))[:256]
    knp.synchronize()
    with knp.programs() as sent:
        for index in indices:
            total = total + x[index]
    assert len(sent) == 2 * len(indices) // _cuts.ENOUGH
    assert all("makes views" in program for program in sent)
    assert total == sum(host[index] for index in indices)


def test_a_slice_is_updated_in_one_statement_from_the_first_time():
    def shift(xp):
        a = xp.arange(24, dtype="i2").reshape(4, 6).copy()
        a[1:, :] ^= a[:-1, :]
        a[0, 7:] ^= 1
        return a

    with knp.programs() as sent:
        found = shift(knp)
    same(found, shift(np))
    assert re.fullmatch(r"a\d+\[.*\] = bitwise_xor\(.*\)", sent[-1].splitlines()[-1])


def test_more_arrays_than_a_call_takes():
    rows = [knp.array(X[0] + i) for i in range(50)]
    doubled = [row * 2 for row in rows]
    same(sum(doubled), sum((X[0] + i) * 2 for i in range(50)))


def test_a_recording_keeps_few_of_the_arrays_that_were_copied_in(monkeypatch):
    monkeypatch.setattr(_recording, "MOST_UPLOADED_BYTES", 2 * X.nbytes)
    with knp.programs() as sent:
        total = sum(knp.array(X).max() for _ in range(9))
    assert [program.count("max") for program in sent] == [3, 3, 3]
    assert_allclose(float(total), 9 * X.max())


def test_functions_that_change_or_view_their_argument():
    def change(xp):
        x = xp.array(np.where(X < 0.2, np.nan, X)[:, :4])
        xp.nan_to_num(x, copy=False)
        xp.einsum("ii->i", x)[1:] = 5
        xp.fill_diagonal(x[1:], 7)
        xp.copyto(x[0], x[1], where=x[1] > 0.5)
        x[2].sort()
        return x

    same(change(knp), change(np))


CHANGES = """
    z.real[1:] += 1; z.imag.T[::2] = np.inf; z[1].imag = x[0]; z.real = z.imag[::-1]
    z.imag[z.real > 0.5] = 2; z.real[[0, 2], 1] = 7; z.real.reshape(-1)[3] = 5; x.real[0] = 1
    z.view(float)[:, 1::2] *= 2; x.view(complex)[1:] *= 1j; x.T.view(np.int64)[1] += 1
    x[1:, 2:4].view(np.uint8)[:, 3] = 0; z.imag.view(np.int64)[0] = 0; x.view()[0] = 3
    x.flat[5] = 9; x.T.flat[2:9] = [1, 2, 3]; x[:, ::2].flat[[1, 4]] = x[0, :3]; x.T.flat = 4, 5
    x[x > 0.5] = x[x > 0.5] ** 2; z[x < 0.3] += 1j; x.T[x.T > 0.4] = z.real[x > 0.4]
"""


@pytest.mark.parametrize("change", [each.strip() for each in re.split("[;\n]", CHANGES) if each])
def test_a_change_shows_in_all_that_share_the_memory(change):
    def run(xp):
        x, z = xp.array(X), xp.array(X) + 1j * xp.array(X[::-1])
        views = [x, z, z.real, z.imag[1:], x[0].view(np.int64), x.T.flat[::5], x[1, 1].view("u8")]
        before = [each + 0 for each in views]
        exec(change, {"np": np, "x": x, "z": z})
        return before + views + [xp.array(list(x[:2].T.flat))]

    for found, expected in zip(run(knp), run(np), strict=True):
        same(found, expected)


def test_parts_and_other_dtypes_know_what_they_share():
    def answers(xp):
        z = xp.array(X * 1j)
        views = [z[1:], z.real, z.imag[0], z.view(float)[:, ::2], z[0].view(np.int32)[:, None]]
        shared = [xp.shares_memory(a, b) for a in views for b in views]
        return shared, [(each.strides, each.flags.c_contiguous) for each in views[:4]]

    assert answers(knp) == answers(np)


def test_a_mask_is_listed_once_until_it_changes():
    x = knp.array(X)
    mask = x > 0.5
    with knp.programs() as sent:
        first, second = x[mask], (x * 2)[mask]
        mask[0] = False
        third = x[mask]
    assert sum(program.count("nonzero") for program in sent) == 2
    same(first, X[X > 0.5])
    same(second, 2 * X[X > 0.5])
    same(third, X[1:][X[1:] > 0.5])


def test_a_mask_that_is_too_large_to_list(monkeypatch):
    monkeypatch.setattr(_indexing, "_MOST_LISTED", X.size - 1)
    x = knp.array(X)
    x[x > 0.5] = x[x > 0.5] + 1
    same(x, np.where(X > 0.5, X + 1, X))


def test_a_loop_that_branches_on_elements_needs_few_calls():
    def sort(xp):
        a = xp.array(np.arange(30) * 7 % 30)
        for i in range(1, 30):
            while i and a[i - 1] > a[i]:
                a[i - 1], a[i] = a[i], a[i - 1]
                i -= 1
        a[1:] += a[:-1]  # which the host does not follow
        return a, [int(a[i] & 7) for i in range(30)]

    with knp.programs() as sent:
        found, bits = sort(knp)
    same(found, sort(np)[0])
    assert bits == sort(np)[1]
    assert len(sent) < 20


def test_a_loop_that_branches_may_store_a_scalar_that_it_has_read():
    def cap(xp):
        a = xp.array(np.arange(100.0))
        mean = a.mean()
        assert mean.item() == 49.5
        for i in range(100):
            if int(a[i]) % 2:
                a[i] = mean
        return a

    with knp.programs() as sent:
        same(cap(knp), cap(np))
    assert len(sent) < 10


def test_memory_stays_flat_in_a_loop_that_never_reads(start_daemon, device, monkeypatch):
    daemon = start_daemon(device)
    monkeypatch.setenv("KILN_SOCKET", daemon.socket)
    steps = int(os.environ.get("KILN_TEST_NUMPY_UPDATES", "20000"))
    x, worker = knp.zeros(16), psutil.Process(daemon.worker_pid())
    sizes = []
    for _ in range(4):
        for _ in range(steps // 4):
            x += 1
        sizes.append((sys.getallocatedblocks(), worker.memory_info().rss))
    assert sizes[-1][0] - sizes[0][0] < 3000
    # A leak would show in every round. A GPU's worker may load a kernel in any one.
    assert min(np.diff([resident for _, resident in sizes])) < 1 << 18
    same(x, np.full(16, float(steps)))


@pytest.mark.parametrize("others", [0, _cuts.MOST])
def test_an_error_on_the_device_names_its_line_and_spoils_what_follows(others):
    x, keys = knp.array(X), knp.array([1, 9])
    wrong = x[keys]
    line = sys._getframe().f_lineno - 1
    for _ in range(others):
        knp.zeros(1)
    with pytest.raises(IndexError, match=f"test_numpy.py:{line}"):
        knp.synchronize()
    (target := knp.zeros((2, 6)))[...] = wrong + 1
    sound = x + 1
    with pytest.raises(IndexError, match=f"test_numpy.py:{line}"):
        target.tolist()
    same(sound, X + 1)
    knp.synchronize()


@pytest.mark.parametrize("others", [0, _cuts.MOST])
def test_a_failed_call_that_changed_an_array_is_not_repeated(others):
    x, keys = knp.array(X), knp.array([1, 9])
    x += 1
    wrong, line = x[keys], sys._getframe().f_lineno
    for _ in range(others):
        knp.zeros(1)
    for array in x, wrong:
        with pytest.raises(IndexError, match=rf"out of bounds.*at \S*test_numpy.py:{line}\)"):
            array.tolist()


def test_an_array_that_is_too_large_spoils_no_other():
    x = knp.array(X)
    x += 1
    large = knp.zeros(1 << 44)
    with pytest.raises((kiln.LimitError, MemoryError)):
        large[0].item()
    same(x, X + 1)


@pytest.mark.parametrize(
    "call",
    "x + x.T; x[[4]]; x @ x; x.sum(axis=2); x.reshape(5); x << 1; x.astype('i1') + 300; x[0.5]; "
    "xp.quantile(x, 2); x.take(np.array([24])); xp.histogram(x, [1, 0]); "
    "x.astype(int) ** -1; x[x[0] > 0]; bool(x); xp.zeros(-1); x[:0].max(); xp.stack([x, x.T]); "
    "xp.add(x, 1, out=x.astype(int)); x.diagonal().fill(0); x.__setitem__([0, 1], x)".split("; "),
)
def test_a_wrong_call_raises_numpys_exception_at_once(call):
    with pytest.raises((IndexError, OverflowError, TypeError, ValueError)) as expected:
        eval(call, {"np": np, "xp": np, "x": X.copy()})
    with pytest.raises(next(k for k in expected.type.__mro__ if k.__module__ == "builtins")):
        eval(call, {"np": np, "xp": knp, "x": knp.array(X)})


def test_what_kiln_lacks_runs_in_numpy_with_one_warning(monkeypatch):
    monkeypatch.setattr(_fallback, "_warned", set())
    x = knp.array(X[:, :4])
    with pytest.raises(knp.FallbackError, match="pinv"):
        knp.linalg.pinv(x)
    knp.set_strict(False)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        same(knp.linalg.pinv(x), np.linalg.pinv(X[:, :4]))
        same(np.linalg.pinv(x), np.linalg.pinv(X[:, :4]))
        knp.put(x, [1], 5)
        with pytest.raises(ValueError, match="read-only"):
            knp.trim_zeros(x[0])[0] = 0
    assert [str(each.message).split()[0] for each in caught] == ["pinv", "put", "trim_zeros"]
    assert {each.filename for each in caught} == {__file__}
    assert x[0, 1] == 5


def test_a_factorisation_that_fails_raises_at_its_line_and_spoils_nothing():
    square = X @ X.T
    a = knp.array(square)
    a += 1
    pending = a * 2
    with pytest.raises(np.linalg.LinAlgError, match="not positive definite"):
        knp.linalg.cholesky(-a)
    with pytest.raises(knp.linalg.LinAlgError, match="Singular matrix"):
        np.linalg.solve(a[[0, 1, 2, 2]] * [1, 1, 1, 0], a)
    with pytest.raises(np.linalg.LinAlgError, match="must be square"):
        knp.linalg.inv(a[1:])
    with pytest.raises(TypeError, match="float16"):
        knp.linalg.inv(a.astype("float16"))
    knp.synchronize()
    same(pending, 2 * (square + 1))
    assert_allclose(knp.linalg.cholesky(a, upper=True), np.linalg.cholesky(square + 1, upper=True))
    assert_allclose(knp.linalg.solve(a.T, [1, 2, 3, 4]), np.linalg.solve(square + 1, [1, 2, 3, 4]))
    assert_allclose(np.linalg.inv(a[:2, :2]), np.linalg.inv(square[:2, :2] + 1))


@pytest.mark.filterwarnings("ignore:the matrix subclass")
def test_the_inverse_of_numpys_matrix_multiplies_as_one():
    inverse = knp.linalg.inv(np.matrix([[0, 2], [4, 0]]))
    assert (inverse * inverse).tolist() == [[0.125, 0], [0, 0.125]]


def test_a_matrix_past_the_limit_is_factorised_in_numpy(device):
    if device != "cpu":
        pytest.skip("NumPy takes seconds for what a GPU refuses")
    with pytest.raises(knp.FallbackError, match="cholesky"):
        knp.linalg.cholesky(knp.eye(513, dtype=complex))


def test_device_arrays_are_shared_in_order():
    data = kiln.to_device(X)
    x, alias = knp.asarray(data), knp.asarray(data[::-1])
    before = x * 2
    kiln.evaluate("x + 1", x=data, out=data)
    reversed_before = alias.copy()
    x[1:] = alias[1:]
    expected = X + 1
    expected[1:] = (X + 1)[::-1][1:]
    assert_array_equal(data.numpy(), expected)
    same(before, X * 2)
    same(reversed_before, (X + 1)[::-1])
    kiln.evaluate("-y", y=before[0] + 0, out=before[1])
    same(before[1], -2 * X[0])


def test_the_diagonal_of_a_device_array_with_gaps_can_be_written():
    data, expected = kiln.to_device(X), X.copy()
    knp.einsum("ii->i", knp.asarray(data[:, 1:5]))[1:] = [1, 2, 3]
    np.einsum("ii->i", expected[:, 1:5])[1:] = [1, 2, 3]
    assert_array_equal(data.numpy(), expected)


def test_a_write_through_dlpack_overtakes_no_read(device):
    if device != "cpu":
        pytest.skip("NumPy takes only the CPU's memory")
    x = knp.array(X) + 0
    host = np.from_dlpack(x)
    doubled = x * 2
    x[0] = 7
    assert (host[0] == 7).all()
    tripled = x * 3
    expected = host * 3
    ctypes.memset(host.ctypes.data, 0, host.nbytes)
    same(doubled, X * 2)
    same(tripled, expected)


def test_saving_pickling_and_printing(tmp_path):
    x = knp.array(X).T * 2
    knp.save(tmp_path / "x.npy", x)
    same(knp.load(tmp_path / "x.npy"), X.T * 2)
    same(pickle.loads(pickle.dumps(x)), X.T * 2)
    assert b"kiln.numpy._" not in pickle.dumps([x, x[0, 0]])
    assert knp.isscalar(pickle.loads(pickle.dumps(x[0, 0])))
    assert (repr(x), str(x), f"{x[0, 0]:.3f}") == (
        repr(X.T * 2),
        str(X.T * 2),
        f"{X[0, 0] * 2:.3f}",
    )


def test_draws_differ_and_do_not_depend_on_cuts():
    def draws(between):
        rng = knp.random.default_rng(5)
        first = rng.random(1000)
        between()
        return np.asarray(knp.stack([first, rng.random(1000), rng.integers(3, size=1000)]))

    found = draws(bool)
    assert_array_equal(found, draws(knp.synchronize))
    assert not (found[0] == found[1]).any()
    assert_allclose(found.mean(axis=1), [0.5, 0.5, 1], rtol=0.1)
    assert sorted(knp.random.permutation(9).tolist()) == list(range(9))


def test_one_state_serves_every_function_of_random():
    random = knp.random
    choice = random.choice

    def draws():
        return [each.tolist() for each in (random.rand(3), choice(999, 3), random.sample(3))]

    random.seed(1)
    state, first = random.get_state(), draws()
    assert draws() != first
    random.seed(1)
    assert draws() == first
    random.set_state(state)
    assert draws() == first


def test_few_public_names_are_not_numpys():
    def extra(ours, numpys):
        return {name for name in dir(ours) if name[0] != "_" and not hasattr(numpys, name)}

    assert extra(knp, np) == {
        "FallbackError",
        "FallbackWarning",
        "programs",
        "set_strict",
        "synchronize",
    }
    assert extra(knp.ndarray, np.ndarray) == {"device_array", "is_integer"}
    assert not extra(knp.add, np.add)


def test_the_manual_lists_what_is_native():
    page = Path(__file__).parents[3] / "docs/numpy.md"
    if not page.exists():
        pytest.skip("the manual is not beside the tests")
    listed = page.read_text().partition("## Native functions")[2]
    assert re.findall("`(.*?)`", listed) == sorted(_native.NATIVE)


def test_every_native_function_has_a_type():
    stub = ast.parse((Path(knp.__file__).parent / "_types.pyi").read_text())
    named = {getattr(node, "id", getattr(node, "name", None)) for node in ast.walk(stub)}
    named |= {f"linalg.{name}" for name in knp.linalg.__annotations__}
    assert set(_native.NATIVE) - named == {"lib.stride_tricks.sliding_window_view"}
