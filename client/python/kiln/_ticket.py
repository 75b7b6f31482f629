"""A call on device arrays that is waited for later."""

import ctypes

from . import _library as lib
from ._connection import Connection
from ._errors import Error
from ._operand import Operand
from ._signals import listener, listening
from ._stream import Plan, Stream, bind

_NONE = 2**64 - 1
_FOREVER = -1


class Ticket:
    """Has a stream to itself until wait() returns. The caller keeps the operands alive."""

    def __init__(self, connection: Connection) -> None:
        self._stream = Stream.taken_from(connection)
        self._number = ctypes.c_uint64(_NONE)  # libkiln sets it, so that no Ctrl-C can lose it
        self._outputs: dict[str, Operand] = {}

    def submit(self, program: str, inputs: dict[str, Operand], outputs: dict[str, Operand]) -> None:
        stream, connection, self._outputs = self._stream, self._stream.connection, outputs
        connection.is_in_use = True
        layouts = [layout for layout, _ in outputs.values()]
        key = program, *inputs, *(layout for layout, _ in inputs.values()), *outputs, *layouts
        plan = stream.plans.get(key)
        if plan is None:
            form = stream.form_of(program, inputs, tuple(outputs))
            plan = Plan(stream, form, inputs, layouts, True, True)
            stream.remember(key, plan)
        for name, arg in plan.inputs:
            bind(arg, inputs[name], connection)
        for name, _, arg, _ in plan.outputs:
            bind(arg, outputs[name], connection)
        try:
            connection.call(lib.submit, *plan.request, ctypes.byref(self._number))
        except Error:
            connection.idle_streams.append(stream)
            raise

    def wait(self) -> None:
        """Raises the call's failure. Ctrl-C cancels it."""
        stream, number = self._stream, self._number.value
        if number == _NONE:
            raise Error("the call was interrupted before it was sent")
        status = lib.TIMEOUT
        try:
            status = listening(lib.wait, stream.handle, number, _FOREVER, None)
        finally:
            if status == lib.TIMEOUT:  # it may go on writing, and its stream is not used again
                for _, block in self._outputs.values():
                    block.retire()
                lib.cancel(stream.handle, number)
        failure = stream.connection.failure(status) if status else None
        if status != lib.TIMEOUT:
            stream.connection.idle_streams.append(stream)
        listener.raise_caught()
        if failure:
            raise failure
