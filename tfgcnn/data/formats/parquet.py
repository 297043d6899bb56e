"""Parquet files, through pyarrow."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tfgcnn.base.errors import UserError
from tfgcnn.data.lines import TextInput
from tfgcnn.data.opening import check_unpacked_size, open_bytes
from tfgcnn.data.table import Cells, ReadOptions, Table, as_cell, first_rows

_BATCH = 1024


def read(source: TextInput, options: ReadOptions) -> Table:
    path = source.name
    with _opened(path) as file:
        header = list(file.schema_arrow.names)
        groups = map(file.metadata.row_group, range(file.metadata.num_row_groups))
        size = sum(group.total_byte_size for group in groups)
        check_unpacked_size(path, Path(path).stat().st_size, size)

    def rows() -> Iterator[Cells]:
        with _opened(path) as file:
            number = 1
            for batch in file.iter_batches(_BATCH, use_threads=False):
                columns = [map(as_cell, column.to_pylist()) for column in batch.columns]
                yield from enumerate(map(list, zip(*columns, strict=True)), number)
                number += batch.num_rows

    return Table(path, "parquet", None, header, [cells for _, cells in first_rows(rows())], rows)


@contextlib.contextmanager
def _opened(path: str) -> Iterator[Any]:
    import pyarrow
    import pyarrow.parquet

    with open_bytes(path) as file:
        try:
            yield pyarrow.parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
        except (pyarrow.ArrowException, OSError, ValueError) as error:
            raise UserError(
                f"{path} is a cut-off or damaged Parquet file ({error!s:.100}). Write it again."
            ) from None
