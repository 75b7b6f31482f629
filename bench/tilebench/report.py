"""Makes the tables of docs/benchmark.md from the benchmark's JSON."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .markdown import add_into_option, publish, table
from .results import (
    ENDS,
    KILN_FAULTS,
    MEMORY_BOUND,
    PAIRS,
    TROUBLES,
    Results,
    Row,
    blaming,
    mean_speed_ups,
    merge,
    read_json,
)


def _us(value: float | None) -> str:
    return "" if value is None else f"{value:,.{1 if value < 1000 else 0}f}"


def _ratio(value: float | None) -> str:
    return "" if value is None else f"{value:.2f}"


def _percent(value: float | None) -> str:
    return "" if value is None else f"{value:.0%}"


def progress_line(record: dict[str, Any]) -> str:
    times = ", ".join(
        f"{name} {us:.1f}" for name, us in (record["us"] | record["peers_us"]).items()
    )
    trouble = [str(record[key]) for key in TROUBLES if key in record]
    return "; ".join(
        [f"{record['operator']}/{record['dtype']}/{record['size']}: {times}", *trouble]
    )


def _device_text(device: dict[str, Any]) -> str:
    us = device["us"]
    peaks = ", ".join(f"{unit} {rate / 1e6:,.0f}" for unit, rate in device["flops_per_us"].items())
    lines = [
        f"{device['gpu']}, Kiln {device['kiln']}, PyTorch {device['torch']}.",
        f"A large copy moves {device['bytes_per_us'] / 1e3:,.0f} GB/s, "
        f"and an empty kernel reads {us['empty_kernel']:.2f} µs.",
        f"Large products reach these TFLOP/s: {peaks}.",
    ]
    if "small_copy_by_kiln" in us:
        lines.append(
            f"A copy of 1 MiB reads {us['small_copy_by_kiln']:.2f} µs on Kiln's timer "
            f"and {us['small_copy']:.2f} µs on that of the peers."
        )
    return "\n".join(lines)


def _means_table(rows: Sequence[Row]) -> str:
    lines = []
    groups = {"Memory-bound": (True,), "The rest": (False,), "All": (True, False)}
    for end in "largest", "smallest":
        for group, kinds in groups.items():
            members = [
                row
                for row in rows
                if row["in_tilebench"] and row["end"] == end and row.speed_up()
                if (row["family"] in MEMORY_BOUND) in kinds
            ]
            if means := mean_speed_ups(members):
                lines.append([f"{group}, {end} case", str(len(members)), *map(_ratio, means)])
    heads = "Geometric mean of the speed-ups", "Pairs:", "Over pairs:", "Over operators:"
    return table(heads, lines)


_HEADS = "Kiln µs:", "PyTorch µs:", "Its fastest form", "Speed-up:", "Floor µs:", "Of floor:"


def _cells(row: Row) -> list[str]:
    return [
        _us(row.kiln_us),
        _us(row.peer_us),
        row.peer or "",
        _ratio(row.speed_up()),
        _us(row.floor_us),
        _percent(row.share_of_floor()),
        _percent(row.share_of_copy()) if row["family"] in MEMORY_BOUND else "",
    ]


def _pairs_table(rows: Sequence[Row]) -> str:
    smallest = {row.name: row for row in rows if row["end"] == "smallest"}
    lines = []
    for row in rows:
        if row["in_tilebench"] and row["end"] == "largest":
            small = smallest.get(row.name)
            ends = f"{_us(small.kiln_us)} / {_us(small.peer_us)}" if small else ""
            lines.append([row["operator"], row["dtype"], *_cells(row), row.kernel, ends])
    heads = "Operator", "dtype", *_HEADS, "Of copy:", "Kernel", "Smallest: Kiln / PyTorch µs:"
    return f"{len(lines)} of the {PAIRS} pairs, at the largest case.\n\n{table(heads, lines)}"


def _others_table(rows: Sequence[Row]) -> str:
    lines = [
        [row["operator"], row["dtype"], row["size"], *_cells(row), _us(row["us"].get("by hand"))]
        for row in rows
        if not row["in_tilebench"] or ("by hand" in row["us"] and row["end"] == "largest")
    ]
    return table(("Operator", "dtype", "Size", *_HEADS, "Of copy:", "By hand µs:"), lines)


def page(results: Results) -> str:
    rows = [Row(record, results["device"]) for record in results["cases"]]
    if strange := {row["end"] for row in rows} - set(ENDS):
        raise ValueError(f"no table would show a case whose end is {strange.pop()!r}")
    parts = [
        _device_text(results["device"]),
        _means_table(rows),
        "### TileBench's pairs",
        _pairs_table(rows),
        "### Other operators, and programs typed by hand",
        _others_table(rows),
    ]
    faults = [
        f"- {row.name} {row['size']}: {fault}"
        for row in rows
        for fault in KILN_FAULTS
        if fault in row.record
    ]
    if faults:
        parts += "### Kiln's faults, which the means leave out", "\n".join(faults)
    failures = [
        f"- {row.name} {row['size']}, {peer}: `{cause}`"
        for row in rows
        for peer, cause in row.record.get("failed_peers", {}).items()
    ]
    if failures:
        parts += "### Forms that PyTorch could not run", "\n".join(failures)
    return "\n\n".join(parts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("json", type=Path, nargs="+", help="of one run, or of several to merge")
    add_into_option(parser)
    arguments = parser.parse_args()
    runs = [read_json(path, "device", "cases") for path in arguments.json]
    with blaming(*arguments.json):
        text = page(merge(runs))
    publish(text, arguments.into)


if __name__ == "__main__":
    main()
