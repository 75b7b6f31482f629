"""What the scripts in bench/ share, and how cub.py judges a result."""

import os
import re
import subprocess
import sys

import pytest

import cub
import programs
from support.binding import Connection
from support.daemons import program
from tilebench import daemon


def test_calls_go_to_the_private_daemon_while_it_lasts(tmp_path):
    before = os.environ["KILN_SOCKET"]
    with daemon.private_daemon([program("kilnd")], "cpu", tmp_path / "log") as process:
        assert os.environ["KILN_SOCKET"] != before
        with Connection(os.environ["KILN_SOCKET"], "none") as connection:
            assert connection.status()["version"]
    assert (process.returncode, os.environ["KILN_SOCKET"]) == (0, before)


@pytest.mark.parametrize(
    ("command", "complaint"),
    [
        (["/none/kilnd"], "cannot run /none/kilnd: No such file"),
        (["sh", "-c", "exit 1"], "sh did not start"),
        (["sh", "-c", "exec sleep 600"], "sh did not start"),
    ],
)
def test_a_daemon_that_never_listens_ends_the_script(monkeypatch, command, complaint):
    monkeypatch.setattr(daemon, "PATIENCE_SECONDS", 0.05)
    with pytest.raises(SystemExit, match=complaint), daemon.private_daemon(command):
        pass


def test_the_peers_headers_are_in_a_bundle_too():
    sources = "".join(path.read_text() for path in programs.ROOT.glob("bench/*.cu"))
    headers = re.findall(r'#include "(.*)"', sources)
    assert headers
    assert [header for header in headers if not (programs.ROOT / header).exists()] == []


def test_cub_is_found_without_importing_its_package(tmp_path, monkeypatch):
    package = tmp_path / "cuda/cccl"
    package.mkdir(parents=True)
    (package / "__init__.py").write_text("raise ImportError('cuda.bindings is not installed')")
    script = "import programs; programs.build_with_cub('cub_peer.cu', programs.ROOT, None)"
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path}:{programs.ROOT}/bench")
    said = subprocess.run([sys.executable, "-Sc", script], capture_output=True, text=True).stderr
    assert said == f"{package}/headers/include is not CCCL's include folder: it has no cub\n"


def test_only_sums_of_floats_may_differ_from_cubs():
    case = cub.Case("", "minmaxsum", "float32", 0, "8")
    theirs = ["0.10000000149011612", "1", "100"]
    assert cub.agree(case, ["0.1", "1.0", "100.0001"], theirs)
    assert not cub.agree(case, ["0.1", "0.99999994", "100.0"], theirs)
    assert not cub.agree(case, ["0.1", "1.0", "100.01"], theirs)
