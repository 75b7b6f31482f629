"""What kilnd makes of its workers' behaviour. The tests play the workers, so no GPU is needed."""

import contextlib
import os
import signal
import tempfile
from pathlib import Path

import pytest

from support.daemons import wait_until
from support.managers import StandIn
from support.puppets import Theatre
from support.users import connect_as
from support.wire import (
    DEVICE,
    INVALID,
    NO_MEMORY,
    NOT_FOUND,
    PROTOCOL,
    WORKER_LOST,
    Client,
    memfd,
    vector,
)

LOADER_COMPLAINT = "error while loading shared libraries: libcuda.so.1\n"


@pytest.fixture
def theatre(start_daemon, monkeypatch):
    """Asks for start_daemon so that the puppets leave before the daemons are stopped."""
    with tempfile.TemporaryDirectory(prefix="kiln-") as folder:
        made = Theatre(folder)
        monkeypatch.setenv("KILN_BIN", str(made.bin))
        yield made
        made.close()


@pytest.fixture
def connect():
    with contextlib.ExitStack() as stack:
        yield lambda daemon, device: stack.enter_context(Client(daemon.socket, device))


@pytest.fixture
def scene(theatre, start_daemon, connect):
    """A ready worker, its client, and a connection to watch them from."""
    daemon = start_daemon("cpu")
    worker = theatre.next_worker("cpu").become_ready()
    return worker, connect(daemon, "cpu"), connect(daemon, "none")


def attach(client, worker, file):
    client.send("attach_buffer", file, id=client.new_id())
    order = worker.receive()
    worker.report(serial=order.serial, granted={})
    client.success()
    return order.grant


def create(client, worker, file):
    buffer = client.new_id()
    client.send("create_buffer", id=buffer, size=64)
    worker.report(file, serial=worker.receive().serial, granted={})
    client.success()
    return buffer


def publish(client, worker, name):
    with memfd(64) as file:
        buffer = create(client, worker, file)
    client.send("publish", name=name, buffer=buffer, layout=vector(1))
    order = worker.receive()
    assert order.name_buffer.buffer == buffer
    worker.report(serial=order.serial, done={})
    client.success()


def host_bytes(watcher):
    return watcher.devices()["cpu"].host_bytes


def test_a_name_waits_for_the_worker_or_its_end(theatre, scene):
    worker, client, watcher = scene
    with memfd(64) as file:
        buffer = create(client, worker, file)
    client.send("publish", name="x", buffer=buffer, layout=vector(1))
    assert worker.receive().name_buffer
    assert watcher.names() == []
    worker.exit(1)
    client.success()
    worker = theatre.next_worker("cpu").become_ready()
    client.send("restore_buffer", id=buffer)
    assert worker.receive().grant.named


def test_hello_waits_for_the_worker(theatre, start_daemon, connect):
    daemon = start_daemon("cpu", "--threads", 3, "--slice-bytes", "1M")
    client = connect(daemon, None)
    client.send("hello", version=1, device="auto")
    worker = theatre.next_worker("cpu")
    assert worker.arguments == ["--threads", "3", "--slice-bytes", "1M", "--board"]
    assert connect(daemon, "none").devices()["cpu"].state == "starting"
    assert client.is_quiet()
    worker.become_ready()
    assert client.success().welcome.device.model == "Puppet"


def test_a_buffer_is_confirmed_and_refunded_only_after_the_worker_reports(scene):
    worker, client, watcher = scene
    with memfd(100) as file:
        client.send("attach_buffer", file, id=1)
    order = worker.receive()
    assert host_bytes(watcher) == 100
    assert client.is_quiet()
    worker.report(serial=order.serial, granted={})
    client.success()

    client.send("release_buffer", id=1)
    order = worker.receive()
    assert order.revoke.buffer == 1
    assert host_bytes(watcher) == 100
    worker.report(serial=order.serial, done={})
    client.success()
    assert host_bytes(watcher) == 0


def test_a_refusal_by_the_worker_reaches_the_client_and_is_refunded(scene):
    worker, client, watcher = scene
    client.send("create_buffer", id=1, size=100)
    worker.report(serial=worker.receive().serial, failure={"status": NO_MEMORY, "message": "full"})
    client.failure(NO_MEMORY, "full")
    assert watcher.devices()["cpu"].device_bytes == 0


def test_a_drop_follows_the_grant_in_flight(scene):
    worker, client, watcher = scene
    with memfd(100) as file:
        client.send("attach_buffer", file, id=1)
    grant = worker.receive()
    client.close()
    assert host_bytes(watcher) == host_bytes(watcher) == 100
    assert worker.is_quiet()
    worker.report(serial=grant.serial, granted={})
    drop = worker.receive()
    assert drop.drop_connection.connection == grant.grant.connection
    assert host_bytes(watcher) == 100
    worker.report(serial=drop.serial, done={})
    wait_until(lambda: host_bytes(watcher) == 0, "the refund")


def test_memory_is_known_by_its_inode(scene):
    worker, client, _ = scene
    with memfd(8) as one, memfd(8) as other, open(f"/proc/self/fd/{one.fileno()}", "rb") as alias:
        first, second, third = (attach(client, worker, f).memory for f in (one, other, alias))
    assert first == third != second


def test_only_one_reply_with_descriptors_may_lie_unread(scene):
    worker, client, watcher = scene
    client.send("open_stream")
    client.send("open_stream")
    client.send("create_buffer", id=1, size=1)
    worker.report(serial=worker.receive().serial, done={})
    assert worker.receive().grant
    assert len(client.success().fds) == 2
    client.failure(PROTOCOL, "read every earlier reply")
    assert watcher.devices()["cpu"].state == "ready"


def test_the_next_worker_is_granted_the_same_memory(theatre, scene):
    worker, client, _ = scene
    with memfd(64) as file:
        buffer = create(client, worker, file)
        worker.exit(1)
        worker = theatre.next_worker("cpu")
        client.send("restore_buffer", id=buffer)
        order = worker.become_ready().receive()
        assert os.path.sameopenfile(order.fds[0], file.fileno())
    assert not order.grant.allocate
    worker.report(serial=order.serial, granted={})
    assert client.success().buffer.generation == 2
    assert client.ask("restore_buffer", id=buffer).buffer.generation == 2
    assert worker.is_quiet()


def test_a_stream_waits_until_the_old_worker_is_reaped(theatre, scene):
    old, client, watcher = scene
    old.socket.close()
    client.send("open_stream")
    assert watcher.devices()["cpu"].worker_pid == old.pid
    assert client.is_quiet()
    old.exit(1)
    new = theatre.next_worker("cpu").become_ready()
    assert not Path(f"/proc/{old.pid}").exists()
    new.report(serial=new.receive().serial, done={})
    assert client.success().stream.generation == 2


def test_a_worker_that_lost_its_device_is_not_shown_as_ready(scene):
    worker, _, watcher = scene
    worker.report(failure={"status": DEVICE, "message": "fell off the bus"})
    assert worker.receive() is None
    row = watcher.devices()["cpu"]
    assert (row.state, row.detail, row.worker_pid) == ("restarting", "fell off the bus", worker.pid)
    worker.exit(1)


def test_a_request_is_not_retried_for_ever(theatre, scene):
    worker, client, watcher = scene
    client.send("create_buffer", id=1, size=8)
    for _ in range(3):
        assert worker.receive().grant.allocate
        worker.exit(1)
        worker = theatre.next_worker("cpu").become_ready()
    client.failure(WORKER_LOST, "3 workers")
    assert watcher.devices()["cpu"].device_bytes == 0


def test_a_device_that_cannot_start_fails_and_is_tried_again(theatre, start_daemon, connect):
    daemon = start_daemon("cpu")
    client, watcher = connect(daemon, None), connect(daemon, "none")
    client.send("hello", version=1, device="cpu")
    for _ in range(3):
        worker = theatre.next_worker("cpu")
        worker.report(failure={"status": DEVICE, "message": "it fell\noff the bus"})
        worker.exit(1)
    client.failure(DEVICE, "cpu has failed: it fell?off the bus")
    row = watcher.devices()["cpu"]
    assert (row.state, row.detail, row.worker_pid) == ("failed", "it fell?off the bus", 0)

    client.send("hello", version=1, device="cpu")
    theatre.next_worker("cpu").become_ready()
    client.success()
    row = watcher.devices()["cpu"]
    assert (row.state, row.detail, row.connections) == ("ready", "", 1)


def test_a_worker_that_will_not_exit_is_killed(theatre, start_daemon):
    daemon = start_daemon("cpu")
    worker = theatre.next_worker("cpu").become_ready()
    os.kill(daemon.pid, signal.SIGTERM)
    assert worker.receive() is None
    daemon.stop()
    assert not Path(f"/proc/{worker.pid}").exists()


def test_the_cpu_does_not_wait_for_the_search_for_gpus(theatre, start_daemon, connect):
    daemon = start_daemon(None)
    theatre.next_worker("cpu").become_ready()
    undecided = connect(daemon, None)
    undecided.send("hello", version=1, device="auto")
    assert connect(daemon, "cpu").device == "cpu"
    assert undecided.is_quiet()
    theatre.list_gpus(0)
    assert undecided.success().welcome.device.name == "cpu"


def test_no_cuda_worker_means_no_gpu(theatre, start_daemon, connect):
    (theatre.workers / "kiln-worker-cuda").unlink()
    daemon = start_daemon(None)
    theatre.next_worker("cpu").become_ready()
    assert list(connect(daemon, "auto").devices()) == ["cpu"]


def test_a_missing_driver_is_an_error_only_beside_a_gpu(theatre, start_daemon, connect):
    daemon = start_daemon(None)
    theatre.next_worker("cpu").become_ready()
    theatre.next_worker("cuda").exit(127, LOADER_COMPLAINT)
    devices = connect(daemon, "none").devices()
    if any(Path("/dev").glob("nvidia*")):
        assert LOADER_COMPLAINT.strip() in devices["cuda"].detail
    else:
        assert list(devices) == ["cpu"]
        assert "libcuda" not in daemon.log()


def test_a_driver_too_old_to_link_with_is_named(theatre, start_daemon, connect):
    """With no GPU, as on a cluster's login node, it does not stand in the way of the CPU."""
    daemon = start_daemon(None)
    theatre.next_worker("cpu").become_ready()
    theatre.next_worker("cuda").exit(127, "symbol lookup error: undefined symbol: cuGraphX_v2\n")
    devices = connect(daemon, "none").devices()
    words = "driver is too old, and lacks cuGraphX_v2; update it"
    if any(Path("/dev").glob("nvidia*")):
        assert words in devices["cuda"].detail
    else:
        assert list(devices) == ["cpu"]
        assert words in daemon.log()


def test_a_broken_gpu_is_never_a_switch_to_the_cpu(theatre, start_daemon, connect):
    daemon = start_daemon(None)
    theatre.next_worker("cpu").become_ready()
    theatre.next_worker("cuda").exit(1, "no luck\n")
    row = connect(daemon, "none").devices()["cuda"]
    assert (row.state, row.detail) == ("failed", "cannot list the GPUs: no luck")

    client = connect(daemon, None)
    client.send("hello", version=1, device="auto")
    lister = theatre.next_worker("cuda")
    lister.report(failure={"status": DEVICE, "message": "driver mismatch"})
    lister.exit(1)
    client.failure(DEVICE, "driver mismatch")

    client.send("hello", version=1, device="auto")
    theatre.list_gpus(1)
    theatre.next_worker("cuda").become_ready()
    assert client.success().welcome.device.name == "cuda:0"
    assert list(client.devices()) == ["cpu", "cuda:0"]


def test_a_gpu_that_is_asked_for_must_exist(theatre, start_daemon):
    daemon = start_daemon("cuda:1")
    daemon.expected_status = 1
    theatre.list_gpus(1)
    daemon.process.wait()
    assert "cannot serve cuda:1" in daemon.log()


def test_a_gpu_can_be_named_by_its_uuid(theatre, start_daemon, connect, tmp_path):
    cache = tmp_path / "new/cache"
    daemon = start_daemon("GPU-1abc", "--threads", 2, cache_dir=cache)
    theatre.list_gpus(2)
    worker = theatre.next_worker("cuda").become_ready()
    assert worker.arguments == ["--uuid", "GPU-1abc", "--cache-dir", str(cache), "--board"]
    assert cache.is_dir()
    assert connect(daemon, "GPU-1ABC").device == "cuda:1"
    connect(daemon, None).refused(NOT_FOUND, "serves cuda:1", "hello", version=1, device="cpu")


@pytest.fixture
def two_gpus(theatre, start_daemon):
    daemon = start_daemon("cuda:0,cuda:1")
    theatre.list_gpus(2)
    workers = [theatre.next_worker("cuda").become_ready() for _ in range(2)]
    return daemon, sorted(workers, key=lambda worker: worker.arguments)


def test_auto_takes_the_least_loaded_gpu_and_stays_there(two_gpus, connect):
    daemon, _ = two_gpus
    connect(daemon, "cuda:0")
    assert [connect(daemon, "auto").device for _ in range(3)] == ["cuda:1"] * 3


def test_auto_chooses_for_each_user(two_gpus, connect):
    daemon, _ = two_gpus
    assert connect(daemon, "auto").device == "cuda:0"
    with connect_as(daemon, 61001, "auto") as other:
        assert other.device == "cuda:1"


def test_auto_passes_over_a_reserved_gpu(theatre, start_daemon):
    daemon = start_daemon("cuda:0,cuda:1", "--reserve", "GPU-0abc=61100")
    theatre.list_gpus(2)
    for _ in range(2):
        theatre.next_worker("cuda").become_ready()
    for uid, groups, expected in [(61001, [], "cuda:1"), (61002, [61100], "cuda:0")]:
        with connect_as(daemon, uid, "auto", groups) as client:
            assert client.device == expected


def test_a_named_array_leads_to_its_device(two_gpus, connect):
    daemon, workers = two_gpus
    maker = connect(daemon, "cuda:1")
    publish(maker, workers[1], "x")
    assert connect(daemon, "@x").device == "cuda:1"
    connect(daemon, "cuda:0").refused(
        INVALID, "'x' is on cuda:1, but this connection uses cuda:0", "open_named", id=1, name="x"
    )


@pytest.fixture
def service(theatre, cache_dir):
    """Not yet started. Its puppets must leave before it is stopped."""
    with contextlib.closing(StandIn("cuda:0", cache_dir)) as made:
        yield made
        theatre.close()


def await_status_line(service, line):
    wait_until(
        lambda: [notice["STATUS"] for notice in service.heard("STATUS")][-1:] == [line], line
    )


def publish_and_crash(service, client, worker, *names):
    for name in names:
        publish(client, worker, name)
    os.kill(service.pid, signal.SIGKILL)
    service.reap()
    worker.exit(0)


def test_arrays_wait_for_a_gpu_that_cannot_be_listed(theatre, service, connect):
    service.launch()
    theatre.list_gpus(1)
    worker = theatre.next_worker("cuda").become_ready()
    publish_and_crash(service, connect(service, "cuda:0"), worker, "kept", "removed")

    service.launch()
    theatre.next_worker("cuda").exit(1, "no luck\n")
    watcher = connect(service, "none")
    assert watcher.names() == ["kept", "removed"]
    watcher.ask("remove_named", name="removed")
    assert service.stored() == 2
    client = connect(service, None)
    client.send("hello", version=1, device="@kept")
    theatre.next_worker("cuda").exit(1, "no luck\n")
    client.failure(DEVICE, "no luck")

    client.send("hello", version=1, device="@kept")
    theatre.list_gpus(1)
    worker = theatre.next_worker("cuda").become_ready()
    assert client.success().welcome.device.name == "cuda:0"
    client.send("open_named", id=client.new_id(), name="kept")
    order = worker.receive()
    assert order.grant.named
    worker.report(serial=order.serial, granted={})
    assert client.success().buffer.size == watcher.devices()["cuda:0"].device_bytes == 64
    await_status_line(service, "cuda:0 ready")


def test_arrays_outlast_a_device_that_fails_or_is_left_out(theatre, service, connect):
    service.flags[1] = "cpu"
    service.launch()
    worker = theatre.next_worker("cpu")
    worker.report(ready={"name": "cpu", "memory_bytes": 1 << 30})
    publish_and_crash(service, connect(service, "cpu"), worker, "kept")
    service.launch()
    for _ in range(3):
        theatre.next_worker("cpu").exit(1)
    assert connect(service, "none").names() == ["kept"]

    service.stop()
    service.flags[1] = "cuda:0"
    service.launch()
    theatre.list_gpus(1)
    theatre.next_worker("cuda").become_ready()
    connect(service, None).refused(
        DEVICE, "cpu, which is not served", "hello", version=1, device="@kept"
    )
    assert service.stored() == 2


def test_the_status_line_follows_the_worker_with_no_watchdog(theatre, service):
    service.flags[1] = "cpu"
    service.launch()
    worker = theatre.next_worker("cpu").become_ready()
    await_status_line(service, "cpu ready")
    worker.exit(1)
    await_status_line(service, "cpu restarting")
    for _ in range(3):
        theatre.next_worker("cpu").exit(1)
    await_status_line(service, "cpu failed")
