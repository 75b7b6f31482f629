"""The kiln command's .safetensors files, against the safetensors package."""

import io
import json
import os
import re
import resource
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest

from support.command import Command
from support.daemons import program as path_of
from support.daemons import wait_until
from support.dtypes import DTYPES

safetensors = pytest.importorskip("safetensors")
save = pytest.importorskip("safetensors.numpy").save

FILE = Path("m.safetensors")
STORED = [name for name in DTYPES if name not in {"int128", "complex128"}]


def parsed(data):
    """As the package reads it. Its loader for NumPy lacks bfloat16 and float8."""
    return dict(safetensors.deserialize(data))


def check_file(expected, path=FILE):
    assert parsed(Path(path).read_bytes()) == parsed(save(expected))


def packed(header, data=b""):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def entry(dtype="U8", shape=(2,), offsets=(0, 2)):
    return {"dtype": dtype, "shape": shape, "data_offsets": offsets}


def test_reads_and_writes_every_dtype_aligned(kiln):
    values = np.array([[0, 1, 2], [3, 4, 8], [5, 6, 7]])
    tensors = {name: values.astype(DTYPES[name]) for name in STORED}
    FILE.write_bytes(save(tensors))
    program = "; ".join(f"y{i} = x{i}.T" for i in range(len(STORED)))
    inputs = [f"x{i}={FILE}:{name}" for i, name in enumerate(STORED)]
    printed = kiln.json("run", program, *inputs)["results"]
    for i, name in enumerate(STORED):
        assert printed[f"y{i}"]["dtype"] == name
        if name not in {"bool", "complex64"}:
            assert printed[f"y{i}"]["value"] == values.T.tolist()

    kiln("run", program, *inputs, "-o", "t.safetensors")
    check_file({f"y{i}": tensors[name].T.copy() for i, name in enumerate(STORED)}, "t.safetensors")
    data = Path("t.safetensors").read_bytes()
    start = 8 + struct.unpack_from("<Q", data)[0]
    for name, tensor in json.loads(data[8:start]).items():
        assert (start + tensor["data_offsets"][0]) % DTYPES[STORED[int(name[1:])]].itemsize == 0


def test_finds_tensors_in_pipes_and_under_any_name(kiln):
    odd = 'dense/kernel:0 "é"'
    data = save({odd: np.array(7), "w": np.arange(3), "none": np.zeros((0, 2))})
    FILE.write_bytes(data)
    Path("blob").write_bytes(data)
    assert kiln("transform", "x", f"{FILE}:{odd}") == "7"
    assert kiln("transform", "x", f"{FILE}:none") == "[]"
    assert kiln("transform", "x", "blob:w") == "[0, 1, 2]"
    assert kiln("transform", "x", "-:w", send=data) == "[0, 1, 2]"
    assert kiln("transform", "x", "-", send=save({"only": np.arange(2)})) == "[0, 1]"
    assert "write FILE:TENSOR" in kiln.error("transform", "x", "blob:int16")
    assert "truncated" in kiln.error("transform", "x", "-:w", send=data[:-1])


def test_a_missing_tensor_lists_those_that_there_are(kiln):
    FILE.write_bytes(save({"a": np.arange(2), "b\033[2J": np.arange(2)}))
    names = "it has 2: 'a', 'b\\x1b[2J'\n"
    assert kiln.error("transform", "x", f"{FILE}:c").endswith(f"no tensor 'c'; {names}")
    assert kiln.error("transform", "x", FILE).endswith(f"as FILE:TENSOR; {names}")
    FILE.write_bytes(save({f"layer.{i}.w": np.arange(1) for i in range(300)}))
    assert "and 276 more" in kiln.error("transform", "x", FILE)
    assert kiln.error("transform", "x", f"{FILE}:r.250").endswith("that: 'layer.250.w'\n")


def npy_file():
    file = io.BytesIO()
    np.save(file, np.arange(3))
    return file.getvalue()


DAMAGED = {
    "only 3 bytes": b"abc",
    "header takes": packed({"w": entry()})[:20],
    "tensors end at byte": packed({"w": entry()}, b"1"),
    "goes on after": packed({"w": entry()}, b"123"),
    "and the limit is": struct.pack("<Q", 2**64 - 1) + b"{}",
    "claims 33554433 bytes": struct.pack("<Q", 2**25 + 1) + b"{}",
    "damaged at byte": packed(b'{"w": nope}'),
    "duplicate": packed(b'{"w": 1, "w": 2}'),
    "not a JSON object": packed([]),
    "not found: shape": packed({"w": {"dtype": "U8"}}),
    "list of lengths": packed({"w": entry(shape=[-2])}, b"12"),
    "not a range": packed({"w": entry(offsets=[2, 0])}, b"12"),
    "overlaps": packed({"v": entry(), "w": entry()}, b"12"),
    "gap": packed({"w": entry(offsets=[1, 3])}, b"123"),
    "git lfs pull": b"version https://git-lfs.github.com/spec/v1\n",
    "an .npy file": npy_file(),
}


@pytest.mark.parametrize("cause", DAMAGED)
def test_a_damaged_file_is_neither_read_nor_replaced(kiln, cause):
    FILE.write_bytes(DAMAGED[cause])
    with pytest.raises(safetensors.SafetensorError):
        parsed(DAMAGED[cause])
    assert cause in kiln.error("transform", "x", f"{FILE}:w")
    assert cause in kiln.error("transform", "x", "[1]", "-o", f"{FILE}:new")
    assert (os.listdir(), FILE.read_bytes()) == ([FILE.name], DAMAGED[cause])


def test_refuses_a_tensor_that_it_cannot_take(kiln):
    for cause, tensor in {
        "F8_E8M0, which Kiln lacks": entry("F8_E8M0"),
        "9 dimensions": entry(shape=[1] * 8 + [2]),
        "not the size of float32": entry("F32"),
        "not the size of uint8": entry(shape=[2**62, 4, 2]),
    }.items():
        FILE.write_bytes(packed({"w": tensor}, b"12"))
        assert cause in kiln.error("transform", "x", FILE)


def test_keeps_the_other_tensors_and_the_metadata(kiln):
    big = np.arange(3_000_001, dtype=np.int32)
    scale = np.ones(3, "float8_e8m0fnu")
    FILE.write_bytes(save({"w": big, "keep": -big, "scale": scale}, {"format": "pt"}))
    os.symlink(FILE, "link.safetensors")
    outputs = ["-o", f"y={FILE}:w", "-o", "m=link.safetensors"]
    kiln("run", "y = x[::-1] / 2; m = max(x)", f"{FILE}:w", *outputs)
    check_file({"w": big[::-1] / 2, "m": np.array(big.max()), "keep": -big, "scale": scale})
    with safetensors.safe_open(FILE, "numpy") as file:
        assert file.metadata() == {"format": "pt"}


def test_get_names_the_tensor_after_the_array(kiln):
    FILE.touch()
    kiln("put", "stored", "[1,2]")
    kiln("get", "stored", "-o", FILE)
    kiln("rm", "stored")
    kiln("transform", "x", "[]", "-o", FILE)
    check_file({"stored": np.array([1, 2]), "out": np.zeros(0)})


def test_a_failure_leaves_the_file_untouched(kiln):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2**26, 2**26))

    FILE.write_bytes(packed({"w": entry(shape=[2**26], offsets=[0, 2**26])}))
    os.truncate(FILE, FILE.stat().st_size + 2**26)
    before = FILE.stat()
    two = ["run", "a = x; b = x; c = x * 1j", "[1]", "-o", f"a={FILE}", "-o"]
    assert "two results go to the tensor 'a'" in kiln.error(*two, f"b=./{FILE}:a")
    assert "no complex128" in kiln.error(*two, f"c={FILE}")
    for name in "", "__metadata__", "\udcff":
        assert "cannot name a tensor" in kiln.error(*two, f"b={FILE}:{name}")
    assert "File too large" in kiln.error(*two, "b=b.npy", preexec_fn=limit_file_size)
    assert os.listdir() == [FILE.name]
    assert (FILE.stat().st_ino, FILE.stat().st_mtime_ns) == (before.st_ino, before.st_mtime_ns)


@pytest.mark.parametrize("exists", [False, True])
def test_a_writer_that_is_overtaken_says_so(kiln, exists):
    if exists:
        FILE.write_bytes(save({"fast": np.arange(1)}))
    np.save("x.npy", np.zeros(2**17))
    with kiln.start("run", "a = x; b = x", "x.npy", "-o", f"a={FILE}", "-o", "b=-") as slow:
        wait_until(lambda: any(Path().glob(".kiln-*")), "a temporary file")
        kiln("transform", "x", "[5]", "-o", f"{FILE}:fast")
        assert b"changed it meanwhile" in slow.communicate()[1]
    assert slow.returncode == 1
    check_file({"fast": np.array([5])})


def test_lists_tensors_by_name_with_no_daemon(tmp_path):
    kiln = Command(tmp_path)
    header = {
        "__metadata__": {"format": "pt"},
        "layers.10": entry("BF16", (2, 1), (0, 4)),
        "layers.9": entry("F32", (), (4, 8)),
        "odd\x1b[2J": entry("F4", (1,) * 8 + (2,), (8, 9)),
        "empty": entry("U8", (0,), (9, 9)),
    }
    data = packed(header, bytes(9))
    (tmp_path / FILE).write_bytes(data)
    assert [re.split("  +", line) for line in kiln("ls", FILE).splitlines()] == [
        ["NAME", "DTYPE", "SHAPE", "SIZE"],
        ["empty", "uint8", "(0,)", "0 B"],
        ["layers.9", "float32", "()", "4 B"],
        ["layers.10", "bfloat16", "(2, 1)", "4 B"],
        [r"odd\x1b[2J", "F4", "(1, 1, 1, 1, 1, 1, 1, 1, 2)", "1 B"],
    ]
    listed = kiln.json("ls", FILE)["tensors"]
    assert listed[2] == {"name": "layers.10", "dtype": "bfloat16", "shape": [2, 1], "bytes": 4}
    assert listed[3]["name"] == "odd\x1b[2J"
    assert kiln.json("ls", "-", send=data[:-9])["tensors"] == listed
    assert kiln.json("ls", "-", send=packed({})) == {"tensors": []}

    np.save(tmp_path / "a.npy", np.ones((2, 3), np.int16))
    array = {"name": None, "dtype": "int16", "shape": [2, 3], "bytes": 12}
    assert kiln.json("ls", "a.npy") == {"tensors": [array]}
    assert kiln("ls", "a.npy").split()[4:6] == ["-", "int16"]
    (tmp_path / FILE).write_bytes(data[:-1])
    assert "truncated" in kiln.error("ls", FILE)
    assert "GGUF" in kiln.error("ls", "-", send=b"GGUF" + bytes(99))


def test_a_shell_loop_compares_two_checkpoints(kiln):
    ones = np.ones((2, 3), np.float32)
    Path("a.safetensors").write_bytes(save({"same": ones, "moved": ones, "shrunk": ones}))
    Path("b.safetensors").write_bytes(save({"same": ones, "moved": 3 * ones, "shrunk": ones[:1]}))
    script = """for t in $("$0" ls a.safetensors | awk 'NR > 1 { print $1 }'); do
        echo "$t $("$0" run --quiet "$1" a="a.safetensors:$t" b="b.safetensors:$t" 2>&1)"
    done"""
    text = 'require(a.shape == b.shape, "shapes differ"); max(abs(float64(a) - b), initial=0)'
    command = ["sh", "-c", script, path_of("kiln"), text]
    assert subprocess.check_output(command, env=kiln.environment, text=True).splitlines() == [
        "moved 2.0",
        "same 0.0",
        "shrunk kiln: 1:1: shapes differ",
    ]
