"""Prints the notices and licences of what the wheel holds besides Kiln.

usage: notices.py UNPACKED-WHEEL CONDA-PREFIX
"""

import json
import re
import subprocess
import sys
from pathlib import Path

# Libraries that every manylinux system has, the driver, and Kiln's own.
NOT_BUNDLED = re.compile(r"(ld-linux.*|lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+|cuda|kiln))\.so")
INTRODUCTION = """\
This wheel holds the following works of others. Their licences cover them alone, and not Kiln.
The shared libraries are conda-forge's builds, whose recipes are at https://github.com/conda-forge.
Only their names and search paths are changed, but for OpenBLAS, which lacks most of LAPACK.
"""
NETTLE = """\
Used under the LGPL, version 3 or later. To use another build, replace its file in kiln_gpu.libs.
Its source is at https://ftp.gnu.org/gnu/nettle/nettle-{version}.tar.gz
"""


def section(title: str, *texts: str) -> None:
    print("=" * 100, title, "", *texts, sep="\n")


def needed_libraries(root: Path) -> set[str]:
    files = [*root.glob("*/bin/*"), *root.glob("*/libexec/kiln/*"), *root.glob("*/lib/*.so.0")]
    listing = subprocess.check_output(["objdump", "-p", *files], text=True)
    names = re.findall(r"^ +(?:NEEDED|SONAME) +(\S+)", listing, re.MULTILINE)
    return {name for name in names if not NOT_BUNDLED.match(name)}


def print_library(name: str, conda: Path) -> None:
    packages = (json.loads(path.read_text()) for path in conda.glob("conda-meta/*.json"))
    package = next((each for each in packages if f"lib/{name}" in each["files"]), None)
    if not package:
        sys.exit(f"{name} is not from conda-forge, so its licence is unknown")
    folder = Path(package["extracted_package_dir"], "info/licenses")
    texts = [path.read_text() for path in sorted(folder.rglob("*")) if path.is_file()]
    if not texts:
        sys.exit(f"{folder} has no licence for {name}")
    if package["name"] == "nettle":
        texts.insert(0, NETTLE.format(**package))
    elif "GPL" in package["license"]:
        sys.exit(
            f"{name} is under {package['license']}, so its notice must say where its source is"
        )
    section("{name} {version}".format(**package), *texts)


def main(root: Path, conda: Path) -> None:
    print(INTRODUCTION)
    for name in sorted(needed_libraries(root)):
        print_library(name, conda)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
