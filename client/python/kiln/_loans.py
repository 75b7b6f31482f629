"""Waiting for the GPU work of those who have borrowed arrays through DLPack.

A borrower may use any stream, so only a wait for the whole context will do. That breaks a CUDA
graph that any thread is capturing. So nothing waits when a loan ends, which the garbage collector
may decide at any moment, but only when its memory is next wanted.
"""

import functools
import threading
from collections.abc import Iterable
from typing import Any, Protocol

from ._errors import BrokenCaptureError, ExportError
from ._finalizer import Finalizer
from ._pool import Block


class Context(Protocol):
    def is_capturing(self) -> bool: ...
    def synchronize(self) -> None: ...


def _memory_of(block: Block[Any]) -> object:
    """Named arrays all count as one, since two handles may be the same memory."""
    return None if block.buffer.is_named else block.whole


class Loans:
    """Holds each lent block until its loan has ended and the context has been waited for."""

    _context: Context  # from the first loan on

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self.by_memory: dict[object, dict[object, Block[Any]]] = {}
        self._ended: set[tuple[object, object]] = set()

    def lend(self, block: Block[Any], holder: Finalizer, context: Context) -> None:
        """The loan ends when `holder` is dropped."""
        self._context = context
        memory, key = _memory_of(block), object()
        with self._lock:
            self.by_memory.setdefault(memory, {})[key] = block
        holder.__del__ = functools.partial(self._ended.add, (memory, key))

    def await_borrowers(self, arguments: Iterable[object]) -> None:
        """Before a call."""
        for argument in arguments:
            if isinstance(argument, Block) and _memory_of(argument) in self.by_memory:
                if self._context.is_capturing():
                    raise ExportError(
                        "an array that was shared through DLPack cannot be used while a CUDA graph "
                        "is being captured; make the call before or after the capture"
                    )
                self._settle()
                return

    def reclaim(self) -> None:
        """Lets go of the blocks whose loans have ended, unless that would break a capture."""
        if self._ended and not self._context.is_capturing():
            self._settle()

    def _settle(self) -> None:
        ended = self._ended.copy()
        try:
            self._context.synchronize()
        except ExportError as error:
            if not isinstance(error, BrokenCaptureError):  # a failed context runs nothing more
                self._release(ended)
            raise
        self._release(ended)

    def _release(self, ended: set[tuple[object, object]]) -> None:
        with self._lock:
            for memory, key in ended:
                blocks = self.by_memory.get(memory, {})
                blocks.pop(key, None)
                if not blocks:
                    self.by_memory.pop(memory, None)
            self._ended -= ended
