"""What all operators have in common, in libkiln and in the command."""

import re

import numpy as np
import pytest

from support.abi import Status
from support.calls import fails
from support.dtypes import DTYPES
from support.operators import assert_close, normal, run_operator, wide

MATRIX = np.arange(6, dtype=np.float32).reshape(2, 3)
ROW = MATRIX[0].copy()
PARTS = {"x": MATRIX.reshape(1, 1, 2, 3), "lse": ROW[None, None, :2], "lengths": np.arange(1)}
NAMES_OF_FUNCTIONS = {"add", "half", "transpose"}  # besides those that their operators call
EXAMPLE_SHARES = 6  # so that several processes can compile them


def test_a_default_applies_unless_the_parameter_is_given(stream):
    x = normal(7, "float16")
    for given, slope in ({}, 0.01), ({"negative_slope": 3}, 3), ({"negative_slope": 0.5}, 0.5):
        want = np.where(wide(x) > 0, wide(x), wide(x) * slope)
        assert_close(run_operator(stream, "leaky_relu", x=x, **given), want, "float16")


def test_each_value_of_an_int_has_a_plan_of_its_own(stream):
    x, y = normal((4, 4), "float32"), np.empty((4, 4), np.float32)
    for dim in 0, 1, 0:
        stream.wait(stream.submit("flip", {"x": x, "dim": dim}, {"y": y}))
        np.testing.assert_array_equal(y, np.flip(x, dim))


def test_a_lone_name_is_first_an_input_and_last_a_constant(stream):
    assert stream.evaluate("relu", relu=-3)["out"] == -3
    assert stream.evaluate("pi")["out"] == np.pi


def test_a_lone_input_and_a_lone_output_need_no_name(stream):
    y = np.empty_like(ROW)
    stream.run("mul2", {None: ROW}, {None: y})
    np.testing.assert_array_equal(y, 2 * ROW)


def test_outputs_may_be_the_inputs(stream):
    arrays = {"x": normal((37, 129), "float32"), "residual": normal((37, 129), "float32", 1)}
    wanted = run_operator(stream, "add_rms_norm", **arrays)
    x, residual = (stream.put(array, "device") for array in arrays.values())
    stream.run("add_rms_norm", {"x": x, "residual": residual}, {"y": x, "residual_out": residual})
    for view, want in zip((x, residual), wanted, strict=True):
        assert_close(stream.get(view), wide(want), "float32")


@pytest.mark.parametrize(
    ("name", "inputs", "dtype"),
    [
        ("add", {"x": ROW.astype(np.int64), "other": ROW.astype(np.float16)}, "float16"),
        ("mul", {"x": ROW.astype(np.int32), "other": 0.5}, "float32"),
        ("layer_norm", {"x": ROW.astype(np.float16), "weight": ROW, "bias": ROW}, "float16"),
        ("batch_norm", {"x": MATRIX.astype(DTYPES["bfloat16"]), "weight": ROW}, "bfloat16"),
    ],
)
def test_mixed_dtypes_give_what_pytorch_gives(stream, name, inputs, dtype):
    assert stream.describe(name, inputs)["y"][0] == DTYPES[dtype]


@pytest.mark.parametrize(
    ("name", "inputs", "message"),
    [
        ("softmax", {"x": ROW, "dims": 0}, "no parameter 'dims', only x, dim; did you mean 'dim'?"),
        ("softmax", {"x": ROW, "axis": 0}, "no parameter 'axis', only x, dim; did you mean 'dim'?"),
        ("rope", {"x": ROW, "cos": ROW}, "'sin' is missing: the angles' sines"),
        ("softmax", {"x": 1.0}, "'x' must be an array, not a float"),
        ("softmax", {"x": ROW, "dim": 0.0}, "'dim' must be an int, not a float"),
        ("softmax", {"x": ROW, "dim": 2**100}, "'dim' is past the limit of 2^62 either way"),
        ("softmax", {"x": ROW, "dim": 1}, "no dimension of 'x', whose shape is (3,)"),
        ("softmax", {"x": ROW > 0}, "'x' is bool, but must be any float"),
        ("l2_norm", {"x": ROW, "eps": ROW}, "'eps' must be a real number, not an array"),
        ("batch_norm", {"x": ROW}, "'x' must have shape (batch, channels, ...), but has (3,)"),
        ("rms_norm", {"x": MATRIX, "weight": ROW[:2]}, "(2,), while 'x' has (2, 3) for (..., n)"),
        ("rope", {"x": MATRIX[None], "cos": ROW, "sin": ROW}, "heads, 2*k), but has (1, 2, 3)"),
        ("kl_div", {"x": MATRIX, "target": ROW}, "(3,), while 'x' has (2, 3) for (..., n)"),
        ("weight_dequant", {"x": MATRIX, "scale": ROW, "block": 0}, "at least 1, not 0"),
        ("weight_dequant", {"x": MATRIX, "scale": MATRIX}, "of 'x', but has (2, 3)"),
        ("cross_entropy", {"x": MATRIX, "target": np.arange(3)}, "the classes, but has (3,)"),
        ("dropout", {"x": ROW, "keep": MATRIX}, "does not broadcast to x's (3,)"),
        ("flash_decode", PARTS | {"block": 2**62}, "past the limit of 2^63"),
        ("argmax", {"x": ROW[:0]}, "nothing along 'dim'"),
        ("add", {"x": ROW, "other": ROW[:2]}, "shapes (3,) and (2,) do not broadcast together"),
    ],
)
def test_a_refusal_speaks_of_the_operator(stream, name, inputs, message):
    status = Status.LIMIT if "limit" in message else Status.INVALID
    with fails(
        Status.PROGRAM if name == "add" else status, rf": {name}: (?!\d).*{re.escape(message)}$"
    ):
        stream.describe(name, inputs)


def test_other_refusals_give_no_position_either(stream):
    with fails(Status.PROGRAM, "M: unknown operator or input 'sofmax'; did you mean 'softmax'"):
        stream.describe("sofmax", {"x": ROW})
    with fails(Status.INVALID, "no output 'residual', only y, residual_out"):
        stream.describe("add_rms_norm", {"x": ROW, "residual": ROW}, ["residual"])
    with fails(Status.INVALID, "D: the integer 300 is out of range for int8"):
        stream.evaluate("add", x=ROW.astype(np.int8), other=300)


def test_an_operator_is_its_program_typed_by_hand(kiln, stream):
    (entry,) = kiln.json("ops", "add_rms_norm")["operators"]
    x, y, total = (stream.put(normal((37, 129), "float16"), "device") for _ in range(3))
    arguments = (
        {"x": x, "residual": x, "weight": x[0], "eps": 1e-5},
        {"y": y, "residual_out": total},
    )
    typed = "\n".join(entry["programs"][0]["lines"])
    assert stream.explain(typed, *arguments) == stream.explain("add_rms_norm", *arguments)
    assert stream.measure("add_rms_norm", *arguments, 2).all()


@pytest.mark.parametrize("share", range(EXAMPLE_SHARES))
def test_every_example_runs_or_is_refused_as_listed(kiln, share):
    for entry in kiln.json("ops")["operators"][share::EXAMPLE_SHARES]:
        words = "run", entry["name"], *entry["example"]
        if entry["unavailable"]:
            assert entry["unavailable"] in kiln.error(*words)
        else:
            assert [*kiln.json(*words)["results"]] == [it["name"] for it in entry["outputs"]]


@pytest.mark.parametrize("share", range(EXAMPLE_SHARES))
def test_every_example_gives_the_same_when_a_program_calls_it(kiln, stream, share):
    for entry in kiln.json("ops")["operators"][share::EXAMPLE_SHARES]:
        name = entry["name"]
        hidden = f"{name}(" in " ".join(entry["programs"][0]["lines"]) or name in NAMES_OF_FUNCTIONS
        if hidden or entry["unavailable"]:
            continue
        given = dict(word.split("=") for word in entry["example"])
        arrays = {key: text for key, text in given.items() if text.startswith("[")}
        keywords = ", ".join(
            f"{key}={key if key in arrays else text}" for key, text in given.items()
        )
        program = f"{', '.join(it['name'] for it in entry['outputs'])} = {name}({keywords})"
        called = kiln.json("run", program, *map("=".join, arrays.items()))
        assert called["results"] == kiln.json("run", name, *entry["example"])["results"]


def test_the_command_lists_and_describes(kiln):
    table = kiln.json("ops")["operators"]
    names = [name for entry in table for name in (entry["name"], *entry["aliases"])]
    assert len(set(names)) == len(names)
    assert set(names) <= set(kiln("ops").split())
    page = kiln("ops", "layernorm")
    for line in "(n) of any float; default 1", "float; default 1e-5", "kiln run layer_norm 'x=":
        assert line in page
    assert "unknown operator 'rmsnrom'; did you mean 'rmsnorm'?" in kiln.error("ops", "rmsnrom")


def test_the_command_takes_x_with_no_name_beside_other_arguments(kiln):
    assert kiln("run", "argmax", "[[1,5],[3,2]]", "dim=0") == "[1, 0]"
    pooling = "run", "2d_max_pooling", "[[[1,5],[3,2]]]:float32", "kernel_size=2", "padding=0"
    assert kiln.json(*pooling)["results"]["y"]["value"] == [[[5]]]
    refusal = kiln.error("run", "add", "[1]", "[2]", status=2)
    assert re.search(r"'\[2\]' has no name.*'kiln ops add' lists the names", refusal)


def test_the_command_takes_a_flag_as_true_or_false(kiln):
    words = "run", "matmul", "[[3]]:float32", "other=[[2]]:float32"
    assert "'tf32' must be True or False, not a float" in kiln.error(*words, "tf32=0.5")
    if not kiln.json("ops", "matmul")["operators"][0]["unavailable"]:
        assert kiln(*words, "tf32=True") == kiln(*words, "tf32=False")


def test_the_command_streams_files_and_saves_nothing_after_a_bad_label(kiln):
    x, target = normal((1001, 515), "float32"), np.arange(1001) % 515
    np.save(kiln.folder / "x.npy", x)
    np.save(kiln.folder / "good.npy", target)
    np.save(kiln.folder / "bad.npy", target + 1)
    words = "run", "cross_entropy", "x.npy", "-o", "y.npy"
    assert "out of range" in kiln.error(*words, "target=bad.npy")
    assert not (kiln.folder / "y.npy").exists()
    kiln(*words, "target=good.npy")
    want = np.log(np.exp(wide(x)).sum(1)) - x[np.arange(1001), target]
    assert_close(np.load(kiln.folder / "y.npy"), want, "float32")
