"""Weka's ARFF files."""

import re
from collections.abc import Iterator

from tfgcnn.base.errors import UserError
from tfgcnn.base.log import counted
from tfgcnn.data.formats.table import Cells, ReadOptions, Table, first_rows
from tfgcnn.data.input.lines import TextInput

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)", re.IGNORECASE)
_VALUE = re.compile(rf",\s*+({_QUOTED}|[^,]*+)\s*+")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}


def read(text: TextInput, options: ReadOptions) -> Table | None:
    start = [line.lower() for _, line in _lines(iter(text.head))][:2] if text.is_file else []
    if [line.split()[0] for line in start] != ["@relation", "@attribute"]:
        return None
    header = []
    for _, line in _lines(text.lines()):
        if attribute := _ATTRIBUTE.match(line):
            header.append(_unquoted(attribute[1]))
        elif line.lower() == "@data":
            break

    def rows() -> Iterator[Cells]:
        for number, line in _lines(text.lines()):
            if not re.match(r"(?i)@(relation|attribute|data)\b", line):
                values = _VALUE.findall(whole := f",{line}")
                if len(values) != len(header) or line[0] == "{" or _VALUE.sub("", whole):
                    raise UserError(
                        f"{text.name}, row {number}: not an ARFF row of "
                        f"{counted(len(header), 'value')}.",
                        "Check its quotes, or save it as CSV.",
                    )
                yield number, [_unquoted(value.strip()) for value in values]

    sample = [cells for _, cells in first_rows(rows())]
    return Table(text.name, "arff", text.encoding, header, sample, rows)


def _lines(lines: Iterator[str]) -> Iterator[tuple[int, str]]:
    """Without comments and empty lines."""
    return ((n, line) for n, line in enumerate(map(str.strip, lines), 1) if line[:1] not in "%")


def _unquoted(value: str) -> str:
    if not re.fullmatch(_QUOTED, value):
        return "" if value == "?" else value
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), value[1:-1])
