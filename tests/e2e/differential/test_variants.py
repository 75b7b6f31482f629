"""Every algorithm, and every architecture's policy, on the GPU that is there."""

import json
from pathlib import Path

import numpy as np
import pytest

from support.binding import KilnError

from . import test_sizes
from .rig import Case, Layout, Rig
from .samples import whole_numbers
from .test_same_bits import assert_same_bits
from .test_views import VIEWS, check_views

pytestmark = pytest.mark.gpu

POLICIES = Path(__file__).resolve().parents[3] / "kernels/policies"
VARIANTS = [
    "algorithm=plain,threads=64",
    "algorithm=prefetch,threads=128,flight=256,load=streaming,store=streaming",
    "algorithm=registers,threads=1024,flight=1024,load=wide,store=no_l1,blocks=1,calls=1",
    "algorithm=registers,threads=32,vector=4,flight=1,load=no_l1,blocks=256,calls=32",
    "algorithm=async,threads=256,flight=192",
    "algorithm=async,threads=32,vector=2,flight=1",
    "algorithm=bulk,threads=128,flight=256",
    "algorithm=bulk,threads=512,vector=8,flight=1",
]


@pytest.fixture(params=VARIANTS)
def forced(request, connection):
    rig = Rig(connection)
    rig.stream.force_variant(request.param)
    try:
        rig.stream.evaluate("1")
    except KilnError as error:
        if "needs sm_90" not in str(error):
            raise
        pytest.skip(str(error))
    return rig


@pytest.mark.parametrize("dtype", ["int8", "float32"])
def test_tile_edges(forced, rng, dtype):
    test_sizes.test_maps(forced, rng, dtype)
    test_sizes.test_whole_reductions(forced, rng, dtype)


@pytest.mark.sanitize
def test_mixed_widths_and_alignments(forced, rng):
    dtypes = {"a": "int8", "b": "float64", "c": "int16"}
    for size in 17, 4096, 70_001:
        inputs = {name: whole_numbers(rng, dtype, (size,)) for name, dtype in dtypes.items()}
        for shifts in (0, 0, 0, 0, 0), (1, 1, 1, 1, 1), (1, 0, 3, 2, 5):
            layouts = dict(zip(["a", "b", "c", "y", "z"], map(Layout, shifts), strict=True))
            forced.check(Case("y = a*b + c; z = a < c", inputs, layouts=layouts))


@pytest.mark.parametrize("algorithm", ["plain", "prefetch", "registers", "async"])
def test_maps_go_in_either_direction(connection, rng, algorithm):
    """Of two launches in a row that cannot be joined, one takes its tiles from the last."""
    rig = Rig(connection)
    rig.stream.force_variant(f"algorithm={algorithm},threads=32,flight=1,calls=1")
    for size in 5, 4096, 300_007:
        for shifts in (0, 0, 0), (1, 1, 1), (1, 0, 3):
            layouts = dict(zip("aby", map(Layout, shifts), strict=True))
            for _ in range(2):
                inputs = {name: whole_numbers(rng, "int32", (size,)) for name in "ab"}
                rig.check(Case("y = a - 3*b", inputs, layouts=layouts))


def test_reductions_give_the_same_bits_in_either_direction(connection, rng):
    rig = Rig(connection)
    rig.stream.force_variant("threads=32,vector=8,flight=32,blocks=16,calls=1")
    for size, shift in (5, 0), (30_007, 1), (700_001, 0):
        inputs = {"x": rng.random(size, np.float32), "k": rng.integers(-128, 128, size, np.int8)}
        program = "s = sum(x); at = argmax(x); t = sum(~k)"
        case = Case(program, inputs, layouts=dict.fromkeys(inputs, Layout(shift)))
        rig.check(case, ["device"])
        assert_same_bits(rig.run(case, "device"), rig.run(case, "device"), program)


@pytest.mark.parametrize("size", [1000, 300_000])
def test_a_kernel_in_frequent_use_sees_each_change(connection, size):
    """It is launched as a graph, whose argument is set only when it differs."""
    stream = connection.stream()
    stream.force_variant("threads=32,flight=1")
    x = connection.zeros((2, size), "int32", "host")
    expected = np.zeros_like(x)
    for row, length, step in [(0, size, 1), (0, size, 2), (1, size, 2), (1, size - 500, 2)]:
        part = x[row, :length]
        for _ in range(70):
            stream.run("x + step", {"x": part, "step": step}, {"out": part})
        expected[row, :length] += 70 * step
        np.testing.assert_array_equal(x, expected)


def sizes_reaching(rules):
    """For each rule, a skeleton and a shape of int32 that it is the first to fit."""
    reached = set()
    for rule in rules:
        size = rule.get("max_bytes", 2**24) // 4
        if rule["skeleton"] in ("rows", "row_program"):
            width = rule.get("max_row_bytes", 2**17) // 4
            reached.add((rule["skeleton"], (min(size, 2**19) // width, width - 3)))
        elif size <= 2**22 and rule["skeleton"] in ("strided_map", "transpose", "columns"):
            reached.add((rule["skeleton"], (size // 512, 508)))
        elif size <= 2**22:
            reached.add((rule["skeleton"], (size - 3,)))
    return sorted(reached)


@pytest.mark.parametrize("architecture", [80, 86, 89, 100, 120])
def test_other_architectures_policies(
    device, connection, start_daemon, tmp_path, rng, architecture
):
    policy = json.loads((POLICIES / f"sm_{architecture}.json").read_text())
    policy["policies"][0]["for"] = connection.status()["devices"][0]["model"]
    rules = policy["policies"][0]["rules"]
    if any("bulk" in rule["variant"] for rule in rules):
        assert architecture >= 90
    (tmp_path / "policy.json").write_text(json.dumps(policy))

    programs = {
        "map": "a + 3*b",
        "strided_map": "a + b[0]",
        "transpose": "(a + b).T",
        "columns": "sum(a*b, axis=0)",
        "reduce": "s = sum(a*b); i = argmax(a)",
        "rows": "sum(a*b, axis=1)",
        "row_program": "a - max(a*b, axis=1, keepdims=True)",
        "segments": "add.reduceat(a*b, arange(9)**5)",
    }
    with start_daemon(device, "--policy", tmp_path / "policy.json").connect() as own:
        rig = Rig(own)
        for skeleton, shape in sizes_reaching(rules):
            inputs = {name: whole_numbers(rng, "int32", shape) for name in "ab"}
            rig.check(Case(programs[skeleton], inputs))


def test_a_policy_file_chooses_the_variant(device, connection, start_daemon, tmp_path):
    rule = {"skeleton": "map", "element": 2, "variant": "algorithm=async,threads=64"}
    card = {"for": connection.status()["devices"][0]["model"], "rules": [rule]}
    (tmp_path / "policy.json").write_text(json.dumps({"kiln_policy": 1, "policies": [card]}))

    with start_daemon(device, "--policy", tmp_path / "policy.json").connect() as own:
        x = own.zeros((100,), "int16", "device")
        variant, source = own.stream().explain("x + 1", {"x": x}, {"out": x})
    assert "algorithm=async,threads=64" in variant
    assert "#define THREADS 64" in source


@pytest.mark.parametrize(
    "variant",
    [
        "algorithm=plain,threads=64",
        "threads=1024,flight=1024,load=wide,store=no_l1,blocks=1,calls=1",
        "threads=32,vector=4,flight=1,load=streaming,store=streaming,blocks=256,calls=32",
    ],
)
@pytest.mark.parametrize("name", ["row_and_column", "triples", "transposed", "column_sums"])
def test_views(connection, rng, variant, name):
    rig = Rig(connection)
    rig.stream.force_variant(variant)
    check_views(rig, rng, VIEWS[name], "int16")
