"""What every format of shard has in common: records with texts, bad records and added fields."""

import abc
import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import IO, Any, NamedTuple

from tfgcnn.base.errors import UserError, arg
from tfgcnn.data.columns.choosing import Columns
from tfgcnn.data.columns.profile import Profile, folded, usual_names
from tfgcnn.data.formats.table import ReadOptions, Table
from tfgcnn.data.sources import Texts
from tfgcnn.data.writing.tables import Column

# For each record that goes out, its place among a block's good ones and its result, in order.
Results = Mapping[int, Any]
Write = Callable[[Any], object]


class Bad(NamedTuple):
    """`line` counts from 1. In Parquet it is the row, and there is no `record`."""

    line: int
    reason: str
    record: str | None = None


class Parsed(NamedTuple):
    """A block's good `records`, in the format's own form, and the `texts` of each."""

    records: Any
    texts: list[Texts]
    bad: list[Bad]


class Fields(NamedTuple):
    """What a record gains.

    Attributes:
        on_lines: whether a line of plain text gains them too, after tabs.
        escape: is applied to the text of an added CSV cell.
    """

    columns: Sequence[Column]
    on_lines: bool = True
    escape: Callable[[str], str] = str


class Format(abc.ABC):
    """How one shard is written. It goes to a worker with each block, so it holds no open file.

    Attributes:
        note: says how the shard is read.
    """

    note: str

    @abc.abstractmethod
    def parse(self, block: Any) -> Parsed:
        """Raises UserError if the shard is cut short."""

    @abc.abstractmethod
    def with_results(self, records: Any, results: Results, fields: Fields) -> Any:
        """The part of the output that those records make."""

    @abc.abstractmethod
    def open_output(
        self, file: IO[bytes], fields: Fields
    ) -> contextlib.AbstractContextManager[Write]:
        """Yields a function that writes the next part."""


def text_columns(table: Table, options: ReadOptions) -> tuple[list[list[int]], str]:
    """The places of the columns that make each of a record's texts, and a note that names them.

    Nobody watches a job, so unlike a single file's, a guessed column must look like text.
    """
    columns = Columns(table, options)
    places = [columns.places(role) for role in options.roles]
    expected = (*usual_names(options)["text"], folded(options.asked("text") or ""))
    is_guess = "text" not in options.typed and folded(columns.flags["text"]) not in expected
    if is_guess and table.sample and not Profile(table.sample, places[0][0]).wordy:
        raise UserError(
            f"{table.name}: it is not clear if column {columns.flags['text']!r} has the texts.",
            f"Give {arg('text_column')} the one that does.",
        )
    roles = ", ".join(f"{role} in column {flag!r}" for role, flag in columns.flags.items())
    return places, f"{table.format}; {roles}"


def joined(parts: Sequence[str]) -> str:
    """The text of several columns, as `Columns.value` gives it."""
    return parts[0] if len(parts) == 1 else " ".join(filter(str.strip, parts))


def cut_short(name: str, line: int) -> UserError:
    return UserError(f"{name} is cut short, in line {line:,}.", "Copy or write it again.")
