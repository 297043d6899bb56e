"""What the readers of exports share: giving a table other columns."""

import dataclasses
import json
from collections.abc import Callable, Mapping
from typing import Any

from tfgcnn.data.table import Table, with_cells

Fields = dict[str, str]  # A row's cells, by column.


def rewritten(
    table: Table,
    header: list[str],
    rewrite: Callable[[Fields], Mapping[str, str]],
    note: str,
    **given: str,
) -> Table:
    """The table with this `header`. `rewrite` gives a row's new and changed cells."""

    def changed(cells: list[str]) -> list[str]:
        fields = dict(zip(table.header, cells, strict=True))
        fields.update(rewrite(fields))
        return [fields.get(name, "") for name in header]

    notes = (*table.notes, note)
    return dataclasses.replace(with_cells(table, header, changed), given=given, notes=notes)


def with_column(table: Table, name: str) -> list[str]:
    return table.header if name in table.header else [*table.header, name]


def parsed(cell: str) -> Any:
    """A cell's JSON, or None."""
    try:
        return json.loads(cell)
    except (ValueError, RecursionError):
        return None


def objects(value: Any) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []
