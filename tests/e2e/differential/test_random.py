"""Seeded random programs on random dtypes, shapes, strides and offsets."""

import os

import pytest

from .generator import random_case

# KILN_TEST_SEEDS=1000:6000 hunts further afield.
SEEDS = range(*map(int, os.environ.get("KILN_TEST_SEEDS", "0:200").split(":")))


@pytest.mark.filterwarnings("error:Mean of empty slice")
@pytest.mark.parametrize("seed", SEEDS)
def test_random_program(rig, seed):
    rig.check(random_case(seed))
