"""A workbook's sheets as rows of text cells, within the limit on what they unpack to."""

import functools
import pickle
import re
import subprocess
import sys
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple
from xml.etree import ElementTree

from tfgcnn.base.errors import UserError
from tfgcnn.data.formats import excel_process
from tfgcnn.data.formats.table import Cells, as_cell
from tfgcnn.data.input.compression import ZIP, check_unpacked_size, most_unpacked, too_large
from tfgcnn.data.input.opening import open_seekable

_TAG_BYTES = 32  # An XML element takes far more memory than its few characters.
_PYTHON_BYTES = 1 << 27
_FORMULA = re.compile(rb"[<:]f[\s/>]")
_OUT_OF_MEMORY = re.compile("memory allocation|MemoryError|Cell limit exceeded")
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, SyntaxError)

Place = tuple[int, int]  # A row and a column, from 1.


class Unsaved(str):
    """The empty cell of a formula whose value is not in the file."""


class Workbook(NamedTuple):
    """`sheets` has the full rows of each visible sheet, by its title."""

    format: str
    sheets: dict[str, list[Cells]]


def read_workbook(path: str) -> Workbook:
    packed = Path(path).stat().st_size
    with open_seekable(path) as file:
        kind, unsaved = "xls", {}
        if file.peek(len(ZIP)).startswith(ZIP):
            try:
                archive = zipfile.ZipFile(file)
                kind = "ods" if "content.xml" in archive.namelist() else "xlsx"
                unsaved = _unsaved_formulas(archive, _check_parts(path, packed, archive))
            except (*_DAMAGE, KeyError, ValueError) as error:
                raise _damaged(path, str(error)) from None
        file.seek(0)
        values = _calamine(path, file.read(), packed)
    sheets, size = {}, 0
    for title, rows in values.items():
        cells = {number: list(map(as_cell, row)) for number, row in rows}
        places = unsaved.get(title, [])
        # A shared string counts at each use, and so do the gaps between cells and rows.
        size += sum(len(row) + sum(map(len, row)) for row in cells.values())
        size += sum(column for _, column in places)
        size += 2 * _TAG_BYTES * max([0, *cells, *(number for number, _ in places)])
        check_unpacked_size(path, packed, size)
        for number, column in places:
            row = cells.setdefault(number, [])
            row += [""] * (column - len(row))
            row[column - 1] = Unsaved()
        sheets[title] = [(number, row) for number, row in sorted(cells.items()) if _is_full(row)]
    return Workbook(kind, sheets)


def with_empty_rows(rows: list[Cells]) -> Iterator[Cells]:
    """Fills the gaps before the last full row."""
    last = 0
    for number, cells in rows:
        yield from ((empty, []) for empty in range(last + 1, number))
        yield number, cells
        last = number


def _is_full(row: list[str]) -> bool:
    return any(cell.strip() or type(cell) is Unsaved for cell in row)


def _calamine(path: str, content: bytes, packed: int) -> dict[str, list[tuple[int, list[Any]]]]:
    # Each value is held twice, by calamine and by Python.
    cap = 2 * most_unpacked(packed) + _PYTHON_BYTES
    command = [sys.executable, "-P", excel_process.__file__, str(cap)]
    done = subprocess.run(command, input=content, capture_output=True, check=False)
    is_explained = done.returncode == excel_process.DAMAGED
    reason = (done.stdout if is_explained else done.stderr).decode(errors="replace").strip()
    if _OUT_OF_MEMORY.search(reason):
        raise too_large(path)
    if is_explained:
        raise _damaged(path, reason)
    if done.returncode:
        last_line = reason.rpartition("\n")[2] or "its reader was killed"
        raise UserError(f"Cannot read {path}: {last_line}.", "Save it as CSV.")
    return pickle.loads(done.stdout)


def _damaged(path: str, reason: str) -> UserError:
    return UserError(
        f"{path} is a cut-off or damaged Excel file ({reason:.100}).",
        "Save it again, with no password.",
    )


def _check_parts(path: str, packed: int, archive: zipfile.ZipFile) -> set[str]:
    """Refuses an archive that is over the limit. Returns the parts that may have formulas."""
    size = sum(part.file_size for part in archive.infolist())
    check_unpacked_size(path, packed, size)
    with_formulas = set()
    for part in archive.infolist():
        with archive.open(part) as file:
            end = b""
            for block in iter(functools.partial(file.read, 1 << 20), b""):
                size += _TAG_BYTES * block.count(b"<")
                check_unpacked_size(path, packed, size)
                if _FORMULA.search(end + block):
                    with_formulas.add(part.filename)
                end = block[-2:]
    return with_formulas


def _unsaved_formulas(archive: zipfile.ZipFile, parts: set[str]) -> dict[str, list[Place]]:
    """For each sheet of an .xlsx file. calamine cannot tell such a cell from an empty one."""
    if not parts or "xl/workbook.xml" not in archive.namelist():
        return {}
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {link.get("Id"): link.get("Target", "") for link in links}
    found = {}
    for sheet in ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind("*/{*}sheet"):
        link = next((value for key, value in sheet.items() if key.endswith("}id")), None)
        part = "xl/" + targets[link].removeprefix("/").removeprefix("xl/")
        if part in parts:
            with archive.open(part) as file:
                found[sheet.attrib["name"]] = list(_unsaved_in(file))
    return found


def _unsaved_in(sheet: IO[bytes]) -> Iterator[Place]:
    from openpyxl.utils import coordinate_to_tuple

    number = 0
    for _, row in ElementTree.iterparse(sheet):
        if not row.tag.endswith("}row"):
            continue
        number, column = int(row.get("r", number + 1)), 0
        for cell in row:
            column = coordinate_to_tuple(cell.attrib["r"])[1] if cell.get("r") else column + 1
            value = cell.findtext("{*}v")
            is_saved = value or (value == "" and cell.get("t") == "str")
            if cell.find("{*}f") is not None and not is_saved and cell.find("{*}is") is None:
                yield number, column
        row.clear()
