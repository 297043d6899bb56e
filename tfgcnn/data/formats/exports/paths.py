"""Column flags whose path goes on into a list, such as `responses.value` or `turns.0.text`."""

from typing import Any

from tfgcnn.data.formats.exports.columns import Fields, parsed, rewritten
from tfgcnn.data.formats.table import ReadOptions, Table, as_cell


def read(table: Table, options: ReadOptions) -> Table | None:
    """Adds a column for each such path. Several texts are joined, and several labels are a list."""
    paths: dict[str, tuple[str, str, list[str]]] = {}
    for role in (*options.roles, *options.extra_roles):
        for path in (options.asked(role) or "").split(","):
            starts = [name for name in table.header if path.startswith(f"{name}.")]
            if starts and path not in table.header:
                column = max(starts, key=len)
                place, steps = table.header.index(column), path[len(column) + 1 :].split(".")
                if any(_values_at(parsed(cells[place]), steps) for cells in table.sample):
                    paths[path] = role, column, steps
    if not paths:
        return None

    def rewrite(fields: Fields) -> Fields:
        return {
            path: _cell(role, _values_at(parsed(fields[column]), steps))
            for path, (role, column, steps) in paths.items()
        }

    return rewritten(table, [*table.header, *paths], rewrite, "", **table.given)


def _values_at(value: Any, steps: list[str]) -> list[Any]:
    """A step takes a field of each of a list's items. A number, from 0 or -1, takes one item."""
    if isinstance(value, list):
        if steps and steps[0].removeprefix("-").isdecimal():
            place = int(steps[0][:20])
            return _values_at(value[place], steps[1:]) if -len(value) <= place < len(value) else []
        return [found for item in value for found in _values_at(item, steps)]
    if not steps:
        return [] if value is None else [value]
    return _values_at(value.get(steps[0]), steps[1:]) if isinstance(value, dict) else []


def _cell(role: str, values: list[Any]) -> str:
    if role in ("text", "pair") and all(isinstance(value, str) for value in values):
        return " ".join(values)
    cells = list(dict.fromkeys(map(as_cell, values)))
    return as_cell(values) if len(cells) > 1 else next(iter(cells), "")
