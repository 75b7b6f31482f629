"""The functions of linalg that can fail for their elements.

Each runs at once and in a call of its own, so that it raises at its line and spoils nothing else.
"""

from typing import Any

import numpy as np

from .._call import evaluate
from .._errors import InvalidError, LimitError, NoMemoryError, NotFoundError, ProgramError
from . import _core
from ._fallback import has_the_say, in_numpy
from ._native import NATIVE, numpy_function

_NUMPYS_WORDS = {
    "a matrix is singular": "Singular matrix",
    "a matrix is not positive definite": "Matrix is not positive definite",
}


def _run(name: str, operands: dict[str, Any], **options: bool) -> Any:
    if any(map(has_the_say, operands.values())):
        return in_numpy(numpy_function(name), *operands.values(), **options)
    device = next(
        (x.device for x in operands.values() if isinstance(x, _core.Array._subclass)), None
    )
    inputs = {
        key: _core.readable(NATIVE["asarray"](x, device=device)) for key, x in operands.items()
    }
    words = [*inputs, *(f"{key}={value}" for key, value in options.items())]
    try:
        return _core.adopted(evaluate(f"{name}({', '.join(words)})", inputs))
    except InvalidError as error:
        if message := _NUMPYS_WORDS.get(str(error).rpartition("(): ")[2]):
            raise np.linalg.LinAlgError(message) from None
        raise
    except (LimitError, NoMemoryError, NotFoundError, ProgramError):
        pass  # too large, no library, or a mistake for which NumPy has an exception
    return in_numpy(numpy_function(name), *operands.values(), **options)


def cholesky(a: Any, /, *, upper: bool = False) -> Any:
    return _run("linalg.cholesky", {"a": a}, upper=bool(upper))


def inv(a: Any) -> Any:
    return _run("linalg.inv", {"a": a})


def solve(a: Any, b: Any) -> Any:
    return _run("linalg.solve", {"a": a, "b": b})


NATIVE.update({f"linalg.{function.__name__}": function for function in (cholesky, inv, solve)})
