"""For the tests of kiln.numpy."""

import contextlib

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import kiln
import kiln.numpy as knp


@pytest.fixture
def strict():
    before = knp.set_strict(True)
    yield
    knp.set_strict(before)
    with contextlib.suppress(kiln.Error):  # the test's own daemon may have gone
        knp.synchronize()


def same(found, expected):
    assert type(found) is knp.ndarray
    assert_array_equal(np.asarray(found), expected, strict=True)
