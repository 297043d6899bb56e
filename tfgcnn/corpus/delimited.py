"""Shards of CSV and TSV. A row keeps its very text, and gains cells at its end."""

import collections
import contextlib
import dataclasses
import itertools
from collections.abc import Iterable, Iterator
from typing import IO, NamedTuple

from tfgcnn.base.errors import UserError
from tfgcnn.base.log import counted
from tfgcnn.corpus import lines as line_reading
from tfgcnn.corpus.lines import BOM, LineFormat, Lines, bad_line, decoded, with_tail
from tfgcnn.corpus.records import Fields, Parsed, Results, Write, cut_short, joined, text_columns
from tfgcnn.data.columns.header import TableLayout
from tfgcnn.data.formats.delimited import Grid
from tfgcnn.data.formats.dialect import Dialect, Misfit
from tfgcnn.data.formats.table import ReadOptions, is_blank
from tfgcnn.data.writing.compression import open_packed, packed
from tfgcnn.data.writing.tables import free_names


class _Row(NamedTuple):
    """`fault` says why it has no cells."""

    line: int
    content: bytes
    cells: list[str]
    fault: str = ""


@dataclasses.dataclass
class Delimited(LineFormat):
    """Only a parser can tell where a row ends, so its blocks are `Parsed` as they are read.

    `head` is the header's row, with all that is above it.
    """

    dialect: Dialect
    header: list[str]
    head: bytes

    def parse(self, block: Parsed) -> Parsed:
        return block

    def with_results(self, records: list[bytes], results: Results, fields: Fields) -> bytes:
        rows = []
        for place, result in results.items():
            cells = [
                fields.escape(column.spelled(result)) if column.is_text else column.spelled(result)
                for column in fields.columns
            ]
            rows.append(self._with_cells(records[place], cells))
        return packed(b"".join(rows), self.codec)

    @contextlib.contextmanager
    def open_output(self, file: IO[bytes], fields: Fields) -> Iterator[Write]:
        with open_packed(file, self.codec) as write:
            if self.head:
                names = free_names(fields.columns, self.header)
                write(packed(self._with_cells(self.head, names), self.codec))
            yield write

    def _with_cells(self, row: bytes, cells: list[str]) -> bytes:
        separator, quote = self.dialect.separator, self.dialect.quote

        def quoted(cell: str) -> str:
            if any(mark in cell for mark in (separator, quote, "\r", "\n")):
                return quote + cell.replace(quote, 2 * quote) + quote
            return cell

        return with_tail(row, "".join(separator + quoted(cell) for cell in cells))


def delimited(
    grid: Grid, codec: str | None, start: Lines, others: Iterator[Lines], options: ReadOptions
) -> tuple[Delimited, Iterator[Parsed]]:
    """`grid` is what the `start` of the shard was found to be."""
    table, dialect, layout = grid
    if dialect.separator in "\t|" and b'"' not in start.content and not options.quote:
        # Programs that write tabs often never quote, and a stray quote would then join rows.
        dialect = dataclasses.replace(dialect, quotes="text")
    places, note = text_columns(table, options)
    rows = _rows(itertools.chain([start], others), table.name, dialect)
    head = b"".join(row.content for row in itertools.islice(rows, layout.first))
    form = Delimited(table.name, codec, note, dialect, layout.header, head)
    return form, _blocks(rows, form, layout, places)


def _rows(blocks: Iterable[Lines], name: str, dialect: Dialect) -> Iterator[_Row]:
    """A quote that is not closed spoils only its own line: the lines after it are read again."""
    unread = (line for block in blocks for _, line in block.numbered())
    again, held, number = collections.deque[bytes](), list[bytes](), 1

    def lines() -> Iterator[str]:
        while line := again.popleft() if again else next(unread, b""):
            held.append(line)
            yield line.decode(errors="replace").lstrip(BOM)

    while True:
        try:
            for _, cells in dialect.parse(lines(), name, None):
                yield _Row(number, b"".join(held), cells)
                number += len(held)
                held.clear()
            return
        except Misfit as misfit:
            if not held[-1].endswith(b"\n") and "end of data" in misfit.fault:
                raise cut_short(name, number) from None
            yield _Row(number, held[0], [], misfit.fault.partition(". ")[0])
            again.extendleft(reversed(held[1:]))
            number += 1
            held.clear()


def _blocks(
    rows: Iterator[_Row], form: Delimited, layout: TableLayout, places: list[list[int]]
) -> Iterator[Parsed]:
    block, size, width = Parsed([], [], []), 0, len(layout.header)
    for row in rows:
        if width > 1 >= len(row.cells) and is_blank(row.cells) and not row.fault:
            continue
        try:
            content = _checked(row, form, layout)
            cells = row.cells + [""] * (width - len(row.cells))
            block.texts.append(tuple(joined([cells[n] for n in side]) for side in places))
            block.records.append(content)
        except ValueError as error:
            block.bad.append(bad_line(row.line, error, row.content))
        if (size := size + len(row.content)) >= line_reading.BLOCK_BYTES:
            yield block
            block, size = Parsed([], [], []), 0
    yield block


def _checked(row: _Row, form: Delimited, layout: TableLayout) -> bytes:
    """The row, as wide as the header. Raises ValueError with the reason why it is bad."""
    if row.fault:
        raise ValueError(row.fault)
    decoded(row.content)
    cells, header, separator = row.cells or [""], layout.header, form.dialect.separator
    if len(header) > 1 and cells[0] in header and sorted(cells) == sorted(header) and layout.named:
        if cells == header:
            raise ValueError("it repeats the header")
        raise UserError(
            f"{form.name}, line {row.line:,}: the columns change their order.", "Split it there."
        )
    if not (missing := len(header) - len(cells)):
        return row.content
    if not layout.fits(cells):
        if missing > 0 and not row.content.endswith(b"\n"):
            raise cut_short(form.name, row.line)
        raise ValueError(f"it has {counted(len(cells), 'field')}, and the others {len(header)}")
    # Empty cells at the right, which a spreadsheet may write or not, would shift the added ones.
    if missing > 0:
        return with_tail(row.content, separator * missing)
    body = row.content.rstrip(b"\r\n")
    return body.rsplit(separator.encode(), -missing)[0] + row.content[len(body) :]
