"""What every format is read into: named columns, and numbered rows of text cells."""

import collections
import dataclasses
import datetime
import itertools
import json
import numbers
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from tfgcnn.base.errors import UserError
from tfgcnn.data.input import limits
from tfgcnn.inference.targets import SeveralLabels

Cells = tuple[int, list[str]]  # A row's number, from 1, and its cells.
Item = TypeVar("Item")


@dataclasses.dataclass(frozen=True)
class ReadOptions:
    """What the caller knows and wants of a file.

    Attributes:
        typed: the column flags that were given, by role: `text`, `pair`, `label`, `weight` and
            `group`.
        remembered: the same for the columns that a run trained on. They are tried next.
        roles: the columns that are needed.
        target_type: what a row's label cells hold: a classifier's --target, or "sequence" for a
            text to write. With "none" there are no labels, and a file is a table only when its
            name or a typed column says so.
        separator: what joins a cell's labels, if that was given.
        delimiter, quote, label_prefix, rows_key: those flags, if they were given. A run's own are
            among the `remembered`, and apply only to a file that they fit.
        exact_labels: that flag, as it was given or is remembered.
    """

    typed: Mapping[str, str] = dataclasses.field(default_factory=dict)
    remembered: Mapping[str, str] = dataclasses.field(default_factory=dict)
    encoding: str | None = None
    data_dir: str | None = None
    roles: tuple[str, ...] = ("text", "label")
    target_type: str = "label"
    separator: str | None = None
    delimiter: str | None = None
    quote: str | None = None
    label_prefix: str | None = None
    rows_key: str | None = None
    exact_labels: bool | None = None

    @property
    def several(self) -> bool:
        """Whether a row may have any number of labels."""
        return self.target_type == SeveralLabels.name

    @property
    def extra_roles(self) -> tuple[str, ...]:
        """The columns that are read only if a flag names them."""
        return tuple(role for role in ("weight", "group") if role in self.typed)

    def asked(self, role: str) -> str | None:
        """The role's column flag, as it was given or is remembered."""
        return self.typed.get(role) or self.remembered.get(role)

    @property
    def syntax(self) -> dict[str, str]:
        """The given or remembered flags that say how a file is written."""
        names = ("delimiter", "quote", "label_prefix", "rows_key")
        found = {name: getattr(self, name) or self.remembered.get(name) for name in names}
        return {name: value for name, value in found.items() if value}


@dataclasses.dataclass(frozen=True)
class Table:
    """An open table.

    Attributes:
        header: the column names, or "1", "2" and so on if it is not `named`.
        sample: the cells of the first rows.
        rows: reads all the rows, each as wide as the header. A pipe's can be read only once.
        given: the columns that the format itself gives a role.
        notes: for the user, on what was decided in reading it.
        with_late_columns: opens it again with the fields of all its records, if only the first
            records named the columns.
        awaits_labels: a blank label means that nobody has looked, even where none is an answer.
    """

    name: str
    format: str
    encoding: str | None
    header: list[str]
    sample: list[list[str]]
    rows: Callable[[], Iterator[Cells]]
    named: bool = True
    given: Mapping[str, str] = dataclasses.field(default_factory=dict)
    notes: tuple[str, ...] = ()
    with_late_columns: Callable[[], "Table"] | None = None
    awaits_labels: bool = False

    def __post_init__(self) -> None:
        check_width(self.name, len(self.header))


class RecordCells(list[str]):
    """A row's cells, with the record that they were read from, so that it can be written unchanged.

    Attributes:
        record: its value, with JSON's own types.
        line: in JSON Lines, its text as it was written, without the line end. Otherwise None.
    """

    def __init__(self, cells: Iterable[str], record: Any, line: str | None = None) -> None:
        super().__init__(cells)
        self.record, self.line = record, line


def with_cells(table: Table, header: list[str], change: Callable[[list[str]], list[str]]) -> Table:
    """The table with another header, and each row changed to fit. A row keeps its record."""

    def changed(cells: list[str]) -> list[str]:
        if isinstance(cells, RecordCells):
            return RecordCells(change(cells), cells.record, cells.line)
        return change(cells)

    return dataclasses.replace(
        table,
        header=header,
        sample=list(map(changed, table.sample)),
        rows=lambda: ((number, changed(cells)) for number, cells in table.rows()),
        with_late_columns=None,
    )


class JoinedHeader:
    """The columns of several tables together. Those of one table that share a name stay apart."""

    def __init__(self, headers: Mapping[str, Sequence[str]]) -> None:
        """Takes each table's, by its name."""
        own = {table: _numbered(header) for table, header in headers.items()}
        every = list(dict.fromkeys(itertools.chain(*own.values())))
        self.names = [name for name, _ in every]
        self._places = {
            table: list(map(places.get, every))
            for table, places in own.items()
            if list(places) != every
        }

    def cells(self, table: str, cells: list[str]) -> list[str]:
        places = self._places.get(table)
        return ["" if n is None else cells[n] for n in places] if places else cells


def _numbered(header: Sequence[str]) -> dict[tuple[str, int], int]:
    counters: dict[str, Iterator[int]] = collections.defaultdict(itertools.count)
    return {(name, next(counters[name])): place for place, name in enumerate(header)}


def check_width(place: str, columns: int) -> None:
    if columns > limits.COLUMNS:
        raise UserError(
            f"{place}: there are over {limits.COLUMNS:,} columns.", "Keep only those that you need."
        )


def is_by_label(options: ReadOptions) -> bool:
    """Whether each label may have a column of its own."""
    return (options.several or options.target_type == "soft") and "label" in options.roles


class Nested(str):
    """A cell that holds a list or other structure, written out. It is no text and no label."""

    @property
    def only(self) -> str:
        """The item of a list of one, as labelling tools write a label, or else this cell."""
        items = json.loads(self) if self.startswith("[") else [[]]
        is_one_value = len(items) < 2 and not any(isinstance(item, list | dict) for item in items)
        return "".join(map(as_cell, items)) if is_one_value else self


class LeftOut(str):
    """A cell whose row is not to be learnt from. `reason` ends the words "skipped 3 rows"."""

    reason: str

    def __new__(cls, reason: str, cell: str = "") -> "LeftOut":
        made = super().__new__(cls, cell)
        made.reason = reason
        return made

    def __getnewargs__(self) -> tuple[Any, ...]:
        return self.reason, str(self)


class Exact(str):
    """A cell that held a number as such, so its point is a decimal point."""


def as_cell(value: Any) -> str:
    """Writes a typed value as a person would."""
    if isinstance(value, str):
        return value
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeError:
            return Nested(value.hex())
    if isinstance(value, Iterable):
        return Nested(json.dumps(value, ensure_ascii=False, default=_plain))
    # None, NaN, and pandas' NA and NaT.
    if value is None or type(value).__name__ == "NAType" or value != value:
        return ""
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    # One missing value turns a column of whole numbers into floats, in Excel and in pandas.
    whole = (
        isinstance(value, float | np.floating) and value.is_integer() and abs(int(value)) < 2**53
    )
    is_number = isinstance(value, numbers.Number)
    return (Exact if is_number else str)(int(value) if whole else value)


def _plain(value: Any) -> Any:
    """For what JSON does not know."""
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)


def first_few(items: Iterable[Item], size: Callable[[Item], int]) -> list[Item]:
    """As much of the start as a layout is judged by."""
    taken, total = [], 0
    for item in itertools.islice(items, limits.SAMPLE_ROWS):
        taken.append(item)
        total += size(item)
        if total > limits.SAMPLE_CHARACTERS and len(taken) >= 30:
            break
    return taken


def first_rows(rows: Iterable[Cells]) -> list[Cells]:
    return first_few(rows, lambda row: sum(map(len, row[1])))


def is_blank(cells: list[str]) -> bool:
    return not any(map(str.strip, cells))


def is_path(value: Any) -> bool:
    """A flag's data is either that, or rows in memory."""
    return isinstance(value, str | os.PathLike)
