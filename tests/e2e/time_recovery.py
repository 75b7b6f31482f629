"""Times how long a bystander goes without a result when another client's kernel faults.

Run it with KILN_BIN and KILN_LIBRARY set. It starts a daemon of its own.
"""

import argparse
import contextlib
import sys
import time

import numpy as np

from support.binding import KilnError
from support.churn import DRIVER_CALLS, churning, counts
from support.daemons import script_daemon
from support.faults import faulty_workers


def time_traps(daemon, pauses):
    values = np.random.default_rng(0).integers(0, 2**32, 2**26, np.uint32)
    with daemon.connect() as bystander, daemon.connect() as culprit:
        stream, bad_stream = bystander.stream(), culprit.stream()
        kept, total = stream.put(values, "device"), bystander.zeros((), np.uint64)
        x = culprit.zeros(4, np.int32)
        stream.run("sum(x)", {"x": kept}, {"out": total})

        for index, pause in enumerate(pauses):
            trap = (f"wild + {index + 1}", {"wild": x}, {"out": x})
            bad_stream.explain(*trap)
            time.sleep(pause)
            total[...] = 0
            started = time.monotonic()
            with contextlib.suppress(KilnError):
                bad_stream.run(*trap)
                sys.exit("the call did not fault")
            stream.run("sum(x)", {"x": kept}, {"out": total})
            print(f"after {pause:.0f} s of calm: {time.monotonic() - started:.3f} s")
            assert total == values.sum()
        assert np.array_equal(stream.get(kept), values)
        print(f"its {values.nbytes >> 20} MiB on the device are intact")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", help="cpu or cuda:N")
    parser.add_argument(
        "--churn", action="store_true", help="others make resident calls, compile, pin and free"
    )
    options = parser.parse_args()
    works = (counts, *DRIVER_CALLS) if options.churn else ()
    with (
        faulty_workers(),
        script_daemon(options.device) as daemon,
        churning(daemon, works) as churners,
    ):
        time_traps(daemon, [1] * 3 + [0] * 7)
        for churner in churners:
            churner.wait_for(1)


if __name__ == "__main__":
    main()
