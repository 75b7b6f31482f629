"""The oracle itself: it agrees with plain NumPy, and refuses results that are a little wrong."""

import warnings

import numpy as np
import pytest

import oracle
from oracle.elementwise import ARITIES
from oracle.reductions import REDUCTIONS

from .generator import random_case
from .rig import Case, mismatches, poison
from .samples import random_array

NOT_IN_NUMPY = {"rsqrt", "erf", "sigmoid", "fma"}


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint64", "float32", "float64", "complex128"])
def test_numpy_passes(rng, dtype):
    inputs = {name: random_array(rng, dtype, (20, 30)) for name in "abc"}
    calls = [f"{n}({', '.join('abc'[:k])})" for n, k in ARITIES.items() if n not in NOT_IN_NUMPY]
    calls += [f"{name}(a, axis=1)" for name in REDUCTIONS]
    if dtype in {"int8", "uint64"}:
        calls = [call for call in calls if not call.startswith(("power", "reciprocal"))]
    for call in calls:
        try:
            with warnings.catch_warnings(action="ignore"):
                got = eval(call, vars(np) | inputs)
        except TypeError:
            with pytest.raises(TypeError):
                oracle.evaluate(call, inputs)
            continue
        case = Case(call, inputs)
        assert case.stored["out"].dtype == got.dtype, call
        # NumPy's float16 functions round more often than once.
        assert got.dtype == np.float16 or not mismatches(case, {"out": got}), call


@pytest.mark.parametrize("text", ["a + b", "exp(a)*b", "sum(a*a)", "var(a)", "sin(complex64(a))"])
def test_slightly_wrong_results_fail(rng, text):
    case = Case(text, {name: random_array(rng, "float32", 1000) for name in "ab"})
    right = case.stored["out"]
    assert not oracle.wrong_elements(right, case.expected["out"]).any()
    assert oracle.wrong_elements(np.asarray(right * 1.00002), case.expected["out"]).all()


def test_random_programs_fail_on_poison_and_on_zeros():
    caught = []
    for case in map(random_case, range(25)):
        for name, right in case.stored.items():
            assert oracle.wrong_elements(poison(right), case.expected[name]).all(), str(case)
            if any(right.tobytes()):
                caught.append(
                    oracle.wrong_elements(np.zeros_like(right), case.expected[name]).any()
                )
    assert len(caught) > 40
    assert all(caught)
