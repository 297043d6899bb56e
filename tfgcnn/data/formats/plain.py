"""Files of one text a line: bare, in pairs, after a label, or with fastText's `__label__` marks."""

import dataclasses
import re
from collections.abc import Callable, Iterator

from tfgcnn.base.errors import UserError
from tfgcnn.base.log import counted
from tfgcnn.data.columns.profile import PAIR_NAME, folded
from tfgcnn.data.formats.table import Cells, ReadOptions, Table, as_cell
from tfgcnn.data.input.lines import TextInput
from tfgcnn.data.input.shards import suffix_of
from tfgcnn.data.labels.names import FASTTEXT_PREFIX

_PAIR_HEADING = re.compile(r"id|premise|hypothesis|answer|(text|sentence|question) ?[12ab]?")
_AFTER_LABEL = re.compile(r'([^\s,;|"]+)(?: +(.*))?')
_COMMENT = re.compile(r"(?<!\S)__comment__")  # doccano puts an annotator's after the text.


def read_lines(text: TextInput) -> Table:
    return _table(text, "lines", ["text"], lambda line: [line])


def read_pairs(text: TextInput, options: ReadOptions) -> Table | None:
    """Two texts a line, with a tab between and no header. Returns None for anything else."""
    lines = [line.rstrip("\r\n") for line in text.head if line.strip()]
    if options.roles != ("text", "pair") or options.typed or options.delimiter or not lines:
        return None
    if suffix_of(text.name) == ".tsv" or any(line.count("\t") != 1 for line in lines):
        return None
    names = {folded(name) for name in ("text", PAIR_NAME, *options.remembered.values())}
    first = [folded(cell.strip('"')) for cell in lines[0].split("\t")]
    if all(name in names or _PAIR_HEADING.fullmatch(name) for name in first):
        return None

    def rows() -> Iterator[Cells]:
        for number, line in enumerate(text.whole_lines(), 1):
            cells = line.rstrip("\r\n").split("\t")
            if len(cells) != 2 and line.strip():
                raise UserError(
                    f"{text.name}, row {number}: it has {counted(len(cells) - 1, 'tab')}.",
                    "Put one between the two texts of a pair.",
                )
            yield number, cells if len(cells) == 2 else ["", ""]

    given = {"text": "text", "pair": PAIR_NAME}
    return Table(text.name, "lines", text.encoding, [*given.values()], [], rows, given=given)


def read_fasttext(text: TextInput, options: ReadOptions) -> Table | None:
    """Returns None unless most of the first lines have a label, or many if rows may have none."""
    if table := _label_first(text, options):
        return table
    if options.delimiter and options.delimiter in "".join(text.head[:1]):
        return None
    prefixes = dict.fromkeys([options.syntax.get("label_prefix", FASTTEXT_PREFIX), FASTTEXT_PREFIX])
    return next(filter(None, (_marked(text, prefix, options) for prefix in prefixes)), None)


def _label_first(text: TextInput, options: ReadOptions) -> Table | None:
    """For --delimiter=space, where the texts have spaces too and no quotes round them."""
    is_labelled = "label" in options.roles and suffix_of(text.name) not in (".csv", ".tsv")
    if options.syntax.get("delimiter") != " " or not (options.delimiter or is_labelled):
        return None
    lines = [line.strip() for line in text.head if line.strip()]
    is_table = len({line.count(" ") for line in lines}) == 1 and options.typed
    is_quoted = sum(line.endswith('"') or ' "' in line for line in lines) * 2 > len(lines)
    if is_table or is_quoted or not all(map(_AFTER_LABEL.fullmatch, lines)):
        return None
    if any(line.startswith(FASTTEXT_PREFIX) for line in lines):
        return None

    def cells(line: str) -> list[str]:
        label, _, rest = line.strip().partition(" ")
        return [label, rest.lstrip()]

    return _table(text, "fasttext", ["label", "text"], cells)


def _marked(text: TextInput, prefix: str, options: ReadOptions) -> Table | None:
    word = re.compile(rf"(?<!\S){re.escape(prefix)}(\S+)\s?")
    between = re.compile(f"[,;|]{re.escape(prefix)}")
    found = [word.search(line) for line in text.head if line.strip()]
    # In `__label__a,some text` the mark is a cell of a CSV file.
    marked = [
        mark for mark in found if mark and not re.search(r'[,;|"].', between.sub("", mark[1]))
    ]
    if options.several:
        is_table = suffix_of(text.name) in (".csv", ".tsv") and not (found and found[0])
        starts = sum(not mark.start() for mark in marked)
        if is_table or (len(marked) * 2 <= len(found) and starts * 20 <= len(found)):
            return None
    elif len(marked) * 2 <= len(found):
        return None

    def cells(line: str) -> list[str]:
        line = _COMMENT.split(line, maxsplit=1)[0]
        labels = [
            one.rstrip(",;") or one for marks in word.findall(line) for one in between.split(marks)
        ]
        label = as_cell(labels) if len(labels) > 1 else "".join(labels)
        return [label, word.sub("", line).strip()]

    table = _table(text, "fasttext", ["label", "text"], cells)
    if not any(map(_COMMENT.search, text.head)):
        return table
    note = "It is a doccano export, so what follows __comment__ is no part of a text."
    return dataclasses.replace(table, notes=(note,), awaits_labels=True)


def _table(
    text: TextInput, kind: str, header: list[str], cells: Callable[[str], list[str]]
) -> Table:
    def rows() -> Iterator[Cells]:
        return enumerate((cells(line.rstrip("\r\n")) for line in text.whole_lines()), 1)

    return Table(text.name, kind, text.encoding, header, [], rows, given={x: x for x in header})
