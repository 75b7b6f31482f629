"""The kiln command: its arguments, what it prints, named arrays and its own daemon."""

import grp
import os
import re
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest

from support.command import Command

COMMANDS = ["transform", "reduce", "run", "put", "get", "ls", "rm", "status", "stop"]


@pytest.mark.parametrize(
    ("arguments", "printed"),
    [
        (["transform", "b + s*c", "b=[1,2]", "c=[10,20]", "s=-2.5"], "[-24.0, -48.0]"),
        (["transform", "-x*2", "-3"], "6"),
        (["transform", "-o*2", "o=4"], "-8"),
        (["transform", "--", "--x", "7"], "7"),
        (["transform", "x==1", "[1,2]"], "[True, False]"),
        (["transform", "x/3", "1:float32"], "0.33333334"),
        (["transform", "x*s", "x=[1]:float16", "s=0.1"], "[0.1]"),
        (["transform", "x*1j", "1+2j"], "(-2+1j)"),
        (["transform", "x", "[[1,2],[3,4]]"], "[[1, 2],\n [3, 4]]"),
        (["transform", "x", "[]"], "[]"),
        (["transform", "x+n", "x=[1]:int128", f"n={2**100}"], f"[{2**100 + 1}]"),
        (["transform", "where(c, x, 0)", "c=True", "x=[-inf,nan]"], "[-inf, nan]"),
        (["transform", "x - \u03bc", "x=[3]", "\u03bc=1"], "[2]"),
        (["transform", "x[s1:s2]*s299", "x=[1,2,3]", *(f"s{i}={i}" for i in range(300))], "[598]"),
        (["reduce", "sum", "[1,2,3]"], "6"),
        (["reduce", "max", "max=[1,5,3]"], "5"),
        (["reduce", "sum", "x*axis  # a, b)", "x=[[1,2]]", "axis=2", "--axis", "1"], "[6]"),
        (["reduce", "sum", "require(x > 0, '1), 2')", "[1,2]"], "2"),
        (["reduce", "max", "data=[1,5,3]"], "5"),
        (["reduce", "sum", "x==1", "[1,2,1]"], "2"),
        (["reduce", "sum", "-a*b", "a=[1,2]", "b=[3,4]"], "-11"),
        (["reduce", "sum", "[[1,2],[3,4]]", "--axis", "-1"], "[3, 7]"),
        (["reduce", "--axis=0,2", "sum", "[[[1,2],[3,4]]]"], "[3, 7]"),
        (["run", "lo = min(x); i = argmax(x); y = -x", "[[3],[9]]"], "lo 3\ni 1\ny [[-3], [-9]]"),
        (["run", "m = mean(x)\nx - m", "[1,3]"], "[-1.0, 1.0]"),
    ],
)
def test_prints_results_and_one_line_of_timings(kiln, device, arguments, printed):
    out, errors = kiln.run(*arguments)
    assert out.decode() == printed + "\n"
    assert re.fullmatch(rf"kiln: {device}: .* kernel .* total .*\n", errors)
    assert kiln.run("--quiet", *arguments) == (out, "")


def test_an_input_that_is_changed_is_a_result(kiln):
    report = kiln.json("run", "x[k] = 9; x[1:] += x[:-1]", "x=[1,2,3]", "k=1")
    assert report["results"]["x"]["value"] == [1, 10, 12]


def test_json_is_exact(kiln, device):
    big = -(2**127)
    inputs = [f"i=[{big}]", f"u=[{2**64 - 1}]", "f=[[nan,-inf,0.1]]:float32", "z=1-2j:complex64"]
    report = kiln.json("run", "a = i; b = u; c = f; d = z; e = any(u)", *inputs)
    assert report["device"] == device
    assert report["results"] == {
        "a": {"dtype": "int128", "shape": [1], "value": [big]},
        "b": {"dtype": "uint64", "shape": [1], "value": [2**64 - 1]},
        "c": {"dtype": "float32", "shape": [1, 3], "value": [["nan", "-inf", 0.1]]},
        "d": {"dtype": "complex64", "shape": [], "value": [1.0, -2.0]},
        "e": {"dtype": "bool", "shape": [], "value": True},
    }
    times = {"queue_us", "compile_us", "transfer_us", "kernel_us", "total_us"}
    assert set(report["timings"]) == times | {"bytes"}
    saved = kiln.json("transform", "x", "[1,2]", "-o", "a.npy")
    assert saved["results"] == {"out": {"dtype": "int64", "shape": [2]}}


def test_prints_floats_with_numpys_digits(kiln):
    bits = np.random.default_rng(1).integers(0, 2**64, 4000, np.uint64)
    for dtype in np.float32, np.float64:
        info = np.finfo(dtype)
        powers = np.ldexp(dtype(1), np.arange(info.minexp - info.nmant, info.maxexp))
        values = np.concatenate([bits.view(dtype), powers])
        values = values[np.isfinite(values)]
        values = values[(abs(values) < 2**24) | (abs(values) > 1e16)]
        np.save(kiln.folder / "x.npy", values)
        printed = kiln.json("transform", "x", "x.npy")["results"]["out"]["value"]
        assert printed == [float(str(value)) for value in values]


def test_prints_a_result_too_large_to_keep_in_memory(kiln):
    x = np.arange(150_000).reshape(3, 5, -1)
    np.save(kiln.folder / "x.npy", x)
    assert kiln.json("transform", "x + 1", "x.npy")["results"]["out"]["value"] == (x + 1).tolist()


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ([], 2, "Usage"),
        (["transfrom"], 2, "unknown command 'transfrom'"),
        (["transform"], 2, "too few"),
        (["transform", "x", "1", "--axis", "0"], 2, "unknown option '--axis'"),
        (["transform", "x", "x=1", "-O", "a.npy"], 2, "unknown option '-O'"),
        (["transform", "x", "1", "-o"], 2, "-o needs a value"),
        (["transform", "x", "1", "-o", "a", "-o", "b"], 2, "given twice"),
        (["transform", "x", "1", "-o", "-", "--json"], 2, "both write"),
        (["transform", "a+b", "a=1", "2"], 2, "NAME=VALUE"),
        (["transform", "a", "a=1", "a=2"], 2, "given twice"),
        (["transform", "a", "a="], 2, "no value"),
        (["transform", "a+b", "a=-", "b=-"], 2, "only one input"),
        (["transform", "a.npy"], 2, "where an expression should"),
        (["run", "norm.py", "1"], 2, '"$(cat norm.py)"'),
        (["reduce", "std", "x", "x=[1,2]", "ddof=1"], 2, "kiln run 'std(x, ddof=1)'"),
        (["reduce", "sum", "a.npy", "axis=0"], 2, "--axis;"),
        (["reduce", "sum", "x", "x=[[1]]", "dim=0"], 2, "takes --axis 0, not dim=0"),
        (["reduce", "sum", "x) + (x", "1"], 1, "one expression"),
        (["reduce", "sum", "x # note\r, 0", "1"], 1, "one expression"),
        (["reduce", "sum", "x" + " " * 65531, "1"], 1, "65536 bytes"),
        (["reduce", "sqrt", "1"], 2, "unknown reduction"),
        (["reduce", "sum", "a=1", "b=2"], 2, "what to reduce"),
        (["reduce", "sum", "1", "--axis", "0)+(1"], 2, "--axis takes"),
        (["run", "a = x; b = x", "1", "-o", "-", "-o", "b=-"], 2, "cannot both"),
        (["status", "now"], 2, "unexpected argument"),
        (["transform", "x", "[300]:int8"], 1, "300 is out of range for int8"),
        (["transform", "x", "[1]:flaot32"], 1, "unknown dtype 'flaot32'"),
        (["transform", "x", "1,5"], 1, "1234.5"),
        (["transform", "x", "1_000/3"], 1, "not a number"),
        (["run", "softmax", "[1.0]", "dim=None"], 1, "leave the input out"),
        (["transform", "x", str(2**127)], 1, "out of range for int128"),
        (["transform", "x", "missing.npy"], 1, "missing.npy: No such file"),
        (["transform", "x", "a\x1b[2J\udcff.npy"], 1, r"a\x1b[2J\xff.npy"),
        (["transform", "x", *(f"a{i}=1" for i in range(553))], 1, "limit is 40 arrays and 512"),
    ],
)
def test_refuses_before_it_looks_for_a_daemon(tmp_path, arguments, status, cause):
    assert cause in Command(tmp_path).error(*arguments, status=status)


def test_passes_on_the_daemons_refusals(kiln):
    assert "sqrt" in kiln.error("transform", "sqr(x)", "[1]")
    assert "in 'sum(x +)'" in kiln.error("reduce", "sum", "x +", "[1]")
    assert "broadcast" in kiln.error("transform", "a + b", "a=[1,2]", "b=[1,2,3]")
    assert "-o a=f.npy" in kiln.error("run", "a = x; b = x", "1", "-o", "f.npy", status=2)


def test_every_command_has_help(tmp_path):
    kiln = Command(tmp_path)
    overview = kiln("--help")
    for name in COMMANDS:
        assert f"\n  {name} " in overview
        assert kiln(name, "--help").startswith(f"Usage: kiln {name} ")


def test_named_arrays(start_daemon, device, tmp_path):
    kiln = Command(tmp_path, KILN_SOCKET=start_daemon(device).socket)
    group = grp.getgrgid(os.getgid()).gr_name
    weights = np.arange(6, dtype=np.float32).reshape(2, 3)
    np.save(tmp_path / "w.npy", weights)
    assert kiln("ls") == ""
    assert kiln("put", "w", "w.npy", "--group", group) == ""
    assert kiln("put", "none", "[]") == ""
    assert kiln("reduce", "sum", "@w") == "15.0"
    listed = {array["name"]: array for array in kiln.json("ls")["arrays"]}
    expected = {"dtype": "float32", "shape": [2, 3], "device": device, "group": group}
    assert expected.items() <= listed["w"].items()
    assert re.search(r"^none +float64 +\(0,\) +0 B ", kiln("ls"), re.MULTILINE)

    kiln("transform", "x * 2", "@w", "-o", "@w")
    assert "b/c" in kiln.error("run", "a = x; b = x", "1", "-o", "a=@w", "-o", "b=@b/c")
    kiln("get", "w", "-o", "back.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "back.npy"), weights * 2, strict=True)
    assert kiln("get", "@none") == "[]"

    assert "absent" in kiln.error("rm", "w", "absent", "none")
    assert kiln.json("ls") == {"arrays": []}
    assert "absent" in kiln.error("get", "absent")


def test_status_and_stop(start_daemon, device, tmp_path):
    daemon = start_daemon(device)
    kiln = Command(tmp_path)
    kiln("--socket", daemon.socket, "transform", "1", "--device", device)
    (found,) = kiln.json("status", "--socket", daemon.socket)["devices"]
    assert (found["name"], found["state"]) == (device, "ready")
    assert found["worker_pid"] == daemon.worker_pid()
    assert re.search(rf"^{device} +ready ", kiln("status", f"--socket={daemon.socket}"), re.M)
    kiln("stop", "--socket", daemon.socket)
    assert daemon.socket in kiln.error("transform", "1", "--socket", daemon.socket)


@pytest.fixture
def alone(tmp_path):
    """A user with no socket named, and no daemon yet."""
    if Path("/run/kiln/kiln.sock").exists():
        pytest.skip("this machine has a system daemon, which would answer")
    runtime = Path(tempfile.mkdtemp(prefix="kiln-"))
    kiln = Command(tmp_path, XDG_RUNTIME_DIR=runtime, KILN_DEVICE="cpu")
    del kiln.environment["KILN_SOCKET"]
    yield kiln
    kiln.start("stop", "--socket", runtime / "kiln.sock").communicate()
    shutil.rmtree(runtime)


def test_only_commands_that_compute_start_a_daemon(alone):
    assert alone("ls") == ""
    for arguments in ["status"], ["stop"], ["rm", "a"], ["reduce", "sum", "missing.npy"]:
        alone.error(*arguments)
    assert not os.listdir(alone.environment["XDG_RUNTIME_DIR"])


def test_racing_commands_start_one_daemon(alone):
    racers = [alone.start("put", f"a{i}", f"[{i}]") for i in range(6)]
    errors = [racer.communicate()[1].decode() for racer in racers]
    assert [racer.returncode for racer in racers] == [0] * 6, errors
    assert sum("started your own daemon" in text for text in errors) == 1
    assert len(alone.json("ls")["arrays"]) == 6
    alone("stop")
    alone.error("status")
