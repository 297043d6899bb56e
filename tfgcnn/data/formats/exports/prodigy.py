"""Prodigy: a row's `answer` says whether its `label`, or its choices in `accept`, hold."""

from tfgcnn.data.formats.exports.columns import Fields, rewritten, with_column
from tfgcnn.data.table import LeftOut, ReadOptions, Table

_LEFT_OUT = {"reject": "marked reject", "ignore": "marked ignore", "": "with no answer"}


def read(table: Table, options: ReadOptions) -> Table | None:
    names = set(table.header)
    if "label" not in options.roles or "answer" not in names:
        return None
    answer = table.header.index("answer")
    answers = {cells[answer] for cells in table.sample}
    is_known = names & {"_input_hash", "_task_hash", "accept"} or names >= {"text", "label"}
    if not (is_known and any(answers) and answers <= {"accept", *_LEFT_OUT}):
        return None
    asked = options.typed.get("label") or options.remembered.get("label")
    if asked == "answer" or (asked != "label" and _is_yes_or_no(table)):
        note = "It is a Prodigy export of one question, so the answers are the labels."
        return rewritten(table, table.header, _answered, note, label="answer")
    note = "It is a Prodigy export, so only accepted labels count."
    return rewritten(table, with_column(table, "label"), _accepted, note, label="label")


def _is_yes_or_no(table: Table) -> bool:
    """Whether every row was shown with the same label, and some were rejected."""
    labels, rejected = set(), False
    for _, cells in table.rows():
        fields = dict(zip(table.header, cells, strict=True))
        labels.add(fields.get("label", ""))
        rejected = rejected or fields["answer"] == "reject"
        if len(labels) > 1 or fields.get("accept"):
            return False
    return rejected


def _answered(fields: Fields) -> Fields:
    answer = fields["answer"]
    return {"answer": LeftOut(_LEFT_OUT[answer], answer)} if answer in ("ignore", "") else {}


def _accepted(fields: Fields) -> Fields:
    if (answer := fields["answer"]) != "accept":
        return {"label": LeftOut(_LEFT_OUT.get(answer, "not accepted"))}
    return {"label": fields.get("accept") or fields.get("label", "")}
