"""Running text for a language model: a file, a folder or a glob of shards, plain or gzipped."""

import dataclasses
import functools
import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from tfgcnn.data import sources
from tfgcnn.data.columns import Columns
from tfgcnn.data.formats import plain, tfds
from tfgcnn.data.formats.detect import file_table, file_text, is_running_text
from tfgcnn.data.shards import check_one_split, shard_names
from tfgcnn.data.sources import Understanding
from tfgcnn.data.survey import utf8
from tfgcnn.data.table import Reading, Table
from tfgcnn.errors import UserError
from tfgcnn.notes import progress

Shard = Callable[[], Iterator[str]]  # Reads the text from its start, in blocks of any length.


@dataclasses.dataclass(frozen=True)
class Corpus:
    """Text that has been read once.

    Attributes:
        size: the number of line feeds.
        fingerprint: a hash of each shard's text, whatever file or encoding held it.
    """

    name: str
    size: int
    fingerprint: str
    understood: Understanding
    characters: int
    _shards: list[Shard]

    def blocks(self) -> Iterator[str | None]:
        """Reads the text again, with None after each shard. Raises if it is no longer the same."""
        digest = hashlib.sha256()
        yield from _hashed(self._shards, digest.update)
        if digest.hexdigest() != self.fingerprint:
            raise UserError(f"{self.name} changed while it was being read. Try again.")


def from_path(path: str, reading: Reading) -> Corpus:
    """A shard that is a table, by its suffix or a typed text column, gives its texts as lines."""
    texts, tables = {}, []
    names = [path] if tfds.is_tfds(path) else shard_names(path)
    check_one_split(path, names)
    for name in names:
        if tfds.is_tfds(name):
            tables.append(tfds.read(name, reading.data_dir))
        elif is_running_text(name, reading):
            texts[name] = file_text(name, reading)
            tables.append(plain.read_lines(texts[name]))
        else:
            tables.append(file_table(name, reading))
    chosen, understood = sources.choose_columns(path, tables, reading)
    shards: list[Shard] = [
        texts[table.name].blocks
        if table.name in texts
        else functools.partial(_lines, table, columns)
        for table, columns in zip(tables, chosen, strict=True)
    ]
    return _surveyed(path, shards, understood)


def from_memory(data: Any, name: str) -> Corpus:
    """Takes strings. Each is a line, and gets a line end if it has none."""
    if (
        not isinstance(data, Iterable)
        or isinstance(data, Mapping | bytes)
        or hasattr(data, "columns")
    ):
        raise UserError(f"{name} is a {type(data).__name__}. Give a path or a list of strings.")
    lines = list(data)
    for number, line in enumerate(lines, 1):
        if not isinstance(line, str):
            raise UserError(f"{name}, row {number}: found {line!r:.60}. Give a string.")
    return _surveyed(name, [lambda: map(_ended, lines)], Understanding("memory"))


def sample() -> Corpus:
    source = sources.sample("FILE.txt")
    return _surveyed(
        source.name, [lambda: (_ended(row.text) for row in source.rows())], source.understood
    )


def _surveyed(name: str, shards: list[Shard], understood: Understanding) -> Corpus:
    digest = hashlib.sha256()
    lines, characters, blank = 0, 0, True
    for block in progress(
        filter(None, _hashed(shards, digest.update)), "Reading", "character", size=len
    ):
        characters += len(block)
        lines += block.count("\n")
        blank = blank and block.isspace()
    if blank:
        raise UserError(f"{name} has no text. Give a file, folder or glob that has some.")
    return Corpus(name, lines, digest.hexdigest(), understood, characters, shards)


def _hashed(shards: list[Shard], update: Callable[[bytes], None]) -> Iterator[str | None]:
    for shard in shards:
        for block in shard():
            update(*utf8([block]))
            yield block
        update(b"\xff")  # UTF-8 never holds it.
        yield None


def _lines(table: Table, columns: Columns) -> Iterator[str]:
    return (_ended(columns.value("text", *row)) for row in table.rows())


def _ended(line: str) -> str:
    return line if line.endswith("\n") else line + "\n"
