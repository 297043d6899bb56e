"""Reading the column that --weight_column names."""

from collections.abc import Callable, Iterable

from tfgcnn.data.columns.numbers import decimal_marks
from tfgcnn.data.labels.targets import LARGEST, TableRow, number_of


def weight_reader(rows: Iterable[TableRow]) -> Callable[[TableRow], float]:
    """Reads all the `rows` once, to find the column's decimal mark."""
    marks = decimal_marks(map(_cell, rows))

    def read(row: TableRow) -> float:
        weight = number_of(row, cell := _cell(row), marks)
        if not 0 <= weight <= LARGEST:
            raise row.fault(
                f"the weight is {cell!r:.60}.",
                f"Give a number from 0 to {LARGEST:g}: 1 for an ordinary row, or 0 to skip it.",
            )
        return weight

    return read


def _cell(row: TableRow) -> str:
    return row.columns.value("weight", row.number, row.cells)
