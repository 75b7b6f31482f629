"""kiln bench --calls: what it runs, prints and refuses, and never how fast."""

import pytest

from support.command import Command

QUICK = ("--calls", "--ms", "20", "--processes", "2")


@pytest.fixture
def kiln(start_daemon, device, tmp_path):
    daemon = start_daemon(device)
    return Command(tmp_path, KILN_SOCKET=daemon.socket, KILN_DEVICE=device, TMPDIR=tmp_path)


def test_every_case_runs_and_checks_its_results(kiln, tmp_path):
    names = "sum triad crowd pipelined start host-sum host-scale host-maths file bystander".split()
    names += (
        "new-size new-size-long new-start beside-new-sizes paced phases chain mixed flood".split()
    )
    cases = kiln.json("bench", *QUICK, "--size=70001", *names, "memory")["cases"]
    assert [case["name"] for case in cases] == [*names, "memory"]
    for case in cases[:-1]:
        if case["calls"]:
            times = [case[f"{key}_us"] for key in ("p50", "p90", "p99", "p999", "max")]
            assert times == sorted(times)
            assert times[0] > 0
        # On a busy machine, no call of a crowd may end within so short a time.
        assert case["calls"] > 0 or case["name"] in {"crowd", "pipelined", "mixed", "flood"}
    host_sum = cases[names.index("host-sum")]
    assert host_sum["gb_per_s"] == pytest.approx(4 * 70001 / host_sum["p50_us"] / 1e3)
    assert cases[-1]["memory_mib"] > 0
    assert not list(tmp_path.iterdir())


def test_fifty_different_programs_are_timed(kiln):
    (case,) = kiln.json("bench", "--calls", "new-programs")["cases"]
    assert len({each["program"] for each in case["programs"]}) == case["calls"] == 50
    longest = max(each["first_us"] - each["warm_us"] for each in case["programs"])
    assert case["max_us"] == pytest.approx(longest, rel=0.01)


def test_prints_a_row_for_each_size(kiln):
    lines = kiln("bench", *QUICK, "--size", "1,2^4", "sum", "idle").splitlines()
    assert "p99" in lines[1]
    assert [line.split()[:2] for line in lines[2:]] == [
        [name, size] for name in ("sum", "idle") for size in ("1", "2^4")
    ]
    assert lines[-1].endswith("% of a core")


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("--calls mul", "no case 'mul'"),
        ("--calls --ms 0", "--ms takes a whole number from 1"),
        ("--calls --dtype int8", "--dtype does not go with --calls"),
        ("--processes 2", "--processes needs --calls"),
    ],
)
def test_refusals(tmp_path, words, complaint):
    assert complaint in Command(tmp_path).error("bench", *words.split(), status=2)
