"""Texts to label or score, streamed from files or a pipe in blocks of bounded size."""

import contextlib
import dataclasses
import io
import os
import stat
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, cast

from tfgcnn.base.errors import UserError
from tfgcnn.base.log import counted, logger
from tfgcnn.data.columns.profile import PAIR_NAME
from tfgcnn.data.formats.layouts import tables_at
from tfgcnn.data.formats.readers import read_table
from tfgcnn.data.formats.records import record_table
from tfgcnn.data.formats.table import Cells, JoinedHeader, LeftOut, ReadOptions, Table
from tfgcnn.data.input.encodings import pipe_encoding
from tfgcnn.data.input.lines import TextInput
from tfgcnn.data.input.opening import is_pipe, open_bytes, unpacked
from tfgcnn.data.sources import Texts, choose_columns

_BLOCK_RECORDS = 4096
_BLOCK_CHARACTERS = 1 << 22


class InputRow(NamedTuple):
    text: str | tuple[str, str]
    cells: list[str]  # The whole row, text included.
    origin: str
    number: int

    @property
    def texts(self) -> Texts:
        return (self.text,) if isinstance(self.text, str) else self.text


class LineCells(list[str]):
    """The one cell of a line of plain text, and the `line` as it was, with any end that it had."""

    def __init__(self, text: str, line: str) -> None:
        super().__init__([text])
        self.line = line


class OpenInput:
    """An open input.

    Attributes:
        header: the columns of all its tables.
        headers: for each table, names that say which column is the text.
    """

    def __init__(
        self,
        name: str,
        tables: Sequence[Table],
        options: ReadOptions,
        pipe: TextInput | None = None,
    ) -> None:
        self.name, self.tables, self._pipe = name, tables, pipe
        self._columns, detected = choose_columns(name, tables, options)
        if (detected.format, detected.encoding) not in (("lines", "utf-8"), ("memory", None)):
            for note in detected.notes:
                logger.info(note)
        self._joined = JoinedHeader({table.name: table.header for table in tables})
        self.header = self._joined.names
        self.headers = {own.source: own.header(self._columns[0]) for own in self._columns}

    @property
    def is_pipe(self) -> bool:
        return self._pipe is not None

    def cells(self, row: InputRow) -> list[str]:
        """Under `header`."""
        return self._joined.cells(row.origin, row.cells)

    def in_blocks(self, handle: Callable[[list[InputRow]], None]) -> None:
        """Hands over every record. From a pipe, none waits for another that has not arrived."""
        block: list[InputRow] = []
        size = 0

        def flush() -> None:
            nonlocal block, size
            if block:
                handle(block)
            block, size = [], 0

        if self._pipe:
            self._pipe.before_waiting = flush
        for table, columns in zip(self.tables, self._columns, strict=True):
            headers = 0
            for number, cells in table.rows():
                if isinstance(cells[0], LeftOut):
                    headers += 1
                    continue
                text, *pair = (columns.value(role, number, cells) for role in columns.flags)
                block.append(InputRow((text, pair[0]) if pair else text, cells, table.name, number))
                size += len(self.header) + len("".join(cells))
                if len(block) >= _BLOCK_RECORDS or size >= _BLOCK_CHARACTERS:
                    flush()
            if headers:
                logger.info(f"{table.name}: left out {counted(headers, 'repeated header')}.")
        flush()


@contextlib.contextmanager
def open_texts(
    path: str, options: ReadOptions, keep_cr: bool = False, keep_lines: bool = False
) -> Iterator[OpenInput]:
    """Opens a path as training would, or a pipe; `-` is standard input.

    With `keep_cr`, a carriage return at the end of a plain line is part of its text.
    With that or `keep_lines`, plain lines are `LineCells`.
    """
    path, keep_lines = _redirected_file() or path if path == "-" else path, keep_lines or keep_cr
    if path != "-" and not is_pipe(path):
        tables = tables_at(path, options)
        if keep_lines:
            tables = [_with_lines(x, TextInput(x.name, options.encoding), keep_cr) for x in tables]
        yield OpenInput(path, tables, options)
        return
    name = "standard input" if path == "-" else path
    stdin = contextlib.nullcontext(cast(io.BufferedReader, getattr(sys.stdin, "buffer", None)))
    with stdin if path == "-" else open_bytes(path) as stream:
        if stream.isatty():
            logger.info("Type one text per line, and Ctrl-D to end.")
            pipe = TextInput(name, options.encoding, stream)
        else:
            buffered: io.BufferedReader[Any] = (
                stream if hasattr(stream, "peek") else io.BufferedReader(stream)
            )
            stream = unpacked(buffered, name, None)
            pipe = TextInput(name, options.encoding or pipe_encoding(stream), stream)
        table = read_table(pipe, options)
        table = _with_lines(table, pipe, keep_cr) if keep_lines else table
        yield OpenInput(name, [table], options, pipe)


def table_in_memory(data: Any, name: str, pairs: bool = False) -> Table:
    """Takes texts, (text, text_pair) tuples if there are `pairs`, mappings or a DataFrame."""
    if hasattr(data, "columns") and hasattr(data, "to_dict"):
        data = data.to_dict("records")
    if not isinstance(data, Iterable) or isinstance(data, Mapping | bytes):
        raise UserError(f"{name} is a {type(data).__name__}.", "Give a path or a list of texts.")
    records = []
    for number, item in enumerate(data, 1):
        if pairs and isinstance(item, tuple | list) and len(item) == 2:
            item = dict(zip(("text", PAIR_NAME), item, strict=True))
        if isinstance(item, tuple | list | bytes):
            wanted = "two texts" if pairs else "a text"
            raise UserError(f"{name}, row {number}: found {item!r:.60}.", f"Give {wanted}.")
        records.append((number, item if isinstance(item, Mapping) else {"text": item}))
    named_by = records or [(0, dict.fromkeys(("text", PAIR_NAME)[: 1 + pairs], ""))]
    return record_table(name, ("memory", None), named_by, lambda: records)


def _redirected_file() -> str | None:
    """The path of `< FILE`, where the system tells it, so that it is read as --input would be."""
    with contextlib.suppress(OSError, ValueError, AttributeError):
        descriptor = sys.stdin.fileno()
        path, status = Path(f"/dev/fd/{descriptor}").readlink(), os.fstat(descriptor)
        is_unread = stat.S_ISREG(status.st_mode) and os.lseek(descriptor, 0, os.SEEK_CUR) == 0
        if is_unread and os.path.samestat(path.stat(), status) and os.access(path, os.R_OK):
            return str(path)
    return None


def _with_lines(table: Table, text: TextInput, keep_cr: bool) -> Table:
    if table.format != "lines" or len(table.header) > 1:
        return table

    def rows() -> Iterator[Cells]:
        for number, line in enumerate(text.whole_lines(), 1):
            yield number, LineCells(line.rstrip("\n" if keep_cr else "\r\n"), line)

    return dataclasses.replace(table, rows=rows)
