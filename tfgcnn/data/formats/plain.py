"""Files of one text a line: bare, or with fastText's `__label__` marks."""

import re
from collections.abc import Callable, Iterator

from tfgcnn.data.lines import TextInput
from tfgcnn.data.table import Cells, Table, as_cell

_LABEL = re.compile(r"(?<!\S)__label__(\S+)\s?")


def read_lines(text: TextInput) -> Table:
    return _table(text, "lines", ["text"], lambda line: [line])


def read_fasttext(text: TextInput) -> Table | None:
    """Returns None unless most of the first lines have a label."""
    found = [_LABEL.search(line) for line in text.head if line.strip()]
    # In `__label__a,some text` the mark is a cell of a CSV file.
    marked = [mark for mark in found if mark and not re.search(r'[,;|"].', mark[1])]
    if len(marked) * 2 <= len(found):
        return None

    def cells(line: str) -> list[str]:
        labels = _LABEL.findall(line)
        label = as_cell(labels) if len(labels) > 1 else "".join(labels)
        return [label, _LABEL.sub("", line).strip()]

    return _table(text, "fasttext", ["label", "text"], cells)


def _table(
    text: TextInput, kind: str, header: list[str], cells: Callable[[str], list[str]]
) -> Table:
    def rows() -> Iterator[Cells]:
        return enumerate((cells(line.rstrip("\r\n")) for line in text.lines()), 1)

    return Table(text.name, kind, text.encoding, header, [], rows, given={x: x for x in header})
