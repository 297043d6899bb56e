"""CSV and TSV: telling a table from plain lines, and finding its separator."""

import contextlib
import re

from tfgcnn.base.errors import UserError
from tfgcnn.data.formats.dialect import DECLARED, SEPARATORS, Dialect, Misfit
from tfgcnn.data.formats.quoting import settle_quotes
from tfgcnn.data.header import find_layout, grid_table, named_layout, usual_width
from tfgcnn.data.lines import TextInput
from tfgcnn.data.profile import Profile
from tfgcnn.data.shards import suffix_of
from tfgcnn.data.table import Cells, ReadOptions, Table, is_blank

SUFFIXES = {".csv": ",", ".tsv": "\t", ".tab": "\t", ".psv": "|"}


def read(text: TextInput, options: ReadOptions) -> Table | None:
    """Returns None if the text is just lines."""
    dialect = _dialect(text, options)
    if dialect is None:
        return None
    layout = find_layout(text.name, _sample(text, dialect), options)
    dialect = settle_quotes(text, dialect, layout)
    notes = ["Its quotes are read as text."] if dialect.quotes == "text" and text.is_file else []
    return grid_table(
        text.name,
        ("tsv" if dialect.separator == "\t" else "csv", text.encoding),
        layout,
        _sample(text, dialect),
        lambda: dialect.parse(text.lines(), text.name, layout),
        notes,
    )


def _sample(text: TextInput, dialect: Dialect) -> list[Cells]:
    """The rows of the first lines, up to any fault."""
    rows: list[Cells] = []
    with contextlib.suppress(Misfit):
        rows.extend(dialect.parse(text.head, text.name, None))
    return rows


def _dialect(text: TextInput, options: ReadOptions) -> Dialect | None:
    """Finds the separator, and the quoting under which the first lines make the best table."""
    if declared := DECLARED.fullmatch("".join(text.head[:1])):
        return _best_trial(text, declared[1])[0]
    shares = dict(_best_trial(text, separator) for separator in SEPARATORS)
    layouts = {dialect: named_layout(_sample(text, dialect), options) for dialect in shares}
    named = {dialect: layout for dialect, layout in layouts.items() if layout}
    headed = sorted(
        (dialect for dialect in named if len(named[dialect].header) > 1),
        key=lambda dialect: (named[dialect].first, -shares[dialect]),
    )
    even = [dialect for dialect in shares if shares[dialect] == 1]
    by_suffix = SUFFIXES.get(suffix_of(text.name))
    if not (by_suffix or options.typed or len(options.roles) > 1):
        return _unless_prose(text, [dialect for dialect in headed if shares[dialect] > 0.8], even)
    if headed := [dialect for dialect in headed if shares[dialect] > 0.8 or not even]:
        return headed[0]
    if any(len(layout.header) == 1 for layout in named.values()):
        return Dialect(by_suffix or ",")
    if even:
        return _one_of(text, even, by_suffix, options.target_type)
    best = max(shares, key=lambda dialect: (shares[dialect], dialect.separator == by_suffix))
    if shares[best] > (0.5 if by_suffix else 0.8):
        return best  # Its uneven rows will be named.
    return Dialect(by_suffix) if by_suffix else None


def _unless_prose(text: TextInput, headed: list[Dialect], even: list[Dialect]) -> Dialect | None:
    """For text that may well be plain lines, of which each can have one comma."""
    for dialect in headed:
        # "Feedback, please" starts with a column's name too.
        if not dialect.padded or _has_labels(text, dialect, 4):
            return dialect
    tables = [
        dialect
        for dialect in even
        if dialect.separator == "\t" or (_has_labels(text, dialect, 10) and not dialect.padded)
    ]
    return tables[0] if len(tables) == 1 and text.is_file else None


def _one_of(
    text: TextInput, even: list[Dialect], by_suffix: str | None, target_type: str
) -> Dialect:
    tabs = [dialect for dialect in even if dialect.separator == by_suffix == "\t"]
    if target_type in ("label", "none"):
        even = tabs or [dialect for dialect in even if _has_labels(text, dialect, 4)] or even
    else:  # The other mark may lie inside the number or between the labels.
        outer = "\t;" if target_type == "number" else "\t"
        even = [one for mark in outer for one in even if one.separator == mark][:1] or even
    if len(even) > 1:
        raise UserError(
            f"{text.name}: it is not clear if its columns are split by "
            f"{' or by '.join(SEPARATORS[dialect.separator] for dialect in even)}. Add a header, "
            f"or a first line such as sep={even[-1].separator}"
        )
    return even[0]


def _best_trial(text: TextInput, separator: str) -> tuple[Dialect, float]:
    """Also gives the share of rows that have the usual number of fields, if that is over one."""

    def trial(dialect: Dialect) -> tuple[Dialect, float]:
        sample = [row for row in _sample(text, dialect) if not is_blank(row[1])]
        width = usual_width(sample)
        if width == 1:
            return dialect, 0.0
        fitting = sum(len(cells) == width for _, cells in sample)
        return dialect, fitting / (len(sample) + _unread_lines(text, dialect))

    first = next((line for line in text.head if separator in line), None)
    if first is None:
        return Dialect(separator), 0.0
    padded = separator != "\t" and all(part[:1] == " " for part in first.split(separator)[1:])
    after = (line.partition(separator)[2][:1] for line in text.head if not line.startswith('"'))
    enough = len(text.head) > 2 or not text.is_file or '"' in "".join(text.head)
    padded = padded and enough and all(mark in ' "\r\n' for mark in after)
    quoted = Dialect(separator, "doubled", padded)
    if usual_width(_sample(text, quoted)) == 1 and not _unread_lines(text, quoted):
        return quoted, 0.0  # Its separators are all inside quotes.
    plainly_quoted = re.match(rf'"[^"]*"{re.escape(separator)} ?"', first)
    ways = ("doubled", "escaped") if plainly_quoted else ("doubled", "escaped", "text")
    dialects = [Dialect(separator, quotes, padded) for quotes in ways]
    return max(map(trial, dialects), key=lambda result: result[1])


def _unread_lines(text: TextInput, dialect: Dialect) -> int:
    """How many of the first lines come after a fault, unless that is only where they are cut."""
    try:
        for _ in dialect.parse(text.head, text.name, None):
            pass
    except Misfit as fault:
        if text.is_all_in_head or "end of data" not in str(fault):
            return len(text.head) - fault.line + 1
    return 0


def _has_labels(text: TextInput, dialect: Dialect, fewest_rows: int) -> bool:
    """Whether a column repeats a few values that no other separator splits."""
    rows = [cells for _, cells in _sample(text, dialect) if not is_blank(cells)]
    profiles = [Profile(rows, column) for column in range(len(rows[0]))]
    marks = re.compile(f"[{''.join(SEPARATORS)}]")
    labels = any(
        profile.repeats and not any(marks.search(cells[column]) for cells in rows)
        for column, profile in enumerate(profiles)
    )
    return labels and len(rows) >= fewest_rows
