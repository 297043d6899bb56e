"""The tables that audit, suggest and compare write: a user's own columns, and some of ours."""

import dataclasses
import re

from tfgcnn.data.formulas import unescaped
from tfgcnn.data.table import ReadOptions, Table

_MARK = re.compile(r"(?:(?:suggested|label)_probability|near_duplicate|baseline_answer)(_\d+)?")
COLUMNS = (
    *("row", "source_file", "flagged", "suggested", "label_probability", "suggested_probability"),
    *("near_duplicate", "change", "baseline_answer", "run_answer"),
)
_SUGGESTED = {"row", "source_file", "suggested", "suggested_probability"}


def read(table: Table, options: ReadOptions) -> Table | None:
    """Gives the user's table back. Ours are at its left, and stay only if a flag names them."""
    mark = next(filter(None, map(_MARK.fullmatch, table.header)), None)
    if not mark or f"row{mark[1] or ''}" not in table.header:
        return None
    named = {name for flag in options.typed.values() for name in flag.split(",")}
    suffix, is_escaped = mark[1] or "", table.format != "parquet"
    ours = {name + suffix for name in COLUMNS} if "label" in options.roles else set()
    start = next((n for n, name in enumerate(table.header) if name not in ours), 0)
    kept = [n for n, name in enumerate(table.header) if n >= start or name in named]

    def own(cells: list[str]) -> list[str]:
        return [unescaped(cells[place]) if is_escaped else cells[place] for place in kept]

    note = "tfgcnn wrote this table, so any ' that it put before a formula is removed."
    return dataclasses.replace(
        table,
        header=own(table.header),
        sample=list(map(own, table.sample)),
        rows=lambda: ((number, own(cells)) for number, cells in table.rows()),
        notes=(*table.notes, *[note] * is_escaped),
        with_late_columns=None,
        awaits_labels={name.removesuffix(suffix) for name in table.header[:start]} <= _SUGGESTED,
    )
