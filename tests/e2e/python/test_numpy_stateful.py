"""Random sequences of operations, views, writes and reads give in kiln.numpy what NumPy gives."""

import operator
import os
import random

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import kiln.numpy as knp
from kiln.numpy import _cuts

pytestmark = [
    pytest.mark.usefixtures("python_client"),
    pytest.mark.filterwarnings("ignore::RuntimeWarning", "error::kiln.numpy.FallbackWarning"),
]

DTYPES = [np.bool_, np.uint8, np.int32, np.int64, np.float16, np.float32, np.float64]
BINARY = "add subtract multiply maximum minimum less equal".split()
IN_PLACE = [operator.iadd, operator.isub, operator.imul]
REFUSALS = IndexError, OverflowError, TypeError, ValueError


class Machine:
    """Holds pairs of arrays. Each step is a function of a namespace and of arrays of its kind."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pairs = []
        self.history = []

    def pick(self, like=None):
        """Mostly one that broadcasts to the shape `like`."""
        pairs = self.pairs
        if like is not None and self.random.random() < 0.9:
            pairs = [pair for pair in pairs if np.shape(pair[0]) in (like, like[1:], ())] or pairs
        return self.random.choice(pairs)

    def number(self):
        number = self.random.choice(
            [0, 1, 2, -3, 300, 0.1, -2.5, True, np.float32(0.3), np.int8(3)]
        )
        return number, number

    def operand(self, like):
        return self.number() if self.random.random() < 0.3 else self.pick(like)

    def index(self, shape):
        items = []
        for length in shape[: self.random.randint(0, len(shape))]:
            start, stop = (self.random.choice([None, *range(-2, length + 1)]) for _ in range(2))
            step = self.random.choice([1, 1, 1, -1, 2, -2])
            whole, position = slice(None, None, step), self.random.randint(-length, length)
            items.append(self.random.choice([slice(start, stop, step), whole, whole, position]))
        for extra in None, ...:
            if self.random.random() < 0.1 and len(shape) < 4:
                items.insert(len(items) if extra else self.random.randint(0, len(items)), extra)
        return tuple(items)

    def apply(self, label, function, *pairs, is_view=False):
        self.history.append(f"{label} of {[(np.shape(a), type(a)) for a, _ in pairs]}")
        try:
            expected = function(np, *(pair[0] for pair in pairs))
        except REFUSALS as error:
            with pytest.raises(next(kind for kind in REFUSALS if isinstance(error, kind))):
                function(knp, *(pair[1] for pair in pairs))
            return
        found = function(knp, *(pair[1] for pair in pairs))
        if expected is None:
            return
        assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
        if isinstance(expected, np.ndarray) and not is_view:
            expected = expected.copy()  # new arrays are in C order
        if expected.size < 500 and (expected.size or self.random.random() < 0.2):
            self.pairs.append((expected, found))

    def make(self):
        shape = self.random.choice([(6,), (4, 6), (4, 6), (6, 6), (2, 4, 6), ()])
        host = np.random.default_rng(self.random.getrandbits(32)).uniform(0, 9, shape)
        host = host.astype(self.random.choice(DTYPES))
        self.apply("array", lambda xp: xp.array(host))
        host[...] = 0
        self.apply("full", lambda xp: xp.full(shape, 3, host.dtype))

    def compute(self):
        name, first = self.random.choice(BINARY), self.pick()
        operands = [first, self.operand(first[0].shape)]
        self.random.shuffle(operands)
        self.apply(name, lambda xp, a, b: getattr(xp, name)(a, b), *operands)

    def convert(self):
        dtype = self.random.choice([np.bool_, np.float16, np.float32, np.float64])
        self.apply(f"astype {dtype}", lambda xp, a: a.astype(dtype), self.pick())

    def reduce(self):
        axis = self.random.choice([None, 0, -1])
        function = self.random.choice(
            [
                lambda xp, a: a.max(axis=axis),
                lambda xp, a: (a > 2).sum(axis=axis),
                lambda xp, a: xp.where(a > 2, a, 1),
                lambda xp, a: xp.concatenate([a, a], axis=axis),
            ]
        )
        if (pair := self.pick())[0].ndim:
            self.apply(f"line {function.__code__.co_firstlineno}, {axis}", function, pair)

    def view(self):
        pair = self.pick()
        index = self.index(pair[0].shape)
        if isinstance(pair[0], np.ndarray):
            self.apply(f"get {index}", lambda xp, a: a[index], pair, is_view=True)

    def rearrange(self):
        shape = self.random.choice([(-1,), (2, -1), (-1, 3), (2, -1, 2)])
        function = self.random.choice(
            [
                lambda xp, a: a.T,
                lambda xp, a: a.reshape(shape),
                lambda xp, a: a.reshape(shape),
                lambda xp, a: a.ravel(),
                lambda xp, a: xp.moveaxis(a, 0, -1),
                lambda xp, a: a.diagonal(),
                lambda xp, a: xp.broadcast_to(a, (2, *a.shape[-3:])),
            ]
        )
        if isinstance((pair := self.pick())[0], np.ndarray):
            label = f"line {function.__code__.co_firstlineno}, {shape}"
            self.apply(label, function, pair, is_view=True)

    def value_for(self, target, shape):
        """Not a float for integers, since NumPy leaves those that are out of range undefined."""
        value = self.operand(shape)
        is_undefined = target.dtype.kind in "iu" and np.asarray(value[0]).dtype.kind == "f"
        return (7, 7) if is_undefined else value

    def write(self):
        pair = self.pick()
        index = self.index(pair[0].shape)
        if not (isinstance(pair[0], np.ndarray) and pair[0].flags.writeable):
            return
        try:
            shape = pair[0][index].shape
        except IndexError:
            shape = ()
        value = self.value_for(pair[0], shape)
        if shape or not np.ndim(value[0]):
            # NumPy itself mistakes some overlaps in one dimension.
            value = (value[0].copy(), value[1]) if np.ndim(value[0]) else value
            self.apply(f"set {index}", lambda xp, a, b: a.__setitem__(index, b), pair, value)

    def update(self):
        function, pair = self.random.choice(IN_PLACE), self.pick()
        if isinstance(pair[0], np.generic) or pair[0].flags.writeable:
            other = self.operand(pair[0].shape)
            if np.shape(other[0]) in (pair[0].shape, pair[0].shape[1:], ()):
                self.apply(function, lambda xp, a, b: function(a, b), pair, other, is_view=True)

    def use_keys(self):
        pair = self.pick()
        if not pair[0].size or not pair[0].ndim:
            return
        keys = [self.random.randrange(pair[0].shape[-1]) for _ in range(3)]
        value = self.value_for(pair[0], ())
        self.apply(f"gather {keys}", lambda xp, a: a[..., xp.array(keys)], pair)
        self.apply("select", lambda xp, a: a[a > 3], pair)
        if pair[0].flags.writeable and not np.ndim(value[0]):
            index = self.random.choice([lambda a: (..., keys), lambda a: a > 3])
            self.apply(f"put {keys}", lambda xp, a, b: a.__setitem__(index(a), b), pair, value)

    def use_elements(self):
        """As a loop does that branches on them, for which the host keeps values."""
        pair = self.pick()
        if not (pair[0].size and pair[0].ndim and pair[0].flags.writeable):
            return
        for _ in range(3):
            source, target = (tuple(map(self.random.randrange, pair[0].shape)) for _ in range(2))
            expected, found = (each[source] for each in pair)
            self.read((expected, found))
            assert bool(found > 3) == bool(expected > 3)
            self.pairs.append((expected, found))
            pair[0][target], pair[1][target] = expected, found

    def read(self, pair=None):
        expected, found = pair or self.pick()
        assert_array_equal(np.asarray(found), expected, strict=True)

    def run(self, steps):
        kinds = {self.make: 2, self.compute: 8, self.convert: 1, self.reduce: 2, self.view: 6}
        kinds |= {self.rearrange: 4, self.write: 8, self.update: 5, self.use_keys: 0.5}
        kinds[self.use_elements] = self.random.choice([0, 2])
        kinds[self.read] = self.random.choice([0, 0.3, 3])
        self.make()
        for _ in range(steps):
            self.random.choices(list(kinds), list(kinds.values()))[0]()
            while len(self.pairs) > 12:
                self.pairs.pop(self.random.randrange(len(self.pairs)))
        for pair in self.pairs:
            self.read(pair)


@pytest.mark.parametrize("seed", range(int(os.environ.get("KILN_TEST_NUMPY_SEEDS", "24"))))
def test_random_sequences_agree_with_numpy(seed, device, monkeypatch):
    if device != "cpu" and seed > 3 and "KILN_TEST_NUMPY_SEEDS" not in os.environ:
        pytest.skip("each new program takes a compile")
    if seed % 3 == 1:
        monkeypatch.setattr(_cuts, "ENOUGH", 4)
        monkeypatch.setattr(_cuts, "MOST", 7)
    machine = Machine(seed)
    try:
        with knp.programs() as sent:
            machine.run(200 if device == "cpu" else 60)
    except BaseException:
        print(*machine.history[-5:], *sent[-2:], sep="\n\n")
        raise
