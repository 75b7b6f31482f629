"""The encoder of examples/sentence_encoder.py beside PyTorch eager, on random weights.

Times are the wall clock's, from token ids on the device until the vectors are on the host.
Sentences have from a quarter of the padded length to all of it. A wrong result ends it.
"""

import argparse
import functools
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn import functional

import kiln
from tilebench.daemon import private_daemon
from tilebench.markdown import table

sys.path.append(str(Path(__file__).parents[1] / "examples"))
from sentence_encoder import LAYERS, PARTS, Weights, converted, encode

WORDS, PLACES, WIDTH, INNER, HEADS = 30522, 512, 384, 1536, 12
BATCHES = (1, 16), (32, 128), (128, 128), (256, 128), (64, 512)
TOLERANCES = {"float32": 1e-4, "float16": 5e-3}  # of a unit vector's elements
ROUNDS = 3


def random_weights(rng: np.random.Generator, dtype: str) -> Weights:
    def draw(*shape: int, centre: float = 0) -> Any:
        return rng.normal(centre, 0.05, shape).astype(dtype)

    tables = {"words": draw(WORDS, WIDTH), "places": draw(PLACES, WIDTH), "kinds": draw(2, WIDTH)}
    weights = [tables | {"gain": draw(WIDTH, centre=1), "bias": draw(WIDTH)}]
    for _ in range(LAYERS):
        layer = {}
        for name in PARTS:
            shape = {"u": (INNER, WIDTH), "d": (WIDTH, INNER)}.get(name, (WIDTH, WIDTH))
            layer["w" + name] = draw(WIDTH, centre=1) if name.isdigit() else draw(*shape)
            layer["b" + name] = draw(shape[0])
        weights.append(layer)
    return weights


@torch.inference_mode()  # type: ignore[untyped-decorator, unused-ignore]
def encode_with_torch(weights: Weights, ids: Any, mask: Any) -> Any:
    def norm(x: Any, gain: Any, bias: Any) -> Any:
        return functional.layer_norm(x, (WIDTH,), gain, bias, 1e-12)

    w = weights[0]
    x = functional.embedding(ids, w["words"]) + w["places"][: ids.shape[1]] + w["kinds"][0]
    x = norm(x, w["gain"], w["bias"])
    for w in weights[1:]:
        q, k, v = (
            functional.linear(x, w["w" + n], w["b" + n]).view(*ids.shape, HEADS, -1).transpose(1, 2)
            for n in "qkv"
        )
        a = functional.scaled_dot_product_attention(q, k, v, mask[:, None, None])
        a = a.transpose(1, 2).reshape(x.shape)
        x = norm(x + functional.linear(a, w["wo"], w["bo"]), w["w1"], w["b1"])
        inner = functional.gelu(functional.linear(x, w["wu"], w["bu"]))
        x = norm(x + functional.linear(inner, w["wd"], w["bd"]), w["w2"], w["b2"])
    return functional.normalize((x * mask[..., None]).sum(1), dim=-1).cpu().numpy()


def encode_with_kiln(weights: Weights, ids: Any, mask: Any) -> Any:
    return encode(kiln.evaluate, weights, ids, mask).numpy()


def median_seconds(calls: list[Callable[[], Any]], count: int) -> list[float]:
    """They take turns."""
    samples: list[list[float]] = [[] for _ in calls]
    for _ in range(ROUNDS):
        for call, own in zip(calls, samples, strict=True):
            for _ in range(count):
                started = time.perf_counter()
                call()
                own.append(time.perf_counter() - started)
    return [statistics.median(own) for own in samples]


def compare(dtype: str, device: str, count: int) -> list[list[str]]:
    rng = np.random.default_rng(0)
    weights = random_weights(rng, dtype)
    ways: list[tuple[Callable[..., Any], Callable[[Any], Any]]] = [
        (encode_with_kiln, kiln.to_device),
        (encode_with_torch, lambda array: torch.from_numpy(array).to(device)),
    ]
    encoders = [(functools.partial(run, converted(weights, put)), put) for run, put in ways]
    lines = []
    for batch, length in BATCHES[: 2 if device == "cpu" else None]:
        ids = rng.integers(WORDS, size=(batch, length))
        mask = np.arange(length) < rng.integers(length // 4, length + 1, (batch, 1))
        calls: list[Callable[[], Any]] = [
            functools.partial(run, put(ids), put(mask)) for run, put in encoders
        ]
        np.testing.assert_allclose(calls[0](), calls[1](), atol=TOLERANCES[dtype])
        kiln.finish_compiling()
        ours, theirs = median_seconds(calls, count)
        times = (f"{seconds * 1e3:,.2f} ms" for seconds in (ours, theirs))
        lines.append([f"{batch} of {length} tokens, `{dtype}`", *times, f"{theirs / ours:.2f}"])
    return lines


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda:0", help="cuda:N or cpu")
    parser.add_argument("--count", type=int, default=10, help="timed calls in each round")
    options = parser.parse_args()
    with private_daemon(devices=options.device):
        lines = [
            line for dtype in TOLERANCES for line in compare(dtype, options.device, options.count)
        ]
    name = "CPU" if options.device == "cpu" else torch.cuda.get_device_name(options.device)
    print(f"{name}, PyTorch {torch.__version__}.\n")
    print(table(("Sentences", "Kiln:", "PyTorch eager:", "Speed-up"), lines))


if __name__ == "__main__":
    main()
