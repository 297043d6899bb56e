"""The table of file formats, and opening a file or pipe in the first that takes it."""

from collections.abc import Callable, Collection
from typing import NamedTuple

from tfgcnn.data.formats import (
    arff,
    arrow,
    delimited,
    excel,
    json_rows,
    markdown,
    parquet,
    plain,
    rasa,
)
from tfgcnn.data.formats.exports import EXPORTS
from tfgcnn.data.formats.table import ReadOptions, Table
from tfgcnn.data.input.compression import ZIP
from tfgcnn.data.input.lines import TextInput
from tfgcnn.data.input.opening import ARROW_FILE, ARROW_STREAM, OLD_EXCEL, PARQUET, first_bytes
from tfgcnn.data.input.shards import suffix_of


class Reader(NamedTuple):
    """One format.

    Attributes:
        suffixes: those that mark a file as a table, and not as running text.
        magic: the ways in which a file of a binary format can start. Empty for a text format.
        read: returns None for an input in another format. A binary format opens the input's `name`.
    """

    suffixes: Collection[str]
    magic: tuple[bytes, ...]
    read: Callable[[TextInput, ReadOptions], Table | None]


# In the order in which they are tried. What none of them takes is one text a line.
READERS = (
    Reader((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), (ZIP, OLD_EXCEL), excel.read),
    Reader((".parquet",), (PARQUET,), parquet.read),
    Reader((".arrow", ".arrows", ".feather"), (ARROW_FILE, ARROW_STREAM), arrow.read),
    Reader(json_rows.SUFFIXES, (), json_rows.read),
    Reader((), (), rasa.read),
    Reader((), (), arff.read),
    Reader((), (), markdown.read),
    Reader((), (), plain.read_fasttext),
    Reader((), (), plain.read_pairs),
    Reader(delimited.SUFFIXES, (), delimited.read),
)


def file_table(path: str, options: ReadOptions) -> Table:
    return read_table(TextInput(path, options.encoding), options)


def read_table(source: TextInput, options: ReadOptions) -> Table:
    start = first_bytes(source.name) if source.is_file else b""
    running_text = is_running_text(source.name, options)
    for reader in READERS:
        applies = start.startswith(reader.magic) if reader.magic else not running_text
        if applies and (table := reader.read(source, options)):
            return next(filter(None, (read(table, options) for read in EXPORTS)), table)
    return plain.read_lines(source)


def has_table_suffix(name: str) -> bool:
    return any(suffix_of(name) in reader.suffixes for reader in READERS)


def is_running_text(name: str, options: ReadOptions) -> bool:
    is_said = options.typed or options.delimiter or options.rows_key or options.label_prefix
    return options.target_type == "none" and not is_said and not has_table_suffix(name)
