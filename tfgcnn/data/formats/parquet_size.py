"""Measuring what a Parquet file unpacks to, without unpacking it all.

The footer gives the size of the encoded values. A dictionary, a run or a shared prefix can stand
for any number of copies, so those are counted here, one column of one row group at a time.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow
import pyarrow.compute
import pyarrow.parquet

from tfgcnn.base.errors import UserError
from tfgcnn.data.input import limits
from tfgcnn.data.input.compression import check_unpacked_size

_VALUE_BYTES = 4  # What any value counts for in the file's size, even a null.
_ITEM_BYTES = 16  # What a list's item counts for in a row's size, since each becomes an object.
_ROWS_AT_ONCE = 8192


def widest_row(path: str, source: Any, packed: int) -> int:
    """About the most bytes in one row. Refuses a file or a row that is over its limit."""
    plain = pyarrow.parquet.ParquetFile(source, buffer_size=1 << 20, pre_buffer=False)
    footer = plain.metadata
    columns = [footer.schema.column(number) for number in range(footer.num_columns)]
    strings = [n for n, column in enumerate(columns) if column.physical_type == "BYTE_ARRAY"]
    coded = pyarrow.parquet.ParquetFile(
        source, metadata=footer, read_dictionary=strings, buffer_size=1 << 20, pre_buffer=False
    )
    groups = [footer.row_group(number) for number in range(footer.num_row_groups)]
    size = sum(
        max(group.num_rows, sum(_stated(group.column(n), one) for n, one in enumerate(columns)))
        for group in groups
    )
    check_unpacked_size(path, packed, size)
    widest = 0
    for place, group in enumerate(groups):
        width = 0
        for number, column in enumerate(columns):
            chunk, rows = group.column(number), max(group.num_rows, 1)
            longest = chunk.num_values * (_ITEM_BYTES + max(column.length, 0)) // rows
            _check_row(path, longest)
            at_once = min(_ROWS_AT_ONCE, limits.LINE_CHARACTERS // max(longest, 1))
            file, repeats = plain, False
            if number in strings:
                longest += chunk.total_uncompressed_size // rows
                at_once = min(at_once, limits.LINE_CHARACTERS // max(longest, 1))
                if repeats := any(name.startswith("DELTA") for name in chunk.encodings):
                    # These cannot be read as a dictionary, and one value may fill the chunk.
                    fitting = limits.UNPACKED_BYTES // max(chunk.total_uncompressed_size, 1)
                    at_once = min(at_once, max(fitting, 8))
                elif repeats := any("DICTIONARY" in name for name in chunk.encodings):
                    file = coded
            if repeats or column.max_repetition_level:
                batches = file.reader.iter_batches(max(at_once, 1), [place], [number], False)
                unseen = chunk.total_uncompressed_size  # So much is counted already.
                for text, row in _measured(batches):
                    size, unseen = size + max(text - unseen, 0), max(unseen - text, 0)
                    check_unpacked_size(path, packed, size)
                    longest = max(longest, row)
                    _check_row(path, longest)
            _check_row(path, width := width + longest)
        widest = max(widest, width)
    return widest


def _stated(chunk: Any, column: Any) -> int:
    return chunk.total_uncompressed_size + chunk.num_values * max(_VALUE_BYTES, column.length)


def _check_row(path: str, size: int) -> None:
    if size > limits.LINE_CHARACTERS:
        raise UserError(
            f"{path} has a row that unpacks to over {limits.LINE_CHARACTERS >> 20} MB.",
            "Cut or split it, or write the file without its largest column.",
        )


def _measured(batches: Iterator[Any]) -> Iterator[tuple[int, int]]:
    """For each batch of one leaf column: the bytes of its strings, and its largest row's size."""
    known = 0
    for batch in batches:
        values, bounds, items = _leaves(batch.column(0))
        entries = len(values.dictionary) if pyarrow.types.is_dictionary(values.type) else 0
        text = np.diff(_ends(_lengths(values))[bounds])
        yield int(text.sum()), int((text + _ITEM_BYTES * items).max(initial=0))
        if 0 < known < entries:
            return  # The writer gave up its dictionary, and the footer covers what is left.
        known = entries


def _leaves(values: Any) -> tuple[Any, np.ndarray, np.ndarray]:
    """The innermost values, where each row's start among them, and each row's number of items."""
    bounds, items = np.arange(len(values) + 1), np.zeros(len(values), int)
    while True:
        if isinstance(values, pyarrow.ExtensionArray):
            values = values.storage
            continue
        if not pyarrow.types.is_nested(values.type):
            return values, bounds, items
        if pyarrow.types.is_struct(values.type):
            values = values.field(0)
        else:
            bounds = _ends(pyarrow.compute.list_value_length(values))[bounds]
            values = values.flatten()
        items += np.diff(bounds)


def _lengths(values: Any) -> Any:
    if pyarrow.types.is_dictionary(values.type):
        return _lengths(values.dictionary).take(values.indices)
    if values.type in (pyarrow.string_view(), pyarrow.binary_view()):
        values = values.cast(pyarrow.large_binary())
    try:
        return pyarrow.compute.binary_length(values)
    except pyarrow.ArrowNotImplementedError:  # They are no strings.
        return pyarrow.nulls(len(values), pyarrow.int32())


def _ends(lengths: Any) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(lengths.fill_null(0).to_numpy(), dtype=np.int64)])
