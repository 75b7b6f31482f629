"""What the benchmark knows of an operator, and one case of it."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

Inputs = dict[str, Any]  # tensors and numbers, under the names of Kiln's parameters
Formula = Callable[..., Any]  # from inputs by name to a tensor, or a tuple of them

GPU = torch.device("cuda")
F32 = ("float32",)
F16_F32 = ("float16", "float32")
FLOATS = ("float16", "bfloat16", "float32")
FLOATS_INT8 = (*FLOATS, "int8")


@dataclasses.dataclass(frozen=True)
class Peer:
    """One way for PyTorch to do the job."""

    name: str
    formula: Formula
    compiled: bool = False
    arrange: Callable[..., Inputs] = dict  # work on the inputs that is not timed


def both_forms(formula: Formula) -> tuple[Peer, ...]:
    return Peer("eager", formula), Peer("compiled", formula, compiled=True)


@dataclasses.dataclass(frozen=True)
class Operator:
    name: str  # TileBench's, which Kiln accepts too
    family: str
    dtypes: tuple[str, ...]
    sizes: tuple[tuple[int, ...], ...]  # from the smallest to the largest
    inputs: Callable[..., Inputs]  # from a dtype and the numbers of a size
    formula: Formula

    peers: tuple[Peer, ...] = ()  # by default, both forms of `formula`
    exact: Formula | None = None  # for float64 inputs, where `formula` will not do
    sample: Callable[[Tensor], Tensor] | None = None  # the part of the output that `exact` gives
    tolerance: float = 1e-5  # of the arithmetic, before the result is rounded

    # Each output's dtype, if it is not the case's; or the input that it is written over.
    outputs: Mapping[str, str | None] = dataclasses.field(default_factory=lambda: {"y": None})
    in_place: Mapping[str, str] = dataclasses.field(default_factory=dict)
    options: Mapping[str, float] = dataclasses.field(default_factory=dict)  # for Kiln alone
    by_hand: str | None = None  # a program that spells the same thing

    flops: Callable[..., float] | None = None  # from the numbers of a size
    tensor_cores: bool = False  # and so TF32 for float32, on both sides
    tunes: bool = False  # a library times its candidates at the first call
    in_tilebench: bool = True


@dataclasses.dataclass(frozen=True)
class Case:
    operator: Operator
    dtype: str
    size: tuple[int, ...]

    def __str__(self) -> str:
        return f"{self.operator.name}/{self.dtype}/{self.size_text}"

    @property
    def size_text(self) -> str:
        return "x".join(map(str, self.size))

    @property
    def end(self) -> str:
        sizes = self.operator.sizes
        return {sizes[0]: "smallest", sizes[-1]: "largest"}.get(self.size, "between")

    @property
    def uses_tf32(self) -> bool:
        return self.operator.tensor_cores and self.dtype == "float32"

    @property
    def peers(self) -> tuple[Peer, ...]:
        return self.operator.peers or both_forms(self.operator.formula)

    @property
    def options(self) -> Inputs:
        return {**self.operator.options, **({"tf32": True} if self.uses_tf32 else {})}

    @property
    def output_dtypes(self) -> dict[str, str]:
        return {name: dtype or self.dtype for name, dtype in self.operator.outputs.items()}

    def make_inputs(self) -> Inputs:
        torch.manual_seed(0)
        with GPU:
            return self.operator.inputs(getattr(torch, self.dtype), *self.size)


def as_tuple(results: Any) -> tuple[Tensor, ...]:
    return (results,) if isinstance(results, Tensor) else tuple(results)


def normal(dtype: torch.dtype, *shape: int) -> Tensor:
    """Or small integers, whose sums do not wrap."""
    if dtype.is_floating_point:
        return torch.randn(shape, dtype=dtype)
    return torch.randint(-32, 33, shape, dtype=dtype)


def uniform(dtype: torch.dtype, low: float, high: float, *shape: int) -> Tensor:
    return torch.empty(shape, dtype=dtype).uniform_(low, high)


def normals(*names: str) -> Callable[..., Inputs]:
    """For inputs that all have the case's size as their shape."""
    return lambda dtype, *shape: {name: normal(dtype, *shape) for name in names}
