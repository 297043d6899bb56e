"""Arrow's record batches as a table of text cells, with the names of Hugging Face's classes."""

import json
from collections.abc import Callable, Iterator
from typing import Any

from tfgcnn.base.errors import UserError
from tfgcnn.data.formats.table import Cells, Table, as_cell, first_rows

NOT_IN_PYTHON = (OverflowError, ValueError, KeyError)  # The last is for an unknown time zone.
_NO_LABEL = -1
_LISTS = ("Sequence", "List", "LargeList")


def batch_table(
    path: str, kind: str, schema: Any, batches: Callable[[], Iterator[Any]], info: Any = None
) -> Table:
    """`info` is Hugging Face's description of the data set, for a schema that has none."""
    header = list(schema.names)
    features = _field(_info_in(schema) or info, "features")
    classes = {name: _field(features, name) for name in header}
    classes = {name: feature for name, feature in classes.items() if _has_classes(feature)}

    def cells(name: str, column: Any, first: int) -> Iterator[str]:
        for number, value in enumerate(_values(column), first):
            try:
                yield as_cell(_named(classes[name], value) if name in classes else value)
            except IndexError as error:
                raise UserError(
                    f"{path}, row {number}: column {name!r} has the class {error}, but the file "
                    "has no name for it.",
                    "Correct that row, or the ClassLabel's names.",
                ) from None

    def rows() -> Iterator[Cells]:
        number = 1
        for batch in batches():
            columns = [cells(name, batch.column(n), number) for n, name in enumerate(header)]
            yield from enumerate(map(list, zip(*columns, strict=True)), number)
            number += batch.num_rows

    sample = [row for _, row in first_rows(rows())]
    return Table(path, kind, None, header, sample, rows, awaits_labels=bool(classes))


def _info_in(schema: Any) -> Any:
    try:
        return _field(json.loads((schema.metadata or {})[b"huggingface"]), "info")
    except (KeyError, ValueError, RecursionError):
        return None


def _field(description: Any, name: str) -> Any:
    return description.get(name) if isinstance(description, dict) else None


def _has_classes(feature: Any) -> bool:
    if isinstance(feature, list):
        return any(map(_has_classes, feature))
    if not isinstance(feature, dict):
        return False
    return feature.get("_type") == "ClassLabel" or _has_classes(list(feature.values()))


def _named(feature: Any, value: Any) -> Any:
    """Puts names for class numbers, at any depth. Raises IndexError for a number with no name."""
    if isinstance(feature, list):
        return _named(next(iter(feature), None), value)
    if _field(feature, "_type") in _LISTS:
        return _named(feature.get("feature"), value)
    if isinstance(value, dict):
        return {key: _named(_field(feature, key), item) for key, item in value.items()}
    if isinstance(value, list):
        items = [_named(feature, item) for item in value]
        if items and _field(feature, "_type") == "ClassLabel":
            return [item for item in items if item is not None] or None
        return items
    if _field(feature, "_type") != "ClassLabel" or not isinstance(value, int):
        return value
    if value == _NO_LABEL:
        return None
    if not isinstance(names := feature.get("names"), list):
        return value
    if not 0 <= value < len(names):
        raise IndexError(value)
    return names[value]


def _values(column: Any) -> list[Any]:
    try:
        return column.to_pylist()
    except NOT_IN_PYTHON:
        return list(map(_value, column))


def _value(scalar: Any) -> Any:
    """A time that Python cannot hold, such as one after the year 9999, is written out."""
    import pyarrow

    try:
        return scalar.as_py()
    except NOT_IN_PYTHON:
        if pyarrow.types.is_temporal(scalar.type):
            return str(pyarrow.repeat(scalar, 1).to_numpy(zero_copy_only=False)[0])
        if pyarrow.types.is_struct(scalar.type):
            return {field.name: _value(scalar[n]) for n, field in enumerate(scalar.type)}
        if pyarrow.types.is_nested(scalar.type):
            return _values(scalar.values)
        raise
