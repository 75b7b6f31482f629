"""PyTorch's side of a case."""

import contextlib
import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from .case import Case, Formula, Inputs, Peer
from .timer import Timer, medians


class _OnlyCompilingError(Exception):
    pass


class Peers:
    """torch.compile chooses among its kernels by timing them at their first call. So compiling,
    which many processes do at once, stops short of that call."""

    def __init__(self, cache: Path, timer: Timer) -> None:
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(cache.resolve())
        os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
        os.environ["TRITON_STORE_BINARY_ONLY"] = "1"
        from torch._inductor.compile_fx import compile_fx  # which reads those
        from torch._inductor.runtime.benchmarking import benchmarker

        def milliseconds(work: Callable[[], object], **_: object) -> float:
            work()
            return medians({"": timer.sampler(work)})[""] / 1000

        # Its own timer counts gaps between launches, and at times picks a kernel 25% slower.
        benchmarker.benchmark_gpu = milliseconds
        torch._dynamo.config.recompile_limit = 256
        torch.backends.cudnn.benchmark = True
        self._only_compiling = False

        def inductor(graph: Any, example_inputs: Any) -> Formula:
            return functools.partial(self._run, compile_fx(graph, example_inputs))

        self._compile = functools.cache(
            lambda formula: torch.compile(formula, backend=inductor, fullgraph=True, dynamic=False)
        )

    def _run(self, compiled: Formula, *arguments: Any) -> Any:
        if self._only_compiling:
            raise _OnlyCompilingError
        return compiled(*arguments)

    def call(self, case: Case, peer: Peer, inputs: Inputs) -> Callable[[], Any]:
        torch.backends.cuda.matmul.allow_tf32 = case.uses_tf32
        torch.backends.cudnn.allow_tf32 = case.uses_tf32
        formula = self._compile(peer.formula) if peer.compiled else peer.formula
        return functools.partial(formula, **peer.arrange(**inputs))

    def prepare(self, case: Case, peer: Peer, inputs: Inputs) -> None:
        """Compiles it, or has its libraries loaded."""
        if case.operator.tunes and not peer.compiled:
            # cuDNN keeps the choice that it makes for a shape, and the GPU is busy now.
            inputs = {**inputs, "x": inputs["x"][..., :8].contiguous()}
        self._only_compiling = True
        try:
            with contextlib.suppress(_OnlyCompilingError):
                self.call(case, peer, inputs)()
        finally:
            self._only_compiling = False
