"""Times how long a bystander goes without a result when another client's kernel traps.

usage: time_recovery.py DEVICE, with KILN_BIN and KILN_LIBRARY set. It starts a daemon of its own.
"""

import contextlib
import sys
import tempfile
import time

import numpy as np

from support.binding import KilnError
from support.daemons import Daemon
from support.faults import faulty_workers


def time_traps(daemon, pauses):
    values = np.random.default_rng(0).integers(0, 2**32, 2**26, np.uint32)
    with daemon.connect() as bystander, daemon.connect() as culprit:
        stream, bad_stream = bystander.stream(), culprit.stream()
        kept, total = stream.put(values, "device"), bystander.zeros((), np.uint64)
        x = culprit.zeros(4, np.int32)
        stream.run("sum(x)", {"x": kept}, {"out": total})

        for index, pause in enumerate(pauses):
            trap = (f"trap + {index + 1}", {"trap": x}, {"out": x})
            bad_stream.explain(*trap)
            time.sleep(pause)
            total[...] = 0
            started = time.monotonic()
            with contextlib.suppress(KilnError):
                bad_stream.run(*trap)
                sys.exit("the call did not trap")
            stream.run("sum(x)", {"x": kept}, {"out": total})
            print(f"after {pause:.0f} s of calm: {time.monotonic() - started:.3f} s")
            assert total == values.sum()
        assert np.array_equal(stream.get(kept), values)
        print(f"its {values.nbytes >> 20} MiB on the device are intact")


def main():
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with faulty_workers(), tempfile.TemporaryDirectory() as cache:
        daemon = Daemon(sys.argv[1], cache)
        try:
            time_traps(daemon, [1] * 3 + [0] * 7)
        finally:
            daemon.stop()


if __name__ == "__main__":
    main()
