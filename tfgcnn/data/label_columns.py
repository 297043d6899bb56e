"""Finding label columns that are known by their values: numbers, or a column for each label."""

import math
from collections.abc import Sequence

from tfgcnn.data.numbers import plain_number
from tfgcnn.data.profile import NAMES, folded
from tfgcnn.data.table import Table

MARKS = {
    **dict.fromkeys(("1", "1.0", "1,0", "true", "yes", "x"), 1.0),
    **dict.fromkeys(("0", "0.0", "0,0", "false", "no", ""), 0.0),
}
# How far a row's probabilities may be from a sum of 1, as when they were rounded.
SLACK = 0.05


def fields_of(header: Sequence[str], name: str) -> list[int]:
    """The columns `name.LABEL`, which an object of that name in a record becomes."""
    start = f"{name}.".casefold()
    return [number for number, cell in enumerate(header) if cell.casefold().startswith(start)]


def marked_columns(table: Table, free: Sequence[int]) -> list[int]:
    """Those of zeros and ones, unless another is named as a column of labels."""
    values = {n: {cells[n].strip().casefold() for cells in table.sample} for n in free}
    marked = [n for n in free if values[n] <= MARKS.keys() and table.header[n].strip()]
    rivals = [n for n in free if n not in marked and folded(table.header[n]) in NAMES["label"]]
    filled = [n for n in marked if values[n] != {""}]
    # An empty column is a label only in a table where an empty cell is the way to say no.
    found = marked if any("" in values[n] for n in filled) else filled
    return found if len(filled) > 1 and not rivals else []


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
