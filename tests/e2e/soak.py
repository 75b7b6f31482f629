"""Clients under several users check every result, while they and the worker are killed at random.

Run it as root, with KILN_BIN and KILN_LIBRARY set. It starts a daemon of its own, whose tier
KILN_CUDA_TIER can force.
"""

import argparse
import contextlib
import mmap
import os
import random
import re
import signal
import subprocess
import sys
import time
import traceback
from pathlib import Path

import numpy as np
from numpy.random import default_rng

from support.abi import Status, Tier
from support.binding import KilnError, buffer_of
from support.churn import DRIVER_CALLS, churning
from support.daemons import PATIENCE_SECONDS, open_descriptors, script_daemon, wait_until
from support.users import become, open_to_all

FIRST_UID = 61001
STEP = "x * 3 + s"  # on uint32, where any two steps in the wrong order give another result
TALLY = np.dtype([("checked", "u8"), ("lost", "u8"), ("resident", "u8"), ("has_name", "?")])


def pattern(seed, length):
    """Its first element tells what the others must be."""
    return np.arange(length, dtype=np.uint32) * np.uint32(2654435761) + np.uint32(seed)


def require_equal(got, expected, what):
    assert np.array_equal(got, expected), f"{what} is wrong"


class Client:
    """One process. Its seat's named array passes to whoever sits there next."""

    def __init__(self, daemon, seat, tally, seed):
        self.name, self.tally, self.rng = f"seat-{seat}", tally, default_rng(seed)
        self.connection = self.insist(daemon.connect)
        self.stream = self.insist(self.connection.stream)
        self.values = pattern(self.number(), int(self.rng.choice([64, 4099, 70_000])))
        self.kept = [self.insist(self.put, self.values, place) for place in ("host", "device")]
        self.scratch = self.insist(self.put, self.values, "device")
        self.out = self.insist(self.put, self.values, "host")

    def insist(self, action, *arguments):
        """A lost worker is the only excuse, and buffers must have outlived it."""
        while True:
            try:
                return action(*arguments)
            except KilnError as error:
                if error.status != Status.WORKER_LOST:
                    raise
                self.tally["lost"] += 1

    def note(self, timings):
        self.tally["resident"] += timings.tiers == Tier.RESIDENT

    def number(self):
        return int(self.rng.integers(2**31))

    def put(self, values, place):
        view = self.connection.zeros(len(values), np.uint32, place)
        view[...] = values
        self.insist(self.stream.upload, buffer_of(view))
        return view

    def fetch(self, view):
        return self.insist(self.stream.read, buffer_of(view), 0, view.nbytes).view(np.uint32)

    def transform(self):
        s = self.number()
        self.note(self.stream.run(STEP, {"x": self.kept[s % 2], "s": s}, {"out": self.out}))
        require_equal(self.out, self.values * 3 + s, "a transform")

    def reduce(self):
        s, total = self.number(), np.zeros((), np.uint64)
        self.note(self.stream.run("sum(x ^ s)", {"x": self.kept[s % 2], "s": s}, {"out": total}))
        require_equal(total, (self.values ^ s).sum(), "a sum")

    def chain(self):
        """Many calls in flight, each on the result of the one before."""
        expected, source, tickets = self.values, self.kept[1], []
        with contextlib.ExitStack() as waits:
            for s in self.rng.integers(1000, size=12).tolist():
                tickets.append(
                    self.stream.submit(STEP, {"x": source, "s": s}, {"out": self.scratch})
                )
                waits.callback(self.stream.wait, tickets[-1])
                expected, source = expected * 3 + s, self.scratch
        require_equal(self.fetch(self.scratch), expected, "a chain of calls")

    def feed(self):
        s, values = self.number(), pattern(self.number(), 300_000)
        out = np.empty_like(values)
        self.stream.run(STEP, {"x": values, "s": s}, {"out": out})
        require_equal(out, values * 3 + s, "a call on ordinary memory")

    def rename(self):
        view = self.connection.zeros(1000, np.uint32, "device")
        with buffer_of(view) as buffer:
            require_equal(self.fetch(view), np.zeros(1000), "a new buffer")
            self.stream.write(buffer, 0, pattern(self.number(), 1000))
            self.connection.publish(self.name, view)
        self.tally["has_name"] = True

    def reopen(self):
        if self.tally["has_name"]:
            view = self.connection.open_named(self.name)
            with buffer_of(view):
                values = self.fetch(view)
            require_equal(values, pattern(values[0], 1000), "a named array")

    def run(self, parent):
        actions = [self.transform, self.reduce] * 12 + [self.chain] * 4
        actions += [self.feed, self.rename, self.reopen]
        action = self.reopen
        while os.getppid() == parent:
            self.insist(action)
            self.tally["checked"] += 1
            if self.rng.random() < 0.1:  # bursts, so that streams also fall asleep
                time.sleep(self.rng.uniform(0, 0.06))
            action = actions[self.rng.integers(len(actions))]


def fork_as(uid, action):
    if pid := os.fork():
        return pid
    try:
        os.nice(10)  # so that a crowd on few cores leaves the daemon its share
        become(uid)
        action()
        os._exit(0)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


class Crowd:
    def __init__(self, daemon, clients, users, seed):
        self.daemon, self.users, self.random = daemon, users, random.Random(seed)
        self.tallies = np.frombuffer(mmap.mmap(-1, clients * TALLY.itemsize), TALLY)
        self.pids = {}
        self.client_kills = self.worker_kills = 0

    def uid(self, seat):
        return FIRST_UID + seat % self.users

    def seat(self, seat):
        tally, seed, parent = self.tallies[seat], self.random.getrandbits(32), os.getpid()
        self.pids[seat] = fork_as(
            self.uid(seat), lambda: Client(self.daemon, seat, tally, seed).run(parent)
        )

    def unseat(self, seat):
        pid = self.pids.pop(seat)
        os.kill(pid, signal.SIGKILL)
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        assert status == -signal.SIGKILL, f"client {seat} failed, with status {status}"

    def wait_for_all(self):
        """Every client checks another result. One that has failed or hangs never does."""
        before = self.tallies["checked"].copy()

        def have_all_moved():
            for seat, pid in self.pids.items():
                ended = os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
                assert not ended, f"client {seat} failed"
            return (self.tallies["checked"] > before).all()

        wait_until(have_all_moved, "every client to get on", PATIENCE_SECONDS)

    def kill_clients(self, count):
        for _ in range(count):
            time.sleep(self.random.uniform(0, 0.02))
            seat = self.random.randrange(len(self.tallies))
            self.unseat(seat)
            self.seat(seat)
            self.client_kills += 1

    def kill_worker(self):
        pid = self.daemon.worker_pid()
        os.kill(pid, signal.SIGKILL)
        self.worker_kills += 1
        return pid

    def run_round(self, client_kills, kills_worker):
        """Clients die before the worker does, and while it is away."""
        early = self.random.randint(0, client_kills)
        self.kill_clients(early)
        if kills_worker:
            self.kill_worker()
        self.kill_clients(client_kills - early)
        self.wait_for_all()

    def remove_names(self, uid):
        seats = [s for s in range(len(self.tallies)) if self.uid(s) == uid]
        with self.daemon.connect("none") as connection:
            names = {array["name"] for array in connection.list_named()}
            assert names >= {f"seat-{s}" for s in seats if self.tallies["has_name"][s]}
            for name in names:
                connection.remove_named(name)

    @contextlib.contextmanager
    def seated(self):
        try:
            for seat in range(len(self.tallies)):
                self.seat(seat)
            self.wait_for_all()
            yield
        finally:
            with contextlib.ExitStack() as stack:
                for seat in list(self.pids):
                    stack.callback(self.unseat, seat)
        for uid in range(FIRST_UID, FIRST_UID + self.users):
            pid = fork_as(uid, lambda uid=uid: self.remove_names(uid))
            assert os.waitpid(pid, 0)[1] == 0, "a named array was lost"
        self.tallies["has_name"] = False


def heap_kib(pid):
    return int(re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1])


def gpu_mib(device):
    query = ["--query-gpu=memory.used", "--format=csv,noheader,nounits"]
    return int(subprocess.check_output(["nvidia-smi", "-i", device.partition(":")[2], *query]))


def holdings(daemon):
    """What the daemon and its worker hold once every client has been forgotten."""

    def is_empty():
        (row,) = connection.status()["devices"]
        return (row["connections"], row["host_bytes"], row["device_bytes"]) == (0, 0, 0)

    with daemon.connect("none") as connection:
        wait_until(is_empty, "the clients to be forgotten")
    found = {}
    for name, pid in {"kilnd": daemon.pid, "worker": daemon.worker_pid()}.items():
        time.sleep(0.05)
        found[f"{name} descriptors"] = open_descriptors(pid)
        found[f"{name} shared mappings"] = Path(f"/proc/{pid}/maps").read_text().count("memfd:")
        found[f"{name} heap KiB"] = heap_kib(pid)
    if daemon.device != "cpu":
        found["GPU MiB"] = gpu_mib(daemon.device)
    return found


def excess(before, after):
    """Allocators keep some of what was freed. ASan's keeps all, and finds leaks by itself."""
    slack = {"kilnd heap KiB": 1024, "worker heap KiB": 32768, "GPU MiB": 64}
    if "asan" in os.environ.get("LD_PRELOAD", ""):
        after = {key: value for key, value in after.items() if "heap" not in key}
    return [key for key, value in after.items() if value > before[key] + slack.get(key, 0)]


def soak(daemon, clients, users, client_kills, worker_kills, seed=0, churn=False):
    """Gives a report. The last worker outlives a tenth of the kills, so that it may leak too."""
    open_to_all(daemon)
    crowd = Crowd(daemon, clients, users, seed)
    works = DRIVER_CALLS if churn else ()
    with churning(daemon, works), crowd.seated():
        for _ in range(3):
            crowd.wait_for_all()
    before = holdings(daemon)

    rounds = worker_kills + max(worker_kills // 10, 1)
    with churning(daemon, works) as churners, crowd.seated():
        for index in range(rounds):
            share = (client_kills - crowd.client_kills) // (rounds - index)
            crowd.run_round(share, kills_worker=index < worker_kills)
            for churner in churners:
                churner.wait_for(1)
            print(f"round {index + 1} of {rounds}", file=sys.stderr)

    deadline = time.monotonic() + 10
    while leaked := excess(before, after := holdings(daemon)):
        assert time.monotonic() < deadline, f"{leaked} grew from {before} to {after}"
    assert "faulted alone" not in daemon.log()
    return {
        "client kills": crowd.client_kills,
        "worker kills": crowd.worker_kills,
        "results checked": int(crowd.tallies["checked"].sum()),
        "of resident calls": int(crowd.tallies["resident"].sum()),
        **{f"{churner.name} beside them": churner.rounds for churner in churners},
        "calls lost with a worker": int(crowd.tallies["lost"].sum()),
        **{key: f"{before[key]} -> {after[key]}" for key in before},
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu", help="cpu or cuda:N")
    numbers = {"clients": 64, "users": 4, "client-kills": 1000, "worker-kills": 100, "seed": 0}
    for name, default in numbers.items():
        parser.add_argument(f"--{name}", type=int, default=default, help=f"default: {default}")
    parser.add_argument("--churn", action="store_true", help="others compile, pin and free too")
    options = vars(parser.parse_args())

    started = time.monotonic()
    with script_daemon(options.pop("device")) as daemon:
        try:
            report = soak(daemon, **options)
        except AssertionError:
            print(daemon.log()[-2000:])
            raise
    for key, value in (report | {"seconds": round(time.monotonic() - started)}).items():
        print(f"{key:26}{value}")


if __name__ == "__main__":
    main()
