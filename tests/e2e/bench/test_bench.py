"""kiln bench and kiln tune: what they compute, print and refuse, and never how fast."""

import contextlib
import json
import signal
import tempfile
from pathlib import Path

import numpy as np
import pytest

from support.binding import Connection, KilnError
from support.command import Command
from support.daemons import wait_until
from support.frozen import assert_kept, json_facts
from support.managers import has_ended


@pytest.fixture
def kiln(daemon, tmp_path):
    return Command(tmp_path, KILN_SOCKET=daemon.socket, KILN_DEVICE=daemon.device)


def seeded(array, count):
    z = (np.arange(count, dtype=np.uint64) + ((array << 48) + 1)) * 0x9E3779B97F4A7C15
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9
    z = (z ^ z >> 27) * 0x94D049BB133111EB
    return z ^ z >> 31


def test_cases_compute_what_they_say(kiln):
    names = ["triad", "nstream", "minmaxsum", "argmin", "a[::-1] * s"]
    report = kiln.json("bench", *names, "--dtype=int16", "--size=70001", "--shift=1", "--samples=3")
    a, b, c = (seeded(array, 20000).view(np.int16)[1:70002] for array in range(3))

    def checksum(y):
        return [np.sum(y.view(np.uint16) * (b.view(np.uint16).astype(np.uint64) | 1))]

    expected = [
        checksum(b - 2 * c),
        checksum(a + b - 2 * c),
        [a.min(), a.max(), a.sum(dtype=np.int16)],
        [a.argmin()],
        checksum(a[::-1] * -2),
    ]
    for case, name, results in zip(report["cases"], names, expected, strict=True):
        assert (case["name"], case["results"]) == (name, [str(result) for result in results])
        assert case["gb_per_s"] == pytest.approx(case["bytes"] / case["median_us"] / 1e3)
    assert [case["bytes"] for case in report["cases"][:2]] == [3 * a.nbytes, 4 * a.nbytes]


def test_prints_a_table(kiln):
    lines = kiln("bench", "sum", "--size", "2^10,3x5", "--samples", "1").splitlines()
    assert "OF COPY" in lines[1]
    assert [line.split()[:3] for line in lines[2:]] == [
        ["sum", dtype, size] for dtype in ("float32", "int8") for size in ("2^10", "3x5")
    ]


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["bench", "--size", "0"], 2, "'0' is not a size"),
        (["bench", "--size", "2^41"], 2, "not a size"),
        (["bench", "--size", "-5"], 2, "not a size"),
        (["bench", "--dtype", "float"], 2, "'float' is not a dtype"),
        (["bench", "--samples", "0"], 2, "from 1 to"),
        (["bench", "triadd", "--size", "9"], 1, "triadd"),
        (["bench", "--compare", "a.json"], 2, "two files"),
        (["bench", "--compare", "a.json", "b.json"], 1, "a.json: No such file"),
        (["tune", "map/3"], 2, "no family"),
        (["tune", "-o", "missing/policy.json"], 1, "cannot write"),
        (["tune", "--device", "cpu"], 1, "only GPUs"),
    ],
)
def test_refusals(kiln, tmp_path, arguments, status, cause):
    assert cause in kiln.error(*arguments, status=status)
    assert not list(tmp_path.iterdir())


def busy_daemon_in(folder):
    """The pids of kilnd and its CPU worker, once a client has arrays there."""
    for path in Path(folder).glob("*/socket"):
        with contextlib.suppress(KilnError), Connection(str(path), "none") as connection:
            status = connection.status()
            cpu = status["devices"][0]
            return cpu["device_bytes"] and (status["pid"], cpu["worker_pid"])
    return None


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_nothing_of_a_scratch_daemon(tmp_path, number):
    (tmp_path / "p.json").write_text('{"kiln_policy": 1, "policies": []}')
    endless = "sum(sin(a[:, None, None] * a[:, None] + a))", "--size=2^15", "--policy=p.json"
    with (
        tempfile.TemporaryDirectory(prefix="kiln-") as scratch,
        Command(tmp_path, TMPDIR=scratch, KILN_DEVICE="cpu").start(
            "bench", *endless, preexec_fn=lambda: signal.signal(number, signal.SIG_DFL)
        ) as run,
    ):
        try:
            pids = wait_until(lambda: busy_daemon_in(scratch), "the daemon to be in use")
        finally:
            run.send_signal(number)
        assert run.wait() == -number
        assert not list(Path(scratch).iterdir())
        wait_until(lambda: all(map(has_ended, pids)), "the daemon and its worker to end")


def results(path, **times):
    shared = {"dtype": "int8", "size": "2^20", "shift": 0, "noise": 0.01}
    cases = [shared | {"name": name, "median_us": us} for name, us in times.items()]
    text = json.dumps({"kiln_bench": 1, "model": "X", "cases": cases}, indent=1)
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")


def test_compare(tmp_path):
    kiln = Command(tmp_path)
    results(tmp_path / "a.json", mul=10, add=10, sum=10, min=10)
    results(tmp_path / "b.json", sum=10.5, add=9, mul=10.1)
    out, errors = kiln.run("bench", "--compare", "a.json", "b.json")
    assert [(row[0], *row[-2:]) for row in map(str.split, out.decode().splitlines()[1:])] == [
        ("mul", "+1.0%", "SAME"),
        ("add", "-10.0%", "FAST"),
        ("sum", "+5.0%", "SLOW"),
    ]
    assert "only 3 cases" in errors

    results(tmp_path / "b.json", mul="fast")
    assert "b.json: case 1" in kiln.error("bench", "--compare", "a.json", "b.json")
    assert "not a policy file" in kiln.error("tune", "-o", "a.json")


@pytest.mark.gpu
def test_a_forced_variant_is_named_and_dumped(kiln):
    options = ["add", "--dtype=int8", "--size=999", "--variant", "algorithm=async,threads=64"]
    assert "algorithm=async,threads=64" in kiln.json("bench", *options)["cases"][0]["variant"]
    assert "#define THREADS 64" in kiln("bench", *options, "--source")


@pytest.mark.gpu
def test_tuning_stops_at_its_budget_resumes_and_is_loaded(kiln, tmp_path):
    command = ["tune", "map/1/1", "reduce/1/2", "-o", "mine.json"]
    first = kiln.json(*command, "--budget", "1")
    second = kiln.json(*command)
    assert [(len(run["families"]), run["remaining"]) for run in (first, second)] == [(1, 1), (1, 0)]
    assert first["families"][0]["dropped"] == 0
    assert_kept("gpu-json", lambda _: json_facts(first))

    policy = json.loads((tmp_path / "mine.json").read_text())["policies"][0]
    assert list(policy["tuned"]) == ["map/1/1", "reduce/1/2"]
    case = kiln.json("bench", "mul", "--dtype=int8", "--size=2^20", "--policy", "mine.json")
    ran, chosen = case["cases"][0]["variant"], first["families"][0]["chosen"][2]["variant"]
    assert set(ran.removeprefix("map: ").split(",")) == set(chosen.split(","))
