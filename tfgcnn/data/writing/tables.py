"""Writing a user's rows with columns of ours, as CSV, TSV, Excel or Parquet."""

import contextlib
import csv
import io
import itertools
import json
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

from tfgcnn.base import files
from tfgcnn.base.permissions import ANYONE, Access
from tfgcnn.base.spool import open_spool
from tfgcnn.data.formats.exports import reviewed
from tfgcnn.data.input.file_names import without_compression_suffix
from tfgcnn.data.writing.compression import codec_for, open_packed, packed
from tfgcnn.data.writing.excel import open_workbook
from tfgcnn.data.writing.formulas import escaped

_SEPARATORS = {".csv": ",", ".tsv": "\t"}
TABLE_SUFFIXES = (*_SEPARATORS, ".xlsx", ".parquet")


class Rows(NamedTuple):
    """Some rows' own cells, a result for each, and any `Originals.block` of them for Parquet."""

    cells: Sequence[Sequence[str]]
    results: Sequence[Any]
    originals: Any = None


Write = Callable[[Rows], None]


class Column(NamedTuple):
    """A column that we add. `value` gives a result's, of that `kind` or None; `cell` spells it."""

    name: str
    value: Callable[[Any], Any]
    kind: type = str
    cell: Callable[[Any], str] = str

    @property
    def is_text(self) -> bool:
        return self.kind in (str, list)

    def spelled(self, result: Any) -> str:
        return "" if (value := self.value(result)) is None else self.cell(value)


def joined_labels(separator: str, labels: list[str]) -> str:
    """A JSON list where a label holds the separator."""
    clashes = any(separator in label for label in labels)
    return json.dumps(labels, ensure_ascii=False) if clashes else separator.join(labels)


def free_names(
    added: Sequence[Column], taken: Iterable[object], reserved: Sequence[str] = ()
) -> list[str]:
    """The columns' names, all with a number at the end if the input has any, or a `reserved`."""
    tails, taken = itertools.chain([""], map("_{}".format, itertools.count(2))), set(taken)
    names = [column.name for column in added]
    tail = next(x for x in tails if taken.isdisjoint(name + x for name in (*names, *reserved)))
    return [name + tail for name in names]


class Layout:
    """A table's columns: the user's, and ours to their right or left under names that are free."""

    def __init__(
        self, header: Sequence[str], added: Sequence[Column], ours_first: bool = False
    ) -> None:
        self.header, self.added, self.ours_first = header, added, ours_first
        # In Parquet, the columns `outer.inner` of a record are one, named `outer`.
        taken = [*header, *(name.partition(".")[0] for name in header)]
        self.our_names = free_names(added, taken, reviewed.COLUMNS if ours_first else ())

    def joined(self, theirs: Iterable[Any], ours: Iterable[Any]) -> list[Any]:
        return [*ours, *theirs] if self.ours_first else [*theirs, *ours]


def format_suffix(output: str) -> str:
    """In lower case, and under any suffix of compression."""
    return Path(without_compression_suffix(output) if codec_for(output) else output).suffix.lower()


def open_table(
    output: str, layout: Layout, escape: Callable[[str], str], access: Access
) -> contextlib.AbstractContextManager[Write]:
    """Its format is that of its suffix. `escape` is for the text in a CSV or TSV file."""
    suffix = format_suffix(output)
    if suffix in _SEPARATORS:
        return _open_delimited(output, layout, _SEPARATORS[suffix], escape, access)
    return (_open_excel if suffix == ".xlsx" else _open_parquet)(output, layout, access)


@contextlib.contextmanager
def _open_delimited(
    output: str, layout: Layout, separator: str, escape: Callable[[str], str], access: Access
) -> Iterator[Write]:
    def row(cells: Sequence[str], result: Any) -> list[str]:
        ours = (escape(x.spelled(result)) if x.is_text else x.spelled(result) for x in layout.added)
        return layout.joined(map(escape, cells), ours)

    with open_text(output, access) as emit:

        def emit_rows(rows: Iterable[Sequence[str]]) -> None:
            text = io.StringIO()
            csv.writer(text, delimiter=separator).writerows(rows)
            emit(text.getvalue())

        emit("\ufeff")  # It makes Excel read the file as UTF-8.
        emit_rows([layout.joined(map(escape, layout.header), layout.our_names)])
        yield lambda rows: emit_rows(map(row, rows.cells, rows.results))


@contextlib.contextmanager
def _open_excel(output: str, layout: Layout, access: Access) -> Iterator[Write]:
    def text(cell: str) -> str:
        """A text cell needs no mark, unless reading it back would take one of its own away."""
        return escaped(cell, needs_it=lambda _: False)

    def write(rows: Rows) -> None:
        for cells, result in zip(rows.cells, rows.results, strict=True):
            ours = (text(x.spelled(result)) if x.is_text else x.value(result) for x in layout.added)
            add(layout.joined(map(text, cells), ours))

    with _open_bytes(output, access) as file, open_workbook(file, output) as add:
        add(layout.joined(map(text, layout.header), layout.our_names))
        yield write


@contextlib.contextmanager
def _open_parquet(output: str, layout: Layout, access: Access) -> Iterator[Write]:
    from tfgcnn.data.writing.parquet import open_parquet, table_of

    is_empty = True

    def write(rows: Rows) -> None:
        nonlocal is_empty
        is_empty, own = False, rows.originals
        if own is None:
            cells = [[row[n] for row in rows.cells] for n in range(len(layout.header))]
            own = table_of(layout.header, cells, [str for _ in cells])
        values = [list(map(column.value, rows.results)) for column in layout.added]
        add(own, table_of(layout.our_names, values, [column.kind for column in layout.added]))

    with (
        _open_bytes(output, access) as file,
        open_spool(Path(output).resolve().parent) as spool,
        open_parquet(file, output, spool, layout.ours_first) as add,
    ):
        yield write
        if is_empty:
            write(Rows([], []))


@contextlib.contextmanager
def open_text(output: str, access: Access = ANYONE) -> Iterator[Callable[[str], None]]:
    """Yields a function that writes at once. `-` is standard output. A suffix may compress it."""
    codec = codec_for(output)
    with _open_bytes(output, access) as file, open_packed(file, codec) as write:

        def emit(text: str) -> None:
            if output == "-":
                file.write(text)
            else:
                write(packed(text.encode(errors="backslashreplace"), codec))
            file.flush()

        yield emit


@contextlib.contextmanager
def _open_bytes(output: str, access: Access) -> Iterator[IO[Any]]:
    """A regular file appears only when it is whole. Standard output takes text."""
    path = Path(output)
    try:
        if output == "-":
            yield sys.stdout
        else:
            target = path.resolve() if path.is_symlink() else path
            is_special = path.exists() and not path.is_file()
            with path.open("wb") if is_special else files.whole_file(target, access) as file:
                yield file
    except BrokenPipeError:
        raise
    except OSError as error:
        raise files.WriteError("standard output" if output == "-" else output, error) from None
