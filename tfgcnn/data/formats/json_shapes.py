"""Finding the rows inside one JSON object, as pandas, web services and people write them."""

import shlex
from collections.abc import Iterable, Iterator
from typing import Any

from tfgcnn.base.errors import UserError, arg
from tfgcnn.base.log import listed
from tfgcnn.data.columns.profile import Profile, folded, usual_names, words_in
from tfgcnn.data.formats.exports.chat import is_conversation
from tfgcnn.data.formats.json_lists import (
    examples_in,
    first_of,
    has_text,
    is_label,
    rows_under,
    unwrapped,
    with_outer_fields,
)
from tfgcnn.data.formats.table import ReadOptions
from tfgcnn.data.input import limits

_COLUMN_LISTS = ("columns", "header", "headers", "fields")
_ABOUT_ROWS = ("schema.fields", "features")  # From pandas and Hugging Face.


def holds_rows(value: Any, options: ReadOptions, alone: bool) -> bool:
    """Whether a file's first value has the rows inside it, and is not itself one of them."""
    if not isinstance(value, dict) or not value:
        return False
    parts = dict(_parts(value))
    if options.rows_key and (options.rows_key in parts or rows_under(value, options.rows_key)):
        return True
    if any(path.count(".") >= limits.JSON_DEPTH - 1 for path in parts):
        return False  # As a row, it is refused for its depth.
    texts = {path: part for path, part in parts.items() if isinstance(part, str)}
    if {"text", "data.text", options.asked("text")} & set(texts) or "annotations" in value:
        return False
    if "isTemplate" in value:
        return False  # Its list has the pieces of one Dialogflow phrase.
    if examples_in(value, options):
        return True
    lists = _lists(parts)
    for path, rows in lists.items():
        could_be_turns = not alone or path in ("messages", "conversations")
        if could_be_turns and is_conversation(rows) and not _has_label(rows[0], options):
            return False
    if alone:
        nested = all(isinstance(part, dict | list) for part in value.values())
        return bool(lists) or nested or _is_label_by_text(value)
    is_row = any(words_in(text) > 1 for text in texts.values()) or has_text(value, options)
    is_row = is_row or _has_label(value, options)
    is_row = is_row or any((options.asked("text") or "").startswith(f"{path}.") for path in lists)
    return not is_row and any(has_text(rows[0], options) for rows in lists.values())


def rows_key(value: Any, name: str, options: ReadOptions) -> str:
    """The dotted path to the rows, or "" if they are the object's own parts."""
    parts = dict(_parts(value))
    lists, remembered = _lists(parts), options.remembered.get("rows_key", "")
    # The rows of a list of intents are their examples.
    of_intents = []
    for path, rows in list(lists.items()):
        inner = next(filter(None, (examples_in(row, options) for row in rows)), None)
        if inner and (examples := rows_under(value, f"{path}.{inner}")):
            del lists[path]
            lists[f"{path}.{inner}"] = examples
            of_intents.append(f"{path}.{inner}")
    if options.rows_key:
        if isinstance(parts.get(options.rows_key), dict | list) or rows_under(
            value, options.rows_key
        ):
            return options.rows_key
        problem = f"it has no rows at {arg('rows_key')}={options.rows_key}"
    elif remembered and "train" not in remembered and rows_under(value, remembered):
        return remembered  # But the training rows would be no test.
    elif (inner := examples_in(value, options)) and lists.keys() <= {inner}:
        return inner
    elif not lists or _is_by_column(value, options) or _is_by_row(value, options):
        return ""
    else:
        with_texts = of_intents or [
            path for path, rows in lists.items() if has_text(rows[0], options)
        ]
        longest = max(len(rows) for rows in lists.values())
        if len(lists) == 1 or (len(with_texts) == 1 and len(lists[with_texts[0]]) == longest):
            return (with_texts or list(lists))[0]
        problem = "it is not clear which list has the rows"
    if not lists:
        raise UserError(f"{name}: {problem}.", "Leave that out.")
    paths = sorted(lists, key=lambda path: -len(lists[path]))
    shown = listed([f"{path} ({len(lists[path]):,})" for path in paths])
    likely = [path for path in paths if has_text(lists[path][0], options)]
    likely = likely or [path for path in paths if _has_sentence(lists[path][0])]
    fix = (
        f"Try {arg('rows_key')}={shlex.quote(likely[0])}"
        if likely
        else f"Name one with {arg('rows_key')}."
    )
    raise UserError(f"{name}: {problem}.", f"It has {shown}. {fix}")


def rows_at(value: Any, key: str, name: str, options: ReadOptions) -> list[Any]:
    parts = dict(_parts(value))
    rows = parts.get(key)
    if isinstance(rows, dict):
        return _own_rows(rows, name, options)
    if not isinstance(rows, list):
        if not (rows := rows_under(value, key)):
            raise UserError(f"{name}: one of its JSON values has no rows at {key!r}.", "Remove it.")
        return with_outer_fields(value, key, rows, options)
    beside = parts[key.rpartition(".")[0]]
    for columns in map(beside.get, _COLUMN_LISTS) if isinstance(beside, dict) else ():
        if isinstance(columns, list) and rows and all(isinstance(row, list) for row in rows):
            names = [one.get("name") if isinstance(one, dict) else one for one in columns]
            return [dict(zip(map(str, names), row, strict=False)) for row in rows]
    return with_outer_fields(value, key, list(map(unwrapped, rows)), options)


def _has_label(record: Any, options: ReadOptions) -> bool:
    fields = record.items() if isinstance(record, dict) else ()
    return any(is_label(key, options) and not isinstance(x, dict | list) for key, x in fields)


def _has_sentence(record: Any) -> bool:
    cells = record.values() if isinstance(record, dict) else record
    return isinstance(cells, Iterable) and any(
        isinstance(x, str) and words_in(x) > 2 for x in cells
    )


def _own_rows(value: dict[str, Any], name: str, options: ReadOptions) -> list[Any]:
    if _is_by_column(value, options):
        rows: dict[Any, dict[str, Any]] = {}
        if len({len(cells) for cells in value.values() if isinstance(cells, list)}) > 1:
            raise UserError(f"{name}: its columns differ in length.", "Give each a value a row.")
        for column, cells in value.items():
            if isinstance(cells, dict | list):
                for index, cell in cells.items() if isinstance(cells, dict) else enumerate(cells):
                    rows.setdefault(str(index), {})[column] = cell
        return list(rows.values())
    if all(isinstance(part, dict) for part in value.values()):
        return list(value.values())
    if _is_label_by_text(value):
        return [{"text": text, "label": label} for text, label in value.items()]
    if all(isinstance(part, list) for part in value.values()):
        return [{"text": text, "label": label} for label, texts in value.items() for text in texts]
    raise UserError(
        f"{name} is one JSON object, not a list of rows.",
        f"Name the part that has them with {arg('rows_key')}, or save it as JSON Lines.",
    )


def _parts(value: Any, path: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    """Each value that a dotted path leads to."""
    yield path, value
    if isinstance(value, dict) and depth < limits.JSON_DEPTH and len(path) < limits.KEY_CHARACTERS:
        for key, part in value.items():
            yield from _parts(part, f"{path}.{key}" if depth else key or ".", depth + 1)


def _lists(parts: dict[str, Any]) -> dict[str, list[Any]]:
    """Those that could be rows: of records or of lists."""
    lists = {path: part for path, part in parts.items() if isinstance(part, list) and part}
    return {
        path: rows
        for path, rows in lists.items()
        if isinstance(rows[0], dict | list)
        and path not in _ABOUT_ROWS
        and path.rpartition(".")[2] not in _COLUMN_LISTS
    }


def _is_by_column(value: dict[str, Any], options: ReadOptions) -> bool:
    """Columns have known names, or cells under the rows' numbers."""
    columns = {name: part for name, part in value.items() if isinstance(part, dict | list)}
    cells = {name: first_of(part) for name, part in columns.items()}
    known = {name for names in usual_names(options).values() for name in names[:1]}
    known.update(map(folded, [*options.typed.values(), *options.remembered.values()]))
    plain = [name for name, cell in cells.items() if not isinstance(cell, dict | list)]
    if any(folded(name) in known for name in plain):
        return True
    if not plain or not 1 < len(columns) == len(value):
        return False
    if all(isinstance(part, dict) for part in columns.values()):
        return not _is_by_row(value, options) and not all(map(str.isdecimal, value))
    # A list for each label has texts in every list.
    wordy = (Profile([[str(cell)] for cell in columns[name]], 0).wordy for name in plain)
    return len(set(map(len, columns.values()))) == 1 and not all(wordy)


def _is_by_row(value: dict[str, Any], options: ReadOptions) -> bool:
    return all(isinstance(part, dict) for part in value.values()) and has_text(
        first_of(value), options
    )


def _is_label_by_text(value: dict[str, Any]) -> bool:
    return sum(words_in(key) > 2 for key in value) * 2 > len(value)
