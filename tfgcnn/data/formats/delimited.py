"""CSV and TSV: telling a table from plain lines, and finding its separator."""

import dataclasses
import functools
import re
import shlex
from typing import NamedTuple

from tfgcnn.base.errors import UserError, arg
from tfgcnn.base.log import logger
from tfgcnn.data.columns.header import (
    TableLayout,
    find_layout,
    grid_table,
    named_layout,
    usual_width,
)
from tfgcnn.data.columns.profile import Profile
from tfgcnn.data.formats import suggestions
from tfgcnn.data.formats.dialect import DECLARED, SEPARATORS, Dialect, Misfit
from tfgcnn.data.formats.quoting import settle_quotes, with_escapes
from tfgcnn.data.formats.table import Cells, ReadOptions, Table, check_width, is_blank
from tfgcnn.data.input.lines import TextInput
from tfgcnn.data.input.shards import suffix_of

SUFFIXES = {".csv": ",", ".tsv": "\t", ".tab": "\t", ".psv": "|"}


@dataclasses.dataclass
class _Head:
    """A text's first lines, parsed in one dialect.

    Attributes:
        rows: those before any fault.
        unread: how many lines come after a fault, unless that is only where the head is cut.
        is_given: a flag or the run gave the quote, so it is not to be found from the file.
    """

    dialect: Dialect
    rows: list[Cells]
    unread: int = 0
    is_given: bool = False

    @functools.cached_property
    def width(self) -> int:
        return usual_width(self.rows)

    @functools.cached_property
    def share(self) -> float:
        """Of rows that have the usual number of fields, if that is over one."""
        if self.width == 1:
            return 0.0
        widths = [len(cells) for _, cells in self.rows if not is_blank(cells)]
        return widths.count(self.width) / (len(widths) + self.unread)


class Grid(NamedTuple):
    table: Table
    dialect: Dialect
    layout: TableLayout


def read(text: TextInput, options: ReadOptions) -> Table | None:
    return grid.table if (grid := read_grid(text, options)) else None


def read_grid(text: TextInput, options: ReadOptions) -> Grid | None:
    """Returns None if the text is just lines."""
    is_table = suffix_of(text.name) in SUFFIXES or len(options.roles) > 1
    if is_table and '"' not in (first := "".join(text.head[:1])):
        check_width(f"{text.name}, row 1", max(map(first.count, SEPARATORS)))
    head = _best_head(text, options)
    if is_table and text.is_file and (head is None or head.share < 1):
        _refuse_if_a_flag_would_help(text, head, options)
    if head is None:
        if not text.is_file and re.fullmatch(r"\w+([,;\t|]\w+)+\s*", "".join(text.head)[:1000]):
            logger.warning(f"{text.name}: if line 1 is a header, give --text_column its name.")
        return None
    check_width(text.name, head.width)
    layout = find_layout(text.name, head.rows, options)
    dialect = (with_escapes if head.is_given else settle_quotes)(text, head.dialect, layout)
    notes = ["Its quotes are read as text."] if dialect.quotes == "text" and text.is_file else []
    if options.delimiter not in (None, dialect.separator):
        notes.append(
            f"It is split at {dialect.separator!r}, since {arg('delimiter')} does not fit it."
        )
    if dialect.quote == '"' and _enclosed(text, dialect.separator, "'") * 2 > len(text.head) > 3:
        notes.append(f"""If single quotes enclose its fields, add {arg("quote")}="'".""")
    table = grid_table(
        text.name,
        ("tsv" if dialect.separator == "\t" else "csv", text.encoding),
        layout,
        head.rows if dialect == head.dialect else _parsed(text, dialect).rows,
        lambda: dialect.parse(text.lines(), text.name, layout),
        notes,
    )
    return Grid(table, dialect, layout)


def _refuse_if_a_flag_would_help(text: TextInput, head: _Head | None, options: ReadOptions) -> None:
    lines = [line.strip() for line in text.head if line.strip()]
    if len(lines) < 4:
        return
    for separator in [options.delimiter] if options.delimiter else SEPARATORS:
        if options.quote or not _enclosed(text, separator, "'"):
            continue
        plain = _parsed(text, Dialect(separator, "text"))
        quoted = _given_quoting(text, separator, "'")
        uneven = [n for n, cells in plain.rows if cells and len(cells) != quoted.width]
        if uneven and quoted.share == 1:
            raise UserError(
                f"{text.name}, row {uneven[0]}: a field seems to be in single quotes.",
                f'Add {arg("quote")}="\'"',
            )
    layout = head and named_layout(head.rows, options)
    if "label" not in options.roles or options.delimiter or (layout and len(layout.header) > 1):
        return
    if flag := suggestions.label_prefix(lines) or suggestions.delimiter(lines):
        raise UserError(
            f"{text.name} has no column of labels: its lines, such as {lines[0]!r:.80}, do not "
            "split evenly at commas, semicolons, tabs or pipes.",
            f"Try {flag}",
        )


def _enclosed(text: TextInput, separator: str, quote: str) -> int:
    """How many of the first lines have a field that starts with the quote, and one that ends so."""
    mark, quote = re.escape(separator), re.escape(quote)
    starts, ends = re.compile(f"(^|{mark}) ?{quote}"), re.compile(rf"{quote}({mark}|\r?$)")
    return sum(bool(starts.search(line) and ends.search(line)) for line in text.head)


def _parsed(text: TextInput, dialect: Dialect) -> _Head:
    head = _Head(dialect, [])
    try:
        head.rows.extend(dialect.parse(text.head, text.name, None))
    except Misfit as fault:
        if text.is_all_in_head or "end of data" not in str(fault):
            head.unread = len(text.head) - fault.line + 1
    return head


def _best_head(text: TextInput, options: ReadOptions) -> _Head | None:
    """Finds the separator, and the quoting under which the first lines make the best table."""
    typed = _split_at(text, options.delimiter, options) if options.delimiter else None
    if typed and typed.width > 1:
        return typed
    if declared := DECLARED.fullmatch("".join(text.head[:1])):
        return _split_at(text, declared[1], options)
    own = options.remembered.get("delimiter", ",")
    heads = [_split_at(text, separator, options) for separator in dict.fromkeys([own, *SEPARATORS])]
    named = [(head, layout) for head in heads if (layout := named_layout(head.rows, options))]
    named.sort(key=lambda pair: (pair[1].first, -pair[0].share))
    headed = [head for head, layout in named if len(layout.header) > 1]
    if typed and not headed and len(options.roles) == 1:
        return typed if suffix_of(text.name) in SUFFIXES else None
    even = [head for head in heads if head.share == 1]
    if "delimiter" in options.remembered and heads[0].share == 1 and _has_labels(heads[0], 4):
        even = heads[:1]
    by_suffix = SUFFIXES.get(suffix_of(text.name))
    if not (by_suffix or options.typed or len(options.roles) > 1):
        return _unless_prose(text, [head for head in headed if head.share > 0.8], even)
    if headed := [head for head in headed if head.share > 0.8 or not even]:
        return headed[0]
    if any(len(layout.header) == 1 for _, layout in named):
        return _parsed(text, Dialect(by_suffix or ","))
    if even:
        return _one_of(text, even, by_suffix, options.target_type)
    best = max(heads, key=lambda head: (head.share, head.dialect.separator == by_suffix))
    if best.share > (0.5 if by_suffix else 0.8):
        return best  # Its uneven rows will be named.
    return _parsed(text, Dialect(by_suffix)) if by_suffix else None


def _unless_prose(text: TextInput, headed: list[_Head], even: list[_Head]) -> _Head | None:
    """For text that may well be plain lines, of which each can have one comma."""
    for head in headed:
        # "Feedback, please" starts with a column's name too.
        if not head.dialect.padded or _has_labels(head, 4):
            return head
    tables = [
        head
        for head in even
        if head.dialect.separator == "\t" or (_has_labels(head, 10) and not head.dialect.padded)
    ]
    return tables[0] if len(tables) == 1 and text.is_file else None


def _one_of(text: TextInput, even: list[_Head], by_suffix: str | None, target_type: str) -> _Head:
    tabs = [head for head in even if head.dialect.separator == by_suffix == "\t"]
    if target_type in ("label", "none"):
        even = tabs or [head for head in even if _has_labels(head, 4)] or even
    else:  # The other mark may lie inside the number or between the labels.
        outer = "\t;" if target_type == "number" else "\t"
        even = [one for mark in outer for one in even if one.dialect.separator == mark][:1] or even
    if len(even) > 1:
        marks = [head.dialect.separator for head in even]
        raise UserError(
            f"{text.name}: it is not clear if its columns are split by "
            f"{' or by '.join(SEPARATORS.get(mark, mark) for mark in marks)}.",
            "Give "
            + " or ".join(f"{arg('delimiter')}={shlex.quote(repr(mark)[1:-1])}" for mark in marks),
        )
    return even[0]


def _split_at(text: TextInput, separator: str, options: ReadOptions) -> _Head:
    """Uses a given quote, unless this file is plainly written with the usual one."""
    usual, quote = _best_quoting(text, separator), options.syntax.get("quote")
    if not quote or quote in separator:
        return usual
    given = _given_quoting(text, separator, quote)
    if quote == "none":
        is_sound_csv = separator == "," and usual.share == 1
        fits = options.quote or not is_sound_csv
    else:
        own, double = (_enclosed(text, separator, mark) for mark in (quote, '"'))
        fits = own >= double
    return given if fits and (given.share >= usual.share or usual.share < 1) else usual


def _given_quoting(text: TextInput, separator: str, quote: str) -> _Head:
    padded = _best_quoting(text, separator).dialect.padded
    ways = [Dialect(separator, "text", padded)]
    if quote != "none":
        ways = [Dialect(separator, quotes, padded, quote) for quotes in ("doubled", "escaped")]
    best = max((_parsed(text, way) for way in ways), key=lambda head: head.share)
    return dataclasses.replace(best, is_given=True)


def _best_quoting(text: TextInput, separator: str) -> _Head:
    first = next((line for line in text.head if separator in line), None)
    if first is None:
        return _parsed(text, Dialect(separator))
    padded = separator != "\t" and all(part[:1] == " " for part in first.split(separator)[1:])
    after = (line.partition(separator)[2][:1] for line in text.head if not line.startswith('"'))
    enough = len(text.head) > 2 or not text.is_file or '"' in "".join(text.head)
    padded = padded and enough and all(mark in ' "\r\n' for mark in after)
    quoted = _parsed(text, Dialect(separator, "doubled", padded))
    all_inside_quotes = quoted.width == 1 and not quoted.unread
    if all_inside_quotes or quoted.share == 1:
        return quoted
    plainly_quoted = re.match(rf'"[^"]*"{re.escape(separator)} ?"', first)
    ways = ("escaped",) if plainly_quoted else ("escaped", "text")
    others = [_parsed(text, Dialect(separator, quotes, padded)) for quotes in ways]
    return max([quoted, *others], key=lambda head: head.share)


def _has_labels(head: _Head, fewest_rows: int) -> bool:
    """Whether a column repeats a few values that no other separator splits."""
    rows = [cells for _, cells in head.rows if not is_blank(cells)]
    profiles = [Profile(rows, column) for column in range(len(rows[0]))]
    marks = re.compile(f"[{''.join(SEPARATORS)}]")
    labels = any(
        profile.repeats and not any(marks.search(cells[column]) for cells in rows)
        for column, profile in enumerate(profiles)
    )
    return labels and len(rows) >= fewest_rows
