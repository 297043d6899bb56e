"""Finding a corpus's shards, and reading each in blocks, in the format that its start shows."""

import dataclasses
import functools
import glob
import hashlib
import itertools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from tfgcnn.base.errors import UserError, arg
from tfgcnn.corpus.delimited import delimited
from tfgcnn.corpus.json_lines import json_lines
from tfgcnn.corpus.lines import BOM, Lines, PlainText, line_blocks
from tfgcnn.corpus.records import Format
from tfgcnn.data.formats import plain
from tfgcnn.data.formats.delimited import read_grid
from tfgcnn.data.formats.readers import is_running_text
from tfgcnn.data.formats.table import ReadOptions
from tfgcnn.data.input.compression import codec_of, decompressed
from tfgcnn.data.input.lines import TextInput
from tfgcnn.data.input.opening import check_is_text, is_pipe, open_bytes
from tfgcnn.data.input.shards import shard_names, suffix_of
from tfgcnn.data.writing.compression import codec_for


class Stamp(NamedTuple):
    """If it is the same, so is the file. If not, the file may only have been copied or touched."""

    size: int
    modified: int
    changed: int

    @classmethod
    def of(cls, path: str) -> "Stamp":
        with open_bytes(path) as file:
            status = os.fstat(file.fileno())
        return cls(status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@dataclasses.dataclass
class Shard:
    """`name` is its path within the corpus, whose folder is `root`."""

    path: str
    root: Path
    name: str
    stamp: Stamp

    @functools.cached_property
    def digest(self) -> str:
        with open_bytes(self.path) as file:
            return hashlib.file_digest(file, "sha256").hexdigest()


class Block(NamedTuple):
    """Some of a shard's records, for its `Format` to parse, and the bytes of the file they took."""

    format: Format
    content: Any
    size: int


def shards_at(path: str) -> list[Shard]:
    """Takes a file, a folder or a glob. A glob's root is the part before its first wildcard."""
    names = shard_names(path)
    if pipes := list(filter(is_pipe, names)):
        raise UserError(f"{pipes[0]} is a pipe or device, and no shard.", "Save it to a file.")
    if Path(path).exists():
        root = Path(path) if Path(path).is_dir() else Path(path).parent
    else:
        folders = Path(path).parent.parts
        root = Path(*itertools.takewhile(lambda part: glob.escape(part) == part, folders))
    inside = {name: Path(name).relative_to(root) for name in names}
    if any(".." in own.parts for own in inside.values()):
        raise UserError(f"{path} has .. after a wildcard.", f"Write {arg('input')} without it.")
    return [Shard(name, root.resolve(), inside[name].as_posix(), Stamp.of(name)) for name in names]


def blocks_of(shard: Shard, options: ReadOptions, keep_cr: bool) -> Iterator[Block]:
    """There is at least one. Raises UserError for a shard that cannot be read to its end."""
    done = 0
    for form, content, position in _read(shard, options, keep_cr):
        if Stamp.of(shard.path)[:2] != shard.stamp[:2]:
            raise UserError(f"{shard.path} changed during the job.", "Wait until it is written.")
        yield Block(form, content, position - done)
        done = position


def _read(shard: Shard, options: ReadOptions, keep_cr: bool) -> Iterator[tuple[Format, Any, int]]:
    name, size = shard.path, shard.stamp.size
    with open_bytes(name) as file:
        start = file.peek(16)
        if not start and codec_for(name):
            raise UserError(f"{name} is cut short: it has no bytes.", "Copy or write it again.")
        codec = codec_of(start)
        if start.startswith(b"PAR1\x15") or (suffix_of(name) == ".parquet" and not codec):
            from tfgcnn.corpus.parquet import parquet

            table, batches = parquet(name, options)
            yield from ((table, batch, int(share * size)) for batch, share in batches)
            return
        # Memory does not grow with a shard, so it may unpack to any size.
        stream = decompressed(file, name, None)
        check_is_text(stream, name)
        form, blocks = _of_lines(
            name, codec, line_blocks(stream, options.encoding), options, keep_cr
        )
        yield from ((form, block, size if file.closed else file.tell()) for block in blocks)


def _of_lines(
    name: str, codec: str | None, blocks: Iterator[Lines], options: ReadOptions, keep_cr: bool
) -> tuple[Format, Iterator[Any]]:
    start = next(blocks)
    if found := json_lines(name, codec, start, options):
        return found, itertools.chain([start], blocks)
    text = _Start(name, start)
    if start.content.strip() and not is_running_text(name, options):
        if plain.read_fasttext(text, options):
            raise UserError(
                f"{name} has labels in fastText's format, which a shard cannot have.",
                f"Give {arg('output')} the name of one file.",
            )
        if not plain.read_pairs(text, options) and (grid := read_grid(text, options)):
            return delimited(grid, codec, start, blocks, options)
    form = PlainText(name, codec, "lines", "pair" in options.roles, "\n" if keep_cr else "\r\n")
    return form, itertools.chain([start], blocks)


class _Start(TextInput):
    """A shard's first block, as if that were the whole file."""

    def __init__(self, name: str, start: Lines) -> None:
        super().__init__(name, "utf-8")
        self.encoding = "utf-8"
        self._lines = [line.decode(errors="replace").lstrip(BOM) for _, line in start.numbered()]

    def lines(self) -> Iterator[str]:
        return iter(self._lines)

    def blocks(self) -> Iterator[str]:
        return iter(self._lines)
