"""Scans and selections that are long enough to be cut into slices and batches. Each program makes
its data and counts its mistakes on the device."""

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
        "count_nonzero(bincount(int32(arange(3 * 10**8) % 1000), minlength=1000) != 3 * 10**5)",
        "i = arange(3 * 10**6); x = int32(i[:, None] + arange(52))\n"
        "count_nonzero(index_copy(-x, i[:0:-1], x[1:])[:0:-1] != x[1:])",
    ],
    ids=range(9),
)
def test_no_element_is_wrong(stream, program):
    assert stream.evaluate(program)["out"] == 0
