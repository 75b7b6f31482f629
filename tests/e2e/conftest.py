"""Fixtures of the end-to-end tests. docs/testing.md lists the variables that steer them."""

import collections
import contextlib
import os
from pathlib import Path

import pytest
from hypothesis import settings

from support.command import Command
from support.daemons import Daemon, worker_program
from support.machines import Machine
from support.users import acting_as, open_to_all
from support.wire import Client

settings.register_profile("kiln", derandomize=True, database=None, deadline=None)
settings.load_profile("kiln")

ASKED_DEVICE = os.environ.get("KILN_TEST_DEVICE", "")


def pytest_configure():
    for variable in ("KILN_BIN", "KILN_LIBRARY"):
        if not os.path.exists(os.environ.get(variable, "")):
            raise pytest.UsageError(f"{variable} must name a built Kiln; `make check` sets it")
        os.environ[variable] = os.path.abspath(os.environ[variable])
    if ASKED_DEVICE.partition(":")[0] not in {"", "cpu", "cuda"}:
        raise pytest.UsageError("KILN_TEST_DEVICE must be cpu, cuda or cuda:N")


def why_no_cuda():
    """A GPU that is there but broken, or that was asked for, fails the tests instead."""
    if ASKED_DEVICE:
        return "KILN_TEST_DEVICE is cpu" if ASKED_DEVICE == "cpu" else None
    if not worker_program("cuda").exists():
        return "built without CUDA"
    return None if any(Path("/dev").glob("nvidia[0-9]*")) else "no GPU"


def pytest_generate_tests(metafunc):
    if "device" not in metafunc.fixturenames:
        return
    gpu_only = metafunc.definition.get_closest_marker("gpu")
    devices = []
    if not gpu_only and not ASKED_DEVICE.startswith("cuda"):
        devices.append("cpu")
    if gpu_only or ASKED_DEVICE != "cpu":
        devices.append(pytest.param(ASKED_DEVICE if ":" in ASKED_DEVICE else "cuda:0", id="cuda"))
    metafunc.parametrize("device", devices, indirect=True, scope="session")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """Shows the end of each daemon's log beside a failure."""
    report = yield
    if report.failed and call.when == "call":
        for daemon in getattr(item, "funcargs", {}).values():
            if isinstance(daemon, Daemon) and daemon.folder.exists():
                report.sections.append(("kilnd's log", daemon.log()[-2000:]))
    return report


def pytest_terminal_summary(terminalreporter):
    """One line for each reason to skip, where pytest would give one for each test function."""
    skips = terminalreporter.stats.get("skipped", [])
    reasons = collections.Counter(skip.longrepr[2].removeprefix("Skipped: ") for skip in skips)
    for reason, count in reasons.most_common():
        terminalreporter.write_line(f"SKIPPED [{count}] {reason}", yellow=True)


@pytest.fixture(scope="session")
def device(request):
    """The name of each device in turn: "cpu", "cuda:0"."""
    if request.param != "cpu" and (reason := why_no_cuda()):
        pytest.skip(reason)
    return request.param


@pytest.fixture(scope="session", autouse=True)
def private_environment(tmp_path_factory):
    """Keeps every default away from the daemons and caches of the machine's users."""
    folder = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KILN_SOCKET", str(folder / "none.sock"))
        patch.setenv("XDG_RUNTIME_DIR", str(folder))
        patch.setenv("XDG_CACHE_HOME", str(folder))
        patch.setenv("KILN_CUDA_AHEAD", "0")  # or each idle daemon would load every library
        patch.delenv("KILN_DEVICE", raising=False)
        yield


@pytest.fixture(scope="session")
def cache_dir(tmp_path_factory):
    """One cubin cache for all the daemons of a run, under pytest-xdist too."""
    base = tmp_path_factory.getbasetemp()
    run = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    folder = Path(os.environ.get("KILN_TEST_CACHE_DIR") or run / "cubins")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


@pytest.fixture
def start_daemon(cache_dir):
    """start_daemon(device, *flags) gives a Daemon, which is stopped and checked after the test."""
    with contextlib.ExitStack() as stack:

        def start(device, *flags, cache_dir=cache_dir, environment=None):
            daemon = Daemon(device, cache_dir, *flags, environment=environment)
            stack.callback(daemon.stop)
            return daemon

        yield start


@pytest.fixture(scope="session")
def daemon(device, cache_dir):
    """A daemon that many tests share. A test that harms or counts anything starts its own."""
    shared = Daemon(device, cache_dir)
    yield shared
    shared.stop()


@pytest.fixture
def connection(daemon):
    with daemon.connect() as opened:
        yield opened


@pytest.fixture
def stream(connection):
    return connection.stream()


@pytest.fixture
def client(daemon):
    with Client(daemon.socket, daemon.device) as opened:
        yield opened


@pytest.fixture
def kiln(daemon, tmp_path, monkeypatch):
    """The command. It and the test work in one scratch folder."""
    monkeypatch.chdir(tmp_path)
    return Command(tmp_path, KILN_SOCKET=daemon.socket, TMPDIR=tmp_path)


@pytest.fixture
def python_client(daemon, monkeypatch):
    """Points the Python package at the daemon, here and in child processes."""
    monkeypatch.setenv("KILN_SOCKET", daemon.socket)
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2] / "client/python"), prepend=":")


@pytest.fixture
def machine(tmp_path_factory, monkeypatch):
    """A machine that the stand-in for the driver plays."""
    for variable in "CUDA_VISIBLE_DEVICES", "KILN_CUDA_ARCHITECTURE", "KILN_TEST_DAEMON_PREFIX":
        monkeypatch.delenv(variable, raising=False)
    return Machine(tmp_path_factory.mktemp("machine"))


@pytest.fixture(params=["host", "device"])
def place(request):
    return request.param


@pytest.fixture
def connect_user():
    """connect_user(daemon, uid) gives a connection that is closed after the test."""
    with contextlib.ExitStack() as stack:

        def opened(daemon, uid, device=None, groups=()):
            open_to_all(daemon)
            with acting_as(uid, groups):
                return stack.enter_context(daemon.connect(device))

        yield opened
