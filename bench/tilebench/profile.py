"""Captures a report of Nsight Compute for each operator and dtype, at its largest case.

It goes on where an earlier run stopped. The exit status is 1 if a pair has no valid report.
"""

import argparse
import functools
import os
import platform
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import kiln

from . import ncu
from .capture import Capture
from .case import Case
from .catalogue import CASES, add_patterns, select
from .kiln_side import KilnSide
from .manifest import Manifest, sha256, summary

SHORT_DTYPES = {"float16": "fp16", "bfloat16": "bf16", "float32": "fp32", "float8_e4m3fn": "fp8"}


def report_name(case: Case) -> str:
    return f"{case.operator.name}/kiln_{SHORT_DTYPES.get(case.dtype, case.dtype)}.ncu-rep"


BY_REPORT = {report_name(case): case for case in CASES if case.end == "largest"}
kiln_side = functools.cache(KilnSide)


def prepare(name: str) -> tuple[str, Callable[[], object]]:
    case = BY_REPORT[name]
    kiln.release_memory()
    call = kiln_side().calls(case, case.make_inputs())["kiln"]
    call.results()
    return call.variant(), functools.partial(call.sample, 1)


def environment() -> dict[str, str]:
    tools = {name: shutil.which(name) for name in ("ncu", "nvidia-smi", "kiln", "kilnd")}
    if missing := [name for name, path in tools.items() if not path]:
        raise SystemExit(f"{' and '.join(missing)} must be on PATH")
    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    if visible := os.environ.get("CUDA_VISIBLE_DEVICES"):
        query.append(f"--id={visible.split(',')[0]}")
    gpu, driver = subprocess.check_output(query, text=True).splitlines()[0].split(", ")
    worker = Path(tools["kilnd"] or "").resolve().parents[1] / "libexec/kiln/kiln-worker-cuda"
    return {
        "gpu": gpu,
        "driver": driver,
        "ncu": re.findall(r"Version (\S+)", ncu.run("--version"))[0],
        "kiln": kiln.__version__,
        "worker_sha256": sha256(worker),
        "system": platform.platform(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_patterns(parser)
    parser.add_argument(
        "--folder", type=Path, default=Path("build/profiles"), help="(default: %(default)s)"
    )
    parser.add_argument("--metrics", choices=ncu.METRIC_SETS, default="basic")
    parser.add_argument("--stall-seconds", type=float, default=60, help="for one call's capture")
    parser.add_argument("--session-pairs", type=int, default=28, help="what one stall can undo")
    arguments = parser.parse_args()
    if arguments.session_pairs < 1:
        parser.error("--session-pairs must be at least 1")

    cases = [case for case in select(arguments.patterns) if case.operator.in_tilebench]
    wanted = [report_name(case) for case in cases if case.end == "largest"]
    if not wanted:
        parser.error("only the largest cases of TileBench's pairs are profiled")
    found = environment()
    manifest = Manifest(arguments.folder / re.sub(r"\W+", "_", found["gpu"]), found)
    pending = [name for name in wanted if not manifest.has(name)]
    for name in pending:
        case = BY_REPORT[name]
        manifest.entries[name] = {
            "operator": case.operator.name,
            "dtype": case.dtype,
            "size": case.size_text,
        }
    capture = Capture(manifest, prepare, arguments.stall_seconds)
    for first in range(0, len(pending), arguments.session_pairs):
        capture.run(pending[first : first + arguments.session_pairs], arguments.metrics)
    print(summary(manifest.folder / "manifest.json"))
    sys.exit(not all(map(manifest.has, wanted)))


if __name__ == "__main__":
    main()
