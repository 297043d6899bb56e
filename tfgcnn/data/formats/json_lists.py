"""Rows in the lists inside JSON records, such as each intent's examples."""

from typing import Any

from tfgcnn.data.columns.profile import folded, usual_names
from tfgcnn.data.formats.table import ReadOptions

# What chatbot tools call an intent's list of texts.
_EXAMPLES = (
    *("examples", "utterances", "patterns", "samples", "phrases"),
    *("trainingphrases", "training phrases", "usersays", "sampleutterances"),
)
_MOST_ITEMS = 100


def rows_under(value: Any, path: str) -> list[Any]:
    """The items of the lists at a path that may go through lists, each with its parents' fields."""
    step, _, rest = path.partition(".")
    if isinstance(value, list):
        parents = [item for item in value if isinstance(item, dict)]
        return [row for x in parents for row in _inheriting(x, step, rows_under(x, path))]
    inner = value.get(step) if isinstance(value, dict) else None
    if inner is not None and rest:
        return rows_under(inner, rest)
    return inner if isinstance(inner, list) else []


def _inheriting(parent: dict[str, Any], step: str, rows: list[Any]) -> list[Any]:
    """A row's own field wins."""
    fields = {key: part for key, part in parent.items() if key != step and not _is_rows(part)}
    records = ({"text": row} if isinstance(row, str) else row for row in rows)
    return [{**fields, **row} if isinstance(row, dict) else row for row in records]


def _is_rows(part: Any) -> bool:
    """A list of records is no field of a row, and a long list would be copied into every row."""
    if not isinstance(part, list):
        return False
    return len(part) > _MOST_ITEMS or isinstance(first_of(part), dict | list)


def with_outer_fields(value: Any, key: str, rows: list[Any], options: ReadOptions) -> list[Any]:
    """Bare examples keep their intent's fields. Other rows keep only a label, or what is asked."""
    if not isinstance(value, dict):
        return rows
    is_bare = all(isinstance(row, str) or (isinstance(row, dict) and len(row) == 1) for row in rows)
    if not (is_bare and examples_in(value, options) == key):
        flags = [*options.typed.values(), options.remembered.get("label", "")]
        asked = {name for flag in flags for name in flag.split(",")}
        value = {
            name: part
            for name, part in value.items()
            if name in asked or (is_label(name, options) and isinstance(part, str))
        }
    return _inheriting(value, key.partition(".")[0], rows) if value else rows


def examples_in(record: Any, options: ReadOptions) -> str | None:
    """The field with its list of texts, if the record is an intent and not itself a text."""
    if not isinstance(record, dict):
        return None
    own = {key: part for key, part in record.items() if folded(key) != "description"}
    if has_text(own, options) or not any(isinstance(part, str | int) for part in own.values()):
        return None
    for key, part in own.items():
        if folded(key) in _EXAMPLES and isinstance(part, list):
            first = first_of(part)
            is_labelled = isinstance(first, dict) and any(is_label(x, options) for x in first)
            return None if is_labelled or isinstance(first, list) else key
    return None


def is_label(name: str, options: ReadOptions) -> bool:
    return folded(name) in usual_names(options)["label"]


def has_text(record: Any, options: ReadOptions) -> bool:
    names = {*usual_names(options)["text"], folded(options.typed.get("text", "text"))}
    fields = unwrapped(record).items() if isinstance(record, dict) else ()
    return any(folded(key) in names and isinstance(cell, str) for key, cell in fields)


def unwrapped(record: Any) -> Any:
    """Hugging Face's server puts each row beside its number."""
    is_wrapped = isinstance(record, dict) and "row_idx" in record
    return record["row"] if is_wrapped and isinstance(record.get("row"), dict) else record


def first_of(part: dict[str, Any] | list[Any]) -> Any:
    return next(iter(part.values() if isinstance(part, dict) else part), None)
