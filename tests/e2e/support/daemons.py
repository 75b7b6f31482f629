"""Private daemons, each with a socket in a folder of its own."""

import contextlib
import os
import re
import shlex
import shutil
import signal
import socket
import struct
import subprocess
import tempfile
import time
from pathlib import Path

from .binding import Connection

PATIENCE_SECONDS = 60
SANITIZER_EXIT_STATUS = 99
# From ASan, LSan, UBSan, and compute-sanitizer's tools.
SANITIZER_REPORT = re.compile(
    r"ERROR: \w+Sanitizer|: runtime error: |ERROR SUMMARY: [1-9]|RACECHECK SUMMARY: [1-9]"
    r"|^========= (Invalid|Error|Uninitialized|Barrier|Program hit)",
    re.MULTILINE,
)


def program(name):
    """The path of `kiln` or `kilnd`."""
    return Path(os.environ["KILN_BIN"], name)


def worker_program(backend):
    return Path(os.environ["KILN_BIN"], "../libexec/kiln", f"kiln-worker-{backend}")


def copy_kilnd(folder):
    """Gives the copy's bin, and the place where it looks for its workers, which is not yet made."""
    for name in "bin", "libexec":
        Path(folder, name).mkdir()
    shutil.copy(program("kilnd"), Path(folder, "bin"))
    Path(folder, "lib").symlink_to(program("../lib"))  # a bundle's libraries
    return Path(folder, "bin"), Path(folder, "libexec/kiln")


def product_environment(**variables):
    """For Kiln's own programs. Python itself leaks, so leak checks are on for these alone."""
    exit_status = f"exitcode={SANITIZER_EXIT_STATUS}"
    sanitizers = {
        # The CUDA driver maps memory in the gap that ASan protects by default.
        "ASAN_OPTIONS": f"detect_leaks=1:protect_shadow_gap=0:{exit_status}",
        "UBSAN_OPTIONS": f"print_stacktrace=1:halt_on_error=1:{exit_status}",
    }
    return os.environ | sanitizers | {name: str(value) for name, value in variables.items()}


def open_descriptors(pid):
    return len(os.listdir(f"/proc/{pid}/fd"))


def wait_until(condition, what, seconds=PATIENCE_SECONDS):
    """Gives the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.005)
    return value


class Daemon:
    """A listening kilnd. With `device` None, it serves every device that it finds."""

    def __init__(self, device, cache_dir, *flags, environment=None):
        self.device = device
        self.folder = Path(tempfile.mkdtemp(prefix="kiln-"))  # short enough for a socket's path
        self.socket = str(self.folder / "kiln.sock")
        self.expected_status = 0
        self._log = self.folder / "log"
        command = [
            *shlex.split(os.environ.get("KILN_TEST_DAEMON_PREFIX", "")),
            *(program("kilnd"), "--socket", self.socket, "--cache-dir", cache_dir),
            *(("--device", device) if device else ()),
            *map(str, flags),
        ]
        with self._log.open("ab") as log:
            self.process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=product_environment(**environment or {}),
            )
        try:
            self.pid = wait_until(self._listening_pid, "kilnd to listen")
        except BaseException:
            self._remove()
            raise

    def _listening_pid(self):
        assert self.process.poll() is None, f"kilnd did not start:\n{self.log()}"
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as probe:
            if probe.connect_ex(self.socket) != 0:
                return None
            # Under a prefix, kilnd is not the process that was started.
            credentials = probe.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
            pid = struct.unpack("iII", credentials)[0]
            return self.process.pid if pid in {0, os.getpid()} else pid

    def _remove(self):
        self.process.kill()
        self.process.wait()
        shutil.rmtree(self.folder)

    def connect(self, device=None, **options):
        return Connection(self.socket, device or self.device, **options)

    def log(self):
        """All that the daemon and its workers have printed."""
        return self._log.read_text(errors="replace")

    def worker_pid(self):
        with self.connect("none") as connection:
            devices = connection.status()["devices"]
        return next(d["worker_pid"] for d in devices if self.device in {None, d["name"]})

    def kill(self):
        """Ends kilnd as a crash would."""
        self.expected_status = -signal.SIGKILL
        os.kill(self.pid, signal.SIGKILL)
        self.process.wait()

    def stop(self):
        """Ends the daemon if it still runs, and checks that its life and exit were clean."""
        if not self.folder.exists():
            return
        try:
            if self.process.poll() is None:
                os.kill(self.pid, signal.SIGTERM)
            status = self.process.wait(PATIENCE_SECONDS)
        finally:
            log = self.log()
            self._remove()
        assert not SANITIZER_REPORT.search(log), f"a sanitizer spoke:\n{log[:20000]}"
        assert status == self.expected_status, f"kilnd ended with {status}:\n{log[-4000:]}"


@contextlib.contextmanager
def script_daemon(device):
    """For a script that runs outside pytest."""
    with tempfile.TemporaryDirectory() as cache:
        daemon = Daemon(device, os.environ.get("KILN_TEST_CACHE_DIR") or cache)
        try:
            yield daemon
        finally:
            daemon.stop()
