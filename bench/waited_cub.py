#!/usr/bin/env python3
"""Times waited calls of Kiln and of CUB in turn on one GPU, and checks that the results agree."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import programs
from tilebench.daemon import private_daemon


def build(program: Path, folder: Path, cccl: Path | None) -> None:
    is_bundle = (folder / "lib/libkiln.so").exists()
    library = folder / ("lib" if is_bundle else "lib/.libs")
    headers = folder / "include" if is_bundle else programs.ROOT / "client"
    linking = f"-L{library}", "-lkiln", "-Xlinker", f"-rpath={library}"
    programs.build_with_cub(
        "waited_cub.cu", program, cccl, "--extended-lambda", f"-I{headers}", *linking
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("group", nargs="?", default="all", help="the cases to run; by default all")
    parser.add_argument("sizes", nargs="*", help="in elements; by default each group's own")
    programs.add_build_option(parser)
    programs.add_cccl_option(parser)
    arguments = parser.parse_args()

    # The program's first GPU is then the daemon's.
    os.environ["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID"
    with tempfile.TemporaryDirectory() as scratch:
        program = Path(scratch, "waited_cub")
        build(program, arguments.build, arguments.cccl)
        with private_daemon([arguments.build / "bin/kilnd"], "cuda:0"):
            return subprocess.call([program, arguments.group, *arguments.sizes])


if __name__ == "__main__":
    sys.exit(main())
