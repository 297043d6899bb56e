"""Deciding whether a delimited file's quotes enclose fields or are part of its text.

Taking the one for the other can join rows without any error, so a file with quotes is read to its
end both ways.
"""

import dataclasses
import re
from collections.abc import Iterator

from tfgcnn.base.errors import UserError, arg
from tfgcnn.data.columns.header import TableLayout
from tfgcnn.data.formats.dialect import Dialect, Misfit
from tfgcnn.data.input.lines import TextInput


@dataclasses.dataclass
class _Trial:
    """A file read in one dialect. Rows with a quote are `proper` or `loose`.

    Attributes:
        proper: rows that a CSV writer could have made.
        loose: the other rows, among which the `unclosed` have only quotes that open a field.
        joined_at: the first row that spans lines.
    """

    dialect: Dialect
    fault: Misfit | None = None
    proper: int = 0
    loose: int = 0
    unclosed: int = 0
    joined_at: int | None = None


def settle_quotes(text: TextInput, dialect: Dialect, layout: TableLayout) -> Dialect:
    """If no reading fits, returns the one whose fault is the likelier to be the real one."""
    quoted, plain, escaped = (
        dataclasses.replace(dialect, quotes=quotes) for quotes in ("doubled", "text", "escaped")
    )
    # Programs that write tabs or pipes often never quote. Those that write commas nearly all do.
    often_plain = dialect.separator in "\t|"
    if not text.is_file:
        return plain if often_plain and not "".join(text.head).startswith('"') else quoted
    if not any('"' in block for block in text.blocks()):
        return quoted
    as_quoted = _trial(text, quoted, layout)
    if as_quoted.fault and not _trial(text, escaped, layout).fault:
        return escaped
    as_plain = _trial(text, plain, layout)
    stray = as_plain.loose - (0 if often_plain else as_plain.unclosed)
    looks_plain = stray > 0 and stray >= as_plain.proper
    if as_quoted.fault:
        further = not as_plain.fault or as_plain.fault.line > as_quoted.fault.line
        return plain if looks_plain and further else quoted
    if as_plain.fault:
        # With stray quotes about, a field that spans lines is likelier to be rows run together.
        run_together = often_plain and as_quoted.joined_at and as_quoted.loose > as_quoted.proper
        return plain if run_together else quoted
    if often_plain and as_quoted.joined_at and not (as_quoted.loose or as_quoted.proper > 1):
        raise UserError(
            f"{text.name}, row {as_quoted.joined_at}: it is not clear if a quote here starts a "
            "text that spans lines, or if each line is a row.",
            f"Add {arg('quote')}='\"' for the first, or {arg('quote')}=none for the second.",
        )
    stray_quotes = as_quoted.loose and (as_quoted.joined_at or (often_plain and looks_plain))
    return plain if stray_quotes else quoted


def with_escapes(text: TextInput, dialect: Dialect, layout: TableLayout) -> Dialect:
    """For a quote that is given: finds only how one is written inside a field."""
    if dialect.quotes == "text" or not text.is_file:
        return dialect
    ways = [dataclasses.replace(dialect, quotes=quotes) for quotes in ("doubled", "escaped")]
    return next((way for way in ways if not _trial(text, way, layout).fault), dialect)


def _trial(text: TextInput, dialect: Dialect, layout: TableLayout) -> _Trial:
    mark, pad = re.escape(dialect.separator), " *" * dialect.padded
    field = rf'(?:{pad}"(?:[^"]++|"")*+"|[^"{mark}]*+)'
    proper = re.compile(rf"{field}(?:{mark}{field})*+[\r\n]*")
    inner_quote = re.compile(rf'[^{mark}]"')
    trial = _Trial(dialect)
    held: list[str] = []

    def lines() -> Iterator[str]:
        for line in text.lines():
            held.append(line)
            yield line

    try:
        for number, _ in dialect.parse(lines(), text.name, layout):
            row = "".join(held)
            if '"' in row and number >= layout.first:
                if proper.fullmatch(row):
                    trial.proper += 1
                else:
                    trial.loose += 1
                    trial.unclosed += not inner_quote.search(row)
                if len(held) > 1:
                    trial.joined_at = trial.joined_at or number
            held.clear()
    except Misfit as fault:
        trial.fault = fault
    return trial
