"""Running text for a language model: a file, a folder or a glob of shards, compressed or not."""

import dataclasses
import functools
import hashlib
import io
import itertools
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from tfgcnn.base.errors import UserError
from tfgcnn.base.formatting import utf8
from tfgcnn.base.log import progress
from tfgcnn.data import sources
from tfgcnn.data.columns.choosing import Columns
from tfgcnn.data.formats import plain, tfds
from tfgcnn.data.formats.readers import file_table, is_running_text
from tfgcnn.data.formats.table import ReadOptions, Table
from tfgcnn.data.input.lines import TextInput
from tfgcnn.data.input.shards import check_one_split, shard_names
from tfgcnn.data.sources import DetectedFormat


class _Lines(NamedTuple):
    """A shard of texts that each end a line, which is read as a file is."""

    blocks: Callable[[], Iterator[str]]

    def lines(self) -> Iterator[str]:
        return (line for text in self.blocks() for line in io.StringIO(text, newline=""))


Shard = TextInput | _Lines


class _ScannedShard(NamedTuple):
    text: Shard
    characters: int
    checksum: int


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
    detected: DetectedFormat
    _shards: list[_ScannedShard]

    @property
    def characters(self) -> int:
        return sum(shard.characters for shard in self._shards)

    def blocks(self) -> Iterator[str | None]:
        """Reads the text again, with None after each shard. Raises if it is no longer the same."""
        for shard in self._shards:
            checksum = 0
            for block in shard.text.blocks():
                checksum = zlib.crc32(utf8([block])[0], checksum)
                yield block
            if checksum != shard.checksum:
                raise UserError(f"{self.name} changed while it was being read.", "Try again.")
            yield None

    def lines(self) -> Iterator[str]:
        """Each with its end, if it has one."""
        return (line for shard in self._shards for line in shard.text.lines())

    def part(self, number: int, parts: int) -> "Corpus":
        """One of that many runs of whole shards, as even as their sizes allow, to read `blocks`."""
        ends, total = (
            itertools.accumulate(shard.characters for shard in self._shards),
            self.characters,
        )
        shards = [
            shard
            for shard, end in zip(self._shards, ends, strict=True)
            if min((2 * end - shard.characters) * parts // (2 * total), parts - 1) == number
        ]
        return dataclasses.replace(self, _shards=shards)


def from_path(path: str, options: ReadOptions) -> Corpus:
    """A shard that is a table, by its suffix or a typed text column, gives its texts as lines."""
    texts, tables = {}, []
    names = [path] if tfds.is_tfds(path) else shard_names(path)
    check_one_split(path, names)
    for name in names:
        if tfds.is_tfds(name):
            tables.append(tfds.read(name, options.data_dir))
        elif is_running_text(name, options):
            texts[name] = TextInput(name, options.encoding)
            tables.append(plain.read_lines(texts[name]))
        else:
            tables.append(file_table(name, options))
    chosen, detected = sources.choose_columns(path, tables, options)
    shards: list[Shard] = [
        texts.get(table.name) or _Lines(functools.partial(_lines, table, columns))
        for table, columns in zip(tables, chosen, strict=True)
    ]
    return _scanned(path, shards, detected)


def from_memory(data: Any, name: str) -> Corpus:
    """Takes strings. Each is a line, and gets a line end if it has none."""
    if (
        not isinstance(data, Iterable)
        or isinstance(data, Mapping | bytes)
        or hasattr(data, "columns")
    ):
        raise UserError(f"{name} is a {type(data).__name__}.", "Give a path or a list of strings.")
    lines = list(data)
    for number, line in enumerate(lines, 1):
        if not isinstance(line, str):
            raise UserError(f"{name}, row {number}: found {line!r:.60}.", "Give a string.")
    return _scanned(name, [_Lines(lambda: map(_ended, lines))], DetectedFormat("memory"))


def sample() -> Corpus:
    source = sources.sample("FILE.txt")
    shard = _Lines(lambda: (_ended(row.text) for row in source.rows()))
    return _scanned(source.name, [shard], source.detected)


def _scanned(name: str, shards: list[Shard], detected: DetectedFormat) -> Corpus:
    digest, scanned = hashlib.sha256(), []

    def blocks() -> Iterator[str]:
        for shard in shards:
            characters = checksum = 0
            for block in shard.blocks():
                digest.update(encoded := utf8([block])[0])
                characters, checksum = characters + len(block), zlib.crc32(encoded, checksum)
                yield block
            digest.update(b"\xff")  # UTF-8 never holds it.
            scanned.append(_ScannedShard(shard, characters, checksum))

    lines, blank = 0, True
    for block in progress(filter(None, blocks()), "Reading", "character", size=len):
        lines += block.count("\n")
        blank = blank and block.isspace()
    if blank:
        raise UserError(f"{name} has no text.", "Give a file, folder or glob that has some.")
    return Corpus(name, lines, digest.hexdigest(), detected, scanned)


def _lines(table: Table, columns: Columns) -> Iterator[str]:
    return (_ended(columns.value("text", *row)) for row in table.rows())


def _ended(line: str) -> str:
    return line if line.endswith("\n") else line + "\n"
