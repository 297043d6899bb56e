"""A Markdown table."""

import re
from collections.abc import Iterable, Iterator

from tfgcnn.base.errors import UserError
from tfgcnn.base.log import counted
from tfgcnn.data.columns.header import TableLayout, grid_table
from tfgcnn.data.formats.table import Cells, ReadOptions, Table
from tfgcnn.data.input.lines import TextInput

_RULE = re.compile(r"\s*+\|?( *+:?-++:? *+[|+])++( *+:?-++:?)?\s*+")
_TITLE_LINES = 20


def read(text: TextInput, options: ReadOptions) -> Table | None:
    """Returns None for a document that only has a table in it."""
    start = enumerate(text.head[:_TITLE_LINES] if text.is_file else [])
    first = next((place for place, line in start if _RULE.fullmatch(line)), 0)
    under = [line for line in text.head[first + 1 :] if line.strip()]
    if not first or sum("|" in line for line in under) <= 0.8 * len(under):
        return None
    layout = TableLayout(_cells(text.head[first - 1]), first)

    def grid(lines: Iterable[str]) -> Iterator[Cells]:
        for number, line in enumerate(lines, 1):
            if line.strip() and not _RULE.fullmatch(line):
                cells = _cells(line)
                if number > first and len(cells) != len(layout.header):
                    raise UserError(
                        f"{text.name}, row {number}: {counted(len(cells), 'cell')}, but the "
                        f"Markdown table has {len(layout.header)}.",
                        "Write a pipe in a text as \\|, and remove lines that are not rows.",
                    )
                yield number, cells

    kind = "markdown", text.encoding
    return grid_table(text.name, kind, layout, list(grid(text.head)), lambda: grid(text.lines()))


def _cells(line: str) -> list[str]:
    inside = re.sub(r"^\||(?<!\\)\|$", "", line.strip())
    return [cell.strip().replace("\\|", "|") for cell in re.split(r"(?<!\\)\|", inside)]
