"""The CUDA worker and `kiln doctor` on other people's machines, over a stand-in for the driver."""

import contextlib
import os
import re
import resource
import signal
import socket
import subprocess
from pathlib import Path

import numpy as np
import pytest

from support.abi import Status
from support.binding import KilnError
from support.calls import fails
from support.command import Command
from support.daemons import program, wait_until
from support.machines import card, uuid
from support.managers import Systemd
from support.wire import INVALID, Client, memfd

V100 = {"model": "Tesla V100", "major": 7, "minor": 0, "launches_clusters": 0}
INSTANCE = "NVIDIA H100 80GB HBM3 MIG 1g.10gb"
OUT_OF_MEMORY, DEVICE_UNAVAILABLE, INVALID_IMAGE = 2, 46, 200
DRIVER_MISMATCH, MPS_NOT_READY = 803, 807


@pytest.fixture
def serve(machine, start_daemon):
    """serve(*cards) starts a daemon on a machine with those."""

    def start(*cards, device=None, flags=(), environment=None, **settings):
        machine.describe(*cards, **settings)
        variables = machine.environment | (environment or {})
        return start_daemon(device, "--threads", 1, *flags, environment=variables)

    return start


@pytest.fixture
def doctor(machine, tmp_path):
    """Gives the findings as (verdict, subject, detail)."""

    def examine(*arguments, status=0, **variables):
        command = Command(tmp_path, **machine.environment | variables)
        findings = command.json("doctor", *arguments, status=status)["findings"]
        return [(each["verdict"], each["subject"], each["detail"]) for each in findings]

    return examine


def details(findings, verdict, subject):
    return "\n".join(each[2] for each in findings if each[:2] == (verdict, subject))


def devices_of(daemon):
    with daemon.connect("none") as connection:
        return {device["name"]: device for device in connection.status()["devices"]}


def refusal(daemon, device):
    with pytest.raises(KilnError) as refused:
        daemon.connect(device)
    assert refused.value.status == Status.DEVICE
    return str(refused.value)


def run_a_routine(connection):
    """Events time it, where a small kernel times itself."""
    x = connection.zeros(8, np.int64)
    connection.stream().run("cumsum(x)", {"x": x}, {"out": connection.zeros(8, np.int64)})


def test_the_worker_needs_no_more_of_the_driver_than_cuda_12_4_has(serve):
    daemon = serve(card(), device="cuda:0", environment={"LD_BIND_NOW": 1})
    with daemon.connect() as connection:
        run_a_routine(connection)
    assert devices_of(daemon)["cuda:0"]["restarts"] == 0


def test_a_driver_of_cuda_12_4_works_with_nvrtc_12_or_asks_for_it(serve, machine):
    """Which of the two depends on the toolkit, and on KILN_CUDA_PATH."""
    unloading_leaks = {"ASAN_OPTIONS": "detect_leaks=0"}  # NVRTC does, when a copy is passed over
    daemon = serve(card(), device="cuda:0", release=12040, environment=unloading_leaks)
    wait_until(lambda: devices_of(daemon)["cuda:0"]["state"] != "starting", "the verdict")
    if machine.calls("load"):
        with daemon.connect() as connection:
            run_a_routine(connection)
        assert "libnvrtc.so.12" in Path(f"/proc/{daemon.worker_pid()}/maps").read_text()
    else:
        cure = r"is for CUDA 13, and the driver for CUDA 12; .*kiln-gpu\[cuda12\]"
        assert re.search(cure, refusal(daemon, "cuda:0"))


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"release": 12020}, "is for CUDA 12.2, and Kiln needs 12.4 or later; update it"),
        ({"start_error": DRIVER_MISMATCH}, "reboot or reload the module"),
        ({"start_error": MPS_NOT_READY}, "until all of its clients have exited"),
    ],
)
def test_a_driver_that_will_not_do_is_named_with_the_cure(serve, doctor, settings, words):
    daemon = serve(card(), **settings)
    assert words in refusal(daemon, "auto")
    assert words in details(doctor(status=1), "failed", "CUDA")


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        (V100, "the Tesla V100 is sm_70, and Kiln needs sm_75 or later; use a T4"),
        ({"exports": 0}, "cannot export its memory as a descriptor, as may be so under WSL2"),
        ({"memory_pools": 0}, "cannot allocate memory in a stream"),
        ({"load_error": INVALID_IMAGE}, "cannot load what NVRTC .* or update the driver"),
    ],
)
def test_a_card_that_can_never_work_says_why_once(serve, settings, words):
    daemon = serve(card(**settings))
    wait_until(lambda: devices_of(daemon)["cuda:0"]["state"] == "failed", "the verdict")
    assert len(re.findall(words, daemon.log())) == 1
    assert "cuda:0: ready" not in daemon.log()
    assert re.search(f"cuda:0 cannot be used: .*{words}.*KILN_DEVICE=cpu", refusal(daemon, "auto"))


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"miscomputes": 1}, "a trial kernel gave 6 in place of 42"),
        ({"displaces": 1}, "but gave another; update the driver"),
        ({"context_error": DEVICE_UNAVAILABLE}, "in exclusive mode, end the process"),
        ({"context_error": OUT_OF_MEMORY}, "cannot open the GPU: the GPU is out of memory"),
        ({"load_error": OUT_OF_MEMORY}, "cannot load a kernel: the GPU is out of memory"),
    ],
)
def test_a_card_is_ready_only_once_it_has_run_something(serve, machine, settings, words):
    daemon = serve(card(**settings), device="cuda:0")
    assert words in refusal(daemon, "cuda:0")
    assert "ready" not in daemon.log()
    assert "cannot be used" not in daemon.log()
    machine.describe(card())
    daemon.connect("auto").close()


def test_a_card_newer_than_nvrtc_gets_ptx(serve, doctor, machine):
    with serve(card(major=99), device="cuda:0").connect() as connection:
        run_a_routine(connection)
    assert {kind for (kind,) in machine.calls("load")} == {"PTX"}
    assert "sm_990 is run as sm_89" in details(doctor(), "warning", "cuda:0")


def test_auto_passes_over_cards_that_cannot_work(serve, machine):
    daemon = serve(card(0, load_error=INVALID_IMAGE), card(1, **V100), card(2))
    with contextlib.ExitStack() as stack:
        chosen = [stack.enter_context(daemon.connect("auto")).device for _ in range(3)]
    assert chosen == ["cuda:2"] * 3
    assert machine.opened().count(uuid(0)) == 1


def test_auto_finds_the_card_that_has_been_mended(serve, machine):
    daemon = serve(card(0, **V100), card(1, exports=0))
    refusal(daemon, "auto")
    machine.describe(card(0, **V100), card(1))
    with daemon.connect("auto") as connection:
        assert connection.device == "cuda:1"


def replace_worker(daemon):
    worker = daemon.worker_pid()
    os.kill(worker, signal.SIGKILL)
    wait_until(lambda: daemon.worker_pid() != worker, "the worker's end")


def test_a_new_worker_opens_the_same_card_or_none(serve, machine):
    daemon = serve(card(0), card(1), card(2), device="cuda:1")
    daemon.connect().close()
    machine.describe(card(1), card(2))
    replace_worker(daemon)
    daemon.connect().close()
    machine.describe(card(0), card(2))
    replace_worker(daemon)
    assert f"the driver no longer shows {uuid(1)}" in refusal(daemon, "cuda:1")
    assert machine.opened() == [uuid(1)] * 2


def test_mig_instances_are_served_by_name(serve, machine):
    wanted = [uuid(number, "MIG") for number in (1, 2)]
    daemon = serve(*(card(number, INSTANCE) for number in range(3)), device=",".join(wanted))
    for name in *wanted, uuid(2):
        daemon.connect(name).close()
    assert [device["uuid"] for device in devices_of(daemon).values()] == wanted
    assert sorted(machine.opened()) == wanted


def test_no_name_reaches_past_cuda_visible_devices(machine, tmp_path):
    machine.describe(card(0, INSTANCE), card(1, INSTANCE))
    done = subprocess.run(
        [program("kilnd"), "--socket", tmp_path / "s", "--device", uuid(1, "MIG")],
        env=os.environ | machine.environment | {"CUDA_VISIBLE_DEVICES": uuid(0, "MIG")},
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert (done.returncode, machine.opened()) == (1, [])
    assert "the driver shows no such GPU" in done.stderr


def test_host_memory_may_have_another_address_on_the_card(serve, machine):
    with serve(card(uses_host_pointers=0, displaces=1), device="cuda:0").connect() as connection:
        connection.zeros(20 << 20, np.uint8)
    assert machine.calls("pin")[1:] == [[str(20 << 20), "plain"]]
    wait_until(lambda: len(machine.calls("unpin")) == 2, "the buffer's release")


@pytest.mark.parametrize(
    ("settings", "flag"),
    [
        ({}, "read-only"),
        ({"pins_read_only": 0, "uses_host_page_tables": 1}, "plain"),
        ({"pins_read_only": 0}, None),
    ],
)
def test_read_only_pinning_is_asked_for(serve, machine, settings, flag):
    daemon = serve(card(**settings), device="cuda:0")
    with (
        Client(daemon.socket, "cuda:0") as client,
        memfd(8) as file,
        open(f"/proc/self/fd/{file.fileno()}", "rb") as alias,
    ):
        client.send("attach_buffer", alias, id=1)
        if flag:
            assert client.success().buffer.read_only
            assert machine.calls("pin")[-1][1] == flag
        else:
            client.failure(INVALID, "cannot pin read-only memory; attach a memfd that is open")


@pytest.mark.parametrize(
    ("settings", "most"), [({}, 8), ({"cluster": 3}, 2), ({"launches_clusters": 0}, 1)]
)
def test_the_size_of_a_cluster_is_asked_for(serve, settings, most):
    with serve(card(**settings), device="cuda:0").connect() as connection:
        x = connection.zeros((4, 1 << 15), np.float32)
        plan = connection.stream().explain(
            "x - max(x, axis=1, keepdims=True)", {"x": x}, {"out": x}
        )
    assert re.findall(r"\bCLUSTER\D+(\d+)", plan[1]) == [str(most)]


def test_a_routine_is_cut_by_the_cost_that_it_states(serve, machine):
    """These arrays are far less than a slice, but each row costs a sector."""
    with serve(card(), device="cuda:0", flags=("--slice-bytes", "32M")).connect() as connection:
        x, y, i = (connection.zeros(1 << 20, t, "device") for t in (np.int8, np.int8, np.int32))
        before = len(machine.calls("launch"))
        connection.stream().run("index_copy(x, i, x)", {"x": x, "i": i}, {"out": y})
    assert len(machine.calls("launch")) - before > 4


def test_other_calls_go_on_while_a_large_workspace_is_made(serve, machine):
    with serve(card(), device="cuda:0").connect() as connection:
        run_a_routine(connection)
        created = len(machine.calls("create"))
        (machine.folder / "slow").touch()
        call = "cumsum(arange(2**25))[-1]", {}, {"out": connection.zeros((), np.int64)}
        kept, dropped = connection.stream(), connection.stream()
        ticket, unwanted = kept.submit(*call), dropped.submit(*call)
        wait_until(lambda: len(machine.calls("create")) > created, "the workspace's order")
        run_a_routine(connection)
        dropped.cancel(unwanted)
        with fails(Status.CANCELLED, "cancel"):
            dropped.wait(unwanted)
        dropped.close()
        (machine.folder / "slow").unlink()
        kept.wait(ticket)


def hang(daemon):
    with daemon.connect() as connection, pytest.raises(KilnError):
        connection.stream().evaluate("x + 1", x=np.ones(4))


ENDINGS = {
    "did not end within 1 s": hang,
    "stuck for 1 s": lambda daemon: os.kill(daemon.worker_pid(), signal.SIGSTOP),
    "signal 6": lambda daemon: os.kill(daemon.worker_pid(), signal.SIGABRT),
    "signal 1 ": lambda daemon: os.kill(daemon.worker_pid(), signal.SIGHUP),
    "signal 3 ": lambda daemon: os.kill(daemon.worker_pid(), signal.SIGQUIT),
}


@pytest.mark.parametrize("reason", ENDINGS)
def test_mps_ends_a_workers_work_before_the_worker_ends(serve, machine, reason):
    daemon = serve(card(mps=1, hangs=1), device="cuda:0", flags=("--hang-seconds", 1))
    daemon.connect().close()
    worker = daemon.worker_pid()
    resource.prlimit(worker, resource.RLIMIT_CORE, (0, 0))
    ENDINGS[reason](daemon)
    wait_until(lambda: "starting another" in daemon.log(), "the worker's end")
    assert machine.calls("terminate_client") == [["77", str(worker)]]
    assert reason in daemon.log()
    assert "MPS" not in daemon.log()


def test_recovery_outlasts_an_mps_that_does_not_answer(serve, machine):
    daemon = serve(card(mps=1), device="cuda:0")
    daemon.connect().close()
    (machine.folder / "deaf").touch()
    os.kill(daemon.worker_pid(), signal.SIGTERM)
    wait_until(lambda: "starting another" in daemon.log(), "the worker's end")
    assert "MPS did not confirm that it ended the worker's work" in daemon.log()


def test_mps_is_never_asked_to_end_a_stranger_with_the_workers_number(serve, machine):
    daemon = serve(card(mps=1), device="cuda:0", environment={"OTHER_NAMESPACE": 1})
    daemon.connect().close()
    os.kill(daemon.worker_pid(), signal.SIGTERM)
    wait_until(lambda: "starting another" in daemon.log(), "the worker's end")
    assert not machine.calls("terminate_client")
    assert "may harm the other clients of MPS" in daemon.log()


def test_the_doctor_warns_of_an_mps_that_would_not_obey(doctor, machine):
    machine.describe(card(mps=1))
    findings = doctor(KILN_MPS_END_SOCKET=machine.folder / "absent")
    assert "cannot use KILN_MPS_END_SOCKET" in details(findings, "warning", "cuda:0")


def test_the_service_joins_mps_and_leaves_it_safely_when_kilnd_dies():
    with contextlib.closing(Systemd()) as systemd:
        machine = systemd.add_mps(card(mps=1))
        systemd.connect("cuda:0").close()
        assert machine.calls("-f") == [["-multiuser-server"]]
        ((_, worker, _),) = machine.calls("context")
        variables = systemd.run("cat", f"/proc/{worker}/environ").stdout.split("\0")
        assert "CUDA_MPS_PIPE_DIRECTORY=/run/kiln-mps" in variables
        systemd.run("nsenter", "-t", worker, "-m", "touch", "/run/kiln-mps/control")
        assert "may harm" not in systemd.log()
        for stranger in "77 1", f"77 {worker} 1", f"77;id {worker}":
            with socket.socket(socket.AF_UNIX) as deputy:
                deputy.connect(str(systemd.root / "run/kiln-mps-end.sock"))
                deputy.sendall(f"terminate_client {stranger}\n".encode())
                assert deputy.recv(100) == b""

        # A stopped worker cannot notice that kilnd has gone, as a busy one would not.
        systemd.run("sh", "-c", f"kill -STOP {worker}; kill -KILL {systemd.show('MainPID')}")
        wait_until(lambda: machine.calls("terminate_client") == [["77", worker]], "the order")
        assert machine.calls("capabilities") == [["0" * 16]]


def test_the_doctor_needs_no_daemon(doctor, machine):
    machine.describe(card(0, cluster=4, pins_read_only=0, mps=1), card(1, **V100), card(2))
    findings = doctor(status=1)
    assert "none.sock" in details(findings, "missing", "daemon")
    assert not Path(os.environ["KILN_SOCKET"]).exists()
    assert re.fullmatch(r"CUDA 13\.0, /.*/libcuda\.so\.1", details(findings, "ok", "driver"))
    assert re.fullmatch(r"1\d\.\d+, /.*/libnvrtc\.so\.1\d", details(findings, "ok", "NVRTC"))
    for words in f"Stand-in H100, 16.0 GiB, {uuid(0)}", "clusters of up to 4", "under MPS":
        assert words in details(findings, "ok", "cuda:0")
    assert "read-only" in details(findings, "missing", "cuda:0")
    assert [each[1] for each in findings if each[0] == "failed"] == ["cuda:1"]
    assert {"cpu", "OpenBLAS", "cuBLASLt", "cuDNN", "cuSOLVER"} <= {each[1] for each in findings}


def test_the_doctor_believes_a_daemon_that_has_the_card(serve, doctor, machine):
    daemon = serve(card(), device="cuda:0")
    daemon.connect().close()
    machine.describe(card(context_error=DEVICE_UNAVAILABLE))
    findings = doctor("--socket", daemon.socket)
    assert "cuda:0: ready" in details(findings, "ok", "daemon")
    assert "exclusive mode" in details(findings, "warning", "cuda:0")


def test_the_doctor_finds_no_fault_with_a_machine_that_has_no_gpu(doctor, machine):
    machine.describe()
    assert "the driver shows none" in details(doctor(), "missing", "GPU")


def test_the_doctor_passes_the_machine_at_hand(kiln, daemon):
    lines = kiln("doctor").splitlines()
    assert any(re.match(rf"ok +{daemon.device} .* GiB", line) for line in lines)
    assert any(re.match(rf"ok +daemon +kilnd .* pid {daemon.pid}$", line) for line in lines)
