"""Scans and selections whose programs make their data, and count their mistakes, on the device."""

import pytest

SUMS = """
x = int32(arange({rows} * {width}) % 1001).reshape({rows}, {width})
y = cumsum(x, {axis}, int32).swapaxes(0, {axis}); x = x.swapaxes(0, {axis})
count_nonzero(y[1:] - y[:-1] != x[1:]) + count_nonzero(y[0] != x[0])
"""
SHUFFLED = "x = int32((arange({width}) * 7919 + arange({rows})[:, None]) % {width})\n"
TOP = (
    SHUFFLED
    + """values, places = topk(x, {k})
wrong = (places * 7919 + arange({rows})[:, None]) % {width} != values
count_nonzero(wrong | (values != {width} - 1 - arange({k})))
"""
)
SORTED = SHUFFLED + "count_nonzero(sort(x) != arange({width}))"
COUNTS = "count_nonzero(bincount(int32(arange({bins} * {each}) % {bins}), None, {bins}) != {each})"
SCATTER = """
i = arange({rows}); x = int32(i[:, None] + arange(52))
count_nonzero(index_copy(-x, i[:0:-1], x[1:])[:0:-1] != x[1:])
"""


@pytest.mark.gpu
@pytest.mark.parametrize(
    "program",
    [
        SUMS.format(rows=1, width=2**28 + 5, axis=1),
        SUMS.format(rows=3, width=50_000_001, axis=1),
        SUMS.format(rows=5000, width=30_001, axis=0),
        TOP.format(rows=700, width=100_003, k=40),
        TOP.format(rows=1_100_000, width=64, k=2),
        SORTED.format(rows=7000, width=10_001),
        SORTED.format(rows=3, width=5_000_001),
        COUNTS.format(bins=1000, each=300_000),
        SCATTER.format(rows=3_000_000),
    ],
    ids=range(9),
)
def test_calls_that_are_cut_into_slices_and_batches(stream, program):
    assert stream.evaluate(program)["out"] == 0


@pytest.mark.sanitize
@pytest.mark.parametrize(
    "program",
    [
        SUMS.format(rows=3, width=5001, axis=1),
        SUMS.format(rows=101, width=7, axis=0),
        TOP.format(rows=2, width=20_001, k=40),
        TOP.format(rows=9, width=64, k=2),
        SORTED.format(rows=2, width=10_001),
        COUNTS.format(bins=1001, each=7),
        COUNTS.format(bins=60_001, each=1),
        SCATTER.format(rows=30),
    ],
    ids=range(8),
)
def test_a_small_call_of_each_kernel(stream, program):
    assert stream.evaluate(program)["out"] == 0
