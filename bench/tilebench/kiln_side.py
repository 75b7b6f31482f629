"""Kiln's side of a case. Its arrays are the daemon's, which PyTorch fills and reads in place."""

import ctypes
from typing import Any

import torch
from torch import Tensor

import kiln
from kiln import _library as lib
from kiln._connection import connection_to
from kiln._operand import Layout, input_operand
from kiln._stream import Stream, bind

from .case import Case, Inputs

_CALL = (ctypes.c_void_p, ctypes.c_char_p, *(ctypes.c_void_p, ctypes.c_size_t) * 2)
_measure = lib._declare("measure", ctypes.c_int, *_CALL, ctypes.c_void_p, ctypes.c_size_t)
_explain = lib._declare("explain", ctypes.c_int, *_CALL, ctypes.c_void_p, ctypes.c_void_p)


def _numpy_dtype(name: str) -> Any:
    return lib.numpy_dtype(lib.dtype_from_name(name.encode()))


def _to_kiln(value: Any) -> Any:
    if not isinstance(value, Tensor):
        return value
    array = kiln.empty_device(value.shape, _numpy_dtype(str(value.dtype).removeprefix("torch.")))
    torch.from_dlpack(array).copy_(value)
    return array


def _args(stream: Stream, values: Inputs) -> tuple[ctypes.Array[lib.Arg], int]:
    args = (lib.Arg * len(values))()
    for arg, (name, value) in zip(args, values.items(), strict=True):
        is_resident = isinstance(value, kiln.DeviceArray)
        operand = value._operand if is_resident else input_operand(name, value)
        operand[0].fill(arg, name.encode())
        bind(arg, operand, stream.connection)
    return args, len(args)


def _result_shape(stream: Stream, program: str, inputs: Inputs, name: str) -> tuple[int, ...]:
    result, count = Layout(lib.VIEW).to_arg(name.encode()), ctypes.c_size_t(1)
    request = stream.handle, program.encode(), *_args(stream, inputs), ctypes.byref(result), 1
    stream.connection.call(lib.describe, *request, ctypes.byref(count))
    return Layout.of_view(result).shape


class Call:
    """A program with its arrays. With no program, the device's own copy of `x` to `y`."""

    def __init__(self, stream: Stream, program: str | None, inputs: Inputs, outputs: Inputs):
        self._connection = stream.connection
        self._program, self._inputs, self._outputs = program, inputs, outputs
        self._request: list[Any] = [stream.handle, program and program.encode()]
        self._request += *_args(stream, inputs), *_args(stream, outputs)

    def variant(self) -> str:
        """Compiles it too."""
        text = ctypes.c_char_p()
        self._connection.call(_explain, *self._request, ctypes.byref(text), None)
        return (text.value or b"").decode()

    def sample(self, count: int) -> list[float]:
        samples = (ctypes.c_double * count)()
        self._connection.call(_measure, *self._request, samples, count)
        return list(samples)

    def results(self) -> list[Tensor]:
        """Of an ordinary call, as a user makes it."""
        assert self._program
        tensors = [torch.from_dlpack(array) for array in self._outputs.values()]
        for array, tensor in zip(self._outputs.values(), tensors, strict=True):
            if not any(array is value for value in self._inputs.values()):
                tensor.view(torch.uint8).fill_(0xFF)  # NaN, to show what is left unwritten
        kiln.evaluate(self._program, self._inputs, out=self._outputs)
        return tensors


class KilnSide:
    def __init__(self) -> None:
        self._stream = Stream(connection_to(None))

    def calls(self, case: Case, inputs: Inputs) -> dict[str, Call]:
        """The operator as "kiln", and any program that spells it as "by hand"."""
        operator = case.operator
        arrays = {name: _to_kiln(value) for name, value in inputs.items()}
        torch.accelerator.synchronize()
        arguments = arrays | case.options
        outputs = {
            name: arrays[operator.in_place[name]]
            if name in operator.in_place
            else kiln.empty_device(
                _result_shape(self._stream, operator.name, arguments, name), _numpy_dtype(dtype)
            )
            for name, dtype in case.output_dtypes.items()
        }
        calls = {"kiln": Call(self._stream, operator.name, arguments, outputs)}
        if operator.by_hand:
            calls["by hand"] = Call(self._stream, operator.by_hand, arrays, outputs)
        return calls

    def copy(self, size: int) -> Call:
        x, y = (kiln.empty_device(size, "uint8") for _ in range(2))
        return Call(self._stream, None, {"x": x}, {"y": y})
