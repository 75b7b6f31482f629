"""kilnd's life: its flags, its socket, its exits, and replacing a worker."""

import fcntl
import os
import resource
import signal
import socket
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from support.abi import Status, library
from support.binding import KilnError
from support.calls import fails
from support.daemons import PATIENCE_SECONDS, product_environment, program, wait_until
from support.users import connect_as
from support.wire import DENIED, Client, memfd


def run_kilnd(*flags, redirection="", **variables):
    shell = ["/bin/sh", "-c", f'exec "$@" {redirection}', "sh"] if redirection else []
    return subprocess.run(
        [*shell, program("kilnd"), *map(str, flags)],
        env=product_environment(**variables),
        capture_output=True,
        text=True,
        timeout=PATIENCE_SECONDS,
        check=False,
    )


def serve_briefly(*flags, **variables):
    return run_kilnd("--device", "cpu", "--idle-exit", 1, *flags, **variables)


@pytest.fixture
def folder():
    """Short enough for a socket's path."""
    with tempfile.TemporaryDirectory(prefix="kiln-") as made:
        yield Path(made)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--sockets", "x"], "unknown option '--sockets'"),
        (["--thread", "2"], "unknown option '--thread'"),
        (["--dev=cpu"], "unknown option '--dev=cpu'"),
        (["--socket"], "--socket needs a value"),
        (["stray"], "unexpected argument 'stray'"),
        (["--device", "cpu,cuda:x"], "not 'cuda:x'"),
        (["--device", "cpu,"], "not ''"),
        (["--threads", "-1"], "--threads takes a whole number"),
        (["--slice-bytes", "1Q"], "--slice-bytes takes a size"),
        (["--idle-exit", "0"], "--idle-exit takes a whole number from 1"),
        (["--policy", "/dev/null/policy"], "cannot read the policy file"),
    ],
)
def test_wrong_usage_names_its_cause(flags, words):
    result = run_kilnd(*flags)
    assert result.returncode == 2
    assert words in result.stderr


def test_help_and_version():
    assert "--idle-exit" in run_kilnd("--help").stdout
    assert run_kilnd("--version").stdout.startswith("kilnd ")
    assert run_kilnd("--version", redirection=">/dev/full").returncode == 1


def test_it_runs_with_the_standard_descriptors_closed(folder):
    assert serve_briefly("--socket", folder / "s", redirection="<&- >&- 2>&-").returncode == 0


def test_a_live_socket_is_left_alone(start_daemon):
    daemon = start_daemon("cpu")
    for _ in range(2):
        second = serve_briefly("--socket", daemon.socket)
        assert second.returncode == 1
        assert "already listening" in second.stderr
        os.unlink(f"{daemon.socket}.lock")  # as a cleaner of /tmp might
    with Client(daemon.socket, "none") as client:
        assert client.ask("status").status.pid == daemon.pid


@pytest.mark.parametrize("suffixes", [[""], [".lock", ""]], ids=["socket", "lock-too"])
def test_a_removed_socket_is_made_again(start_daemon, suffixes):
    daemon = start_daemon("cpu")
    with Client(daemon.socket, "cpu") as client:
        client.publish("kept", client.create(4))
    for suffix in suffixes:
        os.unlink(daemon.socket + suffix)
    wait_until(lambda: "listening there again" in daemon.log(), "the socket")
    with daemon.connect() as connection:
        connection.open_named("kept")
    with open(f"{daemon.socket}.lock") as lock, pytest.raises(BlockingIOError):
        fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    os.kill(daemon.pid, signal.SIGTERM)
    daemon.process.wait()
    assert not os.path.exists(daemon.socket)


def test_a_path_that_another_has_taken_is_waited_for(start_daemon):
    daemon = start_daemon("cpu")
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as other:
        other.bind(f"{daemon.socket}.new")
        other.listen()
        os.rename(f"{daemon.socket}.new", daemon.socket)
        inode = os.stat(daemon.socket).st_ino
        wait_until(lambda: "no client can connect: another daemon" in daemon.log(), "a complaint")
        assert os.stat(daemon.socket).st_ino == inode
    wait_until(lambda: "listening there again" in daemon.log(), "the socket")
    with Client(daemon.socket, "none") as client:
        assert client.ask("status").status.pid == daemon.pid


def test_the_default_socket_replaces_a_stale_one_and_goes_at_exit(folder):
    path = folder / "kiln.sock"
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as stale:
        stale.bind(str(path))
    result = serve_briefly(KILN_SOCKET="", XDG_RUNTIME_DIR=folder)
    assert result.returncode == 0, result.stderr
    assert f"listening on {path}" in result.stderr
    assert not path.exists()


@pytest.mark.parametrize(
    ("name", "words"),
    [("precious", "is not a socket"), ("missing/s", "No such file"), ("s" * 108, "too long")],
    ids=["file", "no-folder", "long"],
)
def test_an_unusable_path_is_refused(folder, name, words):
    (folder / "precious").write_text("data")
    result = serve_briefly(KILN_SOCKET=folder / name)
    assert result.returncode == 1
    assert words in result.stderr
    assert (folder / "precious").read_text() == "data"


@pytest.mark.parametrize(
    ("limit", "words"),
    [
        ("--nofile=20", "at least 64 file descriptors; its limit (ulimit -n) is 20"),
        ("--fsize=4096", "File too large"),
    ],
)
def test_too_low_a_ulimit_is_named(folder, limit, words):
    command = ["prlimit", limit, program("kilnd"), "--device", "cpu", "--socket", folder / "s"]
    with subprocess.Popen(
        command, env=product_environment(), stderr=subprocess.PIPE, text=True
    ) as daemon:
        try:
            assert words in next(line for line in daemon.stderr if "listening" not in line)
        finally:
            daemon.terminate()


def leave_address_space(pid, mebibytes):
    """Limits the process to what it has mapped, and that much more."""
    if "libasan" in Path(f"/proc/{pid}/maps").read_text():
        pytest.skip("ASan cannot run under a limit on address space")
    mapped = int(Path(f"/proc/{pid}/statm").read_text().split()[0]) * resource.getpagesize()
    limit = mapped + (mebibytes << 20)
    resource.prlimit(pid, resource.RLIMIT_AS, (limit, resource.RLIM_INFINITY))


def test_the_daemon_serves_with_no_room_for_another_thread(start_daemon):
    daemon = start_daemon("cpu")
    with daemon.connect() as connection:
        worker = daemon.worker_pid()
        leave_address_space(daemon.pid, 4)
        connection.buffer(32 << 20, "device").release()  # large enough to be closed by a thread
        leave_address_space(worker, 6)
        streams = [connection.stream() for _ in range(4)]
        with ThreadPoolExecutor(len(streams)) as pool:
            sums = pool.map(lambda s, n: s.evaluate(f"sum(arange({n}))"), streams, range(2, 6))
            assert [each["out"] for each in sums] == [1, 3, 6, 10]
    assert daemon.worker_pid() == worker


def test_a_product_is_refused_until_there_is_room_for_one_threads_buffer(start_daemon):
    daemon = start_daemon("cpu", "--threads", 16, "--hang-seconds", 20)
    with daemon.connect() as connection:
        stream, worker = connection.stream(), daemon.worker_pid()
        x = stream.put(np.ones((1500, 1500), np.float32), "device")
        leave_address_space(worker, 128)
        with fails(Status.NO_MEMORY, "OpenBLAS needs .*ulimit -v"):
            stream.evaluate("max(x @ x)", x=x)
        leave_address_space(worker, 224)
        assert stream.evaluate("max(x @ x)", x=x)["out"] == 1500
    assert daemon.worker_pid() == worker


def test_openblas_is_found_under_fedoras_name_when_the_usual_one_will_not_do(
    start_daemon, tmp_path
):
    def multiply(**environment):
        daemon = start_daemon("cpu", environment=environment)
        with daemon.connect() as connection:
            stream = connection.stream()
            assert stream.evaluate("max(x @ x)", x=np.ones((300, 300)))["out"] == 300
        mapped = Path(f"/proc/{daemon.worker_pid()}/maps").read_text().split()
        return next(word for word in mapped if "libopenblas" in word)

    (tmp_path / "libopenblasp.so.0").symlink_to(multiply())
    (tmp_path / "libopenblas.so.0").touch()
    multiply(LD_LIBRARY_PATH=tmp_path)


def test_a_buffer_past_the_limit_on_files_fails_alone(start_daemon):
    daemon = start_daemon("cpu")
    worker = daemon.worker_pid()
    resource.prlimit(worker, resource.RLIMIT_FSIZE, (2**20, 2**20))
    with daemon.connect() as connection, pytest.raises(KilnError, match="File too large"):
        connection.buffer(2**21, "device")
    assert daemon.worker_pid() == worker


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGINT, "stop"])
def test_an_exit_reaps_the_worker_and_frees_all(start_daemon, device, how):
    daemon = start_daemon(device)
    with Client(daemon.socket, device) as client:
        client.publish("kept", client.create(32 << 20))
        client.ask("open_stream")
        worker = client.devices()[device].worker_pid
        if how == "stop":
            client.ask("stop")
        else:
            os.kill(daemon.pid, how)
        assert client.receive() is None
        if how != "stop":  # whose hang-up comes only with the exit
            daemon.process.wait()
    assert not Path(f"/proc/{worker}").exists()
    assert not os.path.exists(daemon.socket)
    assert "the worker" not in daemon.log()
    daemon.process.wait()


def test_a_stranger_cannot_stop_the_daemon(start_daemon):
    with connect_as(start_daemon("cpu"), 61001, "none") as stranger:
        stranger.refused(DENIED, "only root and the daemon's own user", "stop")


def test_the_worker_follows_a_crashed_daemon(start_daemon, device):
    daemon = start_daemon(device)
    with Client(daemon.socket, device) as client:
        stream = socket.socket(fileno=os.dup(client.ask("open_stream").fds[0]))
        daemon.kill()
    with stream:
        stream.settimeout(PATIENCE_SECONDS)
        assert stream.recv(1) == b""


def test_connections_and_names_put_off_an_idle_exit(start_daemon):
    connected = start_daemon("cpu", "--idle-exit", 1)
    with Client(connected.socket, "none"):
        named = start_daemon("cpu", "--idle-exit", 1)
        with Client(named.socket, "cpu") as client:
            client.publish("x", client.create(4))
        time.sleep(1.5)
        assert connected.process.poll() is None
    with Client(named.socket, "none") as client:
        client.ask("remove_named", name="x")
    assert connected.process.wait(PATIENCE_SECONDS) == named.process.wait(PATIENCE_SECONDS) == 0


def test_a_connection_ends_with_the_process_that_opened_it(start_daemon):
    daemon = start_daemon("cpu")
    opener = """if True:
        import socket, sys
        inherited = socket.socket(fileno=int(sys.argv[1]))
        inherited.connect(sys.argv[2])
        inherited.send(b"\\xff")
        inherited.recv(1000)
    """
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as survivor:
        fd = survivor.fileno()
        command = [sys.executable, "-IS", "-c", opener, str(fd), daemon.socket]
        subprocess.run(command, pass_fds=[fd], check=True)
        survivor.settimeout(PATIENCE_SECONDS)
        assert survivor.recv(1) == b""


def test_status_accounts_for_what_is_held(start_daemon, device):
    daemon = start_daemon(device)

    def held():
        row = watcher.devices()[device]
        return row.connections, row.device_bytes, row.host_bytes

    with Client(daemon.socket, "none") as watcher:
        with Client(daemon.socket, device) as client, memfd(300) as file:
            client.ask("attach_buffer", file, id=client.new_id())
            client.create(20)
            client.publish("x", client.create(1000))
            client.ask("open_named", id=client.new_id(), name="x")
            assert held() == (1, 1020, 300)
        wait_until(lambda: held() == (0, 1000, 0), "all but the named array to be freed")
        watcher.ask("remove_named", name="x")
        assert held() == (0, 0, 0)


def test_one_memfd_serves_two_connections(daemon):
    with daemon.connect() as writer, daemon.connect() as reader, memfd(400) as file:
        written = writer.attach(file.fileno())
        views = [reader.attach(file.fileno()).view("int32") for _ in range(2)]
        writer.stream().run(
            "x", {"x": np.arange(100, dtype="int32")}, {"out": written.view("int32")}
        )
        written.release()
        result = reader.stream().evaluate("sum(a + b)", a=views[0], b=views[1])
    assert result["out"] == 9900


def test_a_read_only_grant_does_not_ride_on_a_writable_one(daemon):
    with daemon.connect() as writer, daemon.connect() as reader, memfd(16) as file:
        writer.attach(file.fileno())
        with open(f"/proc/self/fd/{file.fileno()}", "rb") as read_only:
            buffer = reader._open(library().kiln_buffer_attach, read_only.fileno())
        with pytest.raises(KilnError, match="read-only"):
            reader.stream().write(SimpleNamespace(handle=buffer), 0, np.ones(4, "int32"))
        assert file.read() == bytes(16)


def test_everything_outlives_a_killed_worker(start_daemon, device):
    daemon = start_daemon(device)
    values = np.arange(1000, dtype="int32")
    with daemon.connect() as connection, Client(daemon.socket, "none") as watcher:
        stream = connection.stream()
        host, resident = stream.put(values), stream.put(2 * values, "device")
        empty = connection.zeros(0, "int32", "device")
        with daemon.connect() as maker:
            maker.publish("kept", maker.stream().put(3 * values, "device"))

        for restarts in (1, 2):
            worker = watcher.devices()[device].worker_pid
            os.kill(worker, signal.SIGKILL)
            wait_until(lambda pid=worker: not Path(f"/proc/{pid}").exists(), "the worker's end")
            kept = connection.open_named("kept")
            with connection.stream() as fresh:
                result = fresh.evaluate("a + b + c + sum(d)", a=host, b=resident, c=kept, d=empty)
            np.testing.assert_array_equal(result["out"], 6 * values)
            row = watcher.devices()[device]
            assert (row.state, row.restarts) == ("ready", restarts)
    assert "signal 9" in daemon.log()
