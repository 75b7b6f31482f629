"""A daemon of the benchmark's own."""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import psutil

PATIENCE_SECONDS = 60


def _end_with_descendants(process: subprocess.Popen[bytes]) -> None:
    """A profiler puts its target in another process group, and leaves it running."""
    if process.poll() is None:
        for each in [*psutil.Process(process.pid).children(recursive=True), process]:
            with contextlib.suppress(psutil.NoSuchProcess):
                each.kill()
    process.wait()


@contextlib.contextmanager
def private_daemon(
    flags: Sequence[str] = (), prefix: Sequence[str] = (), log: Path | None = None
) -> Iterator[subprocess.Popen[bytes]]:
    """Runs the kilnd on PATH for the first GPU, and points this process's calls at it."""
    with contextlib.ExitStack() as undo:
        socket = Path(undo.enter_context(tempfile.TemporaryDirectory(prefix="kiln-")), "kiln.sock")
        device = os.environ.setdefault("KILN_DEVICE", "cuda:0")
        command = [*prefix, "kilnd", "--socket", str(socket), "--device", device, *flags]
        output = undo.enter_context(log.open("ab")) if log else None
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
        process = subprocess.Popen(command, stdout=output, stderr=output)
        undo.callback(_end_with_descendants, process)

        deadline = time.monotonic() + PATIENCE_SECONDS
        while not socket.exists():
            if process.poll() is not None or time.monotonic() > deadline:
                said = log.read_text(errors="replace") if log else ""
                raise SystemExit(f"{said}{command[0]} did not start")
            time.sleep(0.01)
        os.environ["KILN_SOCKET"] = str(socket)
        yield process
