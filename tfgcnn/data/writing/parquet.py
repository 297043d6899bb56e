"""Writing a Parquet file whose columns' types are known only once all its rows are."""

import collections
import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import IO, Any

import numpy as np
import pyarrow
import pyarrow.parquet

from tfgcnn.base.log import listed, logger
from tfgcnn.base.spool import Spool
from tfgcnn.data.writing.json_text import json_text
from tfgcnn.data.writing.originals import Block

_TYPES = {
    str: pyarrow.string(),
    float: pyarrow.float64(),
    int: pyarrow.int64(),
    bool: pyarrow.bool_(),
    list: pyarrow.list_(pyarrow.string()),
    np.ndarray: pyarrow.list_(pyarrow.float32()),
}
_MISFIT = (pyarrow.ArrowException, OverflowError, TypeError, ValueError)
Key = tuple[str, int]  # A column's name, and how many before it have that name.


def table_of(names: Sequence[str], columns: Sequence[list[Any]], kinds: Sequence[type]) -> Any:
    """A `list` is one of strings."""
    arrays = [
        _strings(values) if kind is str else pyarrow.array(values, _TYPES[kind])
        for values, kind in zip(columns, kinds, strict=True)
    ]
    return pyarrow.Table.from_arrays(arrays, _strings(names).to_pylist())


@contextlib.contextmanager
def open_parquet(
    file: IO[bytes], name: str, spool: Spool, ours_first: bool
) -> Iterator[Callable[[Block, Any], None]]:
    """Yields a function that adds some of the user's rows, with an Arrow table of our columns.

    Shards and JSON records may differ in their columns and types. The file has all the columns.
    """
    fields: dict[Key, list[Any]] = collections.defaultdict(list)
    metadata: dict[bytes, bytes] = {}

    def add(own: Block, ours: Any) -> None:
        columns = _columns(own)
        for key, (own_fields, _) in columns.items():
            fields[key] += [field for field in own_fields if field not in fields[key]]
        if not isinstance(own, list):
            metadata.update(own.schema.metadata or {})
        spool.add(({key: values for key, (_, values) in columns.items()}, ours))

    yield add
    chosen = {key: _common_field(key, own, spool) for key, own in fields.items()}
    if mixed := [repr(key[0]) for key, field in chosen.items() if field is None]:
        logger.warning(
            f"{name}: no Parquet type holds all the values of {listed(mixed)}, so they are "
            "written as text. A .jsonl output keeps them as they are."
        )
    with contextlib.ExitStack() as stack:
        writer = None
        for columns, ours in spool:
            own = [_filled(key, field, columns, len(ours)) for key, field in chosen.items()]
            added = list(zip(ours.schema, ours.columns, strict=True))
            header, arrays = zip(*(added + own if ours_first else own + added), strict=True)
            schema = pyarrow.schema(header, metadata)
            writer = writer or stack.enter_context(pyarrow.parquet.ParquetWriter(file, schema))
            if len(ours):
                writer.write_table(pyarrow.Table.from_arrays(arrays, schema=schema))


def _columns(block: Block) -> dict[Key, tuple[list[Any], Any]]:
    """For each column, a field for each type in it, and its values. None fits no type."""
    if isinstance(block, list):
        names = dict.fromkeys(name for record in block for name in record)
        values = {name: [record.get(name) for record in block] for name in names}
        return {(name, 0): (_inferred(name, own), own) for name, own in values.items()}
    columns, seen = {}, collections.Counter[str]()
    for field, column in zip(block.schema, block.columns, strict=True):
        columns[field.name, seen[field.name]] = [field], column
        seen[field.name] += 1
    return columns


def _inferred(name: str, values: list[Any]) -> list[Any]:
    """Left to itself, Arrow would read true beside 0.5 as 1.0."""
    by_type = collections.defaultdict(list)
    for value in values:
        by_type[type(value)].append(value)
    fields = []
    for own in by_type.values():
        try:
            array = pyarrow.array(own)
            fields.append(pyarrow.field(name, array.type))
        except _MISFIT:
            return [None]
        has_inner_floats = pyarrow.types.is_nested(array.type) and "double" in str(array.type)
        if has_inner_floats and _booleans(own) != _booleans(array.to_pylist()):
            return [None]
    return fields


def _booleans(value: Any) -> int:
    """How many it holds, at any depth."""
    if isinstance(value, dict | list):
        return sum(map(_booleans, value.values() if isinstance(value, dict) else value))
    return int(isinstance(value, bool))


def _common_field(key: Key, fields: list[Any], spool: Spool) -> Any:
    """One that holds all the column's values, or None."""
    if any(field is None for field in fields):
        return None
    try:
        schemas = [pyarrow.schema([field]) for field in fields]
        schema = pyarrow.unify_schemas(schemas, promote_options="permissive")
        # Parquet has no form for some of Arrow's types, such as a struct with no fields.
        pyarrow.parquet.ParquetWriter(pyarrow.BufferOutputStream(), schema).close()
        field = schema.field(0)
        if not field.nullable and any(key not in own for own, ours in spool if len(ours)):
            field = field.with_nullable(True)
        if sum(not pyarrow.types.is_null(own.type) for own in fields) > 1:
            for columns, ours in spool:  # A float cannot hold every integer, for one.
                _filled(key, field, columns, len(ours))
    except _MISFIT:
        return None
    return field


def _filled(key: Key, field: Any, columns: dict[Key, Any], rows: int) -> tuple[Any, Any]:
    """A column's field, and its array for one block. Without a field, it is text."""
    values = columns.get(key, [None] * rows)
    if not isinstance(values, list):
        if field is not None and values.type == field.type:
            return field, values
        values = values.to_pylist()
    if field is not None:
        return field, pyarrow.array(values, field.type)
    texts = [x if x is None or isinstance(x, str) else json_text(x) for x in values]
    return pyarrow.field(_strings([key[0]])[0].as_py(), pyarrow.string()), _strings(texts)


def _strings(values: Sequence[str | None]) -> Any:
    """Arrow refuses a lone surrogate."""
    return pyarrow.array([x and x.encode(errors="backslashreplace") for x in values], "string")
