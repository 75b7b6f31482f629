"""libkiln for tests. An argument may be:

- a NumPy view of a Buffer's `memory`, which is passed as that view of the buffer;
- any other C-contiguous array or NumPy scalar, which is passed as ordinary memory;
- a Python bool, int, float or complex, which is a weak scalar;
- a Streamed array, or a View, which is passed unchecked.
"""

import contextlib
import ctypes as c
import dataclasses
import math
import mmap
import os

import numpy as np

from . import abi
from .abi import Arg, Kind, Status, Timings, library
from .dtypes import as_dtype, dtype_number, dtype_of_number

MAP_NORESERVE = 0x4000


class KilnError(Exception):
    def __init__(self, status, message):
        super().__init__(status, message)
        self.status = Status(status)
        self.message = message

    def __str__(self):
        return f"{self.status.name}: {self.message}"


def _encode(text):
    return None if text is None else os.fsencode(text)


def _as_dict(struct):
    values = {name: getattr(struct, name) for name, _ in struct._fields_}
    return {name: os.fsdecode(v) if isinstance(v, bytes) else v for name, v in values.items()}


class Buffer:
    """`memory` holds a host buffer's bytes. For a device buffer it is a stand-in, whose pages cost
    nothing until touched, and which Stream.upload() and download() copy. It outlives release()."""

    def __init__(self, handle):
        self.handle = handle
        self.size = library().kiln_buffer_size(handle)
        self.fd = library().kiln_buffer_fd(handle)
        self.place = "host" if self.fd >= 0 else "device"
        if self.place == "host" and self.size:
            self._mapping = mmap.mmap(self.fd, self.size)
        else:
            self._mapping = mmap.mmap(-1, max(self.size, 1), mmap.MAP_PRIVATE | MAP_NORESERVE)
        self.address = np.frombuffer(self._mapping, np.uint8).ctypes.data
        self.__array_interface__ = {
            "version": 3,
            "shape": (self.size,),
            "typestr": "|u1",
            "data": (self.address, False),
        }

    @property
    def memory(self):
        return np.asarray(self)

    def view(self, dtype, shape=None, offset=0, strides=None):
        dtype = as_dtype(dtype)
        shape = (self.size - offset) // dtype.itemsize if shape is None else shape
        return np.ndarray(shape, dtype, self.memory, offset, strides)

    def release(self):
        library().kiln_buffer_release(self.handle)
        self.handle = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.release()


def buffer_of(array):
    """The Buffer that a NumPy view lies in, or None."""
    while array is not None and not isinstance(array, Buffer):
        array = getattr(array, "base", None)
    return array


@dataclasses.dataclass
class View:
    """A view that NumPy might refuse to make. `dtype` may be a bare number."""

    buffer: Buffer | None
    dtype: object
    shape: tuple
    strides: tuple | None = None
    offset: int = 0


class Streamed:
    """Passes a C-contiguous array through a transfer function, and lists the pieces."""

    def __init__(self, array):
        assert array.flags.c_contiguous
        self.array = array
        self.pieces = []

    def transfer(self, is_output, first, count, data):
        self.pieces.append((first, count))
        if first + count > self.array.size:
            return 1
        own = self.array.ctypes.data + first * self.array.itemsize
        c.memmove(*((own, data) if is_output else (data, own)), count * self.array.itemsize)
        return 0


def _array_arg(kind, dtype, shape, strides=None, **fields):
    if strides is None:
        size = 1 if isinstance(dtype, int) else as_dtype(dtype).itemsize
        strides = [size * math.prod(shape[i + 1 :]) for i in range(len(shape))]
    number = dtype if isinstance(dtype, int) else dtype_number(dtype)
    shape_field, strides_field = tuple(shape[: abi.MAX_DIMS]), tuple(strides[: abi.MAX_DIMS])
    return Arg(
        kind=kind, dtype=number, ndim=len(shape), shape=shape_field, strides=strides_field, **fields
    )


def _make_arg(value, is_output):
    if isinstance(value, View):
        handle = value.buffer and value.buffer.handle
        layout = (value.dtype, value.shape, value.strides)
        return _array_arg(Kind.VIEW, *layout, buffer=handle, offset=value.offset)
    if isinstance(value, Streamed):
        transfer = abi.Transfer(lambda _, *piece: value.transfer(is_output, *piece))
        return _array_arg(Kind.STREAMED, value.array.dtype, value.array.shape, transfer=transfer)
    if isinstance(value, np.ndarray):
        if buffer := buffer_of(value):
            offset = value.ctypes.data - buffer.address
            return _make_arg(View(buffer, value.dtype, value.shape, value.strides, offset), False)
        assert value.flags.c_contiguous, "an array outside a buffer must be C-contiguous"
        return _array_arg(Kind.MEMORY, value.dtype, value.shape, data=value.ctypes.data)
    if isinstance(value, int):
        kind = Kind.BOOL if isinstance(value, bool) else Kind.INT
        return Arg(kind=kind, integer=(value % 2**64, (value >> 64) % 2**64))
    kind = Kind.FLOAT if isinstance(value, float) else Kind.COMPLEX
    return Arg(kind=kind, real=value.real, imag=value.imag)


class Arguments:
    """An array of kiln_arg, with all that it points to."""

    def __init__(self, values, is_output=False):
        self.values = [np.asarray(v) if isinstance(v, np.generic) else v for v in values.values()]
        self.args = [_make_arg(value, is_output) for value in self.values]
        for arg, name in zip(self.args, values, strict=True):
            arg.name = _encode(name)
        self.array = (Arg * len(self.args))(*self.args)


class Connection:
    def __init__(self, socket, device=None, spin_us=-1):
        options = abi.Options(socket=_encode(socket), device=_encode(device), spin_us=spin_us)
        self.handle = c.c_void_p()
        try:
            self.check(library().kiln_connect(c.byref(options), c.byref(self.handle)))
        except KilnError:
            self.close()
            raise

    def check(self, status):
        if status != Status.OK:
            raise KilnError(status, library().kiln_error(self.handle).decode(errors="replace"))

    def close(self):
        library().kiln_close(self.handle)
        self.handle = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    @property
    def device(self):
        return library().kiln_device(self.handle).decode()

    def _open(self, function, *arguments):
        handle = c.c_void_p()
        self.check(function(self.handle, *arguments, c.byref(handle)))
        return handle.value

    def stream(self):
        stream = Stream(self, self._open(library().kiln_stream_open))
        if (variant := os.environ.get("KILN_TEST_VARIANT")) and self.device.startswith("cuda"):
            stream.force_variant(variant)
        return stream

    def buffer(self, size, place="host"):
        return Buffer(self._open(library().kiln_buffer_create, abi.PLACES[place], size))

    def attach(self, fd):
        return Buffer(self._open(library().kiln_buffer_attach, fd))

    def zeros(self, shape, dtype, place="host"):
        """A C-contiguous view of a new buffer."""
        size = int(np.prod(shape)) * as_dtype(dtype).itemsize
        return self.buffer(size, place).view(dtype, shape)

    def publish(self, name, view, group=None):
        arguments = Arguments({name: view})
        self.check(library().kiln_publish(self.handle, arguments.array, _encode(group)))

    def open_named(self, name):
        arg = Arg()
        self.check(library().kiln_open_named(self.handle, _encode(name), c.byref(arg)))
        shape, strides = arg.shape[: arg.ndim], arg.strides[: arg.ndim]
        return Buffer(arg.buffer).view(dtype_of_number(arg.dtype), shape, arg.offset, strides)

    def remove_named(self, name):
        self.check(library().kiln_remove_named(self.handle, _encode(name)))

    def list_named(self):
        found = []

        def each(_, pointer):
            info = pointer.contents
            layout = {"dtype": dtype_of_number(info.dtype), "shape": tuple(info.shape[: info.ndim])}
            found.append(_as_dict(info) | layout)

        self.check(library().kiln_list_named(self.handle, abi.EachNamed(each), None))
        return found

    def status(self):
        """kiln_daemon_info as a dict, whose "devices" is a list of dicts."""
        found = {}

        def report(_, pointer):
            info = pointer.contents
            devices = [_as_dict(info.devices[i].contents) for i in range(info.device_count)]
            found.update(_as_dict(info), devices=devices)

        self.check(library().kiln_daemon_status(self.handle, abi.ReportDaemon(report), None))
        return found


class Stream:
    """`inputs` and `outputs` are dicts from names to arguments."""

    def __init__(self, connection, handle):
        self.connection = connection
        self.handle = handle
        self.variant = None
        self._in_flight = {}

    def close(self):
        library().kiln_stream_close(self.handle)
        self.handle = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def _call(self, function, program, inputs, outputs, *rest):
        ins, outs = Arguments(inputs), Arguments(outputs, is_output=True)
        arguments = (ins.array, len(inputs), outs.array, len(outputs), *rest)
        self.connection.check(function(self.handle, _encode(program), *arguments))
        return ins, outs

    def run(self, program, inputs, outputs):
        timings = Timings()
        self._call(library().kiln_run, program, inputs, outputs, c.byref(timings))
        return timings

    def submit(self, program, inputs, outputs):
        ticket = c.c_uint64()
        arguments = self._call(library().kiln_submit, program, inputs, outputs, c.byref(ticket))
        self._in_flight[ticket.value] = arguments
        return ticket.value

    def wait(self, ticket, timeout_us=abi.FOREVER):
        timings = Timings()
        status = library().kiln_wait(self.handle, ticket, timeout_us, c.byref(timings))
        if status != Status.TIMEOUT:
            self._in_flight.pop(ticket, None)
        self.connection.check(status)
        return timings

    def cancel(self, ticket):
        self.connection.check(library().kiln_cancel(self.handle, ticket))

    def set_deadline(self, after_us):
        self.connection.check(library().kiln_set_deadline(self.handle, after_us))

    def fileno(self):
        return library().kiln_stream_fd(self.handle)

    def describe(self, program, inputs, names=()):
        """{name: (dtype, shape)} for the named results, or for the default ones."""
        ins = Arguments(inputs)
        padded = [*names, *[None] * (abi.MAX_OUTPUTS - len(names))]
        results = (Arg * len(padded))(*(Arg(name=_encode(name)) for name in padded))
        count = c.c_size_t(len(names))
        arguments = (ins.array, len(inputs), results, len(padded), c.byref(count))
        self.connection.check(library().kiln_describe(self.handle, _encode(program), *arguments))
        return {
            result.name.decode(): (
                dtype_of_number(result.dtype),
                tuple(result.shape[: result.ndim]),
            )
            for result in results[: count.value]
        }

    def evaluate(self, program, /, **inputs):
        """The default results, by name, in ordinary arrays."""
        described = self.describe(program, inputs)
        outputs = {name: np.empty(shape, dtype) for name, (dtype, shape) in described.items()}
        self.run(program, inputs, outputs)
        return outputs

    def measure(self, program, inputs, outputs, count):
        samples = np.zeros(count)
        self._call(library().kiln_measure, program, inputs, outputs, samples.ctypes.data, count)
        return samples

    def explain(self, program, inputs, outputs):
        """The variant and the generated source."""
        texts = c.c_char_p(), c.c_char_p()
        self._call(library().kiln_explain, program, inputs, outputs, *map(c.byref, texts))
        return tuple(text.value.decode() for text in texts)

    def finish_compiling(self, timeout_us=abi.FOREVER):
        self.connection.check(library().kiln_finish_compiling(self.handle, timeout_us))

    def force_variant(self, variant):
        self.connection.check(library().kiln_force_variant(self.handle, _encode(variant)))
        self.variant = variant

    @contextlib.contextmanager
    def in_tier(self, tier):
        """Adds the tier to the variant that is forced. None changes nothing."""
        before = self.variant
        if tier:
            self.force_variant(f"{before},tier={tier}" if before else f"tier={tier}")
        try:
            yield
        finally:
            if tier:
                self.force_variant(before)

    def write(self, buffer, offset, data):
        data = np.ascontiguousarray(data)
        arguments = (buffer.handle, offset, data.ctypes.data, data.nbytes)
        self.connection.check(library().kiln_write(self.handle, *arguments))

    def read(self, buffer, offset, size):
        data = np.empty(size, np.uint8)
        arguments = (buffer.handle, offset, data.ctypes.data, size)
        self.connection.check(library().kiln_read(self.handle, *arguments))
        return data

    def upload(self, buffer):
        """Copies a device buffer's stand-in to the device. A host buffer needs nothing."""
        if buffer.place == "device":
            self.write(buffer, 0, buffer.memory)

    def download(self, buffer):
        if buffer.place == "device":
            buffer.memory[:] = self.read(buffer, 0, buffer.size)

    def put(self, array, place="host"):
        """A view of a new buffer that holds a copy of the array."""
        array = np.asarray(array)
        view = self.connection.zeros(array.shape, array.dtype, place)
        view[...] = array
        self.upload(buffer_of(view))
        return view

    def get(self, view):
        """An ordinary copy of what a view of a buffer holds now."""
        self.download(buffer_of(view))
        return view.copy()
