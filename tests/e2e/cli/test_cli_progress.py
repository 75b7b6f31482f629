"""What the kiln command shows on a terminal while it works."""

import contextlib
import fcntl
import os
import pty
import re
import select
import struct
import subprocess
import termios
import time

import numpy as np
import pytest

from support.command import Command
from support.daemons import PATIENCE_SECONDS

CLEAR = b"\r\033[K"
LONGER_THAN_ITS_DELAY = 0.9


class Terminal:
    def __init__(self):
        self.screen, self.device = pty.openpty()
        self.shown = b""

    def wait_for(self, pattern):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not re.search(pattern, self.shown):
            assert time.monotonic() < deadline, self.shown
            assert select.select([self.screen], [], [], PATIENCE_SECONDS)[0], self.shown
            self.shown += os.read(self.screen, 4096)


@pytest.fixture
def terminal():
    opened = Terminal()
    yield opened
    os.close(opened.screen)
    os.close(opened.device)


@pytest.fixture
def kiln(daemon, tmp_path):
    np.save(tmp_path / "x.npy", np.zeros(2**18))
    os.mkfifo(tmp_path / "fifo")
    return Command(tmp_path, KILN_SOCKET=daemon.socket, TMPDIR=tmp_path, TERM="xterm")


@contextlib.contextmanager
def held_up(kiln, **options):
    """A transform that waits, part of the way, until its output is read."""
    with (
        kiln.start("transform", "x + 1", "x.npy", "-o", "fifo", **options) as process,
        open(kiln.folder / "fifo", "rb") as output,
    ):
        yield process
        output.read()
    assert process.returncode == 0


def test_shows_how_far_it_is_and_clears_that(kiln, terminal):
    with held_up(kiln, stderr=terminal.device):
        terminal.wait_for(rb"\rcomputing: [1-9]\d%, [\d.]+ [KM]iB of 4\.0 MiB, 0:\d\d\033\[K")
    terminal.wait_for(rb"\n")
    assert b"computing" not in terminal.shown.rpartition(CLEAR)[2]


def test_fits_a_narrow_terminal(kiln, terminal):
    fcntl.ioctl(terminal.device, termios.TIOCSWINSZ, struct.pack("4H", 24, 10, 0, 0))
    with held_up(kiln, stderr=terminal.device):
        terminal.wait_for(rb"\rcomputing\033\[K")


def test_an_error_replaces_the_line(kiln, terminal):
    with kiln.start("reduce", "sum", "-", stdin=subprocess.PIPE, stderr=terminal.device) as process:
        process.stdin.write((kiln.folder / "x.npy").read_bytes()[: 2**20])
        process.stdin.flush()
        terminal.wait_for(rb"reading a pipe: 1\.0 MiB")
    terminal.wait_for(re.escape(CLEAR) + b"kiln: standard input: the file is truncated")


def test_shows_nothing_in_a_log(kiln):
    with open(kiln.folder / "log", "wb") as log, held_up(kiln, stderr=log):
        time.sleep(LONGER_THAN_ITS_DELAY)
    assert not re.search(b"computing|\r|\033", (kiln.folder / "log").read_bytes())


def test_leaves_the_terminal_to_the_reader_of_its_pipe(kiln, terminal):
    with kiln.start("transform", "x + 1", "x.npy", "-o", "-", stderr=terminal.device) as process:
        time.sleep(LONGER_THAN_ITS_DELAY)
        process.communicate()
    terminal.wait_for(rb"\n")
    assert b"\033" not in terminal.shown
