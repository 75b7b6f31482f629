"""A copy of kilnd whose workers are those of tests/faulty, which fail on demand."""

import contextlib
import os
import shutil
import tempfile
from pathlib import Path
from unittest import mock

from .daemons import program


@contextlib.contextmanager
def faulty_workers():
    """Daemons that start within this have them."""
    with tempfile.TemporaryDirectory(prefix="kiln-") as folder:
        Path(folder, "bin").mkdir()
        Path(folder, "libexec").mkdir()
        shutil.copy(program("kilnd"), Path(folder, "bin"))
        Path(folder, "lib").symlink_to(program("../lib"))  # a bundle's libraries
        Path(folder, "libexec/kiln").symlink_to(program("../tests/faulty"))
        with mock.patch.dict(os.environ, KILN_BIN=f"{folder}/bin"):
            yield
