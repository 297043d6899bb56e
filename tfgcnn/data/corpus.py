"""Running text for a language model: a file, a folder or a glob of shards, plain or gzipped."""

import contextlib
import dataclasses
import functools
import glob
import gzip
import hashlib
import io
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, cast

from tfgcnn.config import DataConfig
from tfgcnn.data import sources
from tfgcnn.data.lines import GZIP_MAGIC, file_encoding, line_blocks, open_bytes, text_blocks
from tfgcnn.data.survey import utf8
from tfgcnn.data.table import Table
from tfgcnn.errors import UserError
from tfgcnn.notes import counted, listed, logger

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
    _shards: list[Shard]

    def blocks(self) -> Iterator[str | None]:
        """Reads the text again, with None after each shard. Raises if it is no longer the same."""
        digest = hashlib.sha256()
        yield from _hashed(self._shards, digest.update)
        if digest.hexdigest() != self.fingerprint:
            raise UserError(f"{self.name} changed while it was being read. Try again.")


def from_path(path: str, config: DataConfig, remembered: DataConfig | None = None) -> Corpus:
    """A .csv shard, or any shard if a text column is named, gives that column's cells as lines."""
    shards: list[Shard] = []
    for name in _shard_names(path):
        encoding = file_encoding(name, config.encoding, _unzipped)
        if config.text_column or name.lower().removesuffix(".gz").endswith(".csv"):
            columns = config.text_column, (remembered or config).text_column
            shards.append(functools.partial(_cells, name, encoding, *columns))
        else:
            shards.append(functools.partial(_text, name, encoding))
    return _surveyed(path, shards)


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
    return _surveyed(name, [lambda: map(_ended, lines)])


def sample() -> Corpus:
    source = sources.sample("FILE.txt")
    return _surveyed(source.name, [lambda: (_ended(row.text) for row in source.rows())])


def _surveyed(name: str, shards: list[Shard]) -> Corpus:
    digest = hashlib.sha256()
    lines, blank = 0, True
    for block in filter(None, _hashed(shards, digest.update)):
        lines += block.count("\n")
        blank = blank and block.isspace()
    if blank:
        raise UserError(f"{name} has no text. Give a file, folder or glob that has some.")
    return Corpus(name, lines, digest.hexdigest(), shards)


def _hashed(shards: list[Shard], update: Callable[[bytes], None]) -> Iterator[str | None]:
    for shard in shards:
        for block in shard():
            update(*utf8([block]))
            yield block
        update(b"\xff")  # UTF-8 never holds it.
        yield None


def _shard_names(path: str) -> list[str]:
    """In the order of their names. A path that exists is never taken for a pattern."""
    if Path(path).is_dir():
        found = [entry for entry in Path(path).rglob("*") if not entry.is_dir()]
        hidden = {e for e in found if any(p.startswith(".") for p in e.relative_to(path).parts)}
        if hidden:
            shown = listed(sorted(str(entry.relative_to(path)) for entry in hidden), 3)
            logger.info(f"{path}: left out {counted(len(hidden), 'hidden file')} ({shown}).")
        names = [str(entry) for entry in found if entry not in hidden]
    elif glob.escape(path) == path or Path(path).exists():
        return [path]
    else:
        matches = glob.glob(path, recursive=True)  # noqa: PTH207  Path.glob takes no absolute path.
        names = [name for name in matches if not Path(name).is_dir()]
    if not names:
        raise UserError(f"{path} holds or matches no file. Check the path.")
    names.sort()
    shown = listed([Path(name).name for name in names], 3)
    logger.info(f"{path}: reading {counted(len(names), 'file')} ({shown}).")
    return names


@contextlib.contextmanager
def _unzipped(path: str) -> Iterator[io.BufferedReader]:
    with open_bytes(path) as file:
        zipped = file.peek(2).startswith(GZIP_MAGIC)
        try:
            yield io.BufferedReader(cast(Any, gzip.GzipFile(fileobj=file))) if zipped else file
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise UserError(
                f"{path} is a cut-off or damaged gzip file ({error}). Copy or compress it again."
            ) from None


def _text(path: str, encoding: str) -> Iterator[str]:
    with _unzipped(path) as file:
        yield from text_blocks(file, path, encoding)


def _cells(path: str, encoding: str, typed: str | None, remembered: str | None) -> Iterator[str]:
    with _unzipped(path) as file:
        table = Table((line for lines in line_blocks(file, path, encoding) for line in lines), path)
        column = table.column("text", typed, remembered)
        for _, cells in table:
            yield _ended(cells[column])


def _ended(line: str) -> str:
    return line if line.endswith("\n") else line + "\n"
