"""NumPy's assertions, for Kiln's arrays."""

from typing import Any

import numpy as _np

from ._functions import reading_out as _reading_out


def __getattr__(name: str) -> Any:
    if name.startswith("_"):
        raise AttributeError(name)
    found = getattr(_np.testing, name)
    return _reading_out(found) if name.endswith(("equal", "close", "less", "ulp")) else found
