"""Label Studio: its full JSON, with annotations inside tasks, and its flat JSON-MIN and CSV."""

import collections
from typing import Any

from tfgcnn.data.formats.exports.columns import Fields, objects, parsed, rewritten
from tfgcnn.data.profile import NAMES, Profile, folded
from tfgcnn.data.table import LeftOut, ReadOptions, Table, as_cell

_NOTE = "It is a Label Studio export."
_UNANSWERED = LeftOut("with no annotation, or only cancelled ones")
_BOOKKEEPING = {"id", "annotator", "annotation_id", "created_at", "updated_at", "lead_time"}


def read_tasks(table: Table, options: ReadOptions) -> Table | None:
    """Has a column for each field of a task's data, and for each question that was answered."""
    data = [name for name in table.header if name.startswith("data.")]
    key = next((name for name in ("annotations", "completions") if name in table.header), None)
    if not (data and key):
        return None
    column = table.header.index(key)
    if not all("result" in one for cells in table.sample for one in objects(parsed(cells[column]))):
        return None
    labelled = "label" in options.roles
    tasks = table.rows() if labelled else ()
    answers = (one for _, cells in tasks for one in _annotations(cells[column]))
    questions = list(dict.fromkeys(question for one in answers for question in one))
    if labelled and not questions:
        return None
    asked = ",".join([*options.typed.values(), *options.remembered.values()]).split(",")
    taken = {*questions, *table.header}
    names = {old: old if old in asked or old[5:] in taken else old[5:] for old in data}

    def rewrite(fields: Fields) -> Fields:
        annotations = _annotations(fields[key])
        agreed = {question: _agreed(annotations, question) for question in questions}
        return {**{new: fields[old] for old, new in names.items()}, **agreed}

    header = [names.get(name, name) for name in (data if labelled else table.header)]
    given = {"label": questions[0]} if len(questions) == 1 else {}
    if len(data) == 1:
        given["text"] = names[data[0]]
    return rewritten(table, header + questions, rewrite, _NOTE, **given)


def _annotations(cell: str) -> list[Fields]:
    """The answers of each annotation that counts, by question."""
    done = [one for one in objects(parsed(cell)) if not one.get("was_cancelled")]
    done = [one for one in done if not one.get("skipped")]
    return [
        {
            str(result.get("from_name", "label")): answer
            for result in objects(one.get("result"))
            if (answer := _answer(result.get("value")))
        }
        for one in [one for one in done if one.get("ground_truth")] or done
    ]


def _answer(value: Any) -> str:
    """One that is about a span of the text is none."""
    if not isinstance(value, dict) or "start" in value:
        return ""
    kinds = ("choices", "taxonomy", "rating", "number", "text")
    answer = next((value[kind] for kind in kinds if kind in value), None)
    if not isinstance(answer, list):
        return as_cell(answer)
    names = sorted("/".join(map(str, x)) if isinstance(x, list) else as_cell(x) for x in answer)
    return as_cell(names) if len(names) > 1 else "".join(names)


def _agreed(annotations: list[Fields], question: str) -> str:
    votes = collections.Counter(one.get(question, "") for one in annotations).most_common(2)
    if len(votes) == 2 and votes[0][1] == votes[1][1]:
        return LeftOut("whose annotators are evenly split")
    return votes[0][0] if votes else _UNANSWERED


def read_flat(table: Table, options: ReadOptions) -> Table | None:
    """A row is one annotation. Several choices are an object, where one is a plain value."""
    if "label" not in options.roles or not {"annotator", "annotation_id"} <= set(table.header):
        return None
    table = table.with_late_columns() if table.with_late_columns else table
    typed = options.typed.get("label")
    plain = (name if name == typed else name.removesuffix(".choices") for name in table.header)
    header = list(dict.fromkeys(plain))
    others = [name for name in header if name not in _BOOKKEEPING]

    def rewrite(fields: Fields) -> Fields:
        cells = {
            name: _flat(fields.get(name) or fields.get(f"{name}.choices", "")) for name in others
        }
        annotated = fields["annotation_id"].strip()
        return {name: cell or ("" if annotated else _UNANSWERED) for name, cell in cells.items()}

    flat = rewritten(table, header, rewrite, _NOTE)
    profiles = {name: Profile(flat.sample, header.index(name)) for name in others}
    found = [name for name in others if folded(name) in NAMES["label"]]
    found = found or [name for name, one in profiles.items() if one.recurs and not one.wordy]
    return rewritten(table, header, rewrite, _NOTE, label=found[0]) if len(found) == 1 else flat


def _flat(cell: str) -> str:
    value = parsed(cell) if cell.startswith(('{"choices"', '[{"taxonomy"', '[{"rating"')) else None
    return _answer(value[0] if isinstance(value, list) else value) or cell
