"""Rows as their files hold them, with their types and nesting, so that they go out unchanged."""

import bisect
import contextlib
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tfgcnn.data.formats.table import Exact, Nested, RecordCells, Table
from tfgcnn.data.input.opening import ARROW_FILE, open_seekable
from tfgcnn.data.unlabelled import InputRow
from tfgcnn.data.writing.json_text import exact_record

Block = Any  # Some rows: an Arrow table, or a list of records.

_BATCH_ROWS = 1024
_NOT_IN_PYTHON = (OverflowError, ValueError, KeyError)  # Such as a time after the year 9999.


class Originals:
    """Those of one table's rows, which are to be asked for in their order."""

    def __init__(self, table: Table) -> None:
        self._header = table.header
        # Spark and pyarrow keep a partition's column in a folder's name, such as `label=pos`.
        folders = table.name.replace("\\", "/").split("/")[:-1]
        named = {folder.partition("=")[0] for folder in folders if "=" in folder}
        self._partitions = {name: n for n, name in enumerate(table.header) if name in named}
        self._arrow = _ArrowRows(table) if table.format in ("parquet", "arrow") else None

    def line(self, row: InputRow) -> str | None:
        """The row's text in JSON Lines, if that is an object and holds all of the row."""
        cells = row.cells
        if isinstance(cells, RecordCells) and _has_record(row) and not self._partitions:
            return cells.line
        return None

    def block(self, rows: Sequence[InputRow]) -> Block | None:
        """For Parquet. Returns None if the rows are no more than their cells."""
        if self._arrow:
            return self._arrow_table(rows)
        if rows and all(map(_has_record, rows)):
            return [self._record(row, exact=False) for row in rows]
        return None

    def records(self, rows: Sequence[InputRow]) -> list[Mapping[str, Any]]:
        """For `json_text`."""
        if not self._arrow:
            return [self._record(row, exact=True) for row in rows]
        table, columns = self._arrow_table(rows), []
        for name, column in zip(table.column_names, table.columns, strict=True):
            try:
                columns.append(column.to_pylist(maps_as_pydicts="strict"))
            except _NOT_IN_PYTHON:
                columns.append([_value(row.cells[self._header.index(name)]) for row in rows])
        return [_named(table.column_names, values) for values in zip(*columns, strict=True)]

    def _record(self, row: InputRow, exact: bool) -> Mapping[str, Any]:
        cells = row.cells
        if not (isinstance(cells, RecordCells) and _has_record(row)):
            return _named(self._header, list(map(_value, cells)))
        record = exact_record(cells.line) if exact and cells.line else cells.record
        lacking = {name: cells[n] for name, n in self._partitions.items() if name not in record}
        return {**record, **lacking}

    def _arrow_table(self, rows: Sequence[InputRow]) -> Any:
        import pyarrow

        assert self._arrow is not None
        table = self._arrow.take([row.number - 1 for row in rows])
        for name, place in self._partitions.items():
            if name not in table.column_names:
                values = pyarrow.array([row.cells[place] or None for row in rows], "string")
                table = table.append_column(name, values)
        return table


class _ArrowRows:
    """Reads a Parquet or Arrow file again, once from start to end."""

    def __init__(self, table: Table) -> None:
        self._batches = _schema_and_batches(table)
        self._schema = next(self._batches)
        self._held: Any = []
        self._start = 0  # The place in the file of the first row that is held.

    def take(self, places: Sequence[int]) -> Any:
        """Returns a table with a copy of just those rows."""
        import pyarrow

        parts, done = [], 0
        while done < len(places):
            end = self._start + len(self._held)
            if inside := places[done : bisect.bisect_left(places, end)]:
                parts += slices_at(self._held, [place - self._start for place in inside])
                done += len(inside)
            else:
                self._start, self._held = end, next(self._batches)
        joined = [pyarrow.concat_batches(parts)] if parts else []
        return pyarrow.Table.from_batches(joined, self._schema)


def slices_at(batch: Any, places: Sequence[int]) -> list[Any]:
    """One for each run of consecutive rows. Unlike Arrow's `take`, slices work for every type."""
    runs: list[list[int]] = []  # The start and length of each.
    for place in places:
        if runs and sum(runs[-1]) == place:
            runs[-1][1] += 1
        else:
            runs.append([place, 1])
    return [batch.slice(start, size) for start, size in runs]


def _schema_and_batches(table: Table) -> Iterator[Any]:
    import pyarrow.ipc
    import pyarrow.parquet

    with open_seekable(table.name) as raw:
        if table.format == "parquet":
            # In nanoseconds, Spark's dates after the year 2262 would wrap round.
            file = pyarrow.parquet.ParquetFile(
                raw, buffer_size=1 << 20, pre_buffer=False, coerce_int96_timestamp_unit="us"
            )
            schema, batches = file.schema_arrow, file.iter_batches(_BATCH_ROWS, use_threads=False)
        elif raw.peek(len(ARROW_FILE)).startswith(ARROW_FILE):
            file = pyarrow.ipc.open_file(raw)
            schema, batches = file.schema, map(file.get_batch, range(file.num_record_batches))
        else:
            batches = pyarrow.ipc.open_stream(raw)
            schema = batches.schema
        yield schema
        yield from batches


def _has_record(row: InputRow) -> bool:
    """One that is a bare string or a list has no names for its values."""
    return isinstance(row.cells, RecordCells) and isinstance(row.cells.record, Mapping)


def _value(cell: str) -> Any:
    """A cell that held a number or a list is one again."""
    if isinstance(cell, Exact | Nested):
        with contextlib.suppress(ValueError):
            return json.loads(cell, parse_constant=str)
    return cell


def _named(names: Sequence[str], values: Sequence[Any]) -> dict[str, Any]:
    """A table may have two columns of one name, and a record may not."""
    record: dict[str, Any] = {}
    for name, value in zip(names, values, strict=True):
        while name in record:
            name = f"input_{name}"
        record[name] = value
    return record
