"""Finding label columns that are known by their values: numbers, or a column for each label."""

import math
from collections.abc import Callable, Sequence

from tfgcnn.data.columns.numbers import number_in, plain_number
from tfgcnn.data.columns.profile import NAMES, Profile, folded
from tfgcnn.data.formats.table import Table

_MARKS = {
    **dict.fromkeys(("true", "yes", "y", "x"), 1.0),
    **dict.fromkeys(("false", "no", "n", ""), 0.0),
}
# How far a row's probabilities may be from a sum of 1, as when they were rounded.
SLACK = 0.05


def fields_of(header: Sequence[str], name: str) -> list[int]:
    """The columns `name.LABEL`, which an object of that name in a record becomes."""
    start = f"{name}.".casefold()
    return [number for number, cell in enumerate(header) if cell.casefold().startswith(start)]


def mark_in(cell: str) -> float | None:
    """1 for yes, 0 for no, or None."""
    mark = _MARKS.get(cell.strip().casefold(), plain_number(cell))
    return mark if mark in (0, 1) else None


def marked_columns(table: Table, free: Sequence[int]) -> list[int]:
    """Those of zeros and ones, or empty so far. A few other cells are for the reader to name."""
    named = [n for n in free if table.header[n].strip()]
    marked = [n for n in named if _share(table, n, lambda cell: mark_in(cell) is not None) > 0.8]
    return marked if any(_filled(table, n) for n in marked) else []


def has_joined_labels(table: Table, column: int, names: Sequence[str]) -> bool:
    joined = any("|" in cell or cell.startswith("[") for cell in _filled(table, column))
    return folded(table.header[column]) in names or (
        joined and not Profile(table.sample, column).wordy
    )


def number_columns(table: Table, free: Sequence[int]) -> list[int]:
    """Those that have mostly numbers, and are no index."""
    return [
        n
        for n in free
        if _filled(table, n)
        and _share(table, n, lambda cell: not math.isnan(number_in(cell, ".,"))) >= 0.5
        and folded(table.header[n]).rpartition(" ")[2] not in ("", "id", "index")
    ]


def _filled(table: Table, column: int) -> list[str]:
    return [cells[column] for cells in table.sample if cells[column].strip()]


def _share(table: Table, column: int, fits: Callable[[str], bool]) -> float:
    cells = _filled(table, column)
    return sum(map(fits, cells)) / len(cells) if cells else 1.0


def probability_columns(table: Table, free: Sequence[int]) -> list[int]:
    """Those of numbers from 0 to 1, if in most rows they add up to 1."""
    values = {n: [plain_number(cells[n].strip() or "0") for cells in table.sample] for n in free}
    found = [n for n in free if any(values[n]) or any(row[n].strip() for row in table.sample)]
    found = [n for n in found if sum(0 <= v <= 1 for v in values[n]) >= 0.9 * len(table.sample)]
    # A 0/1 label beside the probabilities would spoil their sum.
    for columns in (found, [n for n in found if folded(table.header[n]) not in NAMES["label"]]):
        sums = map(sum, zip(*(values[n] for n in columns), strict=True))
        whole = sum(math.isclose(total, 1, abs_tol=SLACK) for total in sums)
        if len(columns) > 1 and whole > len(table.sample) / 2:
            return columns
    return []
