"""Workbooks (.xlsx, .xls and .ods): choosing the sheet, and finding its table."""

import dataclasses
import functools
from collections.abc import Iterable, Iterator

from tfgcnn.base.errors import UserError, arg
from tfgcnn.base.log import listed
from tfgcnn.data.columns.choosing import Columns, find_columns
from tfgcnn.data.columns.header import find_layout, grid_table, named_layout
from tfgcnn.data.formats.excel_cells import Unsaved, read_workbook, with_empty_rows
from tfgcnn.data.formats.table import Cells, ReadOptions, Table, first_rows
from tfgcnn.data.input.lines import TextInput


def read(source: TextInput, options: ReadOptions) -> Table:
    """Takes the one visible sheet that has data, or the one among several with known columns."""
    path = source.name
    kind, sheets = read_workbook(path)
    samples = {
        title: _even(first_rows(with_empty_rows(rows))) for title, rows in sheets.items() if rows
    }
    titles = list(samples)
    if len(titles) > 1:
        titles = _likely_sheets(path, samples, options)
        if len(titles) != 1:
            raise UserError(
                f"{path}: it is not clear which sheet has the data: "
                f"{listed([repr(title) for title in titles or samples])}.",
                "Save that sheet as a file of its own, or name its columns with "
                f"{arg('text_column')} and {arg('label_column')}.",
            )
    sample = samples[titles[0]] if titles else []
    notes = [f"Read the sheet {titles[0]!r} alone."] if len(samples) > 1 else []
    unsaved = _first_unsaved(sample)
    try:
        layout = find_layout(path, sample, options)
        grid = functools.partial(_grid, path, titles[0], len(layout.header))
        if unsaved:
            notes.append(f"Row {unsaved} has a formula with no saved value.")
        table = grid_table(path, (kind, None), layout, sample, grid, notes)
        if unsaved:
            Columns(table, options)
    except UserError as error:
        if unsaved:
            raise UserError(f"{_no_value(path, unsaved)} As it is now: {error}") from None
        raise
    return dataclasses.replace(table, rows=functools.partial(_saved_rows, table, options))


def _saved_rows(table: Table, options: ReadOptions) -> Iterator[Cells]:
    """A formula with no value matters only in a column that is read."""
    columns = None
    for number, cells in table.rows():
        if Unsaved in map(type, cells):
            columns = columns or Columns(table, options)
            if _first_unsaved((number, columns.cells(role, cells)) for role in columns.flags):
                raise UserError(_no_value(table.name, number))
        yield number, cells


def _first_unsaved(rows: Iterable[Cells]) -> int | None:
    return next((number for number, cells in rows if Unsaved in map(type, cells)), None)


def _no_value(path: str, number: int) -> str:
    return (
        f"{path}, row {number}: a formula has no saved value, because the program that wrote it "
        "does not calculate. Open the file in Excel or LibreOffice and save it, or write values."
    )


def _likely_sheets(path: str, samples: dict[str, list[Cells]], options: ReadOptions) -> list[str]:
    layouts = {title: named_layout(sample, options) for title, sample in samples.items()}
    named = {title: layout.header for title, layout in layouts.items() if layout}
    for flags in filter(None, (options.typed, options.remembered)):
        names = [flag for role, flag in flags.items() if role in options.roles]
        found = [t for t in named if all(find_columns(named[t], path, name) for name in names)]
        if found:
            return found
    # A short list of the classes may have likelier names than the data has.
    longest = max(map(len, samples.values()))
    return list(named) if any(len(samples[title]) == longest for title in named) else []


def _grid(path: str, title: str, width: int) -> Iterator[Cells]:
    for number, cells in with_empty_rows(read_workbook(path).sheets.get(title, [])):
        yield number, cells + [""] * (width - len(cells))


def _even(sample: list[Cells]) -> list[Cells]:
    """Makes the rows as wide as the last column that is in use."""
    width = max(
        (n for _, row in sample for n, cell in enumerate(row, 1) if cell or type(cell) is Unsaved),
        default=0,
    )
    return [(number, (cells + [""] * width)[:width]) for number, cells in sample]
