"""All the cases, and the options that pick among them."""

import argparse
import fnmatch
from collections.abc import Sequence

from . import compute_bound, memory_bound
from .case import Case

CASES = [
    Case(operator, dtype, size)
    for operator in (*memory_bound.OPERATORS, *compute_bound.OPERATORS)
    for dtype in operator.dtypes
    for size in operator.sizes
]


def add_patterns(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "patterns",
        nargs="*",
        metavar="OPERATOR[/DTYPE[/SIZE]]",
        help="with shell wildcards; SIZE may be smallest or largest (default: all)",
    )


def _matches(case: Case, pattern: str) -> bool:
    pattern += "/*" * (2 - pattern.count("/"))
    by_end = f"{case.operator.name}/{case.dtype}/{case.end}"
    return bool(fnmatch.filter([str(case), by_end], pattern))


def select(patterns: Sequence[str]) -> list[Case]:
    for pattern in patterns:
        if not any(_matches(case, pattern) for case in CASES):
            raise SystemExit(f"no case matches {pattern!r}")
    return [case for case in CASES if any(_matches(case, each) for each in patterns or ["*"])]
