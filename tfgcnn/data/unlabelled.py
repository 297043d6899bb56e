"""Texts to label, streamed from a file or a pipe in blocks of bounded size."""

import contextlib
import dataclasses
import io
import itertools
import os
import stat
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, cast

from tfgcnn.config import DataConfig
from tfgcnn.data.lines import file_encoding, line_blocks, open_bytes
from tfgcnn.data.table import Table
from tfgcnn.errors import UserError
from tfgcnn.notes import logger

_BLOCK_RECORDS = 4096
_BLOCK_CHARACTERS = 1 << 22


class Record(NamedTuple):
    text: str
    cells: list[str]  # The whole row, text included.


@dataclasses.dataclass(frozen=True)
class Texts:
    """An open input. From a pipe, a block never waits for a record that has not arrived."""

    name: str
    header: list[str]
    blocks: Iterator[list[Record]]
    status: os.stat_result | None  # Identifies the file, under whatever name it was given.


@contextlib.contextmanager
def open_texts(
    path: str, config: DataConfig, trained_on: DataConfig, line_ends: str = "\r\n"
) -> Iterator[Texts]:
    """Reads a .csv file, or any input with a text column named, as a table; the rest by line.

    The characters in `line_ends` are taken off the end of a line's text.
    """
    name = "standard input" if path == "-" else path
    stdin = contextlib.nullcontext(cast(io.BufferedReader, getattr(sys.stdin, "buffer", None)))
    suffix = Path(path).suffix.lower()
    if suffix in (".tsv", ".jsonl", ".json"):
        raise UserError(f"{path}: --input does not read {suffix} files. Save it as .csv or .txt.")
    with stdin if path == "-" else open_bytes(path) as stream:
        try:
            status = os.fstat(stream.fileno())
        except (OSError, ValueError):
            status = None
        regular = status is not None and stat.S_ISREG(status.st_mode)
        if regular and path != "-":
            encoding = file_encoding(path, config.encoding)
        else:
            encoding = config.encoding or "utf-8"
        if stream.isatty():
            logger.info("Type one text a line, and Ctrl-D to end.")
        arrived = line_blocks(stream, name, encoding)
        blocks: Iterator[list[Record]]
        if suffix == ".csv" or config.text_column:
            table = Table(itertools.chain.from_iterable(arrived), name)
            column = table.column("text", config.text_column, trained_on.text_column)
            header = table.header
            blocks = ([Record(cells[column], cells)] for _, cells in table)
        else:
            header = ["text"]
            blocks = _line_blocks(arrived, name, trained_on.text_column or "text", line_ends)
        yield Texts(name, header, _joined(blocks) if regular else blocks, status)


def _line_blocks(
    arrived: Iterator[list[str]], name: str, column: str, line_ends: str
) -> Iterator[list[Record]]:
    for number, lines in enumerate(arrived):
        texts = [line.rstrip("\r\n") for line in lines]
        if not number and column.casefold() in texts[0].casefold().split(","):
            logger.warning(
                f"{name} starts with what looks like a header, but each line is read as a text. "
                f"If it is CSV, pass --text_column={column}."
            )
        yield [
            Record(line.rstrip(line_ends), [text]) for line, text in zip(lines, texts, strict=True)
        ]


def _joined(blocks: Iterator[list[Record]]) -> Iterator[list[Record]]:
    """Makes larger blocks, which give batches of more even length."""
    joined: list[Record] = []
    size = 0
    for block in blocks:
        joined += block
        size += sum(len(cell) for record in block for cell in record.cells)
        if len(joined) >= _BLOCK_RECORDS or size >= _BLOCK_CHARACTERS:
            yield joined
            joined, size = [], 0
    if joined:
        yield joined
