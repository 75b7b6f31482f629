"""From the interpreter to compiled kernels, over the stand-in driver and on a GPU."""

import fcntl
import os
from pathlib import Path

import numpy as np
import pytest

import kiln
from support.abi import Status, Tier
from support.binding import KilnError
from support.command import Command
from support.daemons import program, wait_until
from support.faults import faulty_workers
from support.machines import card

LARGE = 1 << 22  # too many elements for the resident interpreter
STORING = "y = exp(sin(x)) * tanh(cos(x)) + log1p(x * x); c = y - mean(y); c / max(abs(c))"


@pytest.fixture
def serve(machine, start_daemon, tmp_path):
    """Over the stand-in, with an empty cache at first, and an interpreter that compiles quickly."""
    machine.describe(card())
    (tmp_path / "cache").mkdir()

    def start(**variables):
        environment = machine.environment | {"KILN_CUDA_TIER": ""} | variables
        return start_daemon("cuda:0", cache_dir=tmp_path / "cache", environment=environment)

    kiln_command = program("kiln")
    with faulty_workers():
        program("kiln").symlink_to(kiln_command)
        yield start


def arrays(connection, length=LARGE):
    x, out = (connection.zeros(length, np.float32, "device") for _ in range(2))
    return {"x": x}, {"out": out}


def compilers_of(daemon):
    threads = Path(f"/proc/{daemon.worker_pid()}/task")
    return [int(pid) for each in threads.glob("*/children") for pid in each.read_text().split()]


def test_a_new_program_runs_at_once_and_is_compiled_when_asked(serve, tmp_path, monkeypatch):
    daemon = serve()
    with daemon.connect() as connection:
        stream, call = connection.stream(), arrays(connection)
        stream.finish_compiling()
        for text in "x + 1", STORING:
            timings = connection.stream().run(text, *call)
            assert (timings.tiers, timings.compile_us) == (Tier.INTERPRETED, 0)
        stream.run("x + 1", *call)
        stream.finish_compiling()
        assert stream.run("x + 1", *call).tiers == Tier.COMPILED
        assert stream.run("x + 1", *arrays(connection, LARGE + 8)).tiers == Tier.COMPILED
        assert "tier=" not in stream.explain("x - 1", *call)[0]

        stream.force_variant("threads=64 tier=interpreted")
        assert stream.run("x + 1", *call).tiers == Tier.INTERPRETED
        variant, _ = stream.explain("x + 1", *call)
        assert "threads=64" in variant
        assert variant.endswith(",tier=interpreted")
        stream.force_variant("tier=jit")
        with pytest.raises(KilnError, match="tier is compiled, interpreted or resident, not 'jit'"):
            stream.run("x + 1", *call)

    np.save(tmp_path / "x.npy", np.zeros(LARGE, np.float32))
    command = Command(tmp_path, KILN_SOCKET=daemon.socket)
    assert command.json("reduce", "max", "x.npy")["tier"] == "interpreted"
    assert command.run("reduce", "min", "x.npy")[1].endswith("; interpreted\n")

    monkeypatch.setenv("KILN_SOCKET", daemon.socket)
    x, timings = kiln.empty_device(LARGE, np.float32), kiln.Timings()
    kiln.evaluate("cumsum(x) * 3", x=x, timings=timings)
    assert timings.tier == "compiled+interpreted"
    kiln.finish_compiling()
    kiln.evaluate("cumsum(x) * 3", x=x, timings=timings)
    assert timings.tier == "compiled"

    with serve().connect() as connection:
        stream, call = connection.stream(), arrays(connection)
        assert stream.run("x + 1", *call).tiers == Tier.INTERPRETED
        wait_until(lambda: stream.run("x + 1", *call).tiers == Tier.COMPILED, "the cached kernel")


def test_a_call_in_pieces_is_compiled_when_asked(serve):
    """It runs the plan that stores nothing, which a whole call would not choose."""
    with serve().connect() as connection:
        stream, x = connection.stream(), np.zeros(LARGE, np.float32)
        stream.finish_compiling()
        call = STORING, {"x": x}, {"out": x.copy()}
        assert stream.run(*call).tiers == Tier.INTERPRETED
        stream.finish_compiling()
        assert stream.run(*call).tiers == Tier.COMPILED


@pytest.mark.parametrize("shirks", [0, 1], ids=["prompt", "leaving"])
def test_a_resident_team_gets_every_message(serve, machine, shirks):
    """The stand-in checks each message, and the ring wraps round several times."""
    machine.describe(card(shirks=shirks))
    with serve(KILN_CUDA_TIER="resident").connect() as connection:
        stream = connection.stream()
        for length in 10, 100_000:
            both = {name: connection.zeros(length, np.int32, "device") for name in "ab"}
            steps = 35 * "b[1:] = a[:0:-1] + 1; a[1:] = b[:0:-1] + 1\n"
            for _ in range(5):
                assert stream.run(steps, both, both).tiers == Tier.RESIDENT
        assert sum(int(tasks) for tasks, _ in machine.calls("message")) == 700
        connection.buffer(4096, "host").release()
        wait_until(lambda: machine.calls("unpin"), "the buffer to be freed")
        stream.run("sum(a)", {"a": both["a"]}, {"out": both["b"][0, ...]})
        assert machine.calls("message")[-1] == ["1", "welcome"]


def test_interpreted_pairs_are_priced_by_their_loads(serve, machine):
    """Their compiled kernel would be one launch, and the smaller a light one."""
    with serve().connect() as connection:
        stream = connection.stream()
        stream.finish_compiling()

        def distances(rows, width):
            x = connection.zeros((rows, width), np.float32, "device")
            out = connection.zeros((rows, rows), np.float32, "device")
            return "sum((x[:, None] - x)**2, axis=-1)", {"x": x}, {"out": out}

        small = distances(256, 64)
        tickets = [stream.submit(*small) for _ in range(40)]
        assert {stream.wait(ticket).tiers for ticket in tickets} == {Tier.INTERPRETED}
        before = len(machine.calls("launch"))
        assert stream.run(*distances(1024, 1024)).tiers == Tier.INTERPRETED
        assert len(machine.calls("launch")) - before >= 10


def test_nothing_waits_for_the_interpreter_to_be_compiled(serve, tmp_path):
    """Holding the cache's lock is what another daemon does while it compiles."""
    turn = os.open(tmp_path / "cache", os.O_RDONLY)
    fcntl.flock(turn, fcntl.LOCK_EX)
    daemon = serve()
    with daemon.connect() as connection:
        stream = connection.stream()
        assert stream.run("x + 1", *arrays(connection)).tiers == Tier.COMPILED
        with pytest.raises(KilnError) as late:
            stream.finish_compiling(1000)
        assert late.value.status == Status.TIMEOUT
    (compiler,) = wait_until(lambda: compilers_of(daemon), "the compiler")
    wait_until(lambda: os.getpriority(os.PRIO_PROCESS, compiler) >= 10, "it to give way")
    daemon.stop()
    os.close(turn)
    assert not Path(f"/proc/{compiler}").exists()


def test_an_idle_daemon_compiles_a_usual_routine(serve, machine):
    daemon = serve(KILN_CUDA_TIER="compiled", KILN_CUDA_AHEAD=1)
    wait_until(lambda: len(machine.calls("load")) > 1, "a kernel after the trial one")
    with daemon.connect() as connection:
        x, out = (connection.zeros(LARGE + 5, dtype, "device") for dtype in (np.bool_, np.int64))
        assert connection.stream().run("cumsum(x)", {"x": x}, {"out": out}).compile_us == 0


@pytest.mark.parametrize(
    ("variable", "words"),
    [("KILN_CUDA_TIER", "is compiled, interpreted or resident"), ("KILN_CUDA_AHEAD", "")],
)
def test_a_wrong_setting_is_named(serve, variable, words):
    with pytest.raises(KilnError, match=f"{variable} {words}"):
        serve(**{variable: "7"}).connect()


def test_finishing_compiling_changes_no_result(connection):
    stream, x = connection.stream(), np.random.default_rng(0).random(LARGE, np.float32)
    before = stream.evaluate(STORING, x=x)["out"]
    stream.finish_compiling()
    after = np.empty_like(x)
    tiers = stream.run(STORING, {"x": x}, {"out": after}).tiers
    assert after.tobytes() == before.tobytes()
    if connection.device == "cpu":
        assert not tiers
    elif not os.environ.get("KILN_CUDA_TIER") and not os.environ.get("KILN_TEST_VARIANT"):
        assert tiers == Tier.COMPILED
