"""NumPy's linalg, for Kiln's arrays."""

from collections.abc import Callable
from typing import Any

from ._array import ndarray
from ._namespace import lookup

cholesky: Callable[..., ndarray]
cross: Callable[..., ndarray]
det: Callable[..., ndarray]
diagonal: Callable[..., ndarray]
inv: Callable[..., ndarray]
matmul: Callable[..., ndarray]
matrix_norm: Callable[..., ndarray]
matrix_transpose: Callable[..., ndarray]
norm: Callable[..., ndarray]
outer: Callable[..., ndarray]
solve: Callable[..., ndarray]
tensordot: Callable[..., ndarray]
vecdot: Callable[..., ndarray]
vector_norm: Callable[..., ndarray]


def __getattr__(name: str) -> Any:
    return lookup(f"linalg.{name}")
