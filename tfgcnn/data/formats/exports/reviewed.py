"""The tables that we write: a user's own columns, and some of ours."""

import dataclasses
import re

from tfgcnn.data.formats.table import ReadOptions, Table, with_cells
from tfgcnn.data.writing.formulas import unescaped

# Those of audit, suggest and compare.
COLUMNS = (
    *("row", "source_file", "flagged", "suggested", "label_probability", "suggested_probability"),
    *("near_duplicate", "change", "baseline_answer", "run_answer"),
)
_SUGGESTED = {"row", "source_file", "suggested", "suggested_probability"}
_REVIEW_MARK = re.compile(
    r"(?:(?:suggested|label)_probability|near_duplicate|baseline_answer)(_\d+)?"
)
# Any one of these is enough to expect escapes, since people delete the columns that are in the way.
_ANY_MARK = re.compile(
    rf"{_REVIEW_MARK.pattern}|(suggested|run_answer|log_probability|bits_(per_byte|over_baseline)"
    r"|predicted_(labels?|probability|value|output))(_\d+)*"
)
_NEVER_ESCAPED = ("parquet", "arrow", "json", "jsonl")


def read(table: Table, options: ReadOptions) -> Table | None:
    """Gives the user's table back, without our escapes.

    A review's columns are at its left, and stay only if a flag names them.
    """
    if "annotation_id" in table.header:  # Label Studio has imported it, and written another.
        return None
    mark = next(filter(None, map(_REVIEW_MARK.fullmatch, table.header)), None)
    is_review = mark and f"row{mark[1] or ''}" in table.header
    if table.format not in _NEVER_ESCAPED and any(map(_ANY_MARK.fullmatch, table.header)):
        table = _without_escapes(table)
    elif not is_review:
        return None
    return _without_ours(table, mark[1] or "", options) if mark and is_review else table


def _without_escapes(table: Table) -> Table:
    def change(cells: list[str]) -> list[str]:
        return list(map(unescaped, cells))

    note = "tfgcnn wrote this table, so any ' that it put before a cell is removed."
    table = with_cells(table, change(table.header), change)
    return dataclasses.replace(table, notes=(*table.notes, note))


def _without_ours(table: Table, suffix: str, options: ReadOptions) -> Table:
    named = {name for flag in options.typed.values() for name in flag.split(",")}
    ours = {name + suffix for name in COLUMNS} if "label" in options.roles else set()
    start = next((n for n, name in enumerate(table.header) if name not in ours), 0)
    kept = [n for n, name in enumerate(table.header) if n >= start or name in named]

    def change(cells: list[str]) -> list[str]:
        return [cells[place] for place in kept]

    awaits_labels = {name.removesuffix(suffix) for name in table.header[:start]} <= _SUGGESTED
    table = with_cells(table, change(table.header), change)
    return dataclasses.replace(table, awaits_labels=awaits_labels)
