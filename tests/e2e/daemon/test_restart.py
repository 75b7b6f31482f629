"""Draining, restarting and reconnecting, under a stand-in for systemd and under the real one."""

import contextlib
import os
import signal
import socket
import struct
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from support.abi import Status
from support.binding import KilnError, buffer_of
from support.daemons import wait_until
from support.managers import StandIn, Systemd
from support.users import connect_as
from support.wire import LIMIT, NOT_FOUND, Client, vector

VALUES = np.arange(1000, dtype="int32")


@pytest.fixture
def stand_in(device, cache_dir):
    """Not yet started."""
    with contextlib.closing(StandIn(device, cache_dir)) as made:
        yield made


@pytest.fixture
def systemd():
    with contextlib.closing(Systemd()) as booted:
        yield booted


@pytest.fixture(params=["stand-in", "systemd"])
def service(request, device):
    if request.param == "stand-in":
        return request.getfixturevalue("stand_in").start()
    if device != "cpu":
        pytest.skip("the real systemd's scratch machine has no GPU")
    return request.getfixturevalue("systemd")


def publish(service, **arrays):
    with service.connect() as connection:
        stream = connection.stream()
        for name, array in arrays.items():
            connection.publish(name, stream.put(array, "device"))


def read_named(service):
    with service.connect() as connection:
        stream = connection.stream()
        names = [named["name"] for named in connection.list_named()]
        return {name: stream.get(connection.open_named(name)).tolist() for name in names}


def assert_lost(stream, view):
    with pytest.raises(KilnError, match="'x': a device buffer was lost when the daemon") as lost:
        stream.evaluate("x + 1", x=view)
    assert lost.value.status == Status.NOT_FOUND


def test_named_arrays_come_through_restarts_and_crashes(service):
    publish(service, replaced=VALUES, removed=VALUES, empty=VALUES[:0])
    publish(service, replaced=VALUES[:3])
    with service.connect() as connection:
        shared = connection.stream().put(VALUES[:6].reshape(2, 3), "device")
        connection.publish("whole", shared)
        connection.publish("column", shared[::-1, 1])
        connection.remove_named("removed")
    expected = {
        "replaced": [0, 1, 2],
        "empty": [],
        "whole": [[0, 1, 2], [3, 4, 5]],
        "column": [4, 1],
    }
    for end in (service.restart, service.crash):
        end()
        assert read_named(service) == expected

    with service.connect() as connection:
        assert connection.status()["devices"][0]["device_bytes"] == 12 + 24
        whole, column = connection.open_named("whole"), connection.open_named("column")
        with pytest.raises(KilnError, match="overlap"):  # so they are still known to be one memory
            connection.stream().run("x", {"x": column}, {"out": whole[:, 1]})
        for name in ("replaced", "empty", "whole"):
            connection.remove_named(name)
        wait_until(lambda: service.stored() == 2, "the store to hold the list and one memory")
        connection.remove_named("column")
    wait_until(lambda: service.stored() == 1, "the store to let go")


def test_the_library_carries_on_by_itself(service):
    publish(service, opened=2 * VALUES, replaced=VALUES)
    with service.connect() as connection:
        stream = connection.stream()
        host, unnamed = stream.put(VALUES), stream.put(VALUES, "device")
        published, unused = stream.put(3 * VALUES, "device"), stream.put(VALUES)
        connection.publish("published", published)
        opened, replaced = connection.open_named("opened"), connection.open_named("replaced")
        publish(service, replaced=-VALUES)

        for end in (service.restart, service.crash):
            end()
            result = stream.evaluate("a + b + c + d", a=host, b=opened, c=published, d=VALUES)
            np.testing.assert_array_equal(result["out"], 7 * VALUES)
            assert_lost(stream, unnamed)
            assert_lost(stream, replaced)
        with pytest.raises(KilnError, match="was lost"):
            connection.publish("late", unnamed)

        for view in (unnamed, replaced, unused):
            buffer_of(view).release()
        stream.run("a + 1", {"a": opened}, {"out": host})
        np.testing.assert_array_equal(host, 2 * VALUES + 1)


def test_no_call_fails_or_runs_twice_through_a_restart(service):
    """Threads count up in place, with one call at a time or many, on one connection."""
    progress = [0] * 4
    is_over = False

    def count_up(index, stream, x):
        depth = 40 if index % 2 else 1
        while not is_over:
            tickets = [stream.submit("x + 1", {"x": x}, {"out": x}) for _ in range(depth)]
            for ticket in tickets:
                stream.wait(ticket)
            progress[index] += depth

    def await_progress():
        before = list(progress)
        wait_until(
            lambda: any(job.done() for job in jobs) or all(map(int.__gt__, progress, before)),
            "every thread to get on",
        )

    with service.connect() as connection, ThreadPoolExecutor(4) as pool:
        streams = [connection.stream() for _ in progress]
        counts = [
            connection.zeros(1 << 14, "int32", at) for at in ("host", "host", "device", "device")
        ]
        for index in (2, 3):
            connection.publish(f"count{index}", counts[index])
        jobs = [pool.submit(count_up, i, streams[i], counts[i]) for i in range(4)]
        try:
            for _ in range(2):
                await_progress()
                service.restart()
            await_progress()
        finally:
            is_over = True
        for index, job in enumerate(jobs):
            job.result()
            assert set(streams[index].get(counts[index])) == {progress[index]}


def test_systemd_activates_sandboxes_and_watches_the_daemon(systemd):
    info = os.stat(systemd.socket)
    kiln = int(systemd.run("id", "-g", "kiln").stdout)
    assert (info.st_mode & 0o777, info.st_gid) == (0o660, kiln)
    assert systemd.show("ActiveState") == "inactive"

    def run_as(groups, **options):
        user = ["setpriv", "--reuid=61001", "--regid=61001", groups]
        return systemd.run(*user, "/opt/kiln/bin/kiln", "reduce", "sum", "[1,2,3]", **options)

    assert "permission denied" in run_as("--clear-groups", check=False).stderr
    assert systemd.show("ActiveState") == "inactive"
    assert run_as(f"--groups={kiln}").stdout == "6\n"
    wait_until(lambda: systemd.show("SubState") == "running", "systemd to hear that it is ready")
    assert systemd.show("StatusText") == "cpu ready"

    status = systemd.run("cat", f"/proc/{systemd.show('MainPID')}/status").stdout
    for line in (f"Gid:\t{kiln}", "CapBnd:\t0000000000000000", "NoNewPrivs:\t1", "Seccomp:\t2"):
        assert line in status

    overrides = systemd.root / "etc/systemd/system/kiln.service.d"
    overrides.mkdir()
    (overrides / "soon.conf").write_text("[Service]\nWatchdogSec=2\nWatchdogSignal=KILL\n")
    systemd.run("systemctl", "daemon-reload")
    publish(systemd, kept=VALUES[:2])
    systemd.restart()
    pid, fed_at = systemd.show("MainPID"), systemd.show("WatchdogTimestampMonotonic")
    wait_until(lambda: systemd.show("WatchdogTimestampMonotonic") != fed_at, "the watchdog's feed")
    assert systemd.show("MainPID") == pid
    systemd.run("systemctl", "kill", "--kill-whom=main", "--signal=STOP", "kiln.service")
    systemd.await_successor(pid)
    assert "Watchdog timeout" in systemd.log()
    assert read_named(systemd) == {"kept": [0, 1]}

    systemd.run("sh", "-c", f"kill -KILL {systemd.worker_pid()}")
    wait_until(lambda: "starting another" in systemd.log(), "the journal")
    priorities = {entry["MESSAGE"]: entry["PRIORITY"] for entry in systemd.journal()}
    assert priorities["kilnd: restored 1 named array"] == "6"
    assert [priorities[text] for text in priorities if "starting another" in text] == ["4"]

    settings = systemd.root / "etc/kiln/kilnd.env"
    sound = settings.read_text()
    settings.write_text(sound + "KILND_FLAGS=--mistyped\n")
    assert systemd.run("systemctl", "restart", "kiln.service", check=False).returncode
    settings.write_text(sound)
    assert read_named(systemd) == {"kept": [0, 1]}

    systemd.run("systemctl", "stop", "kiln.service")
    assert (systemd.show("Result"), systemd.stored()) == ("success", 0)
    assert read_named(systemd) == {}


def test_activation_readiness_and_the_watchdog(stand_in, device):
    stand_in.variables["WATCHDOG_USEC"] = 30000
    with Client(stand_in.socket) as early:
        early.send("hello", version=1, device=device)
        stand_in.start()
        assert early.success().welcome.device.name == device
    assert stand_in.heard("READY") == [{"READY": "1", "STATUS": f"{device} ready"}]
    wait_until(lambda: len(stand_in.heard("WATCHDOG")) >= 3, "the watchdog to be fed")
    stand_in.stop()
    assert stand_in.heard("STOPPING")
    with Client(stand_in.socket):  # the socket is systemd's, and goes on listening
        pass


def test_a_socket_of_the_wrong_kind_is_refused(stand_in):
    stand_in.listener.close()
    stand_in.listener = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM)
    stand_in.launch()
    assert stand_in.reap() == 1
    assert "ListenSequentialPacket=" in stand_in.log()


def test_a_daemon_started_inside_another_service_does_not_speak_for_it(stand_in):
    stand_in.variables["SYSTEMD_EXEC_PID"] = os.getpid()
    stand_in.launch()
    publish(stand_in, x=VALUES)
    stand_in.stop()
    assert not stand_in.stored()
    assert not stand_in.notices


def test_a_full_store_refuses_new_names_and_still_replaces(stand_in):
    stand_in.variables["FDSTORE"] = 4
    publish(stand_in.start(), a=VALUES[:1], b=VALUES[:1])
    with Client(stand_in.socket, stand_in.device) as client:
        array = {"buffer": client.create(4), "layout": vector(1)}
        client.refused(LIMIT, "room for 2 named arrays", "publish", name="c", **array)
    publish(stand_in, b=VALUES[1:2])
    stand_in.restart()
    assert read_named(stand_in) == {"a": [0], "b": [1]}


def test_owners_groups_and_charges_come_through_a_lower_quota(stand_in, device):
    with connect_as(stand_in.start(), 61001, device, [61050]) as owner:
        owner.publish("private", owner.create(400))
        owner.publish("shared", owner.create(40), group="61050")
        secret = owner.ask("open_named", id=owner.new_id(), name="private").buffer.memory
    stand_in.flags += ["--user-names", 1, "--user-device-bytes", 1]
    stand_in.restart()

    with connect_as(stand_in, 61002, device, [61050]) as member:
        assert member.names() == ["61001/shared"]
        assert member.ask("open_named", id=member.new_id(), name="61001/shared").buffer.read_only
        member.refused(NOT_FOUND, "no array", "open_named", id=member.new_id(), memory=secret)
        assert member.devices()[device].device_bytes == 440
    with connect_as(stand_in, 61001, device) as owner:
        assert owner.ask("open_named", id=owner.new_id(), memory=secret).buffer.size == 400
        owner.refused(LIMIT, "--user-device-bytes", "create_buffer", id=owner.new_id(), size=4)


def overwrite_list(offset, data):
    return lambda stand_in: os.pwrite(dict(stand_in.store)["names"], data, offset)


@pytest.mark.parametrize(
    ("harm", "words", "left"),
    [
        (overwrite_list(12, struct.pack("I", 2)), "has version 2", {}),
        (overwrite_list(0, b"other"), "their list is damaged", {}),
        (overwrite_list(1024, b"\xff" * 8), "record cannot be read", {"b": [1]}),
        (lambda stand_in: stand_in.drop(stand_in.store[1][0]), "'a' of user", {"b": [1]}),
    ],
    ids=["version", "header", "record", "descriptor"],
)
def test_what_cannot_be_restored_is_logged_and_let_go(stand_in, harm, words, left):
    publish(stand_in.start(), a=VALUES[:1], b=VALUES[1:2])
    stand_in.stop()
    assert stand_in.stored() == 3
    harm(stand_in)
    stand_in.start()
    assert words in stand_in.log()
    assert stand_in.stored() == 1 + len(left)
    publish(stand_in, c=VALUES[2:3])
    stand_in.restart()
    assert read_named(stand_in) == left | {"c": [2]}


def test_a_start_that_fails_leaves_the_store_alone(stand_in):
    publish(stand_in.start(), kept=VALUES[:1])
    stand_in.stop()
    stand_in.flags += ["--device", "cuda:63"]
    stand_in.launch()
    assert stand_in.reap() == 1
    del stand_in.flags[-2:]
    assert read_named(stand_in.start()) == {"kept": [0]}


def test_a_start_that_is_short_of_descriptors_leaves_the_store_alone(stand_in):
    stand_in.device = stand_in.flags[1] = "cpu"  # a GPU's driver could not even be loaded
    names = [f"kept{i}" for i in range(32)]
    publish(stand_in.start(), **dict.fromkeys(names, VALUES[:1]))
    stand_in.stop()
    stand_in.launch("prlimit", "--nofile=64")
    assert stand_in.reap() == 1
    assert "cannot restore the named arrays: the daemon has run out of file" in stand_in.log()
    assert read_named(stand_in.start()) == {name: [0] for name in names}


def hold_a_call(daemon, connection):
    """Submits a call to a worker that is stopped, and begins the drain."""
    stream, x = connection.stream(), connection.zeros(4, "int32")
    stream.run("x + 1", {"x": x}, {"out": x})
    worker = daemon.worker_pid()
    os.kill(worker, signal.SIGSTOP)
    ticket = stream.submit("x + 1", {"x": x}, {"out": x})
    os.kill(daemon.pid, signal.SIGTERM)
    wait_until(lambda: not os.path.exists(daemon.socket), "the drain to begin")
    return stream, ticket, x, worker


def test_a_drain_finishes_calls_and_opens_no_stream(start_daemon, device):
    daemon = start_daemon(device)
    with daemon.connect() as connection, Client(daemon.socket, device) as late:
        stream, ticket, x, worker = hold_a_call(daemon, connection)
        late.refused(Status.DISCONNECTED, "the daemon is stopping", "open_stream")
        os.kill(worker, signal.SIGCONT)
        stream.wait(ticket)
        assert x.tolist() == [2] * 4
        with pytest.raises(KilnError, match="no daemon is listening") as gone:
            stream.evaluate("x", x=x)
        assert gone.value.status == Status.DISCONNECTED
    daemon.process.wait()
    assert "will fail" not in daemon.log()


@pytest.mark.parametrize("cause", ["--drain-seconds have passed", "a second signal"])
def test_a_drain_has_an_end(start_daemon, cause):
    is_timed = "seconds" in cause
    daemon = start_daemon("cpu", "--drain-seconds", 1 if is_timed else 3600)
    with daemon.connect() as connection:
        *_, worker = hold_a_call(daemon, connection)
        if not is_timed:
            os.kill(daemon.pid, signal.SIGINT)
        wait_until(lambda: f"in flight will fail: {cause}" in daemon.log(), "the drain to end")
        os.kill(worker, signal.SIGCONT)
    daemon.process.wait()


def test_the_library_finds_a_daemon_that_comes_later(start_daemon, device):
    first = start_daemon(device)
    with first.connect() as connection:
        stream = connection.stream()
        x = stream.put(VALUES)
        first.kill()
        with pytest.raises(KilnError, match="no daemon is listening"):
            connection.status()
        second = start_daemon(device)
        os.rename(second.socket, first.socket)
        assert connection.status()["pid"] == second.pid
        with connection.stream() as fresh:
            assert fresh.evaluate("sum(x)", x=x)["out"] == VALUES.sum()


def test_the_library_does_not_follow_a_path_to_another_user(start_daemon):
    if os.geteuid() != 0:
        pytest.skip("only root can listen as another user")
    daemon = start_daemon("cpu")
    with daemon.connect() as connection:
        daemon.kill()
        os.unlink(daemon.socket)
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as other:
            other.bind(daemon.socket)
            os.seteuid(61001)
            try:
                other.listen()
            finally:
                os.seteuid(0)
            with pytest.raises(KilnError, match="now belongs to another user, 61001"):
                connection.buffer(16)
            with other.accept()[0] as accepted:
                assert accepted.recv(100) == b""
