"""What runs of the benchmark have recorded, and the figures that follow from it."""

import contextlib
import dataclasses
import json
import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NoReturn

Results = dict[str, Any]

PAIRS = 110
ENDS = ("smallest", "between", "largest")
LIBRARIES = ("cuBLASLt", "cuDNN")
MEMORY_BOUND = ("element-wise", "row norm", "reduction", "movement", "stencil", "selection")
KILN_FAULTS = ("wrong", "missing")  # keys that a case's record has only if that went amiss
TROUBLES = (*KILN_FAULTS, "failed_peers")
PEERS_SIDE = ("peers_us", "failed_peers")


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is no figure")


def read_json(path: Path, *keys: str) -> dict[str, Any]:
    """An object that has these keys."""
    try:
        content = json.loads(path.read_bytes(), parse_constant=_refuse)
    except (OSError, ValueError) as error:
        raise SystemExit(f"cannot read {path}: {error}") from None
    if not (isinstance(content, dict) and content.keys() >= set(keys)):
        raise SystemExit(f"{path} is another kind of file: it needs {' and '.join(keys)}")
    return content


@contextlib.contextmanager
def blaming(*paths: Path) -> Iterator[None]:
    """For work on what these files hold, which is not checked field by field."""
    try:
        yield
    except (KeyError, TypeError, ValueError) as error:
        names = " or ".join(map(str, paths))
        raise SystemExit(f"{names} has a missing or wrong value: {error!r}") from None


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

    @property
    def kernel(self) -> str:
        if faults := [fault for fault in KILN_FAULTS if fault in self.record]:
            return f"**{faults[0]}**"
        return kernel_maker(self["variant"]) if "variant" in self.record else ""


def mean_speed_ups(rows: Sequence[Row]) -> tuple[float, float] | None:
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


def merge(runs: Sequence[Results]) -> Results:
    """Where two runs have tried one side of a case, the later one counts."""
    if len(gpus := {run["device"]["gpu"] for run in runs}) > 1:
        raise SystemExit(f"the runs are of different GPUs: {' and '.join(sorted(gpus))}")
    cases: dict[tuple[str, str, str], dict[str, Any]] = {}
    for run in runs:
        for record in run["cases"]:
            key = record["operator"], record["dtype"], record["size"]
            earlier = cases.get(key, record)
            ours = record if "variant" in record or "missing" in record else earlier
            theirs = record if any(map(record.get, PEERS_SIDE)) else earlier
            cases[key] = {name: ours[name] for name in ours if name not in PEERS_SIDE}
            cases[key] |= {name: theirs[name] for name in theirs if name in PEERS_SIDE}
    return {"device": runs[-1]["device"], "cases": list(cases.values())}
