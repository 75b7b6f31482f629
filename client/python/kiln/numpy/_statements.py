"""What a recording is made of, and its text as a program."""

import weakref
from collections.abc import Sequence
from types import CodeType
from typing import Any

import numpy as np

from .._connection import Connection
from .._device import DeviceArray
from ._views import Shape


class Cell:
    """An array's memory, as statements know it. It has no data until its statement has run."""

    __slots__ = ("connection", "data", "dtype", "error", "holder", "shape")

    def __init__(
        self, holder: "Memory", connection: Connection, shape: Shape, dtype: np.dtype[Any]
    ) -> None:
        self.holder = weakref.ref(holder)
        self.connection, self.shape, self.dtype = connection, shape, dtype
        self.data: DeviceArray | None = None
        self.error: Exception | None = None  # why its elements are undefined


class Memory:
    """A cell as arrays hold it. Once this has gone, only recorded statements can need the cell."""

    __slots__ = ("__weakref__", "cell", "is_shared")

    def __init__(self, connection: Connection, shape: Shape, dtype: np.dtype[Any]) -> None:
        self.cell = Cell(self, connection, shape, dtype)
        self.is_shared = False  # a DeviceArray has it too, so writes are not put off


Site = tuple[CodeType, int]  # the user's code, and the offset of an instruction in it
# Its text, the cells and numbers that fill the text's {}, the cell that it makes or changes, which
# is the first of those, and where it was recorded. A plain tuple is quickest to make.
Statement = tuple[str, list[Any], Cell, Site]

CHECKED = "  # checks its indices"  # ends the text of one that the device may find wrong


def place_of(site: Site) -> str:
    code, offset = site
    line = next(line for start, end, line in code.co_lines() if start <= offset < end)
    return f"{code.co_filename}:{line}"


def program_of(statements: Sequence[Statement]) -> tuple[str, dict[Cell, str], dict[str, Any]]:
    """Gives the text, with a line for each statement, the cells' names, and the scalars."""
    names: dict[Cell, str] = {}
    scalars: dict[str, Any] = {}
    lines = []
    for text, arguments, _, _ in statements:
        words = []
        for argument in arguments:
            if type(argument) is not Cell:
                word = f"s{len(scalars)}"
                scalars[word] = argument
            elif argument in names:
                word = names[argument]
            else:
                word = names[argument] = f"a{len(names)}"
            words.append(word)
        lines.append(text.format(*words))
    return "\n".join(lines), names, scalars
