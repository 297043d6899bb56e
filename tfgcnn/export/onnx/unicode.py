"""UTF-8 to normalised code points, as `engine/text/normalise.py` does it.

Most texts are nearly all ASCII, so each step works on only the places of the other characters.
"""

import numpy as np

from tfgcnn.export.onnx.arrays import (
    added,
    bounds_of,
    count,
    cumsum,
    diff,
    full,
    join,
    owners,
    positions,
    ranges,
    sort,
    take,
    where,
)
from tfgcnn.export.onnx.graph import INT64, Value, op
from tfgcnn.export.onnx.tables import by_code, integers
from tfgcnn.inference.unicode import CODES, UnicodeTables

_REPLACEMENT = 0xFFFD
# For a first byte from each of these on: the bytes after it, and the range of the second.
_LEADS = {
    0xC2: (1, 0x80, 0xBF),
    0xE0: (2, 0xA0, 0xBF),
    0xE1: (2, 0x80, 0xBF),
    0xED: (2, 0x80, 0x9F),
    0xEE: (2, 0x80, 0xBF),
    0xF0: (3, 0x90, 0xBF),
    0xF1: (3, 0x80, 0xBF),
    0xF4: (3, 0x80, 0x8F),
    0xF5: (0, 0, 0),
}


def decode(stream: Value, tables: UnicodeTables | None) -> tuple[Value, Value]:
    """Maps int64 [bytes] to its code points, and the places of those that were not ASCII.

    With `tables` it also normalises. A negative number passes as it is.
    The stream must end with one.
    """
    high = where(stream > 0x7F)
    firsts, codes = _characters(stream, high)
    ascii_before = take(high, firsts) - firsts
    codes, bounds = _decomposed(codes, tables) if tables else (codes, positions(join(codes, [0])))
    places = take(ascii_before, owners(bounds)) + positions(codes)
    if tables:
        codes = _with_sorted_marks(codes, places, tables)
    # The ASCII after a character moves back by its bytes, and on by its codes.
    steps = full(count(stream) - count(high) + count(places), 1)
    shifts = join(diff(join(firsts, count(high))), full(count(places), -1))
    sources = cumsum(
        added(steps, join(ascii_before + bounds[:-1], places, [0]), join(shifts, [-1]))
    )
    return op.ScatterElements(take(stream, sources), places, codes), places


def _characters(stream: Value, high: Value) -> tuple[Value, Value]:
    """Returns which of the bytes at `high` start a character, and its code.

    The longest start of a sequence that cannot be finished becomes one U+FFFD.
    """
    leads = np.zeros((256, 3), np.int64)
    for first, row in _LEADS.items():
        leads[first:] = row
    lead, last = take(stream, high), count(stream) - 1
    needed, least, most = (take(integers(column), lead) for column in leads.T)
    codes, goes_on, followers = lead % take([1, 32, 16, 8], needed), needed > 0, []
    for ahead in (1, 2, 3):
        byte = take(stream, op.Min(high + ahead, last))
        low, top = (least, most) if ahead == 1 else (0x80, 0xBF)
        goes_on &= (needed >= ahead) & (byte >= low) & ~(byte > top)
        followers.append(goes_on.cast(INT64))
        codes += followers[-1] * (codes * 63 + (byte - 0x80))
    whole = op.Equal(followers[0] + followers[1] + followers[2], op.Max(needed, 1))
    taken = [join([0] * ahead, some)[:-ahead] for ahead, some in enumerate(followers, 1)]
    firsts = where(op.Equal(taken[0] + taken[1] + taken[2], 0))
    return firsts, take(op.Where(whole, codes, _REPLACEMENT), firsts)


def _decomposed(codes: Value, tables: UnicodeTables) -> tuple[Value, Value]:
    """Returns each code's replacement, as a ragged array."""
    replaced, starts, pool = tables.replaced, tables.starts, tables.pool
    numbers = np.zeros(CODES, np.int32)
    numbers[replaced] = 1 + np.arange(len(replaced))
    number, sizes = by_code(numbers, codes), integers(np.r_[1, np.diff(starts)])
    # A character with no replacement is copied from the input, which goes after the pool.
    firsts = op.Where(number > 0, take(bounds_of(sizes) - 1, number), len(pool) + positions(codes))
    sources, bounds = ranges(firsts, take(sizes, number))
    return take(join(integers(pool), codes), sources), bounds


def _with_sorted_marks(codes: Value, places: Value, tables: UnicodeTables) -> Value:
    ranks = np.zeros(CODES, np.int32)
    ranks[tables.marks] = tables.mark_classes
    rank = by_code(ranks, codes)
    marks = where(rank > 0)
    # This number is shared by adjacent marks, and rises from one run to the next.
    run = take(places, marks) - positions(marks)
    _, order = sort(run * 256 + take(rank, marks))
    return op.ScatterElements(codes, marks, take(codes, take(marks, order)))
