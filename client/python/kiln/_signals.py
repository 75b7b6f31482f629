"""Lets Python's signal handlers run while libkiln waits, and raises what they raise.

libkiln calls a waiting function for that. It cannot be a `def`: a pending handler runs as a
function is entered, before any `try`, and ctypes would drop the exception. A generator that is
resumed is inside its `try` already.
"""

import ctypes
import functools
import operator
import os
import threading
from collections.abc import Callable, Generator
from typing import Any


def handling_thread() -> int:
    """The kernel's id of the main thread, which alone runs handlers."""
    return os.getpid()


def _handles_signals() -> bool:
    return threading.get_native_id() == handling_thread()


class _Listener:
    def __init__(self) -> None:
        self.caught: BaseException | None = None
        self.renew()

    def _listen(self) -> Generator[int, None, None]:
        try:
            while True:
                yield 0
                ctypes.pythonapi.PyErr_CheckSignals()
        except GeneratorExit:
            pass
        except BaseException as error:
            self.caught = error

    def renew(self) -> None:
        self.caught = None
        generator: Any = self._listen()
        self.resume = functools.partial(next, generator, 1)  # 1 stops the wait
        self.generator = generator
        if self.resume():
            self.raise_caught()

    def revive(self) -> None:
        """Its generator has ended if a handler raised, and runs if a handler is the caller."""
        if _handles_signals():
            self.renew()

    def raise_caught(self) -> None:
        if self.caught is not None and _handles_signals():
            try:
                raise self.caught
            finally:
                self.caught = None


listener = _Listener()
# It takes none of the arguments that it is passed, which the C calling convention allows.
_callback = ctypes.CFUNCTYPE(ctypes.c_int)(
    functools.partial(operator.methodcaller("resume"), listener)
)
WAITING = ctypes.cast(_callback, ctypes.c_void_p).value


def listening(function: Callable[..., int], *arguments: object) -> int:
    """Calls a function of libkiln that may wait. Follow it with listener.raise_caught()."""
    if not listener.generator.gi_suspended:
        listener.revive()
    return function(*arguments)
