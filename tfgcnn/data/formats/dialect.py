"""Parsing delimited text in a known dialect, and naming the row that does not fit."""

import csv
import dataclasses
import itertools
import re
from collections.abc import Iterable, Iterator

from tfgcnn.base.errors import UserError, arg
from tfgcnn.base.log import counted
from tfgcnn.data.columns.header import TableLayout
from tfgcnn.data.formats.table import Cells, is_blank
from tfgcnn.data.input import limits

SEPARATORS = {",": "commas", "\t": "tabs", ";": "semicolons", "|": "pipes"}
_STAND_IN = "\udffe"  # For a separator of several characters. No file holds a lone surrogate.
DECLARED = re.compile(r'"?sep=([^\r\n"\\\\ ])"?[,;\t]*\s*', re.IGNORECASE)


@dataclasses.dataclass(frozen=True)
class Dialect:
    """`quotes` is how a quote inside a quoted field is written: "doubled" or "escaped".

    With "text", no field is quoted. `padded` says that a space follows each separator.
    `quote` is the character that encloses a field.
    """

    separator: str
    quotes: str = "doubled"
    padded: bool = False
    quote: str = '"'

    def parse(self, lines: Iterable[str], name: str, layout: TableLayout | None) -> Iterator[Cells]:
        """Numbers rows as a spreadsheet does. Those under the header must fit `layout`."""
        if self.quotes == "escaped":
            # A lone backslash, as in C:\new, escapes nothing.
            lone = re.compile(rf"(\\[{re.escape(self.quote)}\\])|\\")
            lines = (lone.sub(lambda match: match[1] or "\\\\", line) for line in lines)
        if is_long := len(self.separator) > 1:
            lines = (line.replace(self.separator, _STAND_IN) for line in lines)
        reader = csv.reader(
            _without_declaration(lines),
            delimiter=_STAND_IN if is_long else self.separator,
            quotechar=self.quote,
            quoting=csv.QUOTE_NONE if self.quotes == "text" else csv.QUOTE_MINIMAL,
            escapechar="\\" if self.quotes == "escaped" else None,
            skipinitialspace=self.padded,
            strict=True,
        )
        for number in itertools.count(1):
            line = reader.line_num + 1
            # The limit belongs to the whole process, so it is raised only while we read.
            limit = csv.field_size_limit(limits.FIELD_CHARACTERS)
            try:
                cells = next(reader, None)
            except csv.Error as error:
                raise Misfit(name, number, line, _advice(error)) from None
            finally:
                csv.field_size_limit(limit)
            if cells is None:
                return
            if is_long:
                cells = [cell.replace(_STAND_IN, self.separator) for cell in cells]
            if layout and number > layout.first and not (layout.fits(cells) or is_blank(cells)):
                raise Misfit(name, number, line, self._ragged(len(cells), layout))
            yield number, cells

    def _ragged(self, fields: int, layout: TableLayout) -> str:
        width = len(layout.header)
        advice = "Add the missing cells, or put quotes round a text that spans lines."
        if fields > width:
            advice = f"Put quotes round a text that holds {SEPARATORS.get(self.separator, 'one')}."
        if width == 1:
            advice += " Or save one text per line, with no header, as .txt."
        elif fields == 1 and not layout.named:
            advice += " If it is a title, remove it."
        others = "the header has" if layout.named else "most rows have"
        return f"{counted(fields, 'field')}, but {others} {width}. {advice}"


class Misfit(UserError):
    def __init__(self, name: str, row: int, line: int, problem: str) -> None:
        super().__init__(f"{name}, row {row}{'' if line == row else f' (line {line})'}: {problem}")
        self.line, self.fault = line, problem


def _advice(error: csv.Error) -> str:
    if "field limit" in str(error):
        return (
            f"a field has over {limits.FIELD_CHARACTERS:,} characters. "
            "Close its quote if that is missing, or else cut the text."
        )
    return (
        f"a quote is not closed where its field ends ({error}). "
        'Put quotes round the whole field, and write a quote inside it as "". '
        f"If quotes are only text, add {arg('quote')}=none."
    )


def _without_declaration(lines: Iterable[str]) -> Iterator[str]:
    """Blanks a `sep=` line, which keeps the numbers of the rows under it."""
    lines = iter(lines)
    for first in lines:
        yield "\n" if DECLARED.fullmatch(first) else first
        yield from lines
