"""Shards of Parquet. Rows keep their types, and gain columns."""

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import IO, Any

import pyarrow
import pyarrow.parquet

from tfgcnn.base.errors import UserError, arg
from tfgcnn.corpus.records import (
    Bad,
    Fields,
    Format,
    Parsed,
    Results,
    Write,
    joined,
    text_columns,
)
from tfgcnn.data.formats.arrow_cells import batch_table
from tfgcnn.data.formats.parquet import batch_reader, opened
from tfgcnn.data.formats.table import ReadOptions
from tfgcnn.data.writing.originals import slices_at
from tfgcnn.data.writing.parquet import table_of
from tfgcnn.data.writing.tables import free_names

_ROW_GROUP_BYTES = 1 << 24


@dataclasses.dataclass
class Parquet(Format):
    """A block is the number of its first row, and a record batch."""

    name: str
    note: str
    schema: Any
    compression: str
    places: list[list[int]]

    def parse(self, block: tuple[int, Any]) -> Parsed:
        first, batch = block
        sides = [zip(*(self._cells(batch, n) for n in side), strict=True) for side in self.places]
        rows, texts, bad = [], [], []
        for row, cells in enumerate(zip(*sides, strict=True)):
            try:
                texts.append(tuple(map(_text, cells)))
                rows.append(row)
            except ValueError as error:
                bad.append(Bad(first + row, str(error)))
        return Parsed((batch, rows), texts, bad)

    def with_results(self, records: tuple[Any, list[int]], results: Results, fields: Fields) -> Any:
        batch, rows = records
        parts = slices_at(batch, [rows[place] for place in results])
        own = pyarrow.concat_batches(parts or [batch.slice(0, 0)])
        columns = [*own.columns, *self._added(results, fields).columns]
        return pyarrow.Table.from_arrays(columns, schema=self._schema_with(fields))

    @contextlib.contextmanager
    def open_output(self, file: IO[bytes], fields: Fields) -> Iterator[Write]:
        held, size = list[Any](), 0

        def flush() -> None:
            nonlocal held, size
            if held:
                writer.write_table(pyarrow.concat_tables(held))
            held, size = [], 0

        def write(table: Any) -> None:
            nonlocal size
            if len(table):
                held.append(table)
            if (size := size + table.get_total_buffer_size()) >= _ROW_GROUP_BYTES:
                flush()

        schema = self._schema_with(fields)
        with pyarrow.parquet.ParquetWriter(file, schema, compression=self.compression) as writer:
            yield write
            flush()

    def _cells(self, batch: Any, place: int) -> list[bytes | None]:
        """As bytes, so that one string which is not UTF-8 spoils only its own row."""
        try:
            return batch.column(place).cast(pyarrow.large_binary()).to_pylist()
        except pyarrow.ArrowException:
            raise UserError(
                f"{self.name}: column {self.schema.names[place]!r} does not hold strings.",
                f"Give {arg('text_column')} the one that has the texts.",
            ) from None

    def _added(self, results: Results, fields: Fields) -> Any:
        values = [list(map(column.value, results.values())) for column in fields.columns]
        kinds = [column.kind for column in fields.columns]
        return table_of(free_names(fields.columns, self.schema.names), values, kinds)

    def _schema_with(self, fields: Fields) -> Any:
        return pyarrow.schema([*self.schema, *self._added({}, fields).schema], self.schema.metadata)


def parquet(name: str, options: ReadOptions) -> tuple[Parquet, Iterator[tuple[Any, float]]]:
    """Each block comes with the share of the shard that is read by its end."""
    schema, batches = batch_reader(name)
    places, note = text_columns(batch_table(name, "parquet", schema, batches), options)
    with opened(name) as (_, file):
        footer = file.metadata
    codec = footer.row_group(0).column(0).compression if footer.num_row_groups else "SNAPPY"
    compression = {"UNCOMPRESSED": "NONE", "UNKNOWN": "SNAPPY"}.get(codec, codec)

    def blocks() -> Iterator[tuple[Any, float]]:
        done = 0
        for batch in batches():
            yield (done + 1, batch), (done + len(batch)) / max(footer.num_rows, 1)
            done += len(batch)
        if not done:
            yield (1, pyarrow.RecordBatch.from_pylist([], schema)), 1

    return Parquet(name, note, schema, compression, places), blocks()


def _text(cells: tuple[bytes | None, ...]) -> str:
    try:
        if parts := [cell.decode() for cell in cells if cell is not None]:
            return joined(parts)
    except UnicodeError:
        raise ValueError("its text is not valid UTF-8") from None
    raise ValueError("its text is null")
