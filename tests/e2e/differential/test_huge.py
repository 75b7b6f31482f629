"""Arrays of more than 2^32 elements, which are filled and checked on the device.

x[i, j] is a[i] + b[j], so the host can work out any part of any result. The same checks run on a
small array on every device.
"""

import numpy as np
import pytest

from support.binding import buffer_of


class Table:
    def __init__(self, stream, rows, columns, mark):
        rng = np.random.default_rng(2)
        self.stream = stream
        self.mark = mark  # the position at which an index would wrap
        self.a, self.b = (rng.integers(-20, 50, n, np.int8) for n in (rows, columns))
        self.x = self.zeros()
        self.flat = self.x.reshape(-1)
        self.total = columns * int(self.a.sum()) + rows * int(self.b.sum())
        stream.run("a[:, None] + b", {"a": self.a, "b": self.b}, {"out": self.x})

    def zeros(self):
        return self.stream.connection.zeros((self.a.size, self.b.size), np.int8, "device")

    def check(self, y, a, b):
        """That y[i, j] is a[i] + b[j]: all of it on the device, and the likeliest spots here."""
        equal = self.stream.evaluate("count_nonzero(y == a[:, None] + b)", y=y, a=a, b=b)["out"]
        assert equal == y.size
        for first in (0, self.mark // 2 - 500, self.mark - 500, y.size - 1000):
            i, j = np.divmod(np.arange(first, first + 1000), b.size)
            got = self.stream.read(buffer_of(y), first, 1000).view(np.int8)
            np.testing.assert_array_equal(got, a[i] + b[j], f"from element {first}")

    def plant(self, position, value):
        self.stream.write(buffer_of(self.x), position, np.int8(value))


def check_maps(table):
    stream, a, b = table.stream, table.a, table.b
    table.check(table.x, a, b)
    y = table.zeros()
    stream.run("x*3 + 1", {"x": table.flat}, {"out": y.reshape(-1)})
    table.check(y, a * 3 + 1, b * 3)
    stream.run("x[::-1]", {"x": table.flat}, {"out": y.reshape(-1)})
    table.check(y, a[::-1].copy(), b[::-1].copy())
    stream.run("x.T", {"x": table.x}, {"out": y.reshape(b.size, a.size)})
    table.check(y.reshape(b.size, a.size), b, a)


def check_whole_reductions(table):
    stream = table.stream
    assert stream.evaluate("sum(x)", x=table.flat)["out"] == table.total
    skipped = int(table.a[0]) + int(table.b[0])
    assert stream.evaluate("sum(x)", x=table.flat[1:])["out"] == table.total - skipped
    for position, value in [(77, 127), (9001, 127), (5, -128)]:
        table.plant(table.mark + position, value)
    found = stream.evaluate("i = argmax(x); j = argmin(x); top = max(x)", x=table.flat)
    assert found == {"i": table.mark + 77, "j": table.mark + 5, "top": 127}
    backwards = stream.evaluate("argmin(x[::-1])", x=table.x)["out"]
    row, column = divmod(table.mark + 5, table.b.size)
    assert backwards == (table.a.size - 1 - row) * table.b.size + column


def check_rows_and_columns(table):
    a, b = table.a.astype(np.int64), table.b.astype(np.int64)
    rows = table.stream.evaluate("s = sum(x, axis=1); m = max(x, axis=1)", x=table.x)
    np.testing.assert_array_equal(rows["s"], a * b.size + b.sum())
    np.testing.assert_array_equal(rows["m"], a + b.max())
    columns = table.stream.evaluate("s = sum(x, axis=0); m = max(x, axis=0)", x=table.x)
    np.testing.assert_array_equal(columns["s"], b * a.size + a.sum())
    np.testing.assert_array_equal(columns["m"], b + a.max())


def check_segments(table):
    a, b = table.a.astype(np.int64), table.b.astype(np.int64)
    i = np.array([0, 70, table.mark - 9, table.mark + 9, 5, table.mark + 300])
    rows, columns = np.divmod(np.append(i, table.x.size), b.size)
    before = np.cumsum([0, *(a * b.size + b.sum())])[rows] + np.cumsum([0, *b])[columns]
    expected = np.diff(before + np.append(a, 0)[rows] * columns)
    expected[3] = a[rows[3]] + b[columns[3]]
    got = table.stream.evaluate("add.reduceat(x, i)", x=table.flat, i=i)["out"]
    np.testing.assert_array_equal(got, expected)


CHECKS = [check_maps, check_whole_reductions, check_rows_and_columns, check_segments]


@pytest.mark.gpu
@pytest.mark.parametrize("check", CHECKS)
def test_more_than_2_to_the_32_elements(stream, check):
    check(Table(stream, 65_601, 65_539, mark=2**32))


@pytest.mark.parametrize("check", CHECKS)
def test_the_same_checks_on_a_small_array(stream, check):
    check(Table(stream, 301, 257, mark=2**16))
