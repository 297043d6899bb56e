"""Prodigy: a row's `answer` says whether its `label`, or its choices in `accept`, hold."""

import collections
import dataclasses
import functools
from collections.abc import Hashable

from tfgcnn.data.columns.profile import NUMBER
from tfgcnn.data.formats.exports.columns import (
    TIED,
    Fields,
    commonest,
    merged_by_task,
    objects,
    parsed,
    rewritten,
    with_column,
)
from tfgcnn.data.formats.table import LeftOut, ReadOptions, Table, as_cell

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
    asked, shown, any_rejected = options.asked("label"), *_labels_shown(table)
    if asked == "answer" or (asked != "label" and len(shown) == 1 and any_rejected):
        note = "It is a Prodigy export of one question, so the answers are the labels."
        table = rewritten(table, table.header, _answered, note, label="answer")
        return merged_by_task(table, _question, ["answer"], functools.partial(_vote, "answer"))
    note = "It is a Prodigy export, so only accepted labels count."
    if "accept" in names and not shown:
        table = rewritten(table, with_column(table, "label"), _chosen, note, label="label")
        return merged_by_task(table, _input, ["label"], functools.partial(_vote, "label"))
    if "label" not in names:
        return None  # Only the answers could be labels, and all are the same.
    table = dataclasses.replace(table, given={"label": "label"}, notes=(*table.notes, note))
    merge = functools.partial(_accepted, shown if options.several else None)
    return merged_by_task(table, _input, ["label", "answer"], merge)


def _labels_shown(table: Table) -> tuple[set[str], bool]:
    """Those that were asked about with yes or no, and whether any was rejected."""
    labels, rejected = set(), False
    for _, cells in table.rows():
        fields = dict(zip(table.header, cells, strict=True))
        if fields.get("accept"):
            return set(), False
        labels.add(fields.get("label", ""))
        rejected = rejected or fields["answer"] == "reject"
    return labels, rejected


def _input(fields: Fields) -> Hashable | None:
    """The same for all the questions about one text."""
    return (fields["_input_hash"], hash(fields.get("text"))) if fields.get("_input_hash") else None


def _question(fields: Fields) -> Hashable | None:
    return (text, fields.get("label")) if (text := _input(fields)) else None


def _vote(column: str, rows: list[Fields]) -> Fields:
    return {column: commonest(row[column] for row in rows)}


def _not_accepted(answer: str) -> LeftOut:
    return LeftOut(_LEFT_OUT.get(answer, "not accepted"))


def _answered(fields: Fields) -> Fields:
    answer = fields["answer"]
    return {"answer": LeftOut(_LEFT_OUT[answer], answer)} if answer in ("ignore", "") else {}


def _chosen(fields: Fields) -> Fields:
    """An option whose id is only a number goes by its text."""
    if fields["answer"] != "accept":
        return {"label": _not_accepted(fields["answer"])}
    if not isinstance(chosen := parsed(fields["accept"]), list):
        return {"label": fields["accept"] or fields.get("label", "")}
    texts = {
        as_cell(x.get("id")): x.get("text") for x in objects(parsed(fields.get("options", "")))
    }
    names = {key: as_cell(text) for key, text in texts.items() if text and NUMBER.fullmatch(key)}
    return {"label": as_cell(sorted(names.get(key, key) for key in map(as_cell, chosen)))}


def _accepted(every_label: set[str] | None, rows: list[Fields]) -> Fields:
    """Of a text's questions. Where a text may have no label, rejecting `every_label` says so."""
    answers = collections.defaultdict(list)
    for row in rows:
        if row["answer"] in ("accept", "reject"):
            answers[row["label"]].append(row["answer"])
    verdicts = {label: commonest(votes) for label, votes in answers.items()}
    accepted = sorted(label for label, verdict in verdicts.items() if verdict == "accept")
    if accepted:
        return {"label": as_cell(accepted) if len(accepted) > 1 else accepted[0]}
    if any(verdict is TIED for verdict in verdicts.values()):
        return {"label": TIED}
    if verdicts.keys() == every_label:
        return {"label": ""}
    return {"label": _not_accepted("reject" if verdicts else rows[0]["answer"])}
