"""Calls that take long, and calls that fail."""

import contextlib

import numpy as np
import pytest

from .binding import KilnError


def endless_call(connection):
    """The arguments of a sum that needs little memory, and minutes on a GPU."""
    x = connection.zeros(2**16, np.float32, "device")
    repeated = np.lib.stride_tricks.as_strided(x, (2**30, 2**16), (0, 4))
    return "sum(x * x)", {"x": repeated}, {"out": connection.zeros((), np.float32, "device")}


@contextlib.contextmanager
def fails(status, words):
    with pytest.raises(KilnError, match=words) as caught:
        yield
    assert caught.value.status == status, caught.value
