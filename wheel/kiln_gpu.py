"""Where the wheel keeps Kiln's programs, libkiln and its header, and the commands that start them.

PREFIX is laid out as an installation. Nothing slow is imported, since every command waits for it.
"""

import os
import sys

PREFIX = os.path.dirname(os.path.abspath(__file__))

# Where NVIDIA's wheels put their libraries: all of CUDA 13's, three of CUDA 12's, and cuDNN.
_NVIDIA_FOLDERS = ("cu13", "cuda_nvrtc", "cublas", "cusolver", "cudnn")


def _cuda_folders() -> list[str]:
    sites = [site for site in sys.path if os.path.isabs(site) and os.path.isdir(f"{site}/nvidia")]
    # Its own site comes in any case, so that a running daemon finds an extra that is added.
    sites.append(os.path.dirname(PREFIX))
    folders = [f"{site}/nvidia/{name}/lib" for site in sites for name in _NVIDIA_FOLDERS]
    if os.path.isdir(f"{sys.base_prefix}/conda-meta"):
        folders.append(f"{sys.base_prefix}/lib")
    return [*folders, f"{os.environ.get('CUDA_HOME') or '/usr/local/cuda'}/lib64"]


def name_cuda_folders() -> None:
    """Adds this environment's to KILN_CUDA_PATH, for a daemon that this process may start."""
    folders = [*os.environ.get("KILN_CUDA_PATH", "").split(":"), *_cuda_folders()]
    os.environ["KILN_CUDA_PATH"] = ":".join(dict.fromkeys(filter(None, folders)))


def _become(name: str) -> None:
    import signal

    name_cuda_folders()
    for ignored_by_python in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(ignored_by_python, signal.SIG_DFL)
    program = f"{PREFIX}/bin/{name}"
    try:
        os.execv(program, [program, *sys.argv[1:]])
    except OSError as error:
        sys.exit(f"{name}: cannot run {program}: {error.strerror}")


def kiln() -> None:
    _become("kiln")


def kilnd() -> None:
    _become("kilnd")
