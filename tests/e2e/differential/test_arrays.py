"""Making, joining, contracting and ordering arrays, straight against NumPy."""

from typing import Any

import numpy as np
import pytest

from support.abi import Status
from support.calls import fails

RNG = np.random.default_rng(0)
# Small whole numbers, so that sums are exact in any order.
INPUTS = {
    "a": RNG.integers(-9, 9, (4, 5)).astype(np.float32),
    "c": RNG.integers(-9, 9, (3, 4, 5)).astype(np.float64),
    "v": np.array([3, -1, 4, 1, -5], np.int16),
    "z": (RNG.integers(-9, 9, (4, 5)) + 1j * RNG.integers(-9, 9, (4, 5))).astype(np.complex64),
    "g": np.array([[2, np.nan, -1, 7], [0, np.inf, 2, -3], [5, 1, 1, 4]], np.float32),
    "r": RNG.integers(0, 300, 1000).astype(np.int32),
    "k": 2,
    "s": 0.25,
}

EXACT = """
a * [1, 2, 3, 4, 5.5] + where((True, False, True, True, False), v, [k])
array([[1, 2], [k, 4]], uint8) + float32([0.1, s])
array([v, -v])[:, :0] + array([])
sum([a, a*a], 0) + a.shape[0] * clip(a, [0], 3)
histogram(a, [-9, 0, 2.5, 9])[0]
zeros((2, 3)) + ones(3, int8) + full((2, 1), k) + full((2, 3), [1, 2, 3], float32)
zeros_like(a, shape=(2, 1)) + full_like(v, 2.7) + ones_like(v)
eye(4, 5, 1, int8) + eye(4, 5, -k, int8) + identity(5, bool)[1:]
tril(c, k) + triu(c, -1) + tril(v)[1:]
linspace(0.1, 1.7, 33)
linspace(a[0], 7, 4, False, axis=-1)
linspace(-3, s, 7, dtype=int32) + linspace(k, 9, 1) + linspace(0, 1, 5, retstep=True)[1]
arange(0.1, 2.35, 0.3)
arange(5, 0.5, -0.7, dtype=float32)
hstack([arange(2, 3, inf), arange(2, 1, inf), arange(4, 1, -inf), arange(0, 0, inf)])
arange(7, 9, inf, dtype=int8) + arange(0, 1e-300, 1e300)
arange(2.5)[:, None] + arange(-1.5, 4, 2.5, dtype=int16)
meshgrid(v, a[:, 0])[0] * meshgrid(a[:, 0], v, indexing='ij', sparse=True)[0]
broadcast_arrays(v, c)[0] + ones(broadcast_shapes((3, 1, 1), 5))
concatenate([a, c[0], a[:0], a[:1]]) * 2
concatenate((a + 1, a[:, ::-2] * 2), axis=-1)
concatenate([a.T, [7, 8], v], axis=None, dtype=float64)
hstack([v, k, v]) + hstack([a, a, a[:, :1]])
vstack([v, a])
vstack([uint64(v), v], dtype=int8) + stack([c[0, 0], v], dtype=float16)
repeat(a, k, 1) * repeat(v + 1, 2) + repeat(c, 3)[::2][:10]
tile(v, (2, 3)) + tile(a[:2], 3)
pad(a, ((1, 2), (0, 3)), constant_values=(7, s))
pad(v, 11, 'reflect') + 9*pad(v, 11, 'symmetric') + 81*pad(v, 11, 'wrap')
pad(c[:1], (2, 1), mode='edge')
pad(a[:0], 1)
roll(a, k) + roll(a, (1, -7), (0, 1)) * roll(a.T, -k, 1).T
split(r, 4)[2] + array_split(r[:749], 3)[1] + split(r, [250, -250])[0] + unstack(a, axis=1)[2][0]
diff(a, 2) + diff(a > 0)[:, 1:]
diff(c, axis=1, prepend=0, append=c[:, :1])
diagonal(c, 1, 2, 1) + diag(a, -1)
diag(v, 2) - diag(v, -2) + diag(v)[1, 1]
trace(c) + a.trace(7) + trace(v[None])
dot(a, v) + a.dot(a.T) + dot(v, v) + inner(a, a)
dot(c, c.mT) + dot(2.0, a[0, 0])
outer(v, a)
vecdot(z, a) + vdot(z, z) + vecdot(a > 0, a < 3)
vecdot(c, a[:, :1], axis=-2)
tensordot(c, a) + tensordot(v, c, (0, 2))[:, 0]
tensordot(c, c, ([2, 0], [2, 0])) + tensordot(v[:4], v[:4], 0)
einsum('bij,bkj->kbi', c, c)
einsum('...j,...j', c, a) + einsum('ii', a[:, :4]) + einsum('ijk->j', c)
einsum('iji->ij', c[:, :, :3]) + einsum('ba', a[:, :3])
einsum('ij, jk -> ik', v[:, None], a) + einsum('i,j', v, v)
einsum('i,i,i', v, v, v) + einsum('ij,kj,kl,l->i', a, a, a, v)
einsum('bij,j,...j->b...', c, v, a > 0) + einsum('j,,i->ij', v[:4], 2, v[:3])
cross(a[:, :3], v[2:]) + linalg.cross(c[:, :, 1:4], a[:, 2:])
cross(c, a[:3], axis=0) + cross(c, v[:3], axisa=0, axisc=0)
median(a, 1) + median(c, (0, 2)) + median(r)
median(g, axis=1, keepdims=True) + median(v)
quantile(a, s, 1)
quantile(c, [0, 0.5, 0.75, 1], axis=(0, 1), keepdims=True)
percentile(g[::2], 50, axis=1, method='midpoint')
quantile(v, 0.6, method='lower') + 9*quantile(v, 0.6, method='higher') + quantile(v, 1)
quantile(r, [0.301, 0.9999], method='nearest')
searchsorted(sort(r), r[:99] - 1) + 1000*searchsorted(sort(r), r[:99], side='right')
searchsorted(sort(g, None), g) + 99*searchsorted(g.ravel(), g, 'right', argsort(g, None))
searchsorted([1, 2.5, 4], v) + searchsorted(v[:0], v)
isin(r, r[:40] + 1) ^ isin(r, [7, 8, 9], invert=True)
isin(g, g[:, 1:]) ^ isin(z, z[:2])[:3, :4]
a.astype(result_type(v, float16, s), copy=False) * finfo(a.dtype).eps + iinfo(int8).min
finfo(float16).smallest_normal * isdtype(v.dtype, ('real floating', 'integral'))
v * can_cast(int16, float32) + can_cast(int32, float32) + finfo(complex64).bits
""".strip().splitlines()

ROUNDED = """
linalg.norm(z) + linalg.norm(a, 1) + linalg.norm(a, -inf) + linalg.norm(a, 'fro')
linalg.norm(v, 3) + linalg.norm(v, 0) + linalg.norm(v, inf) + linalg.norm(v, 1)
linalg.norm(c, axis=1, keepdims=True) + linalg.norm(c, inf, (2, 0), True)
linalg.vector_norm(c, axis=(1, 2), ord=-inf) + linalg.matrix_norm(c, ord=-1)
cov(z) + cov(v)
cov(a, a[:, :2], rowvar=False, bias=True)
cov(a, ddof=k, fweights=abs(v), aweights=[1, 2, 1, s, 3])
quantile(r, [0.123, 0.987])
""".strip().splitlines()


@pytest.mark.parametrize("text", EXACT + ROUNDED)
def test_as_numpy(stream: Any, text: str) -> None:
    used = {name: INPUTS[name] for name in compile(text, "", "eval").co_names if name in INPUTS}
    got, want = stream.evaluate(text, **used)["out"], np.asarray(eval(text, vars(np) | INPUTS))
    rtol = 0 if text in EXACT else 8 * np.finfo(want.dtype).eps
    atol = rtol * np.abs(want).max() if rtol else 0
    np.testing.assert_allclose(got, want, rtol=0, atol=atol, strict=True)


def test_a_descending_sort_keeps_equal_elements_in_order(stream: Any) -> None:
    r = INPUTS["r"]
    got = stream.evaluate(
        "i = argsort(r, descending=True, stable=True); y = sort(r, descending=True)", r=r
    )
    np.testing.assert_array_equal(got["i"], np.argsort(-r, kind="stable"))
    np.testing.assert_array_equal(got["y"], np.sort(r)[::-1])


def test_a_list_is_no_result_and_a_new_function_hides_no_name(stream: Any) -> None:
    program = "w = [1, 2]; diff = pad * w; linalg = diff.T"
    assert list(stream.describe(program, {"pad": np.ones(2)})) == ["diff", "linalg"]


def test_a_quantile_out_of_range_fails_the_call(stream: Any) -> None:
    with fails(Status.INVALID, "from 0 to 1"):
        stream.evaluate("quantile(r, q)", r=INPUTS["r"], q=np.array([0.5, 1.5]))


REFUSALS = {
    "[1, 2] * 2": "takes a list only beside an array",
    "a.shape + (1,)": "takes a tuple only beside an array",
    "array([[1], [2, 3]])": "arrays of one shape",
    "array([300], uint8)": "300",
    "a + [None]": "not None",
    "zeros((2, -1))": "cannot be negative",
    "full(3, v)": "does not broadcast",
    "eye(3, k=0.5)": "k must be an int",
    "linspace(0, 1, -1)": "num cannot be negative",
    "arange(0, 1, s)": "cannot come from",
    "arange(0, inf)": "finite range",
    "arange(0, 1, 0.0)": "cannot be 0",
    "meshgrid(v, indexing='yx')[0]": "xy ij",
    "concatenate([a, v])": r"cannot join shapes \(4, 5\) and \(5,\)",
    "concatenate([1, 2])": "at least 1 dimension",
    "concatenate([v, a[0]], dtype=int64)": "cannot cast float32 to int64",
    "stack([v, v], dtype=uint32)": "cannot cast int16 to uint32",
    "hstack([z, a], dtype=float64)": "cannot cast complex64 to float64",
    "vstack([v], dtype=bool)": "cannot cast int16 to bool",
    "einsum('ijk->i', c, dtype=float32)": "cannot cast float64 to float32",
    "pad(a, (1, 2, 3))": "a pair for each axis",
    "pad(a, -1)": "cannot be negative",
    "pad(a, 1, 'mean')": "constant edge wrap",
    "pad(a[:0], 1, 'edge')": "empty axis",
    "roll(a, (1, 2, 3), (0, 1))": "3 shifts for 2 axes",
    "split(v, 2)[0]": "cannot cut 5 elements into 2",
    "diag(c)": "1 or 2 dimensions",
    "dot(a, a)": r"dot\(\) cannot multiply",
    "vecdot(a, a[:, :1])": "one length",
    "tensordot(a, v, 2)": "more axes",
    "einsum('ij,jk', a, a)": "sizes 5 and 4 for 'j'",
    "einsum('i', a)": "1 subscript for",
    "einsum('ij->k', a)": "in no operand",
    "einsum('i,i', v, v, v)": "subscripts for each operand",
    "cross(v, v)": "vectors of 3 elements, not 5",
    "linalg.norm(a, 2)": "no singular values",
    "linalg.norm(c, 1)": "1 or 2 axes",
    "cov(a, fweights=[1])": "a weight for each observation",
    "median(z)": "real numbers",
    "quantile(a, 1.5)": "from 0 to 1",
    "searchsorted(a, v)": "1 dimension",
    "finfo(int8).max": "does not take int8",
}
LIMITS = {
    "x = [1]; " + "x = [x]; " * 9 + "array(x)": "dimensions",
    "x = 1; " + f"x = [{'x, ' * 17}]; " * 8 + "array(x)": "lists used as arrays",
    "split(r, 20)[0]": "17 parts",
    "tile(v, 2**62)": "elements",
    "pad(v, 2**61)": "elements",
}


def test_refusals(stream: Any) -> None:
    for status, cases in (Status.PROGRAM, REFUSALS), (Status.LIMIT, LIMITS):
        for program, cause in cases.items():
            with fails(status, cause):
                stream.describe(program, INPUTS)


@pytest.mark.parametrize(
    "text",
    [
        "zeros(k) + eye(k) + linspace(0, 1, k) + tile(v, k)[:k]",
        "pad(v, (k, 0)) + diag(v, k)[0] + diff(r, k)[:5 + k] + diagonal(a, k)[0]",
        "arange(0, k, 0.25)",
        "linalg.norm([k, 0], k)",
    ],
)
def test_sizes_follow_scalar_inputs(stream: Any, text: str) -> None:
    for k in 2, 1, 2:
        inputs = INPUTS | {"k": k}
        want = np.asarray(eval(text, vars(np) | inputs))
        np.testing.assert_array_equal(stream.evaluate(text, **inputs)["out"], want, strict=True)
