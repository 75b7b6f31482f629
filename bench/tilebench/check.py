"""Comparing results with a float64 reference."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from .case import GPU, Case, Inputs, as_tuple

TF32_OPERANDS = 5e-3  # each keeps 10 bits, and the worst of 10^8 results is 6 deviations out
FLOAT8_SUMS = 1e-2  # the tensor cores keep about 14 bits while they add these


def reference(case: Case, inputs: Inputs) -> tuple[Tensor, ...]:
    def widen(value: object) -> object:
        if not isinstance(value, Tensor):
            return value
        return value.double() if value.is_floating_point() else value.clone()

    formula = case.operator.exact or case.operator.formula
    with GPU:
        return as_tuple(formula(**{name: widen(value) for name, value in inputs.items()}))


def _tolerance(case: Case) -> float:
    if case.uses_tf32:
        return TF32_OPERANDS
    return FLOAT8_SUMS if case.dtype.startswith("float8") else case.operator.tolerance


def _comparable(case: Case, result: Tensor) -> Tensor:
    return (case.operator.sample(result) if case.operator.sample else result).double()


def _share_of_bound(case: Case, result: Tensor, exact: Tensor) -> float:
    got, tolerance = _comparable(case, result), _tolerance(case)
    if got.shape != exact.shape:
        return math.inf
    if not (result.is_floating_point() and tolerance):
        return 0 if bool((got == exact).all()) else math.inf
    info = torch.finfo(result.dtype)
    row_size = torch.linalg.vector_norm(exact, dim=-1, keepdim=True) / math.sqrt(exact.shape[-1])
    bound = exact.abs().mul_(info.eps / 2 + tolerance)
    bound += tolerance * row_size + info.smallest_normal * info.eps / 2
    worst = float((got - exact).abs_().div_(bound).max())
    return math.inf if math.isnan(worst) else worst


def find_fault(case: Case, results: Sequence[Tensor], exact: Sequence[Tensor]) -> str | None:
    """None, or what is wrong.

    Each element may be off by one rounding to its dtype, and by the case's tolerance times the sum
    of its own size and its row's root mean square. Integers, and floats that only move, are exact.
    """
    for name, result, expected in zip(case.operator.outputs, results, exact, strict=True):
        if (share := _share_of_bound(case, result, expected)) > 1:
            return f"{name} is off by {share:.3g} times the bound"
    return None


def does_the_job(case: Case, result: Tensor, exact: Tensor) -> bool:
    """A loose test, for peers, which may round after every step."""
    got, exact = _comparable(case, result), exact.double()
    allowed = 0.25 if case.dtype.startswith("float8") else 0.02
    return got.shape == exact.shape and bool((got - exact).norm() <= allowed * exact.norm())
