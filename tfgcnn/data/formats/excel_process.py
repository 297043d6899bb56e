"""A script that reads a workbook with calamine, in a process with a cap on its memory.

calamine fills in every cell up to the farthest, copies a shared string at each use, and ends its
process when memory runs out. A small file can ask for terabytes, so it does not run in ours.

The workbook is standard input, and the argument is the cap in bytes. The output is a pickle of
each visible sheet's title and its full rows, as (number, values). It imports nothing of tfgcnn.
"""

import contextlib
import pickle
import sys
from typing import Any

DAMAGED = 3  # The exit status when calamine gives a reason, which is then the output.


def _cap_memory(size: int) -> None:
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with contextlib.suppress(ValueError, OSError):  # A lower cap is already in force.
            resource.setrlimit(resource.RLIMIT_DATA, (size, size))


def _full_rows(sheet: Any) -> list[tuple[int, list[Any]]]:
    if sheet.start is None:
        return []
    _, first_column = sheet.start  # The rows start at the sheet's top, but not at its left edge.
    rows = []
    for number, values in enumerate(sheet.iter_rows(), 1):
        while values and values[-1] == "":
            values.pop()
        if values:
            rows.append((number, [""] * first_column + values))
    return rows


def main() -> None:
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    _cap_memory(int(sys.argv[1]))
    try:
        book = CalamineWorkbook.from_filelike(sys.stdin.buffer)
        sheets = {
            sheet.name: _full_rows(book.get_sheet_by_name(sheet.name, load_merged_cells=False))
            for sheet in book.sheets_metadata
            if sheet.visible == SheetVisibleEnum.Visible and sheet.typ == SheetTypeEnum.WorkSheet
        }
    except MemoryError:
        raise
    except BaseException as error:  # A panic in Rust is no Exception.
        sys.stdout.buffer.write(str(error).encode(errors="replace"))
        sys.exit(DAMAGED)
    pickle.dump(sheets, sys.stdout.buffer)


if __name__ == "__main__":
    main()
