"""Grows random programs a step at a time, and keeps the steps that the oracle can vouch for."""

import ast
import dataclasses
import math
import re

import numpy as np

import oracle
from oracle.elementwise import ARITIES, BINARY_OPERATORS
from oracle.reductions import REDUCTIONS
from oracle.scans import ACCUMULATING
from oracle.segments import OVER_SEGMENTS
from support.dtypes import DTYPES

from .rig import Case
from .samples import random_array, random_layout

MOST_ELEMENTS = 12_000
MOST_REDUCTIONS = 2
SIDES = [1, 2, 3, 4, 5, 7, 8, 16, 17, 31, 33, 64, 100, 129, 257, 1000, 4099]
COMMON_DTYPES = ["float32", "float32", "float64", "int32", "int8", "float16"]
SCALARS = [2, 3, -1, 7, 0.5, -2.25, 0.1, True]
# Calls of operators, and whether each reduces.
OPERATOR_CALLS = [
    ("leaky_relu({}, 0.25)", False),
    ("silu({})", False),
    ("gelu({})", False),
    ("gelu({}, approximate='tanh')", False),
    ("softmax({})", True),
    ("log_softmax({}, dim=0)", True),
    ("rms_norm({})", True),
    ("layer_norm({}, eps=0.125)", True),
]


@dataclasses.dataclass
class Term:
    text: str
    value: object  # an oracle.Value, or one of Python's numbers
    reductions: int = 0


def is_informative(value):
    """Mostly numbers, not all alike, and known well enough that errors grow only to first order."""
    if value.kind not in "fc":
        return value.error is None and (
            value.data.size < 9 or np.any(value.data != value.data.flat[0])
        )
    size = np.abs(value.wide)
    known = value.bound <= 1e-3 * np.minimum(size + 1e-2, 10)
    usable = np.isfinite(size) & (size > 0) & (size < 1e12)
    return usable.any() and known.all() and value.is_sharp() and usable.mean() > 0.6


class Generator:
    def __init__(self, rng):
        self.rng = rng
        self.inputs = {}
        self.statements = []
        self.terms = []

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def chance(self, probability):
        return self.rng.random() < probability

    def shape(self):
        sides = []
        for _ in range(self.pick([1, 1, 2, 2, 2, 3, 3, 4, 5])):
            sides.append(self.pick([s for s in SIDES if s * math.prod(sides) <= MOST_ELEMENTS]))
        return [int(side) for side in self.rng.permutation(sides)]

    def add_array(self, name, shape, dtype):
        """Perhaps as a view of a larger or transposed input."""
        stored, text = list(shape), name
        if shape and self.chance(0.2):
            start, step = self.pick([0, 1, 3]), self.pick([1, 2])
            stored[-1] = start + step * shape[-1]
            text += f"[..., {start}::{step}]" + self.pick(["", "[::-1]"])
        elif self.chance(0.15):
            stored, text = stored[::-1], f"{name}.T"
        self.inputs[name] = random_array(self.rng, dtype, tuple(stored), centre=0.5)
        self.terms.append(Term(text, oracle.evaluate(text, self.inputs)["out"]))

    def add_inputs(self):
        shape = self.shape()
        dtype = self.pick(COMMON_DTYPES if self.chance(0.4) else list(DTYPES))
        self.add_array("a", shape, dtype)
        for name in "bcd"[: self.pick([0, 1, 1, 2, 3])]:
            kept = shape[self.pick([0, 0, 0, 1, len(shape)]) :]
            sides = [1 if self.chance(0.15) else side for side in kept]
            self.add_array(name, sides, dtype if self.chance(0.6) else self.pick(list(DTYPES)))
        self.inputs["s"] = self.pick(SCALARS)

    def array(self):
        """Favours the latest, which makes deep expressions."""
        return self.terms[-1] if self.chance(0.5) else self.pick(self.terms)

    def operand(self):
        if self.chance(0.75):
            return self.pick(self.terms)
        scalar = self.pick(SCALARS)
        return self.pick([Term(repr(scalar), scalar), Term("s", self.inputs["s"])])

    def reduction(self, x):
        rank = len(x.value.shape)
        # The order of a float product decides whether it overflows on the way.
        name = self.pick([n for n in REDUCTIONS if n != "prod" or x.value.kind not in "fc"])
        axes = [None, *range(-rank, rank)]
        if rank > 1 and not name.startswith("arg"):
            axes.append(tuple(map(int, self.rng.permutation(rank)[:2])))
        return f"{name}({{}}, axis={self.pick(axes)}, keepdims={self.chance(0.6)})"

    def noise(self, x):
        """A generator of its own, since a term's text may be used more than once."""
        size = x.value.shape[self.pick([0, 0, 1]) :]
        method = self.pick(
            [
                f"random({size}, float32)",
                f"uniform(-1, 3, {size})",
                f"standard_normal({size}, {self.pick(['float32', 'float64'])})",
                f"integers(1, 100, {size}, {self.pick(['int8', 'uint32', 'int64'])})",
            ]
        )
        return f"{{}} {self.pick('+*')} random.default_rng({self.rng.integers(2**40)}).{method}"

    def gather(self, x):
        """By a new input, or by any term of integers once it has been brought into range."""
        axis = int(self.rng.integers(len(x.value.shape)))
        side = x.value.shape[axis]
        index, form = self.pick(self.terms), f"{{}} % {side}"
        if index.value.kind not in "iu" or self.chance(0.5):
            name, shape = f"i{len(self.inputs)}", self.pick([(), (5,), (33,), (3, 1), (2, 8)])
            self.inputs[name] = np.asarray(self.rng.integers(-side, side, shape))
            index, form = Term(name, oracle.Value.of(self.inputs[name])), "{}"
        rest = self.pick(["", "", ", ::-1", ", 0", ", ..., -1"])
        forms = [f"{{}}[{':, ' * axis}{form}{rest}]", f"take({{}}, {form}, axis={axis})"]
        fits = index.value.data.size * x.value.data.size <= 2 * MOST_ELEMENTS * side
        fits &= len(index.value.shape) + len(x.value.shape) <= 7
        return (self.pick(forms), [x, index], False) if fits else ("-{}", [x], False)

    def weighing(self, x):
        """A sum by keys, which are a new input."""
        name, bins = f"i{len(self.inputs)}", self.pick([1, 3, 17])
        self.inputs[name] = self.rng.integers(0, bins, x.value.data.size, np.int16)
        keys = Term(name, oracle.Value.of(self.inputs[name]))
        return f"bincount({{}}, reshape({{}}, -1), {bins})", [keys, x], True

    def window(self, x):
        """A slice whose start is an input."""
        axis = int(self.rng.integers(len(x.value.shape)))
        side, name = x.value.shape[axis], f"i{len(self.inputs)}"
        self.inputs[name] = int(self.rng.integers(-side // 4, side // 3 + 1))
        ends = [name, f"{name} + {max(side * 2 // 3, 1)}"]
        step = self.pick([1, 1, 1, 2, -1])
        start, stop = ends if step > 0 else reversed(ends)
        return f"{{}}[{':, ' * axis}{start}:{stop}:{step}]", [x], False

    def segments(self, x: Term) -> tuple[str, list[Term], bool]:
        """By a new input, which is mostly in order."""
        axis = int(self.rng.integers(len(x.value.shape)))
        side = x.value.shape[axis]
        starts = self.rng.integers(0, side, self.pick([1, 3, side // 4 + 1, side]))
        name, dtype = f"i{len(self.inputs)}", self.pick(["int64", "int32", "uint16"])
        self.inputs[name] = (np.sort(starts) if self.chance(0.7) else starts).astype(dtype)
        form = f"{self.pick([*OVER_SEGMENTS, 'add', 'add'])}.reduceat({{}}, {{}}, {axis})"
        return form, [x, Term(name, oracle.Value.of(self.inputs[name]))], True

    def making(self, x: Term) -> tuple[str, list[Term], bool]:
        """A step that makes, joins or contracts arrays."""
        shape, other = x.value.shape, self.pick(self.terms)
        axis, k, n = self.pick(range(-len(shape), 0)), self.pick([-2, 0, 1, 5]), shape[-1]
        widths = [(self.pick([0, 0, 1, 4]), self.pick([0, 0, 2])) for _ in shape]
        mode = self.pick(["constant", "edge", "wrap", "reflect", "symmetric"])
        made = [f"linspace(-1, 2.5, {n})", f"eye(1, {n}, 1)", f"full({n}, 3)", "[[2], [-0.5]]"]
        form = self.pick(
            [
                f"concatenate([{{}}, {{}}], {axis})",
                self.pick(["hstack([{}, {}])", "vstack([{}, {}])"]),
                f"pad({{}}, {widths}, '{mode}')",
                f"roll({{}}, {k}, {self.pick([axis, None])})",
                f"tile({{}}, {self.pick([2, (2, 1)])})",
                f"repeat({{}}, {self.pick([2, 3])}, {axis})",
                f"{self.pick(['tril', 'triu', 'diagonal'])}({{}}, {k})",
                f"{{}} * array({self.pick(made)})",
                self.pick(["diff({})", "isin({}, {})", "vecdot({}, {})", f"median({{}}, {axis})"]),
            ]
        )
        return form, [x, other][: form.count("{}")], form.startswith(("vecdot", "median"))

    def attention(self, x: Term) -> tuple[str, list[Term], bool]:
        """Of a term to itself, under a new mask that leaves each query its last key."""
        length = x.value.shape[-2]
        shape = self.pick([(length,), (length, length), (*x.value.shape[:-2], 1, length)])
        seen = self.rng.random(shape) < 0.6
        seen[..., -1] = True
        added = np.where(seen, self.rng.standard_normal(shape), -np.inf).astype(np.float32)
        name = f"i{len(self.inputs)}"
        self.inputs[name] = self.pick([seen, added])
        mask = Term(name, oracle.Value.of(self.inputs[name]))
        return "scaled_dot_product_attention({0}, {0}, {0}, {1})", [x, mask], True

    def statistic(self, x: Term) -> tuple[str, list[Term], bool]:
        """A step that contracts, measures or searches."""
        shape, other = x.value.shape, self.pick(self.terms)
        axis, own = self.pick(range(-len(shape), 0)), "abcdefg"[-len(shape) :]
        has_few_pairs = len(shape) > 1 and shape[-2] * x.value.data.size <= 20 * MOST_ELEMENTS
        attends = has_few_pairs and shape[-1] <= 4096 and x.value.dtype in {"float32", "float64"}
        if attends and self.chance(0.7):
            return self.attention(x)
        theirs = "abcdefg"[7 - len(other.value.shape) :]
        kept = "".join(self.rng.permutation(list(own))[: self.pick(range(len(own) + 1))])
        q, method = self.pick([0.1, 0.25, 0.9]), self.pick(["linear", "linear", "lower", "higher"])
        forms = [
            f"einsum('{own}->{kept}', {{0}})",
            f"einsum('{own},{theirs}->{kept}', {{0}}, {{1}})",
            f"linalg.norm({{0}}, {self.pick([1, 2, 2, 'inf', '-inf'])}, {axis})",
            f"quantile({{0}}, {q}, {axis}, method='{method}')",
            f"searchsorted(sort({{1}}.reshape(-1)), {{0}}, side='{self.pick(['left', 'right'])}')",
        ]
        if has_few_pairs and shape[-2] ** 2 <= MOST_ELEMENTS:
            forms += [f"einsum('{own},{own[:-2]}zg->{own[:-1]}z', {{0}}, {{0}})"]
            forms += ["cov({0})"] * 3 * (len(shape) == 2)
        form = self.pick(forms)
        return form, [x, other][: 1 + ("{1}" in form)], True

    def mask_of(self, x: Term) -> tuple[str, Term]:
        """A form for a mask over the first axes of `x`, and its operand."""
        if self.chance(0.5):
            return self.pick(["({} != 0)", "(real({}) > 0.5)", "(abs({}) < 1)"]), x
        name, rank = f"i{len(self.inputs)}", self.rng.integers(len(x.value.shape)) + 1
        self.inputs[name] = self.rng.random(x.value.shape[:rank]) < self.pick([0.05, 0.5, 0.95])
        return "{}", Term(name, oracle.Value.of(self.inputs[name]))

    def selecting(self, x: Term, reduces: bool) -> tuple[str, list[Term], bool]:
        """A step that makes a selection, and perhaps reduces that."""
        form, mask = self.mask_of(x)
        form, operands = self.pick(
            [
                *[(f"{{}}[{form}]", [x, mask])] * 3,
                (f"{{}}[{form}] * 2", [x, mask]),
                (f"{self.pick(['flatnonzero', 'argwhere'])}({form})", [mask]),
                (f"unique({{}}, return_counts=True)[{self.pick([0, 1])}]", [x]),
                ("bincount(ravel({}) % 50)", [x]),
                (f"repeat({{}}, arange({x.value.shape[0]}) % 3, 0)", [x]),
            ]
        )
        if reduces:
            name = self.pick([n for n in REDUCTIONS if n != "prod"])
            form = f"{name}({form}, axis={self.pick([None, 0])})"
        return form, operands, reduces

    def step(self):
        """A form with a {} for each of its operands, the operands, and whether it reduces."""
        x, draw = self.array(), self.rng.random()
        if x.value.kind == "f" and self.chance(0.06):
            form, reduces = self.pick(OPERATOR_CALLS)
            return form, [x], reduces
        if self.chance(0.03):
            return self.noise(x), [x], False
        if x.value.shape and x.value.data.size and self.chance(0.08):
            return self.gather(x)
        if x.value.data.size and self.chance(0.03):
            return self.weighing(x)
        if x.value.shape and self.chance(0.06):
            return self.window(x)
        if x.value.shape and self.chance(0.04):
            return self.selecting(x, reduces=True)
        if x.value.shape and x.value.data.size and self.chance(0.04):
            return self.segments(x)
        if x.value.shape and self.chance(0.1):
            return self.making(x)
        if 0 < len(x.value.shape) < 7 and x.value.data.size and self.chance(0.08):
            return self.statistic(x)
        if self.chance(0.03):
            name = self.pick(["cumprod", *(f"{name}.accumulate" for name in ACCUMULATING)])
            return f"{name}({{}}, {self.pick([0, -1])})", [x], True
        if draw < 0.4:
            symbol = self.pick([*"+-*+-*/", *BINARY_OPERATORS])
            return f"{{}} {symbol} {{}}", [x, self.operand()][:: self.pick([1, -1])], False
        if draw < 0.7:
            name = self.pick([*ARITIES, *["where"] * 5])
            operands = [x, *(self.operand() for _ in range(ARITIES[name] - 1))]
            return f"{name}({', '.join(['{}'] * len(operands))})", operands, False
        if draw < 0.82:
            return self.pick(["-{}", "~{}", *[f"{self.pick(list(DTYPES))}({{}})"] * 3]), [x], False
        return self.reduction(x), [x], True

    def try_update(self):
        """Assigns to part of a copy."""
        x, y = self.array(), self.operand()
        items = ["1:", ":-1", "::2", "::-3", "0", "-1", ":"]
        index = ", ".join(self.pick(items) for _ in x.value.shape) or "..."
        source = self.pick([f"{{y}}[{index}]", "{y}", f"{{t}}[::-1][{index}]"])
        form = f"{{t}} = {{x}}.copy(); {{t}}[{index}] = {source}"
        try:
            value = oracle.evaluate(form.format(t="t", x="x", y="y"), {"x": x.value, "y": y.value})
        except (TypeError, ValueError, OverflowError, IndexError):
            return
        if is_informative(value["t"]):
            name = f"t{len(self.statements)}"
            self.statements.append(form.format(t=name, x=f"({x.text})", y=f"({y.text})"))
            self.terms.append(Term(name, value["t"], x.reductions + y.reductions))

    def try_step(self, step=None):
        form, operands, reduces = step or self.step()
        reductions = reduces + sum(operand.reductions for operand in operands)
        values = dict(zip("xyz", (operand.value for operand in operands), strict=False))
        # NumPy types a power of bools by the exponent's value, which a plan does not know.
        if reductions > MOST_REDUCTIONS or (
            "**" in form and getattr(values["x"], "dtype", "") == "bool"
        ):
            return
        try:
            shapes = [value.shape for value in values.values() if isinstance(value, oracle.Value)]
            gathers = "{}[" in form or form.startswith(("take(", "scaled_dot", "bincount("))
            gathers |= ".reduceat" in form
            if not gathers and math.prod(np.broadcast_shapes(*shapes)) > 2 * MOST_ELEMENTS:
                return
            value = oracle.evaluate(form.format(*values), self.inputs | values)["out"]
        except (TypeError, ValueError, OverflowError, IndexError):
            return
        if not value.data.size or not is_informative(value):
            return
        # Only the parentheses that precedence needs are kept.
        text = ast.unparse(ast.parse(form.format(*(f"({operand.text})" for operand in operands))))
        if self.chance(0.3) or len(text) > 80:
            text = self.assign(text)
        self.terms.append(Term(text, value, reductions))

    def assign(self, text):
        name = f"t{len(self.statements)}"
        self.statements.append(f"{name} = {text}")
        return name

    def case(self):
        self.add_inputs()
        given = len(self.terms)
        wanted = given + self.pick([3, 6, 9, 14])
        for _ in range(200):
            if len(self.terms) < wanted:
                (self.try_update if self.chance(0.06) else self.try_step)()
        made = self.terms[given:] or self.terms
        results = {self.assign(t.text): t.value for t in [made[-1], self.pick(made)]}
        selected, count = (), len(self.terms)
        if made[-1].value.shape and self.chance(0.15):
            self.try_step(self.selecting(made[-1], reduces=False))
        if len(self.terms) > count:
            selected = (self.assign(self.terms[-1].text),)
            results[selected[0]] = self.terms[-1].value
        text = "; ".join(self.statements)
        unused = [n for n in self.inputs if n[0] == "i" and not re.search(rf"\b{n}\b", text)]
        self.inputs = {n: v for n, v in self.inputs.items() if n not in unused}
        arrays = {n: v for n, v in (self.inputs | results).items() if hasattr(v, "shape")}
        plain = self.chance(0.25)
        layouts = {n: random_layout(self.rng, len(v.shape)) for n, v in arrays.items() if not plain}
        return Case(
            text, self.inputs, list(results), layouts, selected=selected, spare_rows=2 * plain
        )


def random_case(seed):
    with np.errstate(all="ignore"):
        return Generator(np.random.default_rng(seed)).case()
