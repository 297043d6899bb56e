"""doccano: its CSV joins labels with #, and its early JSON Lines list `annotations`."""

from tfgcnn.data.formats.exports.columns import Fields, objects, parsed, rewritten, with_column
from tfgcnn.data.table import ReadOptions, Table, as_cell

_NOTE = "It is a doccano export."


def read(table: Table, options: ReadOptions) -> Table | None:
    names = set(table.header)
    if "label" not in options.roles or "id" not in names:
        return None
    is_joined = "label" in names and names & {"Comments", "data"} and table.format == "csv"
    if is_joined and not options.separator and options.target_type == "multi_label":
        return rewritten(table, table.header, _split, _NOTE)
    if names >= {"text", "annotations"} and "label" not in names and "label" not in options.typed:
        column = table.header.index("annotations")
        marks = [mark for cells in table.sample for mark in objects(parsed(cells[column]))]
        if marks and all("label" in mark and "start_offset" not in mark for mark in marks):
            return rewritten(table, with_column(table, "label"), _annotated, _NOTE)
    return None


def _split(fields: Fields) -> Fields:
    labels = fields["label"].split("#")
    return {"label": as_cell(labels)} if len(labels) > 1 and all(labels) else {}  # Not C#.


def _annotated(fields: Fields) -> Fields:
    labels = {as_cell(mark.get("label")) for mark in objects(parsed(fields["annotations"]))}
    return {"label": as_cell(sorted(labels))}
