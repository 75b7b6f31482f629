"""NumPy's conveniences and other ways to say a thing, against NumPy itself, bit for bit."""

import numpy as np
import pytest

import oracle

from .rig import Case
from .samples import edges, whole_numbers

# `v` and `w` hold float32's edge values, `m` is a matrix of small numbers, and `n` is of int16.
GROUPS = {
    "tests": "isposinf(v); isneginf(v); isreal(v); iscomplex(v + 1j*(v > 1)); isclose(v, w);"
    "isclose(v, w, rtol=0.5, equal_nan=True)",
    "rounding": "round(v); round(m / 7, 2); around(n * 37, -1); fix(v); nan_to_num(v);"
    "nan_to_num(v, nan=-1, posinf=9); divmod(n, 3)[0]; divmod(n, -3)[1]",
    "bounds": "clip(n, None, 2); clip(n, -1, None); n.clip(-2, 1); "
    "where(n, 1.5, 2); where(n > 0, n, 0)",
    "fills": "zeros_like(n); ones_like(m, dtype=int8); full_like(m, 2.5); n.astype(float32);"
    "copy(n); m.real; m.imag; n * m.shape[1] + m.size - m.ndim; np.abs(n) * pi",
    "precedence": "-n**2; 2**abs(n)**2; n - n - 1; n // 2 * 3 % 5; n & 3 | n << 2 ^ 1; ~n + 1;"
    "(n > 0) & (n < 3); -n >> 1 + 1; n * -2**2; n / 2 / 4",
    "literals": "n + 0x1f; n * 1_000; m * 1e2; m * .5; m + 2j; n + True; m + 7 // 2; m * 2**-1",
    "methods": "m.sum(0); m.max(axis=1, keepdims=True); m.argmin(); m.any(); ptp(m, axis=0);"
    "amin(n); nanprod(where(m > 3, m / m, nan), axis=1); allclose(m, m); nanvar(m[:1, :2])",
    "views": "flip(m, 0) + 0; swapaxes(m, 0, 1) + 0; moveaxis(m[None], 0, 2) + 0; ravel(m.T) + 0;"
    "squeeze(m[:1]) + 0; expand_dims(m, 1) + 0; broadcast_to(m[0], (3, 9)) + 0; m.mT + 0",
}


@pytest.mark.parametrize("group", GROUPS)
def test_spellings(rig, rng, group):
    v = edges("float32")
    inputs = {"v": v, "w": np.where(rng.random(v.size) < 0.5, v, np.roll(v, 2))}
    inputs |= {"m": whole_numbers(rng, "float32", (7, 9)), "n": whole_numbers(rng, "int16", (7, 9))}
    expressions = {f"r{i}": text.strip() for i, text in enumerate(GROUPS[group].split(";"))}
    with np.errstate(all="ignore"):
        known = {
            name: eval(text, vars(np) | inputs | {"np": np}) for name, text in expressions.items()
        }
    case = Case("; ".join(f"{n} = {text}" for n, text in expressions.items()), inputs, known=known)
    rig.check(case)
    rig.check_description(case)


def test_sinc(rig):
    x = np.arange(-500, 500) / 64
    expected = oracle.Value("float64", np.sinc(x), 8 * np.finfo(float).eps * np.abs(np.sinc(x)))
    rig.check(Case("sinc(x)", {"x": x}, known={"out": expected}))
