"""Reading numbers as people write them: with a decimal point or comma, and thousands grouped."""

import math
import re
from collections.abc import Iterable

from tfgcnn.data.columns.profile import NUMBER
from tfgcnn.data.formats.table import Exact

_OTHER = {".": ",", ",": "."}
# A thousand and something, or one and a fraction: only the rest of its column can tell.
_DOUBTFUL = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}", re.ASCII)
_GROUPED = re.compile(
    r"[+-]?[1-9]\d{0,2}(?P<group>[.,' \xa0\u202f])\d{3}(?:(?P=group)\d{3})*"
    r"(?:(?!(?P=group))[.,]\d+)?",
    re.ASCII,
)


def plain_number(cell: str) -> float:
    """Takes a point or a comma for the decimal mark. Anything else is NaN."""
    return float(cell.replace(",", ".")) if NUMBER.fullmatch(cell) else math.nan


def number_in(cell: str, marks: str) -> float:
    """`marks` are the column's decimal marks. What is not a number is NaN."""
    if isinstance(cell, Exact):
        return plain_number(cell)
    cell = _tidy(cell)
    doubtful, grouped = _DOUBTFUL.fullmatch(cell), _GROUPED.fullmatch(cell)
    if grouped and not (doubtful and doubtful[1] in marks):
        cell = cell.replace(grouped["group"], "")
    return plain_number(cell)


def is_doubtful(cell: str) -> bool:
    return bool(_DOUBTFUL.fullmatch(_tidy(cell))) and not isinstance(cell, Exact)


def decimal_marks(cells: Iterable[str], known: str = "") -> str:
    """The marks that a column uses, or else the `known` ones. Empty if they cannot be told."""
    shown, doubtful, whole, last_is_zero = set(), set(), False, set()
    for cell in (_tidy(cell) for cell in cells if cell.strip() and not isinstance(cell, Exact)):
        if found := _DOUBTFUL.fullmatch(cell):
            doubtful.add(found[1])
            last_is_zero.add(cell.endswith("0"))
        elif (found := _GROUPED.fullmatch(cell)) and found["group"] in _OTHER:
            shown.add(_OTHER[found["group"]])
        elif not math.isnan(number_in(cell, "")):
            shown.update(marks := [mark for mark in _OTHER if mark in cell])
            whole = whole or not marks
    if shown or not doubtful:
        return "".join(sorted(shown))
    if doubtful <= set(known):
        return known
    if doubtful == {"."}:
        # What writes 5 for 5.000 would write 1.2 for 1.200.
        return "" if whole and (True in last_is_zero or known) else "."
    # Among grouped thousands, some numbers would be under a thousand, or all would be round.
    return "" if whole or known or "." in doubtful or last_is_zero == {True} else ","


def _tidy(cell: str) -> str:
    return cell.strip().replace("\u2212", "-")
