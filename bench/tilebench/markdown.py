"""Tables, and putting them in the docs."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path


def table(heads: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    """A head that ends in a colon is that of a column of numbers."""
    rule = "".join("|--:" if head.endswith(":") else "|---" for head in heads) + "|"
    rows = [[head.removesuffix(":") for head in heads], *lines]
    first, *rest = (f"| {' | '.join(cell.replace('|', '/') for cell in row)} |" for row in rows)
    return "\n".join([first, rule, *rest])


def replace_section(page: Path, heading: str, text: str) -> None:
    pattern = re.compile(rf"^## {re.escape(heading)}\n.*?(?=\n^## |\Z)", re.MULTILINE | re.DOTALL)
    replaced, count = pattern.subn(lambda _: f"## {heading}\n\n{text}\n", page.read_text())
    if count != 1:
        raise SystemExit(f"{page} needs one section named {heading}")
    page.write_text(replaced)
