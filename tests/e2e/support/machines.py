"""Machines made to measure, for the real CUDA worker over the stand-in driver of tests/driver."""

import json
import os
from pathlib import Path

import pytest

from .daemons import program

# The number of each CU_DEVICE_ATTRIBUTE that the worker asks for, and what an H100 says.
ATTRIBUTES = {
    "multiprocessors": (16, 132),
    "compute_mode": (20, 0),
    "memory_clock": (36, 2619000),
    "bus_width": (37, 5120),
    "resident_threads": (39, 2048),
    "unified_addressing": (41, 1),
    "major": (75, 9),
    "minor": (76, 0),
    "uses_host_pointers": (91, 1),
    "shared_bytes": (97, 227 << 10),
    "pins": (99, 1),
    "uses_host_page_tables": (100, 0),
    "virtual_memory": (102, 1),
    "exports": (103, 1),
    "pins_read_only": (113, 1),
    "memory_pools": (115, 1),
    "launches_clusters": (120, 1),
    "mps": (133, 0),
}

# Lists each process that has made a context. It records an order to end one that still lives, but
# as NVIDIA's does, only from the user who started it.
MPS_CONTROL = """\
#!/bin/sh
PATH=/usr/bin:/bin
unset LD_PRELOAD
cd "$(dirname "$0")"
if [ "$1" = -f ]; then
    echo "$*" >>calls
    : >"$CUDA_MPS_PIPE_DIRECTORY/control"
    exec sleep 600
fi
read -r order server client
case $order in
ps)
    echo PID ID SERVER DEVICE NAMESPACE COMMAND
    grep ^context calls | while read -r _ card pid space; do
        echo "$pid 0 77 $card $space$OTHER_NAMESPACE kiln-worker-cuda"
    done
    ;;
terminate_client)
    [ -O "$CUDA_MPS_PIPE_DIRECTORY/control" ] || exit
    [ ! -e deaf ] || exec sleep 600
    sed -n 's/^CapEff:/capabilities/p' /proc/self/status >>calls
    grep -qs '^State:.[RSD]' "/proc/$client/status" && echo "$order $server $client" >>calls
    echo 0
    ;;
esac
"""


def uuid(number, kind="GPU"):
    return f"{kind}-{number:08x}-0000-4000-8000-00000000abcd"


def card(number=0, model="Stand-in H100", **settings):
    """`settings` has any of ATTRIBUTES, and of the keys that tests/driver gives card_setting()."""
    attributes = {key: settings.pop(name, usual) for name, (key, usual) in ATTRIBUTES.items()}
    kind = "MIG" if " MIG " in model else "GPU"
    fixed = {"uuid": uuid(number, kind), "model": model, "attributes": attributes}
    return fixed | {"cluster": 8} | settings


class Machine:
    """Processes that are started with its `environment` see it as it was last described."""

    def __init__(self, folder):
        self.folder = Path(folder)
        driver = program("../tests/driver").resolve()
        if not (driver / "libcuda.so.1").exists():
            pytest.skip("built without CUDA")
        control = self.folder / "nvidia-cuda-mps-control"
        control.write_text(MPS_CONTROL)
        control.chmod(0o755)
        for name in "calls", "control":
            (self.folder / name).touch()
        self.environment = {
            "KILN_STAND_IN": str(folder),
            "KILN_CUDA_TIER": "compiled",  # or each daemon would begin to compile the interpreter
            "CUDA_MPS_PIPE_DIRECTORY": str(folder),
            "LD_LIBRARY_PATH": f"{driver}:{os.environ.get('LD_LIBRARY_PATH', folder)}",
            "PATH": f"{folder}:{os.environ['PATH']}",
        }

    def describe(self, *cards, release=13000, start_error=0):
        machine = {"cards": cards, "release": release, "start_error": start_error}
        (self.folder / "machine.json").write_text(json.dumps(machine))

    def calls(self, kind):
        """The other words of each line that the driver recorded under that first word."""
        lines = (line.split() for line in (self.folder / "calls").read_text().splitlines())
        return [words[1:] for words in lines if words[0] == kind]

    def opened(self):
        """The UUID of each context's card, in order."""
        return [words[0] for words in self.calls("context")]
