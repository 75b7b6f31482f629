"""The command, while the daemon does not answer."""

import os
import signal

from support.command import Command


def test_it_says_why_it_waits_and_ctrl_c_ends_it(start_daemon, tmp_path):
    daemon = start_daemon("cpu")
    kiln = Command(tmp_path, KILN_SOCKET=daemon.socket)
    os.kill(daemon.pid, signal.SIGSTOP)
    options = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with kiln.start("status", **options) as ended, kiln.start("reduce", "sum", "[1,2]") as patient:
        try:
            for command in ended, patient:
                assert b"still waiting for kilnd" in command.stderr.readline()
            ended.send_signal(signal.SIGINT)
            assert ended.wait() == -signal.SIGINT
        finally:
            os.kill(daemon.pid, signal.SIGCONT)
        assert (patient.communicate()[0], patient.returncode) == (b"3\n", 0)
