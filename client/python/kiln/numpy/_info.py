"""The Array API's inspection namespace."""

from typing import Any

import numpy as np

from .._connection import connection_to
from .._library import MAX_DIMS


class Info:
    def capabilities(self) -> dict[str, Any]:
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": MAX_DIMS}

    def default_device(self) -> str:
        return connection_to(None).device

    def devices(self) -> tuple[str, ...]:
        return (self.default_device(),)

    def default_dtypes(self, *, device: str | None = None) -> Any:
        return np.__array_namespace_info__().default_dtypes()

    def dtypes(self, *, device: str | None = None, kind: Any = None) -> Any:
        return np.__array_namespace_info__().dtypes(kind=kind)
