"""Writing an Excel workbook (.xlsx) in which text stays text, through openpyxl."""

import contextlib
import re
from collections.abc import Callable, Iterator, Sequence
from typing import IO, Any

from tfgcnn.base.errors import UserError, arg

_MOST_ROWS, _MOST_COLUMNS, _MOST_CHARACTERS = 1_048_576, 16_384, 32_767
# What XML cannot hold or would turn into a line feed, and text that looks like the escape for it.
_NEEDS_ESCAPE = re.compile("[\0-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")
_TEXT_FORMAT = "@"  # Whatever is typed into such a cell is text too.


@contextlib.contextmanager
def open_workbook(file: IO[bytes], name: str) -> Iterator[Callable[[Sequence[Any]], None]]:
    """Yields a function that adds a row of strings, numbers, booleans and None."""
    import openpyxl
    from openpyxl.cell import WriteOnlyCell

    book, rows = openpyxl.Workbook(write_only=True), 0
    sheet = book.create_sheet()

    def too_many(most: int, what: str) -> UserError:
        return UserError(
            f"{name}, row {rows}: Excel holds at most {most:,} {what}.",
            f"Give {arg('output')} a name that ends in .csv or .parquet.",
        )

    def cell(value: Any) -> Any:
        if not isinstance(value, str):
            return value
        text = value.encode(errors="backslashreplace").decode()
        text = _NEEDS_ESCAPE.sub(lambda found: f"_x{ord(found[0]):04X}_", text)
        if len(text.encode("utf-16-le")) // 2 > _MOST_CHARACTERS:  # openpyxl would cut it.
            raise too_many(_MOST_CHARACTERS, "characters in a cell")
        made = WriteOnlyCell(sheet, text or None)
        made.number_format = _TEXT_FORMAT
        if text:
            made.data_type = "s"  # openpyxl takes =1 for a formula, and #N/A for an error.
        return made

    def add(values: Sequence[Any]) -> None:
        nonlocal rows
        rows += 1
        if rows > _MOST_ROWS:
            raise too_many(_MOST_ROWS, "rows")
        if len(values) > _MOST_COLUMNS:
            raise too_many(_MOST_COLUMNS, "columns")
        sheet.append(list(map(cell, values)))

    try:
        yield add
    finally:
        book.save(file)  # Nothing else closes and removes the sheet's temporary file.
