"""A copy of kilnd whose workers the test plays itself, for GPUs and orderings made to measure."""

import json
import socket
import sys
from pathlib import Path

from .daemons import PATIENCE_SECONDS, copy_kilnd
from .wire import Endpoint, encode

# Hands its socket to the test, and then exits as the test says.
PUPPET = """\
import json, os, socket, sys
line = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
line.connect(sys.argv[1])
socket.send_fds(line, [json.dumps([os.getpid(), sys.argv[2:]]).encode()], [3])
os.close(3)
status, words = json.loads(line.recv(4096) or '[0, ""]')
os.write(2, words.encode())
os._exit(status)
"""


def gpu(ordinal):
    name, uuid = f"cuda:{ordinal}", f"GPU-{ordinal}abc"
    return {"name": name, "model": "Puppet", "uuid": uuid, "memory_bytes": 1 << 30}


class Puppet(Endpoint):
    def __init__(self, line):
        self._line = line
        packet, fds, _, _ = socket.recv_fds(line, 4096, 1)
        self.pid, self.arguments = json.loads(packet)
        super().__init__(socket.socket(fileno=fds[0]), "Order")

    def report(self, *files, **fields):
        self.send_packet(encode("Report", **fields), files)

    def become_ready(self):
        uuid = self.arguments[1] if self.arguments[0] == "--uuid" else gpu(0)["uuid"]
        self.report(ready=gpu(uuid.removeprefix("GPU-").removesuffix("abc")))
        return self

    def exit(self, status, words=""):
        self._line.send(json.dumps([status, words]).encode())
        self.close()

    def close(self):
        super().close()
        self._line.close()


class Theatre:
    """An installation in `folder`, a short path. Point KILN_BIN at `bin`."""

    def __init__(self, folder):
        self.bin, self.workers = copy_kilnd(folder)
        self.workers.mkdir()
        Path(folder, "puppet.py").write_text(PUPPET)

        self._puppets = []
        self._doors = {}
        for backend in ("cpu", "cuda"):
            door = self._doors[backend] = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
            door.bind(f"{folder}/{backend}")
            door.listen()
            door.settimeout(PATIENCE_SECONDS)
            script = self.workers / f"kiln-worker-{backend}"
            script.write_text(
                "#!/bin/sh\nunset LD_PRELOAD\n"
                f"exec '{sys.executable}' -IS '{folder}/puppet.py' '{folder}/{backend}' \"$@\"\n"
            )
            script.chmod(0o755)

    def next_worker(self, backend):
        self._puppets.append(Puppet(self._doors[backend].accept()[0]))
        return self._puppets[-1]

    def list_gpus(self, count):
        lister = self.next_worker("cuda")
        assert lister.arguments == ["--list"]
        lister.report(devices={"devices": [gpu(i) for i in range(count)]})
        lister.exit(0)

    def close(self):
        for thing in (*self._doors.values(), *self._puppets):
            thing.close()
