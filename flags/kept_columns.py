"""JSON results that also hold their input's record, or the part that --keep_columns names."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from tfgcnn.base.errors import UserError
from tfgcnn.base.log import listed
from tfgcnn.data.columns.choosing import find_columns
from tfgcnn.data.columns.profile import folded
from tfgcnn.data.unlabelled import InputRow, OpenInput
from tfgcnn.data.writing.json_text import json_text
from tfgcnn.data.writing.originals import Originals
from tfgcnn.settings.command_flags import EVERY_COLUMN


def kept_names(source: OpenInput, flag: str) -> set[str] | None:
    """The columns' folded names, or None for all. `outer` keeps each `outer.inner`."""
    if flag == EVERY_COLUMN:
        return None
    outer = (name[:n] for name in source.header for n, mark in enumerate(name) if mark == ".")
    names = [*source.header, *(name for name in dict.fromkeys(outer) if name not in source.header)]
    if found := find_columns(names, source.name, flag):
        return {folded(names[place]) for place in found}
    raise UserError(
        f"{source.name} does not have all the columns of --keep_columns={flag}.",
        f"Choose among {listed(list(map(repr, source.header)), 30)}.",
    )


def json_lines(
    originals: Originals,
    rows: Sequence[InputRow],
    results: Sequence[dict[str, Any]],
    names: set[str] | None,
) -> list[str]:
    """A line of JSON Lines keeps its very text, unless a field has to go or to be renamed."""
    lines = []
    for row, record, result in zip(rows, originals.records(rows), results, strict=True):
        own = originals.line(row)
        if not own or names is not None or not record.keys().isdisjoint(result):
            own = json_text(_renamed(record if names is None else _chosen(record, names), result))
        start = own.rstrip().removesuffix("}")
        comma = "" if start.strip() == "{" else ", "
        lines.append(start + comma + json.dumps(result, allow_nan=False).removeprefix("{"))
    return lines


def _chosen(record: Mapping[str, Any], names: set[str], prefix: str = "") -> dict[str, Any]:
    chosen = {}
    for key, value in record.items():
        if folded(f"{prefix}{key}") in names:
            chosen[key] = value
        elif isinstance(value, Mapping) and (inner := _chosen(value, names, f"{prefix}{key}.")):
            chosen[key] = inner
    return chosen


def _renamed(record: Mapping[str, Any], result: Mapping[str, Any]) -> dict[str, Any]:
    """A result's own fields keep their names."""
    fields = {}
    for name, value in record.items():
        if name in result:
            while name in result or name in record or name in fields:
                name = f"input_{name}"
        fields[name] = value
    return fields
