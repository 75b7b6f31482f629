"""Makes the tables of docs/benchmark.md from the benchmark's JSON."""

import argparse
import dataclasses
import json
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from .markdown import replace_section, table

Results = dict[str, Any]

PAIRS = 110
LIBRARIES = ("cuBLASLt", "cuDNN", "CUB")
MEMORY_BOUND = ("element-wise", "row norm", "reduction", "movement", "stencil", "selection")
NEAR_COPY_RATE = ("element-wise", "row norm", "movement")
LEAST_SPEED_UPS = {
    "product": 0.95,
    "convolution": 0.95,
    "causal attention": 0.95,
    "sort": 1.0,
    "linear attention": 1.3,
    "sparse attention": 1.5,
    "packed product": 0.8,
}
SAME_SPEED = 0.97  # two timings of one kernel differ by up to this


def kernel_maker(variant: str) -> str:
    """From kiln_explain()'s text."""
    return ", ".join(name for name in LIBRARIES if name in variant) or "ours"


@dataclasses.dataclass(frozen=True)
class Row:
    """One case. A figure is None where a side that it needs has not run."""

    record: dict[str, Any]
    device: dict[str, Any]

    def __getitem__(self, key: str) -> Any:
        return self.record[key]

    @property
    def name(self) -> str:
        return f"{self['operator']} {self['dtype']}"

    @property
    def kiln_us(self) -> float | None:
        """A wrong result has no time."""
        return None if "wrong" in self.record else self["us"].get("kiln")

    @property
    def peer(self) -> str | None:
        return min(self["peers_us"], key=self["peers_us"].get, default=None)

    @property
    def peer_us(self) -> float | None:
        return min(self["peers_us"].values(), default=None)

    @property
    def floor_us(self) -> float:
        moving = self["bytes"] / self.device["bytes_per_us"]
        return float(max(moving, self["flops"] / self.device["flops_per_us"][self["unit"]]))

    def _over_kiln(self, us: float | None) -> float | None:
        return us / self.kiln_us if us and self.kiln_us else None

    def speed_up(self) -> float | None:
        return self._over_kiln(self.peer_us)

    def share_of_floor(self) -> float | None:
        return self._over_kiln(self.floor_us)

    def share_of_copy(self) -> float | None:
        return self._over_kiln(self["us"]["copy"])

    def speed_by_hand(self) -> float | None:
        return self.kiln_us / self["us"]["by hand"] if self.kiln_us else None

    @property
    def kernel(self) -> str:
        if faults := [fault for fault in ("wrong", "missing") if fault in self.record]:
            return f"**{faults[0]}**"
        return kernel_maker(self["variant"]) if "variant" in self.record else ""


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
    trouble = [str(record[key]) for key in ("wrong", "missing", "failed_peers") if key in record]
    return "; ".join(
        [f"{record['operator']}/{record['dtype']}/{record['size']}: {times}", *trouble]
    )


def _at_least(
    goal: str, least: float, rows: Sequence[Row], figure: Callable[[Row], float | None]
) -> Iterator[list[str]]:
    """A case that lacks the figure counts as a miss."""
    figures = {f"{row.name} {row['size']}": figure(row) for row in rows}
    known = {name: value for name, value in figures.items() if value is not None}
    if not known:
        return
    misses = [f"{name} ({value:.3f})" for name, value in known.items() if value < least]
    if lacking := len(figures) - len(known):
        misses.append(f"{lacking} with no figure")
    verdict = f"**no**: {', '.join(misses)}" if misses else "yes"
    yield [f"{goal} ≥ {least}", str(len(rows)), f"{min(known.values()):.3f}", verdict]


def _mean_speed_ups(rows: Sequence[Row]) -> tuple[float, float] | None:
    """Over the pairs; and as TileBench takes it, first within each operator."""
    by_operator = defaultdict(list)
    for row in rows:
        if speed_up := row.speed_up():
            by_operator[row["operator"]].append(speed_up)
    if not by_operator:
        return None
    mean = statistics.geometric_mean
    pairs = [value for values in by_operator.values() for value in values]
    return mean(pairs), mean(map(mean, by_operator.values()))


def _memory_goals(largest: Sequence[Row]) -> Iterator[list[str]]:
    rows = [row for row in largest if row["family"] in MEMORY_BOUND and row["in_tilebench"]]
    if means := _mean_speed_ups(rows):
        met = means[0] >= 1.15 and all(row.speed_up() for row in rows)
        goal = "Memory-bound: geometric mean of the speed-ups ≥ 1.15"
        yield [goal, str(len(rows)), f"{means[0]:.3f}", "yes" if met else "**no**"]
    yield from _at_least("Memory-bound: each speed-up", 0.95, rows, Row.speed_up)
    rows = [row for row in largest if row["family"] in NEAR_COPY_RATE]
    goal = "Element-wise, movement, row norms: share of"
    yield from _at_least(f"{goal} the large copy's rate", 0.8, rows, Row.share_of_floor)
    yield from _at_least(f"{goal} a copy of as many bytes", 0.8, rows, Row.share_of_copy)


def _add_rms_norm_goals(rows: Sequence[Row]) -> Iterator[list[str]]:
    by_size = {row["size"]: row for row in rows if row["operator"] == "add_rms_norm"}
    for size, least in ("16384x4096", 0.93), ("16384x3037", 0.85):
        if size in by_size:
            goal = f"add_rms_norm {size}: share of the large copy's rate"
            yield from _at_least(goal, least, [by_size[size]], Row.share_of_floor)
    if (row := by_size.get("256x1024")) and row.kiln_us:
        extra = row.kiln_us - row.device["us"]["empty_kernel"]
        goal = "add_rms_norm 256x1024: µs over an empty kernel ≤ 2"
        yield [goal, "1", f"{extra:.2f}", "yes" if extra <= 2 else "**no**"]


def goals(rows: Sequence[Row]) -> Iterator[list[str]]:
    if tried := [row for row in rows if row.kernel]:
        bad = [f"{row.name} {row['size']}" for row in tried if row.kiln_us is None]
        verdict = f"**no**: {', '.join(bad)}" if bad else "yes"
        yield ["Each result is within its bound", str(len(tried)), "", verdict]
    largest = [row for row in rows if row["end"] == "largest"]
    yield from _memory_goals(largest)
    yield from _add_rms_norm_goals(rows)
    typed = [row for row in largest if "by hand" in row["us"]]
    goal = "A program typed by hand: speed over its operator's"
    yield from _at_least(goal, SAME_SPEED, typed, Row.speed_by_hand)
    for family, least in LEAST_SPEED_UPS.items():
        members = [row for row in largest if row["family"] == family]
        yield from _at_least(f"{family.capitalize()}: speed-up", least, members, Row.speed_up)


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
            if means := _mean_speed_ups(members):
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
    parts = [
        _device_text(results["device"]),
        _means_table(rows),
        "### Goals",
        table(("Goal", "Cases:", "Worst:", "Met"), list(goals(rows))),
        "### TileBench's pairs",
        _pairs_table(rows),
        "### Other operators, and programs typed by hand",
        _others_table(rows),
    ]
    failures = [
        f"- {row.name} {row['size']}, {peer}: `{cause}`"
        for row in rows
        for peer, cause in row.record.get("failed_peers", {}).items()
    ]
    if failures:
        parts += "### Forms that PyTorch could not run", "\n".join(failures)
    return "\n\n".join(parts)


def merge(runs: Sequence[Results]) -> Results:
    """Where two runs have timed one side of a case, the later one counts."""
    cases: dict[tuple[str, str, str], dict[str, Any]] = {}
    for run in runs:
        for record in run["cases"]:
            key = record["operator"], record["dtype"], record["size"]
            earlier = cases.get(key, record)
            has_kiln = "variant" in record or "missing" in record
            peers = {"peers_us": record["peers_us"] or earlier["peers_us"]}
            cases[key] = (record if has_kiln else earlier) | peers
    return {"device": runs[-1]["device"], "cases": list(cases.values())}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("json", type=Path, nargs="+", help="of one run, or of several to merge")
    parser.add_argument("--into", type=Path, help="the page whose Results section to replace")
    arguments = parser.parse_args()
    text = page(merge([json.loads(path.read_text()) for path in arguments.json]))
    if arguments.into:
        replace_section(arguments.into, "Results", text)
    else:
        print(text)


if __name__ == "__main__":
    main()
