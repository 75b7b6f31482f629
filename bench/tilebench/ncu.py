"""Running Nsight Compute, and reading its reports."""

import csv
import re
import subprocess
from pathlib import Path
from typing import Any

REQUIRED = {
    "duration_ns": "gpu__time_duration.sum",
    "instructions": "smsp__inst_executed.sum",
    "registers": "launch__registers_per_thread",
}
OPTIONAL = {
    "dram_percent": "gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed",
    "sm_percent": "sm__throughput.avg.pct_of_peak_sustained_elapsed",
    "occupancy_percent": "sm__warps_active.avg.pct_of_peak_sustained_active",
}
# From the largest down. Each also takes the required metrics, which alone need no replay.
METRIC_SETS = {
    "full": ["--set", "full"],
    "basic": [f"--section={name}" for name in ("SpeedOfLight", "LaunchStats", "Occupancy")],
    "least": [],
}


class ReportError(Exception):
    pass


def capture_prefix(report: Path, metric_set: str) -> list[str]:
    """For kilnd. Its worker turns the profiler on for the kernels of a kiln_measure() alone."""
    return [
        *("ncu", "--clock-control", "none", "--target-processes", "all"),
        *("--profile-from-start", "off", "--export", str(report)),
        *("--metrics", ",".join(REQUIRED.values()), *METRIC_SETS[metric_set]),
    ]


def launches_in(log: Path) -> int:
    return len(re.findall(rb"==PROF== Profiling ", log.read_bytes()))


def run(*arguments: object) -> str:
    done = subprocess.run(["ncu", *map(str, arguments)], capture_output=True, text=True)
    if done.returncode:
        raise ReportError(f"ncu failed: {(done.stdout + done.stderr).strip()[-300:]}")
    return done.stdout


def cut(session: Path, launches: range, report: Path) -> None:
    if not launches:
        raise ReportError("no kernel was captured")
    report.parent.mkdir(parents=True, exist_ok=True)
    which = "--launch-skip", launches.start, "--launch-count", len(launches)
    run("--import", session, *which, "--export", report, "--force-overwrite")


def _number(text: str | None) -> float:
    try:
        return float((text or "").replace(",", ""))
    except ValueError:
        return float("nan")


def parse_kernels(text: str) -> list[dict[str, Any]]:
    """From a raw page in CSV, whose second line has the units."""
    lines = [line for line in text.splitlines() if line.startswith('"')]
    kernels = []
    for row in list(csv.DictReader(lines))[1:]:
        kernel = {"name": row["Kernel Name"], "grid": row["Grid Size"], "block": row["Block Size"]}
        for key, metric in (REQUIRED | OPTIONAL).items():
            value = _number(row.get(metric))
            if key in REQUIRED and not value > 0:
                raise ReportError(f"the kernel {kernel['name']} lacks {metric}")
            if value >= 0:
                kernel[key] = value
        kernels.append(kernel)
    return kernels


def read_kernels(report: Path, count: int) -> list[dict[str, Any]]:
    metrics = ",".join((REQUIRED | OPTIONAL).values())
    page = run(
        "--import", report, "--page=raw", "--csv", "--print-units=base", "--metrics", metrics
    )
    kernels = parse_kernels(page)
    if len(kernels) != count:
        raise ReportError(f"the report has {len(kernels)} of the call's {count} kernels")
    return kernels
