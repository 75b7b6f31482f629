"""Writes the files that list the operators, from what `kiln ops --json` says of the table.

usage: make_listings.py BIN SOURCES [--check]
"""

import itertools
import json
import subprocess
import sys
import tempfile
import textwrap
import time
from pathlib import Path
from typing import Any

Entry = dict[str, Any]

NOTICE = "`make operator-listings` writes this from the table in daemon/operators/."
INTEGERS_TO_64_BITS = "int8, int16, int32, int64, uint8, uint16, uint32, uint64"
PYTHON_HEAD = f'''\
"""The operators. Each also takes `out`, `device` and `timings`, as kiln.evaluate() does."""

# {NOTICE}
# fmt: off

from typing import Any, Unpack

from . import _call, _operators
'''


def read_table(programs: Path) -> list[Entry]:
    with tempfile.TemporaryDirectory() as folder:
        where = ["--socket", f"{folder}/socket", "--device", "cpu"]
        daemon = subprocess.Popen([programs / "kilnd", *where], stderr=subprocess.DEVNULL)
        try:
            for _ in range(500):
                asked = subprocess.run(
                    [programs / "kiln", "ops", "--json", *where], capture_output=True, text=True
                )
                if asked.returncode == 0:
                    return list(json.loads(asked.stdout)["operators"])
                time.sleep(0.02)
            sys.exit(asked.stderr)
        finally:
            daemon.terminate()
            daemon.wait()


def between_marks(text: str, start: str, end: str, lines: list[str]) -> str:
    """`text`, with these lines in place of those after the line `start` and before `end`."""
    head, _, rest = text.partition(f"{start}\n")
    return "\n".join([head + start, *lines, rest[rest.index(end) :]])


def what_it_takes(parameter: Entry) -> str:
    shape = parameter["shape"] and f" {parameter['shape']}"
    dtypes = parameter["dtypes"] and f" of {parameter['dtypes']}"
    return f"{parameter['kind']}{shape or ''}{dtypes or ''}"


def manual_parameter(parameter: Entry) -> str:
    default = f", default `{parameter['default']}`" if parameter["default"] else ""
    takes = what_it_takes(parameter).replace(INTEGERS_TO_64_BITS, "integers up to 64 bits")
    meaning = "" if parameter["meaning"] == "the input" else f": {parameter['meaning']}"
    return f"- `{parameter['name']}` ({takes}{default}){meaning}"


def manual_section(entry: Entry) -> list[str]:
    aliases = ", ".join(f"`{alias}`" for alias in entry["aliases"])
    summary = entry["summary"] + (aliases and f" Also {aliases}.")
    items = [manual_parameter(it) for it in entry["parameters"]]
    items += [f"- Returns `{it['name']}`: {it['meaning']}" for it in entry["outputs"]]
    lines = ["", f"### {entry['name']}", "", summary, ""]
    lines += [item.replace("*", r"\*") for item in items]
    lines += ["", "```python"]
    for program in entry["programs"]:
        if len(entry["programs"]) > 1:
            given = " and ".join(program["given"])
            lines.append(f"# Given {given}:" if given else "# Otherwise:")
        lines += program["lines"]
    words = " ".join(f"'{word}'" for word in entry["example"])
    return [*lines, "```", "", "```sh", f"kiln run {entry['name']} {words}", "```"]


def manual(old: str, table: list[Entry]) -> str:
    families = [(name, [*group]) for name, group in itertools.groupby(table, lambda e: e["family"])]
    lines = ["", "| Family | Operators |", "|---|---|"]
    for family, entries in families:
        links = " ".join(f"[`{entry['name']}`](#{entry['name']})" for entry in entries)
        lines.append(f"| {family} | {links} |")
    for family, entries in families:
        lines += ["", f"## {family}", *itertools.chain(*map(manual_section, entries))]
    mark = f"<!-- From here on, {NOTICE} -->"
    return "\n".join([old.partition(mark)[0] + mark, *lines, ""])


def python_parameter(parameter: Entry) -> str:
    is_array = parameter["kind"].startswith("array")
    text = f"{parameter['name']}: {'_call.Input' if is_array else parameter['kind']}"
    if not parameter["default"]:
        return text
    if is_array or parameter["default"] == "None":
        return f"{text} | None = None"
    return f"{text} = {parameter['default']}"


def filled(items: list[str], first: str, later: str) -> list[str]:
    """The items, in lines that break only between them."""
    text = " ".join(item.replace(" ", "\0") for item in items)
    lines = textwrap.wrap(
        text, 100, initial_indent=first, subsequent_indent=later, break_long_words=False
    )
    return [line.replace("\0", " ") for line in lines]


def docstring(entry: Entry) -> list[str]:
    lines = [*filled(f'"""{entry["summary"]}'.split(), "    ", "    "), ""]
    for it in entry["parameters"]:
        default = f", by default {it['default']}" if it["default"] not in (None, "None") else ""
        text = f"{it['name']}: {it['meaning']} ({what_it_takes(it)}{default})"
        lines += filled(text.split(), "    ", "        ")
    for it in entry["outputs"]:
        lines += filled(f"Gives {it['name']}: {it['meaning']}".split(), "    ", "        ")
    return [*lines, '    """']


def python_argument(parameter: Entry) -> str:
    name = parameter["name"]
    if parameter["default"] == "None" and not parameter["kind"].startswith("array"):
        return f"**_operators.optional({name}={name})"
    return f"{name!r}: {name}"


def python_function(entry: Entry) -> list[str]:
    name = entry["name"]
    results = tuple(output["name"] for output in entry["outputs"])
    gives = "Any" if len(results) == 1 else f"tuple[{', '.join(['Any'] * len(results))}]"
    signature = [f"{python_parameter(it)}," for it in entry["parameters"]]
    signature.append(f"**options: Unpack[_operators.Options]) -> {gives}:")
    call = [f"{name!r},", f"{results!r},"]
    for wanted in True, False:
        group = [it for it in entry["parameters"] if it["kind"].startswith("array") == wanted]
        pairs = ",\n".join(map(python_argument, group))
        call += f"{{{pairs}}},".splitlines()
    is_tuple = len(results) > 1
    return [
        *("", ""),
        *filled(signature, f"def {name}(", " " * 8),
        *docstring(entry),
        *filled(
            [*call, "options))" if is_tuple else "options)"],
            f"    return {'tuple(' if is_tuple else ''}_operators.run(",
            " " * 8,
        ),
    ]


def python_module(_: str, table: list[Entry]) -> str:
    # Such as 2d_conv are left to kiln.evaluate().
    meant = {alias: e["name"] for e in table for alias in e["aliases"] if alias.isidentifier()}
    aliases = [f"{alias} = {name}" for alias, name in meant.items()]
    names = sorted([*meant, *(entry["name"] for entry in table)])
    public = filled([f"{name!r}," for name in names], "    ", "    ")
    functions = itertools.chain(*map(python_function, table))
    head = [PYTHON_HEAD, "__all__ = [", *public, "]"]
    listing = ["", "", "def __dir__() -> list[str]:", "    return __all__"]
    return "\n".join([*head, *listing, *functions, "", "", *aliases, ""])


def completion(old: str, table: list[Entry]) -> str:
    lines = [
        " ".join([name, *(f"{it['name']}=" for it in entry["parameters"])])
        for entry in table
        for name in [entry["name"], *entry["aliases"]]
    ]
    return between_marks(old, "    cat <<'OPERATORS'", "OPERATORS\n", lines)


def main(programs: str, sources: str, mode: str = "--write") -> None:
    table = read_table(Path(programs))
    writers = {
        "docs/operators.md": manual,
        "client/python/kiln/ops.py": python_module,
        "shell/completion.bash": completion,
    }
    for name, writer in writers.items():
        path = Path(sources, name)
        old = path.read_text()
        if (new := writer(old, table)) == old:
            continue
        if mode == "--check":
            sys.exit(f"{name} is out of date: {NOTICE}")
        path.write_text(new)


if __name__ == "__main__":
    main(*sys.argv[1:])
