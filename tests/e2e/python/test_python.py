"""The Python package, as its users call it."""

import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import kiln
from kiln._library import find_daemon
from support.abi import library
from support.daemons import open_descriptors, program

pytestmark = [
    pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning"),
    pytest.mark.usefixtures("python_client"),
]
ENDLESS = "sum(sin(x[:, None, None] * x[:, None] + x))"


def shared(array):
    copy = kiln.empty(array.shape, array.dtype)
    copy[...] = array
    return copy


def same(actual, expected):
    assert_array_equal(np.asarray(actual), expected, strict=True)


LAYOUTS = {
    "plain": lambda a: a,
    "transposed": lambda a: a.T,
    "stepped": lambda a: a[::-1, 1::2, ::-3],
    "broadcast": lambda a: np.broadcast_to(a[0], a.shape),
    "swapped": lambda a: a.view(a.dtype.newbyteorder()),
    "unaligned": lambda a: a.reshape(-1).view(np.uint8)[1:-3].view(a.dtype),
    "empty": lambda a: a[:, :0],
    "no dimensions": lambda a: a[1, 2, 3, ...],
}


@pytest.mark.sanitize
def test_the_main_job():
    distance = kiln.evaluate("sqrt(sum((a-b)**2))", a=np.float32([4, 6]), b=np.float32([1, 2]))
    assert (type(distance), distance) == (np.float32, 5)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("home", [np.array, shared])
def test_any_layout(layout, home):
    x = LAYOUTS[layout](home(np.arange(120, dtype=np.int32).reshape(4, 5, 6)))
    same(kiln.evaluate("x ^ 1", x=x), x ^ 1)
    same(kiln.to_device(x), x.astype(np.int32))
    if x.flags.writeable:
        expected = x ^ 1
        assert kiln.evaluate("x ^ 1", x=x, out=x) is x
        assert_array_equal(x, expected)


def test_large_arrays_go_in_pieces():
    x = np.arange(3 * 1201 * 1303).reshape(3, 1201, 1303)
    found = kiln.evaluate("y = x + 1; top = max(x)", x=x[:, ::-1])
    same(found["y"], x[:, ::-1] + 1)
    assert (type(found["top"]), found["top"]) == (np.int64, x.size - 1)
    expected = x[::-1] * 2
    kiln.evaluate("x * 2", x=x, out=x[::-1])
    same(x, expected)
    same(kiln.to_device(x), x)


@pytest.mark.parametrize(
    "s", [True, -3, 0.5, 2 - 1j, np.float64(0.5), np.int64(-3), np.bool(True), [1, 2]], ids=repr
)
def test_scalars_promote_as_in_numpy(s):
    x = np.float32([1, 2])
    same(kiln.evaluate("x * s", x=x, s=s), x * s)


def test_wide_ints_keep_their_bits():
    assert kiln.evaluate("int64(s >> 70)", s=-(5 << 70)) == -5
    assert kiln.evaluate("x + s", x=np.uint64(0), s=2**64 - 1) == 2**64 - 1


@pytest.mark.parametrize("name", ["bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_narrow_floats(name):
    x = np.array([1, -1.5, 3], getattr(ml_dtypes, name))
    for array in x, shared(x), kiln.to_device(x):
        assert np.asarray(kiln.evaluate("x + x", x=array)).tobytes() == (x + x).tobytes()
    assert kiln.evaluate(f"{name}(x)", x=[1.0]).dtype == x.dtype


def test_several_results():
    text, x = "lo = min(x); y = x - lo", np.array([3, 1, 2])
    assert list(kiln.evaluate(text, x=x)) == ["lo", "y"]
    assert kiln.evaluate(text, x=x, results=["lo"]) == {"lo": 1}
    y = np.zeros(3, np.float32)
    found = kiln.evaluate(text, x=x, results=["lo"], out={"y": y})
    assert (found["lo"], found["y"] is y, y.tolist()) == (1, True, [2, 0, 1])
    assert kiln.evaluate("device + 1", {"device": 1}) == 2


@pytest.mark.parametrize("home", [np.array, shared])
def test_outputs_may_interleave_but_not_overlap(home):
    text, x, both = "a = x; b = -x", np.array([1, 2]), home(np.zeros(4, np.int64))
    with pytest.raises(kiln.InvalidError, match="'b' overlaps output 'a'"):
        kiln.evaluate(text, x=x, out={"a": both[:2], "b": both[1:3]})
    assert not both.any()
    kiln.evaluate(text, x=x, out={"a": both[::2], "b": both[1::2]})
    assert both.tolist() == [1, -1, 2, -2]
    kiln.evaluate(text, x=x, out={"a": kiln.empty_device(2), "b": both[:2]})
    assert both.tolist() == [-1, -2, 2, -2]


def test_a_result_outlives_the_next_call():
    first, second = (kiln.evaluate("x + 1", x=[n, n]) for n in (1, 5))
    assert (first.tolist(), second.tolist()) == ([2, 2], [6, 6])


def test_timings_show_that_shared_arrays_are_not_copied(device):
    x, timings = shared(np.ones(1 << 16)), kiln.Timings()
    kiln.evaluate("x + 1", x=x, out=x, timings=timings, device=device)
    assert (x.min(), timings.transfer_us, timings.bytes) == (2, 0, 2 * x.nbytes)
    assert 0 < timings.kernel_us < timings.total_us
    kiln.evaluate("x + 1", x=x.copy(), timings=timings)
    assert timings.transfer_us > 0


@pytest.mark.parametrize("program", ["x + 1", "x[::-1] + 1", "cumsum(x + 1)", "sort(x + 1) * 2"])
def test_launches_of_many_blocks_and_of_routines_are_timed(program):
    x, timings = kiln.to_device(np.ones(1 << 23, np.float32)), kiln.Timings()
    for _ in range(2):
        kiln.evaluate(program, x=x, timings=timings)
    assert timings.bytes / 1e8 < timings.kernel_us < timings.total_us  # no memory moves 100 TB/s


@pytest.mark.parametrize(
    ("text", "arguments", "kind", "message"),
    [
        ("sqr(x)", {}, kiln.ProgramError, "did you mean 'sqrt'"),
        ("x\0 + 1", {}, kiln.InvalidError, "NUL"),
        ("x # \udc80", {}, kiln.InvalidError, "surrogate"),
        ("int128(x)", {}, TypeError, "NumPy has no int128"),
        ("x", {"x": ["a"]}, TypeError, "'x' has the dtype <U1"),
        ("x", {"x": SimpleNamespace(toarray=list)}, TypeError, "'x' is a sparse matrix.*toarray"),
        ("x", {"x": {1: 2}}, TypeError, "'x' must be an array or a number, not dict"),
        ("x", {"x": np.array(None)}, TypeError, "'x' has the dtype object"),
        ("x", {"x": np.ma.array([1])}, TypeError, "mask"),
        ("x", {"x": np.ones((1,) * 9)}, kiln.LimitError, "9 dimensions"),
        ("x", {"x": 1 << 127}, kiln.InvalidError, "128 bits"),
        ("x", {"out": np.broadcast_to(0, 2)}, kiln.InvalidError, "read-only"),
        ("x", {"out": [0, 0]}, TypeError, "must be an array"),
        ("x", {"out": np.zeros(3)}, ValueError, "shape"),
        ("a = x; b = x", {"out": np.zeros(2)}, kiln.InvalidError, "must be a dict"),
        ("x", {"x": [[1], [1, 2]]}, kiln.InvalidError, "'x' is no array: .*inhomogeneous"),
        ("x", {"device": "cuda:99"}, kiln.NotFoundError, "cuda:99"),
    ],
)
def test_refusals(text, arguments, kind, message):
    with pytest.raises(kind, match=message):
        kiln.evaluate(text, **{"x": [1, 2]} | arguments)


@pytest.mark.parametrize("timings", [True, {}, kiln.Timings])
def test_wrong_timings_are_refused_before_anything_runs(timings):
    x = shared(np.array([1]))
    with pytest.raises(TypeError, match=r"must be a kiln\.Timings"):
        kiln.evaluate("x + 1", x=x, out=x, timings=timings)
    assert x[0] == 1


@pytest.mark.parametrize("make", [kiln.empty, kiln.empty_device])
@pytest.mark.parametrize("shape", [-1, (1 << 40, 1 << 40)])
def test_a_wrong_shape(make, shape):
    with pytest.raises(kiln.InvalidError, match="no array has the shape"):
        make(shape)


def test_the_package_has_the_librarys_version():
    assert kiln.__version__ == library().kiln_version().decode()


@pytest.mark.parametrize("number", [0, 1])
def test_a_device_is_not_a_number(number):
    x = kiln.to_device([1])
    with pytest.raises(TypeError, match="the device must be a str"):
        kiln.evaluate("x", x=[1], device=number)
    with pytest.raises(TypeError, match="the device must be a str"):
        kiln.publish("numbered", x, device=number)


def device_bytes(daemon):
    with daemon.connect("none") as connection:
        return connection.status()["devices"][0]["device_bytes"]


def test_temporaries_come_from_the_pool(start_daemon, device, monkeypatch):
    own = start_daemon(device, "--user-device-bytes", 16 << 20)
    monkeypatch.setenv("KILN_SOCKET", own.socket)
    kept = [kiln.to_device([n]) for n in range(50)]
    x = kept[0]
    for _ in range(100):
        x = kiln.evaluate("x + 1", x=x)
    assert (x.device, x.numpy().tolist(), device_bytes(own)) == (device, [100], 2 << 20)
    for mebibytes in 8, 10, 12:  # each fits only once the one before has been given back
        kiln.to_device(np.zeros(mebibytes << 20, np.uint8))
    kiln.release_memory()
    assert device_bytes(own) == 2 << 20
    assert [array.numpy()[0] for array in kept] == list(range(50))


def test_the_pool_gives_no_block_of_an_earlier_daemon(start_daemon, device, monkeypatch):
    first = start_daemon(device)
    monkeypatch.setenv("KILN_SOCKET", first.socket)
    kiln.to_device([1])
    first.kill()
    os.rename(start_daemon(device).socket, first.socket)
    assert kiln.evaluate("x", x=[7], out=kiln.empty_device(1)).numpy() == 7


def test_arrays_of_two_daemons_do_not_meet(start_daemon, device, monkeypatch):
    a = kiln.to_device([1])
    monkeypatch.setenv("KILN_SOCKET", start_daemon(device).socket)
    b = kiln.to_device([2])
    with pytest.raises(kiln.InvalidError, match="move it"):
        kiln.evaluate("a + b", a=a, b=b)
    assert kiln.evaluate("sum(a + b)", a=kiln.to_device(a), b=b) == 3


def test_shared_arrays_give_back_their_descriptors():
    kiln.evaluate("sum(x)", x=kiln.empty(4))
    before = open_descriptors(os.getpid())
    for _ in range(20):
        kiln.evaluate("sum(x)", x=kiln.empty(4))
    assert open_descriptors(os.getpid()) <= before


def test_a_shared_array_that_cannot_be_mapped():
    with pytest.raises(kiln.NoMemoryError, match=f"{1 << 62} bytes"):
        kiln.empty(1 << 62, np.uint8)


def test_named_arrays(device):
    kiln.publish("py-table", kiln.to_device(np.int16([[1, 2, 3]])))
    opened = kiln.open_named("py-table")
    [entry] = [entry for entry in kiln.list_named() if entry.name == "py-table"]
    assert (entry.device, entry.dtype, entry.shape, entry.group) == (device, "int16", (1, 3), None)
    kiln.publish("py-table", [9])
    assert kiln.evaluate("sum(a * b)", a=opened, b=kiln.open_named("py-table")) == 54
    kiln.remove_named("py-table")
    with pytest.raises(kiln.NotFoundError, match="py-table"):
        kiln.open_named("py-table")


def total(n):
    return kiln.evaluate("sum(x * n)", x=kiln.to_device(np.arange(100)), n=n)


@pytest.mark.parametrize("pool", [ThreadPoolExecutor, multiprocessing.get_context("fork").Pool])
def test_pools_need_no_set_up(pool):
    assert total(1) == 4950
    with pool(4) as workers:
        assert list(workers.map(total, range(200))) == [4950 * n for n in range(200)]
    assert total(2) == 9900


def test_what_a_child_inherits():
    on_device, in_common = kiln.to_device([1, 2]), shared(np.array([1, 2]))
    kiln.evaluate("x + 1", x=in_common, out=in_common)

    def child():
        with pytest.raises(kiln.ForkedError, match="publish"):
            kiln.evaluate("sum(x)", x=on_device)
        kiln.evaluate("x * 10", x=in_common, out=in_common)

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join()
    assert (process.exitcode, in_common.tolist()) == (0, [20, 30])
    assert kiln.evaluate("sum(x)", x=on_device) == 3
    with pytest.raises(TypeError, match="publish"):
        pickle.dumps(on_device)


@pytest.mark.parametrize(
    ("text", "x"),
    [(ENDLESS, np.ones(1 << 15)), ("sum(sin(x))", np.broadcast_to(1.0, 1 << 36))],
    ids=["staged", "in pieces"],
)
def test_ctrl_c_stops_a_call(text, x):
    """The timer's thread can run only if the wait has released the GIL."""
    main = threading.get_ident()
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(0.3, signal.pthread_kill, (main, signal.SIGINT))
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            kiln.evaluate(text, x=x)
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, before)
    assert total(1) == 4950


def test_dropping_an_array_runs_no_python_that_could_swallow_a_ctrl_c():
    kiln.publish("dropped", [1, 2])
    arrays = [kiln.to_device([1]), kiln.open_named("dropped"), kiln.empty(3)]
    kiln.evaluate("sum(x)", x=arrays[2])
    kiln.remove_named("dropped")
    before, called = open_descriptors(os.getpid()), []
    sys.setprofile(lambda frame, event, _: event == "call" and called.append(frame.f_code))
    arrays.clear()
    sys.setprofile(None)
    assert not called
    assert open_descriptors(os.getpid()) < before


def test_it_starts_the_users_own_daemon_and_another_after_a_stop(device, tmp_path_factory):
    script = """
import subprocess, pytest, kiln
old = kiln.to_device([1, 2])
assert kiln.evaluate("sum(x)", x=old) == 3
subprocess.run(["kiln", "stop"], check=True)
with pytest.raises(kiln.DisconnectedError):
    kiln.evaluate("sum(x)", x=[1])
print(kiln.evaluate("sum(x)", x=kiln.to_device([3, 4])))
with pytest.raises(kiln.NotFoundError):
    old.numpy()
"""
    environment = os.environ | {
        "PATH": f"{os.environ['KILN_BIN']}:{os.environ['PATH']}",
        "XDG_RUNTIME_DIR": str(tmp_path_factory.mktemp("own")),
        "KILN_DEVICE": device,
    }
    del environment["KILN_SOCKET"]
    try:
        printed = subprocess.check_output([sys.executable, "-c", script], env=environment)
    finally:
        socket = Path(environment["XDG_RUNTIME_DIR"], "kiln.sock")
        subprocess.run([program("kiln"), "stop", "--socket", socket], env=environment, check=False)
    assert printed == b"7\n"


def test_only_a_program_on_the_path_is_taken_for_the_daemon(monkeypatch, tmp_path):
    folders = [tmp_path / name for name in ("folder", "text", "link")]
    for folder in folders:
        folder.mkdir()
    (folders[0] / "kilnd").mkdir()
    (folders[1] / "kilnd").touch()
    (folders[2] / "kilnd").symlink_to(program("kilnd"))
    monkeypatch.setenv("PATH", ":".join(map(str, folders)))
    assert find_daemon() == str(program("kilnd").resolve())
    monkeypatch.setenv("PATH", "")
    monkeypatch.chdir(folders[2])
    assert find_daemon() is None


def test_a_named_socket_with_no_daemon(monkeypatch, tmp_path):
    monkeypatch.setenv("KILN_SOCKET", str(tmp_path / "no.sock"))
    with pytest.raises(kiln.NoDaemonError, match=r"no\.sock"):
        kiln.evaluate("1")
