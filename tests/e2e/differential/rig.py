"""Runs a case with its arrays in guarded buffers, and holds the results against the oracle's.

On a GPU it does so in each tier, and holds their bits against each other's.
"""

import dataclasses
import functools
import os

import numpy as np

import oracle
from oracle.promotion import kind
from support.binding import KilnError
from support.dtypes import dtype_name

PLACES = ("host", "device")
GUARD_BYTES = 256  # and the alignment from which a Layout shifts
ARENA_BYTES = 64 << 20
NOISE = np.random.default_rng(0).integers(1, 256, 1 << 20, np.uint8)
SHOWN = 4
EVERY_TIER = "compiled interpreted resident"
TIERS = (os.getenv("KILN_TEST_TIERS") or os.getenv("KILN_CUDA_TIER") or EVERY_TIER).split()


@dataclasses.dataclass(frozen=True)
class Layout:
    """How an array lies in memory. By default: aligned and C-contiguous."""

    shift: int = 0  # elements
    order: tuple | None = None  # the axes, slowest first
    steps: tuple | None = None  # by axis, as a slice has it
    padding: int = 0  # elements after each run of the fastest axis

    def strides(self, shape):
        """In elements."""
        strides, run = [0] * len(shape), 1
        for axis in reversed(self.order or range(len(shape))):
            step = self.steps[axis] if self.steps else 1
            strides[axis] = run * step
            run = run * max(abs(step) * shape[axis], 1) + (self.padding if run == 1 else 0)
        return strides


@dataclasses.dataclass
class Case:
    program: str
    inputs: dict
    names: list | None = None  # of the results; by default, every assigned name
    layouts: dict = dataclasses.field(default_factory=dict)  # by input or result
    stored_as: dict = dataclasses.field(default_factory=dict)  # dtypes, by result
    in_place: dict = dataclasses.field(
        default_factory=dict
    )  # inputs, by the result that goes there
    known: dict | None = None  # the results, where they are cheaper to state than to work out
    selected: tuple = ()  # the results whose lengths depend on the data, which are asked for too
    spare_rows: int = 0  # in each of their outputs, which must be left alone

    @functools.cached_property
    def results(self):
        values = self.known or oracle.evaluate(self.program, self.inputs)
        results = {name: oracle.Value.of(values[name]) for name in self.names or values}
        return results | {f"len({n})": oracle.Value.of(results[n].shape[0]) for n in self.selected}

    @functools.cached_property
    def expected(self):
        """The results as they are stored."""
        if self.known:
            return self.results
        for name, value in self.results.items():
            assert value.is_sharp(), f"the bound on {name} is too loose to test anything\n{self}"
        return {
            name: oracle.cast(value, self.stored_as.get(name, value.dtype))
            for name, value in self.results.items()
        }

    @functools.cached_property
    def stored(self):
        return {name: value.stored() for name, value in self.expected.items()}

    def __str__(self):
        return self.summary(self.inputs)

    def summary(self, arguments):
        described = (f"{name}={_describe(value)}" for name, value in arguments.items())
        return f"  program: {self.program}\n  with: {' '.join(described)}"


def _describe(value):
    if not isinstance(value, np.ndarray):
        return repr(value)
    text = f"{dtype_name(value.dtype)}{list(value.shape)}"
    if not value.flags.c_contiguous:
        text += f"strides{[stride // value.itemsize for stride in value.strides]}"
    shift = value.ctypes.data % 16
    return (text + (f"+{shift}B" if shift else "")).replace(" ", "")


def _raw(array):
    """The same memory as plain words, which no copy tidies up."""
    return array.view("V16" if array.itemsize == 16 else f"u{array.itemsize}")


def poison(stored):
    """No element of this is right, whatever the right one is."""
    inverted = ~np.frombuffer(stored.tobytes(), np.uint8)
    return inverted.view(stored.dtype).reshape(stored.shape)


def _lengthened(array, rows):
    longer = np.zeros((len(array) + rows, *array.shape[1:]), array.dtype)
    _raw(longer)[: len(array)] = _raw(array)
    return longer


def _show_element(case, got, expected, index):
    text = f"    {list(map(int, index))}: got {got[index]!s}, expected {expected.data[index]!s}"
    if expected.bound[index]:
        text += f" ± {expected.bound[index]:.2g}"
    for name, value in case.inputs.items():
        if isinstance(value, np.ndarray) and value.shape == expected.shape:
            text += f", {name}={oracle.Value.of(value[(*index, ...)]).data[()]!s}"
    return text


def mismatches(case, results):
    """Lines that tell which of the results are wrong."""
    lines = []
    for name, got in results.items():
        if got.tobytes() == case.stored[name].tobytes():
            continue
        expected = case.expected[name]
        wrong = np.argwhere(oracle.wrong_elements(got, expected))
        if len(wrong):
            shown = got.view(np.uint8) if got.dtype == bool else oracle.Value.of(got).data
            lines.append(f"  {name}: {len(wrong)} of {got.size} wrong")
            lines += [_show_element(case, shown, expected, tuple(i)) for i in wrong[:SHOWN]]
    return lines


def _parts(array):
    """Each real number of a complex array by itself."""
    return array.reshape(-1).view(array.real.dtype if array.dtype.kind == "c" else array.dtype)


def differences(results, others):
    """Lines that tell where two tiers' bits differ. Which NaN a result is does not count."""
    lines = []
    for name in results:
        one, other = _parts(results[name]), _parts(others[name])
        differs = _raw(one) != _raw(other)
        if kind(dtype_name(one.dtype)) == "f":
            differs &= ~(np.isnan(one) & np.isnan(other))
        if len(places := np.flatnonzero(differs)):
            lines.append(f"  {name}: {len(places)} of {one.size} differ")
            lines += [f"    {i}: {one[i]!s} against {other[i]!s}" for i in places[:SHOWN]]
    return lines


class Arena:
    """Carves arrays from one buffer, with noise before, between and after their elements."""

    def __init__(self, stream, place, size=ARENA_BYTES):
        self.stream = stream
        self.buffer = stream.connection.buffer(size, place)
        self.memory = self.buffer.memory
        self.used = 0

    def clear(self):
        self.used = 0

    def put(self, array, layout=None):
        strides = [s * array.itemsize for s in (layout or Layout()).strides(array.shape)]
        reaches = [s * max(n - 1, 0) for s, n in zip(strides, array.shape, strict=True)]
        lowest = self.used + GUARD_BYTES + (layout.shift if layout else 0) * array.itemsize
        end = lowest + sum(map(abs, reaches)) + array.itemsize
        end += GUARD_BYTES + -end % GUARD_BYTES
        assert end <= self.buffer.size, "the case is too large for the arena"
        for start in range(self.used, end, NOISE.size):
            self.memory[start : min(start + NOISE.size, end)] = NOISE[: end - start]
        self.used = end
        first = lowest - sum(reach for reach in reaches if reach < 0)
        view = self.buffer.view(array.dtype, array.shape, first, strides)
        _raw(view)[...] = _raw(array)
        return view

    def send(self):
        """Gives a copy of what the buffer now holds."""
        if self.buffer.place == "device":
            self.stream.write(self.buffer, 0, self.memory[: self.used])
        return self.memory[: self.used].copy()

    def fetch(self):
        if self.buffer.place == "device":
            self.memory[: self.used] = self.stream.read(self.buffer, 0, self.used)

    def collect(self, outputs, before):
        """Gives copies of the outputs, and the offsets of the other bytes that have changed."""
        self.fetch()
        results = {name: _raw(view).copy().view(view.dtype) for name, view in outputs.items()}
        for view in outputs.values():
            offset = view.ctypes.data - self.buffer.address
            old = np.ndarray(view.shape, view.dtype, before, offset, view.strides)
            _raw(old)[...] = _raw(view)
        now = self.memory[: self.used]
        intact = np.array_equal(now.view(np.uint64), before.view(np.uint64))
        return results, [] if intact else np.flatnonzero(now != before).tolist()


class Rig:
    def __init__(self, connection, arena_bytes=ARENA_BYTES):
        self.stream = connection.stream()
        self.arenas = {place: Arena(self.stream, place, arena_bytes) for place in PLACES}
        self.tiers = TIERS if connection.device.startswith("cuda") else [None]
        self.timings = {}  # of the last case, by the tier that was forced

    def lay_out(self, case, place):
        """Adds the case's inputs and its poisoned outputs to the arena."""
        arena = self.arenas[place]
        inputs = {
            name: arena.put(value, case.layouts.get(name))
            if isinstance(value, np.ndarray)
            else value
            for name, value in case.inputs.items()
        }
        outputs = {
            name: inputs[case.in_place[name]]
            if name in case.in_place
            else arena.put(poison(stored), case.layouts.get(name))
            if name not in case.selected
            else arena.put(_lengthened(poison(stored), case.spare_rows), case.layouts.get(name))
            for name, stored in case.stored.items()
        }
        return inputs, outputs

    def run(self, case, place, judge=mismatches):
        """Gives the results, once they have been found right."""
        __tracebackhide__ = True
        first = None
        for tier in self.tiers:
            with self.stream.in_tier(tier):
                results, problems, arguments = self._attempt(case, place, tier, judge)
            first = first or results
            if results is not first and not problems and (lines := differences(results, first)):
                problems = [f"  its bits are not the {self.tiers[0]} tier's", *lines]
            if problems:
                where = f"on {place} buffers" + (f", {tier}" if tier else "")
                raise AssertionError("\n".join([where, case.summary(arguments), *problems[:40]]))
        return first

    def _attempt(self, case, place, tier, judge):
        arena = self.arenas[place]
        arena.clear()
        inputs, outputs = self.lay_out(case, place)
        before = arena.send()
        try:
            self.timings[tier] = self.stream.run(case.program, inputs, outputs)
        except KilnError as error:
            return None, [f"  {error}"], inputs | outputs
        filled = {name: outputs[name][: len(case.stored[name])] for name in case.selected}
        results, damage = arena.collect(outputs | filled, before)
        problems = judge(case, results)
        if damage:
            starts = {n: v.ctypes.data - arena.buffer.address for n, v in outputs.items()}
            problems.append(f"  {len(damage)} stray bytes at {damage[:SHOWN]}; outputs {starts}")
        return results, problems, inputs | outputs

    def check(self, case, places=PLACES):
        __tracebackhide__ = True
        for place in places:
            self.run(case, place)
        if not case.known:
            self.check_description(case)

    def check_description(self, case):
        __tracebackhide__ = True
        inputs = {
            name: np.ascontiguousarray(v).reshape(v.shape) if isinstance(v, np.ndarray) else v
            for name, v in case.inputs.items()
        }
        described = self.stream.describe(case.program, inputs, list(case.results))
        for name in case.selected:  # a capacity, which is enough
            dtype, (rows, *row) = described[name]
            described[name] = dtype, (min(rows, case.results[name].shape[0]), *row)
        wrong = [
            f"  {name} is {dtype_name(dtype)}{shape}, expected {value.dtype}{value.shape}"
            for (name, (dtype, shape)), value in zip(
                described.items(), case.results.values(), strict=True
            )
            if (dtype_name(dtype), shape) != (value.dtype, value.shape)
        ]
        if wrong:
            raise AssertionError("\n".join(["kiln_describe", str(case), *wrong]))
