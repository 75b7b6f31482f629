"""The parts of the benchmark and of its profiling command that need neither PyTorch nor a GPU."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tilebench import report
from tilebench.capture import Capture
from tilebench.manifest import Manifest, summary
from tilebench.markdown import publish
from tilebench.results import merge

DEVICE = {
    **dict.fromkeys(["gpu", "kiln", "torch"], "x"),
    "us": {"empty_kernel": 3},
    "bytes_per_us": 100,
    "flops_per_us": {"float16": 1000},
}


def record(operator, family, kiln_us, peer_us, **more):
    return {
        "operator": operator,
        "dtype": "float16",
        "size": "8",
        "end": "largest",
        "family": family,
        "in_tilebench": True,
        "bytes": 800,
        "flops": 0,
        "unit": "float16",
        "us": {"copy": 9} | ({"kiln": kiln_us} if kiln_us else {}),
        "peers_us": {"eager": 2 * peer_us, "compiled": peer_us} if peer_us else {},
        **({"variant": "map"} if kiln_us else {}),
        **more,
    }


def test_the_report_takes_the_fastest_peer_and_the_higher_floor():
    product = record("matmul", "product", 40, 36, flops=20000, variant="matmul: cuBLASLt")
    page = report.page({"device": DEVICE, "cases": [product]})
    assert "| matmul | float16 | 40.0 | 36.0 | compiled | 0.90 | 20.0 | 50% |  | cuBLASLt |" in page


@pytest.mark.parametrize("trouble", [{"wrong": "y"}, {"missing": "", "us": {"copy": 9}}])
def test_a_wrong_or_missing_result_is_listed_and_has_no_speed_up(trouble):
    cases = [record("relu", "element-wise", 10, 20), record("mul2", "element-wise", 1, 20)]
    assert "Kiln's faults" not in report.page({"device": DEVICE, "cases": cases})
    cases[1] |= trouble
    page = report.page({"device": DEVICE, "cases": cases})
    assert f"- mul2 float16 8: {next(iter(trouble))}" in page
    assert "| All, largest case | 1 | 2.00 | 2.00 |" in page


def test_a_peer_that_failed_is_listed():
    case = record("sort", "sort", 10, 20, failed_peers={"flash": "no memory"})
    assert "- sort float16 8, flash: `no memory`" in report.page(
        {"device": DEVICE, "cases": [case]}
    )


def test_two_sides_from_two_runs_are_merged():
    failed = {"failed_peers": {"flex": "no memory"}}
    sides = record("relu", "movement", 10, None), record("relu", "movement", None, 20, **failed)
    for order in sides, sides[::-1]:
        merged = merge([{"device": DEVICE, "cases": [side]} for side in order])
        assert merged["cases"] == [record("relu", "movement", 10, 20, **failed)]
    with pytest.raises(SystemExit, match="different GPUs: x and y"):
        merge([{"device": DEVICE | {"gpu": gpu}, "cases": []} for gpu in "xy"])


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("}]}", "", "cannot read .*run.json: .*line 1"),
        ("800", "NaN", "NaN is no figure"),
        ("cases", "reports", "it needs device and cases"),
        ('"gpu"', '"GPU"', "run.json has a missing or wrong value: .*'gpu'"),
        ("largest", "Largest", "whose end is 'Largest'"),
    ],
)
def test_a_damaged_file_is_refused(tmp_path, monkeypatch, old, new, complaint):
    text = json.dumps({"device": DEVICE, "cases": [record("relu", "movement", 10, 20)]})
    (tmp_path / "run.json").write_text(text.replace(old, new))
    monkeypatch.setattr(sys, "argv", ["report", str(tmp_path / "run.json")])
    with pytest.raises(SystemExit, match=complaint):
        report.main()


def test_only_its_own_section_of_a_page_is_replaced(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# T\n\n## Results\n\n### Old\n\n## Next\n")
    publish(r"new \1", page)
    assert page.read_text() == "# T\n\n## Results\n\nnew \\1\n\n## Next\n"


# Its reports are lines of text, one for each kernel, which the test's calls leave in $LAUNCHES.
STAND_IN_NCU = """
import os, pathlib, subprocess, sys
words = sys.argv
def after(flag): return words[words.index(flag) + 1]
if "kilnd" in words:
    launches = pathlib.Path(os.environ["LAUNCHES"])
    launches.write_text("")
    launches.with_name("set").write_text("basic" if "--section=Occupancy" in words else "least")
    launches.with_name("log").write_text(os.readlink("/proc/self/fd/1"))
    subprocess.run(words[words.index("kilnd"):])
    pathlib.Path(after("--export")).write_text(launches.read_text())
    sys.exit()
lines = pathlib.Path(after("--import")).read_text().splitlines(True)
if "--export" in words:
    lines = lines[int(after("--launch-skip")):][:int(after("--launch-count"))]
    pathlib.Path(after("--export")).write_text("".join(lines))
else:
    print('"Kernel Name","Grid Size","Block Size","gpu__time_duration.sum",'
          '"smsp__inst_executed.sum","launch__registers_per_thread"\\n""\\n' + "".join(lines))
"""


def test_a_session_is_cut_apart_checked_and_resumed(tmp_path, monkeypatch):
    stand_in = tmp_path / "ncu"
    stand_in.write_text(f"#!{sys.executable} -IS{STAND_IN_NCU}")
    stand_in.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['KILN_BIN']}:{os.environ['PATH']}")
    monkeypatch.setenv("LAUNCHES", str(tmp_path / "launches"))
    monkeypatch.setenv("KILN_DEVICE", "cpu")
    durations = {"two": ["1,000", "2,000"], "slow": ["5"], "none": [], "blank": ["n/a"]}
    durations |= {"fatal": ["6"], "after": ["7"]}

    def launch(name):
        if name == "slow" and (tmp_path / "set").read_text() == "basic":
            time.sleep(60)
        if name == "fatal" and (tmp_path / "set").read_text() == "basic":
            subprocess.run(["kiln", "stop"], check=True)
        log = Path((tmp_path / "log").read_text())
        for duration in durations[name]:
            with log.open("a") as said, (tmp_path / "launches").open("a") as launches:
                print("==PROF== Profiling ", file=said)
                print(f'"{name}","1","1","{duration}","7","32"', file=launches)

    environment = dict.fromkeys(["gpu", "driver", "ncu", "kiln"], "x")
    manifest = Manifest(tmp_path / "out", environment)
    manifest.entries = {name: {"operator": name, "dtype": "int8"} for name in durations}
    Capture(manifest, lambda name: ("map", lambda: launch(name)), 1).run([*durations], "basic")

    path = tmp_path / "out/manifest.json"
    entries = json.loads(path.read_text())["reports"]
    assert [kernel["duration_ns"] for kernel in entries["two"]["kernels"]] == [1000, 2000]
    assert (entries["slow"]["stalled"], entries["slow"]["metrics"]) == (["basic"], "least")
    assert (entries["fatal"]["crashed"], entries["fatal"]["metrics"]) == (["basic"], "least")
    assert entries["after"]["metrics"] == "basic"
    assert "no kernel" in entries["none"]["failure"]
    assert "lacks gpu__time_duration.sum" in entries["blank"]["failure"]
    assert "4 of the 110 pairs" in summary(path)

    (tmp_path / "out/slow").write_text("changed")
    assert [*filter(Manifest(tmp_path / "out", environment).has, durations)] == [
        "two",
        "fatal",
        "after",
    ]
    with pytest.raises(SystemExit, match="another driver"):
        Manifest(tmp_path / "out", environment | {"driver": "y"})
