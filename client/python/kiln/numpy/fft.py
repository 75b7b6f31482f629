"""NumPy's fft, for Kiln's arrays."""

from typing import Any

from ._namespace import lookup


def __getattr__(name: str) -> Any:
    return lookup(f"fft.{name}")
