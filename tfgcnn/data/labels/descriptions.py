"""The labels' names and descriptions (--label_names), as one row for each label."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from tfgcnn.base.errors import UserError, arg
from tfgcnn.data.formats.readers import has_table_suffix
from tfgcnn.data.formats.table import as_cell, is_path
from tfgcnn.data.input.lines import TextInput
from tfgcnn.data.labels.names import bare_label, exact_key, label_key
from tfgcnn.data.scanning import ScannedData, scan
from tfgcnn.data.sources import DetectedFormat, Row, Source, exact_habit

_COLON = re.compile("[:：]")
_JOINT = re.compile(r"[_\s]+|(?<=[a-z])(?=[A-Z])")
_HEADER = re.compile(r"(labels?|names?|label[ _]names?|class|category|intent)([,;|].*)?", re.I)
_OTHER_FORM = re.compile(r'\t|^["{[]|^[-*•] ')


def scan_label_names(
    data: Any, encoding: str | None, known: Iterable[str] = (), exact_labels: bool | None = None
) -> ScannedData:
    """Reads a path, a list of lines, or a mapping from name to description.

    A row's text says what its label means. A `known` label may have a colon in its name.
    """
    name = str(data) if is_path(data) else "label_names"
    rows: dict[str, Row] = {}
    key = exact_key if exact_labels else label_key
    entries = _entries(data, name, encoding, {*map(label_key, known)})
    for number, written, description in entries:
        if not (label := bare_label(written).strip()):
            raise UserError(f"{name}, row {number} has no label.", "Put one before the colon.")
        if earlier := rows.get(key(label)):
            raise UserError(
                f"{name}, row {number}: {label!r:.60} is already the label of row "
                f"{earlier.number}.",
                "Give each label one line. A colon ends its name.",
            )
        text = ": ".join(filter(None, (in_words(label), description.strip())))
        rows[key(label)] = Row(name, number, text, label)
    if not rows:
        raise UserError(f"{name} has no labels.", f"Give {arg('label_names')} one label per line.")
    source = Source(
        name,
        lambda: iter(rows.values()),
        DetectedFormat("lines", habits=exact_habit(exact_labels)),
    )
    return scan(source, held_out=True)


def in_words(label: str) -> str:
    """Gives "card arrival" for card_arrival, and "Card Arrival" for CardArrival."""
    return _JOINT.sub(" ", label).strip() or label


def _entries(
    data: Any, name: str, encoding: str | None, known: set[str]
) -> Iterator[tuple[int, str, str]]:
    if is_path(data) and has_table_suffix(name):
        raise UserError(
            f"{name} is a table or JSON, by its name.", f"{_usual_form()}, in a .txt file."
        )
    items = TextInput(name, encoding).lines() if is_path(data) else data
    if not isinstance(items, Iterable) or isinstance(items, bytes) or hasattr(items, "columns"):
        raise UserError(f"{name} is a {type(data).__name__}.", "Give a path, list or mapping.")
    for number, item in enumerate(items.items() if isinstance(items, Mapping) else items, 1):
        if isinstance(item, tuple | list) and len(item) == 2:
            yield number, as_cell(item[0]), as_cell(item[1])
        elif not isinstance(item, str):
            yield number, as_cell(item), ""
        elif item.strip():
            ends = [*(found.start() for found in _COLON.finditer(item[:1000])), len(item)]
            end = max((n for n in ends if label_key(item[:n]) in known), default=ends[0])
            label = item[:end].strip()
            is_header = number == 1 and _HEADER.fullmatch(label)
            if label_key(label) not in known and (is_header or _OTHER_FORM.search(label)):
                raise UserError(
                    f"{name}, row {number}: {label!r:.60} does not look like a label.",
                    f"{_usual_form()}, with no header, quotes, bullets or tabs.",
                )
            yield number, label, item[end + 1 :]


def _usual_form() -> str:
    return f"Give {arg('label_names')} one label per line, as `name` or `name: description`"
