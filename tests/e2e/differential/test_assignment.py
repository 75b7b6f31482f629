"""Statements that change arrays, against NumPy itself."""

import os

import pytest

from .changes import changing_case

SEEDS = range(*map(int, os.environ.get("KILN_TEST_SEEDS", "0:200").split(":")))
REFUSALS = ("may share memory", "through this view")


def check_or_refuse(rig, case):
    """Gives whether it ran."""
    try:
        rig.check(case)
    except AssertionError as error:
        if not any(words in str(error) for words in REFUSALS):
            raise
        return False
    return True


@pytest.mark.parametrize("first", SEEDS[::20])
def test_random_views_assignments_and_reads(rig, first):
    ran = [check_or_refuse(rig, changing_case(seed)) for seed in range(first, first + 20)]
    assert sum(ran) >= 16
