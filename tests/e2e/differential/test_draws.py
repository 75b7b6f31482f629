"""Random numbers: their bits against the oracle's model, and their distributions."""

import math

import numpy as np
import pytest

import oracle
from oracle.draws import philox
from support.binding import KilnError

from .rig import Case, Layout

START = "g = random.default_rng(seed); "
COUNT = 1 << 18
# Counter, key and result, from the known answers that Random123 publishes for philox2x32-10.
KNOWN_ANSWERS = [
    (0, 0, 0x6CD10DF2_FF1DAE59),
    (2**64 - 1, 2**32 - 1, 0xAB4FD7AD_2C3F628B),
    (0x85A308D3_243F6A88, 0x13198A2E, 0xF62A4C12_DD7CE038),
]


def draw(stream, program, seed=1, **inputs):
    return stream.evaluate(START + program, seed=seed, **inputs)


def assert_uniform(cells, count):
    """Pearson's statistic lies within four standard deviations of its mean."""
    seen = np.bincount(np.ravel(cells).astype(int), minlength=count)
    assert seen.size == count
    statistic = ((seen - seen.mean()) ** 2).sum() / seen.mean()
    assert abs(statistic - (count - 1)) < 4 * math.sqrt(2 * (count - 1))


@pytest.mark.parametrize(("counter", "key", "result"), KNOWN_ANSWERS)
def test_the_model_is_philox(counter, key, result):
    assert philox(np.array([counter], np.uint64), key)[0] == result


@pytest.mark.parametrize(
    "program",
    [
        "a = g.random(5003); b = g.random(5003, float32); c = g.uniform(-2, 0.3, 5003)",
        "a = g.standard_normal((70, 64), float32); b = g.normal(x[:64], 3, (70, 64))",
        "a = g.integers(-128, 127, 999, int8, True); b = g.integers(2, size=999, dtype=bool);"
        "c = g.integers(0, 2**64, 999, uint64); d = g.integers(-2**63, 2**62 + 1, 999);"
        "f = g.integers(2**32, size=999, dtype=uint32)",
        "a = g.integers(-arange(100), 3); b = g.uniform(x, x + 2); c = g.random()",
        "a = g.random((40, 3, 50)).T[::-2, 1:]; b = g.random((0, 3)); c = g.random(7)",
        "u = g.integers(9, size=(300, 70)); a = sum(u); b = max(u * arange(70), axis=0)",
        "a = mean(g.standard_normal(70001, float32) ** 2)",
        "h = g; a = g.permutation(1000); b = h.permutation(1000); c = g.permutation(0)",
        "a = g.permutation(x); b = g.permutation(x.reshape(4, 25), -1);"
        "c = g.random(50)[g.integers(50, size=9)]",
    ],
)
def test_draws_are_the_models(rig, program):
    x = np.linspace(-1, 1, 100)
    for seed in 0, 2**64 - 59:
        rig.check(Case(START + program, {"seed": seed, "x": x}))


def test_the_layout_of_the_output_changes_nothing(rig):
    layouts = {"out": Layout(shift=1, order=(1, 0), steps=(-1, 1))}
    rig.check(Case(START + "g.random((300, 257), float32)", {"seed": 3}, layouts=layouts))


def test_a_seed_may_be_a_literal_or_an_array(rig):
    program = "a = np.random.default_rng(7).random(9); b = random.default_rng(seed).random(9)"
    got = rig.stream.evaluate(program, seed=np.array(7, np.int32))
    expected = oracle.evaluate("random.default_rng(7).random(9)", {})["out"].data
    assert got["a"].tolist() == got["b"].tolist() == expected.tolist()


def test_lists_are_arrays_except_as_sizes(stream):
    program = "a = g.integers({}, size=[4, 2]); b = g.permutation({})"
    got = draw(stream, program.format("[3, 900]", "[3, 900]"))
    np.testing.assert_equal(got, draw(stream, program.format("x", "x"), x=np.array([3, 900])))


def test_positions_past_32_bits_are_drawn_without_the_rest(stream):
    got = draw(stream, "g.random(2**40)[2**39 + 5:][:4]")["out"]
    positions = np.arange(4, dtype=np.uint64) + 2**39 + 5
    assert got.tolist() == ((philox(positions, 1) >> 11) / 2**53).tolist()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_floats_have_their_distributions(stream, dtype):
    got = draw(stream, f"u = g.random({COUNT}, {dtype}); z = g.standard_normal({COUNT}, {dtype})")
    z = got["z"].astype(float)
    assert_uniform(got["u"] * 256, 256)
    assert_uniform((1 + np.vectorize(math.erf)(z / math.sqrt(2))) * 128, 256)
    for power, mean, variance in (1, 0, 1), (2, 1, 2), (3, 0, 15), (4, 3, 96):
        assert abs((z**power).mean() - mean) < 4 * math.sqrt(variance / COUNT)


@pytest.mark.parametrize(("dtype", "bits"), [("uint32", 30), ("uint64", 62)])
def test_integers_favour_no_part_of_a_wide_range(stream, dtype, bits):
    """One word's remainder would favour the first third, and its product the multiples of 3."""
    got = draw(stream, f"g.integers(0, 3 << {bits}, {COUNT}, {dtype})")["out"]
    assert_uniform((got >> bits) * 3 + got % 3, 9)


def test_neighbours_draws_and_seeds_are_independent(stream):
    program = f"a = g.integers(16, size={COUNT}); b = g.integers(16, size={COUNT})"
    a, b = draw(stream, program).values()
    assert_uniform(a[::2] * 16 + a[1::2], 256)
    for other in b, draw(stream, program, 2)["a"], draw(stream, program, 2**32 + 1)["a"]:
        assert_uniform(a * 16 + other, 256)


def test_every_permutation_is_as_likely(stream):
    orders = [draw(stream, "g.permutation(3)", seed)["out"] for seed in range(600)]
    assert_uniform([2 * first + (second < third) for first, second, third in orders], 6)


@pytest.mark.parametrize(
    ("program", "complaint"),
    [
        ("random.default_rng()", "needs a seed"),
        ("random.default_rng(0.5)", "must be one int, not a float"),
        ("random.default_rng(x)", "must be one int, not an array"),
        ("random.default_rng(k).random()", "-1 .* uint64"),
        ("np.random.rand(3)", r"draw from random.default_rng\(seed\)"),
        ("g.choice(3)", "no method 'choice'"),
        ("g + 1", "not a generator"),
        ("g.random(3, float16)", "float32 or float64, not float16"),
        ("g.random(-1)", r"random\(\) takes no negative dimension"),
        ("g.random((2**30, 2**30))", "past the limit"),
        ("g.normal(x, 1, 4)", r"\(3,\) does not broadcast to \(4,\)"),
        ("g.normal(1j)", "complex"),
        ("g.normal(0, k, 3)", "negative scale"),
        ("g.normal(0, x - 1)", "negative scale"),
        ("g.uniform(2, 1)", "high - low"),
        ("g.uniform(0, inf)", "high - low"),
        ("g.integers(3, 3)", "nothing to draw"),
        ("g.integers(k, size=3)", "nothing to draw"),
        ("g.integers(257, dtype=uint8)", "do not fit"),
        ("g.integers(k, 5, dtype=uint8)", "do not fit"),
        ("g.integers(5, dtype=float32)", "not float32"),
        ("g.permutation(2.5)", "must be an int"),
        ("g.permutation(x, 1)", "axis 1 is out of bounds"),
    ],
)
def test_bad_arguments_name_their_cause(stream, program, complaint):
    with pytest.raises(KilnError, match=complaint):
        draw(stream, program, x=np.arange(3), k=-1)
