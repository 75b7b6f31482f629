"""Clean-up that cannot swallow a Ctrl-C."""

from collections.abc import Callable


class Finalizer:
    """Calls its `__del__` attribute, if that has been set, when it is dropped.

    Python runs signal handlers between any two bytecodes, and ignores what a finalizer raises. So a
    `def __del__` or a weakref.finalize loses the KeyboardInterrupt that falls inside it. Here the
    finalizer is a slot, to be filled with a callable that runs no bytecode: a partial of a builtin.
    """

    __slots__ = ("__del__",)
    __del__: Callable[[], object]
