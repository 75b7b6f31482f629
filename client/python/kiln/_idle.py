"""A thread that calls a function every second, for as long as the process lives."""

import _thread
import contextlib
import os
import signal
import time
from collections.abc import Callable

PERIOD_SECONDS = 1


class Ticker:
    """Starts only once it is needed, since a thread makes Python warn of each fork()."""

    def __init__(self, tick: Callable[[], None]) -> None:
        self._tick = tick
        self._ticking = _thread.RLock()  # held over a fork, so that no child finds a tick half done
        self.is_started = False
        # Builtins, since a Ctrl-C inside a `def` would be lost and could leave the lock held.
        os.register_at_fork(
            before=self._ticking.acquire,
            after_in_parent=self._ticking.release,
            after_in_child=self._start_afresh,
        )

    def _start_afresh(self) -> None:
        self.is_started = False
        self._ticking.release()

    def _run(self) -> None:
        # Or a signal that the program blocks, to wait for it, would come here and end the process.
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        while True:
            time.sleep(PERIOD_SECONDS)
            with self._ticking:
                self._tick()

    def start(self) -> None:
        if not self.is_started:
            with contextlib.suppress(RuntimeError):  # Python is exiting, or out of threads
                _thread.start_new_thread(self._run, ())
                self.is_started = True
