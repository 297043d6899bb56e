"""Label Studio: its full JSON, with annotations inside tasks, and its flat JSON-MIN and CSV."""

import collections
import dataclasses
from collections.abc import Callable, Hashable
from typing import Any

from tfgcnn.data.columns.choosing import find_columns
from tfgcnn.data.columns.profile import Profile, can_be_label, folded, usual_names
from tfgcnn.data.formats.exports.columns import (
    UNANSWERED,
    Fields,
    commonest,
    merged_by_task,
    objects,
    parsed,
    rewritten,
    unclear_label,
)
from tfgcnn.data.formats.table import ReadOptions, Table, as_cell

_NOTE = "It is a Label Studio export."
# How the flat forms write an answer that is more than one choice.
_ANSWER_STARTS = ('{"choices"', '[{"taxonomy"', '[{"rating"', '[{"number"')
_BOOKKEEPING = {
    "id",
    "annotator",
    "annotation_id",
    "created_at",
    "updated_at",
    "lead_time",
    "agreement",
}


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
    if labelled:  # A label that was imported with the texts must not pass for the answers.
        imported = [name[5:] for name in data if _passes_for_label(name[5:], options)]
        taken.update(name for name in imported if name != options.typed.get("label"))
    names = {old: old if old in asked or old[5:] in taken else old[5:] for old in data}

    def rewrite(fields: Fields) -> Fields:
        annotations = _annotations(fields[key])
        agreed = {name: commonest(one.get(name, "") for one in annotations) for name in questions}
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


def _passes_for_label(name: str, options: ReadOptions) -> bool:
    return folded(name) in usual_names(options)["label"]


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
        return {name: cell or ("" if annotated else UNANSWERED) for name, cell in cells.items()}

    flat = rewritten(table, header, rewrite, _NOTE)
    task_of = _task_finder(flat, options)
    if typed:
        questions = [header[place] for place in find_columns(header, table.name, typed) or ()]
    else:
        questions = _questions(flat, others, task_of, options)
    if not questions:
        return flat

    def vote(annotations: list[Fields]) -> Fields:
        return {name: commonest(one[name] for one in annotations) for name in questions}

    voted = merged_by_task(flat, task_of, questions, vote)
    if typed:
        return voted
    # As in the full JSON. A run that remembers `label` must not find the imported one.
    imported = {name for name in others if _passes_for_label(name, options)} - {*questions}
    header = [f"data.{name}" if name in imported else name for name in header]
    return dataclasses.replace(voted, header=header, given={"label": questions[0]})


def _task_finder(table: Table, options: ReadOptions) -> Callable[[Fields], Hashable | None]:
    """Exports that were joined may use an id twice, so the text must be the same too."""
    text_names = {*usual_names(options)["text"], folded(options.asked("text") or "text")}
    text = next((name for name in table.header if folded(name) in text_names), "id")
    return lambda fields: (fields["id"], hash(fields[text])) if fields.get("id") else None


def _questions(
    table: Table,
    names: list[str],
    task_of: Callable[[Fields], Hashable | None],
    options: ReadOptions,
) -> list[str]:
    """The column of answers, if any fits. The flat forms mix those with a task's own data."""

    def fits(name: str) -> bool:
        if _passes_for_label(name, options):
            return True
        # A text is repeated for each annotator, so only one row of each task counts.
        one = Profile([[task[0][name]] for task in tasks.values()], 0)
        is_answer = one.numeric if options.target_type == "number" else one.recurs and not one.wordy
        return is_answer and can_be_label(name, one)

    rows = [dict(zip(table.header, cells, strict=True)) for cells in table.sample]
    tasks = collections.defaultdict(list)
    for number, fields in enumerate(rows):
        tasks[task_of(fields) or number].append(fields)
    unannotated = [fields for fields in rows if not fields["annotation_id"].strip()]
    # JSON-MIN has the data, the id, the answers and the annotator, in that order.
    order = table.header if table.format == "json" and "id" in table.header else []
    after_id = order[order.index("id") : order.index("annotator")] if order else []

    found = list(filter(fits, names))
    signs: list[Callable[[str], bool]] = [
        lambda name: any(one[name] != task[0][name] for task in tasks.values() for one in task),
        lambda name: not any(fields[name] for fields in unannotated),
        lambda name: name in after_id,
        # Most runs remember `label`, so that says nothing of this file.
        lambda name: name == options.remembered.get("label") != "label",
    ]
    for sign in signs:
        found = list(filter(sign, found)) or found
    if len(found) > 1:
        raise unclear_label(table, found)
    return found


def _flat(cell: str) -> str:
    value = parsed(cell) if cell.startswith(_ANSWER_STARTS) else None
    return _answer(value[0] if isinstance(value, list) else value) or cell
