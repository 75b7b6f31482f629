"""What the functions of kiln.ops share."""

from collections.abc import Sequence
from typing import Any, TypedDict

import numpy as np

from ._call import Output, Timings, evaluate


class Options(TypedDict, total=False):
    """The keywords that every operator takes, as evaluate() does."""

    out: Output | Sequence[Output | None] | None
    device: str | None
    timings: Timings | None


def optional(**scalars: Any) -> dict[str, Any]:
    """Those that were given, of the scalars whose default is None."""
    return {key: value for key, value in scalars.items() if value is not None}


def run(
    name: str,
    results: tuple[str, ...],
    arrays: dict[str, Any],
    scalars: dict[str, Any],
    options: Options,
) -> Any:
    """An array of None is left out. Gives the one result, or a tuple of them."""
    if unknown := options.keys() - Options.__optional_keys__:
        hint = "; did you mean 'dim'?" if min(unknown) == "axis" and "dim" in scalars else ""
        raise TypeError(f"{name}() got an unexpected keyword argument {min(unknown)!r}{hint}")
    inputs = {key: value for key, value in arrays.items() if value is not None}
    for key, value in scalars.items():
        # None does not ask for the default: to PyTorch it can mean more, such as all dimensions.
        if value is None or isinstance(value, str):
            raise TypeError(f"the {key!r} of {name}() must be a number or a bool, not {value!r}")
        is_numpy_scalar = isinstance(value, np.generic | np.ndarray) and not value.ndim
        inputs[key] = value.item() if is_numpy_scalar else value

    out = options.get("out")
    given: dict[str, Output] = {}
    if out is not None:
        places = out if isinstance(out, Sequence) else (out,)
        if len(places) != len(results):
            raise TypeError(f"the `out` of {name}() needs an array or None for each of {results}")
        given = {key: at for key, at in zip(results, places, strict=True) if at is not None}
    device, timings = options.get("device"), options.get("timings")
    found = evaluate(name, inputs, out=given, results=results, device=device, timings=timings)
    return tuple(found.values()) if len(results) > 1 else found[results[0]]
