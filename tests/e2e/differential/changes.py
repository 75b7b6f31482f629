"""Grows random sequences of views, assignments and reads, by running each line in NumPy."""

import math
import re
import warnings

import numpy as np

from .rig import Case, Layout
from .samples import random_layout

DTYPES = ["int32", "int32", "int64", "uint8", "int16", "float32", "float64"]
NUMPY = vars(np) | {"apart": lambda *x: x if len(x) > 1 else np.copy(*x)}


def laid_out(array, layout):
    """Whether NumPy's reshape gives a view depends on the strides."""
    strides = layout.strides(array.shape)
    reach = sum(abs(stride) * side for stride, side in zip(strides, array.shape, strict=True))
    memory = np.zeros(2 * reach + 1, array.dtype)
    bytes_apart = [stride * array.itemsize for stride in strides]
    view = np.ndarray(array.shape, array.dtype, memory, reach * array.itemsize, bytes_apart)
    view[...] = array
    return view


class Changes:
    def __init__(self, rng, sides):
        self.rng = rng
        self.sides = sides
        self.dtype = self.pick(DTYPES)
        self.inputs, self.layouts, self.lines = {}, {}, []
        shape = [self.pick(sides) for _ in range(self.pick([1, 2, 2, 2, 3]))]
        while math.prod(shape) > 2 * max(sides) ** 2 + 100:
            shape.pop()
        for name in "abc"[: self.pick([1, 2, 2, 3])]:
            self.inputs[name] = rng.integers(0, 100, shape).astype(self.dtype)
            self.layouts[name] = random_layout(rng, len(shape)) if self.chance(0.3) else Layout()
        self.inputs |= {"k": int(rng.integers(-2, 2)), "s": int(rng.integers(1, 9))}
        self.names = self.run([])

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def chance(self, probability):
        return self.rng.random() < probability

    def run(self, lines):
        names = {
            name: laid_out(value, self.layouts[name]) if name in self.layouts else value
            for name, value in self.inputs.items()
        }
        with warnings.catch_warnings(), np.errstate(all="raise", over="ignore"):
            warnings.simplefilter("error")
            for line in lines:
                # NumPy's x[::2] = x[:n] misses the overlap, and reads what it has just written.
                exec(re.sub(r"\] = (.*)", r"] = apart(\1)", line), NUMPY, names)
        return names

    def value(self, text):
        return eval(text, NUMPY, self.names)

    def name(self):
        return self.pick([n for n, v in self.names.items() if isinstance(v, np.ndarray)])

    def slice(self, side, count=None):
        count = (
            int(self.rng.integers(side * self.chance(0.6) // 2, side + 1))
            if count is None
            else count
        )
        if count == 0:
            return ":0"
        step = self.pick([s for s in [1, 1, 1, 1, 2, 3] if s * (count - 1) < side])
        first = int(self.rng.integers(side - step * (count - 1)))
        last = first + step * (count - 1)
        if self.chance(0.3):
            return f"k{first - self.inputs['k']:+}:k{last + 1 - self.inputs['k']:+}:{step}"
        if self.chance(0.15):
            return f"{last}:{first - 1 if first else ''}:-{step}"
        return f"{first}:{last + 1}:{step}"

    def index(self, shape):
        items = []
        for side in shape[: self.pick([1, 2, 3, 3])]:
            position = str(self.rng.integers(-side, side)) if side else ":"
            items += [self.pick([":", self.slice(side), self.slice(side), position, "k"])]
            items += ["None"] * self.chance(0.05)
        return ", ".join(items + ["..."] * (not items or self.chance(0.1)))

    def view(self):
        """Or a copy that looks like one."""
        text = self.name()
        for _ in range(self.pick([0, 0, 0, 1, 1, 2])):
            shape = np.shape(self.value(text))
            forms = [f"{{}}[{self.index(shape)}]"] * 8 + ["{}.T", "flip({}, 0)", "{}.copy()"]
            forms += [
                "{}.reshape(-1)",
                "ravel({})",
                "{}.flatten()",
                "{}.reshape(2, -1)",
                "positive({})",
            ]
            forms += ["asarray({})", "array({})", "squeeze({})", "array_split({}, 2)[1]", "{}.real"]
            forms += ["swapaxes({}, 0, -1)", f"{{}}.astype({self.dtype}, copy={self.chance(0.5)})"]
            text = self.pick(forms).format(text)
        return text

    def fitting(self, shape):
        """A view that broadcasts to the shape, or failing that a number."""
        shape = shape[self.pick([0, 0, 0, 0, 1]) :]
        for _ in range(6):
            text = self.view()
            own = np.shape(self.value(text))
            sides = list(zip(own[len(own) - len(shape) :], shape, strict=False))
            if len(own) >= len(shape) and all(own) and all(have >= want for have, want in sides):
                items = [self.pick(["0", "-1"]) for _ in own[len(shape) :]]
                items += [self.slice(have, want) for have, want in sides]
                return f"{text}[{', '.join(items) or '()'}]"
        return self.pick(["s", "7"])

    def expression(self, shape):
        x, y = self.fitting(shape), self.fitting(shape)
        total = "sum" if "int" in self.dtype else "max"
        forms = [x, x, "s", "3", f"{x} + {y}", f"{x} * 2 - {y}", f"maximum({x}, {y})"]
        forms += [f"{x} + {total}({self.view()}).astype({self.dtype})", f"roll({x}, 1, 0)"]
        forms += [f"{x} - max({y}, axis=-1, keepdims=True)", f"sort({x})"]
        return self.pick(forms)

    def target(self):
        text = self.view()
        return f"{text}[{self.index(np.shape(self.value(text)))}]"

    def indices(self, side, shape):
        """They come from the arrays that change, and often repeat."""
        return f"(int64({self.fitting(shape)}) + zeros({shape}, int)) % {2 * side} - {side}"

    def scatter(self):
        array, count = self.view(), self.pick([(2,), (5,), (3, 2)])
        shape = np.shape(self.value(array))
        items = [
            self.pick([":", "k", self.indices(n, count)]) for n in shape[: self.pick([1, 2, 3])]
        ]
        index = ", ".join(items)
        picked = np.shape(self.value(f"{array}[{index}]"))
        values = self.expression(picked)
        if ":" in items or self.chance(0.4):
            return f"{array}[{index}] {self.pick(['=', '=', '+='])} {values}"
        # Floats add up alike in any order while they are small and whole.
        is_exact = "int" in self.dtype or all(np.all(abs(v) < 2**14) for v in self.names.values())
        name = self.pick(["maximum", "minimum", *["add", "subtract"] * is_exact])
        values = f"broadcast_to({values}, {picked}).astype({array}.dtype)"
        return f"{name}.at({array}, ({index},), {values})"

    def line(self):
        if self.chance(0.2):
            return self.scatter()
        draw, new = self.rng.random(), f"v{self.rng.integers(6)}"
        if draw < 0.2:
            return f"{new} = {self.view()}"
        if draw < 0.32:
            return f"{new} = {self.expression(np.shape(self.value(self.view())))}"
        if draw < 0.35:
            return f"{new} = zeros({np.shape(self.value(self.name()))}, {self.dtype})"
        symbol = self.pick(["=", "=", "=", "=", "+=", "-=", "*=", self.pick(["^=", "//=", "%="])])
        if draw < 0.45:
            name = self.pick([name for name in self.names if name != "k"])
            return f"{name} {symbol.rjust(2, '+')} {self.expression(np.shape(self.names[name]))}"
        if draw < 0.55:
            name = self.name()
            shape = self.names[name].shape
            rank = self.pick([1, len(shape)])
            mask = f"({self.fitting(shape[:rank])} % 3 == 0)"
            row = f"positive({self.expression(shape[rank:])})"
            return f"{name}[{mask}] {symbol} {self.pick(['s', row])}"
        target = self.target()
        shape = np.shape(self.value(target))
        if draw < 0.6:
            other = self.fitting(shape)
            return f"{target}, {other} = {other}, {target}"
        return f"{target} {symbol} {self.expression(shape)}"

    def case(self):
        wanted = self.pick([2, 4, 7, 12])
        for _ in range(100):
            if len(self.lines) < wanted:
                self.try_line()
        assigned = {line.split()[0] for line in self.lines}
        fresh = self.run([])
        known = {
            name: np.array(value)
            for name, value in self.names.items()
            if name in assigned or not np.array_equal(value, fresh[name])
        }
        known = {name: value for name, value in known.items() if self.chance(0.8)} or known
        in_place = {
            name: name
            for name, value in known.items()
            if name in self.layouts and self.chance(0.7) and value.shape == fresh[name].shape
        }
        layouts = {n: random_layout(self.rng, v.ndim) for n, v in known.items() if self.chance(0.2)}
        program = "\n".join([*self.lines, "done = 1"])
        known = known or {"done": np.array(1)}
        return Case(program, self.inputs, None, layouts | self.layouts, {}, in_place, known)

    def try_line(self):
        try:
            with warnings.catch_warnings(), np.errstate(all="ignore"):
                warnings.simplefilter("error")
                line = self.line()
            names = self.run([*self.lines, line])
        except (ValueError, IndexError, TypeError, ArithmeticError, SyntaxError, Warning):
            return
        if all(np.all(np.abs(value) < 2**62) for value in names.values()):
            self.names = names
            self.lines.append(line)


def changing_case(seed, sides=(2, 3, 4, 5, 6, 8, 17, 40)):
    return Changes(np.random.default_rng(seed), sides).case()
