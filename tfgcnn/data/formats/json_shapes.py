"""Finding the rows inside one JSON object, as pandas, web services and people write them."""

import shlex
from collections.abc import Iterator
from typing import Any

from tfgcnn.base.errors import UserError
from tfgcnn.base.log import listed
from tfgcnn.data import limits
from tfgcnn.data.profile import Profile, folded, usual_names, words_in
from tfgcnn.data.table import ReadOptions

_COLUMN_LISTS = ("columns", "header", "headers", "fields")
_ABOUT_ROWS = ("schema.fields", "features")  # From pandas and Hugging Face.


def holds_rows(value: Any, options: ReadOptions, alone: bool) -> bool:
    """Whether a file's first value has the rows inside it, and is not itself one of them."""
    if not isinstance(value, dict) or not value:
        return False
    parts = dict(_parts(value))
    if options.rows_key in parts:
        return True
    if any(path.count(".") >= limits.JSON_DEPTH - 1 for path in parts):
        return False  # As a row, it is refused for its depth.
    texts = {path: part for path, part in parts.items() if isinstance(part, str)}
    if {"text", "data.text", options.typed.get("text")} & set(texts) or "annotations" in value:
        return False
    lists = _lists(parts)
    if alone:
        nested = all(isinstance(part, dict | list) for part in value.values())
        return bool(lists) or nested or _is_label_by_text(value)
    is_row = any(words_in(text) > 1 for text in texts.values()) or _has_text(value, options)
    return not is_row and any(_has_text(rows[0], options) for rows in lists.values())


def rows_key(value: Any, name: str, options: ReadOptions) -> str:
    """The dotted path to the rows, or "" if they are the object's own parts."""
    parts = dict(_parts(value))
    lists, remembered = _lists(parts), options.remembered.get("rows_key", "")
    if options.rows_key:
        if isinstance(parts.get(options.rows_key), dict | list):
            return options.rows_key
        problem = f"it has no rows at --rows_key={options.rows_key}"
    elif remembered in lists and "train" not in remembered:  # Those would be no test.
        return remembered
    elif not lists or _is_by_column(value, options) or _is_by_row(value, options):
        return ""
    else:
        with_texts = [path for path, rows in lists.items() if _has_text(rows[0], options)]
        longest = max(len(rows) for rows in lists.values())
        if len(lists) == 1 or (len(with_texts) == 1 and len(lists[with_texts[0]]) == longest):
            return (with_texts or list(lists))[0]
        problem = "it is not clear which list has the rows"
    if not lists:
        raise UserError(f"{name}: {problem}. Leave that out.")
    paths = sorted(lists, key=lambda path: -len(lists[path]))
    shown = listed([f"{path} ({len(lists[path]):,})" for path in paths])
    raise UserError(f"{name}: {problem}. It has {shown}. Try --rows_key={shlex.quote(paths[0])}")


def rows_at(value: Any, key: str, name: str, options: ReadOptions) -> list[Any]:
    parts = dict(_parts(value))
    rows = parts.get(key)
    if isinstance(rows, dict):
        return _own_rows(rows, name, options)
    if not isinstance(rows, list):
        raise UserError(f"{name}: one of its JSON values has no rows at {key!r}. Remove it.")
    beside = parts[key.rpartition(".")[0]]
    for columns in map(beside.get, _COLUMN_LISTS) if isinstance(beside, dict) else ():
        if isinstance(columns, list) and rows and all(isinstance(row, list) for row in rows):
            names = [one.get("name") if isinstance(one, dict) else one for one in columns]
            return [dict(zip(map(str, names), row, strict=False)) for row in rows]
    return list(map(_unwrapped, rows))


def _own_rows(value: dict[str, Any], name: str, options: ReadOptions) -> list[Any]:
    if _is_by_column(value, options):
        rows: dict[Any, dict[str, Any]] = {}
        if len({len(cells) for cells in value.values() if isinstance(cells, list)}) > 1:
            raise UserError(f"{name}: its columns differ in length. Give each a value a row.")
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
        f"{name} is one JSON object, not a list of rows. Name the part that has them with "
        "--rows_key, or save it as JSON Lines."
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
    cells = {name: _first(part) for name, part in columns.items()}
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
    return all(isinstance(part, dict) for part in value.values()) and _has_text(
        _first(value), options
    )


def _is_label_by_text(value: dict[str, Any]) -> bool:
    return sum(words_in(key) > 2 for key in value) * 2 > len(value)


def _has_text(record: Any, options: ReadOptions) -> bool:
    names = {*usual_names(options)["text"], folded(options.typed.get("text", "text"))}
    fields = _unwrapped(record).items() if isinstance(record, dict) else ()
    return any(folded(key) in names and isinstance(cell, str) for key, cell in fields)


def _unwrapped(record: Any) -> Any:
    """Hugging Face's server puts each row beside its number."""
    is_wrapped = isinstance(record, dict) and "row_idx" in record
    return record["row"] if is_wrapped and isinstance(record.get("row"), dict) else record


def _first(part: dict[str, Any] | list[Any]) -> Any:
    return next(iter(part.values() if isinstance(part, dict) else part), None)
