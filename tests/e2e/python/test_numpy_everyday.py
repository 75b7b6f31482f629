"""Lines of everyday code give in kiln.numpy what they give in NumPy."""

import collections
import json
import math
import pickle
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kiln.numpy as knp

pytestmark = pytest.mark.usefixtures("python_client")

X = np.random.default_rng(0).normal(size=(4, 6))
I = np.array([2, 0, 3, 0, 2, 1])  # noqa: E741
Point = collections.namedtuple("Point", "row column")


def each_of(text):
    return pytest.mark.parametrize("line", [x.strip() for x in re.split("[;\n]", text) if x])


def run(line, xp):
    """Also gives the arrays, which it may change."""
    arrays = {"x": xp.array(X), "v": xp.array(X[0]), "i": xp.array(I), "m": xp.array(I > 1)}
    modules = {"np": xp, "numpy": np, "json": json, "math": math, "deque": collections.deque}
    return eval(
        line, arrays | modules | {"X": X, "Point": Point, "pickle": pickle}
    ), *arrays.values()


def compare(found, expected):
    found = found._value() if isinstance(found, knp.ndarray) else found
    if isinstance(expected, list | tuple):
        assert isinstance(found, list) == isinstance(expected, list)
        for pair in zip(found, expected, strict=True):
            compare(*pair)
        return
    assert type(found) is type(expected)
    if np.asarray(expected).dtype.kind in "fc":
        assert_allclose(found, expected, 1e-12, 1e-14, strict=True)
    else:
        assert_array_equal(found, expected, strict=True)


@pytest.mark.filterwarnings("error::kiln.numpy.FallbackWarning")
@each_of("""
    [0] * i.max(); i.max() * "-"; [1, 2] + i[0]; math.trunc(v[0]); v[0].is_integer()
    json.dumps([np.sqrt(2), np.round(0.26, 1), np.clip(3.5, 0, 1), np.mean([1, 2])])
    type(np.prod(x.shape)) is numpy.int64; type(np.random.randint(5)) is int
    np.array(["a", "b", "c", "d"])[i]; np.unique(["b", "a"]); np.zeros(2, object)
    np.einsum("i,i", v, v); np.sum(X); np.sum(a=v); np.shares_memory(X, X[1:])
    np.roll(v, i[0]); np.tile(v, i.max()); x.sum(axis=i.min()); np.random.rand(i.max()).shape
    x.sum(0, None, v); np.dot(x.T[:, :2], v[:2], v); np.matmul(v[:4], x, v)
    x.base is None, x[1:][1:].base is x, x.flags["C"], x.T.flags.owndata, np.isfortran(x.T)
    np.asfortranarray(x).strides; np.iterable(v), np.iterable(v[0]); np.__version__
    np.ndarray[int, int].__args__ == (int, int); np.testing.assert_equal({1: v}, {1: v + 0})
    np.random.RandomState(0).shuffle(x); np.random.normal(v, 1).shape
    np.random.default_rng(i).choice(99); np.random.default_rng(0).random(out=x * 2).shape
    [np.random.default_rng(0).spawn(1)[0].shuffle(x), x.sort(0)]
    np.random.default_rng(0).choice(x, 3, p=np.full(4, 0.25)); np.average(x, 0, i[:4])
    np.corrcoef(x); np.cross(x[:, :3], [1, 2, 3]); np.polyval([1, 2, 3], v); np.trapezoid(x, v)
    np.cross(x[:3], v[:3], 0, 0, 0); np.linalg.cross([1, 2, 3], x[:, 1:4])
    np.gradient(x, 0.5, 2); np.gradient(i); np.select([m, v > 0], [1, x], 2.5); np.dstack([x, x])
    np.interp(np.append(x, [np.nan, 1]), [-1, 0, 1], [2, np.inf, 3]); np.digitize(i, [0, 2], True)
    np.delete(x, i, 1); x.compress(m, 1); np.put_along_axis(x, x.argmax(1)[:, None], 9, 1)
    x[Point(1, 2)]; x.__setitem__(Point(1, 2), 5); np.eye(2, 3, order="F").strides
    np.exp(numpy.ma.array(X, mask=X > 0)).sum(); np.clip(numpy.ma.array(X), 0, 1)
    np.frombuffer(b := bytearray(2), "u1").fill(7), list(b); np.frombuffer(b"ab", "u1")
    np.ndarray(2, "u1", b := bytearray(2)).fill(7), list(b)
    [np.pad(v, i.max(), constant_values=(v[0], 2)) for _ in range(2)]
    pickle.loads(pickle.dumps(np.sqrt)) is np.sqrt
    x[np.ix_(i, i)]; [*map(int, np.unravel_index(x.argmax(), x.shape))]
    [np.add.at(y := np.zeros(4, "i4"), i, i), y]; repr(np.arange(4e4).reshape(2, 5, -1).T)
""")
def test_a_line_needs_no_fallback(line):
    compare(run(line, knp), run(line, np))


@pytest.mark.filterwarnings("ignore::kiln.numpy.FallbackWarning")
@each_of("""
    i.astype(str); np.where(m, "a", "b"); np.array([v[0], None]); np.flip(m=x)
    np.concatenate([v, v], dtype=int, casting="unsafe")
    np.lexsort(deque([v, i])); np.nanmedian(v + 0, overwrite_input=True)
    np.interp(v, [0, 1], [1, 2], left=7); [v.partition(2), v[2], v.sort()]
    np.add(v, 1, dtype=np.longdouble); np.add(v, 1.0, casting="equiv"); np.add(v, 1, v, where=[1])
    np.sum(numpy.ma.array(X, mask=X > 0))
    (x + numpy.ma.array(X, mask=X > 0)).sum(); np.add(x, numpy.ma.array(X, mask=X > 0)).sum() + 0
""")
def test_numpy_takes_what_kiln_refuses(line):
    compare(run(line, knp), run(line, np))


@each_of("""
    np.random.normal(0, -1, 3); np.random.randint(5, 5, 3); np.random.randint(0, 300, 3, "u1")
    np.histogram(x, range=(1, 0)); [x.setflags(write=False), x[1:].fill(0)]
    [np.vdot(x[:2], x[:3, :4]), np.vdot(x[:2, :5], x[:3, :4])]
""")
def test_a_wrong_line_raises_at_once(line):
    for xp in np, knp:
        with pytest.raises(ValueError):  # noqa: PT011
            run(line, xp)


def test_an_array_can_be_made_read_only_and_back():
    x = knp.zeros(3)
    before = x[1:]
    x.flags.writeable = False
    for write in lambda: x.__iadd__(1), lambda: x.__setitem__(0, 1), lambda: x[1:].fill(1):
        with pytest.raises(ValueError, match="read-only"):
            write()
    before += 1
    x.flags["WRITEABLE"] = True
    x[0] = 2
    assert x.tolist() == [2, 1, 1]


def test_a_dtype_cannot_be_assigned():
    with pytest.raises(AttributeError, match="dtype"):
        knp.zeros(3).dtype = np.int64


def test_a_sparse_matrix_does_its_own_product():
    sparse = pytest.importorskip("scipy.sparse")
    assert_allclose(knp.array(X) @ sparse.csr_array(X.T), X @ X.T)
