"""Lines to the rows of a CSV table with a header, refusing whatever would be misread."""

import csv
from collections.abc import Iterable, Iterator, Sequence

from tfgcnn.errors import UserError
from tfgcnn.notes import counted, listed

_LONGEST_FIELD = 2**31 - 1


class Table:
    """A CSV file, read once. Rows are numbered as a spreadsheet shows them, from 1."""

    def __init__(self, lines: Iterable[str], name: str) -> None:
        self._name = name
        self._reader = csv.reader(lines, strict=True)
        self._row = 0
        self._line = 1
        while (header := self._next()) is not None and _is_blank(header):
            pass
        if header is None:
            raise UserError(
                f"{name} is empty. It needs a header, such as text,label, and a row for each text."
            )
        self.header = header

    def column(self, role: str, typed: str | None, remembered: str | None = None) -> int:
        return find_column(self.header, self._name, role, typed, remembered)

    def __iter__(self) -> Iterator[tuple[int, list[str]]]:
        """Yields each row's number and cells."""
        width = len(self.header)
        while (cells := self._next()) is not None:
            if _is_blank(cells):
                # An empty line is how a table of one column holds an empty cell.
                if width == 1:
                    yield self._row, cells or [""]
            elif len(cells) == width:
                yield self._row, cells
            else:
                advice = (
                    "Put quotes round a text that holds commas."
                    if len(cells) > width
                    else "Add the missing cells, or put quotes round a text that spans lines."
                )
                raise self._fault(
                    f"{counted(len(cells), 'field')}, but the header has {width}. {advice}"
                )

    def _next(self) -> list[str] | None:
        self._row += 1
        self._line = self._reader.line_num + 1
        # The limit belongs to the whole process, so it is raised only while we read.
        limit = csv.field_size_limit(_LONGEST_FIELD)
        try:
            return next(self._reader, None)
        except csv.Error as error:
            raise self._fault(
                f"a quote is not closed where its field ends ({error}). "
                'Put quotes round the whole field, and write a quote inside it as "".'
            ) from None
        finally:
            csv.field_size_limit(limit)

    def _fault(self, problem: str) -> UserError:
        line = "" if self._line == self._row else f" (line {self._line})"
        return UserError(f"{self._name}, row {self._row}{line}: {problem}")


def find_column(
    header: Sequence[str], source: str, role: str, typed: str | None, remembered: str | None
) -> int:
    """Finds the `text` or `label` column; case and outer spaces count only to break a tie."""
    wanted = [typed] if typed else [name for name in (remembered, role) if name]
    for name in wanted:
        for fold in (str, lambda cell: cell.strip().casefold()):
            found = [i for i, cell in enumerate(header) if fold(cell) == fold(name)]
            if len(found) > 1:
                raise UserError(
                    f"{source} has {len(found)} columns named {name!r}. Rename all but one."
                )
            if found:
                return found[0]
    advice = f"Name the right one with --{role}_column, or add a header if there is none."
    if len(header) == 1 and any(mark in header[0] for mark in ";\t|"):
        advice = "Save it with commas between the columns."
    raise UserError(
        f"{source} has no column {wanted[0]!r}. Its columns are "
        f"{listed([repr(cell) for cell in header], 30)}. {advice}"
    )


def _is_blank(cells: list[str]) -> bool:
    return not cells or (len(cells) == 1 and not cells[0].strip())
