"""Keeping a spreadsheet from running or changing the cells of a table that we wrote.

Such a cell gets a ' before it, which makes it text.
"""

import re
from collections.abc import Callable

from tfgcnn.data.columns.profile import NUMBER

_MONTH = (
    "jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    "|sep(?:t(?:ember)?)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?"
)
# What some spreadsheet, in some country, takes for a number, a sum of money, a date or a time.
_NUMERIC = re.compile(
    rf"(?=\D*+\d)(?:[\d\s.,:/%()+$€£¥-]|{_MONTH}|(?<=[\d.])[et](?=[+-]?\d)|(?<=[\d ])[ap]m?\b)++",
    re.IGNORECASE,
)
# Those that it writes back as they were. Longer ones come back as 1.23457E+11, or rounded.
_PLAIN_NUMBER = re.compile(r"(?!-0$)(?=.{1,11}$)-?(0|[1-9][0-9]*)(\.[0-9]*[1-9])?")
_KEYWORD = re.compile(
    r"\s*(true|false|#(N/A|NAME\?|(NULL|DIV/0|VALUE|REF|NUM)!))\s*", re.IGNORECASE
)


def is_formula(cell: str) -> bool:
    return cell.lstrip().startswith(("=", "+", "-", "@")) and not NUMBER.fullmatch(cell.strip())


def is_reformatted(cell: str) -> bool:
    """Whether it would be saved as another number or date, as 007, 1.10, 1e5 and 1-2 are."""
    return bool(_NUMERIC.fullmatch(cell)) and not _PLAIN_NUMBER.fullmatch(cell)


def is_at_risk(cell: str) -> bool:
    """Whether a spreadsheet would run it, or change it in any way."""
    return is_formula(cell) or is_reformatted(cell) or bool(_KEYWORD.fullmatch(cell))


def escaped(cell: str, needs_it: Callable[[str], bool] = is_formula) -> str:
    """A cell that only looks escaped gets a mark too, so that `unescaped` gives back any cell."""
    return "'" + cell if needs_it(cell) or _looks_escaped(cell) else cell


def unescaped(cell: str) -> str:
    return cell[1:] if _looks_escaped(cell) else cell


def _looks_escaped(cell: str) -> bool:
    return cell.startswith("'") and is_at_risk(cell.lstrip("'"))
