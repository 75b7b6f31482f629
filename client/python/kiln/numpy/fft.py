"""NumPy's fft, for Kiln's arrays."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ._array import ndarray
from ._making import asarray
from ._namespace import lookup

__all__ = list(np.fft.__all__)


def fftfreq(
    n: int, /, d: float = 1.0, *, dtype: DTypeLike | None = None, device: str | None = None
) -> ndarray:
    return asarray(np.fft.fftfreq(n, d), dtype, device=device)


def rfftfreq(
    n: int, /, d: float = 1.0, *, dtype: DTypeLike | None = None, device: str | None = None
) -> ndarray:
    return asarray(np.fft.rfftfreq(n, d), dtype, device=device)


def __getattr__(name: str) -> Any:
    return lookup(f"fft.{name}")
