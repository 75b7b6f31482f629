#!/usr/bin/env python3
"""Times calls through Kiln beside programs that call CUDA themselves, on the first GPU.

The GPU must be otherwise idle. CUB comes from NVIDIA's cuda-cccl package. MPS runs as an ordinary
process with a pipe directory of its own, and no setting of the card is changed.
"""

import argparse
import contextlib
import dataclasses
import json
import math
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

import programs
from programs import output_of
from tilebench.daemon import comes_true, end_gently, private_daemon

PROCESSES, MAX_PROCESSES = 12, 256
FILE_ELEMENTS = 2**30
CROSSOVER_POWERS = (12, 14, 16, 18, 20, 22, 24, 26)
QUIET_SECONDS = 0.7  # longer than a worker waits before it compiles ahead
MPS_CONTROL = "nvidia-cuda-mps-control"

Figures = dict[str, Any]


def ask_gpu(fields: str) -> str:
    query = (f"--query-gpu={fields}", "--format=csv,noheader,nounits")
    return output_of("nvidia-smi", "-i", 0, *query).strip()


@contextlib.contextmanager
def running_from(first_line: bytes, *command: object) -> Iterator[None]:
    """Enters once the command has printed that line."""
    words = [str(word) for word in command]
    with subprocess.Popen(words, stdout=subprocess.PIPE) as process:
        try:
            if not process.stdout or process.stdout.readline() != first_line + b"\n":
                sys.exit(f"{' '.join(words)} failed")
            yield
        finally:
            end_gently(process)


def tell_mps(order: str) -> str:
    return subprocess.run(
        [MPS_CONTROL],
        input=f"{order}\n",
        text=True,
        capture_output=True,
        timeout=programs.RUN_SECONDS,
        check=False,
    ).stdout


@contextlib.contextmanager
def mps() -> Iterator[None]:
    """Processes that start meanwhile share the GPU through it."""
    with (
        tempfile.TemporaryDirectory(prefix="kiln-") as pipes,
        mock.patch.dict(os.environ, CUDA_MPS_PIPE_DIRECTORY=pipes, CUDA_MPS_LOG_DIRECTORY=pipes),
        subprocess.Popen(
            [MPS_CONTROL, "-f"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        ) as control,
    ):
        if not comes_true(Path(pipes, "control").exists, control):
            end_gently(control)
            sys.exit(f"{MPS_CONTROL} did not start")
        try:
            yield
            if not tell_mps("get_server_list").strip().isdigit():
                sys.exit("no client went through MPS")
        finally:
            tell_mps("quit")


def median_seconds(runs: int, expected: float, *command: object) -> float:
    """Of a whole command that prints a sum."""
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        printed = float(output_of(*command))
        times.append(time.perf_counter() - start)
        if not math.isclose(printed, expected, rel_tol=1e-5):
            sys.exit(f"{command[0]} printed {printed}, not {expected}")
    return statistics.median(times)


def ticks_of(parents: set[int]) -> dict[int, int]:
    """The processor time of each of those processes, and of their children."""
    ticks = {}
    for path in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            fields = path.read_text().rpartition(")")[2].split()
            if parents & {int(path.parent.name), int(fields[1])}:
                ticks[int(path.parent.name)] = sum(map(int, fields[11:15]))
    return ticks


@dataclasses.dataclass
class Bench:
    arguments: argparse.Namespace
    folder: Path

    @property
    def caches(self) -> Path:
        return Path(self.arguments.cache or self.folder)

    def daemon(
        self, devices: str = "cuda:0", build: Path | None = None, cache: Path | None = None
    ) -> contextlib.AbstractContextManager[object]:
        cache = cache or (self.caches / "other" if build else self.new_cache(self.caches / "warm"))
        command = ((build or self.arguments.build) / "bin/kilnd", "--cache-dir", cache)
        return private_daemon(command, devices, self.folder / "log")

    def new_cache(self, folder: Path) -> Path:
        """It starts with only what a daemon compiles before any call."""
        ahead = self.caches / "ahead"
        if not ahead.exists():
            with self.daemon(cache=ahead):
                self.wait_until_quiet()
        return folder if folder.exists() else shutil.copytree(ahead, folder)

    def wait_until_quiet(self) -> None:
        """An idle worker compiles and loads the usual kernels and libraries."""
        self.kiln("memory", "--processes", 1)
        status = json.loads(output_of(self.arguments.build / "bin/kiln", "status", "--json"))
        workers = {device["worker_pid"] for device in status["devices"]}
        deadline = time.monotonic() + programs.COMPILE_SECONDS
        while time.monotonic() < deadline:
            before = ticks_of(workers)
            time.sleep(QUIET_SECONDS)
            after = ticks_of(workers)  # a compiler may be waiting for a core, or for its turn
            if set(after) == workers and sum(after.values()) - sum(before.values()) <= 1:
                return
        sys.exit(f"a worker is still busy after {programs.COMPILE_SECONDS} s with no calls")

    def kiln(self, *words: object) -> list[Figures]:
        length = () if "--ms" in words else ("--ms", self.arguments.ms)
        command = (self.arguments.build / "bin/kiln", "bench", "--calls", "--json", *length, *words)
        return list(json.loads(output_of(*command))["cases"])

    def peer(self, case: str) -> Figures:
        command = (self.arguments.peers / "call_peers", case, self.arguments.ms, PROCESSES)
        return dict(json.loads(output_of(*command)))


def row(name: str, ours: float, theirs: float | None = None) -> None:
    print_row(name, *map(show, (ours,) if theirs is None else (ours, theirs, ours / theirs)))


def show(figure: float) -> str:
    return f"{figure:,.0f}" if figure >= 1000 else f"{figure:.3g}"


def print_row(name: str, *cells: str) -> None:
    print(f"{name:<58}{''.join(f'{cell:>12}' for cell in cells)}".rstrip(), flush=True)


def small(bench: Bench) -> None:
    with bench.daemon():
        total, triad = bench.kiln("sum", "triad")
    cub = bench.peer("sum")
    version = f"CUB {cub['cub'] // 100000}.{cub['cub'] // 100 % 1000}"
    row(f"sum of 2^16, µs; {version}", total["p50_us"], cub["p50_us"])
    mapped = bench.peer("mapped-sum")
    row("  CUB storing into host memory", total["p50_us"], mapped["p50_us"])
    row("triad of 2^16, µs", triad["p50_us"], bench.peer("triad")["p50_us"])


def new(bench: Bench) -> None:
    with bench.daemon(cache=bench.new_cache(bench.folder / "new")):
        bench.wait_until_quiet()
        (case,) = bench.kiln("new-programs")
    added = {each["program"]: each["first_us"] - each["warm_us"] for each in case["programs"]}
    row(f"first call of {len(added)} new programs, median µs over warm", case["p50_us"])
    row("  how many add 10 ms or less", sum(us <= 10_000 for us in added.values()))
    for program in sorted(added, key=added.__getitem__)[-8:]:
        row(f"  µs for {program[-48:]}", added[program])


def tiers(bench: Bench) -> None:
    command = (bench.arguments.build / "bin/kiln", "bench", "--json", "--size", "2^24")
    sides, cache = [], bench.new_cache(bench.caches / "warm")
    for tier in "interpreted", "compiled":
        with mock.patch.dict(os.environ, KILN_CUDA_TIER=tier), bench.daemon(cache=cache):
            sides.append(json.loads(output_of(*command, "--samples", 9))["cases"])
    for ours, theirs in zip(*sides, strict=True):
        name = f"{ours['name']} of 2^24 {ours['dtype']}"
        if "tier=interpreted" not in ours["variant"]:
            sys.exit(f"{name} was not interpreted")
        if ours["results"] != theirs["results"]:
            sys.exit(f"{name} gave {ours['results']} interpreted, and {theirs['results']} compiled")
        row(f"{name}, interpreted, GB/s; compiled", ours["gb_per_s"], theirs["gb_per_s"])


def chains(bench: Bench) -> None:
    with bench.daemon():
        phases, calls = bench.kiln("phases", "chain")
    launch, node = (bench.peer(case)["p50_us"] / 100 for case in ("launches", "graph"))
    row("100 dependent phases, µs each; plain launches", phases["step_us"], launch)
    row("  a CUDA graph", phases["step_us"], node)
    row("  as calls on a stream; plain launches", calls["step_us"], launch)


def neighbours(bench: Bench) -> None:
    """What small calls cost large work, in the daemon and outside it."""
    floods, rounds, batches = [], [], []
    paced = (bench.arguments.build / "bin/kiln", "bench", "--calls", "paced", "--ms", "10000")
    for build in (None, bench.arguments.against) if bench.arguments.against else (None,):
        with bench.daemon(build=build):
            flood, _ = bench.kiln("flood", "paced")
            with subprocess.Popen(paced, stdout=subprocess.DEVNULL) as caller:
                batches.append(1e6 / bench.peer("batches")["p50_us"])
                if caller.poll() is not None:
                    sys.exit("the paced calls ended before the other program did")
                end_gently(caller)
        floods.append(flood["calls_per_s"])
        rounds.append(flood["rounds_beside"] * 1000 / bench.arguments.ms)
    row("a flood beside small calls, calls/s; the other build", *floods)
    row("  the small calls", *rounds)
    row("another program beside a call a ms, batches/s; likewise", *batches)


def crowd(bench: Bench) -> None:
    unused_mib = float(ask_gpu("memory.used"))
    with bench.daemon():
        ours, mixed, memory, pipelined = bench.kiln("crowd", "mixed", "memory", "pipelined")
        many = min(3 * len(os.sched_getaffinity(0)), MAX_PROCESSES)
        (packed,) = bench.kiln("crowd", "--processes", many)
    own = bench.peer("crowd")
    with mps():
        shared = bench.peer("crowd")
    rate = ours["calls_per_s"]
    row(f"{PROCESSES} processes, calls/s; own contexts", rate, own["calls_per_s"])
    row("  under MPS", rate, shared["calls_per_s"])
    row("  median, µs; under MPS", ours["p50_us"], shared["p50_us"])
    row("  p99, µs; under MPS", ours["p99_us"], shared["p99_us"])
    row("  with a program each, calls/s; under MPS", mixed["calls_per_s"], shared["calls_per_s"])
    row("  their p99, µs; under MPS", mixed["p99_us"], shared["p99_us"])
    row("  16 in flight from each, calls/s", pipelined["calls_per_s"])
    used = [figures["memory_mib"] - unused_mib for figures in (memory, own)]
    row("  GPU memory, MiB; own contexts", used[0], used[1])
    row(f"{many} processes, calls/s", packed["calls_per_s"])
    row("  p99, µs", packed["p99_us"])


def start(bench: Bench) -> None:
    program = bench.arguments.peers / "first_result"
    # The daemon keeps the driver awake for the peer too.
    with bench.daemon():
        (ours,) = bench.kiln("start")
        times = [first_line_seconds(program, program.with_suffix(".cubin")) for _ in range(3)]
    theirs = statistics.median(times) * 1e3
    row("new process to a result, ms; Driver API", ours["p50_us"] / 1e3, theirs)


def first_line_seconds(*command: object) -> float:
    """Leaves out the time that a context takes to end."""
    begun = time.perf_counter()
    with running_from(b"6", *command):
        return time.perf_counter() - begun


def host(bench: Bench) -> None:
    with bench.daemon():
        total, scale = bench.kiln("host-sum", "host-scale")
    for name, ours, peer in (
        ("sum of 1 GiB on the host, GB/s; pinned copy", total, "upload"),
        ("transform of it, GB/s each way; copies both ways", scale, "both-ways"),
    ):
        row(name, ours["gb_per_s"], bench.peer(peer)["gb_per_s"])


def file(bench: Bench) -> None:
    path = bench.folder / "large.npy"
    block = np.random.default_rng(0).random(2**20, np.float32)
    repeats = FILE_ELEMENTS // block.size
    with path.open("wb") as saved:
        header = {"descr": "<f4", "fortran_order": False, "shape": (FILE_ELEMENTS,)}
        np.lib.format.write_array_header_1_0(saved, header)
        for _ in range(repeats):
            saved.write(block.data)
    expected = repeats * float(block.sum(dtype=np.float64))

    kiln = (bench.arguments.build / "bin/kiln", "reduce", "sum", path)
    with bench.daemon():
        ours = median_seconds(3, expected, *kiln)
    script = "import sys, numpy; print(numpy.load(*sys.argv[1:]).sum())"
    read, mapped = (
        median_seconds(3, expected, sys.executable, "-c", script, path, *mmap_mode)
        for mmap_mode in ([], ["r"])
    )
    path.unlink()
    row("kiln reduce sum of a 4 GiB file, s; NumPy", ours, read)
    row("  NumPy mapping the file", ours, mapped)


def idle(bench: Bench) -> None:
    with bench.daemon("cuda:0,cpu"):
        bench.wait_until_quiet()
        cores, gpu = bench.kiln("idle", "idle-gpu", "--ms", 1000)
    row("idle with 100 connections, % of a core", cores["core_percent"])
    row("  after small calls, % of the time that a kernel runs", gpu["gpu_percent"])


def bystander(bench: Bench) -> None:
    cases = ("sum", "bystander", "beside-compiles", "beside-pinning", "beside-allocating")
    with bench.daemon():
        results = bench.kiln(*cases)
    print_row("\nA small sum beside another client, µs", "p50", "p99", "p99.9", "max", "its rounds")
    for case in results:
        times = (show(case[f"{key}_us"]) for key in ("p50", "p99", "p999", "max"))
        print_row(f"  {case['name']}", *times, show(case.get("rounds_beside", 0)))


def busy(bench: Bench) -> None:
    print_row(f"\n{PROCESSES} processes while another keeps the GPU busy", "calls/s", "p50", "p99")
    for name, sharing in (("without MPS", contextlib.nullcontext), ("both under MPS", mps)):
        with sharing(), bench.daemon():
            bench.kiln("triad", "--ms", 1)
            with running_from(b"{}", bench.arguments.peers / "call_peers", "busy", 1, 1):
                (ours,) = bench.kiln("crowd")
        print_row(f"  {name}", *(show(ours[key]) for key in ("calls_per_s", "p50_us", "p99_us")))


def numpy_seconds(case: str, power: int) -> float:
    x = (np.arange(2**power) % 16).astype(np.float32)
    out = x.copy()
    calls: dict[str, Callable[[], object]] = {
        "host-sum": x.sum,
        "host-scale": lambda: np.multiply(3, x, out=out),
        "host-maths": lambda: np.add(np.exp(np.sin(x)) * np.log(x + 3), np.tanh(x / 3), out=out),
    }
    return statistics.median(timeit.repeat(calls[case], number=1, repeat=max(3, 50 - 2 * power)))


def crossover(bench: Bench) -> None:
    cases = ("host-sum", "host-scale", "host-maths")
    sizes = ("--size", ",".join(f"2^{power}" for power in CROSSOVER_POWERS), "--ms", 20)
    with bench.daemon("cuda:0,cpu"):
        gpu, cpu = (bench.kiln(*cases, *sizes, "--device", on) for on in ("cuda:0", "cpu"))
    print_row("\nHost arrays of float32, µs", "Kiln, GPU", "Kiln, CPU", "NumPy")
    for on_gpu, on_cpu in zip(gpu, cpu, strict=True):
        name, size = on_gpu["name"], on_gpu["size"]
        times = (on_gpu["p50_us"], on_cpu["p50_us"], numpy_seconds(name, int(size[2:])) * 1e6)
        print_row(f"  {name} {size}", *map(show, times))


ROWS = small, new, tiers, chains, crowd, neighbours, start, host, file, idle
PARTS = {part.__name__: part for part in (*ROWS, bystander, busy, crossover)}


def build_peers(folder: Path, cccl: Path | None) -> None:
    first = folder / "first_result"
    programs.nvcc("first_result.cu", first.with_suffix(".cubin"), "-arch=native", "-cubin")
    programs.nvcc("first_result.cu", first, "-O2", "-x", "c", "-cudart", "none", "-lcuda")
    programs.build_with_cub("call_peers.cu", folder / "call_peers", cccl, f"-I{programs.ROOT}")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}")
    programs.add_build_option(parser)
    parser.add_argument("--against", type=programs.build_folder, help="another build, as a peer")
    parser.add_argument("--cache", type=Path, help="a folder that keeps kernels between runs")
    parser.add_argument("--peers", type=Path, help="their folder; they are built there if missing")
    programs.add_cccl_option(parser)
    parser.add_argument("--ms", type=int, default=500, help="how long each case is timed")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"there is no part {min(unknown)}; there are {', '.join(PARTS)}")
    arguments.peers = (arguments.peers or arguments.build / "call-peers").resolve()
    return arguments


def main() -> None:
    arguments = parse_arguments()
    os.environ["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID"  # as nvidia-smi numbers them
    try:
        card = ask_gpu("name,driver_version")
        if not (arguments.peers / "call_peers").exists():
            build_peers(arguments.peers, arguments.cccl)
        print(f"{card}; {len(os.sched_getaffinity(0))} cores; NumPy {np.__version__}")
        print_row("Case; peer", "Kiln", "peer", "ratio")
        with tempfile.TemporaryDirectory(prefix="kiln-") as folder:
            bench = Bench(arguments, Path(folder))
            for name in arguments.parts or PARTS:
                PARTS[name](bench)
    except FileNotFoundError as error:
        sys.exit(f"{error.filename} is missing")


if __name__ == "__main__":
    main()
