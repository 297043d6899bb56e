"""Parquet files, through pyarrow."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from tfgcnn.base.errors import UserError
from tfgcnn.data.formats.arrow_cells import NOT_IN_PYTHON, batch_table
from tfgcnn.data.formats.table import ReadOptions, Table
from tfgcnn.data.input.lines import TextInput
from tfgcnn.data.input.opening import open_seekable

_BATCH_ROWS, _BATCH_BYTES = 1024, 1 << 24


def read(source: TextInput, options: ReadOptions) -> Table:
    return batch_table(source.name, "parquet", *batch_reader(source.name))


def batch_reader(path: str) -> tuple[Any, Callable[[], Iterator[Any]]]:
    """The schema, and a function that reads the file in record batches of a bounded size."""
    from tfgcnn.data.formats.parquet_size import widest_row

    with opened(path) as (raw, file):
        schema = file.schema_arrow
        widest = widest_row(path, raw, Path(path).stat().st_size)
    at_once = max(1, min(_BATCH_ROWS, _BATCH_BYTES // max(widest, 1)))

    def batches() -> Iterator[Any]:
        with opened(path) as (_, file):
            yield from file.iter_batches(at_once, use_threads=False)

    return schema, batches


@contextlib.contextmanager
def opened(path: str) -> Iterator[tuple[Any, Any]]:
    """pyarrow gets the open file, since it cannot open every path."""
    import pyarrow
    import pyarrow.parquet

    with open_seekable(path) as raw:
        try:
            # In nanoseconds, Spark's dates after the year 2262 would wrap round.
            file = pyarrow.parquet.ParquetFile(
                raw, buffer_size=1 << 20, pre_buffer=False, coerce_int96_timestamp_unit="us"
            )
            yield raw, file
        except UserError:
            raise
        except MemoryError:
            raise UserError(
                f"{path} unpacks to more than fits in memory.",
                "Write it with shorter cells or smaller pages, or save it as an uncompressed text "
                "file.",
            ) from None
        except (pyarrow.ArrowException, OSError, *NOT_IN_PYTHON) as error:
            raise UserError(
                f"{path} is a cut-off or damaged Parquet file ({error!s:.100}).", "Write it again."
            ) from None
