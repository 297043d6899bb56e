"""The labels' names and descriptions (--label_names), as one row for each label."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from tfgcnn.base.errors import UserError
from tfgcnn.data.labels import bare_label, label_key
from tfgcnn.data.lines import TextInput
from tfgcnn.data.scanning import ScannedData, scan
from tfgcnn.data.sources import DetectedFormat, Row, Source
from tfgcnn.data.table import is_path

_COLON = re.compile("[:：]")
_JOINT = re.compile(r"[_\s]+|(?<=[a-z])(?=[A-Z])")


def scan_label_names(data: Any, encoding: str | None, known: Iterable[str] = ()) -> ScannedData:
    """Reads a path, a list of lines, or a mapping from name to description.

    A row's text says what its label means. A `known` label may have a colon in its name.
    """
    name = str(data) if is_path(data) else "label_names"
    rows: dict[str, Row] = {}
    for number, written, description in _entries(data, encoding, set(map(label_key, known))):
        if not (label := bare_label(written).strip()):
            raise UserError(f"{name}, row {number} has no label. Put one before the colon.")
        if earlier := rows.get(label_key(label)):
            raise UserError(
                f"{name}, row {number}: {label!r:.60} is already the label of row "
                f"{earlier.number}. Give each label one line. A colon ends its name."
            )
        text = ": ".join(filter(None, (in_words(label), description.strip())))
        rows[label_key(label)] = Row(name, number, text, label)
    if not rows:
        raise UserError(f"{name} has no labels. Give --label_names one label a line.")
    source = Source(name, lambda: iter(rows.values()), DetectedFormat("lines"))
    return scan(source, held_out=True)


def in_words(label: str) -> str:
    """Gives "card arrival" for card_arrival, and "Card Arrival" for CardArrival."""
    return _JOINT.sub(" ", label).strip() or label


def _entries(data: Any, encoding: str | None, known: set[str]) -> Iterator[tuple[int, str, str]]:
    if isinstance(data, Mapping):
        yield from ((n, str(k), str(v or "")) for n, (k, v) in enumerate(data.items(), 1))
        return
    lines = TextInput(str(data), encoding).lines() if is_path(data) else data
    if not isinstance(lines, Iterable) or isinstance(lines, bytes):
        raise UserError(f"label_names is a {type(data).__name__}. Give a path, list or mapping.")
    for number, line in enumerate(map(str, lines), 1):
        if line.strip():
            ends = [*(found.start() for found in _COLON.finditer(line[:1000])), len(line)]
            end = max((n for n in ends if label_key(line[:n]) in known), default=ends[0])
            yield number, line[:end], line[end + 1 :]
