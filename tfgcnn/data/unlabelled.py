"""Texts to label or score, streamed from files or a pipe in blocks of bounded size."""

import collections
import contextlib
import dataclasses
import io
import itertools
import os
import stat
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, cast

from tfgcnn.base.log import counted, logger
from tfgcnn.data.encodings import pipe_encoding
from tfgcnn.data.formats.readers import read_table
from tfgcnn.data.layouts import tables_at
from tfgcnn.data.lines import TextInput
from tfgcnn.data.opening import is_pipe, open_bytes, unpacked
from tfgcnn.data.shards import shard_names
from tfgcnn.data.sources import choose_columns
from tfgcnn.data.table import Cells, LeftOut, ReadOptions, Table

_BLOCK_RECORDS = 4096
_BLOCK_CHARACTERS = 1 << 22


class InputRow(NamedTuple):
    text: str | tuple[str, str]
    cells: list[str]  # The whole row, text included.


class OpenInput:
    """An open input.

    Attributes:
        header: the columns of all its tables.
        files: identifies each of its files, under whatever name it was given.
    """

    def __init__(
        self,
        name: str,
        tables: Sequence[Table],
        options: ReadOptions,
        files: list[os.stat_result],
        pipe: TextInput | None = None,
    ) -> None:
        self.name, self.files = name, files
        self._tables, self._pipe = tables, pipe
        self._columns, detected = choose_columns(name, tables, options)
        if (detected.format, detected.encoding) != ("lines", "utf-8"):
            for note in detected.notes:
                logger.info(note)
        self._names = list(dict.fromkeys(name for table in tables for name in _numbered(table)))
        self.header = [name for name, _ in self._names]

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
        for table, columns in zip(self._tables, self._columns, strict=True):
            positions = {name: place for place, name in enumerate(_numbered(table))}
            places = [positions.get(name) for name in self._names]
            in_order, headers = places == list(range(len(table.header))), 0
            for number, cells in table.rows():
                if isinstance(cells[0], LeftOut):
                    headers += 1
                    continue
                whole = cells if in_order else ["" if n is None else cells[n] for n in places]
                text, *pair = (columns.value(role, number, cells) for role in columns.flags)
                block.append(InputRow((text, pair[0]) if pair else text, whole))
                size += len(whole) + len("".join(cells))
                if len(block) >= _BLOCK_RECORDS or size >= _BLOCK_CHARACTERS:
                    flush()
            if headers:
                logger.info(f"{table.name}: left out {counted(headers, 'repeated header')}.")
        flush()


@contextlib.contextmanager
def open_texts(path: str, options: ReadOptions, keep_cr: bool = False) -> Iterator[OpenInput]:
    """Opens a path as training would, or a pipe; `-` is standard input.

    With `keep_cr`, a carriage return at the end of a plain line is part of its text.
    """
    path = _redirected_file() or path if path == "-" else path
    if path != "-" and not is_pipe(path):
        tables = tables_at(path, options)
        if keep_cr:
            tables = [_with_cr(table, TextInput(table.name, options.encoding)) for table in tables]
        names = [table.name for table in tables if table.format != "tfds"]
        names = shard_names(path) if tables[0].format == "folder per class" else names
        yield OpenInput(path, tables, options, [Path(name).stat() for name in names])
        return
    name = "standard input" if path == "-" else path
    stdin = contextlib.nullcontext(cast(io.BufferedReader, getattr(sys.stdin, "buffer", None)))
    with stdin if path == "-" else open_bytes(path) as stream:
        files = []
        with contextlib.suppress(OSError, ValueError):
            status = os.fstat(stream.fileno())
            files = [status] if stat.S_ISREG(status.st_mode) else []
        if stream.isatty():
            logger.info("Type one text a line, and Ctrl-D to end.")
            pipe = TextInput(name, options.encoding, stream)
        else:
            buffered: io.BufferedReader[Any] = (
                stream if hasattr(stream, "peek") else io.BufferedReader(stream)
            )
            stream = unpacked(buffered, name, None)
            pipe = TextInput(name, options.encoding or pipe_encoding(stream), stream)
        table = read_table(pipe, options)
        table = _with_cr(table, pipe) if keep_cr else table
        yield OpenInput(name, [table], options, files, pipe)


def _redirected_file() -> str | None:
    """The path of `< FILE`, where the system tells it, so that it is read as --input would be."""
    with contextlib.suppress(OSError, ValueError, AttributeError):
        descriptor = sys.stdin.fileno()
        path, status = Path(f"/dev/fd/{descriptor}").readlink(), os.fstat(descriptor)
        is_unread = stat.S_ISREG(status.st_mode) and os.lseek(descriptor, 0, os.SEEK_CUR) == 0
        if is_unread and os.path.samestat(path.stat(), status) and os.access(path, os.R_OK):
            return str(path)
    return None


def _with_cr(table: Table, text: TextInput) -> Table:
    if table.format != "lines" or len(table.header) > 1:
        return table

    def rows() -> Iterator[Cells]:
        return enumerate(([line.removesuffix("\n")] for line in text.whole_lines()), 1)

    return dataclasses.replace(table, rows=rows)


def _numbered(table: Table) -> list[tuple[str, int]]:
    """Tells apart the columns that share a name."""
    counters: dict[str, Iterator[int]] = collections.defaultdict(itertools.count)
    return [(name, next(counters[name])) for name in table.header]
