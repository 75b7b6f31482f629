"""Device memory that is kept for reuse, since making a buffer is slow beside a call.

Blocks come back from finalizers, on any thread and at any point, so they only join a list for their
size. The next array of that size takes one from there, with no lock. Otherwise the pool gathers
them into holes, from which arrays of any size are cut.
"""

import bisect
import functools
import itertools
import threading
import weakref
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from ._errors import LimitError, NoMemoryError
from ._finalizer import Finalizer

ALIGNMENT = 256
GRANULE = 2 << 20  # a GPU's buffers are made of these
SMALL_BYTES = 256 << 10  # blocks up to this size are kept apart, so that they pin no large buffer
SHARED_BUFFER_BYTES = 32 << 20  # a buffer for several blocks has no more than about this
KEPT_BYTES = 1 << 30

B = TypeVar("B")  # a buffer, which the pool only holds: dropping one releases it
# A buffer, an offset, its key in `_taken`, and what moves it from there to its free list.
Place = tuple[B, int, object, Callable[[], object]]
FreeList = list[Place[B]]
Hole = tuple[int, int, int, B]  # its size, the id() of its buffer, its offset and its buffer

# The places that are to go back to a list. A buffer that only a block in a reference cycle held
# would be finalized together with it, and go back released.
_taken: dict[object, Place[Any]] = {}


def _place(buffer: B, offset: int, home: FreeList[B]) -> Place[B]:
    key = object()
    return buffer, offset, key, map(home.append, map(_taken.pop, itertools.repeat(key))).__next__


class Block(Finalizer, Generic[B]):
    """A part of a buffer, which goes back to its free list, if it has one, when it is dropped."""

    __slots__ = ("_key", "_whole", "buffer", "is_exported", "offset")

    def __init__(self, buffer: B, offset: int, place: Place[B] | None = None) -> None:
        self.buffer = buffer
        self.offset = offset
        self.is_exported = False  # of a whole block: another library may write to it
        self._whole: Block[B] | None = None
        self._key = key = place and place[2]
        if place:
            _taken[key], self.__del__ = place, place[3]

    @property
    def whole(self) -> "Block[B]":
        return self._whole or self

    def shifted(self, distance: int) -> "Block[B]":
        """The same memory from another place on, which keeps this block from being reused."""
        part = Block(self.buffer, self.offset + distance)
        part._whole = self.whole
        return part

    def retire(self) -> None:
        """Keeps it from ever being reused. It is freed with its buffer."""
        self.whole.__del__ = functools.partial(_taken.pop, self.whole._key, None)


def _round_up(size: int, step: int) -> int:
    return -(-size // step) * step


@functools.lru_cache(1024)
def block_size(size: int) -> int:
    """Whole granules if that wastes little, and otherwise one of 32 sizes for each doubling."""
    whole = _round_up(size, GRANULE)
    if size and whole - size <= whole // 8:
        return whole
    return _round_up(max(size, 1), max(ALIGNMENT, 1 << size.bit_length() >> 6))


class _Arena(Generic[B]):
    """Buffers that blocks of several sizes share.

    A method takes the list of holes away while it works. So a signal handler that interrupts it, by
    raising or by making an array, can at worst lose a hole until its buffer is freed.
    """

    def __init__(self, largest_buffer: int) -> None:
        self.holes: list[Hole[B]] = []  # in order of size
        self._largest_buffer = largest_buffer
        self._sizes: list[tuple[weakref.ref[B], int]] = []

    def cut(self, size: int) -> tuple[B, int] | None:
        """From the smallest hole that has room."""
        holes, self.holes = self.holes, []
        try:
            index = bisect.bisect_left(holes, (size,))
            if index == len(holes):
                return None
            room, key, offset, buffer = holes.pop(index)
            if room > size:
                bisect.insort(holes, (room - size, key, offset + size, buffer))
            return buffer, offset
        finally:
            self.holes = holes

    def absorb(self, returned: list[Hole[B]]) -> None:
        """Adds holes, and joins those that touch."""
        holes, self.holes = self.holes, []
        joined: list[Hole[B]] = []
        for size, key, offset, buffer in sorted(holes + returned, key=lambda hole: hole[1:3]):
            if joined and joined[-1][1] == key and joined[-1][2] + joined[-1][0] == offset:
                before, _, offset, _ = joined.pop()
                size += before
            joined.append((size, key, offset, buffer))
        self.holes = sorted(joined)

    def next_buffer_size(self, size: int) -> int:
        """Grows the arena by about an eighth, so that buffers are few and little is left over."""
        self._sizes = [entry for entry in self._sizes if entry[0]() is not None]
        wanted = min(sum(each for _, each in self._sizes) // 8, self._largest_buffer)
        total = _round_up(max(wanted, size), GRANULE)
        while self._sizes and total % size > total // 8:
            total += GRANULE
        return total

    def add(self, buffer: B, size: int) -> None:
        self._sizes.append((weakref.ref(buffer), size))
        bisect.insort(self.holes, (size, id(buffer), 0, buffer))

    def trim(self) -> None:
        """Lets go of every buffer for a moment, so that only those that blocks hold remain."""
        holes, self.holes = self.holes, []
        weak = [(*hole[:3], weakref.ref(hole[3])) for hole in holes]
        del holes
        self.holes = [
            (size, key, offset, buffer)
            for size, key, offset, held in weak
            if (buffer := held()) is not None
        ]


class Pool(Generic[B]):
    def __init__(
        self, create_buffer: Callable[[int], B], reclaim: Callable[[], object] = bool
    ) -> None:
        """`reclaim` may bring blocks back. It is called before more memory is taken."""
        self._create_buffer = create_buffer
        self._reclaim = reclaim
        self._lock = threading.RLock()  # for the arenas; a signal handler may take it again
        self._unused_after_trim = 0
        self._free: dict[int, FreeList[B]] = {}
        self.forget()

    def forget(self) -> None:
        """Stops handing out the buffers made so far. For when their daemon has gone."""
        with self._lock:
            forgotten, self._free = self._free, {}
            for free in forgotten.values():
                free.clear()  # its places refer to it
            self._arenas: tuple[_Arena[B], ...] = _Arena(GRANULE), _Arena(SHARED_BUFFER_BYTES)

    def _arena_for(self, size: int) -> _Arena[B] | None:
        """None for a block that is a whole buffer."""
        return self._arenas[size > SMALL_BYTES] if size % GRANULE else None

    def take(self, size: int) -> Block[B]:
        size = block_size(size)
        for is_first_try in True, False:
            try:
                place = self._free[size].pop()
                return Block(place[0], place[1], place)
            except (KeyError, IndexError):
                pass
            if is_first_try:
                self._reclaim()
        with self._lock:
            arena = self._arena_for(size)
            buffer, offset = self._cut(arena, size) if arena else (self.new_buffer(size), 0)
            return Block(buffer, offset, _place(buffer, offset, self._free.setdefault(size, [])))

    def _cut(self, arena: _Arena[B], size: int) -> tuple[B, int]:
        if place := arena.cut(size):
            return place
        self._gather(arena)
        while not (place := arena.cut(size)):
            ample, least = arena.next_buffer_size(size), _round_up(size, GRANULE)
            try:
                arena.add(self.new_buffer(ample), ample)
            except (LimitError, NoMemoryError):
                if ample == least:
                    raise
                arena.add(self.new_buffer(least), least)
        return place

    def _gather(self, arena: _Arena[B]) -> None:
        returned: list[Hole[B]] = []
        for size, free in self._free.copy().items():
            while free and self._arena_for(size) is arena:
                try:
                    buffer, offset, _, _ = free.pop()
                except IndexError:  # another thread has taken it
                    break
                returned.append((size, id(buffer), offset, buffer))
        if returned:
            arena.absorb(returned)

    def _unused_bytes(self) -> int:
        listed = sum(size * len(free) for size, free in self._free.copy().items())
        return listed + sum(hole[0] for arena in self._arenas for hole in arena.holes)

    def new_buffer(self, size: int) -> B:
        if self._unused_bytes() > KEPT_BYTES:
            self.trim()
        try:
            return self._create_buffer(size)
        except (LimitError, NoMemoryError):
            self.trim()
        return self._create_buffer(size)

    def trim(self) -> None:
        """Releases each buffer in which no array lies."""
        with self._lock:
            for size, free in self._free.copy().items():
                if not self._arena_for(size):
                    free.clear()
            for arena in self._arenas:
                self._gather(arena)
                arena.trim()
            self._unused_after_trim = self._unused_bytes()

    def trim_bulk(self) -> None:
        """Trims if more than a granule may come back, and no thread is waiting for a buffer."""
        if self._lock.acquire(blocking=False):
            try:
                if GRANULE < self._unused_bytes() != self._unused_after_trim:
                    self.trim()
            finally:
                self._lock.release()
