"""The record of a folder of profiles. As a command, it prints a table of them."""

import argparse
import hashlib
import json
from pathlib import Path
from typing import Any

from .markdown import add_into_option, publish, table
from .results import PAIRS, blaming, kernel_maker, read_json


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class Manifest:
    """Its entries go by their report's path below the folder."""

    def __init__(self, folder: Path, environment: dict[str, str]) -> None:
        self.folder = folder
        self._path = folder / "manifest.json"
        self._environment = environment
        self.entries: dict[str, dict[str, Any]] = {}
        if self._path.exists():
            earlier = read_json(self._path, "environment", "reports")
            changed = [
                key for key in environment if earlier["environment"][key] != environment[key]
            ]
            if changed:
                raise SystemExit(
                    f"{folder} was captured with another {' and '.join(changed)}; "
                    "remove it, or name another folder"
                )
            self.entries = earlier["reports"]

    def has(self, name: str) -> bool:
        report = self.folder / name
        return report.exists() and sha256(report) == self.entries.get(name, {}).get("sha256")

    def save(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        draft = self._path.with_suffix(".draft")
        content = {"environment": self._environment, "reports": self.entries}
        draft.write_text(json.dumps(content, indent=1))
        draft.replace(self._path)


def _line(entry: dict[str, Any]) -> list[str]:
    line = [entry["operator"], entry["dtype"]]
    if "sha256" not in entry:
        return [*line, *[""] * 8, f"**failed**: {entry.get('failure', 'not captured')}"]
    kernels = entry["kernels"]
    longest = max(kernels, key=lambda kernel: kernel["duration_ns"])
    shares = (longest.get(f"{name}_percent") for name in ("dram", "sm", "occupancy"))
    mishaps = [f"{name} {how}" for how in ("stalled", "crashed") for name in entry.get(how, ())]
    return [
        *line,
        kernel_maker(entry["variant"]),
        str(len(kernels)),
        f"{sum(kernel['duration_ns'] for kernel in kernels) / 1e3:,.1f}",
        f"{sum(kernel['instructions'] for kernel in kernels) / 1e6:,.2f}",
        f"{longest['registers']:.0f}",
        *("" if share is None else f"{share:.0f}%" for share in shares),
        "; ".join([entry["metrics"], *mishaps]),
    ]


def summary(path: Path) -> str:
    content = read_json(path, "environment", "reports")
    environment, entries = content["environment"], content["reports"].values()
    heads = "Operator", "dtype", "Kernel", "Launches:", "µs:", "Million instructions:"
    heads_of_longest = "Registers:", "DRAM:", "SM:", "Occupancy:"
    return (
        "{gpu}, driver {driver}, Nsight Compute {ncu}, Kiln {kiln}.\n".format(**environment)
        + f"{sum('sha256' in entry for entry in entries)} of the {PAIRS} pairs have a valid report."
        + "\n\n"
        + table((*heads, *heads_of_longest, "Metrics"), map(_line, entries))
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", type=Path)
    add_into_option(parser)
    arguments = parser.parse_args()
    with blaming(arguments.manifest):
        text = summary(arguments.manifest)
    publish(text, arguments.into)


if __name__ == "__main__":
    main()
