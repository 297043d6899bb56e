"""The tables that audit, suggest and compare write: a user's own columns, and some of ours."""

import dataclasses
import re

from tfgcnn.data.formulas import unescaped
from tfgcnn.data.table import ReadOptions, Table

_MARK = re.compile(r"(?:suggested_probability|baseline_answer)(_\d+)?")
_OURS = (
    *("row", "source_file", "flagged", "suggested", "label_probability", "suggested_probability"),
    *("near_duplicate", "change", "baseline_answer", "run_answer"),
)


def read(table: Table, options: ReadOptions) -> Table | None:
    """Gives the user's table back. Ours are at its left, and stay only if a flag names them."""
    mark = next(filter(None, map(_MARK.fullmatch, table.header)), None)
    if not mark or f"row{mark[1] or ''}" not in table.header:
        return None
    named = {name for flag in options.typed.values() for name in flag.split(",")}
    ours = {name + (mark[1] or "") for name in _OURS} if "label" in options.roles else set()
    start = next((n for n, name in enumerate(table.header) if name not in ours), 0)
    kept = [n for n, name in enumerate(table.header) if n >= start or name in named]

    def own(cells: list[str]) -> list[str]:
        return [unescaped(cells[place]) for place in kept]

    return dataclasses.replace(
        table,
        header=own(table.header),
        sample=list(map(own, table.sample)),
        rows=lambda: ((number, own(cells)) for number, cells in table.rows()),
        notes=(
            *table.notes,
            "It is a table that tfgcnn wrote, so a ' before a formula is not read.",
        ),
        with_late_columns=None,
    )
