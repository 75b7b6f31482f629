"""Where a long recording is cut, by the texts of its statements alone.

A loop is cut where it began, and then after whole rounds. So it gives the same program each time,
and an inner loop the same few in each round of the outer one.
"""

import operator
from collections.abc import Sequence

from ._statements import Statement

ENOUGH, MOST = 128, 240  # the lengths at which a recording is looked at

_text_of, _is_assignment = operator.itemgetter(0), operator.itemgetter(2)


def _last_loop(texts: list[str]) -> tuple[int, int] | None:
    """Where the loop that they end in began, and the length of its round."""
    count, last = len(texts), texts[-1]
    for period in range(1, count - ENOUGH // 8):
        if texts[-1 - period] != last:
            continue
        if texts[period:] == texts[:-period]:
            return 0, period
        start = count - max(ENOUGH // 2, 2 * period)
        if start > 0 and texts[start + period :] == texts[start:-period]:
            while texts[start - 1] == texts[start - 1 + period]:
                start -= 1
            return start, period
    return None


def _after_write(statements: Sequence[Statement], least: int) -> int:
    """The first cut from `least` on that follows a write, where few values are held; or 0."""
    try:
        return least + operator.indexOf(map(_is_assignment, statements[least - 1 :]), True)
    except ValueError:
        return 0


def count_to_send(statements: Sequence[Statement]) -> int:
    """0 if it is to grow further."""
    count, texts = len(statements), [*map(_text_of, statements)]
    if not (loop := _last_loop(texts)):
        if count < MOST and _last_loop(texts[::-1]):
            return 0  # one has just ended, and the next may have begun
        return _after_write(statements, ENOUGH * 3 // 4) or count * (count >= MOST)
    start, period = loop
    if end := _after_write(statements, start + period):
        start = end - period
    return start or count - count % period
