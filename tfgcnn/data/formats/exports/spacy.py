"""spaCy's `cats`: a score for each label."""

import re

from tfgcnn.data.columns.label_columns import mark_in
from tfgcnn.data.columns.numbers import plain_number
from tfgcnn.data.formats.exports.columns import Fields, rewritten, with_column
from tfgcnn.data.formats.table import LeftOut, ReadOptions, Table, as_cell, is_by_label

_SCORE = re.compile(r"((?:2\.)?cats)\.(.+)")  # In [text, {"cats": ...}], it is in column 2.


def read(table: Table, options: ReadOptions) -> Table | None:
    found = next(filter(None, map(_SCORE.fullmatch, table.header)), None)
    if not found or "label" not in options.roles or "label" in table.header:
        return None
    name = found[1]
    if options.typed.get("label", name) != name:
        return None
    table = table.with_late_columns() if table.with_late_columns else table
    labels = {score[0]: score[2] for score in map(_SCORE.fullmatch, table.header) if score}

    def rewrite(fields: Fields) -> Fields:
        cells = {label: fields[column] for column, label in labels.items() if fields[column]}
        if not cells:
            return {name: LeftOut("with no cats")}
        if is_by_label(options):
            return {}
        scores = {label: _score(cell) for label, cell in cells.items()}
        if len(labels) == 1:
            [(label, score)] = scores.items()
            return {name: label if score >= 0.5 else f"not {label}"}
        best = max(scores.values())
        return {name: as_cell([label for label, score in scores.items() if score == best > 0])}

    return rewritten(table, with_column(table, name), rewrite, "It has spaCy's cats.", label=name)


def _score(cell: str) -> float:
    mark = mark_in(cell)
    return plain_number(cell) if mark is None else mark
