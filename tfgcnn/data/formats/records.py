"""Tables from records with named fields, as JSON and Python have them."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from tfgcnn.base.errors import UserError
from tfgcnn.data.columns.profile import folded
from tfgcnn.data.formats.table import Cells, RecordCells, Table, as_cell, check_width
from tfgcnn.data.input import limits


class Record(NamedTuple):
    number: int  # Its row's.
    value: Any
    line: str | None = None  # In JSON Lines, its text.


Records = Iterable[Record | tuple[int, Any]]


def record_table(
    name: str, kind: tuple[str, str | None], named_by: Records, records: Callable[[], Records]
) -> Table:
    """Has a column for each field of the `named_by` records. `kind` is format and encoding.

    A field of a field is the column `outer.inner`, and a record that is a string is its `text`.
    """
    header, places, first = _columns(name, named_by)
    if not header:
        raise UserError(f"{name} is empty.", "It needs a record for each text.")
    by_fold = {folded(key): place for key, place in places.items()}

    def cells(fields: dict[str, str]) -> list[str]:
        row = [""] * len(header)
        for key, cell in fields.items():
            if key in places:
                row[places[key]] = cell
            elif (place := by_fold.get(folded(key))) is not None:
                row[place] = row[place] or cell
        return row

    def rows() -> Iterator[Cells]:
        for number, value, line in itertools.starmap(Record, records()):
            yield number, RecordCells(cells(_fields(name, number, value)), value, line)

    return Table(name, *kind, header, list(map(cells, first)), rows)


def _columns(name: str, records: Records) -> tuple[list[str], dict[str, int], list[dict[str, str]]]:
    """The header, each field's place in it, and the fields of the first records."""
    header: list[str] = []
    places: dict[str, int] = {}
    by_fold: dict[str, int] = {}
    first: list[dict[str, str]] = []
    for number, record, _ in itertools.starmap(Record, records):
        fields = _fields(name, number, record)
        for key in [key for key in fields if key not in places]:
            # One record's `Text` is another's `text`.
            alike = by_fold.setdefault(folded(key), len(header))
            places[key] = (
                alike if alike < len(header) and header[alike] not in fields else len(header)
            )
            header += [key] * (places[key] == len(header))
        check_width(f"{name}, row {number}", len(header))
        first += [fields] * (len(first) < limits.SAMPLE_ROWS)
    return header, places, first


def _fields(name: str, number: int, record: Any) -> dict[str, str]:
    if record is None or isinstance(record, str):
        return {"text": record or ""}
    if isinstance(record, list):
        record = dict(enumerate(record, 1))
    if not isinstance(record, Mapping):
        raise UserError(
            f"{name}, row {number}: found {record!r:.60}.", "Give a record with fields."
        )
    fields: dict[str, str] = {}

    def add(prefix: str, mapping: Mapping[Any, Any], depth: int) -> None:
        for key, value in mapping.items():
            if isinstance(value, str):
                fields[f"{prefix}{key}"] = value
            elif deeper_than(value, limits.JSON_DEPTH - depth):
                raise too_deep(name, number)
            elif isinstance(value, Mapping):
                add(f"{prefix}{key}.", value, depth + 1)
            else:
                fields[f"{prefix}{key}"] = as_cell(value)

    add("", record, 1)
    return fields


def deeper_than(value: Any, levels: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    inner = value.values() if isinstance(value, dict) else value
    return levels <= 0 or any(deeper_than(item, levels - 1) for item in inner)


def too_deep(name: str, number: int) -> UserError:
    return UserError(
        f"{name}, row {number}: it is nested over {limits.JSON_DEPTH} levels deep.", "Flatten it."
    )
