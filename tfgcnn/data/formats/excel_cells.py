"""Opening a workbook and reading a sheet's cells, within the limit on what they unpack to."""

import contextlib
import functools
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tfgcnn.base.errors import UserError
from tfgcnn.data.opening import check_unpacked_size, open_bytes
from tfgcnn.data.table import Cells, as_cell

_TAG_BYTES = 32  # An XML element takes far more memory than its few characters.


class Unsaved(str):
    """The empty cell of a formula whose value is not in the file."""


def _parsed_rows(sheet: Any) -> Iterator[tuple[int, list[dict[str, Any]]]]:
    """Uses openpyxl's own parser, since its reader gives a formula or its value but never both."""
    from openpyxl.worksheet._reader import FORMULA_TAG, VALUE_TAG, WorkSheetParser

    class Parser(WorkSheetParser):
        def parse_cell(self, element: Any) -> Any:
            cell: Any = super().parse_cell(element)
            if cell["data_type"] == "e":  # An error, such as #N/A, is no value.
                cell["value"] = None
            elif cell["value"] is None and element.find(FORMULA_TAG) is not None:
                is_empty_text = cell["data_type"] == "str" and element.find(VALUE_TAG) is not None
                cell["value"] = None if is_empty_text else Unsaved()
            return cell

    book = sheet.parent
    with sheet._get_source() as source:
        yield from Parser(
            source, sheet._shared_strings, data_only=True, epoch=book.epoch,
            date_formats=book._date_formats, timedelta_formats=book._timedelta_formats,
        ).parse()  # fmt: skip


def sheet_cells(path: str, sheet: Any) -> Iterator[Cells]:
    """Leaves out the empty rows after the last full one, of which a sheet can have a million."""
    from openpyxl.utils.escape import unescape

    packed, last, size = Path(path).stat().st_size, 0, 0
    for number, row in _parsed_rows(sheet):
        found = {one["column"]: as_cell(one["value"]) for one in row if one["value"] is not None}
        # A shared string counts at each use, and so do the gaps between cells and rows.
        size += sum(map(len, found.values())) + max(found, default=0)
        check_unpacked_size(path, packed, size + 2 * _TAG_BYTES * number)
        if number > last and any(cell.strip() or type(cell) is Unsaved for cell in found.values()):
            cells = [""] * max(found)
            for column, cell in found.items():
                cells[column - 1] = unescape(cell)
            yield from ((empty, []) for empty in range(last + 1, number))
            yield number, cells
            last = number


@contextlib.contextmanager
def workbook(path: str) -> Iterator[Any]:
    import openpyxl

    with open_bytes(path) as file:
        try:
            _check_parts(path, zipfile.ZipFile(file))
            with warnings.catch_warnings(action="ignore"):  # Of styles that it does not know.
                book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            yield book
        except UserError:
            raise
        except MemoryError:
            raise UserError(
                f"{path} unpacks to more than fits in memory. Save it as CSV."
            ) from None
        except Exception as error:  # Damage comes up as nearly any kind of error.
            raise UserError(
                f"{path} is a cut-off or damaged Excel file ({error!s:.100}). Save it again."
            ) from None


def _check_parts(path: str, archive: zipfile.ZipFile) -> None:
    parts, packed = archive.infolist(), Path(path).stat().st_size
    if not any(part.filename.startswith("xl/") for part in parts):
        raise UserError(f"{path} is a zip file but not .xlsx. Unpack it, or save it as CSV.")
    check_unpacked_size(path, packed, size := sum(part.file_size for part in parts))
    for part in parts:
        with archive.open(part) as file:
            for block in iter(functools.partial(file.read, 1 << 20), b""):
                size += _TAG_BYTES * block.count(b"<")
                check_unpacked_size(path, packed, size)
