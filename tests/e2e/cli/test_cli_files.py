"""The files that the kiln command reads and writes, against NumPy."""

import contextlib
import gzip
import io
import json
import os
import pickle
import pty
import re
import resource
import signal
import stat
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pytest

from support.command import Command
from support.daemons import wait_until
from support.dtypes import DTYPES

NOT_IN_NUMPY = {"int128", "bfloat16", "float8_e4m3fn", "float8_e5m2"}


def saved(array, save=np.save, **options):
    file = io.BytesIO()
    save(file, array, **options)
    return file.getvalue()


def check_copy(kiln, value, expected, **options):
    out, _ = kiln.run("transform", "x", value, "-o", "-", **options)
    np.testing.assert_array_equal(np.load(io.BytesIO(out)), expected, strict=True)


@pytest.mark.parametrize("name", [name for name in DTYPES if name not in NOT_IN_NUMPY])
def test_reads_either_byte_order_and_either_layout(kiln, name):
    x = np.random.default_rng(2).uniform(0, 100, (3, 5, 7)).astype(name)
    x = x * (1 + 2j) if x.dtype.kind == "c" else x
    for order, byte_order in ("C", ">"), ("F", "<"), ("F", ">"):
        np.save("x.npy", x.astype(x.dtype.newbyteorder(byte_order), order=order))
        check_copy(kiln, "x.npy", x)


@pytest.mark.parametrize("shape", [(), (0,), (2, 0, 3), (1,) * 8])
def test_reads_every_version_with_odd_shapes_and_trailing_bytes(kiln, shape):
    x = np.full(shape, 1.5, np.float32)
    for version in (1, 0), (2, 0), (3, 0):
        Path("x.npy").write_bytes(saved(x, np.lib.format.write_array, version=version) + b"more")
        check_copy(kiln, "x.npy", x)


@pytest.mark.parametrize("program", ["x.ravel()[1] = 9; x", "x.T.ravel()[1] = 9; x"])
def test_a_fortran_file_is_not_changed_as_if_it_were_in_c_order(kiln, program):
    np.save("x.npy", np.zeros((2, 3), order="F"))
    assert "may share memory" in kiln.error("run", program, "x=x.npy")


@pytest.mark.parametrize("shape", [(3_000_001, 3), (3, 3_000_001)])
def test_streams_fortran_files_larger_than_a_block(kiln, shape):
    x = np.arange(np.prod(shape), dtype=np.int32).reshape(shape, order="F")
    np.save("x.npy", x)
    check_copy(kiln, "x.npy", x)
    assert os.listdir() == ["x.npy"]


@pytest.mark.parametrize(
    ("name", "suffix"), [("bfloat16", ""), ("float8_e5m2", ""), ("float8_e4m3fn", ":float8_e4m3fn")]
)
def test_narrow_floats_pass_between_kiln_and_ml_dtypes(kiln, name, suffix):
    dtype = DTYPES[name]
    x = np.arange(256**dtype.itemsize, dtype=f"u{dtype.itemsize}").view(dtype)
    with np.errstate(invalid="ignore"):
        x = x[np.isfinite(x)]
    np.save("x.npy", x)
    kiln("transform", "x", f"x.npy{suffix}", "-o", "y.npy")
    assert np.load("y.npy").view(dtype).tobytes() == x.tobytes()
    np.save("z.npy", np.load("y.npy"))
    result = kiln.json("transform", "x", "z.npy")["results"]["out"]
    assert result["dtype"] == name
    assert np.array(result["value"]).astype(dtype).tobytes() == x.tobytes()


def test_int128_files(kiln):
    values = [-(2**100), 7]
    kiln("transform", "x", str(values), "-o", "x.npy")
    data = np.load("x.npy").tobytes()
    assert data == b"".join(v.to_bytes(16, "little", signed=True) for v in values)
    np.save("void.npy", np.frombuffer(data, "V16"))
    assert kiln("transform", "a - b + b", "a=x.npy", "b=void.npy:int128") == str(values)


def test_raw_files_and_awkward_names(kiln):
    x = np.arange(6, dtype=np.int16)
    x.tofile("12:30.bin")
    check_copy(kiln, "12:30.bin:int16", x)
    check_copy(kiln, "x=12:30.bin:int16:2x3", x.reshape(2, 3))
    assert "takes 16 bytes, but there are 12" in kiln.error("reduce", "sum", "12:30.bin:int16:2x4")
    assert "whole number of float64" in kiln.error("reduce", "sum", "12:30.bin:float64")
    assert "not a shape" in kiln.error("reduce", "sum", "12:30.bin:int16:2,3")
    assert "unknown dtype 'short'" in kiln.error("reduce", "sum", "12:30.bin:short:2x3")
    for name in "12:30.bin:int16", "lr=0.1.npy", "[a].npy", "-a b.npy":
        Path(name).write_bytes(saved(x * 1.5))
        check_copy(kiln, name, x * 1.5)


def test_reads_a_file_that_claims_to_be_empty(kiln):
    check_copy(kiln, "/proc/version:uint8", np.frombuffer(Path("/proc/version").read_bytes(), "u1"))


def test_any_nonzero_byte_of_a_raw_mask_is_true(kiln):
    Path("mask").write_bytes(bytes([0, 255, 2, 1]))
    assert kiln("reduce", "sum", "mask:bool") == "3"


def test_reads_pipes_and_redirections(kiln):
    x = np.asfortranarray(np.arange(60_000.0).reshape(200, 300))
    check_copy(kiln, "-", x, send=saved(x))
    check_copy(kiln, "/dev/stdin", x, send=saved(x))
    check_copy(kiln, "-:float64:200x300", x, send=x.tobytes())
    assert "truncated" in kiln.error("reduce", "sum", "-", send=saved(x)[:-1])
    assert "not an .npy file" in kiln.error("reduce", "sum", "/dev/zero")
    Path("x").write_bytes(b"skipped" + saved(x))
    with open("x", "rb", buffering=0) as file:
        file.seek(7)
        check_copy(kiln, "-", x, stdin=file)
    assert os.listdir() == ["x"]


BAD_FILES = {
    "truncated.*takes 80 bytes, and there are 79": saved(np.zeros(10))[:-1],
    "truncated.*header": saved(np.zeros(10))[:50],
    "pickled.*astype": saved(np.array([{}, 1], object)),
    "pickle.*np.save": pickle.dumps(np.zeros(3)),
    "structured.*field": saved(np.zeros(2, [("a", "f4"), ("b", "i4")])),
    "strings.*astype": saved(np.array(["a"])),
    "datetimes.*view": saved(np.zeros(2, "M8[ns]")),
    "long doubles.*astype": saved(np.zeros(2, np.longdouble)),
    "void.*:float8_e4m3fn": saved(np.zeros(2, DTYPES["float8_e4m3fn"])),
    "more than 8 dimensions": saved(np.zeros((1,) * 9)),
    "npz.*unzip": saved(np.zeros(2), np.savez),
    "gzip -dc": gzip.compress(saved(np.zeros(2))),
    "git lfs pull": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 128\n",
    "text file.*loadtxt": saved(np.eye(2), np.savetxt),
    "text mode": saved(np.zeros(2)).replace(b"\n", b"\r\n"),
    "empty": b"",
    "FILE:DTYPE": np.arange(4.0).tobytes(),
}


@pytest.mark.parametrize("cause", BAD_FILES)
def test_names_what_is_wrong_with_a_file(tmp_path, cause):
    (tmp_path / "a.npy").write_bytes(BAD_FILES[cause])
    assert re.match(f"kiln: a.npy: .*{cause}", Command(tmp_path).error("reduce", "sum", "a.npy"))


def zipped(member):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(member, pickle.dumps({}, 2))
    return file.getvalue()


INDEX = {"metadata": {"total_size": 16}, "weight_map": {"w": "model-00001-of-00002.safetensors"}}
OTHER_FORMATS = [
    (zipped("model/data.pkl"), "PyTorch checkpoint.*save_file"),
    (pickle.dumps(0x1950A86A20F9469CFC6C, 2), "PyTorch checkpoint"),
    (zipped("config.json"), "zip archive; if 'unzip -l FILE' lists .npy"),
    (pickle.dumps({"w": 1}, 2), "pickle"),
    (json.dumps(INDEX).encode(), "index of a model.*FILE:TENSOR"),
    (json.dumps(INDEX, indent=2).encode(), "index of a model"),
    (b'{"hidden_size": 768}', "JSON file"),
    (b"GGUF\3" + bytes(203), "GGUF"),
    (b"PAR1" + bytes(200) + b"PAR1", "Parquet"),
    (b"ARROW1" + bytes(202), "Arrow"),
    (b"\x89PNG\r\n\x1a\n" + bytes(200), "image"),
    (b"RIFF\xc8\0\0\0WAVEfmt " + bytes(192), "WAV"),
    (tarfile.TarInfo("a.npy").tobuf(tarfile.USTAR_FORMAT), "tar archive"),
]


@pytest.mark.parametrize(("data", "cause"), OTHER_FORMATS, ids=[it[1] for it in OTHER_FORMATS])
def test_another_format_is_named_and_not_taken_for_raw_data(tmp_path, data, cause):
    (tmp_path / "model").write_bytes(data)
    for value in "model", "model:float32", "model:weight":
        error = Command(tmp_path).error("reduce", "sum", value)
        assert re.search(cause, error)
        assert "FILE:DTYPE" not in error


def test_a_model_with_no_signature_is_known_by_its_name(tmp_path):
    (tmp_path / "model.onnx").write_bytes(b"\x08\x07\x12\x07pytorch" + bytes(99))
    assert "serialised model" in Command(tmp_path).error("reduce", "sum", "model.onnx")


def test_warns_of_an_output_that_is_named_as_another_format(kiln):
    for name in "out.csv", "out.BIN", "out.npz":
        errors = kiln.run("transform", "x", "[1,2]", "-o", name)[1]
        assert f"warning: {name} gets .npy data" in errors
        assert np.load(name).tolist() == [1, 2]
    for name in "out.npy", "out", "out.npy.part", "a.csv.npy", "m.safetensors:a.bin":
        assert "warning" not in kiln.run("transform", "x", "[1,2]", "-o", name)[1]


def test_refuses_a_directory_and_what_is_unlikely_to_be_raw_data(tmp_path):
    kiln = Command(tmp_path)
    assert "directory" in kiln.error("reduce", "sum", ".")
    for text in "1.5,2.5\n", "\u6e29\u5ea6\n1\n":
        assert "text file" in kiln.error("reduce", "sum", "-:int8", send=text.encode())
    assert "empty" in kiln.error("reduce", "sum", "-:float32", send=b"")
    assert "unzip" in kiln.error("reduce", "sum", "-:arr_0", send=saved(np.zeros(2), np.savez))


def peak_memory(process):
    """Not from wait4(), whose figure includes this process as it was at the fork."""
    peak = 0

    def ended():
        nonlocal peak
        with contextlib.suppress(OSError):
            status = Path(f"/proc/{process.pid}/status").read_text()
            for kibibytes in re.findall(r"Vm(?:HWM|RSS):\s*(\d+)", status):
                peak = max(peak, int(kibibytes) * 1024)
        return process.poll() is not None

    wait_until(ended, "kiln to finish", seconds=240)
    return peak


def sparse_file(name, length):
    return np.lib.format.open_memmap(name, "w+", np.int64, (length,))


def test_streams_a_file_over_4_gib_in_bounded_memory(kiln):
    # The holes of a memfd, unlike those of a file on disk, are read without filling the page cache.
    with open(os.memfd_create("x.npy"), "rb") as file:
        x = sparse_file(f"/dev/fd/{file.fileno()}", 2**29 + 1001)
        x[[0, 2**28 + 1, -1]] = 1, 20, 300
        outputs = ["-o", "y=/dev/null", "-o", "s=s.npy"]
        with kiln.start("run", "y = x + 1; s = sum(x)", "-", *outputs, stdin=file) as run:
            peak = peak_memory(run)
            assert run.returncode == 0, run.stderr.read()
    assert np.load("s.npy") == 321
    assert 0 < peak < 2**28


def test_saves_several_results_and_may_overwrite_an_input(kiln):
    x = np.arange(3_000_000.0)
    np.save("x.npy", x)
    assert kiln("run", "m = max(x); x[::-1] - m", "x.npy", "-o", "x.npy", "-o", "m=m.npy") == ""
    np.testing.assert_array_equal(np.load("x.npy"), x[::-1] - x.max(), strict=True)
    assert np.load("m.npy") == x.max()
    assert sorted(os.listdir()) == ["m.npy", "x.npy"]


def limit_file_size():
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**26, 2**26))


def test_the_limit_on_file_size_is_named_with_no_output_file_too(kiln):
    assert "File too large" in kiln.error(
        "reduce", "sum", "/dev/zero:uint8", preexec_fn=limit_file_size
    )


def test_a_failure_leaves_every_output_untouched(kiln):
    Path("old.npy").write_text("precious")
    sparse_file("x.npy", 2**23 + 1)
    two = ["run", "a = max(x); b = x", "x.npy", "-o", "a=old.npy", "-o"]
    assert "nope" in kiln.error(*two, "nope=new.npy")
    assert "No such file" in kiln.error(*two, "b=missing/new.npy")
    assert "Is a directory" in kiln.error(*two, "b=.")
    assert "same file" in kiln.error(*two, "b=./old.npy")
    assert "name" in kiln.error(*two, "b=@not/a/name")
    assert kiln.error(*two, "b=/dev/full") == (
        "kiln: cannot write /dev/full: No space left on device\n"
    )
    assert "new.npy: File too large" in kiln.error(*two, "b=new.npy", preexec_fn=limit_file_size)
    assert sorted(os.listdir()) == ["old.npy", "x.npy"]
    assert Path("old.npy").read_text() == "precious"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGPIPE, signal.SIGUSR1])
def test_a_signal_leaves_nothing_behind(kiln, number):
    sparse_file("x.npy", 2**20)
    arguments = ["run", "a = x; b = -x", "x.npy", "-o", "a=a.npy", "-o", "b=-"]
    with kiln.start(*arguments, preexec_fn=lambda: signal.signal(number, signal.SIG_DFL)) as run:
        run.stdout.read(1)  # It is now held up by the full pipe.
        assert len(os.listdir()) == 2
        if number == signal.SIGPIPE:
            run.stdout.close()
        else:
            run.send_signal(number)
        assert run.wait() == -number
    assert os.listdir() == ["x.npy"]


def as_tensor(x):
    entry = {"dtype": "F64", "shape": x.shape, "data_offsets": [0, x.nbytes]}
    header = json.dumps({"x": entry}).encode()
    return len(header).to_bytes(8, "little") + header + x.tobytes()


@contextlib.contextmanager
def half_read(kiln, value, contents):
    """A command that copies the file `x`, and is held up by a full pipe with more of it to read."""
    Path("x").write_bytes(contents)
    with open("x", "rb") as file, kiln.start("transform", "x", value, "-o", "-", stdin=file) as run:
        run.stdout.peek(1)
        yield run


LARGE = (3000, 4000)


@pytest.mark.parametrize(
    ("value", "encode"),
    [
        ("x", saved),
        ("-", saved),
        ("x", lambda x: saved(np.asfortranarray(x))),
        ("x:float64", np.ndarray.tobytes),
        ("x:x", as_tensor),
    ],
    ids=["npy", "redirected", "fortran", "raw", "tensor"],
)
def test_a_file_that_is_rewritten_while_it_is_read_fails_the_command(kiln, value, encode):
    with half_read(kiln, value, encode(np.ones(LARGE))) as run:
        with open("x", "r+b") as file:
            file.write(encode(np.full(LARGE, 2.0)))
        run.stdout.read()
        assert run.wait() == 1
        assert b"the file changed while it was read" in run.stderr.read()


def test_a_file_that_is_replaced_by_a_rename_is_read_as_it_was(kiln):
    old = np.ones(LARGE)
    with half_read(kiln, "x", saved(old)) as run:
        os.chmod("x", 0o400)
        np.save("new.npy", [2])
        os.rename("new.npy", "x")
        assert np.array_equal(np.load(io.BytesIO(run.stdout.read())), old)
        assert run.wait() == 0


def test_outputs_keep_modes_and_links(kiln):
    os.mkdir("store")
    os.symlink("store/real.npy", "link.npy")
    kiln("transform", "1", "-o", "link.npy", umask=0o027)
    assert stat.S_IMODE(os.stat("store/real.npy").st_mode) == 0o640
    os.chmod("store/real.npy", 0o604)
    kiln("transform", "2", "-o", "link.npy")
    assert stat.S_IMODE(os.stat("store/real.npy").st_mode) == 0o604
    assert os.path.islink("link.npy")
    assert np.load("store/real.npy") == 2


def test_writes_into_a_fifo(kiln):
    os.mkfifo("fifo")
    with open(os.open("fifo", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        kiln("transform", "x + 1", "[1,2]", "-o", "fifo")
        assert np.load(io.BytesIO(reader.read())).tolist() == [2, 3]
    assert stat.S_ISFIFO(os.stat("fifo").st_mode)


def test_keeps_binary_data_away_from_terminals(tmp_path):
    kiln = Command(tmp_path)
    ends = pty.openpty()
    assert "terminal" in kiln.error("transform", "1", "-o", "-", stdout=ends[1], status=2)
    assert "terminal" in kiln.error("reduce", "sum", "-", stdin=ends[1])
    for end in ends:
        os.close(end)


def test_reports_a_full_or_closed_standard_output(kiln):
    assert "Bad file" in kiln.error("transform", "1", preexec_fn=lambda: os.close(1))
    with open("/dev/full", "wb") as full:
        assert "No space left" in kiln.error("transform", "1", stdout=full)
