"""What all operators have in common."""

import numpy as np

from support.operators import assert_close, normal, run_operator, wide


def test_a_default_applies_unless_the_parameter_is_given(stream):
    x = normal(7, "float16")
    for given, slope in ({}, 0.01), ({"negative_slope": 3}, 3), ({"negative_slope": 0.5}, 0.5):
        want = np.where(wide(x) > 0, wide(x), wide(x) * slope)
        assert_close(run_operator(stream, "leaky_relu", x=x, **given), want, "float16")
