"""Device memory that is kept for reuse, since making a buffer is slow beside a call.

Blocks come back from finalizers, on any thread and at any point, so there is no lock: each step is
one atomic operation on a list or a dict.
"""

import functools
from collections.abc import Callable
from typing import Generic, TypeVar

from ._errors import LimitError, NoMemoryError
from ._finalizer import Finalizer

SMALLEST_BLOCK = 256
GRANULE = 2 << 20  # a GPU's buffers are made of these
KEPT_BYTES = 1 << 30

B = TypeVar("B")  # a buffer, which the pool only holds: dropping one releases it
FreeList = list[tuple[B, int]]


class Block(Finalizer, Generic[B]):
    """A part of a buffer, which goes back to its free list, if it has one, when it is dropped."""

    __slots__ = ("buffer", "offset")

    def __init__(self, buffer: B, offset: int, home: FreeList[B] | None = None) -> None:
        self.buffer = buffer
        self.offset = offset
        if home is not None:
            self.__del__ = functools.partial(home.append, (buffer, offset))


def block_size(size: int) -> int:
    if size > GRANULE:
        return -(-size // GRANULE) * GRANULE
    return 1 << (max(size, SMALLEST_BLOCK) - 1).bit_length()


class Pool(Generic[B]):
    def __init__(self, create_buffer: Callable[[int], B]) -> None:
        self._create_buffer = create_buffer
        self._free: dict[int, FreeList[B]] = {}

    def take(self, size: int) -> Block[B]:
        size = block_size(size)
        home = self._free.setdefault(size, [])
        try:
            return Block(*home.pop(), home)
        except IndexError:
            buffer = self.new_buffer(max(size, GRANULE))
        home.extend([(buffer, offset) for offset in range(size, GRANULE, size)])
        return Block(buffer, 0, home)

    def new_buffer(self, size: int) -> B:
        if sum(each * len(free) for each, free in self._free.copy().items()) > KEPT_BYTES:
            self.trim()
        try:
            return self._create_buffer(size)
        except (LimitError, NoMemoryError):
            self.trim()
        return self._create_buffer(size)

    def trim(self) -> None:
        """Releases each buffer in which no array lies."""
        for size, free in self._free.copy().items():
            by_buffer: dict[B, FreeList[B]] = {}
            while True:
                try:
                    entry = free.pop()
                except IndexError:
                    break
                by_buffer.setdefault(entry[0], []).append(entry)
            for entries in by_buffer.values():
                if len(entries) * size < GRANULE:
                    free.extend(entries)

    def forget(self) -> None:
        """Stops handing out the buffers made so far. For when their daemon has gone."""
        self._free = {}
