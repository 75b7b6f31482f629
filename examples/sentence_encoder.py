"""Embeds a padded batch of sentences with all-MiniLM-L6-v2, and checks the result against NumPy.

usage: sentence_encoder.py [SENTENCE]...
Needs huggingface_hub, safetensors and tokenizers 1.x. The first run downloads 90 MB of weights.
"""

import math
import sys
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

import kiln

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
LAYERS = 6
SENTENCES = [
    "The cat is asleep on the sofa.",
    "A kitten naps on the couch all afternoon, curled up in the sun.",
    "Interest rates rose.",
    "The central bank has made borrowing more expensive.",
]

EMBED = "out = layer_norm(words[ids] + places[:ids.shape[1]] + kinds[0], gain, bias, 1e-12)"
LAYER = """
batch, length, width = x.shape
heads = batch, length, 12, width // 12
q = (x @ wq.T + bq).reshape(heads).swapaxes(1, 2)
k = (x @ wk.T + bk).reshape(heads).swapaxes(1, 2)
v = (x @ wv.T + bv).reshape(heads).swapaxes(1, 2)
a = scaled_dot_product_attention(q, k, v, mask[:, None, None]).swapaxes(1, 2).reshape(x.shape)
h = layer_norm(x + a @ wo.T + bo, w1, b1, 1e-12)
out = layer_norm(h + gelu(h @ wu.T + bu) @ wd.T + bd, w2, b2, 1e-12)
"""
POOL = """
total = sum(x * mask[..., None], axis=1)
out = total / sqrt(sum(total**2, axis=-1, keepdims=True))
"""

# The checkpoint's name for each input. In a layer, "q" stands for the weight wq and the bias bq.
EMBEDDINGS = {
    "words": "word_embeddings.weight",
    "places": "position_embeddings.weight",
    "kinds": "token_type_embeddings.weight",
    "gain": "LayerNorm.weight",
    "bias": "LayerNorm.bias",
}
PARTS = {
    "q": "attention.self.query",
    "k": "attention.self.key",
    "v": "attention.self.value",
    "o": "attention.output.dense",
    "1": "attention.output.LayerNorm",
    "u": "intermediate.dense",
    "d": "output.dense",
    "2": "output.LayerNorm",
}

Array = NDArray[Any]
Weights = list[dict[str, Any]]  # the embeddings', and then each layer's


def encode(evaluate: Callable[..., Any], weights: Weights, ids: Any, mask: Any) -> Any:
    """A unit vector for each row of `ids`. `mask` is false at the padding."""
    x = evaluate(EMBED, ids=ids, **weights[0])
    for layer in weights[1:]:
        x = evaluate(LAYER, x=x, mask=mask, **layer)
    return evaluate(POOL, x=x, mask=mask)


def converted(weights: Weights, convert: Callable[[Any], Any]) -> Weights:
    return [{name: convert(array) for name, array in part.items()} for part in weights]


def arranged(checkpoint: Mapping[str, Array]) -> Weights:
    weights = [{name: checkpoint[f"embeddings.{key}"] for name, key in EMBEDDINGS.items()}]
    for layer in range(LAYERS):
        weights.append(
            {
                kind[0] + name: checkpoint[f"encoder.layer.{layer}.{key}.{kind}"]
                for name, key in PARTS.items()
                for kind in ("weight", "bias")
            }
        )
    return weights


def evaluate_with_numpy(program: str, **inputs: Array) -> Any:
    """Runs the same text, with formulas for the three functions that NumPy lacks."""

    def layer_norm(x: Array, weight: Array, bias: Array, eps: float) -> Any:
        centred = x - x.mean(-1, keepdims=True)
        return centred / np.sqrt(x.var(-1, keepdims=True) + eps) * weight + bias

    def gelu(x: Array) -> Any:
        return x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2

    def attention(q: Array, k: Array, v: Array, mask: Array) -> Any:
        scores = np.where(mask, q @ k.mT / math.sqrt(q.shape[-1]), -np.inf)
        e = np.exp(scores - scores.max(-1, keepdims=True))
        return e / e.sum(-1, keepdims=True) @ v

    functions = {"layer_norm": layer_norm, "gelu": gelu, "scaled_dot_product_attention": attention}
    names = vars(np) | functions | inputs
    exec(program, names)
    return names["out"]


def main() -> None:
    # Imported here, so that a benchmark can use the encoder without them.
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file
    from tokenizers import Tokenizer

    weights = arranged(load_file(hf_hub_download(MODEL, "model.safetensors")))
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json")).compile()
    sentences = sys.argv[1:] or SENTENCES
    tokens = [tokenizer.encode(sentence) for sentence in sentences]
    mask = np.array([each.attention_mask for each in tokens], bool)
    longest = mask.sum(axis=1).max()  # this tokenizer pads, or cuts, to 128
    ids, mask = np.array([each.ids[:longest] for each in tokens]), mask[:, :longest]

    vectors = encode(kiln.evaluate, converted(weights, kiln.to_device), ids, mask).numpy()
    for sentence, row in zip(sentences, vectors @ vectors.T, strict=True):
        print(*(f"{similarity:5.2f}" for similarity in row), "", sentence)

    wanted = encode(evaluate_with_numpy, converted(weights, np.float64), ids, mask)
    np.testing.assert_allclose(vectors, wanted, atol=1e-5)


if __name__ == "__main__":
    main()
