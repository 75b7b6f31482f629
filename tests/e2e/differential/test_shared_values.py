"""A dear value that several passes use may be stored, which changes no bit of any result."""

import functools

import numpy as np
import pytest

from support.binding import Streamed

from .test_same_bits import assert_same_bits

DEAR = "y = sin(cos(tanh(sin(cos(exp(sin(cos(x))))))))\n"
STANDARD = "d = y - mean(y{0}); out = d / sqrt(mean(d * d{0}))"
# For each: the dtype, the shape, and what follows DEAR. NumPy runs the same text.
CASES = {
    "whole": ("float32", (2_000_003,), STANDARD.format("")),
    "half": ("float16", (2_000_003,), STANDARD.format("")),
    "double": ("float64", (1_000_003,), STANDARD.format("")),
    "columns": ("float32", (2003, 1001), STANDARD.format(", axis=0")),
    "thin_columns": ("float32", (700_001, 3), STANDARD.format(", axis=0")),
    "long_rows": ("float32", (3, 700_001), STANDARD.format(", axis=1, keepdims=True")),
    "outer_axes": ("float32", (301, 7, 1001), STANDARD.format(", axis=(0, 2), keepdims=True")),
    "both_axes": ("float32", (2003, 1001), "out = sum(y, axis=0) + sum(y, axis=1)[:1001] * max(y)"),
    "views": ("float32", (2003, 1001), "out = y[::-1, 1:] * sum(y[1:, :-1]) + argmax(y[:1, :2])"),
    # The first two sums share a pass that reads no stored value, and disagree on its best order.
    "two_layouts": (
        "float32",
        (1501, 1501),
        "s = sum(x); t = sum(x.T * 3); u = y * s; v = sin(cos(sin(cos(sin(u / 9e3)))))\n"
        "out = v * t / sum(v)",
    ),
}


@functools.cache
def case_of(name):
    dtype, shape, rest = CASES[name]
    x = np.random.default_rng(1).uniform(-3, 3, shape).astype(dtype)
    names = {**vars(np), "x": x.astype(np.float64)}
    exec(DEAR + rest, names)
    return DEAR + rest, x, names["out"]


def run_whole(stream, name, place):
    program, x, expected = case_of(name)
    out = stream.put(np.zeros(expected.shape, np.promote_types(x.dtype, "float32")), place)
    stream.run(program, {"x": stream.put(x, place)}, {"out": out})
    return {"out": np.array(stream.get(out))}


@pytest.mark.parametrize("name", CASES)
def test_stored_and_streamed_have_the_same_bits(stream, name):
    program, x, expected = case_of(name)
    stored = run_whole(stream, name, "device")
    # A value that was rounded to float16 on its way would be a hundred times further off.
    np.testing.assert_allclose(stored["out"], expected, rtol=1e-4, atol=2e-4)

    streamed = {"out": np.zeros_like(stored["out"])}
    stream.run(program, {"x": Streamed(x)}, {"out": Streamed(streamed["out"])})
    assert_same_bits(streamed, stored, "streamed")


def test_a_call_with_no_room_computes_the_value_again(stream, start_daemon, device):
    with start_daemon(device, "--user-device-bytes", 4 << 20).connect() as connection:
        short = connection.stream()
        for name in CASES:
            assert_same_bits(
                run_whole(short, name, "host"), run_whole(stream, name, "device"), name
            )


def test_an_input_that_is_only_summed_streams_though_transposed(stream):
    x = Streamed(np.ones((3000, 3000), "float32"))
    out = np.zeros((), "float32")
    stream.run("x = x.T\n" + DEAR + "out = sum(y * y / sum(y))", {"x": x}, {"out": out})
    np.testing.assert_allclose(out, eval(DEAR[4:], {**vars(np), "x": 1.0}), rtol=1e-5)
    assert max(count for _, count in x.pieces) < x.array.size / 2
    assert sum(count for _, count in x.pieces) >= 2 * x.array.size  # once for each pass


def test_an_input_may_be_overwritten(stream):
    program, x, _ = case_of("whole")
    array = stream.put(x, "device")
    stream.run(program, {"x": array}, {"out": array})
    assert_same_bits({"out": stream.get(array)}, run_whole(stream, "whole", "device"), "in place")
