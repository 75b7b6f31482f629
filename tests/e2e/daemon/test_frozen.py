"""What was written against a release still works. tests/frozen/abi.c holds the C declarations."""

import ctypes
import inspect
import pkgutil
import re
import shutil
import subprocess

import pytest

from support.abi import library
from support.command import Command
from support.daemons import product_environment, program
from support.frozen import FROZEN, ROOT, assert_kept, frozen, json_facts


def test_symbols_keep_their_versions():
    find = ctypes.CDLL(None).dlvsym
    find.restype, find.argtypes = ctypes.c_void_p, (ctypes.c_void_p, *[ctypes.c_char_p] * 2)
    for version, names in frozen("symbols").items():
        assert not [n for n in names if not find(library()._handle, n.encode(), version.encode())]


def message_facts(name):
    schema = re.sub("//.*", "", (ROOT / "proto/kiln.proto").read_text())
    body = re.search(rf"^message {name} {{(.*?)^}}", schema, re.DOTALL | re.MULTILINE)[1]
    before, oneof, after = re.fullmatch(r"(.*?)(?:oneof \w+ {(.*?)}(.*))?", body, re.S).groups("")
    return [
        f"{number}={mark}{kind}{'[]' if repeated else ''}:{field}"
        for mark, part in (("", before + after), ("|", oneof))
        for repeated, kind, field, number in re.findall(r"(repeated )?(\w+) (\w+) = (\d+);", part)
    ]


def test_messages_keep_their_fields():
    assert_kept("message", message_facts)


def test_flags_are_still_taken():
    for command, flags in frozen("flags").items():
        name, *words = command.split()
        line = [program(name), *words, *flags, "--version"]
        subprocess.run(line, env=product_environment(), check=True)


def metric_facts(metric):
    return [metric["type"], *(label for sample in metric["samples"] for label in sample["labels"])]


def test_json_and_metrics_keep_their_keys(start_daemon, tmp_path):
    daemon = start_daemon("cpu")
    kiln = Command(tmp_path, KILN_SOCKET=daemon.socket)
    shutil.copy(FROZEN / "bench.json", tmp_path)
    with daemon.connect():  # a process for `top` to show
        kiln("run", "1")
        metrics = kiln.json("metrics")
        assert_kept("metric", lambda name: metric_facts(metrics[name]))
        assert_kept("json", lambda command: json_facts(kiln.json(*command.split())))
    daemon.process.wait()  # the last command was `stop`


def python_facts(name):
    """An exception's bases, a namespace's members, and the places and defaults of parameters."""
    if name.startswith("kiln.dask"):
        pytest.importorskip("dask.array", reason="Dask is not installed")
    thing = pkgutil.resolve_name(name)
    if isinstance(thing, type) and issubclass(thing, Exception):
        return [base.__name__ for base in thing.__mro__]
    if inspect.ismodule(thing) or name.endswith(("DeviceArray", "ndarray", "Generator")):
        return dir(thing)
    parameters = inspect.signature(thing).parameters.values()
    facts = []
    for place, p in enumerate(parameters):
        default = "" if p.default is p.empty else f"={getattr(p.default, '__name__', p.default)}"
        forms = {p.POSITIONAL_ONLY: f"{place}:", p.KEYWORD_ONLY: p.name, p.VAR_KEYWORD: "**"}
        facts.append(forms.get(p.kind, f"{place}:{p.name}") + default)
    required = sum(p.default is p.empty and p.kind != p.VAR_KEYWORD for p in parameters)
    return [*facts, f"needs={required}", f"has={len(parameters)}"]


@pytest.mark.parametrize("kind", ["python", "dask"])
def test_python_keeps_its_names(kind):
    assert_kept(kind, python_facts)


def test_a_stored_benchmark_opens_whole(tmp_path):
    stored = FROZEN / "bench.json"
    cases = Command(tmp_path).json("bench", "--compare", stored, stored)["cases"]
    assert [(case["name"], case["size"], case["shift"], case["verdict"]) for case in cases] == [
        (name, size, 1, "SAME") for name in ("mul", "argmin") for size in ("2^16", "30x50")
    ]


def test_the_tuner_takes_a_stored_policy(tmp_path):
    """tests/unit/test_cuda_host.c checks what the worker makes of it."""
    shutil.copy(FROZEN / "policy.json", tmp_path)
    assert "only GPUs" in Command(tmp_path).error("tune", "--device=cpu", "-o", "policy.json")
