"""Bash completion and the manual pages, against the programs."""

import re
import subprocess

import pytest

from support.command import Command
from support.daemons import product_environment, program


def shipped(built, installed):
    """In a build tree or in an installation."""
    root = program("kiln").parent.parent
    return root / "shell" / built if (root / "shell").is_dir() else root / "share" / installed


def help_of(name, *words):
    command = [program(name), *words, "--help"]
    return subprocess.check_output(command, env=product_environment(), text=True)


def commands():
    found = re.findall(r"^  (\w+)  ", help_of("kiln"), re.MULTILINE)
    assert {"transform", "stop"} < set(found)
    return found


def complete(line, **variables):
    name, _, rest = line.partition(" ")
    script = """source "$0"; COMP_LINE=$1 COMP_POINT=${#1}; _kiln "$2" "$3"
                echo "${COMPREPLY[@]}" """
    path = shipped(name, f"bash-completion/completions/{name}")
    # Bash passes what follows the last of its word breaks.
    arguments = [path, line, program(name), re.split("[ =:]", rest)[-1]]
    environment = product_environment(**variables)
    out = subprocess.check_output(["bash", "-c", script, *arguments], env=environment, text=True)
    return out.split()


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("kiln r", "reduce rm run"),
        ("kiln --device cpu --json tr", "transform"),
        ("kiln do", "doctor"),
        ("kiln reduce nanm", "nanmax nanmean nanmin"),
        ("kiln reduce --axis 0 arg", "argmax argmin"),
        ("kiln reduce sum su", ""),
        ("kiln reduce --a", "--axis"),
        ("kiln run log_s", "log_softmax"),
        ("kiln ops rms", "rms_norm rmsnorm"),
        ("kiln run layer_norm x=x.npy w", "weight="),
        ("kiln run --o", "--output"),
        ("kiln run x --device ", "auto cpu cuda:0"),
        ("kiln run x --device=cuda:", "0"),
        ("kiln --socket r", ""),
        ("kilnd --device ", "cpu cuda:0"),
        ("kilnd --max-bu", "--max-buffers"),
        ("kilnd ", ""),
    ],
)
def test_completes(line, expected):
    assert complete(line) == expected.split()


def test_completes_every_command_with_options_that_it_takes(tmp_path):
    assert complete("kiln ") == sorted(commands())
    for command in commands():
        options = complete(f"kiln {command} --")
        assert "--socket" in options
        for option in options:
            # Nothing runs: --help ends it, or is refused as the option's value.
            with Command(tmp_path).start(command, option, "--help") as process:
                assert b"unknown option" not in process.communicate()[1]


def test_completes_named_arrays(start_daemon, tmp_path):
    socket = start_daemon("cpu").socket
    assert complete("kiln get ", KILN_SOCKET=socket) == []
    Command(tmp_path, KILN_SOCKET=socket)("put", "weights", "[1]")
    assert complete("kiln get ", KILN_SOCKET=socket) == ["weights"]
    assert complete(f"kiln --socket {socket} transform x x=@w") == ["@weights"]


@pytest.mark.parametrize(("name", "section"), [("kiln", 1), ("kilnd", 8)])
def test_the_manual_has_every_line_of_help(name, section):
    page = shipped(f"{name}.{section}", f"man/man{section}/{name}.{section}").read_text()
    for escape, text in {r"\-": "-", r"\(aq": "'", r"\(ti": "~", r"\(ha": "^"}.items():
        page = page.replace(escape, text)
    helps = [help_of(name)] + [help_of(name, word) for word in commands() if name == "kiln"]
    for line in "".join(helps).splitlines():
        assert line.removeprefix("Usage: ") in page
