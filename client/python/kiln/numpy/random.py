"""Random numbers. The usual kinds are drawn where they are used, and are not NumPy's for a seed."""

import contextlib
import functools
import operator
from collections.abc import Sequence
from typing import Any, overload

import numpy as np

from ._array import ndarray
from ._core import deliver
from ._fallback import holds_arrays, in_numpy, on_host
from ._native import Sentence, UnsayableError

__all__ = list(np.random.__all__)

Size = int | Sequence[int]
_checker = np.random.default_rng(0)  # its draws are dropped


class Generator:
    """NumPy's generator gives each draw a seed, and draws the kinds that the language lacks."""

    def __init__(self, seed: Any = None) -> None:
        self._host = np.random.default_rng(on_host(seed))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        found = getattr(self._host, name)
        return functools.partial(in_numpy, found) if callable(found) else found

    def _record(self, name: str, *args: Any, **kwargs: Any) -> Any:
        sentence = Sentence()
        with contextlib.suppress(UnsayableError):
            seed = sentence.word(self._host.integers(1 << 64, dtype=np.uint64))
            text = f"random.default_rng({seed}).{sentence.call(name, args, kwargs)}"
            if (drawn := sentence.record(text)) is not None:
                return drawn[...] if drawn._is_scalar else drawn
        return in_numpy(getattr(self._host, name), *args, **kwargs)

    def _draw(self, name: str, *args: Any, size: Any, **kwargs: Any) -> Any:
        are_numbers = not any(map(np.ndim, args))
        if size is None and are_numbers:  # NumPy gives a Python number, which is weak
            return getattr(self._host, name)(*on_host(args), **kwargs)
        if name in ("normal", "integers") and are_numbers and not holds_arrays(args):
            getattr(_checker, name)(*args, **kwargs)  # raises at this line
        if size is not None:
            size = tuple(map(operator.index, size if np.iterable(size) else [size]))
        return self._record(name, *args, size=size, **kwargs)

    def _fill(self, name: str, size: Any, dtype: Any, out: Any) -> Any:
        size = out.shape if size is None and out is not None else size
        return deliver(self._draw(name, size=size, dtype=dtype), out, "no")

    @overload
    def random(self, size: None = None, dtype: Any = ..., out: None = None) -> float: ...
    @overload
    def random(self, size: Size | None = ..., dtype: Any = ..., out: Any = ...) -> ndarray: ...
    def random(self, size: Any = None, dtype: Any = np.float64, out: Any = None) -> Any:
        return self._fill("random", size, dtype, out)

    @overload
    def standard_normal(self, size: None = None, dtype: Any = ..., out: None = None) -> float: ...
    @overload
    def standard_normal(
        self, size: Size | None = ..., dtype: Any = ..., out: Any = ...
    ) -> ndarray: ...
    def standard_normal(self, size: Any = None, dtype: Any = np.float64, out: Any = None) -> Any:
        return self._fill("standard_normal", size, dtype, out)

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
        return self._record("permutation", x if np.ndim(x) else operator.index(x), axis=axis)

    def shuffle(self, x: Any, axis: int = 0) -> None:
        if isinstance(x, ndarray):
            x[...] = self.permutation(x, axis)
        else:
            self._host.shuffle(x, axis)

    def choice(self, a: Any, size: Any = None, *args: Any, **kwargs: Any) -> Any:
        """NumPy picks the positions, so `a` stays where it is."""
        size, args, kwargs = on_host((size, args, kwargs))
        if isinstance(a, ndarray) and a.ndim and len(args) < 3 and "axis" not in kwargs:
            return a[self.choice(len(a), size, *args, **kwargs)].copy()
        return in_numpy(self._host.choice, on_host(a), size, *args, **kwargs)

    def spawn(self, n_children: int) -> list["Generator"]:
        return [*map(Generator, self._host.spawn(n_children))]


class RandomState(np.random.RandomState):
    """NumPy's own would shuffle by swapping views, and so lose rows."""

    def shuffle(self, x: Any) -> None:
        if isinstance(x, ndarray):
            x[...] = x[self.permutation(len(x))]
        else:
            super().shuffle(x)


def default_rng(seed: Any = None) -> Generator:
    return seed if isinstance(seed, Generator) else Generator(seed)


# On NumPy's own state, so that its seed(), get_state() and set_state() serve for every function.
_shared = Generator(np.random.get_bit_generator())  # type: ignore[attr-defined]
random = random_sample = ranf = sample = _shared.random
standard_normal, uniform, normal = _shared.standard_normal, _shared.uniform, _shared.normal
permutation, shuffle = _shared.permutation, _shared.shuffle


def rand(*shape: int) -> Any:
    return random(shape or None)


def randn(*shape: int) -> Any:
    return standard_normal(shape or None)


def randint(low: Any, high: Any = None, size: Any = None, dtype: Any = int) -> Any:
    drawn = _shared.integers(low, high, size, dtype)
    return int(drawn) if dtype is int and isinstance(drawn, np.generic) else drawn


def __getattr__(name: str) -> Any:
    if name.startswith("_"):
        raise AttributeError(name)
    return getattr(_shared if hasattr(np.random.Generator, name) else np.random, name)
