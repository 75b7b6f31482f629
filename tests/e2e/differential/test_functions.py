"""Every element-wise function and every cast, on the edge values of every dtype."""

import itertools
import math
import re

import numpy as np
import pytest

import oracle
from oracle.elementwise import ALIASES, ARITIES, BINARY_OPERATORS
from oracle.promotion import kind
from support.abi import MAX_OUTPUTS, Status
from support.binding import KilnError
from support.dtypes import DTYPES

from .rig import Case, Layout
from .samples import NOT_FINITE, array_of, complex_grid, edges, integer_range, random_array


def calls(arity):
    arguments = ", ".join("abc"[:arity])
    return [f"{name}({arguments})" for name, count in ARITIES.items() if count == arity]


def numpy_takes(expression, inputs):
    try:
        oracle.evaluate(expression, {name: array[:1] for name, array in inputs.items()})
    except TypeError:
        return False
    return True


def packed(expressions, inputs, most=MAX_OUTPUTS, **options):
    """As few cases as hold them all, since each is compiled. A result is named for its call."""
    statements = [
        f"{re.search('[a-z][a-z0-9_]*', expression)[0]}_{i} = {expression}"
        for i, expression in enumerate(expressions)
    ]
    count = math.ceil(len(statements) / most)
    return [Case("; ".join(statements[i::count]), inputs, **options) for i in range(count)]


def combinations(rng, dtypes, pick=edges):
    """Each edge value beside each other, and then random ones."""
    columns = [pick(dtype) for dtype in dtypes]
    if len(dtypes) == 3:
        columns = [column[-1 :: -max(len(column) // 11, 1)] for column in columns]
    grids = np.meshgrid(*columns)
    return {
        name: np.concatenate([grid.reshape(-1), random_array(rng, dtype, 301)])
        for name, grid, dtype in zip("abc", grids, dtypes, strict=False)
    }


def check_all(rig, cases):
    """Goes on after a failure, so that one run tells of every wrong function."""
    __tracebackhide__ = True
    failures = []
    for case in cases:
        try:
            rig.check(case)
        except AssertionError as failure:
            failures.append(str(failure))
    if failures:
        raise AssertionError("\n".join(failures))


@pytest.mark.parametrize("arity", [1, 2, 3])
@pytest.mark.parametrize("dtype", DTYPES)
def test_functions(rig, rng, dtype, arity):
    inputs = combinations(rng, [dtype] * arity)
    taken = [call for call in calls(arity) if numpy_takes(call, inputs)]
    check_all(rig, packed(taken, inputs))
    for call in sorted(set(calls(arity)) - set(taken)):
        with pytest.raises(KilnError) as refusal:
            rig.stream.describe(call, inputs)
        assert refusal.value.status == Status.PROGRAM, call


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_complex_functions_of_infinities_and_nans(rig, rng, dtype):
    parts = [0.0, -0.0, 1.0, -2.0, *NOT_FINITE]
    inputs = combinations(rng, [dtype], lambda _: array_of(complex_grid(parts, parts), dtype))
    check_all(rig, packed([call for call in calls(1) if numpy_takes(call, inputs)], inputs))


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_complex_order_with_nans(rig, rng, dtype):
    parts = [0.0, 1.0, *NOT_FINITE]
    inputs = combinations(rng, [dtype] * 2, lambda _: array_of(complex_grid(parts, parts), dtype))
    names = ["minimum", "maximum", "fmin", "fmax", "equal", "not_equal", "less", "greater_equal"]
    check_all(rig, packed([f"{name}(a, b)" for name in names], inputs))


@pytest.mark.parametrize(("dtype", "large"), [("complex64", 1e30), ("complex128", 1e300)])
def test_complex_functions_do_not_overflow_on_the_way(rig, dtype, large):
    parts = [large, -large / 3, 1 / large]
    a = array_of(complex_grid(parts, parts), dtype)
    expressions = ["absolute(a)", "sqrt(a)", "log(a)", "sign(a)", "arcsinh(a)", "divide(a, b)"]
    check_all(rig, packed(expressions, {"a": a, "b": a * array_of(2 - 1j, dtype)}))


def values_to_cast(dtype):
    """Also the ties, and the values next to them, of each narrower dtype."""
    if kind(dtype) == "b":
        return edges(dtype)
    if dtype != "int128" and DTYPES[dtype].itemsize <= 2:
        size = DTYPES[dtype].itemsize
        return np.arange(0, 256**size, 7 ** (size - 1), dtype=f"u{size}").view(DTYPES[dtype])
    if kind(dtype) in "iu":
        least, most = integer_range(dtype)
        ties = [2**top + 2 ** (top - digits) for top in (30, 62, 126) for digits in (24, 53)]
        values = [s * int(tie) + d for tie in ties for s in (1, -1) for d in (-1, 0, 1)]
        values += [448, 464, 465, 2049, 2051, 57344, 61440, 65519, 65520]
        more = [value for value in values if least <= value <= most]
        return np.concatenate([edges(dtype), array_of(more, dtype)])
    ties = [1 + odd * 2.0**-digits for digits in (3, 4, 8, 11, 24) for odd in (1, 3)]
    ties += [464.0, 61440.0, 65520.0, 2.0**-10, 2.0**-17, 2.0**-25, 2.0**-134, 2.0**-150]
    ties += [2.0**bits for bits in (7, 8, 15, 16, 31, 32, 63, 64, 127)]
    nudges = [1, 1 + 2**-23, 1 - 2**-23, 1 + 2**-52, 1 - 2**-52]
    values = [sign * tie * nudge for tie in ties for nudge in nudges for sign in (1, -1)]
    return np.concatenate([edges(dtype), array_of(values + NOT_FINITE, dtype)])


@pytest.mark.parametrize("dtype", DTYPES)
def test_casts(rig, rng, dtype):
    a = np.concatenate([values_to_cast(dtype), random_array(rng, dtype, 200, spread=100)])
    check_all(rig, packed([f"{target}(a)" for target in DTYPES], {"a": a}))


@pytest.mark.parametrize("dtype", ["int16", "uint64", "float16", "float64", "complex64"])
def test_an_output_of_another_dtype_gets_the_result_cast(rig, dtype):
    a = values_to_cast(dtype)
    for targets in (list(DTYPES)[::2], list(DTYPES)[1::2]):
        stored_as = {f"as_{target}": target for target in targets}
        program = "; ".join(f"{name} = +a" for name in stored_as)
        rig.check(Case(program, {"a": a}, stored_as=stored_as, layouts={"a": Layout(1)}))


MIXED = [
    ("bool", "int8"),
    ("int8", "uint8"),
    ("int32", "uint32"),
    ("int64", "uint64"),
    ("uint64", "int8"),
    ("uint64", "int128"),
    ("int128", "float32"),
    ("uint8", "float16"),
    ("int16", "float16"),
    ("int8", "bfloat16"),
    ("int32", "float32"),
    ("float8_e4m3fn", "int8"),
    ("float8_e4m3fn", "float8_e5m2"),
    ("float16", "bfloat16"),
    ("float32", "float64"),
    ("int16", "complex64"),
]


@pytest.mark.parametrize(("left", "right"), MIXED)
def test_operators_on_mixed_dtypes(rig, rng, left, right):
    inputs = combinations(rng, [left, right])
    expressions = [f"a {symbol} b" for symbol in BINARY_OPERATORS if symbol not in {"**", "!="}]
    check_all(rig, packed([e for e in expressions if numpy_takes(e, inputs)], inputs))


@pytest.mark.parametrize("left", DTYPES)
def test_result_dtypes(rig, left):
    forms = ["a + b", "b / a", "a // b", "a**b", "a & b", "b << a", "a < b", "hypot(a, b)"]
    forms += ["maximum(b, a)", "where(a, a, b)", "logical_or(a, b)"]
    for right in [*(np.zeros(2, dtype) for dtype in DTYPES.values()), True, 1, 1.0, 1j]:
        inputs = {"a": np.zeros(2, DTYPES[left]), "b": right}
        taken = []
        for form in forms:
            try:
                oracle.evaluate(form, inputs)
                taken.append(form)
            except TypeError:
                with pytest.raises(KilnError, match="PROGRAM"):
                    rig.stream.describe(form, inputs)
        rig.check_description(*packed(taken, inputs))


def test_other_names_of_functions(rig, rng):
    inputs = {name: random_array(rng, "int16", 100) for name in "ab"}
    expressions = [
        f"{alias}({', '.join('ab'[: ARITIES[name]])})" for alias, name in ALIASES.items()
    ]
    check_all(rig, packed(expressions, inputs))


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int64", "uint64", "int128"])
def test_integer_scalars_are_weak(rig, dtype):
    least, most = integer_range(dtype)
    program = "add = a + s; less = s - a; times = a*s; over = a // s; rest = a % s; real = a / s"
    for s in {least, -1 if least else 2, 0, 7, most}:
        rig.check(Case(program, {"a": edges(dtype), "s": s}))
    # A comparison takes ints that the dtype cannot hold.
    beyond = [s for s in (least - 1, most + 1, -(2**100), 2**100) if abs(s) < 2**127]
    for s in [least, most, *beyond]:
        rig.check(Case("lt = a < s; eq = a == s; ge = s >= a", {"a": edges(dtype), "s": s}))


@pytest.mark.parametrize("dtype", ["int8", "float8_e4m3fn", "float16", "bfloat16", "float32"])
def test_float_scalars_are_weak(rig, dtype):
    program = "add = a + s; times = (s*2 - 1)*a; eq = a == s; lt = a < 0.1; least = minimum(a, s)"
    for s in (0.1, -0.0, 3.0, math.inf, math.nan):
        rig.check(Case(program, {"a": edges(dtype), "s": s}))


def test_powers_by_constants(rig, rng):
    for dtype, exponents in [
        ("float32", [0, 1, 2, 3, 7, -1, -2, 2.5]),
        ("int32", [0, 1, 2, 3, 33]),
    ]:
        a = np.concatenate([edges(dtype), random_array(rng, dtype, 100)])
        check_all(rig, packed([f"a ** {e}" for e in exponents] + ["2 ** (a % 40)"], {"a": a}))


def test_multiplies_and_adds_are_fused_only_when_asked(rig, rng):
    for dtype in ("float32", "float64"):
        a, b = (random_array(rng, dtype, 500) for _ in range(2))
        case = Case("apart = a*b + c; fused = fma(a, b, c)", {"a": a, "b": b, "c": -(a * b)})
        assert case.stored["fused"].any()
        assert not case.stored["apart"].any()
        rig.check(case)


@pytest.mark.parametrize("dtype", ["float8_e4m3fn", "float8_e5m2", "float16", "bfloat16"])
def test_narrow_floats_round_only_when_stored_or_cast(rig, rng, dtype):
    inputs = {name: random_array(rng, dtype, 1000) for name in "ab"}
    case = Case(f"t = a*b; once = t/3 - a; twice = {dtype}(t)/3 - a", inputs)
    assert case.stored["once"].tobytes() != case.stored["twice"].tobytes()
    rig.check(case)


def test_any_byte_but_zero_is_true(rig):
    pairs = np.array(list(itertools.product([0, 1, 2, 128, 255], repeat=2)) * 9, np.uint8)
    inputs = {"a": pairs[:, 0].view(bool), "b": pairs[:, 1].view(bool)}
    program = "same = a == b; both = a & b; flip = ~a; one = int8(a); copy = a; count = sum(a)"
    rig.check(Case(program, inputs))


def test_sigmoid_is_within_four_ulps(stream):
    x = np.linspace(-87, 20, 1 << 20, dtype=np.float32)
    exact = 1 / (1 + np.exp(-x.astype(np.float64)))
    error = abs(stream.evaluate("sigmoid(x)", x=x)["out"] - exact)
    assert (error / np.spacing(exact.astype(np.float32))).max() <= 4


def test_remainders_are_exact_at_any_distance(stream):
    bits = np.random.default_rng(0).integers(0, 2**64, (2, 100_000), np.uint64)
    bits[1, ::3] >>= bits[0, ::3] % np.uint64(64)  # subnormal divisors
    bits[1, ::5] |= np.uint64(2**52 - 1)
    x, y = bits.view(np.float64)
    with np.errstate(invalid="ignore"):
        expected = np.fmod(x, y)
    np.testing.assert_array_equal(stream.evaluate("fmod(x, y)", x=x, y=y)["out"], expected)
