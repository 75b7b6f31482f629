"""What a client says when a daemon of another release refuses it."""

import socket

import pytest

from support.command import Command
from support.daemons import PATIENCE_SECONDS
from support.wire import NO_MEMORY, PROTOCOL, Client, Endpoint, encode


def complaint_about(folder, status, **welcome):
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        listener.settimeout(PATIENCE_SECONDS)
        listener.bind(str(folder / "s"))
        listener.listen()
        with (
            Command(folder, KILN_SOCKET="s").start("status") as command,
            Endpoint(listener.accept()[0], "Request") as daemon,
        ):
            daemon.receive()
            greeting = {"version": 1, "device": {"name": "none"}} | welcome
            daemon.send_packet(encode("Reply", welcome=greeting))
            if daemon.receive():
                daemon.send_packet(encode("Reply", failure={"status": status, "message": "no"}))
            return command.communicate(timeout=PATIENCE_SECONDS)[1].decode()


@pytest.mark.parametrize(
    ("status", "welcome", "words"),
    [
        (PROTOCOL, {}, "the daemon is too old for it: end your own with 'kiln stop'"),
        (PROTOCOL, {"release": "0.0.10"}, "the daemon is too old for it"),
        (PROTOCOL, {"release": "0.1.0"}, "the daemon is too old for it"),
        (PROTOCOL, {"release": "100.0"}, "kiln: no\n"),
        (NO_MEMORY, {}, "kiln: no\n"),
        (PROTOCOL, {"version": 2}, "use one release for both"),
    ],
)
def test_a_refusal_that_may_be_for_the_daemons_age_says_so(tmp_path, status, welcome, words):
    assert words in complaint_about(tmp_path, status, **welcome)


def test_a_daemon_of_this_release_is_not_blamed(kiln, daemon):
    with Client(daemon.socket, None) as client:
        release = client.ask("hello", version=1, device="none").welcome.release
    assert release == kiln("--version").split()[-1]
    assert "too old" not in kiln.error("run", "nonesuch(x)", "[1]")
