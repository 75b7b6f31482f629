"""kilnd as a service: under a real systemd of the test's own, or a stand-in for its protocol."""

import contextlib
import fcntl
import json
import os
import select
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
from pathlib import Path

import pytest

from .binding import Connection
from .daemons import PATIENCE_SECONDS, SANITIZER_REPORT, product_environment, program, wait_until
from .machines import Machine

UNITS = Path(__file__).parents[3] / "systemd"


class Service:
    """Both kinds have `socket`, `device`, restart(), crash(), stored(), log() and close()."""

    def connect(self, device=None):
        return Connection(self.socket, device or self.device)

    def worker_pid(self):
        with self.connect("none") as connection:
            return connection.status()["devices"][0]["worker_pid"]


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    except (FileNotFoundError, ProcessLookupError):
        return True


class StandIn(Service):
    """Holds the socket and the descriptor store, and lists the daemon's `notices`."""

    def __init__(self, device, cache_dir):
        self.device = device
        self.folder = Path(tempfile.mkdtemp(prefix="kiln-"))
        self.socket = str(self.folder / "kiln.sock")
        self.flags = ["--device", device, "--cache-dir", cache_dir]
        self.variables = {"FDSTORE": 64, "NOTIFY_SOCKET": self.folder / "notify"}
        self.notices = []
        self.store = []
        self.pid = None

        self.listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self.listener.bind(self.socket)
        self.listener.listen()
        self._ear = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._ear.bind(str(self.variables["NOTIFY_SOCKET"]))
        self._caught_up = threading.Semaphore(0)
        self._thread = threading.Thread(target=self._listen, daemon=True)
        self._thread.start()

    def _listen(self):
        while (packet := socket.recv_fds(self._ear, 8192, 16))[0] != b"leave":
            if packet[0] == b"catch up":
                self._caught_up.release()
                continue
            notice = dict(line.split("=", 1) for line in packet[0].decode().splitlines())
            if "FDSTOREREMOVE" in notice:
                self.drop(notice["FDNAME"])
            for fd in packet[1]:
                self._keep(notice, fd)
            self.notices.append(notice)

    def _keep(self, notice, fd):
        watch = select.poll()
        watch.register(fd, 0)
        is_hung_up = notice.get("FDPOLL") != "0" and watch.poll(0)
        if "FDSTORE" in notice and len(self.store) < self.variables["FDSTORE"] and not is_hung_up:
            self.store.append((notice["FDNAME"], fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, 0)))
        os.close(fd)

    def drop(self, name):
        for entry in [entry for entry in self.store if entry[0] == name]:
            self.store.remove(entry)
            os.close(entry[1])

    def stored(self):
        self._ear.sendto(b"catch up", self._ear.getsockname())
        assert self._caught_up.acquire(timeout=PATIENCE_SECONDS)
        return len(self.store)

    def heard(self, key):
        self.stored()
        return [notice for notice in self.notices if key in notice]

    def launch(self, *prefix):
        self.stored()
        self.notices.clear()
        names, fds = zip(("kiln.socket", self.listener.fileno()), *self.store, strict=True)
        # Out of the way of the numbers that they are to get.
        copies = [fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, 3 + len(fds)) for fd in fds]
        log = (self.folder / "log", os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        self.pid = os.posix_spawn(
            "/bin/sh",
            ["sh", "-c", 'export LISTEN_PID=$$; : "${SYSTEMD_EXEC_PID:=$$}"; exec "$@"', "sh"]
            + [str(word) for word in (*prefix, program("kilnd"), *self.flags)],
            product_environment(
                **{"SYSTEMD_EXEC_PID": ""} | self.variables,
                LISTEN_FDS=len(fds),
                LISTEN_FDNAMES=":".join(names),
            ),
            file_actions=[
                (os.POSIX_SPAWN_OPEN, 2, *log),
                *((os.POSIX_SPAWN_DUP2, fd, 3 + i) for i, fd in enumerate(copies)),
            ],
        )
        for fd in copies:
            os.close(fd)

    def start(self):
        self.launch()
        wait_until(lambda: self.heard("READY"), "READY=1")
        return self

    def reap(self):
        _, status = wait_until(
            lambda: (end := os.waitpid(self.pid, os.WNOHANG))[0] and end, "kilnd to exit"
        )
        self.pid = None
        return os.waitstatus_to_exitcode(status)

    def stop(self):
        os.kill(self.pid, signal.SIGTERM)
        assert self.reap() == 0, self.log()

    def restart(self):
        self.stop()
        self.start()

    def crash(self):
        worker = self.worker_pid()
        os.kill(self.pid, signal.SIGKILL)
        self.reap()
        wait_until(lambda: has_ended(worker), "the orphaned worker to end")
        self.start()

    def log(self):
        return (self.folder / "log").read_text()

    def close(self):
        try:
            if self.pid:
                self.stop()
            assert not SANITIZER_REPORT.search(self.log()), self.log()
        finally:
            if self.pid:
                os.kill(self.pid, signal.SIGKILL)
            self._ear.sendto(b"leave", self._ear.getsockname())
            self._thread.join()
            for _, fd in self.store:
                os.close(fd)
            self._ear.close()
            self.listener.close()
            shutil.rmtree(self.folder)


NAMESPACES = ["--mount", "--pid", "--net", "--ipc", "--uts", "--cgroup", "--kill-child"]
PLAIN_ENVIRONMENT = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}


def make_cgroup():
    """One of its own, below this process's; or the test is skipped with the reason."""
    if not Path("/usr/lib/systemd/systemd").exists():
        pytest.skip("systemd is not installed")
    if not UNITS.exists():
        pytest.skip("the units' sources are not beside the tests")
    if subprocess.run(
        ["unshare", *NAMESPACES, "true"], capture_output=True, check=False
    ).returncode:
        pytest.skip("a systemd of its own needs root, and new namespaces")
    mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
    own = Path("/proc/self/cgroup").read_text().rpartition("0::/")[2].strip()
    parents = [Path(mount[1], own) for mount in mounts if mount[2] == "cgroup2"]
    if not parents or not os.access(parents[0], os.W_OK):
        pytest.skip("a systemd of its own needs a writable cgroup2")
    return Path(tempfile.mkdtemp(prefix="kiln-test-", dir=parents[0]))


class Systemd(Service):
    """The shipped units, sandbox and all, on a scratch machine that has no GPU."""

    device = "cpu"

    def __init__(self):
        self._cgroup = make_cgroup()
        self._cgroup.chmod(0o755)
        self._folder = tempfile.mkdtemp(prefix="kiln-")
        self._machine = subprocess.Popen(
            [
                *("sh", "-c", 'echo 0 >"$0/cgroup.procs" && exec "$@"', self._cgroup),
                *("unshare", *NAMESPACES, Path(__file__).with_name("boot-systemd")),
                *(self._folder, program("..").resolve(), UNITS),
            ],
            stdin=subprocess.DEVNULL,
            env=PLAIN_ENVIRONMENT,
        )
        try:
            self._init = wait_until(self._booted_init, "systemd to boot")
            self.root = Path(f"/proc/{self._init}/root")
            self.socket = str(self.root / "run/kiln/kiln.sock")
            with (self.root / "etc/kiln/kilnd.env").open("a") as settings:
                # LeakSanitizer needs ptrace, which the sandbox forbids.
                settings.write(
                    "KILND_FLAGS=--device cpu --threads 2\nASAN_OPTIONS=detect_leaks=0\n"
                )
            self.run("systemctl", "start", "default.target")
        except BaseException:
            self.close()
            raise

    def _booted_init(self):
        """The process that is number 1 inside, once it listens for Kiln."""
        assert self._machine.poll() is None, "systemd did not boot"
        with contextlib.suppress(FileNotFoundError):
            for pid in (self._cgroup / "init.scope/cgroup.procs").read_text().split():
                inner_pid = (
                    Path(f"/proc/{pid}/status").read_text().split("NSpid:")[1].split("\n")[0]
                )
                if (
                    inner_pid.split()[-1] == "1"
                    and Path(f"/proc/{pid}/root/run/kiln/kiln.sock").exists()
                ):
                    return pid
        return None

    def run(self, *command, check=True):
        """Runs a command on the scratch machine."""
        result = subprocess.run(
            ["nsenter", "--target", self._init, "--mount", "--pid", "--net", "--cgroup", *command],
            env=PLAIN_ENVIRONMENT,
            capture_output=True,
            text=True,
            timeout=PATIENCE_SECONDS,
            check=False,
        )
        assert not check or result.returncode == 0, result.stderr
        return result

    def add_mps(self, *cards):
        """Gives the machine those cards and MPS, both stand-ins, and puts the service under it."""
        folder, units = self.root / "run/machine", self.root / "etc/systemd/system"
        folder.mkdir()
        machine = Machine(folder)
        machine.describe(*cards)
        (folder / "calls").chmod(0o666)
        for unit in UNITS.glob("kiln-mps*"):
            shutil.copy(unit, units)
        for unit in "kiln", "kiln-mps", "kiln-mps-end@":
            (units / f"{unit}.service.d").mkdir()
            (units / f"{unit}.service.d/stand-ins.conf").write_text(
                "[Service]\nReadWritePaths=/run/machine\nEnvironment=KILN_STAND_IN=/run/machine "
                "LD_LIBRARY_PATH=/opt/kiln/tests/driver PATH=/run/machine:/usr/bin\n"
            )
        shutil.copy(UNITS / "mps.conf", units / "kiln.service.d")
        with (self.root / "etc/kiln/kilnd.env").open("a") as settings:
            settings.write("KILND_FLAGS=--device cuda:0\n")
        self.run("systemctl", "daemon-reload")
        return machine

    def show(self, name):
        return self.run("systemctl", "show", "--value", "-p", name, "kiln.service").stdout.strip()

    def restart(self):
        self.run("systemctl", "restart", "kiln.service")

    def await_successor(self, pid):
        wait_until(lambda: self.show("MainPID") not in {pid, "0"}, "another kilnd")
        wait_until(lambda: self.show("SubState") == "running", "it to be ready")

    def crash(self):
        pid = self.show("MainPID")
        self.run("systemctl", "kill", "--kill-whom=main", "--signal=KILL", "kiln.service")
        self.await_successor(pid)

    def stored(self):
        return int(self.show("NFileDescriptorStore"))

    def journal(self):
        lines = self.run("journalctl", "--output=json", "--all").stdout.splitlines()
        return [json.loads(line) for line in lines]

    def log(self):
        return "\n".join(str(entry["MESSAGE"]) for entry in self.journal())

    def close(self):
        self._machine.kill()
        self._machine.wait()
        events = self._cgroup / "cgroup.events"
        wait_until(lambda: "populated 0" in events.read_text(), "the scratch machine to end")
        for folder, _, _ in os.walk(self._cgroup, topdown=False):
            os.rmdir(folder)
        os.rmdir(self._folder)
