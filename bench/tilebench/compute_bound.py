"""TileBench's 12 products, convolutions, attentions and sorts."""

import functools
import itertools
import math
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.attention.flex_attention import create_block_mask, flex_attention

from .case import (
    F16_F32,
    F32,
    FLOATS,
    Inputs,
    Operator,
    Peer,
    normal,
    normals,
    uniform,
)

TENSOR_CORE_SUMS = 5e-4  # they truncate as they add
LAYOUT_BLOCK = 64
BAND_BLOCKS = 3


def factors(dtype: torch.dtype, *size: int, scale: float = 1) -> Inputs:
    *batch, m, n, k = size
    return {
        "x": (torch.randn(*batch, m, k) * scale).to(dtype),
        "other": (torch.randn(*batch, k, n) * scale).to(dtype),
    }


def column_major(matrix: Tensor) -> Tensor:
    return matrix.t().contiguous().t()


def product(x: Tensor, other: Tensor, one: Tensor | None = None) -> Tensor:
    if x.dtype != torch.float8_e4m3fn:
        return x @ other
    return torch._scaled_mm(x, column_major(other), one, one, out_dtype=x.dtype)


def with_scale(**inputs: Tensor) -> Inputs:
    return {**inputs, "one": torch.ones((), device=inputs["x"].device)}


def packed_factors(dtype: torch.dtype, m: int, n: int, k: int) -> Inputs:
    return {
        "x": torch.randint(-64, 65, (m, k), dtype=dtype),
        "packed": torch.randint(256, (k // 4, n), dtype=torch.uint8),
    }


def unpack(packed: Tensor) -> Tensor:
    return torch.cat([packed >> shift & 3 for shift in (0, 2, 4, 6)]).to(torch.int8) - 1


def integer_product(x: Tensor, weights: Tensor) -> Tensor:
    return torch._int_mm(x, weights)


def _on_tensor_cores(name: str, family: str, *fields: Any, **more: Any) -> Operator:
    usual: dict[str, Any] = {"tensor_cores": True, "tolerance": TENSOR_CORE_SUMS}
    return Operator(name, family, *fields, **usual | more)


def _product(name: str, *fields: Any, family: str = "product", **more: Any) -> Operator:
    return _on_tensor_cores(name, family, *fields, flops=lambda *size: 2 * math.prod(size), **more)


PRODUCTS = (
    _product(
        "matmul_fp32_fp16_fp8",
        ("float32", "float16", "float8_e4m3fn"),
        ((4096, 4096, 1024), (4096, 4096, 20480)),
        lambda dtype, m, n, k: factors(dtype, m, n, k, scale=k**-0.5),
        product,
        peers=(
            Peer("eager", product, arrange=with_scale),
            Peer("compiled", product, compiled=True, arrange=with_scale),
        ),
    ),
    _product("batched_matmul", FLOATS, ((32, 32, 32, 32), (32, 640, 640, 640)), factors, product),
    _product("streamk_matmul", FLOATS, ((1024, 4096, 4096), (8192, 28672, 4096)), factors, product),
    _product(
        "matmul_int8",
        ("int8",),
        ((2048, 2048, 1024), (2048, 2048, 20480)),
        packed_factors,
        lambda x, packed: x.double() @ unpack(packed).double(),
        family="packed product",
        peers=(
            Peer(
                "_int_mm by columns",
                integer_product,
                arrange=lambda x, packed: {"x": x, "weights": column_major(unpack(packed))},
            ),
            Peer(
                "_int_mm by rows",
                integer_product,
                arrange=lambda x, packed: {"x": x, "weights": unpack(packed)},
            ),
        ),
        outputs={"y": "int32"},
    ),
)


def image_and_filter(dtype: torch.dtype, channels: int, *extents: int) -> Inputs:
    weight = normal(dtype, channels, channels, *[3] * len(extents))
    return {"x": normal(dtype, 1, channels, *extents), "weight": weight}


def convolve(x: Tensor, weight: Tensor) -> Tensor:
    by_rank = {3: functional.conv1d, 4: functional.conv2d, 5: functional.conv3d}
    return by_rank[x.ndim](x, weight, padding=1)


def convolve_by_taps(x: Tensor, weight: Tensor) -> Tensor:
    """In float64, products are far faster than cuDNN's convolutions."""
    extents = x.shape[2:]
    padded = functional.pad(x[0], (1, 1) * len(extents))
    y = torch.zeros_like(x)
    for tap in itertools.product(range(3), repeat=len(extents)):
        window = (slice(start, start + extent) for start, extent in zip(tap, extents, strict=True))
        y[0].flatten(1).addmm_(weight[:, :, *tap], padded[:, *window].flatten(1))
    return y


CONVOLUTIONS = tuple(
    _on_tensor_cores(
        name,
        "convolution",
        F16_F32,
        sizes,
        image_and_filter,
        convolve,
        exact=convolve_by_taps,
        options={"padding": 1},
        flops=lambda channels, *extents: 2 * channels**2 * math.prod(extents) * 3 ** len(extents),
        tunes=True,
    )
    for name, sizes in {
        "1d_conv": ((128, 131072), (128, 2621440)),
        "2d_conv": ((128, 16, 16), (128, 320, 320)),
        "3d_conv": ((64, 32, 16, 16), (64, 32, 320, 320)),
    }.items()
)


def sampled_rows(length: int) -> Tensor:
    """The first, the last, and others at all sorts of places in their tiles."""
    return torch.tensor([0, *range(1, length, length // 61 | 1), length - 1])


def sample_queries(array: Tensor) -> Tensor:
    return array[:, :, sampled_rows(array.shape[2])]


def attend_sample(query: Tensor, key: Tensor, value: Tensor, allowed: Any) -> Tensor:
    group = query.shape[1] // key.shape[1]
    key, value = (each.repeat_interleave(group, 1) if group > 1 else each for each in (key, value))
    length = query.shape[2]
    scores = sample_queries(query) @ key.mT / math.sqrt(query.shape[3])
    mask = allowed(None, None, sampled_rows(length)[:, None], torch.arange(length))
    return scores.masked_fill(~mask, -torch.inf).softmax(-1) @ value


def is_causal(batch: Any, head: Any, row: Tensor, column: Tensor) -> Tensor:
    return column <= row


def is_in_band(batch: Any, head: Any, row: Tensor, column: Tensor) -> Tensor:
    return (column <= row) & (row // LAYOUT_BLOCK - column // LAYOUT_BLOCK < BAND_BLOCKS)


def causal_attention(backend: SDPBackend, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    with sdpa_kernel(backend):
        return functional.scaled_dot_product_attention(query, key, value, is_causal=True)


def banded_inputs(
    dtype: torch.dtype, batch: int, heads: int, key_heads: int, length: int, width: int
) -> Inputs:
    blocks = range(length // LAYOUT_BLOCK)
    bands = [blocks[max(0, row + 1 - BAND_BLOCKS) : row + 1] for row in blocks]
    return {
        "query": normal(dtype, batch, heads, length, width),
        **normals("key", "value")(dtype, batch, key_heads, length, width),
        "row_starts": torch.tensor([0, *itertools.accumulate(map(len, bands))], dtype=torch.int32),
        "columns": torch.tensor([*itertools.chain(*bands)], dtype=torch.int32),
    }


def flex_peer(block: int) -> Peer:
    """With the mask made beforehand, as Kiln's layout is."""

    def arrange(query: Tensor, key: Tensor, value: Tensor, **_: Tensor) -> Inputs:
        length = query.shape[2]
        mask = create_block_mask(is_in_band, None, None, length, length, query.device, block)
        tiles = {"BLOCK_M": block, "BLOCK_N": block} if block == LAYOUT_BLOCK else None
        return {"query": query, "key": key, "value": value, "mask": mask, "tiles": tiles}

    return Peer(f"flex_attention, blocks of {block}", flex, compiled=True, arrange=arrange)


def flex(query: Tensor, key: Tensor, value: Tensor, mask: Any, tiles: Any) -> Tensor:
    return flex_attention(query, key, value, block_mask=mask, enable_gqa=True, kernel_options=tiles)


def linear_attention(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    query, key = functional.elu(query) + 1, functional.elu(key) + 1
    return query @ (key.T @ value) / ((query @ key.sum(0))[:, None] + 1e-6)


ROUNDED_PROBABILITIES = 3e-3  # they go to the tensor cores as float16
QUERY_KEY_VALUE = ("query", "key", "value")
ATTENTION = (
    _on_tensor_cores(
        "flash_attention",
        "causal attention",
        ("float16",),
        ((4, 32, 1024, 128), (4, 32, 20480, 128)),
        normals(*QUERY_KEY_VALUE),
        functools.partial(attend_sample, allowed=is_causal),
        # The fourth backend, MATH, would need 100 GB for the scores alone.
        peers=tuple(
            Peer(f"SDPA, {name}", functools.partial(causal_attention, backend))
            for name, backend in {
                "cuDNN": SDPBackend.CUDNN_ATTENTION,
                "flash": SDPBackend.FLASH_ATTENTION,
                "efficient": SDPBackend.EFFICIENT_ATTENTION,
            }.items()
        ),
        sample=sample_queries,
        tolerance=ROUNDED_PROBABILITIES,
        flops=lambda batch, heads, length, width: 2 * batch * heads * length**2 * width,
    ),
    _on_tensor_cores(
        "block_sparse_attention",
        "sparse attention",
        ("float16",),
        ((2, 8, 2, 512, 128), (2, 8, 2, 10240, 128)),
        banded_inputs,
        lambda query, key, value, **_: attend_sample(query, key, value, is_in_band),
        peers=(flex_peer(LAYOUT_BLOCK), flex_peer(128)),
        sample=sample_queries,
        tolerance=ROUNDED_PROBABILITIES,
        flops=lambda batch, heads, _, length, width: (
            4 * batch * heads * length * width * LAYOUT_BLOCK * (BAND_BLOCKS - 0.5)
        ),
    ),
    _on_tensor_cores(
        "linear_self_attention",
        "linear attention",
        F32,
        ((1024, 32), (10000, 256)),
        lambda dtype, *shape: {name: uniform(dtype, -3, 3, *shape) for name in QUERY_KEY_VALUE},
        linear_attention,
        flops=lambda length, width: 4 * length * width**2,
    ),
)

SORTS = tuple(
    Operator(name, "sort", dtypes, sizes, inputs, lambda x: x.sort().values, tolerance=0)
    for name, dtypes, sizes, inputs in (
        ("bitonic_sort", F16_F32, ((500_000,), (10_000_000,)), normals("x")),
        (
            "radix_sort",
            ("int32",),
            ((1_000_000,), (20_000_000,)),
            lambda dtype, length: {"x": torch.randint(2**31 - 1, (length,), dtype=dtype)},
        ),
    )
)

OPERATORS = (*PRODUCTS, *CONVOLUTIONS, *ATTENTION, *SORTS)
