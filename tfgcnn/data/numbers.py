"""Reading numbers as people write them: with a decimal point or comma, and thousands grouped."""

import math
import re
from collections.abc import Iterable

from tfgcnn.data.profile import NUMBER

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
    cell = _tidy(cell)
    doubtful, grouped = _DOUBTFUL.fullmatch(cell), _GROUPED.fullmatch(cell)
    if grouped and not (doubtful and doubtful[1] in marks):
        cell = cell.replace(grouped["group"], "")
    return plain_number(cell)


def is_doubtful(cell: str) -> bool:
    return bool(_DOUBTFUL.fullmatch(_tidy(cell)))


def decimal_marks(cells: Iterable[str], known: str = "") -> str:
    """The marks that a column uses, or else the `known` ones. Empty if they cannot be told."""
    shown, doubtful, whole = set(), set(), False
    for cell in filter(None, map(_tidy, cells)):
        if found := _DOUBTFUL.fullmatch(cell):
            doubtful.add(found[1])
        elif (found := _GROUPED.fullmatch(cell)) and found["group"] in _OTHER:
            shown.add(_OTHER[found["group"]])
        elif not math.isnan(number_in(cell, "")):
            shown.update(marks := [mark for mark in _OTHER if mark in cell])
            whole = whole or not marks
    if shown:
        return "".join(sorted(shown))
    if doubtful == {","} and "," in known:
        return ","
    if doubtful == {"."} and known == ",":
        return "" if whole else "."
    if "," not in doubtful:
        return "."
    # Among numbers with their thousands grouped, some would be under a thousand.
    return "" if whole or "." in doubtful else ","


def _tidy(cell: str) -> str:
    return cell.strip().replace("\u2212", "-")
