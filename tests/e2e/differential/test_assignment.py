"""Statements that change arrays, against NumPy itself."""

import os
import re
import warnings
from pathlib import Path

import numpy as np
import pytest

from support.binding import KilnError
from support.dtypes import DTYPES

from .changes import changing_case
from .rig import Case, Layout, mismatches

SEEDS = range(*map(int, os.environ.get("KILN_TEST_SEEDS", "0:400").split(":")))
DOCS = Path(__file__).parents[3] / "docs"
REFUSALS = ("may share memory", "through this view")
X = np.arange(24, dtype=np.int32).reshape(4, 6) * 7 % 23


def check_or_refuse(rig, case):
    """Gives whether it ran."""
    try:
        rig.check(case)
    except AssertionError as error:
        if not any(words in str(error) for words in REFUSALS):
            raise
        return False
    return True


@pytest.mark.sanitize
@pytest.mark.parametrize("first", SEEDS[::20])
def test_random_views_assignments_and_reads(rig, device, first):
    """A GPU compiles each phase of each, so it takes a sample."""
    seeds = range(first, first + (20 if device == "cpu" else 1))
    refused = [seed for seed in seeds if not check_or_refuse(rig, changing_case(seed))]
    assert len(refused) <= 3


@pytest.mark.parametrize("seed", SEEDS[:200:20])
def test_random_updates_of_arrays_that_are_copied(rig, device, seed):
    for case in map(changing_case, range(seed, seed + (20 if device == "cpu" else 1))):
        if any(layout != Layout() for layout in map(case.layouts.get, "abc") if layout):
            continue
        inputs = {name: x.copy() if np.ndim(x) else x for name, x in case.inputs.items()}
        outputs = {n: inputs[n] if n in case.in_place else x.copy() for n, x in case.known.items()}
        if check_or_refuse(rig, case):
            rig.stream.run(case.program, inputs, outputs)
            assert not mismatches(case, outputs), case


def check(rig, program, *results, **inputs):
    """With the inputs that are results apart from their outputs, and then in place."""
    names = {name: np.copy(x) if np.ndim(x) else x for name, x in inputs.items()}
    exec(program, dict(vars(np)), names)
    known = {name: np.array(names[name]) for name in results}
    for in_place in {}, {name: name for name in results if name in inputs}:
        rig.check(Case(program, inputs, in_place=in_place, known=known))


@pytest.mark.parametrize(
    "program",
    [
        "x[1:] = x[:-1]; y = x",
        "x[:, 1:] -= x[:, :-1]; y = x[0]",
        "x[:, :4] += x[:, :4].T; y = x",
        "x[0], x[1] = x[1], x[0]; x[2, 0], x[3, 0] = x[3, 0], x[2, 0]; y = x",
        "y = x * 2; x[0] = y[1] = 5",
        "y = x[0, 0]; z = y; z += 1; x[0, 0] = 9",
        "y = x[0, 0, ...]; z = y; z += 1; x[1] = y",
        "y = zeros((), int32); z = y; z += x[1, 1]; x[0] = y",
        "t = (x[0], [x + 1]); x[:, 0] = 8; t[1][0][1] = t[0]; y = t[1][0]",
        "y, z = split(x, 2); z *= y; y[0] = z[1]",
        "y = diagonal(x); x[1] = 0",
        "y = broadcast_to(x[0], (2, 6)); x += 1",
        "y = x * finfo(float32).eps; x[0] = iinfo(int8).max",
        "y = x.T.ravel(); y[0] = 1; x[1] = 2",
        "y = x.ravel(); y[::5] = 1; x[1] = 2",
        "x[0, 0] += 0.75; x[1] = 2.5; x[2] = [1, 2, 3, 4, 5, 6]; x[3] = x[None, None, 2]; y = x",
        "x[1:] = x[1:] @ x.T @ x; y = cumsum(x, 0, int32); x[0] = y[-1]",
        "x[1:3] -= max(x[1:3], axis=1, keepdims=True); y = sum(x, 1)",
        "x[x > 9] = 0; x[x[:, 0] > 0] = x[0] + 1; x[:, x[1] % 2 == 0] *= 3; y = x",
        "x[1:, x[0] > 9] = [[1], [2], [3]]; x[[True, False, True, False], 2:] += 1; y = x",
        "y = x.reshape(2, 2, 6); y[0, :, x[0] > 9] = [1, 2]; y[..., x[1] > 5] //= 2",
        "y = x + 1; m = x > 9; x[m] = 2 * y[m]; y[m] += x[m]; x[x > 20] = -x[x > 20]",
        "x[x > 19] = [1, 2, 3]; x[x[:, 0] > 0, 1:] -= x[:3, :5].copy(); x[x > 99] = []; y = x",
        "y = x.reshape(2, 2, 6); m = arange(6) % 2 > 0; y[0, :, m] = -x[1:, 4:]",
        "x[:, arange(6) % 2 > 0] *= x[0, :3] + 1; y = x",
        "x[nonzero(x > 9)] = 0; x[where(x[:, 1] > 0)[0]] += 1; y = x",
        "m = x[:, 0] > 0; s = x[m]; t = s; x[1] = 0; t += 1; x[m] = s; y = sum(s)",
    ],
)
def test_changes_are_numpys(rig, program):
    check(rig, program, "x", "y", x=X)


@pytest.mark.parametrize("count", [0, 2, 4])
def test_a_mask_takes_as_many_values_as_it_has_true_elements(rig, count):
    with pytest.raises(KilnError, match="more or fewer values"):
        rig.stream.run("x[x > 19] = y", {"x": X, "y": np.ones(count)}, {"x": X.copy()})


def numpys_results(call):
    """Pairs of an expression for each array that the call gives, and whether that shares `x`."""
    names = {"x": X.copy()}
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            made = eval(call, dict(vars(np)), names)
    except Exception:  # whatever NumPy says of arguments that do not suit
        return []
    parts = enumerate(made) if isinstance(made, tuple | list) else [(None, made)]
    return [
        (call if i is None else f"{call}[{i}]", np.shares_memory(part, names["x"]))
        for i, part in parts
        if isinstance(part, np.ndarray)
    ]


def test_every_function_gives_a_view_where_numpys_does(rig, device):
    if device != "cpu" or not DOCS.exists():
        pytest.skip("it needs the manual, and no more than the CPU device")
    manual = (DOCS / "language.md").read_text() + (DOCS / "functions.md").read_text()
    names = {name for name in re.findall(r"`(\w+)[`(]", manual) if hasattr(np, name)}
    forms = ["{}(x)", "{}(x, 0)", "{}(x, 1)", "{}(x, 0, 1)", "{}(x, (4, 6))", "{}(x, int32)"]
    forms += ["{}(x[0], x[1])", "{}(x[:, 0])", "{}(x, copy=False)", "x.{}()", "x.{}", "{}([x])"]
    views = 0
    for call in (form.format(name) for name in sorted(names) for form in forms):
        for text, shares in numpys_results(call):
            program = f"v = {text}; before = v.copy(); x[...] = ~x; x[0] += 1\n"
            program += "out = all((v == before) | (v != v))"
            stays = np.empty((), bool)
            try:
                rig.stream.run(program, {"x": X}, {"out": stays})
            except KilnError:
                continue
            assert stays != shares, text
            views += shares
    assert views > 50


def test_a_seed_keeps_its_value_when_its_array_changes(rig):
    program = "g = random.default_rng(x[1, 1]); h = random.default_rng(3); x[1] = 0; x[0] = 1\n"
    program += "y = all(g.random(9) == h.random(9))"
    known = {"x": np.vstack([X[:1] * 0 + 1, X[:1] * 0, X[2:]]), "y": np.array(True)}
    rig.check(Case(program, {"x": X}, in_place={"x": "x"}, known=known))


@pytest.mark.parametrize("symbol", "+ - * / // % ** & | ^ << >>".split())
def test_augmented_assignment_casts_as_numpy_does(rig, device, symbol):
    dtypes = ["bool", "uint8", "int8", "int64", "uint64", "float16", "float64", "complex64"]
    pairs = [(a, b) for a in dtypes for b in [*dtypes, 2, 0.5]]
    for left, right in pairs if device == "cpu" else pairs[21:22]:
        y = np.array([1, 2, 1], right) if right in dtypes else right
        inputs, program = {"x": np.array([9, 4, 16, 1], left), "y": y}, f"x[1:] {symbol}= y"
        try:
            exec(program, {"x": inputs["x"].copy(), "y": y})
        except TypeError:
            with pytest.raises(KilnError):
                rig.stream.describe(program, inputs, ["x"])
        else:
            if not (symbol == "**" and left == "complex64"):  # whose last bits differ
                check(rig, program, "x", **inputs)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float8_e4m3fn"])
def test_what_is_assigned_to_a_narrow_float_is_rounded(rig, dtype):
    x = np.full(5, 16, DTYPES[dtype])
    known = {"y": np.zeros(5, np.float32)}
    rig.check(Case("x += 0.001; x[1:] += 0.001; y = float32(x) - 16", {"x": x}, known=known))
    cast = f"x[0] = 16; y = float32({dtype}(x + 0.001)) - 16"
    rig.check(Case(cast, {"x": x}, known=known))
    named = f"x[0] = 16; t = x + 0.001; y = float32({dtype}(t)) - 16"
    rig.check(Case(named, {"x": x}, known=known))


@pytest.mark.parametrize("place", ["1:-1, 2:-3", "::-1, 5:", "9:, None, :-1", ":900"])
def test_a_large_array_is_copied_only_around_what_replaces_most_of_it(rig, rng, place):
    x = rng.integers(0, 99, (1030, 1200), np.int32)
    check(rig, f"x[{place}] += 1; x[{place}] = x[{place}][::-1]; x[0] = x[-1]", "x", x=x)


def test_hundreds_of_updates_run(rig):
    lines = [f"x[{i}] = x[{i - 1}] + {i}" for i in range(1, 100)]
    lines += [f"y[{i}] = x[{i % 100}]" for i in range(600)]
    check(rig, "\n".join(lines), "x", "y", x=np.ones(100, int), y=np.ones(700, int))


def test_long_chains_of_whole_assignments_run(rig, rng):
    x = rng.integers(1, 99, (40, 40))
    steps = [f"x[:] = minimum(x, x[:, {k}, None] + x[{k}])" for k in range(40)]
    check(rig, "\n".join(steps), "x", x=x)
    steps = [f"y += x.reshape(400, 4)[{k}]" for k in range(400)]
    check(rig, "\n".join(steps), "y", x=x, y=np.ones(4, int))


def test_an_output_may_overwrite_an_input_that_is_still_needed(rig):
    known = {"x": np.vstack([X[:1] * 0, X[1:]]), "y": X[::-1] + 1}
    for in_place in {"x": "y", "y": "x"}, {"x": "x", "y": "y"}:
        case = Case("x[0] = 0; y = y[::-1] + 1", {"x": X, "y": X}, in_place=in_place, known=known)
        rig.check(case)


def test_a_routine_reads_a_misaligned_array_that_is_updated_in_place(rig):
    changed = np.vstack([X[:1] * 0, X[1:]])
    known = {"x": changed, "y": np.sort(changed)}
    layouts = {"x": Layout(shift=1)}
    rig.check(Case("x[0] = 0; y = sort(x)", {"x": X}, None, layouts, {}, {"x": "x"}, known))


@pytest.mark.parametrize(
    ("program", "words"),
    [
        ("x += 0.5", "gives float64, which cannot be stored in an array of int32"),
        ("x[0] /= 2", "gives float64"),
        ("x[0] += x", "does not fit an array of shape"),
        ("x[0] = x", r"shape \(4, 6\) cannot be assigned to elements of shape \(6,\)"),
        ("x[4] = 0", "out of bounds"),
        ("x[0] = 2**40", "int32"),
        ("x[0] = 1j", "a complex number cannot be assigned"),
        ("x[0] = None", "needs an array or a number"),
        ("x[x[:, 0] > 0] = x[0, 1:]", r"shape \(5,\) cannot be assigned"),
        ("x[n][0] = 1", "x: this array may share memory"),
        ("x[x[0] > 0] = 1", "does not match"),
        ("x[x > 0] = x[x > 1]", "only under the mask"),
        ("s = x[x > 0]; s[0] = 1", "a selection is a copy"),
        ("t = [1, 2]; t[0] = 1", "a list cannot be changed"),
        ("t = x.shape; t += (1,)", "not a tuple"),
        ("s = sum(x); s[...] = 1", "a scalar cannot be changed"),
        ("y += 1", "unknown name 'y'"),
        ("diagonal(x)[0] = 1", "read-only"),
        ("y = broadcast_to(x, (2, 4, 6))[0]; y += 1", "read-only"),
        ("z = x * 1j; z.imag[0] = 1", "through this view"),
        ("y = x.T + 1; v = ravel(y); v[0] = 1; out = y", "may share memory"),
        ("v = einsum('ij->ji', x); x[0] = 1; out = v", "may share memory"),
        ("t = n; t += 1; out = n", "may share memory"),
        ("n /= 2", "write it out"),
        ("x[0, 0] = 1\n" * 1025, "limit of 1024 assignments"),
        ("x[0, 0] += x[0, 1]\n" * 300, "limit of 256 passes"),
        ("x = x[:]\n" * 201 + "x += 1", "limit of 200 levels"),
        ("t = [x]\n" + "t = [t, t]\n" * 40 + "x += 1", "limit of"),
    ],
    ids=lambda text: text[:40],
)
def test_refusals_name_their_cause(rig, program, words):
    with pytest.raises(KilnError, match=words):
        rig.stream.describe(program, {"x": X, "n": np.array(3)}, [])
