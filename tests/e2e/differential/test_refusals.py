"""Bad input gets an error that names the cause, nothing is written, and the stream still serves."""

import numpy as np
import pytest

from support.abi import MAX_INPUTS, MAX_OUTPUTS, Status
from support.binding import KilnError, View

from .rig import ARENA_BYTES, Case

# Each with words that the message must hold.
WRONG_PROGRAMS = {
    "": "out",
    "x +": "1:4|column 4",
    "(x + 1": "never closed",
    "x $ 1": r"\$",
    "x + wieght": "wieght.*weight",
    "sqr(x)": "sqr.*sqrt",
    "sqrt(x, x, x)": "sqrt",
    "sum(x, axes=0)": "axes",
    "x & x": "float32",
    "~x": "float32",
    "n + 300": "300.*int8",
    "n ** -1": "negative",
    "x + short": "broadcast",
    "sum(x, axis=2)": "axis",
    "sum(x, axis=(0, 0))": "axis",
    "x + max(x[:0])": "empty|zero-size",
    "x + argmin(x[:0])": "empty|zero-size",
    "x[6]": "6",
    "x[::0]": "step",
    "x[0, 0, 0]": "ind",
    "x.reshape(7, 7)": "reshape",
    "y = x": "out",
    "(" * 5000 + "x" + ")" * 5000: "nest",
    "-" * 5000 + "x": "nest",
    "x" + " + x" * 20_000: "65536",
}


class Scene:
    """Arrays in one guarded buffer, which a refused call must leave as it was."""

    def __init__(self, rig, place):
        self.rig, self.place, self.arena = rig, place, rig.arenas[place]
        self.arena.clear()
        self.x, self.out, self.spare = (
            self.arena.put(np.ones((6, 8), np.float32)) for _ in range(3)
        )
        self.n = self.arena.put(np.ones((6, 8), np.int8))
        self.before = self.arena.send()

    def view(self, shape=(6, 8), strides=None, offset=0, dtype="float32"):
        return View(self.arena.buffer, dtype, shape, strides, offset)

    def refuses(self, words, program, inputs, outputs):
        with pytest.raises(KilnError, match=words) as refusal:
            self.rig.stream.run(program, inputs, outputs)
        assert refusal.value.status in {Status.INVALID, Status.PROGRAM, Status.LIMIT}
        assert not self.arena.collect({}, self.before)[1], "a refused call wrote something"
        self.rig.run(Case("x + 1", {"x": np.arange(5)}), self.place)


@pytest.fixture
def scene(rig, place):
    return Scene(rig, place)


@pytest.mark.parametrize("program", WRONG_PROGRAMS, ids=lambda program: program[:20])
def test_wrong_programs(scene, program):
    inputs = {"x": scene.x, "n": scene.n, "short": scene.x[0, :5], "weight": 2.0}
    scene.refuses(WRONG_PROGRAMS[program], program, inputs, {"out": scene.out})


OUTSIDE = "buffer|beyond|outside|bounds|overflow|large"
WRONG_VIEWS = {
    "past_the_end": (OUTSIDE, {"offset": ARENA_BYTES - 6 * 8 * 4 + 4}),
    "far_past_the_end": (OUTSIDE, {"offset": 2**64 - 64}),
    "before_the_start": (OUTSIDE, {"strides": (-32, 4), "offset": 156}),
    "stride_past_the_end": (OUTSIDE, {"strides": (ARENA_BYTES // 4, 4)}),
    "stride_that_wraps": (OUTSIDE, {"strides": (2**62, 4)}),
    "least_stride": (OUTSIDE, {"strides": (-(2**63), 4)}),
    "misaligned_offset": ("offset|align", {"offset": 2}),
    "misaligned_stride": ("stride|align", {"strides": (34, 4)}),
    "negative_side": ("negative|shape", {"shape": (-6, 8)}),
    "size_that_wraps": ("limit", {"shape": (2**32, 2**32), "strides": (0, 0)}),
    "nine_dimensions": ("dimensions", {"shape": (1,) * 7 + (6, 8)}),
    "unknown_dtype": ("dtype", {"dtype": 99}),
}


@pytest.mark.parametrize("role", ["input", "output"])
@pytest.mark.parametrize("name", WRONG_VIEWS)
def test_wrong_views(scene, name, role):
    words, fields = WRONG_VIEWS[name]
    wrong = scene.view(**fields)
    x, out = (wrong, scene.out) if role == "input" else (scene.x, wrong)
    scene.refuses(
        words, "good = y + 1; out = x*2", {"x": x, "y": scene.n}, {"good": scene.spare, "out": out}
    )


OVERLAPS = {
    "shifted": lambda s: (s.x[:-1], {"p": s.x[1:], "q": s.out[1:]}),
    "reversed": lambda s: (s.x, {"p": s.x[::-1], "q": s.out}),
    "transposed": lambda s: (s.x[:, :6], {"p": s.x[:, :6].T, "q": s.out[:, :6]}),
    "one_element": lambda s: (s.x[0, :4], {"p": s.x[0, 3:7], "q": s.out[0, :4]}),
    "narrower": lambda s: (s.x[0], {"p": s.x[0].view(np.int16)[:8], "q": s.out[0]}),
    "two_outputs": lambda s: (s.x, {"p": s.out, "q": s.out}),
    "itself": lambda s: (s.x, {"p": s.view(strides=(16, 4)), "q": s.out}),
    "stride_of_zero": lambda s: (s.x, {"p": s.view(strides=(0, 4)), "q": s.out}),
}


@pytest.mark.parametrize("name", OVERLAPS)
def test_overlaps(scene, name):
    x, outputs = OVERLAPS[name](scene)
    scene.refuses("overlap", "p = x + 1; q = x*2", {"x": x}, outputs)


def test_an_output_of_the_wrong_shape(scene):
    scene.refuses("shape", "x + 1", {"x": scene.x}, {"out": scene.out[:5]})


def test_a_scalar_that_the_dtype_cannot_hold(scene):
    scene.refuses("128.*int8", "n + s", {"n": scene.n, "s": 128}, {"out": scene.out})


def test_too_many_inputs(scene):
    inputs = {f"x{i}": scene.x for i in range(MAX_INPUTS + 1)}
    scene.refuses(str(MAX_INPUTS), "x0 + 1", inputs, {"out": scene.out})


def test_too_many_outputs(scene):
    outputs = {f"y{i}": scene.out.reshape(-1)[i, ...] for i in range(MAX_OUTPUTS + 1)}
    program = "; ".join(f"{name} = sum(x)" for name in outputs)
    scene.refuses(str(MAX_OUTPUTS), program, {"x": scene.x}, outputs)


def test_the_most_inputs_and_outputs_are_served(rig):
    inputs = {f"x{i}": np.arange(1000, dtype=np.int32) * i for i in range(MAX_INPUTS)}
    sums = (" + ".join(list(inputs)[i::MAX_OUTPUTS]) for i in range(MAX_OUTPUTS))
    rig.check(Case("; ".join(f"y{i} = {text}" for i, text in enumerate(sums)), inputs))


def refusal(stream, program):
    try:
        stream.describe(program, {"values": np.ones(3)})
    except KilnError as error:
        return str(error)
    return ""


def test_no_name_of_numpys_is_taken_for_a_typo(stream):
    functions = [*np.__all__, *np.linalg.__all__, *np.fft.__all__]
    programs = [f"values.{name}" for name in dir(np.ndarray) if name[0] != "_"]
    for name in (name for name in functions if name[0] != "_"):
        programs += [f"{name}(values)", f"np.{name}", f"{name} + 1"]
    assert [program for program in programs if "did you mean" in refusal(stream, program)] == []
    for program in "kron(values)", "interp(values, values)", "rot90(values)", "roots":
        assert "NumPy has it, but Kiln does not" in refusal(stream, program)


def test_a_function_of_pytorchs_is_not_taken_for_its_opposite(stream):
    for name in "unsqueeze", "unflatten", "logit", "mode", "logsumexp", "avg_pool2d":
        assert refusal(stream, f"{name}(values)").endswith("PyTorch has it, but Kiln does not")


def test_an_input_that_is_left_out_is_not_taken_for_an_attribute(stream):
    assert refusal(stream, "data + 1").endswith("'data'; the only input is named 'values'")
    assert "NumPy has it" in refusal(stream, "values.data")


def test_a_constant_is_not_offered_for_a_function(stream):
    assert "did you mean 'True'" in refusal(stream, "Tru + 1")
    assert "did you mean 'newaxis'" in refusal(stream, "newaxs + 1")
    assert "did you mean" not in refusal(stream, "newaxs(values)")
