"""NumPy's names, for arrays that record what is done to them and run it fused on Kiln's device."""

from typing import TYPE_CHECKING, Any

import numpy as _np

from . import fft, linalg, random, testing
from ._array import API_VERSIONS as _API_VERSIONS
from ._array import ndarray
from ._elementwise import ufunc
from ._fallback import FallbackError, FallbackWarning, set_strict
from ._info import Info as __array_namespace_info__
from ._making import Grid as _Grid
from ._namespace import lookup as _lookup
from ._recording import programs, synchronize

if TYPE_CHECKING:  # at run time, __getattr__ finds these
    from ._types import *  # noqa: F403

__version__ = _np.__version__  # that of the NumPy whose names and rules these are
__array_api_version__ = _API_VERSIONS[-1]
__all__ = [
    "FallbackError",
    "FallbackWarning",
    "__array_namespace_info__",
    "fft",
    "linalg",
    "ndarray",
    "programs",
    "random",
    "set_strict",
    "synchronize",
    "testing",
    "ufunc",
]
__all__ += [name for name in _np.__all__ if not name.startswith("_") and name not in __all__]

mgrid, ogrid = _Grid(is_sparse=False), _Grid(is_sparse=True)


def __getattr__(name: str) -> Any:
    found = globals()[name] = _lookup(name)
    return found


def __dir__() -> list[str]:
    return __all__
