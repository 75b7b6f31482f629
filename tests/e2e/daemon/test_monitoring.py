"""kiln top, kiln metrics and the log."""

import contextlib
import fcntl
import os
import pty
import re
import select
import shutil
import signal
import socket
import struct
import subprocess
import tempfile
import termios
import threading

import pytest

from support.binding import KilnError, View, buffer_of
from support.command import Command
from support.daemons import PATIENCE_SECONDS, product_environment, program, wait_until
from support.users import connect_as
from support.wire import Client, Endpoint, encode

HOSTILE = b'a\nb\x1b[2J\xc2\x9b\xff"\\%s\xe2\x80\xae'
ESCAPED = r'a\x0ab\x1b[2J\xc2\x9b\xff"\%s\xe2\x80\xae'
OF_USER, OF_CONNECTION = 2, 3
SOON = ("--interval", "0.05")


@pytest.fixture
def own(start_daemon, device):
    return start_daemon(device)


@pytest.fixture
def kiln(own, tmp_path):
    return Command(tmp_path, KILN_SOCKET=own.socket)


def metrics(kiln):
    lines = [line for line in kiln("metrics").split("\n") if not line.startswith("#")]
    return {line.rpartition(" ")[0]: float(line.rpartition(" ")[2]) for line in lines}


def usage(client):
    rows, after = [], 0
    while True:
        page = client.ask("usage", after=after).usage
        rows += page.rows
        if not (after := page.next):
            return rows


def call(stream, x, count):
    for _ in range(count):
        stream.run("x + 1", {"x": x}, {"out": x})


def test_counters_are_exact_and_outlive_workers_and_connections(own, kiln, device):
    def counts():
        found = metrics(kiln)
        of_device = {n: v for n, v in found.items() if n.endswith(f'{{device="{device}"}}')}
        return found, {name.partition("{")[0]: value for name, value in of_device.items()}

    with own.connect() as connection:
        stream, x = connection.stream(), connection.zeros(1 << 16, "float32")
        call(stream, x, 7)
        outside = View(buffer_of(x), "float32", x.shape, offset=4)
        with pytest.raises(KilnError):
            call(stream, outside, 1)
        # Nobody has asked for the counts yet, so the worker's death is what could lose them.
        os.kill(own.worker_pid(), signal.SIGKILL)
        wait_until(lambda: "starting another" in own.log(), "the worker's end")
        call(connection.stream(), x, 2)
        before, first = counts()
    assert first["kiln_device_calls_total"] == first["kiln_device_queue_seconds_count"] == 10
    assert first["kiln_device_failed_calls_total"] == first["kiln_device_restarts_total"] == 1
    assert first["kiln_device_busy_seconds_total"] > 0
    assert first["kiln_device_host_bytes"] == 4 << 16
    assert first["kiln_device_up"] == first["kiln_device_connections"] == 1

    wait_until(lambda: not counts()[1]["kiln_device_host_bytes"], "the connection to be freed")
    with own.connect() as connection:  # which takes over the first one's counters
        call(connection.stream(), connection.zeros(4, "float32"), 5)
    after, second = counts()
    assert second["kiln_device_calls_total"] == 15
    assert [value for name, value in after.items() if "kiln_user_calls" in name] == [15]
    assert all(after[n] >= before[n] for n in before if re.search("_total|_bucket|_sum", n))


def test_promtool_accepts_the_metrics(own, kiln):
    if not (promtool := os.environ.get("PROMTOOL") or shutil.which("promtool")):
        pytest.skip("promtool is not installed")
    with own.connect() as connection:
        call(connection.stream(), connection.zeros(4, "float32"), 3)
        text = kiln("metrics") + "\n"
    command = [promtool, "check", "metrics"]
    result = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
    assert (result.returncode, result.stdout + result.stderr) == (0, "")
    assert set(kiln.json("metrics")) == set(re.findall(r"^# TYPE (\w+)", text, re.MULTILINE))


def test_top_shows_rates_and_adds_up_a_process(own, kiln, device):
    is_over = threading.Event()

    def keep_calling():
        while not is_over.is_set():
            call(stream, x, 1)

    with own.connect() as busy, own.connect() as idle:
        stream, x = busy.stream(), busy.zeros(1000, "float32")
        idle.buffer(300, "device")
        call(stream, x, 3)
        quiet = kiln.json("top", *SOON)
        text = kiln("top", *SOON)
        thread = threading.Thread(target=keep_calling)
        thread.start()
        try:
            active = wait_until(
                lambda: (top := kiln.json("top", *SOON))["users"][0]["calls_per_second"] and top,
                "a call within a sample",
            )
        finally:
            is_over.set()
            thread.join()

    for scope in ("devices", "users", "processes"):
        (row,) = quiet[scope]
        assert (row["calls"], row["calls_per_second"], row["busy"]) == (3, 0, 0)
        assert (row["connections"], row["device_bytes"], row["host_bytes"]) == (2, 300, 4000)
        (row,) = active[scope]
        assert 0 < round(row["calls_per_second"] * active["seconds"]) <= row["calls"] - 3
    assert re.search(rf"^{os.getpid()} +0 +0 +0.0% +- +300 B +3.9 KiB +{device} ", text, re.M)
    assert "\033" not in text


def test_top_on_a_terminal_fits_it_and_leaves_it_as_it_was(own, kiln):
    screen, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 10, 80, 0, 0))
    settings = termios.tcgetattr(terminal)
    with (
        Client(own.socket, own.device),
        kiln.start("top", *SOON, stdin=terminal, stdout=terminal) as top,
    ):
        shown = b""
        while shown.count(b"\033[H") < 3:
            assert select.select([screen], [], [], PATIENCE_SECONDS)[0]
            shown += os.read(screen, 4096)
        wait_until(lambda: os.write(screen, b"q") and top.poll() is not None, "top to leave")
    assert top.returncode == 0
    view = shown.split(b"\033[H")[1]
    assert b"CALLS/S" in view
    assert view.count(b"\n") == 9
    assert termios.tcgetattr(terminal) == settings
    os.close(screen)
    os.close(terminal)


@pytest.mark.parametrize("interval", ["0", "nan", "1s"])
def test_top_refuses_a_wrong_interval(tmp_path, interval):
    assert "--interval takes" in Command(tmp_path).error("top", "--interval", interval, status=2)


@pytest.mark.parametrize("command", ["top", "metrics"])
def test_looking_starts_no_daemon(tmp_path, command):
    assert "no daemon is listening" in Command(tmp_path).error(command)


def test_a_user_sees_the_totals_of_others_but_none_of_their_names(start_daemon):
    daemon = start_daemon("cpu")
    with connect_as(daemon, 61001, None) as secretive, connect_as(daemon, 61002, "cpu") as curious:
        secretive.ask("hello", version=1, device="cpu", process="secret-process")
        secretive.publish("secret-array", secretive.create(400))
        rows = usage(curious)
        with Client(daemon.socket, "none") as root:
            assert "secret-process" in [row.process for row in usage(root)]
    assert "secret" not in repr(rows)
    assert [row.uid for row in rows if row.scope == OF_CONNECTION] == [61002]
    (other,) = [row for row in rows if row.scope == OF_USER and row.uid == 61001]
    assert (other.device_bytes, other.named_arrays) == (400, 1)


def test_more_connections_than_one_message_holds(start_daemon, tmp_path):
    daemon = start_daemon("cpu")
    with contextlib.ExitStack() as stack:
        for _ in range(600):
            client = stack.enter_context(Client(daemon.socket))
            client.ask("hello", version=1, device="cpu", process="p" * 1000)
        (process,) = Command(tmp_path, KILN_SOCKET=daemon.socket).json("top", *SOON)["processes"]
    assert (process["connections"], process["process"]) == (600, "p" * 63)


def test_a_process_name_stays_text(own, kiln):
    with Client(own.socket) as client:
        client.ask("hello", version=1, device=own.device, process=HOSTILE)
        assert kiln.json("top", *SOON)["processes"][0]["process"] == ESCAPED
        assert kiln("top", *SOON).endswith(ESCAPED)
        for shown in (kiln("status"), kiln("metrics"), own.log()):
            assert "[2J" not in shown


def test_what_a_daemon_calls_users_and_devices_stays_text(tmp_path):
    """kilnd cleans these too, so the test answers in its place."""
    device = {"name": HOSTILE, "model": HOSTILE, "uuid": HOSTILE}
    row = {"device": device, "state": HOSTILE, "detail": HOSTILE}
    rows = [{"scope": scope, "device": HOSTILE, "user": HOSTILE} for scope in (1, 2, 3)]
    replies = {
        "hello": {"welcome": {"version": 1}},
        "status": {"status": {"version": HOSTILE, "devices": [row]}},
        "usage": {"usage": {"rows": rows}},
    }
    with answering(replies) as path:
        kiln = Command(tmp_path, KILN_SOCKET=path)
        shown = [kiln("status"), kiln("top", *SOON), kiln("metrics")]
    assert all(line.isprintable() for text in shown for line in text.split("\n"))
    assert all(ESCAPED in text for text in shown[:2])
    quoted = ESCAPED.replace("\\", "\\\\").replace('"', '\\"')
    assert f'kiln_user_calls_total{{user="{quoted}",uid="0"}} 0' in shown[2].split("\n")


@contextlib.contextmanager
def answering(replies):
    """The path of a socket that gives each kind of request its fixed reply."""

    def serve():
        with contextlib.suppress(OSError):
            while True:
                with Endpoint(listener.accept()[0], "Request") as client:
                    while request := client.receive():
                        kind = next(kind for kind in replies if getattr(request, kind))
                        client.send_packet(encode("Reply", **replies[kind]))

    with (
        tempfile.TemporaryDirectory(prefix="kiln-") as folder,
        socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener,
    ):
        listener.bind(f"{folder}/kiln.sock")
        listener.listen()
        thread = threading.Thread(target=serve)
        thread.start()
        try:
            yield f"{folder}/kiln.sock"
        finally:
            listener.shutdown(socket.SHUT_RDWR)
            thread.join()


@pytest.mark.parametrize("is_journal", [True, False])
def test_a_log_line_has_a_priority_for_the_journal_alone(tmp_path, is_journal):
    with (tmp_path / "log").open("w+") as log:
        info = os.fstat(log.fileno())
        environment = product_environment(
            JOURNAL_STREAM=f"{info.st_dev}:{info.st_ino + (not is_journal)}"
        )
        command = [program("kilnd"), b"--" + HOSTILE + b"\n<0>forged"]
        subprocess.run(command, stderr=log, env=environment, check=False)
    (line,) = (tmp_path / "log").read_text().splitlines()
    assert line.startswith("<3>kilnd: unknown option" if is_journal else "kilnd: unknown option")
    assert line.isprintable()
