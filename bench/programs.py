"""The programs that the scripts here run: Kiln's, from a build, and the peers that nvcc makes."""

import argparse
import importlib.util
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent  # of a checkout or a bundle
RUN_SECONDS, COMPILE_SECONDS = 120, 600


def build_folder(text: str) -> Path:
    if not Path(text, "bin/kilnd").exists():
        raise argparse.ArgumentTypeError(f"{text} has no bin/kilnd: build Kiln, or name its folder")
    return Path(text).resolve()


def add_build_option(parser: argparse.ArgumentParser) -> None:
    usual = ROOT if (ROOT / "bin/kilnd").exists() else ROOT / "build"
    parser.add_argument(
        "--build", type=build_folder, default=str(usual), help="a build folder or a bundle"
    )


def add_cccl_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--cccl", type=Path, help="CCCL's include folder; by default cuda-cccl's")


def output_of(*command: object, seconds: float = RUN_SECONDS) -> str:
    """A command that is missing, fails or takes too long ends the script."""
    words = [str(word) for word in command]
    try:
        done = subprocess.run(words, capture_output=True, text=True, timeout=seconds, check=False)
    except OSError as error:
        sys.exit(f"cannot run {words[0]}: {error.strerror}")
    except subprocess.TimeoutExpired:
        sys.exit(f"{' '.join(words)} took over {seconds} s")
    if done.returncode:
        sys.exit(f"{' '.join(words)} failed:\n{done.stderr}")
    return done.stdout


def nvcc(source: str, output: Path, *flags: object) -> None:
    output.parent.mkdir(parents=True, exist_ok=True)
    output_of("nvcc", *flags, ROOT / "bench" / source, "-o", output, seconds=COMPILE_SECONDS)


def _installed_cccl() -> Path:
    """Importing the package would take others, which pip does not install with it."""
    package = importlib.util.find_spec("cuda") and importlib.util.find_spec("cuda.cccl")
    if not (package and package.origin):
        sys.exit("CUB is missing: pip install cuda-cccl, or give --cccl")
    return Path(package.origin).with_name("headers") / "include"


def build_with_cub(source: str, output: Path, cccl: Path | None, *flags: object) -> None:
    cccl = cccl or _installed_cccl()
    if not (cccl / "cub").is_dir():
        # nvcc would take its toolkit's CUB, which is older.
        sys.exit(f"{cccl} is not CCCL's include folder: it has no cub")
    nvcc(source, output, "-O3", "-std=c++17", "-arch=native", f"-I{cccl}", *flags)
