"""Arrow files (Feather), and Arrow streams as Hugging Face's `save_to_disk` writes them."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tfgcnn.base.errors import UserError
from tfgcnn.data.formats.arrow_cells import batch_table
from tfgcnn.data.formats.table import ReadOptions, Table
from tfgcnn.data.input.compression import check_unpacked_size, too_large
from tfgcnn.data.input.lines import TextInput
from tfgcnn.data.input.opening import ARROW_FILE, open_seekable

_BATCH_ROWS = 1024


def read(source: TextInput, options: ReadOptions) -> Table:
    from tfgcnn.data.formats.arrow_size import decompressed_size, written_out_size

    path, packed = source.name, Path(source.name).stat().st_size
    with open_seekable(path) as file:
        check_unpacked_size(path, packed, decompressed_size(file))
    with _opened(path) as (schema, whole):
        size = 0
        for batch in whole:
            batch.validate(full=True)  # pyarrow trusts a file's offsets, and would crash.
            size += sum(map(written_out_size, batch.columns))
            check_unpacked_size(path, packed, size)

    def batches() -> Iterator[Any]:
        with _opened(path) as (_, whole):
            for batch in whole:
                for start in range(0, batch.num_rows if schema.names else 0, _BATCH_ROWS):
                    yield batch.slice(start, _BATCH_ROWS)

    return batch_table(path, "arrow", schema, batches, _info_beside(path))


def _info_beside(path: str) -> Any:
    try:
        return json.loads(Path(path).with_name("dataset_info.json").read_bytes())
    except (OSError, ValueError, RecursionError):
        return None


@contextlib.contextmanager
def _opened(path: str) -> Iterator[tuple[Any, Iterator[Any]]]:
    """Yields the schema and the record batches."""
    import pyarrow

    options = pyarrow.ipc.IpcReadOptions(use_threads=False)
    with open_seekable(path) as file:
        try:
            if file.peek(len(ARROW_FILE)).startswith(ARROW_FILE):
                reader = pyarrow.ipc.open_file(file, options=options)
                yield reader.schema, map(reader.get_batch, range(reader.num_record_batches))
            else:
                reader = pyarrow.ipc.open_stream(file, options=options)
                yield reader.schema, reader
        except MemoryError:
            raise too_large(path) from None
        except (pyarrow.ArrowException, OSError, ValueError) as error:
            raise UserError(
                f"{path} is a cut-off or damaged Arrow file ({error!s:.100}).", "Write it again."
            ) from None
