"""Excel workbooks (.xlsx), through openpyxl."""

import contextlib
import functools
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tfgcnn.base.errors import UserError
from tfgcnn.base.log import listed
from tfgcnn.data.columns import find_columns
from tfgcnn.data.header import find_layout, grid_table, named_layout
from tfgcnn.data.lines import TextInput
from tfgcnn.data.opening import check_unpacked_size, open_bytes
from tfgcnn.data.table import Cells, ReadOptions, Table, as_cell, first_rows, is_blank


def read(source: TextInput, options: ReadOptions) -> Table:
    """Takes the one visible sheet that has data, or the one among several with known columns."""
    path = source.name
    with _workbook(path) as book:
        shown = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        samples = {sheet.title: _even(first_rows(_cells(sheet))) for sheet in shown}
    samples = {title: sample for title, sample in samples.items() if sample}
    titles = list(samples)
    if len(titles) > 1:
        titles = _likely_sheets(path, samples, options)
        if len(titles) != 1:
            raise UserError(
                f"{path}: it is not clear which sheet has the data: "
                f"{listed([repr(title) for title in titles or samples])}. Save that sheet as a "
                "file of its own, or name its columns with --text_column and --label_column."
            )
    sample = samples[titles[0]] if titles else []
    layout = find_layout(path, sample, options)
    notes = [f"Read the sheet {titles[0]!r} alone."] if len(samples) > 1 else []
    grid = functools.partial(_grid, path, titles[0], len(layout.header))
    return grid_table(path, ("xlsx", None), layout, sample, grid, notes)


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
    with _workbook(path) as book:
        for number, cells in _cells(book[title]):
            yield number, cells + [""] * (width - len(cells))


def _cells(sheet: Any) -> Iterator[Cells]:
    """Leaves out the empty rows after the last full one, of which a sheet can have a million."""
    from openpyxl.utils.escape import unescape

    sheet.reset_dimensions()  # Some writers state a wrong size, and the rest would be cut off.
    last = 0
    for number, row in enumerate(sheet.iter_rows(), 1):
        # An error, such as #N/A, is no value.
        cells = ["" if cell.data_type == "e" else unescape(as_cell(cell.value)) for cell in row]
        if not is_blank(cells):
            yield from ((empty, []) for empty in range(last + 1, number))
            yield number, cells
            last = number


def _even(sample: list[Cells]) -> list[Cells]:
    """Makes the rows as wide as the last column that is in use."""
    width = max((n for _, cells in sample for n, cell in enumerate(cells, 1) if cell), default=0)
    return [(number, (cells + [""] * width)[:width]) for number, cells in sample]


@contextlib.contextmanager
def _workbook(path: str) -> Iterator[Any]:
    import openpyxl

    with open_bytes(path) as file:
        try:
            parts = zipfile.ZipFile(file).infolist()
            if not any(part.filename.startswith("xl/") for part in parts):
                raise UserError(
                    f"{path} is a zip file but not .xlsx. Unpack it, or save it as CSV."
                )
            check_unpacked_size(path, Path(path).stat().st_size, sum(p.file_size for p in parts))
            with warnings.catch_warnings(action="ignore"):  # Of styles that it does not know.
                book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            yield book
        except UserError:
            raise
        except Exception as error:  # Damage comes up as nearly any kind of error.
            raise UserError(
                f"{path} is a cut-off or damaged Excel file ({error!s:.100}). Save it again."
            ) from None
