"""doccano: its CSV joins labels with #, and its early JSON Lines list `annotations`."""

import functools

from tfgcnn.data.formats.exports.columns import (
    UNANSWERED,
    Fields,
    objects,
    parsed,
    rewritten,
    with_column,
)
from tfgcnn.data.formats.table import ReadOptions, Table, as_cell

_NOTE = "It is a doccano export."


def read(table: Table, options: ReadOptions) -> Table | None:
    names = set(table.header)
    if "label" not in options.roles or "id" not in names:
        return None
    if "label" in names and names & {"Comments", "data"} and options.several:
        is_joined = table.format == "csv" and not options.separator
        return rewritten(table, table.header, functools.partial(_labels, is_joined), _NOTE)
    if names >= {"text", "annotations"} and "label" not in names and "label" not in options.typed:
        column = table.header.index("annotations")
        marks = [mark for cells in table.sample for mark in objects(parsed(cells[column]))]
        if marks and all("label" in mark and "start_offset" not in mark for mark in marks):
            return rewritten(table, with_column(table, "label"), _annotated, _NOTE)
    return None


def _labels(is_joined: bool, fields: Fields) -> Fields:
    """doccano exports the texts that nobody has looked at, too."""
    if fields["label"].strip() in ("", "[]"):
        return {"label": UNANSWERED}
    labels = fields["label"].split("#") if is_joined else []
    return {"label": as_cell(labels)} if len(labels) > 1 and all(labels) else {}  # Not C#.


def _annotated(fields: Fields) -> Fields:
    labels = {as_cell(mark.get("label")) for mark in objects(parsed(fields["annotations"]))}
    return {"label": as_cell(sorted(labels)) if labels else UNANSWERED}
