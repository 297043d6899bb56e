"""Argilla: each question has a list of people's responses, beside a model's suggestion."""

import re

from tfgcnn.data.formats.exports.columns import Fields, commonest, parsed, rewritten, unclear_label
from tfgcnn.data.formats.table import ReadOptions, Table, as_cell

# As records are nested, and as they are flattened for a table.
_RESPONSES = re.compile(r"responses\.[^.]+|[^.]+\.responses")


def read(table: Table, options: ReadOptions) -> Table | None:
    if "label" not in options.roles or not {"id", "status"} <= set(table.header):
        return None
    table = table.with_late_columns() if table.with_late_columns else table
    if not (questions := list(filter(_RESPONSES.fullmatch, table.header))):
        return None
    columns = {f"{name}.value": name for name in questions}
    if len(columns) > 1 and "label" not in options.typed and options.asked("label") not in columns:
        raise unclear_label(table, list(columns))

    def rewrite(fields: Fields) -> Fields:
        return {new: commonest(_submitted(fields, old)) for new, old in columns.items()}

    header, note = [*table.header, *columns], "It is an Argilla export."
    given = {"label": next(iter(columns))}
    if len(texts := [name for name in table.header if name.startswith("fields.")]) == 1:
        given["text"] = texts[0]
    return rewritten(table, header, rewrite, note, **given)


def _submitted(fields: Fields, question: str) -> list[str]:
    responses = parsed(fields[question])
    statuses = dict(enumerate(parsed(fields.get(f"{question}.status", "")) or ()))
    answers = []
    for place, response in enumerate(responses if isinstance(responses, list) else ()):
        if not isinstance(response, dict):
            response = {"value": response, "status": statuses.get(place)}
        if response.get("status") not in ("draft", "discarded"):
            value = response.get("value")
            answers.append(as_cell(sorted(value, key=str) if isinstance(value, list) else value))
    return answers
