"""Random numbers. The usual kinds are drawn where they are used, and are not NumPy's for a seed."""

import functools
from collections.abc import Sequence
from typing import Any, overload

import numpy as np

from ._array import ndarray
from ._core import as_array
from ._fallback import in_numpy
from ._native import Sentence, UnsayableError

Size = int | Sequence[int]


class Generator:
    """NumPy's generator gives each draw a seed, and draws the kinds that the language lacks."""

    def __init__(self, seed: Any = None) -> None:
        self._host = np.random.default_rng(seed)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        found = getattr(self._host, name)
        return functools.partial(in_numpy, found) if callable(found) else found

    def _draw(self, name: str, *args: Any, **kwargs: Any) -> Any:
        sentence = Sentence()
        # With no size NumPy gives a Python number, which is weak.
        if kwargs.get("size", ()) is not None:
            try:
                seed = sentence.word(self._host.integers(1 << 64, dtype=np.uint64))
                text = f"random.default_rng({seed}).{sentence.call(name, args, kwargs)}"
                if (drawn := sentence.record(text, may_be_scalar=False)) is not None:
                    return drawn
            except UnsayableError:
                pass
        return in_numpy(getattr(self._host, name), *args, **kwargs)

    @overload
    def random(self, size: None = None, dtype: Any = ...) -> float: ...
    @overload
    def random(self, size: Size, dtype: Any = ...) -> ndarray: ...
    def random(self, size: Any = None, dtype: Any = np.float64) -> Any:
        return self._draw("random", size=size, dtype=dtype)

    @overload
    def standard_normal(self, size: None = None, dtype: Any = ...) -> float: ...
    @overload
    def standard_normal(self, size: Size, dtype: Any = ...) -> ndarray: ...
    def standard_normal(self, size: Any = None, dtype: Any = np.float64) -> Any:
        return self._draw("standard_normal", size=size, dtype=dtype)

    @overload
    def uniform(self, low: Any = ..., high: Any = ..., size: None = None) -> Any: ...
    @overload
    def uniform(self, low: Any = ..., high: Any = ..., size: Size = ...) -> ndarray: ...
    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        return self._draw("uniform", low, high, size=size)

    @overload
    def normal(self, loc: Any = ..., scale: Any = ..., size: None = None) -> Any: ...
    @overload
    def normal(self, loc: Any = ..., scale: Any = ..., size: Size = ...) -> ndarray: ...
    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        return self._draw("normal", loc, scale, size=size)

    @overload
    def integers(
        self, low: Any, high: Any = ..., size: None = None, dtype: Any = ..., endpoint: bool = ...
    ) -> Any: ...
    @overload
    def integers(
        self, low: Any, high: Any = ..., size: Size = ..., dtype: Any = ..., endpoint: bool = ...
    ) -> ndarray: ...
    def integers(
        self,
        low: Any,
        high: Any = None,
        size: Any = None,
        dtype: Any = np.int64,
        endpoint: bool = False,
    ) -> Any:
        return self._draw("integers", low, high, size=size, dtype=dtype, endpoint=endpoint)

    def permutation(self, x: Any, axis: int = 0) -> Any:
        return self._draw("permutation", as_array(x) if np.ndim(x) else int(x), axis=axis)

    def shuffle(self, x: Any, axis: int = 0) -> None:
        if isinstance(x, ndarray):
            x[...] = self.permutation(x, axis)
        else:
            self._host.shuffle(x, axis)


def default_rng(seed: Any = None) -> Generator:
    return seed if isinstance(seed, Generator) else Generator(seed)


# On NumPy's own state, so that its seed(), get_state() and set_state() serve for every function.
_shared = Generator(np.random.get_bit_generator())  # type: ignore[attr-defined]
random = random_sample = _shared.random
standard_normal, uniform, normal = _shared.standard_normal, _shared.uniform, _shared.normal
permutation, shuffle = _shared.permutation, _shared.shuffle


def rand(*shape: int) -> Any:
    return random(shape or None)


def randn(*shape: int) -> Any:
    return standard_normal(shape or None)


def randint(low: Any, high: Any = None, size: Any = None, dtype: Any = np.int64) -> Any:
    return _shared.integers(low, high, size, dtype)


def __getattr__(name: str) -> Any:
    if name.startswith("_"):
        raise AttributeError(name)
    return getattr(_shared if hasattr(np.random.Generator, name) else np.random, name)
