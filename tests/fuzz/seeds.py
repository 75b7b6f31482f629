"""usage: seeds.py TARGET FOLDER: writes the target's seeds to FOLDER/seeds, and FOLDER/words."""

import json
import re
import shlex
import struct
import sys
from pathlib import Path

import numpy as np

from support import wire

ROOT = Path(__file__).resolve().parents[2]
MANUAL = (ROOT / "docs/language.md").read_text()
DTYPES = re.findall(r"`(\w+)`", MANUAL.split("## Dtypes\n\n")[1].split("\n\n")[0])

# The fuzzer's dice are seeded by the whole input, so each of these must stay exactly as it is.
ONCE_FAILED = [
    "x=int8:6,6\ntile(x, (2, 1, 3))",
    "x=int8:6,6\njacobi_stencil_2d(x)",
    "x=int8:2,1,1,1,1,1,1,100 y=bool:2 staged\nx[y]",
    "x=int8:6,6:1,6 y=float16:6:-2 z=bool:6,6 s=int\nstd(bincount((x//0),None,0))",
    "x=float32:5,2,137438953471 y=int32:3 z=uint8:1073741824,1 s=int >x\n"
    "x[y, :, z] = y[1:-1:2**62][:, None]; x[s] += 1",
    "x=int8:5 >x\nx[1:] = 1",
    "x=float16:5,4,6 y=int32:3 z=uint8:2,1 s=int\n"
    "add.reduceat(x * linspace(x,s,2**24)[s], y[::-1], 2, float32) * sum(y,-1)",
    "x=int8:0,4 y=bool:0 >a=float32:1759218unique_values,4 >n=int64:\na = x[(y*y)]; n = len(a)",
]


def routines():
    """A valid call of each, with a digit of its own for each size that can change alone."""
    heads = "x=float16:2,4,5,8 y=float16:2,1,7,8 z=float16:2,1,7,3"
    calls = {
        "x=float16:2,3,5": [
            "cumsum(x, 1, float32)",
            "maximum.accumulate(x, 2)",
            "cumulative_prod(x, axis=1, include_initial=True)",
            "sort(x, None)",
            "topk(x, 4)[1]",
            "moe_topk_gating(x, 4)[0]",
            "histogram(x, 7, (0, 9))[0]",
            "max_pool2d(x, (2, 4), 6, 1, 1, True)",
            "jacobi_stencil_2d(x)",
            "repeat(stack([x, -x], 1), 4, 0)",
        ],
        "x=int32:5 y=float64:7": ["bincount(x, minlength=9)", "histogram(x, y)[0]"],
        "x=int8:5,3 y=int64:2 z=float32:2,3": ["a, b = index_copy((x, x), y, (z, -z))"],
        "x=float16:5,4,6 y=int32:3 z=uint8:2,1 s=int": [
            "x[y] + x[s]",
            "sum((x * x)[::-1][y, :, z], 1)",
            "take_along_axis(x, argmax(x, 1, keepdims=True), 1)[:, :, y][z]",
            "max(x, 0)[z, s]",
            "add.reduceat(x * x[s], y[::-1], 2, float32) * y",
            "a = maximum.reduceat(x, z[:, 0], 1); b = multiply.reduceat(x[y], z[:, 0], 1)",
        ],
        "x=float32:5,4,6 y=int32:3 z=uint8:2,1 s=int >x": [
            "x[y, :, z] = y[:, None]; x[s] += 1",
            "add.at(x.T, (z, y), x[0, 0, :5]); put_along_axis(x, z[None, :1], s, 2)",
            "m = y > s; minimum.at(x, y[m], x[:3][m]); x[y[m], 1] = 7",
        ],
        "x=int16:900000,2 y=int64:3 z=float64:3 >x": [
            "x[y, 1] = z; maximum.at(x, y, 4)",
            "x = histogram(z, 7, weights=y)[0] + bincount(y[z > 0], minlength=7)",
        ],
        "x=float16:5,4,6 y=bool:5 z=int32:5,4": [
            "a = x[y]; b = z[y, 1:]; n = len(a)",
            "a = x.T[x.T > mean(x[y])]; n = len(a)",
            "argmax(x[z > 3], 0) + var(x[z[z < 5]])",
            "a, b, c, d = unique_all(z); n = a.size",
            "a = repeat(x, z[:, 0], 0); n = len(a); b = max(bincount(z))",
            "a = argwhere(z); n = len(a); b = sum(compress(y, x, 0))",
        ],
        "x=int8:5,4 y=bool:5 >a=float32:3,4:-32,4 >n=int64:": ["a = x[y]; n = len(a)"],
        "x=int16:5,3 s=int": [
            f"g = random.default_rng(s); a = g.random(4, float32); b = g.{draw}"
            for draw in (
                "normal(x, s)",
                "uniform(1, x, (2, 5, 3))",
                "integers(s, x, None, int8, 1)",
                "standard_normal((6, 7))",
                "permutation(x, 1)",
            )
        ],
        "x=int8:5,4 s=3 t=int": ["x[s : 2 * s, t] + arange(s - 1)"],
        "x=int16:5,6 y=float32:5,6:4,20 z=uint8:6 s=int >x=int16:5,6 >y=float32:5,6:4,20": [
            "x[1:-1] += x[2:]; x[0] = z; x[:, -1] = x[:, 3]; y[::2, ::-1] *= x[1]",
            "v = x[1:].T; w = y * 2; v[0], y[4] = sum(y[1:], 1), max(x); y[y > s] = 0; x[2] = w[4]",
            "v = x.reshape(-1)[::7]; w = y; w /= z; v[1:] = v[:-1]; y[:, z > 3] -= s; y[1] = 2",
            "w = zeros((7, 8)); w[1:6, 2:] = x; x[x > 0] = -x[x > 0]; y[3:] = w[:2, 2:]",
        ],
        "x=int32:9,8 s=2 t=4 >x=int32:9,8": ["x[s:t] += x[t : t + 2]; x[1:, s : s + 3] *= 2"],
        "x=float32:9,8 s=2 t=4": ["x[s : s + 3, t : t - 4 : -2] * 2", "sort(x[s:t])[s - 1 : s]"],
        "x=int16:9,70 y=int16:70 s=3 >x=int16:9,70 twins": ["x[s] += y; x[2, 1:] = x[s, :-1]"],
        "x=int16:9,70 y=int16:70 s=3 >x=int16:9,70 copied": ["x[5, s] = sum(x[4]); x[6, 7] += 1"],
        "x=float32:2,7,9 y=float16:3,5": ["gaussian_blur(x, y)"],
        "x=float32:5,4,9 y=float32:6,4,3 z=float32:6": ["conv1d(x, y, z, 7, 8, 2, 1, True)"],
        "x=float16:5,4,9,8 y=float16:6,2,3,1": ["conv2d(x, y, None, 7, 1, 1, 2)"],
        "x=float64:4,7,8,9 y=float64:6,4,1,2,3": ["conv3d(x, y, padding=5)"],
        "x=float8_e4m3fn:2,6,3,4 y=float8_e4m3fn:2,1,4,5": ["x @ y", "int8(x) @ int8(y)"],
        "x=int8:3,5,8 y=uint8:2,7": ["matmul_int8(x, y)"],
        heads: ["linear_attention(x, y, z)", "scaled_dot_product_attention(x, y, z, None, 0, 1)"],
        f"{heads} r=int32:2 c=int64:4,6": ["block_sparse_attention(x, y, z, r, c, 9)"],
    }
    return [f"{layout}\n{text}" for layout, texts in calls.items() for text in texts]


def operators():
    """The manual's example of each."""

    def argument(word):
        name, text = word.split("=")
        literal, _, dtype = text.partition(":")
        value = np.array(eval(literal, {"inf": np.inf, "nan": np.nan}))
        if value.ndim or dtype:
            return f"{name}={dtype or value.dtype}:{','.join(map(str, value.shape))}"
        return f"{name}={'float' if value.dtype == float else int(value)}"

    examples = re.findall(r"^kiln run (\w+) ('.*)", (ROOT / "docs/operators.md").read_text(), re.M)
    return [
        f"{' '.join(map(argument, shlex.split(words)))} fused\n{name}" for name, words in examples
    ]


def program():
    layouts = [
        "x=float32:4,6 y=int16:6 z=uint8:4,1 s=float",
        "x=float32:4,6 y=int16:6 z=uint8:4,1 s=float fused",
        "x=int8:6,6:1,6 y=float16:6:-2 z=bool:6,6 s=int",
        "x=complex64:2,3,4 y=float64:3,1 z=int128: s=complex staged",
        "x=uint64:0,3 y=bfloat16:1 z=int32:1,1,1,1,1,1,1,3 s=bool",
        "x=float32:4000000,1000 y=float8_e5m2:1000 z=int64:4000000,1000:0,8 s=int",
        "x=int32:4,6:48,8 y=int32:4,6:48,8 z=int32:4,6 s=int >out=int32:4,6:48,8 fused",
        "x=int8:3,5,7:71,13,3 y=int8:7:11 z=int8:5,1 s=int >out=int8:3,5,7:-101,17,2",
    ]
    programs = [
        "x + s*y",
        "x[::-1] + x",
        "x - mean(x, axis=-1, keepdims=True)",
        "a = min(x); b = argmax(x); out = std(x*z, ddof=1)",
        "n, m = x.shape[:2]\nout = (x + y).T.reshape(m, -1)[1:, :n//2]",
        "\ufeffp = q = np.float32(x) # note\r\nr = (s**2 // 3 % 5 << 1) * \\\n y.astype('int8')",
        "x * (s + 1_0) / (2.5e-3 - s) ** 0xf + (s > 1j) * ~0o7",
    ]
    functions = (ROOT / "docs/functions.md").read_text()
    words = sorted({*re.findall(r"`(\w+)[`(]", MANUAL), *re.findall(r"`(\w+)\(", functions)})
    seeds = [f"{layout}\n{text}" for layout in layouts for text in programs]
    seeds += routines() + operators()
    seeds += ONCE_FAILED
    for number, word in enumerate(words):
        seeds += [f"{layouts[number % 4]}\n{word}({given})" for given in ("x", "x, y", "x, s, z")]
    keywords = [
        "axis=",
        "keepdims=",
        "dtype=",
        "ddof=",
        "decimals=",
        "staged",
        "fused",
        "0x1000000",
    ]
    return [seed.encode() for seed in seeds], words + keywords


def npy(descr, shape, size, fortran=False, version=1):
    header = f"{{'descr': {descr}, 'fortran_order': {fortran}, 'shape': {shape}, }}  \n".encode()
    length = struct.pack("<H" if version == 1 else "<I", len(header))
    return b"\x93NUMPY" + bytes([version, 0]) + length + header + bytes(range(size))


def safetensors(tensors, data_bytes):
    entries = {
        name: {"dtype": code, "shape": shape, "data_offsets": offsets}
        for name, (code, shape, *offsets) in tensors.items()
    }
    header = json.dumps({"__metadata__": {"k": "v"}} | entries).encode().ljust(200)
    return struct.pack("<Q", len(header)) + header + bytes(range(120, 120 + data_bytes))


def files():
    literals = ["1", "-0x7f", "(1.5e3-2j)", "True", "nan", "[]", "[[1, 2], [3, 4.5],]", "1,000"]
    seeds = [literal.encode() for literal in literals]
    for dtype in DTYPES:
        seeds.append(f"[0, 1, 1e0]:{dtype}".encode())
        seeds += [f"-:{dtype}{shape}\n".encode() + bytes(range(120, 152)) for shape in ("", ":2x1")]
    seeds += [
        b"-\n" + npy("'<f4'", (2, 3), 24),
        b"-\n" + npy("'>c16'", (), 16, version=2),
        b"-\n" + npy("'>i2'", (2, 3, 4), 48, fortran=True, version=3),
        b"-\n" + npy("u'|b1'", "(5L, 1L, 7L)", 35, fortran=True),
        b"-\n" + npy("[('int128', '|V16')]", (1,), 16),
        b"-\n" + npy("'<U3'", (0, 9), 0),
        b"-:float8_e4m3fn\n" + npy("'|V1'", (9,), 9),
        b"-\nPK\3\4",
        "-:int16\n\u00e9,2\r\n3,4\r\n".encode(),
        b"-\n" + "1,2\n3,4\n".encode("utf-16"),
    ]
    seeds += [
        b"-\n" + safetensors({"w": ("BF16", [2, 3], 0, 12)}, 12),
        b"-:b:0\n" + safetensors({"a": ("F4", [2], 8, 9), "b:0": ("C64", [], 0, 8)}, 9),
        b"-:c\n" + safetensors({"a": ("F8_E4M3", [0, 7], 0, 0), "b": ("BOOL", [3], 0, 3)}, 3),
    ]
    return seeds, [
        *DTYPES,
        "F8_E5M2",
        "I64",
        "True",
        "False",
        "inf",
        "9223372036854775807",
        "<f8",
        ">u8",
        "<V2",
    ]


def step(action, *numbers, client=0):
    """As in script.h. A number fits in 12 bits, or else in 12 bits times 256."""
    body = b"".join(
        struct.pack("<H", n & 0xFFF if abs(n) < 2048 else 0x2000 | n >> 8) for n in numbers
    )
    return bytes([2 * action + client, len(body)]) + body


def packet(message, client, waits, fields):
    body = wire.encode(message, **fields)
    return bytes([2 * (not waits) + client, len(body)]) + body


def worker():
    def ask(client=0, waits=True, **fields):
        return packet("StreamRequest", client, waits, fields)

    def prepare(text, layout, slot=0, client=0, waits=True, **fields):
        scalar = {"name": "s", "scalar": True, "layout": {"dtype": DTYPES.index("int128") + 1}}
        inputs = [{"name": "x", "layout": layout}] + [scalar] * ("*s" in text)
        return ask(client, waits, prepare=dict(plan=slot, program=text, inputs=inputs, **fields))

    def call(kind, *words, slot=0, piece=0, client=0):
        return step(2, kind, slot, piece, *words, client=client)

    run, piece, measure, copy = 1, 2, 3, 4
    submit, finish, hold, leave = step(3), step(3, 1), step(6), step(7)
    cancel = ask(cancel={"id": 2})
    row = wire.vector(1024)
    table = {"dtype": wire.FLOAT32, "shape": [32, 32], "strides": [128, 4]}
    seeds = []
    for text, layout in [("x", row), ("x[::-1]", row), ("x - sum(x, 0)", table), ("x.T", table)]:
        start = prepare(text, layout)
        seeds += [start + call(kind, 1, 0, 2, 12288) + finish for kind in (run, measure, copy)]
        seeds.append(start + call(run, 1, 0, 4, 0) * 2 + call(run, 3, 4, 1, 8) + submit + cancel)
        seeds.append(start + hold + call(run, 1, 0, 2, 0) * 3 + finish + step(5, 2) + start + leave)
        for wanted, places in [(3, (1, 0, 2, 15360)), (1, (3, 14336, 2, 4))]:
            feed = ask(open_feed={"wanted": wanted, "window_bytes": 1100}) + ask(piece={"id": 1})
            pieces = b"".join(call(piece, *places, piece=index) for index in range(8))
            seeds.append(start + feed + pieces + finish + ask(close_feed={}))
            seeds.append(start + feed + hold + pieces + submit + cancel + hold + finish)
    # Each is just past what is allowed: by its end, by where it writes, or by its alignment.
    for places in [(1, 16128, 2, 0), (1, 0, 2, 16128), (1, 0, 3, 0), (1, 0, 2, 2), (5, 0, 2, 0)]:
        whole = prepare("-x", row) + call(run, *places)
        feed = ask(open_feed={"wanted": 3, "window_bytes": 1100})
        seeds.append(whole + finish + feed + call(piece, *places) + finish)
    outputs = [{"name": "y", "layout": wire.vector(1024, -4)}]
    seeds += [
        prepare("y = int8(x)*s", row, 255, outputs=outputs, want_source=True)
        + call(run, 1, 0, 100, 0, 2, 4096, slot=255)
        + finish,
        prepare("softmax", row) + call(run, *places),
        prepare("x", wire.vector(0)) + call(run, 5, 0, 5, 0) + step(4, 7, 1) + finish,
        prepare("x", row, waits=False) * 2 + prepare("x", row, client=1, variant="v") + submit,
        prepare("-x", row, describe_only=True) + submit + step(4, 0, 65) + ask(close_feed={}),
    ]
    # The call's start is not the plan's, and may be far outside the array.
    values = struct.pack("<4q", 0, 0, 3, 0)
    start = {"name": "k", "scalar": True, "layout": {"dtype": DTYPES.index("int128") + 1}}
    seeds += [
        prepare("x[1*s:s+9]", row, values=values) + call(run, 1, 0, 16000, 0, 2, 0) + finish,
        prepare("x[k:k+9]", row, values=values, extra_scalars=[start], fixes_slices=True)
        + call(run, 1, 0, 2, 0) * 2  # the second's scalars lie pages past the ring
        + finish,
    ]
    return seeds, ["sum(x)", "[::2]", "*s"]


def kilnd():
    def ask(kind, client=0, waits=True, **fields):
        return packet("Request", client, waits, {kind: fields})

    def hello(device, client=0):
        return ask("hello", client, version=1, device=device)

    leave = step(7)
    named = hello("cpu") + ask("create_buffer", id=1, size=64)
    named += ask("publish", name="a", buffer=1, offset=4, layout=wire.vector(8), group="own")
    attach = step(2, 4096, wire.SEALS) + ask("attach_buffer", id=2)
    seeds = [
        hello("auto") + attach + ask("restore_buffer", id=2) + ask("release_buffer", id=2),
        hello("cpu") + step(3) + ask("attach_buffer", id=1) + ask("open_stream"),
        named
        + hello("@a", 1)
        + ask("open_named", 1, id=1, name="a")
        + ask("remove_named", name="a"),
        named + leave + hello("none") + ask("list_named", after="0/") + ask("status"),
        named + ask("open_stream", waits=False) + ask("release_buffer", waits=False, id=1) + leave,
    ]
    # Every kind of request, known to this file or not.
    seeds += [named + bytes([0, 2, number << 3 | 2, 0]) for number in range(1, 16)]
    return seeds, ["cuda:0", "root/a", "none", "own"]


def main(target, folder):
    seeds, words = {"program": program, "files": files, "worker": worker, "kilnd": kilnd}[target]()
    (folder / "seeds").mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds):
        (folder / "seeds" / str(number)).write_bytes(seed)
    (folder / "words").write_text("".join(f'"{word}"\n' for word in words))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
