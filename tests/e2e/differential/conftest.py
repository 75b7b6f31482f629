import zlib

import numpy as np
import pytest

from .rig import Rig


@pytest.fixture(scope="session")
def rig(daemon):
    with daemon.connect() as connection:
        yield Rig(connection)


@pytest.fixture
def rng(request):
    """Seeded by the test and its parameters, and the same on every device."""
    parameters = getattr(request.node, "callspec", None)
    chosen = {k: v for k, v in (parameters.params if parameters else {}).items() if k != "device"}
    return np.random.default_rng(zlib.crc32(f"{request.node.originalname}{chosen}".encode()))
