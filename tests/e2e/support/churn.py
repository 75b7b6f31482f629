"""Clients that never pause: some make the worker call the driver, and one makes small calls."""

import contextlib
import ctypes as c
import itertools
import multiprocessing
import os

import numpy as np

from .abi import Status, Tier, Timings, library
from .binding import Arguments, KilnError
from .daemons import PATIENCE_SECONDS, wait_until
from .users import become

CHURNED_BYTES = 8 << 20
FORKS = multiprocessing.get_context("fork")


def compiles(connection):
    stream, x = connection.stream(), connection.zeros(100, np.int64)
    if connection.device != "cpu":
        stream.force_variant("tier=compiled")
    for literal in itertools.count(int.from_bytes(os.urandom(6))):
        stream.run(f"x*0 + {literal}", {"x": x}, {"out": x})
        assert (x == literal).all()
        yield 1


def pins(connection):
    while True:
        connection.buffer(CHURNED_BYTES, "host").release()
        yield 1


def allocates(connection):
    while True:
        connection.buffer(CHURNED_BYTES, "device").release()
        yield 1


def counts(connection, length=4099, burst=200):
    """Its rounds are its calls; on a GPU, only those that were resident."""
    stream, x = connection.stream(), connection.zeros(length, np.uint32, "device")
    ins, outs, timings = Arguments({"x": x}), Arguments({"out": x}), Timings()
    call = (stream.handle, b"x + 1", ins.array, 1, outs.array, 1, c.byref(timings))
    wanted = 0 if connection.device == "cpu" else Tier.RESIDENT
    for total in itertools.count(burst, burst):
        rounds = 0
        for _ in range(burst):
            connection.check(library().kiln_run(*call))
            rounds += timings.tiers == wanted
        assert (stream.get(x) == total).all()
        yield rounds


DRIVER_CALLS = (compiles, pins, allocates)


class Churner:
    """A process that goes through `work(connection)`, and adds up what that yields."""

    def __init__(self, daemon, work, uid=None):
        self.name = work.__name__
        self._rounds, self._stops = FORKS.RawValue(c.c_uint64), FORKS.RawValue(c.c_bool)
        self._process = FORKS.Process(target=self._run, args=(daemon, work, uid, os.getpid()))
        self._process.start()

    def _run(self, daemon, work, uid, parent):
        if uid:
            become(uid)
        while True:
            try:
                with daemon.connect() as connection:
                    for rounds in work(connection):
                        self._rounds.value += rounds
                        if self._stops.value or os.getppid() != parent:
                            return
            except KilnError as error:
                if error.status != Status.WORKER_LOST:
                    raise

    @property
    def rounds(self):
        assert not self._process.exitcode, f"the client that {self.name} failed"
        return self._rounds.value

    def wait_for(self, more):
        wanted = self.rounds + more
        wait_until(lambda: self.rounds >= wanted, f"the client that {self.name} to get on")

    def stop(self):
        self._stops.value = True
        self._process.join(PATIENCE_SECONDS)
        status = self._process.exitcode
        self._process.kill()
        assert status == 0, f"the client that {self.name} ended with {status}"


@contextlib.contextmanager
def churning(daemon, works, uid=None):
    """Gives a Churner for each, once all have made a round."""
    with contextlib.ExitStack() as stack:
        churners = []
        for work in works:
            churners.append(Churner(daemon, work, uid))
            stack.callback(churners[-1].stop)
        for churner in churners:
            churner.wait_for(1)
        yield churners
