"""Statements as a program. One that comes again only has its arguments put in their places."""

import ctypes
import functools
import itertools
import operator
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from .. import _library as lib
from .._connection import Connection, idle_trimming
from .._operand import Layout, Operand, input_operand
from .._stream import SLIGHT_PLANS, SLIGHT_PROGRAM_BYTES, arg_array_type, bind
from .._ticket import Request
from ._statements import SELECTS, Cell, Statement

MAX_ARRAYS, MAX_SCALARS = 40, 512  # of a call's inputs
_KEPT_PROGRAMS, _KEPT_ALIKE = 512, 32
# Only in a program that changes something is `a[i]` a view. Elsewhere it is a gather with a check,
# and some dozens of those are too much for a GPU's interpreter.
_AS_IF_CHANGING = "i0 += 0  # makes views of the subscripts"
_ARG_BYTES = ctypes.sizeof(lib.Arg)
_flattened = itertools.chain.from_iterable
_text_of, _arguments_of = operator.itemgetter(0), operator.itemgetter(1)


def arguments_of(statements: Sequence[Statement]) -> list[Any]:
    return functools.reduce(operator.iadd, map(_arguments_of, statements), [])


def needed(statements: Sequence[Statement], wanted: Collection[Cell]) -> list[int]:
    """Their numbers."""
    cells, kept = set(wanted), []
    for number in range(len(statements) - 1, -1, -1):
        arguments = statements[number][1]
        if arguments[0] in cells:
            kept.append(number)
            cells.update(arguments)
    return kept[::-1]


def _subscripts(statements: Sequence[Statement]) -> Iterator[tuple[str, ...]]:
    """For each argument, the text that comes before it and between its bounds."""
    for text, arguments, is_assignment, _, _ in statements:
        pieces = iter((text if is_assignment else "{}" + text).split("{}"))
        for each in arguments:
            yield tuple(itertools.islice(pieces, len(each) if type(each) is tuple else 1))


class Pattern:
    """Which arguments share a name in a program, each of which is known by its first place.

    A place counts the arguments of all the statements together. Equal subscripts share their names,
    by which the planner knows a view for the same. But many are equal by chance, so those that an
    earlier pattern kept apart stay apart, and a loop soon has one that fits all its rounds.
    """

    def __init__(
        self, statements: Sequence[Statement], wanted: Collection[Cell], earlier: "Pattern | None"
    ) -> None:
        arguments = arguments_of(statements)
        kinds: Iterable[object] = earlier.firsts if earlier else _subscripts(statements)
        self.firsts: list[int] = [*range(len(arguments))]
        cells: dict[Cell, int] = {}
        bounds: dict[object, int] = {}
        for place, (each, kind) in enumerate(zip(arguments, kinds, strict=True)):
            if type(each) is Cell:
                self.firsts[place] = cells.setdefault(each, place)
            elif type(each) is tuple:
                self.firsts[place] = bounds.setdefault((each, kind), place)
        repeats = [place for place, first in enumerate(self.firsts) if first != place]
        # Each takes the first argument twice, so as to give a tuple.
        self._repeats = operator.itemgetter(0, 0, *repeats)
        self._originals = operator.itemgetter(0, 0, *map(self.firsts.__getitem__, repeats))
        self._cells, self._cell_count = operator.itemgetter(0, *cells.values()), len(cells)
        self._wanted = [place for cell, place in cells.items() if cell in wanted]

    def fits(self, arguments: list[Any], wanted: set[Cell]) -> bool:
        return (
            self._repeats(arguments) == self._originals(arguments)
            and len(set(self._cells(arguments))) == self._cell_count
            and wanted == set(map(arguments.__getitem__, self._wanted))
        )


class Program:
    def __init__(
        self, statements: Sequence[Statement], wanted: Collection[Cell], pattern: Pattern
    ) -> None:
        self.pattern = pattern
        self.kept = needed(statements, wanted)
        starts = [0, *itertools.accumulate(len(each[1]) for each in statements)]
        self.inputs: list[int] = []  # the places of cells
        self.outputs: list[int] = []
        self._bounds: list[int] = []
        self._floats: list[int] = []
        self._others: list[int] = []
        names: dict[int, list[str]] = {}
        given: dict[Cell, str] = {}
        changed: dict[Cell, str] = {}
        bounds: list[str] = []
        lengths: list[str] = []
        lines = []
        for number in self.kept:
            text, arguments, is_assignment, _, _ = statements[number]
            words: list[str] = []
            for place, each in enumerate(arguments, starts[number]):
                first = pattern.firsts[place]
                if type(each) is tuple:
                    if first not in names:
                        names[first] = [f"i{len(bounds) + i}" for i in range(len(each))]
                        bounds += names[first]
                        self._bounds.append(place)
                    words += names[first]
                elif type(each) is Cell:
                    if first not in names:
                        names[first] = [f"a{len(names)}"]
                        if words or is_assignment:
                            given[each] = names[first][0]
                            self.inputs.append(place)
                    words += names[first]
                else:
                    places = self._floats if type(each) is float else self._others
                    words.append(f"{'fs'[places is self._others]}{len(places)}")
                    places.append(place)
            if (target := arguments[0]) not in changed and (target in wanted or target in given):
                changed[target] = words[0]
                self.outputs.append(starts[number])
                lengths += [f"len({words[0]})"] * text.endswith(SELECTS)
            lines.append((text if is_assignment else "{} = " + text).format(*words))
        if bounds and not any(statements[number][2] for number in self.kept):
            lines.append(_AS_IF_CHANGING)
        self.text = "\n".join(lines)
        scalars = [(name, lib.INT) for name in bounds]
        scalars += [(f"f{i}", lib.FLOAT) for i in range(len(self._floats))]
        scalars += [(f"s{i}", lib.INT) for i in range(len(self._others))]
        self.is_within_limits = (
            len(changed) + len(lengths) <= lib.MAX_OUTPUTS
            and len(given) <= MAX_ARRAYS
            and len(scalars) <= MAX_SCALARS
        )
        self._make_args([*given.values()], scalars, [*changed.values(), *lengths], len(bounds))

    def _make_args(
        self, inputs: list[str], scalars: list[tuple[str, int]], outputs: list[str], bounds: int
    ) -> None:
        count, first_other = len(scalars) + len(inputs), len(scalars) - len(self._others)
        self._args = args = arg_array_type(count + len(outputs))()
        for arg, (name, kind) in zip(args[:first_other], scalars, strict=False):
            arg.size, arg.name, arg.kind = _ARG_BYTES, name.encode(), kind
        names = [*(name for name, _ in scalars[first_other:]), *inputs, *outputs]
        self._varying: list[list[Any]] = [
            [arg, name.encode(), None] for arg, name in zip(args[first_other:], names, strict=True)
        ]
        words = np.frombuffer(memoryview(args), np.int64).reshape(-1, _ARG_BYTES // 8)
        self._bound_fields = words[:bounds, lib.Arg.low.offset // 8]
        self._float_fields = words[bounds:first_other, lib.Arg.real.offset // 8].view(np.float64)
        first = ctypes.addressof(args)
        self._request = self.text.encode(), first, count, first + count * _ARG_BYTES, len(outputs)

    def bound(self, connection: Connection, arguments: list[Any], arrays: list[Operand]) -> Request:
        """`arrays` are the inputs, outputs and lengths. It holds until this is called again."""
        at = arguments.__getitem__
        if self._bounds:
            self._bound_fields[:] = [*_flattened(map(at, self._bounds))]
        if self._floats:
            self._float_fields[:] = [*map(at, self._floats)]
        if self._others:
            arrays = [input_operand("a number", at(place)) for place in self._others] + arrays
        for varying, operand in zip(self._varying, arrays, strict=True):
            arg, name, before = varying
            layout: Layout = operand[0]
            if layout is not before:
                varying[2] = None  # for a Ctrl-C in between
                layout.fill(arg, name)
                varying[2] = layout
            bind(arg, operand, connection)
        return self._request


# By their statements' texts and their arguments' types.
_programs: dict[object, list[Program]] = {}


def program_of(statements: Sequence[Statement], wanted: set[Cell]) -> tuple[Program, list[Any]]:
    """Also gives all their arguments."""
    arguments = arguments_of(statements)
    key = (*map(_text_of, statements), *map(type, arguments))
    alike = _programs.setdefault(key, [])
    for program in alike:  # the oldest first, so that a loop that runs again finds its plans
        if program.pattern.fits(arguments, wanted):
            return program, arguments
    pattern = Pattern(statements, wanted, alike[-1].pattern if alike else None)
    program = Program(statements, wanted, pattern)
    alike[:] = *alike[1 - _KEPT_ALIKE :], program
    while (count := sum(map(len, _programs.values()))) > _KEPT_PROGRAMS:
        del _programs[next(iter(_programs))]
    if count > SLIGHT_PLANS or len(program.text) > SLIGHT_PROGRAM_BYTES:
        idle_trimming.start()
    return program, arguments
